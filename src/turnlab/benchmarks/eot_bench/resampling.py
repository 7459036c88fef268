"""The leaderboard's choices made again: in each bootstrap replicate, and without each fold."""

from collections import defaultdict

import numpy as np
import pandas as pd

from turnlab.benchmarks.eot_bench.leaderboard import POINTS
from turnlab.benchmarks.results import HELD_OUT, IN_SAMPLE
from turnlab.core import bootstrap, separable
from turnlab.core.folds import best_within_budget, group_kfold, held_out
from turnlab.core.grid import Grid
from turnlab.core.outcomes import outcomes_of
from turnlab.core.policies import EPSILON, Policy
from turnlab.core.scored_pauses import ScoredPauses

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

    def replicates(self, resamples: int, seed: int) -> dict[tuple[str, str, str], np.ndarray]:
        """Each point's figures in every replicate, by its name, how it is measured, and the column.

        In sample, a figure is infinite where its budget is out of reach. Held out, the policy that one
        replicate picks is measured on the next.
        """
        draws = bootstrap.Resampling(resamples=resamples, seed=seed).draws(len(self.terms.holds))
        found: dict[tuple[str, str, str], list[np.ndarray]] = defaultdict(list)
        for weights in np.array_split(draws, -(-resamples // _AT_ONCE)):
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
