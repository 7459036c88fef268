"""Calibrated linear heads: one without each fold of the callers, and one for new callers."""

import hashlib
import itertools
from pathlib import Path

import numpy as np
from scipy import optimize, special

from turnlab._base import cache, files

_STRENGTH = 0.01
#: Calibration may flatten a head that learnt nothing, but never turn it round: on so few labels that would
#: be luck, and a flat head's scores would only tell the folds apart.
_SLOPES = (0.2, 5.0)


def cached_heads(
    encodings: np.ndarray, is_end: np.ndarray, fold: np.ndarray, folds: int
) -> list[list[float]]:
    """The heads of ``cross_fit``, which are fitted once for the same examples and the same code."""
    examples = [hashlib.sha256(part.tobytes()).hexdigest() for part in (encodings, is_end, fold)]
    path = cache.entry("heads", files.hash_file(Path(__file__)), examples, folds)
    heads = cache.read(path)
    if heads is None:
        heads = cross_fit(encodings, is_end, fold, folds).round(7).tolist()
        cache.write(path, heads)
    return heads


def cross_fit(encodings: np.ndarray, is_end: np.ndarray, fold: np.ndarray, folds: int) -> np.ndarray:
    """A head without each fold, and last the head of all. Each row is weights and a bias, as log-odds.

    Every head is calibrated on outputs for callers whom the head behind that output never heard, so all
    give the chance of an end on one scale. A fold's labels have no part in its head, nor in that calibration.
    """
    # Row k: each example's output from a head that heard neither fold k nor the example's own.
    unseen = np.full((folds + 1, len(is_end)), np.nan)
    for one, other in itertools.combinations(range(folds), 2):
        kept = (fold != one) & (fold != other)
        outputs = _outputs(_fit(encodings[kept], is_end[kept]), encodings)
        unseen[one, fold == other], unseen[other, fold == one] = outputs[fold == other], outputs[fold == one]

    heads = np.array([_fit(encodings[fold != k], is_end[fold != k]) for k in range(folds + 1)])
    for k in range(folds):
        unseen[folds, fold == k] = _outputs(heads[k], encodings[fold == k])
    for k, head in enumerate(heads):
        slope, shift = _platt(unseen[k, fold != k], is_end[fold != k])
        head *= slope
        head[-1] += shift
    return heads


def _fit(encodings: np.ndarray, is_end: np.ndarray) -> np.ndarray:
    """Standardising is folded into the weights, so that a head keeps no average of the callers' sound."""
    from sklearn.linear_model import LogisticRegression  # Late, since scikit-learn is slow to import.
    from sklearn.preprocessing import StandardScaler

    if is_end.all() or not is_end.any():
        return np.zeros(encodings.shape[1] + 1)
    scaler = StandardScaler().fit(encodings)
    model = LogisticRegression(C=_STRENGTH, max_iter=1000).fit(scaler.transform(encodings), is_end)
    weights = model.coef_[0] / scaler.scale_
    return np.append(weights, model.intercept_[0] - weights @ scaler.mean_)


def _outputs(head: np.ndarray, encodings: np.ndarray) -> np.ndarray:
    return encodings @ head[:-1].astype(encodings.dtype) + head[-1]


def _platt(outputs: np.ndarray, is_end: np.ndarray) -> np.ndarray:
    """Platt's slope and shift, with his targets just short of 0 and 1."""
    ends, holds = is_end.sum(), (~is_end).sum()
    target = np.where(is_end, (ends + 1) / (ends + 2), 1 / (holds + 2))
    design = np.column_stack([outputs, np.ones(len(outputs))])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ line
        gradient = (special.expit(log_odds) - target) @ design
        return float(np.sum(np.logaddexp(0, log_odds) - target * log_odds)), gradient

    return optimize.minimize(loss, [1.0, 0.0], jac=True, bounds=[_SLOPES, (None, None)]).x
