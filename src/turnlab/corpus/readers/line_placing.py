"""Finding the speech that each line of a roughly timed transcript stands for.

A line's time may be when it began, or when a recogniser had finished with it, on a clock that is seconds off.
So one speaker's lines are laid, in their order, over runs of one channel's segments. The best way to lay them
is near to their times, with as much speech under each as its text takes to say. Costs are about in seconds.
"""

from collections.abc import Sequence

import numpy as np

from turnlab.corpus.readers.label_files import Span
from turnlab.formats.turn_texts import Line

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
        # Speech after the line may be left uncovered.
        saved = ended - _UNCOVERED * spoken
        least = np.minimum.accumulate(saved, axis=1)
        stopped = np.maximum.accumulate(np.where(saved == least, np.arange(len(spoken)), 0), axis=1)
        best = least + _UNCOVERED * spoken
        steps.append((began, stopped.astype(np.int32)))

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
