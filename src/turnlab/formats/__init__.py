"""Readers for label files, transcripts and tables.

Times come back as float seconds. A file is either read in full or refused with a ``TurnlabError``,
and ``frame.attrs["notes"]`` lists whatever was assumed or left out on the way.
"""

from turnlab.formats.detect import SUFFIXES, detect_format
from turnlab.formats.named_tables import read_calls, read_scores
from turnlab.formats.pauses import read_pauses
from turnlab.formats.segments import read_segments, read_words
from turnlab.formats.table import read_table

__all__ = [
    "SUFFIXES",
    "detect_format",
    "read_calls",
    "read_pauses",
    "read_scores",
    "read_segments",
    "read_table",
    "read_words",
]
