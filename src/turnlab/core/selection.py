"""The one selection procedure: a path of candidates from safe to bold, and where to stop on it.

A cutoff budget is decided by the few longest holds, so no caller can be spared to put candidates in
order. The order is therefore made from everybody, but from a smooth model, which leans little on those
holds. What luck is left in it is measured by cross-fitting: each fold of callers is served from a path
made without it, at the same mean wait. A step is charged the errors that this adds.

Everything here works on per-group totals, and nothing knows what a candidate is.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from turnlab.core import guarantee
from turnlab.core.folds import group_kfold
from turnlab.core.guarantee import Budget

FOLDS = 5
#: The edges of the steps of a path, in smoothed error rate. Each step is 3% bolder than the last.
_RATE_STEPS = np.geomspace(5e-4, 1, 258)
_TIE = 1e-9


class Order(NamedTuple):
    """Candidates from safe to bold, with the mean wait that is expected of each."""

    candidates: Sequence[Any]
    wait: np.ndarray


class Totals(NamedTuple):
    """Each group's errors and summed waits under each candidate, shaped (groups, candidates)."""

    errors: np.ndarray
    waits: np.ndarray


class Candidates(ABC):
    """Something to choose among: policies, a runtime's settings, or one policy for each slice."""

    #: For each group, the number of cases that can be errors, and the number of waits.
    cases: np.ndarray
    timed: np.ndarray

    @abstractmethod
    def order(self, groups: np.ndarray, max_wait: float) -> Order:
        """The path that the ``groups`` (a mask) suggest, without a look at the others.

        No candidate on it ever waits longer than ``max_wait``. It is empty if all do.
        """

    @abstractmethod
    def totals(self, candidates: Sequence[Any], groups: np.ndarray) -> Totals:
        """What the ``candidates`` do in the ``groups`` (a mask), with a row for each of those."""

    @abstractmethod
    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The shortest and the longest single wait that each candidate can give."""

    def paths(self, max_wait: float) -> list["Path"]:
        """The paths whose steps may be chosen. A guarantee tests the first."""
        return [cross_fit(self, max_wait)]


def front(rate: np.ndarray, wait: np.ndarray) -> np.ndarray:
    """Positions of the quickest candidate at each step of ``rate``, from safe to bold. Ties go to the first.

    >>> front(np.array([0.5, 0.1, 0.2, 0.01]), np.array([0.3, 1.0, 1.1, 2.0])).tolist()
    [3, 1, 0]
    """
    step = np.searchsorted(_RATE_STEPS, rate)
    quickest = np.full(len(_RATE_STEPS) + 1, np.inf)
    np.minimum.at(quickest, step, wait)
    before = np.minimum.accumulate(np.append(np.inf, quickest[:-1]))
    quickest[quickest >= before - _TIE] = -np.inf
    winners = np.flatnonzero(wait <= quickest[step] + _TIE)
    return winners[np.unique(step[winners], return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class Path:
    """Candidates from safe to bold, with what was ``seen`` of them."""

    source: Candidates
    candidates: Sequence[Any]
    seen: Totals
    #: How many more errors each group had at each step, when it was served by a path made without it.
    extra: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        """Each group's seen errors, moved towards its held-out ones at the steps where those are more.

        The first extra error is let go: two equally good candidates often differ by one.
        """
        charged = self.extra * (1 - 1 / np.maximum(self.extra.sum(axis=0), 1))
        return np.maximum(self.seen.errors + charged, 0)


def held_out_groups(source: Candidates) -> Iterator[np.ndarray]:
    """A mask of each fold's groups. The folds are fixed, so the same calls always give the same result."""
    fold = group_kfold(np.arange(len(source.cases)), FOLDS, seed=0)
    for number in range(fold.max() + 1):
        own = fold == number
        if source.cases[~own].any() and source.timed[~own].any():
            yield own


def cross_fit(source: Candidates, max_wait: float = np.inf) -> Path:
    """Make the path and its totals."""
    everyone = np.ones(len(source.cases), dtype=bool)
    order = source.order(everyone, max_wait)
    seen = source.totals(order.candidates, everyone)
    extra = np.zeros_like(seen.errors)
    for own in held_out_groups(source) if order.candidates else ():
        without = source.order(~own, max_wait)
        nearest = np.abs(without.wait - order.wait[:, None]).argmin(axis=1)
        held_out = source.totals([without.candidates[position] for position in nearest], own)
        extra[own] = held_out.errors - seen.errors[own]
    return Path(source, order.candidates, seen, extra)


def guaranteed(path: Path, budget: Budget, groups: np.ndarray | None = None) -> tuple[int, float]:
    """The best step that keeps ``budget`` with its confidence, and the bound that it passed with.

    Only the ``groups`` (a mask) have a say, if they are given. Raises ``NotEnoughData`` if no step passes.
    """
    rows = slice(None) if groups is None else groups
    if not budget.on_latency:
        return guarantee.certify(path.errors[rows], path.source.cases[rows], budget)
    low, high = path.source.wait_range(path.candidates[::-1])
    step, bound = guarantee.certify(
        path.seen.waits[rows, ::-1], path.source.timed[rows], budget, low=low, high=high
    )
    return len(path.candidates) - 1 - step, bound
