"""A policy that is guaranteed, and its evidence."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from turnlab.core.candidates import fixed_path, guaranteed
from turnlab.core.families import Families
from turnlab.core.gains import best_families
from turnlab.core.grid import Grid
from turnlab.core.guarantee import Budget
from turnlab.core.metrics import turn_numbers
from turnlab.core.policies import Policy
from turnlab.core.pricing import THRESHOLD
from turnlab.core.scored_pauses import ScoredPauses
from turnlab.core.summary import summarize


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice:
    """With probability ``confidence``, ``policy`` keeps ``metric`` within ``budget`` on new callers.

    ``bound`` is the upper confidence bound that it passed with, and ``outcomes`` are what it does on the
    calls that it was chosen on.
    """

    policy: Policy
    metric: str
    budget: float
    confidence: float
    bound: float
    outcomes: pd.DataFrame = field(repr=False)

    @property
    def latency(self) -> float:
        """The mean latency on these calls."""
        return float(self.outcomes["latency"].mean())

    def summary(self) -> pd.DataFrame:
        """Every metric on these calls, as ``turnlab.summarize`` gives it."""
        return summarize(self.outcomes, confidence=self.confidence)

    def __str__(self) -> str:
        budget = Budget(self.metric, self.budget, self.confidence)
        rows = self.summary().set_index("metric")
        cutoffs = rows.loc["cutoff_turn_rate" if budget.per == "turn" else "cutoff_rate"]
        policy = str(self.policy)
        return (
            f"{policy[0].upper()}{policy[1:]}: with {100 * self.confidence:g}% confidence, that gives new "
            f"callers {budget} (on these calls, {cutoffs['count']:,} of {cutoffs['n']:,} "
            f"{'turn' if budget.per == 'turn' else 'hold'}s were cut off and the mean wait was "
            f"{self.latency:.2f} s)."
        )


def choose(scored: ScoredPauses, grid: Grid, budget: Budget) -> Choice:
    """The best policy of ``grid`` that keeps ``budget`` on new callers, or else ``NotEnoughData``."""
    if budget.per == "turn":
        turn_numbers(scored.pauses)  # It refuses pauses without turns.
    families = Families({"detector": (scored, grid)})
    (family,), _ = best_families(families, [THRESHOLD], np.inf)
    callers = families.counter.callers
    plain = fixed_path(families.plain_timeouts, families.counter.measure, callers)
    best, bound = guaranteed(families.path(family, np.inf), plain, callers, budget, families.wait_range)
    return Choice(
        policy=best.policy,
        metric=budget.metric,
        budget=budget.limit,
        confidence=budget.confidence,
        bound=bound,
        outcomes=families.outcomes(best),
    )
