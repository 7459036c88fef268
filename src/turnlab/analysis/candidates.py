"""Ways of answering in pauses, in the form that the selection procedure takes."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from turnlab.analysis.smoothing import Smoother, Surface
from turnlab.endpointing.evidence import Evidence
from turnlab.endpointing.grid import Grid
from turnlab.endpointing.outcomes import outcomes_of
from turnlab.endpointing.policy import EPSILON, Policy
from turnlab.stats import selection
from turnlab.stats.hidden_holds import RecordedBot
from turnlab.stats.metrics import turn_numbers
from turnlab.stats.selection import Candidates, Order, Totals

SILENCE = "silence"
#: A detector is used if it tells ends from holds by this many standard errors.
_LEAST_SEPARATION = 2.0
#: Detectors are ranked by their smoothed waits at these cutoff rates.
_RANKING_RATES = np.geomspace(0.02, 0.2, 8)
#: Verdicts are worked out for about this many pauses × candidates at a time.
_CELLS = 4_000_000


class Pick(NamedTuple):
    """A detector's name, and a policy or a runtime's setting to use it with."""

    detector: str
    policy: Any


class Family(NamedTuple):
    """Candidates among which an agent can switch from one dialogue state to the next, by position."""

    detector: str
    #: The smoothed figures of all the rows that were looked at, and a way to get those of some of them.
    common: Surface
    surface: Callable[[np.ndarray], Surface]
    #: The positions in a surface that may be used, the surest one, and the candidate at a position.
    among: np.ndarray
    safest: int
    pick: Callable[[int], Pick]


class PauseCandidates(Candidates):
    """Candidates that answer in ``pauses``. An error is a hold that is cut off, or a turn with one."""

    def __init__(self, pauses: pd.DataFrame, earliest: np.ndarray, per: str) -> None:
        self.pauses, self.earliest, self.per = pauses, earliest, per
        self.hold, self.end = ((pauses["label"] == label).to_numpy(dtype=bool) for label in ("hold", "end"))
        self.bot = RecordedBot.of(pauses)
        self.judged = self.hold | self.end
        #: Each pause's group, counted from 0, or -1 if the pause is ambiguous.
        self.group = np.full(len(pauses), -1)
        self.group[self.judged], names = pd.factorize(pauses["group"][self.judged], sort=True)
        self._case = turn_numbers(pauses) if per == "turn" else np.arange(len(pauses))
        counted = self.judged if per == "turn" else self.hold
        first = np.unique(self._case[counted], return_index=True)[1]
        self.cases = np.bincount(self.group[counted][first], minlength=len(names))
        self.timed = np.bincount(self.group[self.end], minlength=len(names))

    @abstractmethod
    def cut(self, candidates: Sequence[Any], holds: np.ndarray) -> np.ndarray:
        """Whether each candidate cuts off each of the pauses at ``holds``, shaped (holds, candidates)."""

    @abstractmethod
    def fire(self, candidates: Sequence[Any], rows: np.ndarray) -> np.ndarray:
        """When each candidate would answer in the pauses at ``rows``, were they long enough."""

    @abstractmethod
    def outcomes(self, candidate: Any) -> pd.DataFrame:
        """The outcomes table of one candidate, row for row with ``pauses``."""

    def switchable(self, rows: np.ndarray) -> Family:
        """What the pauses of a mask suggest choosing among, for each dialogue state."""
        raise NotImplementedError

    def rows_of(self, groups: np.ndarray) -> np.ndarray:
        """A mask of the holds and ends of the ``groups`` (a mask)."""
        return groups[self.group] & self.judged

    def totals(self, candidates: Sequence[Any], groups: np.ndarray) -> Totals:
        rows, number = self.rows_of(groups), np.cumsum(groups) - 1
        holds, ends = np.flatnonzero(rows & self.hold), np.flatnonzero(rows & self.end)
        _, first, case = np.unique(self._case[holds], return_index=True, return_inverse=True)
        by_case = _adder(case, len(first))
        cases_by_group = _adder(number[self.group[holds[first]]], groups.sum())
        ends_by_group = _adder(number[self.group[ends]], groups.sum())
        errors, waits = np.zeros((2, groups.sum(), len(candidates)))
        width = max(_CELLS // max(rows.sum(), 1), 1)
        for start in range(0, len(candidates), width):
            part = slice(start, start + width)
            errors[:, part] = cases_by_group @ (by_case @ self.cut(candidates[part], holds) > 0)
            waits[:, part] = ends_by_group @ (self.fire(candidates[part], ends) - self.earliest[ends, None])
        return Totals(errors, waits)

    def heard_out(self) -> np.ndarray:
        """A mask of the groups in which no recorded bot cut a pause short, though it had an end to answer."""
        if self.bot is None:
            return np.ones(len(self.cases), dtype=bool)
        cut_short = np.bincount(self.group[self.bot.early], minlength=len(self.cases)) > 0
        return ~cut_short & (self.timed > 0)


def _adder(key: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds rows up by ``key``."""
    return sparse.csr_array((np.ones(len(key)), (key, np.arange(len(key)))), shape=(size, len(key)))


class Policies(PauseCandidates):
    """The policies of one or more sweeps of the same pauses. A candidate is a ``Pick``."""

    def __init__(self, sweeps: Mapping[str, tuple[Evidence, Grid]], per: str) -> None:
        self.evidence = {name: evidence for name, (evidence, _) in sweeps.items()}
        first = next(iter(self.evidence.values()))
        super().__init__(first.pauses, first.earliest, per)
        self.smoothers = {
            name: Smoother(evidence, grid, self.bot) for name, (evidence, grid) in sweeps.items()
        }
        self._duration = first.duration
        self._crossings: dict[tuple[str, float | None], np.ndarray] = {}

    def order(self, groups: np.ndarray) -> Order:
        family = self.switchable(self.rows_of(groups))
        rate, wait = family.common.rate, family.common.wait
        steps = family.among[selection.front(rate[family.among], wait[family.among])]
        steps = np.append(family.safest, steps[steps != family.safest])
        return Order([family.pick(step) for step in steps], rate[steps], wait[steps])

    def switchable(self, rows: np.ndarray) -> Family:
        """The policies of the detector that looks quickest on ``rows``."""
        families = [self._family(name, rows) for name in self.smoothers]
        return families[0] if len(families) == 1 else min(families, key=_typical_wait)

    def _family(self, name: str, rows: np.ndarray) -> Family:
        smoother = self.smoothers[name]
        surface = smoother.surface(rows)
        among = np.arange(len(surface.rate))
        if smoother.plain and smoother.separation(rows) < _LEAST_SEPARATION:
            among = among[: smoother.plain]
        # The longest plain timeout is the surest policy, whatever the data.
        safest = smoother.plain - 1 if smoother.plain else int(surface.rate.argmin())
        return Family(
            name,
            surface,
            smoother.surface,
            among,
            safest,
            lambda step: self.pick(name, smoother.policy(step)),
        )

    def pick(self, name: str, policy: Policy) -> Pick:
        """A policy without a threshold is put down to silence alone, where that is among the sweeps."""
        return Pick(SILENCE if policy.threshold is None and SILENCE in self.evidence else name, policy)

    def fire(self, candidates: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        keys = [(name, policy.threshold) for name, policy in candidates]
        crossings = {key: self._crossings_of(*key)[rows] for key in set(keys)}
        delay, timeout = np.array([(policy.delay, policy.timeout) for _, policy in candidates]).T
        return np.minimum(np.maximum(np.array([crossings[key] for key in keys]).T, delay), timeout)

    def _crossings_of(self, name: str, threshold: float | None) -> np.ndarray:
        if (name, threshold) not in self._crossings:
            self._crossings[name, threshold] = self.evidence[name].crossings(threshold)
        return self._crossings[name, threshold]

    def cut(self, candidates: Sequence[Pick], holds: np.ndarray) -> np.ndarray:
        return self._duration[holds, None] > self.fire(candidates, holds) + EPSILON

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        delay, timeout = np.array([(policy.delay, policy.timeout) for _, policy in candidates]).T
        return delay - self.earliest[self.end].max(), timeout - self.earliest[self.end].min()

    def outcomes(self, candidate: Pick) -> pd.DataFrame:
        return outcomes_of(self.evidence[candidate.detector], candidate.policy)


def _typical_wait(family: Family) -> float:
    rate, wait = family.common.rate[family.among], family.common.wait[family.among]
    front = selection.front(rate, wait)
    return float(np.log(np.interp(_RANKING_RATES, rate[front], wait[front], left=1e3)).mean())
