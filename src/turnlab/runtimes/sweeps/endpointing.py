"""Cutoffs against latency over many settings, and the menu of those worth shipping."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.analysis.by_state import state_names
from turnlab.analysis.candidates import SILENCE, Pick
from turnlab.analysis.menu_table import menu_of, with_states
from turnlab.analysis.rows import CUTOFF_COST, Goal
from turnlab.detectors.registry import declared
from turnlab.endpointing.evidence import gather
from turnlab.endpointing.outcomes import HORIZON, outcomes_by_state
from turnlab.endpointing.policy import ByState, states_of
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.neutral import OpenAI
from turnlab.runtimes.sweeps import grids
from turnlab.runtimes.sweeps.base import SettingSweep, pick_of
from turnlab.runtimes.sweeps.candidates import Replayed, Settings, Traits, numbered
from turnlab.runtimes.sweeps.scores import scores_of, thresholds_of
from turnlab.runtimes.sweeps.today import Today
from turnlab.stats.bootstrap import divide
from turnlab.stats.summary import summarize

#: A VAD notices silence at most this much before and after the labels do. Any more is another wait.
_VAD_SHIFT = (-0.15, 0.5)


def usual_sweep(
    replayers: Sequence[PreparedCalls], today: Today, states: np.ndarray | None = None
) -> "EndpointSweep":
    """Plain timeouts, and each turn model's policies, at thresholds from its scores in the ``states``.

    Today's own rule is swept too where no policy can stand for it.
    """
    setting, first = today.setting, replayers[0]
    picks = [Pick(SILENCE, each) for each in grids.silence_settings(setting, keep_vad=today.file is not None)]
    thresholds: dict[PreparedCalls, list[float]] = {}
    for calls in replayers:
        if calls.model is not None and not isinstance(setting, OpenAI) and calls.endpoints.end.any():
            scores = scores_of(calls, grids.model_setting(setting))
            thresholds[calls] = thresholds_of(calls.corpus.pauses, scores, states)
            picks += [pick_of(calls, each) for each in grids.model_settings(setting, thresholds[calls])]
    own_rule = grids.own_rule_grid(setting, thresholds.get(first, []))
    if setting.nominal_policy is None or (isinstance(setting, OpenAI) and setting.has_model):
        grid = setting.grid(**{name: own_rule[name] for name in own_rule if name in setting.switchable})
        picks += [pick_of(first, each) for each in grid]
    return EndpointSweep(replayers, today, own_rule, picks)


class EndpointSweep(SettingSweep):
    """The result of ``Replayer.sweep``. Its tables describe these calls, and ``menu`` speaks of new ones."""

    axes = ("cutoff_rate", "latency_mean")

    def __init__(
        self,
        replayers: Sequence[PreparedCalls],
        today: Today,
        values: Mapping[str, Any],
        picks: Sequence[Pick] | None = None,
    ) -> None:
        calls = replayers[0]
        judge = calls.endpoints
        if not judge.end.any():
            raise TurnlabError(
                f"{calls.corpus.name} has no labelled end of a turn, so no latency to measure."
            )
        super().__init__(replayers, today, values, len(judge.pauses), picks)
        self._cut, self._mid_speech = np.zeros((2, len(self.settings), len(judge.pauses)), dtype=bool)
        self._fire = np.zeros((len(self.settings), len(judge.pauses)), dtype=np.float32)
        counts, waited = np.zeros((3, len(self.settings)), dtype=int), np.zeros(len(self.settings))
        for position, played in self._played():
            found = judge.verdicts(played)
            self._cut[position], self._mid_speech[position] = found.cut, found.mid_speech > 0
            self._fire[position] = found.answer_times(judge.hold)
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
        cutoff_cost: float | Mapping[str, float] = CUTOFF_COST,
        max_wait: float | None = None,
        max_latency: float | None = None,
        per: str = "hold",
        by: str | None = None,
        option: str = "auto",
        seed: int = 0,
    ) -> pd.DataFrame:
        """``analysis.menu``, with the same arguments, of these settings against the sweep's first.

        Each ``policy`` is a runtime's setting. With ``by``, the settings of one row share a rule and a VAD.
        """
        goal, sweep = Goal.of(max_cutoff, max_latency, per, confidence, cutoff_cost, max_wait), self
        if by and self._listed and self.calls.model is not None:
            state_names(self.calls.corpus.pauses, by)
            sweep = usual_sweep(
                list(self.replayers.values()), self.today, states_of(self.calls.corpus.pauses, by)
            )
        source = with_states(Settings(sweep.replayed, goal.per), by, goal)
        return menu_of(source, goal, self.today, pick_of(self.calls, self.today.policy), option, seed)

    def outcomes(self, row: pd.Series) -> pd.DataFrame:
        """What a menu's ``row`` does in each pause. Each state's setting is replayed over whole calls."""
        calls, policy = self._calls_of(row["detector"]), row["policy"]
        if isinstance(policy, ByState):
            return outcomes_by_state(policy, lambda setting: self._replays(pick_of(calls, setting)).outcomes)
        return self.replay(row).outcomes

    def frontiers(self) -> dict[str, pd.DataFrame]:
        """The frontier of each detector's settings. Any of them can run a plain timeout too."""
        table = self.table
        return {
            name: self._undominated(table[table["detector"].isin([name, SILENCE])]).drop(columns="detector")
            for name in sorted(set(table["detector"]), key=lambda name: (name != SILENCE, name))
        }

    @functools.cached_property
    def scores(self) -> dict[str, pd.DataFrame | None]:
        """Each turn model's answers as this runtime gets them, in the form of ``score_all``."""
        found: dict[str, pd.DataFrame | None] = {SILENCE: None}
        for name, setting in dict(self.picks).items():
            if name != SILENCE:
                calls = self._calls_of(name)
                found[name] = table = scores_of(calls, setting)
                if calls.model is not None and calls.model.detector is not None:
                    table.attrs["facts"] = declared(calls.model.detector.facts)
        return found

    @functools.cached_property
    def replayed(self) -> Replayed:
        """What the selection procedure needs to know of the replays."""
        judge, queries = self.calls.endpoints, self._queries()
        tables: dict[Hashable, int] = {}
        scores: list[pd.DataFrame] = []
        table = np.full(len(self.settings), -1)
        for position, (detector, setting) in enumerate(self.picks):
            if setting.has_model:
                if queries[position] not in tables:
                    tables[queries[position]] = len(scores)
                    scores.append(scores_of(self._calls_of(detector), setting))
                table[position] = tables[queries[position]]
        return Replayed(
            picks=self.picks,
            traits=self._traits(scores, table),
            pauses=judge.pauses,
            earliest=judge.earliest,
            scores=scores,
            cut=self._cut,
            mid_speech=self._mid_speech,
            fire=self._fire,
            outcomes=lambda pick: self._replays(pick).outcomes,
        )

    def _traits(self, scores: Sequence[pd.DataFrame], table: np.ndarray) -> Traits:
        first, settings = self.settings[0], self.settings
        fixed = [field.name for field in dataclasses.fields(first) if field.name not in first.switchable]
        family = numbered([(name, *(getattr(each, option) for option in fixed)) for name, each in self.picks])
        own_activation = self._plans[0].vad.activation
        other_vad = np.array([plan.vad.activation != own_activation for plan in self._plans])
        offered = np.ones(len(settings), dtype=bool)
        if self._listed:
            listed = set(self._listed)
            offered = np.array([pick in listed or pick.detector == SILENCE for pick in self.picks])
        threshold, delay, timeout = self._policies(scores, table)
        return Traits(threshold, delay, timeout, self._longest_waits(), table, family, other_vad, offered)

    def _longest_waits(self) -> np.ndarray:
        """Each setting's timeout. Where its waits vary, the longest after which it answered an end."""
        fire = self._fire[:, self.calls.endpoints.end]
        longest = np.where(fire < HORIZON, fire, 0).max(axis=1).astype(float)
        for position, setting in enumerate(self.settings):
            if (policy := setting.nominal_policy) is not None:
                longest[position] = policy.timeout
        return longest

    def _policies(self, scores: Sequence[pd.DataFrame], table: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each setting's threshold, delay and timeout on the labels' clock. Only ends are looked at."""
        judge = self.calls.endpoints
        fires = self._fire[:, judge.end]
        best = [gather(judge.pauses, each).best[judge.end] for each in scores]
        found, has_nominal = np.empty((len(self.settings), 3)), np.ones(len(self.settings), dtype=bool)
        for position, (setting, plan) in enumerate(zip(self.settings, self._plans, strict=True)):
            if (policy := setting.nominal_policy) is not None:
                threshold = math.inf if policy.threshold is None else policy.threshold
                found[position] = threshold, policy.delay, policy.timeout
                continue
            # Its waits vary, so they are those that it took after the ends that passed, and after the others.
            has_nominal[position], fire = False, fires[position]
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
            nominal = np.full(fires.shape[1], found[slowest, 2])
            if table[slowest] >= 0:
                nominal[best[table[slowest]] > found[slowest, 0]] = found[slowest, 1]
            found[own, 1:] += np.clip(np.median(fires[slowest] - nominal), *_VAD_SHIFT)
        return found[:, 0], *np.maximum(found[:, 1:].round(2), 0.01).T

    def _summary(self, row: pd.Series, confidence: float, seed: int) -> pd.DataFrame:
        return summarize(self.outcomes(row), confidence=confidence, seed=seed)

    def _unchanged(self) -> np.ndarray:
        waits = self._fire[:, self.calls.endpoints.end]
        return (self._cut == self._cut[0]).all(axis=1) & (waits == waits[0]).all(axis=1)
