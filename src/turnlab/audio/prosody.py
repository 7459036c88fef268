"""The level and pitch of the caller's voice as features. A frame uses only the samples before its end."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

STEP = 0.02
_LOWEST_HZ, _HIGHEST_HZ = 65, 400
_VOICED = 0.55
#: The power of digital silence, which keeps its level finite.
_SILENCE = 1e-10
_BLOCK = 500

PROSODY = (
    *("final_level", "level_fall", "level_slope", "final_pitch", "pitch_slope", "pitch_slope_long"),
    *("pitch_range", "final_voicing", "last_voiced_run", "sounding_for", "sounding_share"),
)


@dataclass(frozen=True, eq=False)
class Contour:
    #: Decibels below full scale, a frame every ``STEP`` seconds.
    level: np.ndarray
    #: Semitones above 100 Hz, and NaN where there is no voice.
    pitch: np.ndarray

    def __getitem__(self, frames: slice) -> "Contour":
        return Contour(self.level[frames], self.pitch[frames])


def contour(samples: np.ndarray, rate: int) -> Contour:
    """The level and pitch of a recording of any length."""
    windows, ends = _windows(samples, rate)
    level, pitch = np.zeros(len(ends)), np.zeros(len(ends))
    for first in range(0, len(ends), _BLOCK):
        block = slice(first, first + _BLOCK)
        frames = _centred(windows[ends[block]])
        level[block], pitch[block] = _level(frames), _pitch(frames, rate)
    return Contour(level, pitch)


def _windows(samples: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The 40 ms before every sample, and the samples at which frames end."""
    ends = np.round(np.arange(1, int(len(samples) / rate / STEP + 1e-6) + 1) * STEP * rate).astype(int)
    size = round(2 * STEP * rate)
    return np.lib.stride_tricks.sliding_window_view(np.append(np.zeros(size), samples), size), ends


def _centred(frames: np.ndarray) -> np.ndarray:
    frames -= frames.mean(axis=1, keepdims=True)
    return frames


def _level(frames: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.einsum("ij,ij->i", frames, frames) / frames.shape[1] + _SILENCE)


def _pitch(frames: np.ndarray, rate: int) -> np.ndarray:
    """The first strong peak in each frame's autocorrelation."""
    size, lowest, highest = frames.shape[1], rate // _HIGHEST_HZ, rate // _LOWEST_HZ
    length = fft.next_fast_len(size + highest, real=True)
    spectrum = fft.rfft(frames, length)
    spectrum *= spectrum.conj()
    likeness = fft.irfft(spectrum, length, overwrite_x=True)
    # The overlap shrinks with the lag, which favours the true period over its multiples.
    lag = lowest + likeness[:, lowest : highest + 1].argmax(axis=1)
    strength = likeness[np.arange(len(lag)), lag] / (likeness[:, 0] + _SILENCE * size) / (1 - lag / size)
    return np.where((strength > _VOICED) & (lag > lowest), 12 * np.log2(rate / lag / 100), np.nan)


def slope(values: np.ndarray) -> float:
    """Change per second, by least squares over the known frames."""
    (known,) = np.nonzero(np.isfinite(values))
    if len(known) < 3:
        return np.nan
    centred = known - known.mean()
    return float(centred @ values[known] / (centred @ centred) / STEP)


def last_run(on: np.ndarray, gap: int) -> slice:
    """The last stretch of true frames in which no ``gap`` frames in a row are false.

    >>> last_run(np.array([1, 0, 0, 1, 0, 1, 0], bool), 2)
    slice(3, 6, None)
    """
    (places,) = np.nonzero(on)
    if not len(places):
        return slice(0, 0)
    opens = places[np.diff(places, prepend=-gap - 1) > gap]
    return slice(int(opens[-1]), int(places[-1]) + 1)


def before_pause(samples: np.ndarray, rate: int) -> dict[str, float]:
    """How the speech that ends with ``samples`` ended, against the rest of it, whatever the gain."""
    windows, ends = _windows(samples[len(samples) % round(STEP * rate) :], rate)
    if len(ends) < 10:
        return {}
    frames = _centred(windows[ends])
    level = _level(frames)
    usual = np.quantile(level, 0.95)
    sounding = level > usual - 25
    pitch = np.full(len(frames), np.nan)
    pitch[sounding] = _pitch(frames[sounding], rate)
    # Counted from the last sound, so that it matters little where a VAD or a label put the boundary.
    run = last_run(sounding, 10)
    level, pitch = level[: run.stop] - usual, pitch[: run.stop]
    voiced = np.isfinite(pitch)
    tail = last_run(voiced, 2)
    numbers = {
        "final_level": level[-10:].mean(),
        "level_fall": level[-5:].mean() - level[-25:].max(),
        "level_slope": slope(level[-15:]),
        "final_voicing": voiced[-15:].mean(),
        "last_voiced_run": (tail.stop - tail.start) * STEP,
        "sounding_for": (run.stop - run.start) * STEP,
        "sounding_share": sounding.mean(),
    }
    if voiced.sum() >= 5:
        tones = pitch[: tail.stop] - np.median(pitch[voiced])
        tones[np.abs(tones) > 10] = np.nan  # A jump of an octave is the tracker's, not the caller's.
        if len(kept := tones[np.isfinite(tones)]):
            numbers["final_pitch"], numbers["pitch_range"] = np.median(kept[-5:]), kept[-30:].std()
            numbers["pitch_slope"], numbers["pitch_slope_long"] = slope(tones[-10:]), slope(tones[-30:])
    return numbers
