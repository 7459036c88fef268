"""TurnSense: a classifier of the last 8 s as complete, incomplete or invalid."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.audio.vad import onnx_session, require_pinned
from turnlab.detectors.models.weights import UNTRIED, from_hub, in_folder, once, torch_threads, version_on
from turnlab.detectors.protocol import Facts, Heard

HUB_REPOSITORY = "brgroup/TurnSense"
HUB_REVISION = "92924ae57f61b59cc6195d1367f8c705b2ba06b4"
FILE, NORMALISER = "TenSense/model_int8.onnx", "TenSense/am.mvn"  # The repository spells it so.
SHA256 = "9ffa8fd0bb423986065afdedcb822fc957bb0794bcb6023c94575d8d82dd8e92"
_SAMPLES, _WINDOW = 8 * 16_000, 400
_BINS, _STACK, _STRIDE = 80, 7, 6


class TurnSense:
    """TurnSense on onnxruntime: the probability of "complete". It abstains where "invalid" wins."""

    audio_only = True

    def __init__(self, *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1) -> None:
        self._model = (weights, device, threads)
        self.facts = Facts(
            name="turnsense",
            version=version_on(SHA256, device, threads),
            execution="offline",
            languages="Chinese, English",
            licence="Apache-2.0",
            lead_in=0.5,
            thread_safe=True,
            note=UNTRIED,
        )

    def load(self) -> tuple[Any, np.ndarray]:
        return _opened(*self._model)

    def query(self, heard: Heard) -> float | None:
        if len(heard.caller) < _WINDOW:
            return None
        session, (shift, scale) = self.load()
        feats = (stacked_filterbank(heard.caller[-_SAMPLES:]) + shift) * scale
        inputs = {"feats": feats[None], "feat_lengths": np.array([len(feats)], dtype=np.int64)}
        classes = session.run(None, inputs)[0].ravel().astype(float)
        if classes.min() < 0 or abs(classes.sum() - 1) > 1e-4:
            classes = special.softmax(classes)
        return None if classes.argmax() == 2 and np.isfinite(classes).all() else float(classes[0])


def stacked_filterbank(audio: np.ndarray) -> np.ndarray:
    """Kaldi's filterbank, seven frames to a row at every sixth frame. The edges repeat."""
    import torch
    from torchaudio.compliance import kaldi

    with torch_threads(1):
        samples = torch.from_numpy(audio.astype(np.float32) * 32768)[None]
        frames = kaldi.fbank(samples, num_mel_bins=_BINS, window_type="hamming", dither=0.0).numpy()
    rows = np.arange(0, len(frames), _STRIDE)[:, None] + np.arange(_STACK) - _STACK // 2
    return frames[rows.clip(0, len(frames) - 1)].reshape(len(rows), -1)


@once
def _opened(folder: str | Path | None, device: str, threads: int) -> tuple[Any, np.ndarray]:
    model, normaliser = (
        in_folder(name, folder) or from_hub(HUB_REPOSITORY, name, HUB_REVISION) for name in (FILE, NORMALISER)
    )
    text = files.read_text(normaliser)
    found = [re.search(rf"<{layer}>[^\[]*\[([-+.\deE\s]*)\]", text) for layer in ("AddShift", "Rescale")]
    vectors = [match[1].split() if match else [] for match in found]
    if any(len(vector) != _BINS * _STACK for vector in vectors):
        raise TurnlabError(f"{normaliser} does not hold a shift and a scale of 560 numbers. Fetch it again.")
    session = onnx_session(require_pinned(model, SHA256), device=device, threads=threads)
    return session, np.array(vectors, dtype=np.float32)
