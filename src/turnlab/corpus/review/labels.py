"""Pauses and overlaps as one list of labels, and the corpus that follows when some of them change."""

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.labelling import make_id

#: The labels that each kind of row may have.
KINDS = {"pause": tables.PAUSE_LABELS, "overlap": tables.OVERLAP_LABELS}


def labels_of(corpus: Corpus) -> pd.DataFrame:
    """The columns that pauses and overlaps share, with ``kind``, ``id``, ``certainty`` and ``reviewed``.

    In a corpus that is not the result of a review, every label counts as reviewed.
    """
    if not isinstance(corpus, Corpus):
        raise TurnlabError(f"Expected a corpus from turnlab.load, not {type(corpus).__name__}.")
    pauses = corpus.pauses.reindex(columns=corpus.pauses.columns.union(["start"]))
    parts = []
    for kind, table in {"pause": pauses, "overlap": corpus.overlaps}.items():
        sure = (table["label"] != "ambiguous").astype(float)
        parts.append(
            table.reindex(columns=["call_id", "group", "start", "label", "label_source"]).assign(
                kind=kind,
                id=table[f"{kind}_id"],
                end=table["start"] + table["duration"] if kind == "pause" else table["end"],
                certainty=pd.to_numeric(table.get("certainty", sure), errors="coerce").fillna(sure),
                reviewed=table.get("reviewed", True),
            )
        )
    return pd.concat(parts, ignore_index=True).astype({"reviewed": bool, "start": float, "end": float})


def next_version(version: str) -> str:
    """
    >>> next_version("1"), next_version("rule-9"), next_version("pilot")
    ('2', 'rule-10', 'pilot.2')
    """
    return (
        re.sub(r"\d+$", lambda n: str(int(n[0]) + 1), version) if version[-1:].isdigit() else f"{version}.2"
    )


def revise(
    corpus: Corpus, changes: pd.DataFrame, reviewed: pd.DataFrame, version: str | None, note: str
) -> Corpus:
    """A new annotation version. Both tables have ``kind`` and ``id``.

    ``changes`` also has ``label``, ``label_source``, ``certainty``, ``start`` and ``end``: NaN for no change.
    """
    version = next_version(corpus.annotation_version) if version is None else str(version)
    if version in ("", corpus.annotation_version):
        raise TurnlabError(
            f"The new annotation version needs a name other than {corpus.annotation_version!r}."
        )
    revised = {}
    for kind, table in {"pause": corpus.pauses, "overlap": corpus.overlaps}.items():
        ids = table[f"{kind}_id"]
        new = changes[changes["kind"] == kind].set_index("id").reindex(ids).set_axis(table.index)
        table = table.assign(reviewed=ids.isin(reviewed["id"][reviewed["kind"] == kind]))
        if kind == "pause" and "start" in table:
            new["duration"] = _durations(corpus, new)
        for column in table.columns.intersection(new.columns):
            table[column] = table[column].mask(new[column].notna(), new[column])
        if "reason" in table:
            table["reason"] = table["reason"].mask(new["label"].notna(), "review")
        revised[f"{kind}s"] = table
    if {"start", "turn_id"} <= set(corpus.pauses) and len(corpus.turns):
        revised["pauses"], revised["turns"] = _with_turns(corpus, revised["pauses"])
    notes = (*corpus.notes, f"Annotation version {version}: {note}")
    return dataclasses.replace(corpus, **revised, annotation_version=version, notes=notes)


def _durations(corpus: Corpus, new: pd.DataFrame) -> pd.Series:
    """A hold lasts until the caller goes on, and an end until anyone speaks, unless its end was moved."""
    pauses = corpus.pauses
    start = new["start"].fillna(pauses["start"])
    end = pauses["start"] + pauses["duration"]
    relabelled = new["label"].isin(["hold", "end"]) & (new["label"] != pauses["label"])
    for row in pauses[relabelled & new["end"].isna()].itertuples():
        later = corpus.segments[corpus.segments["call_id"] == row.call_id]
        if later.empty:
            continue
        later = later[later["start"] > row.start]
        if new["label"][row.Index] == "end":
            end[row.Index] = np.fmin(end[row.Index], later["start"].min())
        else:
            end[row.Index] = _resumption(corpus, row, later)
    fix = "The caller never speaks again, so label it end or ambiguous."
    checks.refuse_rows(pauses, end.isna(), "corrections", "cannot be a hold", ["pause_id", "start"], fix)
    touched = relabelled | new["start"].notna() | new["end"].notna()
    return (new["end"].fillna(end) - start).clip(lower=0).round(6).where(touched)


def _resumption(corpus: Corpus, pause: Any, later: pd.DataFrame) -> float:
    """When the caller next takes the floor. Their backchannels lie in no turn, and do not count."""
    sounds = later["start"][later["speaker"] == "caller"].sort_values()
    turns = corpus.turns[(corpus.turns["call_id"] == pause.call_id) & (corpus.turns["speaker"] == "caller")]
    in_turn = (time for time in sounds if ((turns["start"] <= time) & (time < turns["end"])).any())
    return next(in_turn, sounds.min())


def _with_turns(corpus: Corpus, pauses: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split a caller's turn at a new end, and join two at a new hold. The earlier part keeps its id."""
    old = corpus.pauses
    changed = (pauses["label"] != old["label"]) | (pauses["start"] != old["start"])
    turns = {turn["turn_id"]: turn for turn in corpus.turns.to_dict("records")}
    turn_ids = pauses["turn_id"].copy()
    for call_id, own in pauses[pauses["call_id"].isin(pauses["call_id"][changed])].groupby("call_id"):
        rows = list(own.sort_values("start").itertuples())
        was = {row.turn_id: turns.pop(row.turn_id) for row in rows if row.turn_id in turns}
        turn = dict(was[rows[0].turn_id])
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            turn_ids[row.Index], turns[turn["turn_id"]] = turn["turn_id"], turn
            closed = following is None or following.turn_id != row.turn_id
            turn["end"] = was[row.turn_id]["end"] if closed and not changed[row.Index] else row.start
            if following is None:
                break
            verdict = row.label if row.label != old["label"][row.Index] else ""
            if closed and verdict != "hold":
                turn = dict(was[following.turn_id])
            elif verdict == "end":
                spoken = corpus.segments[corpus.segments["call_id"] == call_id]
                start = _resumption(corpus, row, spoken[spoken["start"] > row.start])
                start = min(np.nan_to_num(start, nan=row.start + row.duration), following.start)
                turn = was[row.turn_id] | {"turn_id": make_id(str(call_id), "tc", start), "start": start}
    table = pd.DataFrame(turns.values()).astype(corpus.turns.dtypes)
    return pauses.assign(turn_id=turn_ids), table.sort_values(["call_id", "start"], kind="stable")
