"""Who said what, and roughly when: transcripts whose lines have one time, or none.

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
from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES
from turnlab.formats.header import Columns
from turnlab.formats.named_tables import SEGMENT_COLUMNS, START_TITLES
from turnlab.formats.source import PathLike, Source, as_text
from turnlab.formats.table import has_columns, open_table
from turnlab.formats.times import clock_seconds
from turnlab.formats.vapi import UNSPOKEN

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
_UNTIMED_LINE = re.compile(
    rf"(?:\[{_NAME}\]:?|{_NAME.replace('speaker', 'name')}\s*[:：])(?:\s+|$)(?P<text>.*)"
)
#: Where these stand in the place of a speaker, the file is a program's console log.
_LOG_LEVELS = frozenset(["trace", "debug", "info", "success", "warn", "warning", "error", "critical"])
#: Markdown's bold and bullets, an icon before a line, and a terminal's colours.
_STYLING = re.compile(r"^\s*(?:[-*>•]|[^\w\x00-\x7f])+\s+|\*\*|\x1b\[[\d;]*m")
#: Such as [inaudible], [confidence: 0.9] or a speech synthesiser's <break time="1s"/>.
_REMARK = re.compile(r"\[[^\[\]]*\]|</?[a-zA-Z][^<>]*>")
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
    """The turns of a plain transcript, a table or a JSON list, or None if the file has none.

    Raises:
        TurnlabError: If the file cannot be read, or is a program's console log.
    """
    source = Source(path)
    suffix = source.path.suffix.lower()
    with source.reading("a transcript"):
        if suffix in (".txt", ".log", ".md"):
            lines = _plain(source)
        else:
            lines = _listed(source.json, time_unit) if suffix == ".json" else _table(source, time_unit)
    lines = spoken(lines)
    return TurnTexts(lines, False, source.notes) if lines else None


def spoken(lines: list[Line]) -> list[Line]:
    """The lines that have words, without remarks such as [inaudible]."""
    lines = [line._replace(text=" ".join(_REMARK.sub(" ", line.text).split())) for line in lines]
    return [line for line in lines if line.text]


def _plain(source: Source) -> list[Line]:
    """Text on the rows just below a speaker's is more of it. The rows above the first are a title."""
    rows = [(row, _STYLING.sub("", text).strip()) for row, text in source.filled_lines()]
    timed = {row: line for row, text in rows if (line := _timed_line(text))}
    untimed = {row: line for row, text in rows if row not in timed and (line := _untimed_line(text))}
    # A title or a remark has the form of a line, but only a speaker comes again and again.
    turns = Counter(line.speaker.casefold() for line in untimed.values())
    speakers = {name for name, count in turns.items() if count > 1} | CALLER_NAMES | AGENT_NAMES
    untimed = {row: line for row, line in untimed.items() if line.speaker.casefold() in speakers}
    opening = timed if 2 * len(timed) >= len(untimed) else untimed
    logged = [
        line for line in opening.values() if not _LOG_LEVELS.isdisjoint(line.speaker.casefold().split())
    ]
    if 2 * len(logged) > len(opening):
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
    if source.path.suffix.lower() in (".jsonl", ".ndjson"):
        return _listed([json.loads(row) for _, row in source.filled_lines()], time_unit)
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
