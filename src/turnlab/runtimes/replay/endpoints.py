"""From a replay's commits to the outcomes table that the sweep also makes."""

import functools

import numpy as np
import pandas as pd

from turnlab.core.commits import GRACE, CommitJudge, Verdicts
from turnlab.corpus.corpus import Corpus
from turnlab.runtimes.engine.batch import CAUSES, CallBatch
from turnlab.runtimes.engine.core import WINDOW, Input, Kind
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.settings.base import EngineRun

#: An onset is clipped if more than this is lost.
CLIPPED = WINDOW


class Endpoints:
    """Puts the pauses on the batch's clock for the judge of commits, and adds what the VAD made of each."""

    def __init__(self, corpus: Corpus, clock: Clock, batch: CallBatch) -> None:
        self._batch, self.pauses = batch, corpus.pauses
        pauses = corpus.pauses
        self.earliest = pauses.reindex(columns=["earliest"])["earliest"].astype(float).fillna(0.0).to_numpy()
        call, recorded = clock.numbers(pauses), pauses["start"].to_numpy(dtype=float)
        self._start = batch.origins[call] + clock.replayed(call, recorded, ending=True)

        def latest_start(table: pd.DataFrame) -> np.ndarray:
            own = table[table["speaker"] == "caller"]
            calls = clock.numbers(own)
            starts = np.sort(batch.origins[calls] + clock.replayed(calls, own["start"].to_numpy(dtype=float)))
            found = np.append(-np.inf, starts)[np.searchsorted(starts, self._start)]
            return np.where(found >= batch.origins[call], found, self._start)

        self._onset = latest_start(corpus.segments)
        turn_start = latest_start(corpus.turns) if len(corpus.turns) else self._onset
        self._judge = CommitJudge(pauses, self._start, turn_start)
        self.hold, self.end = self._judge.hold, self._judge.end
        self._hearing = functools.lru_cache(maxsize=4)(self._hearing_of)

    def verdicts(self, played: EngineRun) -> Verdicts:
        """What one setting's commits did in each pause, as arrays. A sweep needs no more."""
        noticed = None
        if played.plan.by_vad and not self._batch.has("transcripts"):
            noticed = np.isfinite(self._hearing(played.plan.vad))
        rows = np.flatnonzero(played.log["kind"] == Kind.COMMIT)
        return self._judge.verdicts(played.log["time"][rows], noticed)

    def outcomes(self, played: EngineRun) -> pd.DataFrame:
        """The pauses with their verdicts, and with ``heard``, ``clipped`` and ``vad_silence`` for a VAD."""
        found = self.verdicts(played)
        causes = CAUSES[played.log["cause"][played.log["kind"] == Kind.COMMIT]]
        table = self._judge.outcomes(found, causes, if_missed="never committed")
        if played.plan.by_vad:
            onset = self._hearing(played.plan.vad)
            table["heard"] = np.isfinite(onset)
            if played.plan.padding is not None:
                lost = np.where(np.isfinite(onset), onset - played.plan.padding - self._onset, np.nan)
                table["clipped"] = np.round(np.where(lost <= CLIPPED, 0.0, lost), 5)
            table["vad_silence"] = self._silence_began(played, found)
        return table

    def _hearing_of(self, vad: Vad) -> np.ndarray:
        """When the VAD took the utterance before each pause to begin. Infinite if it missed all of it."""
        inputs = self._batch.inputs(vad, ())
        starts, stops = (inputs["kind"] == kind for kind in (Input.VAD_START, Input.VAD_STOP))
        onsets = np.append(inputs["since"][starts], np.inf)
        # Speech lasts until the next stop, or for good if the call is over first.
        closes = np.flatnonzero(stops | np.isin(inputs["kind"], (Input.CALL_END, Input.VAD_START)))
        closing = closes[np.searchsorted(closes, np.flatnonzero(starts), "right")]
        ends = np.where(stops[closing], inputs["since"][closing], inputs["time"][closing])
        onset = onsets[np.searchsorted(ends, self._onset, "right")]
        return np.where(onset <= self._start + GRACE / 2, onset, np.inf)

    def _silence_began(self, played: EngineRun, found: Verdicts) -> np.ndarray:
        """For each answered end, the seconds into it at which the VAD's last speech window ended."""
        stops = played.inputs[played.inputs["kind"] == Input.VAD_STOP]
        last = np.searchsorted(stops["time"], self._start + np.nan_to_num(found.fire) + 1e-4)
        began = np.append(-np.inf, stops["since"])[last]
        return np.where(
            self.end & ~found.missed & (began > self._onset), np.round(began - self._start, 5), np.nan
        )
