"""DualTurn: a two-channel model that gives the end of turn for every 80 ms."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab.audio.vad import onnx_session, require_pinned
from turnlab.detectors.models.native import long_form
from turnlab.detectors.models.weights import UNTRIED, from_hub, in_folder, once, version_on
from turnlab.detectors.protocol import END_OF_TURN, INTERRUPTION, Facts, Heard

HUB_REPOSITORY = "anyreach-ai/dualturn-endpointing"
HUB_REVISION = "c3860ed71210fe0144af35af340fd7a4dec3d2d3"
FILE = "stream_tick.onnx"
SHA256 = "6700ea2f919b4c66355b3dafb4f91f2db9dae9e18a302b812730c04340bf819f"
RATE, CHUNK = 24_000, 1920
#: Each starts as zeros, and is replaced by the output of the same name with a 2 after it.
_STATE = {
    "audio_ctx": (2, 0),
    "pk": (8, 2, 8, 0, 64),
    "pv": (8, 2, 8, 0, 64),
    "tf_hist": (2, 260, 512),
    "h": (2, 1, 256),
    "c": (2, 1, 256),
    "pos": (1,),
}


class DualTurn:
    """DualTurn on onnxruntime. Its interruption score is the chance of the caller's speech within 240 ms."""

    audio_only = True

    def __init__(self, *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1) -> None:
        self._model = (weights, device, threads)
        self.facts = Facts(
            name="dualturn",
            version=version_on(SHA256, device, threads),
            channels="both",
            signals={END_OF_TURN: "native", INTERRUPTION: "derived"},
            languages="English",
            licence="Apache-2.0",
            sample_rate=RATE,
            thread_safe=True,
            note=UNTRIED,
        )

    def load(self) -> Any:
        return _session(*self._model)

    def trace(self, heard: Heard) -> pd.DataFrame:
        session, chunks = self.load(), -(-len(heard.caller) // CHUNK)
        audio = np.pad(np.stack([heard.caller, heard.agent]), ((0, 0), (0, -len(heard.caller) % CHUNK)))
        state = {
            name: np.zeros(shape, "int64" if name == "pos" else "float32") for name, shape in _STATE.items()
        }
        wanted, values = ["eot", "fvad", *(f"{name}2" for name in state)], np.zeros((2, chunks))
        for step in range(chunks):
            chunk = np.ascontiguousarray(audio[:, step * CHUNK : (step + 1) * CHUNK], dtype=np.float32)
            end_of_turn, coming_speech, *carried = session.run(wanted, {"chunk": chunk, **state})
            state = dict(zip(state, carried, strict=True))
            values[:, step] = end_of_turn[0, 0, 0], coming_speech[0, 0, 0, 0]
        time = np.arange(1, chunks + 1) * CHUNK / RATE
        return long_form(time, {END_OF_TURN: values[0], INTERRUPTION: values[1]})


@once
def _session(folder: str | Path | None, device: str, threads: int) -> Any:
    path = in_folder(FILE, folder) or from_hub(HUB_REPOSITORY, FILE, HUB_REVISION)
    return onnx_session(require_pinned(path, SHA256), device=device, threads=threads)
