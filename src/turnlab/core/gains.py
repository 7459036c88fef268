"""The one judge of whether a part helps: a detector, a curve, or a wait for each dialogue state.

Each fold of callers is served by the policies that are cheapest for the other folds, at the user's own
prices. A part helps if that held-out cost is lower with it than without it.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from turnlab.core.candidates import SILENCE
from turnlab.core.families import Families, Family
from turnlab.core.pricing import CURVE, THRESHOLD

#: With fewer callers than this, nothing is fitted to them.
FEWEST_CALLERS = 10
#: A family is tried at these multiples of the user's price, since its model of pauses may fit badly.
_NEARBY_PRICES = np.geomspace(1 / 3, 6, 16)
#: The held-out cost is averaged over this many of the cheapest policies, so that no single hold decides.
_CHEAPEST = 5
#: Any part must save this share of the cost, leaving out the time that no setting changes.
_WORTH_A_PART = 0.005


@dataclass(frozen=True, eq=False)
class Gain:
    """Each caller's summed cost in seconds, ``with_it`` and ``without_it``, and their number of ``ends``."""

    part: str
    against: str
    with_it: np.ndarray = field(repr=False)
    without_it: np.ndarray = field(repr=False)
    ends: np.ndarray = field(repr=False)
    #: A part that adds an input, which the agent must then compute, has to save one standard error.
    adds_input: bool = True
    #: A detector that helps is still not used if another one saves clearly more.
    beaten_by: str | None = None

    @property
    def helps(self) -> bool:
        if len(self.ends) < FEWEST_CALLERS:
            return False
        saved = self.without_it - self.with_it
        standard_error = np.sqrt(np.square(saved - self.ends * saved.sum() / self.ends.sum()).sum())
        needed = max(standard_error if self.adds_input else 0.0, _WORTH_A_PART * self.without_it.sum())
        return bool(saved.sum() > needed)

    @property
    def used(self) -> bool:
        return self.helps and self.beaten_by is None


def held_out_cost(families: Families, max_wait: float, family: Family) -> np.ndarray:
    """Each caller's summed cost, under the policies of ``family`` that were chosen without them.

    The time that the agent takes to start speaking is left out, since no setting changes it.
    """
    counter, costs = families.counter, families.costs
    callers, cost = counter.callers, np.zeros(len(counter.callers))
    for own in callers.folds() if len(callers) >= FEWEST_CALLERS else ():
        proposed = families.cheapest(family, ~own, costs.cutoff * _NEARBY_PRICES, max_wait, costs).candidates
        if not proposed:
            return np.zeros(len(callers))
        counts = counter.measure(proposed, callers.everyone)
        each_end = counter.hidden_penalty(proposed) / callers.timed.sum() - (costs.speaking or 0.0)
        by_policy = counts.reply + counts.penalty + np.outer(callers.timed, each_end)
        cheapest = np.argsort(by_policy[~own].sum(axis=0), kind="stable")[:_CHEAPEST]
        cost[own] = by_policy[own][:, cheapest].mean(axis=1)
    return cost


def best_families(
    families: Families, shapes: Sequence[str], max_wait: float
) -> tuple[list[Family], list[Gain]]:
    """Start from a plain timeout. Try each detector, then the curve, then the states, and keep what helps.

    ``shapes`` are those that a policy with a detector may have. The best family comes first. It is followed
    by the same with each other detector that helps, unless the best is clearly better.
    """
    cost = functools.cache(functools.partial(held_out_cost, families, max_wait))
    states, ends = families.states, families.counter.callers.timed
    best = Family(by_state=states is not None and not states.optional)
    shape = CURVE if CURVE in shapes else THRESHOLD
    with_detector = {name: best._replace(detector=name, shape=shape) for name in families.detectors if shapes}

    if with_detector and not families.plain_timeouts:  # The grid has none to compare with.
        return [min(with_detector.values(), key=lambda family: cost(family).sum())], []
    gains = [Gain(name, "silence alone", cost(own), cost(best), ends) for name, own in with_detector.items()]
    if helping := [gain for gain in gains if gain.helps]:
        winner = min(helping, key=lambda gain: gain.with_it.sum())
        best = with_detector[winner.part]
        for position, gain in enumerate(gains):
            if replace(winner, without_it=gain.with_it).helps:
                gains[position] = replace(gain, beaten_by=winner.part)
    close_behind = [gain.part for gain in gains if gain.used and gain.part != best.detector]
    if best.detector != SILENCE and {CURVE, THRESHOLD} <= set(shapes):
        simpler = best._replace(shape=THRESHOLD)
        gains.append(Gain("a curve", "one threshold", cost(best), cost(simpler), ends, adds_input=False))
        best = best if gains[-1].used else simpler
    if states is not None and states.optional:
        by_state = best._replace(by_state=True)
        gains.append(Gain("the agent's question", "ignoring it", cost(by_state), cost(best), ends))
        best = by_state if gains[-1].used else best
    return [best, *(best._replace(detector=name) for name in close_behind)], gains
