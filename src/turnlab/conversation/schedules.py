"""Schedules: when the caller speaks, and how long each stage takes each time."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.conversation.latencies import Latencies, latencies_from, require_seconds

SOUNDS = ("words", "unclear", "noise")
#: No generated schedule takes longer to stop the player, or to answer.
SLOWEST_STOP, SLOWEST_ANSWER = 0.15, 5.0
_SLOW, _JUST = 1.2, 0.02


def _changed(value: NamedTuple) -> str:
    """A repr without the defaults, which can be pasted into a test."""
    pairs = zip(value._fields, value, strict=True)
    shown = [f"{name}={item!r}" for name, item in pairs if item != value._field_defaults.get(name)]
    return f"{type(value).__name__}({', '.join(shown)})"


class Utterance(NamedTuple):
    """One stretch of the caller's speech, in seconds."""

    #: The silence before it. By default the agent has long finished.
    after: float = 5.0
    length: float = 0.5
    #: From its end to the commit, which does not come if the next utterance starts first.
    endpoint: float = 0.3
    #: The recogniser finds no words in one that is "unclear", and "noise" is dropped, not committed.
    sound: str = "words"
    latencies: Latencies = Latencies()

    def __repr__(self) -> str:
        return _changed(self).replace(repr(self.latencies), _changed(self.latencies))


class Schedule(NamedTuple):
    """A call. The caller hangs up ``hangup`` seconds after speaking, or else once an answer is overdue."""

    utterances: tuple[Utterance, ...]
    hangup: float | None = None

    def __repr__(self) -> str:
        return _changed(self)


def validate(schedule: Schedule) -> None:
    if not isinstance(schedule, Schedule) or not isinstance(schedule.utterances, tuple | list):
        raise TurnlabError(f"Expected Schedule([Utterance(...), ...]), not {schedule!r}.")
    for utterance in schedule.utterances or [None]:
        if not isinstance(utterance, Utterance) or not isinstance(utterance.latencies, Latencies):
            raise TurnlabError(
                f"A schedule holds one or more Utterance(latencies=Latencies()), not {utterance!r}."
            )
        for name in ("after", "length", "endpoint"):
            require_seconds(getattr(utterance, name), name)
        checks.require_choice(utterance.sound, "sound", SOUNDS)
        latencies_from(utterance.latencies._asdict())
    if schedule.hangup is not None:
        require_seconds(schedule.hangup, "hangup", most=3600)


def decisions(schedule: Schedule, reply_within: float) -> list[tuple[float, str]]:
    """The times and kinds of the decisions about the caller."""
    utterances, found, time = schedule.utterances, [], 0.0
    last = utterances[-1].endpoint + reply_within + 1 if schedule.hangup is None else schedule.hangup
    for utterance, silence in zip(utterances, [*(u.after for u in utterances[1:]), last], strict=True):
        start = time + utterance.after
        time = start + utterance.length
        found += [(start, "listen"), (time, "speech_end")]
        if utterance.endpoint <= silence:
            found.append((time + utterance.endpoint, "dropped" if utterance.sound == "noise" else "commit"))
    return [*found, (time + last, "hangup")]


def _edges(utterance: Utterance) -> list[float]:
    """When, after its end, each stage of the answer is done, whichever of them start before the commit."""
    edges = {utterance.endpoint}
    for early in range(4):
        time = 0.0
        for stage, latency in enumerate(utterance.latencies[:5]):
            time = (max(time, utterance.endpoint) if stage == early else time) + latency
            edges.add(round(time, 3))
    return sorted(edges)


def enumerated() -> Iterator[Schedule]:
    """Each slow stage, crossed with a hang-up or interruptions just before, at and after each stage's end."""
    short = Utterance(length=0.1, latencies=Latencies(transcription=0.05, thinking=_SLOW))
    for slow in ([], ["transcription"], ["thinking"], ["synthesis"], ["playback"]):
        first = Utterance(latencies=Latencies(**dict.fromkeys(slow, _SLOW)))
        yield Schedule((first,))
        onsets = {round(edge + shift, 3) for edge in _edges(first) for shift in (-_JUST, 0, _JUST)}
        for onset in sorted(onsets):
            second = short._replace(after=onset)
            yield Schedule((first,), hangup=onset)
            yield Schedule((first, Utterance(after=onset, length=2.0)))
            yield Schedule((first, second))
            yield Schedule((first, second, short._replace(after=0.4)))


def randomised(seed: int, *, only_words: bool = False) -> Iterator[Schedule]:
    """Endless calls of one to four utterances. Half of the interruptions aim at the end of a stage."""
    draw = random.Random(seed).random

    def seconds(most: float) -> float:
        return draw() ** 2 * most * 1000 // 1 / 1000

    def silence(before: Utterance) -> float:
        if draw() < 0.5:
            return seconds(6.0)
        edges = _edges(before)
        return max(round(edges[int(draw() * len(edges))] + (int(draw() * 3) - 1) * _JUST, 3), 0.0)

    while True:
        utterances: list[Utterance] = []
        for _ in range(1 + int(draw() * 4)):
            stages = seconds(_SLOW), seconds(_SLOW), seconds(_SLOW), seconds(0.3)
            latencies = Latencies(*stages, round(0.1 + seconds(3.0), 3), seconds(SLOWEST_STOP), seconds(0.5))
            sound = "words" if only_words or draw() < 0.85 else SOUNDS[1 + (draw() < 0.5)]
            after = silence(utterances[-1]) if utterances else 1.0
            utterances.append(Utterance(after, seconds(2.0), seconds(1.5), sound, latencies))
        ending = draw()
        hangup = silence(utterances[-1]) if ending < 0.3 else 60.0 if ending < 0.35 else None
        yield Schedule(tuple(utterances), hangup)
