"""SID-Bench: when should a user's speech stop an agent that is talking, if at all?

Each clip is a real interruption, with a marked time at which the agent should stop, or a sound that should
not stop it, such as a backchannel ("uh-huh") or noise. The official figures are the false interruption rate
(FIR), the interruption response latency (IRL) and the average penalty time (APT). ``score`` defines them.
"""

from turnlab.benchmarks.sid_bench.data import load
from turnlab.benchmarks.sid_bench.evaluation import predict, run
from turnlab.benchmarks.sid_bench.formats import read_predictions, write_predictions
from turnlab.benchmarks.sid_bench.scoring import score

__all__ = ["load", "predict", "read_predictions", "run", "score", "write_predictions"]
