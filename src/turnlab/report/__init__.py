"""What a notebook shows its reader.

Under ``turnlab run`` it is also stored in the run folder. Text is always shown as text, never as markup.
"""

from turnlab.report.explorer import explore
from turnlab.report.listening import cases
from turnlab.report.options import menu
from turnlab.report.output import answer, figure, record, say, table, warn
from turnlab.report.provenance import contrast, corpus, detectors, setting
from turnlab.report.sentences import headline, if_enough_data

__all__ = [
    "answer",
    "cases",
    "contrast",
    "corpus",
    "detectors",
    "explore",
    "figure",
    "headline",
    "if_enough_data",
    "menu",
    "record",
    "say",
    "setting",
    "table",
    "warn",
]
