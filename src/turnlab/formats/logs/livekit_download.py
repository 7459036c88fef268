"""A LiveKit session's download: its chat history and its OTLP traces and logs, read as one report."""

from collections.abc import Iterator
from math import isnan
from typing import Any

from turnlab._base import checks
from turnlab.formats.logs.records import Record, Session, items, mapping, unquoted

#: For each kind of OTLP document, the keys that lead to its entries.
_LEVELS = {"resourceSpans": ("scopeSpans", "spans"), "resourceLogs": ("scopeLogs", "logRecords")}
_SPEAKING = {"user_speaking": "user_state_changed", "agent_speaking": "agent_state_changed"}
_SPANS = (*_SPEAKING, "user_turn", "eou_detection", "amd")
#: Marks a chat history that came as a file of its own.
HISTORY = "history_alone"
#: The lines that LiveKit logs when it goes on with a paused sentence, and when a session is over.
RESUMED, CLOSED = "resumed false interrupted speech", "session closed"
_OPTIONS_LINE = "session report"
#: A message and a span that end a turn within this many seconds of each other are the same commit.
_SAME_COMMIT = 0.3


def unpacked(record: Record) -> Iterator[Record]:
    """A chat history as a report of no job, and OTLP as a record for each span or line about turns.

    Any other record stays as it is.
    """
    history = (
        record.data if "job_id" in record.data else mapping(record.data.get("chat_history", record.data))
    )
    if any(mapping(item).get("role") == "user" for item in items(history.get("items"))):
        yield record.inner(record.row, record.data | {HISTORY: True, "job_id": None, "chat_history": history})
    elif record.data.keys() & _LEVELS:
        for number, span in enumerate(_entries(record.data, "resourceSpans"), 1):
            if span.get("name") in _SPANS:
                times = {
                    f"{edge}_time": _seconds(span.get(f"{edge}TimeUnixNano")) for edge in ("start", "end")
                }
                attributes = _pairs(span.get("attributes"))
                yield record.inner(
                    f"span {number}", {"name": span["name"], "attributes": attributes, **times}
                )
        for number, line in enumerate(_entries(record.data, "resourceLogs"), 1):
            if (message := _value(line.get("body"))) in ("eot prediction", _OPTIONS_LINE, RESUMED, CLOSED):
                attributes = _pairs(line.get("attributes"))
                kept = (
                    "probability",
                    "unlikely_threshold",
                    "endpointing_delay",
                    "session.options",
                    "sdk_version",
                )
                stamped = {"message": message, "timestamp": _seconds(line.get("timeUnixNano"))}
                yield record.inner(f"line {number}", stamped | {name: attributes.get(name) for name in kept})
    else:
        yield record


def _entries(document: dict[str, Any], kind: str) -> Iterator[dict[str, Any]]:
    scopes, entries = _LEVELS[kind]
    for resource in items(document.get(kind)):
        for scope in items(mapping(resource).get(scopes)):
            yield from map(mapping, items(mapping(scope).get(entries)))


def _pairs(pairs: Any) -> dict[str, Any]:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in map(mapping, items(pairs))}


def _value(typed: Any) -> Any:
    """OTLP wraps each value in an object that names its type, and writes whole numbers in quotes."""
    kind, value = next(iter(mapping(typed).items()), ("", typed))
    if kind == "kvlistValue":
        return _pairs(mapping(value).get("values"))
    return int(value) if kind == "intValue" and str(value).isdecimal() else value


def _seconds(nanoseconds: Any) -> Any:
    return unquoted(nanoseconds) / 1e9 if checks.is_number(unquoted(nanoseconds)) else nanoseconds


def reports(session: Session) -> list[Record]:
    """The session's one report, if it has a chat history or the spans of turns. Either is enough."""
    history = next((record for record in session.records if HISTORY in record.data), None)
    spans = [record for record in session.records if record.data.get("name") in _SPANS]
    turns = [span for span in spans if "lk.end_of_turn_delay" in mapping(span.data.get("attributes"))]
    if history is None and not turns:
        return []
    first = history or turns[0]
    messages = [dict(mapping(item)) for item in items(mapping(first.data.get("chat_history")).get("items"))]
    if not turns and not any(message.get("metrics") for message in messages):
        return []
    for turn in turns:
        _add_turn(session, messages, turn)
    if turns:  # A message with no time at all is one of those turns.
        messages = [one for one in messages if one.get("role") != "user" or _time_of(one) is not None]

    events = []
    for span in spans:
        if kind := _SPEAKING.get(span.data["name"]):
            for state, edge in (("new_state", "start_time"), ("old_state", "end_time")):
                if not isnan(time := session.moment(span, edge)):
                    events.append({"type": kind, state: "speaking", "created_at": time})
    stated = next((one for one in session.records if one.data.get("message") == _OPTIONS_LINE), first)
    session.files.add(stated.file)
    report = {
        "chat_history": {"items": messages},
        "events": events,
        "options": _options(mapping(stated.data.get("session.options"))),
        "sdk_version": stated.data.get("sdk_version"),
    }
    return [first.inner(first.row, report)]


def _add_turn(session: Session, messages: list[dict[str, Any]], turn: Record) -> None:
    """Time the turn's message by its span if it has no times of its own, or add one if there is none."""
    attributes = turn.inner(turn.row, turn.data["attributes"])
    start, end = session.moment(turn, "start_time"), session.moment(turn, "end_time", required=True)
    wait = session.number(attributes, "lk.end_of_turn_delay")
    callback = session.number(attributes, "lk.on_user_turn_completed_delay")
    commit = end - callback if callback > 0 else end
    if isnan(commit):
        return
    metrics = {
        "started_speaking_at": None if isnan(start) else start,
        "stopped_speaking_at": commit if isnan(wait) else commit - wait,
        "end_of_turn_delay": None if isnan(wait) else wait,
        "transcription_delay": attributes.data.get("lk.transcription_delay"),
    }
    timed = [(_time_of(one), one) for one in messages if one.get("role") == "user"]
    own = [one for time, one in timed if time is not None and start < time <= end + _SAME_COMMIT]
    if own:
        if _commit_of(own[-1]) is None:
            own[-1]["metrics"] = metrics
        return
    later = (place for place, one in enumerate(messages) if (_time_of(one) or 0) > commit)
    message = {"role": "user", "created_at": commit, "metrics": metrics}
    messages.insert(next(later, len(messages)), message)


def _commit_of(message: dict[str, Any]) -> float | None:
    metrics = mapping(message.get("metrics"))
    stop, wait = unquoted(metrics.get("stopped_speaking_at")), unquoted(metrics.get("end_of_turn_delay"))
    return stop + wait if checks.is_number(stop) and checks.is_number(wait) and wait > 0 else None


def _time_of(message: dict[str, Any]) -> float | None:
    created = unquoted(message.get("created_at"))
    return _commit_of(message) or (created if checks.is_number(created) else None)


def _options(logged: dict[str, Any]) -> dict[str, Any]:
    """Under a report's names. Later releases group them."""
    groups = mapping(logged.get("turn_handling")) or logged
    endpointing, interruption = mapping(groups.get("endpointing")), mapping(groups.get("interruption"))
    return {
        "min_endpointing_delay": endpointing.get("min_delay"),
        "max_endpointing_delay": endpointing.get("max_delay"),
        "preemptive_generation": groups.get("preemptive_generation"),
        "allow_interruptions": interruption.get("enabled"),
        "min_interruption_duration": interruption.get("min_duration"),
        "min_interruption_words": interruption.get("min_words"),
    } | logged
