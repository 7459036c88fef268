"""eot-bench (LiveKit): each silence in a user's turn is a decision to answer or to keep listening."""

from turnlab.benchmarks.eot_bench.data import load
from turnlab.benchmarks.eot_bench.evaluation import run
from turnlab.benchmarks.eot_bench.inference import predict
from turnlab.benchmarks.eot_bench.leaderboard import operating_points, vad_baseline
from turnlab.benchmarks.eot_bench.predictions import read_predictions, write_predictions
from turnlab.benchmarks.eot_bench.scoring import score

__all__ = [
    "load",
    "operating_points",
    "predict",
    "read_predictions",
    "run",
    "score",
    "vad_baseline",
    "write_predictions",
]
