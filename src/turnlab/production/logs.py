"""``read_logs``: from log files to tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.endpointing.policy import Policy
from turnlab.formats import read_table
from turnlab.formats.source import PathLike
from turnlab.production import demo, validation
from turnlab.production.readers import decisions, deepgram, livekit, livekit_node, openai, pipecat
from turnlab.production.records import Record, Session, read_records
from turnlab.production.sessions import sessions_of
from turnlab.production.setting import LoggedSetting

_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_READERS = (livekit.read, pipecat.read, openai.read, deepgram.read, decisions.read)
#: The columns of each table that are moments on the log's clock.
TIMES = {
    "commits": ["logged_at", "speech_start", "speech_end", "commit", "reply_start"],
    "edges": ["time"],
    "predictions": ["time"],
    "events": ["time"],
    "decisions": ["time"],
}
_TEXT_COLUMNS = ["call_id", "edge", "kind", "action", "cause"]
_IMPOSSIBLE = ["call_id", "file", "row", "problem", "value"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Logs:
    """What a deployed agent logged, on the logs' own clocks. docs/production.md lists the columns.

    ``commits`` has a row for each time it ended the caller's turn, with the stage latencies in seconds.
    What was not logged is NaN. So is an impossible value, which is also a row of ``impossible``.
    ``settings`` has the setting of each call whose log shows one.
    """

    calls: pd.DataFrame
    commits: pd.DataFrame
    edges: pd.DataFrame
    predictions: pd.DataFrame
    impossible: pd.DataFrame
    notes: tuple[str, ...] = ()
    synthetic: bool = False
    events: pd.DataFrame = field(default_factory=lambda: _table([], "events", "kind"))
    decisions: pd.DataFrame = field(default_factory=lambda: _table([], "decisions", "action", "cause"))
    settings: Mapping[str, LoggedSetting] = field(default_factory=dict)

    def __repr__(self) -> str:
        counts = {"commit": self.commits, "prediction": self.predictions, "impossible value": self.impossible}
        content = ", ".join(counted(len(table), noun) for noun, table in counts.items())
        mark = " (synthetic)" if self.synthetic else ""
        return f"<Logs of {counted(len(self.calls), 'call')}{mark}: {content}>"

    def policy(self) -> Policy | None:
        """The policy that the agent ran, for ``analysis.menu(today=...)``.

        A threshold is on the scale of the deployed detector, which ``settings`` names.

        Returns:
            The policy, or None if no log shows all of one.

        Raises:
            TurnlabError: If the calls were served with different policies.
        """
        calls = Counter(setting.policy for setting in self.settings.values() if setting.policy is not None)
        if len(calls) > 1:
            found = "; ".join(
                f"{policy} ({counted(count, 'call')})" for policy, count in calls.most_common(3)
            )
            raise TurnlabError(f"The logs show {len(calls)} policies, such as: {found}. Read those of one.")
        return next(iter(calls), None)


def read_logs(source: PathLike | Sequence[PathLike]) -> Logs:
    """Read the logs of LiveKit, Pipecat, OpenAI Realtime, Deepgram Flux or an export of turnlab.

    A record belongs to the call that its ``call_id`` or ``job_id`` names, or else to the one that its
    file is named after. A table of ``call_id``, ``time`` and ``probability`` is read if it is named itself.

    Args:
        source: A file, a folder, a list of those, or ``"demo"`` for synthetic logs of the demo calls.

    Returns:
        The logs as tables, on their own clocks. ``align`` puts them on the recordings.

    Raises:
        TurnlabError: If a file cannot be read, or none holds anything about turns.
    """
    leftovers = Session("")
    if source == "demo":
        leftovers.notes.append(demo.NOTE)
        return _tabulate(demo.records(), leftovers, source, synthetic=True)
    paths: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        raise TurnlabError(f"Give the logs as a file, a folder, a list of those, or 'demo', not {source!r}.")
    records = (record for path in paths for record in _records_in(Path(path).expanduser(), leftovers))
    return _tabulate(records, leftovers, ", ".join(map(str, paths)))


def _records_in(path: Path, leftovers: Session) -> Iterator[Record]:
    if path.is_dir():
        # A session's folder is all that names its call.
        above = path.resolve().name if (path / livekit.REPORT_FILE).is_file() else ""
        for file in sorted(path.rglob("*")):
            if file.suffix.lower() in _LOG_SUFFIXES and file.is_file() and not file.name.startswith("."):
                yield from read_records(file, Path(above, file.relative_to(path)).as_posix(), leftovers)
    elif path.suffix.lower() in _TABLE_SUFFIXES:
        columns = ["call_id", "time", "probability"]
        aliases = {"time": ["timestamp"], "probability": ["score"]}
        table = read_table(path, required=columns, numeric=columns[1:], aliases=aliases)
        for row, (call_id, time, probability) in zip(table.index, table[columns].to_numpy(), strict=True):
            line = {"message": "eot prediction", "timestamp": time, "probability": probability}
            yield Record(path.name, f"row {row}", {"call_id": call_id, **line})
    elif path.name == livekit.REPORT_FILE:
        yield from read_records(path, f"{path.resolve().parent.name}/{path.name}", leftovers)
    else:
        yield from read_records(path, path.name, leftovers)


def _tabulate(records: Iterable[Record], leftovers: Session, source: object, synthetic: bool = False) -> Logs:
    sessions = sessions_of(record._replace(data=livekit_node.as_python(record.data)) for record in records)
    for session in sessions:
        for record in session.records:
            if "recording_started_at" in record.data:
                session.recording_start = session.moment(record, "recording_started_at")
        for reader in _READERS:
            reader(session)
    used = [session for session in sessions if session.runtime or session.rows]
    if not used:
        damaged = _rows([leftovers], "impossible")[:3]
        raise TurnlabError(
            f"{source}: found no LiveKit report, Pipecat observer event, OpenAI Realtime speech event, "
            "Deepgram Flux message, decision of an export or end-of-turn probability in JSON. "
            "docs/production.md shows how to log them."
            + "".join(f" {row['file']}, {row['row']}: {row['problem']}." for row in damaged)
        )
    if unused := sorted(_files(sessions) - _files(used)):
        leftovers.notes.append(
            f"Nothing about turns is in {counted(len(unused), 'file')}, such as {unused[0]}."
        )

    commits = _table(used, "commits", *validation.STAGES, "cause", "score")
    commits["endpointing_delay"] = (commits["commit"] - commits["speech_end"]).round(6)
    commits["response_delay"] = (commits["reply_start"] - commits["speech_end"]).round(6)
    return Logs(
        calls=pd.DataFrame(map(_call_row, used)),
        commits=commits,
        edges=_table(used, "edges", "edge"),
        predictions=_table(used, "predictions", "probability"),
        events=_table(used, "events", "kind"),
        decisions=_table(used, "decisions", "action", "cause"),
        settings={session.name: session.setting for session in used if session.setting is not None},
        impossible=pd.DataFrame(_rows([*used, leftovers], "impossible"), columns=_IMPOSSIBLE),
        notes=tuple(dict.fromkeys(note for session in (leftovers, *used) for note in session.notes)),
        synthetic=synthetic,
    )


def _call_row(session: Session) -> dict[str, object]:
    return {
        "call_id": session.name,
        "runtime": session.runtime,
        "recording_start": session.recording_start,
        "aliases": tuple(dict.fromkeys(session.aliases)),
        "sdk_version": session.sdk_version,
        "long_wait": session.long_wait,
        "min_interruption_duration": session.min_interruption_duration,
    }


def _table(sessions: list[Session], name: str, *others: str) -> pd.DataFrame:
    """In order of call and time. What was logged twice, as by two handlers, is one row."""
    table = pd.DataFrame(_rows(sessions, name), columns=["call_id", *TIMES[name], *others])
    table = table.astype(dict.fromkeys(table.columns.difference(_TEXT_COLUMNS), float))
    order = ["call_id", TIMES[name][0]]
    identity = order if name == "commits" else None
    return table.drop_duplicates(identity).sort_values(order, kind="stable", ignore_index=True)


def _rows(sessions: list[Session], table: str) -> list[dict[str, object]]:
    return [row for session in sessions for row in session.rows.get(table, [])]


def _files(sessions: list[Session]) -> set[str]:
    return {record.file for session in sessions for record in session.records}
