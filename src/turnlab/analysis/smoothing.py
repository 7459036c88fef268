"""Smoothed cutoff rates and waits of every policy, for putting policies in order.

The raw frontier of a small sample follows its luck. A wide kernel leaves little but the mean and spread of
the holds' log lengths and of the scores' ranks, and narrows as holds are added, by a rule fixed in advance.
The smoothing affects only how good the order is: the counts that are reported and tested are the real ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from turnlab.endpointing.evidence import Evidence
from turnlab.endpointing.grid import Grid, thin
from turnlab.endpointing.policy import Policy
from turnlab.stats.hidden_holds import RecordedBot

#: A detector is used if it tells ends from holds by this many standard errors.
LEAST_SEPARATION = 2.0
_LEVELS = 40
_MOST_PAUSES = 5000
#: In standard deviations, before the usual n ** -0.2. Wide, because only the tails matter here.
_BANDWIDTH = 2.5
#: Whether long holds score differently from short ones is given half its weight at this many holds.
_HOLDS_FOR_DEPENDENCE = 1500
#: A slice's own estimate and the common one weigh the same at this many cases.
_PRIOR_CASES = 20
_PENALTY = 0.1
#: A menu makes two paths, from the same folds.
_KEPT_SURFACES = 60


@dataclass(frozen=True, eq=False)
class Surface:
    """The smoothed cutoff rate and mean firing time of every policy, in the smoother's order."""

    rate: np.ndarray
    wait: np.ndarray
    holds: int
    ends: int

    def shrunk_to(self, common: "Surface") -> "Surface":
        by_holds, by_ends = (n / (n + _PRIOR_CASES) for n in (self.holds, self.ends))
        rate = by_holds * self.rate + (1 - by_holds) * common.rate
        return Surface(rate, by_ends * self.wait + (1 - by_ends) * common.wait, self.holds, self.ends)


class Family(NamedTuple):
    """Policies among which an agent can switch from one dialogue state to the next, by position."""

    detector: str
    #: The smoothed figures of all the rows that were looked at, and a way to get those of some of them.
    common: Surface
    surface: Callable[[np.ndarray], Surface]
    #: The positions in a surface that may be used, the surest one, and the policy at a position.
    among: np.ndarray
    safest: int
    policy: Callable[[int], Any]


class Smoother:
    """Smooths over log pause length and over the scores' ranks, so a detector's scale does not matter.

    Its policies are the grid's plain timeouts, followed by its other waits at some of its thresholds.
    """

    def __init__(self, evidence: Evidence, grid: Grid, bot: RecordedBot | None = None) -> None:
        self.evidence, self.grid, self._bot = evidence, grid, bot
        self._scores = np.sort(evidence.best[evidence.hold | evidence.end])
        wanted = np.append(-np.inf, thin(np.unique(self._scores), _LEVELS))
        levels = np.unique(np.minimum(np.searchsorted(grid.thresholds, wanted), len(grid.thresholds) - 1))
        self.thresholds = np.array([self._rounded(threshold) for threshold in grid.thresholds[levels]])
        self._threshold_ranks = self._ranks(self.thresholds, "right")

        plain, other = np.flatnonzero(grid.delay == grid.timeout), np.flatnonzero(grid.delay < grid.timeout)
        self.plain = len(plain)
        self._level = np.append(np.zeros_like(plain), np.repeat(np.arange(len(levels)), len(other)))
        pair = np.append(plain, np.tile(other, len(levels)))
        self._delay, self._timeout = grid.delay[pair], grid.timeout[pair]
        self._policies: dict[int, Policy] = {}
        self._surfaces: dict[bytes, Surface] = {}

    @property
    def timeouts(self) -> np.ndarray:
        """Each policy's longest wait."""
        return self.grid.waits[self._timeout]

    def policy(self, position: int) -> Policy:
        if position not in self._policies:
            threshold = None if position < self.plain else self.thresholds[self._level[position]]
            waits = self.grid.waits[[self._delay[position], self._timeout[position]]]
            self._policies[position] = Policy(threshold, *waits)
        return self._policies[position]

    def leaning_on_scores(self) -> np.ndarray:
        """The positions of the policies in which the score makes a real difference to the wait."""
        passing = (self.evidence.best[self.evidence.end] > self.thresholds[:, None]).mean(axis=1)
        apart = self.grid.waits[self._delay] <= 0.7 * self.grid.waits[self._timeout]
        splitting = (passing >= 0.2) & (self.thresholds >= np.quantile(self._scores, 0.2, method="lower"))
        return np.flatnonzero(apart & splitting[self._level])

    def _rounded(self, threshold: float) -> float:
        """A score that serves as a threshold, in few digits. One that the user gave stays as it is."""
        rank = np.searchsorted(self._scores, threshold, "right")
        if rank == 0 or self._scores[rank - 1] != threshold:
            return float(threshold)
        leeway = max(len(self._scores) / (4 * _LEVELS), 1)
        for digits in range(2, 17):
            short = float(f"{threshold:.{digits}g}")
            if abs(np.searchsorted(self._scores, short, "right") - rank) <= leeway:
                return short
        return float(threshold)

    def _ranks(self, scores: np.ndarray, side: str) -> np.ndarray:
        """Normal scores. A score sits in the middle of its ties, and a threshold just above them."""
        right = np.searchsorted(self._scores, scores, "right")
        rank = right if side == "right" else (np.searchsorted(self._scores, scores) + right) / 2
        return special.ndtri((rank + 0.5) / (len(self._scores) + 1))

    def _exceeds(self, scores: np.ndarray) -> np.ndarray:
        """The smoothed chance that each score exceeds each threshold, shaped (thresholds, scores)."""
        chance = np.zeros((len(self.thresholds), len(scores)))
        if (scored := np.isfinite(scores)).any():
            chance[:, scored] = _above(self._ranks(scores[scored], "middle"), self._threshold_ranks, 0.01)
        return chance

    def surface(self, rows: np.ndarray) -> Surface:
        """The surface of the pauses where ``rows`` is true."""
        key = np.packbits(rows).tobytes()
        if key not in self._surfaces:
            if len(self._surfaces) >= _KEPT_SURFACES:
                self._surfaces.clear()
            self._surfaces[key] = self._surface(rows)
        return self._surfaces[key]

    def _surface(self, rows: np.ndarray) -> Surface:
        evidence, waits = self.evidence, self.grid.waits
        holds, ends = np.flatnonzero(rows & evidence.hold), np.flatnonzero(rows & evidence.end)
        longer, crossed, saved = np.zeros(len(waits)), *np.zeros((2, len(self.thresholds), len(waits)))
        if len(holds):
            longer, crossed = self._outlasting(thin(holds, _MOST_PAUSES))
        if len(ends):
            saved = self._time_saved(thin(ends, _MOST_PAUSES))
        rate = crossed[self._level, self._delay] + (longer - crossed)[self._level, self._timeout]
        wait = saved[self._level, self._delay] + (waits - saved)[self._level, self._timeout]
        return Surface(rate, wait, len(holds), len(ends))

    def _outlasting(self, holds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of holds that outlast each wait, and the share that also exceed each threshold."""
        duration, waits = self.evidence.duration[holds], self.grid.waits
        origin = 0.9 * min(waits[0], duration.min()) - 1e-3
        each_longer = _above(np.log(duration - origin), np.log(waits - origin), 0.1)
        exceeds = self._exceeds(self.evidence.best[holds])
        longer, crossed = each_longer.mean(axis=1), exceeds @ each_longer.T / len(holds)
        trust = len(holds) / (len(holds) + _HOLDS_FOR_DEPENDENCE)
        crossed = trust * crossed + (1 - trust) * exceeds.mean(axis=1, keepdims=True) * longer
        if self._bot is None:
            return longer, crossed
        # Hidden holds are taken to score like the longer half of those that were seen.
        hidden = self._bot.longer(np.append(0.0, waits)) / self.evidence.hold.sum()
        passing = exceeds[:, duration >= np.median(duration)].mean(axis=1, keepdims=True)
        return (longer + hidden[1:]) / (1 + hidden[0]), (crossed + passing * hidden[1:]) / (1 + hidden[0])

    def _time_saved(self, ends: np.ndarray) -> np.ndarray:
        """The mean of ``max(wait - crossing, 0)``: the integral of the share crossed by each time."""
        evidence, waits = self.evidence, self.grid.waits
        owner = np.searchsorted(ends, evidence.record_pause)
        own = np.isin(evidence.record_pause, ends)
        best = np.full((len(waits) + 1, len(ends)), -np.inf)
        np.maximum.at(
            best, (np.searchsorted(waits, evidence.record_time[own]), owner[own]), evidence.record_score[own]
        )
        crossed, running = np.zeros((len(self.thresholds), len(waits))), best[0]
        for step in np.flatnonzero(np.isfinite(best[:-1]).any(axis=1)):
            running = np.maximum(running, best[step])
            crossed[:, step:] = self._exceeds(running).mean(axis=1, keepdims=True)
        return np.pad((crossed[:, :-1] * np.diff(waits)).cumsum(axis=1), ((0, 0), (1, 0)))

    def chance_finished(self, threshold: float) -> float:
        """The chance that a pause which scores ``threshold`` is an end, by logistic regression on ranks."""
        evidence = self.evidence
        scored = thin(
            np.flatnonzero((evidence.hold | evidence.end) & np.isfinite(evidence.best)), _MOST_PAUSES
        )
        if not len(scored):
            return np.nan
        inputs = np.column_stack([np.ones(len(scored)), self._ranks(evidence.best[scored], "middle")])
        weights = np.zeros(2)
        for _ in range(25):  # Newton's method. The penalty keeps a perfect detector's slope finite.
            chance = special.expit(inputs @ weights)
            curvature = (inputs.T * chance * (1 - chance)) @ inputs + _PENALTY * np.eye(2)
            slope = inputs.T @ (evidence.end[scored] - chance) - _PENALTY * weights
            weights += np.linalg.solve(curvature, slope)
        return float(special.expit(weights @ [1.0, self._ranks(np.array(threshold), "right")]))

    def separation(self, rows: np.ndarray) -> float:
        """By how many standard errors the ends' scores rank above the holds', among ``rows``."""
        evidence = self.evidence
        scored = rows & np.isfinite(evidence.best)
        holds, ends = (
            self._ranks(thin(evidence.best[scored & own], _MOST_PAUSES), "middle")
            for own in (evidence.hold, evidence.end)
        )
        if min(len(holds), len(ends)) < 2:
            return 0.0
        error = np.append(holds, ends).std() * np.sqrt(1 / len(holds) + 1 / len(ends))
        return float((ends.mean() - holds.mean()) / error) if error > 1e-9 else 0.0


def _above(values: np.ndarray, cuts: np.ndarray, least_spread: float) -> np.ndarray:
    """A Gaussian kernel's mass above each cut, for each value. The smoothed variance is the sample's."""
    width = _BANDWIDTH * len(values) ** -0.2
    shrink = 1 / np.sqrt(1 + width**2)
    centres = values.mean() + (values - values.mean()) * shrink
    return special.ndtr((centres - cuts[:, None]) / (width * shrink * max(values.std(), least_spread)))
