"""Simulated callers whose true cutoff rate and latency can be computed for any policy.

Callers differ in how long they pause and in how the detector hears them. Holds are log-normal
beyond 0.2 s, fitted to eot-bench's English table (75% over 0.3 s, 41% over 0.5 s, 11% over 1 s).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

SHORTEST, LONGEST = 0.2, 5.0
MEDIAN_EXCESS, SPREAD = 0.225, 1.1
AUC = 0.87
TURNS, HOLDS_PER_TURN = 4, 1.8


@dataclass(frozen=True)
class Population:
    #: The shares of the variance in log pause length, and in the detector's raw score, due to the caller.
    pause_share: float
    bias_share: float
    separation: float = 2**0.5 * ndtri(AUC)

    def draw(
        self, groups: int, rng: np.random.Generator, steps: int = 1
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Pauses, and ``steps`` scores for each from 0.2 s on. The truth holds for one step."""
        holds = rng.poisson(HOLDS_PER_TURN, groups * TURNS)
        turn = np.repeat(np.arange(groups * TURNS), holds + 1)
        end = np.diff(turn, append=-1) != 0
        group = turn // TURNS

        def normal(share: float) -> np.ndarray:
            return share**0.5 * rng.normal(size=groups)[group] + (1 - share) ** 0.5 * rng.normal(
                size=len(turn)
            )

        duration = np.minimum(SHORTEST + MEDIAN_EXCESS * np.exp(SPREAD * normal(self.pause_share)), LONGEST)
        raw = normal(self.bias_share) + self.separation * end
        ids = pd.Series(np.arange(len(turn))).astype(str)
        label = np.where(end, "end", "hold")
        pauses = pd.DataFrame({"pause_id": ids, "group": group, "turn_id": turn, "duration": duration})
        drift = rng.normal(0, 0.2, (len(turn), steps)).cumsum(axis=1) if steps > 1 else 0.0
        scores = {
            "pause_id": ids.repeat(steps).reset_index(drop=True),
            "time": np.tile(np.arange(2, steps + 2) / 10, len(turn)),
            "score": expit(raw[:, None] + drift - self.separation / 2).ravel(),
        }
        return pauses.assign(label=label), pd.DataFrame(scores)

    def truth(self, threshold, delay, timeout) -> tuple[np.ndarray, np.ndarray]:
        """The cutoff rate per hold and the mean latency over all possible callers."""
        level = logit(np.clip(np.inf if threshold is None else threshold, 0, 1)) + self.separation / 2

        def longer(wait):
            excess = np.maximum(np.asarray(wait) - SHORTEST, 1e-12)
            return np.where(np.asarray(wait) < LONGEST, ndtr(-np.log(excess / MEDIAN_EXCESS) / SPREAD), 0.0)

        cutoff_rate = longer(timeout) + ndtr(-level) * (longer(delay) - longer(timeout))
        return cutoff_rate, timeout - ndtr(self.separation - level) * (timeout - delay)

    def truth_of(self, policy) -> tuple[float, float]:
        """The same for a ``Policy`` or a ``Curve``, as a sum over narrow bands of scores."""
        if hasattr(policy, "threshold"):
            return tuple(map(float, self.truth(policy.threshold, policy.delay, policy.timeout)))
        edges = expit(np.linspace(-20, 20, 2001))
        waits = policy.wait_after((edges[:-1] + edges[1:]) / 2)
        longer = self.truth(None, waits, waits)[0]
        # With no delay and a timeout of 5 s, only the scores above the threshold cut off, or save time.
        holds_above, ends_waiting = self.truth(edges, 0, LONGEST)
        return float(-np.diff(holds_above) @ longer), float(np.diff(ends_waiting) / LONGEST @ waits)

    def best_latency(self, max_cutoff: float, waits: np.ndarray) -> float:
        threshold, delay, timeout = np.meshgrid(np.linspace(0, 1, 1001), waits, waits, sparse=True)
        cutoff_rate, latency = self.truth(threshold, delay, timeout)
        return float(latency[(cutoff_rate <= max_cutoff) & (delay <= timeout)].min())


ORDINARY = Population(pause_share=0.15, bias_share=0.15)
STRONG = Population(pause_share=0.5, bias_share=0.5)


@dataclass(frozen=True)
class ShortCalls:
    """One turn a caller, with few holds and one score each. Smart Turn on real callers is about as good."""

    #: Between the raw scores of ends and of holds: 1.8, 1.22, 0.55 and 0 give AUCs of 0.9, 0.81, 0.66, 0.5.
    separation: float

    def draw(self, groups: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        group = np.repeat(np.arange(groups), rng.poisson(1.5, groups) + 1)
        end = np.diff(group, append=-1) != 0
        slowness, bias = rng.normal(0, 0.3, groups)[group], rng.normal(0, 0.5, groups)[group]
        duration = np.minimum(SHORTEST + rng.lognormal(-1.3 + slowness, 1.1), LONGEST)
        raw = np.where(end, 0.5, -0.5) * self.separation + 0.8 * bias + rng.normal(0, 0.9, len(group))
        ids = np.arange(len(group)).astype(str)
        pauses = pd.DataFrame({"pause_id": ids, "group": group, "turn_id": group, "duration": duration})
        scores = pd.DataFrame({"pause_id": ids, "time": 0.2, "score": expit(2.5 * raw)})
        return pauses.assign(label=np.where(end, "end", "hold")), scores

    def truth(self, threshold, delay, timeout) -> tuple[np.ndarray, np.ndarray]:
        level = logit(np.clip(np.inf if threshold is None else threshold, 0, 1)) / 2.5
        hold, end = (ndtr((side * self.separation - level) / np.hypot(0.4, 0.9)) for side in (-0.5, 0.5))

        def longer(wait):
            excess = np.log(np.maximum(np.asarray(wait) - SHORTEST, 1e-12))
            return np.where(np.asarray(wait) < LONGEST, ndtr((-1.3 - excess) / np.hypot(0.3, 1.1)), 0.0)

        return longer(timeout) + hold * (longer(delay) - longer(timeout)), timeout - end * (timeout - delay)

    truth_of, best_latency = Population.truth_of, Population.best_latency


EXCELLENT, GOOD, WEAK, USELESS = ShortCalls(1.8), ShortCalls(1.22), ShortCalls(0.55), ShortCalls(0.0)
