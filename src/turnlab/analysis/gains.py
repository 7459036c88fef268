"""What each detector, the curve and the dialogue state add, on callers that they were not fitted to.

Each fifth of the callers is served by the policies that the others suggest, at several prices of a cutoff.
A price is the wait that it takes to avoid one more cutoff. So a lower cost at the same price is the wait
that would be saved with the same cutoffs.
"""

import functools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from turnlab._base.wording import counted
from turnlab.analysis.candidates import SILENCE
from turnlab.core import bootstrap, paired
from turnlab.core.policies import EPSILON
from turnlab.core.pricing import CURVE, THRESHOLD, TIMEOUT

if TYPE_CHECKING:
    from turnlab.analysis.policies import Policies

TOO_FEW, NO_BETTER = "too few calls to tell", "no better"
#: With fewer callers than this nothing is fitted to them.
FEWEST_CALLERS = 10
#: The prices at which families are compared. Cost grows as the root of the price, hence the weights.
_PRICES = np.geomspace(1.5, 24, 9)
_WEIGHTS = _PRICES**-0.5 / (_PRICES**-0.5).sum()
#: A further input is used if it saves this many standard errors. A curve adds none, and need only save.
_FOR_AN_INPUT = 1.0
#: Any part must save this share of the cost.
_WORTH_A_PART = 0.005
#: A saving that is surely under this share of the cost is none, if so many turns could have taught more.
_NEGLIGIBLE, _TURNS_TO_RULE_OUT = 0.02, 500


class Family(NamedTuple):
    """Policies that differ only in the price that they were made for."""

    detector: str
    shape: str
    by_state: bool


@dataclass(frozen=True, eq=False)
class Gain:
    """What ``part`` changes, ``against`` the best without it. Costs are each caller's, in seconds."""

    part: str
    against: str
    with_it: np.ndarray = field(repr=False)
    without_it: np.ndarray = field(repr=False)
    ends: np.ndarray = field(repr=False)
    used: bool = False

    def saves(self, standard_errors: float) -> bool:
        """Whether the saving is more than so many standard errors, and worth a further part."""
        saved, callers = self.without_it - self.with_it, len(self.ends)
        if callers < FEWEST_CALLERS:
            return False
        residuals = saved - self.ends * saved.sum() / self.ends.sum()
        error = np.sqrt(np.square(residuals).sum())
        return saved.sum() > max(standard_errors * error, _WORTH_A_PART * self.without_it.sum())

    def record(self, confidence: float, seed: int) -> dict[str, Any]:
        """Its row of a table. Figures are seconds for each turn."""
        change, callers, turns = self.with_it - self.without_it, len(self.ends), self.ends.sum()
        row = {"part": self.part, "against": self.against, "used": self.used, "callers": callers}
        if callers < FEWEST_CALLERS:
            sentence = f"There are {TOO_FEW} whether {self.part} helps: {counted(callers, 'caller')}."
            return {**row, "verdict": TOO_FEW, "sentence": sentence}
        low, high = bootstrap.group_mean_interval(change, self.ends, confidence, seed)
        before, difference = self.without_it.sum() / turns, change.sum() / turns
        differing = int(np.count_nonzero(np.abs(change) > EPSILON))
        verdict = paired.verdict(low, high, groups=callers, differing=differing, confidence=confidence)
        if verdict not in paired.CLEAR:
            is_ruled_out = -low < _NEGLIGIBLE * before and turns >= _TURNS_TO_RULE_OUT
            verdict = NO_BETTER if is_ruled_out else TOO_FEW
        opening = f"{self.part} is {verdict} than {self.against}"
        if verdict == TOO_FEW:
            opening = f"There are {TOO_FEW} for sure whether {self.part} beats {self.against}"
        sentence = (
            f"{opening}: with the same cutoffs, it changes the mean wait of held-out callers by "
            f"{difference:+.2f} s ({low:+.2f} to {high:+.2f} s, {counted(callers, 'caller')})."
        )
        figures = {"with_it": before + difference, "without_it": before, "difference": difference}
        return {**row, "verdict": verdict, **figures, "low": low, "high": high, "sentence": sentence}


def held_out_costs(source: "Policies", family: Family) -> np.ndarray:
    """Each caller's summed waits and priced cutoffs, averaged over the prices."""
    if len(source.cases) < FEWEST_CALLERS:
        return np.zeros(len(source.cases))
    fire, hold, end = source.held_out_fire(family, _PRICES), source.hold, source.end
    cutoffs = (source.duration[hold, None] > fire[hold] + EPSILON).astype(float)
    if source.bot is not None:
        cutoffs += source.bot.longer(fire[hold]) / hold.sum()
    waits = (fire[end] - source.earliest[end, None]) @ _WEIGHTS
    callers = len(source.cases)
    return np.bincount(source.group[end], waits, callers) + np.bincount(
        source.group[hold], cutoffs @ (_PRICES * _WEIGHTS), callers
    )


def best_family(source: "Policies") -> tuple[Family, list[Gain]]:
    """Start from a plain timeout. Try each detector, the curve and the states, and keep what helps."""
    costs, found = functools.cache(functools.partial(held_out_costs, source)), []

    def helps(part: str, against: str, new: Family, old: Family, standard_errors: float) -> bool:
        gain = Gain(part, against, costs(new), costs(old), source.timed)
        found.append(replace(gain, used=gain.saves(standard_errors)))
        return found[-1].used

    states, detectors = source.states, source.detectors if source.shapes else []
    best = Family(SILENCE, TIMEOUT, states is not None and not states.optional)
    if detectors and not source.plain_timeouts():
        best, detectors = best._replace(detector=detectors[0], shape=source.shapes[0]), detectors[1:]
    for name in detectors:
        family = best._replace(detector=name, shape=source.shapes[0])
        against = "silence alone" if best.detector == SILENCE else best.detector
        if helps(name, against, family, best, _FOR_AN_INPUT):
            best = family
    found[:] = [replace(gain, used=gain.part == best.detector) for gain in found]
    if best.shape == CURVE and THRESHOLD in source.shapes:
        simpler = best._replace(shape=THRESHOLD)
        if not helps("a curve", "one threshold", best, simpler, 0.0):
            best = simpler
    if states is not None and states.optional:
        family = best._replace(by_state=True)
        if helps("the agent's question", "ignoring it", family, best, _FOR_AN_INPUT):
            best = family
    return best, found
