"""Confidence intervals by the cluster bootstrap.

One caller's pauses are alike, so a replicate draws whole groups (callers) with replacement, and never single
pauses. A metric is a total over a count, so its value in every replicate is two matrix products:
``(draws @ totals) / (draws @ counts)``, where ``draws`` says how often each replicate drew each group.

Means and quantiles get the expanded percentile interval (``percentiles``). Rates get a Wilson interval whose
sample size is reduced to allow for the clustering (``rate_interval``).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from turnlab._base import checks

#: More groups than this are pooled into this many blocks, which are independent as the groups are.
MOST_BLOCKS = 1000


@dataclass(frozen=True)
class Resampling:
    """The options of the bootstrap, checked once.

    Args:
        confidence: The level of the intervals, between 0 and 1.
        resamples: How many replicates to draw.
        seed: The seed of those draws.
    """

    confidence: float = 0.95
    resamples: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        checks.require_share(self.confidence, "confidence")
        checks.require_count(self.resamples, "resamples", least=10)
        checks.require_count(self.seed, "seed", least=0)

    def draws(self, blocks: int) -> np.ndarray:
        """How often each replicate draws each block, shaped (resamples, blocks)."""
        drawn = np.random.default_rng(self.seed).integers(blocks, size=(self.resamples, blocks))
        drawn += np.arange(self.resamples)[:, None] * blocks
        return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)

    def of_groups(self, groups: pd.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's group number and block, and the ``draws`` of those blocks."""
        group = pd.factorize(groups, sort=True)[0]
        block = blocks_of(group)
        return group, block, self.draws(block.max() + 1)


def blocks_of(group: np.ndarray, most: int = MOST_BLOCKS) -> np.ndarray:
    """Number the groups from 0 without gaps, pooling them if there are too many."""
    return np.unique(group, return_inverse=True)[1] % most


def divide(total: np.ndarray | float, count: np.ndarray | float) -> np.ndarray:
    """``total / count``, and NaN where the count is zero."""
    return np.asarray(total) / np.where(np.asarray(count) > 0, count, np.nan)


def percentiles(values: np.ndarray, groups: int, confidence: float) -> tuple[float, float]:
    """The expanded percentile interval of a statistic's replicates, or NaN with fewer than two groups.

    Plain percentiles are too narrow with few groups. So for g groups each tail is cut at
    ``Φ(√(g / (g - 1)) · t)``, where t is Student's quantile at ``(1 - confidence) / 2`` on g - 1 degrees of
    freedom. With many groups that is the plain interval.
    """
    values = values[np.isfinite(values)]
    if groups < 2 or not len(values):
        return np.nan, np.nan
    tail = special.ndtr(np.sqrt(groups / (groups - 1)) * special.stdtrit(groups - 1, (1 - confidence) / 2))
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)


def mean_interval(
    total: np.ndarray, count: np.ndarray, draws: np.ndarray, confidence: float
) -> tuple[float, float]:
    """An interval for ``total.sum() / count.sum()``."""
    return percentiles(divide(draws @ total, draws @ count), int(np.count_nonzero(count)), confidence)


def group_mean_interval(
    total: np.ndarray, count: np.ndarray, confidence: float, seed: int
) -> tuple[float, float]:
    """``mean_interval`` where ``total`` and ``count`` have an entry for each group."""
    block = blocks_of(np.arange(len(total)))
    draws = Resampling(confidence, seed=seed).draws(block.max() + 1)
    return mean_interval(np.bincount(block, total), np.bincount(block, count), draws, confidence)


def rate_interval(
    events: np.ndarray, count: np.ndarray, draws: np.ndarray, confidence: float
) -> tuple[float, float]:
    """An interval for a rate.

    Percentiles are too narrow for rare events, and empty for none. So the replicates only give the variance
    v of the rate p. The effective sample size is ``p (1 - p) / v``, and at most the real one. The interval is
    Wilson's on that size, with Student's t in place of z. Where p is 0 or 1 there is no variance to measure,
    so each group counts as one trial and the bound is Clopper and Pearson's.

    Where events are rare and come from few callers, it covers the truth a little less often than it says.
    """
    groups, trials = np.count_nonzero(count), count.sum()
    rate, tail = events.sum() / trials, (1 - confidence) / 2
    if rate in (0, 1):
        reach = 1 - tail ** (1 / groups)
        return (0.0, reach) if rate == 0 else (1 - reach, 1.0)
    if groups < 2:
        return np.nan, np.nan
    variance = np.nanvar(divide(draws @ events, draws @ count)) * groups / (groups - 1)
    effective_size = rate * (1 - rate) / max(variance, rate * (1 - rate) / trials)
    pull = special.stdtrit(groups - 1, tail) ** 2 / effective_size
    centre, spread = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return float((centre - spread) / (1 + pull)), float((centre + spread) / (1 + pull))


def quantile_intervals(
    values: np.ndarray, block: np.ndarray, draws: np.ndarray, shares: list[float], confidence: float
) -> list[tuple[float, float]]:
    """An interval for each quantile of ``values``, from per-block histograms of at most 1,000 steps."""
    steps = np.unique(values)
    if len(steps) > 1000:
        steps = np.unique(np.quantile(values, np.linspace(0, 1, 1000), method="inverted_cdf"))
    histogram = np.zeros((draws.shape[1], len(steps)))
    np.add.at(histogram, (block, np.searchsorted(steps, values)), 1)
    reached = draws @ histogram.cumsum(axis=1)
    reached = reached[reached[:, -1] > 0]
    groups = len(np.unique(block))
    return [
        percentiles(steps[(reached >= share * reached[:, -1:]).argmax(axis=1)], groups, confidence)
        for share in shares
    ]
