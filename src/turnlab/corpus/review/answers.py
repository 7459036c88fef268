"""The answers file, which the reviewer writes in the page and in JupyterLab.

It is the JSON of ``Answers``, with ``format`` and ``format_version``.
"""

from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import pydantic

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review.labels import fingerprint, labels_of, versions_of
from turnlab.corpus.review.sample import Sample

FORMAT, FORMAT_VERSION = "turnlab answers", 1


class Origin(pydantic.BaseModel):
    """The labels that a review was made from. ``fingerprint`` covers those in its queue."""

    corpus: str
    annotation_version: str
    fingerprint: str
    sample: Sample = Sample()

    def labels_sent(self, corpus: Corpus, queue: pd.DataFrame, path: Path) -> pd.DataFrame:
        """``labels_of`` as they were when ``queue`` was sent out. ``corpus`` may be a corrected one."""
        for labels in versions_of(corpus):
            if fingerprint(labels, queue) == self.fingerprint:
                return labels
        raise TurnlabError(
            f"{path} was exported from {self.corpus} (annotation version {self.annotation_version}), "
            f"and {corpus.name} has other labels. Give the corpus that was exported, loaded with the "
            "same options."
        )


class Step(pydantic.BaseModel):
    """One key press. A pause that was passed over has no label."""

    pause: str | int
    label: Literal["hold", "end", "ambiguous"] | None


class Answers(Origin):
    """A queue of ``pauses``, and the reviewer's ``steps`` through it so far."""

    pauses: list[str | int]
    steps: list[Step] = []

    @pydantic.model_validator(mode="after")
    def _steps_are_in_the_queue(self) -> Self:
        if strays := {step.pause for step in self.steps} - set(self.pauses):
            raise ValueError(f"{strays.pop()!r} is answered, and is not among the pauses")
        return self

    @classmethod
    def blank(cls, corpus: Corpus, pauses: pd.DataFrame, sample: Sample) -> Self:
        """The file before any answer. ``pauses`` are rows of a queue."""
        return cls(
            corpus=corpus.name,
            annotation_version=corpus.annotation_version,
            fingerprint=fingerprint(labels_of(corpus), pauses),
            sample=sample,
            pauses=pauses["id"].tolist(),
        )

    @classmethod
    def read(cls, path: Path, corpus: Corpus) -> Self:
        """Open a file of answers about ``corpus``, or raise a ``TurnlabError`` that says why it is not."""
        try:
            answers = cls.model_validate(files.read_manifest(path, FORMAT, FORMAT_VERSION))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "steps"
            raise TurnlabError(
                f"{path} is damaged ({where}: {first['msg']}). Save the answers from the page again."
            ) from error
        answers.labels_sent(corpus, answers.queue, path)
        return answers

    @property
    def queue(self) -> pd.DataFrame:
        return pd.DataFrame({"kind": "pause", "id": pd.Series(self.pauses, dtype=object)})

    @property
    def labels(self) -> dict[str | int, str]:
        """The label last given to each pause that has one."""
        return {step.pause: step.label for step in self.steps if step.label}

    def is_same_review(self, other: "Answers") -> bool:
        return (self.fingerprint, self.sample) == (other.fingerprint, other.sample)

    def continues(self, other: "Answers") -> bool:
        """Whether this is a later save of the same review: it has all of the other's steps, and more."""
        earlier = self.steps[: len(other.steps)]
        return self.is_same_review(other) and earlier == other.steps and len(self.steps) > len(other.steps)

    def content(self) -> dict[str, Any]:
        """What the file holds."""
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **self.model_dump()}
