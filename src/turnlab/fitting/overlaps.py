"""Reading the caller's sounds as they unfold, for the backchannel-or-interruption model.

It finds each sound's start itself, and uses nothing of the agent's: an agent that has stopped has answered
the question.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from turnlab._base import parallel
from turnlab._base.errors import NotEnoughData
from turnlab.audio import prosody
from turnlab.corpus.corpus import Corpus, refuse_mixes
from turnlab.corpus.tables import MIN_HOLD
from turnlab.corpus.utterances import TIE, Utterance, sounds_like_backchannel
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import INTERRUPTION, Facts, Heard
from turnlab.detectors.trainer import fingerprints
from turnlab.detectors.trainer.crossfit import ONE_TIME, Examples
from turnlab.fitting.config import ModelConfig
from turnlab.fitting.features import Batch, Features
from turnlab.fitting.word_features import Side, Words

#: Seconds between scores.
_EVERY = 0.1
#: An overlap is learnt from for this long. A later verdict is of no use to an agent.
HORIZON = 1.5
#: A sound is scored until this long after it was last heard, or its last word arrived.
_LINGER = 0.4
_QUIETEST_DB, _ABOVE_NOISE_DB = -60, 10
_LOOK_BACK = round(3 / prosody.STEP)

_TIMING = ("words_so_far", "spoken_for", "since_last_word", "quiet_before")
_SOUND = (
    *("sounding_for", "quiet_for", "level", "level_against_caller", "level_now", "level_spread"),
    *("voiced_share", "pitch_slope", "pitch_spread"),
)


class OverlapReader:
    #: The model has no clock of its own: how long a sound has lasted is one of its features.
    times = ONE_TIME

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.names: list[str] = []
        if "timing" in config.features:
            self.names += _TIMING
        if "prosody" in config.features:
            self.names += _SOUND
        self.facts = Facts(
            name=config.name,
            channels="caller" if "prosody" in config.features else "none",
            signals={INTERRUPTION: "native"},
            languages=config.languages,
            licence="as its training calls allow",
            sample_rate=None,
        )

    def frames(
        self, heard: Heard, wanted: Callable[[float], bool] = lambda _: True
    ) -> Iterator[tuple[float, Features, list[int]]]:
        """Time on the call's clock, features and marks, whenever the caller has just made a sound."""
        lag, kinds = self.config.transcript_lag, self.config.features
        own = heard.words[heard.words["speaker"] == "caller"]
        if not self.config.reads_words:
            own = own[:0]
        said = Side(*(own[column].to_numpy() for column in ("start", "end", "text")))
        sounds = _Sounds(heard) if "prosody" in kinds else None
        openings, arrivals = _opening_marks(heard.words), heard.words["end"].to_numpy() + lag
        for step in range(1, int((heard.time - heard.start) / _EVERY + TIE) + 1):
            now = round(heard.start + step * _EVERY, 6)
            if not wanted(now):
                continue
            frame = round(step * _EVERY / prosody.STEP)
            features = Features(sounds.at(frame) if sounds else {})
            count = int(np.searchsorted(said.end, now - lag + TIE))
            if count and now - lag - said.end[count - 1] <= _LINGER + MIN_HOLD + TIE:
                _add_words(features, said, count, now, kinds)
            elif not features.numbers:
                continue
            marks = openings[: np.searchsorted(arrivals, now + TIE)][-1:]
            yield now, features, marks + (sounds.marks(frame) if sounds else [])

    def gather(self, corpus: Corpus) -> tuple[pd.DataFrame, Examples, dict[str, set[int]]]:
        """Each frame in an overlap, with ``time`` from its start; their examples; each call's marks."""
        refuse_mixes(corpus)
        words, overlaps = (dict(iter(table.groupby("call_id"))) for table in (corpus.words, corpus.overlaps))

        def read(call: dict) -> tuple[list[tuple[str, float]], Batch | None, set[int]]:
            spoken = words.get(call["call_id"], corpus.words[:0])
            listener = Listener(call, spoken, self.facts, self.config.transcript_lag)
            own = overlaps[call["call_id"]]
            start = own["start"].to_numpy()
            until = np.minimum(own["end"].to_numpy() + _LINGER, start + HORIZON)

            def within(now: float) -> np.ndarray:
                return np.flatnonzero((start + TIE < now) & (now <= until + TIE))

            places, found, marks = [], [], set(_opening_marks(listener.words))
            heard = listener.hear(Moment(call["duration"]))
            for now, features, known in self.frames(heard, lambda now: len(within(now)) > 0):
                marks.update(known)
                for row in within(now):
                    places.append((own["overlap_id"].iloc[row], round(now - start[row], 6)))
                    found.append(features)
            return places, Batch.of(found, self.names) if found else None, marks

        calls = [call for call in corpus.calls.to_dict("records") if call["call_id"] in overlaps]
        results = parallel.ordered_map(read, calls, title="features", local=True)
        places = pd.DataFrame([p for own, _, _ in results for p in own], columns=["overlap_id", "time"])
        if places.empty:
            raise NotEnoughData(f"{corpus.name!r} has no labelled overlap in which the caller can be heard.")
        rows = places.join(corpus.overlaps.set_index("overlap_id")[["call_id", "label"]], on="overlap_id")
        batch = Batch.join(batch for _, batch, _ in results if batch is not None)
        positive = (rows["label"] == INTERRUPTION).to_numpy(dtype=bool)
        marks = {call["call_id"]: own for call, (_, _, own) in zip(calls, results, strict=True)}
        return rows, Examples(batch, positive, np.full(len(rows), np.inf), self.times), marks


def _opening_marks(table: pd.DataFrame) -> list[int]:
    words = Words.of(table)
    return fingerprints.opening_marks(words.end, words.text)


def _add_words(features: Features, said: Side, count: int, now: float, kinds: tuple[str, ...]) -> None:
    """From the first ``count`` words, which are those that have arrived."""
    first = said.first[np.searchsorted(said.first, count) - 1]
    start, end, words = said.start[first], said.end[count - 1], list(said.text[first:count])
    if "timing" in kinds:
        quiet = start - said.end[first - 1] if first else np.nan
        features.numbers |= dict(zip(_TIMING, (len(words), end - start, now - end, quiet), strict=True))
    if "words" in kinds:
        features.terms = {f"has={word}": 0.5 for word in words[-8:]}
        features.terms |= {f"opening {n}={' '.join(words[:n])}": 1.0 for n in (1, 2)} | {
            f"last={words[-1]}": 1.0
        }
        brief = sounds_like_backchannel(Utterance("caller", start, end, " ".join(words[:8])))
        features.terms[f"only acknowledges={brief}"] = 2.0


class _Sounds:
    def __init__(self, heard: Heard) -> None:
        self.contour = prosody.contour(heard.caller, heard.sample_rate)
        level = pd.Series(self.contour.level)
        noise = level.rolling(_LOOK_BACK, min_periods=1).min().to_numpy()
        self.on = self.contour.level > np.maximum(noise + _ABOVE_NOISE_DB, _QUIETEST_DB)
        self.loudest = level.cummax().to_numpy()
        self.first = int(self.on.argmax()) if self.on.any() else len(self.on)

    def at(self, frames: int) -> dict[str, float]:
        """The sound under way after so many frames, if there is one."""
        window = slice(max(frames - _LOOK_BACK, 0), frames)
        on = self.on[window]
        run = prosody.last_run(on, round(MIN_HOLD / prosody.STEP))
        if not run.stop or (quiet := (len(on) - run.stop) * prosody.STEP) > _LINGER + TIE:
            return {}
        sound, began = self.contour[window][run], window.start + run.start
        tones, peak = sound.pitch[np.isfinite(sound.pitch)], sound.level.max()
        values = (
            *(len(sound.level) * prosody.STEP, quiet, peak, peak - self.loudest[max(began - 1, 0)]),
            *(
                self.contour.level[window][-5:].mean() - peak,
                sound.level.std(),
                len(tones) / len(sound.pitch),
            ),
            *(prosody.slope(sound.pitch[-20:]), tones.std() if len(tones) > 2 else np.nan),
        )
        return dict(zip(_SOUND, values, strict=True))

    def marks(self, frames: int) -> list[int]:
        """The call's first sound, once it has been heard."""
        levels = self.contour.level[max(self.first - 2, 0) : self.first + 1].round(2).tolist()
        return [fingerprints.mark(self.first, levels)] if frames > self.first else []
