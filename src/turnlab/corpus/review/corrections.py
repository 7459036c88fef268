"""What a reviewer sent back, from the page or as label files, read as a new annotation version."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review import export, label_files
from turnlab.corpus.review.answers import Answers, Origin
from turnlab.corpus.review.labels import labels_of, next_speech
from turnlab.corpus.review.page import PAGE
from turnlab.corpus.review.revision import revise
from turnlab.corpus.review.sample import error_rate

_REVIEWERS = {"human": "a reviewer", "model": "a model"}
#: What a reviewer can change. Each is missing where it came back as it was sent.
_EDITS = ["label", "start", "end"]


@dataclass(frozen=True, eq=False)
class _Returned:
    """``queue`` is what was sent out. ``rows`` has the ``kind``, ``id``, ``file`` and edits of what came."""

    origin: Origin
    queue: pd.DataFrame
    rows: pd.DataFrame
    #: Whether every answer was given without seeing the label.
    blind: bool = True
    remark: str = ""


def read_corrections(
    corpus: Corpus, folder: str | Path, *, version: str | None = None, source: str = "human"
) -> Corpus:
    """Apply a reviewer's corrections. Pauses and overlaps keep their ids.

    In a label file, a label reads "hold #12". One that lost its number is found by its start, and a start
    that moved by over 2 s is refused. A "?" leaves a label unreviewed. If the folder also holds answers from
    its page, label files without any edit do not count. Two different corrections of one label are refused.

    Args:
        corpus: The corpus that was reviewed, or a corrected version of it. It is not changed.
        folder: An answers file from the page or from JupyterLab, or the folder that ``export_labels``
            wrote, with answers files or corrected label files in it.
        version: The name of the new annotation version. By default its number goes up by one.
        source: Who reviewed, "human" or "model". It becomes the ``label_source`` of the labels they wrote.

    Returns:
        The new version, in which the labels that came back are marked ``reviewed``. Its last note counts
        the changes, and gives the labels' error rate from the review's random sample.

    Raises:
        TurnlabError: If the review is of other labels, holds no answer, or has a label that cannot be read
            or was corrected in two ways.
    """
    checks.require_choice(source, "source", _REVIEWERS)
    labels, path = labels_of(corpus), Path(folder).expanduser()
    returned = _read(corpus, path)
    if returned.rows.empty:
        raise TurnlabError(
            f"{path} holds no answered label. Give the answers file that {PAGE} saved, or save the "
            ".txt or .TextGrid files into the exported folder."
        )
    rows = _one_each(returned.rows)
    old = rows[["kind", "id"]].merge(labels.astype({"id": object}), how="left")
    rate = _error_rate(returned, returned.origin.labels_sent(corpus, returned.queue, path), rows)

    # The page cannot refuse a key press, so such a hold must not stop the import.
    never_resumed = next_speech(corpus, old, "caller").isna() & old["call_id"].isin(
        corpus.segments["call_id"]
    )
    untimed = rows["from_page"] & never_resumed & (rows["label"] == "hold") & (old["label"] != "hold")
    rows["label"] = rows["label"].mask(untimed, "ambiguous")

    written = rows["label"].notna()
    changed, moved = written & (rows["label"] != old["label"]), rows[["start", "end"]].notna().any(axis=1)
    sentences = [
        f"{_REVIEWERS[source]} returned {len(rows):,} of {counted(len(returned.queue), 'exported label')}, "
        f"with {changed.sum():,} changed and {moved.sum():,} moved.",
        returned.remark,
        rate,
    ]
    if untimed.any():
        sentences.append(
            f"Left ambiguous: {counted(untimed.sum(), 'hold')} after which the caller never spoke."
        )
    changes = rows[["kind", "id", *_EDITS]].assign(
        label_source=written.map({True: source}), certainty=written.map({True: 1.0})
    )
    return revise(corpus, changes, rows, version, " ".join(filter(None, sentences)))


def _read(corpus: Corpus, path: Path) -> _Returned:
    if not path.exists():
        raise TurnlabError(f"There is no review at {path.resolve()}. Give an answers file or a folder.")
    if path.is_file():
        if path.name == export.MANIFEST or path.suffix.lower() in (".html", *label_files.FORMATS):
            raise TurnlabError(
                f"{path} is not an answers file. Give the file that the page's 'Save answers' button "
                "writes or, for label files, their folder."
            )
        answers = Answers.read(path, corpus)
        return _Returned(answers, answers.queue, _rows_of(answers, path))
    paths = [found for found in sorted(path.rglob("[!.]*")) if found.name != export.MANIFEST]
    answers_files = [found for found in paths if found.suffix.lower() == ".json"]
    if len(answers_files) == 1 and not (path / export.MANIFEST).exists():
        return _read(corpus, answers_files[0])
    return _read_export(
        corpus, path, answers_files, [p for p in paths if p.suffix.lower() in label_files.FORMATS]
    )


def _read_export(corpus: Corpus, folder: Path, answers_files: list[Path], others: list[Path]) -> _Returned:
    origin, queue = export.read_queue(corpus, folder)
    from_page = []
    for path in answers_files:
        answers = Answers.read(path, corpus)
        if answers.sample != origin.sample or not set(answers.pauses) <= set(queue["id"]):
            raise TurnlabError(f"{path} answers another review than {folder}. Import that file by itself.")
        from_page.append(_rows_of(answers, path))

    from_files = [label_files.read(path, queue).assign(from_page=False) for path in others]
    remark = ""
    if answers_files:  # Then a label file that nobody edited is one that nobody opened.
        edited = [rows for rows in from_files if rows[_EDITS].notna().any(axis=None)]
        if untouched := len(from_files) - len(edited):
            remark = f"The page was used, so {counted(untouched, 'unedited label file')} did not count."
        from_files = edited
    from_files = [rows for rows in from_files if len(rows)]
    blind = not from_files or queue["shown"].str.endswith("?").all()
    parts = [rows for rows in (*from_page, *from_files) if len(rows)]
    return _Returned(origin, queue, pd.concat(parts) if parts else pd.DataFrame(), blind, remark)


def _rows_of(answers: Answers, path: Path) -> pd.DataFrame:
    rows = pd.DataFrame(answers.labels.items(), columns=["id", "label"])
    return rows.assign(kind="pause", file=path.name, start=np.nan, end=np.nan, from_page=True)


def _one_each(rows: pd.DataFrame) -> pd.DataFrame:
    """A correction outweighs the untouched original beside it. Two that differ are refused."""
    key = ["kind", "id"]
    rows = rows.astype({"id": object, "label": object})
    edited = rows.dropna(subset=_EDITS, how="all").drop_duplicates([*key, *_EDITS])
    clash = edited.duplicated(key, keep=False)
    fix = "Keep one. To compare reviewers, give each a folder."
    checks.refuse_rows(
        edited, clash, "corrections", "one label was corrected twice", ["file", "id", "label"], fix
    )
    return pd.concat([edited, rows]).drop_duplicates(key, ignore_index=True)


def _error_rate(returned: _Returned, sent: pd.DataFrame, rows: pd.DataFrame) -> str:
    """That of the labels as they were ``sent``, by the ``rows`` that came back. Empty without a sample."""
    if rows[_EDITS].isna().all(axis=None):
        return (
            "No file was edited, so no error rate is given. If the reviewer used the page, import the "
            "answers file that it saved."
        )
    queued = returned.queue[["kind", "id"]].astype(object).merge(sent)
    unchanged = rows[["kind", "id"]].merge(sent, how="left")["label"]
    rows = rows.assign(answer=rows["label"].fillna(unchanged))
    sampled = returned.origin.sample.members(queued).merge(rows[["kind", "id", "answer"]], how="left")
    if sampled.empty:
        return ""
    version = returned.origin.annotation_version
    # A file that was checked and found right looks the same as one that nobody opened.
    in_edited = rows["file"].isin(rows["file"][rows[_EDITS].notna().any(axis=1)])
    opened = sampled.assign(answer=sampled["answer"].where(sampled["id"].isin(rows["id"][in_edited])))
    rate = error_rate(sampled, version, blind=returned.blind)
    if opened["answer"].count() == sampled["answer"].count():
        return rate
    unedited = counted(rows["file"][~in_edited].nunique(), "label file")
    return (
        f"{unedited} came back unedited, so the error rate depends on whether anyone listened to them. "
        f"If so: {rate} If not: {error_rate(opened, version, blind=True)}"
    )
