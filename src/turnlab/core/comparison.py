"""``compare``: paired on the same pauses, and unpaired on different calls."""

import pandas as pd

from turnlab.core import unpaired
from turnlab.core.bootstrap import Resampling
from turnlab.core.paired import compare as compare_paired
from turnlab.core.slices import By


def compare(
    baseline: pd.DataFrame,
    candidate: pd.DataFrame,
    *,
    by: By = None,
    paired: bool | None = None,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> pd.DataFrame:
    """Candidate minus baseline for each metric, resampling whole callers. docs/comparing.md has the method.

    Args:
        baseline: Outcomes, from ``evaluate``, a replay or a deployed agent's logs.
        candidate: Outcomes of the same pauses under another setting, or of other calls.
        by: A column or several, to compare each slice apart.
        paired: Whether both sides have the same pauses. By default they do if they share a ``pause_id``.
        confidence: The level of the intervals and of the verdicts.
        resamples: How many bootstrap replicates to draw.
        seed: The seed of those draws.

    Returns:
        A row for each metric, with both sides, their ``difference``, its interval from ``low`` to ``high``,
        the counts, and a ``verdict``. That is "better" or "worse", "too few calls to test" where so few
        callers could not rule out chance, or "no clear difference" where the interval includes zero.
        Paired cutoff rates are those of ``summarize``. Unpaired ones count the holds that both recorded
        bots could see, and ``more_calls`` is how many more calls on each side would show a true change of
        ``for_change``, four times in five.

    Raises:
        TurnlabError: If paired sides do not cover the same pauses with the same labels.
    """
    if paired is None:
        has_ids = "pause_id" in baseline and "pause_id" in candidate
        paired = not has_ids or bool(baseline["pause_id"].isin(candidate["pause_id"]).any())
    method = compare_paired if paired else unpaired.compare
    return method(baseline, candidate, Resampling(confidence, resamples, seed), by=by)
