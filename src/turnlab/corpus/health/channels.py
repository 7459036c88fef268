"""Channels that are silent throughout, are never quiet, or die part-way."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from turnlab._base.wording import listed
from turnlab.audio.envelope import STEP
from turnlab.corpus.health import problems
from turnlab.corpus.health.call_audio import CallAudio, Channel
from turnlab.corpus.health.problems import WHOLE_CALL, Problem, Span

#: In dB below full scale: no line that is open is this quiet, and no speech stays under the second level.
DEAD, FAINT = -85.0, -55.0
#: A channel is quiet when it stays this many dB under its loud sounds for this many seconds.
QUIET_BY, QUIET_FOR = 18.0, 0.4
#: It must be so for this share of a call that lasts long enough to tell.
LEAST_QUIET, LONG_ENOUGH = 0.02, 10.0
#: Speech that stands out by fewer dB than this cannot be timed.
DROWNED = 15.0
#: A line's noise that drops by this many dB was switched off.
FALL = 15.0
#: Speech fades by more than this many dB before it ends.
FULL_VOICE = 10.0
#: A silence of this many seconds between two utterances leaves room for a reply.
SHORT_WAIT, WAIT = 1.5, 2.0
#: Seconds of speech.
MORE_THAN_A_FAREWELL = 4.0


def check(audio: CallAudio) -> Iterator[Problem]:
    """The problems of each channel by itself."""
    for own in audio.channels:
        other = next((channel for channel in audio.channels if channel is not own), None)
        if other is None:
            if _is_faint(own):
                yield Problem(audio.call_id, problems.SILENT_CHANNEL, "The recording is silent.", WHOLE_CALL)
        elif problem := _never_quiet(audio, own) or _silent(audio, own) or _dies(audio, own, other):
            yield problem


def _unjudged(audio: CallAudio, own: Channel, stretches: tuple[Span, ...]) -> tuple[Span, ...]:
    """Label files still say what the agent did, but a detector must hear the caller."""
    return stretches if audio.timed_by_audio or own.party == "caller" else ()


def _is_faint(own: Channel) -> bool:
    levels = own.levels(0, math.inf)
    return not len(levels) or levels.max() < min(FAINT, max(np.median(levels) + 10, DEAD))


def _silent(audio: CallAudio, own: Channel) -> Problem | None:
    silent = not len(own.speech) if audio.timed_by_audio else _is_faint(own)
    if not silent:
        return None
    finding = f"The {own.party}'s channel holds no speech."
    return Problem(audio.call_id, problems.SILENT_CHANNEL, finding, _unjudged(audio, own, WHOLE_CALL))


def _never_quiet(audio: CallAudio, own: Channel) -> Problem | None:
    levels = own.levels(0, math.inf)
    if len(levels) * STEP < LONG_ENOUGH:
        return None
    loud = np.percentile(levels, 99)
    quietest = np.percentile(ndimage.maximum_filter1d(levels, round(QUIET_FOR / STEP)), 100 * LEAST_QUIET)
    if loud - quietest >= QUIET_BY or quietest < FAINT:
        return None
    finding = (
        f"The {own.party}'s channel has noise, music or voices throughout: its quietest moments are only "
        f"{loud - quietest:.0f} dB under its loud ones."
    )
    # Under steady noise the speech is still found. Other voices are taken for the party's own.
    lost = loud - quietest < DROWNED or not 0 < own.talk < 0.7 * len(levels) * STEP
    unjudged = WHOLE_CALL if lost and audio.timed_by_audio else ()
    return Problem(audio.call_id, problems.NEVER_QUIET, finding, unjudged)


def _dies(audio: CallAudio, own: Channel, other: Channel) -> Problem | None:
    if not len(own.speech):
        return None
    edges = np.concatenate([[own.start], own.speech.ravel(), [own.end]]).reshape(-1, 2)
    lost = [(start, end) for start, end in edges.tolist() if _is_lost(own, other, start, end)]
    if lost:
        meanwhile = f"the {other.party} goes on and waits for replies"
    else:
        lost, meanwhile = _labelled_silence(audio, own), f"the labels have the {own.party} speaking"
    if not lost:
        return None
    when = listed(
        (f"from {start:.1f} s " + ("on" if end >= own.end else f"to {end:.1f} s") for start, end in lost), 3
    )
    finding = f"The {own.party}'s channel is silent {when}, while {meanwhile}."
    # The last sound may itself have been broken off, so the pause at its end is in doubt too.
    stretches = tuple((start - STEP, math.inf if end >= own.end else end + STEP) for start, end in lost)
    return Problem(audio.call_id, problems.CHANNEL_DIES, finding, _unjudged(audio, own, stretches))


def _is_lost(own: Channel, other: Channel, start: float, end: float) -> bool:
    """Whether a stretch without the party's speech is a loss of their sound, and not their silence.

    The other party must have left room for a reply. How often depends on what else there is to go by:
    a caller may just be silent, and so may an agent on a line whose noise goes on.
    """
    if end - start < 2 * WAIT:
        return False
    said = np.clip(other.speech[(other.speech[:, 1] > start) & (other.speech[:, 0] < end)], start, end)
    gaps = said[1:, 0] - said[:-1, 1]
    levels = own.levels(start, end)
    if not (gaps >= SHORT_WAIT).any() or not len(levels):
        return False
    level, usual = float(np.median(levels)), own.floor(outside=(start, end))
    if level > max(FAINT, usual + 6):  # Such as hold music.
        return False
    for_good = end >= own.end
    waits = int((gaps >= WAIT).sum())
    if usual - level >= FALL or (level < DEAD and _breaks_off(own, other, start)):
        return waits >= 1 or for_good
    # A bot that comes back was only slow, or busy with a tool.
    if for_good and (level < DEAD or abs(level - usual) > 6):
        if own.party == "caller":
            return waits >= 3
        # A caller may add a few words after the agent has hung up.
        return waits >= 1 and np.diff(said).sum() >= MORE_THAN_A_FAREWELL
    return False


def _breaks_off(own: Channel, other: Channel, end: float) -> bool:
    """Whether speech goes from full voice to nothing at ``end``, with nobody interrupting it."""
    before, after = own.levels(end - 4 * STEP, end), own.levels(end + 2 * STEP, end + 5 * STEP)
    interrupted = ((other.speech[:, 0] < end) & (other.speech[:, 1] > end - WAIT)).any()
    if interrupted or not len(before) or not len(after):
        return False
    return bool(after.max() < DEAD and before.max() > np.percentile(own.envelope, 99) - FULL_VOICE)


def _labelled_silence(audio: CallAudio, own: Channel) -> list[Span]:
    """The stretches in which label files have the party speaking, and the channel is dead."""
    if audio.timed_by_audio:
        return []
    return [
        (start, end)
        for start, end in own.speech.tolist()
        if len(levels := own.levels(start, end)) * STEP >= 0.5 and levels.max() < DEAD
    ]
