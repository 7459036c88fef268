"""OpenAI Realtime: speech events, on the clock of the audio that was sent."""

from math import isnan
from typing import Any

from turnlab._base import checks
from turnlab.endpointing.policy import Policy
from turnlab.production import validation
from turnlab.production.records import NAN, Record, Session, mapping
from turnlab.production.setting import LoggedSetting

_DEFAULTS = {"prefix_padding_ms": 300, "silence_duration_ms": 500}


def read(session: Session) -> None:
    """Take each ``speech_stopped`` as a commit, under the settings of the session event before it."""
    detection: dict[str, Any] = {}
    starts: dict[str, float] = {}
    for line in session.records:
        record = line.inner(line.row, mapping(line.data.get("event")) or line.data)
        kind, item = record.data.get("type"), str(record.data.get("item_id"))
        if kind in ("session.created", "session.updated", "session.update"):
            settings = mapping(record.data.get("session"))
            settings = mapping(mapping(settings.get("audio")).get("input")) or settings
            detection = mapping(settings.get("turn_detection")) or detection
            session.setting = _logged_setting(detection)
        elif kind == "input_audio_buffer.speech_started":
            padded = _seconds(session, record, "audio_start_ms")
            starts[item] = padded + _option(session, detection, "prefix_padding_ms")
            validation.add_edge(session, "start", starts[item])
        elif kind == "input_audio_buffer.speech_stopped":
            _stopped(session, record, detection, starts.pop(item, NAN))
        else:
            continue
        session.runtime = "openai"


def _seconds(session: Session, record: Record, key: str) -> float:
    return validation.audio_time(session, record, key) / 1000


def _logged_setting(detection: dict[str, Any]) -> LoggedSetting | None:
    if detection.get("type") == "semantic_vad":
        options = f"OpenAI's semantic_vad with eagerness {detection.get('eagerness') or 'auto'}"
        return LoggedSetting(detector="OpenAI's semantic_vad", options=options)
    silence: Any = detection.get("silence_duration_ms")
    if not checks.is_number(silence) or silence < 0:
        return None
    return LoggedSetting(Policy(None, silence / 1000, silence / 1000), "silence")


def _option(session: Session, detection: dict[str, Any], key: str) -> float:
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
        end = commit - _option(session, detection, "silence_duration_ms")
    validation.add_edge(session, "end", end)
    validation.add_commit(session, start if isnan(commit) else commit, commit, start, end)
