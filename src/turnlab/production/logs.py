"""``read_logs``: from log files to tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.formats import read_table
from turnlab.formats.source import PathLike, as_text
from turnlab.production import livekit, openai, pipecat, validation
from turnlab.production.records import Record, Session, read_records

_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
#: Events that carry audio or text by the piece. They are most of a raw Realtime log, and are not kept.
_STREAMED = (".delta", ".append")
#: The columns of each table that are moments on the log's clock.
TIMES = {
    "commits": ["logged_at", "speech_start", "speech_end", "commit", "reply_start"],
    "edges": ["time"],
    "predictions": ["time"],
}
IMPOSSIBLE = ["call_id", "file", "row", "problem", "value"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Logs:
    """What a deployed agent logged, on the logs' own clocks. docs/production.md lists the columns.

    ``commits`` has a row for each time it ended the caller's turn, with the stage latencies in seconds.
    What was not logged is NaN. So is an impossible value, which is also a row of ``impossible``.
    """

    calls: pd.DataFrame
    commits: pd.DataFrame
    edges: pd.DataFrame
    predictions: pd.DataFrame
    impossible: pd.DataFrame
    notes: tuple[str, ...] = ()
    synthetic: bool = False

    def __repr__(self) -> str:
        counts = {"commit": self.commits, "prediction": self.predictions, "impossible value": self.impossible}
        content = ", ".join(counted(len(table), noun) for noun, table in counts.items())
        return f"<Logs of {counted(len(self.calls), 'call')}{' (synthetic)' * self.synthetic}: {content}>"


def read_logs(source: PathLike | Sequence[PathLike]) -> Logs:
    """Read LiveKit, Pipecat or OpenAI Realtime logs: a file, a folder, a list of those, or ``"demo"``.

    A record belongs to the call that its ``call_id`` or ``job_id`` names, or else to the one that its
    file is named after. A table of ``call_id``, ``time`` and ``probability`` is read if it is named itself.
    """
    leftovers = Session("")
    if source == "demo":
        from turnlab.production import demo

        leftovers.notes.append(demo.NOTE)
        return _tabulate(sessions_of(demo.records()), leftovers, source, synthetic=True)
    paths: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        raise TurnlabError(f"Give the logs as a file, a folder, a list of those, or 'demo', not {source!r}.")
    records = (record for path in paths for record in records_in(Path(path).expanduser(), leftovers))
    return _tabulate(sessions_of(records), leftovers, ", ".join(map(str, paths)))


def records_in(path: Path, leftovers: Session) -> Iterator[Record]:
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.suffix.lower() in _LOG_SUFFIXES and file.is_file() and not file.name.startswith("."):
                yield from read_records(file, file.relative_to(path).as_posix(), leftovers)
    elif path.suffix.lower() in _TABLE_SUFFIXES:
        columns, aliases = (
            ["call_id", "time", "probability"],
            {"time": ["timestamp"], "probability": ["score"]},
        )
        table = read_table(path, required=columns, numeric=columns[1:], aliases=aliases)
        for row, (call_id, time, probability) in zip(table.index, table[columns].to_numpy(), strict=True):
            line = {"message": "eot prediction", "timestamp": time, "probability": probability}
            yield Record(path.name, f"row {row}", {"call_id": call_id, **line})
    else:
        yield from read_records(path, path.name, leftovers)


def sessions_of(records: Iterable[Record]) -> list[Session]:
    """Group records by call. A report's job is named after its file, unless that holds other reports."""
    by_file: dict[str, list[Record]] = {}
    for record in records:
        if not str(record.data.get("type")).endswith(_STREAMED):
            by_file.setdefault(record.file, []).append(record)
    jobs = {}
    for file, found in by_file.items():
        if len(reports := [record for record in found if livekit.is_report(record)]) == 1:
            jobs[as_text(reports[0].data["job_id"])] = _stem(file)
    sessions: dict[str, Session] = {}
    for file, found in by_file.items():
        several = len({as_text(record.data.get("job_id")) for record in found} - {""}) > 1
        for record in found:
            job = as_text(record.data.get("job_id"))
            name = as_text(record.data.get("call_id")) or jobs.get(job) or (several and job) or _stem(file)
            if name not in sessions:
                sessions[name] = Session(name, aliases=[name, *reversed(name.split("/"))])
            sessions[name].records.append(record)
    return list(sessions.values())


def _stem(file: str) -> str:
    return as_text(Path(file).with_suffix("").as_posix())


def _tabulate(sessions: list[Session], leftovers: Session, source: object, synthetic: bool = False) -> Logs:
    for session in sessions:
        for record in session.records:
            if "recording_started_at" in record.data:
                session.recording_start = session.moment(record, "recording_started_at")
        for reader in (livekit.read, pipecat.read, openai.read):
            reader(session)
    used = [session for session in sessions if session.runtime or session.rows]
    if not used:
        damaged = "".join(
            f" {row['file']}, {row['row']}: {row['problem']}." for row in _rows([leftovers])[:3]
        )
        raise TurnlabError(
            f"{source}: found no LiveKit report, Pipecat observer event, OpenAI Realtime speech event or "
            f"end-of-turn probability in JSON. docs/production.md shows how to log them.{damaged}"
        )
    if unused := sorted(
        {r.file for s in sessions for r in s.records} - {r.file for s in used for r in s.records}
    ):
        leftovers.notes.append(
            f"Nothing about turns is in {counted(len(unused), 'file')}, such as {unused[0]}."
        )

    def table(name: str, *others: str) -> pd.DataFrame:
        frame = pd.DataFrame(_rows(used, name), columns=["call_id", *TIMES[name], *others])
        frame = frame.astype(dict.fromkeys(frame.columns.difference(["call_id", "edge"]), float))
        key = ["call_id", TIMES[name][0], *frame.columns.intersection(["edge"])]
        return frame.drop_duplicates(key).sort_values(key, ignore_index=True)

    commits = table("commits", *validation.STAGES)
    for column, moment in {"endpointing_delay": "commit", "response_delay": "reply_start"}.items():
        commits[column] = (commits[moment] - commits["speech_end"]).round(6)
    calls = [(s.name, s.runtime, s.recording_start, tuple(dict.fromkeys(s.aliases))) for s in used]
    return Logs(
        calls=pd.DataFrame(calls, columns=["call_id", "runtime", "recording_start", "aliases"]),
        commits=commits,
        edges=table("edges", "edge"),
        predictions=table("predictions", "probability"),
        impossible=pd.DataFrame(_rows([*used, leftovers]), columns=IMPOSSIBLE),
        notes=tuple(dict.fromkeys(note for session in (leftovers, *used) for note in session.notes)),
        synthetic=synthetic,
    )


def _rows(sessions: list[Session], table: str = "impossible") -> list[dict[str, object]]:
    return [row for session in sessions for row in session.rows.get(table, [])]
