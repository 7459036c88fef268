"""What a long job says while it runs: how long it should take, and the scores so far."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from turnlab._base.wording import counted

#: A forecast rests on this much work, and is printed if this much is left. Both are seconds.
_ENOUGH_SECONDS, _LONG_SECONDS = 3.0, 20.0
#: A callback waits this many seconds, and this many times as long as it took the last time.
_LEAST_WAIT, _WAIT_FACTOR = 2.0, 5


@dataclass(frozen=True)
class Progress:
    """The scores of the callers who are done so far. These are a random sample of all the callers."""

    #: The name of the detector at work.
    detector: str
    #: The pauses of those callers, and their scores by detector name: what ``turnlab.sweep`` takes.
    pauses: pd.DataFrame
    scores: dict[str, pd.DataFrame | None]
    callers_done: int
    callers: int


class Throttle:
    """Runs an action now and then, so that drawing a figure takes a small share of a job's time."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _LEAST_WAIT

    def run_if_due(self, action: Callable[[], object]) -> None:
        began = time.monotonic()
        if began >= self._due:
            action()
            ended = time.monotonic()
            self._due = ended + max(_LEAST_WAIT, _WAIT_FACTOR * (ended - began))


class Forecast:
    """Prints once, to stderr, how long the rest of a long job should take at the pace of its first calls.

    ``sizes`` is the amount of work in each call, in the order in which they finish. ``workers`` calls run
    at a time; on a cluster that is not known, and it is None.
    """

    def __init__(self, title: str, sizes: list[float], unit: str, workers: int | None) -> None:
        self._title, self._sizes, self._unit, self._workers = title, sizes, unit, workers
        self._done = self._timed = 0
        self._seconds = self._size = 0.0
        self._decided = False

    def add(self, seconds: float) -> None:
        """Note the seconds of model work that the next call took, which are 0 if it was cached."""
        if seconds > 0:
            self._timed += 1
            self._seconds += seconds
            self._size += self._sizes[self._done]
        self._done += 1
        if self._decided or self._seconds < _ENOUGH_SECONDS or not self._size:
            return
        self._decided = True
        left = self._seconds / self._size * sum(self._sizes[self._done :]) / (self._workers or 1)
        if left >= _LONG_SECONDS:
            shared = ", shared among the cluster's workers" if self._workers is None else ""
            print(
                f"{self._title}: the other {counted(len(self._sizes) - self._done, self._unit)} should take "
                f"about {_roughly(left)}{shared}, at the pace of the first {self._timed:,}.",
                file=sys.stderr,
            )


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{round(seconds, -1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:,.1f} hours"
