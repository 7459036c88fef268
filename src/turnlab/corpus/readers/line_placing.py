"""Finding the speech that each line of a roughly timed transcript stands for.

A line's time may be when it began, or when a recogniser had finished with it, on a clock that is seconds off.
So one speaker's lines are laid, in their order, over runs of one channel's segments. The best way to lay them
is near to their times, with as much speech under each as its text takes to say. Costs are about in seconds.
Lines without times first get rough ones from the order of the turns.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turnlab._base.wording import counted, listed
from turnlab.corpus.readers.label_files import Span
from turnlab.corpus.readers.speakers import OTHER_PARTY, role_of
from turnlab.corpus.tables import SPEAKERS
from turnlab.formats.turn_texts import Line
from turnlab.formats.vapi import UNSPOKEN

LETTERS_A_SECOND = 16.0
#: What may be added to a speaker's times to put them on the recording's clock.
_SHIFTS = np.arange(-14.0, 6.5)
#: A line is looked for within this many seconds of its shifted time, plus the time that it takes to say.
_REACH = 20.0
#: A silence of more seconds than this seldom lies inside a line.
_USUAL_GAP = 1.0
#: A line that gets no segment of its own shares the one that is within this many seconds of it.
_SHARES_WITHIN = 1.5
#: The cost of each second of speech that no line covers, and of each second of text that is left over.
_UNCOVERED, _LEFT_OVER = 0.5, 0.8
#: A line without a time covers at most this many segments.
_LONGEST_RUN = 40
#: Lines fit the sound if laying them over it costs at most this share of leaving both unexplained.
WORST_MISFIT = 0.35


class Placing(NamedTuple):
    """A transcript's lines on the sound."""

    utterances: list[Span]
    #: Whether the speakers who are called caller or agent were heard on the other party's channel.
    turned: bool
    #: From 0, where the text and the speech explain each other fully, to 1, where nothing could be placed.
    misfit: float
    notes: list[str]


def lay_over(lines: Sequence[Line], segments: Sequence[Span]) -> Placing:
    """Give each of the two main speakers the channel that their lines fit, whatever they are called."""
    speech = {who: sorted(span for span in segments if span.speaker == who) for who in SPEAKERS}
    as_written = [line._replace(speaker=line.speaker.casefold()) for line in lines]
    if len({line.speaker for line in as_written}) > 2:
        as_written = [line for line in as_written if line.speaker not in UNSPOKEN] or as_written
    # "Agent" and "Agent (Ann)" are one speaker, while "Agent" and "Bot" may be the two parties.
    by_role = [line._replace(speaker=role_of(line.speaker) or line.speaker) for line in as_written]
    both_named = {line.speaker for line in by_role} >= set(SPEAKERS)
    tried = [
        _on_channels(named, order, speech)
        for named in ([by_role] if both_named else [by_role, as_written])
        for order in (SPEAKERS, SPEAKERS[::-1])
    ]
    return min(tried, key=lambda placing: placing.misfit)


def _on_channels(lines: Sequence[Line], order: Sequence[str], speech: dict[str, list[Span]]) -> Placing:
    """The lines on the sound, with the two speakers who speak most often as the parties in ``order``."""
    ranked = [name for name, _ in Counter(line.speaker for line in lines).most_common()]
    party_of = dict(zip(sorted(ranked[:2], key=lambda name: name != "caller"), order, strict=False))
    spoken = [line._replace(speaker=party_of[line.speaker]) for line in lines if line.speaker in party_of]
    notes, cost = [], 0.0
    if is_untimed := 2 * sum(math.isnan(line.time) for line in spoken) > len(spoken):
        cost, spoken = by_order(
            spoken, sorted(speech["caller"] + speech["agent"], key=lambda span: span.start)
        )
        notes.append("Its lines have no times, so they were placed by the order of the turns.")
    spoken = _with_times_filled(spoken)

    spans: list[Span | None] = []
    costs, unexplained = {}, {}
    for party in SPEAKERS:
        own = [line for line in spoken if line.speaker == party]
        costs[party], placed = place(own, speech[party], speech[OTHER_PARTY[party]])
        unexplained[party] = place([], speech[party], [])[0] + sum(map(_cost_unplaced, own))
        spans += placed
    if not is_untimed:
        cost = sum(costs.values())
    # A log may hold the words of one party alone, and then says nothing of the other's channel.
    absent = sum(costs[party] for party in SPEAKERS if party not in party_of.values())
    others = [line for line in lines if line.speaker not in party_of]
    # Lines of third parties, such as a tool's, are not spoken. Those of a party under another name are.
    unplaced = sum(_cost_unplaced(line) for line in others if role_of(line.speaker))
    misfit = (cost - absent + unplaced) / (sum(unexplained.values()) - absent + unplaced)

    if lost := spans.count(None):
        notes.append(f"Dropped {lost:,} of {counted(len(spans), 'line')}, where that channel is silent.")
    if others:
        rows = counted(len(others), "line")
        notes.append(
            f"Left out {rows} of speakers beside the two who speak most often: {listed(ranked[2:])}."
        )
    turned = all(role_of(name) != party for name, party in party_of.items()) and any(map(role_of, party_of))
    utterances = [span for span in spans if span is not None]
    return Placing(utterances, turned, misfit, notes)


def _with_times_filled(lines: Sequence[Line]) -> list[Line]:
    """The odd line without a time gets one between its neighbours'."""
    times = np.array([line.time for line in lines])
    known = np.flatnonzero(~np.isnan(times))
    filled = np.interp(np.arange(len(lines)), known, times[known])
    return [line._replace(time=time) for line, time in zip(lines, filled.tolist(), strict=True)]


def by_order(lines: Sequence[Line], segments: Sequence[Span]) -> tuple[float, list[Line]]:
    """The cost of laying both parties' lines over their ``segments`` in order, and the lines with times.

    A line covers a run of segments that begins and ends with its speaker's. The other's are left uncovered.
    """
    if not segments:
        return sum(map(_cost_unplaced, lines)), [line._replace(time=0.0) for line in lines]
    starts, count = np.array([span.start for span in segments]), len(segments)
    lengths = np.array([span.end - span.start for span in segments])
    speakers = np.array([span.speaker for span in segments])
    heard = np.concatenate([[0], np.cumsum(lengths)])
    last = np.arange(count)[:, None]
    first = np.maximum(last - np.arange(_LONGEST_RUN), 0)

    best, steps = _UNCOVERED * heard, []  # The least cost of the lines so far, over the first k segments.
    for line in lines:
        is_own, length = speakers == line.speaker, seconds_to_say(line.text)
        spoken = np.concatenate([[0], np.cumsum(lengths * is_own)])
        own = spoken[last + 1] - spoken[first]
        run = abs(own - length) / (1 + 0.1 * length) + 2 * _UNCOVERED * (heard[last + 1] - heard[first] - own)
        total = np.where(is_own[first] & is_own[last], best[first] + run, np.inf)
        covering, unplaced = np.append(np.inf, total.min(axis=1)), best + _cost_unplaced(line)
        began = np.where(covering < unplaced, np.append(-1, first[last[:, 0], total.argmin(axis=1)]), -1)
        best, stopped = _with_rest_uncovered(np.minimum(covering, unplaced), heard)
        steps.append((began, stopped))

    reached, timed = count, []
    for line, (began, stopped) in zip(reversed(lines), reversed(steps), strict=True):
        reached = stopped[reached] if began[stopped[reached]] < 0 else began[stopped[reached]]
        timed.append(line._replace(time=float(starts[min(reached, count - 1)])))
    return float(best[-1]), timed[::-1]


def _with_rest_uncovered(ended: np.ndarray, spoken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least costs if speech after a line may be left uncovered, and where the line then stopped."""
    saved = ended - _UNCOVERED * spoken
    least = np.minimum.accumulate(saved, axis=-1)
    stopped = np.maximum.accumulate(np.where(saved == least, np.arange(len(spoken)), 0), axis=-1)
    return least + _UNCOVERED * spoken, stopped.astype(np.int32)


def seconds_to_say(text: str) -> float:
    """A digit, or a Chinese or Japanese character, takes as long as several letters."""
    digits = sum(char.isdigit() for char in text)
    ideographs = sum(char >= "\u2e80" and not char.isdigit() for char in text)
    letters = 5 * digits + 3 * ideographs + (len(text) - digits - ideographs)
    return letters / LETTERS_A_SECOND


def place(
    lines: Sequence[Line], speech: Sequence[Span], others: Sequence[Span]
) -> tuple[float, list[Span | None]]:
    """The cost of one speaker's ``lines`` on one channel's ``speech``, and the stretch that each covers.

    A line seldom goes on across the ``others``, the other channel's speech.
    It is None if the channel is silent where it should be.
    """
    if not speech or not lines:
        uncovered = _UNCOVERED * sum(span.end - span.start for span in speech)
        return uncovered + sum(map(_cost_unplaced, lines)), [None] * len(lines)
    starts, ends = (np.array(times) for times in zip(*(span[1:3] for span in speech), strict=True))
    # Times of day, and logs that do not say when the recording began, go by their first line.
    shifts = np.concatenate([_SHIFTS, starts[0] - lines[0].time + _SHIFTS[-12:]])
    spoken = np.concatenate([[0], np.cumsum(ends - starts)])
    gaps = np.maximum(starts[1:] - ends[:-1] - _USUAL_GAP, 0)
    gaps += _spoken_by(starts[1:], others) - _spoken_by(ends[:-1], others)
    silent = np.concatenate([[0], np.cumsum(gaps)])

    # For each shift: the least cost of the lines so far, if they account for the first k segments.
    best = 0.2 * np.minimum(abs(shifts), 10)[:, None] + _UNCOVERED * spoken
    steps = []
    for line in lines:
        length, times = seconds_to_say(line.text), line.time + shifts
        reach = _REACH + length
        near = np.flatnonzero(((ends >= times[:, None] - reach) & (starts <= times[:, None] + reach)).any(0))
        first, last, time = near[:, None], near[None, :], times[:, None, None]
        outside = np.maximum(np.maximum(starts[first] - 1 - time, time - ends[last] - 1), 0)
        run = 0.7 * outside + 0.15 * abs(time - starts[first]) + silent[last] - silent[first]
        run += abs(spoken[last + 1] - spoken[first] - length) / (1 + 0.1 * length)
        total = np.where(first <= last, best[:, near, None] + run, np.inf)

        ended = best + _cost_unplaced(line)
        began = np.full(best.shape, -1, dtype=np.int32)
        if len(near):
            better = total.min(axis=1) < ended[:, near + 1]
            began[:, near + 1] = np.where(better, near[total.argmin(axis=1)], -1)
            ended[:, near + 1] = np.minimum(ended[:, near + 1], total.min(axis=1))
        best, stopped = _with_rest_uncovered(ended, spoken)
        steps.append((began, stopped))

    shift, reached = int(best[:, -1].argmin()), len(speech)
    placed: list[Span | None] = []
    for line, (began, stopped) in zip(reversed(lines), reversed(steps), strict=True):
        reached = stopped[shift, reached]
        if (opening := began[shift, reached]) >= 0:
            placed.append(Span(speech[0].speaker, starts[opening], ends[reached - 1], line.text))
            reached = opening
        else:
            placed.append(_shared(line, line.time + shifts[shift], speech[max(reached - 1, 0) : reached + 1]))
    return float(best[shift, -1]), placed[::-1]


def _spoken_by(times: np.ndarray, speech: Sequence[Span]) -> np.ndarray:
    """The seconds of ``speech`` before each time."""
    edges = [0.0, *(edge for span in speech for edge in (span.start, span.end))]
    totals = np.cumsum([0.0, *(more for span in speech for more in (0.0, span.end - span.start))])
    return np.interp(times, edges, totals)


def _cost_unplaced(line: Line) -> float:
    return 1 + _LEFT_OVER * seconds_to_say(line.text)


def _shared(line: Line, time: float, neighbours: Sequence[Span]) -> Span | None:
    """A line that follows or leads into another without a pause."""
    nearest = min(neighbours, key=lambda span: max(span.start - time, time - span.end))
    if max(nearest.start - time, time - nearest.end) > _SHARES_WITHIN:
        return None
    return nearest._replace(text=line.text)
