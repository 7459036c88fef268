"""A fitted model on disk: JSON and safetensors. Loading one runs no code that the folder names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors.numpy

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.detectors.protocol import Detector
from turnlab.detectors.registry import BUILT_IN, Source, resolve
from turnlab.fitting.config import ModelConfig
from turnlab.fitting.detector import BargeInModel, PauseModel, detector_for
from turnlab.fitting.features import Weights
from turnlab.fitting.model import Model
from turnlab.fitting.training_calls import WHOLE, FoldIndex

MANIFEST, WEIGHTS = "detector.json", "weights.safetensors"
#: Weights mean something only with the features they were trained on, so a change there is a new version.
#: Version 2 added the input that a model falls back on.
_FORMAT, _FORMAT_VERSION = "turnlab fitted model", 2


def detectors_of(given: Source | Iterable[Source] | None) -> tuple[Detector, ...]:
    listed: Any = [] if given is None else given
    return tuple(map(resolve, listed if isinstance(listed, list | tuple) else [listed]))


def save(detector: PauseModel | BargeInModel, folder: Path, training: dict[str, object]) -> None:
    files.require_empty(folder, "a model")
    with files.filling(folder, last=MANIFEST) as scratch:
        _write(detector, scratch, training)


def _write(detector: PauseModel | BargeInModel, folder: Path, training: dict[str, object]) -> None:
    with files.atomic(folder / WEIGHTS) as scratch:
        # safetensors would write a transposed view in the order of its memory.
        scratch.write_bytes(safetensors.numpy.save({n: a.copy("C") for n, a in detector.arrays().items()}))
    config = detector.config.stored()
    # The oldest version that can hold it, so that an older turnlab opens all that it can score rightly.
    version = 1 if detector.models[WHOLE].input is None else 2
    manifest = {"format": _FORMAT, "format_version": version, "loader": "turnlab.fitting:load"}
    seal = files.hash_values(config, files.hash_file(folder / WEIGHTS))
    files.write_json(folder / MANIFEST, manifest | {"model": config, "training": training, "seal": seal})


def load(folder: str | Path, *, inputs: Source | Iterable[Source] = ()) -> PauseModel | BargeInModel:
    """Open the detector that ``Fit.save`` wrote.

    Args:
        folder: The model's folder.
        inputs: The detectors whose scores it uses, where those are not built in.

    Returns:
        A detector for ``turnlab.score``, or for a replay's ``interruption`` if it is a barge-in model.

    Raises:
        TurnlabError: If the folder was changed or a newer turnlab wrote it, or if an input is missing or
            has another version than in training.
    """
    folder = Path(folder).expanduser()
    manifest = files.read_manifest(folder / MANIFEST, _FORMAT, _FORMAT_VERSION)
    stored, path = manifest.get("model", {}), folder / WEIGHTS
    if not path.is_file() or manifest.get("seal") != files.hash_values(stored, files.hash_file(path)):
        raise TurnlabError(
            f"{folder} is not as it was saved: {WEIGHTS} is missing or changed, or {MANIFEST} was edited. "
            "Copy the whole folder again, or fit the model again."
        )
    given = {detector.facts.name: detector for detector in detectors_of(inputs)}
    others = tuple(_input(folder, name, version, given) for name, version in stored["inputs"].items())
    config = ModelConfig(**stored | {"features": tuple(stored["features"]), "inputs": others})

    arrays = safetensors.numpy.load(path.read_bytes())
    fold_index = FoldIndex(arrays.pop("marks"), arrays.pop("folds"))
    weights: dict[int, Weights] = {}
    for key, array in arrays.items():
        fold, name = key.split("/")
        weights.setdefault(int(fold), {})[name] = array
    return detector_for(config, {fold: Model(config.kind, own) for fold, own in weights.items()}, fold_index)


def _input(folder: Path, name: str, version: str | None, given: dict[str, Detector]) -> Detector:
    if name not in given and name not in BUILT_IN:
        raise TurnlabError(
            f"The model in {folder} uses the scores of {name!r}, which is not built in. "
            "Pass that detector: turnlab.fitting.load(folder, inputs=[detector])."
        )
    detector = given.get(name) or resolve(name)
    if detector.facts.version != version:
        raise TurnlabError(
            f"The model in {folder} was trained on the scores of {name} {version!r}, and this one is "
            f"{detector.facts.version!r}. Pass that version in inputs, or fit the model again."
        )
    return detector
