"""From outcomes to conclusions: comparisons, error analysis and planning."""

from turnlab.analysis.choice import Choice
from turnlab.analysis.contrast import Contrast, contrast
from turnlab.analysis.diagnostics import calibration, discrimination
from turnlab.analysis.failures import length_bands, mechanisms, worst_cases
from turnlab.analysis.menu_table import chosen, menu
from turnlab.analysis.model_verdict import model_verdicts
from turnlab.analysis.reopened import Reopened, reopen
from turnlab.analysis.slice_finder import find_slices
from turnlab.analysis.sweep import Sweep
from turnlab.analysis.tables import points, stack, wait_curve
from turnlab.analysis.today import baseline
from turnlab.endpointing.policy import ByState
from turnlab.stats.comparison import compare
from turnlab.stats.planning import plan

__all__ = [
    "ByState",
    "Choice",
    "Contrast",
    "Reopened",
    "Sweep",
    "baseline",
    "calibration",
    "chosen",
    "compare",
    "contrast",
    "discrimination",
    "find_slices",
    "length_bands",
    "mechanisms",
    "menu",
    "model_verdicts",
    "plan",
    "points",
    "reopen",
    "stack",
    "wait_curve",
    "worst_cases",
]
