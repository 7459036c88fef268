"""Cutoffs against latency over many settings, and the menu of those worth shipping."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.analysis.candidates import SILENCE, Candidate
from turnlab.analysis.gains import Family
from turnlab.analysis.menu_table import menu_of
from turnlab.analysis.policies import Policies
from turnlab.analysis.rows import CUTOFF_COST, Goal
from turnlab.analysis.today import LOGGED_MODEL, Today
from turnlab.core.bootstrap import divide
from turnlab.core.grid import make_grid
from turnlab.core.outcomes import outcomes_by_state
from turnlab.core.policies import ByState, plain_timeout, reads_scores
from turnlab.core.pricing import PRICES
from turnlab.core.scored_pauses import join_scores
from turnlab.core.states import States
from turnlab.core.summary import summarize
from turnlab.detectors.registry import declared
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import EngineRun, play
from turnlab.runtimes.sweeps import grids
from turnlab.runtimes.sweeps.base import SettingSweep, candidate_of
from turnlab.runtimes.sweeps.candidates import Measured, Replays, SettingCandidates
from turnlab.runtimes.sweeps.scores import scores_of, thresholds_of

#: The prices at which a detector's frontier is measured.
_FRONTIER_PRICES = PRICES[::4]


class EndpointSweep(SettingSweep):
    """The result of ``Replayer.sweep``. Its tables describe these calls, and ``menu`` speaks of new ones.

    Without ``values`` it tries every plain timeout, and each turn model's cheapest policy at each price of a
    cutoff. Today's own rule is swept too where no policy can stand for it.
    """

    axes = ("cutoff_rate", "latency_mean")

    def __init__(self, replayers: Sequence[PreparedCalls], today: Today, values: Mapping[str, Any]) -> None:
        calls = replayers[0]
        judge = calls.endpoints
        if not judge.end.any():
            raise TurnlabError(
                f"{calls.corpus.name} has no labelled end of a turn, so no latency to measure."
            )
        super().__init__(replayers, today)
        self._measured: dict[Candidate, Measured] = {}
        self._setting_for = functools.cache(self._setting_running)
        #: Whether the sweep finds its own settings to try, as none were listed.
        self._is_search = not values and not today.fixed
        if self._is_search:
            self._plain = [Candidate(SILENCE, self._setting_for(plain_timeout(wait))) for wait in self._waits]
            values, self._listed = self._own_rule()
            self._set_candidates(
                values, len(judge.pauses), [*self._plain, *self._listed, *self._frontier_candidates()]
            )
        else:
            self._set_candidates(values, len(judge.pauses))
            self._listed = self.candidates
            self._plain = [each for each in self.candidates if each.detector == SILENCE]

        rows = {
            position: self._record(self.candidates[position], played)
            for position, played in self._engine_runs()
        }
        self.table = self._tabulate(**pd.DataFrame([rows[position] for position in sorted(rows)]))

    @functools.cached_property
    def _waits(self) -> np.ndarray:
        return grids.WAITS[self.calls.corpus.min_hold <= grids.WAITS]

    def _setting_running(self, policy: Any) -> Any:
        """Policies with a model share one VAD, since another would ask the model anew."""
        setting = self.today.setting
        if isinstance(policy, ByState):
            has_model = any(map(reads_scores, policy.policies.values()))
            return (grids.model_setting(setting) if has_model else setting).with_policies(policy)
        return (grids.model_setting(setting) if reads_scores(policy) else setting).with_policy(policy)

    def _own_rule(self) -> tuple[dict[str, Sequence[Any]], list[Candidate]]:
        """The usual values of today's options, and their combinations if no policy can stand for them."""
        setting, scores = self.today.setting, self.scores.get(self.calls.detector or SILENCE)
        thresholds = [] if scores is None else thresholds_of(self.calls.corpus.pauses, scores)
        values = grids.own_rule_grid(setting, thresholds)
        if setting.nominal_policy is not None and (setting.policy_shapes or not setting.has_model):
            return values, []
        grid = setting.grid(**{name: values[name] for name in values if name in setting.switchable})
        return values, [candidate_of(self.calls, each) for each in grid]

    def _frontier_candidates(self) -> list[Candidate]:
        policies, candidates = self._policies("hold", None), []
        everyone = np.ones(len(policies.cases), dtype=bool)
        for name in policies.detectors if policies.shapes and policies.hold.any() else []:
            priced = policies.priced(
                Family(name, policies.shapes[0], False), everyone, _FRONTIER_PRICES, np.inf
            )
            candidates += [
                Candidate(detector, self._setting_for(policy)) for detector, policy in priced.policies
            ]
        return candidates

    def _policies(self, per: str, states: States | None) -> Policies:
        """The same pauses in closed form."""
        sweeps, pauses = {}, self.calls.endpoints.pauses
        for name, table in self.scores.items():
            if name == LOGGED_MODEL:
                continue
            scored = join_scores(pauses, table)
            sweeps[name] = scored, make_grid(scored, None, self._waits, self._waits)
        return Policies(sweeps, per, states, self.today.setting.policy_shapes if self._is_search else ())

    def _record(self, candidate: Candidate, played: EngineRun) -> dict[str, Any]:
        """Keep what a setting did in each pause, and give its row of the table."""
        judge = self.calls.endpoints
        found, holds = judge.verdicts(played), judge.hold.sum()
        self._measured[candidate] = Measured(found.cut, found.answer_times(judge.hold).astype(np.float32))
        cutoffs = found.cut[judge.hold].sum()
        return {
            "cutoffs": cutoffs,
            "holds": holds,
            "cutoff_rate": float(divide(cutoffs, holds)),
            "never_committed": found.missed.sum(),
            "ends": judge.end.sum(),
            "latency_mean": np.mean((found.fire - judge.earliest)[judge.end]),
            "mid_speech_commits": found.mid_speech.sum(),
            "stray_commits": found.stray,
        }

    def _measure(self, candidate: Candidate) -> Measured:
        if candidate not in self._measured:
            self._record(candidate, play(candidate.policy, self._calls_of(candidate.detector).batch))
        return self._measured[candidate]

    def search_space(self, per: str = "hold", states: States | None = None) -> SettingCandidates:
        """What the selection procedure needs to know of the replays."""
        replays = Replays(
            today=self.today.setting,
            measure=self._measure,
            outcomes=lambda candidate: self._replays(candidate).outcomes,
            plain=self._plain,
            listed=self._listed,
            setting_for=self._setting_for if self._is_search else None,
        )
        return SettingCandidates(replays, self._policies(per, states))

    def menu(
        self,
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        cutoff_cost: float | Mapping[str, float] = CUTOFF_COST,
        max_wait: float | None = None,
        max_latency: float | None = None,
        per: str = "hold",
        by: str | None = "auto",
        option: str = "auto",
        seed: int = 0,
    ) -> pd.DataFrame:
        """``analysis.menu``, with the same arguments, of these settings against the sweep's first.

        Each ``policy`` is a runtime's setting. With ``by``, the settings of one row share a rule and a VAD.
        """
        goal = Goal.of(max_cutoff, max_latency, per, confidence, cutoff_cost, max_wait)
        if by == "auto" and not (self._is_search and self.today.setting.follows_prompts):
            by = None
        source = self.search_space(goal.per, States.of(self.calls.corpus.pauses, by, goal.cutoff_cost))
        return menu_of(source, goal, self.today, candidate_of(self.calls, self.today.policy), option, seed)

    def outcomes(self, row: pd.Series) -> pd.DataFrame:
        """What a menu's ``row`` does in each pause. Each state's setting is replayed over whole calls."""
        calls, policy = self._calls_of(row["detector"]), row["policy"]
        if isinstance(policy, ByState):
            return outcomes_by_state(
                policy, lambda setting: self._replays(candidate_of(calls, setting)).outcomes
            )
        return self.replay(row).outcomes

    def frontiers(self) -> dict[str, pd.DataFrame]:
        """The frontier of each detector's settings. Any of them can run a plain timeout too.

        So a detector that was tried, and never beat a plain timeout, has the frontier of silence alone.
        """
        table = self.table
        tried = self.scores if self._is_search and self.today.setting.policy_shapes else ()
        return {
            name: self._undominated(table[table["detector"].isin([name, SILENCE])]).drop(columns="detector")
            for name in sorted({*table["detector"], *tried}, key=lambda name: (name != SILENCE, name))
        }

    @functools.cached_property
    def scores(self) -> dict[str, pd.DataFrame | None]:
        """Each turn model's answers as this runtime gets them, in the form of ``score_all``."""
        found: dict[str, pd.DataFrame | None] = {SILENCE: None}
        if self._is_search and self.today.setting.policy_shapes:
            asking = dict.fromkeys(self.replayers, grids.model_setting(self.today.setting))
        elif self._is_search:
            asking = dict([candidate_of(self.calls, self.today.setting)])
        else:
            asking = dict(self.candidates)
        for name, setting in asking.items():
            if name != SILENCE:
                calls = self._calls_of(name)
                found[name] = table = scores_of(calls, setting)
                if calls.model is not None and calls.model.detector is not None:
                    table.attrs["facts"] = declared(calls.model.detector.facts)
        return found

    def _summary(self, row: pd.Series, confidence: float, seed: int) -> pd.DataFrame:
        return summarize(self.outcomes(row), confidence=confidence, seed=seed)

    def _unchanged(self) -> np.ndarray:
        measured = [self._measure(candidate) for candidate in self.candidates]
        first, end = measured[0], self.calls.endpoints.end
        return np.array(
            [(each.cut == first.cut).all() and (each.fire == first.fire)[end].all() for each in measured]
        )
