"""Many settings over the same calls, and the menu of those worth shipping."""
