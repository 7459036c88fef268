"""Is a detector worth having? Each one against a plain timeout, on unseen callers."""

from collections.abc import Mapping

import pandas as pd

from turnlab.core.bootstrap import Resampling
from turnlab.core.sweep import Sweep, policies_of

_COLUMNS = [
    "detector",
    "verdict",
    "with_it",
    "without_it",
    "difference",
    "low",
    "high",
    "callers",
    "sentence",
]


def model_verdicts(results: Mapping[str, Sweep], *, confidence: float = 0.95, seed: int = 0) -> pd.DataFrame:
    """For each detector: is it better than silence alone, worse, no better, or are the calls too few to tell?

    This is the comparison by which ``menu`` decides whether to use a detector.

    Args:
        results: Sweeps by detector. Those without scores are passed over.
        confidence: Of the interval, and so of the verdict.
        seed: Of the resampling.

    Returns:
        A row for each detector: the ``verdict``, the seconds that held-out callers lose in a turn ``with_it``
        and ``without_it``, their paired ``difference`` from ``low`` to ``high``, and a ``sentence``.
    """
    Resampling(confidence, 2000, seed)
    unscored = {name: result for name, result in results.items() if not result.scored.has_scores}
    rows = [
        {"detector": name, **gain.record(confidence, seed)}
        for name in results
        if name not in unscored
        for gain in policies_of({**unscored, name: results[name]}, "hold").gains()
        if gain.part == name
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
