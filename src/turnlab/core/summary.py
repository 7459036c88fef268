"""``summarize``: every metric of an outcomes table, with its counts and an interval."""

from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.core.bootstrap import Resampling
from turnlab.core.hidden_holds import metrics_with_hidden
from turnlab.core.metrics import Metrics, Percentiles, check_outcomes
from turnlab.core.slices import By, keys_of, slice_values, sliceable, slices

COLUMNS = ["metric", "estimate", "low", "high", "n", "groups", "count", "per", "resampled"]
#: Only a summary of calls that a bot answered has these.
HIDDEN_COLUMNS = ["hidden_count", "hidden_n"]


def summarize(
    outcomes: pd.DataFrame, *, by: By = None, confidence: float = 0.95, resamples: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """Rates and latencies with group-bootstrap intervals, overall or ``by`` columns.

    ``turnlab.core.metrics`` defines each metric, and ``turnlab.core.bootstrap`` the intervals.

    Args:
        outcomes: What ``evaluate`` or a replay returns.
        by: A column or several, to give each slice its own rows.
        confidence: The level of the intervals.
        resamples: How many bootstrap replicates to draw.
        seed: The seed of those draws.

    Returns:
        A row for each metric, with its ``estimate`` and the interval from ``low`` to ``high``. A rate is
        ``count`` events in ``n`` cases of the kind that ``per`` names. ``groups`` is how many groups those
        cases come from, and ``resampled`` says whether a group is a call or something larger. What cannot
        be measured is NaN with ``n`` 0. An interval from one group is NaN too. On calls that a bot answered,
        the cutoff rates include the holds that it hid: ``(count + hidden_count) / (n + hidden_n)``.
        Slices add up to the whole in these too, except that slices by length have only the holds seen.

    Raises:
        TurnlabError: If the table is empty, lacks a column, or has an end without a latency.
    """
    check_outcomes(outcomes)
    resampling = Resampling(confidence, resamples, seed)
    if outcomes.empty:
        raise TurnlabError("outcomes: the table is empty, and no outcomes is not the same as no errors.")
    outcomes, unit = outcomes.reset_index(drop=True), resampling_unit(outcomes)
    parts = list(slices(outcomes, by, reserved=COLUMNS + HIDDEN_COLUMNS))
    ratios = metrics_with_hidden(outcomes, [part.index.to_numpy() for _, part in parts], keys_of(by))
    rows = []
    for (keys, part), own in zip(parts, ratios, strict=True):
        latency = part["latency"].where(part["label"] == "end").to_numpy(dtype=float)
        metrics: Metrics = {**own, "latency": Percentiles(latency, (50, 90, 95), "end")}
        rows += [{**keys, **row, "resampled": unit} for row in estimates(metrics, part["group"], resampling)]
    hidden = HIDDEN_COLUMNS if any("hidden_count" in row for row in rows) else []
    return pd.DataFrame(rows, columns=[*keys_of(by), *COLUMNS, *hidden]).astype({"count": "Int64"})


def summarize_slices(
    outcomes: pd.DataFrame, slice_by: By, *, confidence: float = 0.95, resamples: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """``summarize`` by each of several columns in turn, in one table.

    Args:
        outcomes: What ``evaluate`` or a replay returns.
        slice_by: A column or several. One with many numbers is cut into quarters, and "length" stands for
            the pause's duration in five bands. A column that is not there is skipped: see ``slice_findings``.
        confidence: The level of the intervals.
        resamples: How many bootstrap replicates to draw.
        seed: The seed of those draws.

    Returns:
        The rows of ``summarize``, after the ``column`` and the ``value`` that name each slice.
    """
    tables = []
    for column in sliceable(outcomes, slice_by):
        key = "length" if column in ("length", "duration") else "value"
        named = outcomes.assign(**{key: slice_values(outcomes, column)})
        table = summarize(named, by=key, confidence=confidence, resamples=resamples, seed=seed)
        table.insert(0, "value", table.pop(key).astype(str))
        table.insert(0, "column", column)
        tables.append(table)
    if not tables:
        return pd.DataFrame(columns=["column", "value", *COLUMNS])
    return pd.concat(tables, ignore_index=True)


def resampling_unit(table: pd.DataFrame) -> str:
    """What the bootstrap resamples: "call" if each group is one call, and otherwise "group"."""
    if "call_id" in table and table["call_id"].nunique() == table["group"].nunique():
        return "call"
    return "group"


def estimates(metrics: Metrics, groups: pd.Series, resampling: Resampling) -> list[dict[str, Any]]:
    """A row of a summary for each metric. ``groups`` has the group of each of the metrics' cases."""
    group, block, draws = resampling.of_groups(groups)
    rows = []
    for name, metric in metrics.items():
        basis = {"groups": len(np.unique(group[metric.cases])), "per": metric.per}
        if isinstance(metric, Percentiles):
            n, intervals = int(metric.cases.sum()), metric.intervals(block, draws, resampling.confidence)
            for (own, estimate), (low, high) in zip(metric.estimates(name).items(), intervals, strict=True):
                rows.append({"metric": own, "n": n, **basis, "estimate": estimate, "low": low, "high": high})
            continue
        row = {"metric": name, "n": metric.n, **basis}
        if metric.n:
            low, high = metric.interval(block, draws, resampling.confidence)
            row |= {"estimate": metric.estimate(), "low": low, "high": high, "count": metric.events}
            if (unseen := metric.unseen) is not None:
                row |= dict(zip(HIDDEN_COLUMNS, unseen, strict=True))
        rows.append(row)
    return rows
