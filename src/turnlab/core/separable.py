"""The sweep in closed form: both axes are ``A[threshold, delay] + B[threshold, timeout]``.

With ``c`` the time at which a pause's score crosses the threshold:

    fire          = timeout + max(delay - c, 0) - max(timeout - c, 0)
    holds cut off = N(duration > timeout) + H(threshold, delay) - H(threshold, timeout)

where ``H(threshold, x)`` counts the holds longer than ``x`` whose best score exceeds the threshold.
Each term is a cumulative sum of a histogram, so nothing is shaped pauses × policies.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab.core.grid import Grid
from turnlab.core.policies import EPSILON
from turnlab.core.scored_pauses import ScoredPauses

#: Mean latencies closer than this are a tie.
TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of each block of pauses: (blocks,), (blocks, waits) or (blocks, thresholds, waits)."""

    waits: np.ndarray
    holds: np.ndarray
    ends: np.ndarray
    #: The sum of the ends' ``earliest``, from which their latencies count.
    earliest: np.ndarray
    #: ``N`` and ``H`` in the formulas at the top of this module.
    longer: np.ndarray
    longer_and_crossed: np.ndarray
    #: The sum of ``max(wait - c, 0)`` over the ends.
    saved: np.ndarray

    def cutoffs(self, threshold: np.ndarray, delay: np.ndarray, timeout: np.ndarray) -> np.ndarray:
        """Holds cut off in each block. The arguments are positions on the axes, and broadcast."""
        crossed = self.longer_and_crossed
        return crossed[:, threshold, delay] - crossed[:, threshold, timeout] + self.longer[:, timeout]

    def latency(self, threshold: np.ndarray, delay: np.ndarray, timeout: np.ndarray) -> np.ndarray:
        """The sum of the ends' latencies in each block."""
        full = self.ends[:, None] * self.waits - self.earliest[:, None]
        return self.saved[:, threshold, delay] - self.saved[:, threshold, timeout] + full[:, timeout]


def tabulate(
    scored: ScoredPauses, thresholds: np.ndarray, waits: np.ndarray, block: np.ndarray | None = None
) -> Terms:
    """Sum the terms over the pauses of each ``block`` (a number per pause), or over all of them."""
    block = np.zeros(len(scored.hold), dtype=int) if block is None else block
    blocks = int(block.max(initial=0)) + 1
    shape = (blocks, len(thresholds) + 1, len(waits) + 1)

    def histogram(cells: tuple[np.ndarray, ...], weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(np.ravel_multi_index(cells, shape), weights, int(np.prod(shape))).reshape(shape)

    hold, end = scored.hold, scored.end
    exceeded = np.searchsorted(thresholds, scored.best[hold])
    outlasted = np.searchsorted(waits + EPSILON, scored.duration[hold])
    at_least = histogram((block[hold], exceeded, outlasted))[:, ::-1, ::-1].cumsum(1).cumsum(2)[:, ::-1, ::-1]

    of_end = end[scored.record_pause]
    owner, time = block[scored.record_pause[of_end]], scored.record_time[of_end]
    wait = np.searchsorted(waits, time)
    enters = (owner, np.searchsorted(thresholds, scored.record_previous[of_end]), wait)
    leaves = (owner, np.searchsorted(thresholds, scored.record_score[of_end]), wait)
    crossed, crossing_time = (
        (histogram(enters, weights) - histogram(leaves, weights)).cumsum(1).cumsum(2)[:, :-1, :-1]
        for weights in (None, time)
    )
    return Terms(
        waits=waits,
        holds=at_least[:, 0, 0],
        ends=np.bincount(block[end], minlength=blocks),
        earliest=np.bincount(block[end], scored.earliest[end], blocks),
        longer=at_least[:, 0, 1:],
        longer_and_crossed=at_least[:, 1:, 1:],
        saved=np.where(crossed > 0, crossed * waits - crossing_time, 0.0),
    )


def undominated(cutoffs: np.ndarray, latency: np.ndarray) -> np.ndarray:
    """Positions of the Pareto set, from fewest cutoffs to lowest latency. Of equals the first is kept."""
    order = np.lexsort((np.round(latency / TIE), cutoffs))
    ordered = latency[order]
    best_before = np.minimum.accumulate(np.concatenate([[np.inf], ordered[:-1]]))
    return order[ordered < best_before - TIE]


class _Points(NamedTuple):
    """Policies by their positions in the grid, with what each costs."""

    level: np.ndarray
    pair: np.ndarray
    cutoffs: np.ndarray
    latency: np.ndarray


def frontier(terms: Terms, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The threshold and the pair of each undominated policy, found a slice of the grid at a time.

    Of equal policies the one kept is silence alone, else that with the longest delay, the shortest
    timeout and the highest threshold.
    """
    # Of thresholds that cut off the same holds, only the lowest can be the fastest.
    changes = np.diff(terms.longer_and_crossed[0], axis=0).any(axis=1)
    levels = np.flatnonzero(np.concatenate([[True], changes]))[::-1]
    plain = grid.delay == grid.timeout
    slices = [np.flatnonzero(plain)]
    slices += [np.flatnonzero(~plain & (grid.delay == delay)) for delay in np.unique(grid.delay)[::-1]]

    none = np.zeros(0, dtype=int)
    kept = _Points(none, none, none, np.zeros(0))
    for pairs in slices:
        at = (levels[None, :], grid.delay[pairs, None], grid.timeout[pairs, None])
        cutoffs, latency = terms.cutoffs(*at)[0], terms.latency(*at)[0] / terms.ends[0]
        to_beat = np.full(terms.holds[0] + 1, np.inf)
        to_beat[kept.cutoffs] = kept.latency
        pair, level = np.nonzero(latency < np.minimum.accumulate(to_beat)[cutoffs] - TIE)
        found = _Points(levels[level], pairs[pair], cutoffs[pair, level], latency[pair, level])
        joined = _Points(*(np.concatenate(parts) for parts in zip(kept, found, strict=True)))
        best = undominated(joined.cutoffs, joined.latency)
        kept = _Points(*(values[best] for values in joined))
    return kept.level, kept.pair


def rows(terms: Terms, grid: Grid, level: np.ndarray, pair: np.ndarray) -> pd.DataFrame:
    """The sweep's table for these thresholds and pairs of waits."""
    at = (level, grid.delay[pair], grid.timeout[pair])
    cutoffs, threshold = terms.cutoffs(*at)[0], grid.thresholds[level]
    return pd.DataFrame(
        {
            "threshold": np.where(np.isfinite(threshold), threshold, np.nan),
            "delay": grid.waits[at[1]],
            "timeout": grid.waits[at[2]],
            "cutoffs": cutoffs,
            "holds": terms.holds[0],
            "cutoff_rate": cutoffs / terms.holds[0],
            "ends": terms.ends[0],
            "latency_mean": terms.latency(*at)[0] / terms.ends[0],
        }
    )
