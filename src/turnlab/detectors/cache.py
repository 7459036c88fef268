"""The cache of a detector's answers: a file for each call, with an entry for each moment."""

import dataclasses
import time
from pathlib import Path

from turnlab._base import cache
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.origin import origin
from turnlab.detectors.protocol import Detector, ignores_words

#: Raise it when a change in turnlab changes what a detector hears, or what a built-in one answers.
_CACHE_VERSION = 3
_SAVE_EVERY_SECONDS = 10


class AnswerCache:
    """One detector's answers for one call, filed under its facts and origin, and the call's content.

    Use it in a ``with`` block, which saves what is new even after an error, so that a stopped run resumes.
    The answers of a detector without a version are kept in memory only. Those of a detector that ignores
    words are filed under the audio alone, so that they hold for any transcript and any transcript lag.
    """

    def __init__(self, detector: Detector, listener: Listener, repetition: object = 0) -> None:
        self._path: Path | None = None
        self._answers: dict[str, Answer] = {}
        if detector.facts.version is not None:
            content = listener.audio_identity() if ignores_words(detector) else listener.identity()
            facts = dataclasses.asdict(detector.facts)
            self._path = cache.entry("answers", _CACHE_VERSION, facts, origin(detector), content, repetition)
            self._answers = cache.read(self._path) or {}
        self._unsaved, self._saved_at = False, time.monotonic()

    def __enter__(self) -> "AnswerCache":
        return self

    def __exit__(self, *_: object) -> None:
        self._save()

    def __contains__(self, moment: Moment) -> bool:
        return _key(moment) in self._answers

    def __getitem__(self, moment: Moment) -> Answer:
        return self._answers[_key(moment)]

    def __setitem__(self, moment: Moment, answer: Answer) -> None:
        self._answers[_key(moment)] = answer
        self._unsaved = True
        if time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:
            self._save()

    def _save(self) -> None:
        if self._path is not None and self._unsaved:
            # Another run on the same calls may have added answers meanwhile.
            self._answers = (cache.read(self._path) or {}) | self._answers
            cache.write(self._path, self._answers)
        self._unsaved, self._saved_at = False, time.monotonic()


def _key(at: Moment) -> str:
    return f"{at.time:.6f} {at.start:.6f} {at.turn_start:.6f} {at.pause_start:.6f} {at.silent_from:.6f}"
