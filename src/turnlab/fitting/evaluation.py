"""What a fitted model is worth, beside other detectors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.analysis import model_verdicts
from turnlab.core.pauses import min_hold_of
from turnlab.core.policies import EPSILON
from turnlab.core.sweep import sweep
from turnlab.corpus.tables import OVERLAP_LABELS
from turnlab.detectors.named_scores import SILENCE
from turnlab.fitting.overlaps import HORIZON


def gains(
    pauses: pd.DataFrame,
    scores: Mapping[str, pd.DataFrame | None],
    *,
    max_cutoff: float = 0.05,
    baseline: str = SILENCE,
    confidence: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Whether each detector beats ``baseline`` on held-out callers, and what both give at a cutoff budget.

    Args:
        pauses: A corpus's pauses.
        scores: Each detector's scores by its name. Silence alone is always added.
        max_cutoff: The budget, as a share of the holds. The verdict does not depend on it.
        baseline: The name that the others are compared with.
        confidence: The level of the intervals and verdicts.
        seed: The seed of the folds and of the bootstrap.

    Returns:
        The table of ``analysis.model_verdicts``, with the held-out ``cutoffs`` and ``latency_mean`` that
        ``Sweep.cross_validate`` finds at the budget. ``baseline_cutoffs`` and ``baseline_latency_mean`` are
        the baseline's, and ``holds`` and ``ends`` are the denominators.

    Raises:
        NotEnoughData: If under two callers have both holds and ends, or no policy is within the budget.
        TurnlabError: If there is no detector, or none is named ``baseline``.
    """
    tables = {name: table for name, table in scores.items() if table is not None}
    if not tables:
        raise TurnlabError("There is nothing to compare: scores has no detector.")
    # A threshold can use up a budget exactly. To be as fair to silence alone, its timeout moves by 10 ms.
    waits = np.arange(np.ceil(100 * min_hold_of(pauses) - 1e-6), 501) / 100
    sweeps = {SILENCE: sweep(pauses, delays=waits, timeouts=waits)}
    # The verdict's policies turn one score into a wait, so they get each pause's first.
    first = {name: table.sort_values("time").drop_duplicates("pause_id") for name, table in tables.items()}
    once = sweeps | {name: sweep(pauses, table) for name, table in first.items()}
    verdicts = model_verdicts(once, baseline=baseline, confidence=confidence, seed=seed)
    sweeps |= {name: sweep(pauses, table) for name, table in tables.items()}
    held_out = {name: one.cross_validate(max_cutoff, seed=seed).iloc[-1] for name, one in sweeps.items()}
    at_budget = pd.DataFrame(held_out).T[["cutoffs", "holds", "latency_mean", "ends"]].infer_objects()
    return verdicts.join(at_budget, on="detector").assign(
        baseline_cutoffs=at_budget["cutoffs"][baseline],
        baseline_latency_mean=at_budget["latency_mean"][baseline],
    )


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
