"""A tuned head on Whisper's encoder, in the agent's own process."""

import asyncio
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from turnlab.detectors.tuned.hearing import Head
from turnlab.runtimes.export.live.onnx_model import measured_bytes, open_model
from turnlab.runtimes.export.live.values import DETECTOR


class Scorer:
    """The tuned detector. ``weights`` is the folder of its two files, if they are not beside this one."""

    def __init__(self, weights: str | Path | None = None) -> None:
        self._session, self._resample, self._head = load_model(weights)

    async def score(self, query: dict[str, Any]) -> float:
        return await asyncio.get_running_loop().run_in_executor(None, self._infer, query)

    async def aclose(self) -> None:
        """The model stays loaded for the next call."""

    def _infer(self, query: dict[str, Any]) -> float:
        audio, rate = query["caller"].astype(np.float32) / 32768, query["sample_rate"]
        return self._head.score(
            self._session, audio, rate, query["time"], query["pause_start"], self._resample
        )


@functools.cache
def load_model(weights: str | Path | None = None) -> tuple[Any, Any, Any]:
    """Check and open the weights, once in a process. Call it at start-up to spare the first call that."""
    place = Path(weights or globals().get("__file__", "."))
    folder = place.parent if place.is_file() else place
    for name in (DETECTOR["weights"], DETECTOR["heads"]):
        if not (folder / name).is_file():
            raise FileNotFoundError(
                f"{folder / name} is missing. Copy {name} from the run's folder, or pass weights=."
            )
    model = json.loads(measured_bytes(folder / DETECTOR["heads"], DETECTOR["heads_sha256"]))
    session, resample = open_model(folder / DETECTOR["weights"])
    return session, resample, Head(model)
