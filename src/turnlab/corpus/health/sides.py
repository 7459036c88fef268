"""Which side is the bot: in a folder as a whole, and in each call against the others.

No trait tells a caller from an agent everywhere, but one deployment is regular: its agent greets first,
say, and has no line noise. Each trait on which the other calls agree votes, with the odds of their agreement.
Any caller may speak first or talk a lot, so a call is flagged only if its line noise is misplaced too.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.corpus.health import problems
from turnlab.corpus.health.call_audio import CallAudio, Channel
from turnlab.corpus.health.problems import WHOLE_CALL, Problem
from turnlab.corpus.line_noise import side_of_bot

TRAITS = ("speaks first", "speaks last", "talks more", "has the noisier line", "pauses more often")
#: The least share of the other calls that must agree for a trait to vote.
LEAST_AGREEMENT = 0.7
#: The log odds for a swap, from two traits or more, at which a call is flagged.
THRESHOLD = 2.5
#: Traits go together, so no one of them counts for more than this.
_LARGEST_WEIGHT = 3.0
_NOISE = TRAITS.index("has the noisier line")
#: Seconds. A bot needs its wait and then the time to make a reply, so it hardly ever starts sooner.
TOO_SOON = 0.5
#: A bot that starts just after speech as short as this may be answering the pause before it.
_SHORTEST_TURN = 1.0


def refuse_all_swapped(calls: Sequence[CallAudio], source: Path) -> None:
    """Stop if the calls whose sides were assumed show that the bot is on the caller's side."""
    assumed = [call.channels for call in calls if len(call.channels) == 2 and not call.sides_known]
    pairs = [(caller, agent) for caller, agent in assumed if caller.talk and agent.talk]
    if not pairs:
        return
    agents = np.concatenate([_reply_gaps(caller, agent) for caller, agent in pairs]) < TOO_SOON
    callers = np.concatenate([_reply_gaps(agent, caller) for caller, agent in pairs]) < TOO_SOON
    agents_share, callers_share = (soon.sum() / max(len(soon), 1) for soon in (agents, callers))
    counts = [[soon.sum(), (~soon).sum()] for soon in (agents, callers)]
    bots = [side_of_bot([own.envelope for own in pair]) for pair in pairs]
    noisy = bots.count(0)

    signs = []
    if agents_share > 3 * callers_share and _is_beyond_chance(counts):
        signs.append(
            f"The side taken for the agent starts within {TOO_SOON} s, sooner than a bot can answer, in "
            f"{agents.sum():,} of {len(agents):,} replies, and the other in {callers.sum():,} of "
            f"{len(callers):,}."
        )
    if noisy >= LEAST_AGREEMENT * len(pairs) and agents_share >= callers_share:
        signs.append(
            f"In {noisy:,} of {counted(len(pairs), 'call')} the side taken for the agent has a line's noise, "
            "and the other has the digital silence of a synthetic voice."
        )
    if signs:
        in_stereo = pairs[0][0].track.path == pairs[0][1].track.path
        fix = "to right, as with -p caller right" if in_stereo else "to the word in the other file's name"
        stay = "left" if in_stereo else "the word in their own"
        if bots.count(1) >= LEAST_AGREEMENT * len(pairs):
            raise TurnlabError(
                f"{source}: the agent's track seems to run ahead of the caller's. {signs[0]} The sides look "
                f"right, as the caller has the line's noise in {bots.count(1):,} of "
                f"{counted(len(pairs), 'call')}. Give the seconds as agent_offset in a calls table. If the "
                f"agent really is that quick, set caller to {stay}."
            )
        raise TurnlabError(
            f"{source}: the bot seems to be on the side that was taken for the caller. {' '.join(signs)} "
            f"Set caller {fix}. If the caller was taken rightly, set it to {stay}."
        )


def _is_beyond_chance(counts: list[list[int]]) -> bool:
    from scipy import stats  # It takes a second to import, and most folders never get here.

    return bool(stats.fisher_exact(counts, alternative="greater").pvalue < 0.01)


def _reply_gaps(first: Channel, second: Channel) -> np.ndarray:
    """The silences after which ``second`` takes over from ``first``, each with more than a short sound."""
    following = np.searchsorted(second.speech[:, 1], first.speech[:, 1])
    resumes = np.append(first.speech[1:, 0], math.inf)
    gaps = []
    for (began, stop), resumed, index in zip(first.speech, resumes, following, strict=True):
        if index < len(second.speech) and stop - began >= _SHORTEST_TURN:
            start, end = second.speech[index]
            if stop <= start and end <= resumed and resumed - start > 2 * _SHORTEST_TURN:
                gaps.append(start - stop)
    return np.array(gaps)


def check(calls: Sequence[CallAudio]) -> Iterator[Problem]:
    """``calls`` have two channels, with speech on both."""
    signs = np.array([_signs(*call.channels) for call in calls]).reshape(-1, len(TRAITS))
    # A call whose caller sounds like a bot has no vote, or many swapped calls would vouch for each other.
    voters = np.array([side_of_bot([own.envelope for own in call.channels]) != 0 for call in calls], bool)
    callers, agents = (signs[voters] > 0).sum(axis=0), (signs[voters] < 0).sum(axis=0)
    for call, own, is_voter in zip(calls, signs, voters, strict=True):
        if call.sides_known:
            continue
        others = voters.sum() - is_voter
        alike = np.where(own > 0, callers, agents) - is_voter
        unlike = np.where(own > 0, agents, callers)
        # With one call added to each side, a few calls give weak odds.
        odds = np.log((unlike + 1) / (np.maximum(alike, 0) + 1))
        votes = (own != 0) & (np.maximum(alike, unlike) >= LEAST_AGREEMENT * others)
        weights = np.clip(odds, -_LARGEST_WEIGHT, _LARGEST_WEIGHT) * votes
        if weights[_NOISE] > 0 and (weights > 0).sum() >= 2 and weights.sum() >= THRESHOLD:
            against = np.flatnonzero(weights > 0)
            reasons = ", ".join(f"the {'caller' if own[at] > 0 else 'agent'} {TRAITS[at]}" for at in against)
            finding = (
                f"Here {reasons}. Each is the other way round in at least {unlike[against].min()} of the "
                f"{others} calls that it was compared with."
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
