"""The scikit-learn model: a logistic regression for the label, and a ridge regression for a hold's length."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from turnlab.detectors.trainer.crossfit import Examples, Weights
from turnlab.fitting.features import Batch, knots_of, ranks

_STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0)
_BENDS = np.array([-0.6, -0.2, 0.2, 0.6])


def train(examples: Examples, inner: Sequence[np.ndarray], seed: int) -> tuple[Weights, np.ndarray]:
    """The weights, and each example's outputs from a model without its ``inner`` fold."""
    seen, times = np.unique(examples.features.terms.indices, return_counts=True)
    weights = {"knots": knots_of(examples.features.numbers, 11), "terms": seen[times > 1].astype(np.int64)}
    design, label = _design(weights, examples.features), examples.positive

    # Weaken the penalty for as long as that helps on the inner folds.
    models = [LogisticRegression(max_iter=1000, tol=3e-4, warm_start=True) for _ in inner]
    least, strength = np.inf, _STRENGTHS[0]
    unseen, trial = np.zeros((len(label), 2)), np.zeros(len(label))
    for candidate in _STRENGTHS:
        for model, out in zip(models, inner, strict=True):
            model.set_params(C=candidate).fit(design[~out], label[~out])
            trial[out] = model.decision_function(design[out])
        if (loss := np.logaddexp(0, np.where(label, -trial, trial)).mean()) >= least:
            break
        least, strength, unseen[:, 0] = loss, candidate, trial

    def lengths(rows: np.ndarray) -> np.ndarray:
        rows = rows & np.isfinite(examples.lasts)
        if not rows.any():
            return np.zeros(design.shape[1] + 1)
        logs = np.log(examples.lasts[rows].clip(0.1))
        model = Ridge(alpha=40.0, solver="lsqr").fit(design[rows], logs)
        return np.append(model.coef_, model.intercept_)

    for out in inner:
        fitted = lengths(~out)
        unseen[out, 1] = design[out] @ fitted[:-1] + fitted[-1]
    whole = models[0].set_params(C=strength, warm_start=False).fit(design, label)
    both = [np.append(whole.coef_, whole.intercept_), lengths(np.ones(len(label), bool))]
    return weights | {"coefficients": np.column_stack(both).astype(np.float32)}, unseen[:, None]


def outputs(weights: Weights, features: Batch, times: np.ndarray) -> np.ndarray:
    """Log-odds and expected log length, shaped (rows, 1, 2). Calibration turns them into a score by time."""
    numbers, words = _design_parts(weights, features)
    of_numbers, of_words, intercept = np.split(weights["coefficients"], [numbers.shape[1], -1])
    # Unlike a matrix product, einsum gives a row the same last bit alone and in a batch.
    return (np.einsum("ij,jk->ik", numbers, of_numbers.astype(float)) + words @ of_words + intercept)[:, None]


def _design(weights: Weights, features: Batch) -> sparse.csr_matrix:
    numbers, words = _design_parts(weights, features)
    return sparse.hstack([sparse.csr_matrix(numbers), words], "csr")


def _design_parts(weights: Weights, features: Batch) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Each number as a line that may bend at four places and whether it is unknown; and the known terms."""
    placed = ranks(features.numbers, weights["knots"])
    beyond = np.maximum((placed[..., None] - _BENDS) * np.sign(_BENDS), 0).reshape(len(features), -1)
    numbers = np.nan_to_num(np.hstack([placed, beyond, np.isnan(placed)]))
    # A binary search, since np.isin would go through the whole vocabulary for one live query.
    terms, known = features.terms, weights["terms"]
    column = np.searchsorted(known, terms.indices)
    kept = np.searchsorted(known, terms.indices, side="right") > column
    row_starts = np.append(0, kept.cumsum())[terms.indptr]
    return numbers, sparse.csr_matrix(
        (terms.data[kept], column[kept], row_starts), (len(features), len(known))
    )
