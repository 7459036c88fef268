"""The loudness that Pipecat's VAD gate goes by: BS.1770, over the last 0.4 s."""

import numpy as np
import pandas as pd
from scipy import signal

from turnlab.detectors.protocol import Facts, Heard
from turnlab.runtimes.engine.core import WINDOW

LOUDNESS = "loudness"
#: Stands for "too quiet to measure". It is the bottom of Pipecat's scale.
FLOOR = -110.0
_RATE = 16_000
_BLOCK = 0.4
_GATE = -70.0
#: A window and a block are both whole multiples of this many samples.
_STEP = 256


class Loudness:
    """A streaming detector, so that its trace is cached like a VAD's."""

    facts = Facts(
        name=LOUDNESS,
        version="BS.1770 momentary 1",
        signals={LOUDNESS: "native"},
        languages="any",
        licence="no weights",
        thread_safe=True,
    )

    def trace(self, heard: Heard) -> pd.DataFrame:
        level = momentary(heard.caller).round(3)
        return pd.DataFrame(
            {"time": np.arange(1, len(level) + 1) * WINDOW, "signal": LOUDNESS, "value": level}
        )


def momentary(samples: np.ndarray) -> np.ndarray:
    """LUFS at the end of each window of 16 kHz audio.

    >>> tone = 0.1 * np.sin(2 * np.pi * 997 * np.arange(16_000) / 16_000)
    >>> momentary(tone)[[11, 12]].round().tolist()
    [-110.0, -23.0]
    """
    hop, block = round(WINDOW * _RATE) // _STEP, round(_BLOCK * _RATE) // _STEP
    steps = np.pad(samples, (0, -len(samples) % (hop * _STEP))).reshape(-1, _STEP)
    if not len(steps):
        return np.zeros(0)
    state, power = np.zeros((2, 2)), []
    for piece in np.array_split(steps, len(steps) // 4096 + 1):
        weighted, state = signal.sosfilt(_k_weighting(), piece.ravel(), zi=state)
        power.append(np.square(weighted).reshape(-1, _STEP).mean(axis=1))
    mean = np.convolve(np.concatenate(power), np.ones(block) / block)[: len(steps)]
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
