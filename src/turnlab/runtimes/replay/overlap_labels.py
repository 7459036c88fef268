"""Labels for the sounds over the agent, from someone who knows what they were."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks, privacy
from turnlab._base.errors import TurnlabError
from turnlab._base.findings.corpus import overlap_labels_added
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.labelling import make_id
from turnlab.corpus.private import anonymised, with_real_ids
from turnlab.formats import read_table
from turnlab.formats.named_tables import FILE_TITLES, recording_name
from turnlab.runtimes.replay.recorded import STOP_HORIZON, rows_in_calls

#: A label belongs to the sound that begins within this much of it. One without a sound lasts this long.
NEAR = 0.5
#: An agent that fell silent this shortly before a labelled sound was only drawing breath.
_BREATH = 1.0
_COLUMNS = ["call_id", "start", "label"]
_CATEGORIES = {"should_yield": "interruption", "should_not_yield": "backchannel"}


def label_overlaps(corpus: Corpus, labels: str | Path | pd.DataFrame | None = "auto") -> Corpus:
    """Replace turnlab's labels for overlaps, the caller's sounds during the agent's speech, with your own.

    An overlap that you do not label becomes "ambiguous", and is not scored. At each of your labels the agent
    is assumed to have had more to say, even if it stopped in the recording. That lets a replay test settings
    that would have kept it talking.

    Args:
        corpus: The calls.
        labels: A table or a table's file, with the columns ``call_id``, ``start`` (in seconds) and ``label``.
            It can also be a folder of scenario files in hotato's format. "auto" looks for such files in a
            folder named ``scenarios`` beside the folder of the recordings. With None, or if "auto" finds
            nothing, the corpus is returned unchanged.

    Returns:
        A copy of the corpus with those labels.

    Raises:
        TurnlabError: If a label is unknown, lies outside its call, or is given twice.
    """
    if isinstance(labels, str) and labels == "auto":
        labels = _scenarios_beside(corpus)
    if labels is None:
        return corpus
    # A table that was made in a private run has its aliases already. A file has the real ids.
    corpus = with_real_ids(corpus)
    if isinstance(labels, pd.DataFrame):
        labels = privacy.unaliased(labels)
    name, clips = "labels", not isinstance(labels, pd.DataFrame) and Path(labels).is_dir()
    if not isinstance(labels, pd.DataFrame):
        name, aliases = (
            Path(labels).name,
            {"call_id": ("call", "file", *FILE_TITLES), "start": ("onset", "time")},
        )
        labels = (
            _scenarios(Path(labels))
            if clips
            else read_table(labels, required=_COLUMNS, numeric=["start"], aliases=aliases)
        )
    known = _checked(corpus, labels, name)

    overlaps, turns = corpus.overlaps.assign(label="ambiguous"), corpus.turns.copy()
    calls, added = corpus.calls.set_index("call_id"), []
    sounds = corpus.segments[corpus.segments["speaker"] == "caller"]
    for call_id, start, label in known.sort_values("start").to_numpy():
        own = sounds[
            (sounds["call_id"] == call_id) & (sounds["end"] > start) & (sounds["start"] < start + NEAR)
        ]
        length = calls.loc[call_id, "duration"]
        end = own["end"].max() if len(own) else min(start + NEAR, length)
        same = (overlaps["call_id"] == call_id) & ((overlaps["start"] - start).abs() < NEAR)
        overlaps = overlaps[~same]
        row = {
            "overlap_id": make_id(call_id, "o", start),
            "call_id": call_id,
            "group": calls.loc[call_id, "group"],
        }
        added.append({**row, "start": start, "end": end, "label": label})

        agent = turns[(turns["call_id"] == call_id) & (turns["speaker"] == "agent")]
        if len(speaking := agent[(agent["start"] <= start) & (agent["end"] > start - _BREATH)]):
            turn = speaking["start"].idxmax()
            goes_on = min(start + STOP_HORIZON, length, *agent["start"][agent["start"] > start])
            turns.loc[turn, "end"] = max(turns.loc[turn, "end"], goes_on)

    kept = overlaps[list(tables.COLUMNS["overlaps"])]
    labelled = dataclasses.replace(
        corpus,
        calls=corpus.calls.assign(excerpt=True) if clips else corpus.calls,
        overlaps=pd.concat([kept, pd.DataFrame(added)]).sort_values(["call_id", "start"]),
        turns=turns,
        notes=(*corpus.notes, str(overlap_labels_added(len(added), name, STOP_HORIZON))),
    )
    return anonymised(labelled)


def _checked(corpus: Corpus, labels: pd.DataFrame, name: str) -> pd.DataFrame:
    checks.require_columns(labels, name, _COLUMNS)
    ids = labels["call_id"].astype(str)
    labels = labels.assign(
        call_id=ids.where(ids.isin(corpus.calls["call_id"]), ids.map(recording_name)),
        start=checks.numbers(labels, "start", name, "call_id"),
        label=labels["label"].astype(str).str.strip().str.lower(),
    )
    checks.require_among(labels, "label", tables.OVERLAP_LABELS, name, "call_id")
    labels = rows_in_calls(corpus, labels, "start", name)
    twice = pd.DataFrame({"call": labels["call_id"], "ms": np.round(labels["start"], 3)}).duplicated(
        keep=False
    )
    checks.refuse_rows(labels, twice, name, "a sound is labelled twice", _COLUMNS, "Keep one row for each.")
    return labels[_COLUMNS]


def _scenarios_beside(corpus: Corpus) -> Path | None:
    if not corpus.has_audio:
        return None
    folder = Path(corpus.calls["caller_audio"].iloc[0]).parent.parent / "scenarios"
    ours = any(b'"caller_onset_sec"' in path.read_bytes() for path in folder.glob("*.json"))
    return folder if ours else None


def _scenarios(folder: Path) -> pd.DataFrame:
    rows = {}
    for path in sorted(folder.glob("*.json")):
        try:
            scenario = json.loads(path.read_bytes())
            rows[path.name] = (
                scenario["audio"],
                scenario["caller_onset_sec"],
                _CATEGORIES[scenario["category"]],
            )
        except (ValueError, KeyError, TypeError) as error:
            raise TurnlabError(
                f"{path} is not a scenario with audio, caller_onset_sec and a category of "
                f"{' or '.join(_CATEGORIES)}: {error!r}."
            ) from error
    return pd.DataFrame.from_dict(rows, orient="index", columns=_COLUMNS)
