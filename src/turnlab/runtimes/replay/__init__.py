"""From a corpus to the signals that a runtime gets, and from its decisions to outcomes."""
