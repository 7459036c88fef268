"""One trained and calibrated model: from features to a probability at each time."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from turnlab.fitting import fallback
from turnlab.fitting.features import Batch, Examples, Weights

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
    def train(
        kind: str,
        examples: Examples,
        group: np.ndarray,
        inner: Sequence[np.ndarray],
        inputs: Sequence[fallback.CalibratedInput],
        seed: int,
    ) -> "Model":
        """Calibration is Platt's, varying smoothly with time, on outputs for the unseen ``inner`` folds.

        Those outputs also say how far the model may move away from the best of its ``inputs``.
        """
        weights, unseen = _learner(kind).train(examples, inner, seed)
        running, basis = examples.running, _basis(unseen, examples.times)
        label = np.broadcast_to(examples.positive[:, None], running.shape)
        platt = LogisticRegression(solver="newton-cholesky").fit(basis[running], label[running])
        weights["calibration"] = np.append(platt.coef_, platt.intercept_)
        if inputs:
            best = fallback.best_input(inputs, examples.features.numbers, examples.positive)
            given, learnt = best.log_odds(examples.features.numbers), platt.decision_function(basis[:, 0])
            weights["input"] = best.to_array()
            weights["learnt_weight"] = np.array(
                [fallback.learnt_weight(given, learnt, examples.positive, group)]
            )
        return Model(kind, weights)

    @property
    def input(self) -> fallback.CalibratedInput | None:
        """The input that it falls back on. Models saved in format 1 have none, even with inputs."""
        return fallback.CalibratedInput.from_array(self.weights["input"]) if "input" in self.weights else None

    @property
    def learnt_weight(self) -> float:
        """From 0 for its input's scores alone to 1 for its own."""
        return float(self.weights["learnt_weight"][0]) if "learnt_weight" in self.weights else 1.0

    def probabilities(self, features: Batch, times: np.ndarray) -> np.ndarray:
        """Shaped (rows, times): the chance of an end, given that the silence has lasted that long."""
        calibration = self.weights["calibration"]
        basis = _basis(_learner(self.kind).outputs(self.weights, features, times), times)
        log_odds = basis @ calibration[:-1] + calibration[-1]
        if (start := self.input) is not None:
            given = start.log_odds(features.numbers)[:, None]
            log_odds = given + self.learnt_weight * (log_odds - given)
        return special.expit(log_odds)


def _basis(outputs: np.ndarray, times: np.ndarray) -> np.ndarray:
    terms = np.concatenate([np.ones_like(outputs[..., :1]), outputs], axis=2)
    clock = np.log(times / 0.5)[:, None] ** np.arange(3)
    return (terms[..., None] * clock[:, None]).reshape(len(outputs), len(times), -1)
