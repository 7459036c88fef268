"""The optional calls tables: each call's files, who called, when each track starts, and slices."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from turnlab import formats
from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import listed
from turnlab.corpus import tables
from turnlab.corpus.readers.call import LOG, TRANSCRIPT, Call
from turnlab.corpus.readers.speakers import NAME_IN_CALL
from turnlab.formats.callers import PHONE, fold, one_spelling, without_zeros
from turnlab.formats.groups import are_contacts, bearing_on_callers, titled_columns, with_groups
from turnlab.formats.named_tables import FILE_COLUMNS, recording_name
from turnlab.formats.source import as_text

_CALLER_TITLES = ("caller", "caller_channel")
_DIARIZED = re.compile(r"(?:spk|speaker|ch|channel)[_ -]?0\d|(?:spk_|ch_)?[01]", re.IGNORECASE)
OFFSETS = [f"{party}_offset" for party in tables.SPEAKERS]
#: Columns that turnlab fills itself. A table's own are kept under another name, such as call_duration.
RESERVED = frozenset(
    [
        *(column for columns in tables.COLUMNS.values() for column in columns),
        *tables.AUDIO_COLUMNS,
        tables.TRANSCRIBER,
        *("annotation_version", "sample_rate", "codec", "reason", "certainty", "earliest", "latest"),
        *("score", "fire", "cause", "latency", "cutoff", "missed", "premature", "length", "bot_start"),
    ]
)


#: Stands between the files in one cell.
FILE_SEPARATOR = ";"
_TEXT_COLUMNS = {"transcript_file": TRANSCRIPT, "log_file": LOG}


@dataclass
class Listing:
    """The files that one row of a calls table lists."""

    table: Path
    call_id: str
    #: One recording, or the caller's track and the agent's, or nothing.
    audio: list[Path]
    #: Each transcript and log, with the roles that it is listed in.
    texts: dict[Path, tuple[str, ...]]
    #: The roles for which the row's files are the only ones, even if it lists none.
    settled: set[str]
    #: The call, once the survey has found it.
    call: Call | None = None

    def with_paths(self, surveyed: Mapping[Path, Path]) -> "Listing":
        """The same, with each file as the survey reached it. ``surveyed`` has those by their real paths."""
        audio = [surveyed.get(path.resolve(), path) for path in self.audio]
        texts = {surveyed.get(path.resolve(), path): roles for path, roles in self.texts.items()}
        return replace(self, audio=audio, texts=texts)


def listed_files(path: Path, surveyed: Sequence[Path]) -> list[Listing]:
    """The rows of a calls table that list files. A file that is not at its path may be one of ``surveyed``.

    Raises:
        TurnlabError: If a file is missing, or a row's audio is neither one recording nor two tracks.
    """
    table = formats.read_calls(path)
    cells = table.reindex(columns=["call_id", *FILE_COLUMNS]).astype(object).fillna("")
    by_name = defaultdict(list)
    for file in surveyed if table.columns.isin(FILE_COLUMNS).any() else []:
        by_name[fold(file.name)].append(file)

    def locate(name: str) -> Path | None:
        file = Path(os.path.normpath(path.parent / Path(name.replace("\\", "/")).expanduser()))
        if os.path.isfile(file):  # noqa: PTH113  (Path.is_file raises for a name that is too long)
            return file
        alike = by_name[fold(file.name)]
        return alike[0] if len(alike) == 1 else None

    def files_in(row: int, column: str) -> list[Path]:
        cell = str(cells.loc[row, column])
        names = [cell] if cell and locate(cell) else re.split(rf"[{FILE_SEPARATOR}\n]", cell)
        found = {name.strip(): locate(name.strip()) for name in names if name.strip()}
        for name, file in found.items():
            if file is None:
                raise TurnlabError(
                    f"{path}, row {row}: there is no file {name!r}, which is listed under {column}. A path "
                    "starts from the table's own folder."
                )
        return [file for file in found.values() if file]

    listings: list[Listing] = []
    first_row: dict[Path, int] = {}
    for row, call_id, recording, *others in cells.itertuples():
        if not any(others) and not (recording and locate(recording)):
            continue  # Such a row only describes a call, which the folder may or may not hold.
        whole, callers, agents = (files_in(row, column) for column in FILE_COLUMNS[:3])
        if len(callers) != len(agents) or len(callers) > 1 or len(whole) > 1:
            raise TurnlabError(
                f"{path}, row {row}: list either one audio_file, or one caller_file and one agent_file."
            )
        audio = callers + agents or whole
        for file in audio:
            if file in first_row:
                raise TurnlabError(
                    f"{path}: {file.name} is listed in row {first_row[file]} and again in row {row}. A "
                    "recording belongs to one call, so remove one of the two."
                )
            first_row[file] = row
        listing = Listing(path, call_id, audio, {}, set())
        for column, role in _TEXT_COLUMNS.items():
            own = files_in(row, column)
            listing.texts |= {file: (*listing.texts.get(file, ()), role) for file in own}
            if own or (audio and column in table):
                listing.settled.add(role)
        listings.append(listing)
    return listings


def read_facts(
    paths: Sequence[Path], calls: Sequence[Call], given: Path | None = None
) -> tuple[pd.DataFrame, list[Finding]]:
    """What the calls tables say, in a row for each call by its name; and notes on what did not match.

    Of several ``paths``, each speaks of the calls below its own folder if there are any, and the later wins
    a cell. The table that was ``given`` as an option wins over all.
    The result always has ``caller`` and the two offsets.
    """
    names = pd.Index([call.name for call in calls], name="call_id")
    scopes = [] if given is None else [(given, calls)]
    for path in reversed(paths):
        below = [call for call in calls if call.folder.is_relative_to(path.parent)]
        scopes.append((path, calls if len(paths) == 1 else below or calls))

    facts, notes = pd.DataFrame(index=names), []
    described: set[str] = set()
    titles = [f"{path.parent.name}/{path.name}" if len(paths) > 1 else path.name for path, _ in scopes]
    for (path, scope), title in zip(scopes, titles, strict=True):
        table = formats.read_calls(path)
        matched = match_rows(table, scope)
        if matched.isna().all() and (len(paths) <= 1 or path == given):
            raise TurnlabError(
                f"{path}: none of its calls ({listed(table['call_id'])}) is among the recordings "
                f"({listed(names)}). A call_id is a recording's name, without its ending and its party. "
                "To list each call's files, title the columns audio_file (or caller_file and agent_file), "
                "transcript_file and log_file."
            )
        notes += [findings.about_files([title], note) for note in table.attrs["notes"]]
        if matched.isna().any():
            notes.append(findings.rows_without_call(title, table["call_id"][matched.isna()].tolist()))
        table = _with_track_offsets(table, matched, scope, path)
        if unused := [column for column in table if "offset" in column and column not in OFFSETS]:
            notes.append(findings.offsets_unused(title, unused))
        own = (
            table.drop(columns=["call_id", "file", *FILE_COLUMNS], errors="ignore")
            .astype(object)
            .groupby(matched)
            .first()
        )
        facts = _overlaid(facts, own.reindex(names))
        described.update(matched.dropna())
    if scopes and (absent := [name for name in names if name not in described]):
        notes.append(findings.calls_without_row(titles, absent))

    if "caller" in facts and "caller_id" not in facts and _names_people(facts["caller"]):
        facts = facts.rename(columns={"caller": "caller_id"})
    caller = next((facts.pop(title).convert_dtypes() for title in _CALLER_TITLES if title in facts), None)
    if caller is not None:
        caller = caller.astype("string").astype(object).where(caller.notna(), None)
    return facts.assign(caller=caller, **facts.reindex(columns=OFFSETS).astype(float)), notes


def with_facts(
    calls: pd.DataFrame, facts: pd.DataFrame, ids: pd.DataFrame, caller_column: str | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """``calls`` with their slices and ``group``, and notes on who was taken for one caller.

    ``facts`` is from ``read_facts``. ``ids`` has a row for each of ``calls`` with what its labels say.
    """
    facts = facts.drop(columns=OFFSETS).reindex(calls["call_id"]).set_axis(calls.index)
    side = facts.pop("caller")
    if titled_columns(facts) and caller_column is None:
        ids = ids.drop(columns=titled_columns(ids))
    facts = _overlaid(facts, ids.set_axis(calls.index))
    if caller_column is not None and fold(caller_column) == "caller":
        caller_column = "caller_id"
        if side.notna().any():
            facts = facts.assign(caller_id=side)
    facts, notes = with_groups(facts, caller_column)
    group = facts.pop("group")
    slices = {}
    for column, cells in facts.items():
        name = f"call_{column}" if column in RESERVED else str(column)
        if column == "long_wait":
            slices[name] = cells.astype("boolean").fillna(False).astype(bool)
        else:
            slices[name] = one_spelling(cells).astype(object).fillna("unknown")
    return calls.assign(**slices, group=group.fillna(calls["call_id"]).astype(str)), notes


def ids_of_labels(cells: Sequence[dict[str, object]], caller_column: str | None) -> pd.DataFrame:
    """Each call's ``Speech.ids`` as a table of the columns that may name a person, and not just a party."""
    ids = pd.DataFrame(list(cells), index=range(len(cells)))
    ids = ids[bearing_on_callers(ids, caller_column)]
    if caller_column is not None:
        return ids
    if "speaker_id" in ids:
        names = set(ids["speaker_id"].dropna().map(as_text))
        is_one_side = len(names) == 1 and all(map(NAME_IN_CALL.fullmatch, names))
        if is_one_side or all(map(_DIARIZED.fullmatch, names)):
            ids = ids.drop(columns="speaker_id")
    if "speaker" in ids:
        spoken = ids["speaker"].dropna().map(fold)
        if not 1 < spoken.nunique() < len(spoken) or len(titled_columns(ids)) > 1:
            ids = ids.drop(columns="speaker")
    return ids


def _names_people(cells: pd.Series) -> bool:
    """Whether a column called caller holds phone numbers or addresses, and not a channel or a speaker."""
    return are_contacts(cells) or any(PHONE.fullmatch(as_text(cell)) for cell in cells.dropna())


def _overlaid(top: pd.DataFrame, below: pd.DataFrame) -> pd.DataFrame:
    filled = {
        column: top[column].fillna(cells) if column in top else cells for column, cells in below.items()
    }
    return top.assign(**{str(column): cells for column, cells in filled.items()})


def match_rows(table: pd.DataFrame, calls: Sequence[Call]) -> pd.Series:
    """The name of the call that each row is about. A shorter name counts only if one call has it."""
    owners = defaultdict(set)
    for call in calls:
        stems = [f"{track.path.parent.name}/{track.path.stem}" for track in call.audio]
        for name in (call.name, *stems):
            parts = fold(name).split("/")
            for first in range(len(parts)):
                owners["/".join(parts[first:])].add(call.name)
    known = {key: next(iter(names)) for key, names in owners.items() if len(names) == 1}
    ids = Counter(call.listed_id for call in calls)
    known |= {
        fold(call.listed_id): call.name for call in calls if call.listed_id and ids[call.listed_id] == 1
    }
    known |= {fold(call.name): call.name for call in calls}

    unpadded = by_unpadded_id(known)

    def find(call_id: str, file: object) -> str | None:
        for name in (call_id, file) if isinstance(file, str) else (call_id,):
            parts = [*fold(name).replace("\\", "/").split("/")[:-1], recording_name(fold(name))]
            for key in (fold(name), *("/".join(parts[first:]) for first in range(len(parts)))):
                if key in known:
                    return known[key]
        return unpadded.get(without_zeros(fold(call_id)))

    files = table[next(column for column in ("file", "audio_file", "call_id") if column in table)]
    return pd.Series(list(map(find, table["call_id"], files)), index=table.index, dtype=object)


def by_unpadded_id(names: Mapping[str, str]) -> dict[str, str]:
    """``names`` under the ids that a spreadsheet makes of its keys, where only one name has that id.

    >>> by_unpadded_id({"0412": "a", "07": "b", "007": "c"})
    {'412': 'a'}
    """
    owners = defaultdict(set)
    for key, name in names.items():
        owners[without_zeros(key)].add(name)
    return {key: own.pop() for key, own in owners.items() if len(own) == 1}


def _with_track_offsets(
    table: pd.DataFrame, matched: pd.Series, calls: Sequence[Call], path: Path
) -> pd.DataFrame:
    """In a table with a row for each party's file, a plain ``offset`` is that party's."""
    if "offset" not in table:
        return table
    parties = {
        (call.name, fold(track.path.stem)): party
        for call in calls
        if len({track.path for track in call.audio}) == 2
        for party, track in zip(tables.SPEAKERS, call.audio, strict=True)
    }
    files = table["file"].fillna(table["call_id"]) if "file" in table else table["call_id"]
    keys = zip(matched, files.map(recording_name).map(fold), strict=True)
    party = pd.Series([parties.get(key) for key in keys], index=table.index)
    if party.isna().all():
        return table
    fix = "Name one party's file in such a row, or call the column caller_offset or agent_offset."
    whose = matched.notna() & party.isna() & (table["offset"].fillna(0) != 0)
    checks.refuse_rows(
        table, whose, str(path), "cannot tell whose offset this is", ["call_id", "offset"], fix
    )
    own = pd.DataFrame({f"{who}_offset": table["offset"].where(party == who) for who in tables.SPEAKERS})
    return _overlaid(table.drop(columns="offset"), own)
