"""Cutoffs against latency over many settings, and the menu of those worth shipping."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis import menu_text
from turnlab.analysis.candidates import SILENCE, PauseCandidates, Pick
from turnlab.analysis.choice import Choice, choice_of, slice_names
from turnlab.analysis.options import GUARANTEED, Option, Options
from turnlab.analysis.per_state import sliced_choice, slices_of
from turnlab.analysis.recommendation import same_rule
from turnlab.endpointing.evidence import gather
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.neutral import OpenAI
from turnlab.runtimes.sweeps import grids, wording
from turnlab.runtimes.sweeps.base import SettingSweep, budget_of
from turnlab.runtimes.sweeps.candidates import Replayed, Settings, SettingsByState, Traits, numbered
from turnlab.runtimes.sweeps.scores import queries_of, scores_of, thresholds_of
from turnlab.runtimes.sweeps.today import Today
from turnlab.stats.bootstrap import divide
from turnlab.stats.guarantee import Budget
from turnlab.stats.summary import summarize

#: A VAD notices silence at most this much before and after the labels do. Any more is another wait.
_VAD_SHIFT = (-0.15, 0.5)


def usual_sweep(calls: PreparedCalls, today: Today, slices: np.ndarray | None = None) -> "EndpointSweep":
    """Plain timeouts, and with a turn model the policies at thresholds from its scores in the ``slices``.

    Today's own rule is swept too where no policy can stand for it.
    """
    setting, pauses = today.setting, calls.corpus.pauses
    settings = grids.silence_settings(setting, keep_vad=today.file is not None)
    thresholds: list[float] = []
    if calls.model is not None and not isinstance(setting, OpenAI) and calls.endpoints.end.any():
        thresholds = thresholds_of(pauses, scores_of(calls, grids.model_setting(setting)), slices)
        settings += grids.model_settings(setting, thresholds)
    own_rule = grids.own_rule_grid(setting, thresholds)
    if setting.nominal_policy is None or (isinstance(setting, OpenAI) and setting.has_model):
        settings += setting.grid(**{name: own_rule[name] for name in own_rule if name in setting.switchable})
    return EndpointSweep(calls, today, own_rule, settings)


class EndpointSweep(SettingSweep):
    """The result of ``Replayer.sweep``. Its tables describe these calls, and ``menu`` speaks of new ones."""

    axes = ("cutoff_rate", "latency_mean")
    describe = staticmethod(wording.end_of_turn)

    def __init__(
        self,
        calls: PreparedCalls,
        today: Today,
        values: Mapping[str, Any],
        settings: Sequence[Setting] | None = None,
    ) -> None:
        judge = calls.endpoints
        if not judge.end.any():
            raise TurnlabError(
                f"{calls.corpus.name} has no labelled end of a turn, so no latency to measure."
            )
        super().__init__(calls, today, values, len(judge.pauses), settings)
        self._cut, self._mid_speech = np.zeros((2, len(self.settings), len(judge.pauses)), dtype=bool)
        self._fire = np.zeros((len(self.settings), judge.end.sum()), dtype=np.float32)
        counts, waited = np.zeros((3, len(self.settings)), dtype=int), np.zeros(len(self.settings))
        for position, played in self._played():
            found = judge.verdicts(played)
            self._cut[position], self._mid_speech[position] = found.cut, found.mid_speech > 0
            self._fire[position] = found.fire[judge.end]
            counts[:, position] = found.missed.sum(), found.mid_speech.sum(), found.stray
            waited[position] = np.mean((found.fire - judge.earliest)[judge.end])
        cutoffs, holds = self._cut[:, judge.hold].sum(axis=1), judge.hold.sum()
        self.table = self._tabulate(
            cutoffs=cutoffs,
            holds=holds,
            cutoff_rate=divide(cutoffs, holds),
            never_committed=counts[0],
            ends=judge.end.sum(),
            latency_mean=waited,
            mid_speech_commits=counts[1],
            stray_commits=counts[2],
        )

    def menu(
        self,
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        max_latency: float | None = None,
        per: str = "hold",
        option: str = "auto",
        seed: int = 0,
    ) -> pd.DataFrame:
        """The settings worth shipping, against the one that the sweep began from.

        Args:
            max_cutoff: The budget, as a share of holds or turns. By default 0.05.
            confidence: Of the guarantee and of the intervals.
            max_latency: A budget on the mean wait in seconds, instead.
            per: "hold" or "turn".
            option: The row to recommend. By default the menu decides.
            seed: Of the intervals' resampling. The settings do not depend on it.

        Returns:
            The table of ``analysis.menu``. Each ``policy`` is a runtime's setting, ``setting`` says it in
            words, and ``position`` is its row in ``table``. A fixed setting is the only row.

        Raises:
            NotEnoughData: ``option`` is "guaranteed", and nothing can be vouched for.
            TurnlabError: The budget is not valid, or the menu has no such option.
        """
        return self._menu(Budget.of(max_cutoff, max_latency, per, confidence), option, seed)

    def choose(
        self,
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        max_latency: float | None = None,
        per: str = "hold",
        seed: int = 0,
    ) -> Choice:
        """As ``turnlab.sweep(...).choose``, with a setting as the choice's ``policy``.

        Raises:
            NotEnoughData: Nothing can be vouched for: callers are too few, or a recorded bot hid long holds.
        """
        checks.require_count(seed, "seed", least=0)
        options = self._options_for(Budget.of(max_cutoff, max_latency, per, confidence))
        option = options.guaranteed()
        return dataclasses.replace(choice_of(options, option), policy=option.pick.policy.setting)

    def recommend(
        self,
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        max_latency: float | None = None,
        per: str = "hold",
        seed: int = 0,
    ) -> Advice:
        """The menu's ``guaranteed`` row, or where there is none its ``budget`` row, marked as such.

        The arguments are those of ``menu``.
        """
        return self._promise_or_budget(Budget.of(max_cutoff, max_latency, per, confidence), seed)

    def choose_by(
        self,
        column: str,
        max_cutoff: float = 0.05,
        confidence: float = 0.95,
        *,
        per: str = "hold",
        seed: int = 0,
    ) -> Advice:
        """One setting for each value of ``column``, guaranteed together. They share one rule and one VAD.

        Args:
            column: Something that the agent knows in advance, such as "task" or "language". The usual
                sweep then takes thresholds from the scores of each value too.
            max_cutoff: The budget over all values together.
            confidence: Of the guarantee.
            per: "hold" or "turn".
            seed: Of the intervals' resampling.

        Returns:
            The advice, with ``by_value``, and with its ``gain`` over the single setting of ``choose``.

        Raises:
            NotEnoughData: Nothing can be vouched for.
        """
        budget = Budget.of(max_cutoff, None, per, confidence)
        options = Options(self._by_state(column, budget), budget)
        single = self._options_for(budget)
        return self._sliced_advice(options, options.guaranteed(), single.guaranteed(), "guaranteed", seed)

    def per_state(self, menu: pd.DataFrame, column: str, *, seed: int = 0) -> Advice:
        """One setting for each value of ``column``, chosen by the rule of the menu's recommended row.

        Args:
            menu: One of this sweep's menus.
            column: As in ``choose_by``.
            seed: Of the intervals' resampling.

        Returns:
            The advice. Its ``gain`` is against the recommended row, on callers who had no say in it.

        Raises:
            NotEnoughData: No value has enough pauses for a setting of its own, or none can meet the rule.
        """
        if self.today.fixed:
            raise NotEnoughData(f"Settings by {column} were not tried, as the setting is fixed.")
        budget, row = budget_of(menu), menu[menu["recommended"]].iloc[0]
        recommended = self._options_for(budget).measure(self._pick(row["position"]))
        states = self._by_state(column, budget)
        if len(states.names) < 2 or len(states.thin_names()) == len(states.names):
            raise NotEnoughData(
                f"There are too few pauses for a setting of its own for any value of {column}."
            )
        options = Options(states, budget)
        option = same_rule(options, str(row.name), menu.iloc[0])
        if option.step is None:
            raise NotEnoughData(
                f"These calls show no settings by {column} that improve on the recommended one."
            )
        return self._sliced_advice(options, option, recommended, str(row.name), seed)

    @functools.cached_property
    def replayed(self) -> Replayed:
        """What the selection procedure needs to know of the replays."""
        judge, queries = self.calls.endpoints, [queries_of(plan) for plan in self._plans]
        tables: dict[Hashable, int] = {}
        scores: list[pd.DataFrame] = []
        table = np.full(len(self.settings), -1)
        for position, setting in enumerate(self.settings):
            if setting.has_model:
                if queries[position] not in tables:
                    tables[queries[position]] = len(scores)
                    scores.append(scores_of(self.calls, setting))
                table[position] = tables[queries[position]]
        return Replayed(
            tried=self._tried,
            traits=self._traits(scores, table),
            detector=self.calls.detector or SILENCE,
            pauses=judge.pauses,
            earliest=judge.earliest,
            scores=scores,
            cut=self._cut,
            mid_speech=self._mid_speech,
            fire=self._fire,
            outcomes=lambda setting: self.calls.replay(setting).outcomes,
        )

    def _traits(self, scores: Sequence[pd.DataFrame], table: np.ndarray) -> Traits:
        first, settings = self.settings[0], self.settings
        fixed = [field.name for field in dataclasses.fields(first) if field.name not in first.switchable]
        # A rule asks a model or it does not, whatever else can be switched.
        kin = numbered([(each.has_model, *(getattr(each, name) for name in fixed)) for each in settings])
        own_activation = self._plans[0].vad.activation
        other_vad = np.array([plan.vad.activation != own_activation for plan in self._plans])
        offered = np.ones(len(settings), dtype=bool)
        if self._listed:
            offered[0] = not first.has_model or first in self._listed
        threshold, delay, timeout = self._policies(scores, table)
        return Traits(threshold, delay, timeout, table, kin, other_vad, offered)

    def _policies(self, scores: Sequence[pd.DataFrame], table: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each setting's threshold, delay and timeout on the labels' clock. Only ends are looked at."""
        judge = self.calls.endpoints
        best = [gather(judge.pauses, each).best[judge.end] for each in scores]
        found, has_nominal = np.empty((len(self.settings), 3)), np.ones(len(self.settings), dtype=bool)
        for position, (setting, plan) in enumerate(zip(self.settings, self._plans, strict=True)):
            if (policy := setting.nominal_policy) is not None:
                threshold = math.inf if policy.threshold is None else policy.threshold
                found[position] = threshold, policy.delay, policy.timeout
                continue
            # Its waits vary, so they are those that it took after the ends that passed, and after the others.
            has_nominal[position], fire = False, self._fire[position]
            threshold, passed = math.inf, np.zeros(len(fire), dtype=bool)
            if setting.has_model:
                threshold = plan.adapter.threshold if plan.adapter else plan.options["threshold"]
                passed = best[table[position]] > threshold
            waits = [np.median(fire[own] if own.any() else fire) for own in (passed, ~passed)]
            found[position] = threshold, min(waits), waits[1]

        # Nominal waits count from where the VAD heard the speech end, which its slowest setting shows.
        vad = numbered([plan.vad for plan in self._plans])
        for number in np.unique(vad[has_nominal]):
            own = np.flatnonzero(has_nominal & (vad == number))
            slowest = own[found[own, 1].argmax()]
            nominal = np.full(self._fire.shape[1], found[slowest, 2])
            if table[slowest] >= 0:
                nominal[best[table[slowest]] > found[slowest, 0]] = found[slowest, 1]
            found[own, 1:] += np.clip(np.median(self._fire[slowest] - nominal), *_VAD_SHIFT)
        return found[:, 0], *np.maximum(found[:, 1:].round(2), 0.01).T

    def _by_state(self, column: str, budget: Budget) -> SettingsByState:
        pauses, sweep = self.calls.corpus.pauses, self
        slices_of(pauses, column)
        if self._listed and self.calls.model is not None:
            sweep = usual_sweep(self.calls, self.today, slice_names(pauses, column))
        return SettingsByState(sweep._candidates(budget), column)

    def _sliced_advice(
        self, options: Options, option: Option, single: Option, name: str, seed: int
    ) -> Advice:
        budget = options.budget
        sliced = sliced_choice(options, option, choice_of(self._options_for(budget), single))
        *own, other = (pick.policy.setting for pick in option.pick.policy)
        in_words = option.pick._replace(policy=f"a setting for each {sliced.column}")
        sentence = menu_text.recommendation(options, {name: dataclasses.replace(option, pick=in_words)}, name)
        return self._advice(
            other,
            option=name,
            sentence=sentence,
            bound=option.bound if option.evidence == GUARANTEED else None,
            summary=summarize(sliced.outcomes, confidence=budget.confidence, seed=seed),
            column=sliced.column,
            by_value=dict(zip(sliced.policies, own, strict=True)),
            gain=sliced.gain(),
        )

    def _candidates(self, budget: Budget) -> PauseCandidates:
        return Settings(self.replayed, menu_text.unit(budget))

    def _pick(self, position: int) -> Pick:
        asked = self.calls.detector if self.settings[position].has_model else None
        return Pick(asked or SILENCE, self._tried[position])

    def _summary(self, setting: Setting, confidence: float, seed: int) -> pd.DataFrame:
        return summarize(self.calls.replay(setting).outcomes, confidence=confidence, seed=seed)

    def _unchanged(self) -> np.ndarray:
        return (self._cut == self._cut[0]).all(axis=1) & (self._fire == self._fire[0]).all(axis=1)

    def _without_choice(self) -> tuple[str, dict[str, Any]] | None:
        if self.calls.endpoints.hold.any():
            return None
        row = {
            name: self.table[name].iloc[0]
            for name in ("cutoffs", "holds", "cutoff_rate", "ends", "latency_mean")
        }
        undefined = dict.fromkeys(("cutoff_low", "cutoff_high", "latency_low", "latency_high"), math.nan)
        turns = {"turns": row["ends"]}  # Without holds, each turn is one end.
        return "these calls have no mid-turn pause to cut off", row | turns | undefined
