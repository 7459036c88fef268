"""The leaderboard's picks made again: in each bootstrap replicate, and without each fold."""

from collections import defaultdict

import numpy as np
import pandas as pd

from turnlab.benchmarks.eot_bench.leaderboard import POINTS
from turnlab.benchmarks.measures import folds_of, nearest_to_budget
from turnlab.benchmarks.results import HELD_OUT, IN_SAMPLE
from turnlab.endpointing import separable
from turnlab.endpointing.evidence import Evidence
from turnlab.endpointing.grid import Grid
from turnlab.endpointing.outcomes import outcomes_of
from turnlab.endpointing.policy import EPSILON
from turnlab.stats import bootstrap

_AT_ONCE = 200


class Picker:
    """Every policy's cutoffs and latency in each conversation. Any weighting of those is then cheap."""

    def __init__(self, evidence: Evidence, grid: Grid) -> None:
        self.evidence, self.grid = evidence, grid
        self.block = bootstrap.blocks_of(evidence.group)
        self.terms = separable.tabulate(evidence, grid.thresholds, grid.waits, self.block)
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
        draws = bootstrap.replicates(len(self.terms.holds), resamples, seed)
        found: dict[tuple[str, str, str], list[np.ndarray]] = defaultdict(list)
        for weights in np.array_split(draws, -(-resamples // _AT_ONCE)):
            measured = self._measured(weights)
            for name, (target, limited, budget) in POINTS.items():
                excess = np.maximum(measured[limited] - (budget + EPSILON), 0.0)
                best, own = nearest_to_budget(measured[target], excess), np.arange(len(weights))
                figure = np.where(excess[own, best] == 0, measured[target][own, best], np.inf)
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
        fold = folds_of(len(self.terms.holds), folds, seed)
        parts = []
        for left_out in np.unique(fold):
            measured = self._measured((fold != left_out)[None].astype(float))
            aim, spent = (np.round(measured[column][0], 10) for column in (target, limited))
            if np.isnan(aim + spent).any():
                return None
            best = np.lexsort((spent, aim, np.maximum(spent, budget + EPSILON)))[0]
            policy = self.grid.policy(self.level[best], self.pair[best])
            parts.append(outcomes_of(self.evidence.subset(fold[self.block] == left_out), policy))
        return pd.concat(parts)
