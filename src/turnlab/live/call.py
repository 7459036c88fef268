"""One live call, as both runtimes' adapters follow it."""

import asyncio
import contextlib
import logging
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .checks import LONGEST_WAIT
from .decision_log import DecisionLog
from .policies import Policies
from .timing import TURN_GAP, WINDOW
from .transcript import Transcript

logger = logging.getLogger("turnlab.export")

#: A caller who is silent for this many seconds has finished, so this wait cuts no hold short.
LONG_WAIT = 5.0
#: Seconds of audio kept beyond the detector's context.
SPARE_AUDIO = 6.0


class NoScore(Exception):
    """The detector gave no usable answer. ``cause`` is the word for it in the decision log."""

    def __init__(self, cause: str, problem: str) -> None:
        super().__init__(problem)
        self.cause = cause


class Pause:
    """A silence of the caller, and what the detector has said about it so far."""

    def __init__(self, start: float, began: float) -> None:
        #: Its start on the audio's clock, and on the event loop's.
        self.start, self.began = start, began
        #: The audio times at which the detector is still to be asked.
        self.asks: list[float] = []
        self.tasks: list[asyncio.Task[None]] = []
        self.answer: dict[str, Any] = {"score": None}
        self.finished = asyncio.Event()
        #: Set once the detector has answered, unless it has failed since. A pause that it is not asked about
        #: counts as answered.
        self.answered = asyncio.Event()
        self.answered.set()
        #: The shortest wait that a curve has given its scores.
        self.wait = math.inf
        self.failures: set[str] = set()

    async def until(self, event: asyncio.Event, seconds: float) -> None:
        """Wait for the event, but only until the pause is that many seconds long."""
        if not event.is_set():
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(event.wait(), self.left_of(seconds))

    async def finish_after(self, wait: float) -> None:
        await asyncio.sleep(self.left_of(wait))
        self.asks.clear()
        self.finished.set()

    def left_of(self, wait: float) -> float:
        return max(self.began + wait - asyncio.get_running_loop().time(), 0.0)


class Call:
    """Keeps the caller's audio, asks the detector in each pause, and logs what is decided.

    Its clock is the seconds of audio heard so far, which is also the clock of the call's recording.

    Args:
        header: What the log says about the runtime, the detector and the measured setting.
        policies: The setting's policies.
        detector: The export's ``DETECTOR``, which says what the scorer hears and when it is asked.
        scorer: Runs that detector. It is None if no detector is asked.
        log: A folder for the decision log. Without it nothing is written.
        call: The name of the call's recording, without its extension. The log needs it.
        long_wait_share: The share of calls, drawn at random, in which every turn gets ``long_wait``.
        long_wait: Seconds. The log marks such a call, whose holds the agent has not cut short.
        language: The call's language, for a detector that takes one.
    """

    def __init__(
        self,
        header: dict[str, Any],
        policies: Policies,
        detector: dict[str, Any],
        scorer: Any = None,
        *,
        log: str | Path | None = None,
        call: str | None = None,
        long_wait_share: float = 0.0,
        long_wait: float = LONG_WAIT,
        language: str = "unknown",
    ) -> None:
        if log is not None and not call:
            raise ValueError("The log needs call=, the name of this call's recording without its extension.")
        if not 0 <= long_wait_share <= 1:
            raise ValueError(f"long_wait_share is from 0 to 1 (0.05 means 5%), not {long_wait_share!r}.")
        if not 0 < long_wait <= LONGEST_WAIT:
            raise ValueError(f"long_wait is seconds, up to {LONGEST_WAIT:g}, not {long_wait!r}.")
        if long_wait_share and log is None:
            raise ValueError("long_wait_share needs log=, which marks the calls that got the long wait.")
        self.policies, self.detector, self.scorer = policies, detector, scorer
        self.language, self.transcript = language, Transcript()
        self.log = None if log is None else DecisionLog(log, str(call))
        #: The wait of every turn, if this call was drawn for the long one.
        self.long_wait = long_wait if random.SystemRandom().random() < long_wait_share else None
        self._header = {"format": "turnlab-decisions", "version": 2, **header, "long_wait": False}
        if long_wait_share:
            self._header["long_wait_share"] = long_wait_share
        if self.long_wait:
            self._header |= {"long_wait": True, "long_wait_s": long_wait}

        self.now = 0.0
        self.pause: Pause | None = None
        self._audio, self._rate = bytearray(), 0
        self._frame_seconds = self._frame_arrived = self._turn_start = 0.0
        self._speech_end = -math.inf
        self._failed = False

    @contextlib.contextmanager
    def falling_back(self) -> Iterator[None]:
        """Keep a failure from the runtime. The detector's input is then in doubt, so it is asked no more."""
        try:
            yield
        except Exception:
            if not self._failed:
                logger.exception(
                    "The export failed. In the rest of this call, each turn waits at least %g s.",
                    self.policies.fallback_wait,
                )
            self._failed = True
            self._leave_pause()

    def hear(self, pcm: bytes, rate: int, channels: int) -> None:
        """Take a frame of the caller's 16-bit audio. It never waits for the detector."""
        if not self._rate and self.log:
            self.log.write("call", **self._header)
        if rate != self._rate:
            self._audio, self._rate = bytearray(), rate
        self._frame_seconds = len(pcm) // (2 * channels) / rate
        self._frame_arrived = asyncio.get_running_loop().time()
        self.now += self._frame_seconds
        if self.scorer:
            self._audio += np.frombuffer(pcm, np.int16)[::channels].tobytes()
            del self._audio[: -2 * round((self.detector["context"] + SPARE_AUDIO) * rate)]
            self._ask_if_due()

    def speech_started(self, windows_ago: int) -> None:
        self._leave_pause()
        onset = self._windows_ago(windows_ago)
        new_turn = onset - self._speech_end >= TURN_GAP
        if new_turn:
            self._turn_start = onset
        self._speech_end = math.inf
        self.transcript.started("caller", onset, new_turn=new_turn)
        self.transcript.stopped("agent", self.now)  # How much longer it goes on depends on the barge-in.

    def pause_started(self, windows_ago: int) -> Pause:
        """The detector is asked now, or at each of its score points, unless the caller goes on."""
        self._leave_pause()
        self.pause = pause = self.unscored_pause(windows_ago)
        self._speech_end = pause.start
        self.transcript.stopped("caller", pause.start)
        self.policies.report_missing_state()
        if self.scorer and not self._failed:
            points = [windows_ago] if self.policies.current.ask_once else self.detector["score_windows"]
            windows = sorted({max(point, windows_ago) for point in points})
            pause.asks = [pause.start + window * WINDOW for window in windows]
            pause.answered.clear()
            self._ask_if_due()
        return pause

    def unscored_pause(self, windows_ago: int) -> Pause:
        """A pause that only its timeout ends."""
        return Pause(self._windows_ago(windows_ago), asyncio.get_running_loop().time() - windows_ago * WINDOW)

    async def is_finished(self, pause: Pause) -> bool:
        """Wait until the scores finish the pause, and say whether they did so before the timeout.

        A timeout was measured with a working detector. Without its answer, the pause gets the fallback wait.
        """
        policy = self.policies.current
        await pause.until(pause.finished, self.long_wait or policy.timeout)
        if pause.finished.is_set():
            return True
        if self._failed:
            await asyncio.sleep(pause.left_of(self.policies.fallback_wait))
        elif policy.delay < policy.timeout:
            await pause.until(pause.answered, self.policies.fallback_wait)
            if not pause.answered.is_set() and not pause.failures:
                logger.warning(
                    "%s did not answer in time, so this turn had its longest wait.", self.detector["name"]
                )
        return False

    def scored(self, pause: Pause, score: float | None, time: float, seconds: float) -> None:
        """Take the answer for the audio up to ``time``. None is an abstention."""
        if pause.finished.is_set():
            return
        pause.answer = {"score": score, "score_time": round(time, 5), "inference_s": round(seconds, 5)}
        pause.answered.set()
        policy = self.policies.current
        if self.long_wait:
            self._record("wait", "long_wait", pause)
        elif score is not None and policy.curve:
            wait = float(np.interp(score, *np.transpose(policy.curve)))
            if wait < min(pause.wait, policy.timeout):
                pause.wait = wait
                pause.tasks.append(asyncio.create_task(pause.finish_after(wait)))
            pause.answer["wait_s"] = round(min(pause.wait, wait), 5)
            self._record("wait", "score", pause)
        elif score is not None and score > policy.threshold:
            pause.asks.clear()
            pause.finished.set()
        else:
            self._record("wait", "abstained" if score is None else "score", pause)

    def committed(self) -> None:
        if self.long_wait:
            cause = "long_wait"
        elif self.pause is None:
            cause = "transcript"
        else:
            cause = "score" if self.pause.finished.is_set() else "timeout"
        self._record("commit", cause, self.pause)
        self._leave_pause()

    async def aclose(self) -> None:
        self._leave_pause()
        if self.scorer:
            await self.scorer.aclose()

    def _windows_ago(self, count: int) -> float:
        return max(math.floor(self.now / WINDOW + 1e-4) - count, 0) * WINDOW

    def _leave_pause(self) -> None:
        if self.pause:
            for task in self.pause.tasks:
                task.cancel()
        self.pause = None

    def _ask_if_due(self) -> None:
        pause = self.pause
        while pause and pause.asks and pause.asks[0] <= self.now + 1e-6:
            pause.tasks.append(asyncio.create_task(self._ask(pause, self._query(pause, pause.asks.pop(0)))))

    def _query(self, pause: Pause, time: float) -> dict[str, Any]:
        """What the detector may know at ``time``, cut as it was when it was measured."""
        start = max((pause.start if self.detector["streaming"] else time) - self.detector["context"], 0.0)
        if self.detector["lead_in"] is not None:
            start = max(start, self._turn_start - self.detector["lead_in"])
        last = len(self._audio) // 2 - round((self.now - time) * self._rate)
        count = min(round((time - start) * self._rate), last) if self.detector["hears_audio"] else 0
        query = {
            "start": round(time - count / self._rate, 6),
            "time": round(time, 5),
            "turn_start": round(self._turn_start, 5),
            "pause_start": round(pause.start, 5),
            "sample_rate": self._rate,
            "caller": np.frombuffer(self._audio[2 * (last - count) : 2 * last], np.int16),
        }
        if "serve" in self.detector:
            query |= {"language": self.language, "words": self.transcript.words(self.now)}
        return query

    async def _ask(self, pause: Pause, query: dict[str, Any]) -> None:
        loop = asyncio.get_running_loop()
        asked = loop.time()
        try:
            score = await self.scorer.score(query)
        except Exception as error:  # Whatever went wrong, the turn gets the fallback wait.
            pause.answered.clear()
            cause = error.cause if isinstance(error, NoScore) else "error"
            if cause not in pause.failures:
                pause.failures.add(cause)
                logger.warning(
                    "%s gave no score, so this turn may wait %g s: %s",
                    self.detector["name"],
                    max(self.policies.current.timeout, self.policies.fallback_wait),
                    error,
                )
                self._record("wait", cause, pause)
        else:
            self.scored(pause, score, query["time"], loop.time() - asked)

    def _record(self, action: str, cause: str, pause: Pause | None) -> None:
        if self.log is None:
            return
        since_frame = min(asyncio.get_running_loop().time() - self._frame_arrived, self._frame_seconds)
        known: dict[str, Any] = (
            {"score": None} if pause is None else {**pause.answer, "speech_end": round(pause.start, 5)}
        )
        if self.policies.by_state:
            known["state"] = self.policies.state
        self.log.write("decision", time=round(self.now + since_frame, 5), action=action, cause=cause, **known)
