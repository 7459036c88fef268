"""One trained and calibrated model: from cues to a probability at each time."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from turnlab.fitting.examples import Examples
from turnlab.fitting.features import Batch, Weights

_LEARNERS = {"linear": "linear", "recurrent": "recurrent", "barge-in": "linear"}
KINDS = tuple(_LEARNERS)


def _learner(kind: str) -> ModuleType:
    """Imported late, so that torch loads only for the model that needs it."""
    return importlib.import_module(f"turnlab.fitting.{_LEARNERS[kind]}")


@dataclass(frozen=True, eq=False)
class Model:
    kind: str
    weights: Weights

    @staticmethod
    def train(kind: str, examples: Examples, inner: Sequence[np.ndarray], seed: int) -> "Model":
        """Calibration is Platt's, varying smoothly with time, on outputs for the unseen ``inner`` folds."""
        weights, unseen = _learner(kind).train(examples, inner, seed)
        running = examples.running
        label = np.broadcast_to(examples.positive[:, None], running.shape)
        platt = LogisticRegression(solver="newton-cholesky")
        platt.fit(_basis(unseen, examples.times)[running], label[running])
        return Model(kind, weights | {"calibration": np.append(platt.coef_, platt.intercept_)})

    def probabilities(self, cues: Batch, times: np.ndarray) -> np.ndarray:
        """Shaped (rows, times): the chance of an end, given that the silence has lasted that long."""
        calibration = self.weights["calibration"]
        basis = _basis(_learner(self.kind).outputs(self.weights, cues, times), times)
        return special.expit(basis @ calibration[:-1] + calibration[-1])


def _basis(outputs: np.ndarray, times: np.ndarray) -> np.ndarray:
    terms = np.concatenate([np.ones_like(outputs[..., :1]), outputs], axis=2)
    clock = np.log(times / 0.5)[:, None] ** np.arange(3)
    return (terms[..., None] * clock[:, None]).reshape(len(outputs), len(times), -1)
