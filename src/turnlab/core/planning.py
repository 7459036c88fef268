"""How many calls it takes to narrow an interval, or to settle a comparison."""

import bisect
import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import special

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.core.summary import summarize

_FEWEST_GROUPS = 10
#: The chance of finding a change that a plan aims for.
_POWER = 0.8


def plan(
    outcomes: pd.DataFrame,
    widths: float | Iterable[float],
    *,
    metric: str = "cutoff_rate",
    confidence: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """About how many groups, and calls, like these would give an interval of each full width.

    Widths shrink with the square root of the number of groups, so this extrapolates from the present one.

    Args:
        outcomes: What ``evaluate`` or a replay returns.
        widths: One width or several. A width of 0.02 on a rate is one point either side.
        metric: A metric of ``summarize``.
        confidence: The level of the interval.
        seed: The seed of the bootstrap.

    Returns:
        A row for each width, with the ``groups`` and ``calls`` that it takes and the ``present_width``.
        A width is left out if the holds that a recorded bot hid keep the interval wider.

    Raises:
        NotEnoughData: With fewer than ten groups, a result that does not vary between them, or no width
            within reach.
    """
    summary = summarize(outcomes, confidence=confidence, seed=seed).set_index("metric")
    checks.require_choice(metric, "metric", list(summary.index))
    row, groups = summary.loc[metric], outcomes["group"].nunique()
    present = row["high"] - row["low"]
    if row["groups"] < _FEWEST_GROUPS or not present > 0 or row["estimate"] == 0:
        raise NotEnoughData(
            f"The spread of {metric} cannot be measured here: planning takes {_FEWEST_GROUPS} groups "
            f"(there are {row['groups']}) and a result that varies between them.",
            groups,
        )
    wanted = list(widths) if isinstance(widths, Iterable) else [widths]
    if not all(checks.is_number(width) and width > 0 for width in wanted):
        raise TurnlabError(f"widths must be positive numbers, not {widths!r}.")
    calls = outcomes["call_id"].nunique() if "call_id" in outcomes else groups
    # More calls narrow only the part of the interval that is not the doubt about hidden holds.
    seen = summarize(outcomes.drop(columns="bot_start", errors="ignore"), confidence=confidence, seed=seed)
    seen_row = seen.set_index("metric").loc[metric]
    lasting = row["estimate"] - seen_row["estimate"]
    if lasting >= max(wanted, default=math.inf):
        raise NotEnoughData(
            f"More calls like these will not narrow the interval below about {lasting:.2f}: that much of the "
            "rate is holds that the recorded bot hid. It takes calls that were served with a longer wait.",
            groups,
        )
    wanted = [width for width in wanted if width > lasting]
    growth = np.square((present - lasting) / (np.array(wanted, dtype=float) - lasting))
    return pd.DataFrame(
        {
            "metric": metric,
            "width": wanted,
            "groups": [math.ceil(groups * factor) for factor in growth],
            "calls": [math.ceil(calls * factor) for factor in growth],
            "present_width": present,
        }
    )


def more_calls(calls: Sequence[int], errors: Sequence[float], change: float, confidence: float) -> int:
    """The further calls on each side that would show a true ``change`` four times in five.

    ``errors`` are the standard errors of the two sides on their present ``calls``.

    >>> more_calls([100, 100], [0.015, 0.015], 0.03, 0.95), more_calls([100, 100], [0.015, 0.015], 0.1, 0.95)
    (293, 0)
    """
    wanted = (change / (special.ndtri((1 + confidence) / 2) + special.ndtri(_POWER))) ** 2
    spread = np.multiply(calls, np.square(errors))

    def is_enough(more: int) -> bool:
        return bool((spread / np.add(calls, more)).sum() <= wanted)

    return bisect.bisect_left(range(math.ceil(spread.sum() / wanted) + 1), True, key=is_enough)
