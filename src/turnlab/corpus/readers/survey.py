"""One survey of a folder: for each file its call, its role and the reason. docs/calls.md gives the rules.

The survey goes by names and by the headers of the audio. What a text file is, and whether it fits the sound,
shows only when its call is read, which then completes ``Call.uses``.
"""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from turnlab import formats
from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import counted, listed
from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.corpus.readers import calls_table
from turnlab.corpus.readers.audio_files import audio_name, listed_call, pair_files, recorded_calls
from turnlab.corpus.readers.call import (
    AGENT_TRACK,
    CALLER_TRACK,
    CALLS_TABLE,
    LABELS,
    LOG,
    RECORDING,
    SPARE,
    TRANSCRIPT,
    TRANSCRIPT_AND_LOG,
    UNUSED,
    VOICEMAIL,
    Call,
    Text,
    Use,
)
from turnlab.corpus.readers.label_files import is_label_file
from turnlab.corpus.readers.names import CallNames, Match, name_of, pair_up
from turnlab.formats import run_folder
from turnlab.formats.callers import fold
from turnlab.formats.logs.sessions import LOG_SUFFIXES
from turnlab.formats.named_tables import FILE_COLUMNS, lists_files
from turnlab.formats.table import TABLE_SUFFIXES

MOST_FILES = 1_000_000
DOCUMENTS = ("readme", "licen", "notice", "copying")
#: Files with these names hold the labels of many calls.
_SHARED_LABELS = ("segments", "words", "labels", "transcripts")
_TEXT_SUFFIXES = frozenset([*formats.SUFFIXES, *LOG_SUFFIXES, ".md"])
#: The roles of the files that each of the calls table's file columns lists.
_ROLES = {
    "audio_file": (RECORDING,),
    "caller_file": (CALLER_TRACK,),
    "agent_file": (AGENT_TRACK,),
    "transcript_file": (TRANSCRIPT, LABELS, TRANSCRIPT_AND_LOG),
    "log_file": (LOG, TRANSCRIPT_AND_LOG),
}
#: What an unread text may be. A listed transcript need not fit the sound, so a console log is never one.
_ROLE_BY_SUFFIX = dict.fromkeys(LOG_SUFFIXES, TRANSCRIPT_AND_LOG) | {".log": LOG}
_OTHER_KIND = Use(UNUSED, "it is not audio, a transcript, a table or a log")
_NOT_READ = "its call was not read"


@dataclass
class Survey:
    """The calls of a folder with their files, and the files that are not of one call."""

    root: Path
    calls: list[Call] = field(default_factory=list)
    calls_tables: list[Path] = field(default_factory=list)
    #: One more calls table, which was given as an option.
    given_table: Path | None = None
    #: Label files that may be about many calls, each with the call that it is about if it names none.
    shared_labels: dict[Path, str] = field(default_factory=dict)
    #: What became of the files that are not of one call.
    others: dict[Path, Use] = field(default_factory=dict)

    def table(self) -> pd.DataFrame:
        """A row for each file: ``file`` below the folder, ``call``, ``role`` and ``reason``."""
        owners, uses = defaultdict(list), dict(self.others)
        for call in self.calls:
            for path, use in _uses(call).items():
                owners[path].append(call.name)
                uses[path] = use
        rows = [
            (Path(os.path.relpath(path, self.root)).as_posix(), listed(owners[path], most=2), *use)
            for path, use in uses.items()
        ]
        return pd.DataFrame(sorted(rows), columns=["file", "call", "role", "reason"])

    def findings(self) -> list[Finding]:
        """The files that are not used, by the reason."""
        table = self.table()
        found = []
        if spares := table["file"][table["role"] == SPARE].tolist():
            found.append(findings.spare_files(spares))
        unused = table[
            (table["role"] == UNUSED)
            & ~table["reason"].isin([_OTHER_KIND.reason, _NOT_READ, VOICEMAIL.reason])
        ]
        if len(unused):
            found.append(
                findings.unused_files(unused.groupby("reason", sort=False)["file"].agg(list).to_dict())
            )
        return found

    def write(self, path: Path) -> None:
        """Write a calls table that lists each call's files, with the cells of the tables that were read."""
        if path.suffix.lower() != ".csv":
            raise TurnlabError(
                f"The calls table is written as CSV, so end its name in .csv, not {path.name}."
            )
        if path.exists():
            raise TurnlabError(f"{path} exists, and is never overwritten. Name a new file.")
        rows = []
        for call in self.calls:
            uses = _uses(call)
            if (call.error and not call.audio) or VOICEMAIL in uses.values():
                continue
            if call.error or not call.was_read:
                # Its texts could not be judged. They stay in the row, to be tried once it is corrected.
                for file in call.texts.keys() - {file for file, use in uses.items() if use.role != UNUSED}:
                    uses[file] = Use(_ROLE_BY_SUFFIX.get(file.suffix.lower(), TRANSCRIPT), "")
            row = {"call_id": call.name}
            for column, roles in _ROLES.items():
                own = (os.path.relpath(file, path.parent) for file, use in uses.items() if use.role in roles)
                row[column] = f"{calls_table.FILE_SEPARATOR} ".join(Path(file).as_posix() for file in own)
            rows.append(row)
        table = pd.DataFrame(rows, columns=["call_id", *FILE_COLUMNS])
        facts, _ = calls_table.read_facts(self.calls_tables, self.calls, self.given_table)
        files.write_csv(path, table.join(facts.dropna(axis="columns", how="all"), on="call_id"))


def _uses(call: Call) -> dict[Path, Use]:
    return dict.fromkeys(call.texts, Use(UNUSED, _NOT_READ)) | call.uses


def survey(source: Path, caller: str | None = None, given_table: Path | None = None) -> Survey:
    """``source`` is a folder, one file, or a calls table that lists files."""
    found = Survey(source if source.is_dir() else source.parent, given_table=given_table)
    paths = _paths(source, found)
    if given_table is not None:
        paths = [path for path in paths if path.name != given_table.name or not path.samefile(given_table)]
    tables = [*found.calls_tables, *filter(None, [given_table])]
    listings = [row for table in tables for row in calls_table.listed_files(table, paths)]
    own_path = {path.resolve(): path for path in paths} if listings else {}
    listings = [row.with_paths(own_path) for row in listings]
    taken = {path for row in listings for path in (*row.audio, *row.texts)}
    found.others = {table: Use(CALLS_TABLE, "it describes the calls") for table in tables}

    recordings, texts = [], []
    for path in paths:
        if path in taken or path in found.others:
            continue
        if path.suffix.lower() in AUDIO_SUFFIXES:
            recordings.append(path)
        elif _is_scenario(path):
            found.others[path] = Use("barge-in labels", "it is a scenario file, which barge_in reads")
        elif path.suffix.lower() in _TEXT_SUFFIXES and not fold(path.stem).startswith(DOCUMENTS):
            texts.append(path)
        else:
            found.others[path] = _OTHER_KIND
    found.calls = recorded_calls(recordings, found.root, caller, _listed_calls(listings, found.root))
    _add_listed_texts(found, listings)
    if any(call.uses for call in found.calls):
        _add_texts(found, texts, alone=not source.is_dir())
    else:
        _add_labels_alone(found, texts, source, caller)
    return found


def _paths(source: Path, found: Survey) -> list[Path]:
    """The files to survey. The calls tables among them are added to ``found``, the deepest last."""
    if not source.is_dir():
        if lists_files(source):
            found.calls_tables.append(source)
            return []
        if source.suffix.lower() not in AUDIO_SUFFIXES:
            return [source]
        beside = (path for path in found.root.iterdir() if path.suffix.lower() in _TEXT_SUFFIXES)
        return [source, *sorted(path for path in beside if not path.name.startswith((".", "~$")))]
    paths = sorted(walk(source))
    tables: dict[Path, Path] = {}
    for path in paths:
        is_table = fold(path.stem) == "calls" and path.suffix.lower() in TABLE_SUFFIXES
        if is_table and (first := tables.setdefault(path.parent, path)) != path:
            raise TurnlabError(f"{first} and {path} are both calls tables. Keep one.")
    found.calls_tables += sorted(tables.values(), key=lambda path: len(path.parts))
    return paths


def walk(source: Path) -> Iterator[Path]:
    """The files below ``source``. Linked folders come last, and no folder is entered twice."""
    home = source.resolve()
    # A link back to a folder above the source would bring in everything beside it.
    seen, waiting, count = set(home.parents), deque([source]), 0
    while waiting:
        for parent, folders, names in os.walk(waiting.popleft()):
            real = Path(parent).resolve()
            is_run = {run_folder.MANIFEST, run_folder.NOTEBOOK} <= set(names) or run_folder.LOCK in names
            if real in seen or is_run:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            waiting.extend(Path(parent, name) for name in folders if Path(parent, name).is_symlink())
            if (count := count + len(names)) > MOST_FILES:
                raise TurnlabError(f"{source} is past the limit of {MOST_FILES:,} files. Name a part of it.")
            yield from (Path(parent, name) for name in names if not name.startswith((".", "~$")))


def _listed_calls(listings: list[calls_table.Listing], root: Path) -> list[Call]:
    """A call for each row that lists audio. Of two tables that list the same audio, the later wins."""
    latest = {path: row for row in listings for path in row.audio}
    calls = []
    for row in listings:
        if row.audio and all(latest[path] is row for path in row.audio):
            below = row.table.parent.relative_to(root) if row.table.is_relative_to(root) else Path()
            name = "/".join([*below.parts, row.call_id])
            row.call = listed_call(name, row.audio, f"{row.table.name} lists it")
            row.call.listed_id = row.call_id
            calls.append(row.call)
    return calls


def _add_listed_texts(found: Survey, listings: list[calls_table.Listing]) -> None:
    """A row that lists no audio is about a recording of its name, or else about a call without audio."""
    unheard = [row for row in listings if not row.audio]
    matched = calls_table.match_rows(pd.DataFrame({"call_id": [row.call_id for row in unheard]}), found.calls)
    by_name = {call.name: call for call in found.calls}
    for row, name in zip(unheard, matched, strict=True):
        row.call = by_name.get(name)
        if row.call is None:
            row.call = Call(row.call_id, folder=row.table.parent)
            found.calls.append(row.call)
    rows_with = Counter(path for row in listings for path in row.texts)
    for row in listings:
        if row.call is None:
            continue
        row.call.settled |= row.settled
        parties = _parties(list(row.texts), found.root)
        for path, roles in row.texts.items():
            party = parties[path][1] if path in parties else None
            row.call.texts[path] = Text(f"{row.table.name} lists it", party, listed_as=roles)
            if _is_shared_labels(path) or (
                rows_with[path] > 1 and roles == (TRANSCRIPT,) and is_label_file(path)
            ):
                found.shared_labels[path] = row.call.name
                del row.call.texts[path]


def _parties(paths: list[Path], root: Path) -> dict[Path, tuple[str, str]]:
    """For the files that come as one for each party: their name without the party, and the party."""
    found: dict[Path, tuple[str, str]] = {}
    for suffix in {path.suffix.lower() for path in paths} - {".log"}:
        for pair in pair_up([path for path in paths if path.suffix.lower() == suffix], root, None)[0]:
            found |= {pair.caller: (pair.name, "caller"), pair.agent: (pair.name, "agent")}
    return found


def _call_names(found: Survey) -> CallNames:
    known = CallNames()
    for call in found.calls:
        if call.uses:
            known.add(call.name, audio_name(call, found.root))
        if call.listed_id:
            known.add(call.name, call.listed_id)
        for path, use in call.uses.items():
            party = {CALLER_TRACK: "caller", AGENT_TRACK: "agent"}.get(use.role)
            if party or use.role == SPARE:
                known.add(call.name, name_of(path, found.root), party)
    return known


def _add_texts(found: Survey, paths: list[Path], *, alone: bool) -> None:
    """Give each text to the call that it is named after. ``alone``: the source is one recording."""
    known, calls = _call_names(found), {call.name: call for call in found.calls}
    parties = _parties(paths, found.root)
    among_others = alone and sum(path.suffix.lower() in AUDIO_SUFFIXES for path in found.root.iterdir()) > 1
    for path in paths:
        name = name_of(path, found.root)
        matches = known.find(name)
        if path in parties and not any(match.party for match in matches):
            matches = [match._replace(party=parties[path][1]) for match in known.find(parties[path][0])]
        if among_others and not any(match.exact for match in matches):
            continue
        is_namesake = any(fold(path.stem) == fold(calls[match.call].name) for match in matches)
        if _is_shared_labels(path) and not is_namesake and not alone:
            found.shared_labels[path] = matches[0].call if len(matches) == 1 else name
        elif len(matches) == 1:
            calls[matches[0].call].texts[path] = _text(matches[0])
        elif matches:
            found.others[path] = Use(UNUSED, f"its name fits {counted(len(matches), 'recording')}")
        else:
            found.others[path] = Use(UNUSED, "it is named after no recording")


def _text(match: Match) -> Text:
    reason = "it has the recording's name" if match.exact else "no other recording fits its name or folder"
    return Text(reason, match.party, match.exact, match.other_number)


def _add_labels_alone(found: Survey, paths: list[Path], source: Path, caller: str | None) -> None:
    """Without audio, the label files say which calls there are."""
    labels = [path for path in paths if path == source or is_label_file(path)]
    pairs, single = pair_files(labels, found.root, caller)
    reason = "the two files' names differ only in the word for the party"
    for pair in pairs:
        texts = {pair.caller: Text(reason, "caller"), pair.agent: Text(reason, "agent")}
        found.calls.append(Call(pair.name, texts=texts, folder=pair.folder))
    found.shared_labels |= {path: name_of(path, found.root) for path in single}
    for path in set(paths) - set(labels):
        found.others[path] = Use(UNUSED, "it has no start and end times, and there is no audio to give them")


def _is_scenario(path: Path) -> bool:
    """Whether it is one of hotato's files, each of which labels a caller's sound over the agent."""
    return path.match("scenarios/*.json") and path.is_file() and b'"caller_onset_sec"' in path.read_bytes()


def _is_shared_labels(path: Path) -> bool:
    return (fold(path.stem) in _SHARED_LABELS or path.suffix.lower() == ".rttm") and is_label_file(path)
