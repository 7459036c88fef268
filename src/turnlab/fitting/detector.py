"""Fitted models as detectors."""

import dataclasses
import hashlib
import zlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from turnlab._base import files
from turnlab.corpus.tables import MIN_HOLD
from turnlab.corpus.utterances import TIE
from turnlab.detectors import cache
from turnlab.detectors.protocol import INTERRUPTION, Heard
from turnlab.fitting.features import Batch, Weights
from turnlab.fitting.model import Model
from turnlab.fitting.overlaps import OverlapReader
from turnlab.fitting.pauses import PauseReader, piece
from turnlab.fitting.recipe import BARGE_IN, Recipe
from turnlab.fitting.training_calls import UNSURE, Memory

_NOTE = (
    "a call that it was trained on is scored by a fold model that never saw it; a guarantee drawn from such "
    "calls is approximate"
)


def reader_for(recipe: Recipe) -> PauseReader | OverlapReader:
    return OverlapReader(recipe) if recipe.kind == BARGE_IN else PauseReader(recipe)


def detector_for(recipe: Recipe, models: Mapping[int, Model], memory: Memory) -> "PauseModel | BargeInModel":
    return (BargeInModel if recipe.kind == BARGE_IN else PauseModel)(recipe, models, memory)


class _Fitted:
    """A model for new calls, and one for each fold of the training calls, trained without that fold."""

    def __init__(self, recipe: Recipe, models: Mapping[int, Model], memory: Memory) -> None:
        self.recipe, self.models, self.memory = recipe, models, memory
        self.needs_words = recipe.reads_words
        digests = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in self.arrays().items()}
        cacheable = all(detector.facts.version is not None for detector in recipe.inputs)
        version = files.hash_values(recipe.stored(), digests) if cacheable else None
        self.facts = dataclasses.replace(reader_for(recipe).facts, version=version, note=_NOTE)

    def __repr__(self) -> str:
        cues = [*self.recipe.features, *(detector.facts.name for detector in self.recipe.inputs)]
        return f"<{self.recipe.name}: a {self.recipe.kind} model on {', '.join(cues)}>"

    def arrays(self) -> Weights:
        named = {f"{fold}/{n}": array for fold, m in self.models.items() for n, array in m.weights.items()}
        return named | {"marks": self.memory.marks, "folds": self.memory.folds}


class PauseModel(_Fitted):
    def __init__(self, recipe: Recipe, models: Mapping[int, Model], memory: Memory) -> None:
        super().__init__(recipe, models, memory)
        self._reader = PauseReader(recipe)
        self.score_point = self._reader.times.tolist()
        self._latest: tuple[object, np.ndarray | None] = (None, None)

    def load(self) -> None:
        for detector in self.recipe.inputs:
            cache.load(detector)

    def query(self, heard: Heard) -> float | None:
        """The chance that the turn is over, given that the silence has lasted until now."""
        heard = _in_present_pause(heard)
        if heard.turn_start > heard.pause_start + TIE:
            return None
        key, (known, by_time) = self._key(heard), self._latest
        if key != known:
            by_time = self._by_time(heard)
            self._latest = (key, by_time)
        tick = int(np.searchsorted(self._reader.times, heard.time - heard.pause_start + TIE)) - 1
        return None if by_time is None else float(by_time[max(tick, 0)])

    def _by_time(self, heard: Heard) -> np.ndarray | None:
        if (fold := self.memory.fold(self._reader.marks(heard))) == UNSURE:
            return None
        cues = self._reader.query(heard)
        cues.numbers |= self._reader.input_scores(heard)
        return self.models[fold].probabilities(Batch.of([cues], self._reader.names), self._reader.times)[0]

    def _key(self, heard: Heard) -> object:
        """All that the cues come from, so that a pause's later queries cost next to nothing."""
        now = round(min(heard.time, heard.pause_start + self._reader.first), 6)
        words = [heard.words[column].tolist() for column in heard.words]
        audio = [zlib.crc32(piece(heard, side, 0, now).tobytes()) for side in (heard.caller, heard.agent)]
        return heard.start, heard.turn_start, heard.pause_start, now, heard.language, words, audio


def _in_present_pause(heard: Heard) -> Heard:
    """A runtime's VAD also stops where no pause is labelled, and ``pause_start`` is then an earlier one."""
    start, end = (heard.words[column].to_numpy() for column in ("start", "end"))
    (since,) = np.nonzero(start > heard.pause_start + MIN_HOLD)
    own = [row for row in since if heard.words["speaker"].iloc[row] == "caller"]
    return dataclasses.replace(heard, pause_start=float(end[own].max())) if own else heard


class BargeInModel(_Fitted):
    def trace(self, heard: Heard) -> pd.DataFrame:
        """Ten times a second while the caller makes a sound: the chance that it is an interruption."""
        reader = OverlapReader(self.recipe)
        frames = list(reader.frames(heard))
        times, values = np.array([frame[0] for frame in frames]) - heard.start, np.zeros(len(frames))
        folds = np.array([self.memory.fold(marks) for _, _, marks in frames], int)
        for fold in set(folds) - {UNSURE}:
            batch = Batch.of([frames[row][1] for row in np.flatnonzero(folds == fold)], reader.names)
            values[folds == fold] = self.models[fold].probabilities(batch, reader.times)[:, 0]
        return pd.DataFrame({"time": times, "signal": INTERRUPTION, "value": values})[folds != UNSURE]
