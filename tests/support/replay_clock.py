"""An asyncio loop on a virtual clock, on which a real framework runs as fast as the processor allows."""

import asyncio
import contextlib
import selectors
import time
from unittest import mock

EPOCH = 1000.0


class _Selector(selectors.SelectSelector):
    now = EPOCH
    #: While requests are under way on real sockets, the virtual clock stands still.
    requests = 0

    def select(self, timeout=None):
        if self.requests:
            return super().select(0 if timeout == 0 else 0.01)
        if timeout is None:
            raise RuntimeError("Every task is waiting and no timer is set.")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Work for an executor runs at once. Its result comes after the seconds that ``lags`` gives its name,
    unless it was given nothing to work on.
    """

    def __init__(self, lags):
        self._clock, self._lags = _Selector(), lags
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    async def outside_time(self, request):
        """Await something that really takes time, such as a sidecar's answer, in no virtual time."""
        self._clock.requests += 1
        try:
            return await request
        finally:
            self._clock.requests -= 1

    def run_in_executor(self, executor, work, *args):
        future, result = self.create_future(), work(*args)
        if (lag := self._lags.get(getattr(work, "__name__", None))) and all(args):
            self.call_later(lag, lambda: future.done() or future.set_result(result))
        else:
            future.set_result(result)
        return future


def run(coroutine, **lags):
    loop = VirtualLoop(lags)
    with contextlib.ExitStack() as stack:
        for name in ("time", "monotonic", "perf_counter"):
            stack.enter_context(mock.patch.object(time, name, loop.time))
        stack.enter_context(mock.patch.object(time, "time_ns", lambda: int(loop.time() * 1e9)))
        return stack.enter_context(asyncio.Runner(loop_factory=lambda: loop)).run(coroutine)


class Stopwatch:
    """Seconds on the running loop since it was made, and the decisions noted in that time."""

    def __init__(self):
        self.loop, self.decisions = asyncio.get_running_loop(), []
        self.origin = self.loop.time()

    def now(self):
        return self.loop.time() - self.origin

    async def until(self, seconds):
        await asyncio.sleep(max(seconds - self.now(), 0))

    def note(self, kind):
        self.decisions.append((kind, round(self.now(), 5)))
