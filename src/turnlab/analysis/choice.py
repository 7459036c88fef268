"""A recommendation and its evidence."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd

from turnlab.analysis.candidates import PauseCandidates
from turnlab.analysis.options import Option, Options
from turnlab.endpointing.policy import Policy
from turnlab.stats.guarantee import Budget
from turnlab.stats.paired import compare
from turnlab.stats.summary import summarize


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice:
    """With probability ``confidence``, ``policy`` keeps ``metric`` within ``budget`` on new callers.

    ``bound`` is the upper confidence bound that it passed with, and ``outcomes`` are what it does on the
    calls that it was chosen on. Where it stands for an option with no guarantee, ``bound`` is NaN.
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


def choice_of(options: Options, option: Option) -> Choice:
    """One option of a menu, with its outcomes."""
    assert isinstance(options.source, PauseCandidates)
    return Choice(
        policy=option.pick.policy,
        metric=options.budget.metric,
        budget=options.budget.limit,
        confidence=options.budget.confidence,
        bound=option.bound,
        outcomes=options.source.outcomes(option.pick),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class SlicedChoice:
    """One policy for each value of ``column``. Together they keep the budget of ``single``.

    The slices in ``thin`` had too little data of their own, and take the policy that is best for all
    pauses together. ``single`` is the one policy that they would replace. In ``held_out`` each caller is
    served by the policies that the other callers suggested.
    """

    column: str
    policies: Mapping[str, Policy]
    thin: tuple[str, ...]
    cutoff_cost: Mapping[str, float] | None
    bound: float
    outcomes: pd.DataFrame = field(repr=False)
    single: Choice = field(repr=False)
    held_out: pd.DataFrame | None = field(default=None, repr=False)

    def gain(self) -> pd.DataFrame:
        """These policies (the candidate) against the single policy (the baseline), on unseen callers."""
        outcomes = self.outcomes if self.held_out is None else self.held_out
        return compare(self.single.outcomes, outcomes, confidence=self.single.confidence)

    def table(self) -> pd.DataFrame:
        """Each slice's policy and raw counts on these calls, and any assumed costs beside them."""
        counts = self._counts(self.outcomes)
        policies = pd.DataFrame(
            [asdict(policy) for policy in self.policies.values()], counts.index, dtype=float
        )
        table = policies.assign(own_policy=~counts.index.isin(self.thin)).join(counts.drop(columns="waited"))
        table["latency_mean"] = counts["waited"] / counts["ends"].replace(0, np.nan)
        if self.cutoff_cost is not None:
            table["assumed_cutoff_cost"] = cost = pd.Series(self.cutoff_cost)
            for name, side in {
                "cost": counts,
                "single_policy_cost": self._counts(self.single.outcomes),
            }.items():
                table[name] = side["waited"] + cost * side["cutoffs"]
        return table.reset_index(names=self.column)

    def _counts(self, outcomes: pd.DataFrame) -> pd.DataFrame:
        parts = {
            "cutoffs": outcomes["verdict"] == "cutoff",
            "holds": outcomes["label"] == "hold",
            "ends": outcomes["label"] == "end",
            "waited": outcomes["latency"],
        }
        sums = pd.DataFrame(parts).groupby(slice_names(outcomes, self.column)).sum()
        return sums.reindex(list(self.policies), fill_value=0)


def slice_names(pauses: pd.DataFrame, column: str) -> np.ndarray:
    """The name of each pause's slice."""
    return pauses[column].astype(object).fillna("(none)").astype(str).to_numpy(dtype=object)
