"""How well scores tell ends from holds. These explain a frontier; they do not rank detectors."""

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core import bootstrap
from turnlab.core.scored_pauses import join_scores


def _first_scores(pauses: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Each strict pause's first score. Its best would favour ends, which are heard for longer."""
    scored = join_scores(pauses, scores)
    pause, first = np.unique(scored.record_pause, return_index=True)
    table = {
        "group": scored.group[pause],
        "end": scored.end[pause],
        "score": scored.record_score[first],
    }
    first_scores = pd.DataFrame(table)[(scored.hold | scored.end)[pause]]
    if first_scores["end"].nunique() < 2:
        raise TurnlabError("Diagnostics need scores for both holds and ends.")
    return first_scores


def auc_with_interval(
    is_end: np.ndarray, scores: np.ndarray, groups: pd.Series, resampling: bootstrap.Resampling
) -> dict[str, float]:
    """The ``auc``, which is how often an end outscores a hold, with ``auc_low`` and ``auc_high``."""
    _, block, draws = resampling.of_groups(groups)
    step = np.unique(scores, return_inverse=True)[1]

    def auc(weights: np.ndarray) -> float:
        ends, holds = (np.bincount(step, weights * kind) for kind in (is_end, ~is_end))
        return float(bootstrap.divide(ends @ (holds.cumsum() - holds / 2), ends.sum() * holds.sum()))

    replicates = np.array([auc(drawn[block]) for drawn in draws])
    low, high = bootstrap.percentiles(replicates, draws.shape[1], resampling.confidence)
    return {"auc": auc(np.ones(len(step))), "auc_low": low, "auc_high": high}


def discrimination(
    pauses: pd.DataFrame, scores: pd.DataFrame, *, confidence: float = 0.95, seed: int = 0
) -> pd.DataFrame:
    """AUC and average precision of each pause's first score, with ends as the positive class.

    Args:
        pauses: A corpus's pauses.
        scores: One detector's scores for them.
        confidence: The level of the AUC's interval, which resamples whole callers.
        seed: The seed of that bootstrap.

    Returns:
        One row: ``auc`` with ``auc_low`` and ``auc_high``, ``ap``, and how many holds and ends were scored
        and how many were not.

    Raises:
        TurnlabError: If no hold or no end has a score.
    """
    from sklearn import metrics

    first_scores = _first_scores(pauses, scores)
    is_end, score = first_scores["end"].to_numpy(), first_scores["score"].to_numpy()
    row = {
        **auc_with_interval(
            is_end, score, first_scores["group"], bootstrap.Resampling(confidence, seed=seed)
        ),
        "ap": metrics.average_precision_score(is_end, score),
        "scored_holds": (~first_scores["end"]).sum(),
        "scored_ends": first_scores["end"].sum(),
        "unscored": pauses["label"].isin(["hold", "end"]).sum() - len(first_scores),
    }
    return pd.DataFrame([row])


def calibration(pauses: pd.DataFrame, scores: pd.DataFrame, *, bins: int = 8, seed: int = 0) -> pd.DataFrame:
    """The share of ends among pauses with similar first scores, in bins of about equal size.

    Args:
        pauses: A corpus's pauses.
        scores: One detector's scores for them.
        bins: How many bins to make. Tied scores can leave fewer.
        seed: The seed of the group bootstrap.

    Returns:
        A row for each bin: its mean ``score``, its ``ends`` among ``n``, and that rate's 95% interval.

    Raises:
        TurnlabError: If no hold or no end has a score.
    """
    checks.require_count(bins, "bins", least=2)
    first_scores = _first_scores(pauses, scores)
    _, block, draws = bootstrap.Resampling(seed=seed).of_groups(first_scores["group"])
    step = np.floor((first_scores["score"].rank(method="min") - 1) * bins / len(first_scores))
    rows = []
    for _, part in first_scores.assign(block=block).groupby(step):
        ends, cases = (np.bincount(part["block"], w, draws.shape[1]) for w in (part["end"], None))
        interval = bootstrap.rate_interval(ends, cases, draws, 0.95)
        rows.append((part["score"].mean(), part["end"].sum(), len(part), part["end"].mean(), *interval))
    return pd.DataFrame(rows, columns=["score", "ends", "n", "end_rate", "low", "high"])
