"""Running a user's asyncio controller against the harness, in virtual time."""

import asyncio
import inspect
import selectors
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

from turnlab._base.errors import TurnlabError
from turnlab.conversation.harness import Audio, Clock, Harness, Job

#: How long a controller is watched after the hang-up.
AFTERMATH = 5.0
#: Passes of the event loop in one call. A controller that needs more is spinning.
MOST_PASSES = 100_000
_REQUIRED = ("on_speech_start", "on_commit", "on_hangup")


class Controller(Protocol):
    """Made anew for each call, from ``Fakes``. Handlers may be plain or async, and each runs as its own task.

    ``on_speech_end``, for an endpoint that may yet be withdrawn, is optional.
    """

    def on_speech_start(self) -> Awaitable[None] | None: ...
    def on_commit(self) -> Awaitable[None] | None: ...
    def on_hangup(self) -> Awaitable[None] | None: ...


class Fakes:
    """A recogniser, a model, a synthesiser, a player and a store, each as slow as the schedule says.

    Texts are strings with a mark such as ``#3``. Join or trim them at will, but leave the marks in.
    """

    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    async def transcribe(self) -> str:
        """The final transcript of all that the caller has said since the agent's last audio began."""
        harness = self._harness
        return await self._wait(harness.transcribe, min(harness.player.answered + 1, harness.generation))

    async def think(self, prompt: str) -> str:
        """The reply to the newest transcript in ``prompt``."""
        return await self._wait(self._harness.think, str(prompt))

    async def synthesize(self, text: str) -> Audio:
        """The audio of ``text``, for ``play``."""
        return await self._wait(self._harness.synthesize, str(text))

    def play(self, audio: Audio) -> "asyncio.Future[str]":
        """Queue audio. Await the result for the words that were heard. Cancelling that does not stop it."""
        if not isinstance(audio, Audio):
            raise TurnlabError(f"play takes the result of `await synthesize(...)`, not {audio!r}.")
        heard, settle = _future()
        self._harness.player.play(audio, lambda: None, settle)
        return heard

    def stop(self) -> None:
        """Drop queued audio, and cut short what is playing."""
        self._harness.player.stop()

    def write(self, text: str) -> None:
        """A side effect, such as a booking, made because of this transcript or reply."""
        self._harness.write(str(text))

    def no_reply(self) -> None:
        """The committed turn is left unanswered on purpose."""
        self._harness.note("no_reply", self._harness.generation)

    def note(self, text: str) -> None:
        """A line of your own in the timelines."""
        self._harness.note("note", None, str(text))

    async def _wait(self, start: Callable[..., Job], argument: object) -> Any:
        result, settle = _future()
        job = start(argument, settle)
        try:
            return await result
        except asyncio.CancelledError:
            self._harness.cancel(job)
            raise


def _future() -> tuple["asyncio.Future[Any]", Callable[[object], object]]:
    future = asyncio.get_running_loop().create_future()
    return future, lambda result: None if future.done() else future.set_result(result)


class _Jump(selectors.SelectSelector):
    """Where a loop would sleep, the clock jumps. Tasks come to rest between any two of its timers."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock, self._passes = clock, 0

    def select(self, timeout: float | None = None) -> list[Any]:
        self._passes += 1
        if self._passes % MOST_PASSES == 0:
            raise TurnlabError(
                f"A task is still busy at {self._clock.now:.3f} s, after {MOST_PASSES:,} passes of "
                "the event loop. Virtual time moves only while every task waits: do not poll with sleep(0)."
            )
        if timeout is not None and self._clock.now + timeout < self._clock.next_time():
            self._clock.now += timeout
        elif timeout != 0 and self._clock.next_time() < float("inf"):
            self._clock.step()
        return []


class _Task(asyncio.Task[Any]):
    def cancel(self, msg: Any = None) -> bool:
        """Cancelling a task that has failed would make asyncio forget its exception."""
        return not self.done() and super().cancel(msg)

    def unseen_exception(self) -> BaseException | None:
        """What a finished task raised, unless someone has looked at it. Only this flag of asyncio's tells."""
        return self.exception() if self._log_traceback else None


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, clock: Clock) -> None:
        super().__init__(_Jump(clock))
        self._virtual = clock
        self.tasks: list[asyncio.Task[Any]] = []
        self.ended: dict[_Task, float] = {}

    def time(self) -> float:
        return self._virtual.now

    def create_task(self, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        task = _Task(coro, loop=self, **options)
        task.add_done_callback(lambda _: self.ended.setdefault(task, self.time()))
        self.tasks.append(task)
        return task

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        """At once: a thread would race against real time."""

        async def inline() -> Any:
            return func(*args)

        return self.create_task(inline())


def drive(
    make: Callable[[Fakes], Any], harness: Harness, decisions: Iterable[tuple[float, str]]
) -> list[tuple[float, BaseException]]:
    """Play one call. Returns the exceptions that the controller let escape, with their times."""
    loop = _Loop(harness.clock)
    errors: list[tuple[float, BaseException]] = []

    def escaped(_: object, context: dict[str, Any]) -> None:
        if "exception" in context:
            errors.append((loop.time(), context["exception"]))

    loop.set_exception_handler(escaped)

    async def handle(handler: Callable[[], Any]) -> None:
        if inspect.isawaitable(result := handler()):
            await result

    async def call() -> None:
        controller = make(Fakes(harness))
        if missing := [name for name in _REQUIRED if not callable(getattr(controller, name, None))]:
            raise TurnlabError(
                f"{type(controller).__name__} is no controller: it lacks {', '.join(missing)}."
            )

        def tell(name: str) -> None:
            if handler := getattr(controller, name, None):
                loop.create_task(handle(handler))

        for time, kind in decisions:
            harness.clock.after(time, harness.decide, kind, tell)
        await asyncio.sleep(time + AFTERMATH)
        for task, time in loop.ended.items():
            if error := task.unseen_exception():
                errors.append((time, error))

    try:
        loop.run_until_complete(call())
        return list(errors)
    finally:
        played = len(harness.log)
        pending = [task for task in loop.tasks if not task.done()]
        for task in pending:
            task.cancel()
        if pending:
            loop.run_until_complete(asyncio.wait(pending, timeout=AFTERMATH))
        loop.close()
        del harness.log[played:]
