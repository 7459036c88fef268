"""The built-in detectors, and where their weights come from."""
