"""From log files to a ``Session`` for each call."""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from turnlab._base.errors import TurnlabError
from turnlab.formats import vapi as vapi_json
from turnlab.formats.logs import (
    decisions,
    deepgram,
    livekit,
    livekit_download,
    livekit_node,
    openai,
    pipecat,
    platforms,
    vapi,
)
from turnlab.formats.logs.records import Record, Session, mapping, read_records
from turnlab.formats.source import as_text
from turnlab.formats.table import read_table

LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
#: A logger may put an event or a whole call below this many keys of its own.
_DEEPEST = 3
_READERS = (
    *(livekit.read, pipecat.read, openai.read, deepgram.read, vapi.read, decisions.read),
    *(platforms.read_elevenlabs, platforms.read_retell),
)


class LogFile(NamedTuple):
    """A file that may be a log."""

    path: Path
    #: Its name in messages.
    shown: str
    #: The call that its records are about, unless they name another.
    call: str


def records_in(file: LogFile, leftovers: Session) -> Iterator[Record]:
    """The records of a log, or of a table of probabilities. What is skipped is noted in ``leftovers``."""
    if file.path.suffix.lower() in _TABLE_SUFFIXES:
        columns = ["call_id", "time", "probability"]
        aliases = {"time": ["timestamp"], "probability": ["score"]}
        table = read_table(file.path, required=columns, numeric=columns[1:], aliases=aliases)
        for row, (call_id, time, probability) in zip(table.index, table[columns].to_numpy(), strict=True):
            line = {"message": "eot prediction", "timestamp": time, "probability": probability}
            yield Record(file.shown, f"row {row}", {"call_id": call_id, **line})
        return
    for written in read_records(file.path, file.shown, leftovers):
        for whole in _wrapped_in(written, _DEEPEST) or [written]:
            if not openai.is_noise(whole):
                for record in livekit_download.unpacked(whole):
                    yield record._replace(data=livekit_node.as_python(record.data))


def _wrapped_in(record: Record, depth: int) -> list[Record]:
    """The events and whole calls below a logger's own keys, each with the fields that stand around it."""
    found: list[Record] = []
    if depth == 0 or _is_whole_call(record):
        return found
    for key, value in record.data.items():
        is_list = isinstance(value, list)
        for number, data in enumerate(map(_as_object, value if is_list else [value])):
            if not data:
                continue
            inner = record.inner(f"{record.row}, {key}[{number}]" if is_list else record.row, data)
            is_known = openai.is_event(inner) or deepgram.is_message(inner) or _is_whole_call(inner)
            for each in _wrapped_in(inner, depth - 1) or ([inner] if is_known else []):
                around = {name: field for name, field in record.data.items() if name != key}
                found.append(each._replace(data=around | each.data))
    return found


def _is_whole_call(record: Record) -> bool:
    return bool(
        livekit.is_report(record) or vapi_json.call_in(record.data) or platforms.conversation_in(record)
    )


def _as_object(value: Any) -> dict[str, Any]:
    """A logger may keep a message as the text that it came in."""
    if isinstance(value, str) and value.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return mapping(value)


def read_sessions(files: Mapping[LogFile, list[Record]], *, strict: bool = True) -> list[Session]:
    """The calls of which these records tell something that a reader knows.

    Raises:
        TurnlabError: If a log is damaged. Unless ``strict``, its session is marked as refused instead.
    """
    sessions = _grouped(files)
    for session in sessions:
        for record in session.records:
            if "recording_started_at" in record.data:
                session.recording_start = session.moment(record, "recording_started_at")
        try:
            for reader in _READERS:
                reader(session)
        except TurnlabError:
            if strict:
                raise
            session.refused = True
            session.files |= {record.file for record in session.records}
    sessions = [session for session in sessions if session.times_turns or session.files]
    calls_in: dict[str, set[str]] = defaultdict(set)
    for session in sessions:
        for shown in session.files:
            calls_in[shown].add(session.aliases[0])
    paths = {file.shown: file.path for file in files}
    for session in sessions:
        session.own_files = [paths[shown] for shown in sorted(session.files) if len(calls_in[shown]) == 1]
    return sessions


def _grouped(files: Mapping[LogFile, list[Record]]) -> list[Session]:
    """Group records by call: the one that they name, or else their file's.

    Flux messages and an export's decisions count seconds of audio, so they never share a session with
    records that count Unix time. Where a call has both, the former's name ends in their kind.
    """
    jobs = _calls_of_jobs(files)
    grouped: dict[tuple[str, str], Session] = {}
    for file, records in files.items():
        several_jobs = len({_job(record) for record in records} - {""}) > 1
        for record in records:
            kind, job = _audio_timed_kind(record), _job(record)
            name = as_text(record.data.get("call" if kind == decisions.RUNTIME else "call_id"))
            name = name or jobs.get(job) or (job if several_jobs and job else file.call)
            if (name, kind) not in grouped:
                grouped[name, kind] = Session(name, aliases=[name])
            grouped[name, kind].records.append(record)
    kinds = Counter(name for name, _ in grouped)
    for (name, kind), session in grouped.items():
        if kind and kinds[name] > 1:
            session.name = f"{name} ({kind})"
    return list(grouped.values())


def _calls_of_jobs(files: Mapping[LogFile, list[Record]]) -> dict[str, str]:
    """A LiveKit job is the call of its report's file, unless that file holds other reports."""
    homes = {}
    for file, records in files.items():
        reports = [record for record in records if livekit.is_report(record)]
        if len(reports) == 1 and _job(reports[0]):
            homes[_job(reports[0])] = file
    jobs_of_call = Counter(file.call for file in homes.values())
    return {
        job: file.call if jobs_of_call[file.call] == 1 else str(PurePosixPath(file.shown).with_suffix(""))
        for job, file in homes.items()
    }


def _job(record: Record) -> str:
    """What tells the calls in one file apart."""
    return as_text(
        record.data.get("job_id")
        or (vapi_json.call_in(record.data) or {}).get("id")
        or platforms.conversation_in(record).get("conversation_id")
    )


def _audio_timed_kind(record: Record) -> str:
    if decisions.is_line(record):
        return decisions.RUNTIME
    return deepgram.RUNTIME if deepgram.is_message(record) else ""
