"""Falling back on another detector's score where the calls are too few to improve on it.

A model with inputs starts from the best of them. It moves towards what it learnt only as far as that is
clearly better on groups that it did not learn from. Where it does not move at all, it puts the pauses in
exactly the input's order, and so has the same frontier.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

_WEIGHTS = np.linspace(0, 1, 11)
#: The one-sided confidence that a step away from the input must have.
_CONFIDENCE = 0.99
#: Keeps the calibration increasing, so that it cannot reorder the input's scores.
_LEAST_SLOPE = 0.01
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class CalibratedInput:
    """An increasing map from the scores in one ``column`` of the features to the log-odds of an end."""

    column: int
    #: Probabilities are read as log-odds. Other scores are centred, scaled and compressed.
    is_probability: bool
    centre: float
    spread: float
    #: Stands in where the input abstains: below every score that it gave in training.
    floor: float = 0.0
    slope: float = 1.0
    intercept: float = 0.0

    @staticmethod
    def fit(numbers: np.ndarray, column: int, positive: np.ndarray) -> "CalibratedInput":
        scores = numbers[:, column]
        known = scores[np.isfinite(scores)]
        if not len(known):
            known = np.zeros(1)
        is_probability = bool(known.min() >= 0 and known.max() <= 1)
        scale = CalibratedInput(column, is_probability, float(np.median(known)), float(known.std()) or 1.0)
        scale = dataclasses.replace(scale, floor=float(scale._unbounded(known).min()) - 1)
        platt = LogisticRegression().fit(scale.log_odds(numbers)[:, None], positive)
        slope = max(float(platt.coef_[0, 0]), _LEAST_SLOPE)
        return dataclasses.replace(scale, slope=slope, intercept=float(platt.intercept_[0]))

    @staticmethod
    def from_array(stored: np.ndarray) -> "CalibratedInput":
        column, is_probability, *others = stored.tolist()
        return CalibratedInput(int(column), bool(is_probability), *others)

    def to_array(self) -> np.ndarray:
        return np.array(dataclasses.astuple(self), dtype=float)

    def log_odds(self, numbers: np.ndarray) -> np.ndarray:
        scores = numbers[:, self.column]
        return self.intercept + self.slope * np.where(
            np.isfinite(scores), self._unbounded(scores), self.floor
        )

    def _unbounded(self, scores: np.ndarray) -> np.ndarray:
        if self.is_probability:
            return special.logit(scores.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return np.arcsinh((scores - self.centre) / self.spread)


def best_input(
    inputs: Sequence[CalibratedInput], numbers: np.ndarray, positive: np.ndarray
) -> CalibratedInput:
    """The input with the highest AUC on these examples."""
    return max(inputs, key=lambda one: roc_auc_score(positive, one.log_odds(numbers)))


def learnt_weight(given: np.ndarray, learnt: np.ndarray, positive: np.ndarray, group: np.ndarray) -> float:
    """How far to move from the ``given`` log-odds (0) to the cross-validated ``learnt`` ones (1).

    It is the weight whose gain in log loss has the highest lower bound, with groups as the units.
    """
    blends = given[:, None] + _WEIGHTS * (learnt - given)[:, None]
    loss = np.logaddexp(0, np.where(positive[:, None], -blends, blends))
    number = np.unique(group, return_inverse=True)[1]
    gains = np.zeros((number.max() + 1, len(_WEIGHTS)))
    np.add.at(gains, number, loss[:, :1] - loss)
    error = gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
    lower = gains.mean(axis=0) - special.stdtrit(len(gains) - 1, _CONFIDENCE) * error
    return float(_WEIGHTS[lower.argmax()])
