"""The replay's clock: the recording's, with time to wait put in after each end of turn.

A recorded agent replies when it did, and the caller goes on from there. A setting that is slower would
run into both, and be blamed or excused for speech that it would not have met. So the recording is held
at each labelled end for as long as any setting may take, and the reply comes after that.
"""

import math

import numpy as np
import pandas as pd

from turnlab.core.outcomes import HORIZON
from turnlab.corpus.corpus import Corpus
from turnlab.runtimes.engine.core import WINDOW

GAP_WINDOWS = math.ceil(HORIZON / WINDOW)
GAP = GAP_WINDOWS * WINDOW
#: After an overlapped handover the recording plays on this long, so that the VAD's tail is real.
_TAIL = 0.25
_TIE = 1e-4


class Clock:
    """``gaps`` has a row for each end: ``call`` (its number), the pause's ``start`` and ``duration``,
    and ``at``, the edge of the window at which the recording is held.
    """

    def __init__(self, corpus: Corpus) -> None:
        self._ids = pd.Index(corpus.calls["call_id"])
        lengths = corpus.calls["duration"].to_numpy(dtype=float)
        ends = corpus.pauses[corpus.pauses["label"] == "end"]
        gaps = ends[["start", "duration"]].astype(float).assign(call=self.numbers(ends))
        held = np.minimum(gaps["start"] + gaps["duration"].clip(lower=_TAIL), lengths[gaps["call"]])
        self.gaps = gaps.assign(at=(held + _TIE) // WINDOW * WINDOW).sort_values(["call", "at"])

        # With the calls laid end to end, one search places any number of times.
        call, at = self.gaps["call"].to_numpy(), self.gaps["at"].to_numpy(dtype=float)
        self._first = np.searchsorted(call, np.arange(len(lengths) + 1))
        self._offsets = np.cumsum([0.0, *(lengths + GAP * np.diff(self._first) + 1000)])
        self._recorded = self._offsets[call] + at
        self._opened = self._recorded + GAP * (np.arange(len(call)) - self._first[call])

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        """The number of each row's call."""
        return self._ids.get_indexer(table["call_id"])

    def gaps_of(self, call: int) -> pd.DataFrame:
        return self.gaps[self._first[call] : self._first[call + 1]]

    def replayed(self, calls: np.ndarray, times: np.ndarray, *, ending: bool = False) -> np.ndarray:
        """Recorded times on the replay's clock. At a gap, what starts comes after it and what ends before."""
        key = self._offsets[calls] + times + (-_TIE if ending else _TIE)
        return times + GAP * (np.searchsorted(self._recorded, key) - self._first[calls])

    def recorded(self, calls: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The way back. Within a gap time runs on, so a slow commit keeps its distance from its end."""
        passed = np.searchsorted(self._opened + GAP, self._offsets[calls] + times + _TIE)
        return times - GAP * (passed - self._first[calls])

    def held_at(self, calls: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For a time within a gap, the recorded time at which it began. For any other, infinity."""
        key = self._offsets[calls] + times + _TIE
        last = np.searchsorted(self._opened, key)
        inside = key <= np.append(-np.inf, self._opened)[last] + GAP
        return np.where(inside, np.append(0.0, self.gaps["at"])[last], np.inf)
