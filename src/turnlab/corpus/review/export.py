"""A folder for a reviewer: the page, and each call's sound and labels for Audacity or Praat."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import BLOCK_SECONDS, track_of
from turnlab.audio.writing import sound_writer
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review import label_files
from turnlab.corpus.review.answers import Answers, Origin
from turnlab.corpus.review.labels import fingerprint
from turnlab.corpus.review.page import PAGE, TEMPLATES, write_page
from turnlab.corpus.review.queue import Queue, make_queue
from turnlab.corpus.tables import SPEAKERS

MANIFEST, FORMAT = "review.json", "turnlab review"
#: Version 1 has no sample, and its folder no page.
FORMAT_VERSION = 2
#: Where no count is given, the page holds this many pauses. The usual sample lies among them.
USUAL_PAGE = 300
#: A shorter label is drawn this long, so that it can be clicked and is an interval to Praat.
_SHORTEST = 0.05
_RATE = 16_000


def export_labels(
    corpus: Corpus,
    folder: str | Path,
    *,
    format: str = "audacity",
    count: int | None = None,
    hide_labels: bool = False,
    audio: bool = True,
    sample: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Write a folder with which someone can check the labels by listening, without Python.

    The folder has a web page, review.html, and label files for Audacity or Praat. The labels come in the
    order of ``by_priority``. No detector's score or agent's setting is included, so these cannot bias the
    reviewer. ``read_corrections`` reads the corrections back.

    Args:
        corpus: The labelled calls.
        folder: A new or empty folder.
        format: The format of the label files: "audacity", or "textgrid" for Praat.
        count: How many labels to export. By default the label files have all of them, and the page has the
            first 300 pauses.
        hide_labels: Write "?" in place of each label in the label files, for a blind review. The page never
            shows the labels.
        audio: Pass False to leave out the recordings and review.html.
        sample: How many of the exported labels are a random sample, from which the error rate of all labels
            is estimated. The default is a third of them, and at most 100.
        seed: The random seed of that sample, and of the order among labels of equal priority.

    Returns:
        A row for each exported label, with its ``kind``, ``id`` and times, the ``file`` that it is in, its
        ``number`` there, and the word that the reviewer is ``shown``.

    Raises:
        TurnlabError: If the folder is not empty or cannot be written, or the labels have no start times.

    >>> import tempfile, turnlab as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_labels(tl.load("demo"), folder, count=3, audio=False)["number"].tolist()
    [1, 2, 3]
    """
    checks.require_choice(format, "format", label_files.SUFFIXES)
    queue = make_queue(corpus, count, sample, seed)
    folder = Path(folder).expanduser()
    files.require_empty(folder, "a review")

    numbered = _numbered(queue.labels, hide_labels)
    with files.filling(folder, last=MANIFEST) as scratch:
        _write_calls(scratch, corpus, numbered, label_files.SUFFIXES[format], audio)
        if audio and corpus.has_audio and len(queue.pauses):
            pauses = queue.pauses[: count or USUAL_PAGE]
            write_page(scratch / PAGE, corpus, Answers.blank(corpus, pauses, queue.sample))
        _write_queue(scratch, corpus, queue, numbered)
    return numbered


def _write_calls(folder: Path, corpus: Corpus, numbered: pd.DataFrame, suffix: str, audio: bool) -> None:
    calls = corpus.calls.set_index("call_id")
    for (name, call_id), own in numbered.groupby(["file", "call_id"]):
        call = calls.loc[call_id].to_dict()
        label_files.write(folder / f"{name}{suffix}", own, call["duration"])
        if audio:
            _write_audio(folder / f"{name}.flac", call)


def _write_queue(folder: Path, corpus: Corpus, queue: Queue, numbered: pd.DataFrame) -> None:
    shown = numbered[["number", "file", "start", "end", "kind", "shown"]].rename(columns={"shown": "label"})
    files.write_csv(folder / "queue.csv", shown)
    files.write_text(folder / "README.md", (TEMPLATES / "README.md").read_text(encoding="utf-8"))

    origin = Origin(
        corpus=corpus.name,
        annotation_version=corpus.annotation_version,
        fingerprint=fingerprint(queue.labels, numbered),
        sample=queue.sample,
    )
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **origin.model_dump()}
    files.write_json(folder / MANIFEST, manifest | {"labels": numbered.to_dict("list")}, indent=None)


def read_queue(corpus: Corpus, folder: Path) -> tuple[Origin, pd.DataFrame]:
    """What a folder was exported from, which must be ``corpus``, and its queue indexed by number."""
    path = folder / MANIFEST
    manifest = files.read_manifest(path, FORMAT, FORMAT_VERSION)
    try:
        origin = Origin.model_validate(manifest)
        queue = pd.DataFrame(manifest["labels"]).set_index("number")
        queue = queue[["kind", "id", "file", "start", "end", "shown"]]
    except (KeyError, ValueError) as error:
        raise TurnlabError(
            f"{path} is damaged ({error}). Export again, and copy the label files over."
        ) from error
    origin.labels_sent(corpus, queue, folder)
    return origin, queue


def _numbered(labels: pd.DataFrame, hide_labels: bool) -> pd.DataFrame:
    shown = labels["label"]
    if hide_labels:  # In order of time, so that a label's place says nothing of it.
        labels = labels.sort_values(["call_id", "start"], ignore_index=True)
        shown = labels["kind"] + "?"
    order, call_ids = pd.factorize(labels["call_id"])
    width = len(str(len(call_ids)))
    names = [f"{number:0{width}d}-{files.safe_name(str(call))}" for number, call in enumerate(call_ids, 1)]
    return labels[["kind", "id", "call_id"]].assign(
        number=labels.index + 1,
        file=np.array(names)[order],
        start=labels["start"].round(3),
        end=np.maximum(labels["end"], labels["start"] + _SHORTEST).round(3),
        shown=shown,
    )


def _write_audio(path: Path, call: Mapping[Any, Any]) -> None:
    """Both parties on the call's clock, whatever files and offsets they came from."""
    tracks = [track_of(call, speaker) for speaker in SPEAKERS]
    if not any(tracks):
        return
    with sound_writer(path, _RATE, 2, format="FLAC") as append:
        for start in np.arange(0, call["duration"], BLOCK_SECONDS):
            end = min(start + BLOCK_SECONDS, call["duration"])
            block = np.zeros((round((end - start) * _RATE), 2), dtype=np.float32)
            for channel, track in enumerate(tracks):
                samples = track.read(start, end, _RATE)[: len(block)] if track else block[:0, 0]
                block[: len(samples), channel] = samples
            append(block.clip(-1, 1))
