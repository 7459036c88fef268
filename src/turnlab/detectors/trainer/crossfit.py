"""Cross-fitting and calibration: a model without each fold of the calls, and one for new callers.

A model is one or more learners, each on its own features, and a calibration that turns their outputs into
the chance of an end. The calibration is fitted on outputs for callers whom the learners never heard, so all
the models of one training score on one scale. A fold's labels have no part in its model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import optimize, special

from turnlab._base.errors import NotEnoughData
from turnlab.core.folds import group_kfold, label_strata

Weights = dict[str, np.ndarray]

#: The ``times`` of a model that scores once. At this time the terms that vary with the clock are zero.
ONE_TIME = np.array([0.5])
#: Within each training set, for a learner's penalty or early stopping, and for the calibration.
_INNER_FOLDS = 3
#: Calibration may flatten a learner that learnt nothing, but never turn it round: on so few labels that
#: would be luck, and a flat model's scores would only tell the folds apart.
_LEAST_SLOPE = 0.2
#: Where the calibration keeps that slope: ``_basis`` has three terms of the clock alone before it.
_SLOPE = 3


@dataclass(frozen=True, eq=False)
class Examples:
    """``features`` are all that a model sees, a row for each case. The rest is what it must predict."""

    features: Any
    #: Whether it is an end (or an interruption).
    positive: np.ndarray
    #: How long a hold lasts. Infinite for the rest: an end is judged as if nobody replied.
    lasts: np.ndarray
    #: Seconds into a pause at which it is scored.
    times: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.positive[rows], self.lasts[rows], self.times)

    @property
    def running(self) -> np.ndarray:
        """Whether each pause is still going at each time."""
        return self.times < self.lasts[:, None] - 1e-9


class Learner(Protocol):
    """Its outputs are shaped (rows, times or 1, outputs). The first output is the log-odds of an end."""

    def train(self, examples: Examples, inner: Sequence[np.ndarray], seed: int) -> tuple[Weights, np.ndarray]:
        """Its weights, and each example's outputs from a learner without that example's ``inner`` fold."""

    def outputs(self, weights: Weights, features: Any, times: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Trained:
    weights: Weights
    #: The calibrated first log-odds of the examples that it learnt from, as held out in the inner folds.
    held_out: np.ndarray


def train_without(
    left_out: np.ndarray, learners: Sequence[Learner], examples: Examples, unit: np.ndarray, seed: int
) -> Trained:
    """One calibrated model, from the examples that are not ``left_out``. No ``unit`` is split."""
    examples, unit = examples[~left_out], unit[~left_out]
    if len(np.unique(unit)) < 2:
        raise NotEnoughData("A model needs two or more callers to learn from. Add calls.")
    fold = group_kfold(unit, _INNER_FOLDS, seed, strata=label_strata(unit, examples.positive))
    inner = [fold == number for number in np.unique(fold)]
    if any(len(np.unique(examples.positive[~out])) < 2 for out in inner):
        raise NotEnoughData("Too few callers have cases of both kinds for a model to learn from. Add calls.")
    trained = [learner.train(examples, inner, seed) for learner in learners]
    basis, running = _basis([unseen for _, unseen in trained], examples.times), examples.running
    calibration = _platt(basis[running], np.broadcast_to(examples.positive[:, None], running.shape)[running])
    weights = {name: array for own, _ in trained for name, array in own.items()}
    held_out = basis[:, 0] @ calibration[:-1] + calibration[-1]
    return Trained(weights | {"calibration": calibration}, held_out)


def log_odds(learners: Sequence[Learner], weights: Weights, features: Any, times: np.ndarray) -> np.ndarray:
    """Shaped (rows, times): the log-odds of an end, given that the silence has lasted that long."""
    basis = _basis([learner.outputs(weights, features, times) for learner in learners], times)
    return basis @ weights["calibration"][:-1] + weights["calibration"][-1]


def slope_and_shift(weights: Weights) -> tuple[float, float]:
    """The whole calibration of a model with one output at ``ONE_TIME``."""
    calibration = weights["calibration"]
    return float(calibration[_SLOPE]), float(calibration[0] + calibration[-1])


def logistic(
    design: np.ndarray, target: np.ndarray, strength: float, least: np.ndarray | None = None
) -> np.ndarray:
    """A logistic regression's weights and then its bias. ``strength`` is scikit-learn's ``C``.

    Unlike scikit-learn's, it takes targets between 0 and 1, and the ``least`` value of each parameter.
    """

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        weights = line[:-1]
        fitted = design @ weights.astype(design.dtype) + line[-1]
        error = special.expit(fitted) - target
        total = np.sum(np.logaddexp(0, fitted) - target * fitted) + weights @ weights / (2 * strength)
        gradient = np.append(error.astype(design.dtype) @ design + weights / strength, error.sum())
        return total / len(target), gradient / len(target)

    bounds = None if least is None else optimize.Bounds(least)
    start = np.zeros(design.shape[1] + 1)
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x


def _platt(basis: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Platt's calibration, with his targets just short of 0 and 1."""
    ends, holds = positive.sum(), (~positive).sum()
    least = np.full(basis.shape[1] + 1, -np.inf)
    least[_SLOPE] = _LEAST_SLOPE
    return logistic(basis, np.where(positive, (ends + 1) / (ends + 2), 1 / (holds + 2)), 1.0, least)


def _basis(outputs: Sequence[np.ndarray], times: np.ndarray) -> np.ndarray:
    """A constant and each output, times a quadratic in log time. So calibration varies smoothly with time."""
    shape = (len(outputs[0]), len(times))
    terms = np.dstack([np.ones(shape), *(np.broadcast_to(one, (*shape, one.shape[2])) for one in outputs)])
    clock = np.log(times / ONE_TIME)[:, None] ** np.arange(3)
    return (terms[..., None] * clock[:, None]).reshape(*shape, -1)
