"""A call's labels as a file for Audacity or Praat, and such a file read back with its corrections."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.corpus.review.labels import KINDS
from turnlab.formats import read_segments

SUFFIXES = {"audacity": ".txt", "textgrid": ".TextGrid"}
FORMATS = {suffix.lower(): format for format, suffix in SUFFIXES.items()}
#: An edge that is further than this many seconds from where it was written has been moved.
_MOVED = 0.005
#: A label that has lost its number is the one that started within this many seconds of it.
_SAME_PLACE = 0.05
#: A start that is further off than this is of another pause, or on another clock.
_FURTHEST = 2.0
_NAMES = {"pause": "a pause", "overlap": "an overlap"}


def write(path: Path, labels: pd.DataFrame, duration: float) -> None:
    """Write one call's rows of an exported queue, in the format that the ending of ``path`` names."""
    labels = labels.sort_values("start")
    labels = labels.assign(text=labels["shown"] + " #" + labels["number"].astype(str))
    with files.atomic(path) as scratch:
        if path.suffix == SUFFIXES["audacity"]:
            lines = (f"{row.start:.6f}\t{row.end:.6f}\t{row.text}\n" for row in labels.itertuples())
            scratch.write_text("".join(lines), encoding="utf-8")
        else:
            _write_textgrid(scratch, labels, duration)


def _write_textgrid(path: Path, labels: pd.DataFrame, duration: float) -> None:
    """Intervals of one tier cannot overlap, so those that do go to a further tier."""
    from praatio import textgrid

    grid = textgrid.Textgrid(0, float(max(duration, labels["end"].max())))
    for kind, own in labels.groupby("kind", sort=False):
        tiers: list[list[Any]] = []
        for row in own.itertuples():
            interval = (row.start, row.end, row.text)
            free = [tier for tier in tiers if tier[-1][1] <= row.start]
            if free:
                free[0].append(interval)
            else:
                tiers.append([interval])
        for number, intervals in enumerate(tiers, 1):
            name = f"{kind}s" if number == 1 else f"{kind}s {number}"
            grid.addTier(textgrid.IntervalTier(name, intervals, 0, grid.maxTimestamp))
    grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)


def read(path: Path, queue: pd.DataFrame) -> pd.DataFrame:
    """A row for each label that has a word. Its ``label``, ``start`` and ``end`` are missing if unedited.

    ``queue`` is the exported one, indexed by number.
    """
    segments = read_segments(path, format=FORMATS[path.suffix.lower()], time_unit="s")
    numbers = [_number_in(text) for text in segments["text"]]
    own = queue[queue["file"] == path.stem]
    if own.empty:  # Audacity saves under a name of its own, and then the numbers tell the call.
        own = queue[queue["file"].isin(queue["file"][queue.index.isin(numbers)])]
    rows = []
    for segment, number in zip(segments.itertuples(), numbers, strict=True):
        where = f"{path}: the label {segment.text!r:.60} at {segment.start:g} s"
        word = segment.text.partition("#")[0].strip().strip(".,;:'\"").lower()
        if number is None:
            number = _unnumbered(where, segment.start, word, own[~own.index.isin(numbers)])
        elif number not in own.index:
            raise TurnlabError(f"{where} has a number that is not one of this call's in queue.csv.")
        sent = own.loc[number]
        if word not in ("?", f"{sent['kind']}?"):
            rows.append({"kind": sent["kind"], "id": sent["id"], **_edits(where, word, segment, sent)})
    table = pd.DataFrame(rows, columns=["kind", "id", "label", "start", "end"])
    return table.assign(file=path.name)


def _number_in(text: str) -> int | None:
    found = re.search(r"#\s*(\d{1,9})", text)
    return int(found[1]) if found else None


def _edits(where: str, word: str, segment: Any, sent: pd.Series) -> dict[str, Any]:
    words = KINDS[sent["kind"]]
    if word not in words:
        raise TurnlabError(f"{where} is of {_NAMES[sent['kind']]}. {checks.did_you_mean(word, words)}")
    if abs(segment.start - sent["start"]) > _FURTHEST:
        raise TurnlabError(f"{where} was written at {sent['start']:g} s. Was the audio cut or shifted?")
    edits: dict[str, Any] = {"label": None if word == sent["shown"] else word}
    for edge, time in {"start": segment.start, "end": segment.end}.items():
        edits[edge] = time if abs(time - sent[edge]) > _MOVED else np.nan
    return edits


def _unnumbered(where: str, start: float, word: str, unclaimed: pd.DataFrame) -> int:
    near = unclaimed[(unclaimed["start"] - start).abs() <= _SAME_PLACE]
    if len(near) > 1:
        near = near[[word in KINDS[kind] for kind in near["kind"]]]
    if len(near) != 1:
        raise TurnlabError(
            f"{where} has no number, and no exported label starts there. Give it its number from queue.csv, "
            "as in 'hold #12'. If it is new, remove it: a review cannot add labels."
        )
    return int(near.index[0])
