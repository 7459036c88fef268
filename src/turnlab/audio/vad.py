"""Frame-by-frame measures of speech: RMS energy and Silero's probability."""

import base64
import functools
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from turnlab._base import cache, checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import frames

SILERO_RATE = 16_000
SILERO_WINDOW = 512
SILERO_STEP = SILERO_WINDOW / SILERO_RATE
SILERO_SHA256 = "9ccdacc4719d8aa7e45a77536bfabec45a03ba1f2fad5e241ab4060b24238a85"
_SILERO_CONTEXT = 64
#: Windows in one call of the model. So many keep its buffers in the processor's cache.
_SILERO_BATCH = 256
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

# The published network, with each convolution unrolled into one matrix product over all windows.
# onnxruntime runs a convolution window by window, on four positions at a time, which is far slower.
_SILERO_GRAPH = """
<ir_version: 8, opset_import: ["" : 16]>
silero (float[T, 576] input, float[1, 1, 128] h, float[1, 1, 128] c)
    => (float[T, 1, 1, 1] speech, float[1, 1, 128] hn, float[1, 1, 128] cn)
<int64[1] one = {1}> {
    framed = Gather <axis = 1> (input, framing)
    real = MatMul (framed, cosines)
    imaginary = MatMul (framed, sines)
    real2 = Mul (real, real)
    imaginary2 = Mul (imaginary, imaginary)
    power = Add (real2, imaginary2)
    magnitude = Sqrt (power)
    x0 = Flatten (magnitude)
    y0 = Gemm (x0, w0, b0)  x1 = Relu (y0)
    y1 = Gemm (x1, w1, b1)  x2 = Relu (y1)
    y2 = Gemm (x2, w2, b2)  x3 = Relu (y2)
    y3 = Gemm (x3, w3, b3)  x4 = Relu (y3)
    sequence = Unsqueeze (x4, one)
    states, hn, cn = LSTM <hidden_size = 128> (sequence, lstm_w, lstm_r, lstm_b, , h, c)
    active = Relu (states)
    weighed = MatMul (active, out_w)
    logit = Add (weighed, out_b)
    speech = Sigmoid (logit)
}
"""


def rms(blocks: Iterator[np.ndarray], size: int) -> np.ndarray:
    """The RMS of each run of ``size`` samples, in float64. A last short run is dropped."""
    parts = [np.sqrt(np.square(part, dtype=np.float64).mean(axis=1)) for part in frames(blocks, size)]
    return np.concatenate([np.zeros(0), *parts])


def silero(blocks: Iterator[np.ndarray], *, device: str = "cpu", threads: int = 1) -> np.ndarray:
    """Silero VAD 6.2.3's speech probability for each 32 ms of 16 kHz audio, with no state resets."""
    stream = SileroStream(device, threads)
    parts = map(stream.hear, frames(blocks, SILERO_WINDOW, pad=True))
    return np.concatenate([np.zeros(0, dtype=np.float32), *parts])


class SileroStream:
    """The network and its state, for one channel."""

    def __init__(self, device: str = "cpu", threads: int = 1) -> None:
        self._session = silero_session(device, threads)
        self._state = {name: np.zeros((1, 1, 128), dtype=np.float32) for name in "hc"}
        self._context = np.zeros((1, _SILERO_CONTEXT), dtype=np.float32)

    def hear(self, block: np.ndarray) -> np.ndarray:
        """The probabilities of the next windows, which are the rows of ``block``."""
        parts, state = [np.zeros(0, dtype=np.float32)], self._state
        for first in range(0, len(block), _SILERO_BATCH):
            windows = block[first : first + _SILERO_BATCH]
            tails = np.concatenate([self._context, windows[:, -_SILERO_CONTEXT:]])
            inputs = {"input": np.concatenate([tails[:-1], windows], axis=1, dtype=np.float32), **state}
            speech, state["h"], state["c"] = self._session.run(None, inputs)
            self._context = tails[-1:]
            parts.append(speech.ravel())
        return np.concatenate(parts)


def silero_file(name: str) -> Path:
    """Found by path, because importing silero_vad limits torch to one thread for the whole process."""
    return Path(str(importlib.metadata.distribution("silero-vad").locate_file(f"silero_vad/data/{name}")))


@functools.cache
def silero_session(device: str, threads: int) -> Any:
    """The graph is cached under this file's hash, because importing onnx to build it takes seconds."""
    published = require_pinned(silero_file("silero_vad_16k_sequence.onnx"), SILERO_SHA256)
    path = cache.entry("graphs", files.hash_file(Path(__file__)))
    graph = cache.read(path)
    if graph is None:
        cache.write(path, graph := base64.b64encode(_silero_graph(published)).decode())
    return onnx_session(base64.b64decode(graph), device=device, threads=threads)


def _silero_graph(path: Path) -> bytes:
    import onnx

    given = {one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(path).graph.initializer}
    cosines, sines = np.split(given["stft.forward_basis_buffer"][:, 0].T, 2, axis=1)
    samples = np.pad(np.arange(_SILERO_CONTEXT + SILERO_WINDOW, dtype=np.int64), (0, 64), mode="reflect")
    weights = {
        "framing": np.lib.stride_tricks.sliding_window_view(samples, 256)[::128],
        "cosines": cosines,
        "sines": sines,
        **{f"lstm_{part}": given[f"onnx::LSTM_{number}"] for number, part in enumerate("wrb", start=209)},
        "out_w": given["output.weight"][0],
        "out_b": given["output.bias"],
    }
    for layer, (length, stride) in enumerate([(4, 1), (4, 2), (2, 2), (1, 1)]):
        weights[f"w{layer}"] = _unrolled(given[f"encoder.{layer}.weight"], length, stride)
        weights[f"b{layer}"] = np.tile(given[f"encoder.{layer}.bias"], length // stride)
    model = onnx.parser.parse_model(_SILERO_GRAPH)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in weights.items())
    return bytes(model.SerializeToString())


def _unrolled(kernel: np.ndarray, length: int, stride: int) -> np.ndarray:
    """A padded convolution of width 3 as a matrix between inputs and outputs laid out by position."""
    outputs, inputs, _ = kernel.shape
    matrix = np.zeros((length + 2, inputs, length // stride, outputs), dtype=np.float32)
    for position in range(length // stride):
        matrix[position * stride : position * stride + 3, :, position] = kernel.T
    return matrix[1:-1].reshape(length * inputs, -1)


def require_pinned(path: Path, sha256: str) -> Path:
    """``path``, if its content has this hash. Any other file raises a ``TurnlabError``."""
    found = files.hash_input(path)
    if found != sha256:
        raise TurnlabError(
            f"{path} is not the pinned model: its SHA-256 is {found}, and {sha256} was expected. "
            "Another release gives other scores. Fetch the file again."
        )
    return path


def check_device(device: str, threads: int) -> None:
    """Refuse an unknown device, or a number of threads that is not a count."""
    checks.require_choice(device, "device", _PROVIDERS)
    checks.require_count(threads, "threads")


def onnx_session(model: Path | bytes, *, device: str = "cpu", threads: int = 1) -> Any:
    """One thread by default: turnlab runs calls side by side, which scales better."""
    import onnxruntime

    check_device(device, threads)
    missing = TurnlabError(
        f"onnxruntime cannot use {device!r} here. It takes a GPU and onnxruntime-gpu: remove onnxruntime "
        "first, then install that."
    )
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise missing
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without this, int8 products overflow on x86 processors that lack VNNI, and scores go astray.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, providers=[_PROVIDERS[device]])
    if _PROVIDERS[device] not in session.get_providers():  # It falls back to the CPU with a mere warning.
        raise missing
    return session
