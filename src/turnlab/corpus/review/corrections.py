"""A reviewer's label files, read back as a new annotation version."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review import export
from turnlab.corpus.review.labels import KINDS, labels_of, revise
from turnlab.formats import read_segments

#: An edge that is further than this many seconds from where it was written has been moved.
_MOVED = 0.005
#: A label that has lost its number is the one that started within this many seconds of it.
_SAME_PLACE = 0.05
#: A start that is further off than this is of another pause, or on another clock.
_FURTHEST = 2.0
_FORMATS = {suffix.lower(): format for format, suffix in export.SUFFIXES.items()}


def read_corrections(
    corpus: Corpus, folder: str | Path, *, version: str | None = None, source: str = "human"
) -> Corpus:
    """``corpus`` with the corrections in a folder that ``export_labels`` wrote, as a new ``version``.

    Pauses and overlaps keep their ids. Those that came back with a label are marked ``reviewed``, and
    those whose label the reviewer wrote get ``source`` ("human" or "model") as their ``label_source``.
    """
    checks.require_choice(source, "source", ("human", "model"))
    folder = Path(folder).expanduser()
    labels = labels_of(corpus)
    queue = _read_queue(corpus, labels, folder)
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in _FORMATS]
    answers = pd.DataFrame([answer for path in paths for answer in _answers(path, queue)])
    if answers.empty:
        raise TurnlabError(f"{folder} holds no answered label. Save the .txt or .TextGrid files into it.")
    answers = _one_each(answers).join(queue[["kind", "id"]], on="number")
    written = answers["label"].notna()
    changes = answers.assign(label_source=written.map({True: source}), certainty=written.map({True: 1.0}))
    before = answers[["kind", "id"]].merge(labels, how="left")["label"].to_numpy()
    note = (
        f"{'a reviewer' if source == 'human' else 'a model'} returned {len(answers):,} of "
        f"{counted(len(queue), 'exported label')}, with {(written & (answers['label'] != before)).sum():,} "
        f"changed and {answers[['start', 'end']].notna().any(axis=1).sum():,} moved."
    )
    return revise(corpus, changes.drop(columns=["number", "file"]), answers, version, note)


def _read_queue(corpus: Corpus, labels: pd.DataFrame, folder: Path) -> pd.DataFrame:
    path = folder / export.MANIFEST
    manifest = files.read_manifest(path, export.FORMAT, export.FORMAT_VERSION)
    try:
        queue = pd.DataFrame(manifest["labels"]).set_index("number")
        same = export.fingerprint(labels, queue) == manifest["fingerprint"]
    except (KeyError, ValueError) as error:
        raise TurnlabError(
            f"{path} is damaged ({error}). Export again, and copy the label files over."
        ) from error
    if not same:
        raise TurnlabError(
            f"{folder} was exported from {manifest.get('corpus')} (annotation version "
            f"{manifest.get('annotation_version')}), and {corpus.name} has other labels. Give the corpus "
            "that was exported, loaded with the same options."
        )
    return queue


def _answers(path: Path, queue: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each label that has a word, with None or NaN for whatever is as it was written."""
    rows = read_segments(path, format=_FORMATS[path.suffix.lower()], time_unit="s")
    numbers = [
        int(found[1]) if (found := re.search(r"#\s*(\d{1,9})", text)) else None for text in rows["text"]
    ]
    # Audacity saves under a name of its own, and then the numbers tell the call.
    own = queue[queue["file"] == path.stem]
    if own.empty:
        own = queue[queue["file"].isin(queue["file"][queue.index.isin(numbers)])]
    for row, number in zip(rows.itertuples(), numbers, strict=True):
        where = f"{path}: the label {row.text!r:.60} at {row.start:g} s"
        word = row.text.partition("#")[0].strip().strip(".,;:'\"").lower()
        if number is None:
            number = _unnumbered(where, row.start, word, own[~own.index.isin(numbers)])
        elif number not in own.index:
            raise TurnlabError(f"{where} has a number that is not one of this call's in queue.csv.")
        was = own.loc[number]
        if word == "?" or word == f"{was['kind']}?":
            continue
        if word not in KINDS[was["kind"]]:
            hint = checks.did_you_mean(word, KINDS[was["kind"]])
            raise TurnlabError(f"{where} is of a{'n' * (was['kind'] == 'overlap')} {was['kind']}. {hint}")
        if abs(row.start - was["start"]) > _FURTHEST:
            raise TurnlabError(f"{where} was written at {was['start']:g} s. Was the audio cut or shifted?")
        edges = {"start": row.start, "end": row.end}
        moved = {edge: time if abs(time - was[edge]) > _MOVED else np.nan for edge, time in edges.items()}
        yield {"number": number, "file": path.name, "label": word if word != was["shown"] else None, **moved}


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


def _one_each(answers: pd.DataFrame) -> pd.DataFrame:
    """A correction outweighs the untouched original beside it. Two that differ are refused."""
    content = ["label", "start", "end"]
    edited = answers.dropna(subset=content, how="all").drop_duplicates(["number", *content])
    clash, fix = (
        edited.duplicated("number", keep=False),
        "Keep one. To compare reviewers, give each a folder.",
    )
    checks.refuse_rows(
        edited, clash, "corrections", "one label was corrected twice", ["file", "number", "label"], fix
    )
    return pd.concat([edited, answers]).drop_duplicates("number", ignore_index=True)
