"""Recognising the calls that a model was trained on, so that each gets the fold model that never saw it.

A detector is not told which call it hears. It goes by marks: hashes of the call's opening words, and of
times or levels. A chance match is harmless, since every fold model is as new to a new call as the whole one.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from turnlab.fitting.word_features import Words

OPENING_WORDS = 8
#: The model trained on all calls, and the fold of a mark that calls in different folds share.
WHOLE, UNSURE = -1, -2


def mark(*values: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest(), signed=True)


def opening_marks(words: Words) -> list[int]:
    """The marks of the first word, of the first two, and so on."""
    timed = _opening(words)
    return [mark(timed[:count]) for count in range(1, len(timed) + 1)]


def latest_opening_mark(words: Words) -> list[int]:
    """The last of the ``opening_marks``, or none before the first word."""
    return [mark(_opening(words))] if len(words.end) else []


def _opening(words: Words) -> list[tuple[float, str]]:
    ends, texts = words.end[:OPENING_WORDS].tolist(), words.text[:OPENING_WORDS].tolist()
    return [(round(end, 3), text) for end, text in zip(ends, texts, strict=True)]


@dataclass(frozen=True, eq=False)
class FoldIndex:
    """The fold of each training call, by its marks."""

    marks: np.ndarray
    folds: np.ndarray

    @staticmethod
    def of(seen: Iterable[tuple[int, int]]) -> "FoldIndex":
        """From pairs of a mark and its call's fold."""
        folds: dict[int, int] = {}
        for key, fold in sorted(seen):
            folds[key] = fold if folds.get(key, fold) == fold else UNSURE
        return FoldIndex(np.array(list(folds), np.int64), np.array(list(folds.values()), np.int64))

    def fold(self, marks: Sequence[int]) -> int:
        """By the first mark that tells. ``UNSURE`` if they are known and none does."""
        places = np.searchsorted(self.marks, marks).clip(max=len(self.marks) - 1)
        known = self.folds[places][self.marks[places] == marks]
        return next((int(fold) for fold in known if fold != UNSURE), UNSURE if len(known) else WHOLE)
