"""``read_logs``: from log files to tables."""

import glob
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted, listed
from turnlab.core.policies import ByState, Curve, Policy
from turnlab.formats import read_table
from turnlab.formats.source import PathLike
from turnlab.production import demo, log_files, validation
from turnlab.production.log_files import LogFile
from turnlab.production.readers import (
    decisions,
    deepgram,
    livekit,
    livekit_download,
    livekit_node,
    openai,
    pipecat,
    vapi,
)
from turnlab.production.records import Record, Session, read_records
from turnlab.production.sessions import sessions_of
from turnlab.production.setting import LoggedSetting

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_READERS = (livekit.read, pipecat.read, openai.read, deepgram.read, vapi.read, decisions.read)
#: The columns of each table that are moments on the log's clock.
TIMES = {
    "commits": ["logged_at", "speech_start", "speech_end", "commit", "reply_start"],
    "edges": ["time"],
    "predictions": ["time"],
    "events": ["time"],
    "decisions": ["time"],
}
_TEXT_COLUMNS = ["call_id", "edge", "kind", "action", "cause", "setting"]
_IMPOSSIBLE = ["call_id", "file", "row", "problem", "value"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Logs:
    """What a deployed agent logged, on the logs' own clocks.

    ``commits`` has a row for each time it ended the caller's turn, with the stage latencies in seconds.
    What was not logged is NaN. So is an impossible value, which is also a row of ``impossible``.
    ``settings`` has the setting of each call whose log shows one, and a commit's ``setting`` is the one
    that served it, in words.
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
    #: Every file that was looked at, as the notes name it.
    files: tuple[str, ...] = ()

    def __repr__(self) -> str:
        counts = {"commit": self.commits, "prediction": self.predictions, "impossible value": self.impossible}
        content = ", ".join(counted(len(table), noun) for noun, table in counts.items())
        mark = " (synthetic)" if self.synthetic else ""
        return f"<Logs of {counted(len(self.calls), 'call')}{mark}: {content}>"

    def policy(self) -> Policy | Curve | ByState | None:
        """The policy that the agent ran, for ``analysis.menu(today=...)``.

        A threshold is on the scale of the deployed detector, which ``settings`` names.

        Returns:
            The policy, or None if no log shows all of one.

        Raises:
            TurnlabError: If the calls were served with different policies, or a call with several.
        """
        for call, setting in self.settings.items():
            if any(part.policy is not None for part, _ in setting.parts):
                raise TurnlabError(f"The setting changes during {call!r}: {setting}. Give one as today.")
        calls = Counter(setting.policy for setting in self.settings.values() if setting.policy is not None)
        if len(calls) > 1:
            found = "; ".join(
                f"{policy} ({counted(count, 'call')})" for policy, count in calls.most_common(3)
            )
            raise TurnlabError(f"The logs show {len(calls)} policies, such as: {found}. Read those of one.")
        return next(iter(calls), None)


def read_logs(source: PathLike | Sequence[PathLike]) -> Logs:
    """Read the logs of LiveKit, Pipecat, OpenAI Realtime, Deepgram Flux, Vapi or an export of turnlab.

    A record belongs to the call that its ``call_id`` or ``job_id`` names, or else to the one that its
    file or its folder is named after. The logs may lie among the recordings and other files: those that
    are no logs are named in ``notes``. A table of ``call_id``, ``time`` and ``probability`` is read if it
    is named itself.

    Args:
        source: A file, a folder, a pattern such as "archive/2026-*", a list of those, or ``"demo"`` for
            synthetic logs of the demo calls.

    Returns:
        The logs as tables, on their own clocks. ``align`` puts them on the recordings.

    Raises:
        TurnlabError: If a file that was named cannot be read, or none holds anything about turns.
    """
    leftovers = Session("")
    if source == "demo":
        leftovers.notes.append(demo.NOTE)
        reports = {record.file: record for record in demo.records()}
        made_up = {LogFile(Path(name), name, Path(name).stem, Path()): [one] for name, one in reports.items()}
        return _tabulate(made_up, leftovers, source, synthetic=True)
    paths: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        raise TurnlabError(f"Give the logs as a file, a folder, a list of those, or 'demo', not {source!r}.")
    files: dict[LogFile, list[Record]] = {}
    for path in _expanded(paths):
        for file in log_files.find(path):
            try:
                files[file] = list(_records_in(file, leftovers))
            except TurnlabError as error:
                if not path.is_dir() and file.path.name == path.name:
                    raise
                files[file] = []
                leftovers.notes.append(str(error).replace(str(file.path), file.shown).rstrip(".") + ".")
    return _tabulate(files, leftovers, ", ".join(map(str, paths)))


def logs_beside(calls: PathLike) -> Logs | None:
    """The logs that lie among the recordings at ``calls``, or None if there are none."""
    if calls == "demo":
        return None
    try:
        return read_logs(calls)
    except TurnlabError:
        return None


def _expanded(paths: Sequence[PathLike]) -> Iterator[Path]:
    for given in paths:
        path = Path(given).expanduser()
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        yield from [Path(match) for match in matches] or [path]


def _records_in(file: LogFile, leftovers: Session) -> Iterator[Record]:
    if file.path.suffix.lower() in _TABLE_SUFFIXES:
        columns = ["call_id", "time", "probability"]
        aliases = {"time": ["timestamp"], "probability": ["score"]}
        table = read_table(file.path, required=columns, numeric=columns[1:], aliases=aliases)
        for row, (call_id, time, probability) in zip(table.index, table[columns].to_numpy(), strict=True):
            line = {"message": "eot prediction", "timestamp": time, "probability": probability}
            yield Record(file.shown, f"row {row}", {"call_id": call_id, **line})
        return
    for whole in read_records(file.path, file.shown, leftovers):
        if not openai.is_noise(whole):
            for record in livekit_download.unpacked(whole):
                yield record._replace(data=livekit_node.as_python(record.data))


def _tabulate(
    files: Mapping[LogFile, list[Record]], leftovers: Session, source: object, synthetic: bool = False
) -> Logs:
    sessions = sessions_of(files)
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
            "Deepgram Flux message, Vapi call, decision of an export or end-of-turn probability in JSON. If "
            "the logs lie elsewhere, set logs to their folder. docs/deploying.md shows how to log them."
            + "".join(f" {note}" for note in leftovers.notes[:3])
            + "".join(f" {row['file']}, {row['row']}: {row['problem']}." for row in damaged)
        )
    if rescaled := livekit.pool(used):
        leftovers.notes.append(rescaled)
    names = [file.shown for file in files]
    if unused := sorted(set(names).difference(*(session.files for session in used))):
        leftovers.notes.append(
            f"Not used as logs, as nothing in them times a turn: {counted(len(unused), 'file')} "
            f"({listed(unused, most=3)})."
        )
    settings = {session.name: session.setting for session in used if session.setting is not None}
    if changing := [name for name, setting in settings.items() if setting.parts]:
        leftovers.notes.append(
            f"The setting changes during {counted(len(changing), 'call')}. In {changing[0]}: "
            f"{settings[changing[0]]}."
        )

    commits = _table(used, "commits", *validation.STAGES, "cause", "score", "setting")
    steady = {name: str(setting) for name, setting in settings.items() if not setting.parts}
    commits["setting"] = [
        own if isinstance(own, str) else steady.get(call)
        for call, own in zip(commits["call_id"], commits["setting"], strict=True)
    ]
    commits["endpointing_delay"] = (commits["commit"] - commits["speech_end"]).round(6)
    commits["response_delay"] = (commits["reply_start"] - commits["speech_end"]).round(6)
    return Logs(
        calls=pd.DataFrame(map(_call_row, used)),
        commits=commits,
        edges=_table(used, "edges", "edge"),
        predictions=_table(used, "predictions", "probability"),
        events=_table(used, "events", "kind"),
        decisions=_table(used, "decisions", "action", "cause"),
        settings=settings,
        files=tuple(names),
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
        "preemptive": session.preemptive,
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
