"""LiveKit's eot-bench: at each silence in a user's turn, should the agent answer or keep listening?

The benchmark calls each silence a span. A span is a hold if the user goes on speaking, and an "eot" (end of
turn) if they have finished. Answering in a hold is a cutoff, and the wait after an end of turn is the
latency. A setting is a score threshold, the least delay before answering, and a timeout after which the agent
answers whatever the score. The benchmark tries a grid of settings, and reports the best trade-offs between
cutoffs and latency.
"""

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
