"""Tables of labelled pauses, alone or with the audio clips that they lie in."""

import pandas as pd

from turnlab._base import checks
from turnlab.formats.callers import one_spelling
from turnlab.formats.groups import with_groups
from turnlab.formats.header import Columns, plain_name
from turnlab.formats.named_tables import (
    END_TITLES,
    FILE_TITLES,
    START_TITLES,
    check_pause_times,
    yes_or_no,
)
from turnlab.formats.source import PathLike, Source
from turnlab.formats.table import open_table

_LABEL_WORDS = {
    "hold": "hold holding pause mid mid_turn mid_turn_pause within_turn intra_turn continue keep "
    "continuation incomplete unfinished not_finished not_done non_final not_end no_end not_eot no_eot "
    "non_eot hesitation",
    "end": "end eot eou end_of_turn end_turn turn_end end_of_utterance endpoint complete completed finished "
    "done final shift turn_shift switch yield",
    "ambiguous": "ambiguous unsure uncertain unclear unknown",
}
#: Each word for a label, in lower case and without separators, and the label that it means.
LABELS = {word.replace("_", ""): label for label, words in _LABEL_WORDS.items() for word in words.split()}
#: Titles under which yes, true or 1 says that the turn is over.
_IS_END_TITLES = (
    *("is_end", "is_eot", "eot", "is_eou", "eou", "end_of_turn", "is_end_of_turn", "is_turn_end"),
    *("endpoint", "endpoint_bool", "is_endpoint", "is_complete", "complete", "turn_complete"),
)
_LABEL_TITLES = ("pause_label", "pause_type", "turn_label", "type", "class", "category", "annotation", "tag")
_TIMES = ["duration", "start", "earliest", "latest", "bot_start"]
_SILENCES = ("pause", "silence", "gap")

PAUSE_COLUMNS = Columns(
    layouts=[["pause_id", "group", "duration", "label"], ["pause_id", "duration", "label"]],
    numeric=_TIMES,
    aliases={"call_id": (), "turn_id": (), "long_wait": ()},
)
CLIP_COLUMNS = Columns(
    layouts=[
        ["file", "start", until, label] for label in ("label", "is_end") for until in ("end", "duration")
    ],
    numeric=[*_TIMES, "end"],
    aliases={
        "file": FILE_TITLES,
        "start": [f"{of}_{word}" for of in _SILENCES for word in ("start", *START_TITLES)] + [*START_TITLES],
        "end": [f"{of}_{word}" for of in _SILENCES for word in ("end", "offset", *END_TITLES)]
        + [*END_TITLES, "offset"],
        "duration": [f"{of}_{word}" for of in _SILENCES for word in ("duration", "dur", "length", "len")]
        + ["dur", "length"],
        "label": _LABEL_TITLES,
        "is_end": _IS_END_TITLES,
        **dict.fromkeys(["pause_id", "call_id", "turn_id", "long_wait"], ()),
    },
    blank_allowed=["end", "duration"],
    preferred_prefixes=_SILENCES,
)


def read_pauses(path: PathLike, *, caller_column: str | None = None) -> pd.DataFrame:
    """Read a table of labelled pauses.

    Args:
        path: A table with ``pause_id``, ``duration``, ``label``, and ``group`` or another column that names
            the caller. ``start``, ``earliest``, ``latest`` and any other columns are kept.
        caller_column: The column that names the caller, if the usual rule does not find it.

    Returns:
        A row for each pause, indexed by its row in the file, with times in seconds and ``label`` as
        "hold", "end" or "ambiguous". ``attrs["notes"]`` says which column told the callers apart.

    Raises:
        TurnlabError: If a column is missing, an id is repeated, or a time or label is not valid.
    """
    source = Source(path)
    table, known = open_table(source, PAUSE_COLUMNS)
    table = _checked(source, table, known, "pause_id")
    table, notes = with_groups(table, caller_column)
    if "call_id" in table:
        table["group"] = table["group"].fillna(table["call_id"])
    elif table["group"].isna().all() and len(table):
        raise source.error(
            "missing column group. Name each pause's caller in group, or give its column as caller_column."
        )
    checks.require_filled(table, "group", source.name, "pause_id")
    table.attrs["notes"] = [*source.notes, *map(str, notes)]
    return table


def read_clips(path: PathLike, time_unit: str | None = None) -> pd.DataFrame:
    """Read ``file``, ``start``, ``duration`` and ``label``. An end's duration may be missing."""
    source = Source(path)
    table, known = open_table(source, CLIP_COLUMNS, time_unit=time_unit)
    if "is_end" in table and ("label" not in table or labels_of(table["label"]).isna().all()):
        labels = yes_or_no(source, table, "is_end").map({True: "end", False: "hold"})
        table = table.drop(columns="is_end").rename(columns={"label": "own_label"}).assign(label=labels)
    if "end" in table:
        fix = "Are start and end swapped, or is the end a duration?"
        backwards, show = table["end"] < table["start"], ["file", "start", "end"]
        checks.refuse_rows(table, backwards, source.name, "end is before start", show, fix)
        table["duration"] = (table.pop("end") - table["start"]).round(9)
        known = known | {"duration"} if "end" in known else known - {"duration"}
    table = _checked(source, table, known, "file")
    endless = table["duration"].isna() & (table["label"] == "hold")
    fix = "Say when the caller went on."
    checks.refuse_rows(table, endless, source.name, "a hold has no end", ["file", "start"], fix)
    table.attrs["notes"] = source.notes
    return table


def labels_of(words: pd.Series) -> pd.Series:
    """The label that each word means, or a missing value.

    >>> labels_of(pd.Series(["EOT", "Mid-turn", "1"])).fillna("?").tolist()
    ['end', 'hold', '?']
    """
    return words.map({word: LABELS.get(plain_name(str(word)).replace("_", "")) for word in words.unique()})


def _checked(source: Source, table: pd.DataFrame, known: set[str], key: str) -> pd.DataFrame:
    if "pause_id" in table:
        checks.require_unique(table, "pause_id", source.name)
    labels = labels_of(table["label"])
    fix = "Use one of: hold, end, ambiguous. If 1 or yes marks the end of a turn, call the column is_end."
    checks.refuse_rows(table, labels.isna(), source.name, "unknown label", [key, "label"], fix)
    for word, label in dict(zip(table["label"].str.lower(), labels, strict=True)).items():
        if word != label:
            source.note(f"Read the label {word!r} as {label}.")
    table["label"] = labels
    for column in table.columns.intersection(_TIMES):
        check_pause_times(source, table, column, key, within_pause=column != "start" and column not in known)
    if "latest" in table and "earliest" in table:
        backwards, show = table["latest"] < table["earliest"], [key, "earliest", "latest"]
        checks.refuse_rows(table, backwards, source.name, "latest is before earliest", show, "Swap them.")
    if "call_id" in table:
        table["call_id"] = one_spelling(table["call_id"])
    if "long_wait" in table:
        table["long_wait"] = yes_or_no(source, table, "long_wait").fillna(False).astype(bool)
    return table
