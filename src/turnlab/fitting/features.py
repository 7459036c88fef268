"""What a model may look at in one moment, many such moments as arrays, and labelled examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils import murmurhash3_32

#: Words are known to a model only by their hashes, so a saved model holds no transcript text.
BUCKETS = 2**20
RECENT_WORDS = 16

Weights = dict[str, np.ndarray]


@dataclass
class Features:
    #: Measurements by name. One that is absent or NaN is unknown.
    numbers: dict[str, float] = field(default_factory=dict)
    #: Words and phrases in their roles, such as "last=and", with a weight.
    terms: dict[str, float] = field(default_factory=dict)
    #: The latest words, oldest first: text, seconds long, seconds of silence before, whether the agent's.
    recent: list[tuple[str, float, float, bool]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Batch:
    """A row for each moment. ``tokens`` and ``timings`` are padded in front with zeros."""

    numbers: np.ndarray
    terms: sparse.csr_matrix
    tokens: np.ndarray
    timings: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray) -> "Batch":
        return Batch(self.numbers[rows], self.terms[rows], self.tokens[rows], self.timings[rows])

    @staticmethod
    def of(moments: Sequence[Features], names: Sequence[str]) -> "Batch":
        numbers = np.array(
            [[features.numbers.get(name, np.nan) for name in names] for features in moments], float
        )
        tokens = np.zeros((len(moments), RECENT_WORDS), np.int64)
        timings = np.zeros((len(moments), RECENT_WORDS, 3), np.float32)
        for row, features in enumerate(moments):
            for place, (text, length, gap, agent) in enumerate(features.recent, -len(features.recent)):
                tokens[row, place] = murmurhash3_32(text, positive=True) + 1
                timings[row, place] = np.log1p(10 * length), np.log1p(10 * max(gap, 0)), agent
        terms = FeatureHasher(BUCKETS, alternate_sign=False).transform(features.terms for features in moments)
        return Batch(numbers, terms, tokens, timings)

    @staticmethod
    def join(batches: Iterable["Batch"]) -> "Batch":
        numbers, terms, tokens, timings = zip(*(vars(batch).values() for batch in batches), strict=True)
        return Batch(
            np.concatenate(numbers),
            sparse.vstack(terms, "csr"),
            np.concatenate(tokens),
            np.concatenate(timings),
        )


@dataclass(frozen=True, eq=False)
class Examples:
    """``features`` are all that a model sees. The rest is what it is asked to predict."""

    features: Batch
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


def knots_of(numbers: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced quantiles of each column's known values, shaped (columns, count)."""
    known = (column[np.isfinite(column)] for column in numbers.T)
    shares = np.linspace(0.01, 0.99, count)
    return np.array([np.quantile(c, shares) if len(c) else 0 * shares for c in known]).reshape(-1, count)


def ranks(numbers: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each value's place among its column's knots, from -1 to 1, so that scale and outliers do not matter."""
    places = np.linspace(-1, 1, knots.shape[1])
    placed = [np.interp(column, own, places) for column, own in zip(numbers.T, knots, strict=True)]
    varies = knots[:, 0] < knots[:, -1]
    return np.where(np.isfinite(numbers), np.reshape(placed, numbers.T.shape).T * varies, np.nan)
