"""Policies in words that need no knowledge of a detector's scale."""

import math
from collections.abc import Mapping

import numpy as np

from turnlab._base.wording import listed
from turnlab.analysis.today import LOGGED_MODEL
from turnlab.core.families import Families
from turnlab.core.pause_model import fit
from turnlab.core.policies import Curve, Policy, reads_scores
from turnlab.core.states import PROMPT

VARIES = "answer after a wait that varies"
_AFTER_PROMPT = {
    "yes_no": "after a yes-or-no question",
    "dictation": "after asking for a number, a date or the like",
    "open": "after an open question",
    "none": "where no question is known",
}
_NAMES = {
    "tuned": "a model tuned on your calls",
    "smart-turn": "Smart Turn",
    LOGGED_MODEL: "your agent's own turn model",
}
_MOST_STATES = 4


def name_of(detector: str) -> str:
    """A detector as a sentence names it."""
    return _NAMES.get(detector, f'the "{detector}" detector')


def single(policy: Policy | Curve | None, detector: str, families: Families) -> str:
    """One policy for all pauses. A curve is described by its waits at typical scores of ends and holds."""
    if policy is None:
        return VARIES
    if policy.delay >= policy.timeout:
        return f"answer after {policy.timeout:.3g} s of silence"
    judges = f"if {name_of(detector)} judges that the caller has finished"
    if isinstance(policy, Policy):
        chance = chance_finished(policy, detector, families)
        sure = "" if math.isnan(chance) else f" (a chance above {min(chance, 0.99):.0%})"
        return f"answer after {policy.delay:.3g} s {judges}{sure}, otherwise after {policy.timeout:.3g} s"
    finished, unfinished = policy.wait_after(_typical_scores(detector, families)).round(2)
    if finished < unfinished < policy.timeout:
        otherwise = f"about {unfinished:g} s ({policy.timeout:.3g} s at most)"
    else:
        otherwise = f"up to {policy.timeout:.3g} s"
    return f"answer after about {finished:g} s {judges}, otherwise after {otherwise}"


def by_state(column: str, policies: Mapping[str, Policy | Curve | None], detector: str) -> str:
    """The waits of each state, or their range if they depend on a detector too.

    >>> by_state("prompt", {"yes_no": Policy(None, 0.4, 0.4), "open": Policy(None, 1, 1)}, "silence")
    'answer after 0.4 s of silence after a yes-or-no question, 1 s after an open question'
    """
    basis = "what the agent has just asked" if column == PROMPT else f"the {column}"
    fixed = {state: policy for state, policy in policies.items() if policy is not None}
    if len(fixed) < len(policies):
        return f"{VARIES} with {basis}"
    asks = any(map(reads_scores, fixed.values()))
    if asks or len(fixed) > _MOST_STATES:
        shortest = min(policy.delay for policy in fixed.values())
        longest = max(policy.timeout for policy in fixed.values())
        if asks:
            basis += f" and on how sure {name_of(detector)} is that the caller has finished"
        return f"answer after {shortest:.3g} to {longest:.3g} s, depending on {basis}"
    waits: list[str] = []
    for state, policy in sorted(fixed.items(), key=lambda item: item[1].timeout):
        when = _AFTER_PROMPT.get(state) if column == PROMPT else None
        unit = "s" if waits else "s of silence"
        waits.append(f"{policy.timeout:.3g} {unit} {when or f'if {column} is {state}'}")
    return f"answer after {listed(waits)}"


def chance_finished(policy: object, detector: str, families: Families) -> float:
    """The chance that a pause whose score is at the policy's threshold is an end. NaN if it has none."""
    counter = families.counter
    if not isinstance(policy, Policy) or policy.threshold is None or policy.delay >= policy.timeout:
        return math.nan
    if detector not in families.detectors or not (counter.hold.any() and counter.end.any()):
        return math.nan
    ranks = families.ranks(detector)
    (model,) = fit(ranks, counter.judged, None, None)
    return float(model.chance_of_end(ranks.of(np.nextafter(policy.threshold, np.inf))))


def _typical_scores(detector: str, families: Families) -> np.ndarray:
    """The median scores of an end and of a hold."""
    ranks, counter = families.ranks(detector), families.counter
    ends, holds = (ranks.score[ranks.known & own] for own in (counter.end, counter.hold))
    return np.array(
        [
            np.quantile(ends, 0.5, method="lower") if len(ends) else np.inf,
            np.quantile(holds, 0.5, method="lower") if len(holds) else -np.inf,
        ]
    )
