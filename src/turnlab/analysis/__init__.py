"""From outcomes to conclusions: comparisons, error analysis and planning."""

from turnlab.analysis.contrast import Contrast, contrast
from turnlab.analysis.menu_table import chosen, menu
from turnlab.analysis.model_verdict import model_verdicts
from turnlab.analysis.reopened import Reopened, reopen
from turnlab.analysis.tables import points, stack, wait_curve
from turnlab.analysis.today import baseline
from turnlab.core.choice import Choice
from turnlab.core.comparison import compare
from turnlab.core.diagnostics import calibration, discrimination
from turnlab.core.failures import mechanisms, worst_cases
from turnlab.core.planning import plan
from turnlab.core.policies import ByState
from turnlab.core.slices import find_slices, length_bands
from turnlab.core.sweep import Sweep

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
