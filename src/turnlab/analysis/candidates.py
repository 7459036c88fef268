"""What a menu chooses among: any settings at all, and those that answer in pauses."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from turnlab.analysis import policy_text
from turnlab.core import bootstrap, guarantee
from turnlab.core.hidden_holds import RecordedBot
from turnlab.core.metrics import turn_numbers
from turnlab.core.outcomes import outcomes_by_state
from turnlab.core.policies import ByState, Curve, Policy, policies_in, reads_scores, states_of
from turnlab.core.selection import Candidates, Totals
from turnlab.core.states import States
from turnlab.core.summary import summarize

if TYPE_CHECKING:
    from turnlab.analysis.gains import Gain

SILENCE = "silence"
#: Verdicts are worked out for about this many pauses × candidates at a time.
_CELLS = 4_000_000


class Candidate(NamedTuple):
    """A detector's name, and the policy or runtime's setting to use it with."""

    detector: str
    policy: Any


class MenuCandidates(Candidates):
    """Candidates, with what a menu needs to know of them."""

    #: The bot that answered these calls, if it hid some errors.
    bot: RecordedBot | None = None
    #: Why the groups may not be separate callers, if there is such a doubt.
    unclear_callers: str | None = None
    #: What the reader should know of how they were limited.
    notes: tuple[str, ...] = ()

    def plain_timeouts(self) -> list[Candidate]:
        """The candidates that need no tuning, which no row of a menu may be worse than."""
        return []

    def gains(self) -> list["Gain"]:
        """What each part that was tried adds on held-out callers."""
        return []

    def longest_wait(self, candidate: Candidate) -> float:
        """The wait that a limit on every single wait is compared with."""
        return 0.0

    def rates(self, candidates: Sequence[Candidate], errors: np.ndarray) -> np.ndarray:
        """The error rates, given how many ``errors`` each candidate made on these calls."""
        return bootstrap.divide(errors, self.cases.sum())

    @property
    def all_cases(self) -> float:
        """The denominator of ``rates``."""
        return float(self.cases.sum())

    def error_costs(self, candidates: Sequence[Candidate], cost: float | Mapping[str, float]) -> np.ndarray:
        """The seconds that each candidate is charged for an error."""
        return np.full(len(candidates), cost)

    @abstractmethod
    def summary(self, candidate: Candidate, confidence: float, seed: int) -> pd.DataFrame:
        """Its metrics on these calls, as every other report gives them."""

    @abstractmethod
    def columns(self, candidate: Candidate, summary: pd.DataFrame) -> dict[str, Any]:
        """Its row of a menu."""


class PauseCandidates(MenuCandidates):
    """Candidates that answer in ``pauses``. An error is a hold that is cut off, or a turn with one.

    A subclass deals with single policies. With ``states``, a path has a policy for each dialogue state.
    """

    def __init__(self, pauses: pd.DataFrame, earliest: np.ndarray, per: str, states: States | None) -> None:
        self.pauses, self.earliest, self.per, self.states = pauses, earliest, per, states
        self.hold, self.end = ((pauses["label"] == label).to_numpy(dtype=bool) for label in ("hold", "end"))
        self.bot, self.unclear_callers = RecordedBot.of(pauses), guarantee.unclear_callers(pauses)
        self.judged = self.hold | self.end
        #: Each pause's group, counted from 0, or -1 if the pause is ambiguous.
        self.group = np.full(len(pauses), -1)
        self.group[self.judged], names = pd.factorize(pauses["group"][self.judged], sort=True)
        self._case = turn_numbers(pauses) if per == "turn" else np.arange(len(pauses))
        self._counted = self.judged if per == "turn" else self.hold
        first = np.unique(self._case[self._counted], return_index=True)[1]
        self.cases = np.bincount(self.group[self._counted][first], minlength=len(names))
        self.timed = np.bincount(self.group[self.end], minlength=len(names))
        self._states_of = functools.cache(functools.partial(states_of, pauses))
        self._outcomes = functools.lru_cache(maxsize=8)(self._single_outcomes)

    @abstractmethod
    def _single_cut(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _single_fire(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _single_outcomes(self, candidate: Candidate) -> pd.DataFrame: ...

    @abstractmethod
    def _single_longest(self, candidate: Candidate) -> float: ...

    @abstractmethod
    def _policy(self, setting: Any) -> Policy | Curve | None:
        """The policy that a single setting amounts to, if its waits are fixed."""

    @abstractmethod
    def chance_finished(self, detector: str, score: float) -> float:
        """The chance that a pause with this score is an end."""

    @abstractmethod
    def typical_scores(self, detector: str) -> tuple[float, float]:
        """The median scores of an end and of a hold."""

    def candidate(self, detector: str, policy: Any) -> Candidate:
        """A policy that asks no detector is put down to silence alone."""
        return Candidate(detector if any(map(self._asks, policies_in(policy))) else SILENCE, policy)

    def _asks(self, policy: Any) -> bool:
        return reads_scores(policy)

    def rows_of(self, groups: np.ndarray) -> np.ndarray:
        """A mask of the holds and ends of the ``groups`` (a mask)."""
        return groups[self.group] & self.judged

    def cut(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray:
        """Whether each candidate cuts off each of the pauses at ``rows``, shaped (rows, candidates)."""
        return self._in_each_state(self._single_cut, candidates, rows).astype(bool, copy=False)

    def fire(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray:
        """When each candidate answers in the pauses at ``rows``, as its outcomes have it."""
        return self._in_each_state(self._single_fire, candidates, rows)

    def _in_each_state(
        self,
        ask: Callable[[Sequence[Candidate], np.ndarray], np.ndarray],
        candidates: Sequence[Candidate],
        rows: np.ndarray,
    ) -> np.ndarray:
        columns = [
            candidate.policy.column if isinstance(candidate.policy, ByState) else None
            for candidate in candidates
        ]
        if not any(columns):
            return ask(candidates, rows)
        found = np.zeros((len(rows), len(candidates)))
        for column in set(columns):
            alike = [position for position, own in enumerate(columns) if own == column]
            if column is None:
                found[:, alike] = ask([candidates[position] for position in alike], rows)
                continue
            states = self._states_of(column)[rows]
            for state in set(states):
                serving = [
                    self.candidate(candidates[n].detector, candidates[n].policy.policy_for(state))
                    for n in alike
                ]
                found[np.ix_(states == state, alike)] = ask(serving, rows[states == state])
        return found

    def outcomes(self, candidate: Candidate) -> pd.DataFrame:
        """The outcomes table of one candidate, row for row with ``pauses``."""
        if isinstance(candidate.policy, ByState):
            return outcomes_by_state(
                candidate.policy, lambda each: self._outcomes(self.candidate(candidate.detector, each))
            )
        return self._outcomes(candidate)

    def totals(self, candidates: Sequence[Candidate], groups: np.ndarray) -> Totals:
        rows, number = self.rows_of(groups), np.cumsum(groups) - 1
        counted, ends = np.flatnonzero(rows & self._counted), np.flatnonzero(rows & self.end)
        _, first, case = np.unique(self._case[counted], return_index=True, return_inverse=True)
        by_case = _adder(case, len(first))
        cases_by_group = _adder(number[self.group[counted[first]]], groups.sum())
        ends_by_group = _adder(number[self.group[ends]], groups.sum())
        errors, waits = np.zeros((2, groups.sum(), len(candidates)))
        for part in _parts(len(candidates), rows.sum()):
            errors[:, part] = cases_by_group @ (by_case @ self.cut(candidates[part], counted) > 0)
            waits[:, part] = ends_by_group @ (self.fire(candidates[part], ends) - self.earliest[ends, None])
        return Totals(errors, waits)

    def rates(self, candidates: Sequence[Candidate], errors: np.ndarray) -> np.ndarray:
        if self.bot is None or not self.cases.any():
            return super().rates(candidates, errors)
        rates = np.zeros(len(candidates))
        for part in _parts(len(candidates), len(self.bot.telling)):
            fire = self.fire(candidates[part], self.bot.telling)
            rates[part] = self.bot.rates(errors[part], self.cases.sum(), fire, self.per)
        return rates

    @property
    def all_cases(self) -> float:
        if self.bot is None or self.per == "turn" or not self.cases.any():
            return super().all_cases
        return super().all_cases + float(self.bot.longer(np.zeros(1))[0])

    def error_costs(self, candidates: Sequence[Candidate], cost: float | Mapping[str, float]) -> np.ndarray:
        """With a cost for each state, the mean over its cutoffs. One more counts at the usual cost."""
        if not isinstance(cost, Mapping):
            return super().error_costs(candidates, cost)
        assert self.states is not None
        holds = np.flatnonzero(self.hold)
        costs, cut = self.states.costs[self.states.number[holds]], self.cut(candidates, holds)
        return (costs @ cut + costs.mean()) / (cut.sum(axis=0) + 1)

    def longest_wait(self, candidate: Candidate) -> float:
        return max(
            self._single_longest(self.candidate(candidate.detector, each))
            for each in policies_in(candidate.policy)
        )

    def heard_out(self) -> np.ndarray:
        """A mask of the groups in which no recorded bot cut a pause short, though it had an end to answer."""
        if self.bot is None:
            return np.ones(len(self.cases), dtype=bool)
        cut_short = np.bincount(self.group[self.bot.early], minlength=len(self.cases)) > 0
        return ~cut_short & (self.timed > 0)

    def change_bound(self, candidate: Candidate, confidence: float) -> float:
        """An upper confidence bound on how many more turns are cut off than by the recorded bot, per turn.

        The bot cut off every hold that it hid, so no setting can do worse on those, and the pauses that
        were seen give a bound that assumes nothing about the others.
        """
        if self.bot is None or self.unclear_callers or "turn_id" not in self.pauses:
            return np.nan
        _, first, turn = np.unique(turn_numbers(self.pauses)[self.judged], True, True)
        cut = self.cut([candidate], np.flatnonzero(self.judged))[:, 0]
        new, old = (np.bincount(turn, rows) > 0 for rows in (cut, self.bot.cut[self.judged]))
        group = self.group[self.judged][first]
        added, removed = np.bincount(group, new & ~old), np.bincount(group, old & ~new)
        return guarantee.change_bound(added, removed, np.bincount(group), confidence)

    def cutoffs_heard(self, candidate: Candidate, reply_time: float) -> int:
        """The cutoffs whose hold outlasts the reply time too. In the others the reply can be cancelled."""
        cut = self.outcomes(candidate).query("label == 'hold' and verdict == 'cutoff' and fire >= 0")
        return int((cut["duration"] > cut["fire"] + reply_time).sum())

    def summary(self, candidate: Candidate, confidence: float, seed: int) -> pd.DataFrame:
        return summarize(self.outcomes(candidate), confidence=confidence, seed=seed)

    def columns(self, candidate: Candidate, summary: pd.DataFrame) -> dict[str, Any]:
        metrics = summary.set_index("metric")
        holds, turns, wait = (
            metrics.loc[name] for name in ("cutoff_rate", "cutoff_turn_rate", "latency_mean")
        )
        rate = turns if self.per == "turn" else holds
        outcomes = self.outcomes(candidate)[self.judged]
        call = outcomes["call_id" if "call_id" in outcomes else "group"]
        row = {
            "detector": candidate.detector,
            "policy": candidate.policy,
            "setting": self.describe(candidate),
            "chance_finished": self._chance_finished(candidate),
            "cutoffs": _count(rate),
            "holds": int(holds["n"]),
            "cutoff_rate": rate["estimate"],
            "cutoff_low": rate["low"],
            "cutoff_high": rate["high"],
            "holds_cut": _count(holds),
            "turns_cut": _count(turns),
            "turns": int(turns["n"]),
            "turn_rate": turns["estimate"],
            "calls_cut": call[outcomes["verdict"] == "cutoff"].nunique(),
            "calls": call.nunique(),
            "ends": int(wait["n"]),
            "latency_mean": wait["estimate"],
            "latency_low": wait["low"],
            "latency_high": wait["high"],
            "longest_wait": self.longest_wait(candidate),
            "latency_max": outcomes["latency"].max(),
        }
        return row | {name: rate[name] for name in ("hidden_count", "hidden_n") if name in rate}

    def describe(self, candidate: Candidate) -> str:
        """The candidate in words."""
        if isinstance(candidate.policy, ByState):
            own = {state: self._policy(setting) for state, setting in candidate.policy.policies.items()}
            return policy_text.by_state(candidate.policy.column, own, candidate.detector)
        policy = self._policy(candidate.policy)
        if isinstance(policy, Curve) and policy.delay < policy.timeout:
            return policy_text.curve(policy, candidate.detector, self.typical_scores(candidate.detector))
        return policy_text.single(policy, candidate.detector, self._chance_finished(candidate))

    def _chance_finished(self, candidate: Candidate) -> float:
        policy = None if isinstance(candidate.policy, ByState) else self._policy(candidate.policy)
        if not isinstance(policy, Policy) or policy.threshold is None or policy.delay >= policy.timeout:
            return np.nan
        return self.chance_finished(candidate.detector, policy.threshold)


def reply_time_of(outcomes: pd.DataFrame) -> float:
    """The recorded bot's usual seconds from its decision to its first sound, if it decided like this."""
    if "bot_start" not in outcomes:
        return np.nan
    ends = outcomes.query("verdict == 'answered'")
    gaps = (ends["bot_start"].astype(float) - ends["fire"]).dropna()
    return max(float(gaps.median()), 0.0) if len(gaps) else np.nan


def _count(metric: pd.Series) -> int:
    return int(metric["count"]) if metric["n"] else 0


def _parts(candidates: int, rows: int) -> list[slice]:
    width = max(_CELLS // max(rows, 1), 1)
    return [slice(start, start + width) for start in range(0, candidates, width)]


def _adder(key: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds rows up by ``key``."""
    return sparse.csr_array((np.ones(len(key)), (key, np.arange(len(key)))), shape=(size, len(key)))
