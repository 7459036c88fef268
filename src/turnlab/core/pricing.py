"""The cheapest policy at each price of a cutoff. Lowering the price traces the frontier from safe to bold.

For a pause that is an end with chance ``p``, and holds that outlast ``t`` with chance ``S(t)``, the best
wait minimises ``p * t + price * (1 - p) * S(t)``. A curve takes that wait at every score. A threshold has
two waits to share among the scores, and a plain timeout has one. Where the timing of the agent's reply is
known, ``t`` becomes the time until the reply, and a cancelled cutoff counts for less than a heard one.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from turnlab.core.costs import WAIT_ONLY, Costs
from turnlab.core.grid import Grid, thin
from turnlab.core.hidden_holds import RecordedBot
from turnlab.core.pause_model import PauseModel, ScoreRanks, fit
from turnlab.core.policies import EPSILON, ByState, Curve, Policy, plain_timeout
from turnlab.core.states import States

#: Seconds of waiting for a cutoff, from the safest step of a path to the boldest.
PRICES = np.geomspace(1000, 0.2, 130)
TIMEOUT, THRESHOLD, CURVE = "timeout", "threshold", "curve"
#: A curve has a point at each of these quantiles of the scores.
_CURVE_QUANTILES = np.array([1, 4, 10, 20, 30, 40, 50, 60, 70, 80, 90, 96, 99]) / 100
_CURVE_STEP, _MOST_THRESHOLDS = 0.01, 40
#: With this many pauses a state's policy is laid over its own scores, which may be on another scale.
_PAUSES_FOR_A_SCALE = 50


class Priced(NamedTuple):
    """A policy for each price, and the mean wait that the model expects of it."""

    policies: list[Any]
    wait: np.ndarray


class Pricer:
    """The policies of one ``shape`` for one detector, with the waits and thresholds of its ``grid``."""

    def __init__(
        self, ranks: ScoreRanks, grid: Grid, shape: str, states: States | None, bot: RecordedBot | None
    ):
        self.ranks, self.grid, self.shape, self.states, self._bot = ranks, grid, shape, states, bot
        self._levels = functools.cache(self._levels_of)

    def waits_within(self, max_wait: float) -> np.ndarray:
        """The waits that can be a policy's longest."""
        grid = self.grid
        timeouts = grid.timeout[grid.delay == grid.timeout] if self.shape == TIMEOUT else grid.timeout
        waits = grid.waits[np.unique(timeouts)]
        return waits[waits <= max_wait + EPSILON]

    def cheapest(
        self, rows: np.ndarray, prices: np.ndarray, max_wait: float, costs: Costs = WAIT_ONLY
    ) -> Priced:
        """The policies that the pauses of a mask suggest."""
        *own, common = fit(self.ranks, rows, self.states, self._bot)
        states, timeouts = self.states, self.waits_within(max_wait)
        if states is None:
            return self._cheapest_of(common, None, prices, timeouts, costs)
        *factors, dearest = states.relative_costs
        each = [
            self._cheapest_of(
                model, None if states.thin[number] else number, factor * prices, timeouts, costs
            )
            for number, (model, factor) in enumerate(zip(own, factors, strict=True))
        ]
        default = self._cheapest_of(common, None, dearest * prices, timeouts, costs)
        ends = np.bincount(states.number[rows & self.ranks.scored.end], minlength=len(own))
        policies = [
            by_state(states, [one.policies[step] for one in each], default.policies[step])
            for step in range(len(prices))
        ]
        return Priced(policies, ends @ [one.wait for one in each] / ends.sum())

    def _cheapest_of(
        self, model: PauseModel, state: int | None, prices: np.ndarray, timeouts: np.ndarray, costs: Costs
    ) -> Priced:
        if self.shape == TIMEOUT:
            waits = timeouts[model.costs(np.zeros(1), timeouts, prices, costs)[:, 0].argmin(axis=1)]
            return Priced([plain_timeout(wait) for wait in waits], waits)
        scores, z, share = self._levels(state)
        ends = share * model.chance_of_end(z)
        if self.shape == CURVE:
            waits = self._curve_waits(model, z, prices, timeouts[-1], costs)
            return Priced([_curve(scores, own) for own in waits], waits @ ends / ends.sum())
        level, delay, timeout = self._thresholds(model, z, share, prices, timeouts, costs)
        policies = [
            Policy(scores[at], short, long) if short < long else plain_timeout(long)
            for at, short, long in zip(level, delay, timeout, strict=True)
        ]
        slow = ends.cumsum()[level] / ends.sum()
        return Priced(policies, slow * timeout + (1 - slow) * np.maximum(delay, self.ranks.arrival))

    def _curve_waits(
        self, model: PauseModel, z: np.ndarray, prices: np.ndarray, longest: float, costs: Costs
    ) -> np.ndarray:
        """Each price's wait at each of ``z``."""
        shortest = min(max(self.grid.waits[0], round(self.ranks.arrival, 2)), longest)
        waits = np.append(np.arange(shortest, longest - EPSILON, _CURVE_STEP).round(2), longest)
        waits = np.maximum(waits, shortest)
        return np.minimum.accumulate(waits[model.costs(z, waits, prices, costs).argmin(axis=2)], axis=1)

    def _thresholds(
        self,
        model: PauseModel,
        z: np.ndarray,
        share: np.ndarray,
        prices: np.ndarray,
        timeouts: np.ndarray,
        costs: Costs,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each price: the position of the threshold, the delay and the timeout."""
        delays = self.grid.waits[np.unique(self.grid.delay)]
        # No delay takes effect before the score is there. Of those that tie, the longest is the safest.
        quick = model.costs(z, np.maximum(delays, self.ranks.arrival), prices, costs) - EPSILON * delays
        # Each is shaped (prices, thresholds, waits): the cost of the levels on one side of the threshold.
        above = _sum_above(share[:, None] * quick, axis=1)
        below = (share[:, None] * model.costs(z, timeouts, prices, costs)).cumsum(axis=1)[:, :-1]
        level = (above.min(axis=2) + below.min(axis=2)).argmin(axis=1)
        each_price = np.arange(len(prices))
        delay = delays[above[each_price, level].argmin(axis=1)]
        timeout = timeouts[below[each_price, level].argmin(axis=1)]
        # Where no score lies on one side, that side's wait means nothing.
        passing = _sum_above(share, axis=0)[level]
        timeout = np.where(passing > 1 - EPSILON, timeouts[np.searchsorted(timeouts[:-1], delay)], timeout)
        delay = np.where(passing < EPSILON, timeout, delay)
        return level, np.minimum(delay, delays[np.searchsorted(delays, timeout + EPSILON) - 1]), timeout

    def _levels_of(self, state: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A curve's scores or the thresholds, and the normal score and share of the pauses at each level.

        Thresholds lie between levels, so they are one fewer. No label is looked at.
        """
        ranks, own = self.ranks, self.ranks.known
        if self.states is not None and state is not None:
            in_state = own & (self.states.number == state)
            own = in_state if in_state.sum() >= _PAUSES_FOR_A_SCALE else own
        scores, z = ranks.score[own], ranks.z[own]
        finite = scores[np.isfinite(scores)] if np.isfinite(scores).any() else np.zeros(1)
        if self.shape == CURVE:
            exact = np.unique(np.quantile(finite, _CURVE_QUANTILES, method="nearest"))
            points, first = np.unique([ranks.rounded(score) for score in exact], return_index=True)
            at = ranks.of(exact[first])
            nearest = np.searchsorted((at[:-1] + at[1:]) / 2, z)
            return points, at, np.bincount(nearest, minlength=len(at)) / len(z)
        allowed = self.grid.thresholds
        wanted = np.append(-np.inf, thin(np.unique(finite), _MOST_THRESHOLDS))
        chosen = allowed[np.minimum(np.searchsorted(allowed, wanted), len(allowed) - 1)]
        thresholds = np.unique([ranks.rounded(threshold) for threshold in chosen])
        level = np.searchsorted(thresholds, scores)
        count = np.bincount(level, minlength=len(thresholds) + 1)
        return thresholds, np.bincount(level, z, len(count)) / np.maximum(count, 1), count / len(z)


def by_state(states: States, policies: list[Any], default: Any) -> Any:
    """A policy for each of the states, or the one that they all share."""
    if len(set(policies)) == 1:
        return policies[0]
    return ByState(states.column, dict(zip(states.names, policies, strict=True)), default)


def _sum_above(by_level: np.ndarray, axis: int) -> np.ndarray:
    """For each threshold between two levels, the sum over the levels above it."""
    from_the_top = np.flip(by_level, axis).cumsum(axis)
    return np.delete(np.flip(from_the_top, axis), 0, axis)


def _curve(scores: np.ndarray, waits: np.ndarray) -> Curve | Policy:
    """The curve through these points, less those that change nothing. A flat one is a plain timeout."""
    if waits[0] == waits[-1]:
        return plain_timeout(waits[0])
    falls = np.diff(waits) < 0
    needed = np.append(falls, False) | np.append(False, falls)
    return Curve(tuple(zip(scores[needed].tolist(), waits[needed].tolist(), strict=True)))
