"""The agent that wrote a set of logs: its runtime, its most used setting and its pipeline."""

from typing import NamedTuple

import pandas as pd

from turnlab.core.policies import ByState, Curve, Policy
from turnlab.formats.logs import decisions
from turnlab.formats.logs.setting import LoggedSetting, turns_by_setting
from turnlab.production.logs import RANKS, Logs

#: A commit this close to LiveKit's ``max_delay`` waited for it.
_AT_THE_LIMIT = 0.1
#: So many replies that began too soon to have been generated after the commit show preemptive generation.
_EARLY_REPLIES = 3


class Running(NamedTuple):
    """The runtime and the setting that ended the most turns. What the logs do not state is None or empty."""

    #: "livekit", "pipecat", "openai", "vapi" or "deepgram-flux".
    runtime: str
    sdk_version: str | None
    #: The runtime's own options, as its class in ``turnlab.runtimes`` takes them.
    options: dict[str, object]
    #: The same as a policy, if the logs show all of one. Its threshold is for ``detector``.
    policy: Policy | Curve | ByState | None
    detector: str
    #: Whether a turn model chose the wait. None if the logs do not show it either way.
    turn_model: bool | None
    #: How many of all the logged turns this runtime ended, under this setting or one that is not stated.
    turns: int
    of_turns: int
    #: The median seconds from the end of speech to the final transcript, and over how many turns.
    transcript_lag: float | None
    transcripts: int
    #: Whether it prepares its reply during the wait, as LiveKit's preemptive generation does.
    preemptive: bool
    #: The logs of the calls that only this setting served, and of those that state no setting.
    served: tuple[str, ...]


def running(logs: Logs) -> Running | None:
    """The agent that wrote ``logs``, or None if they hold no turn.

    Flux is named only where no runtime's own log is there, since it may be just that runtime's recogniser.

    >>> from turnlab.production import read_logs
    >>> running(read_logs("demo")).runtime
    'livekit'
    """
    calls = logs.calls[~logs.calls["long_wait"]].set_index("call_id")
    ended = logs.commits[logs.commits["call_id"].isin(calls.index)]
    kinds = ended["call_id"].map(calls["runtime"]).value_counts()
    if kinds.empty:
        return None
    kind = min(kinds.index, key=lambda runtime: RANKS.get(runtime, 0))
    own = calls[calls["runtime"] == kind]
    commits = ended[ended["call_id"].isin(own.index)]
    uses = turns_by_setting({call: one for call, one in logs.settings.items() if call in own.index}, commits)
    setting, _, turns = uses[0] if uses else (LoggedSetting(), 0, len(commits))
    others = [call for call, one in logs.settings.items() if uses and not one.is_like(setting)]
    unstated = 0 if not uses else int((~commits["call_id"].isin(list(logs.settings))).sum())
    lags, versions = ended["transcription_delay"].dropna(), own["sdk_version"].dropna()
    return Running(
        runtime=setting.runtime if kind == decisions.RUNTIME else kind,
        sdk_version=versions.mode().iloc[0] if len(versions) else None,
        options=dict(setting.values),
        policy=setting.policy,
        detector=setting.detector,
        turn_model=_turn_model(setting, commits, logs.predictions),
        turns=turns + unstated,
        of_turns=int(kinds[[RANKS.get(runtime, 0) == RANKS.get(kind, 0) for runtime in kinds.index]].sum()),
        transcript_lag=round(float(lags.median()), 3) if len(lags) else None,
        transcripts=len(lags),
        preemptive=kind == "livekit" and _is_preemptive(own["preemptive"].dropna(), commits),
        served=tuple(own.index.difference(others)),
    )


def _is_preemptive(stated: pd.Series, commits: pd.DataFrame) -> bool:
    """By the reports' option, or else by replies that followed the commit sooner than the LLM answered."""
    if len(stated):
        return bool(stated.mode().iloc[0])
    early = commits["reply_start"] - commits["commit"] < commits["generation_delay"]
    return bool(early.sum() >= _EARLY_REPLIES)


def _turn_model(setting: LoggedSetting, commits: pd.DataFrame, predictions: pd.DataFrame) -> bool | None:
    """A LiveKit report names no model, but only a model makes it wait for ``max_delay``."""
    if setting.detector:
        return setting.detector != "silence"
    if predictions["call_id"].isin(commits["call_id"]).any():
        return True
    longest = dict(setting.values).get("max_delay")
    if longest is not None and (commits["endpointing_delay"].sub(longest).abs() <= _AT_THE_LIMIT).any():
        return True
    return None
