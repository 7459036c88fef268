"""The JSON objects in log files, each with the place it came from."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from turnlab._base import checks
from turnlab._base.findings import Finding
from turnlab._base.findings import log_readers as findings
from turnlab.formats.logs.setting import LoggedSetting
from turnlab.formats.source import Source, as_text
from turnlab.formats.turn_texts import Line

NAN = float("nan")
#: A Unix time beyond this is in milliseconds: in seconds it would lie after the year 5000.
LATEST_SECOND = 1e11
#: Why the agent left a call before its end.
TRANSFERRED, CLOSED = "transferred to a person", "the agent's session closed"
#: Some loggers write numbers in quotes.
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")


class Record(NamedTuple):
    """One JSON object of a log."""

    file: str
    #: The line, or the place inside a JSON document.
    row: str
    data: dict[str, Any]

    def inner(self, row: str, data: Any) -> "Record":
        """An object nested in this one. Anything that is no object gives an empty record."""
        return Record(self.file, row, mapping(data))


@dataclass
class Session:
    """What the logs say about one call, on the logs' own clock."""

    name: str
    records: list[Record] = field(default_factory=list)
    #: The names that its records give the call, such as those of its room and its recording.
    aliases: list[str] = field(default_factory=list)
    #: The files that are about this call and no other.
    own_files: list[Path] = field(default_factory=list)
    #: The runtime whose turn records were found. Probabilities alone leave it empty.
    runtime: str = ""
    recording_start: float = NAN
    sdk_version: str | None = None
    setting: LoggedSetting | None = None
    #: Whether an export served the call with its long wait, and not with the setting.
    long_wait: bool = False
    #: How long the caller must speak to interrupt, where a LiveKit report says.
    min_interruption_duration: float = NAN
    #: Whether the agent prepares its reply during the wait, where a LiveKit report says.
    preemptive: bool | None = None
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    #: The files in which a reader looked up a number, and so knew a record.
    files: set[str] = field(default_factory=set)
    #: What was said, and the file that has it: as messages show it, and as the survey of a folder reached it.
    lines: list[Line] = field(default_factory=list)
    text_file: str = ""
    text_path: Path | None = None
    #: A pseudonym of the caller's phone number.
    caller_id: str | None = None
    #: Whether a machine took the call.
    voicemail: bool = False
    #: When the agent went on with a sentence after a false interruption.
    resumed: list[float] = field(default_factory=list)
    #: When the agent left the call, and why.
    ended: float = math.inf
    end_reason: str = ""
    #: Whether a reader knew the log and refused it as damaged.
    refused: bool = False

    @property
    def times_turns(self) -> bool:
        """Whether it has more than text."""
        return bool(self.runtime or self.rows or self.refused)

    def say(self, record: Record, party: str, time: float, text: Any) -> None:
        """The "caller" or the "agent" said ``text``, at about ``time``."""
        if isinstance(text, str) and text.strip():
            self.lines.append(Line(party, time, as_text(text)))
            self.text_file = self.text_file or record.file
            self.files.add(record.file)

    def end(self, time: float, reason: str) -> None:
        """Nothing from ``time`` on is the agent's doing. Of several such moments the first counts."""
        if time < self.ended:
            self.ended, self.end_reason = time, reason

    def add(self, table: str, **row: Any) -> dict[str, Any]:
        """Add a row to one of the tables of ``Logs``. It is returned, so that a reader can fill it later."""
        row = {"call_id": self.name, **row}
        self.rows.setdefault(table, []).append(row)
        return row

    def reject(self, record: Record, problem: str, value: object) -> float:
        """List an impossible value. Returns NaN, which takes its place."""
        self.add("impossible", file=record.file, row=record.row, problem=problem, value=f"{value!s:.60}")
        return NAN

    def number(self, record: Record, key: str, *, required: bool = False) -> float:
        """A field as a number. It is NaN if it is absent, which is listed as impossible if ``required``."""
        self.files.add(record.file)
        value = unquoted(record.data.get(key))
        if value is None:
            return self.reject(record, f"{key} is missing", "") if required else NAN
        if not checks.is_number(value):
            return self.reject(record, f"{key} is not a number", value)
        return float(value)

    def moment(self, record: Record, key: str, *, required: bool = False) -> float:
        """A time in seconds, written as a number or as an ISO date with its time zone."""
        self.files.add(record.file)
        if isinstance(text := record.data.get(key), str) and not _NUMBER.fullmatch(text):
            return seconds_of(text) or self.reject(record, f"{key} is not a date with a time zone", text)
        time = self.number(record, key, required=required)
        return self.reject(record, f"{key} looks like milliseconds", time) if time > LATEST_SECOND else time


def seconds_of(date: str) -> float | None:
    """Unix seconds. A date without a time zone is no one moment, and gives None like any other text.

    >>> seconds_of("2026-01-01T01:00:00.5+01:00"), seconds_of("2026-01-01 01:00")
    (1767225600.5, None)
    """
    try:
        moment = datetime.fromisoformat(date)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None


def unquoted(value: Any) -> Any:
    """A number in quotes as a number, and anything else as it is."""
    return float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value


def mapping(value: Any) -> dict[str, Any]:
    """``value`` if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """``value`` if it is a JSON list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def read_records(path: Path, shown: str, leftovers: Session) -> Iterator[Record]:
    """One JSON document, or an object a line after whatever prefix a logger gave it."""
    source = Source(path)
    with source.reading("a log"):
        first = next(source.filled_lines(), (0, ""))[1].strip()
        if first == "{" or (first.startswith("[") and first[1:].lstrip()[:1] in ("", "{", "]")):
            document = source.json if isinstance(source.json, list) else [source.json]
            yield from (Record(shown, f"item {n}", mapping(data)) for n, data in enumerate(document, 1))
            return
        skipped = 0
        for number, line in source.filled_lines():
            prefix, brace, rest = line.partition("{")
            record = Record(shown, f"line {number}", {})
            try:
                yield record.inner(record.row, json.JSONDecoder().raw_decode(brace + rest)[0])
            except ValueError:
                if brace and (not prefix.strip() or rest.startswith('"')):
                    leftovers.reject(record, "the line is cut short or is not JSON", "")
                else:
                    skipped += 1
    if skipped:
        leftovers.findings.append(findings.lines_without_json(shown, skipped))
