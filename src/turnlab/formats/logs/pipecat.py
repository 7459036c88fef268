"""Pipecat: the records of its speaking observer, its latency observer and its turn analyzer."""

import re
from math import isnan

from turnlab._base.findings import log_readers as findings
from turnlab.formats.logs import validation
from turnlab.formats.logs.records import NAN, Record, Session, items

#: The kinds that say who has the floor, and then all that are read.
_EVENTS = ("user_turn_started", "user_turn_stopped", "bot_speech_started", "bot_speech_stopped")
_KINDS = ("user_speech_started", "user_speech_stopped", *_EVENTS)
_SERVICES = dict(zip(("STT", "LLM", "TTS"), validation.STAGES, strict=True))
#: The two observers stamp one end of speech within this many seconds of each other.
_SAME_MOMENT = 0.1


def read(session: Session) -> None:
    """Read the speech events, give their commits the breakdowns' stages, and add any probabilities."""
    events = [
        (session.moment(record, "timestamp", required=True), record)
        for record in session.records
        if record.data.get("kind") in _KINDS
    ]
    timed = {(time, record.data["kind"]): record for time, record in events if not isnan(time)}
    commits = _speech_events(session, sorted(timed.items(), key=lambda event: event[0][0]))
    for time, record in events:
        if isnan(time) and record.data["kind"] == "user_turn_stopped":
            validation.add_commit(session, NAN, NAN)
    for record in session.records:
        if "user_turn_start_time" in record.data:
            _breakdown(session, record, commits if events else None)
        elif "is_complete" in record.data and "probability" in record.data:
            time = session.moment(record, "timestamp", required=True)
            validation.add_prediction(session, record, time, "probability")


def _speech_events(
    session: Session, events: list[tuple[tuple[float, str], Record]]
) -> list[dict[str, float]]:
    commits: list[dict[str, float]] = []
    start = stop = NAN
    unanswered = None
    for (time, kind), record in events:
        session.runtime = "pipecat"
        if kind in _EVENTS:
            validation.add_event(session, kind, time)
        if kind == "user_speech_started":
            validation.add_edge(session, "start", time)
            stop = NAN
            if isnan(start):
                start = time
        elif kind == "user_speech_stopped":
            if validation.in_order(session, record, session.moment(record, "started_at"), time):
                stop = time
                validation.add_edge(session, "end", stop)
        elif kind == "user_turn_stopped":
            wait = validation.delay(session, record, "the time from speech to commit", time - stop)
            unanswered = validation.add_commit(session, time, time, start, time - wait)
            commits.append(unanswered)
            start = stop = NAN
        elif kind == "bot_speech_started" and unanswered is not None:
            validation.add_reply(session, record, unanswered, time)
            unanswered = None
    return commits


def _breakdown(session: Session, record: Record, commits: list[dict[str, float]] | None) -> None:
    """Give its stages to the commit that it is about. Without speech events, it is that commit."""
    stop = session.moment(record, "user_turn_start_time")
    if isnan(stop):  # A greeting.
        return
    if commits is None:
        session.runtime = "pipecat"
        session.findings.append(findings.only_latency_breakdowns())
        wait = validation.logged_delay(session, record, "user_turn_secs")
        commit = validation.add_commit(session, stop, stop + wait, speech_end=stop)
        validation.add_edge(session, "end", stop)
        validation.add_reply(
            session, record, commit, stop + validation.logged_delay(session, record, "total_secs")
        )
    else:
        commit = next((c for c in commits if abs(c["speech_end"] - stop) <= _SAME_MOMENT), {})
    for entry in items(record.data.get("ttfb")):
        first_byte = record.inner(record.row, entry)
        service = re.search("(STT|LLM|TTS)Service", str(first_byte.data.get("processor")))
        if service and _SERVICES[service[1]] not in commit:
            commit[_SERVICES[service[1]]] = validation.logged_delay(session, first_byte, "duration_secs")
