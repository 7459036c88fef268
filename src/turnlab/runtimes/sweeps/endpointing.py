"""Cutoffs against latency over many settings, and the menu of those worth shipping."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.findings.export import prompts_not_found_live
from turnlab.analysis.candidates import same_configuration
from turnlab.analysis.menu_table import Selection
from turnlab.analysis.rows import Goal, reply_costs
from turnlab.analysis.today import LOGGED_MODEL, Today, with_reply_timing
from turnlab.core.bootstrap import divide
from turnlab.core.candidates import SILENCE, Candidate
from turnlab.core.costs import WAIT_ONLY, Costs
from turnlab.core.counts import Answers, PauseCounter
from turnlab.core.families import Families, Family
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
from turnlab.runtimes.settings.vapi import Vapi
from turnlab.runtimes.sweeps import grids
from turnlab.runtimes.sweeps.base import SettingSweep, candidate_of
from turnlab.runtimes.sweeps.candidates import Replays, search_settings
from turnlab.runtimes.sweeps.scores import scores_of, thresholds_of
from turnlab.runtimes.sweeps.vapi import VapiTimeouts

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
        setting = today.setting
        self._vapi = VapiTimeouts(calls, setting) if isinstance(setting, Vapi) else None
        super().__init__(replayers if self._vapi is None else replayers[:1], today)
        self._measured: dict[Candidate, Answers] = {}
        self._setting_for = functools.cache(self._setting_running)
        #: Whether the sweep finds its own settings to try, as none were listed.
        self._is_search = not values and not today.fixed
        if self._is_search:
            values, self._listed = self._own_rule()
            self._plain = [Candidate(SILENCE, self._setting_for(plain_timeout(wait))) for wait in self._waits]
            self._plain += self._vapi.single_changes() if self._vapi else []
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
        if self.todays is not None:
            self.today = with_reply_timing(today, self._outcomes(self.todays))

    @functools.cached_property
    def _waits(self) -> np.ndarray:
        return (
            grids.WAITS[self.calls.corpus.min_hold <= grids.WAITS] if self._vapi is None else self._vapi.waits
        )

    def _setting_running(self, policy: Any) -> Any:
        """Policies with a model share one VAD, since another would ask the model anew."""
        setting = self.today.setting
        if self._vapi is not None:
            return self._vapi.plain(policy.timeout)
        if isinstance(policy, ByState):
            has_model = any(map(reads_scores, policy.policies.values()))
            return (grids.model_setting(setting) if has_model else setting).with_policies(policy)
        if reads_scores(policy):
            return grids.model_setting(setting).with_policy(policy)
        if setting.has_own_model and not setting.has_model:
            # It is replayed as a plain timeout anyway, so nothing would justify taking the model away.
            longest = max(vars(setting)["max_delay"], policy.timeout)
            return setting.grid(min_delay=policy.timeout, max_delay=longest)[0]
        return setting.with_policy(policy)

    def _own_rule(self) -> tuple[dict[str, Sequence[Any]], list[Candidate]]:
        """The usual values of today's options, and their combinations unless policies can stand for them."""
        setting, scores = self.today.setting, self.scores.get(self.calls.detector or SILENCE)
        if self._vapi is not None:
            return self._vapi.grid()
        values = grids.own_numbers(
            setting, [] if scores is None else thresholds_of(self.calls.corpus.pauses, scores)
        )
        policy, todays = setting.nominal_policy, candidate_of(self.calls, setting)
        is_policy = policy is not None and (bool(setting.policy_shapes) or not setting.has_model)
        if is_policy and same_configuration(todays, candidate_of(self.calls, self._setting_for(policy))):
            return values, []
        grid = setting.grid(**{name: values[name] for name in values if name in setting.switchable})
        return values, [candidate_of(self.calls, each) for each in grid]

    def _frontier_candidates(self) -> list[Candidate]:
        families, shapes = self._families(WAIT_ONLY, None), self.today.setting.policy_shapes
        ideal = families.counter
        if not ideal.hold.any():
            return []
        everyone = ideal.callers.everyone
        if self._vapi is not None:
            counter = PauseCounter(ideal.pauses, ideal.earliest, self.replays().engine, WAIT_ONLY, None)
            return list(
                self._vapi.propose(
                    families, counter, self._vapi.rules, np.inf, WAIT_ONLY, everyone
                ).candidates
            )
        return [
            Candidate(detector, self._setting_for(policy))
            for name in (families.detectors if shapes else [])
            for detector, policy in families.cheapest(
                Family(name, shapes[0]), everyone, _FRONTIER_PRICES, np.inf, WAIT_ONLY
            ).candidates
        ]

    def _families(self, costs: Costs, states: States | None) -> Families:
        """The same pauses in closed form. Only its own rule can ask the agent's own model."""
        sweeps, pauses = {}, self.calls.endpoints.pauses
        for name, table in self.scores.items():
            if name != LOGGED_MODEL:
                scored = join_scores(pauses, table)
                sweeps[name] = scored, make_grid(scored, None, self._waits, self._waits)
        return Families(sweeps, costs, states)

    def _record(self, candidate: Candidate, played: EngineRun) -> dict[str, Any]:
        """Keep what a setting did in each pause, and give its row of the table."""
        judge = self.calls.endpoints
        found, holds = judge.verdicts(played), judge.hold.sum()
        self._measured[candidate] = Answers(found.cut, found.answer_times(judge.hold).astype(np.float32))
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

    def _measure(self, candidate: Candidate) -> Answers:
        if candidate not in self._measured:
            self._record(candidate, play(candidate.policy, self._calls_of(candidate.detector).batch))
        return self._measured[candidate]

    def replays(self) -> Replays:
        """What the search among these settings needs."""
        return Replays(
            today=self.today,
            answers=self._measure,
            outcomes=self._outcomes,
            summary=self._summaries,
            plain=self._plain,
            listed=self._listed,
            setting_for=self._setting_for if self._is_search and self._vapi is None else None,
            only_listed=not self._is_search,
            vapi=self._vapi,
        )

    def select(self, *budget: Any, by: str | None = "auto", **choices: Any) -> Selection:
        """``analysis.select`` among these settings. It takes the same choices but ``today`` and ``shapes``.

        ``max_cutoff`` and ``confidence`` may also come first, without their names. Each ``policy`` is a
        runtime's setting. With ``by``, the settings of one row share a rule and a VAD.
        """
        goal = Goal.of(*budget, **choices)
        if by == "auto" and not (self._is_search and self.today.setting.follows_prompts):
            by = None
        states = States.of(self.calls.corpus.pauses, by, goal.cutoff_cost)
        today = self.today
        if states is not None and states.optional and self._live_rules is None:
            states, today = None, today.with_findings(prompts_not_found_live())
        families = self._families(goal.costs(today, states), states)
        return Selection(search_settings(self.replays(), families, goal, self.todays), goal, today)

    def menu(self, *budget: Any, option: str = "auto", seed: int = 0, **choices: Any) -> pd.DataFrame:
        """The settings worth shipping: ``select(...).menu(option, seed)``."""
        return self.select(*budget, **choices).menu(option, seed)

    def outcomes(self, row: pd.Series) -> pd.DataFrame:
        """What a menu's ``row`` does in each pause. Each state's setting is replayed over whole calls."""
        return reply_costs(self.today).with_replies(self._outcomes(Candidate(row["detector"], row["policy"])))

    def _outcomes(self, candidate: Candidate) -> pd.DataFrame:
        detector, policy = candidate
        if isinstance(policy, ByState):
            return outcomes_by_state(policy, lambda setting: self._outcomes(Candidate.of(detector, setting)))
        return self._replays(candidate).outcomes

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

    def _summary(self, candidate: Candidate, confidence: float, seed: int) -> pd.DataFrame:
        return summarize(self._outcomes(candidate), confidence=confidence, seed=seed)

    def _unchanged(self) -> np.ndarray:
        measured = [self._measure(candidate) for candidate in self.candidates]
        first, end = measured[0], self.calls.endpoints.end
        return np.array(
            [(each.cut == first.cut).all() and (each.fire == first.fire)[end].all() for each in measured]
        )
