"""The calls under one runtime: today's agent on them, checked against its logs, and each model to try."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import today as findings
from turnlab.analysis.today import LOGGED_MODEL, Today
from turnlab.core.policies import ByState, policies_in
from turnlab.detectors.identity import identity
from turnlab.production import Logs, running
from turnlab.runtimes.settings.registry import setting_of
from turnlab.runtimes.sweeps.replayer import Replayer
from turnlab.tuning.lineup import Lineup
from turnlab.tuning.logged import LoggedAgent
from turnlab.tuning.today import Spelling, is_given, read_today, today_in_logs


class Replays:
    """Prepares the calls of ``lineup`` for ``runtime``. ``signals`` are options of ``Replayer``.

    Logs are used only if that runtime wrote them.
    """

    def __init__(self, lineup: Lineup, runtime: str, logs: Logs | None, signals: Mapping[str, Any]) -> None:
        self._lineup, self._runtime, self._signals = lineup, runtime, signals
        self._agent: LoggedAgent | None = None
        self._findings: list[Finding] = []
        self._with_model: dict[str, Replayer] = {}
        agent = None if logs is None else running(logs)
        if logs is not None and agent is not None and agent.runtime == runtime:
            self._agent = LoggedAgent(agent, logs, lineup.corpus)
            self._signals = self._agent.with_transcript_lag(signals)
        elif agent is not None:
            self._findings.append(findings.logs_of_another_runtime(agent.runtime, runtime))

    def resolve_today(self, spelling: Spelling, *, fixed: bool, check: bool = True) -> Today:
        """Today's agent from ``spelling`` and the logs, with all that the reader should know of it.

        With ``check``, the setting that served the calls is replayed and compared with the logs. That is the
        logged one whenever the logs state one, whatever ``spelling`` says.
        """
        agent, corpus = self._agent, self._lineup.corpus
        logged = None
        if agent is not None:
            logged = today_in_logs(agent.running, has_scores=agent.has_scores)
        if agent is not None and logged is not None:
            logged = agent.with_fitted_vad(logged, self._outcomes)
        today = dataclasses.replace(read_today(spelling, corpus, self._runtime, logged), fixed=fixed)
        if agent is not None and logged is None and today.known and not fixed:
            today = agent.with_fitted_vad(today, self._outcomes)
        today = self._lineup.with_default_detector(today, has_model=today.setting.has_model)

        found = [*self._on_the_model(today), *self._findings]
        if agent is not None:
            found += self._on_the_logs(agent, today, logged, is_given(spelling))
            today = dataclasses.replace(today, reply=agent.reply_timing() or today.reply)
        if agent is not None and check and (today.known or logged is not None):
            found += agent.check(_served(today, logged, agent), self._outcomes)
        return today.with_findings(*found)

    def running(self, today: Today) -> Replayer:
        """The calls with the turn model that ``today`` runs, if it runs one."""
        if not today.setting.has_model:
            return self._calls
        if today.detector == LOGGED_MODEL:
            return self._with_logged_scores
        name, source = next(iter(self._lineup.with_todays(today).items()))
        return self._with_detector(source, name)

    def with_each_model(self, today: Today) -> list[Replayer]:
        """The calls with each turn model to try. If ``today`` runs one, that is first."""
        first = self.running(today)
        sources = self._lineup.sources if today.detector == LOGGED_MODEL else self._lineup.with_todays(today)
        others = [
            self._with_detector(source, name) for name, source in sources.items() if name != first.detector
        ]
        return [first, *others] if first.model or not others else others

    @functools.cached_property
    def _calls(self) -> Replayer:
        return Replayer(
            self._lineup.corpus, runtime=setting_of(self._runtime), detector=None, **self._signals
        )

    @functools.cached_property
    def _with_logged_scores(self) -> Replayer:
        if self._agent is None:
            raise TurnlabError("today runs the agent's own turn model, so it needs the agent's logs.")
        scores, found = self._agent.scores()
        self._findings += found
        return self._calls.with_detector(scores, LOGGED_MODEL)

    def _with_detector(self, source: Any, name: str) -> Replayer:
        if name not in self._with_model:
            self._with_model[name] = self._calls.with_detector(source, name)
        return self._with_model[name]

    def _outcomes(self, today: Today) -> pd.DataFrame:
        if today.detector == "tuned" and today.origin == "logs":
            raise TurnlabError(
                "A model that is tuned anew scores differently from the one that was deployed."
            )
        return self.running(today).outcomes(today.policy)

    def _on_the_model(self, today: Today) -> Iterator[Finding]:
        """Where the replay's turn model is not the one that ``today`` really runs."""
        model = self.running(today).model
        if model is None:
            return
        exported = today.file.detector if today.file else {}
        if exported and model.detector is not None:
            replayed = identity(model.source, model.detector)
            if any(replayed[key] != exported.get(key) for key in ("name", "version")):
                differs = findings.export_runs_another_detector(exported["name"], replayed["name"])
                if today.fixed:
                    raise TurnlabError(str(differs))
                yield differs
        elif today.setting.runs_smart_turn and model.name != "smart-turn":
            yield findings.smart_turn_replaced(model.name)

    def _on_the_logs(
        self, agent: LoggedAgent, today: Today, logged: Today | None, was_given: bool
    ) -> Iterator[Finding]:
        """What was read from the logs, and what was not."""
        if today.sources.get("vad") == "fitted":
            yield findings.voice_detector_fitted(today.setting.vad)
        if agent.running.turns < agent.running.of_turns:
            yield findings.several_settings(agent.running.turns, agent.running.of_turns)
        if logged is None:
            if not was_given:
                yield from agent.logged_waits()
            return
        words = logged.setting.in_words()
        if not was_given:
            # An export's log states a whole policy, and no option by name.
            deciding = logged.setting.end_of_turn_grid() if agent.running.options else {}
            defaults = [
                logged.setting.name_in_runtime(name) for name in deciding if name not in logged.sources
            ]
            yield findings.today_from_logs(words, defaults)
        elif not today.fixed and not _is_same(today, logged):
            yield findings.logs_show_another_setting(words)


def _served(today: Today, logged: Today | None, agent: LoggedAgent) -> Today | None:
    """The setting that the recorded agent ran. A fixed one that the logs do not state may be a proposal."""
    if logged is None:
        return None if today.fixed else today
    if not agent.running.options and _is_same(today, logged):
        return today  # An export's log states only the waits, and the export has the rest.
    return logged


def _is_same(given: Today, logged: Today) -> bool:
    """Whether two agents end turns by the same rule."""
    if isinstance(given.policy, ByState) != isinstance(logged.policy, ByState):
        return False
    rules = [
        {(each.has_own_model, each.nominal_policy or each.in_words()) for each in policies_in(today.policy)}
        for today in (given, logged)
    ]
    return rules[0] == rules[1]
