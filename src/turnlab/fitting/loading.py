"""Opening a fitted model, with the detectors whose scores it uses."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab.detectors.protocol import Detector
from turnlab.detectors.registry import BUILT_IN, Source, resolve
from turnlab.detectors.trainer import storage
from turnlab.fitting.config import ModelConfig
from turnlab.fitting.detector import detector_for
from turnlab.fitting.model import Model


def detectors_of(given: Source | Iterable[Source] | None) -> tuple[Detector, ...]:
    listed: Any = [] if given is None else given
    return tuple(map(resolve, listed if isinstance(listed, list | tuple) else [listed]))


def load(folder: str | Path, *, inputs: Source | Iterable[Source] = ()) -> Detector:
    """Open the detector that ``save`` wrote, in this release or an earlier one.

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
    stored = storage.read(folder)
    if stored.model["kind"] == storage.TUNED:
        return resolve(folder)
    given = {detector.facts.name: detector for detector in detectors_of(inputs)}
    others = tuple(_input(folder, name, version, given) for name, version in stored.model["inputs"].items())
    fields: dict[str, Any] = stored.model | {"features": tuple(stored.model["features"]), "inputs": others}
    config = ModelConfig(**fields)
    models = {fold: Model(config, weights) for fold, weights in stored.weights.items()}
    return detector_for(config, models, stored.fold_index)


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
