"""What the health check knows of one call: its files' lengths, their loudness and who speaks when."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab.audio import recording
from turnlab.audio.envelope import SILENT, STEP, envelopes
from turnlab.audio.reader import Track, track_of
from turnlab.corpus import tables


@dataclass(frozen=True)
class Channel:
    """One party's track. Times are on the call's clock."""

    party: str
    track: Track
    extent: recording.Extent
    envelope: np.ndarray
    #: The party's speech, joined across gaps too short for a pause: a row of start and end for each.
    speech: np.ndarray

    @property
    def start(self) -> float:
        return max(self.track.offset, 0.0)

    @property
    def end(self) -> float:
        return self.track.offset + self.extent.seconds

    @property
    def talk(self) -> float:
        """Seconds of speech."""
        return float(np.diff(self.speech).sum())

    def levels(self, start: float, end: float) -> np.ndarray:
        """The envelope between two times, as far as the file goes."""
        first, last = max(start, self.start), min(end, self.end)
        return self.envelope[round(first / STEP) : max(round(last / STEP), 0)].astype(float)

    def speaking(self, steps: int) -> np.ndarray:
        """Whether the party speaks, at each of the call's first ``steps``."""
        mask = np.zeros(steps, dtype=bool)
        for first, last in np.round(self.speech / STEP).astype(int):
            mask[first:last] = True
        return mask

    def floor(self, outside: tuple[float, float] = (0.0, 0.0)) -> float:
        """The usual level while the party is silent, leaving out one stretch."""
        times = np.arange(len(self.envelope)) * STEP
        counts = (times >= self.start) & ((times < outside[0]) | (times >= outside[1]))
        idle = self.envelope[counts & ~self.speaking(len(times))]
        return float(np.percentile(idle, 25)) if len(idle) else SILENT


@dataclass(frozen=True)
class CallAudio:
    """``channels`` is the caller's and then the agent's, or the caller's alone for a mono recording."""

    call_id: str
    channels: list[Channel]
    #: The speech was found in these channels, and not given by label files.
    timed_by_audio: bool
    #: The user, or the files themselves, said when each track starts.
    offsets_known: bool
    #: The user said who the caller is in this very call.
    sides_known: bool


def measure_call(
    call: Mapping[Any, Any],
    segments: pd.DataFrame,
    *,
    timed_by_audio: bool,
    offsets_known: bool,
    sides_known: bool,
) -> CallAudio:
    """The audio of a row of the calls table, whose speech is ``segments``."""
    tracks = {party: track for party in tables.SPEAKERS if (track := track_of(call, party))}
    channels = [
        Channel(party, track, recording.measure(track.path), envelope, _speech(segments, party))
        for (party, track), envelope in zip(tracks.items(), envelopes(list(tracks.values())), strict=True)
    ]
    return CallAudio(call["call_id"], channels, timed_by_audio, offsets_known, sides_known)


def _speech(segments: pd.DataFrame, party: str) -> np.ndarray:
    own = segments["speaker"].to_numpy() == party
    joined: list[list[float]] = []
    for start, end in sorted(
        zip(segments["start"].to_numpy()[own], segments["end"].to_numpy()[own], strict=True)
    ):
        if joined and start - joined[-1][1] < tables.MIN_HOLD:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return np.array(joined, dtype=float).reshape(-1, 2)
