"""Which call each record of a log is about."""

from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath

from turnlab.formats import vapi
from turnlab.formats.source import as_text
from turnlab.production.log_files import LogFile, tails
from turnlab.production.readers import decisions, deepgram, livekit
from turnlab.production.records import Record, Session


def sessions_of(files: Mapping[LogFile, list[Record]]) -> list[Session]:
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
                grouped[name, kind] = Session(name, aliases=_aliases(name, file))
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


def _aliases(name: str, file: LogFile) -> list[str]:
    """The names under which a corpus may know the call, the most telling first."""
    parts = name.split("/")[::-1]
    if name == file.call:
        return [*tails(file.path.with_suffix("")), *tails(file.place), name, *parts, file.path.parent.name]
    return [name, *parts, *(tails(file.place) if file.in_calls_folder else [])]


def _job(record: Record) -> str:
    """What tells the calls in one file apart."""
    return as_text(record.data.get("job_id") or (vapi.call_in(record.data) or {}).get("id"))


def _audio_timed_kind(record: Record) -> str:
    if decisions.is_line(record):
        return decisions.RUNTIME
    return deepgram.RUNTIME if deepgram.message_in(record) else ""
