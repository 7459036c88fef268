"""The policies of closed-form sweeps, as candidates for a menu."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab.analysis import gains
from turnlab.analysis.candidates import SILENCE, Candidate, PauseCandidates
from turnlab.analysis.gains import Family, Gain
from turnlab.core import selection
from turnlab.core.grid import Grid
from turnlab.core.outcomes import fire_times, outcomes_of
from turnlab.core.pause_model import ScoreRanks, fit
from turnlab.core.policies import EPSILON, Curve, Policy, plain_timeout, policies_in
from turnlab.core.pricing import CURVE, PRICES, THRESHOLD, TIMEOUT, Priced, Pricer
from turnlab.core.scored_pauses import ScoredPauses, join_scores
from turnlab.core.selection import Order
from turnlab.core.states import States


class Policies(PauseCandidates):
    """The policies of one or more sweeps of the same pauses.

    ``shapes`` are those that a policy with a detector may have, the most capable first.
    """

    def __init__(
        self,
        sweeps: Mapping[str, tuple[ScoredPauses, Grid]],
        per: str,
        states: States | None = None,
        shapes: Sequence[str] = (CURVE, THRESHOLD),
    ) -> None:
        first = next(iter(sweeps.values()))[0]
        super().__init__(first.pauses, first.earliest, per, states)
        self.shapes, self.duration = shapes, first.duration
        self.detectors = [name for name, (scored, _) in sweeps.items() if scored.has_scores]
        self._sweeps = {name: sweeps[name] for name in self.detectors}
        waits = np.unique(np.concatenate([_plain_waits(grid) for _, grid in sweeps.values()]))
        plain = Grid(np.array([np.inf]), waits, np.arange(len(waits)), np.arange(len(waits)))
        self._sweeps[SILENCE] = (join_scores(self.pauses, None) if first.has_scores else first, plain)
        self.ranks = functools.cache(lambda name: ScoreRanks(self._sweeps[name][0]))
        self._pricer = functools.cache(self._pricer_of)

    @functools.cached_property
    def _best_family(self) -> tuple[Family, list[Gain]]:
        return gains.best_family(self)

    @property
    def family(self) -> Family:
        """The family of policies that held-out callers favour."""
        return self._best_family[0]

    def gains(self) -> list[Gain]:
        return self._best_family[1]

    def plain_timeouts(self) -> list[Candidate]:
        return [Candidate(SILENCE, plain_timeout(wait)) for wait in self._sweeps[SILENCE][1].waits]

    def priced(self, family: Family, groups: np.ndarray, prices: np.ndarray, max_wait: float) -> Priced:
        """The ``family``'s cheapest candidate at each price, as the ``groups`` (a mask) suggest it."""
        policies, wait = self._pricer(family).cheapest(self.rows_of(groups), prices, max_wait)
        return Priced([self.candidate(family.detector, policy) for policy in policies], wait)

    def order(self, groups: np.ndarray, max_wait: float) -> Order:
        family = self.family
        longest_first = self.plain_timeouts()[::-1]
        plain = [each for each in longest_first if each.policy.timeout <= max_wait + EPSILON]
        plain_waits = np.array([candidate.policy.timeout for candidate in plain])
        is_plain = family.shape == TIMEOUT and not family.by_state
        if is_plain or not len(self._pricer(family).waits_within(max_wait)):
            return Order(plain, plain_waits)
        # The longest plain timeout is the surest policy, whatever the data.
        candidates, waits = self.priced(family, groups, PRICES, max_wait)
        wait_of = dict(zip([*plain[:1], *candidates], [*plain_waits[:1], *waits], strict=True))
        return Order(list(wait_of), np.array(list(wait_of.values())))

    def held_out_fire(self, family: Family, prices: np.ndarray) -> np.ndarray:
        """When each pause is answered at each price, by policies that were made without its caller."""
        fire = np.zeros((len(self.pauses), len(prices)))
        for own in selection.held_out_groups(self):
            rows = np.flatnonzero(self.rows_of(own))
            fire[rows] = self.fire(self.priced(family, ~own, prices, np.inf).policies, rows)
        return fire

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        delay = np.array([min(policy.delay for policy in policies_in(each.policy)) for each in candidates])
        timeout = np.array([self.longest_wait(candidate) for candidate in candidates])
        return delay - self.earliest[self.end].max(), timeout - self.earliest[self.end].min()

    def chance_finished(self, detector: str, score: float) -> float:
        if detector not in self.detectors or not (self.hold.any() and self.end.any()):
            return np.nan
        ranks = self.ranks(detector)
        (model,) = fit(ranks, self.judged, None, None)
        return float(model.chance_of_end(ranks.of(np.nextafter(score, np.inf))))

    def typical_scores(self, detector: str) -> tuple[float, float]:
        ranks = self.ranks(detector)
        ends, holds = (ranks.score[ranks.known & own] for own in (self.end, self.hold))
        return (
            float(np.quantile(ends, 0.5, method="lower")) if len(ends) else np.inf,
            float(np.quantile(holds, 0.5, method="lower")) if len(holds) else -np.inf,
        )

    def _pricer_of(self, family: Family) -> Pricer:
        states = self.states if family.by_state else None
        return Pricer(
            self.ranks(family.detector), self._sweeps[family.detector][1], family.shape, states, self.bot
        )

    def _single_fire(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray:
        fire = np.empty((len(rows), len(candidates)))
        for name in {candidate.detector for candidate in candidates}:
            own = [position for position, candidate in enumerate(candidates) if candidate.detector == name]
            fire[:, own] = fire_times(self._sweeps[name][0], [candidates[n].policy for n in own], rows)
        return fire

    def _single_cut(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray:
        outlasts = self.duration[rows, None] > self._single_fire(candidates, rows) + EPSILON
        return outlasts & self.hold[rows, None]

    def _single_outcomes(self, candidate: Candidate) -> pd.DataFrame:
        return outcomes_of(self._sweeps[candidate.detector][0], candidate.policy)

    def _single_longest(self, candidate: Candidate) -> float:
        return candidate.policy.timeout

    def _policy(self, setting: Any) -> Policy | Curve:
        return setting


def _plain_waits(grid: Grid) -> np.ndarray:
    return grid.waits[grid.timeout[grid.delay == grid.timeout]]
