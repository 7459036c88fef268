"""Silero as Pipecat runs it: the network's state is cleared in silence, every 2 s at most."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from turnlab.audio import vad
from turnlab.audio.reader import frames
from turnlab.detectors.models.blockwise import Blockwise
from turnlab.detectors.models.vads import Silero
from turnlab.runtimes.engine.core import WINDOW

#: Windows between two clearings at least, and the last few of them that must be below ``_LOW``.
_APART, _LOW_WINDOWS, _LOW = 63, 5, 0.1
#: Pipecat's VAD must be quiet too. That is judged with its default confidence and stop windows.
_CONFIDENCE, _STOP_WINDOWS = 0.7, 6
#: Windows heard at a time while a clearing is awaited. Those after it are heard again.
_LOOK_AHEAD = 32


class PipecatSilero(Blockwise):
    step = WINDOW

    def __init__(self) -> None:
        plain = Silero().facts
        self.facts = dataclasses.replace(plain, name="silero as in pipecat", version=f"{plain.version} 1")

    def values(self, blocks: Iterator[np.ndarray]) -> np.ndarray:
        """Each stretch between two clearings is a stream of its own, heard on until its end turns up."""
        stream, done, stretch = vad.SileroStream(), [], np.zeros(0)
        for windows in frames(blocks, vad.SILERO_WINDOW, pad=True):
            while len(windows):
                before = len(stretch)
                ahead = _APART - before if before < _APART else _LOOK_AHEAD
                stretch = np.append(stretch, stream.hear(windows[:ahead]))
                ends = range(max(_APART, before + 1), len(stretch) + 1)
                end = next((end for end in ends if _clears(stretch[:end])), None)
                if end is None:
                    windows = windows[ahead:]
                else:
                    done.append(stretch[:end])
                    stream, stretch, windows = vad.SileroStream(), np.zeros(0), windows[end - before :]
        return np.concatenate([*done, stretch])


def probabilities(samples: np.ndarray) -> np.ndarray:
    return PipecatSilero().values(iter([samples]))


def _clears(heard: np.ndarray) -> bool:
    return bool(heard[-_LOW_WINDOWS:].max() < _LOW and heard[-_STOP_WINDOWS - 1 :].max() < _CONFIDENCE)
