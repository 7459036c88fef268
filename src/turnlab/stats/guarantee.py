"""Fixed-sequence testing (Learn then Test) on per-group totals. docs/choosing.md gives the method.

Candidates are put in order, from safe to bold, on a few groups. They are then tested in that order on
the other groups, up to the first failure. Since the order was fixed beforehand, the chance of passing
any candidate that truly breaks the budget is that of a single test, however many there are.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError

FEWEST_TO_ORDER = 8
FEWEST_TO_TEST = 30


@dataclass(frozen=True)
class Budget:
    """The most that ``metric`` may be on new callers, and how sure of that one wants to be."""

    metric: str
    limit: float
    confidence: float

    @staticmethod
    def of(max_cutoff: float | None, max_latency: float | None, per: str, confidence: float) -> "Budget":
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
    def per(self) -> str:
        return {"cutoff_rate": "hold", "cutoff_turn_rate": "turn", "latency_mean": "end"}[self.metric]

    @property
    def fewest_to_test(self) -> int:
        """Enough groups that a kind of caller who alone would use up the budget is among them."""
        if self.on_latency:
            return FEWEST_TO_TEST
        return max(math.ceil(math.log1p(-self.confidence) / math.log1p(-self.limit)), FEWEST_TO_TEST)

    def __str__(self) -> str:
        if self.on_latency:
            return f"a mean latency of at most {self.limit:g} s"
        return f"cutoffs in at most {100 * self.limit:g}% of {self.per}s"


def split(groups: np.ndarray, budget: Budget, seed: int, *, share: float = 0.0) -> np.ndarray:
    """Draw the groups that order the candidates, from ``groups``: those that bear on the budget.

    The cost of a rough order falls as 1/n and the bound's margin as 1/sqrt(n), so by default only
    about the square root of the groups is spent on it. ``share`` asks for more.
    """
    checks.require_count(seed, "seed", least=0)
    spare = len(groups) - budget.fewest_to_test
    if spare < FEWEST_TO_ORDER:
        needed = budget.fewest_to_test + FEWEST_TO_ORDER
        raise _refusal(budget, len(groups), needed, "so few could miss a whole kind of caller", "at least")
    wanted = max(round(1.6 * math.sqrt(len(groups))), round(share * len(groups)), FEWEST_TO_ORDER)
    return np.random.default_rng(seed).permutation(groups)[: min(wanted, spare)]


def certify(
    total: np.ndarray,
    count: np.ndarray,
    budget: Budget,
    *,
    groups: int,
    low: np.ndarray | float = 0.0,
    high: np.ndarray | float = 1.0,
) -> tuple[int, float]:
    """The last candidate before the first that fails, and its upper bound.

    ``total`` is shaped (test groups, candidates) and ``count`` (test groups,). Under each candidate a
    single case lies between ``low`` and ``high``. ``groups`` counts all the groups, for the message.
    """
    total, count = total[count > 0], count[count > 0]
    width = np.broadcast_to(np.subtract(high, low), total.shape[1:])
    events = (total - count[:, None] * low) / np.where(width > 0, width, 1.0)
    rate = np.clip(events.sum(axis=0) / count.sum(), 0, 1)
    estimate = low + width * rate

    # A candidate with few errors says little about how they cluster, so none is credited with less
    # clustering than the first candidate that reaches the budget.
    effect = design_effects(events, count)
    reached = np.flatnonzero(estimate >= budget.limit)
    effect = np.maximum(effect, effect[reached[0] if len(reached) else -1])
    few_groups = (special.ndtri(0.975) / special.stdtrit(len(count) - 1, 0.975)) ** 2
    trials = count.sum() / effect * few_groups
    bounds = low + width * _clopper_pearson(rate, trials, budget.confidence)

    failed = np.flatnonzero(bounds > budget.limit + 1e-9)
    last = (failed[0] if len(failed) else len(bounds)) - 1
    if last >= 0:
        return int(last), float(bounds[last])
    growth = np.geomspace(1.05, 1000, 200)
    later = estimate[0] + width[0] * (
        _clopper_pearson(rate[0], trials[0] * growth, budget.confidence) - rate[0]
    )
    if (later > budget.limit).all():
        seen = (
            f"{estimate[0]:.2f} s" if budget.on_latency else f"{total[:, 0].sum():.0f} of {count.sum():.0f}"
        )
        raise NotEnoughData(
            f"No policy in this sweep can be vouched for with {budget}: even the safest gave {seen}. "
            "More calls like these will not change that. Widen the grid or the budget.",
            groups,
        )
    needed = math.ceil(groups * growth[np.argmax(later <= budget.limit)])
    raise _refusal(budget, groups, needed, "even the safest policy's bound is too wide", "about")


def design_effects(events: np.ndarray, count: np.ndarray) -> np.ndarray:
    """For each column, how many times its rate varies more than if all cases were independent."""
    cases, groups = count.sum(), len(count)
    rate = events.sum(axis=0) / cases
    variance = np.square(events - count[:, None] * rate).sum(axis=0) * groups / (groups - 1) / cases**2
    return np.maximum(variance * cases / np.maximum(rate * (1 - rate), 1e-12), 1.0)


def _clopper_pearson(rate: np.ndarray, trials: np.ndarray, confidence: float) -> np.ndarray:
    return special.betaincinv(rate * trials + 1, np.maximum((1 - rate) * trials, 1e-9), confidence)


def _refusal(budget: Budget, groups: int, needed: int, reason: str, hedge: str) -> NotEnoughData:
    return NotEnoughData(
        f"No setting can be vouched for yet. To promise {budget} with {100 * budget.confidence:g}% "
        f"confidence takes {hedge} {needed:,} calls from different callers. These come from {groups:,} "
        f"independent group{'s' * (groups != 1)}, and {reason}.",
        groups,
        needed,
    )
