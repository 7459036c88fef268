"""Sesame's TurnBench: find the ends of turns and the interruptions in whole two-person conversations.

There are two tasks. "eot" asks for the times at which a speaker ends a turn, and "int" for the times at which
a speaker interrupts. A submission lists those events for each speaker. It is judged by its recall (the share
of real events that it finds) and its false-positive rate (the share of marked non-events, such as pauses
within a turn or backchannels, in which it reports one).
"""

from turnlab.benchmarks.turnbench.data import load
from turnlab.benchmarks.turnbench.evaluation import run
from turnlab.benchmarks.turnbench.formats import (
    Probabilities,
    read_predictions,
    read_probabilities,
    write_predictions,
    write_probabilities,
)
from turnlab.benchmarks.turnbench.inference import predict, probabilities, rms_baseline
from turnlab.benchmarks.turnbench.scoring import gold, operating_point, score, sweep

__all__ = [
    "Probabilities",
    "gold",
    "load",
    "operating_point",
    "predict",
    "probabilities",
    "read_predictions",
    "read_probabilities",
    "rms_baseline",
    "run",
    "score",
    "sweep",
    "write_predictions",
    "write_probabilities",
]
