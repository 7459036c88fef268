"""From outcomes to conclusions: comparisons, error analysis and planning."""

from turnlab.analysis.contrast import Contrast, contrast
from turnlab.analysis.frontiers import stored_frontiers, sweep_findings
from turnlab.analysis.menu_table import Selection, chosen, menu, select
from turnlab.analysis.model_verdict import model_verdicts
from turnlab.analysis.reopened import Reopened, reopen
from turnlab.analysis.tables import points, stack, wait_curve
from turnlab.analysis.today import baseline
from turnlab.core.choice import Choice
from turnlab.core.comparison import compare
from turnlab.core.diagnostics import calibration, discrimination
from turnlab.core.failures import error_findings, mechanisms, worst_cases
from turnlab.core.frontier import pick_point
from turnlab.core.planning import plan
from turnlab.core.policies import ByState
from turnlab.core.slices import find_slices, length_bands, slice_findings, slice_values
from turnlab.core.summary import summarize_slices
from turnlab.core.sweep import Sweep

__all__ = [
    "ByState",
    "Choice",
    "Contrast",
    "Reopened",
    "Selection",
    "Sweep",
    "baseline",
    "calibration",
    "chosen",
    "compare",
    "contrast",
    "discrimination",
    "error_findings",
    "find_slices",
    "length_bands",
    "mechanisms",
    "menu",
    "model_verdicts",
    "pick_point",
    "plan",
    "points",
    "reopen",
    "select",
    "slice_findings",
    "slice_values",
    "stack",
    "stored_frontiers",
    "summarize_slices",
    "sweep_findings",
    "wait_curve",
    "worst_cases",
]
