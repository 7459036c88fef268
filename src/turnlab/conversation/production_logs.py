"""A deployed agent's logs, as a conversation log and as stage latencies."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData
from turnlab._base.wording import counted
from turnlab.conversation.latencies import Latencies, latencies_from
from turnlab.conversation.log import UNTIMED, tidy
from turnlab.production import Logs, demo, livekit
from turnlab.production import logs as reading
from turnlab.production.records import Record, Session, items, mapping
from turnlab.runtimes import LiveKit

_STAGES = {
    "transcription": "transcription_delay",
    "thinking": "generation_delay",
    "synthesis": "synthesis_delay",
}
_PIPECAT = {
    "user_turn_started": "listen",
    "user_turn_stopped": "commit",
    "bot_speech_started": "audio_start",
    "bot_speech_stopped": "audio_stop",
}
_Row = tuple[float, str, str]


def import_log(source: Any) -> pd.DataFrame:
    """LiveKit reports or Pipecat observer events as a conversation log.

    ``source`` is what ``turnlab.production.read_logs`` takes. Times count from each call's first event,
    and its last is taken for the hang-up. ``attrs["notes"]`` says what was assumed or left out.
    """
    logs = reading.read_logs(source)
    paths = source if isinstance(source, list | tuple) else [source]
    records = (
        demo.records()
        if source == "demo"
        else (record for path in paths for record in reading.records_in(Path(path).expanduser(), Session("")))
    )
    commits, edges = (dict(iter(table.groupby("call_id"))) for table in (logs.commits, logs.edges))
    rows, notes, calls = [], [], 0
    for session in reading.sessions_of(records):
        name, found = session.name, list(_pipecat(session))
        if not found and name in commits:
            found = list(_livekit(session, commits[name], edges.get(name, logs.edges[:0])))
            notes += ["In LiveKit the caller has the floor once speech has lasted min_duration."] * bool(
                found
            )
        found = sorted((row for row in found if np.isfinite(row[0])), key=lambda row: row[0])
        if any(kind == "audio_start" for _, kind, _ in found):
            found.append((found[-1][0], "hangup", "end of log"))
            rows += [(name, round(time - found[0][0], 6), kind, cause) for time, kind, cause in found]
            calls += 1
    if not rows:
        raise NotEnoughData(
            f"{source}: no call says when the agent was audible, so there is nothing to check. It takes "
            "LiveKit session reports, the events of Pipecat's SpeakingObserver, or a conversation log."
        )
    if skipped := len(logs.calls) - calls:
        notes.append(f"Not checked: {counted(skipped, 'call')} with no time of the agent's audio.")
    log = tidy(pd.DataFrame(rows, columns=["call_id", "time", "kind", "cause"]), str(source))
    log.attrs["notes"] = list(dict.fromkeys(notes))
    return log


def _pipecat(session: Session) -> Iterator[_Row]:
    for record in session.records:
        if kind := _PIPECAT.get(str(record.data.get("kind"))):
            yield session.moment(record, "timestamp"), kind, ""


def _livekit(session: Session, commits: pd.DataFrame, edges: pd.DataFrame) -> Iterator[_Row]:
    """A report does not say when a barge-in was confirmed, so only speech that was committed counts."""
    reports = [record for record in session.records if livekit.is_report(record)]
    if not reports:
        return
    patience = mapping(reports[0].data.get("options")).get("min_interruption_duration")
    patience = (
        float(patience) if patience is not None and checks.is_number(patience) else LiveKit.min_duration
    )
    onsets, previous = edges["time"][edges["edge"] == "start"].to_numpy(), -np.inf
    for commit in np.sort(commits["commit"].fillna(commits["logged_at"]).dropna()):
        own = onsets[(onsets > previous) & (onsets < commit)]
        yield min(own[-1] + patience, commit) if len(own) else commit, "listen", ""
        yield (previous := commit), "commit", ""
    for report in reports:
        yield from list(_states(session, report)) or messages_of(session, report)


def _states(session: Session, report: Record) -> Iterator[_Row]:
    for event in items(report.data.get("events")):
        if mapping(event).get("type") == "agent_state_changed":
            for state, kind in (("old_state", "audio_stop"), ("new_state", "audio_start")):
                if event.get(state) == "speaking":
                    yield session.moment(report.inner("", event), "created_at"), kind, ""


def messages_of(session: Session, report: Record) -> Iterator[_Row]:
    for message in livekit.messages_of(report):
        if message.data.get("role") == "assistant":
            metrics = message.inner("", message.data.get("metrics"))
            start, stop = (session.moment(metrics, f"{edge}_speaking_at") for edge in ("started", "stopped"))
            yield start, "audio_start", ""
            yield (stop, "audio_stop", "") if stop >= start else (start, "audio_stop", UNTIMED)


def stage_latencies(
    assumed: Mapping[str, float], logs: Logs | None = None
) -> tuple[list[Latencies], pd.DataFrame]:
    """A sample to simulate with, and a row for each stage that says where its figures come from.

    A stage that is not ``assumed`` is taken from the logs if they have it. One reply's stages stay together.
    """
    base = latencies_from(assumed)
    commits = pd.DataFrame() if logs is None else logs.commits
    columns = {
        stage: commits[name] for stage, name in _STAGES.items() if name in commits and stage not in assumed
    }
    measured = pd.DataFrame(columns).dropna(axis=1, how="all")
    counts, medians = measured.count(), measured.median()
    # The replay takes one lag for all transcripts.
    replies = measured.drop(columns="transcription", errors="ignore").dropna(how="all").fillna(medians)
    typical = base._replace(**{stage: round(float(median), 3) for stage, median in medians.items()})
    sample = [typical._replace(**reply) for reply in replies.to_dict("records")] or [typical]
    kind = "synthetic logs" if logs is not None and logs.synthetic else "logs"
    rows = [
        (
            stage,
            median,
            measured[stage].quantile(0.9),
            f"{counted(int(counts[stage]), 'value')} in the {kind}",
        )
        if stage in counts
        else (stage, median, np.nan, "assumed")
        for stage, median in typical._asdict().items()
    ]
    return sample, pd.DataFrame(rows, columns=["stage", "seconds", "90th_percentile", "source"])
