"""The corpus that follows when some of its labels change: a new annotation version."""

import dataclasses
import itertools
import re
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab.corpus.corpus import Corpus, with_new_prompts
from turnlab.corpus.labelling import LONGEST_HOLD, make_id
from turnlab.corpus.recorded_bot import BOT_START
from turnlab.corpus.review.labels import REVIEW, next_speech, replaced


def next_version(version: str) -> str:
    """
    >>> next_version("1"), next_version("rule-9"), next_version("pilot")
    ('2', 'rule-10', 'pilot.2')
    """
    if number := re.search(r"\d+$", version):
        return f"{version[: number.start()]}{int(number[0]) + 1}"
    return f"{version}.2"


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
            table["reason"] = table["reason"].mask(new["label"].notna(), REVIEW)
        revised[f"{kind}s"] = table
    if {"start", BOT_START} <= set(corpus.pauses):
        revised["pauses"][BOT_START] = _bot_starts(corpus, revised["pauses"])
    if {"start", "turn_id"} <= set(corpus.pauses) and len(corpus.turns):
        revised["pauses"], revised["turns"] = _with_turns(corpus, revised["pauses"])
    revised["calls"] = _with_sources(corpus.calls, revised["pauses"], revised["overlaps"])

    unreviewed, still_true = str(findings.labels_favour_silero()), str(findings.times_favour_silero())
    notes = [still_true if old == unreviewed else old for old in corpus.notes]
    notes.append(f"Annotation version {version}: {note}{_overlong_holds(corpus.pauses, revised['pauses'])}")
    new_corpus = dataclasses.replace(corpus, **revised, annotation_version=version, notes=tuple(notes))
    return dataclasses.replace(
        with_new_prompts(new_corpus), earlier_labels=[*corpus.earlier_labels, replaced(corpus, new_corpus)]
    )


def _durations(corpus: Corpus, new: pd.DataFrame) -> pd.Series:
    """A hold lasts until the caller goes on, and an end until anyone speaks, unless its end was moved."""
    pauses = corpus.pauses
    start = new["start"].fillna(pauses["start"])
    end = pauses["start"] + pauses["duration"]
    relabelled = new["label"].isin(["hold", "end"]) & (new["label"] != pauses["label"])
    for row in pauses[relabelled & new["end"].isna()].itertuples():
        segments = corpus.segments[corpus.segments["call_id"] == row.call_id]
        if segments.empty:
            continue
        if new["label"][row.Index] == "end":
            end[row.Index] = np.fmin(end[row.Index], segments["start"][segments["start"] > row.start].min())
        else:
            end[row.Index] = _resumption(corpus, row)
    fix = "The caller never speaks again, so label it end or ambiguous."
    checks.refuse_rows(pauses, end.isna(), "corrections", "cannot be a hold", ["pause_id", "start"], fix)
    touched = relabelled | new["start"].notna() | new["end"].notna()
    return (new["end"].fillna(end) - start).clip(lower=0).round(6).where(touched)


def _resumption(corpus: Corpus, pause: Any) -> float:
    """When the caller next speaks, or NaN.

    A sound in no turn was taken for a backchannel. It is passed over if they take the floor within the
    longest hold. Otherwise it was their try at going on.
    """
    segments, turns = (
        table[(table["call_id"] == pause.call_id) & (table["speaker"] == "caller")]
        for table in (corpus.segments, corpus.turns)
    )
    sounds = segments["start"][segments["start"] > pause.start].sort_values()
    for time in sounds[sounds <= pause.start + LONGEST_HOLD]:
        if ((turns["start"] <= time) & (time < turns["end"])).any():
            return time
    return sounds.min()


def _bot_starts(corpus: Corpus, pauses: pd.DataFrame) -> pd.Series:
    """The bot spoke when it did, whatever the new label. An ambiguous pause had no such time noted."""
    old = corpus.pauses
    kept = (old[BOT_START] + (old["start"] - pauses["start"]).round(6)).clip(lower=0)
    gap = (next_speech(corpus, pauses, "agent") - pauses["start"]).round(6)
    # A pause of no length is one in which the bot was speaking already.
    found = gap.where(gap <= pauses["duration"]).mask(old["duration"] == 0, 0.0)
    settled = (old["label"] == "ambiguous") & (pauses["label"] != "ambiguous")
    return kept.fillna(found.where(settled))


def _with_sources(calls: pd.DataFrame, pauses: pd.DataFrame, overlaps: pd.DataFrame) -> pd.DataFrame:
    """A call whose labels now all come from one source has that as its own."""
    columns = ["call_id", "label_source"]
    sources = pd.concat([pauses[columns], overlaps[columns]]).drop_duplicates()
    single = sources.drop_duplicates("call_id", keep=False).set_index("call_id")["label_source"]
    found = calls["call_id"].map(single)
    return calls.assign(label_source=calls["label_source"].mask(found.notna(), found))


def _overlong_holds(old: pd.DataFrame, new: pd.DataFrame) -> str:
    count = ((new["label"] == "hold") & (old["label"] != "hold") & (new["duration"] > LONGEST_HOLD)).sum()
    if not count:
        return ""
    return (
        f" In {count:,} of the new holds the caller did not go on within {LONGEST_HOLD:g} s, so every "
        "setting with a shorter timeout cuts them off."
    )


def _with_turns(corpus: Corpus, pauses: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split a caller's turn at a new end, and join two at a new hold. The earlier part keeps its id."""
    relabelled = pauses["label"] != corpus.pauses["label"]
    changed = relabelled | (pauses["start"] != corpus.pauses["start"])
    turns = {turn["turn_id"]: turn for turn in corpus.turns.to_dict("records")}
    turn_ids = pauses["turn_id"].copy()
    for call_id, own in pauses[pauses["call_id"].isin(pauses["call_id"][changed])].groupby("call_id"):
        rows = list(own.sort_values("start").itertuples())
        old_turns = {row.turn_id: turns.pop(row.turn_id) for row in rows if row.turn_id in turns}
        turn = dict(old_turns[rows[0].turn_id])
        for row, following in itertools.zip_longest(rows, rows[1:]):
            turn_ids[row.Index] = turn["turn_id"]
            turns[turn["turn_id"]] = turn
            was_last = following is None or following.turn_id != row.turn_id
            if was_last and not changed[row.Index]:
                turn["end"] = old_turns[row.turn_id]["end"]
            else:
                turn["end"] = row.start
            if following is None:
                break
            new_label = row.label if relabelled[row.Index] else None
            if was_last and new_label != "hold":
                turn = dict(old_turns[following.turn_id])
            elif new_label == "end":
                resumed = np.nan_to_num(_resumption(corpus, row), nan=row.start + row.duration)
                start = min(resumed, following.start)
                turn = old_turns[row.turn_id] | {
                    "turn_id": make_id(str(call_id), "tc", start),
                    "start": start,
                }
    table = pd.DataFrame(turns.values()).astype(corpus.turns.dtypes)
    return pauses.assign(turn_id=turn_ids), table.sort_values(["call_id", "start"], kind="stable")
