"""Recognising the calls that a model was trained on, so that each gets the fold model that never saw it.

A call is known again by its marks, which are hashes. ``call_marks`` come from its row in the calls table. A
detector behind a sidecar is not told which call it hears, so a model may also keep marks of what it heard:
the opening words, times or levels. A chance match is harmless, since every fold model is as new to a new
call as the whole one.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turnlab._base import files, privacy
from turnlab.audio.reader import track_of

OPENING_WORDS = 8
#: The model trained on all calls, and the fold of a mark that calls in different folds share.
WHOLE, UNSURE = -1, -2


def mark(*values: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest(), signed=True)


def mark_of_hash(digits: str) -> int:
    return int.from_bytes(bytes.fromhex(digits), signed=True)


def call_marks(call: Mapping[Any, Any]) -> list[int]:
    """The mark of the caller's sound, and that of the call's name and length, which outlasts another codec.

    The second is short, so that countless names fit it and none can be told from it.
    """
    name = files.hash_values(privacy.real_call_id(str(call["call_id"])), round(float(call["duration"]), 2))[
        :8
    ]
    track = track_of(call, "caller")
    sound = [files.hash_values(track.identity())[:16]] if track else []
    return [mark_of_hash(digits) for digits in (*sound, name)]


def opening_marks(ends: np.ndarray, texts: np.ndarray) -> list[int]:
    """The marks of a call's first word, of its first two, and so on."""
    opening = zip(ends[:OPENING_WORDS].tolist(), texts[:OPENING_WORDS].tolist(), strict=True)
    timed = [(round(end, 3), text) for end, text in opening]
    return [mark(timed[:count]) for count in range(1, len(timed) + 1)]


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
        places = np.searchsorted(self.marks, marks)
        known = self.folds[places[np.searchsorted(self.marks, marks, side="right") > places]]
        return next((int(fold) for fold in known if fold != UNSURE), UNSURE if len(known) else WHOLE)
