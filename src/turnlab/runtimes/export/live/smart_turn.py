"""Smart Turn in the agent's own process."""

import asyncio
import importlib.metadata
from pathlib import Path
from typing import Any

import numpy as np

from turnlab.detectors.models.log_mel import MODEL_RATE, log_mel
from turnlab.runtimes.export.live.onnx_model import open_model
from turnlab.runtimes.export.live.values import DETECTOR


class Scorer:
    """Smart Turn. ``weights`` is its ONNX file, if that is not beside this one."""

    def __init__(self, weights: str | Path | None = None) -> None:
        self._session, self._resample = load_model(weights)

    async def score(self, query: dict[str, Any]) -> float:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(None, self._infer, query["caller"], query["sample_rate"])

    async def aclose(self) -> None:
        """The model stays loaded for the next call."""

    def _infer(self, pcm: np.ndarray, rate: int) -> float:
        audio = pcm.astype(np.float32) / 32768
        if rate != MODEL_RATE:
            audio = self._resample(audio, rate, MODEL_RATE)
        (output,) = self._session.run(None, {"input_features": log_mel(audio)[None]})
        return float(output[0, 0])


def load_model(weights: str | Path | None = None) -> tuple[Any, Any]:
    """Check and open the weights, once in a process. Call it at start-up to spare the first call that."""
    name = DETECTOR["weights"]
    places = [Path(weights)] if weights else [Path(globals().get("__file__", ".")).parent / name]
    if not weights:
        for package in importlib.metadata.distributions(name="pipecat-ai"):
            places.append(Path(str(package.locate_file(f"pipecat/audio/turn/smart_turn/data/{name}"))))
    for path in places:
        if path.is_file():
            return open_model(path)
    raise FileNotFoundError(f"{places[0]} is missing. Copy {name} from the run's folder, or pass weights=.")
