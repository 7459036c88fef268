"""Cross-validating a path of candidate settings over callers, and finding its guaranteed step.

Two functions stand for any kind of setting: a policy, a runtime's options, or barge-in.

- ``propose(callers)`` gives candidates from safe to bold, looking only at the callers in a mask.
- ``measure(candidates, callers)`` counts what they do to each caller in a mask.

A few long holds decide a cutoff rate, so no caller can be spared: the path is proposed from all of them. It
then looks better on these callers than it will on new ones. ``cross_fit`` measures by how much.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from turnlab._base.errors import NotEnoughData
from turnlab._base.findings import Finding
from turnlab.core import guarantee
from turnlab.core.folds import group_kfold
from turnlab.core.guarantee import Budget
from turnlab.core.hidden_holds import RecordedBot
from turnlab.core.policies import policies_in, reads_scores

SILENCE = "silence"
FOLDS = 5
#: The edges of the steps of a path, in smoothed error rate. Each step is 3% bolder than the last.
_RATE_STEPS = np.geomspace(5e-4, 1, 258)
_TIE = 1e-9


class Candidate(NamedTuple):
    """A detector's name, and the policy or runtime's setting to use it with."""

    detector: str
    policy: Any

    @staticmethod
    def of(detector: str | None, policy: Any) -> "Candidate":
        """The candidate for ``policy``. Its detector is "silence" if it asks no turn model."""
        asks = any(
            each.has_model if hasattr(each, "has_model") else reads_scores(each)
            for each in policies_in(policy)
        )
        return Candidate(detector if asks and detector else SILENCE, policy)


class Proposal(NamedTuple):
    """Candidates from safe to bold, with the mean wait that is expected of each."""

    candidates: Sequence[Candidate]
    wait: np.ndarray


class Counts(NamedTuple):
    """What candidates do to callers. Each array is shaped (callers, candidates).

    An error is a hold that is cut off or, in barge-in, an agent's turn that is stopped by mistake.
    """

    errors: np.ndarray
    #: The turns with an error, the errors that the caller hears, and the turns with one of those.
    turns: np.ndarray
    heard: np.ndarray
    turns_heard: np.ndarray
    #: In seconds, summed: the price of the errors, the waits, and the times until the reply.
    penalty: np.ndarray
    wait: np.ndarray
    reply: np.ndarray


@dataclass(frozen=True, eq=False)
class Callers:
    """What there is to count. Each array has an entry for each caller."""

    #: The cases that can be errors, the turns, and the waits that are timed.
    cases: np.ndarray
    turns: np.ndarray
    timed: np.ndarray
    #: Why these may not be separate callers, if there is such a doubt.
    unclear: Finding | None = None
    #: The bot that answered the calls, if it hid some holds, and the callers whom it never cut short.
    bot: RecordedBot | None = None
    heard_out: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def everyone(self) -> np.ndarray:
        return np.ones(len(self), dtype=bool)

    @property
    def hidden_cases(self) -> float:
        """How many holds the recorded bot is estimated to have hidden."""
        return float(self.bot.longer(np.zeros(1))[0]) if self.bot is not None and self.cases.any() else 0.0

    def folds(self) -> Iterator[np.ndarray]:
        """A mask of each fold's callers. The folds are fixed, so the same calls give the same result."""
        fold = group_kfold(np.arange(len(self)), FOLDS, seed=0)
        for number in range(fold.max() + 1):
            own = fold == number
            if self.cases[~own].any() and self.timed[~own].any():
                yield own


Propose = Callable[[np.ndarray], Proposal]
Measure = Callable[[Sequence[Candidate], np.ndarray], Counts]
#: Gives the shortest and the longest single wait that each candidate can produce.
WaitRange = Callable[[Sequence[Candidate]], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Path:
    """Candidates from safe to bold, with what was ``seen`` of them on all callers."""

    candidates: Sequence[Candidate]
    seen: Counts
    #: How many more errors, and turns with one, each caller had under a path that was proposed without them.
    extra_errors: np.ndarray
    extra_turns: np.ndarray

    def held_out(self, *, per_turn: bool) -> np.ndarray:
        """Each caller's errors, raised towards the held-out ones at the steps where those are more.

        The first extra error is let go, because two equally good candidates often differ by one.
        """
        seen, extra = (
            (self.seen.turns, self.extra_turns) if per_turn else (self.seen.errors, self.extra_errors)
        )
        return np.maximum(seen + extra * (1 - 1 / np.maximum(extra.sum(axis=0), 1)), 0)


def cross_fit(propose: Propose, measure: Measure, callers: Callers) -> Path:
    """Propose a path and measure it. Then measure each fold on a path that was proposed without it.

    A step's counterpart on that other path is the candidate with the nearest expected wait.
    """
    proposal = propose(callers.everyone)
    seen = measure(proposal.candidates, callers.everyone)
    extra_errors, extra_turns = np.zeros((2, *seen.errors.shape))
    for own in callers.folds() if proposal.candidates else ():
        without = propose(~own)
        nearest = np.abs(without.wait - proposal.wait[:, None]).argmin(axis=1)
        held_out = measure([without.candidates[position] for position in nearest], own)
        extra_errors[own] = held_out.errors - seen.errors[own]
        extra_turns[own] = held_out.turns - seen.turns[own]
    return Path(proposal.candidates, seen, extra_errors, extra_turns)


def fixed_path(candidates: Sequence[Candidate], measure: Measure, callers: Callers) -> Path:
    """The path of candidates that the calls had no part in proposing, such as plain timeouts."""
    seen = measure(candidates, callers.everyone)
    return Path(candidates, seen, *np.zeros((2, *seen.errors.shape)))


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


def guaranteed(
    path: Path, rivals: Path, callers: Callers, budget: Budget, wait_range: WaitRange | None = None
) -> tuple[Candidate, float]:
    """The best step of ``path`` that keeps ``budget`` with its confidence, and the bound that it passed with.

    ``rivals`` need no tuning. One of them that is better on both errors and wait takes the step's place.
    ``wait_range`` is needed for a budget on the wait.

    Raises:
        NotEnoughData: If no step can be guaranteed.
    """
    if callers.unclear:
        raise NotEnoughData(str(callers.unclear), len(callers))
    per_turn, voting = budget.per == "turn", callers.everyone
    if budget.on_latency:
        assert wait_range is not None
        low, high = wait_range(path.candidates[::-1])
        step, bound = guarantee.certify(path.seen.wait[:, ::-1], callers.timed, budget, low=low, high=high)
        step = len(path.candidates) - 1 - step
    else:
        if callers.bot is not None and callers.heard_out is not None:
            voting = callers.heard_out
            if voting.sum() < budget.fewest_groups:
                raise callers.bot.refusal(budget, int(voting.sum()))
        cases = callers.turns if per_turn else callers.cases
        step, bound = guarantee.certify(path.held_out(per_turn=per_turn)[voting], cases[voting], budget)

    def scores(counts: Counts) -> np.ndarray:
        errors = counts.turns if per_turn else counts.errors
        mean_wait = counts.wait.sum(axis=0) / callers.timed.sum()
        return np.column_stack([errors.sum(axis=0), errors[voting].sum(axis=0), mean_wait]).round(7)

    own, others = scores(path.seen)[step], scores(rivals.seen)
    better: list[int] = np.flatnonzero((others <= own).all(axis=1) & (others < own).any(axis=1)).tolist()
    if better:
        return rivals.candidates[min(better, key=lambda position: tuple(others[position]))], bound
    return path.candidates[step], bound
