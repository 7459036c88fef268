"""Detectors: the two protocols, the built-in models, plug-ins, and running them over a corpus."""

from turnlab.detectors.causality import audit
from turnlab.detectors.defaults import available
from turnlab.detectors.models.smart_turn import SmartTurn
from turnlab.detectors.models.vads import RMS, Silero
from turnlab.detectors.named_scores import cautions, runnable, score_all, source_of
from turnlab.detectors.plugins import declare
from turnlab.detectors.profiling import profile
from turnlab.detectors.protocol import Facts, Heard, QueriedDetector, StreamingDetector
from turnlab.detectors.recorded import read_outputs
from turnlab.detectors.registry import describe, resolve
from turnlab.detectors.scoring import trace
from turnlab.detectors.tuned.learning import learning_curve
from turnlab.detectors.tuned.training import tune

__all__ = [
    "RMS",
    "Facts",
    "Heard",
    "QueriedDetector",
    "Silero",
    "SmartTurn",
    "StreamingDetector",
    "audit",
    "available",
    "cautions",
    "declare",
    "describe",
    "learning_curve",
    "profile",
    "read_outputs",
    "resolve",
    "runnable",
    "score_all",
    "source_of",
    "trace",
    "tune",
]
