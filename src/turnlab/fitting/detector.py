"""Fitted models as detectors."""

import bisect
import copy
import dataclasses
import hashlib
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import files
from turnlab.corpus.tables import MIN_HOLD
from turnlab.corpus.utterances import TIE
from turnlab.detectors import inference
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import END_OF_TURN, INTERRUPTION, Detector, Heard, QueriedDetector
from turnlab.detectors.runner import CallRunner
from turnlab.detectors.trainer.crossfit import Weights
from turnlab.detectors.trainer.fingerprints import OPENING_WORDS, UNSURE, WHOLE, FoldIndex, call_marks
from turnlab.detectors.trainer.storage import named_arrays
from turnlab.fitting.config import BARGE_IN, ModelConfig
from turnlab.fitting.features import Batch, Features
from turnlab.fitting.model import Model
from turnlab.fitting.overlaps import OverlapReader
from turnlab.fitting.pauses import PauseReader, input_name, piece
from turnlab.fitting.word_features import Words

_NOTE = (
    "a call that it was trained on is scored by a fold model that never saw it; a guarantee drawn from such "
    "calls is approximate"
)


def reader_for(config: ModelConfig) -> PauseReader | OverlapReader:
    return OverlapReader(config) if config.kind == BARGE_IN else PauseReader(config)


def detector_for(
    config: ModelConfig, models: Mapping[int, Model], fold_index: FoldIndex
) -> "PauseModel | BargeInModel":
    return (BargeInModel if config.kind == BARGE_IN else PauseModel)(config, models, fold_index)


class _Fitted:
    """A model for new calls, and one for each fold of the training calls, trained without that fold."""

    def __init__(self, config: ModelConfig, models: Mapping[int, Model], fold_index: FoldIndex) -> None:
        self.config, self.models, self.fold_index = config, models, fold_index
        self.needs_words = config.reads_words
        #: An input gets only the words that were over when the pause began, so their times count there too.
        self.needs_word_times = config.reads_words or any(
            getattr(detector, "needs_words", False) for detector in config.inputs
        )
        digests = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in self.arrays().items()}
        cacheable = all(detector.facts.version is not None for detector in config.inputs)
        version = files.hash_values(config.stored(), digests) if cacheable else None
        self.facts = dataclasses.replace(reader_for(config).facts, version=version, note=_NOTE)

    def __repr__(self) -> str:
        features = [*self.config.features, *(detector.facts.name for detector in self.config.inputs)]
        return f"<{self.config.name}: a {self.config.kind} model on {', '.join(features)}>"

    def arrays(self) -> Weights:
        return named_arrays({fold: model.weights for fold, model in self.models.items()}, self.fold_index)


@dataclass
class _Reading:
    """A pause as it was read for one or more queries."""

    moment: Moment
    #: The fold whose model scores it. With ``UNSURE`` there is no score.
    fold: int
    features: Features
    agent_silent: bool
    #: What reading it and asking the inputs took, in seconds.
    compute: float = 0.0


class PauseModel(_Fitted):
    def __init__(self, config: ModelConfig, models: Mapping[int, Model], fold_index: FoldIndex) -> None:
        super().__init__(config, models, fold_index)
        self._reader = PauseReader(config)
        self.score_point = self._reader.times.tolist()
        self._latest: tuple[object, np.ndarray | None] = (None, None)
        self._fixed_fold: int | None = None

    def for_call(self, call: Mapping[Any, Any], heard: Heard | None = None) -> "PauseModel":
        """The detector for one call, wherever in it it is then asked. For a new call that is this one.

        Formats 1 and 2 know a training call only by what is ``heard`` at one of its labelled moments.
        """
        if self._fixed_fold is not None:
            return self
        fold = self.fold_index.fold(call_marks(call))
        if fold in (WHOLE, UNSURE):
            fold = WHOLE if heard is None else self._fold_of(heard, Words.of(heard.words))
        if fold == WHOLE:
            return self
        fixed = copy.copy(self)
        fixed._fixed_fold, fixed._latest = fold, (None, None)
        if self.facts.version is not None:
            fixed.facts = dataclasses.replace(self.facts, version=f"{self.facts.version} fold {fold}")
        return fixed

    def load(self) -> None:
        for detector in self.config.inputs:
            inference.load(detector)

    def query(self, heard: Heard) -> float | None:
        """The chance that the turn is over, given that the silence has lasted until now."""
        words = Words.of(heard.words)
        heard = _in_present_pause(heard, words)
        key, (known, by_time) = self._key(heard, words), self._latest
        if key != known:
            reading = self._read(heard, words, self.config.inputs)
            by_time = None if reading.fold == UNSURE else self._by_time([reading])[0]
            self._latest = (key, by_time)
        return None if by_time is None else float(by_time[self._tick(heard.time - heard.pause_start)])

    def answer_all(self, runner: CallRunner, listener: Listener, moments: Sequence[Moment]) -> list[Answer]:
        """What ``query`` would answer at each moment, from one reading of each pause and one batch."""
        if (own := self.for_call(runner.call)) is not self:
            return own.answer_all(runner, listener, moments)
        cached = self._cached_inputs(listener)
        readings, rows = self._read_all(listener, moments, [d for d in self.config.inputs if d not in cached])
        scored = [reading for reading in readings if reading.fold != UNSURE]
        for detector in cached:
            asked = [self._reader.input_moment(detector, reading.moment) for reading in scored]
            for reading, answer in zip(scored, runner.ask(asked, helper=detector), strict=True):
                reading.features.numbers[input_name(detector)] = self._reader.input_score(
                    answer, reading.moment
                )
                reading.compute += inference.compute_seconds(answer)

        began = time.perf_counter()
        by_time = self._by_time(readings)
        shared_seconds = (time.perf_counter() - began) / len(moments)
        silences = [
            moment.time - readings[row].moment.pause_start for moment, row in zip(moments, rows, strict=True)
        ]
        values = by_time[rows, self._tick(np.array(silences))].tolist()
        answers = []
        for moment, row, value in zip(moments, rows, values, strict=True):
            reading = readings[row]
            # As in a live call, the first query of a pause bears the cost of reading it.
            cost = {"compute": reading.compute + shared_seconds, "agent_silent": reading.agent_silent}
            answers.append({**cost, "time": [moment.time], "signal": [END_OF_TURN], "value": [value]})
            reading.compute = 0.0
        return answers

    def _cached_inputs(self, listener: Listener) -> list[Detector]:
        """The inputs to ask through their own cache, exactly as in training and in ``turnlab.score``.

        A model saved in format 1 asks them itself, on its own copy of the audio, and so keeps its scores.
        """
        if listener.lag != self.config.transcript_lag or self.models[WHOLE].input is None:
            return []
        return [detector for detector in self.config.inputs if isinstance(detector, QueriedDetector)]

    def _read_all(
        self, listener: Listener, moments: Sequence[Moment], inputs: Sequence[Detector]
    ) -> tuple[list[_Reading], list[int]]:
        """The readings, and which one each moment has. A pause is read again only if that could change it."""
        # Beyond the call's opening, the agent's words count only once a later word of the caller's has come.
        words = Words.of(listener.words)
        word_ends = words.end[words.is_caller | (np.arange(len(words.end)) < OPENING_WORDS)].tolist()
        uses_window = self.facts.channels != "none" or bool(self.config.inputs)
        readings: list[_Reading] = []
        rows: list[int] = []
        known: dict[object, int] = {}
        for moment in moments:
            now, spoken_by = self._reader.read_at(moment), min(moment.time - listener.lag, moment.silent_from)
            key = (
                (moment.turn_start, moment.pause_start, now, min(moment.silent_from, now)),
                bisect.bisect(word_ends, spoken_by + TIE),
                min(spoken_by, now - self.config.transcript_lag),
                moment.start if uses_window else None,
            )
            if key in known:
                rows.append(known[key])
                continue
            heard, began = listener.hear(moment), time.perf_counter()
            arrived = words.first(len(heard.words))
            reading = self._read(_in_present_pause(heard, arrived), arrived, inputs)
            reading.compute = time.perf_counter() - began
            if reading.moment.pause_start == moment.pause_start:
                known[key] = len(readings)
            reading.moment = dataclasses.replace(reading.moment, silent_from=moment.silent_from)
            rows.append(len(readings))
            readings.append(reading)
        return readings, rows

    def _read(self, heard: Heard, words: Words, inputs: Sequence[Detector]) -> _Reading:
        """The pause's own features, and the scores of ``inputs``."""
        moment = Moment(heard.time, heard.start, heard.turn_start, heard.pause_start)
        reading = _Reading(moment, UNSURE, Features(), agent_silent=not heard.agent.any())
        if heard.turn_start <= heard.pause_start + TIE:
            reading.fold = self._fold_of(heard, words)
        if reading.fold != UNSURE:
            reading.features = self._reader.query(heard, words)
            for detector in inputs:
                answer = self._reader.ask_input(detector, heard)
                reading.features.numbers[input_name(detector)] = self._reader.input_score(answer, heard)
        return reading

    def _fold_of(self, heard: Heard, words: Words) -> int:
        if self._fixed_fold is not None:
            return self._fixed_fold
        return self.fold_index.fold(self._reader.marks(heard, words))

    def _by_time(self, readings: Sequence[_Reading]) -> np.ndarray:
        """Each reading's score at each score point. Minus infinity is an abstention."""
        folds = np.array([reading.fold for reading in readings])
        scores = np.full((len(readings), len(self._reader.times)), -np.inf)
        for fold in set(folds.tolist()) - {UNSURE}:
            batch = Batch.of([one.features for one in readings if one.fold == fold], self._reader.names)
            scores[folds == fold] = self.models[fold].probabilities(batch, self._reader.times)
        return scores

    def _tick(self, silence: float | np.ndarray) -> np.ndarray:
        """The last score point that so long a silence has reached, or else the first."""
        return np.maximum(np.searchsorted(self._reader.times, silence + TIE) - 1, 0)

    def _key(self, heard: Heard, words: Words) -> object:
        """All that the features come from, so that a live pause's later queries cost next to nothing."""
        now = round(self._reader.read_at(heard), 6)
        said = (words.start.tobytes(), words.end.tobytes(), words.is_caller.tobytes(), words.text.tolist())
        audio = [
            zlib.crc32(np.ascontiguousarray(piece(heard, side, 0, now)).data)
            for side in (heard.caller, heard.agent)
        ]
        return heard.start, heard.turn_start, heard.pause_start, now, heard.language, said, audio


def _in_present_pause(heard: Heard, words: Words) -> Heard:
    """A runtime's VAD also stops where no pause is labelled, and ``pause_start`` is then an earlier one."""
    since = words.is_caller & (words.start > heard.pause_start + MIN_HOLD)
    return dataclasses.replace(heard, pause_start=float(words.end[since].max())) if since.any() else heard


class BargeInModel(_Fitted):
    def trace(self, heard: Heard) -> pd.DataFrame:
        """Ten times a second while the caller makes a sound: the chance that it is an interruption."""
        reader = OverlapReader(self.config)
        frames = list(reader.frames(heard))
        times, values = np.array([frame[0] for frame in frames]) - heard.start, np.zeros(len(frames))
        folds = np.array([self.fold_index.fold(marks) for _, _, marks in frames], int)
        for fold in set(folds) - {UNSURE}:
            batch = Batch.of([frames[row][1] for row in np.flatnonzero(folds == fold)], reader.names)
            values[folds == fold] = self.models[fold].probabilities(batch, reader.times)[:, 0]
        return pd.DataFrame({"time": times, "signal": INTERRUPTION, "value": values})[folds != UNSURE]
