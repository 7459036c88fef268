"""A virtual clock that jumps from one timer to the next."""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

#: Its time, its place among timers of the same time, what to call (None once spent) and the arguments.
Timer = list[Any]


class Clock:
    """Times are rounded to microseconds, so that timers meant to tie do. Ties go in order of setting."""

    def __init__(self) -> None:
        self.now = 0.0
        self._timers: list[Timer] = []
        self._count = 0

    def after(self, delay: float, call: Callable[..., object], *arguments: object) -> Timer:
        """Set a timer that calls ``call(*arguments)`` in ``delay`` seconds."""
        self._count += 1
        due = math.floor((self.now + delay) * 1e6 + 0.5) / 1e6
        timer = [due, self._count, call, arguments]
        heappush(self._timers, timer)
        return timer

    def cancel(self, timer: Timer, lag: float = 0.0) -> bool:
        """Returns whether it worked: a timer that is due in less than ``lag`` still fires."""
        if timer[2] is None or timer[0] < self.now + lag - 1e-6:
            return False
        timer[2] = None
        return True

    def next_time(self) -> float:
        """When the next timer is due, or infinity."""
        return self._timers[0][0] if self._timers else math.inf

    def step(self) -> None:
        """Jump to the next timer and fire it, unless it was cancelled."""
        timer = heappop(self._timers)
        time, _, call, arguments = timer
        if call is not None:
            self.now, timer[2] = time, None
            call(*arguments)

    def run(self) -> None:
        """Fire timers until none is left."""
        while self._timers:
            self.step()
