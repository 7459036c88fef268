"""Deepgram Flux: ``TurnInfo`` messages, on the clock of the audio that was sent."""

from math import isnan

from turnlab._base import checks
from turnlab.production import validation
from turnlab.production.records import NAN, Record, Session, items, mapping, unquoted
from turnlab.production.setting import LoggedSetting

RUNTIME = "deepgram-flux"
_EVENTS = ("StartOfTurn", "Update", "EagerEndOfTurn", "TurnResumed", "EndOfTurn")
_NOTE = (
    "Flux's times count the audio that was sent, so they leave out the network and the server's delay. "
    "Unless clock says otherwise, that audio is taken to begin with the recording."
)


def message_in(record: Record) -> Record | None:
    """The Flux message that a line is, or holds under a key of the logger's own."""
    for data in (record.data, *record.data.values()):
        if mapping(data).get("type") in ("TurnInfo", "ConfigureSuccess"):
            return record.inner(record.row, data)
    return None


def read(session: Session) -> None:
    """Take each ``EndOfTurn`` as a commit, and the confidences within turns as probabilities."""
    messages = [message for record in session.records if (message := message_in(record))]
    turn_infos = [message for message in messages if message.data["type"] == "TurnInfo"]
    if not turn_infos:
        return
    session.runtime, session.recording_start = RUNTIME, 0.0
    session.notes.append(_NOTE)
    for message in messages:
        _read_thresholds(session, mapping(message.data.get("thresholds")))
    if len({str(message.data["request_id"]) for message in turn_infos if "request_id" in message.data}) > 1:
        session.recording_start = NAN
        session.notes.append(
            f"{session.name} holds several Flux connections, each with a clock of its own. Give each "
            "connection a call_id and a recording."
        )

    timed = [(validation.audio_time(session, message, "audio_window_end"), message) for message in turn_infos]
    began = {
        str(message.data.get("turn_index")): time
        for time, message in timed
        if message.data.get("event") == "StartOfTurn"
    }
    for time, message in timed:
        event = message.data.get("event")
        if event not in _EVENTS:
            session.reject(message, "event is none of Flux's", event)
        # Between turns Flux goes on sending updates, whose confidence is about no speech.
        before_turn = bool(began) and time < began.get(str(message.data.get("turn_index")), float("inf"))
        if not (event == "Update" and (before_turn or message.data.get("transcript") == "")):
            validation.add_prediction(session, message, time, "end_of_turn_confidence")
        if event == "EndOfTurn":
            _end_of_turn(session, message, time)


def _end_of_turn(session: Session, message: Record, time: float) -> None:
    """The audio window includes the silence around a turn, so only its words can say when it was spoken."""
    start = end = NAN
    if words := items(message.data.get("words")):
        start = session.number(message.inner(message.row, words[0]), "start")
        end = session.number(message.inner(message.row, words[-1]), "end")
    validation.add_edge(session, "start", start)
    validation.add_edge(session, "end", end)
    commit = validation.add_commit(session, end if isnan(time) else time, time, start, end)
    commit["cause"] = message.data.get("trigger")
    if checks.is_number(confidence := unquoted(message.data.get("end_of_turn_confidence"))):
        commit["score"] = confidence


def _read_thresholds(session: Session, thresholds: dict[str, object]) -> None:
    names = [name for name in ("eot_threshold", "eot_timeout_ms") if checks.is_number(thresholds.get(name))]
    if names:
        options = " and ".join(f"{name} {thresholds[name]:g}" for name in names)
        session.setting = LoggedSetting(detector="Deepgram Flux", options=f"Deepgram Flux with {options}")
