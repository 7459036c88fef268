"""The learner for the encoder's features: a logistic regression, which is called a head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from turnlab.detectors.trainer.crossfit import Examples, Weights, logistic

#: A strong penalty, since a head has more weights than most users have pauses.
_STRENGTH = 0.002


@dataclass(frozen=True, eq=False)
class Encoded:
    """Features that include the encoder's output, a row for each pause."""

    encodings: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Encoded":
        return Encoded(self.encodings[rows])


def train(examples: Examples, inner: Sequence[np.ndarray], seed: int) -> tuple[Weights, np.ndarray]:
    """Standardising is folded into the weights, so that a head keeps no average of the callers' sound."""
    encodings, positive = examples.features.encodings, examples.positive
    mean, spread = encodings.mean(axis=0), encodings.std(axis=0) + 1e-6
    standard, unseen = (encodings - mean) / spread, np.zeros(len(positive))
    for out in inner:
        line = logistic(standard[~out], positive[~out], _STRENGTH)
        unseen[out] = standard[out] @ line[:-1] + line[-1]
    line = logistic(standard, positive, _STRENGTH)
    weights = line[:-1] / spread
    return {"head": np.append(weights, line[-1] - weights @ mean)}, unseen[:, None, None]


def outputs(weights: Weights, features: Encoded, times: np.ndarray) -> np.ndarray:
    head = weights["head"]
    return (features.encodings @ head[:-1] + head[-1])[:, None, None]
