"""A folder for a reviewer: each call's sound and labels, the least certain first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import BLOCK_SECONDS, track_of
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review.labels import labels_of
from turnlab.corpus.tables import SPEAKERS

MANIFEST, FORMAT, FORMAT_VERSION = "review.json", "turnlab review", 1
SUFFIXES = {"audacity": ".txt", "textgrid": ".TextGrid"}
#: A shorter label is drawn this long, so that it can be clicked and is an interval to Praat.
_SHORTEST = 0.05
_RATE = 16_000
_INSTRUCTIONS = """\
# Checking these labels

Start with the file whose name comes first. queue.csv lists the labels, the least certain at the top.
In each recording the caller is on the left and the agent on the right.

- Audacity: open the .flac, then File > Import > Labels. Save with File > Export Other > Export Labels.
- Praat: open the .flac and the .TextGrid, select both, View & Edit. Save with Save as text file.

A label reads like `hold #12`. Listen, correct the word, and keep the number. A remark may follow it.
Where a label has a `?`, put your word in place of everything before the number.

A pause of the caller is:
- `hold` if they have more to say, so that an answer would cut them off
- `end` if they have finished and an answer is due
- `ambiguous` if you cannot tell

A sound over the agent (an overlap) is `interruption`, `backchannel` ("mm-hm"), `noise`, `background` (someone
else's speech), `echo` (the agent's own voice) or `ambiguous`.

Move an edge if it is wrong. Do not add labels. Save into this folder, and delete the label files that you did
not get to, since a label that comes back unchanged counts as confirmed.
"""


def export_labels(
    corpus: Corpus,
    folder: str | Path,
    *,
    format: str = "audacity",
    count: int | None = None,
    hide_labels: bool = False,
    audio: bool = True,
) -> pd.DataFrame:
    """Write the ``count`` least certain labels (by default all) to a new folder, and return their queue.

    ``format`` is "audacity" or "textgrid". Nothing about any policy, score or rule is written.
    ``hide_labels`` writes "?" for each label, so that the reviewer's answers are their own.
    """
    checks.require_choice(format, "format", SUFFIXES)
    if count is not None:
        checks.require_count(count, "count")
    labels = labels_of(corpus)
    if labels.empty or labels["start"].isna().any():
        raise TurnlabError(
            f"{corpus.name} has no labels with a start time, so there is nothing to listen to."
        )
    folder = Path(folder).expanduser()
    files.require_empty(folder, "a review")
    queue = _queue(labels, count, hide_labels)
    calls = corpus.calls.set_index("call_id")
    for (name, call_id), own in queue.groupby(["file", "call_id"]):
        call = calls.loc[call_id].to_dict()
        with files.atomic(folder / f"{name}{SUFFIXES[format]}") as scratch:
            _WRITERS[format](scratch, own.sort_values("start"), call["duration"])
        if audio:
            _write_audio(folder / f"{name}.flac", call)
    shown = queue[["number", "file", "start", "end", "kind", "shown"]].rename(columns={"shown": "label"})
    files.write_csv(folder / "queue.csv", shown)
    (folder / "README.md").write_text(_INSTRUCTIONS, encoding="utf-8")
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "corpus": corpus.name,
        "annotation_version": corpus.annotation_version,
        "fingerprint": fingerprint(labels, queue),
        "labels": queue.to_dict("list"),
    }
    files.write_json(folder / MANIFEST, manifest, indent=None)
    return queue


def fingerprint(labels: pd.DataFrame, queue: pd.DataFrame) -> str:
    """Identifies the queue's labels as they stand in a corpus."""
    own = queue[["kind", "id"]].merge(labels, how="left")
    return files.hash_table(own[["kind", "id", "label", "start", "end"]].round(3))


def _queue(labels: pd.DataFrame, count: int | None, hide_labels: bool) -> pd.DataFrame:
    queue = labels.sort_values(["certainty", "call_id", "start"], kind="stable", ignore_index=True)[:count]
    if hide_labels:  # In order of certainty, the ambiguous ones would give themselves away.
        queue = queue.sort_values(["call_id", "start"], ignore_index=True)
    order, call_ids = pd.factorize(queue["call_id"])
    width = len(str(len(call_ids)))
    names = [f"{number:0{width}d}-{files.safe_name(str(call))}" for number, call in enumerate(call_ids, 1)]
    return queue[["kind", "id", "call_id"]].assign(
        number=queue.index + 1,
        file=np.array(names)[order],
        start=queue["start"].round(3),
        end=np.maximum(queue["end"], queue["start"] + _SHORTEST).round(3),
        shown=queue["kind"] + "?" if hide_labels else queue["label"],
    )


def _audacity(path: Path, labels: pd.DataFrame, _duration: float) -> None:
    lines = (f"{row.start:.6f}\t{row.end:.6f}\t{row.shown} #{row.number}\n" for row in labels.itertuples())
    path.write_text("".join(lines), encoding="utf-8")


def _textgrid(path: Path, labels: pd.DataFrame, duration: float) -> None:
    """Intervals of one tier cannot overlap, so those that do go to a further tier."""
    from praatio import textgrid

    grid = textgrid.Textgrid(0, float(max(duration, labels["end"].max())))
    for kind, own in labels.groupby("kind", sort=False):
        tiers: list[list[Any]] = []
        for row in own.itertuples():
            if not (free := [tier for tier in tiers if tier[-1][1] <= row.start]):
                tiers += (free := [[]])
            free[0].append((row.start, row.end, f"{row.shown} #{row.number}"))
        for number, intervals in enumerate(tiers, 1):
            name = f"{kind}s" + f" {number}" * (number > 1)
            grid.addTier(textgrid.IntervalTier(name, intervals, 0, grid.maxTimestamp))
    grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)


_WRITERS = {"audacity": _audacity, "textgrid": _textgrid}


def _write_audio(path: Path, call: Mapping[Any, Any]) -> None:
    """Both parties on the call's clock, whatever files and offsets they came from."""
    tracks = [track_of(call, speaker) for speaker in SPEAKERS]
    if not any(tracks):
        return
    with files.atomic(path) as scratch, soundfile.SoundFile(scratch, "w", _RATE, 2, format="FLAC") as sound:
        for start in np.arange(0, call["duration"], BLOCK_SECONDS):
            end = min(start + BLOCK_SECONDS, call["duration"])
            block = np.zeros((round((end - start) * _RATE), 2), dtype=np.float32)
            for channel, track in enumerate(tracks):
                samples = track.read(start, end, _RATE)[: len(block)] if track else block[:0, 0]
                block[: len(samples), channel] = samples
            sound.write(block.clip(-1, 1))
