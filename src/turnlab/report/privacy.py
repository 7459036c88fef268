"""The kernel's part in a private run: tables and figures without what identifies a caller.

The runner redacts the executed notebook and the manifest afterwards, with the ids that are noted here.
"""

import functools
import itertools
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base.redaction import ID_COLUMNS, Redaction
from turnlab._base.run_files import PRIVATE_VARIABLE
from turnlab.corpus.corpus import Corpus

#: These describe a recording or a pause, and not the caller. Any other column of a corpus is the user's own.
SAFE_COLUMNS = {
    *ID_COLUMNS,
    *("language", "condition", "label_source", "annotation_version", "codec", "long_wait", "transcribed_by"),
    *("label", "cause", "verdict", "unclear_caller", "prompt", "prompt_source"),
}
#: These are safe as numbers. As text, a user's "start" or "score" may be anything.
_SAFE_NUMBERS = {
    *("start", "end", "duration", "earliest", "latest", "bot_start", "certainty", "sample_rate"),
    *("score", "fire", "latency"),
}
#: Words that a run computes. Like the numbers that it computes, they stay unless the corpus has the column.
_COMPUTED_WORDS = {
    *("length", "detector", "option", "setting", "runtime", "sdk_version"),
    *("event", "action", "kind", "place", "ending", "status", "problem", "detail"),
    *("invariant", "source", "reply", "before", "after", "metric", "per"),
}
#: The time of day would find a call in the phone records.
_CLOCK_TIMES = {"recording_start", "logged_at"}
#: A cell that looks like this is a name, an address, a number or a sentence, and not an everyday word.
_TELLING = re.compile(r"\S \S|@|\d{5}")


def protect(corpus: Corpus) -> None:
    """In a private run, note the corpus's ids and the user's own columns. Otherwise do nothing."""
    if (redaction := _redaction()) is None:
        return
    tables = (corpus.calls, corpus.turns, corpus.pauses, corpus.overlaps)
    for column in ID_COLUMNS:
        ids = [table[column].dropna() for table in tables if column in table]
        redaction.add_ids(column, itertools.chain(*ids))
    # A copy that was dropped is no call of the corpus, and the report on its health names it.
    redaction.add_ids("call_id", corpus.health["call_id"])
    own = {column for table in tables for column in table} - SAFE_COLUMNS
    redaction.users_columns = sorted({*(redaction.users_columns or []), *map(str, own)})
    # A search for bad slices can quote any column. A refusal can quote any cell of a file.
    withheld = (own & {*corpus.calls, *corpus.pauses}) - {*redaction.slices, "reason"}
    columns = [table[column] for table in (corpus.calls, corpus.pauses) for column in withheld & set(table)]
    cells = {cell for column in columns for cell in column if isinstance(cell, str)}
    redaction.add_secrets([*filter(_TELLING.search, cells), *corpus.excluded])
    _save(redaction)


def protect_outcomes(*outcomes: pd.DataFrame) -> None:
    """``protect``, for a run that reads other runs' outcomes and no corpus."""
    if (redaction := _redaction()) is None:
        return
    for column in ID_COLUMNS:
        redaction.add_ids(
            column, itertools.chain(*(one[column].dropna() for one in outcomes if column in one))
        )
    own = {str(column) for one in outcomes for column in one} - SAFE_COLUMNS
    redaction.users_columns = sorted({*(redaction.users_columns or []), *own})
    _save(redaction)


def table(frame: pd.DataFrame) -> pd.DataFrame:
    """The table as a private run may show and store it. In any other run, the table itself."""
    if (redaction := _redaction()) is None:
        return frame
    ids = [column for column in ID_COLUMNS if column in frame]
    withheld = [column for column in frame if ids and not _is_safe(frame[column], redaction)]
    kept = frame.drop(columns=withheld)
    for column in ids:
        redaction.add_ids(column, kept[column].dropna())
        kept[column] = kept[column].astype(object).map(str, "ignore").map(redaction.aliases[column])
    for column in kept:
        if column not in ids and not pd.api.types.is_numeric_dtype(kept[column]):
            text = functools.cache(redaction.text)
            kept[column] = [text(cell) if isinstance(cell, str) else cell for cell in kept[column]]
    kept.attrs = redaction.value(frame.attrs)
    if ids:
        redaction.withheld_columns = sorted({*redaction.withheld_columns, *map(str, withheld)})
        _save(redaction)
    return kept


def _is_safe(column: pd.Series, redaction: Redaction) -> bool:
    name, is_number = column.name, pd.api.types.is_numeric_dtype(column)
    if name in SAFE_COLUMNS or name in redaction.slices or (name in _SAFE_NUMBERS and is_number):
        return True
    if redaction.users_columns is None or name in redaction.users_columns or name in _CLOCK_TIMES:
        return False
    return is_number or name in _COMPUTED_WORDS


def redact_figure(figure: Any) -> None:
    """In a private run, rewrite the figure's titles and labels before it is drawn."""
    if (redaction := _redaction()) is None:
        return
    from matplotlib.text import Text

    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (redacted := redaction.value(labels)) != labels:
            axis.set_ticks(axis.get_ticklocs(), redacted)
    for text in figure.findobj(Text):
        text.set_text(redaction.text(text.get_text()))


def _redaction() -> Redaction | None:
    path = os.environ.get(PRIVATE_VARIABLE)
    return _read_once(path) if path else None


@functools.cache
def _read_once(path: str) -> Redaction:
    return Redaction.read(Path(path))


def _save(redaction: Redaction) -> None:
    redaction.write(Path(os.environ[PRIVATE_VARIABLE]))
