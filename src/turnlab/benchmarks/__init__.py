"""Score turn detectors on four public benchmarks, with confidence intervals.

``eot_bench``, ``turnbench``, ``sid_bench`` and ``fastturn`` work alike. ``load`` reads the data, ``predict``
runs a detector on it, and ``score`` computes the benchmark's own figures from predictions. ``run`` predicts
and scores for several detectors at once, and returns ``Results``. ``suite`` puts finished runs side by side.
The manual is docs/studies/benchmarks.md.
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
