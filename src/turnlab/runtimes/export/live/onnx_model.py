"""Opening the model of a detector that runs in the agent's own process."""

import functools
import hashlib
from pathlib import Path
from typing import Any

from turnlab.runtimes.export.live.values import DETECTOR


@functools.cache
def open_model(path: Path) -> tuple[Any, Any]:
    try:
        import onnxruntime
        import soxr
    except ImportError as error:
        raise ImportError(f"The detector needs {error.name}. Run: pip install onnxruntime soxr") from None
    model = measured_bytes(path, DETECTOR["sha256"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without this, int8 products overflow on x86 processors that lack VNNI, and scores go astray.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return session, soxr.resample


def measured_bytes(path: Path, sha256: str) -> bytes:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(f"{path} is not the model that was measured. Copy it again from the run's folder.")
    return content
