"""Files that lack some of their length, and two tracks that do not share a clock."""

import math
from collections.abc import Iterator

import numpy as np

from turnlab._base.wording import listed
from turnlab.audio.envelope import STEP
from turnlab.corpus.health import problems
from turnlab.corpus.health.evidence import Channel, Evidence
from turnlab.corpus.health.problems import WHOLE_CALL, Problem
from turnlab.corpus.labelling import CUT_OFF
from turnlab.corpus.utterances import LONGEST_WORDLESS

#: Lengths that differ by fewer seconds than this are the same. Codecs pad, and recorders flush unevenly.
TOLERANCE = 0.5
#: A lost stretch this long could be taken for a pause.
SHORTEST_GAP = 0.2
#: A party who starts this long before the other has finished did not wait for them.
EARLY = 0.15
#: Seconds: a silence that leaves room for an answer, and the shortest speech that takes the turn.
ROOM, SHORTEST_TURN = 1.0, 0.5
#: Shares of the changes of speaker, and a number of them that chance does not sway.
MOST, NEARLY_ALL, MANY = 0.6, 0.8, 10
#: Seconds: a usual reply that few agents are slower than, and the largest shift that is tried.
SLOW_REPLY, LONGEST_SHIFT = 1.8, 8.0
#: Seconds of speech at once: fewer than the first say nothing, and a lively moment can give the second.
LEAST_OVERLAP, LIVELY_OVERLAP = 2.5, 10.0
#: Shares of the quieter party's speech under the other's: some, more than people manage, nearly all.
SOME_OVERLAP, MUCH_OVERLAP, ALL_OVERLAP = 0.15, 0.5, 0.85


def check_files(evidence: Evidence) -> Iterator[Problem]:
    """Files that are shorter than they declare, or have holes."""
    files = {channel.track.path: channel for channel in reversed(evidence.channels)}
    for own in reversed(files.values()):
        name = f"The {own.party}'s file" if len(files) == 2 else "The file"
        if _is_cut_short(own):
            held, declared = own.extent.seconds, own.extent.declared
            finding = f"{name} holds {held:.1f} s of the {declared:.1f} s that it declares."
            # Whether a last reply cut the caller off cannot be told either.
            yield Problem(evidence.call_id, problems.CUT_SHORT, finding, ((own.end - CUT_OFF, math.inf),))
        offset = own.track.offset
        gaps = [
            (start + offset, end + offset) for start, end in own.extent.gaps if end - start >= SHORTEST_GAP
        ]
        if gaps:
            when = listed((f"from {start:.1f} s to {end:.1f} s" for start, end in gaps), 3)
            finding = f"{name} is damaged, and has no sound {when}."
            yield Problem(evidence.call_id, problems.AUDIO_MISSING, finding, tuple(gaps))


def _is_cut_short(own: Channel) -> bool:
    return own.extent.declared is not None and own.extent.declared - own.extent.seconds > TOLERANCE


def check_tracks(evidence: Evidence, *, speech_is_sound: bool) -> Iterator[Problem]:
    """Two tracks against each other. Their turns are compared only if both channels gave sound speech."""
    if len(evidence.channels) < 2:
        return
    shorter, longer = sorted(evidence.channels, key=lambda channel: channel.end)
    missing = longer.end - shorter.end
    unexplained = missing > TOLERANCE and not _is_cut_short(shorter)
    lengths = f"The {shorter.party}'s track ends {missing:.1f} s before the {longer.party}'s"
    # A label file for both parties puts them on one clock, whatever the audio does.
    comparable = speech_is_sound and (evidence.timed_by_audio or shorter.track.path != longer.track.path)

    if comparable and unexplained and _fits_better_later(shorter, longer, missing):
        finding = f"{lengths}, and their turns fit better if it started that much later."
        yield Problem(evidence.call_id, problems.OUT_OF_STEP, finding, WHOLE_CALL)
        return
    if comparable and (problem := _collisions(evidence)):
        yield problem
    speech_beyond = bool(len(longer.speech)) and longer.speech[-1, 1] > shorter.end + TOLERANCE
    if unexplained and (speech_beyond or not evidence.offsets_known):
        yield Problem(evidence.call_id, problems.LENGTHS_DIFFER, f"{lengths}.", ((shorter.end, math.inf),))


def _overlap(one: Channel, other: Channel, delay: float = 0.0) -> float:
    """The seconds for which both speak, if ``one`` is ``delay`` later."""
    if delay < 0:
        return _overlap(other, one, -delay)
    shift = round(delay / STEP)
    steps = math.ceil(max(one.end, other.end) / STEP) + shift
    return float((one.speaking(steps)[: steps - shift] & other.speaking(steps)[shift:]).sum() * STEP)


def _fits_better_later(shorter: Channel, longer: Channel, missing: float) -> bool:
    """Whether the shorter track lacks its beginning, and not its end."""
    now, later = _overlap(shorter, longer), _overlap(shorter, longer, missing)
    if now - later >= max(0.3, now / 3):
        return True
    # True interruptions come back with the shift, and can outweigh the collisions that it removes.
    leads = _handovers(longer, shorter)
    return len(leads) > 0 and bool(np.median(leads) > -EARLY) and later <= now + 1.0


def _collisions(evidence: Evidence) -> Problem | None:
    """Parties who hear each other take turns. On tracks that are out of step they collide."""
    caller, agent = evidence.channels
    both, least = _overlap(caller, agent), min(caller.talk, agent.talk)
    share = both / least if both >= LEAST_OVERLAP else 0.0
    if share >= ALL_OVERLAP and evidence.timed_by_audio:
        leaked, mixed = sorted(evidence.channels, key=lambda channel: channel.talk)
        if _follows(mixed, leaked):
            finding = (
                f"The {leaked.party} is heard on the {mixed.party}'s channel too, too loudly to tell apart."
            )
            return Problem(evidence.call_id, problems.BOTH_ON_ONE, finding, WHOLE_CALL)
    replies, answers = _handovers(caller, agent), _handovers(agent, caller)
    # Callers often break in and agents seldom do, so it takes more to suspect the agent's track of being
    # late: nearly every change of speaker, many of them, or replies that are as slow as it would make them.
    is_slow = len(replies) > 0 and -np.median(replies) >= SLOW_REPLY
    enough = (2, MOST) if is_slow or len(answers) >= MANY else (3, NEARLY_ALL)
    for first, second, leads, (fewest, often) in (
        (caller, agent, replies, (2, MOST)),
        (agent, caller, answers, enough),
    ):
        early = leads[leads > EARLY]
        if len(early) >= max(fewest, often * len(leads)) and _a_delay_helps(second, first, early.max()):
            finding = (
                f"The {second.party} starts before the {first.party} has finished at {len(early)} of "
                f"{len(leads)} changes of speaker, by a median of {np.median(early):.1f} s."
            )
            return Problem(evidence.call_id, problems.OUT_OF_STEP, finding, WHOLE_CALL)
    if share >= SOME_OVERLAP:
        delays = np.arange(-LONGEST_SHIFT, LONGEST_SHIFT, 0.25)
        shifted = [_overlap(agent, caller, delay) for delay in delays]
        best = delays[np.argmin(shifted)]
        # A smaller shift would also undo true interruptions.
        if abs(best) >= SLOW_REPLY and min(shifted) <= both / 2:
            finding = (
                f"Both speak at once for {both:.0f} s, and for only {min(shifted):.0f} s if the "
                f"{'agent' if best > 0 else 'caller'}'s track started {abs(best):.1f} s later."
            )
            return Problem(evidence.call_id, problems.OUT_OF_STEP, finding, WHOLE_CALL)
    if share >= MUCH_OVERLAP and both > LIVELY_OVERLAP:
        finding = f"Both speak at once for {both:.0f} s of the {least:.0f} s that the less talkative speaks."
        return Problem(evidence.call_id, problems.OUT_OF_STEP, finding, WHOLE_CALL)
    return None


def _a_delay_helps(early: Channel, other: Channel, lead: float) -> bool:
    """Lively people overlap too, but no shift of their tracks makes them overlap less."""
    delays = np.linspace(0, min(lead + 1, LONGEST_SHIFT), 17)
    now, *shifted = (_overlap(early, other, delay) for delay in delays)
    return min(shifted) <= 0.8 * now


def _follows(mixed: Channel, leaked: Channel) -> bool:
    """Whether one channel's loudness rises and falls with the other party's speech."""
    steps = min(len(mixed.envelope), len(leaked.envelope))
    during = leaked.speaking(steps)
    one, other = mixed.envelope[:steps][during], leaked.envelope[:steps][during]
    return bool(one.std() and other.std() and np.corrcoef(one, other)[0, 1] > 0.7)


def _handovers(first: Channel, second: Channel) -> np.ndarray:
    """At each change of speaker, how long before ``first`` stopped ``second`` began. Negative after a gap.

    A short sound under the other's speech is a backchannel. But if the other leaves room for an answer
    next to it, and none comes, it is that answer out of its place.
    """
    following = np.searchsorted(second.speech[:, 1], first.speech[:, 1] + EARLY)
    resumes = np.append(first.speech[1:, 0], math.inf)
    leads = []
    for (began, stop), resumed, index in zip(first.speech, resumes, following, strict=True):
        if resumed - stop <= ROOM:
            continue
        earlier = second.speech[index - 1] if index else None
        start, end = second.speech[index] if index < len(second.speech) else (math.inf, math.inf)
        if start >= resumed:
            if earlier is not None and earlier[0] > began and resumed < math.inf:
                leads.append(stop - earlier[0])
        elif start < began and stop - began <= LONGEST_WORDLESS:
            if earlier is not None and _is_unanswered(first, earlier[1], start):
                leads.append(stop - start)
        elif end - start > SHORTEST_TURN:
            leads.append(stop - start)
    return np.array(leads)


def _is_unanswered(party: Channel, start: float, end: float) -> bool:
    """Whether a silence of the other party leaves room for an answer, and ``party`` gives none."""
    return end - start > ROOM and not ((party.speech[:, 1] > start) & (party.speech[:, 0] < end)).any()
