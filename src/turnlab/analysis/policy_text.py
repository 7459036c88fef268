"""Policies in words that need no knowledge of a detector's scale."""

import math
from collections.abc import Mapping

import numpy as np

from turnlab._base.wording import listed
from turnlab.core.policies import Curve, Policy, reads_scores
from turnlab.core.states import PROMPT

VARIES = "answer after a wait that varies"
_AFTER_PROMPT = {
    "yes_no": "after a yes-or-no question",
    "dictation": "after asking for a number, a date or the like",
    "open": "after an open question",
    "none": "where the agent's words are unknown",
}
_MOST_STATES = 4


def curve(policy: Curve, detector: str, typical_scores: tuple[float, float]) -> str:
    """``typical_scores`` are those of an end and of a hold.

    >>> curve(Curve([(0, 2), (1, 0.4)]), "phrase", (1.0, 0.5))
    'answer after about 0.4 s if the caller sounds finished to phrase, about 1.2 s if not, and 2 s at most'
    """
    finished, unfinished = policy.wait_after(np.array(typical_scores)).round(1)
    said = f"answer after about {finished:g} s if the caller sounds finished to {_name(detector)}"
    if finished < unfinished < policy.timeout:
        return f"{said}, about {unfinished:g} s if not, and {policy.timeout:g} s at most"
    return f"{said}, and after up to {policy.timeout:g} s if not"


def single(policy: Policy | Curve | None, detector: str, chance_finished: float = math.nan) -> str:
    """``chance_finished`` is that of a pause whose score is at the threshold.

    >>> single(Policy(0.9, 0.3, 2), "phrase", 0.7)
    'answer after 0.3 s if phrase puts the chance that the caller has finished above 70%, otherwise after 2 s'
    """
    if policy is None:
        return VARIES
    if math.isnan(chance_finished):
        return str(policy)
    return (
        f"answer after {policy.delay:.3g} s if {_name(detector)} puts the chance that the caller has "
        f"finished above {min(chance_finished, 0.99):.0%}, otherwise after {policy.timeout:.3g} s"
    )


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
            basis += f" and how finished the caller sounds to {_name(detector)}"
        return f"answer after {shortest:.3g} to {longest:.3g} s, by {basis}"
    waits: list[str] = []
    for state, policy in sorted(fixed.items(), key=lambda item: item[1].timeout):
        when = _AFTER_PROMPT.get(state) if column == PROMPT else None
        unit = "s" if waits else "s of silence"
        waits.append(f"{policy.timeout:.3g} {unit} {when or f'if {column} is {state}'}")
    return f"answer after {listed(waits)}"


def _name(detector: str) -> str:
    return "the tuned model" if detector == "tuned" else detector
