"""A corpus from a table of labelled pauses alone."""

from pathlib import Path

from turnlab import formats
from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.formats.table import TABLE_SUFFIXES


def find(source: Path) -> Path | None:
    """``source`` if it is a table with a pause_id column, or a folder's table that is called pauses."""
    if source.is_dir():
        named = (path for path in sorted(source.iterdir()) if path.stem.lower() == "pauses")
        return next((path for path in named if path.suffix.lower() in TABLE_SUFFIXES), None)
    if source.suffix.lower() not in TABLE_SUFFIXES:
        return None
    try:
        formats.read_table(source, required=["pause_id"])
    except TurnlabError as error:  # Any other fault is for read_pauses to name.
        if "missing column pause_id" in str(error) and "pauses" not in source.stem.lower():
            return None
    return source


def read(source: Path, *, min_hold: float) -> Corpus:
    path = find(source) or source
    pauses = formats.read_pauses(path)
    notes = ["This is a table of pauses, with no audio or words.", *pauses.attrs.get("notes", [])]
    if "call_id" not in pauses:
        pauses["call_id"] = pauses["group"]
    checks.require_filled(pauses, "call_id", str(path), "pause_id")
    torn = pauses.groupby("call_id")["group"].transform("nunique") > 1
    checks.refuse_rows(pauses, torn, str(path), "one call is in two groups", ["pause_id", "call_id", "group"])
    # The recordings are not here: a call lasts for as long as its pauses show.
    ends = pauses["duration"] + pauses.get("start", 0.0)
    calls = pauses.assign(duration=ends).groupby("call_id", as_index=False, sort=False)
    return Corpus(
        calls=calls.agg({"group": "first", "duration": "max"}).assign(label_source="imported"),
        pauses=pauses,
        name=source.resolve().name,
        min_hold=min_hold,
        notes=tuple(notes),
    )
