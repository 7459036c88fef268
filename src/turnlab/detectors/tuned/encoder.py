"""Whisper-tiny's frozen encoder: its weights, and its encodings through the cache of answers."""

import base64
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from turnlab._base import cache, files
from turnlab.audio.vad import onnx_session, require_pinned
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.models.weights import from_hub, in_folder, once, version_on
from turnlab.detectors.protocol import END_OF_TURN, Facts, Heard
from turnlab.detectors.runner import CallRunner
from turnlab.live.hearing import encode, heard_until

HUB_REPOSITORY = "openai/whisper-tiny"
HUB_REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
CHECKPOINT_SHA256 = "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395"
GRAPH_FILE = "whisper-tiny-encoder.onnx"
#: The seconds of audio that a new model hears. Models in the first format heard 8, which takes twice as long.
HEARD_SECONDS = 4
#: What ``graph.build`` makes of that checkpoint, by its seconds. A head works with only one graph.
GRAPH_SHA256 = {
    4: "8bfdbae39c3da7cf4b0bf2e595e1516c5e72f8e961b55c5de4a34bfa205c1e9b",
    8: "c56a9f3311c9f87dbf63e4a1c31d17f4b412707dd6a8549bd1569520938fc430",
}
#: A runtime may ask this many seconds late, and all that a head hears is still there.
_LATE = 1.0


class Encoder:
    """A helper of the runner. An answer holds an encoding, which ``encoding_of`` takes out."""

    audio_only = True
    #: What a replay charges for an answer: about its time on one core of a slow server.
    answer_seconds = 0.04

    def __init__(
        self,
        weights: str | Path | None = None,
        device: str = "cpu",
        threads: int = 1,
        seconds: int = HEARD_SECONDS,
    ) -> None:
        self._weights, self._device, self._threads, self.seconds = weights, device, threads, seconds
        self.facts = Facts(
            name="tuned",
            version=version_on(f"encoder sha256:{GRAPH_SHA256[seconds]}", device, threads),
            execution="offline",
            licence="Apache-2.0",
            sample_rate=None,
            context=seconds + _LATE,
            thread_safe=True,
        )

    def load(self) -> Any:
        return _session(self._weights, self.seconds, self._device, self._threads)

    def file(self) -> Path:
        """The ONNX file. Raises a ``TurnlabError`` if the weights can be neither found nor fetched."""
        return graph_file(self._weights, self.seconds)

    def encode(self, audio: np.ndarray, rate: int) -> np.ndarray:
        return encode(self.load(), audio, rate, self.seconds, soxr.resample)

    def window(self, moment: Moment, tail: float) -> Moment:
        """The audio that a head hears when it is asked at ``moment``. Queries that hear the same share it."""
        until = round(heard_until(moment.time, moment.pause_start, tail), 6)
        start = min(round(max(until - self.seconds, moment.start), 6), until)
        return Moment(until, start, silent_from=round(min(moment.silent_from, until), 6))

    def query(self, heard: Heard) -> None:
        """It is asked at moments, as a queried detector is, and has no score to give."""

    def answer_all(self, runner: CallRunner, listener: Listener, moments: Sequence[Moment]) -> list[Answer]:
        answers = {}
        for moment in dict.fromkeys(moments):
            heard, began = listener.hear(moment), time.perf_counter()
            encoding = self.encode(heard.caller, heard.sample_rate)
            answers[moment] = {
                "compute": time.perf_counter() - began,
                "agent_silent": True,
                "time": [moment.time],
                "signal": [END_OF_TURN],
                "encoding": base64.b64encode(encoding.astype("<f4").tobytes()).decode(),
            }
        return [answers[moment] for moment in moments]


def encoding_of(answer: Answer) -> np.ndarray:
    return np.frombuffer(base64.b64decode(answer["encoding"]), "<f4")


def graph_file(folder: str | Path | None, seconds: int = HEARD_SECONDS) -> Path:
    """An export's copy in ``folder`` or TURNLAB_WEIGHTS, or else one made once from Whisper's checkpoint."""
    if copy := _in(folder, GRAPH_FILE, GRAPH_SHA256[seconds]):
        return copy

    def make(path: Path) -> None:
        from turnlab.detectors.tuned import graph

        content = graph.build(_checkpoint(folder), seconds)
        with files.atomic(path) as scratch:
            scratch.write_bytes(content)

    path = cache.entry("graphs", GRAPH_FILE, GRAPH_SHA256[seconds]).with_suffix(".onnx")
    cache.file(path, make)
    return path


def _checkpoint(folder: str | Path | None) -> Path:
    name = "whisper-tiny/model.safetensors"
    path = in_folder(name, folder) if folder else _in(None, name, CHECKPOINT_SHA256)
    return require_pinned(path or from_hub(HUB_REPOSITORY, Path(name).name, HUB_REVISION), CHECKPOINT_SHA256)


def _in(folder: str | Path | None, name: str, sha256: str) -> Path | None:
    """The file, if it is there with this hash. Another model's checkpoint has the same name."""
    path = Path(folder).expanduser() / name if folder else in_folder(name, None)
    return path if path and path.is_file() and files.hash_input(path) == sha256 else None


@once
def _session(folder: str | Path | None, seconds: int, device: str, threads: int) -> Any:
    return onnx_session(graph_file(folder, seconds), device=device, threads=threads)
