"""One run: from calls and today's setting to a sweep, whose menu has a file for each row."""

from turnlab.tuning.ideal import IdealSweep
from turnlab.tuning.platforms import menu_on_platforms, platform_options
from turnlab.tuning.recording import record_choice, show_next_steps, store_tables
from turnlab.tuning.row_files import offer_files
from turnlab.tuning.sweeps import logs_of, sweep, sweep_barge_in

__all__ = [
    "IdealSweep",
    "logs_of",
    "menu_on_platforms",
    "offer_files",
    "platform_options",
    "record_choice",
    "show_next_steps",
    "store_tables",
    "sweep",
    "sweep_barge_in",
]
