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
    """The methods that your agent's control code needs, so that turnlab can test it for race conditions.

    For each simulated call, turnlab creates a controller as ``YourController(fakes)``, with a ``Fakes``. It
    calls ``on_speech_start`` when the caller starts to speak, ``on_commit`` when the turn is judged to be
    over, and ``on_hangup`` when the call ends. An optional ``on_speech_end`` is called when the caller falls
    silent, and may still go on. Each method can be plain or async, and each call runs as its own asyncio
    task.
    """

    def on_speech_start(self) -> Awaitable[None] | None: ...
    def on_commit(self) -> Awaitable[None] | None: ...
    def on_hangup(self) -> Awaitable[None] | None: ...


class Fakes:
    """Stand-ins for your speech recogniser, language model, speech synthesiser, audio player and database.

    A ``Controller`` uses these in place of the real services. Each takes as long as the test's ``Schedule``
    says, on a virtual clock, so no real time is spent waiting.

    Transcripts and replies contain a marker such as ``#3``, by which turnlab knows which utterance they
    belong to. You can join or shorten the texts, but keep the markers.
    """

    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    async def transcribe(self) -> str:
        """Return the final transcript of all that the caller has said since the agent last began to speak."""
        harness = self._harness
        return await self._wait(harness.transcribe, min(harness.player.answered + 1, harness.generation))

    async def think(self, prompt: str) -> str:
        """Return the language model's reply to the newest transcript in ``prompt``."""
        return await self._wait(self._harness.think, str(prompt))

    async def synthesize(self, text: str) -> Audio:
        """Turn ``text`` into audio that ``play`` takes."""
        return await self._wait(self._harness.synthesize, str(text))

    def play(self, audio: Audio) -> "asyncio.Future[str]":
        """Queue audio for playback, and return a future that gives the words that the caller heard.

        Cancelling the future does not stop the audio. Call ``stop`` for that.
        """
        if not isinstance(audio, Audio):
            raise TurnlabError(f"play takes the result of `await synthesize(...)`, not {audio!r}.")
        heard, settle = _future()
        self._harness.player.play(audio, lambda: None, settle)
        return heard

    def stop(self) -> None:
        """Drop queued audio, and cut short what is playing."""
        self._harness.player.stop()

    def write(self, text: str) -> None:
        """Record an action that cannot be undone, such as a booking. ``text`` is the transcript or reply."""
        self._harness.write(str(text))

    def no_reply(self) -> None:
        """Declare that the agent leaves this turn unanswered on purpose, so that it is no violation."""
        self._harness.note("no_reply", self._harness.generation)

    def note(self, text: str) -> None:
        """Add a line of your own to the timeline that is printed when a test fails."""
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
