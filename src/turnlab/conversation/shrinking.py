"""Making a failing schedule as plain as it can be while it still fails."""

from collections.abc import Callable, Iterator
from typing import Any

from turnlab.conversation.latencies import Latencies
from turnlab.conversation.schedules import SLOWEST_STOP, Schedule, Utterance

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
