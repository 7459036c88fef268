"""``compare``: paired differences between two sets of outcomes on the same pauses."""

import math
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core import bootstrap
from turnlab.core.bootstrap import Resampling
from turnlab.core.hidden_holds import metrics_with_hidden
from turnlab.core.metrics import Metric, Metrics, check_outcomes
from turnlab.core.slices import By, keys_of, slices
from turnlab.core.summary import HIDDEN_COLUMNS

COMPARED = ("cutoff_rate", "cutoff_turn_rate", "miss_rate", "latency_mean")
BETTER, WORSE, TOO_FEW, UNCLEAR = "better", "worse", "too few calls to test", "no clear difference"
#: The verdicts that conclude something. Neither of the other two means that the sides are alike.
CLEAR = (BETTER, WORSE)
COLUMNS = [
    *("metric", "baseline", "candidate", "difference", "low", "high", "verdict"),
    *("baseline_count", "candidate_count", "n", "groups"),
]
#: Only a comparison on calls that a bot answered has these.
SIDES_HIDDEN = [f"{side}_{column}" for side in ("baseline", "candidate") for column in HIDDEN_COLUMNS]


def compare(
    baseline: pd.DataFrame, candidate: pd.DataFrame, resampling: Resampling, *, by: By = None
) -> pd.DataFrame:
    """The table of ``analysis.compare`` for the same pauses, resampling the same groups on both sides."""
    baseline, candidate = _aligned(baseline, candidate)
    parts = list(slices(baseline, by, reserved=COLUMNS))
    positions = [part.index.to_numpy() for _, part in parts]
    sides = (metrics_with_hidden(side, positions, keys_of(by)) for side in (baseline, candidate))
    rows = []
    for (keys, part), before, after in zip(parts, *sides, strict=True):
        shared = {name: before[name] for name in COMPARED if _same_cases(before[name], after[name], part)}
        rows += [keys | row for row in differences(shared, after, part["group"], resampling)]
    return as_table(rows, by)


def as_table(rows: list[dict[str, Any]], by: By = None) -> pd.DataFrame:
    """Rows of ``differences``, with the keys of their slices, as the table that ``compare`` returns."""
    hidden = SIDES_HIDDEN if any(SIDES_HIDDEN[0] in row for row in rows) else []
    table = pd.DataFrame(rows, columns=[*keys_of(by), *COLUMNS, *hidden])
    return table.astype({"baseline_count": "Int64", "candidate_count": "Int64"})


def differences(
    before: Metrics, after: Metrics, groups: pd.Series, resampling: Resampling
) -> list[dict[str, Any]]:
    """A row of a comparison for each ratio in ``before``. Both sides have the rows of ``groups``."""
    group, block, draws = resampling.of_groups(groups)
    rows = []
    for name, old in before.items():
        new = after[name]
        if not isinstance(old, Metric) or not isinstance(new, Metric):
            continue
        old_blocks, new_blocks = (side.pooled(block, draws.shape[1]) for side in (old, new))
        change, growth = new_blocks.total - old_blocks.total, new_blocks.count - old_blocks.count
        old_unseen, new_unseen = old.unseen, new.unseen
        if change.ndim == 1 and not growth.any() and old_unseen is None and new_unseen is None:
            # Subtracting before dividing keeps an unchanged total at exactly zero.
            per_case = Metric(change, old_blocks.count, old.per)
            difference, replicates = per_case.estimate(), per_case.replicates(draws)
        else:
            difference = new_blocks.estimate() - old_blocks.estimate()
            replicates = new_blocks.replicates(draws) - old_blocks.replicates(draws)
        cases = old.cases | new.cases
        low, high = bootstrap.percentiles(replicates, len(np.unique(block[cases])), resampling.confidence)
        moved = np.abs(np.column_stack([change, growth])) > 1e-9
        measured = len(np.unique(group[cases]))
        differing, hidden = int(moved.any(axis=1).sum()), {}
        if old_unseen is not None and new_unseen is not None:
            # Nobody knows whose the hidden holds were, so each that differs is put down to another caller.
            differing = min(differing + int(abs(new_unseen[0] - old_unseen[0])), measured)
            hidden = dict(zip(SIDES_HIDDEN, old_unseen + new_unseen, strict=True))
        judged = verdict(
            low,
            high,
            groups=measured,
            differing=differing,
            confidence=resampling.confidence,
            higher_is_better=old.higher_is_better,
        )
        rows.append(
            {
                "metric": name,
                "baseline": old_blocks.estimate(),
                "candidate": new_blocks.estimate(),
                "difference": difference,
                "low": low,
                "high": high,
                "verdict": judged,
                "baseline_count": old.events,
                "candidate_count": new.events,
                "n": old.n,
                "groups": measured,
                **hidden,
            }
        )
    return rows


def fewest_groups(confidence: float) -> int:
    """How many groups must differ to rule out chance, which moves k groups one way 2 in 2**k times.

    >>> fewest_groups(0.95), fewest_groups(0.99)
    (6, 8)
    """
    return math.ceil(1 - math.log2(1 - confidence))


def verdict(
    low: float, high: float, *, groups: int, differing: int, confidence: float, higher_is_better: bool = False
) -> str:
    """What the interval of a difference shows, given the ``groups`` behind it and how many of them differ.

    >>> verdict(-0.7, -0.5, groups=2, differing=2, confidence=0.95)
    'too few calls to test'
    >>> verdict(-0.7, 0.1, groups=40, differing=30, confidence=0.95)
    'no clear difference'
    """
    needed = fewest_groups(confidence)
    if groups < needed or np.isnan(low) or np.isnan(high):
        return TOO_FEW
    if low <= 0 <= high:
        return UNCLEAR
    if differing < needed:
        return TOO_FEW
    return BETTER if (low > 0) == higher_is_better else WORSE


def verdict_in_words(judged: str, subject: str = "the candidate") -> str:
    """
    >>> verdict_in_words("better", "smart-turn"), verdict_in_words("too few calls to test")
    ('smart-turn is better', 'too few calls to test')
    """
    return f"{subject} is {judged}" if judged in CLEAR else judged


def _same_cases(old: Metric, new: Metric, outcomes: pd.DataFrame) -> bool:
    """Whether both sides measure the metric, on as many cases in each group."""
    surplus = pd.Series(new.count.astype(int) - old.count).groupby(outcomes["group"].to_numpy()).sum()
    return bool(old.n) and not surplus.any()


def _aligned(baseline: pd.DataFrame, candidate: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    sides = {"baseline": baseline, "candidate": candidate}
    for name, outcomes in sides.items():
        check_outcomes(outcomes, name)
        checks.require_columns(outcomes, name, ["pause_id"])
        checks.require_unique(outcomes, "pause_id", name)
        if outcomes.empty:
            raise TurnlabError(f"{name}: the table is empty.")
    for (name, outcomes), other in zip(sides.items(), (candidate, baseline), strict=True):
        alone = ~outcomes["pause_id"].isin(other["pause_id"])
        fix = "Evaluate both on the same calls."
        checks.refuse_rows(outcomes, alone, name, "coverage differs; only here", ["pause_id"], fix)
    baseline, candidate = (side.sort_values("pause_id", ignore_index=True) for side in sides.values())
    for column in ("label", "group", "duration"):
        if column in baseline and column in candidate:
            differs = baseline[column].to_numpy() != candidate[column].to_numpy()
            fix = "Evaluate both on the same annotation version."
            checks.refuse_rows(
                candidate, differs, "candidate", f"another {column}", ["pause_id", column], fix
            )
    return baseline, candidate
