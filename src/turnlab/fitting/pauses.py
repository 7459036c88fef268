"""Reading a pause. Training and the finished detector both read ``Heard`` through here.

All cues are taken at the first score point, and from then on only the clock runs. The audio inside a pause
is not used: after an end it has to be made up, and a model would learn to tell the two apart.
"""

import dataclasses
import functools
from typing import cast

import numpy as np
import pandas as pd
import soxr

from turnlab._base import parallel
from turnlab._base.errors import NotEnoughData
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.utterances import TIE
from turnlab.detectors.cache import ask
from turnlab.detectors.inputs import Listener
from turnlab.detectors.protocol import END_OF_TURN, Detector, Facts, Heard, QueriedDetector
from turnlab.detectors.scoring import SCORE_POINT, Questions, questions, score
from turnlab.fitting import prosody, training_calls, word_features
from turnlab.fitting.examples import Examples
from turnlab.fitting.features import Batch, Cues
from turnlab.fitting.recipe import Recipe

_TIMES = np.append(np.arange(2, 17) / 10, [1.8, 2.0, 2.5, 3.0])
_PROSODY_SECONDS = 5.0


class PauseReader:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        #: By now the last word before the pause has arrived.
        self.first = max(SCORE_POINT, recipe.transcript_lag)
        self.times = np.append(self.first, _TIMES[self.first + TIE < _TIMES])
        self.names = [
            *word_features.TIMING * ("timing" in recipe.features),
            *prosody.PROSODY * ("prosody" in recipe.features),
            *(f"input {detector.facts.name}" for detector in recipe.inputs),
        ]
        others = [detector.facts for detector in recipe.inputs]
        heard = {facts.channels for facts in others} | {"caller" if "prosody" in recipe.features else "none"}
        history = max([_PROSODY_SECONDS, *(facts.context for facts in others)])
        self.facts = Facts(
            name=recipe.name,
            channels=next(channels for channels in ("both", "caller", "none") if channels in heard),
            languages=recipe.languages,
            licence="as its training calls allow",
            sample_rate=None,
            # Counted from the turn's start where it can be, so that a pause's queries share one decoding.
            lead_in=history,
            context=history + 25,
            drifts=any(facts.drifts for facts in others),
        )

    def query(self, heard: Heard) -> Cues:
        """The cues of its own, without those of the inputs."""
        cues, features = Cues(), self.recipe.features
        if self.recipe.reads_words:
            caller, agent = word_features.sides(heard.words, heard.pause_start)
            if "timing" in features:
                word_features.add_timing(cues, caller, agent, heard.pause_start)
            if "words" in features:
                word_features.add_words(cues, caller, agent)
            if self.recipe.kind == "recurrent":
                word_features.add_recent(
                    cues, caller, agent, text="words" in features, timing="timing" in features
                )
        if "prosody" in features:
            before = piece(heard, heard.caller, heard.pause_start - _PROSODY_SECONDS, heard.pause_start)
            cues.numbers |= prosody.before_pause(before, heard.sample_rate)
        return cues

    def marks(self, heard: Heard) -> list[int]:
        times = training_calls.mark(round(float(heard.turn_start), 3), round(float(heard.pause_start), 3))
        return [*training_calls.opening_marks(heard.words)[-1:], times]

    def input_scores(self, heard: Heard) -> dict[str, float]:
        """Each input's latest score at the first score point, asked as ``turnlab.score`` would ask it."""
        now, found = min(heard.time, heard.pause_start + self.first), {}
        for detector in self.recipe.inputs:
            answer = ask(detector, self._as_heard_by(detector, heard, now), f"given to {self.recipe.name}")
            for time, signal, value in zip(answer["time"], answer["signal"], answer["value"], strict=True):
                if signal == END_OF_TURN and heard.pause_start - TIE <= time <= now + TIE:
                    found[f"input {detector.facts.name}"] = value
        return found

    def _as_heard_by(self, detector: Detector, heard: Heard, now: float) -> Heard:
        facts = detector.facts
        start = (now if isinstance(detector, QueriedDetector) else heard.pause_start) - facts.context
        start = max(start, heard.start, 0 if facts.lead_in is None else heard.turn_start - facts.lead_in)
        rate = facts.sample_rate or heard.sample_rate

        def audio(samples: np.ndarray, wanted: bool) -> np.ndarray:
            cut = piece(heard, samples, start, now)[: None if wanted else 0]
            return (
                soxr.resample(cut, heard.sample_rate, rate) if len(cut) and rate != heard.sample_rate else cut
            )

        return dataclasses.replace(
            heard,
            caller=audio(heard.caller, facts.channels != "none"),
            agent=audio(heard.agent, facts.channels == "both"),
            sample_rate=rate,
            start=start,
            time=now,
            words=heard.words[heard.words["end"] <= now - self.recipe.transcript_lag + TIE],
        )

    def gather(self, corpus: Corpus) -> tuple[pd.DataFrame, Examples, dict[str, set[int]]]:
        """The pauses that last until the first score point, their examples, and each call's marks."""
        work = questions(corpus, cast(Detector, self), self.first)
        if not work:
            raise NotEnoughData(f"No pause in {corpus.name!r} lasts {self.first:g} s.")
        read = functools.partial(_read_call, self)
        batches, marks = zip(*parallel.ordered_map(read, work, title="cues"), strict=True)
        ids = [pause_id for asked in work for pause_id in asked.pause_ids]
        rows, cues = corpus.pauses.set_index("pause_id").loc[ids].reset_index(), Batch.join(batches)
        for detector in self.recipe.inputs:
            given = score(corpus, detector, at=self.first, transcript_lag=self.recipe.transcript_lag)
            latest = given[given["time"] <= self.first + TIE].groupby("pause_id")["score"].last()
            cues.numbers[:, self.names.index(f"input {detector.facts.name}")] = latest.reindex(ids)
        lasts = np.where(rows["label"] == "hold", rows["duration"], np.inf)
        examples = Examples(cues, (rows["label"] == "end").to_numpy(dtype=bool), lasts, self.times)
        return rows, examples, {asked.call["call_id"]: own for asked, own in zip(work, marks, strict=True)}


def _read_call(reader: PauseReader, asked: Questions) -> tuple[Batch, set[int]]:
    listener = Listener(asked.call, asked.words, reader.facts, reader.recipe.transcript_lag)
    listener.expect(asked.moments)
    found, marks = [], set(training_calls.opening_marks(listener.words))
    for heard in map(listener.hear, asked.moments):
        found.append(reader.query(heard))
        marks.update(reader.marks(heard))
    return Batch.of(found, reader.names), marks


def piece(heard: Heard, samples: np.ndarray, start: float, end: float) -> np.ndarray:
    """The part of one of ``heard``'s channels between two times on the call's clock."""
    first, last = (max(round((time - heard.start) * heard.sample_rate), 0) for time in (start, end))
    return samples[first:last]
