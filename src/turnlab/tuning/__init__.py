"""One run: from calls and today's setting to a sweep, whose menu has a file for each row."""

from turnlab.tuning.ideal import IdealSweep
from turnlab.tuning.sweeps import sweep, sweep_barge_in

__all__ = ["IdealSweep", "sweep", "sweep_barge_in"]
