"""What one policy does in each pause."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.corpus.tables import MIN_HOLD
from turnlab.endpointing.evidence import Evidence, gather
from turnlab.endpointing.policy import EPSILON, ByState, Policy, policies_in, states_of

#: A turn with no commit this long after its end is missed, and is charged this wait.
HORIZON = 10.0
#: Columns that may hold what a caller said. They stay out of outcomes and of stored tables.
TEXT_COLUMNS = ("text", "transcript", "words")


def evaluate(pauses: pd.DataFrame, scores: pd.DataFrame | None, policy: Policy | ByState) -> pd.DataFrame:
    """The pauses with what ``policy`` does in each.

    Adds ``score`` (the best in time), ``fire`` (seconds into the pause at which it would answer),
    ``cause`` (model or timeout), ``latency`` (ends only) and ``verdict``: cutoff or waited for a hold;
    answered, premature or missed for an end; and ambiguous.

    >>> pauses = pd.DataFrame({"pause_id": [1, 2], "group": "a", "duration": 0.9, "label": ["hold", "end"]})
    >>> evaluate(pauses, None, Policy(None, 0.5, 0.5))[["label", "fire", "verdict", "latency"]]
      label  fire   verdict  latency
    0  hold   0.5    cutoff      NaN
    1   end   0.5  answered      0.5
    """
    return outcomes_of(gather(pauses, scores), policy)


def fire_times(evidence: Evidence, policy: Policy) -> np.ndarray:
    return np.minimum(np.maximum(evidence.crossings(policy.threshold), policy.delay), policy.timeout)


def outcomes_by_state(policy: ByState, outcomes: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    """Each pause's row from the ``outcomes`` of the policy that serves its state."""
    tables = {each: outcomes(each) for each in policies_in(policy)}
    number = {each: position for position, each in enumerate(tables)}
    states = pd.Series(states_of(tables[policy.default], policy.column))
    serving = states.map({state: number[policy.policy_for(state)] for state in states.unique()}).to_numpy()
    joined = pd.concat([table[serving == number[each]] for each, table in tables.items()])
    joined.attrs = tables[policy.default].attrs
    return joined.iloc[np.argsort(np.argsort(serving, kind="stable"))]


def outcomes_of(evidence: Evidence, policy: Policy | ByState) -> pd.DataFrame:
    if isinstance(policy, ByState):
        return outcomes_by_state(policy, lambda each: outcomes_of(evidence, each))
    if not isinstance(policy, Policy):
        raise TurnlabError(f"Expected a turnlab.Policy(threshold, delay, timeout), not {policy!r}.")
    if policy.threshold is not None and not evidence.scored:
        raise TurnlabError(f"{policy!r} has a threshold, so it needs scores.")
    min_hold = evidence.pauses.attrs.get("min_hold", MIN_HOLD)
    if policy.delay < min_hold - EPSILON:
        raise TurnlabError(
            f"A delay of {policy.delay:g} s cannot be judged: silences under {min_hold:g} s are not "
            "recorded as pauses, so its cutoffs would be undercounted."
        )
    by_model = evidence.crossings(policy.threshold) <= policy.timeout + EPSILON
    pauses = evidence.pauses
    if evidence.scored:
        pauses = pauses.assign(score=np.where(np.isfinite(evidence.best), evidence.best, np.nan))
    return judge(pauses, fire_times(evidence, policy), np.where(by_model, "model", "timeout"))


def judge(pauses: pd.DataFrame, fire: np.ndarray, cause: np.ndarray) -> pd.DataFrame:
    """Verdicts from the times at which an engine answers. Every engine's outcomes are made here."""
    hold, end = ((pauses["label"] == label).to_numpy(dtype=bool) for label in ("hold", "end"))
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
