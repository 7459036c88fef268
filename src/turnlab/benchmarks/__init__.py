"""The public benchmarks, scored exactly and with intervals. docs/studies/benchmarks.md is the manual.

Each has ``load``, ``predict``, ``score`` and ``run``, and reads and writes its prediction format.
``suite`` gathers finished runs into one matrix.
"""

from turnlab.benchmarks import eot_bench, fastturn, sid_bench, suite, turnbench
from turnlab.benchmarks.display import forest_plot, overview, show
from turnlab.benchmarks.results import Results

__all__ = [
    "Results",
    "eot_bench",
    "fastturn",
    "forest_plot",
    "overview",
    "show",
    "sid_bench",
    "suite",
    "turnbench",
]
