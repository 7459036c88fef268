"""The user's own columns in a table of segments, such as ``task``, as slices of the pauses."""

from collections.abc import Iterable, Sequence

import pandas as pd

from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab.corpus.readers.call_speech import Speech
from turnlab.corpus.readers.calls_table import RESERVED
from turnlab.formats.callers import one_spelling
from turnlab.formats.groups import are_contacts

#: A column with more values than this holds ids or measurements, and not kinds of turn.
MOST_VALUES = 50


def with_slices(
    pauses: pd.DataFrame, found: Sequence[Speech], calls: pd.DataFrame, naming: Iterable[str]
) -> tuple[pd.DataFrame, list[Finding]]:
    """The pauses with those columns, but for the ones ``naming`` the caller; and notes.

    A pause takes the cell of the caller's last row before it, or the agent's if the caller's is empty.
    """
    rows = [
        {
            **dict(span.slices or ()),
            "call_id": speech.row["call_id"],
            "speaker": span.speaker,
            "start": span.start,
        }
        for speech in found
        for span in speech.sliced
    ]
    table = pd.DataFrame(rows, columns=None if rows else ["call_id", "speaker", "start"])
    own = table.columns.drop(["call_id", "speaker", "start", *naming], errors="ignore")
    if own.empty or pauses.empty:
        return pauses, []
    table = table.astype({"call_id": object}).sort_values("start")
    times = pauses[["call_id", "start"]].astype({"call_id": object}).sort_values("start")
    callers, agents = (
        pd.merge_asof(
            times, table[table["speaker"] == party], on="start", by="call_id", allow_exact_matches=False
        )
        .set_index(times.index)[own]
        .astype(object)
        for party in ("caller", "agent")
    )
    cells = callers.fillna(agents).reindex(pauses.index)
    kept = [
        column for column in own if table[column].nunique() <= MOST_VALUES and not are_contacts(table[column])
    ]
    slices = {}
    for column in kept:
        name = f"segment_{column}" if column in RESERVED else column
        of_call = pauses["call_id"].map(calls.set_index("call_id")[name]) if name in calls else "unknown"
        slices[name] = one_spelling(cells[column]).fillna(of_call)
    notes = []
    if slices:
        notes.append(findings.segment_columns_sliced(list(slices)))
    if unused := own.drop(kept).tolist():
        notes.append(findings.segment_columns_unused(unused))
    return pauses.assign(**slices), notes
