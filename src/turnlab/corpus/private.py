"""The corpus of a private run: aliases for its ids, and none of the user's own columns."""

import dataclasses
from typing import Any

import pandas as pd

from turnlab._base import privacy
from turnlab.core.outcomes import TEXT_COLUMNS
from turnlab.corpus import storage, tables
from turnlab.corpus.corpus import Corpus

#: Columns that describe a recording or a pause and not the caller. A private run may store them.
SHAREABLE_COLUMNS = {
    *privacy.ID_COLUMNS,
    *("language", "condition", "label_source", "annotation_version", "codec", "long_wait", "transcribed_by"),
    *("speaker", "label", "cause", "verdict", "unclear_caller", "prompt", "prompt_source"),
}
#: These may be stored if they hold numbers. A user's text column called "start" or "score" may hold anything.
SHAREABLE_NUMBERS = {
    *("start", "end", "duration", "earliest", "latest", "bot_start", "certainty", "sample_rate", "min_hold"),
    *("score", "fire", "latency"),
}
#: The analysis reads these, so the corpus keeps them. A private run never stores them.
_READ_ONLY_COLUMNS = {
    *tables.AUDIO_COLUMNS,
    *TEXT_COLUMNS,
    *("audio_file", "caller_file", "agent_file", "transcript_file", "log_file", "recording_start", "reason"),
}


def is_shareable(column: pd.Series) -> bool:
    """Whether a private run may store this column of a corpus."""
    is_number = pd.api.types.is_numeric_dtype(column)
    return column.name in SHAREABLE_COLUMNS or (column.name in SHAREABLE_NUMBERS and is_number)


def anonymised(corpus: Corpus) -> Corpus:
    """In a private run, the corpus as the analysis gets it. In any other run, the corpus itself."""
    if (run := privacy.current()) is None:
        return corpus
    # A copy that was dropped is in the health table alone. Its alias is numbered with those of the calls.
    privacy.aliased(pd.concat([corpus.calls[["call_id"]], corpus.health[["call_id"]]]))
    renamed = {name: anonymised_table(getattr(corpus, name)) for name in tables.COLUMNS}

    def unnamed(remark: Any) -> Any:
        # Loading may have quoted any id, so even one that looks like a count or a word is withheld.
        return run.remark(remark, certain=run.names)

    health = privacy.aliased(corpus.health[list(tables.HEALTH_COLUMNS)])
    return dataclasses.replace(
        corpus,
        **renamed,
        health=health.assign(detail=health["detail"].map(unnamed)),
        name=unnamed(corpus.name),
        notes=unnamed(corpus.notes),
        # The reason why a file was refused can quote any of its cells.
        excluded=(privacy.WITHHELD,) * len(corpus.excluded),
    )


def anonymised_table(table: pd.DataFrame) -> pd.DataFrame:
    """In a private run, a table of a corpus, or the outcomes of an earlier run, as the analysis gets it.

    Ids become aliases, and the user's own columns are dropped, but for those that the run slices by. A column
    of measurements or flags stays for the analysis, and is left out when a table is stored.
    """
    if (run := privacy.current()) is None or not table.columns.isin(privacy.ID_COLUMNS).any():
        return table
    table = privacy.aliased(table)
    for name in table:
        column = table[name]
        if name in run.slices and name not in privacy.ID_COLUMNS:
            table[name] = _without_names(column, run)
        elif not is_shareable(column) and name not in _READ_ONLY_COLUMNS:
            run.withheld_columns.add(name)
            if column.dtype.kind not in "fb":
                del table[name]
    return table


def _without_names(column: pd.Series, run: privacy.PrivateRun) -> pd.Series:
    """A slice's values remain, unless one of them is an id or a phone number. Then all are numbered."""
    values = column.dropna().unique().tolist()
    if run.remark(values) == values:
        return column
    return column.map(dict(zip(values, run.value_aliases.of(values), strict=True)))


def with_real_ids(corpus: Corpus) -> Corpus:
    """The corpus under its real ids, to match it against the user's files. It must not be shown."""
    if privacy.current() is None:
        return corpus
    return dataclasses.replace(
        corpus, **{name: privacy.unaliased(getattr(corpus, name)) for name in storage.TABLES}
    )
