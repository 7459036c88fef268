"""A trained model on disk: one JSON file, with no sound, words or names. Opening it runs no code.

``model`` says what the model is made of, ``training`` what it learnt from, and ``arrays`` holds the weights
of each fold and the fingerprints of the training calls. ``seal`` is a hash of those three.
"""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.detectors.trainer.crossfit import Weights
from turnlab.detectors.trainer.fingerprints import WHOLE, FoldIndex, mark_of_hash
from turnlab.live.hearing import stored_array

MANIFEST = "detector.json"
#: The ``kind`` of a model that is a head on the encoder and nothing else, and so can run in an export.
TUNED = "tuned"
#: Weights mean something only with the features they were trained on, so a change there is a new version.
#: Versions 1 and 2 kept their arrays in ``_OLD_ARRAYS``, and tuned models then had a format of their own.
_FORMAT, _VERSION = "turnlab fitted model", 3
_OLD_ARRAYS, _OLD_TUNED_FORMAT = "weights.safetensors", "turnlab tuned model"


@dataclass(frozen=True, eq=False)
class Stored:
    """A model of any release. ``content`` is its ``detector.json``, byte for byte."""

    model: dict[str, Any]
    training: dict[str, Any]
    #: By the fold that each model never saw. That for new callers is under ``WHOLE``.
    weights: Mapping[int, Weights]
    fold_index: FoldIndex
    seal: str
    content: bytes

    @staticmethod
    def of(
        model: dict[str, Any], training: dict[str, Any], weights: Mapping[int, Weights], fold_index: FoldIndex
    ) -> "Stored":
        arrays = {name: _packed(array) for name, array in named_arrays(weights, fold_index).items()}
        seal = files.hash_values(model, training, arrays)
        manifest = {"format": _FORMAT, "format_version": _VERSION, "model": model, "training": training}
        content = json.dumps(manifest | {"seal": seal, "arrays": arrays}, indent=1).encode()
        return Stored(model, training, weights, fold_index, seal, content)

    def save(self, folder: str | Path) -> None:
        folder = Path(folder).expanduser()
        files.require_empty(folder, "a model")
        with files.filling(folder) as scratch, files.atomic(scratch / MANIFEST) as file:
            file.write_bytes(self.content)


def named_arrays(weights: Mapping[int, Weights], fold_index: FoldIndex) -> Weights:
    named = {f"{fold}/{name}": array for fold, own in weights.items() for name, array in own.items()}
    return named | {"marks": fold_index.marks, "folds": fold_index.folds}


def _packed(array: np.ndarray) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "data": data}


def read(folder: Path) -> Stored:
    """Raises a ``TurnlabError`` if the folder holds no model, a changed one, or one of a newer turnlab."""
    path = folder / MANIFEST
    try:
        content = path.read_bytes()
    except OSError as error:
        raise TurnlabError(f"{folder} is not a saved model: {MANIFEST} cannot be read. {error}") from error
    try:
        manifest = json.loads(content)
        if manifest["format"] not in (_FORMAT, _OLD_TUNED_FORMAT):
            raise TurnlabError(f"{path} is not the file of a saved model.")
        files.require_version(manifest["format_version"], _VERSION, path)
        if manifest["format"] == _OLD_TUNED_FORMAT:
            stored = _old_tuned(manifest["model"], content)
        else:
            stored = _fitted(manifest, path.parent, content)
        if stored.seal == manifest["seal"]:
            return stored
    except TurnlabError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    raise TurnlabError(
        f"{path} is not as it was saved: it was edited or cut short, or a file beside it was. "
        "Copy the whole folder again, or train the model again."
    )


def _fitted(manifest: dict[str, Any], folder: Path, content: bytes) -> Stored:
    if manifest["format_version"] < _VERSION:
        import safetensors.numpy

        seal = files.hash_values(manifest["model"], files.hash_file(folder / _OLD_ARRAYS))
        if seal != manifest["seal"]:
            raise ValueError("The arrays are not those that were saved.")
        arrays = safetensors.numpy.load((folder / _OLD_ARRAYS).read_bytes())
    else:
        seal = files.hash_values(manifest["model"], manifest["training"], manifest["arrays"])
        arrays = {name: stored_array(packed) for name, packed in manifest["arrays"].items()}
    fold_index = FoldIndex(arrays.pop("marks"), arrays.pop("folds"))
    weights: dict[int, Weights] = {}
    for key, array in arrays.items():
        fold, name = key.split("/")
        weights.setdefault(int(fold), {})[name] = array
    return Stored(manifest["model"], manifest["training"], weights, fold_index, seal, content)


def _old_tuned(old: dict[str, Any], content: bytes) -> Stored:
    *of_folds, whole = ({"head": np.array(head)} for head in old["heads"])
    return Stored(
        model={"name": old["name"], "kind": TUNED, "seconds": 8, "tail": old["tail"]},
        training=old["training"] | {"caveat": old["caveat"]},
        weights=dict(enumerate(of_folds)) | {WHOLE: whole},
        fold_index=FoldIndex.of((mark_of_hash(text), fold) for text, fold in old["folds"].items()),
        seal=files.hash_values(old["tail"], old["heads"], old["folds"]),
        content=content,
    )
