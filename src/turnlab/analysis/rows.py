"""Which candidate each row of the menu gets. docs/choosing.md gives the rules and their reasons."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.analysis.today import Today
from turnlab.core.costs import CANCELLED_COST, CUTOFF_COST, WAIT_ONLY, Costs
from turnlab.core.guarantee import Budget
from turnlab.core.policies import LONGEST_WAIT
from turnlab.core.states import States

OPTIONS = ("today", "simplest", "balanced", "faster", "safer", "budget", "guaranteed")
#: In seconds: the usual limit on any single wait, and how much slower than today a recommendation may be.
MAX_WAIT, LONGEST_STEP = 3.0, 0.3
#: Mean waits that differ by no more than this many seconds count as the same.
SAME_WAIT = 0.005
#: The seconds a turn that ``balanced`` must save over ``simplest`` to be worth a larger change.
WORTH_A_LARGER_CHANGE = 0.1
#: The seconds a turn that any row must save over today. A smaller saving is within the noise of most calls.
WORTH_A_CHANGE = 0.05
#: With fewer turns cut off today, one lucky turn is a large share. ``faster`` must then spare two of them.
_FEW_CUTOFFS = 10
TIE = 1e-7


@dataclass(frozen=True)
class Goal:
    """What the user asks of a setting. Unless ``budget_given``, the budget only defines two further rows."""

    budget: Budget
    budget_given: bool = False
    cutoff_cost: float | Mapping[str, float] = CUTOFF_COST
    cancelled_cost: float = CANCELLED_COST
    max_wait: float | None = None
    longest_step: float = LONGEST_STEP

    @staticmethod
    def of(
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        cutoff_cost: float | Mapping[str, float] = CUTOFF_COST,
        cancelled_cost: float = CANCELLED_COST,
        max_wait: float | None = None,
        max_latency: float | None = None,
        per: str = "hold",
    ) -> "Goal":
        """The goal that the arguments of ``analysis.select`` describe, checked."""
        budget = Budget.of(max_cutoff, max_latency, per, confidence)
        cost = CUTOFF_COST if cutoff_cost in (None, {}) else cutoff_cost
        for seconds in cost.values() if isinstance(cost, Mapping) else [cost]:
            require_seconds(seconds, "cutoff_cost")
        if cancelled_cost != 0:
            require_seconds(cancelled_cost, "cancelled_cost")
        if max_wait is not None:
            require_seconds(max_wait, "max_wait")
        return Goal(budget, max_cutoff is not None or max_latency is not None, cost, cancelled_cost, max_wait)

    @property
    def per_turn(self) -> bool:
        """Whether the budget counts turns."""
        return self.budget.per == "turn"

    @property
    def budget_wait(self) -> float:
        """The longest single wait of the rows ``budget`` and ``guaranteed``."""
        return self.max_wait or math.inf

    def step_wait(self, todays_longest: float) -> float:
        """The longest single wait of the other rows."""
        return self.max_wait or max(MAX_WAIT, todays_longest)

    def costs(self, today: Today | None, states: States | None) -> Costs:
        """These prices, with the timing of today's replies. Of a price for each state, the mean."""
        if isinstance(self.cutoff_cost, Mapping):
            assert states is not None
            cutoff = float(states.costs.mean())
        else:
            cutoff = self.cutoff_cost
        return replace(reply_costs(today), cutoff=cutoff, cancelled=self.cancelled_cost)

    def is_kept_by(self, candidates: pd.DataFrame) -> pd.Series:
        """Whether each candidate is expected to keep the budget."""
        measured = candidates["latency_mean" if self.budget.on_latency else "expected_rate"]
        return measured <= self.budget.limit + TIE


def reply_costs(today: Today | None) -> Costs:
    """The usual prices, with the timing of today's replies if that is known."""
    if today is None or today.reply.speaking is None or math.isnan(today.reply.speaking):
        return WAIT_ONLY
    return Costs(
        preparing=today.reply.preparing,
        speaking=today.reply.speaking,
        speaking_median=today.reply.speaking_median,
    )


def require_seconds(value: float, name: str) -> None:
    if not checks.is_number(value) or not 0 < value <= LONGEST_WAIT:
        raise TurnlabError(f"{name} must be seconds, above 0 and up to {LONGEST_WAIT:g}, not {value!r}.")


def pick_rows(candidates: pd.DataFrame, goal: Goal) -> dict[str, Hashable]:
    """The label in ``candidates`` of each row's setting. A row that nothing can fill is left out.

    ``guaranteed`` is not among them, since it is a statistical test and not a filter.
    """
    allowed, todays = candidates[candidates["allowed"]], candidates[candidates["is_today"]]
    rows = {
        "today": _least(todays, "cost"),
        "simplest": _least(allowed[allowed["same_configuration"]], "expected_cost"),
        "balanced": _least(allowed, "expected_cost"),
    }
    if len(todays):
        today = todays.iloc[0]
        no_more_cut = allowed[allowed["turns_cut"] <= today["turns_cut"]]
        no_worse = no_more_cut[no_more_cut["expected_turn_rate"] <= today["turn_rate"] + TIE]
        quicker = no_worse["latency_mean"] < today["latency_mean"] - SAME_WAIT
        if today["turns_cut"] < _FEW_CUTOFFS:
            quicker &= no_worse["turns_cut"] <= today["turns_cut"] - 2
        no_slower = no_more_cut[no_more_cut["latency_mean"] <= today["latency_mean"] + SAME_WAIT]
        rows["faster"] = _least(
            no_worse[quicker | no_worse["is_today"]], "latency_mean", "expected_turn_rate"
        )
        rows["safer"] = _least(no_slower, "expected_turn_rate", "latency_mean")

    # The quickest candidate within a budget on errors, or the reverse. Failing that, the nearest.
    within = candidates[candidates["longest_wait"] <= goal.budget_wait + TIE]
    aim, limited = (
        ("expected_rate", "latency_mean") if goal.budget.on_latency else ("latency_mean", "expected_rate")
    )
    keeping = within[goal.is_kept_by(within)]
    rows["budget"] = _least(keeping, aim, limited) if len(keeping) else _least(within, limited, aim)
    return {option: label for option, label in rows.items() if label is not None}


def recommend(rows: pd.DataFrame, goal: Goal) -> str:
    """The option to recommend, the smallest change first. ``rows`` are the menu's candidates, by option."""
    is_today_allowed = "today" in rows.index and rows.loc["today", "allowed"]
    if goal.budget_given:
        eligible = rows[goal.is_kept_by(rows)]
    else:
        eligible = rows[rows.index.isin(["today", "simplest", "balanced"])]
    cost = (
        eligible["expected_cost"]
        if is_today_allowed
        else eligible["expected_cost"].drop("today", errors="ignore")
    )
    if cost.empty:
        return "today" if rows.loc["budget", "is_today"] else "budget"
    best = str(cost.idxmin())
    smallest = "simplest" if "simplest" in cost else best
    if "today" in cost and cost["today"] - cost[smallest] < WORTH_A_CHANGE:
        smallest = "today"
    return best if cost[smallest] - cost[best] >= WORTH_A_LARGER_CHANGE else smallest


def _least(table: pd.DataFrame, *columns: str) -> Hashable | None:
    """The label of the row that is least in the first column. Ties go to the next column."""
    if table.empty:
        return None
    return table[list(columns)].round(9).sort_values(list(columns), kind="stable").index[0]
