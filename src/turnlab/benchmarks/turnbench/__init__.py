"""TurnBench (Sesame): when a speaker gives up the floor, and when one takes it, in whole conversations."""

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
