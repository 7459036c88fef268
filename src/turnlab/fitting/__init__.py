"""Detectors trained on your own calls, and measured only on calls that they never saw."""

from turnlab.fitting.evaluation import flagged, gains
from turnlab.fitting.loading import load
from turnlab.fitting.training import Fit, fit

__all__ = ["Fit", "fit", "flagged", "gains", "load"]
