"""Outcomes: what one policy does in each pause. Every metric is computed from this table.

``fire`` is the moment at which the agent decides to answer, in seconds from the start of the pause::

    hold    caller =====            =====        fire < duration: "cutoff", and otherwise "waited"
    end     caller =====                         latency = fire - earliest
                        0   earliest   latest    "premature" before, "answered" between, "missed" after

A hold that is over exactly when the agent would answer is not cut off.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.pauses import holds_and_ends, min_hold_of
from turnlab.core.policies import (
    EPSILON,
    ByState,
    Curve,
    Policy,
    policies_in,
    reads_scores,
    require_seconds,
    states_of,
)
from turnlab.core.scored_pauses import ScoredPauses, join_scores

#: A turn with no commit this long after its end is missed, and is charged this wait.
HORIZON = 10.0
#: Columns that may hold what a caller said. They stay out of outcomes and of stored tables.
TEXT_COLUMNS = ("text", "transcript", "words")
#: Columns that no agent knows while the pause lasts.
HINDSIGHT_COLUMNS = (
    "label",
    "duration",
    "reason",
    "certainty",
    "situation",
    "bot_start",
    "earliest",
    "latest",
)

#: A policy of your own: seconds to wait, from a score and the pause's row.
WaitFunction: TypeAlias = Callable[[float, pd.Series], float]
AnyPolicy: TypeAlias = Policy | Curve | ByState | WaitFunction


def evaluate(pauses: pd.DataFrame, scores: pd.DataFrame | None, policy: AnyPolicy) -> pd.DataFrame:
    """The pauses with what ``policy`` does in each.

    ``policy`` is a ``Policy``, a ``Curve``, a ``ByState`` of those, or a function ``(score, pause)`` that
    returns the seconds to wait. The function is asked whenever the pause's best score rises, and with minus
    infinity if it has none, so in a scored pause it answers no sooner than the first score comes. ``pause``
    is the pause's row, without what only hindsight knows, such as the label.

    Adds ``score`` (the best in time), ``fire`` (seconds into the pause at which it would answer),
    ``cause`` (model or timeout), ``latency`` (ends only) and ``verdict``: cutoff or waited for a hold;
    answered, premature or missed for an end; and ambiguous.

    >>> pauses = pd.DataFrame({"pause_id": [1, 2], "group": "a", "duration": 0.9, "label": ["hold", "end"]})
    >>> evaluate(pauses, None, Policy(None, 0.5, 0.5))[["label", "fire", "verdict", "latency"]]
      label  fire   verdict  latency
    0  hold   0.5    cutoff      NaN
    1   end   0.5  answered      0.5
    """
    return outcomes_of(join_scores(pauses, scores), policy)


def fire_times(scored: ScoredPauses, policies: Sequence[Policy | Curve], rows: np.ndarray) -> np.ndarray:
    """When each policy answers in the pauses at ``rows``, which rise. It is shaped (rows, policies)."""
    position = np.full(len(scored.duration), -1)
    position[rows] = np.arange(len(rows))
    own = position[scored.record_pause] >= 0
    pause = position[scored.record_pause[own]]
    time, score = scored.record_time[own], scored.record_score[own]
    fire = np.empty((len(policies), len(rows)))
    for times, policy in zip(fire, policies, strict=True):
        times[:] = policy.timeout
        if reads_scores(policy):
            np.minimum.at(times, pause, np.maximum(time, policy.wait_after(score)))
    return fire.T


def outcomes_by_state(policy: ByState, outcomes: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    """Each pause's row from the ``outcomes`` of the policy that serves its state."""
    tables = {each: outcomes(each) for each in policies_in(policy)}
    number = {each: position for position, each in enumerate(tables)}
    states = pd.Series(states_of(tables[policy.default], policy.column))
    serving = states.map({state: number[policy.policy_for(state)] for state in states.unique()}).to_numpy()
    joined = pd.concat([table[serving == number[each]] for each, table in tables.items()])
    pause_of_row = np.argsort(serving, kind="stable")
    return joined.iloc[np.argsort(pause_of_row)]


def outcomes_of(scored: ScoredPauses, policy: AnyPolicy) -> pd.DataFrame:
    """``evaluate`` on tables that are already checked and joined."""
    if isinstance(policy, ByState):
        return outcomes_by_state(policy, lambda each: outcomes_of(scored, each))
    if isinstance(policy, Policy | Curve):
        if reads_scores(policy) and not scored.has_scores:
            kind = "is a curve" if isinstance(policy, Curve) else "has a threshold"
            raise TurnlabError(f"{policy!r:.80} {kind}, so it needs scores.")
        _require_judgeable(scored, policy.delay)
        fire = fire_times(scored, [policy], np.arange(len(scored.duration)))[:, 0]
        by_model = fire < policy.timeout - EPSILON
        if isinstance(policy, Policy):
            by_model = scored.crossings(policy.threshold) <= policy.timeout + EPSILON
    elif callable(policy):
        fire, by_model = _fire_times_of_function(scored, policy), np.isfinite(scored.best)
        _require_judgeable(scored, fire.min())
    else:
        raise TurnlabError(
            f"Expected a turnlab.Policy, a Curve, or a function of a score and a pause, not {policy!r:.80}."
        )
    pauses = scored.pauses
    if scored.has_scores:
        pauses = pauses.assign(score=np.where(np.isfinite(scored.best), scored.best, np.nan))
    return judge(pauses, fire, np.where(by_model, "model", "timeout"))


def _require_judgeable(scored: ScoredPauses, delay: float) -> None:
    min_hold = min_hold_of(scored.pauses)
    if delay < min_hold - EPSILON:
        raise TurnlabError(
            f"A delay of {delay:g} s cannot be judged: silences under {min_hold:g} s are not "
            "recorded as pauses, so its cutoffs would be undercounted."
        )


def _fire_times_of_function(scored: ScoredPauses, function: WaitFunction) -> np.ndarray:
    known = scored.pauses.drop(columns=list(HINDSIGHT_COLUMNS), errors="ignore")
    rows = [row for _, row in known.iterrows()]
    unscored = [(pause, 0.0, -np.inf) for pause in np.flatnonzero(~np.isfinite(scored.best))]
    records = zip(scored.record_pause, scored.record_time, scored.record_score, strict=True)
    fire = np.full(len(rows), HORIZON)
    for pause, time, score in [*unscored, *records]:
        if time < fire[pause]:
            wait = function(float(score), rows[pause])
            if not (checks.is_number(wait) or wait == np.inf):
                raise TurnlabError(
                    f"The policy must return seconds, and gave {wait!r:.80} for the score {score:g} in the "
                    f"pause {rows[pause]['pause_id']}."
                )
            if wait < np.inf:
                require_seconds(wait, "The wait that your function returned")
            fire[pause] = min(max(time, wait), HORIZON)
    return fire


def judge(pauses: pd.DataFrame, fire: np.ndarray, cause: np.ndarray) -> pd.DataFrame:
    """The outcomes table, given when the agent answers in each pause and why.

    ``evaluate``, a runtime's replay and a deployed agent's logs all end here.
    """
    hold, end = holds_and_ends(pauses)
    window = pauses.reindex(columns=["earliest", "latest"]).astype(float)
    latency = np.where(end, fire - window["earliest"].fillna(0.0).to_numpy(), np.nan)
    verdicts = {
        "cutoff": hold & (pauses["duration"].to_numpy(dtype=float) > fire + EPSILON),
        "waited": hold,
        "premature": latency < -EPSILON,
        "missed": end & (fire > window["latest"].to_numpy() + EPSILON),
        "answered": end,
    }
    if early := int(verdicts["premature"].sum()):
        message = f"{early} of {end.sum()} ends have a negative latency. Their verdict is 'premature'."
        warnings.warn(message, stacklevel=2)
    verdict = np.select(list(verdicts.values()), list(verdicts), "ambiguous")
    kept = pauses.drop(columns=list(TEXT_COLUMNS), errors="ignore")
    return kept.assign(fire=fire, cause=cause, verdict=verdict, latency=latency)
