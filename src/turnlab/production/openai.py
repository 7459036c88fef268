"""OpenAI Realtime: speech events, on the clock of the audio that was sent."""

from math import isnan
from typing import Any

from turnlab._base import checks
from turnlab.production import validation
from turnlab.production.records import NAN, Record, Session, mapping

_DEFAULTS = {"prefix_padding_ms": 300, "silence_duration_ms": 500}


def read(session: Session) -> None:
    detection: dict[str, Any] = {}
    starts: dict[str, float] = {}
    for line in session.records:
        record = line.inner(line.row, mapping(line.data.get("event")) or line.data)
        kind, item = record.data.get("type"), str(record.data.get("item_id"))
        if kind in ("session.created", "session.updated", "session.update"):
            settings = mapping(record.data.get("session"))
            settings = mapping(mapping(settings.get("audio")).get("input")) or settings
            detection = mapping(settings.get("turn_detection")) or detection
        elif kind == "input_audio_buffer.speech_started":
            padded = _seconds(session, record, "audio_start_ms")
            starts[item] = padded + _setting(session, detection, "prefix_padding_ms")
            validation.add_edge(session, "start", starts[item])
        elif kind == "input_audio_buffer.speech_stopped":
            _stopped(session, record, detection, starts.pop(item, NAN))
        else:
            continue
        session.runtime = "openai"


def _seconds(session: Session, record: Record, key: str) -> float:
    value = session.number(record, key, required=True)
    return session.reject(record, f"{key} is negative", value) if value < 0 else value / 1000


def _setting(session: Session, detection: dict[str, Any], key: str) -> float:
    if not checks.is_number(detection.get(key)):
        session.notes.append(f"No session event gives {key}, so OpenAI's {_DEFAULTS[key]} ms was assumed.")
        return _DEFAULTS[key] / 1000
    return float(detection[key]) / 1000


def _stopped(session: Session, record: Record, detection: dict[str, Any], start: float) -> None:
    """``audio_end_ms`` includes the silence that was waited for, so it is the commit."""
    session.notes.append("OpenAI's times count audio, so they leave out the network and the server's delay.")
    commit, end = _seconds(session, record, "audio_end_ms"), NAN
    if not validation.in_order(session, record, start, commit):
        commit = NAN
    if detection.get("type") == "semantic_vad":
        session.notes.append("Under semantic_vad, audio_end_ms is taken as the commit. That is unconfirmed.")
    else:
        end = commit - _setting(session, detection, "silence_duration_ms")
    validation.add_edge(session, "end", end)
    validation.add_commit(session, start if isnan(commit) else commit, commit, start, end)
