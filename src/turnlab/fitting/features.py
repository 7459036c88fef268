"""What a model may look at in one moment, and many such moments as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils import murmurhash3_32

from turnlab.detectors.trainer.head import Encoded

#: Words are known to a model only by their hashes, so a saved model holds no transcript text.
BUCKETS = 2**20
RECENT_WORDS = 16


@dataclass
class Features:
    #: Measurements by name. One that is absent or NaN is unknown.
    numbers: dict[str, float] = field(default_factory=dict)
    #: Words and phrases in their roles, such as "last=and", with a weight.
    terms: dict[str, float] = field(default_factory=dict)
    #: The latest words, oldest first: text, seconds long, seconds of silence before, whether the agent's.
    recent: list[tuple[str, float, float, bool]] = field(default_factory=list)
    #: What Whisper's encoder makes of the speech before the pause.
    encoding: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))


@dataclass(frozen=True, eq=False)
class Batch(Encoded):
    """A row for each moment. ``tokens`` and ``timings`` are padded in front with zeros."""

    numbers: np.ndarray
    terms: sparse.csr_matrix
    tokens: np.ndarray
    timings: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray) -> "Batch":
        return Batch(*(part[rows] for part in vars(self).values()))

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
        return Batch(np.array([features.encoding for features in moments]), numbers, terms, tokens, timings)

    @staticmethod
    def join(batches: Iterable["Batch"]) -> "Batch":
        encodings, numbers, terms, tokens, timings = zip(
            *(vars(batch).values() for batch in batches), strict=True
        )
        return Batch(
            np.concatenate(encodings),
            np.concatenate(numbers),
            sparse.vstack(terms, "csr"),
            np.concatenate(tokens),
            np.concatenate(timings),
        )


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
