"""The world around an agent: the caller's decisions, fake stages and a player.

The harness writes the log, so the log says what was audible and not what the agent believed. Every text
that a fake makes carries the generation that it answers, as ``#3``, and passes it on to its audio.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple

from turnlab.conversation.latencies import Latencies
from turnlab.conversation.log import Event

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


#: The agent's method for each decision about the caller.
HANDLERS = {
    "listen": "on_speech_start",
    "speech_end": "on_speech_end",
    "commit": "on_commit",
    "dropped": "on_dropped",
    "hangup": "on_hangup",
}
_MARK = re.compile(r"#(\d+)")


class Audio(NamedTuple):
    """A synthesised reply, ready to be played."""

    text: str
    #: The generation that it really answers, whatever the agent takes it for.
    source: int


class Job(NamedTuple):
    """A request to a fake stage that has not finished."""

    stage: str
    source: int
    timer: Timer


class Harness:
    """``timings[n]`` holds while the caller has taken the floor ``n + 1`` times, and the last from then on.

    The recogniser finds no words in the generations that are ``wordless``.
    """

    def __init__(self, timings: Sequence[Latencies], wordless: Sequence[int] = ()) -> None:
        self.clock, self.player = Clock(), Player(self)
        self.log: list[Event] = []
        self.generation, self.latencies = 0, timings[0]
        self.listening = self.over = False
        self._timings, self._wordless = timings, wordless

    def note(self, kind: str, generation: int | None, cause: str = "") -> None:
        """Add an event to the log, at the present time."""
        self.log.append((self.clock.now, kind, generation, cause))

    def decide(self, kind: str, tell: Callable[[str], object], cause: str = "") -> None:
        """Log a decision about the caller, and ``tell`` the agent the name of its handler."""
        if self.over:
            return
        if kind == "listen":
            self.latencies = self._timings[min(self.generation, len(self._timings) - 1)]
            self.generation += 1
        if kind != "speech_end":
            self.listening, self.over = kind == "listen", kind == "hangup"
        self.note(kind, self.generation, cause)
        tell(HANDLERS[kind])

    def hang_up(self, cause: str) -> None:
        """The agent ends the call."""
        self.decide("hangup", lambda handler: None, cause)

    def transcribe(self, first: int, done: Callable[[str], object]) -> Job:
        """What the caller has said from generation ``first`` on."""
        said = [str(n) for n in range(first, self.generation + 1) if n not in self._wordless]
        text = f"utterance {' and '.join(said)} (#{self.generation})" if said else ""
        return self._start("transcription", self.latencies.transcription, self.generation, done, text)

    def think(self, transcript: str, done: Callable[[str], object]) -> Job:
        """Start the model. ``done`` gets its reply to the newest utterance in ``transcript``."""
        source = self._source(transcript)
        text = f"here is my whole answer to that (#{source})"
        return self._start("thinking", self.latencies.thinking, source, done, text)

    def synthesize(self, text: str, done: Callable[[Audio], object]) -> Job:
        """Start the synthesiser. ``done`` gets the audio."""
        source = self._source(text)
        return self._start("synthesis", self.latencies.synthesis, source, done, Audio(text, source))

    def write(self, text: str) -> None:
        """A side effect that cannot be taken back, such as a booking."""
        self.note("write", self._source(text))

    def cancel(self, job: Job) -> None:
        """A result that is nearly there arrives all the same."""
        if self.clock.cancel(job.timer, self.latencies.cancel):
            self.note("cancelled", job.source, job.stage)

    def _source(self, text: str) -> int:
        """Words of the agent's own, such as a reminder, belong to the generation in which it chose them."""
        marks = _MARK.findall(text)
        return max(map(int, marks)) if marks else self.generation

    def _start(
        self, stage: str, delay: float, source: int, done: Callable[..., object], result: object
    ) -> Job:
        self.note("speculate" if self.listening else "request", source, stage)
        return Job(stage, source, self.clock.after(delay, self._finish, stage, source, done, result))

    def _finish(self, stage: str, source: int, done: Callable[..., object], result: object) -> None:
        self.note("ready", source, stage)
        done(result)


class _Clip(NamedTuple):
    audio: Audio
    started: Callable[[], object]
    done: Callable[[str], object]


class Player:
    """Plays clips in turn. ``done`` gets the words that were heard, which are evenly paced."""

    def __init__(self, harness: Harness) -> None:
        self.audible = False
        #: The generation in which audio last began.
        self.answered = 0
        self._harness, self._oldest = harness, 0
        self._clips: deque[_Clip] = deque()
        self._timer: Timer = []
        self._began = self._length = 0.0

    def play(
        self,
        audio: Audio,
        started: Callable[[], object],
        done: Callable[[str], object],
        generation: int | None = None,
    ) -> None:
        """Audio that is offered for an out-of-date ``generation`` is refused."""
        if generation is not None and generation < self._oldest:
            self._harness.note("refused", audio.source)
            return
        self._harness.note("play", audio.source)
        self._clips.append(_Clip(audio, started, done))
        if len(self._clips) == 1:
            self._load()

    def stop(self, generation: int = 0) -> None:
        """Drop what has not begun, cut short what has, and refuse generations before this one."""
        self._oldest = max(self._oldest, generation)
        if not self._clips:
            return
        clock, lag = self._harness.clock, self._harness.latencies.stop
        waiting = len(self._clips) - 1 if self.audible else len(self._clips)
        dropped = [self._clips.pop() for _ in range(waiting)]
        if not self.audible:
            clock.cancel(self._timer)
        elif clock.cancel(self._timer, lag):
            self._timer = clock.after(lag, self._end, "stopped")
        for clip in reversed(dropped):
            self._harness.note("cancelled", clip.audio.source, "playback")
            clip.done("")

    def _load(self) -> None:
        self._timer = self._harness.clock.after(self._harness.latencies.playback, self._begin)

    def _begin(self) -> None:
        harness, clip = self._harness, self._clips[0]
        self.audible, self._began, self._length = True, harness.clock.now, harness.latencies.reply
        self._timer = harness.clock.after(self._length, self._end, "finished")
        self.answered = harness.generation
        harness.note("audio_start", clip.audio.source)
        clip.started()

    def _end(self, cause: str) -> None:
        clip, self.audible = self._clips.popleft(), False
        self._harness.note("audio_stop", clip.audio.source, cause)
        heard = clip.audio.text
        if cause == "stopped" and self._length:
            words = heard.split()
            heard = " ".join(
                words[: int(len(words) * (self._harness.clock.now - self._began) / self._length)]
            )
        if self._clips:
            self._load()
        clip.done(heard)
