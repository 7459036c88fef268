"""Many settings over the same calls, and the menu of those worth shipping."""

from turnlab.runtimes.sweeps.today import Today, today_of

__all__ = ["Today", "today_of"]
