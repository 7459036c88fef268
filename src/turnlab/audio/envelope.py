"""A track's loudness over time, on the call's clock. It is small, and is cached by the track's content."""

import base64
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from turnlab._base import cache
from turnlab.audio.reader import Track, frames, side_by_side, together
from turnlab.audio.vad import SILERO_RATE, SILERO_WINDOW

#: Samples at 16 kHz for each level.
FRAME = 128
#: Seconds for each value of an envelope, which keeps every second level.
STEP = 2 * FRAME / SILERO_RATE
#: Levels are in dB below full scale, and digital silence counts as this.
SILENT = -100.0
_CACHE_VERSION = 1


def levels(windows: np.ndarray) -> np.ndarray:
    """The level of each ``FRAME`` of consecutive windows of 16 kHz audio."""
    # Three frames span a period of the lowest voice.
    power = ndimage.convolve1d(windows.reshape(-1, FRAME).var(axis=1), np.ones(3) / 3)
    return np.asarray(10 * np.log10(np.maximum(power, 10 ** (SILENT / 10))))


def envelopes(tracks: Sequence[Track]) -> list[np.ndarray]:
    """Each track's level in whole dB, every ``STEP`` seconds."""
    found = {track: _cached(track) for track in tracks}
    for group in together([track for track in tracks if found[track] is None]):
        parts = [[np.zeros(0)] for _ in group]
        interleaved = map(np.ravel, side_by_side(group, SILERO_RATE))
        for windows in frames(interleaved, SILERO_WINDOW * len(group)):
            for number, own in enumerate(parts):
                own.append(levels(windows[:, number :: len(group)]))
        for track, own in zip(group, parts, strict=True):
            found[track] = store(track, np.concatenate(own))
    return [np.asarray(found[track]) for track in tracks]


def store(track: Track, level: np.ndarray) -> np.ndarray:
    """Cache the envelope of a track whose ``levels`` are at hand, so that it is not decoded again."""
    envelope = np.round(np.minimum(level[::2], 127)).astype(np.int8)
    cache.write(_cache_file(track), base64.b64encode(envelope.tobytes()).decode())
    return envelope


def _cached(track: Track) -> np.ndarray | None:
    text = cache.read(_cache_file(track))
    return None if text is None else np.frombuffer(base64.b64decode(text), np.int8)


def _cache_file(track: Track) -> Path:
    return cache.entry("envelopes", _CACHE_VERSION, track.identity())
