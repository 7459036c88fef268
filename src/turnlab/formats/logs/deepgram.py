"""Deepgram Flux: ``TurnInfo`` messages, on the clock of the audio that was sent."""

from math import isnan
from typing import Any

from turnlab._base import checks
from turnlab._base.findings import log_readers as findings
from turnlab.formats.logs import validation
from turnlab.formats.logs.records import NAN, Record, Session, items, mapping, unquoted
from turnlab.formats.logs.setting import LoggedSetting, of_call

RUNTIME = "deepgram-flux"
_EVENTS = ("StartOfTurn", "Update", "EagerEndOfTurn", "TurnResumed", "EndOfTurn")
_THRESHOLDS = ("eot_threshold", "eot_timeout_ms")


def is_message(record: Record) -> bool:
    return record.data.get("type") in ("TurnInfo", "ConfigureSuccess")


def read(session: Session) -> None:
    """Take each ``EndOfTurn`` as a commit, and the confidences within turns as probabilities."""
    messages = list(filter(is_message, session.records))
    turn_infos = [message for message in messages if message.data["type"] == "TurnInfo"]
    if not turn_infos:
        return
    session.runtime, session.recording_start = RUNTIME, 0.0
    session.findings.append(findings.flux_times_count_audio())
    if len({str(message.data["request_id"]) for message in turn_infos if "request_id" in message.data}) > 1:
        session.recording_start = NAN
        session.findings.append(findings.several_flux_connections(session.name))

    timed = [(validation.audio_time(session, message, "audio_window_end"), message) for message in turn_infos]
    served, last = _settings(messages)
    session.setting, in_force = of_call(served, last), iter(served)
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
            _end_of_turn(session, message, time, next(in_force))


def _end_of_turn(session: Session, message: Record, time: float, setting: LoggedSetting | None) -> None:
    """The audio window includes the silence around a turn, so only its words can say when it was spoken."""
    start = end = NAN
    if words := items(message.data.get("words")):
        start = session.number(message.inner(message.row, words[0]), "start")
        end = session.number(message.inner(message.row, words[-1]), "end")
    session.say(
        message, "caller", session.number(message, "audio_window_start"), message.data.get("transcript")
    )
    validation.add_edge(session, "start", start)
    validation.add_edge(session, "end", end)
    commit = validation.add_commit(session, end if isnan(time) else time, time, start, end)
    commit["cause"], commit["setting"] = message.data.get("trigger"), setting and str(setting)
    if checks.is_number(confidence := unquoted(message.data.get("end_of_turn_confidence"))):
        commit["score"] = confidence


def _settings(messages: list[Record]) -> tuple[list[LoggedSetting | None], LoggedSetting | None]:
    """The setting in force at each ``EndOfTurn``, and the last. Only ``ConfigureSuccess`` states one."""
    thresholds: dict[str, Any] = {}
    served, setting = [], None
    for message in messages:
        stated = {name: unquoted(value) for name, value in mapping(message.data.get("thresholds")).items()}
        thresholds |= {name: stated[name] for name in _THRESHOLDS if checks.is_number(stated.get(name))}
        if thresholds:
            values = tuple(sorted(thresholds.items()))
            options = "Deepgram Flux with " + " and ".join(f"{name} {value:g}" for name, value in values)
            setting = LoggedSetting(detector="Deepgram Flux", options=options, values=values)
        if message.data["type"] == "TurnInfo" and message.data.get("event") == "EndOfTurn":
            served.append(setting)
    return served, setting
