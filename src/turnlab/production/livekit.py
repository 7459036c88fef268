"""LiveKit Agents: session reports, metrics events and logged end-of-turn probabilities."""

from collections.abc import Iterator
from math import isnan

from turnlab.formats.named_tables import recording_name
from turnlab.production import validation
from turnlab.production.records import NAN, Record, Session, items, mapping


def is_report(record: Record) -> bool:
    return "job_id" in record.data and ("chat_history" in record.data or "events" in record.data)


def read(session: Session) -> None:
    reports = [record for record in session.records if is_report(record)]
    for report in reports:
        _report(session, report)
    if not reports:
        _metrics(session)
    for record in session.records:
        data = record.data
        session.aliases += [str(data[key]) for key in ("room", "job_id", "room_id") if data.get(key)]
        # The line is also written, with no probability, when the model did not answer.
        if data.get("message") == "eot prediction" and data.get("probability") is not None:
            time = session.moment(record, "timestamp", required=True)
            validation.add_prediction(session, record, time, "probability")
        elif "lk.eou.probability" in mapping(data.get("attributes")):
            time = session.moment(record, "end_time", required=True)
            span = record.inner(record.row, data["attributes"])
            validation.add_prediction(session, span, time, "lk.eou.probability")


def _report(session: Session, report: Record) -> None:
    session.runtime = "livekit"
    session.recording_start = session.moment(report, "audio_recording_started_at")
    if recording := report.data.get("audio_recording_path"):
        session.aliases.append(recording_name(str(recording)))
    for event in _listed(report, "events", report.data.get("events")):
        if event.data.get("type") == "user_state_changed":
            for edge, state in (("start", "new_state"), ("end", "old_state")):
                if event.data.get(state) == "speaking":
                    validation.add_edge(session, edge, session.moment(event, "created_at"))
    heard_edges, unanswered = "edges" in session.rows, None
    for message in messages_of(report):
        metrics = message.inner(message.row, message.data.get("metrics"))
        if message.data.get("role") == "user":
            unanswered = _user_message(session, message, metrics)
            for edge in () if heard_edges else ("start", "end"):
                validation.add_edge(session, edge, unanswered[f"speech_{edge}"])
        elif message.data.get("role") == "assistant" and unanswered is not None:
            _reply(session, metrics, unanswered)
            unanswered = None


def _listed(report: Record, name: str, entries: object) -> Iterator[Record]:
    return (report.inner(f"{name}[{number}]", entry) for number, entry in enumerate(items(entries)))


def messages_of(report: Record) -> Iterator[Record]:
    if "chat_history" in report.data:
        return _listed(report, "chat_history.items", mapping(report.data["chat_history"]).get("items"))
    events = _listed(report, "events", report.data.get("events"))
    added = (event for event in events if event.data.get("type") == "conversation_item_added")
    return (event.inner(event.row, event.data.get("item")) for event in added)


def _user_message(session: Session, message: Record, metrics: Record) -> dict[str, float]:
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


def _reply(session: Session, metrics: Record, commit: dict[str, float]) -> None:
    start = session.moment(metrics, "started_speaking_at")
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
        time = session.moment(event, "timestamp", required=True) - (callback if callback > 0 else 0)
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
