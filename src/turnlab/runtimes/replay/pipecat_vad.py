"""Silero as Pipecat runs it: the network's state is cleared in silence, every 2 s at most."""

import dataclasses

import numpy as np
import pandas as pd

from turnlab.audio import vad
from turnlab.detectors.models.vads import Silero
from turnlab.detectors.protocol import SPEECH, Heard
from turnlab.runtimes.engine.core import WINDOW

#: Windows between two clearings at least, and the last few of them that must be below ``_LOW``.
_APART, _LOW_WINDOWS, _LOW = 63, 5, 0.1
#: Pipecat's VAD must be quiet too. That is judged with its default confidence and stop windows.
_CONFIDENCE, _STOP_WINDOWS = 0.7, 6


class PipecatSilero:
    def __init__(self) -> None:
        plain = Silero().facts
        self.facts = dataclasses.replace(plain, name="silero as in pipecat", version=f"{plain.version} 1")

    def trace(self, heard: Heard) -> pd.DataFrame:
        value = probabilities(heard.caller)
        return pd.DataFrame({"time": np.arange(1, len(value) + 1) * WINDOW, "signal": SPEECH, "value": value})


def probabilities(samples: np.ndarray) -> np.ndarray:
    """Each stretch between two clearings is a stream of its own, heard on until its end turns up."""
    parts, windows = [np.zeros(0)], _APART
    while len(samples):
        heard = vad.silero(iter([samples[: windows * vad.SILERO_WINDOW]]))
        length = next((end for end in range(_APART, len(heard) + 1) if _clears(heard[:end])), None)
        if length is None and len(samples) > windows * vad.SILERO_WINDOW:
            windows *= 2
            continue
        parts.append(heard[:length])
        samples, windows = samples[len(parts[-1]) * vad.SILERO_WINDOW :], _APART
    return np.concatenate(parts)


def _clears(heard: np.ndarray) -> bool:
    return bool(heard[-_LOW_WINDOWS:].max() < _LOW and heard[-_STOP_WINDOWS - 1 :].max() < _CONFIDENCE)
