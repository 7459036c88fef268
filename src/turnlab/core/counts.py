"""Counting cutoffs and waits for each caller, from the moments at which candidates answer in pauses."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from turnlab.core import bootstrap, guarantee
from turnlab.core.candidates import Callers, Candidate, Counts
from turnlab.core.costs import Costs
from turnlab.core.hidden_holds import RecordedBot, answer_times
from turnlab.core.metrics import turn_numbers
from turnlab.core.pauses import holds_and_ends
from turnlab.core.policies import ByState, states_of
from turnlab.core.states import States

#: Answers are worked out for about this many pauses × candidates at a time.
_CELLS = 4_000_000


class Answers(NamedTuple):
    """Whether candidates cut pauses off, and how many seconds into them they answered."""

    cut: np.ndarray
    fire: np.ndarray


#: The closed form or a replay: single candidates' answers in the pauses at some rows, as (rows, candidates).
Engine = Callable[[Sequence[Candidate], np.ndarray], Answers]


class Rates(NamedTuple):
    """Each candidate's figures on all callers, with the holds that a recorded bot hid."""

    errors: np.ndarray
    turns: np.ndarray
    #: The seconds that the cutoffs among the hidden holds cost in all.
    hidden_penalty: np.ndarray


def seen_rates(callers: Callers, counts: Counts) -> Rates:
    """The rates where nothing is hidden."""
    return Rates(
        bootstrap.divide(counts.errors.sum(axis=0), callers.cases.sum()),
        bootstrap.divide(counts.turns.sum(axis=0), callers.turns.sum()),
        np.zeros(counts.errors.shape[1]),
    )


class PauseCounter:
    """Measures candidates on ``pauses`` with an ``engine``. Without a ``turn_id``, each hold is a turn.

    ``earliest`` is the second of each pause from which its wait counts. ``states`` may price cutoffs apart.
    """

    def __init__(
        self, pauses: pd.DataFrame, earliest: np.ndarray, engine: Engine, costs: Costs, states: States | None
    ) -> None:
        self.pauses, self.earliest, self.costs, self._engine = pauses, earliest, costs, engine
        self.hold, self.end = holds_and_ends(pauses)
        self.judged, self.duration = self.hold | self.end, pauses["duration"].to_numpy(dtype=float)
        self._price = np.full(len(pauses), costs.cutoff) if states is None else states.costs[states.number]
        self._states_of = functools.cache(functools.partial(states_of, pauses))
        #: Each pause's caller, counted from 0, or -1 if the pause is ambiguous.
        self._caller = np.full(len(pauses), -1)
        self._caller[self.judged], names = pd.factorize(pauses["group"][self.judged], sort=True)
        has_turns = "turn_id" in pauses
        #: Each pause's turn, as a number.
        self.turn = turn_numbers(pauses) if has_turns else np.arange(len(pauses))
        self._in_turn = self.judged if has_turns else self.hold

        def by_caller(rows: np.ndarray) -> np.ndarray:
            return np.bincount(self._caller[rows], minlength=len(names))

        in_turn = np.flatnonzero(self._in_turn)
        first_of_turn = in_turn[np.unique(self.turn[in_turn], return_index=True)[1]]
        bot, ends = RecordedBot.of(pauses), by_caller(self.end)
        self.callers = Callers(
            cases=by_caller(self.hold),
            turns=by_caller(first_of_turn),
            timed=ends,
            unclear=guarantee.unclear_callers(pauses),
            bot=bot,
            heard_out=None if bot is None else (by_caller(bot.early) == 0) & (ends > 0),
        )

    def rows_of(self, callers: np.ndarray) -> np.ndarray:
        """A mask of the holds and ends of the ``callers`` (a mask)."""
        return callers[self._caller] & self.judged

    def answers(self, candidates: Sequence[Candidate], rows: np.ndarray) -> Answers:
        """The engine's answers. A candidate with a policy for each state gets each state's own."""
        columns = [each.policy.column if isinstance(each.policy, ByState) else None for each in candidates]
        if not any(columns):
            return self._engine(candidates, rows)
        cut, fire = np.zeros((len(rows), len(candidates)), dtype=bool), np.zeros((len(rows), len(candidates)))
        for column in set(columns):
            alike = [position for position, own in enumerate(columns) if own == column]
            if column is None:
                cut[:, alike], fire[:, alike] = self._engine([candidates[n] for n in alike], rows)
                continue
            states = self._states_of(column)[rows]
            for state in set(states):
                serving = [
                    Candidate.of(candidates[n].detector, candidates[n].policy.policy_for(state))
                    for n in alike
                ]
                cells = np.ix_(states == state, alike)
                cut[cells], fire[cells] = self._engine(serving, rows[states == state])
        return Answers(cut, fire)

    def measure(self, candidates: Sequence[Candidate], callers: np.ndarray) -> Counts:
        """What the ``candidates`` do to each of the ``callers`` (a mask).

        A runtime can answer in mid-speech, and so cut off a turn that has no hold.
        """
        rows, costs = np.flatnonzero(self.rows_of(callers)), self.costs
        caller, size = (np.cumsum(callers) - 1)[self._caller[rows]], int(callers.sum())
        hold, end, in_turn = self.hold[rows], self.end[rows], self._in_turn[rows]
        _, first, turn = np.unique(self.turn[rows][in_turn], return_index=True, return_inverse=True)
        sum_by_turn, sum_turns = _adder(turn, len(first)), _adder(caller[in_turn][first], size)
        sum_holds, sum_ends = _adder(caller[hold], size), _adder(caller[end], size)
        price = self._price[rows][hold]
        cancelled_price = np.minimum(costs.cancelled, price)

        counts = Counts(*np.zeros((len(Counts._fields), size, len(candidates))))
        for part in _parts(len(candidates), len(rows)):
            cut, fire = self.answers(candidates[part], rows)
            cutoffs = cut[hold]
            heard = cutoffs & costs.is_heard(self.duration[rows[hold], None], fire[hold])
            wait = fire[end] - self.earliest[rows][end, None]
            counts.errors[:, part] = sum_holds @ cutoffs
            counts.turns[:, part] = sum_turns @ (sum_by_turn @ cut[in_turn] > 0)
            counts.heard[:, part] = sum_holds @ heard
            counts.turns_heard[:, part] = sum_turns @ (sum_by_turn[:, hold[in_turn]] @ heard > 0)
            counts.penalty[:, part] = (sum_holds * price) @ heard
            counts.penalty[:, part] += (sum_holds * cancelled_price) @ (cutoffs & ~heard)
            counts.wait[:, part] = sum_ends @ wait
            counts.reply[:, part] = sum_ends @ costs.reply(wait)
        return counts

    def rates(self, candidates: Sequence[Candidate], counts: Counts) -> Rates:
        """The rates that ``summarize`` gives, from the ``counts`` of all callers."""
        callers, bot = self.callers, self.callers.bot
        rates = seen_rates(callers, counts)
        if bot is None or not callers.cases.any():
            return rates
        errors, turns = counts.errors.sum(axis=0), counts.turns.sum(axis=0)
        unit = "turn" if "turn_id" in self.pauses else "hold"
        for part in _parts(len(candidates), len(bot.proxies)):
            fire = self.answers(candidates[part], bot.proxies).fire
            rates.errors[part] = bot.rates(errors[part], callers.cases.sum(), fire, "hold")
            rates.turns[part] = bot.rates(turns[part], callers.turns.sum(), fire, unit)
            rates.hidden_penalty[part] = self._hidden_penalty(bot, fire)
        return rates

    def hidden_penalty(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """The seconds that each candidate's cutoffs cost among the holds that a recorded bot hid."""
        bot, penalty = self.callers.bot, np.zeros(len(candidates))
        if bot is None:
            return penalty
        for part in _parts(len(candidates), len(bot.proxies)):
            penalty[part] = self._hidden_penalty(bot, self.answers(candidates[part], bot.proxies).fire)
        return penalty

    def _hidden_penalty(self, bot: RecordedBot, fire: np.ndarray) -> list[float]:
        """``hidden_penalty`` from the answer times in the bot's proxies, shaped (pauses, candidates)."""
        hold, duration = self.hold[bot.proxies], self.duration[bot.proxies]
        penalties = []
        for own in fire.T:
            times, chance = answer_times(own[hold], duration[hold], own[~hold])
            penalties.append(float(self.costs.cutoff * self.costs.charged(bot.longer, times) @ chance))
        return penalties

    def change_bound(self, candidate: Candidate, confidence: float) -> float:
        """An upper confidence bound on how many more turns are cut off than by the recorded bot, per turn.

        The bot cut off every hold that it hid, so no setting can do worse on those. The pauses that were
        seen therefore give a bound that assumes nothing about the others.
        """
        bot = self.callers.bot
        if bot is None or self.callers.unclear or "turn_id" not in self.pauses:
            return np.nan
        _, first, turn = np.unique(self.turn[self.judged], return_index=True, return_inverse=True)
        cut = self.answers([candidate], np.flatnonzero(self.judged)).cut[:, 0]
        new, old = (np.bincount(turn, rows) > 0 for rows in (cut, bot.cut[self.judged]))
        caller = self._caller[self.judged][first]
        added, removed = np.bincount(caller, new & ~old), np.bincount(caller, old & ~new)
        return guarantee.change_bound(added, removed, np.bincount(caller), confidence)


def _parts(candidates: int, rows: int) -> list[slice]:
    width = max(_CELLS // max(rows, 1), 1)
    return [slice(start, start + width) for start in range(0, candidates, width)]


def _adder(key: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds rows up by ``key``."""
    return sparse.csr_array((np.ones(len(key)), (key, np.arange(len(key)))), shape=(size, len(key)))
