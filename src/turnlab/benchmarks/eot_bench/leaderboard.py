"""The four leaderboard figures and their silence-only baseline, chosen again in each replicate and fold."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.eot_bench.spans import MAX_HOLD, MIN_HOLD, counted
from turnlab.benchmarks.results import HELD_OUT, IN_SAMPLE
from turnlab.core import bootstrap, separable
from turnlab.core.folds import best_within_budget, group_kfold, held_out
from turnlab.core.grid import Grid
from turnlab.core.outcomes import outcomes_of
from turnlab.core.policies import EPSILON, Policy
from turnlab.core.scored_pauses import ScoredPauses


class Point(NamedTuple):
    """Minimise ``target`` among the policies that keep ``limited`` within ``budget``."""

    target: str
    limited: str
    budget: float


POINTS = {
    "cutoff at 0.3 s": Point("cutoff_rate", "mean_latency", 0.3),
    "cutoff at 0.6 s": Point("cutoff_rate", "mean_latency", 0.6),
    "latency at 5%": Point("mean_latency", "cutoff_rate", 0.05),
    "latency at 10%": Point("mean_latency", "cutoff_rate", 0.10),
}


def operating_points(tradeoff: pd.DataFrame) -> pd.DataFrame:
    """Pick the four settings that the eot-bench leaderboard reports.

    Two have the lowest cutoff rate within a mean latency of 0.3 s and of 0.6 s. The other two have the lowest
    mean latency within a cutoff rate of 5% and of 10%.

    Args:
        tradeoff: A table with a row for each setting: ``score(...).tradeoff``, or the result of
            ``vad_baseline``.

    Returns:
        A row for each ``point``, with its setting. ``value`` is the figure that the leaderboard shows, and is
        NaN if no setting stays within the limit.

    Raises:
        TurnlabError: If the table lacks a column.
    """
    policy = ["threshold", "action_delay", "timeout"]
    checks.require_columns(tradeoff, "tradeoff", ["policy_type", "cutoff_rate", "mean_latency", *policy])
    model = tradeoff["policy_type"] == "model"
    rows = tradeoff[model] if model.any() else tradeoff
    picks = []
    for name, (target, limited, budget) in POINTS.items():
        within = rows[rows[limited] <= budget + EPSILON]
        best = within.sort_values([target, limited, *policy], ascending=[True, True, False, True, True])[:1]
        pick = best.iloc[0].to_dict() if len(best) else {}
        picks.append({"point": name, "value": pick.get(target, np.nan), **pick})
    return pd.DataFrame(picks, columns=["point", "value", *tradeoff.columns])


def vad_baseline(
    spans: pd.DataFrame,
    *,
    min_hold_span_duration: float = MIN_HOLD,
    max_hold_span_duration: float = MAX_HOLD,
    longest_timeout: float = 3.5,
) -> pd.DataFrame:
    """Score the leaderboard's baseline, which answers after a fixed length of silence and uses no model.

    Timeouts are tried in steps of 10 ms, as on the leaderboard.

    Args:
        spans: A table of silences with a ``label`` and a ``duration``, such as the ``pauses`` of a corpus.
        min_hold_span_duration: Holds (pauses within a turn) that are shorter than this many seconds are not
            scored. It is also the shortest timeout.
        max_hold_span_duration: Holds that are longer than this many seconds are not scored.
        longest_timeout: Timeouts go up to this many seconds, or to ``max_hold_span_duration`` if that is
            more.

    Returns:
        A row for each ``timeout``, with its ``cutoff_rate`` and ``mean_latency``. ``operating_points`` takes
        this table.

    Raises:
        TurnlabError: If there is no hold within the limits.
    """
    checks.require_columns(spans, "spans", ["label", "duration"])
    shortest, longest = min_hold_span_duration, max(max_hold_span_duration, longest_timeout)
    duration = checks.numbers(spans, "duration", "spans", "label")
    hold = (spans["label"] == "hold").to_numpy(dtype=bool)
    holds = np.sort(duration[counted(hold, duration, (shortest, max_hold_span_duration))])
    if not len(holds):
        raise TurnlabError(f"spans: there is no hold of {shortest:g} to {max_hold_span_duration:g} s.")
    steps = np.round(shortest + 0.01 * np.arange(int((longest - shortest) / 0.01 + 1e-6) + 1), 6)
    delay = np.union1d(steps, [budget for budget in (0.3, 0.6) if shortest <= budget <= longest])
    cut = len(holds) - np.searchsorted(holds, delay + EPSILON, side="right")
    return pd.DataFrame(
        {
            "policy_type": "vad",
            "threshold": np.nan,
            "action_delay": delay,
            "timeout": delay,
            "cutoff_rate": cut / len(holds),
            "mean_latency": delay,
            "n_hold_spans": len(holds),
            "n_eot_spans": int(spans["label"].isin(["eot", "end"]).sum()),
            "is_pareto": np.diff(cut, prepend=len(holds) + 1) < 0,
        }
    )


_AT_ONCE = 200


class PolicySelector:
    """Every policy's cutoffs and latency in each conversation. Any weighting of those is then cheap."""

    def __init__(self, scored_pauses: ScoredPauses, grid: Grid) -> None:
        self.scored_pauses, self.grid = scored_pauses, grid
        self.block = bootstrap.blocks_of(scored_pauses.group)
        self.terms = separable.tabulate(scored_pauses, grid.thresholds, grid.waits, self.block)
        # Highest threshold first, as the leaderboard breaks ties.
        level, self.pair = np.divmod(np.arange(len(grid.thresholds) * len(grid.delay)), len(grid.delay))
        self.level = len(grid.thresholds) - 1 - level
        at = (self.level, grid.delay[self.pair], grid.timeout[self.pair])
        self.cutoffs, self.latency = self.terms.cutoffs(*at).astype(float), self.terms.latency(*at)

    def _measured(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "cutoff_rate": bootstrap.divide(weights @ self.cutoffs, (weights @ self.terms.holds)[:, None]),
            "mean_latency": bootstrap.divide(weights @ self.latency, (weights @ self.terms.ends)[:, None]),
        }

    def replicates(self, resampling: bootstrap.Resampling) -> dict[tuple[str, str, str], np.ndarray]:
        """Each point's figures in every replicate, by its name, how it is measured, and the column.

        In sample, a figure is infinite where its budget is out of reach. Held out, the policy that one
        replicate picks is measured on the next.
        """
        draws = resampling.draws(len(self.terms.holds))
        found: dict[tuple[str, str, str], list[np.ndarray]] = defaultdict(list)
        for weights in np.array_split(draws, -(-len(draws) // _AT_ONCE)):
            measured = self._measured(weights)
            for name, (target, limited, budget) in POINTS.items():
                best = best_within_budget(measured[target], measured[limited], budget + EPSILON)
                own = np.arange(len(weights))
                reached = measured[limited][own, best] <= budget + EPSILON
                figure = np.where(reached, measured[target][own, best], np.inf)
                found[name, IN_SAMPLE, target].append(figure)
                for column, values in measured.items():
                    found[name, HELD_OUT, column].append(values[np.roll(own, 1), best])
        return {key: np.concatenate(parts) for key, parts in found.items()}

    def held_out(self, name: str, folds: int, seed: int) -> pd.DataFrame | None:
        """Each conversation's outcomes under the policy that the other folds pick.

        Where they cannot meet the budget, the policy nearest to it stands in. With too few conversations
        to leave any out there is no result.
        """
        target, limited, budget = POINTS[name]
        fold = group_kfold(self.block, folds, seed)
        if any(len(np.unique(fold[rows])) < 2 for rows in (self.scored_pauses.hold, self.scored_pauses.end)):
            return None

        def pick(rows: np.ndarray) -> Policy:
            kept = np.isin(np.arange(len(self.terms.holds)), self.block[rows])
            measured = self._measured(kept[None].astype(float))
            aim, cost = (np.round(measured[column][0], 10) for column in (target, limited))
            cheapest_first = np.argsort(cost, kind="stable")
            best = cheapest_first[
                best_within_budget(aim[cheapest_first], cost[cheapest_first], budget + EPSILON)
            ]
            return self.grid.policy(self.level[best], self.pair[best])

        return held_out(fold, pick, lambda rows, policy: outcomes_of(self.scored_pauses.subset(rows), policy))
