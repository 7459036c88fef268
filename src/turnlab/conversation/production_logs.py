"""A deployed agent's logs, as a conversation log and as stage latencies."""

from collections.abc import Iterator, Mapping
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import privacy
from turnlab._base.errors import NotEnoughData
from turnlab._base.findings import Finding, studies
from turnlab._base.wording import counted
from turnlab.conversation.latencies import Latencies, latencies_from
from turnlab.conversation.log import UNTIMED, tidy
from turnlab.production import Logs, read_logs
from turnlab.runtimes import LiveKit

_STAGES = {
    "transcription": "transcription_delay",
    "thinking": "generation_delay",
    "synthesis": "synthesis_delay",
}
#: The kind and the cause in a conversation log for each kind of ``Logs.events``.
_KINDS = {
    "user_turn_started": ("listen", ""),
    "user_turn_stopped": ("commit", ""),
    "bot_speech_started": ("audio_start", ""),
    "bot_speech_stopped": ("audio_stop", ""),
    "bot_speech_untimed": ("audio_stop", UNTIMED),
}
_Row = tuple[float, str, str]


def import_log(source: Any) -> pd.DataFrame:
    """Convert LiveKit session reports or Pipecat observer events into a log that ``check`` takes.

    Calls whose logs do not say when the agent was audible are left out. ``import_findings`` counts them, and
    says what had to be assumed.

    Args:
        source: The path of the logs, or the result of ``turnlab.production.read_logs``.

    Returns:
        A conversation log, with a row for each event. Times are seconds from each call's first event. The
        call is assumed to end at its last event.

    Raises:
        NotEnoughData: If no call says when the agent was audible.
    """
    logs = source if isinstance(source, Logs) else read_logs(source)
    events, commits = dict(iter(logs.events.groupby("call_id"))), dict(iter(logs.commits.groupby("call_id")))
    rows = []
    for call in _audible_calls(logs).to_dict("records"):
        name = call["call_id"]
        own = events[name]
        found: list[_Row] = []
        if call["runtime"] == "livekit" and name in commits:
            found += _livekit_turns(commits[name], own, call["min_interruption_duration"])
        found += [(time, *_KINDS[kind]) for time, kind in own[["time", "kind"]].to_numpy() if kind in _KINDS]
        found.sort(key=lambda row: row[0])
        found.append((found[-1][0], "hangup", "end of log"))
        rows += [(name, round(time - found[0][0], 6), kind, cause) for time, kind, cause in found]
    if not rows:
        raise NotEnoughData(
            f"{source}: no call says when the agent was audible, so there is nothing to check. It takes "
            "LiveKit session reports, the events of Pipecat's SpeakingObserver, or a conversation log."
        )
    table = pd.DataFrame(rows, columns=["call_id", "time", "kind", "cause"])
    return privacy.aliased(tidy(table, str(source)))


def import_findings(logs: Logs) -> list[Finding]:
    """Say what ``import_log`` has to assume about these logs, and how many calls it leaves out.

    Args:
        logs: The result of ``turnlab.production.read_logs``.

    Returns:
        The findings, which ``turnlab.report.findings`` shows. The list is empty if there is nothing to say.
    """
    audible, found = _audible_calls(logs), []
    assumed = (audible["runtime"] == "livekit") & audible["call_id"].isin(logs.commits["call_id"])
    if assumed.any():
        found.append(studies.barge_in_time_assumed(int(assumed.sum())))
    if left_out := len(logs.calls) - len(audible):
        found.append(studies.calls_without_agent_audio(left_out))
    return found


def _audible_calls(logs: Logs) -> pd.DataFrame:
    """The calls whose logs say when the agent began to speak."""
    starts = logs.events[logs.events["kind"] == "bot_speech_started"]
    return logs.calls[logs.calls["call_id"].isin(starts["call_id"])]


def _livekit_turns(commits: pd.DataFrame, events: pd.DataFrame, min_duration: float) -> Iterator[_Row]:
    """A report does not say when a barge-in was confirmed, so only speech that was committed counts."""
    if isnan(min_duration):
        min_duration = LiveKit().min_duration
    onsets, previous = events["time"][events["kind"] == "user_speech_started"].to_numpy(), -np.inf
    for commit in np.sort(commits["commit"].fillna(commits["logged_at"]).dropna()):
        own = onsets[(onsets > previous) & (onsets < commit)]
        confirmed = min(own[-1] + min_duration, commit) if len(own) else commit
        yield confirmed, "listen", ""
        yield commit, "commit", ""
        previous = commit


def stage_latencies(
    assumed: Mapping[str, float], logs: Logs | None = None
) -> tuple[list[Latencies], pd.DataFrame]:
    """Work out how long each stage of a reply takes, from your own figures and your agent's logs.

    Args:
        assumed: Seconds for any of the stages of ``Latencies``, such as ``{"thinking": 0.8}``. A stage that
            you leave out is read from the logs if they have it, and otherwise keeps its default.
        logs: The result of ``turnlab.production.read_logs``, or None.

    Returns:
        A list and a table. The list is for ``simulate`` to draw from. It has a ``Latencies`` for each logged
        reply, or a single one if no reply was logged. The table has a row for each stage, with its median or
        assumed ``seconds`` and the ``source`` of that figure.

    Raises:
        TurnlabError: If ``assumed`` has an unknown stage, or a value that is not seconds.
    """
    base = latencies_from(assumed)
    commits = pd.DataFrame() if logs is None else logs.commits
    columns = {
        stage: commits[name] for stage, name in _STAGES.items() if name in commits and stage not in assumed
    }
    measured = pd.DataFrame(columns).dropna(axis=1, how="all")
    medians = measured.median()
    # The replay takes one lag for all transcripts.
    replies = measured.drop(columns="transcription", errors="ignore").dropna(how="all").fillna(medians)
    typical = base._replace(**{stage: round(float(median), 3) for stage, median in medians.items()})
    sample = [typical._replace(**reply) for reply in replies.to_dict("records")] or [typical]
    kind = "synthetic logs" if logs is not None and logs.synthetic else "logs"
    rows = []
    for stage, median in typical._asdict().items():
        if stage in measured:
            source = f"{counted(int(measured[stage].count()), 'value')} in the {kind}"
            rows.append((stage, median, measured[stage].quantile(0.9), source))
        else:
            rows.append((stage, median, np.nan, "assumed"))
    return sample, pd.DataFrame(rows, columns=["stage", "seconds", "90th_percentile", "source"])
