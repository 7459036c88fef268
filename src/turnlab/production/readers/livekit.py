"""LiveKit Agents: session reports, metrics events and logged end-of-turn probabilities."""

import re
from collections.abc import Iterator
from math import isnan
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from turnlab._base import checks
from turnlab.core.policies import Policy
from turnlab.formats.named_tables import recording_name
from turnlab.production import validation
from turnlab.production.readers import livekit_download, livekit_node
from turnlab.production.records import NAN, Record, Session, items, mapping
from turnlab.production.setting import LoggedSetting

#: What LiveKit calls the recording in a session's folder.
_RECORDING = "audio"
#: A report's options that move the end of a turn or an interruption, and their names in the replay.
_OPTIONS = {
    "min_endpointing_delay": "min_delay",
    "max_endpointing_delay": "max_delay",
    "allow_interruptions": "allow_interruptions",
    "min_interruption_duration": "min_duration",
    "min_interruption_words": "min_words",
}
#: From this release on, the Python SDK dates a speech event back to the edge of the speech.
BACKDATES_SINCE = (1, 5)
#: Speech events that are stamped this many seconds after the messages' own times were not dated back.
_LATE = 0.1
_LATE_NOTE = (
    "Reports of {sdk} stamp speech events when the VAD notices them, which is late. The times of speech "
    "were taken from the messages instead."
)


def is_report(record: Record) -> bool:
    """Whether a record is a session report."""
    return "job_id" in record.data and ("chat_history" in record.data or "events" in record.data)


def read(session: Session) -> None:
    """Read a call's reports, or else its download, or else its metrics events; and then any probabilities."""
    reports = [one for one in session.records if is_report(one) and livekit_download.HISTORY not in one.data]
    reports = reports or livekit_download.reports(session)
    for report in reports:
        _report(session, report)
    if not reports:
        _metrics(session)
    thresholds = set()
    for record in session.records:
        data = record.data
        session.aliases += [str(data[key]) for key in ("room", "job_id", "room_id") if data.get(key)]
        # The line is also written, with no probability, when the model did not answer.
        if data.get("message") == "eot prediction" and data.get("probability") is not None:
            time = session.moment(record, "timestamp", required=True)
            validation.add_prediction(session, record, time, "probability")
            thresholds.add(session.number(record, "unlikely_threshold"))
        elif "lk.eou.probability" in mapping(data.get("attributes")):
            time = session.moment(record, "end_time", required=True)
            span = record.inner(record.row, data["attributes"])
            validation.add_prediction(session, span, time, "lk.eou.probability")
            thresholds.add(session.number(span, "lk.eou.unlikely_threshold"))
    if reports:
        options = mapping(reports[0].data.get("options"))
        session.setting = _setting(options, {value for value in thresholds if not isnan(value)})
        if checks.is_number(options.get("min_interruption_duration")):
            session.min_interruption_duration = options["min_interruption_duration"]


def _setting(options: dict[str, Any], thresholds: set[float]) -> LoggedSetting | None:
    """A report has the two delays. Only the debug log tells whether a turn model chose between them."""
    shortest: Any = options.get("min_endpointing_delay")
    longest: Any = options.get("max_endpointing_delay")
    if not (checks.is_number(shortest) and checks.is_number(longest) and shortest >= 0):
        return None
    delays = f"LiveKit with min_delay {shortest:g} s and max_delay {longest:g} s"
    stated = {own: options.get(name) for name, own in _OPTIONS.items()}
    values = tuple((name, value) for name, value in stated.items() if isinstance(value, int | float))
    if len(thresholds) == 1 and shortest <= longest:
        threshold = min(thresholds)
        values += (("unlikely_threshold", threshold),)
        return LoggedSetting(
            Policy(threshold, shortest, longest), "the logged model", options=delays, values=values
        )
    if shortest == longest:
        return LoggedSetting(Policy(None, shortest, longest), "silence", options=delays, values=values)
    return LoggedSetting(options=delays, values=values)


def _report(session: Session, report: Record) -> None:
    session.runtime = "livekit"
    session.recording_start = session.moment(report, "audio_recording_started_at")
    if version := report.data.get("sdk_version"):
        session.sdk_version = str(version)
    if recording := report.data.get("audio_recording_path"):
        session.aliases.append(recording_name(str(recording)))
        if session.aliases[-1] == _RECORDING:
            session.aliases.insert(-1, PureWindowsPath(str(recording)).parent.name)  # It takes either slash.

    spoken, agent_spoke = _state_changes(session, report, "user"), _state_changes(session, report, "agent")
    commits, replies, unanswered = [], [], None
    for message in _messages(report):
        metrics = message.inner(message.row, message.data.get("metrics"))
        if message.data.get("role") == "user":
            unanswered = _user_message(session, message, metrics)
            commits.append(unanswered)
        elif message.data.get("role") == "assistant":
            start = session.moment(metrics, "started_speaking_at")
            replies.append((start, session.moment(metrics, "stopped_speaking_at")))
            if unanswered is not None:
                if isnan(unanswered["logged_at"]):  # A message with no time at all came before its reply.
                    unanswered["logged_at"] = start
                _reply(session, metrics, unanswered, start)
            unanswered = None

    in_messages = {edge: [commit[f"speech_{edge}"] for commit in commits] for edge in ("start", "end")}
    for edge, times in _speech_edges(session, report, spoken, in_messages).items():
        for time in times:
            validation.add_edge(session, edge, time)
    for time in spoken["start"] or in_messages["start"]:
        validation.add_event(session, "user_speech_started", time)
    _agent_audio(session, agent_spoke, replies)


def _state_changes(session: Session, report: Record, party: str) -> dict[str, list[float]]:
    """When the user or the agent began to speak, and when they stopped, by the report's events."""
    edges: dict[str, list[float]] = {"start": [], "end": []}
    for event in _listed(report, "events", report.data.get("events")):
        if event.data.get("type") != f"{party}_state_changed":
            continue
        stamp = "created_at" if event.data.get("speech_timestamp") is None else "speech_timestamp"
        for edge, state in (("start", "new_state"), ("end", "old_state")):
            if event.data.get(state) == "speaking" and not isnan(time := session.moment(event, stamp)):
                edges[edge].append(time)
    return edges


def _speech_edges(
    session: Session, report: Record, in_events: dict[str, list[float]], in_messages: dict[str, list[float]]
) -> dict[str, list[float]]:
    """The events have every edge of the caller's speech, but some SDKs stamp them late."""
    if not in_events["start"] and not in_events["end"]:
        return in_messages
    if any(mapping(event).get("speech_timestamp") for event in items(report.data.get("events"))):
        return in_events
    ends = np.array([end for end in in_messages["end"] if not isnan(end)])
    lag = NAN
    if len(ends) and in_events["end"]:
        lag = float(np.median(np.abs(np.subtract.outer(ends, in_events["end"])).min(axis=1)))
    release = tuple(int(number) for number in re.findall(r"\d+", session.sdk_version or "")[:2])

    if report.data.get(livekit_node.MARK):
        late_sdk = "LiveKit's Node SDK"
    elif release and release < BACKDATES_SINCE:
        late_sdk = "livekit-agents before 1.5"
    elif lag > _LATE or (isnan(lag) and not release):
        late_sdk = f"livekit-agents {session.sdk_version or 'with no stated version'}"
    else:
        return in_events
    session.notes.append(_LATE_NOTE.format(sdk=late_sdk))
    # The start of speech is noticed within 0.1 s, so without messages it is still worth having.
    return in_messages if len(ends) else {"start": in_events["start"]}


def _agent_audio(
    session: Session, in_events: dict[str, list[float]], replies: list[tuple[float, float]]
) -> None:
    if in_events["start"] or in_events["end"]:
        for edge, kind in (("end", "bot_speech_stopped"), ("start", "bot_speech_started")):
            for time in in_events[edge]:
                validation.add_event(session, kind, time)
        return
    for start, stop in replies:
        validation.add_event(session, "bot_speech_started", start)
        if stop >= start:
            validation.add_event(session, "bot_speech_stopped", stop)
        else:
            validation.add_event(session, "bot_speech_untimed", start)


def _listed(report: Record, name: str, entries: object) -> Iterator[Record]:
    return (report.inner(f"{name}[{number}]", entry) for number, entry in enumerate(items(entries)))


def _messages(report: Record) -> Iterator[Record]:
    if "chat_history" in report.data:
        return _listed(report, "chat_history.items", mapping(report.data["chat_history"]).get("items"))
    events = _listed(report, "events", report.data.get("events"))
    added = (event for event in events if event.data.get("type") == "conversation_item_added")
    return (event.inner(event.row, event.data.get("item")) for event in added)


def _user_message(session: Session, message: Record, metrics: Record) -> dict[str, Any]:
    logged_at = session.moment(message, "created_at")
    start = session.moment(metrics, "started_speaking_at")
    stop = session.moment(metrics, "stopped_speaking_at", required=True)
    wait = NAN
    if not isnan(stop) and validation.in_order(session, metrics, start, stop):
        logged = session.number(metrics, "end_of_turn_delay", required=True)
        wait = validation.delay(session, metrics, "end_of_turn_delay", logged)
    if isnan(wait):  # Every delay of the message is measured from the same doubtful moment.
        return validation.add_commit(session, stop if isnan(logged_at) else logged_at, NAN)
    commit = validation.add_commit(session, stop + wait, stop + wait, start, stop)
    # A transcript that was final before the end of speech is logged as 0.0.
    commit["transcription_delay"] = validation.logged_delay(
        session, metrics, "transcription_delay", zero_is_real=True
    )
    return commit


def _reply(session: Session, metrics: Record, commit: dict[str, float], start: float) -> None:
    if isnan(start):
        start = commit["speech_end"] + validation.logged_delay(session, metrics, "e2e_latency")
    validation.add_reply(session, metrics, commit, start)
    commit["generation_delay"] = validation.logged_delay(session, metrics, "llm_node_ttft")
    commit["synthesis_delay"] = validation.logged_delay(session, metrics, "tts_node_ttfb")


def _metrics(session: Session) -> None:
    """The events of ``metrics_collected``, in which a reply's ``speech_id`` ties its stages together."""
    events = [record.inner(record.row, record.data.get("metrics", record.data)) for record in session.records]
    by_speech = {}
    for event in events:
        if event.data.get("type") != "eou_metrics":
            continue
        session.runtime = "livekit"
        callback = session.number(event, "on_user_turn_completed_delay")
        time = session.moment(event, "timestamp", required=True)
        if callback > 0:  # The event is sent once the callback has run.
            time -= callback
        wait = validation.logged_delay(session, event, "end_of_utterance_delay")
        commit = validation.add_commit(session, time, time, speech_end=time - wait)
        validation.add_edge(session, "end", time - wait)
        if not isnan(wait):
            commit["transcription_delay"] = validation.logged_delay(
                session, event, "transcription_delay", zero_is_real=True
            )
        by_speech[str(event.data.get("speech_id") or id(event))] = commit
    for kind, key, stage in (("llm", "ttft", "generation_delay"), ("tts", "ttfb", "synthesis_delay")):
        for event in events:
            answered = by_speech.get(str(event.data.get("speech_id")))
            if event.data.get("type") == f"{kind}_metrics" and answered and stage not in answered:
                answered[stage] = validation.logged_delay(session, event, key)
