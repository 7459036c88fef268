"""What the agent's own logs say that it runs, and whether a replay of that does what the agent did."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.wording import counted
from turnlab.analysis.candidates import reply_time_of
from turnlab.analysis.today import LOGGED_MODEL, ReplyTiming, Today
from turnlab.core.policies import ByState, Policy, plain_timeout
from turnlab.corpus.corpus import Corpus
from turnlab.production import Deployment, Logs, Running, align, running
from turnlab.runtimes.settings.base import Contradiction, Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.registry import setting_of
from turnlab.runtimes.settings.vapi import Vapi
from turnlab.runtimes.sweeps.replayer import Replayer
from turnlab.runtimes.sweeps.today import Spelling

#: A replay reproduces the agent if the mean waits are this many seconds apart at most, and the cutoffs
#: differ by at most the largest of: a count, a share of the agent's, and a share of the holds.
_WAIT_APART = 0.2
_CUTOFFS_APART, _SHARE_OF_CUTOFFS, _SHARE_OF_HOLDS = 2, 0.25, 0.02
#: The thresholds that are tried for a logged model, as quantiles of its probabilities.
_QUANTILES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6)
_LONGEST_LAG = 3.0


class Agent(NamedTuple):
    """The agent that wrote some logs. ``deployment`` is None if they cannot be laid over the recordings."""

    running: Running
    deployment: Deployment | None

    @staticmethod
    def of(logs: Logs | None, corpus: Corpus) -> "Agent | None":
        found = None if logs is None else running(logs)
        if logs is None or found is None:
            return None
        try:
            deployment = align(logs, corpus)
            deployment.require_agreement()
        except TurnlabError:
            return Agent(found, None)
        return Agent(found, deployment)

    def with_transcript_lag(self, signals: Mapping[str, Any]) -> Mapping[str, Any]:
        """The options of a ``Replayer``, with the logged lag of transcripts unless they state one."""
        stt, lag = signals.get("stt", {}), self.running.transcript_lag
        if lag is None or not isinstance(stt, Mapping):
            return signals
        return {**signals, "stt": {"lag": min(lag, _LONGEST_LAG), **stt}}

    def scores(self, pauses: pd.DataFrame) -> pd.DataFrame:
        """The logged probabilities. A pause of a call without a log gets a typical one."""
        if self.deployment is None or self.deployment.scores is None:
            raise TurnlabError("The logs have no probabilities of the agent's turn model on these calls.")
        logged = self.deployment.scores
        others = pauses["pause_id"][~pauses["pause_id"].isin(self.deployment.served["pause_id"])]
        typical = logged[np.isfinite(logged["score"])][["time", "score"]].median()
        return pd.concat([logged, others.to_frame().assign(**typical)], ignore_index=True)


class Agreement(NamedTuple):
    """The agent and a replay, on the same pauses."""

    holds: int
    logged_cutoffs: int
    replayed_cutoffs: int
    logged_wait: float
    replayed_wait: float
    #: Vapi logs only the turns that it answered, so only the waits can be compared.
    only_waits: bool = False

    @staticmethod
    def of(logged: pd.DataFrame, replayed: pd.DataFrame, *, only_waits: bool = False) -> "Agreement":
        """Of two tables of outcomes."""
        replayed = replayed[replayed["pause_id"].isin(logged["pause_id"])]
        cutoffs = [len(side.query("label == 'hold' and verdict == 'cutoff'")) for side in (logged, replayed)]
        holds = int((logged["label"] == "hold").sum())
        waits = logged["latency"].mean(), replayed["latency"].mean()
        return Agreement(holds, cutoffs[0], cutoffs[1], *waits, only_waits)

    @property
    def distance(self) -> float:
        """How far apart they are, in tolerances on the worse of the two axes."""
        allowed = max(_CUTOFFS_APART, _SHARE_OF_CUTOFFS * self.logged_cutoffs, _SHARE_OF_HOLDS * self.holds)
        cutoffs = 0 if self.only_waits else abs(self.replayed_cutoffs - self.logged_cutoffs) / allowed
        return max(cutoffs, np.nan_to_num(abs(self.replayed_wait - self.logged_wait)) / _WAIT_APART)

    def __str__(self) -> str:
        verdict = "far from" if self.distance > 1 else "close to"
        said = (
            f"A replay of the logged setting is {verdict} what your agent did: a wait of "
            f"{self.replayed_wait:.2f} s against {self.logged_wait:.2f} s"
        )
        if self.only_waits:
            return f"{said}. The logs do not show all cutoffs, so those were not checked."
        return (
            f"{said}, and {self.replayed_cutoffs:,} against {counted(self.logged_cutoffs, 'cutoff')} in the "
            f"{counted(self.holds, 'mid-turn pause')} that the logs cover."
        )


def checked(agent: Agent, today: Today, spelling: Spelling, running: Callable[[Today], Replayer]) -> Today:
    """Today's setting, with what the logs add to it and with the replay's agreement.

    Args:
        agent: What the logs show.
        today: What ``today_of`` made of the user's ``spelling``. A setting that they gave stays, but takes
            the voice detector that fits the logs unless they named its options. A guess gives way.
        spelling: See ``today``.
        running: Gives the calls with the turn model that a setting runs.
    """
    given = today if today.origin == "given" else None
    known, is_vapi = _stated(agent.running) or given, isinstance(today.policy, Vapi)
    if is_vapi:
        known = known or today
        given = given and _on_assistant(known.setting, given)
    replayed = []
    for guess in _guesses(agent, known):
        with contextlib.suppress(TurnlabError):  # It may need a detector that is not at hand.
            replayed.append((guess, running(guess).outcomes(guess.policy)))
    if agent.deployment is None or not replayed:
        return _unchecked(given or (replayed[0][0] if replayed else today), agent)

    served = agent.deployment.served
    fits = [(Agreement.of(served, outcomes, only_waits=is_vapi), guess) for guess, outcomes in replayed]
    if is_vapi and served["latency"].isna().all():
        return _unchecked(given or replayed[0][0], agent, "they have no latencies")
    agreement, best = min(fits, key=lambda fit: fit[0].distance)
    names_vad = isinstance(spelling, Setting) or today.file is not None
    if isinstance(spelling, Mapping):
        names_vad |= bool(spelling.keys() & set(today.setting.vad_options))
    if given is None:
        today = best
    elif not names_vad:
        today = _with_vad_of(best.setting, given)
    notes = list(_notes(agent, best, today))
    doubt = ""
    if agreement.distance > 1:
        doubt = (
            "The replay does not do what your agent did, so its other figures cannot be trusted. If you know "
            "your voice detector's options or your turn model, give them in today and detectors."
        )
    if today.fixed and doubt:
        notes, doubt = [doubt, *notes], ""
    warning = ""
    if agent.running.turn_model and not best.setting.has_model and not is_vapi:
        warning = (
            "Your agent has a turn model whose scores are not in its logs, so it is replayed without one. "
            "Any file from this run takes that model's place."
        )
    findings = [Finding("logs", "note", note) for note in notes]
    findings += [
        Finding("replay_checked", "note", str(agreement)),
        Finding("replay_differs", "blocker", doubt),
        Finding("model_not_logged", "caution", warning),
    ]
    today = dataclasses.replace(today, reply=ReplyTiming(speaking=reply_time_of(served), source="logs"))
    return today.with_findings(*(each for each in findings if each.text))


def _stated(logged: Running) -> Today | None:
    """The setting as far as the logs state it. It can be rolled back to only if they state all of it."""
    if logged.policy is None and not logged.options:
        return None
    setting = setting_of(logged.runtime, logged.options)
    policy, detector = logged.policy, None if logged.detector in ("", "silence") else logged.detector
    if isinstance(setting, Vapi):
        return Today(setting, origin="logs", previous=setting)
    if isinstance(policy, ByState):
        return Today(setting.with_policies(policy), detector, origin="logs")
    if isinstance(setting, LiveKit) and isinstance(policy, Policy) and detector == LOGGED_MODEL:
        with_model = setting.grid(turn_detection="text", unlikely_threshold=policy.threshold)[0]
        return Today(with_model, detector, origin="logs")
    if policy is not None and not logged.options:
        return Today(setting.with_policy(policy), detector, origin="logs")
    return Today(setting, detector, origin="logs", previous=setting if policy and not detector else None)


def _guesses(agent: Agent, known: Today | None) -> Iterator[Today]:
    """The settings that the agent may have run, the plainest first. Logs name no voice detector."""
    guesses = [known]
    if known is None:
        default = setting_of(agent.running.runtime)
        guesses = [Today(default, origin="logs")]
        if agent.deployment is not None and pd.notna(wait := agent.deployment.served["latency"].median()):
            guesses.append(Today(default.with_policy(plain_timeout(max(round(wait, 2), 0.2))), origin="logs"))
    for guess in filter(None, guesses):
        variants = [guess]
        if isinstance(guess.policy, LiveKit) and not guess.policy.has_model:
            variants += _with_logged_model(agent, guess)
        yield from variants
        if isinstance(guess.policy, LiveKit) and guess.policy.vad == "builtin" and guess.file is None:
            yield from (_with_vad_of(LiveKit(vad="plugin"), each) for each in variants)


def _with_logged_model(agent: Agent, guess: Today) -> list[Today]:
    if agent.deployment is None or agent.deployment.scores is None:
        return []
    scores = agent.deployment.scores["score"]
    thresholds = scores[scores.between(0, 1)].quantile(_QUANTILES).dropna().round(4).unique()
    settings = (
        guess.setting.grid(turn_detection=["text"], unlikely_threshold=thresholds) if len(thresholds) else []
    )
    return [Today(setting, LOGGED_MODEL, origin="logs") for setting in settings]


def _with_vad_of(fitted: Setting, today: Today) -> Today:
    options: dict[str, Any] = {name: getattr(fitted, name) for name in fitted.vad_options}
    if isinstance(today.policy, ByState) or isinstance(fitted, Pipecat):
        return today
    try:
        setting = dataclasses.replace(today.setting, **options)
    except Contradiction:
        return today
    return dataclasses.replace(today, policy=setting, previous=today.previous and setting)


def _on_assistant(logged: Any, given: Today) -> Today:
    """Waits that were given alone are those of the logged assistant, whose other settings stay."""
    if given.policy.plans is not None:
        return given
    stopping = {
        name: getattr(logged, name) for name in logged.barge_in_options - given.policy.changed().keys()
    }
    setting = dataclasses.replace(given.policy.with_assistant_of(logged), **stopping)
    return dataclasses.replace(given, policy=setting, previous=given.previous and setting)


def _unchecked(
    today: Today, agent: Agent, reason: str = "they run a detector that is not among detectors"
) -> Today:
    if agent.deployment is None:
        reason = "they do not fit the recordings. The production notebook says why"
    note = f"The replay was not checked against the agent's logs, as {reason}."
    return today.with_findings(Finding("replay_unchecked", "note", note))


def _notes(agent: Agent, best: Today, today: Today) -> Iterator[str]:
    logged = agent.running
    if today.origin == "logs":
        yield "Today's setting is read from the agent's logs."
    elif isinstance(best.setting, Vapi) and best.setting != today.setting:
        yield f"The logs show another setting: {best.setting.in_words()}."
    elif _stated(logged) is not None and today.setting.nominal_policy != best.setting.nominal_policy:
        runs = best.setting.nominal_policy or "answer after a wait that varies"
        yield f"The logs show another setting than the today that you gave: {runs}."
    if logged.turns < logged.of_turns:
        yield f"The logs show several settings. This one ended {logged.turns:,} of {logged.of_turns:,} turns."
    if isinstance(best.setting, LiveKit) and best.setting.vad == "plugin":
        yield "Logs do not name the voice detector. That of LiveKit's Silero plugin fits them best."
