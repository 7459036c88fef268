"""One recommendation from the sweeps of several detectors."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData
from turnlab.analysis.choice import Choice
from turnlab.analysis.in_sample import fastest, policy_of
from turnlab.analysis.sweep import Sweep
from turnlab.endpointing.policy import EPSILON, Policy
from turnlab.stats.guarantee import Budget


@dataclass(frozen=True, kw_only=True, eq=False)
class Recommendation:
    """The detector and policy to use, and the sentence that says so.

    If nothing can be vouched for, ``choice`` is None and ``policy`` is merely the best in sample.
    ``table`` has a row for each detector that could be vouched for, measured on its test groups.
    """

    detector: str
    policy: Policy
    choice: Choice | None
    sentence: str
    table: pd.DataFrame = field(repr=False)

    def __str__(self) -> str:
        return self.sentence


def recommend(
    results: Mapping[str, Sweep],
    *,
    max_cutoff: float | None = None,
    max_latency: float | None = None,
    per: str = "hold",
    confidence: float = 0.95,
    seed: int = 0,
) -> Recommendation:
    """``choose`` for each detector, and the best of those choices.

    Picking among k detectors is k chances to be wrong, so each is tested with a k-th of the risk.
    "silence" takes no share: its policies are among those of every detector, and it is named if the
    best choice is one of them.
    """
    budget = Budget.of(max_cutoff, max_latency, per, confidence)
    checks.require_count(len(results), "The number of sweeps")
    rivals = [name for name in results if name != "silence"] or list(results)
    each = 1 - (1 - confidence) / len(rivals)
    choices, refusals = {}, {}
    for name, result in results.items():
        try:
            choices[name] = result.choose(max_cutoff, each, max_latency=max_latency, per=per, seed=seed)
        except NotEnoughData as refusal:
            refusals[name] = refusal
    table = pd.DataFrame([_row(name, choice, budget) for name, choice in choices.items()])
    aim = "cutoff_rate" if budget.on_latency else "latency_mean"

    if vouched := [name for name in rivals if name in choices]:
        best = table.set_index("detector")[aim][vouched].idxmin()
        choice = choices[best]
        sentence = str(choice)
        if choice.policy.threshold is not None:
            sentence = f"Use {best} and {sentence[0].lower()}{sentence[1:]}"
        elif best != "silence":
            sentence += f" Scores from {' or '.join(vouched)} did not improve on this plain timeout."
            best = "silence" if "silence" in results else best
        return Recommendation(
            detector=best, policy=choice.policy, choice=choice, sentence=sentence, table=table
        )
    picks = pd.DataFrame({name: _best_in_sample(results[name].frontier(), budget) for name in rivals}).T
    best = picks[aim].idxmin()
    return Recommendation(
        detector=best,
        policy=policy_of(picks.loc[best]),
        choice=None,
        sentence=str(refusals[best]),
        table=table,
    )


def _best_in_sample(frontier: pd.DataFrame, budget: Budget) -> pd.Series:
    if not budget.on_latency:
        return fastest(frontier, budget.limit)
    return frontier.iloc[max((frontier["latency_mean"] <= budget.limit + EPSILON).sum() - 1, 0)]


def _row(name: str, choice: Choice, budget: Budget) -> dict[str, object]:
    outcomes = choice.outcomes
    cutoffs, holds = (outcomes["verdict"] == "cutoff").sum(), (outcomes["label"] == "hold").sum()
    bound = "latency_bound" if budget.on_latency else f"bound_on_{budget.metric}"
    return {
        "detector": name,
        **asdict(choice.policy),
        "cutoffs": cutoffs,
        "holds": holds,
        "cutoff_rate": cutoffs / holds,
        bound: choice.bound,
        "ends": (outcomes["label"] == "end").sum(),
        "latency_mean": choice.latency,
    }
