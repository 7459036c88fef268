"""Intervals and paired differences for figures that are not about pauses, on the lab's bootstrap.

The tables have the columns of ``turnlab.summarize`` and ``turnlab.analysis.compare``.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab.stats import bootstrap
from turnlab.stats.paired import UNCLEAR


@dataclass(frozen=True, eq=False)
class Ratio:
    """A total over a count, each with one entry per row of the outcomes.

    With a column per class, the figure is the mean of the classes' ratios, and 0 for an empty class.
    """

    total: np.ndarray
    count: np.ndarray
    per: str
    higher_is_better: bool = False

    @property
    def is_rate(self) -> bool:
        return self.total.dtype == self.count.dtype == bool and self.total.ndim == 1

    def by_block(self, block: np.ndarray) -> list[np.ndarray]:
        parts = (pd.DataFrame(values.astype(float)) for values in (self.total, self.count))
        return [part.groupby(block).sum().to_numpy() for part in parts]

    def weighted(self, block: np.ndarray, draws: np.ndarray) -> np.ndarray:
        total, count = self.by_block(block)
        ratios = bootstrap.divide(draws @ total, draws @ count)
        return ratios[:, 0] if self.total.ndim == 1 else np.nan_to_num(ratios).mean(axis=1)

    def estimate(self) -> float:
        return float(self.weighted(np.zeros(len(self.total), dtype=int), np.ones((1, 1)))[0])

    def cases(self) -> np.ndarray:
        return self.count > 0 if self.count.ndim == 1 else np.ones(len(self.count), dtype=bool)

    def sizes(self) -> dict[str, Any]:
        whole = self.total.ndim == 1 and self.total.dtype.kind in "bi"
        n = self.count.sum() if self.count.ndim == 1 else len(self.count)
        return {"n": n, "count": self.total.sum() if whole else None, "per": self.per}


@dataclass(frozen=True, eq=False)
class Percentile:
    """A percentile of the ``values`` that are not NaN, interpolated as NumPy does."""

    values: np.ndarray
    percent: float
    per: str

    def estimate(self) -> float:
        known = self.values[~np.isnan(self.values)]
        return float(np.percentile(known, self.percent)) if len(known) else np.nan


Measures = Callable[[pd.DataFrame], Mapping[str, Ratio | Percentile]]


def _resampling(outcomes: pd.DataFrame, resamples: int, seed: int) -> tuple[np.ndarray, ...]:
    group = pd.factorize(outcomes["group"], sort=True)[0]
    block = bootstrap.blocks_of(group)
    return group, block, bootstrap.replicates(block.max() + 1, resamples, seed)


def summarize(
    measures: Measures, outcomes: pd.DataFrame, *, confidence: float, resamples: int, seed: int
) -> pd.DataFrame:
    group, block, draws = _resampling(outcomes, resamples, seed)
    rows = []
    for name, measure in measures(outcomes).items():
        cases = measure.cases() if isinstance(measure, Ratio) else ~np.isnan(measure.values)
        groups = len(np.unique(group[cases]))
        sizes = measure.sizes() if isinstance(measure, Ratio) else {"n": cases.sum(), "per": measure.per}
        estimate, interval = np.nan, (np.nan, np.nan)
        if groups and isinstance(measure, Percentile):
            values, share = measure.values[cases], measure.percent / 100
            estimate = measure.estimate()
            (interval,) = bootstrap.quantile_intervals(values, block[cases], draws, [share], confidence)
        elif groups and isinstance(measure, Ratio):
            estimate = measure.estimate()
            if measure.is_rate:
                events, count = (part[:, 0] for part in measure.by_block(block))
                interval = bootstrap.rate_interval(events, count, draws, confidence)
            elif measure.total.any():  # With no event at all, every replicate would be a false certainty.
                interval = bootstrap.percentiles(measure.weighted(block, draws), groups, confidence)
        low, high = interval
        rows.append(
            {"metric": name, "estimate": estimate, "low": low, "high": high, "groups": groups} | sizes
        )
    columns = ["metric", "estimate", "low", "high", "n", "groups", "count", "per"]
    return pd.DataFrame(rows, columns=columns).astype({"count": "Int64"})


def compare(
    measures: Measures,
    baseline: pd.DataFrame,
    candidate: pd.DataFrame,
    *,
    confidence: float,
    resamples: int,
    seed: int,
) -> pd.DataFrame:
    """Candidate minus baseline for every ratio. Both have one row for each ``item``."""
    baseline, candidate = (side.sort_values("item") for side in (baseline, candidate))
    group, block, draws = _resampling(baseline, resamples, seed)
    rows = []
    for (name, old), new in zip(measures(baseline).items(), measures(candidate).values(), strict=True):
        if not isinstance(old, Ratio) or not isinstance(new, Ratio):
            continue
        groups = len(np.unique(group[old.cases() | new.cases()]))
        change = new.weighted(block, draws) - old.weighted(block, draws)
        low, high = bootstrap.percentiles(change, groups, confidence)
        moved = np.abs(np.hstack(new.by_block(block)) - np.hstack(old.by_block(block))) > 1e-9
        rows.append(
            {
                "metric": name,
                "baseline": old.estimate(),
                "candidate": new.estimate(),
                "difference": new.estimate() - old.estimate(),
                "low": low,
                "high": high,
                "verdict": verdict(low, high, moved.any(axis=1).sum(), confidence, old.higher_is_better),
                "baseline_count": old.sizes()["count"],
                "candidate_count": new.sizes()["count"],
                "n": old.sizes()["n"],
                "groups": groups,
            }
        )
    return pd.DataFrame(rows).astype({"baseline_count": "Int64", "candidate_count": "Int64"})


def verdict(
    low: float, high: float, differing: int, confidence: float, higher_is_better: bool = False
) -> str:
    """As in ``turnlab.analysis.compare``, a handful of ``differing`` groups is never clear."""
    if 2.0 ** (1 - int(differing)) > 1 - confidence or not (low > 0 or high < 0):
        return UNCLEAR
    return "better" if (low > 0) == higher_is_better else "worse"
