"""From outcomes to conclusions: comparisons, error analysis and planning."""

from turnlab.analysis.choice import Choice, SlicedChoice
from turnlab.analysis.contrast import Contrast, contrast
from turnlab.analysis.diagnostics import calibration, discrimination
from turnlab.analysis.failures import length_bands, mechanisms, worst_cases
from turnlab.analysis.recommendation import Recommendation, recommend
from turnlab.analysis.slice_finder import find_slices
from turnlab.analysis.sweep import Sweep
from turnlab.analysis.tables import points, stack
from turnlab.stats.paired import compare
from turnlab.stats.planning import plan

__all__ = [
    "Choice",
    "Contrast",
    "Recommendation",
    "SlicedChoice",
    "Sweep",
    "calibration",
    "compare",
    "contrast",
    "discrimination",
    "find_slices",
    "length_bands",
    "mechanisms",
    "plan",
    "points",
    "recommend",
    "stack",
    "worst_cases",
]
