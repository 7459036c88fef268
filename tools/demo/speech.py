"""Clips of speech with word times, cut and trimmed so that their edges are the edges of the sound."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

RATE = 16_000
MS = RATE // 1000
#: Against the level of its sentence, a sound counts while above SOUND_DB, if it ever reaches PEAK_DB.
#: The second leaves out the breaths and clicks of a voice model.
SOUND_DB = -25
PEAK_DB = -17
#: Milliseconds: the fade at each edge, the most silence that stays inside a clip, and the shortest word.
FADE = 8
INNER_SILENCE = 80
SHORTEST_WORD = 30

#: Takes a voice's name, the words of one sentence and a pace. Returns samples at RATE, and the first
#: and last sample of each word in an array shaped (words, 2).
Synthesiser = Callable[[str, Sequence[str], float], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Clip:
    """Word ``i`` lasts from ``edges[i]`` to ``edges[i + 1]``, in milliseconds. Speech has an RMS of 1."""

    samples: np.ndarray
    words: tuple[str, ...]
    edges: np.ndarray

    def __len__(self) -> int:
        """Milliseconds."""
        return len(self.samples) // MS

    def part(self, first: int, stop: int) -> "Clip":
        """Words ``first`` up to ``stop``."""
        edges = self.edges[first : stop + 1]
        return Clip(self.samples[edges[0] * MS : edges[-1] * MS], self.words[first:stop], edges - edges[0])

    def until(self, stop: int) -> "Clip":
        """The clip broken off after ``stop`` milliseconds, even inside a word."""
        begun = int(np.sum(self.edges[:-1] < stop - SHORTEST_WORD))
        return trim(Clip(self.samples[: stop * MS], self.words[:begun], np.append(self.edges[:begun], stop)))


def gain(decibels: float) -> float:
    return 10 ** (decibels / 20)


def speak(synthesise: Synthesiser, voice: str, words: Sequence[str], pace: float) -> Clip:
    """The words, synthesised a whole sentence at a time and not yet trimmed."""
    stops = [at + 1 for at, word in enumerate(words[:-1]) if word[-1] in ".?!"]
    pieces, edges = [], [0]
    for first, stop in pairwise([0, *stops, len(words)]):
        samples, spans = synthesise(voice, words[first:stop], pace)
        samples = samples[: len(samples) // MS * MS]
        power = _power(samples)
        pieces.append(samples / np.sqrt(power[power > power.max() / 1000].mean()))
        offset = edges[-1]
        for before, after in pairwise(spans // MS):
            edges.append(max(offset + _quietest(power, before[1], after[0]), edges[-1] + SHORTEST_WORD))
        edges.append(offset + len(power))
    return Clip(np.concatenate(pieces), tuple(words), np.array(edges))


def trim(clip: Clip) -> Clip:
    """Drop the silence at both edges and shorten any inside, with a fade wherever sound was cut."""
    power = _power(clip.samples)
    sound = ndimage.binary_propagation(power > gain(PEAK_DB) ** 2, mask=power > gain(SOUND_DB) ** 2)
    first, last = np.flatnonzero(sound)[[0, -1]]
    keep = ndimage.maximum_filter1d(sound, INNER_SILENCE)
    keep[: max(first - FADE, 0)] = keep[last + 1 + FADE :] = False
    kept = np.repeat(keep, MS)
    ramp = ndimage.uniform_filter1d(kept.astype(float), 2 * FADE * MS, mode="constant") * 2 - 1
    return Clip((clip.samples * ramp)[kept], clip.words, np.append(0, np.cumsum(keep))[clip.edges])


def _power(samples: np.ndarray) -> np.ndarray:
    """Mean square in a 10 ms window around each millisecond."""
    return ndimage.uniform_filter1d(np.square(samples, dtype=float).reshape(-1, MS).mean(axis=1), 10)


def _quietest(power: np.ndarray, start: int, stop: int) -> int:
    """The best millisecond to part two words. The alignment is good to about a frame of the model."""
    start = min(max(start - 10, 0), len(power) - 1)
    return start + int(np.argmin(power[start : stop + 10]))
