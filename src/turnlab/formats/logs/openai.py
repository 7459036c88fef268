"""OpenAI Realtime: speech events, on the clock of the audio that was sent."""

from math import isnan
from typing import Any

from turnlab._base import checks
from turnlab._base.findings import log_readers as findings
from turnlab.core.policies import Policy
from turnlab.formats.logs import validation
from turnlab.formats.logs.records import NAN, Record, Session, mapping, unquoted
from turnlab.formats.logs.setting import LoggedSetting, of_call

_EVENTS = ("session.", "input_audio_buffer.", "conversation.item.", "response.")
_REPLY_TEXTS = ("response.output_audio_transcript.done", "response.audio_transcript.done")
_DEFAULTS = {"prefix_padding_ms": 300, "silence_duration_ms": 500}
#: The options of ``turn_detection`` that move the end of a turn, for each of its types.
_OPTIONS = {
    "server_vad": ("threshold", "prefix_padding_ms", "silence_duration_ms", "interrupt_response"),
    "semantic_vad": ("eagerness", "interrupt_response"),
}


def is_event(record: Record) -> bool:
    return str(record.data.get("type")).startswith(_EVENTS)


def is_noise(record: Record) -> bool:
    """Whether an event carries a piece of audio or text, as most do, or has the ``call_id`` of a tool."""
    kind = str(record.data.get("type"))
    return kind.endswith((".delta", ".append")) or kind.startswith(("response.function_call", "response.mcp"))


def read(session: Session) -> None:
    """Take each ``speech_stopped`` as a commit, under the settings of the session event before it.

    Text has no time of its own. The caller's is dated by their speech, and a reply by the commit before it.
    """
    detection: dict[str, Any] = {}
    starts: dict[str, float] = {}
    began: dict[str, float] = {}
    served, stopped = [], 0.0
    for record in session.records:
        kind, item = record.data.get("type"), str(record.data.get("item_id"))
        if kind in ("session.created", "session.updated", "session.update"):
            session.files.add(record.file)
            detection = _updated(detection, mapping(record.data.get("session")))
        elif kind == "input_audio_buffer.speech_started":
            padded = _seconds(session, record, "audio_start_ms")
            began[item] = padded
            starts[item] = padded + _option(session, detection, "prefix_padding_ms")
            validation.add_edge(session, "start", starts[item])
        elif kind == "input_audio_buffer.speech_stopped":
            commit = _stopped(session, record, detection, starts.pop(item, NAN))
            served.append(_logged_setting(detection))
            commit["setting"] = served[-1] and str(served[-1])
            stopped = stopped if isnan(commit["commit"]) else commit["commit"]
        else:
            if kind == "conversation.item.input_audio_transcription.completed":
                session.say(record, "caller", began.get(item, stopped), record.data.get("transcript"))
            elif kind in _REPLY_TEXTS:
                session.say(record, "agent", stopped, record.data.get("transcript"))
            continue
        session.runtime = "openai"
    if session.runtime == "openai":
        session.setting = of_call(served, _logged_setting(detection))


def _updated(detection: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """An update may name only the options that change."""
    settings = mapping(mapping(settings.get("audio")).get("input")) or settings
    new = {name: unquoted(value) for name, value in mapping(settings.get("turn_detection")).items()}
    if "type" in new and new["type"] != detection.get("type"):
        return new
    return detection | new


def _seconds(session: Session, record: Record, key: str) -> float:
    return validation.audio_time(session, record, key) / 1000


def _logged_setting(detection: dict[str, Any]) -> LoggedSetting | None:
    kind = "semantic_vad" if detection.get("type") == "semantic_vad" else "server_vad"
    given = [name for name in _OPTIONS[kind] if isinstance(detection.get(name), str | int | float)]
    values = (("type", kind), *((name, detection[name]) for name in given))
    if kind == "semantic_vad":
        options = f"OpenAI's semantic_vad with eagerness {detection.get('eagerness') or 'auto'}"
        return LoggedSetting(detector="OpenAI's semantic_vad", options=options, values=values)
    silence: Any = detection.get("silence_duration_ms")
    if not checks.is_number(silence) or silence < 0:
        return None
    return LoggedSetting(Policy(None, silence / 1000, silence / 1000), "silence", values=values)


def _option(session: Session, detection: dict[str, Any], key: str) -> float:
    if not checks.is_number(detection.get(key)):
        session.findings.append(findings.openai_default_assumed(key, _DEFAULTS[key]))
        return _DEFAULTS[key] / 1000
    return float(detection[key]) / 1000


def _stopped(session: Session, record: Record, detection: dict[str, Any], start: float) -> dict[str, Any]:
    """``audio_end_ms`` includes the silence that was waited for, so it is the commit."""
    session.findings.append(findings.openai_times_count_audio())
    commit, end = _seconds(session, record, "audio_end_ms"), NAN
    if not validation.in_order(session, record, start, commit):
        commit = NAN
    if detection.get("type") == "semantic_vad":
        session.findings.append(findings.semantic_vad_commit_assumed())
    else:
        end = commit - _option(session, detection, "silence_duration_ms")
    validation.add_edge(session, "end", end)
    return validation.add_commit(session, start if isnan(commit) else commit, commit, start, end)
