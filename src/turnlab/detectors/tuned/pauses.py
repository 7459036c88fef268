"""The labelled pause behind each query: what must be withheld from it, and what it can teach."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import cache
from turnlab.audio.reader import caller_alone, open_audio, track_of
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.inputs import Moment
from turnlab.detectors.runner import Questions, calls_with_words
from turnlab.detectors.tuned.encoder import Encoder

TAIL = 0.2
#: With fewer ends than this share recorded for ``TAIL`` seconds, as in clips that stop dead, none is heard.
_RECORDED_SHARE = 1 / 3
#: Nor is any heard if its level alone tells ends from holds with this AUC. On people it reaches 0.64.
_TELLING_AUC = 0.7
#: Nor if the shares of ends and of holds with digital silence differ by this much, as when some are padded.
_TELLING_ZEROS = 0.1
#: The silence is measured in at most so many holds and as many ends, in frames of 20 ms.
_MEASURED, _RATE, _FRAME = 200, 8000, 160
_DIGITAL_SILENCE_DB = -110.0
#: A runtime's VAD finds a pause at most so many seconds before and after its label does.
_EARLY, _LATE = 0.25, 0.5
_TIE = 1e-5


class LabelledPauses:
    """A corpus's pauses, as a head may hear them."""

    def __init__(self, corpus: Corpus) -> None:
        self._calls = calls_with_words(corpus.calls, corpus.words[:0])
        pauses = corpus.pauses[["call_id", "start", "duration", "label"]].sort_values("start")
        lengths = {asked.call["call_id"]: _recorded_seconds(asked.call) for asked in self._calls}
        over = np.minimum(
            pauses["start"] + pauses["duration"].fillna(math.inf), pauses["call_id"].map(lengths)
        )
        pauses = pauses.assign(over=np.maximum(over, pauses["start"]))
        self._of_call: dict[Any, list[Any]] = {}
        for pause in pauses.itertuples():
            self._of_call.setdefault(pause.call_id, []).append(pause)

    @functools.cached_property
    def tail(self) -> float:
        """The seconds of a pause that a head trained on these hears: none if the silence would tell."""
        holds, ends = (self._recorded(label) for label in ("hold", "end"))
        all_ends = sum(pause.label == "end" for own in self._of_call.values() for pause in own)
        if len(ends) < _RECORDED_SHARE * all_ends:
            return 0.0
        if holds and ends and _silence_tells(self._levels(holds), self._levels(ends)):
            return 0.0
        return TAIL

    def _recorded(self, label: str) -> list[Any]:
        """The pauses with this label of which ``TAIL`` seconds were recorded."""
        pauses = (pause for call_id in sorted(self._of_call) for pause in self._of_call[call_id])
        return [pause for pause in pauses if pause.label == label and pause.over - pause.start >= TAIL - _TIE]

    def _levels(self, pauses: list[Any]) -> np.ndarray:
        """The level in dB of each frame in the first ``TAIL`` seconds, shaped (pauses, frames)."""
        tracks = {asked.call["call_id"]: caller_alone(asked.call) for asked in self._calls}
        numbers = np.linspace(0, len(pauses) - 1, min(len(pauses), _MEASURED))
        measured = [(tracks[pauses[round(n)].call_id], pauses[round(n)].start) for n in numbers]
        path = cache.entry(
            "envelopes",
            "pause levels",
            TAIL,
            _RATE,
            _FRAME,
            [(track and track.identity(), start) for track, start in measured],
        )
        if (levels := cache.read(path)) is None:
            silence = np.zeros((len(measured), round(TAIL * _RATE)))
            for row, (track, start) in zip(silence, measured, strict=True):
                if track:
                    row[:] = np.resize(track.read(start, start + TAIL, _RATE), len(row))
            levels = (10 * np.log10(silence.reshape(len(silence), -1, _FRAME).var(axis=2) + 1e-12)).tolist()
            cache.write(path, levels)
        return np.array(levels)

    def as_labelled(self) -> list[Questions]:
        """A query ``TAIL`` seconds into each pause that lasts that long."""
        work = []
        for asked in self._calls:
            pauses = self._of_call.get(asked.call["call_id"], [])
            starts = [p.start for p in pauses if p.label != "hold" or p.duration > TAIL + 1e-9]
            moments = [Moment(start + TAIL, pause_start=start) for start in starts]
            work.append(dataclasses.replace(asked, moments=moments))
        return work

    def without_reply(self, asked: Questions, tail: float) -> Questions:
        """The same queries, with all that follows an end's silence withheld: the reply, and so its echo.

        Where the silence tells, and a head therefore has no ``tail``, the silence is withheld too. A
        runtime's VAD finds a pause late, and the head would otherwise hear the start of it.
        """
        moments = []
        for moment, pause in zip(asked.moments, self._pauses_at(asked), strict=True):
            if pause is not None and pause.label == "end":
                real_until = pause.over if tail or self.tail else pause.start
                moment = dataclasses.replace(moment, silent_from=min(moment.silent_from, real_until))
            moments.append(moment)
        return dataclasses.replace(asked, moments=moments)

    def examples(self, work: Sequence[Questions], encoder: Encoder) -> tuple[list[Questions], pd.DataFrame]:
        """A window of audio for each hold and end that is asked about, and its ``call_id`` and ``is_end``.

        A window with made-up silence is left out. Only ends have any, and a head would learn to hear it.
        """
        windows, rows = [], []
        for asked in (self.without_reply(asked, self.tail) for asked in work):
            pairs = zip(asked.moments, self._pauses_at(asked), strict=True)
            labelled = [pair for pair in pairs if pair[1] is not None and pair[1].label != "ambiguous"]
            nearest: dict[Any, Moment] = {}
            for moment, pause in sorted(labelled, key=lambda pair: abs(pair[0].pause_start - pair[1].start)):
                nearest.setdefault(pause, encoder.window(moment, self.tail))
            real = {pause: one for pause, one in nearest.items() if one.silent_from >= one.time - _TIE}
            if real:
                windows.append(dataclasses.replace(asked, moments=list(real.values())))
                rows += [(pause.call_id, pause.label == "end") for pause in real]
        return windows, pd.DataFrame(rows, columns=["call_id", "is_end"]).astype({"is_end": bool})

    def _pauses_at(self, asked: Questions) -> list[Any]:
        """For each query, the labelled pause that begins nearest to its own. None if there is none."""
        pauses = self._of_call.get(asked.call["call_id"], [])
        if not pauses:
            return [None] * len(asked.moments)
        starts, found = np.array([pause.start for pause in pauses]), []
        for moment in asked.moments:
            pause = pauses[np.abs(starts - moment.pause_start).argmin()]
            latest = min(_LATE, pause.duration) if pause.label == "hold" else _LATE
            found.append(pause if -_EARLY <= moment.pause_start - pause.start < latest else None)
        return found


def _silence_tells(holds: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the frame levels in the pauses' silence separate the ends from the holds."""
    auc = (1 + np.sign(ends.mean(axis=1)[:, None] - holds.mean(axis=1)).mean()) / 2
    padded_ends, padded_holds = ((one.min(axis=1) < _DIGITAL_SILENCE_DB).mean() for one in (ends, holds))
    return bool(max(auc, 1 - auc) >= _TELLING_AUC or abs(padded_ends - padded_holds) >= _TELLING_ZEROS)


def _recorded_seconds(call: Mapping[Any, Any]) -> float:
    """Where the caller's file ends, which may be before the call does."""
    track = track_of(call, "caller")
    if track is None:
        return math.inf
    with open_audio(track.path) as sound:
        return track.offset + sound.frames / sound.samplerate
