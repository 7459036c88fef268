"""Detectors trained on your own calls, and measured only on calls that they never saw."""

from turnlab.fitting.crossfit import Fit, fit
from turnlab.fitting.evaluation import flagged, gains
from turnlab.fitting.storage import load

__all__ = ["Fit", "fit", "flagged", "gains", "load"]
