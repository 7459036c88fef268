"""A detector that runs in the agent's own process: Smart Turn, or a model that was tuned to your callers."""

import asyncio
import functools
import hashlib
import importlib.util
import json
from pathlib import Path
from typing import Any

import numpy as np

from .hearing import Head
from .log_mel import MODEL_RATE, log_mel

PACKAGES = ("onnxruntime", "soxr")


def check_files(detector: dict[str, Any], folder: Path) -> None:
    """Raise ImportError unless the packages are installed and the files are those that were measured."""
    for package in PACKAGES:
        if importlib.util.find_spec(package) is None:
            raise ImportError(f"The detector needs {package}. Run: pip install {' '.join(PACKAGES)}")
    _measured(folder / detector["weights"], detector["sha256"])
    if "heads" in detector:
        _measured(folder / detector["heads"], detector["heads_sha256"])


def checksum(name: str, content: bytes) -> str:
    """A file's SHA-256. For JSON it is that of the values, so that a formatter's changes do not count."""
    if name.endswith(".json"):
        content = json.dumps(json.loads(content), separators=(",", ":")).encode()
    return hashlib.sha256(content).hexdigest()


class ModelScorer:
    """Scores a pause on a worker thread. The model is loaded once in a process."""

    def __init__(self, detector: dict[str, Any], folder: Path) -> None:
        import soxr

        self._resample = soxr.resample
        self._session = _session(folder / detector["weights"], detector["sha256"])
        self._head = (
            _head(folder / detector["heads"], detector["heads_sha256"]) if "heads" in detector else None
        )

    async def score(self, query: dict[str, Any]) -> float:
        return await asyncio.get_running_loop().run_in_executor(None, self._infer, query)

    async def aclose(self) -> None:
        """The model stays loaded for the next call."""

    def _infer(self, query: dict[str, Any]) -> float:
        audio, rate = query["caller"].astype(np.float32) / 32768, query["sample_rate"]
        if self._head is not None:
            return self._head.score(
                self._session, audio, rate, query["time"], query["pause_start"], self._resample
            )
        if rate != MODEL_RATE:
            audio = self._resample(audio, rate, MODEL_RATE)
        (output,) = self._session.run(None, {"input_features": log_mel(audio)[None]})
        return float(output[0, 0])


@functools.cache
def _session(path: Path, sha256: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without this, int8 products overflow on x86 processors that lack VNNI, and scores go astray.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(_measured(path, sha256), options, providers=["CPUExecutionProvider"])


@functools.cache
def _head(path: Path, sha256: str) -> Head:
    return Head(json.loads(_measured(path, sha256)))


def _measured(path: Path, sha256: str) -> bytes:
    """The content of a model's file, without any newline that an editor's hook has added."""
    fix = "Copy the export's whole folder again."
    if not path.is_file():
        raise ImportError(f"{path} is missing. {fix}")
    content = path.read_bytes()
    try:
        for candidate in (content, content.removesuffix(b"\n"), content.removesuffix(b"\r\n")):
            if checksum(path.name, candidate) == sha256:
                return candidate
    except ValueError as error:
        raise ImportError(f"{path} is damaged ({error}). {fix}") from error
    raise ImportError(f"{path} is not the model that was measured. {fix} With Git LFS, run: git lfs pull")
