"""Putting policies in order from safe to bold, on a few groups.

The raw frontier of a small sample follows its luck. So the order comes from kernel-smoothed cutoff
rates and latencies. The smoothing affects only how good the order is: nothing smoothed is ever reported,
and the guarantee comes from testing the order on other groups.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from turnlab.endpointing.evidence import Evidence
from turnlab.endpointing.grid import Grid, thin
from turnlab.endpointing.policy import Policy
from turnlab.endpointing.separable import undominated
from turnlab.stats.guarantee import Budget

_LEVELS = 60
_STEPS = 200
_MOST_PAUSES = 5000
#: In standard deviations, before the usual n ** -0.2. Wide, because only the tails matter here.
_BANDWIDTH = 2.5
#: A slice's own estimate and the common one weigh the same at this many cases.
_PRIOR_CASES = 20
#: Scores are used only if, at the budget, they look better than a plain timeout by this share,
#: and by 1 / sqrt(holds) more: about what luck gives a useless detector.
_WORTH_A_MODEL = 0.03


@dataclass(frozen=True, eq=False)
class Surface:
    """Smoothed cutoff rate and mean firing time of every policy, flattened from (levels, pairs)."""

    rate: np.ndarray
    latency: np.ndarray
    holds: int
    ends: int

    def shrunk_to(self, common: "Surface") -> "Surface":
        by_holds, by_ends = (n / (n + _PRIOR_CASES) for n in (self.holds, self.ends))
        rate = by_holds * self.rate + (1 - by_holds) * common.rate
        return Surface(rate, by_ends * self.latency + (1 - by_ends) * common.latency, self.holds, self.ends)


class Smoother:
    """Smooths over log pause length and over the scores' ranks, so a detector's scale does not matter."""

    def __init__(self, evidence: Evidence, grid: Grid) -> None:
        self.grid = grid
        self._scores = np.sort(evidence.best[evidence.hold | evidence.end])
        wanted = np.append(-np.inf, thin(np.unique(self._scores), _LEVELS))
        self.levels = np.unique(
            np.minimum(np.searchsorted(grid.thresholds, wanted), len(grid.thresholds) - 1)
        )
        self._level_ranks = self._ranks(grid.thresholds[self.levels], "right")
        self.common = self.surface(evidence)

    def policy(self, position: int) -> Policy:
        level, pair = divmod(position, len(self.grid.delay))
        return self.grid.policy(self.levels[level], pair)

    def _ranks(self, scores: np.ndarray, side: str) -> np.ndarray:
        """Normal scores. A score sits in the middle of its ties, and a threshold just above them."""
        right = np.searchsorted(self._scores, scores, "right")
        rank = right if side == "right" else (np.searchsorted(self._scores, scores) + right) / 2
        return special.ndtri((rank + 0.5) / (len(self._scores) + 1))

    def _exceeds(self, scores: np.ndarray) -> np.ndarray:
        """The smoothed chance that each score exceeds each threshold, shaped (levels, scores)."""
        chance = np.zeros((len(self.levels), len(scores)))
        if (scored := np.isfinite(scores)).any():
            chance[:, scored] = _above(self._ranks(scores[scored], "middle"), self._level_ranks, 0.01)
        return chance

    def surface(self, evidence: Evidence) -> Surface:
        waits, delay, timeout = self.grid.waits, self.grid.delay, self.grid.timeout
        holds, ends = (thin(np.flatnonzero(rows), _MOST_PAUSES) for rows in (evidence.hold, evidence.end))
        rate, latency = np.zeros((2, len(self.levels), len(delay)))
        if len(holds):
            origin = 0.9 * min(waits[0], evidence.duration[holds].min()) - 1e-3
            longer = _above(np.log(evidence.duration[holds] - origin), np.log(waits - origin), 0.1)
            both = self._exceeds(evidence.best[holds]) @ longer.T / len(holds)
            rate = both[:, delay] - both[:, timeout] + longer.mean(axis=1)[timeout]
        if len(ends):
            saved = self._time_saved(evidence, ends)
            latency = waits[timeout] + saved[:, delay] - saved[:, timeout]
        return Surface(rate.ravel(), latency.ravel(), int(evidence.hold.sum()), int(evidence.end.sum()))

    def _time_saved(self, evidence: Evidence, ends: np.ndarray) -> np.ndarray:
        """The mean of ``max(wait - crossing, 0)``: the integral of the share crossed by each time."""
        waits = self.grid.waits
        owner = np.searchsorted(ends, evidence.record_pause)
        own = np.isin(evidence.record_pause, ends)
        best = np.full((len(waits) + 1, len(ends)), -np.inf)
        np.maximum.at(
            best, (np.searchsorted(waits, evidence.record_time[own]), owner[own]), evidence.record_score[own]
        )
        crossed, running = np.zeros((len(self.levels), len(waits))), best[0]
        for step in range(len(waits)):
            if step == 0 or np.isfinite(best[step]).any():
                running = np.maximum(running, best[step])
                crossed[:, step:] = self._exceeds(running).mean(axis=1, keepdims=True)
        return np.pad((crossed[:, :-1] * np.diff(waits)).cumsum(axis=1), ((0, 0), (1, 0)))


def _above(values: np.ndarray, cuts: np.ndarray, least_spread: float) -> np.ndarray:
    """A Gaussian kernel's mass above each cut, for each value. The smoothed variance is the sample's."""
    width = _BANDWIDTH * len(values) ** -0.2
    shrink = 1 / np.sqrt(1 + width**2)
    centres = values.mean() + (values - values.mean()) * shrink
    return special.ndtr((centres - cuts[:, None]) / (width * shrink * max(values.std(), least_spread)))


def safest(grid: Grid, budget: Budget) -> Policy:
    """The policy that is surest to keep the budget, whatever the data."""
    if budget.on_latency:
        return grid.policy(0, 0)
    return grid.policy(len(grid.thresholds) - 1, len(grid.delay) - 1)


def contenders(smoother: Smoother, budget: Budget) -> np.ndarray:
    """The positions of all policies, or of the plain timeouts if the scores add next to nothing."""
    spent, aim = smoother.common.rate, smoother.common.latency
    if budget.on_latency:
        spent, aim = aim, spent
    within = np.where(spent <= budget.limit, aim, np.inf)
    plain = np.flatnonzero(smoother.grid.delay == smoother.grid.timeout)
    margin = min(_WORTH_A_MODEL + max(smoother.common.holds, 1) ** -0.5, 0.5)
    if len(plain) and within.min() > (1 - margin) * within[plain].min():
        return plain
    return np.arange(len(aim))


def _front(surface: Surface, among: np.ndarray) -> np.ndarray:
    return among[undominated(surface.rate[among], surface.latency[among])]


def single_path(smoother: Smoother, budget: Budget) -> list[Policy]:
    """The smoothed frontier, in steps of about equal ratio in whatever is budgeted."""
    surface = smoother.common
    front = _front(surface, contenders(smoother, budget))
    if budget.on_latency:
        front, spent = front[::-1], surface.latency
    else:
        spent = surface.rate
    targets = np.geomspace(budget.limit / 50, budget.limit * 20, _STEPS)
    steps = front[np.unique(np.maximum(np.searchsorted(spent[front], targets, "right") - 1, 0))]
    return list(dict.fromkeys([safest(smoother.grid, budget), *map(smoother.policy, steps)]))


def priced_paths(
    smoother: Smoother, surfaces: Mapping[str, Surface], prices: np.ndarray, budget: Budget
) -> list[list[Policy]]:
    """For each row of ``prices`` (seconds of waiting per cutoff, by slice), each slice's cheapest policy."""
    columns, among = [], contenders(smoother, budget)
    for surface, price in zip(surfaces.values(), prices.T, strict=True):
        front = _front(surface, among)
        cost = surface.ends * surface.latency[front] + price[:, None] * surface.holds * surface.rate[front]
        columns.append([smoother.policy(position) for position in front[cost.argmin(axis=1)]])
    return [list(step) for step in zip(*columns, strict=True)]
