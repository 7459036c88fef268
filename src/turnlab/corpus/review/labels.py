"""Pauses and overlaps as one list of labels."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus

#: The labels that each kind of row may have.
KINDS = {"pause": tables.PAUSE_LABELS, "overlap": tables.OVERLAP_LABELS}
#: The ``reason`` of a label that a reviewer wrote.
REVIEW = "review"
_KEY, _REVIEWED = ["kind", "id"], ["label", "start", "end"]


def labels_of(corpus: Corpus) -> pd.DataFrame:
    """The columns that pauses and overlaps share, with ``kind``, ``id``, ``certainty`` and two marks.

    ``heard`` marks the labels that a reviewer is known to have checked. ``reviewed`` marks those that this
    version stands for: what its reviewer returned or, if it did not come from a review, all of them.
    """
    if not isinstance(corpus, Corpus):
        raise TurnlabError(f"Expected a corpus from turnlab.load, not {type(corpus).__name__}.")
    pauses = corpus.pauses.reindex(columns=corpus.pauses.columns.union(["start"]))
    parts = []
    for kind, table in {"pause": pauses, "overlap": corpus.overlaps}.items():
        sure = (table["label"] != "ambiguous").astype(float)
        part = table.reindex(columns=["call_id", "group", "start", "label", "label_source", "reason"])
        parts.append(
            part.astype({"reason": object}).assign(
                kind=kind,
                id=table[f"{kind}_id"],
                end=table["start"] + table["duration"] if kind == "pause" else table["end"],
                certainty=pd.to_numeric(table.get("certainty", sure), errors="coerce").fillna(sure),
                reviewed=table.get("reviewed", True),
                heard=(part["reason"] == REVIEW) | table.get("reviewed", False),
            )
        )
    types = {"reviewed": bool, "heard": bool, "start": float, "end": float}
    return pd.concat(parts, ignore_index=True).astype(types)


def fingerprint(labels: pd.DataFrame, queue: pd.DataFrame) -> str:
    """Identifies the labels that ``queue`` names by ``kind`` and ``id``, as they stand in a corpus."""
    own = queue[["kind", "id"]].astype(object).merge(labels.astype({"id": object}), how="left")
    return files.hash_table(own[["kind", "id", "label", "start", "end"]].round(3))


def replaced(old: Corpus, new: Corpus) -> dict[str, list[Any]]:
    """The labels of ``old`` that a review changed or moved, as an entry of ``earlier_labels``."""
    before, after = labels_of(old), labels_of(new)
    changed = before[_REVIEWED].compare(after[_REVIEWED]).index
    return {column: before.loc[changed, column].tolist() for column in (*_KEY, *_REVIEWED)}


def versions_of(corpus: Corpus) -> Iterator[pd.DataFrame]:
    """``labels_of`` as they are, and then as they were before each review, the latest first."""
    labels = labels_of(corpus).astype({"id": object})
    yield labels
    for entry in reversed(corpus.earlier_labels):
        indexed = labels.set_index(_KEY)
        indexed.update(pd.DataFrame(entry, dtype=object).astype(labels.dtypes[list(entry)]).set_index(_KEY))
        labels = indexed.reset_index()
        yield labels


def next_speech(corpus: Corpus, labels: pd.DataFrame, speaker: str) -> pd.Series:
    """When ``speaker`` next begins to make a sound after each label's start. NaN if they never do."""
    types = {"call_id": str, "start": float}
    spoken = corpus.segments.loc[corpus.segments["speaker"] == speaker, list(types)].astype(types)
    spoken = spoken.assign(speech=spoken["start"]).sort_values("start")
    starts = labels[list(types)].astype(types).dropna(subset="start").sort_values("start")
    found = pd.merge_asof(starts, spoken, on="start", by="call_id", direction="forward")
    return found["speech"].set_axis(starts.index).reindex(labels.index)
