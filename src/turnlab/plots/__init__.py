"""Figures. Each function takes results and an optional ``ax``, computes nothing, and returns the axis."""

from turnlab.plots.calls import pause_lengths, timeline
from turnlab.plots.estimates import calibration, differences, slices
from turnlab.plots.style import MARKERS
from turnlab.plots.tradeoff import frontier, heat_map

__all__ = [
    "MARKERS",
    "calibration",
    "differences",
    "frontier",
    "heat_map",
    "pause_lengths",
    "slices",
    "timeline",
]
