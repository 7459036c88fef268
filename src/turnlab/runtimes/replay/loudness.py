"""The loudness that Pipecat's VAD gate goes by: BS.1770, over the last 0.4 s."""

from collections.abc import Iterator

import numpy as np
from scipy import signal

from turnlab.audio.reader import frames
from turnlab.detectors.models.blockwise import Blockwise
from turnlab.detectors.protocol import Facts
from turnlab.runtimes.engine.core import WINDOW

LOUDNESS = "loudness"
#: Stands for "too quiet to measure". It is the bottom of Pipecat's scale.
FLOOR = -110.0
_RATE = 16_000
_BLOCK = 0.4
_GATE = -70.0
#: A window and a block are both whole multiples of this many samples.
_STEP = 256


class Loudness(Blockwise):
    """A streaming detector, so that its trace is cached like a VAD's."""

    step = WINDOW
    facts = Facts(
        name=LOUDNESS,
        version="BS.1770 momentary 1",
        signals={LOUDNESS: "native"},
        languages="any",
        licence="no weights",
        thread_safe=True,
    )

    def values(self, blocks: Iterator[np.ndarray]) -> np.ndarray:
        return _levels(blocks).round(3)


def momentary(samples: np.ndarray) -> np.ndarray:
    """LUFS at the end of each window of 16 kHz audio.

    >>> tone = 0.1 * np.sin(2 * np.pi * 997 * np.arange(16_000) / 16_000)
    >>> momentary(tone)[[11, 12]].round().tolist()
    [-110.0, -23.0]
    """
    return _levels(iter([samples]))


def _levels(blocks: Iterator[np.ndarray]) -> np.ndarray:
    hop, block = round(WINDOW * _RATE) // _STEP, round(_BLOCK * _RATE) // _STEP
    state, powers = np.zeros((2, 2)), []
    for windows in frames(blocks, hop * _STEP, pad=True):
        weighted, state = signal.sosfilt(_k_weighting(), windows.ravel(), zi=state)
        powers.append(np.square(weighted).reshape(-1, _STEP).mean(axis=1))
    if not powers:
        return np.zeros(0)
    power = np.concatenate(powers)
    mean = np.convolve(power, np.ones(block) / block)[: len(power)]
    mean[: block - 1] = 0
    level = -0.691 + 10 * np.log10(np.maximum(mean[hop - 1 :: hop], 1e-12))
    return np.where(level > _GATE, level, FLOOR)


def _k_weighting() -> np.ndarray:
    """The standard's shelf and high-pass filters, designed for this sample rate."""

    def poles(frequency: float, q: float) -> tuple[float, np.ndarray]:
        k = np.tan(np.pi * frequency / _RATE)
        return k, np.array([1 + k / q + k**2, 2 * (k**2 - 1), 1 - k / q + k**2])

    gain, q = 10 ** (3.999843854 / 20), 0.707175237
    k, shelf = poles(1681.974451, q)
    middle = gain**0.499666774 * k / q
    zeros = np.array([gain + middle + k**2, 2 * (k**2 - gain), gain - middle + k**2])
    _, high_pass = poles(38.135470876, 0.500327037)
    return np.array([[*zeros / shelf[0], *shelf / shelf[0]], [1, -2, 1, *high_pass / high_pass[0]]])
