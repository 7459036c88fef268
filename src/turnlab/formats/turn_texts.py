"""Who said what, and roughly when: transcripts with one time on each line, and the texts in an agent's log.

These cannot time a pause, so they are of use only beside the two channels of a recording.
"""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from turnlab._base.wording import counted
from turnlab.formats.header import Columns
from turnlab.formats.named_tables import SEGMENT_COLUMNS, START_TITLES
from turnlab.formats.source import PathLike, Source, as_text
from turnlab.formats.table import has_columns, open_table
from turnlab.formats.times import clock_seconds
from turnlab.formats.vapi import UNSPOKEN

LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log")
_OTLP = {"resourceSpans", "resourceLogs", "resourceMetrics"}
_CLOCK = r"\d+(?::[0-5]\d){1,2}(?:[.,]\d+)?"
_STAMP = rf"(?:\d{{4}}-\d\d-\d\d[T ])?(?P<time>{_CLOCK}|\d+(?:[.,]\d+)?(?=\s*(?:s\b|[\])]|-)))(?:Z|\s*s\b)?"
_TIME = rf"[\[(]?\s*{_STAMP}(?:\s*[-–>]+\s*[\d:.,]+s?)?\s*[\])]?"
_NAME = r"(?P<speaker>[^\W\d][\w .'()/-]{0,39}?)"
_LINES = tuple(
    re.compile(pattern)
    for pattern in (
        rf"{_TIME}[\s|:–-]*\[{_NAME}\]:?\s*(?P<text>.*)",
        rf"{_TIME}[\s|:–-]*{_NAME}(?:\s*[:：](?!\d\d\b)|\s\s|\t|\s[|–-]\s|$)\s*(?P<text>.*)",
        rf"{_NAME}[:\s]*(?=[\[(]){_TIME}[\s:–-]*(?P<text>.*)",
        rf"{_NAME}\s+(?={_CLOCK}){_TIME}(?::\s+|\s*$)(?P<text>.*)",
    )
)
_UNTIMED_LINE = re.compile(rf"(?:\[{_NAME}\]:?|{_NAME.replace('speaker', 'name')}\s*[:：])\s+(?P<text>.*)")
#: Where these stand in the place of a speaker, the file is a program's console log.
_LOG_LEVELS = frozenset(["trace", "debug", "info", "success", "warn", "warning", "error", "critical"])
#: Markdown's bold, and a terminal's colours.
_STYLING = re.compile(r"\*\*|\x1b\[[\d;]*m")
#: Such as [inaudible] or [confidence: 0.9].
_REMARK = re.compile(r"\[[^\[\]]*\]")
_TABLE = Columns(
    layouts=[["start", "speaker", "text"], ["speaker", "text"]],
    numeric=["start"],
    aliases={
        "start": (
            *START_TITLES,
            "time",
            "timestamp",
            "at",
            "offset",
            "seconds_from_start",
            "time_in_call",
            "t",
            "ts",
            "elapsed",
            "created_at",
        ),
        "speaker": SEGMENT_COLUMNS.aliases["speaker"],
        "text": (*SEGMENT_COLUMNS.aliases["text"], "message"),
    },
    blank_allowed=["text"],
)
_LOGGED_ROLES = {"user": "caller", "assistant": "agent"}


class Line(NamedTuple):
    speaker: str
    #: Seconds, on a clock that may start before or after the recording's. NaN if the file gives none.
    time: float
    text: str


@dataclass(frozen=True)
class TurnTexts:
    lines: list[Line]
    #: They are from the agent's own log, whose "caller" and "agent" are surely that.
    logged: bool
    notes: list[str]


def read(path: PathLike, time_unit: str | None = None) -> TurnTexts | None:
    """The turns of a plain transcript or a log, or None if the file is neither. A log may hold no text.

    Raises:
        TurnlabError: If it is one, and cannot be read.
    """
    source = Source(path)
    suffix = source.path.suffix.lower()
    lines: list[Line] | None = None
    with source.reading("a transcript"):
        if suffix in LOG_SUFFIXES:
            records = _records(source, whole=suffix == ".json")
            is_otlp = any(record.keys() & _OTLP for record in records)
            lines = _traced(records) if is_otlp else _livekit(records) or _streamed(records)
        logged = lines is not None
        if lines is None:
            if suffix in (".txt", ".log", ".md"):
                lines = _plain(source)
            else:
                lines = _listed(source.json, time_unit) if suffix == ".json" else _table(source, time_unit)
    spoken = [line._replace(text=" ".join(_REMARK.sub(" ", line.text).split())) for line in lines]
    spoken = [line for line in spoken if line.text]
    return TurnTexts(spoken, logged, source.notes) if spoken or logged else None


def _plain(source: Source) -> list[Line]:
    """Text on the rows just below a speaker's is more of it. The rows above the first are a title."""
    rows = [(row, _STYLING.sub("", text).strip()) for row, text in source.filled_lines()]
    timed = {row: line for row, text in rows if (line := _timed_line(text))}
    untimed = {row: line for row, text in rows if row not in timed and (line := _untimed_line(text))}
    # A title or a remark has the form of a line, but only a speaker comes again and again.
    turns = Counter(line.speaker.casefold() for line in untimed.values())
    untimed = {row: line for row, line in untimed.items() if turns[line.speaker.casefold()] > 1}
    opening = timed if 2 * len(timed) >= len(untimed) else untimed
    if 2 * sum(line.speaker.casefold() in _LOG_LEVELS for line in opening.values()) > len(opening):
        raise source.error("it is a program's console log, and not a transcript.")

    lines: list[Line] = []
    skipped, last_row = 0, None
    for row, text in rows:
        if row in opening:
            lines.append(opening[row])
            last_row = row
        elif lines and any(map(str.isalnum, text)):
            goes_on = last_row == row - 1 or not lines[-1].text
            if goes_on and not re.match(rf"[\[(]?{_CLOCK}[\])]", text):
                lines[-1] = lines[-1]._replace(text=f"{lines[-1].text} {as_text(text)}")
                last_row = row
            else:
                skipped += 1
    if skipped:
        source.note(f"Skipped {counted(skipped, 'row')} with no time and speaker.")
    return lines if len(lines) > 1 else []


def _timed_line(text: str) -> Line | None:
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _LINES)), None)
    return found and Line(as_text(found["speaker"]), clock_seconds(found["time"]), as_text(found["text"]))


def _untimed_line(text: str) -> Line | None:
    found = _UNTIMED_LINE.fullmatch(text)
    return found and Line(as_text(found["speaker"] or found["name"]), math.nan, as_text(found["text"]))


def _table(source: Source, time_unit: str | None) -> list[Line]:
    if not has_columns(source.path, _TABLE):
        return []
    if source.path.suffix.lower() in LOG_SUFFIXES:
        return _listed(_records(source, whole=False), time_unit)
    table, _ = open_table(source, _TABLE, time_unit=time_unit)
    rows = table.reindex(columns=["speaker", "start"]).assign(text=table["text"].fillna(""))
    return [Line(*row) for row in rows.itertuples(index=False)]


def _listed(data: Any, time_unit: str | None) -> list[Line]:
    """From a JSON list of turns, or from the longest such list in an object."""
    if isinstance(data, dict):
        return max((_listed(value, time_unit) for value in data.values()), key=len, default=[])
    lines = []
    for turn in data if isinstance(data, list) else []:
        keys = list(turn) if isinstance(turn, dict) else []
        cells = {column: (turn[keys[at]], unit) for at, (column, unit) in _TABLE.locate(keys).items()}
        speaker, text, (time, unit) = (
            cells.get("speaker", (None,))[0],
            cells.get("text", (None,))[0],
            cells.get("start", (None, None)),
        )
        if speaker is not None and isinstance(text, str) and as_text(speaker).casefold() not in UNSPOKEN:
            lines.append(Line(as_text(speaker), _seconds(time, unit or time_unit), as_text(text)))
    return lines


def _seconds(time: Any, unit: str | None) -> float:
    """A number, a clock's reading or a date as seconds. Anything else is NaN."""
    if re.fullmatch(r"\d+(\.\d+)?", text := as_text(time)):
        return float(text) / 1000 if unit == "ms" or float(text) > 1e11 else float(text)
    if re.fullmatch(_CLOCK, text):
        return clock_seconds(text)
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        return math.nan


def object_in(row: str) -> Any:
    """The JSON object on a row of a log, after whatever prefix a logger gave it.

    Raises:
        ValueError: If there is none.
    """
    _, brace, rest = row.partition("{")
    return json.JSONDecoder().raw_decode(brace + rest)[0]


def _records(source: Source, *, whole: bool) -> list[dict[str, Any]]:
    if whole:
        values = source.json if isinstance(source.json, list) else [source.json]
    else:
        values, broken = [], 0
        for _, row in source.filled_lines():
            try:
                values.append(object_in(row))
            except ValueError:
                broken += '{"' in row  # Any other row is the logger's own.
        if broken:
            source.note(f"Skipped {counted(broken, 'row')} of broken JSON.")
    return [value for value in values if isinstance(value, dict)]


def _livekit(records: list[dict[str, Any]]) -> list[Line]:
    """The messages of a session report, or of a download's chat history."""
    if len(records) != 1:
        return []
    report = records[0]
    history = report.get("chat_history", report)
    items = history.get("items") if isinstance(history, dict) else None
    lines = []
    for item in items if isinstance(items, list) else []:
        if isinstance(item, dict) and item.get("role") in _LOGGED_ROLES:
            started = (item.get("metrics") or {}).get("started_speaking_at") or item.get("created_at")
            content = item.get("content") or []
            parts = [content] if isinstance(content, str) else content
            text = " ".join(part for part in parts if isinstance(part, str))
            if started is not None:
                lines.append(Line(_LOGGED_ROLES[item["role"]], _epoch_seconds(started), text))
    if not lines:
        return []
    began = _epoch_seconds(report.get("audio_recording_started_at") or min(line.time for line in lines))
    return [line._replace(time=line.time - began) for line in lines]


def _traced(records: list[dict[str, Any]]) -> list[Line]:
    """The caller's turns in the OTLP traces of a LiveKit session's download."""
    spans = [
        span
        for record in records
        for resource in record.get("resourceSpans", [])
        for scope in resource.get("scopeSpans", [])
        for span in scope.get("spans", [])
    ]
    began = min((int(span["startTimeUnixNano"]) for span in spans), default=0)
    lines = [
        Line("caller", (int(span["startTimeUnixNano"]) - began) / 1e9, pair["value"].get("stringValue", ""))
        for span in spans
        if span.get("name") == "user_turn"
        for pair in span.get("attributes", [])
        if pair["key"] in ("lk.user_transcript", "lk.pii.user_transcript")
    ]
    return sorted(lines, key=lambda line: line.time)


def _epoch_seconds(time: float) -> float:
    """LiveKit's Node SDK writes some times in milliseconds."""
    return time / 1000 if time > 1e11 else time


def _number(value: Any, otherwise: float) -> float:
    """Some loggers write numbers in quotes. A rough time that is lost need not cost the turn its text."""
    return float(value) if re.fullmatch(r"\d+(\.\d+)?", str(value)) else otherwise


def _is_event(value: Any) -> bool:
    kinds = ("input_audio_buffer.", "conversation.item.", "response.", "TurnInfo")
    return isinstance(value, dict) and str(value.get("type")).startswith(kinds)


def _streamed(records: list[dict[str, Any]]) -> list[Line] | None:
    """From OpenAI Realtime's events or Deepgram Flux's, and None from anything else.

    A reply is timed by the end of the turn before it.
    """
    lines, starts, stopped = [], {}, 0.0
    for record in records:
        # A logger may keep the event under a key of its own.
        event = next(filter(_is_event, (*record.values(), record)), {})
        kind, text = str(event.get("type")), as_text(event.get("transcript"))
        if kind == "input_audio_buffer.speech_started":
            starts[event.get("item_id")] = _number(event.get("audio_start_ms"), 1000 * stopped) / 1000
        elif kind == "input_audio_buffer.speech_stopped":
            stopped = _number(event.get("audio_end_ms"), 1000 * stopped) / 1000
        elif kind == "conversation.item.input_audio_transcription.completed":
            lines.append(Line("caller", starts.get(event.get("item_id"), stopped), text))
        elif kind in ("response.output_audio_transcript.done", "response.audio_transcript.done"):
            lines.append(Line("agent", stopped, text))
        elif kind == "TurnInfo" and event.get("event") == "EndOfTurn":
            lines.append(Line("caller", _number(event.get("audio_window_start"), 0), text))
    return sorted(lines, key=lambda line: line.time) if lines or starts else None
