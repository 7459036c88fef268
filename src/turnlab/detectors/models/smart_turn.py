"""Smart Turn: a Whisper-tiny encoder that judges from the last 8 s whether a turn is complete."""

import importlib.metadata
from pathlib import Path
from typing import Any

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio.vad import onnx_session, require_pinned
from turnlab.detectors.models.weights import from_hub, in_folder, once, version_on
from turnlab.detectors.protocol import Facts, Heard
from turnlab.live.log_mel import MODEL_RATE, log_mel

SHA256 = {
    "3.2": "2bb026316b14a660486a75b1733cd3fbab8c2fd0314dc9af7be49f8cca967e4f",
    "3.1": "fb68d55c2d542ce79e44b12013bfd571e90df8594ab096d757198e851b0c6594",
}
HUB_REPOSITORY = "pipecat-ai/smart-turn-v3"
HUB_REVISION = "f766f81d3cfdf7737ac64aad813d91bbfd56bf93"
#: A release of pipecat-ai whose wheel holds each file, and where.
_WHEELS = {"3.2": "1.15.0", "3.1": "0.0.98"}
_IN_WHEEL = "pipecat/audio/turn/smart_turn/data"
#: As in Pipecat, the model hears the current turn and this much before it.
LEAD_IN = 0.5


class SmartTurn:
    """Smart Turn v3.2, or with ``release="3.1"`` the one before, on onnxruntime.

    Args:
        release: "3.2" or "3.1".
        weights: The folder that holds the model's file. By default it is looked for in ``TURNLAB_WEIGHTS``,
            then in an installed pipecat-ai, then on Hugging Face. It must have the pinned hash.
        device: "cpu" or "cuda".
        threads: Threads for one answer. One is best for a corpus, since calls run side by side.
    """

    audio_only = True
    #: What a replay charges for an answer: about its time on one core of a slow server.
    answer_seconds = 0.08

    def __init__(
        self,
        *,
        release: str = "3.2",
        weights: str | Path | None = None,
        device: str = "cpu",
        threads: int = 1,
    ) -> None:
        release = str(release).removeprefix("v")
        checks.require_choice(release, "release of Smart Turn", SHA256)
        self._model = (release, weights, device, threads)
        self.facts = Facts(
            name="smart-turn" if release == "3.2" else f"smart-turn-v{release}",
            version=version_on(f"v{release} sha256:{SHA256[release]}", device, threads),
            execution="offline",
            languages="23 languages",
            licence="BSD-2-Clause",
            lead_in=LEAD_IN,
            thread_safe=True,
        )

    def load(self) -> Any:
        return _session(*self._model)

    def weights(self) -> tuple[Path, str]:
        """The model's file and its SHA-256, as from ``pinned_weights``."""
        release, folder, *_ = self._model
        return pinned_weights(folder, release)

    def query(self, heard: Heard) -> float:
        skipped = max(round((heard.turn_start - LEAD_IN - heard.start) * MODEL_RATE), 0)
        (output,) = self.load().run(None, {"input_features": log_mel(heard.caller[skipped:])[None]})
        return float(output[0, 0])  # Named "logits", but already a probability.


def previous_release(
    *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1
) -> SmartTurn:
    return SmartTurn(release="3.1", weights=weights, device=device, threads=threads)


@once
def _session(release: str, folder: str | Path | None, device: str, threads: int) -> Any:
    path, _ = pinned_weights(folder, release)
    return onnx_session(path, device=device, threads=threads)


def pinned_weights(folder: str | Path | None = None, release: str = "3.2") -> tuple[Path, str]:
    """The model's file, and the SHA-256 that it has been checked to have.

    Raises:
        TurnlabError: If the file can be neither found nor fetched, or has another hash.
    """
    return require_pinned(find_weights(folder, release), SHA256[release]), SHA256[release]


def find_weights(folder: str | Path | None, release: str = "3.2") -> Path:
    """In ``folder`` or TURNLAB_WEIGHTS, else in an installed Pipecat that has this file, else on the hub."""
    name = f"smart-turn-v{release}-cpu.onnx"
    if path := in_folder(name, folder):
        return path
    for package in importlib.metadata.distributions(name="pipecat-ai"):
        path = Path(str(package.locate_file(f"{_IN_WHEEL}/{name}")))
        if path.is_file() and files.hash_input(path) == SHA256[release]:
            return path
    try:
        return from_hub(HUB_REPOSITORY, name, HUB_REVISION)
    except TurnlabError as error:
        raise TurnlabError(
            f"{error} Without Hugging Face, take it from its makers' wheel: `pip download --no-deps "
            f"pipecat-ai=={_WHEELS[release]}` installs nothing, and the zip file holds it under {_IN_WHEEL}."
        ) from error
