"""Vapi's timeouts and rules, as candidates for a menu.

One timeout governs each pause, so each is priced apart, on the model of its own pauses. A timeout that too
few callers met stays as it is today. The errors and waits of every step are then those of its replay.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import menu as remarks
from turnlab.core.candidates import SILENCE, Candidate, Proposal, Propose
from turnlab.core.costs import Costs
from turnlab.core.counts import PauseCounter
from turnlab.core.families import Families
from turnlab.core.pause_model import PauseModel, fit
from turnlab.core.pricing import PRICES
from turnlab.core.states import FEWEST_CALLERS, FEWEST_PAUSES, PROMPT, States, enough
from turnlab.formats.vapi import PLACES
from turnlab.live.prompts import PROMPT_RULES
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings import vapi_rules
from turnlab.runtimes.settings.vapi import LONGEST_TIMEOUT, RULES, TIMEOUTS, Vapi, is_transcribed, texts_of

_SECONDS = np.round(np.arange(0.1, 5.05, 0.1), 1)
_USUAL_SECONDS = (0.3, 0.5, 0.8, 1.1, 1.5)
#: A rule must save this many seconds of cost for each turn of the calls.
_PRICE_OF_A_RULE = 0.02

Cost = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _changed(setting: Vapi, options: Mapping[str, Any]) -> Vapi:
    return dataclasses.replace(setting, **options)


class VapiTimeouts:
    """Which of a Vapi setting's timeouts can govern each pause, and which of them the calls can tune."""

    def __init__(self, calls: PreparedCalls, today: Vapi) -> None:
        if today.model:
            raise TurnlabError(
                f"This assistant's turns are ended by a model ({today.model}) whose scores Vapi does not "
                "log. So it cannot be replayed, and its transcription timeouts have no effect. The "
                "production notebook shows what it did, and runtime none what a plain timeout would do."
            )
        today.plan(calls.batch)  # It refuses calls that lack a signal.
        self._today = today
        #: The plain timeouts to try.
        self.waits = _SECONDS[(calls.corpus.min_hold <= _SECONDS) & (_SECONDS <= LONGEST_TIMEOUT)]
        texts, pauses = texts_of(calls.batch), calls.corpus.pauses
        self.lag, self._groups = calls.batch.transcript_lag, pauses["group"].to_numpy()
        in_order = np.argsort(texts.table["pause"].to_numpy())
        self.is_transcribed = is_transcribed(texts)
        #: The transcription timeout of each pause. Without Vapi's transcripts all three move as one.
        self.ending = texts.endings[in_order] if self.is_transcribed else np.full(len(pauses), TIMEOUTS[1])
        own = _changed(today, dict.fromkeys(RULES.values()))
        self.free = pauses["label"].isin(["hold", "end"]).to_numpy() & ~own.timeouts(texts)[1][in_order]

        patterns = vapi_rules.patterns_for(calls.corpus.prompt_rules or PROMPT_RULES)
        self.rule = np.full(len(pauses), "", dtype=object)
        for kind, pattern in patterns.items():
            self.rule[texts.matching(vapi_rules.prompt_rule(pattern, 0))[in_order]] = RULES[kind]
        self.rules = [name for name in RULES.values() if self.can_tune(self.rule == name)]
        tuned = {kind: patterns[kind] for kind, name in RULES.items() if name in self.rules}
        kept = json.dumps(json.loads(today.patterns) | tuned)
        #: Today's setting without the rules that are to be chosen.
        self.start = _changed(today, {"patterns": kept, **dict.fromkeys(self.rules)})
        self.free &= ~self.start.timeouts(texts)[1][in_order]
        self.timeouts = [name for name in TIMEOUTS if self.can_tune(self.ending == name)]

    def can_tune(self, rows: np.ndarray) -> bool:
        return enough(self._groups[rows & self.free])

    def setting(self, seconds: Mapping[str, float]) -> Vapi:
        if not self.is_transcribed and TIMEOUTS[1] in seconds:
            seconds = {**seconds, **dict.fromkeys(TIMEOUTS, seconds[TIMEOUTS[1]])}
        return _changed(self.start, seconds)

    def plain(self, timeout: float) -> Vapi:
        """The setting whose timeouts are all the same, as far as they can be tuned."""
        return self.setting(dict.fromkeys(self.timeouts, timeout))

    def grid(self) -> tuple[dict[str, Sequence[Any]], list[Candidate]]:
        """Usual values of the timeouts that can be tuned apart, and their combinations with today's rules.

        The price curve moves all timeouts together, and so misses many of these.
        """
        names = self.timeouts if self.is_transcribed else []
        values: dict[str, Sequence[Any]] = {
            name: sorted({*_USUAL_SECONDS, getattr(self._today, name)}) for name in names
        }
        return values, [Candidate(SILENCE, setting) for setting in self._today.grid(**values)]

    def single_changes(self) -> list[Candidate]:
        """Today's setting with one timeout changed, for each timeout that can be tuned apart."""
        names = self.timeouts if self.is_transcribed else []
        return [Candidate(SILENCE, each) for name in names for each in self._today.grid(**{name: self.waits})]

    def longest_wait(self, setting: Vapi) -> float:
        return round(self.lag + setting.longest_timeout, 6)

    def findings(self) -> list[Finding]:
        if not self.is_transcribed:
            return [remarks.vapi_timeouts_as_one()]
        left = [PLACES[name][-1] for name in TIMEOUTS if name not in self.timeouts]
        return [remarks.vapi_timeouts_kept(left, FEWEST_PAUSES, FEWEST_CALLERS)] if left else []

    def proposers(
        self, families: Families, counter: PauseCounter, max_wait: float, costs: Costs
    ) -> list[Propose]:
        """A path of the three timeouts and, if ``families`` goes by prompts, one that adds rules."""
        states = families.states
        if states is not None and (states.column != PROMPT or len(set(states.costs)) > 1):
            raise TurnlabError(
                "Vapi's rules go by what the agent asked, so by can only be prompt, with one cost."
            )
        rule_sets: list[Sequence[str]] = [[]]
        if states is not None and self.rules:
            rule_sets = [[], self.rules] if states.optional else [self.rules, []]
        return [
            functools.partial(self.propose, families, counter, rules, max_wait, costs) for rules in rule_sets
        ]

    def propose(
        self,
        families: Families,
        counter: PauseCounter,
        rules: Sequence[str],
        max_wait: float,
        costs: Costs,
        callers: np.ndarray,
    ) -> Proposal:
        """The cheapest setting at each price of a cutoff, with those ``rules`` that pay for themselves."""
        rows, seconds = counter.rows_of(callers), _SECONDS[self.lag + _SECONDS <= max_wait + 1e-9]
        if not len(seconds) or not (rows & counter.hold).any():
            return Proposal([], np.zeros(0))
        subsets = [
            chosen for count in range(len(rules) + 1) for chosen in itertools.combinations(rules, count)
        ]
        cost, ends = (
            self._costs(families, rows, costs, with_rules=bool(rules)),
            np.flatnonzero(rows & counter.end),
        )
        tried = [self._cheapest(chosen, cost, len(ends), seconds) for chosen in subsets]
        best = np.argmin([total for _, total in tried], axis=0)
        steps = [{name: own[step] for name, own in tried[n][0].items()} for step, n in enumerate(best)]
        candidates = list(dict.fromkeys(Candidate(SILENCE, self.setting(step)) for step in steps))
        return Proposal(candidates, counter.answers(candidates, ends).fire.mean(axis=0))

    def _costs(self, families: Families, rows: np.ndarray, costs: Costs, *, with_rules: bool) -> Cost:
        """A function from a mask of pauses and timeouts to their expected cost, shaped (prices, timeouts)."""
        models: list[PauseModel] = []
        number = np.zeros(len(rows), dtype=int)
        # A kind of prompt with a kind of ending has its own model, unless the two seldom came together.
        for cells in [self.ending, *([self.ending + self.rule] if with_rules else [])]:
            states = States(families.counter.pauses.assign(cell=cells), "cell", 1.0)
            own = ~states.thin[states.number] | (not models)
            number[own] = len(models) + states.number[own]
            models += fit(families.ranks(SILENCE), rows, states, families.counter.callers.bot)

        def cost(mask: np.ndarray, seconds: np.ndarray) -> np.ndarray:
            counts = np.bincount(number[mask & rows & self.free], minlength=len(models))
            waits, total = self.lag + seconds, np.zeros((len(PRICES), len(seconds)))
            for model in np.flatnonzero(counts):
                total += counts[model] * models[model].costs(np.zeros(1), waits, PRICES, costs)[:, 0]
            return total

        return cost

    def _cheapest(
        self, rules: Sequence[str], cost: Cost, ends: int, seconds: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """With these rules: each timeout's best value at each price, and the cost of them all."""
        values, total = {}, np.full(len(PRICES), _PRICE_OF_A_RULE * len(rules) * ends)
        unruled = ~np.isin(self.rule, rules)
        for name in (*TIMEOUTS, *rules):
            mask, tried = self.rule == name, seconds
            if name in TIMEOUTS:
                mask, tried = unruled & (self.ending == name), seconds[seconds <= LONGEST_TIMEOUT]
            if not self.can_tune(mask):
                total += cost(mask, np.array([getattr(self.start, name)]))[:, 0]
                continue
            costs = cost(mask, tried)
            values[name] = tried[costs.argmin(axis=1)]
            total += costs.min(axis=1)
        return values, total
