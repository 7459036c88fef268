"""The optional calls table: who called, and the columns to slice by."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from turnlab import formats
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import listed
from turnlab.corpus import tables
from turnlab.corpus.readers.folder import Call
from turnlab.corpus.readers.pairing import fold
from turnlab.formats.named_tables import recording_name

_GROUP_TITLES = ("group", "speaker", "speaker_id", "caller_id")
_CALLER_TITLES = ("caller", "caller_channel")
#: Columns that turnlab fills itself. The table's own are kept, as call_duration and so on.
_TAKEN = {
    *(column for columns in tables.COLUMNS.values() for column in columns),
    *tables.AUDIO_COLUMNS,
    *("annotation_version", "sample_rate", "codec", "reason", "certainty", "earliest", "latest"),
    *("score", "fire", "cause", "latency", "cutoff", "missed", "premature", "length"),
}


def read_facts(path: Path | None, calls: Sequence[Call]) -> tuple[pd.DataFrame, list[str]]:
    """A row for each call by its name, with ``group`` and ``caller``; and notes on what did not match."""
    names = pd.Index([call.name for call in calls], name="call_id")
    if path is None:
        return pd.DataFrame({"group": names, "caller": None}, index=names), []
    table = formats.read_calls(path)
    known = {fold(track.path.stem): call.name for call in calls for track in call.audio}
    known |= {fold(name): name for name in names}
    matched = table["call_id"].map(
        lambda name: known.get(fold(name)) or known.get(fold(recording_name(name)))
    )
    if matched.isna().all():
        raise TurnlabError(
            f"{path}: none of its calls ({listed(table['call_id'])}) is among the recordings "
            f"({listed(names)}). A call_id is a recording's name, without its ending and its party."
        )
    notes = []
    if matched.isna().any():
        notes.append(
            f"{path.name} names calls that were not found: {listed(table['call_id'][matched.isna()])}."
        )
    if len(absent := names.difference(matched.dropna())):
        notes.append(f"{path.name} has no row for {listed(absent)}.")
    facts = table.drop(columns=["call_id", "file"], errors="ignore").replace("", None)
    facts = facts.apply(_one_spelling).groupby(matched).first().reindex(names)
    group, caller = (_take(facts, titles) for titles in (_GROUP_TITLES, _CALLER_TITLES))
    facts = facts.astype(object).fillna("unknown").rename(columns=lambda c: f"call_{c}" if c in _TAKEN else c)
    return facts.assign(group=group.fillna(names.to_series()), caller=caller), notes


def _one_spelling(cells: pd.Series) -> pd.Series:
    """Values that differ only in letter case are one value, spelt as it first was."""
    return cells.groupby(cells.map(fold, na_action="ignore")).transform("first") if cells.count() else cells


def _take(facts: pd.DataFrame, titles: Sequence[str]) -> pd.Series:
    for title in titles:
        if title in facts:
            cells = facts.pop(title).convert_dtypes()
            return cells.astype("string").astype(object).where(cells.notna(), None)
    return pd.Series(None, index=facts.index, dtype=object)
