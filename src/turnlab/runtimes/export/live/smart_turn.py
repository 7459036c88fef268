"""Smart Turn in the agent's own process, with numpy in place of torch."""

import asyncio
import functools
import hashlib
import importlib.metadata
from pathlib import Path
from typing import Any

import numpy as np

from turnlab.runtimes.export.live.values import DETECTOR

MODEL_RATE = 16_000
MODEL_SAMPLES = 8 * MODEL_RATE
FRAME, HOP, MELS = 400, 160, 80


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


@functools.cache
def open_model(path: Path) -> tuple[Any, Any]:
    try:
        import onnxruntime
        import soxr
    except ImportError as error:
        raise ImportError(f"Smart Turn needs {error.name}. Run: pip install onnxruntime soxr") from None
    model = path.read_bytes()
    if hashlib.sha256(model).hexdigest() != DETECTOR["sha256"]:
        raise ValueError(f"{path} is not the model that was measured. Copy it again from the run's folder.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without this, int8 products overflow on x86 processors that lack VNNI, and scores go astray.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return session, soxr.resample


def log_mel(audio: np.ndarray) -> np.ndarray:
    """Whisper's log-mel features, shaped (80, 800), of the last 8 s. Padding goes in front.

    The model magnifies the last digit. Double precision keeps that the same from one machine to the next.
    """
    padded = np.pad(audio[-MODEL_SAMPLES:].astype(float), (max(MODEL_SAMPLES - len(audio), 0), 0))
    padded = (padded - padded.mean()) / np.sqrt(padded.var() + 1e-7)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(padded, FRAME // 2, "reflect"), FRAME)
    spectrum = np.fft.rfft(frames[::HOP][:-1] * np.hanning(FRAME + 1)[:-1])
    power = mel_filters() @ (spectrum.real**2 + spectrum.imag**2).T
    level = np.log10(np.maximum(power, 1e-10))
    return ((np.maximum(level, level.max() - 8) + 4) / 4).astype(np.float32)


@functools.cache
def mel_filters() -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(MODEL_RATE / 2 / 1000) / step, MELS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))[:, None]
    hertz = np.fft.rfftfreq(FRAME, 1 / MODEL_RATE)
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.maximum(np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)), 0)
    return triangles * 2 / (high - low)
