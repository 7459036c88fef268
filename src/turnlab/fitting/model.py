"""One calibrated model: the learners that its features need, and the input that it falls back on."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from turnlab.detectors.trainer import crossfit, head
from turnlab.detectors.trainer.crossfit import Examples, Learner, Weights
from turnlab.fitting import fallback
from turnlab.fitting.config import ModelConfig
from turnlab.fitting.features import Batch


def _learners(config: ModelConfig) -> list[Learner]:
    """A head for the encoder's features, and the learner of the model's kind for all others."""
    learners: list[Any] = [head] if "encoder" in config.features else []
    if config.features != ("encoder",) or config.inputs:
        # Imported late, so that torch loads only for the model that needs it.
        module = "recurrent" if config.kind == "recurrent" else "linear"
        learners.append(importlib.import_module(f"turnlab.fitting.{module}"))
    return learners


@dataclass(frozen=True, eq=False)
class Model:
    config: ModelConfig
    weights: Weights

    @staticmethod
    def train(
        config: ModelConfig,
        left_out: np.ndarray,
        examples: Examples,
        unit: np.ndarray,
        inputs: Sequence[fallback.CalibratedInput],
        seed: int,
    ) -> "Model":
        """Its held-out outputs say how far the model may move away from the best of its ``inputs``."""
        trained = crossfit.train_without(left_out, _learners(config), examples, unit, seed)
        if not inputs:
            return Model(config, trained.weights)
        numbers, positive = examples.features.numbers[~left_out], examples.positive[~left_out]
        best = fallback.best_input(inputs, numbers, positive)
        weight = fallback.learnt_weight(best.log_odds(numbers), trained.held_out, positive, unit[~left_out])
        return Model(
            config, trained.weights | {"input": best.to_array(), "learnt_weight": np.array([weight])}
        )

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
        log_odds = crossfit.log_odds(_learners(self.config), self.weights, features, times)
        if (start := self.input) is not None:
            given = start.log_odds(features.numbers)[:, None]
            log_odds = given + self.learnt_weight * (log_odds - given)
        return special.expit(log_odds)
