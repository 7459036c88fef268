"""Reading a pause. Training and the finished detector both read ``Heard`` through here.

All features are taken at the first score point, and from then on only the clock runs. The audio inside a
pause is not used: after an end it has to be made up, and a model would learn to tell the two apart.
"""

import dataclasses
import functools
from typing import cast

import numpy as np
import pandas as pd
import soxr

from turnlab._base import parallel
from turnlab._base.errors import NotEnoughData
from turnlab.audio import prosody
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.utterances import TIE
from turnlab.detectors.inference import Answer, ask
from turnlab.detectors.inputs import Listener, Moment, window_start
from turnlab.detectors.protocol import END_OF_TURN, Detector, Facts, Heard, QueriedDetector
from turnlab.detectors.runner import Questions
from turnlab.detectors.scoring import SCORE_POINT, questions, score
from turnlab.detectors.trainer import fingerprints
from turnlab.detectors.trainer.crossfit import Examples
from turnlab.detectors.tuned.encoder import Encoder
from turnlab.fitting import word_features
from turnlab.fitting.config import ModelConfig
from turnlab.fitting.features import Batch, Features
from turnlab.fitting.word_features import Words

_TIMES = np.append(np.arange(2, 17) / 10, [1.8, 2.0, 2.5, 3.0])
_PROSODY_SECONDS = 5.0


class PauseReader:
    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        #: By now the last word before the pause has arrived.
        self.first = max(SCORE_POINT, config.transcript_lag)
        self.times = np.append(self.first, _TIMES[self.first + TIE < _TIMES])
        self.names: list[str] = []
        if "timing" in config.features:
            self.names += word_features.TIMING
        if "prosody" in config.features:
            self.names += prosody.PROSODY
        self.names += map(input_name, config.inputs)
        others = [detector.facts for detector in config.inputs]
        hears_caller = "prosody" in config.features or "encoder" in config.features
        heard = {facts.channels for facts in others} | {"caller" if hears_caller else "none"}
        history = max([_PROSODY_SECONDS, *(facts.context for facts in others)])
        self.facts = Facts(
            name=config.name,
            channels=next(channels for channels in ("both", "caller", "none") if channels in heard),
            languages=config.languages,
            licence="as its training calls allow",
            sample_rate=None,
            # Counted from the turn's start where it can be, so that a pause's queries share one decoding.
            lead_in=history,
            context=history + 25,
            drifts=any(facts.drifts for facts in others),
        )

    def query(self, heard: Heard, words: Words) -> Features:
        """The features of its own, without those of the inputs."""
        features, kinds = Features(), self.config.features
        if self.config.reads_words:
            caller, agent = word_features.sides(words, heard.pause_start)
            if "timing" in kinds:
                word_features.add_timing(features, caller, agent, heard.pause_start)
            if "words" in kinds:
                word_features.add_words(features, caller, agent)
            if self.config.kind == "recurrent":
                word_features.add_recent(
                    features, caller, agent, text="words" in kinds, timing="timing" in kinds
                )
        if "prosody" in kinds:
            before = piece(heard, heard.caller, heard.pause_start - _PROSODY_SECONDS, heard.pause_start)
            features.numbers |= prosody.before_pause(before, heard.sample_rate)
        if "encoder" in kinds:
            encoder = Encoder()
            before = piece(heard, heard.caller, heard.pause_start - encoder.seconds, heard.pause_start)
            features.encoding = encoder.encode(before, heard.sample_rate)
        return features

    def marks(self, heard: Heard, words: Words) -> list[int]:
        times = fingerprints.mark(round(float(heard.turn_start), 3), round(float(heard.pause_start), 3))
        return [*fingerprints.opening_marks(words.end, words.text)[-1:], times]

    def read_at(self, heard: Heard | Moment) -> float:
        """When a pause's features are taken: at its first score point, or now if that is yet to come."""
        return min(heard.time, heard.pause_start + self.first)

    def ask_input(self, detector: Detector, heard: Heard) -> Answer:
        """An input's answer at the first score point, on the part of ``heard`` that it is entitled to."""
        facts, now = detector.facts, self.read_at(heard)
        until = now if isinstance(detector, QueriedDetector) else heard.pause_start
        start = max(window_start(facts, until, heard.turn_start), heard.start)
        rate = facts.sample_rate or heard.sample_rate

        def audio(samples: np.ndarray, wanted: bool) -> np.ndarray:
            cut = piece(heard, samples, start, now) if wanted else samples[:0]
            if len(cut) and rate != heard.sample_rate:
                return soxr.resample(cut, heard.sample_rate, rate)
            return cut

        own = dataclasses.replace(
            heard,
            caller=audio(heard.caller, facts.channels != "none"),
            agent=audio(heard.agent, facts.channels == "both"),
            sample_rate=rate,
            start=start,
            time=now,
            words=heard.words[heard.words["end"] <= now - self.config.transcript_lag + TIE],
        )
        return ask(detector, own, f"given to {self.config.name}")

    def input_moment(self, detector: Detector, moment: Moment) -> Moment:
        """The moment at which ``turnlab.score`` asks a queried input about the pause of ``moment``."""
        now = self.read_at(moment)
        start = max(window_start(detector.facts, now, moment.turn_start), moment.start)
        return dataclasses.replace(moment, time=now, start=start, silent_from=min(moment.silent_from, now))

    def input_score(self, answer: Answer, heard: Heard | Moment) -> float:
        """The latest score in the pause by the first score point, or NaN."""
        frames = zip(answer["time"], answer["signal"], answer["value"], strict=True)
        first, last = heard.pause_start - TIE, self.read_at(heard) + TIE
        scores = [value for time, signal, value in frames if signal == END_OF_TURN and first <= time <= last]
        return scores[-1] if scores else np.nan

    def gather(self, corpus: Corpus) -> tuple[pd.DataFrame, Examples, dict[str, set[int]]]:
        """The pauses that last until the first score point, their examples, and each call's marks."""
        work = questions(corpus, cast(Detector, self), self.first)
        if not work:
            raise NotEnoughData(f"No pause in {corpus.name!r} lasts {self.first:g} s.")
        read = functools.partial(_read_call, self)
        batches, marks = zip(*parallel.ordered_map(read, work, title="features"), strict=True)
        ids = [pause_id for asked in work for pause_id in asked.pause_ids]
        rows, features = corpus.pauses.set_index("pause_id").loc[ids].reset_index(), Batch.join(batches)
        for detector in self.config.inputs:
            given = score(corpus, detector, at=self.first, transcript_lag=self.config.transcript_lag)
            latest = given[given["time"] <= self.first + TIE].groupby("pause_id")["score"].last()
            features.numbers[:, self.names.index(input_name(detector))] = latest.reindex(ids)
        lasts = np.where(rows["label"] == "hold", rows["duration"], np.inf)
        examples = Examples(features, (rows["label"] == "end").to_numpy(dtype=bool), lasts, self.times)
        return rows, examples, {asked.call["call_id"]: own for asked, own in zip(work, marks, strict=True)}


def input_name(detector: Detector) -> str:
    """The feature that holds an input's score."""
    return f"input {detector.facts.name}"


def _read_call(reader: PauseReader, asked: Questions) -> tuple[Batch, set[int]]:
    listener = Listener(asked.call, asked.words, reader.facts, reader.config.transcript_lag)
    listener.expect(asked.moments)
    words = Words.of(listener.words)
    found, marks = [], set(fingerprints.opening_marks(words.end, words.text))
    for heard in map(listener.hear, asked.moments):
        arrived = words.first(len(heard.words))
        found.append(reader.query(heard, arrived))
        marks.update(reader.marks(heard, arrived))
    return Batch.of(found, reader.names), marks


def piece(heard: Heard, samples: np.ndarray, start: float, end: float) -> np.ndarray:
    """The part of one of ``heard``'s channels between two times on the call's clock."""
    first, last = (max(round((time - heard.start) * heard.sample_rate), 0) for time in (start, end))
    return samples[first:last]
