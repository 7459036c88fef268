"""The policies of each family, proposed by the price of a cutoff and measured in closed form."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab.core.candidates import SILENCE, Candidate, Path, Proposal, cross_fit
from turnlab.core.costs import WAIT_ONLY, Costs
from turnlab.core.counts import Answers, PauseCounter
from turnlab.core.grid import Grid
from turnlab.core.outcomes import fire_times, outcomes_of
from turnlab.core.pause_model import ScoreRanks
from turnlab.core.policies import EPSILON, plain_timeout, policies_in
from turnlab.core.pricing import PRICES, TIMEOUT, Pricer
from turnlab.core.scored_pauses import ScoredPauses, join_scores
from turnlab.core.states import States


class Family(NamedTuple):
    """Policies that differ only in the price that they were made for. The default is plain timeouts."""

    detector: str = SILENCE
    shape: str = TIMEOUT
    by_state: bool = False


class Families:
    """The policies that one table of pauses allows. ``sweeps`` has each detector's scores and grid."""

    def __init__(
        self,
        sweeps: Mapping[str, tuple[ScoredPauses, Grid]],
        costs: Costs = WAIT_ONLY,
        states: States | None = None,
    ) -> None:
        first = next(iter(sweeps.values()))[0]
        self.costs, self.states = costs, states
        self.detectors = [name for name, (scored, _) in sweeps.items() if scored.has_scores]
        self.counter = PauseCounter(first.pauses, first.earliest, self._answers, costs, states)
        self._sweeps = {name: sweeps[name] for name in self.detectors}
        plain = [grid.waits[grid.timeout[grid.delay == grid.timeout]] for _, grid in sweeps.values()]
        waits = np.unique(np.concatenate(plain))
        grid = Grid(np.array([np.inf]), waits, np.arange(len(waits)), np.arange(len(waits)))
        self._sweeps[SILENCE] = (join_scores(first.pauses, None) if first.has_scores else first, grid)
        #: From the longest to the shortest.
        self.plain_timeouts = [Candidate(SILENCE, plain_timeout(wait)) for wait in waits[::-1]]
        self.ranks = functools.cache(lambda name: ScoreRanks(self._sweeps[name][0]))
        self._pricer = functools.cache(self._pricer_of)

    def cheapest(
        self, family: Family, callers: np.ndarray, prices: np.ndarray, max_wait: float, costs: Costs
    ) -> Proposal:
        """The family's cheapest policy at each price of a cutoff, as the ``callers`` (a mask) suggest it."""
        if not len(self._pricer(family).waits_within(max_wait)):
            return Proposal([], np.zeros(0))
        policies, wait = self._pricer(family).cheapest(self.counter.rows_of(callers), prices, max_wait, costs)
        return Proposal([Candidate.of(family.detector, policy) for policy in policies], wait)

    def propose(self, family: Family, max_wait: float, costs: Costs, callers: np.ndarray) -> Proposal:
        """The family's price curve, from the longest plain timeout to the boldest policy."""
        plain = [each for each in self.plain_timeouts if each.policy.timeout <= max_wait + EPSILON]
        priced = Proposal([], np.zeros(0))
        if family != Family():
            priced = self.cheapest(family, callers, PRICES, max_wait, costs)
        # The longest plain timeout is the surest policy, whatever the data.
        wait_of = {each: each.policy.timeout for each in (plain[:1] if priced.candidates else plain)}
        wait_of |= zip(*priced, strict=True)
        return Proposal(list(wait_of), np.array(list(wait_of.values())))

    def path(self, family: Family, max_wait: float, costs: Costs = WAIT_ONLY) -> Path:
        """The family's price curve, cross-validated. By default it trades cutoffs against the wait alone."""
        propose = functools.partial(self.propose, family, max_wait, costs)
        return cross_fit(propose, self.counter.measure, self.counter.callers)

    def outcomes(self, candidate: Candidate) -> pd.DataFrame:
        """The outcomes table of one candidate, row for row with the pauses."""
        return outcomes_of(self._sweeps[candidate.detector][0], candidate.policy)

    def wait_range(self, candidates: Sequence[Candidate]) -> tuple[np.ndarray, np.ndarray]:
        """The shortest and the longest single wait that each candidate can give."""
        delay = np.array([min(policy.delay for policy in policies_in(each.policy)) for each in candidates])
        timeout = np.array([longest_wait(each) for each in candidates])
        earliest = self.counter.earliest[self.counter.end]
        return delay - earliest.max(), timeout - earliest.min()

    def _pricer_of(self, family: Family) -> Pricer:
        grid, states = self._sweeps[family.detector][1], self.states if family.by_state else None
        return Pricer(self.ranks(family.detector), grid, family.shape, states, self.counter.callers.bot)

    def _answers(self, candidates: Sequence[Candidate], rows: np.ndarray) -> Answers:
        fire = np.empty((len(rows), len(candidates)))
        for name in {candidate.detector for candidate in candidates}:
            own = [position for position, candidate in enumerate(candidates) if candidate.detector == name]
            fire[:, own] = fire_times(self._sweeps[name][0], [candidates[n].policy for n in own], rows)
        outlasts = self.counter.duration[rows, None] > fire + EPSILON
        return Answers(outlasts & self.counter.hold[rows, None], fire)


def longest_wait(candidate: Candidate) -> float:
    """The timeout of a policy, or the longest of its states."""
    return max(policy.timeout for policy in policies_in(candidate.policy))
