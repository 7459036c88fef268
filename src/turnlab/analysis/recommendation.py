"""One recommendation from several detectors, and whether dialogue states would improve on it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import pandas as pd

from turnlab._base.errors import NotEnoughData
from turnlab.analysis import menu_text
from turnlab.analysis.candidates import SILENCE, Pick
from turnlab.analysis.choice import Choice, SlicedChoice, choice_of
from turnlab.analysis.model_verdict import model_verdicts
from turnlab.analysis.options import Option, Options
from turnlab.analysis.per_state import PerState, sliced_choice
from turnlab.analysis.sweep import Sweep, policies_of
from turnlab.endpointing.policy import Policy
from turnlab.stats.guarantee import Budget


@dataclass(frozen=True, kw_only=True, eq=False)
class Recommendation:
    """The detector and policy to use, and the sentence that says so.

    If nothing can be vouched for, ``choice`` is None and ``policy`` is the menu's ``budget`` option.
    ``table`` has a row for each detector that could be vouched for on its own.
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
    """The ``guaranteed`` option of ``menu``, or its ``budget`` option where there is none.

    The arguments are those of ``menu``.
    """
    budget = Budget.of(max_cutoff, max_latency, per, confidence)
    options = Options(policies_of(results, per), budget)
    try:
        option = options.guaranteed()
    except NotEnoughData as refusal:
        option, choice = options.within_budget(), None
        sentence = f"{refusal} {menu_text.recommendation(options, {'budget': option}, 'budget')}"
    else:
        choice = choice_of(options, option)
        sentence = str(choice)
        if option.pick.policy.threshold is not None:
            sentence = f"Use {option.pick.detector} and {sentence[0].lower()}{sentence[1:]}"
    if option.pick.policy.threshold is None:
        sentence = " ".join(
            [sentence, *model_verdicts(results, confidence=confidence, seed=seed)["sentence"]]
        )
    rows = []
    for name, result in results.items():
        try:
            own = result.choose(max_cutoff, confidence, max_latency=max_latency, per=per, seed=seed)
        except NotEnoughData:
            continue
        rows.append(_row(name, own, budget))
    detector, policy = option.pick
    return Recommendation(
        detector=detector, policy=policy, choice=choice, sentence=sentence, table=pd.DataFrame(rows)
    )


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


def per_state(
    results: Mapping[str, Sweep],
    menu: pd.DataFrame,
    column: str,
    *,
    cutoff_cost: Mapping[str, float] | None = None,
) -> SlicedChoice:
    """One policy for each value of ``column``, chosen by the rule of the menu's recommended row.

    Args:
        results: The sweeps that the menu was made from.
        menu: The result of ``menu``.
        column: Something that the agent knows in advance, such as what it has just asked for.
        cutoff_cost: As in ``Sweep.choose_by``.

    Returns:
        The policies. Their ``gain()`` is against the recommended row, on callers who had no say in them.

    Raises:
        NotEnoughData: If no slice has enough pauses for a policy of its own, or none can meet the rule.
    """
    budget = Budget(menu.attrs["metric"], menu.attrs["budget"], menu.attrs["confidence"])
    row = menu[menu["recommended"]].iloc[0]
    policies = policies_of(results, menu_text.unit(budget))
    if row["detector"] != SILENCE:
        policies = policies_of({row["detector"]: results[row["detector"]]}, policies.per)
    states = PerState(policies, column, cutoff_cost)
    if len(states.names) < 2 or len(states.thin_names()) == len(states.names):
        raise NotEnoughData(f"There are too few pauses for a setting of its own for any value of {column}.")
    single = Options(policies, budget)
    recommended = single.measure(Pick(row["detector"], row["policy"]))
    today = next((menu.loc[name] for name in ("today", "default") if name in menu.index), row)
    options = Options(states, budget)
    option = same_rule(options, str(row.name), today)
    if option.step is None:
        raise NotEnoughData(f"These calls show no settings by {column} that improve on the recommended one.")
    return sliced_choice(options, option, choice_of(single, recommended))


def same_rule(options: Options, name: str, today: pd.Series) -> Option:
    """The option called ``name`` on another path. ``today`` is that row of the menu."""
    if name == "guaranteed":
        return options.guaranteed()
    if name == "budget":
        return options.within_budget()
    nothing = options.source.cases[:0]
    figures = today["cutoff_rate"], today["latency_mean"], today["evidence"]
    current = Option(
        Pick(today["detector"], today["policy"]), None, today["cutoffs"], nothing, nothing, *figures
    )
    return options.safer(current) if name == "safer" else options.faster(current)
