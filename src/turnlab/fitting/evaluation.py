"""What a fitted model is worth, beside other detectors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis.tables import stack
from turnlab.core.folds import group_kfold, held_out, label_strata
from turnlab.core.frontier import fastest, policy_of
from turnlab.core.outcomes import evaluate
from turnlab.core.paired import compare
from turnlab.core.pauses import check_pauses, min_hold_of
from turnlab.core.policies import EPSILON, Policy
from turnlab.core.sweep import sweep
from turnlab.corpus.tables import OVERLAP_LABELS
from turnlab.detectors.named_scores import SILENCE
from turnlab.fitting.overlaps import HORIZON

_FOLDS = 5


def fastest_within(pauses: pd.DataFrame, scores: pd.DataFrame | None, max_cutoff: float) -> Policy:
    """A threshold can use up a budget exactly. To be as fair to silence alone, its timeout moves by 10 ms."""
    waits = np.arange(np.ceil(100 * min_hold_of(pauses) - 1e-6), 501) / 100
    result = sweep(pauses, delays=waits, timeouts=waits) if scores is None else sweep(pauses, scores)
    return policy_of(fastest(result.frontier(), max_cutoff))


def gains(
    pauses: pd.DataFrame,
    scores: Mapping[str, pd.DataFrame | None],
    *,
    max_cutoff: float = 0.05,
    baseline: str = SILENCE,
    confidence: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Each detector against ``baseline`` at one budget: ``compare``'s cutoffs and latency, by ``detector``.

    A pause is judged under the fastest policy within budget on the other four fifths of the groups, so
    that no detector gains from a lucky pick. The intervals are paired, and take those policies as given.

    Args:
        pauses: A corpus's pauses.
        scores: Each detector's scores by its name. Silence alone is always added.
        max_cutoff: The budget, as a share of the holds.
        baseline: The name that the others are compared with.
        confidence: The level of the intervals and verdicts.
        seed: The seed of the folds and of the bootstrap.

    Returns:
        Two rows of ``compare``'s table for each detector, with the detector as the candidate.

    Raises:
        NotEnoughData: With fewer than five groups.
        TurnlabError: If there is no detector, or none is named ``baseline``.
    """
    checks.require_share(max_cutoff, "max_cutoff")
    checks.require_count(seed, "seed", least=0)
    check_pauses(pauses)
    scores = {SILENCE: None, **scores}
    checks.require_choice(baseline, "baseline", scores)
    if len(scores) < 2:
        raise TurnlabError("There is nothing to compare: scores has no detector.")
    strict = pauses[pauses["label"] != "ambiguous"]
    group = pd.factorize(strict["group"], sort=True)[0]
    if (groups := len(np.unique(group))) < _FOLDS:
        raise NotEnoughData(
            f"Comparing takes {_FOLDS} groups or more, and there are {groups}.", groups, _FOLDS
        )
    strata = label_strata(group, (strict["label"] == "end").to_numpy(dtype=bool))
    fold = group_kfold(group, _FOLDS, seed, strata=strata)

    def outcomes_with(table: pd.DataFrame | None) -> pd.DataFrame:
        return held_out(
            fold,
            pick=lambda rows: fastest_within(strict[rows], table, max_cutoff),
            judge=lambda rows, policy: evaluate(strict[rows], table, policy),
        )

    outcomes = {name: outcomes_with(table) for name, table in scores.items()}
    base = outcomes.pop(baseline)
    paired = {name: compare(base, own, confidence=confidence, seed=seed) for name, own in outcomes.items()}
    table = stack(paired, "detector")
    return table[table["metric"].isin(["cutoff_rate", "latency_mean"])].reset_index(drop=True)


def flagged(overlaps: pd.DataFrame, scores: pd.DataFrame, *, threshold: float = 0.5) -> pd.DataFrame:
    """How many overlaps of each label a barge-in model's scores call an interruption, and how soon.

    Args:
        overlaps: A corpus's overlaps.
        scores: A barge-in model's ``Fit.scores``.
        threshold: A score above this flags an overlap.

    Returns:
        A row of counts for each label. For comparison, the last column counts the overlaps that a minimum
        duration of 0.5 s would let through.

    Raises:
        TurnlabError: If a table lacks a column, or the threshold is not between 0 and 1.
    """
    checks.require_share(threshold, "threshold")
    checks.require_columns(overlaps, "overlaps", ["overlap_id", "start", "end", "label"])
    checks.require_columns(scores, "scores", ["overlap_id", "time", "score"])
    crossed = overlaps["overlap_id"].map(
        scores[scores["score"] > threshold].groupby("overlap_id")["time"].min()
    )
    counts = pd.DataFrame(
        {
            "overlaps": 1,
            **{f"flagged within {time:g} s": crossed <= time + EPSILON for time in (0.5, 1, HORIZON)},
            "lasting 0.5 s": overlaps["end"] - overlaps["start"] >= 0.5 - EPSILON,
        }
    )
    table = counts.groupby(overlaps["label"]).sum()
    return table.loc[[label for label in OVERLAP_LABELS if label in table.index]].reset_index()
