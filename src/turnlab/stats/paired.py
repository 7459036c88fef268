"""``compare``: paired differences between two sets of outcomes on the same pauses."""

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.stats import bootstrap
from turnlab.stats.metrics import check_outcomes, metrics_of
from turnlab.stats.summary import By, check_options, keys_of, slices

COMPARED = ("cutoff_rate", "cutoff_turn_rate", "miss_rate", "latency_mean")
UNCLEAR = "no clear difference"
_COLUMNS = [
    *("metric", "baseline", "candidate", "difference", "low", "high", "verdict"),
    *("baseline_count", "candidate_count", "n", "groups"),
]


def compare(
    baseline: pd.DataFrame,
    candidate: pd.DataFrame,
    *,
    by: By = None,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> pd.DataFrame:
    """Candidate minus baseline for each metric, resampling the same groups on both sides.

    ``verdict`` is better, worse or no clear difference. The slices of ``by`` are the baseline's.
    Outcomes that do not cover the same pauses with the same labels are refused.
    """
    check_options(confidence, resamples, seed)
    baseline, candidate = _aligned(baseline, candidate)
    rows = []
    for keys, part in slices(baseline, by, reserved=_COLUMNS):
        group, block, draws = bootstrap.resampled(part["group"], resamples, seed)
        before, after = metrics_of(part), metrics_of(candidate.loc[part.index])
        for name in COMPARED:
            (old, count), (new, other) = (m[name].by_block(block, draws.shape[1]) for m in (before, after))
            if not (n := count.sum()) or not np.array_equal(count, other):
                continue
            low, high = bootstrap.mean_interval(new - old, count, draws, confidence)
            # With k groups that differ, all in one direction, chance alone does that 2 in 2**k times.
            telling = 2.0 ** (1 - np.count_nonzero(np.abs(new - old) > 1e-9)) <= 1 - confidence
            verdict = "better" if telling and high < 0 else "worse" if telling and low > 0 else UNCLEAR
            counts = (old.sum(), new.sum()) if before[name].is_rate else (None, None)
            estimates = (old.sum() / n, new.sum() / n, (new - old).sum() / n, low, high)
            groups = len(np.unique(group[before[name].count]))
            rows.append((*keys.values(), name, *estimates, verdict, *counts, int(n), groups))
    table = pd.DataFrame(rows, columns=[*keys_of(by), *_COLUMNS])
    return table.astype({"baseline_count": "Int64", "candidate_count": "Int64"})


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
