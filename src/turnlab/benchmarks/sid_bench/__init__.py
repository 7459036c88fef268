"""SID-Bench: the first moment at which a user's clip should stop an agent that is talking, if ever."""

from turnlab.benchmarks.sid_bench.data import load
from turnlab.benchmarks.sid_bench.evaluation import predict, run
from turnlab.benchmarks.sid_bench.formats import read_predictions, write_predictions
from turnlab.benchmarks.sid_bench.scoring import score

__all__ = ["load", "predict", "read_predictions", "run", "score", "write_predictions"]
