"""Recorders that insert time into a call, or remove it."""

from collections.abc import Iterator

import numpy as np

from turnlab._base.wording import counted, listed
from turnlab.audio.envelope import STEP
from turnlab.corpus.health import problems
from turnlab.corpus.health.call_audio import CallAudio, Channel
from turnlab.corpus.health.channels import DEAD
from turnlab.corpus.health.problems import WHOLE_CALL, Problem, Span
from turnlab.corpus.line_noise import has_line_noise

#: Seconds: a shorter hole makes no pause, and a longer one is a channel that died.
SHORTEST_HOLE, LONGEST_HOLE = 0.15, 5.0
#: Holes that make up less than this share of a call leave the rest of it sound.
SLIGHT = 0.01
#: A voice is within this many dB of its loud sounds.
VOICE = 25.0
#: Steps of the envelope in which a voice must be back, beside a hole. Codecs blur the edge. A noise gate or a
#: synthesiser also leaves digital silence between words, and there only a sharp edge tells.
BLURRED_EDGE, SHARP_EDGE = 4, 1
#: Two parties who change turns this many times are silent together for longer than this at some point.
ENOUGH_CHANGES, SOME_SILENCE = 5, 0.6


def check(audio: CallAudio) -> Iterator[Problem]:
    """``audio`` has two channels, with speech on both."""
    if audio.timed_by_audio:
        yield from filter(None, (_inserted(audio), _removed(audio)))


def _inserted(audio: CallAudio) -> Problem | None:
    """A recorder that waits for late packets writes zeros meanwhile, wherever in a word it happens to be."""
    caller, agent = audio.channels
    dead = caller.envelope < DEAD
    edges = np.flatnonzero(np.diff(dead, prepend=False, append=False)).reshape(-1, 2)
    holes = [(first, last) for first, last in edges if SHORTEST_HOLE <= (last - first) * STEP <= LONGEST_HOLE]
    noisy = has_line_noise(caller.envelope)
    broken = _breaking_words(caller, holes, BLURRED_EDGE if noisy else SHARP_EDGE)
    if noisy:
        broken = sorted({*broken, *_breaking_words(agent, holes, SHARP_EDGE)})
    if not broken:
        return None
    seconds = sum(end - start for start, end in broken)
    when = listed((f"{start:.1f} s" for start, _ in broken), 3)
    finding = (
        f"Digital silence breaks into speech in {counted(len(broken), 'place')}, for {seconds:.1f} s in all: "
        f"at {when}."
    )
    # On a line that is otherwise never silent, the holes inside pauses are the recorder's too.
    suspect = [(first * STEP, last * STEP) for first, last in holes] if noisy else broken
    if seconds < SLIGHT * caller.end:
        return Problem(audio.call_id, problems.TIME_INSERTED, finding, tuple(broken), slight=True)
    return Problem(audio.call_id, problems.TIME_INSERTED, finding, tuple(suspect))


def _breaking_words(own: Channel, holes: list[tuple[int, int]], edge: int) -> list[Span]:
    """The holes that have the party's voice right before and after them, and not inside."""
    voice = own.envelope > np.percentile(own.envelope, 99) - VOICE
    return [
        (first * STEP, last * STEP)
        for first, last in holes
        if voice[max(first - edge, 0) : first].any()
        and voice[last : last + edge].any()
        and not voice[first:last].any()
    ]


def _removed(audio: CallAudio) -> Problem | None:
    """A recorder that trims silence, or writes only while somebody speaks, shortens every pause."""
    spans = sorted((start, end, own.party) for own in audio.channels for start, end in own.speech)
    starts, ends, parties = map(np.array, zip(*spans, strict=True))
    reached = np.maximum.accumulate(ends)
    silences = starts[1:] - reached[:-1]
    holders = parties[ends == reached]  # Without the sounds that lie wholly under the other's speech.
    changes = int((holders[1:] != holders[:-1]).sum())
    if changes < ENOUGH_CHANGES or silences.max() > SOME_SILENCE:
        return None
    finding = (
        f"In {changes:,} changes of speaker, the call is never silent for more than "
        f"{max(silences.max(), 0):.2f} s."
    )
    return Problem(audio.call_id, problems.TIME_REMOVED, finding, WHOLE_CALL)
