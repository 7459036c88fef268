"""Fixed-sequence testing (Learn then Test) on per-group totals. docs/choosing.md gives the method.

Candidates are tested from safe to bold, up to the first failure. The chance of passing any candidate
that truly breaks the budget is then that of a single test, however many there are.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings.callers import callers_unclear, callers_unnamed
from turnlab._base.wording import counted

#: With cases from fewer groups than this, too little is known of how errors cluster.
FEWEST_WITH_CASES = 15
#: A bound on a mean wait has no rare kind of caller to size it by.
_FEWEST_FOR_A_WAIT = 30
#: A column that calls have only where it is unclear who called. It holds the names of the columns that may
#: say, or ``NOT_NAMED`` if none does. It is missing or "unknown" for a call whose caller is clear.
UNCLEAR_CALLER = "unclear_caller"
NOT_NAMED = "not named"
#: For each metric that can be budgeted: what an error is called, and what it is counted among.
_TERMS = {
    "cutoff_rate": ("cutoffs", "hold"),
    "cutoff_turn_rate": ("cutoffs", "turn"),
    "false_interruption_rate": ("false interruptions", "agent turn"),
    "latency_mean": ("cutoffs", "end"),
}


@dataclass(frozen=True)
class Budget:
    """The most that ``metric`` may be on new callers, and how sure of that one wants to be."""

    metric: str
    limit: float
    confidence: float

    @staticmethod
    def of(max_cutoff: float | None, max_latency: float | None, per: str, confidence: float) -> "Budget":
        """The budget that a user's options describe, checked."""
        checks.require_share(confidence, "confidence")
        if confidence < 0.5:
            raise TurnlabError(
                f"confidence {confidence} vouches for nothing. Did you mean {1 - confidence:g}?"
            )
        checks.require_choice(per, "unit for per", ("hold", "turn"))
        if max_latency is None:
            limit = 0.05 if max_cutoff is None else max_cutoff
            checks.require_share(limit, "max_cutoff")
            return Budget("cutoff_rate" if per == "hold" else "cutoff_turn_rate", limit, confidence)
        if max_cutoff is not None:
            raise TurnlabError("Give max_cutoff or max_latency, not both: the other is what gets minimised.")
        if not checks.is_number(max_latency) or not 0 < max_latency <= 60:
            raise TurnlabError(f"max_latency is a mean in seconds, up to 60, not {max_latency!r}.")
        return Budget("latency_mean", max_latency, confidence)

    @property
    def on_latency(self) -> bool:
        return self.metric == "latency_mean"

    @property
    def errors(self) -> str:
        return _TERMS[self.metric][0]

    @property
    def per(self) -> str:
        return _TERMS[self.metric][1]

    @property
    def fewest_groups(self) -> int:
        """Enough groups that a kind of caller who alone would use up the budget is among them."""
        if self.on_latency:
            return _FEWEST_FOR_A_WAIT
        return max(math.ceil(math.log1p(-self.confidence) / math.log1p(-self.limit)), FEWEST_WITH_CASES)

    def __str__(self) -> str:
        if self.on_latency:
            return f"a mean latency of at most {self.limit:g} s"
        return f"{self.errors} in at most {100 * self.limit:g}% of {self.per}s"


def unclear_callers(table: pd.DataFrame) -> Finding | None:
    """Why the groups of a table's rows may not be separate callers, if there is such a doubt.

    Nothing may be guaranteed from such a table.
    """
    if UNCLEAR_CALLER not in table:
        return None
    marks = table[UNCLEAR_CALLER]
    if columns := set(marks.dropna()) - {"unknown", NOT_NAMED}:
        return callers_unclear(" or ".join(sorted(columns)))
    calls = table["call_id" if "call_id" in table else "group"]
    if unnamed := calls[marks == NOT_NAMED].nunique():
        return callers_unnamed(unnamed, calls.nunique())
    return None


def certify(
    total: np.ndarray,
    count: np.ndarray,
    budget: Budget,
    *,
    low: np.ndarray | float = 0.0,
    high: np.ndarray | float = 1.0,
) -> tuple[int, float]:
    """The last candidate before the first that fails, and its upper bound.

    ``total`` is shaped (groups, candidates) and ``count`` (groups,). Under each candidate a single case
    lies between ``low`` and ``high``.
    Raises ``NotEnoughData`` if the first candidate fails.
    """
    groups, with_cases = len(count), np.count_nonzero(count)
    if with_cases < 2:
        raise _refusal(budget, groups, max(budget.fewest_groups, groups * FEWEST_WITH_CASES))
    total, count = total[count > 0], count[count > 0]
    width = np.broadcast_to(np.subtract(high, low), total.shape[1:])
    events = (total - count[:, None] * low) / np.where(width > 0, width, 1.0)
    rate = np.clip(events.sum(axis=0) / count.sum(), 0, 1)
    estimate = low + width * rate

    # A candidate with few errors says little about how they cluster, so none is credited with less
    # clustering than those from the budget to three times the budget show.
    effect = design_effects(events, count)
    beyond = (estimate >= budget.limit) & (estimate <= 3 * budget.limit)
    nearest = np.abs(estimate - budget.limit).argmin()
    effect = np.maximum(effect, effect[beyond].mean() if beyond.any() else effect[nearest])
    trials = effective_trials(count, effect)
    bounds = low + width * upper_bound(rate, trials, budget.confidence)

    failed = np.flatnonzero(bounds > budget.limit + 1e-9)
    last = (failed[0] if len(failed) else len(bounds)) - 1
    fewest = max(budget.fewest_groups, math.ceil(groups * FEWEST_WITH_CASES / with_cases))
    if last >= 0 and groups >= fewest:
        return int(last), float(bounds[last])

    growth = np.geomspace(1, 1000, 300)
    later = estimate[0] + width[0] * (upper_bound(rate[0], trials[0] * growth, budget.confidence) - rate[0])
    if (later <= budget.limit).any():
        raise _refusal(budget, groups, max(fewest, math.ceil(groups * growth[later <= budget.limit][0])))
    if groups < fewest:
        raise _refusal(budget, groups, fewest)
    seen = f"{estimate[0]:.2f} s" if budget.on_latency else f"{total[:, 0].sum():.0f} of {count.sum():.0f}"
    raise NotEnoughData(
        f"No setting in this sweep can be vouched for with {budget}: even the safest gave {seen}. "
        "More calls like these will not change that. Widen the grid or the budget.",
        groups,
    )


def change_bound(added: np.ndarray, removed: np.ndarray, count: np.ndarray, confidence: float) -> float:
    """An upper bound on a paired change in a rate, from each group's errors ``added`` and ``removed``.

    The two rates' own bounds are combined in quadrature (MOVER), so it holds for few errors too.
    It is NaN with too few groups.
    """
    events, count = np.column_stack([added, removed])[count > 0], count[count > 0]
    if len(count) < FEWEST_WITH_CASES:
        return np.nan
    up, down = events.sum(axis=0) / count.sum()
    trials = effective_trials(count, design_effects(events, count))
    most_added = upper_bound(up, trials[0], confidence)
    fewest_removed = 1 - upper_bound(1 - down, trials[1], confidence)
    return float(up - down + np.hypot(most_added - up, down - fewest_removed))


def design_effects(events: np.ndarray, count: np.ndarray) -> np.ndarray:
    """For each column, how many times its rate varies more than if all cases were independent."""
    cases, groups = count.sum(), len(count)
    rate = events.sum(axis=0) / cases
    variance = np.square(events - count[:, None] * rate).sum(axis=0) * groups / (groups - 1) / cases**2
    return variance * cases / np.maximum(rate * (1 - rate), 1e-12)


def effective_trials(count: np.ndarray, effect: np.ndarray) -> np.ndarray:
    """How many independent trials the groups' cases are worth (Korn and Graubard)."""
    cases, groups = count.sum(), len(count)
    return (
        cases
        / np.maximum(effect, 1.0)
        * (special.stdtrit(cases - 1, 0.95) / special.stdtrit(groups - 1, 0.95)) ** 2
    )


def upper_bound(rate: np.ndarray, trials: np.ndarray, confidence: float) -> np.ndarray:
    """Clopper and Pearson's one-sided bound on a binomial rate."""
    return special.betaincinv(rate * trials + 1, np.maximum((1 - rate) * trials, 1e-9), confidence)


def _refusal(budget: Budget, groups: int, needed: int) -> NotEnoughData:
    ways = f"Record calls from {counted(needed - groups, 'more caller')}"
    if not budget.on_latency and groups >= FEWEST_WITH_CASES:
        ways += ", or allow more errors"
    return NotEnoughData(
        f"These calls come from {counted(groups, 'caller')}, and it takes at least {needed:,} to guarantee "
        f"{budget} with {100 * budget.confidence:g}% confidence. More calls from the same people do not "
        f"count as new callers. {ways}. Until then, ship a setting on its estimate, and check it on your "
        "next calls with the compare notebook.",
        groups,
        needed,
    )
