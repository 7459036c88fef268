"""The turn model's scores as a runtime gets them, and the thresholds worth trying on their scale."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from turnlab.core.outcomes import HORIZON
from turnlab.core.scored_pauses import join_scores
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Plan, Setting

#: A threshold leaves about one of these shares of the ends to the timeout.
_SHARES = np.array([0.0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])


def queries_of(plan: Plan) -> Hashable:
    """Settings with the same value ask the model at the same moments, and so share its answers."""
    return plan.vad, plan.asked, plan.adapter.asking if plan.adapter else None


def scores_of(calls: PreparedCalls, setting: Setting) -> pd.DataFrame:
    """The answers that ``setting`` gets, as a scores table. A time is when the answer arrives."""
    batch, plan, pauses = calls.batch, setting.plan(calls.batch), calls.corpus.pauses
    if plan.adapter:
        queries, answers = batch.answers(plan.vad, plan.adapter.asking)
        asked_at, score = queries.times[queries.due], answers[queries.due]
    else:
        inputs = batch.inputs(plan.vad, plan.asked)
        asked = inputs[np.isin(inputs["kind"], plan.asked)]
        asked_at, score = asked["time"], asked["score"]
    call = calls.clock.numbers(pauses)
    start = batch.origins[call] + calls.clock.replayed(
        call, pauses["start"].to_numpy(dtype=float), ending=True
    )
    order = np.argsort(start)
    pause = order[np.searchsorted(start[order], asked_at, "right") - 1]
    time = asked_at - start[pause]
    own = (time >= 0) & (time <= HORIZON)
    ids = pauses["pause_id"].to_numpy()
    found = pd.DataFrame(
        {"pause_id": ids[pause[own]], "time": time[own] + calls.model_lag, "score": score[own]}
    )
    # A pause in which the runtime never asked counts as an abstention.
    return pd.concat(
        [pd.DataFrame({"pause_id": ids, "time": 0.0, "score": -np.inf}), found], ignore_index=True
    )


def thresholds_of(pauses: pd.DataFrame, scores: pd.DataFrame) -> list[float]:
    """Thresholds from the ends' own scores, so that the holds, which decide the budget, have no say."""
    scored = join_scores(pauses, scores)
    is_scored = np.isfinite(scored.best)
    everything, ends = np.sort(scored.best[is_scored]), is_scored & scored.end
    if not ends.any():
        return []
    wanted = np.quantile(scored.best[ends], _SHARES, method="lower")
    return sorted({_just_below(score, everything) for score in wanted})


def _just_below(score: float, scores: np.ndarray) -> float:
    """A number of few digits that ``score`` is above, and hardly any lower one of the sorted ``scores``.

    >>> _just_below(0.0213, np.array([0.002, 0.007, 0.0213, 0.03]))
    0.01
    """
    lower = scores[scores < score]
    floor = lower[-min(1 + len(scores) // 100, len(lower))] if len(lower) else score - max(abs(score), 1e-6)
    for digits in range(1, 17):
        short = float(f"{(floor + score) / 2:.{digits}g}")
        if floor <= short < score:
            return short
    return float(floor)
