"""What a private run may show and store. Its ids are aliases from the start: see ``_base/privacy.py``."""

import pandas as pd

from turnlab._base import privacy
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus

#: Text columns that a run computes. Like the numbers that it computes, they may be stored.
_COMPUTED_WORDS = {
    *("length", "detector", "option", "setting", "runtime", "sdk_version"),
    *("event", "action", "kind", "place", "ending", "status", "problem", "detail"),
    *("invariant", "source", "reply", "before", "after", "metric", "per"),
}
#: The time of day would find a call in the phone records.
_CLOCK_TIMES = {"recording_start", "logged_at"}


def require_anonymised(corpus: Corpus) -> None:
    """In a private run, refuse a corpus that still has its real ids."""
    run = privacy.current()
    if run and not corpus.calls["call_id"].isin(run.aliases["call_id"].ids).all():
        raise TurnlabError(
            "A private run hides the ids of the calls that turnlab.load returns, and this corpus was made in "
            "another way. Save it with corpus.save(folder), and load that folder."
        )


def shareable_table(frame: pd.DataFrame) -> pd.DataFrame:
    """In a private run, a table of calls or pauses keeps only the columns that cannot identify a caller.

    No other cell is changed than an id that has no alias yet, such as that of a log without a recording.
    """
    if (run := privacy.current()) is None or not frame.columns.isin(privacy.ID_COLUMNS).any():
        return frame
    withheld = [name for name in frame if not _may_store(frame[name], run)]
    run.withheld_columns.update(withheld)
    kept = privacy.aliased(privacy.unaliased(frame.drop(columns=withheld)))
    kept.attrs = run.remark(frame.attrs)
    return kept


def _may_store(column: pd.Series, run: privacy.PrivateRun) -> bool:
    if privacy.is_shareable(column) or column.name in run.slices:
        return True
    if column.name in run.withheld_columns or column.name in _CLOCK_TIMES:
        return False
    return pd.api.types.is_numeric_dtype(column) or column.name in _COMPUTED_WORDS
