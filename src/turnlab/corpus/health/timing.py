"""Files that lack some of their length, and two tracks that do not share a clock."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from turnlab._base.wording import listed
from turnlab.audio.envelope import STEP
from turnlab.corpus.health import problems
from turnlab.corpus.health.call_audio import CallAudio, Channel
from turnlab.corpus.health.channels import FAINT, FULL_VOICE
from turnlab.corpus.health.problems import WHOLE_CALL, Problem
from turnlab.corpus.utterances import LONGEST_WORDLESS
from turnlab.live.timing import CUT_OFF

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
SLOW_REPLY, LONGEST_SHIFT = 1.8, 6.0
#: Seconds: a pause that a bot may take for an end, how much later its reply to that starts at most, and a
#: silence after which a reply may come at any time.
TEMPTING_PAUSE, USUAL_REPLY, LONG_SILENCE = 0.5, 2.0, 2.5
#: Seconds of speech at once: fewer than the first say nothing, and a lively moment can give the second.
LEAST_OVERLAP, LIVELY_OVERLAP = 2.5, 10.0
#: Shares of the quieter party's speech under the other's: some, more than people manage, nearly all.
SOME_OVERLAP, MUCH_OVERLAP, ALL_OVERLAP = 0.15, 0.5, 0.85
#: So many changes of speaker in a row, up to the call's end, show that a track slipped before them.
SLIPPED = 5


def check_files(audio: CallAudio) -> Iterator[Problem]:
    """Files that are shorter than they declare, or have holes."""
    files = {channel.track.path: channel for channel in reversed(audio.channels)}
    for own in reversed(files.values()):
        name = f"The {own.party}'s file" if len(files) == 2 else "The file"
        if _is_cut_short(own):
            held, declared = own.extent.seconds, own.extent.declared
            finding = f"{name} holds {held:.1f} s of the {declared:.1f} s that it declares."
            # Whether a last reply cut the caller off cannot be told either.
            yield Problem(audio.call_id, problems.CUT_SHORT, finding, ((own.end - CUT_OFF, math.inf),))
        offset = own.track.offset
        gaps = [
            (start + offset, end + offset) for start, end in own.extent.gaps if end - start >= SHORTEST_GAP
        ]
        if gaps:
            when = listed((f"from {start:.1f} s to {end:.1f} s" for start, end in gaps), 3)
            finding = f"{name} is damaged, and has no sound {when}."
            yield Problem(audio.call_id, problems.AUDIO_MISSING, finding, tuple(gaps))


def _is_cut_short(own: Channel) -> bool:
    return own.extent.declared is not None and own.extent.declared - own.extent.seconds > TOLERANCE


def check_tracks(audio: CallAudio, *, speech_is_sound: bool) -> Iterator[Problem]:
    """Two tracks against each other. Their turns are compared only if both channels gave sound speech."""
    if len(audio.channels) < 2:
        return
    shorter, longer = sorted(audio.channels, key=lambda channel: channel.end)
    missing = longer.end - shorter.end
    unexplained = missing > TOLERANCE and not _is_cut_short(shorter)
    lengths = f"The {shorter.party}'s track ends {missing:.1f} s before the {longer.party}'s"
    # A label file for both parties puts them on one clock, whatever the audio does.
    comparable = speech_is_sound and (audio.timed_by_audio or shorter.track.path != longer.track.path)

    if comparable and unexplained and _fits_better_later(shorter, longer, missing):
        finding = f"{lengths}, and their turns fit better if it started that much later, or lost that time."
        yield Problem(audio.call_id, problems.OUT_OF_STEP, finding, WHOLE_CALL)
        return
    if comparable and (problem := _collisions(audio)):
        yield problem
    speech_beyond = bool(len(longer.speech)) and longer.speech[-1, 1] > shorter.end + TOLERANCE
    if unexplained and (speech_beyond or not audio.offsets_known):
        yield _unequal_lengths(audio, shorter, longer, lengths)


def _unequal_lengths(audio: CallAudio, shorter: Channel, longer: Channel, lengths: str) -> Problem:
    """What both tracks cover is judged only if the parties take turns in it, so that just the end is lost."""
    steps = math.ceil(shorter.end / STEP)
    least = min(own.speaking(steps).sum() for own in (shorter, longer)) * STEP
    both = _overlap(shorter, longer)
    if both > TOLERANCE and both >= SOME_OVERLAP * least:
        finding = (
            f"{lengths}, and until then both speak at once for {both:.1f} s, so they cannot be lined up."
        )
        return Problem(audio.call_id, problems.LENGTHS_DIFFER, finding, WHOLE_CALL)
    return Problem(audio.call_id, problems.LENGTHS_DIFFER, f"{lengths}.", ((shorter.end, math.inf),))


def _both_speak(one: Channel, other: Channel, delay: float, steps: int) -> np.ndarray:
    """For each of ``one``'s first ``steps``: whether both speak, if it is ``delay`` later."""
    shift = round(delay / STEP)
    return one.speaking(steps) & other.speaking(steps + shift)[shift:]


def _overlap(one: Channel, other: Channel, delay: float = 0.0, since: float = 0.0) -> float:
    """The seconds for which both speak from ``since`` on, if ``one`` is ``delay`` later."""
    if delay < 0:
        return _overlap(other, one, -delay, since)
    both = _both_speak(one, other, delay, math.ceil(one.end / STEP))
    return float(both[round(since / STEP) :].sum() * STEP)


def _fits_better_later(shorter: Channel, longer: Channel, missing: float) -> bool:
    """Whether the shorter track lacks its beginning or a part of its middle, and not its end."""
    now, later = _overlap(shorter, longer), _overlap(shorter, longer, missing)
    steps = math.ceil(shorter.end / STEP)
    undone = _both_speak(shorter, longer, 0, steps).astype(int) - _both_speak(shorter, longer, missing, steps)
    # For each step: the overlap that goes if the time was lost there.
    saved = np.cumsum(undone[::-1])[::-1] * STEP
    if saved[0] >= max(0.3, now / 3) or saved.max() >= max(LEAST_OVERLAP, now / 2):
        return True
    # True interruptions come back with the shift, and can outweigh the collisions that it removes.
    _, leads = _handovers(longer, shorter)
    return len(leads) > 0 and bool(np.median(leads) > -EARLY) and later <= now + 1.0


def _collisions(audio: CallAudio) -> Problem | None:
    """Parties who hear each other take turns. On tracks that are out of step they collide."""
    caller, agent = audio.channels
    both, least = _overlap(caller, agent), min(caller.talk, agent.talk)
    share = both / least if both >= LEAST_OVERLAP else 0.0
    if share >= ALL_OVERLAP and audio.timed_by_audio:
        leaked, mixed = sorted(audio.channels, key=lambda channel: channel.talk)
        if _follows(mixed, leaked):
            finding = (
                f"The {leaked.party} is heard on the {mixed.party}'s channel too, too loudly to tell apart."
            )
            return Problem(audio.call_id, problems.BOTH_ON_ONE, finding, WHOLE_CALL)
    # Where nearly every reply collides, it is enough that one of them is no late reply.
    collides = _handovers(caller, agent)[1] > EARLY
    fewest = 1 if collides.sum() >= max(2, NEARLY_ALL * len(collides)) else 2
    agent = _without_late_replies(agent, caller)
    both = _overlap(caller, agent)
    share = both / least if both >= LEAST_OVERLAP else 0.0
    # Callers often break in and agents seldom do, so it takes more to suspect the agent's track of being
    # late: nearly every change of speaker, and a third one unless its replies are as slow as that makes them.
    _, replies = _handovers(caller, agent)
    is_slow = len(replies) > 0 and -np.median(replies) >= SLOW_REPLY
    if problem := _starts_early(audio, caller, agent, fewest, MOST):
        return problem
    if problem := _starts_early(audio, agent, caller, 2 if is_slow else 3, NEARLY_ALL):
        return problem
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
            return Problem(audio.call_id, problems.OUT_OF_STEP, finding, WHOLE_CALL)
    if share >= MUCH_OVERLAP and both > LIVELY_OVERLAP:
        finding = f"Both speak at once for {both:.0f} s of the {least:.0f} s that the less talkative speaks."
        return Problem(audio.call_id, problems.OUT_OF_STEP, finding, WHOLE_CALL)
    return None


def _starts_early(
    audio: CallAudio, first: Channel, second: Channel, fewest: int, often: float
) -> Problem | None:
    """Whether ``second`` keeps starting before ``first`` has finished: all along, or from some time on."""
    times, leads = _handovers(first, second)
    in_time = np.flatnonzero(leads <= EARLY)
    last_run = in_time[-1] + 1 if len(in_time) else 0
    if (leads > EARLY).sum() >= max(fewest, (MOST if len(leads) >= MANY else often) * len(leads)):
        since = 0.0
    elif len(leads) - last_run >= SLIPPED:
        since, leads = times[last_run - 1], leads[last_run:]
    else:
        return None
    early = leads[leads > EARLY]
    # Lively people overlap too, but no shift of their tracks makes them overlap less.
    delays = np.linspace(0, min(early.max() + 1, LONGEST_SHIFT), 17)
    now, *shifted = (_overlap(second, first, delay, since) for delay in delays)
    if min(shifted) > 0.8 * now:
        return None
    after = f" after {since:.0f} s" if since else ""
    finding = (
        f"The {second.party} starts before the {first.party} has finished at {len(early)} of {len(leads)} "
        f"changes of speaker{after}, by a median of {np.median(early):.1f} s."
    )
    return Problem(audio.call_id, problems.OUT_OF_STEP, finding, ((since, math.inf),))


def _follows(mixed: Channel, leaked: Channel) -> bool:
    """Whether one channel's loudness rises and falls with the other party's speech."""
    steps = min(len(mixed.envelope), len(leaked.envelope))
    during = leaked.speaking(steps)
    one, other = mixed.envelope[:steps][during], leaked.envelope[:steps][during]
    return bool(one.std() and other.std() and np.corrcoef(one, other)[0, 1] > 0.7)


def _handovers(first: Channel, second: Channel) -> tuple[np.ndarray, np.ndarray]:
    """When ``first`` stopped at each change of speaker, and how long before that ``second`` began.

    The lead is negative after a gap. A short sound under the other's speech is a backchannel. But if the
    other leaves room for an answer next to it, and none comes, it is that answer out of its place.
    """
    following = np.searchsorted(second.speech[:, 1], first.speech[:, 1] + EARLY)
    resumes = np.append(first.speech[:, 0], math.inf)[1:]
    found = []
    for (began, stop), resumed, index in zip(first.speech, resumes, following, strict=True):
        if resumed - stop <= ROOM:
            continue
        earlier = second.speech[index - 1] if index else None
        start, end = second.speech[index] if index < len(second.speech) else (math.inf, math.inf)
        if start >= resumed:
            if earlier is None or earlier[0] <= began or resumed == math.inf:
                continue
            start = earlier[0]
        elif start < began and stop - began <= LONGEST_WORDLESS:
            if earlier is None or not _is_unanswered(first, earlier[1], start):
                continue
        elif end - start <= SHORTEST_TURN:
            continue
        if start >= stop or not _gave_way(first, stop):
            found.append((stop, stop - start))
    times, leads = np.array(found).reshape(-1, 2).T
    return times, leads


def _without_late_replies(agent: Channel, caller: Channel) -> Channel:
    """The agent, less the turns that meet the caller's speech for a reason that is no fault of the recording.

    It may be answering a pause that the caller has since ended, which a slow bot often does. And at the
    start of a call both may greet at once.
    """
    kept, is_late, last_end = [], False, -math.inf
    for start, end in agent.speech:
        met = int(np.searchsorted(caller.speech[:, 1], start))
        if start - last_end > ROOM:
            resumed = caller.speech[met, 0] if met < len(caller.speech) else math.inf
            paused = caller.speech[met - 1, 1] if met else 0.0
            silence = min(start, resumed) - paused
            if resumed > start + CUT_OFF or last_end > paused:
                is_late = False
            elif met == 0:
                is_late = start <= ROOM
            else:
                is_late = silence >= LONG_SILENCE or (
                    silence >= TEMPTING_PAUSE and start - paused <= USUAL_REPLY
                )
        kept.append(not is_late)
        last_end = end
    return dataclasses.replace(agent, speech=agent.speech[kept])


def _gave_way(own: Channel, stop: float) -> bool:
    """Whether an agent broke off in full voice, as it does for a caller whom it really heard."""
    before, after = own.levels(stop - 3 * STEP, stop), own.levels(stop + STEP, stop + 3 * STEP)
    if own.party != "agent" or not len(before) or not len(after):
        return False
    return bool(before.max() > np.percentile(own.envelope, 99) - FULL_VOICE and after.max() < FAINT)


def _is_unanswered(party: Channel, start: float, end: float) -> bool:
    """Whether a silence of the other party leaves room for an answer, and ``party`` gives none."""
    return end - start > ROOM and not ((party.speech[:, 1] > start) & (party.speech[:, 0] < end)).any()
