"""Detectors that find speech. They segment audio and do not score pauses."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.audio import vad as speech
from turnlab.detectors.models.blockwise import Blockwise
from turnlab.detectors.models.weights import extra, version_on
from turnlab.detectors.protocol import SPEECH, Facts, Heard

_FRAME = 0.02


def _speech_trace(values: np.ndarray, step: float) -> pd.DataFrame:
    time = np.arange(1, len(values) + 1) * step
    return pd.DataFrame({"time": time, "signal": SPEECH, "value": values.astype(float)})


class RMS:
    """1 where the RMS of a 20 ms window, at the recording's own rate, is above ``threshold``."""

    audio_only = True

    def __init__(self, *, threshold: float = 0.01) -> None:
        checks.require_share(threshold, "threshold")
        self.threshold = threshold
        self.facts = Facts(
            name="rms",
            version=f"above {threshold!r}",
            signals={SPEECH: "derived"},
            languages="any",
            licence="no weights",
            sample_rate=None,
            thread_safe=True,
        )

    def trace(self, heard: Heard) -> pd.DataFrame:
        size = round(_FRAME * heard.sample_rate)
        return _speech_trace(
            speech.rms(iter([heard.caller]), size) > self.threshold, size / heard.sample_rate
        )


class Silero(Blockwise):
    """Silero VAD 6.2.3: the probability of speech in each 32 ms, on "cpu" or "cuda" with so many threads."""

    audio_only = True
    step = speech.SILERO_STEP

    def __init__(self, *, device: str = "cpu", threads: int = 1) -> None:
        self.device, self.threads = device, threads
        self.facts = Facts(
            name="silero",
            version=version_on(f"6.2.3 {speech.SILERO_SHA256}", device, threads),
            signals={SPEECH: "native"},
            languages="any",
            licence="MIT",
            thread_safe=True,
        )

    def load(self) -> None:
        speech.silero_session(self.device, self.threads)

    def values(self, blocks: Iterator[np.ndarray]) -> np.ndarray:
        return speech.silero(blocks, device=self.device, threads=self.threads)


class WebRTC:
    """WebRTC's VAD: 1 or 0 for each 20 ms. A higher ``mode``, from 0 to 3, calls less of it speech."""

    audio_only = True

    def __init__(self, *, mode: int = 2) -> None:
        if mode not in range(4):
            raise TurnlabError(f"WebRTC's mode is 0, 1, 2 or 3, not {mode!r}.")
        self.mode = int(mode)
        self.facts = Facts(
            name="webrtc",
            version=f"2.0 mode {self.mode}",
            signals={SPEECH: "native"},
            languages="any",
            licence="BSD-3-Clause and MIT",
            thread_safe=True,
        )

    def trace(self, heard: Heard) -> pd.DataFrame:
        vad, size = extra("webrtcvad", "webrtc").Vad(self.mode), round(_FRAME * heard.sample_rate)
        pcm = np.clip(np.rint(heard.caller * 32768), -32768, 32767).astype(np.int16)
        frames = pcm[: len(pcm) // size * size].reshape(-1, size)
        return _speech_trace(
            np.array([vad.is_speech(f.tobytes(), heard.sample_rate) for f in frames]), _FRAME
        )
