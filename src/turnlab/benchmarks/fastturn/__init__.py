"""The FastTurn test set: classify each clip of speech as one of four turn states.

A clip is a "complete" turn, an "incomplete" one, a "backchannel" such as "uh-huh", or a request to "wait".
Models are scored in three suites: "eot" has the first two states, "real" the first three, and "full" all
four. The test set has no official scorer or prediction format, so the format here is turnlab's own.
"""

from turnlab.benchmarks.fastturn.data import load
from turnlab.benchmarks.fastturn.evaluation import predict, run
from turnlab.benchmarks.fastturn.formats import read_predictions, write_predictions
from turnlab.benchmarks.fastturn.scoring import score

__all__ = ["load", "predict", "read_predictions", "run", "score", "write_predictions"]
