"""``read_logs``: from log files to tables."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import privacy
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import log_readers as findings
from turnlab._base.wording import counted, listed
from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.core.policies import ByState, Curve, Policy
from turnlab.corpus import sources, storage
from turnlab.corpus.corpus import Corpus, open_corpus
from turnlab.corpus.readers.call_logs import surveyed_logs, unplaced_log
from turnlab.corpus.readers.survey import survey, walk
from turnlab.corpus.tables import LOG_FILE
from turnlab.formats.logs import decisions, deepgram, livekit, validation
from turnlab.formats.logs.records import Record, Session
from turnlab.formats.logs.sessions import LOG_SUFFIXES, LogFile, read_sessions, records_in
from turnlab.formats.logs.setting import LoggedSetting
from turnlab.formats.named_tables import lists_files
from turnlab.formats.source import PathLike
from turnlab.production import demo

#: The columns of each table that are moments on the log's clock.
TIMES = {
    "commits": ["logged_at", "speech_start", "speech_end", "commit", "reply_start"],
    "edges": ["time"],
    "predictions": ["time"],
    "events": ["time"],
    "decisions": ["time"],
}
#: Of several kinds of log of one call, the one that knows best when the agent decided has the lowest rank.
RANKS = {decisions.RUNTIME: -1, deepgram.RUNTIME: 1}
_TEXT_COLUMNS = ["call_id", "edge", "kind", "action", "cause", "setting"]
_IMPOSSIBLE = ["call_id", "file", "row", "problem", "value"]


class _NoLogs(TurnlabError):
    """None of the files is a log."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Logs:
    """What a deployed agent logged, on the logs' own clocks.

    ``commits`` has a row for each time it ended the caller's turn, with the stage latencies in seconds.
    What was not logged is NaN. So is an impossible value, which is also a row of ``impossible``.
    ``settings`` has the setting of each call whose log shows one, and a commit's ``setting`` is the one
    that served it, in words. ``findings`` says what was skipped or assumed.
    """

    calls: pd.DataFrame
    commits: pd.DataFrame
    edges: pd.DataFrame
    predictions: pd.DataFrame
    impossible: pd.DataFrame
    findings: tuple[Finding, ...] = ()
    synthetic: bool = False
    events: pd.DataFrame = field(default_factory=lambda: _table([], "events", "kind"))
    decisions: pd.DataFrame = field(default_factory=lambda: _table([], "decisions", "action", "cause"))
    settings: Mapping[str, LoggedSetting] = field(default_factory=dict)
    #: Every file that was looked at, as the findings name it.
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


def read_logs(source: Corpus | PathLike | Sequence[PathLike]) -> Logs:
    """Read the logs of LiveKit, Pipecat, OpenAI Realtime, Deepgram Flux, Vapi or an export of turnlab.

    A record belongs to the call that its ``call_id`` or ``job_id`` names, or else to the one that its
    file or its folder is named after. The logs may lie among the recordings and other files: those that
    are no logs are named in ``findings``. A table of ``call_id``, ``time`` and ``probability`` is read if it
    is named itself.

    Args:
        source: A file, a folder, a pattern such as "archive/2026-*", a list of those, or ``"demo"`` for
            synthetic logs of the demo calls. A corpus, loaded or saved, stands for the logs of its calls.

    Returns:
        The logs as tables, on their own clocks. ``align`` puts them on the recordings.

    Raises:
        TurnlabError: If a file that was named cannot be read, or none holds anything about turns.
    """
    if source == "demo":
        reports = {record.file: record for record in demo.records()}
        made_up = {LogFile(Path("demo", name), name, Path(name).stem): [one] for name, one in reports.items()}
        return _tabulate(made_up, Session("", findings=[findings.synthetic_logs()]), source, synthetic=True)
    if isinstance(source, Corpus):
        return _read(_remembered(privacy.unaliased(source.calls)), source.name)
    paths: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        raise TurnlabError(f"Give the logs as a file, a folder, a list of those, or 'demo', not {source!r}.")
    found = {path: _files_at(path) for path in _expanded(paths)}
    # Two folders may each have a call of one name, while two files of one folder are then of one call.
    homes: dict[str, set[Path]] = defaultdict(set)
    for path, files in found.items():
        for file in files:
            homes[file.call].add(_folder_of(path))
    files = {}
    for path, own in found.items():
        for file, required in own.items():
            folder = _folder_of(path).name
            if len(homes[file.call]) > 1 and any(sources.audio_files(home) for home in homes[file.call]):
                file = file._replace(call=f"{folder}/{file.call}")
            files[file._replace(shown=f"{folder}/{file.shown}") if len(found) > 1 else file] = required
    return _read(files, ", ".join(map(str, paths)))


def logs_beside(calls: Corpus | PathLike | Sequence[PathLike]) -> Logs | None:
    """The logs that came with some calls, or None if there are none.

    Args:
        calls: A corpus, or what ``turnlab.load`` loads it from. A saved corpus remembers its logs.

    Raises:
        TurnlabError: If there are logs, and one is damaged or is no longer where the corpus found it.
    """
    try:
        if isinstance(calls, Corpus):
            return read_logs(calls)
        paths = [path for path in sources.locate(calls).paths.values() if _may_have_logs(path)]  # type: ignore[arg-type]
        return read_logs(paths) if paths else None
    except _NoLogs:
        return None


def _may_have_logs(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (*AUDIO_SUFFIXES, *LOG_SUFFIXES) or lists_files(path)


def remembered_logs(calls: pd.DataFrame) -> dict[Path, list[str]]:
    """Each log in a corpus's table of calls, with the calls that have it."""
    owners = defaultdict(list)
    for call, cell in calls.reindex(columns=["call_id", LOG_FILE]).dropna().itertuples(index=False):
        for path in cell.splitlines():
            owners[Path(path)].append(call)
    return dict(owners)


def _remembered(calls: pd.DataFrame) -> dict[LogFile, bool]:
    """The logs of a corpus, each of which must be readable."""
    owners = remembered_logs(calls)
    if gone := [path for path in owners if not path.is_file()]:
        raise TurnlabError(
            f"These calls were loaded with logs that are no longer there: {listed(gone, most=3)}. Put them "
            'back, set logs to where they are now, or set logs to "none" to go on without them.'
        )
    root = Path(os.path.commonpath([path.parent for path in owners] or [Path()]))
    files = {unplaced_log(path, root): own for path, own in owners.items()}
    return {file._replace(call=own[0]) if len(own) == 1 else file: True for file, own in files.items()}


def _folder_of(path: Path) -> Path:
    return (path if path.is_dir() else path.parent).resolve()


def _files_at(path: Path) -> dict[LogFile, bool]:
    """The files that may be logs, and for each whether it must be readable, because it was named itself."""
    if (path / storage.MANIFEST).exists():
        return _remembered(open_corpus(path).calls)
    inside = sorted(walk(path)) if path.is_dir() else [path]
    has_calls = any(
        file.is_file() and (file.suffix.lower() in AUDIO_SUFFIXES or _is_listing(file, path))
        for file in inside
    )
    if has_calls:
        return {file: False for file, _ in surveyed_logs(survey(path)).values()}
    if path.is_dir():
        return {unplaced_log(file, path): False for file in inside if file.suffix.lower() in LOG_SUFFIXES}
    return {unplaced_log(path, path.parent): True}


def _is_listing(file: Path, source: Path) -> bool:
    is_table = file.suffix.lower() not in LOG_SUFFIXES and (file == source or file.stem.lower() == "calls")
    return is_table and lists_files(file)


def _read(files: Mapping[LogFile, bool], source: object) -> Logs:
    leftovers, records = Session(""), {}
    for file, required in files.items():
        try:
            records[file] = list(records_in(file, leftovers))
        except TurnlabError as error:
            if required:
                raise
            records[file] = []
            reason = str(error).replace(str(file.path), file.shown)
            leftovers.findings.append(findings.unreadable_log(file.shown, reason))
    return _tabulate(records, leftovers, source)


def _expanded(paths: Sequence[PathLike]) -> Iterator[Path]:
    for given in paths:
        path = Path(given).expanduser()
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        yield from [Path(match) for match in matches] or [path]


def _tabulate(
    files: Mapping[LogFile, list[Record]], leftovers: Session, source: object, synthetic: bool = False
) -> Logs:
    used = [session for session in read_sessions(files) if session.times_turns]
    if not used:
        damaged = _rows([leftovers], "impossible")[:3]
        raise _NoLogs(
            f"{source}: found no LiveKit report, Pipecat observer event, OpenAI Realtime speech event, "
            "Deepgram Flux message, Vapi call, decision of an export or end-of-turn probability in JSON. If "
            "the logs lie elsewhere, set logs to their folder. docs/deploying.md shows how to log them."
            + "".join(f" {note}" for note in leftovers.findings[:3])
            + "".join(f" {row['file']}, {row['row']}: {row['problem']}." for row in damaged)
        )
    leftovers.findings += livekit.pool(used)
    names = [file.shown for file in files]
    if unused := sorted(set(names).difference(*(session.files for session in used))):
        leftovers.findings.append(findings.files_without_turns(unused))
    settings = {session.name: session.setting for session in used if session.setting is not None}
    if changing := [name for name, setting in settings.items() if setting.parts]:
        leftovers.findings.append(findings.setting_changes_in_calls(changing, str(settings[changing[0]])))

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
        findings=tuple(dict.fromkeys(each for session in (leftovers, *used) for each in session.findings)),
        synthetic=synthetic,
    )


def _call_row(session: Session) -> dict[str, object]:
    return {
        "call_id": session.name,
        "runtime": session.runtime,
        "recording_start": session.recording_start,
        "aliases": tuple(dict.fromkeys(session.aliases)),
        "own_files": tuple(map(str, session.own_files)),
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
