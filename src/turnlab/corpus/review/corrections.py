"""What a reviewer sent back, from the page or as label files, read as a new annotation version."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted, listed
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.private import anonymised, with_real_ids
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
    """Apply a reviewer's corrections to a corpus, and return the corrected copy.

    Corrections come from an answers file, which the review page saves, or from edited label files. If the
    browser saved the answers again under a name such as "answers (1).json", the later file is used. If a
    folder has an answers file, its label files count only where they were edited.

    In a label file, each label has a number, as in "hold #12". A label whose number was deleted is matched by
    its start time. A start that was moved by more than 2 s is refused. A "?" leaves the label unreviewed.

    Args:
        corpus: The corpus that was reviewed, or a corrected version of it. It is not changed.
        folder: An answers file from the review page or from JupyterLab, or the folder that ``export_labels``
            wrote, with answers files or edited label files in it.
        version: A name for the corrected set of labels, which is stored as its annotation version. By default
            the version's number goes up by one.
        source: Who did the review, "human" or "model". It is stored as the ``label_source`` of their labels.

    Returns:
        The corrected corpus. Pauses and overlaps keep their ids, and those that the reviewer answered are
        marked ``reviewed``. The last of its ``notes`` counts the changes, and estimates the error rate of the
        labels from the review's random sample.

    Raises:
        TurnlabError: If the review was made for other labels or holds no answer, or if a label cannot be read
            or was corrected in two different ways.
    """
    checks.require_choice(source, "source", _REVIEWERS)
    corpus = with_real_ids(corpus)
    labels, path = labels_of(corpus), Path(folder).expanduser()
    returned = _read(corpus, path)
    if returned.rows.reindex(columns=_EDITS).isna().all(axis=None):
        raise TurnlabError(
            f"{path} holds no answered label and no edited one, so nothing shows that it was reviewed. If "
            f"the reviewer used {PAGE}, import the answers.json that its 'Save answers' button wrote. If "
            "they used Audacity or Praat, save the edited label files into the exported folder. If they "
            "found every label right, there is nothing to import."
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
    return anonymised(revise(corpus, changes, rows, version, " ".join(filter(None, sentences))))


def _read(corpus: Corpus, path: Path) -> _Returned:
    if not path.exists():
        raise TurnlabError(f"There is no review at {path.resolve()}. Give an answers file or a folder.")
    if path.is_file():
        if path.name == export.MANIFEST or path.suffix.lower() in (".html", *label_files.FORMATS):
            raise TurnlabError(
                f"{path} is not an answers file. Give the file that the page's 'Save answers' button "
                "writes or, for label files, their folder."
            )
        return _read_answers(corpus, path)
    paths = [found for found in sorted(path.rglob("[!.]*")) if found.name != export.MANIFEST]
    saves = _latest(
        {found: Answers.read(found, corpus) for found in paths if found.suffix.lower() == ".json"}
    )
    if (path / export.MANIFEST).exists() or not saves:
        return _read_export(
            corpus, path, saves, [p for p in paths if p.suffix.lower() in label_files.FORMATS]
        )
    if len(saves) > 1:
        raise TurnlabError(
            f"{path} holds answers that differ: {listed(save.name for save in saves)}. The newest is "
            f"{max(saves, key=_saved_at).name}. Give the file to import."
        )
    return _read_answers(corpus, next(iter(saves)))


def _read_answers(corpus: Corpus, given: Path) -> _Returned:
    """The answers in a file, or in a later save of them that lies beside it under a longer name."""
    begun = Answers.read(given, corpus)
    saves = {given: begun}
    for path in sorted(given.parent.iterdir()):
        if path.stem.startswith(given.stem) and path.suffix == given.suffix:
            with contextlib.suppress(TurnlabError):  # It is some other file.
                saves[path] = Answers.read(path, corpus)
    later = [path for path, answers in saves.items() if answers.continues(begun)]
    used = max(later, key=lambda path: len(saves[path].steps), default=given)
    remarks = [f"{used.name} was used, as it is a later save of {given.name}."] if later else []
    for path, answers in _latest(saves).items():
        if answers.is_same_review(begun) and answers != saves[used] and _saved_at(path) > _saved_at(used):
            remarks.append(f"{path.name} is newer and has other answers. It was not used.")
    return _Returned(begun, saves[used].queue, _rows_of(saves[used], used), remark=" ".join(remarks))


def _latest(saves: dict[Path, Answers]) -> dict[Path, Answers]:
    """The files that no other file continues."""
    return {
        path: answers
        for path, answers in saves.items()
        if not any(other.continues(answers) for other in saves.values())
    }


def _saved_at(path: Path) -> float:
    return path.stat().st_mtime


def _read_export(corpus: Corpus, folder: Path, saves: dict[Path, Answers], others: list[Path]) -> _Returned:
    origin, queue = export.read_queue(corpus, folder)
    from_page = []
    for path, answers in saves.items():
        if answers.sample != origin.sample or not set(answers.pauses) <= set(queue["id"]):
            raise TurnlabError(f"{path} answers another review than {folder}. Import that file by itself.")
        from_page.append(_rows_of(answers, path))

    from_files = [label_files.read(path, queue).assign(from_page=False) for path in others]
    remark = ""
    if saves:  # Then a label file that nobody edited is one that nobody opened.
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
