"""From a replay's commits to the outcomes table that the sweep also makes."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab.corpus.corpus import Corpus
from turnlab.endpointing.outcomes import HORIZON, judge
from turnlab.runtimes.engine.core import TIE, WINDOW, Cause, Input, Kind
from turnlab.runtimes.engine.tape import CAUSES, Tape
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.settings.base import Played

#: A VAD takes a while to notice that the caller has resumed. A commit this soon after is the hold's.
GRACE = 0.5
#: An onset is clipped if more than this is lost.
CLIPPED = WINDOW


class Verdicts(NamedTuple):
    """An entry for each pause, in the corpus's order."""

    #: Seconds into the pause of its first commit. NaN if there is none, or the horizon for an end.
    fire: np.ndarray
    cause: np.ndarray
    #: Commits in the speech that leads up to the pause, and how long before the pause the last came.
    mid_speech: np.ndarray
    before: np.ndarray
    cut: np.ndarray
    missed: np.ndarray
    #: Commits outside the caller's turns, such as on a cough or an echo.
    stray: int


class Endpoints:
    """Divides the tape among the pauses: each owns the speech before it, and its own silence."""

    def __init__(self, corpus: Corpus, clock: Clock, tape: Tape) -> None:
        self._tape, self.pauses = tape, corpus.pauses
        pauses = corpus.pauses
        self.hold, self.end = ((pauses["label"] == label).to_numpy(dtype=bool) for label in ("hold", "end"))
        self.earliest = pauses.reindex(columns=["earliest"])["earliest"].astype(float).fillna(0.0).to_numpy()
        call, recorded = clock.numbers(pauses), pauses["start"].to_numpy(dtype=float)
        self._start = tape.origins[call] + clock.replayed(call, recorded, ending=True)

        def latest_start(table: pd.DataFrame) -> np.ndarray:
            own = table[table["speaker"] == "caller"]
            calls = clock.numbers(own)
            starts = np.sort(tape.origins[calls] + clock.replayed(calls, own["start"].to_numpy(dtype=float)))
            found = np.append(-np.inf, starts)[np.searchsorted(starts, self._start)]
            return np.where(found >= tape.origins[call], found, self._start)

        self._onset = latest_start(corpus.segments)
        opened = latest_start(corpus.turns) if len(corpus.turns) else self._onset
        self._order = order = np.argsort(self._start, kind="stable")
        until = self._start + np.where(
            self.end, HORIZON + TIE, pauses["duration"].to_numpy(dtype=float) + GRACE
        )
        until[order[:-1]] = np.minimum(until[order[:-1]], self._start[order[1:]])
        opened[order[1:]] = np.maximum(opened[order[1:]], until[order[:-1]])
        self._opened, self._until = opened, until
        self._hearing = functools.lru_cache(maxsize=4)(self._hearing_of)

    def verdicts(self, played: Played) -> Verdicts:
        rows = np.flatnonzero(played.log["kind"] == Kind.COMMIT)
        times, causes = np.append(played.log["time"][rows], np.inf), played.log["cause"][rows]
        early, first = np.searchsorted(times, self._opened), np.searchsorted(times, self._start)
        count = np.searchsorted(times, self._until) - first
        fired = count > 0
        if played.plan.by_vad and not self._tape.has("transcripts"):
            fired &= ~self.end | np.isfinite(
                self._hearing(played.plan.vad)
            )  # Nothing noticed the last words.
        mid_speech, missed = first - early, self.end & ~fired
        fire = np.where(fired, np.round(times[first] - self._start, 5), np.where(missed, HORIZON, np.nan))
        cut = (self.hold & fired) | ((self.hold | self.end) & (mid_speech > 0))
        cause = np.append(causes, Cause.UNDECIDED)[
            np.where(fired, first, np.where(cut & self.hold, first - 1, -1))
        ]
        before = np.where(mid_speech > 0, self._start - times[first - 1], np.nan)
        return Verdicts(
            fire, cause, mid_speech, before, cut, missed, len(rows) - int((count + mid_speech).sum())
        )

    def outcomes(self, played: Played) -> pd.DataFrame:
        found = self.verdicts(played)
        deadline = self.pauses.reindex(columns=["latest"])["latest"].astype(float)
        pauses = self.pauses.assign(latest=deadline.mask(self.end & deadline.isna(), HORIZON))
        cause = np.where(found.cause == Cause.UNDECIDED, "none", CAUSES[found.cause])
        fire = np.where(self.hold & found.cut & np.isnan(found.fire), -np.round(found.before, 5), found.fire)
        table = judge(pauses, fire, np.where(found.missed, "never committed", cause))
        table["verdict"] = table["verdict"].mask(found.missed, "missed").mask(found.cut, "cutoff")
        table["mid_speech"] = found.mid_speech
        if played.plan.by_vad:
            onset = self._hearing(played.plan.vad)
            table["heard"] = np.isfinite(onset)
            if played.plan.padding is not None:
                lost = np.where(np.isfinite(onset), onset - played.plan.padding - self._onset, np.nan)
                table["clipped"] = np.round(np.where(lost <= CLIPPED, 0.0, lost), 5)
            table["vad_silence"] = self._silence_began(played)
        table.attrs["stray_commits"] = found.stray
        return table

    def _hearing_of(self, vad: Vad) -> np.ndarray:
        """When the VAD took the utterance before each pause to begin. Infinite if it missed all of it."""
        inputs = self._tape.inputs(vad, ())
        starts, stops = (inputs["kind"] == kind for kind in (Input.VAD_START, Input.VAD_STOP))
        onsets = np.append(inputs["since"][starts], np.inf)
        # Speech lasts until the next stop, or for good if the call is over first.
        closes = np.flatnonzero(stops | np.isin(inputs["kind"], (Input.CALL_END, Input.VAD_START)))
        closing = closes[np.searchsorted(closes, np.flatnonzero(starts), "right")]
        ends = np.where(stops[closing], inputs["since"][closing], inputs["time"][closing])
        onset = onsets[np.searchsorted(ends, self._onset, "right")]
        return np.where(onset <= self._start + GRACE / 2, onset, np.inf)

    def _silence_began(self, played: Played) -> np.ndarray:
        """For each answered end, the seconds into it at which the VAD's last speech window ended."""
        found, inputs = self.verdicts(played), played.inputs
        stops = inputs[inputs["kind"] == Input.VAD_STOP]
        last = np.searchsorted(stops["time"], self._start + np.nan_to_num(found.fire) + 1e-4)
        began = np.append(-np.inf, stops["since"])[last]
        return np.where(
            self.end & ~found.missed & (began > self._onset), np.round(began - self._start, 5), np.nan
        )
