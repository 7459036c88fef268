"""The frontier: the policies that no other beats on both cutoffs and mean latency.

It is found on the same pauses that it is measured on, so it looks better than it will do on new callers.
``band`` shows how much it varies, and ``cross_validate`` how a point that is picked from it holds up.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.core import bootstrap, separable
from turnlab.core.folds import best_within_budget, group_kfold, held_out
from turnlab.core.grid import Grid, make_grid, thin
from turnlab.core.outcomes import outcomes_of
from turnlab.core.policies import EPSILON, Policy
from turnlab.core.scored_pauses import ScoredPauses

#: The band re-picks among all policies of a grid up to this size; of a larger one, among a sample.
BAND_POLICIES = 6000
_BAND_STEPS = 200
_BAND_BLOCKS = 400


def operating_points(frontier: pd.DataFrame) -> pd.DataFrame:
    """See ``Sweep.operating_points``. The rows of ``frontier`` run from the fastest to the safest."""

    def within(column: str, limit: float) -> pd.Index:
        return frontier.index[frontier[column] <= limit + EPSILON]

    points = {
        f"fewest cutoffs within {limit:g} s": within("latency_mean", limit).max() for limit in (0.3, 0.6)
    }
    points |= {f"fastest within {limit:.0%}": within("cutoff_rate", limit).min() for limit in (0.05, 0.10)}
    frontier = frontier.assign(threshold=frontier["threshold"].where(frontier["delay"] < frontier["timeout"]))
    table = frontier.reindex(list(points.values())).astype(
        dict.fromkeys(["cutoffs", "holds", "ends"], "Int64")
    )
    return table.set_axis(pd.Index(points, name="point")).reset_index()


def neighbourhood(scored: ScoredPauses, grid: Grid, policy: Policy) -> pd.DataFrame:
    """See ``Sweep.neighbourhood``. The thresholds are the scores' deciles, which suit any scale of score."""
    scores = scored.best[(scored.hold | scored.end) & np.isfinite(scored.best)]
    if not len(scores):
        raise TurnlabError("A map of delays and thresholds needs scores.")
    levels = [float(f"{level:.3g}") for level in np.quantile(scores, np.arange(1, 10) / 10)]
    delays = [wait for wait in (0.2, 0.3, 0.4, 0.5, 0.7, 1.0, 1.5) if grid.waits[0] <= wait <= policy.timeout]
    coarse = make_grid(scored, levels, delays or [policy.timeout], [policy.timeout])
    terms = separable.tabulate(scored, coarse.thresholds, coarse.waits)
    return separable.rows(terms, coarse, *coarse.all_policies())


def band(
    scored: ScoredPauses,
    grid: Grid,
    frontier: tuple[np.ndarray, np.ndarray],
    resampling: bootstrap.Resampling,
) -> pd.DataFrame:
    """Find the frontier again in every replicate. An infinite edge means the budget was out of reach."""
    scored = scored.subset(scored.hold | scored.end)
    level, pair = _band_policies(grid, frontier)
    used, level = np.unique(level, return_inverse=True)
    block = bootstrap.blocks_of(scored.group, _BAND_BLOCKS)
    terms = separable.tabulate(scored, grid.thresholds[used], grid.waits, block)
    at = (level, grid.delay[pair], grid.timeout[pair])
    cutoffs, latency = terms.cutoffs(*at).astype(float), terms.latency(*at)

    draws = resampling.draws(len(terms.holds))
    draws = draws[(draws @ terms.holds > 0) & (draws @ terms.ends > 0)]
    best = np.full((len(draws), _BAND_STEPS + 1), np.inf)
    for first in range(0, len(draws), 100):
        weights = draws[first : first + 100]
        per_hold = weights * _BAND_STEPS / (weights @ terms.holds)[:, None]
        per_end = weights / (weights @ terms.ends)[:, None]
        # For each replicate and policy: the tightest budget that it keeps, and its mean latency.
        budget, mean_latency = np.ceil(per_hold @ cutoffs - 1e-7).astype(int), per_end @ latency
        replicate = np.arange(first, first + len(weights))[:, None]
        cell = replicate * best.shape[1] + budget
        np.minimum.at(best.ravel(), cell.ravel(), mean_latency.ravel())
    tail = (1 - resampling.confidence) / 2
    edges = np.quantile(np.minimum.accumulate(best, axis=1), [tail, 1 - tail], axis=0, method="inverted_cdf")
    low, high = edges if len(terms.holds) > 1 else np.full_like(edges, np.nan)
    return pd.DataFrame({"cutoff_rate": np.linspace(0, 1, _BAND_STEPS + 1), "low": low, "high": high})


def _band_policies(grid: Grid, frontier: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    levels, pairs = np.arange(len(grid.thresholds)), np.arange(len(grid.delay))
    if len(levels) * len(pairs) > BAND_POLICIES:
        levels = thin(levels, 40)
        coarse = [np.isin(side, thin(np.unique(side), 15)) for side in (grid.delay, grid.timeout)]
        pairs = np.flatnonzero((coarse[0] & coarse[1]) | (grid.delay == grid.timeout))
    level, pair = (axis.ravel() for axis in np.meshgrid(levels, pairs))
    return np.append(level, thin(frontier[0], 200)), np.append(pair, thin(frontier[1], 200))


def policy_of(row: pd.Series) -> Policy:
    """The policy of a row of a sweep's table."""
    return Policy(None if row["delay"] >= row["timeout"] else row["threshold"], row["delay"], row["timeout"])


def fastest(frontier: pd.DataFrame, max_cutoff: float) -> pd.Series:
    """The fastest row within budget, or failing that the safest."""
    latency, cutoffs = frontier["latency_mean"].to_numpy(), frontier["cutoff_rate"].to_numpy()
    return frontier.iloc[int(best_within_budget(latency, cutoffs, max_cutoff + EPSILON))]


def pick_point(
    frontier: pd.DataFrame, max_cutoff: float = 0.1, point: Mapping[str, Any] | None = None
) -> tuple[str, Policy]:
    """The fastest point of some frontiers within a cutoff rate, or the safest if none is within it.

    Args:
        frontier: Rows of ``Sweep.frontier`` with a ``detector`` column, as ``stack`` makes them.
        max_cutoff: The greatest share of holds that may be cut off.
        point: A ``detector`` to keep to, and a ``threshold``, ``delay`` or ``timeout`` to use instead of that
            point's. Any may be left out.

    Returns:
        The detector's name and the policy.

    Raises:
        TurnlabError: If ``point`` has another key, or a detector that is not there, or makes no policy.
    """
    checks.require_share(max_cutoff, "max_cutoff")
    given = dict(point or {})
    for key in given:
        checks.require_choice(key, "key of point", ("detector", "threshold", "delay", "timeout"))
    if "detector" in given:
        checks.require_choice(given["detector"], "detector", frontier["detector"].unique().tolist())
        frontier = frontier[frontier["detector"] == given.pop("detector")]
    if given.get("threshold") is not None or "delay" in given:
        frontier = frontier[frontier["threshold"].notna()]
        if frontier.empty:
            raise TurnlabError("A point's threshold and delay need a detector. Silence has only a timeout.")
    row = fastest(frontier, max_cutoff)
    if not given:
        return row["detector"], policy_of(row)
    timeout = given.get("timeout", row["timeout"])
    threshold = given.get("threshold", row["threshold"])
    delay = given.get("delay", timeout if pd.isna(threshold) else row["delay"])
    return row["detector"], Policy(threshold, delay, timeout)


def cross_validate(
    scored: ScoredPauses, grid: Grid, frontier: pd.DataFrame, max_cutoff: float, folds: int, seed: int
) -> pd.DataFrame:
    """See ``Sweep.cross_validate``. Each fold of callers is served by the pick from the other folds."""
    if frontier["cutoff_rate"].min() > max_cutoff + EPSILON:
        raise NotEnoughData(f"No policy in this sweep keeps cutoffs within {max_cutoff:.1%}, even in sample.")
    groups = np.intersect1d(scored.group[scored.hold], scored.group[scored.end])
    if len(groups) < 2:
        raise NotEnoughData(
            "Cross-validation takes two groups that have both holds and ends.", len(groups), 2
        )

    def fastest_on(rows: np.ndarray) -> Policy:
        terms = separable.tabulate(scored.subset(rows), grid.thresholds, grid.waits)
        return policy_of(fastest(separable.rows(terms, grid, *separable.frontier(terms, grid)), max_cutoff))

    fold = group_kfold(scored.group, folds, seed, filler=~np.isin(scored.group, groups))
    outcomes = held_out(fold, fastest_on, lambda rows, policy: outcomes_of(scored.subset(rows), policy))
    best = fastest(frontier, max_cutoff)
    cutoffs = (outcomes["verdict"] == "cutoff").sum()
    fresh = {
        "cutoffs": cutoffs,
        "cutoff_rate": cutoffs / best["holds"],
        "latency_mean": outcomes["latency"].mean(),
    }
    table = pd.DataFrame([best.to_dict(), best.to_dict() | fresh], index=["in sample", "cross-validated"])
    return table.astype(dict.fromkeys(["cutoffs", "holds", "ends"], int)).reset_index(names="measured")
