"""Schedules, which say when the caller speaks and how long each stage takes, and how to simplify one."""

import math
import random
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from turnlab._base.errors import TurnlabError
from turnlab.conversation.latencies import (
    AN_HOUR,
    Latencies,
    Seconds,
    latencies_from,
    require_seconds,
    validated,
)

Sound = Literal["words", "unclear", "noise"]
#: No generated schedule takes longer to stop the player, or to answer.
SLOWEST_STOP, SLOWEST_ANSWER = 0.15, 5.0
#: Seconds that a slow stage takes, and by which an interruption just misses the end of one.
_SLOW, _JUST = 1.2, 0.02


def _changed(value: NamedTuple) -> str:
    """A repr without the defaults, which can be pasted into a test."""
    pairs = zip(value._fields, value, strict=True)
    shown = [f"{name}={item!r}" for name, item in pairs if item != value._field_defaults.get(name)]
    return f"{type(value).__name__}({', '.join(shown)})"


class Utterance(NamedTuple):
    """One stretch of the caller's speech in a ``Schedule``. All times are in seconds.

    Attributes:
        after: The silence before the utterance. The default is long enough for the agent to finish a reply.
        length: How long the caller speaks.
        endpoint: The time from the end of the speech until the turn is committed, that is, judged to be over.
            There is no commit if the next utterance starts first.
        sound: "words" for normal speech, "unclear" for speech with an empty transcript, or "noise" for a
            sound that is dropped and never committed.
        latencies: How long each stage takes for the reply to this utterance.
    """

    after: Seconds = 5.0
    length: Seconds = 0.5
    endpoint: Seconds = 0.3
    sound: Sound = "words"
    latencies: Latencies = Latencies()

    def __repr__(self) -> str:
        return _changed(self).replace(repr(self.latencies), _changed(self.latencies))


class Schedule(NamedTuple):
    """The script of one simulated call: when the caller speaks, and how long the agent's stages take.

    Attributes:
        utterances: What the caller says, in order.
        hangup: How many seconds after the last utterance the caller hangs up. With None, the caller stays
            until an answer would be overdue.
    """

    utterances: tuple[Utterance, ...]
    hangup: float | None = None

    def __repr__(self) -> str:
        return _changed(self)


def validate(schedule: Schedule) -> None:
    """Raise a ``TurnlabError`` that names the first part of a user's schedule that is not valid."""
    if not isinstance(schedule, Schedule) or not isinstance(schedule.utterances, tuple | list):
        raise TurnlabError(f"Expected Schedule([Utterance(...), ...]), not {schedule!r}.")
    for utterance in schedule.utterances or [None]:
        if not isinstance(utterance, Utterance) or not isinstance(utterance.latencies, Latencies):
            raise TurnlabError(
                f"A schedule holds one or more Utterance(latencies=Latencies()), not {utterance!r}."
            )
        latencies_from(utterance.latencies._asdict())
        validated(Utterance, utterance._asdict())
    if schedule.hangup is not None:
        require_seconds(schedule.hangup, "hangup", most=AN_HOUR)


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
        """Whole milliseconds up to ``most``, short ones more often."""
        return math.floor(draw() ** 2 * most * 1000) / 1000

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
            sound: Sound = "words"
            if not only_words and draw() >= 0.85:
                sound = "noise" if draw() < 0.5 else "unclear"
            after = silence(utterances[-1]) if utterances else 1.0
            utterances.append(Utterance(after, seconds(2.0), seconds(1.5), sound, latencies))
        ending, hangup = draw(), None
        if ending < 0.3:
            hangup = silence(utterances[-1])
        elif ending < 0.35:
            hangup = 60.0  # Long enough for the agent's reminders.
        yield Schedule(tuple(utterances), hangup)


#: Seconds, from the plainest on.
_ROUND = [
    1.0,
    2.0,
    0.5,
    1.5,
    3.0,
    4.0,
    2.5,
    3.5,
    *(n / 10 for n in range(1, 25) if n % 5),
    *(n / 20 for n in range(1, 50, 2)),
]
_DEFAULTS = {**Utterance._field_defaults, **Latencies._field_defaults, "hangup": None}
del _DEFAULTS["latencies"]

#: An utterance's position and one of its numbers or latencies. The hang-up has no position.
_Place = tuple[int | None, str]


def shrink(schedule: Schedule, fails: Callable[[Schedule], bool]) -> Schedule:
    """A failing schedule from which no utterance can go, and in which no value can return to its default."""
    tried = set()
    while True:
        for candidate in _plainer(schedule):
            if candidate not in tried:
                tried.add(candidate)
                if fails(candidate):
                    schedule = candidate
                    break
        else:
            return schedule


def _plainer(schedule: Schedule) -> Iterator[Schedule]:
    """Each has fewer utterances, or fewer values of its own, or a rounder one. So shrinking ends."""
    utterances = schedule.utterances
    own = {place: value for place, value in _values(schedule) if value != _DEFAULTS[place[1]]}
    cuts = []
    if len(utterances) > 1:
        cuts = [
            schedule._replace(utterances=utterances[:n] + utterances[n + 1 :]) for n in range(len(utterances))
        ]
    resets = [_with(schedule, place, _DEFAULTS[place[1]]) for place in own]
    yield from cuts + resets
    for place, value in own.items():
        if place[1] in ("after", "hangup", "length", "endpoint"):
            yield from (_with(schedule, place, other) for other in _rounder(value))
    # A race is a matter of order, so a change may fail again only once the interruption is aimed anew.
    plain = Schedule(tuple(Utterance(after=u.after, sound=u.sound) for u in utterances), schedule.hangup)
    bases = cuts + resets
    if plain != schedule:
        bases.insert(0, plain)
    for base in bases:
        for place, value in _values(base):
            if place[1] in ("after", "hangup") and value != _DEFAULTS[place[1]]:
                yield from (_with(base, place, moved) for moved in _ROUND)
    for place, value in own.items():
        if place[1] in Latencies._fields:
            # Never slower than was generated, or the fakes themselves would break the bounds.
            most = SLOWEST_STOP if place[1] == "stop" else max(value, 1.0)
            yield from (_with(schedule, place, other) for other in _rounder(value) if other <= most)


def _rounder(value: float) -> list[float]:
    return _ROUND[: _ROUND.index(value)] if value in _ROUND else _ROUND


def _values(schedule: Schedule) -> Iterator[tuple[_Place, Any]]:
    yield (None, "hangup"), schedule.hangup
    for position, utterance in enumerate(schedule.utterances):
        for name, value in (utterance._asdict() | utterance.latencies._asdict()).items():
            if name != "latencies":
                yield (position, name), value


def _with(schedule: Schedule, place: _Place, value: Any) -> Schedule:
    position, name = place
    if position is None:
        return schedule._replace(hangup=value)
    utterances = list(schedule.utterances)
    if name in Latencies._fields:
        name, value = "latencies", utterances[position].latencies._replace(**{name: value})
    utterances[position] = utterances[position]._replace(**{name: value})
    return schedule._replace(utterances=tuple(utterances))
