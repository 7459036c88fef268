"""Labelled moments to learn from."""

from dataclasses import dataclass

import numpy as np

from turnlab.fitting.features import Batch


@dataclass(frozen=True, eq=False)
class Examples:
    """``cues`` are all that a model sees. The rest is what it is asked to predict."""

    cues: Batch
    #: Whether it is an end (or an interruption).
    positive: np.ndarray
    #: How long a hold lasts. Infinite for the rest: an end is judged as if nobody replied.
    lasts: np.ndarray
    #: Seconds into a pause at which it is scored.
    times: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.cues[rows], self.positive[rows], self.lasts[rows], self.times)

    @property
    def running(self) -> np.ndarray:
        """Whether each pause is still going at each time."""
        return self.times < self.lasts[:, None] - 1e-9
