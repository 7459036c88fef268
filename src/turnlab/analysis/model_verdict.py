"""Is a part worth having? The held-out judge's results, as a table."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.findings import menu as remarks
from turnlab.analysis.policies import families_of
from turnlab.analysis.rows import MAX_WAIT, Goal
from turnlab.core import bootstrap, paired
from turnlab.core.candidates import SILENCE
from turnlab.core.costs import CUTOFF_COST
from turnlab.core.families import Family
from turnlab.core.gains import FEWEST_CALLERS, Gain, held_out_cost
from turnlab.core.policies import EPSILON
from turnlab.core.pricing import CURVE
from turnlab.core.sweep import Sweep

TOO_FEW, NO_BETTER = "too few calls to tell", "no better"
#: A saving that is surely under this share of the cost is none, if so many turns could have shown more.
_NEGLIGIBLE, _TURNS_TO_RULE_OUT = 0.02, 500
_COLUMNS = [
    *("part", "against", "verdict", "used", "reason"),
    *("with_it", "without_it", "difference", "low", "high", "callers", "sentence"),
]


def model_verdicts(
    results: Mapping[str, Sweep],
    *,
    baseline: str = SILENCE,
    cutoff_cost: float = CUTOFF_COST,
    confidence: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Say for each detector whether it lowers the cost of a turn on callers that it was not tuned to.

    The cost is the mean wait plus ``cutoff_cost`` seconds for each cutoff. The menu decides by the same
    comparison whether to use a detector.

    Args:
        results: Sweeps of the same pauses, by detector.
        baseline: The detector that the others are compared with. "silence" is a plain timeout.
        cutoff_cost: The seconds of waiting that a cutoff is worth.
        confidence: The level of the interval, and so of the verdict.
        seed: The seed of the resampling.

    Returns:
        A row for each other detector. The ``verdict`` is "better", "worse", "no better" or "too few calls to
        tell". ``with_it`` and ``without_it`` are the costs in seconds, and their paired ``difference`` has an
        interval from ``low`` to ``high``. The ``sentence`` says the same in words.
    """
    bootstrap.Resampling(confidence, seed=seed)
    families = families_of(results, Goal.of(cutoff_cost=cutoff_cost), None, None)
    checks.require_choice(baseline, "baseline", [SILENCE, *families.detectors])
    base = held_out_cost(families, MAX_WAIT, Family() if baseline == SILENCE else Family(baseline, CURVE))
    against, ends = "silence alone" if baseline == SILENCE else baseline, families.counter.callers.timed
    gains = [
        Gain(name, against, held_out_cost(families, MAX_WAIT, Family(name, CURVE)), base, ends)
        for name in families.detectors
        if name != baseline
    ]
    return (
        gains_table(gains, confidence, seed)
        .drop(columns=["used", "reason"])
        .rename(columns={"part": "detector"})
    )


def gains_table(gains: Iterable[Gain], confidence: float, seed: int) -> pd.DataFrame:
    """A row for each part, with its verdict and the reason why it is used or not."""
    return pd.DataFrame([_record(gain, confidence, seed) for gain in gains], columns=_COLUMNS)


def _record(gain: Gain, confidence: float, seed: int) -> dict[str, Any]:
    change, callers, turns = gain.with_it - gain.without_it, len(gain.ends), gain.ends.sum()
    row = {"part": gain.part, "against": gain.against, "used": gain.used, "callers": callers}
    if callers < FEWEST_CALLERS:
        sentence = remarks.part_untested(gain.part, callers, FEWEST_CALLERS).text
        return row | {
            "verdict": TOO_FEW,
            "reason": f"it takes {FEWEST_CALLERS} callers to judge it",
            "sentence": sentence,
        }
    low, high = bootstrap.group_mean_interval(change, gain.ends, confidence, seed)
    before, difference = gain.without_it.sum() / turns, change.sum() / turns
    differing = int(np.count_nonzero(np.abs(change) > EPSILON))
    verdict = paired.verdict(low, high, groups=callers, differing=differing, confidence=confidence)
    if verdict not in paired.CLEAR:
        is_ruled_out = -low < _NEGLIGIBLE * before and turns >= _TURNS_TO_RULE_OUT
        verdict = NO_BETTER if is_ruled_out else TOO_FEW
    return row | {
        "verdict": verdict,
        "reason": _reason(gain, verdict, difference),
        "with_it": before + difference,
        "without_it": before,
        "difference": difference,
        "low": low,
        "high": high,
        "sentence": remarks.part_judged(
            gain.part, gain.against, verdict, difference, low, high, callers
        ).text,
    }


def _reason(gain: Gain, verdict: str, difference: float) -> str:
    if gain.used:
        return (
            "it saves time"
            if verdict == paired.BETTER
            else "it probably saves time, though that is not certain"
        )
    if gain.helps:
        return f"{gain.beaten_by} saves clearly more"
    return "its saving is too small or too uncertain" if difference < 0 else "it saves nothing"
