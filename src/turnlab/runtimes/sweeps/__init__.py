"""Many settings over the same calls, and the one to recommend."""
