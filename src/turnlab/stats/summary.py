"""``summarize``: every metric of an outcomes table, with its counts and an interval."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.stats import bootstrap
from turnlab.stats.metrics import Metric, check_outcomes, metrics_of

QUANTILES = {"latency_p50": 0.5, "latency_p90": 0.9, "latency_p95": 0.95}
_COLUMNS = ["metric", "estimate", "low", "high", "n", "groups", "count", "per", "resampled"]

By = str | Sequence[str] | None


def summarize(
    outcomes: pd.DataFrame, *, by: By = None, confidence: float = 0.95, resamples: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """Rates and latencies with group-bootstrap intervals, overall or ``by`` columns.

    A rate is ``count`` events in ``n`` cases of the kind that ``per`` names. ``groups`` is how many
    groups those cases come from, and ``resampled`` says whether a group is a call or something larger.
    What cannot be measured is NaN with ``n`` 0. So is an interval from one group.
    """
    check_outcomes(outcomes)
    check_options(confidence, resamples, seed)
    if outcomes.empty:
        raise TurnlabError("outcomes: the table is empty, and no outcomes is not the same as no errors.")
    unit = resampling_unit(outcomes)
    rows = [
        {**keys, **row, "resampled": unit}
        for keys, part in slices(outcomes, by, reserved=_COLUMNS)
        for row in _summarize(part, confidence, resamples, seed)
    ]
    return pd.DataFrame(rows, columns=[*keys_of(by), *_COLUMNS]).astype({"count": "Int64"})


def check_options(confidence: float, resamples: int, seed: int) -> None:
    checks.require_share(confidence, "confidence")
    checks.require_count(resamples, "resamples", least=10)
    checks.require_count(seed, "seed", least=0)


def keys_of(by: By) -> list[str]:
    return [by] if isinstance(by, str) else list(by or [])


def slices(
    table: pd.DataFrame, by: By, reserved: Sequence[str] = ()
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each slice's keys and rows. Rows with no value form a slice of their own."""
    keys = keys_of(by)
    checks.require_columns(table, "Cannot slice", keys)
    if clash := set(keys) & set(reserved):
        raise TurnlabError(f"Cannot slice by {clash.pop()!r}: the result has such a column. Rename yours.")
    if not keys:
        yield {}, table
        return
    for values, part in table.groupby(keys, dropna=False, observed=True):
        yield dict(zip(keys, values, strict=True)), part


def resampling_unit(table: pd.DataFrame) -> str:
    if "call_id" in table and table["call_id"].nunique() == table["group"].nunique():
        return "call"
    return "group"


def estimates(
    metrics: Mapping[str, Metric], groups: pd.Series, confidence: float, resamples: int, seed: int
) -> list[dict[str, Any]]:
    """A row of a summary for each metric. ``groups`` has the group of each of the metrics' cases."""
    group, block, draws = bootstrap.resampled(groups, resamples, seed)
    rows = []
    for name, metric in metrics.items():
        n = int(metric.count.sum())
        row = {"metric": name, "n": n, "groups": len(np.unique(group[metric.count])), "per": metric.per}
        if n:
            interval = bootstrap.rate_interval if metric.is_rate else bootstrap.mean_interval
            low, high = interval(*metric.by_block(block, draws.shape[1]), draws, confidence)
            row |= {"estimate": metric.total.sum() / n, "low": low, "high": high}
            row["count"] = int(metric.total.sum()) if metric.is_rate else None
        rows.append(row)
    return rows


def _summarize(outcomes: pd.DataFrame, confidence: float, resamples: int, seed: int) -> list[dict[str, Any]]:
    rows = estimates(metrics_of(outcomes), outcomes["group"], confidence, resamples, seed)
    group, block, draws = bootstrap.resampled(outcomes["group"], resamples, seed)
    end = (outcomes["label"] == "end").to_numpy(dtype=bool)
    latency = outcomes["latency"].to_numpy(dtype=float)[end]
    base = {"n": len(latency), "groups": len(np.unique(group[end])), "per": "end"}
    if not len(latency):
        return rows + [{"metric": name, **base} for name in QUANTILES]
    intervals = bootstrap.quantile_intervals(latency, block[end], draws, [*QUANTILES.values()], confidence)
    for (name, share), (low, high) in zip(QUANTILES.items(), intervals, strict=True):
        estimate = np.quantile(latency, share, method="inverted_cdf")
        rows.append({"metric": name, "estimate": estimate, "low": low, "high": high, **base})
    return rows
