"""The FastTurn test set: each clip is one of four turn states. It has no official scorer."""

from turnlab.benchmarks.fastturn.data import load
from turnlab.benchmarks.fastturn.evaluation import predict, run
from turnlab.benchmarks.fastturn.formats import read_predictions, write_predictions
from turnlab.benchmarks.fastturn.scoring import score

__all__ = ["load", "predict", "read_predictions", "run", "score", "write_predictions"]
