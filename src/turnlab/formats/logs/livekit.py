"""LiveKit Agents: session reports, metrics events and logged end-of-turn probabilities."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from math import isnan
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from turnlab._base import checks
from turnlab._base.findings import Finding
from turnlab._base.findings import log_readers as findings
from turnlab.core.policies import Policy
from turnlab.formats.callers import pseudonym
from turnlab.formats.logs import livekit_download, livekit_node, validation
from turnlab.formats.logs.records import CLOSED, LATEST_SECOND, NAN, Record, Session, items, mapping, unquoted
from turnlab.formats.logs.setting import LOGGED_MODEL, LoggedSetting
from turnlab.formats.named_tables import recording_name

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
_PARTIES = {"user": "caller", "assistant": "agent"}
#: What LiveKit's answering machine detection calls a line on which no person answered.
_MACHINES = ("machine-vm", "machine-unavailable")
_PHONE_IDENTITY = re.compile(r"(?:[^\d+]*\+|sip[_:-]|)(\d{7,15})(?:[_@].*)?")
#: From this release on, the Python SDK dates a speech event back to the edge of the speech.
BACKDATES_SINCE = (1, 5)
#: Speech events that are stamped this many seconds after the messages' own times were not dated back.
_LATE = 0.1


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
    _text(session)
    decisions = []
    for record in session.records:
        data = record.data
        _course_of_call(session, record)
        session.aliases += [str(data[key]) for key in ("room", "job_id", "room_id") if data.get(key)]
        if data.get("message") == "eot prediction":
            decisions.append(_decision(session, record, record, "timestamp", ""))
        elif any(key.startswith("lk.eou.") for key in mapping(data.get("attributes"))):
            span = record.inner(record.row, data["attributes"])
            decisions.append(_decision(session, record, span, "end_time", "lk.eou."))
    if session.runtime == "livekit":
        stated = _options_used(decisions)
        if reports:
            options = reports[0].inner("options", reports[0].data.get("options"))
            stated |= _options_stated(session, options)
            session.preemptive = _switch(options.data.get("preemptive_generation"))
        session.setting = _setting(stated)
        session.min_interruption_duration = stated.get("min_duration", NAN)


def _text(session: Session) -> None:
    """From the chat history, or else the caller's alone from the spans of their turns."""
    for message in (one for report in filter(is_report, session.records) for one in _messages(report)):
        data = message.data
        time = mapping(data.get("metrics")).get("started_speaking_at") or data.get("created_at")
        content = data.get("content")
        parts = [content] if isinstance(content, str) else items(content)
        if party := _PARTIES.get(str(data.get("role"))):
            text = " ".join(part for part in parts if isinstance(part, str))
            session.say(message, party, _roughly(time or data.get("createdAt")), text)
    if not session.lines:
        for span in (record for record in session.records if record.data.get("name") == "user_turn"):
            said = mapping(span.data.get("attributes"))
            heard = said.get("lk.user_transcript") or said.get("lk.pii.user_transcript")
            session.say(span, "caller", _roughly(span.data.get("start_time")), heard)


def _roughly(time: Any) -> float:
    """A moment that only dates some text, in seconds or in the Node SDK's milliseconds."""
    if not checks.is_number(time := unquoted(time)):
        return NAN
    return time / 1000 if time > LATEST_SECOND else time


def _course_of_call(session: Session, record: Record) -> None:
    """Who or what took the call, when the agent resumed a sentence, and when the session closed."""
    events = _listed(record, "events", record.data.get("events")) if is_report(record) else [record]
    for event in events:
        kind, line = event.data.get("type"), event.data.get("message")
        stamp = "created_at" if "created_at" in event.data else "timestamp"
        if (
            kind == "agent_false_interruption" and event.data.get("resumed")
        ) or line == livekit_download.RESUMED:
            session.resumed.append(session.moment(event, stamp))
        elif (kind == "close" and "reason" in event.data) or line == livekit_download.CLOSED:
            session.end(session.moment(event, stamp), CLOSED)
        elif kind == "amd_prediction":
            session.voicemail |= event.data.get("category") in _MACHINES
    attributes = mapping(record.data.get("attributes"))
    session.voicemail |= attributes.get("lk.amd.category") in _MACHINES
    # An identity may be made up for each call, or be a constant in the agent's code. Only a number counts.
    number = _PHONE_IDENTITY.fullmatch(str(attributes.get("lk.participant_identity")))
    if number and attributes.get("lk.participant_kind") == "PARTICIPANT_KIND_SIP":
        session.caller_id = session.caller_id or pseudonym(number[1])


class _Decision(NamedTuple):
    """One answer of the turn model, and the delay that LiveKit chose by it. What is not logged is NaN."""

    probability: float
    threshold: float
    delay: float


def _decision(session: Session, record: Record, fields: Record, stamp: str, prefix: str) -> _Decision:
    """From a span or a debug line. Both are also written, with no probability, if the model gave none."""
    threshold = session.number(fields, f"{prefix}unlikely_threshold")
    probability = NAN
    if fields.data.get(f"{prefix}probability") is not None:
        time = session.moment(record, stamp, required=True)
        probability = validation.add_prediction(session, fields, time, f"{prefix}probability", threshold)
    return _Decision(
        probability,
        threshold,
        validation.logged_delay(session, fields, f"{prefix}endpointing_delay", zero_is_real=True),
    )


def _options_used(decisions: list[_Decision]) -> dict[str, Any]:
    """LiveKit waits ``max_delay`` after a probability below the threshold, and otherwise ``min_delay``.

    A delay that varies within a call is not a fixed option, and is left unstated.
    """
    judged = [one for one in decisions if not isnan(one.probability + one.threshold)]
    delays = {
        "min_delay": {one.delay for one in judged if one.probability >= one.threshold},
        "max_delay": {one.delay for one in judged if one.probability < one.threshold},
    }
    options = {"unlikely_threshold": statistics.mode(one.threshold for one in judged)} if judged else {}
    for name, values in delays.items():
        if len(known := [value for value in values if not isnan(value)]) == 1:
            options[name] = known[0]
    return options


def _options_stated(session: Session, options: Record) -> dict[str, Any]:
    """A report's options under the replay's names. One that cannot be read is listed as impossible."""
    stated: dict[str, Any] = {}
    for name, own in _OPTIONS.items():
        if options.data.get(name) is None:
            continue
        if own == "allow_interruptions":
            stated[own] = _switch(options.data[name])
        elif not isnan(value := validation.logged_delay(session, options, name, zero_is_real=True)):
            stated[own] = int(value) if own == "min_words" else value
    return stated


def _switch(value: Any) -> bool | None:
    """An option that is on or off. Later releases group it with others, as ``enabled``."""
    if isinstance(value, dict):
        value = value.get("enabled")
    return None if value is None else str(value).lower() not in ("false", "0")


def _setting(stated: dict[str, Any]) -> LoggedSetting | None:
    delays = {name: stated[name] for name in ("min_delay", "max_delay") if name in stated}
    if not delays:
        return None
    words = "LiveKit with " + " and ".join(f"{name} {seconds:g} s" for name, seconds in delays.items())
    shortest, longest = stated.get("min_delay", NAN), stated.get("max_delay", NAN)
    policy, detector = None, ""
    if "unlikely_threshold" in stated:
        detector = LOGGED_MODEL
        policy = Policy(stated["unlikely_threshold"], shortest, longest) if shortest <= longest else None
    elif shortest == longest:
        policy, detector = Policy(None, shortest, longest), "silence"
    return LoggedSetting(policy, detector, options=words, values=tuple(sorted(stated.items())))


def pool(sessions: list[Session]) -> list[Finding]:
    """Give the calls that a turn model served one threshold, and the delays that their own logs leave out.

    LiveKit has a threshold for each of its models and languages, so one agent's logs can show several. The
    probabilities are then rescaled to the most used one, each staying on its own side of it. And a call in
    which the model always said "finished" does not show ``max_delay``, which the other calls may.

    Returns:
        A note for the reader if probabilities were rescaled, and otherwise nothing.
    """
    own = [session for session in sessions if session.runtime == "livekit"]
    answers = [
        row for session in own for row in session.rows.get("predictions", []) if 0 < row["threshold"] < 1
    ]
    if not answers:
        return []
    thresholds = Counter(row["threshold"] for row in answers)
    usual = thresholds.most_common(1)[0][0]
    for row in answers:
        if row["threshold"] != usual:
            row["probability"] = float(np.interp(row["probability"], [0, row["threshold"], 1], [0, usual, 1]))

    with_model = {
        session.name: dict(session.setting.values)
        for session in own
        if session.setting is not None and session.setting.detector == LOGGED_MODEL
    }
    shared = {}
    for name in ("min_delay", "max_delay"):
        if len(values := {stated[name] for stated in with_model.values() if name in stated}) == 1:
            shared[name] = values.pop()
    for session in own:
        if session.name in with_model:
            session.setting = _setting(shared | with_model[session.name] | {"unlikely_threshold": usual})
    return [findings.probabilities_rescaled(list(thresholds), usual)] if len(thresholds) > 1 else []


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
    session.findings.append(findings.livekit_stamps_late(late_sdk))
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
