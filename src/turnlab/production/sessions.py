"""Which call each record of a log is about."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from turnlab.formats.source import as_text
from turnlab.production.readers import decisions, deepgram, livekit
from turnlab.production.records import Record, Session

#: Events that carry audio or text by the piece. They are most of a raw Realtime log, and are not kept.
_STREAMED = (".delta", ".append")


def sessions_of(records: Iterable[Record]) -> list[Session]:
    """Group records by call. A report's job is named after its file, unless that holds other reports.

    Flux messages and an export's decisions count seconds of audio, so they never share a session with
    records that count Unix time. Where a call has both, the former's name ends in their kind.
    """
    by_file: dict[str, list[Record]] = {}
    for record in records:
        if not str(record.data.get("type")).endswith(_STREAMED):
            by_file.setdefault(record.file, []).append(record)
    jobs, session_folders = {}, {}
    for file, found in by_file.items():
        reports = [record for record in found if livekit.is_report(record)]
        if len(reports) == 1:
            jobs[as_text(reports[0].data["job_id"])] = _stem(file)
            if PurePosixPath(file).name == livekit.REPORT_FILE:
                session_folders[PurePosixPath(file).parent] = _stem(file)

    grouped: dict[tuple[str, str], list[Record]] = {}
    for file, found in by_file.items():
        several_jobs = len({as_text(record.data.get("job_id")) for record in found} - {""}) > 1
        by_default = session_folders.get(PurePosixPath(file).parent, _stem(file))
        for record in found:
            kind, job = _audio_timed_kind(record), as_text(record.data.get("job_id"))
            name = as_text(record.data.get("call" if kind == decisions.RUNTIME else "call_id")) or jobs.get(
                job
            )
            if not name:
                name = job if several_jobs and job else by_default
            grouped.setdefault((name, kind), []).append(record)

    sessions = []
    for (name, kind), found in grouped.items():
        shared = any((name, other) in grouped for other in {"", decisions.RUNTIME, deepgram.RUNTIME} - {kind})
        own_name = f"{name} ({kind})" if kind and shared else name
        sessions.append(Session(own_name, records=found, aliases=[name, *reversed(name.split("/"))]))
    return sessions


def _audio_timed_kind(record: Record) -> str:
    if decisions.is_line(record):
        return decisions.RUNTIME
    return deepgram.RUNTIME if deepgram.message_in(record) else ""


def _stem(file: str) -> str:
    return as_text(PurePosixPath(file).with_suffix("").as_posix())
