"""The labelled pause behind each query: what must be withheld from it, and what it can teach."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab.audio.reader import open_audio, track_of
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.inputs import Moment
from turnlab.detectors.runner import Questions, calls_with_words
from turnlab.detectors.tuned.encoder import heard_window

TAIL = 0.2
#: With fewer ends than this share recorded for ``TAIL`` seconds, as in clips that stop dead, none is heard.
_RECORDED_SHARE = 1 / 3
#: A runtime's VAD finds a pause at most so many seconds before and after its label does.
_EARLY, _LATE = 0.25, 0.5
_TIE = 1e-5


class LabelledPauses:
    """A corpus's pauses. ``tail`` is the seconds of each that a head trained on them hears."""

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
        ends = pauses[pauses["label"] == "end"]
        is_recorded = ends["over"] - ends["start"] >= TAIL - _TIE
        self.tail = TAIL if is_recorded.mean() >= _RECORDED_SHARE else 0.0

    def as_labelled(self) -> list[Questions]:
        """A query ``TAIL`` seconds into each pause that lasts that long."""
        work = []
        for asked in self._calls:
            pauses = self._of_call.get(asked.call["call_id"], [])
            starts = [p.start for p in pauses if p.label != "hold" or p.duration > TAIL + 1e-9]
            moments = [Moment(start + TAIL, pause_start=start) for start in starts]
            work.append(dataclasses.replace(asked, moments=moments))
        return work

    def without_reply(self, asked: Questions) -> Questions:
        """The same queries, with all that follows an end's silence withheld: the reply, and so its echo."""
        moments = []
        for moment, pause in zip(asked.moments, self._pauses_at(asked), strict=True):
            if pause is not None and pause.label == "end":
                moment = dataclasses.replace(moment, silent_from=min(moment.silent_from, pause.over))
            moments.append(moment)
        return dataclasses.replace(asked, moments=moments)

    def examples(self, work: Sequence[Questions]) -> tuple[list[Questions], pd.DataFrame]:
        """A window of audio for each hold and end that is asked about, and its ``call_id`` and ``is_end``.

        A window with made-up silence is left out. Only ends have any, and a head would learn to hear it.
        """
        windows, rows = [], []
        for asked in map(self.without_reply, work):
            pairs = zip(asked.moments, self._pauses_at(asked), strict=True)
            labelled = [pair for pair in pairs if pair[1] is not None and pair[1].label != "ambiguous"]
            nearest: dict[Any, Moment] = {}
            for moment, pause in sorted(labelled, key=lambda pair: abs(pair[0].pause_start - pair[1].start)):
                nearest.setdefault(pause, heard_window(moment, self.tail))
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


def _recorded_seconds(call: Mapping[Any, Any]) -> float:
    """Where the caller's file ends, which may be before the call does."""
    track = track_of(call, "caller")
    if track is None:
        return math.inf
    with open_audio(track.path) as sound:
        return track.offset + sound.frames / sound.samplerate
