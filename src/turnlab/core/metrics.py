"""The metrics of an outcomes table. Each is a total over a count, so that groups and slices add up.

====================  ================================================  ==================================
Metric                Total                                             Count
====================  ================================================  ==================================
``cutoff_rate``       holds whose verdict is "cutoff"                   holds
``cutoff_turn_rate``  turns with at least one such verdict              turns that have a hold or an end
``miss_rate``         ends answered after their ``latest``, or never    ends that have a ``latest``
``premature_rate``    ends answered before their ``earliest``           ends
``timeout_rate``      ends answered by the timeout, and not by a score  ends
``ambiguous_rate``    ambiguous pauses                                  pauses
``latency_mean``      the seconds of ``latency``                        ends
====================  ================================================  ==================================

``latency_p50``, ``latency_p90`` and ``latency_p95`` are the least latency that so many percent of the ends do
not exceed. A metric whose count is zero is NaN, and never zero. On calls that a bot answered,
``hidden_holds`` adds to the two cutoff rates.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab.core import bootstrap


@dataclass(frozen=True, eq=False)
class Metric:
    """A ``total`` over a ``count``, each with an entry per outcome. A rate's total counts events."""

    total: np.ndarray
    count: np.ndarray
    per: str
    is_rate: bool = True
    higher_is_better: bool = False

    @property
    def cases(self) -> np.ndarray:
        """Marks the rows that the metric is measured on."""
        return self.count > 0

    @property
    def n(self) -> float:
        """The denominator."""
        return self.count.sum().item()

    @property
    def events(self) -> int | None:
        """The total, where it counts something."""
        return int(self.total.sum()) if self.is_rate or self.total.dtype.kind in "bi" else None

    @property
    def unseen(self) -> tuple[float, float] | None:
        """The extrapolated events and cases that ``estimate`` adds to those seen, if it adds any."""
        return None

    def estimate(self) -> float:
        """The total over the count, or NaN if the count is zero."""
        return float(bootstrap.divide(self.total.sum(), self.n))

    def pooled(self, block: np.ndarray, blocks: int) -> Self:
        """The same metric with an entry for each block of the bootstrap."""
        total, count = np.zeros((2, blocks, *self.total.shape[1:]))
        np.add.at(total, block, self.total.astype(float))
        np.add.at(count, block, self.count.astype(float))
        return dataclasses.replace(self, total=total, count=count)

    def replicates(self, draws: np.ndarray) -> np.ndarray:
        """A ``pooled`` metric's value in each bootstrap replicate."""
        return bootstrap.divide(draws @ self.total, draws @ self.count)

    def interval(self, block: np.ndarray, draws: np.ndarray, confidence: float) -> tuple[float, float]:
        """Its confidence interval, from each row's ``block`` and the ``draws`` of the blocks."""
        pooled = self.pooled(block, draws.shape[1])
        if self.is_rate:
            return bootstrap.rate_interval(pooled.total, pooled.count, draws, confidence)
        if not self.total.any():  # Every replicate would be zero, which is a false certainty.
            return np.nan, np.nan
        return bootstrap.percentiles(pooled.replicates(draws), len(np.unique(block[self.cases])), confidence)


@dataclass(frozen=True, eq=False)
class MacroAverage(Metric):
    """The mean of the classes' ratios, with 0 for an empty class. The arrays have a column for each class."""

    is_rate: bool = False

    @property
    def cases(self) -> np.ndarray:
        return np.ones(len(self.count), dtype=bool)

    @property
    def n(self) -> float:
        return len(self.count)

    @property
    def events(self) -> None:
        return None

    def estimate(self) -> float:
        return float(np.nan_to_num(bootstrap.divide(self.total.sum(axis=0), self.count.sum(axis=0))).mean())

    def replicates(self, draws: np.ndarray) -> np.ndarray:
        return np.nan_to_num(super().replicates(draws)).mean(axis=1)


@dataclass(frozen=True, eq=False)
class Percentiles:
    """Percentiles of the ``values`` that are not NaN. Under the name "latency", 90 becomes "latency_p90"."""

    values: np.ndarray
    percents: tuple[int, ...]
    per: str
    #: Whether to interpolate between two values, as the public benchmarks do.
    interpolate: bool = False

    @property
    def cases(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def estimates(self, name: str) -> dict[str, float]:
        names, known = [f"{name}_p{percent}" for percent in self.percents], self.values[self.cases]
        if not len(known):
            return dict.fromkeys(names, np.nan)
        found = np.percentile(known, self.percents, method="linear" if self.interpolate else "inverted_cdf")
        return dict(zip(names, found.tolist(), strict=True))

    def intervals(self, block: np.ndarray, draws: np.ndarray, confidence: float) -> list[tuple[float, float]]:
        shares, cases = [percent / 100 for percent in self.percents], self.cases
        if not cases.any():
            return [(np.nan, np.nan)] * len(shares)
        return bootstrap.quantile_intervals(self.values[cases], block[cases], draws, shares, confidence)


Metrics = Mapping[str, Metric | Percentiles]


def point_estimates(metrics: Metrics) -> dict[str, float]:
    """Each metric's value, without an interval."""
    found: dict[str, float] = {}
    for name, metric in metrics.items():
        found |= metric.estimates(name) if isinstance(metric, Percentiles) else {name: metric.estimate()}
    return found


def check_outcomes(outcomes: pd.DataFrame, name: str = "outcomes") -> None:
    """Raise a ``TurnlabError`` unless the table has the columns of outcomes, and each end a latency."""
    checks.require_columns(outcomes, name, ["group", "label", "verdict", "cause", "latency"])
    checks.require_filled(outcomes, "group", name, "pause_id")
    lost = (outcomes["label"] == "end") & ~np.isfinite(outcomes["latency"].to_numpy(dtype=float))
    checks.refuse_rows(outcomes, lost, name, "an end has no latency", ["pause_id", "latency"])


def metrics_of(outcomes: pd.DataFrame) -> dict[str, Metric]:
    """The ratios in the table at the top of this module. One that cannot be measured has a count of zero."""

    def where(column: str, value: str) -> np.ndarray:
        return (outcomes[column] == value).to_numpy(dtype=bool)

    hold, end, cut = where("label", "hold"), where("label", "end"), where("verdict", "cutoff")
    nothing = np.zeros(len(outcomes), dtype=bool)
    has_deadline = end & (outcomes["latest"].notna().to_numpy() if "latest" in outcomes else nothing)
    cut_turns = turns = nothing
    if "turn_id" in outcomes:
        turn = turn_numbers(outcomes)
        cut_turns, turns = (_first_of_each(turn, rows) for rows in (cut, hold | end))
    latency = np.where(end, outcomes["latency"].to_numpy(dtype=float), 0.0)
    return {
        "cutoff_rate": Metric(cut & hold, hold, "hold"),
        "cutoff_turn_rate": Metric(cut_turns, turns, "eligible turn"),
        "miss_rate": Metric(where("verdict", "missed"), has_deadline, "completed turn"),
        "premature_rate": Metric(where("verdict", "premature"), end, "end"),
        "timeout_rate": Metric(end & where("cause", "timeout"), end, "end"),
        "ambiguous_rate": Metric(where("label", "ambiguous"), ~nothing, "pause"),
        "latency_mean": Metric(latency, end, "end", is_rate=False),
    }


def turn_numbers(pauses: pd.DataFrame) -> np.ndarray:
    """A number for each row's turn. Ids such as 1, 2, 3 may start again in each call or group."""
    checks.require_columns(pauses, "Rates per turn need the pauses' turns", ["turn_id"])
    strict = pauses["label"] != "ambiguous"
    checks.require_filled(pauses[strict], "turn_id", "pauses", "pause_id")
    keys = [column for column in ("group", "call_id", "turn_id") if column in pauses]
    return pauses.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()


def _first_of_each(turn: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Marks one of ``rows`` in each turn that has any."""
    first = np.zeros(len(turn), dtype=bool)
    positions = np.flatnonzero(rows)
    first[positions[np.unique(turn[positions], return_index=True)[1]]] = True
    return first
