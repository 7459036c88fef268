"""How long a long job should take, from its first calls."""

import sys

from turnlab._base.wording import counted

#: A forecast rests on this much work, and is printed if this much is left. Both are seconds.
_ENOUGH_SECONDS, _LONG_SECONDS = 3.0, 20.0
#: A sample is offered if this many seconds are left.
_OFFER_SECONDS = 300.0


class Forecast:
    """Prints once, to stderr, how long the rest of a long job should take at the pace of its first calls.

    ``sizes`` is the amount of work in each call, in the order in which they finish. ``workers`` calls run
    at a time; on a cluster that is not known, and it is None. ``offer`` follows the forecast of a very
    long job.
    """

    def __init__(
        self, title: str, sizes: list[float], unit: str, workers: int | None, offer: str | None = None
    ) -> None:
        self._offer = offer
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
                f"about {_roughly(left)}{shared}, judging by {counted(self._timed, self._unit)}.",
                file=sys.stderr,
            )
        if left >= _OFFER_SECONDS and self._offer:
            print(self._offer, file=sys.stderr)


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{round(seconds, -1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:,.1f} hours"
