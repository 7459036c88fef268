"""Figures. Each function takes results and an optional ``ax``, computes nothing, and returns the axes.

They follow the theme and the palette that are in force, and the axes can be changed afterwards as usual.
"""

from turnlab.plots.calls import pause_lengths, timeline
from turnlab.plots.estimates import calibration, differences, slices
from turnlab.plots.style import MARKERS, plain
from turnlab.plots.tradeoff import frontier, heat_map

__all__ = [
    "MARKERS",
    "calibration",
    "differences",
    "frontier",
    "heat_map",
    "pause_lengths",
    "plain",
    "slices",
    "timeline",
]
