"""Calls whose sides look swapped, against the other calls of the folder.

No trait tells a caller from an agent everywhere, but one deployment is regular: its agent greets first,
say, and has no line noise. Each trait on which the other calls agree votes, with the odds of their agreement.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from turnlab.corpus.health import problems
from turnlab.corpus.health.evidence import Channel, Evidence
from turnlab.corpus.health.problems import WHOLE_CALL, Problem

TRAITS = ("speaks first", "speaks last", "talks more", "has the noisier line", "pauses more often")
#: The least share of the other calls that must agree for a trait to vote.
LEAST_AGREEMENT = 0.7
#: The log odds for a swap, from two traits or more, at which a call is flagged.
THRESHOLD = 2.5
#: Traits go together, so no one of them counts for more than this.
_LARGEST_WEIGHT = 3.0


def check(calls: Sequence[Evidence]) -> Iterator[Problem]:
    """``calls`` have two channels, with speech on both."""
    signs = np.array([_signs(*call.channels) for call in calls]).reshape(-1, len(TRAITS))
    callers, agents = (signs > 0).sum(axis=0), (signs < 0).sum(axis=0)
    for call, own in zip(calls, signs, strict=True):
        if call.sides_known:
            continue
        alike = np.where(own > 0, callers, agents) - 1
        unlike = np.where(own > 0, agents, callers)
        # With one call added to each side, a few calls give weak odds.
        odds = np.log((unlike + 1) / (np.maximum(alike, 0) + 1))
        votes = (own != 0) & (np.maximum(alike, unlike) >= LEAST_AGREEMENT * (len(calls) - 1))
        weights = np.clip(odds, -_LARGEST_WEIGHT, _LARGEST_WEIGHT) * votes
        if (weights > 0).sum() >= 2 and weights.sum() >= THRESHOLD:
            against = np.flatnonzero(weights > 0)
            reasons = ", ".join(f"the {'caller' if own[at] > 0 else 'agent'} {TRAITS[at]}" for at in against)
            finding = (
                f"Here {reasons}. Each is the other way round in at least {unlike[against].min()} of the "
                f"{len(calls) - 1} calls that it was compared with."
            )
            yield Problem(call.call_id, problems.SWAPPED, finding, WHOLE_CALL)


def _signs(caller: Channel, agent: Channel) -> list[int]:
    """For each trait, 1 if the caller has it, -1 if the agent has, and 0 if they are alike."""
    differences_and_margins = [
        (agent.speech[0, 0] - caller.speech[0, 0], 0.2),
        (caller.speech[-1, 1] - agent.speech[-1, 1], 0.2),
        (math.log(caller.talk / agent.talk), 0.15),
        (caller.floor() - agent.floor(), 8.0),
        (math.log(len(caller.speech) / caller.talk * agent.talk / len(agent.speech)), 0.25),
    ]
    return [int(np.sign(gap)) if abs(gap) > margin else 0 for gap, margin in differences_and_margins]
