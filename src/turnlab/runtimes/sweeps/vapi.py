"""Vapi's timeouts and rules, as candidates for a menu.

One timeout governs each pause, so each is priced apart, on the model of its own pauses. A timeout that too
few callers met stays as it is today. The errors and waits of every step are then those of its replay.
"""

import copy
import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import listed
from turnlab.analysis.candidates import SILENCE, Candidate
from turnlab.analysis.policies import Policies
from turnlab.analysis.today import Today
from turnlab.core import selection
from turnlab.core.pause_model import PauseModel, fit
from turnlab.core.pricing import PRICES
from turnlab.core.selection import Order, Path
from turnlab.core.states import FEWEST_CALLERS, PROMPT, States
from turnlab.corpus.prompt_rules import PROMPT_RULES
from turnlab.formats.vapi import PLACES
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings import vapi_rules
from turnlab.runtimes.settings.vapi import LONGEST_TIMEOUT, RULES, TIMEOUTS, Vapi, is_transcribed, texts_of
from turnlab.runtimes.sweeps.candidates import Replays, SettingCandidates
from turnlab.runtimes.sweeps.endpointing import EndpointSweep

_SECONDS = np.round(np.arange(0.1, 5.05, 0.1), 1)
#: A rule must save this many seconds of cost for each turn of the calls.
_PRICE_OF_A_RULE = 0.02

Cost = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _changed(setting: Vapi, options: Mapping[str, Any]) -> Vapi:
    return dataclasses.replace(setting, **options)


class Knobs:
    """Which of a Vapi setting's timeouts can govern each pause, and which of them the calls can tune."""

    def __init__(self, calls: PreparedCalls, today: Vapi) -> None:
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
        return len(set(self._groups[rows & self.free])) >= FEWEST_CALLERS

    def setting(self, seconds: Mapping[str, float]) -> Vapi:
        if not self.is_transcribed and TIMEOUTS[1] in seconds:
            seconds = {**seconds, **dict.fromkeys(TIMEOUTS, seconds[TIMEOUTS[1]])}
        return _changed(self.start, seconds)

    def notes(self) -> list[str]:
        if not self.is_transcribed:
            return ["These calls lack Vapi's own transcripts, so its three timeouts were tried only as one."]
        if left := [PLACES[name][-1] for name in TIMEOUTS if name not in self.timeouts]:
            return [f"Left as it is, since under {FEWEST_CALLERS} callers met it: {listed(left)}."]
        return []


class VapiCandidates(SettingCandidates):
    """A path of the three timeouts, and one that may add rules. ``rules`` says which are wanted."""

    def __init__(self, replays: Replays, policies: Policies, knobs: Knobs, rules: Sequence[bool]) -> None:
        super().__init__(replays, policies)
        self.knobs, self._wanted, self._with_rules = knobs, rules, rules[0]
        self.notes = tuple(knobs.notes())

    def paths(self, max_wait: float) -> list[Path]:
        paths = []
        for with_rules in self._wanted:
            source = copy.copy(self)
            source._with_rules = with_rules
            paths.append(selection.cross_fit(source, max_wait))
        return paths

    def order(self, groups: np.ndarray, max_wait: float) -> Order:
        knobs, rows = self.knobs, self.rows_of(groups)
        seconds = _SECONDS[knobs.lag + _SECONDS <= max_wait + 1e-9]
        if not len(seconds) or not (rows & self.hold).any():
            return Order([], np.zeros(0))
        rules = knobs.rules if self._with_rules else []
        options = [
            chosen for count in range(len(rules) + 1) for chosen in itertools.combinations(rules, count)
        ]
        costs = self._costs(rows)
        tried = [self._cheapest(chosen, costs, rows, seconds) for chosen in options]
        best = np.argmin([cost for _, cost in tried], axis=0)
        steps = [{name: own[step] for name, own in tried[n][0].items()} for step, n in enumerate(best)]
        candidates = list(dict.fromkeys(Candidate(SILENCE, knobs.setting(step)) for step in steps))
        return Order(candidates, self.fire(candidates, np.flatnonzero(rows & self.end)).mean(axis=0))

    def _costs(self, rows: np.ndarray) -> Cost:
        """A function from a mask of pauses and timeouts to their expected cost, shaped (prices, timeouts)."""
        knobs, ranks = self.knobs, self.policies.ranks(SILENCE)
        models: list[PauseModel] = []
        number = np.zeros(len(rows), dtype=int)
        # A kind of prompt with a kind of ending has its own model, unless few callers met the two together.
        for cells in [knobs.ending, *([knobs.ending + knobs.rule] if self._with_rules else [])]:
            states = States(self.pauses.assign(cell=cells), "cell", 1.0)
            own = ~states.thin[states.number] | (not models)
            number[own] = len(models) + states.number[own]
            models += fit(ranks, rows, states, self.bot)

        def cost(mask: np.ndarray, seconds: np.ndarray) -> np.ndarray:
            counts = np.bincount(number[mask & rows & knobs.free], minlength=len(models))
            waits, total = knobs.lag + seconds, np.zeros((len(PRICES), len(seconds)))
            for model in np.flatnonzero(counts):
                total += counts[model] * models[model].costs(np.zeros(1), waits, PRICES)[:, 0]
            return total

        return cost

    def _cheapest(
        self, rules: Sequence[str], cost: Cost, rows: np.ndarray, seconds: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """With these rules: each timeout's best value at each price, and the cost of them all."""
        knobs, values = self.knobs, {}
        total = np.full(len(PRICES), _PRICE_OF_A_RULE * len(rules) * (rows & self.end).sum())
        unruled = ~np.isin(knobs.rule, rules)
        for name in (*TIMEOUTS, *rules):
            mask, tried = knobs.rule == name, seconds
            if name in TIMEOUTS:
                mask, tried = unruled & (knobs.ending == name), seconds[seconds <= LONGEST_TIMEOUT]
            if not knobs.can_tune(mask):
                total += cost(mask, np.array([getattr(knobs.start, name)]))[:, 0]
                continue
            costs = cost(mask, tried)
            values[name] = tried[costs.argmin(axis=1)]
            total += costs.min(axis=1)
        return values, total

    def _single_longest(self, candidate: Candidate) -> float:
        return round(self.knobs.lag + candidate.policy.longest_timeout, 6)


class VapiSweep(EndpointSweep):
    """The usual sweep of a Vapi setting."""

    def __init__(self, replayers: Sequence[PreparedCalls], today: Today, values: Mapping[str, Any]) -> None:
        setting = today.setting
        assert isinstance(setting, Vapi)
        if setting.model:
            raise TurnlabError(
                f"This assistant's turns are ended by a model ({setting.model}) whose scores Vapi does not "
                "log. So it cannot be replayed, and its transcription timeouts have no effect. The "
                "production notebook shows what it did, and runtime none what a plain timeout would do."
            )
        setting.plan(replayers[0].batch)
        self._knobs = Knobs(replayers[0], setting)
        super().__init__(replayers[:1], today, values)

    @functools.cached_property
    def _waits(self) -> np.ndarray:
        return _SECONDS[(self.calls.corpus.min_hold <= _SECONDS) & (_SECONDS <= LONGEST_TIMEOUT)]

    def _setting_running(self, policy: Any) -> Vapi:
        return self._knobs.setting(dict.fromkeys(self._knobs.timeouts, policy.timeout))

    def _own_rule(self) -> tuple[dict[str, Sequence[Any]], list[Candidate]]:
        names = self._knobs.timeouts if self._knobs.is_transcribed else []
        return dict.fromkeys(names, (0.1, 0.5, 1.0, 1.5, 2.0, 3.0)), []

    def _frontier_candidates(self) -> list[Candidate]:
        source = self._candidates("hold", [True])
        return list(source.order(np.ones(len(source.cases), dtype=bool), np.inf).candidates)

    def _varied(self) -> list[str]:
        return [name for name in super()._varied() if name != "patterns"]

    def search_space(self, per: str = "hold", states: States | None = None) -> SettingCandidates:
        if not self._is_search:
            return super().search_space(per, states)
        if states is not None and (states.column != PROMPT or len(set(states.costs)) > 1):
            raise TurnlabError(
                "Vapi's rules go by what the agent asked, so by can only be prompt, with one cost."
            )
        if states is None or not self._knobs.rules:
            return self._candidates(per, [False])
        return self._candidates(per, [False, True] if states.optional else [True])

    def _candidates(self, per: str, rules: Sequence[bool]) -> VapiCandidates:
        usual = super().search_space(per, None)
        return VapiCandidates(usual.replays, usual.policies, self._knobs, rules)
