"""The four leaderboard figures, and the silence-only baseline that stands beside them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.eot_bench.spans import MAX_HOLD, MIN_HOLD, counted
from turnlab.core.policies import EPSILON


class Point(NamedTuple):
    """Minimise ``target`` among the policies that keep ``limited`` within ``budget``."""

    target: str
    limited: str
    budget: float


POINTS = {
    "cutoff at 0.3 s": Point("cutoff_rate", "mean_latency", 0.3),
    "cutoff at 0.6 s": Point("cutoff_rate", "mean_latency", 0.6),
    "latency at 5%": Point("mean_latency", "cutoff_rate", 0.05),
    "latency at 10%": Point("mean_latency", "cutoff_rate", 0.10),
}


def operating_points(tradeoff: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard's four points.

    Args:
        tradeoff: ``score``'s trade-off table, or that of ``vad_baseline``.

    Returns:
        A row for each point, in which ``value`` is the published figure. A point that no policy reaches is
        NaN.

    Raises:
        TurnlabError: If the table lacks a column.
    """
    policy = ["threshold", "action_delay", "timeout"]
    checks.require_columns(tradeoff, "tradeoff", ["policy_type", "cutoff_rate", "mean_latency", *policy])
    model = tradeoff["policy_type"] == "model"
    rows = tradeoff[model] if model.any() else tradeoff
    picks = []
    for name, (target, limited, budget) in POINTS.items():
        within = rows[rows[limited] <= budget + EPSILON]
        best = within.sort_values([target, limited, *policy], ascending=[True, True, False, True, True])[:1]
        pick = best.iloc[0].to_dict() if len(best) else {}
        picks.append({"point": name, "value": pick.get(target, np.nan), **pick})
    return pd.DataFrame(picks, columns=["point", "value", *tradeoff.columns])


def vad_baseline(
    spans: pd.DataFrame,
    *,
    min_hold_span_duration: float = MIN_HOLD,
    max_hold_span_duration: float = MAX_HOLD,
    longest_timeout: float = 3.5,
) -> pd.DataFrame:
    """Silence alone on the leaderboard's 10 ms grid.

    Args:
        spans: A span set, or a corpus's pauses.
        min_hold_span_duration: Holds shorter than this, in seconds, are not scored.
        max_hold_span_duration: Nor are holds longer than this.
        longest_timeout: The grid reaches at least this far, in seconds.

    Returns:
        A trade-off table with a row for each timeout.

    Raises:
        TurnlabError: If there is no hold within the limits.
    """
    checks.require_columns(spans, "spans", ["label", "duration"])
    shortest, longest = min_hold_span_duration, max(max_hold_span_duration, longest_timeout)
    duration = checks.numbers(spans, "duration", "spans", "label")
    hold = (spans["label"] == "hold").to_numpy(dtype=bool)
    holds = np.sort(duration[counted(hold, duration, (shortest, max_hold_span_duration))])
    if not len(holds):
        raise TurnlabError(f"spans: there is no hold of {shortest:g} to {max_hold_span_duration:g} s.")
    steps = np.round(shortest + 0.01 * np.arange(int((longest - shortest) / 0.01 + 1e-6) + 1), 6)
    delay = np.union1d(steps, [budget for budget in (0.3, 0.6) if shortest <= budget <= longest])
    cut = len(holds) - np.searchsorted(holds, delay + EPSILON, side="right")
    return pd.DataFrame(
        {
            "policy_type": "vad",
            "threshold": np.nan,
            "action_delay": delay,
            "timeout": delay,
            "cutoff_rate": cut / len(holds),
            "mean_latency": delay,
            "n_hold_spans": len(holds),
            "n_eot_spans": int(spans["label"].isin(["eot", "end"]).sum()),
            "is_pareto": np.diff(cut, prepend=len(holds) + 1) < 0,
        }
    )
