"""turnlab's decision log and long wait. The export beside it imports this only if given log=."""

import asyncio
import contextlib
import importlib.metadata
import json
import logging
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pipecat.frames import frames
from pipecat.turns import user_start
from pipecat.turns import user_stop

INSTALLED = importlib.metadata.version('pipecat-ai')

logger = logging.getLogger("turnlab.export")


#: One step of the VAD, in seconds.
WINDOW = 0.032
#: For the detector, a turn begins with speech that follows at least this many seconds of silence.
TURN_GAP = 2.5


class DecisionLog:
    """One call's decisions as JSON lines. It holds times and scores, and neither audio nor words."""

    def __init__(self, folder: str | Path, call: str) -> None:
        self._call, self._path = call, Path(folder) / f"{quote(call, safe=' ')}.decisions.jsonl"

    def write(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"type": kind, "call": self._call, **fields}, allow_nan=False)
        try:
            # A call's name is often the caller's number, so a new folder is for this user alone.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(line + "\n")
        except OSError as error:  # A full disk must not end the call.
            logger.warning("A decision could not be logged: %s", error)


#: A caller who is silent for this many seconds has finished, so this wait cuts no hold short.
LONG_WAIT = 5.0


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

    async def is_finished_within(self, timeout: float) -> bool:
        """Wait for the scores to finish it, until ``timeout`` seconds into the pause at most."""
        if not self.finished.is_set():
            try:
                await asyncio.wait_for(self.finished.wait(), self.left_of(timeout))
            except asyncio.TimeoutError:  # noqa: UP041 (before Python 3.11 it is a class of its own)
                return False
        return True

    def left_of(self, wait: float) -> float:
        return max(self.began + wait - asyncio.get_running_loop().time(), 0.0)


class Call:
    """Keeps the caller's audio, asks the detector in each pause, and logs what is decided.

    Its clock is the seconds of audio heard so far, which is also the clock of the call's recording.

    Args:
        header: What the log says about the runtime, the detector and the measured setting.
        scorer: The detector, or None if none is asked.
        log: A folder for the decision log. Without it nothing is written.
        call: The name of the call's recording, without its extension. The log needs it.
        long_wait_share: The share of calls, drawn at random, in which every turn gets ``long_wait``.
        long_wait: Seconds. The log marks such a call, whose holds the agent has not cut short.
        language: The call's language, for a detector that takes one.
    """

    def __init__(
        self,
        header: dict[str, Any],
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
        if not 0 < long_wait <= 60:
            raise ValueError(f"long_wait is seconds, up to 60, not {long_wait!r}.")
        if long_wait_share and log is None:
            raise ValueError("long_wait_share needs log=, which marks the calls that got the long wait.")
        self.scorer = scorer
        self.log = None if log is None else DecisionLog(log, str(call))
        #: The wait of every turn, if this call was drawn for the long one.
        self.long_wait = long_wait if random.SystemRandom().random() < long_wait_share else None
        self._header = {"format": "turnlab-decisions", "version": 2, **header, "long_wait": False}
        if long_wait_share:
            self._header["long_wait_share"] = long_wait_share
        if self.long_wait:
            self._header |= {"long_wait": True, "long_wait_s": long_wait}

        #: A score above the threshold finishes a pause.
        self.threshold = math.inf
        #: The value that chose the waits.
        self.state: str | None = None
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
                    "The export failed. In the rest of this call, each turn waits for the timeout."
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

    def speech_started(self, windows_ago: int) -> None:
        self._leave_pause()
        onset = self._windows_ago(windows_ago)
        new_turn = onset - self._speech_end >= TURN_GAP
        if new_turn:
            self._turn_start = onset
        self._speech_end = math.inf

    def pause_started(self, windows_ago: int, *, ask_once: bool = False) -> Pause:
        """The detector is asked now, or at each of its score points, unless the caller goes on."""
        self._leave_pause()
        self.pause = pause = self.unscored_pause(windows_ago)
        self._speech_end = pause.start
        return pause

    def unscored_pause(self, windows_ago: int) -> Pause:
        """A pause that only its timeout ends."""
        return Pause(self._windows_ago(windows_ago), asyncio.get_running_loop().time() - windows_ago * WINDOW)

    def scored(self, pause: Pause, score: float | None, time: float, seconds: float) -> None:
        """Take the answer for the audio up to ``time``. None is an abstention."""
        if pause.finished.is_set():
            return
        pause.answer = {"score": score, "score_time": round(time, 5), "inference_s": round(seconds, 5)}
        if self.long_wait:
            self._record("wait", "long_wait", pause)
        elif score is not None and score > self.threshold:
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

    def _windows_ago(self, count: int) -> float:
        return max(math.floor(self.now / WINDOW + 1e-4) - count, 0) * WINDOW

    def _leave_pause(self) -> None:
        if self.pause:
            for task in self.pause.tasks:
                task.cancel()
        self.pause = None

    def _record(self, action: str, cause: str, pause: Pause | None) -> None:
        if self.log is None:
            return
        since_frame = min(asyncio.get_running_loop().time() - self._frame_arrived, self._frame_seconds)
        known: dict[str, Any] = (
            {"score": None} if pause is None else {**pause.answer, "speech_end": round(pause.start, 5)}
        )
        if ("by" in self._header or self.state is not None):
            known["state"] = self.state
        self.log.write("decision", time=round(self.now + since_frame, 5), action=action, cause=cause, **known)


class CallObserver(user_start.BaseUserTurnStartStrategy):
    """Tells ``Call`` what happens. As a start strategy it sees every frame, but it starts nothing."""

    def __init__(self, call: Call, context: Any) -> None:
        super().__init__()
        self._call, self._context = call, context

    async def process_frame(self, frame: frames.Frame) -> None:
        with self._call.falling_back():  # An exception would hide the frame from the other strategies.
            self._observe(frame)

    def _observe(self, frame: frames.Frame) -> None:
        call = self._call
        if isinstance(frame, frames.InputAudioRawFrame):
            call.hear(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            call.speech_started(windows_in(frame.start_secs))
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            call.pause_started(windows_in(frame.stop_secs))

    async def handle_user_turn_stopped(self) -> None:
        with self._call.falling_back():
            self._call.committed()

    async def cleanup(self) -> None:
        with self._call.falling_back():
            await self._call.aclose()


class PolicyStopStrategy(user_stop.BaseUserTurnStopStrategy):
    """Ends the turn when the scores have finished the pause, but between the policy's delay and timeout.

    Like Pipecat's own strategies it then waits for the transcript. Unlike them it holds up no frame while
    the detector works.
    """

    def __init__(self, call: Call, policy: dict[str, Any], wait_for_transcript: bool) -> None:
        super().__init__()
        self._call = call
        self._use(policy)
        self.wait_for_transcript = wait_for_transcript
        self._stt_latency = 0.0
        self._speaking = self._has_text = False
        self._in_pause = self._waited = self._stt_waited = self._finalized = False
        self._task: asyncio.Task[None] | None = None

    def _use(self, policy: dict[str, Any]) -> None:
        self._delay, self._timeout = policy["delay"], policy["timeout"]
        self._call.threshold = math.inf if policy.get("threshold") is None else policy["threshold"]

    async def process_frame(self, frame: frames.Frame) -> None:
        if isinstance(frame, frames.STTMetadataFrame):
            self._stt_latency = frame.ttfs_p99_latency
        elif isinstance(frame, frames.VADUserStartedSpeakingFrame):
            self._speaking = True
            self._leave_pause()
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self._speaking = False
            pause = self._call.pause or self._call.unscored_pause(windows_in(frame.stop_secs))
            self._enter_pause(pause, self._stt_latency)
        elif isinstance(frame, frames.InterimTranscriptionFrame):
            self._finalized = False
        elif isinstance(frame, frames.TranscriptionFrame):
            self._finalized = self._finalized or frame.finalized
            if frame.text.strip():
                self._has_text = True
                if not self._speaking and not self._in_pause:  # The VAD missed these words: no score.
                    self._enter_pause(self._call.unscored_pause(0), 0.0)
                await self._end_turn_if_ready()
        elif type(frame).__name__ == "TranscriptionFinalizedFrame":  # Only newer releases have it.
            self._finalized = True
            await self._end_turn_if_ready()

    async def handle_user_turn_started(self) -> None:
        self._has_text = False

    async def handle_user_turn_stopped(self) -> None:
        self._has_text = False
        self._leave_pause()

    async def cleanup(self) -> None:
        self._leave_pause()

    def _enter_pause(self, pause: Pause, stt_latency: float) -> None:
        self._in_pause, self._task = True, asyncio.create_task(self._wait_out(pause, stt_latency))

    def _leave_pause(self) -> None:
        if self._task and self._task is not asyncio.current_task():
            self._task.cancel()
        self._task = None
        self._in_pause = self._waited = self._stt_waited = self._finalized = False

    async def _wait_out(self, pause: Pause, stt_latency: float) -> None:
        if await pause.is_finished_within(self._timeout):
            await asyncio.sleep(pause.left_of(self._delay))
        self._waited = True
        if not await self._end_turn_if_ready():
            await asyncio.sleep(pause.left_of(stt_latency))
            self._stt_waited = True
            await self._end_turn_if_ready()

    async def _end_turn_if_ready(self) -> bool:
        transcribed = self._has_text and (self._finalized or self._stt_waited)
        if not self._waited or (self.wait_for_transcript and not transcribed):
            return False
        await self.handle_user_turn_stopped()
        if hasattr(self, "report_user_turn_stopped"):
            await self.report_user_turn_stopped()
        else:  # Its name before 1.15.
            await self.trigger_user_turn_stopped()
        return True


def windows_in(seconds: float) -> int:
    return max(round(seconds / WINDOW), 1)


def follow_call(
    strategies: dict[str, Any],
    setting: dict[str, Any],
    *,
    context: Any = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **options: Any,
) -> float | None:
    """Add what the setting or the log needs to the "start" and "stop" ``strategies``.

    Args:
        context: The call's ``LLMContext``, where the waits or the detector go by what the agent said.
        weights: The detector's .onnx file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **options: ``log``, ``call``, ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.

    Returns:
        The long wait, if this call was drawn for it.
    """
    policy, scorer = setting.get("policy"), None
    header: dict[str, Any] = {"runtime": "pipecat", "runtime_version": INSTALLED, "detector": None}
    stock_model = options.pop("stock_model", None)
    if stock_model:
        header["detector"] = {"name": "smart-turn", "version": None}
    header["setting"] = policy_of(setting) if "stop" in setting else None
    if "by" in options:
        header["by"] = options.pop("by")
        header["by_value"] = {state: policy_of(each) for state, each in options.pop("by_value").items()}
    call = Call(header, scorer, **options)
    if policy is None and call.log is None:
        return None

    if not hasattr(user_start.BaseUserTurnStartStrategy, "handle_user_turn_stopped"):
        raise ImportError(f"The decision log needs pipecat-ai 1.6.0 or later, not {INSTALLED}.")
    if call.long_wait:
        policy = {"delay": call.long_wait, "timeout": call.long_wait}
    if policy:
        wait_for_transcript = setting.get("stop", {}).get("wait_for_transcript", True)
        strategies["stop"] = [PolicyStopStrategy(call, policy, wait_for_transcript)]
    if stock_model and not policy:
        call.threshold = header["setting"]["threshold"]
        report_scores(stock_model, call)
    observer = CallObserver(call, context)
    strategies["start"].insert(0, observer)
    return call.long_wait


def report_scores(model: Any, call: Call) -> None:
    """Have Pipecat's own Smart Turn tell the log its scores. Its metrics would come after the commit."""
    analyze = model.analyze_end_of_turn

    async def analyze_and_report() -> Any:
        state, metrics = await analyze()
        with call.falling_back():
            if metrics and call.pause:
                call.scored(call.pause, metrics.probability, call.now, metrics.e2e_processing_time_ms / 1000)
        return state, metrics

    model.analyze_end_of_turn = analyze_and_report


def policy_of(setting: dict[str, Any]) -> dict[str, Any]:
    """The setting's threshold, and its waits from the end of speech."""
    if "policy" in setting:
        return setting["policy"]
    silence = windows_in(setting["vad"]["stop_secs"]) * WINDOW
    if "smart_turn" in setting:
        wait = max(math.ceil(setting["smart_turn"]["stop_secs"] * 1000 / 32), 1) * WINDOW
        return {"threshold": 0.5, "delay": round(silence, 9), "timeout": round(silence + wait, 9)}
    timeout = round(silence + setting["stop"]["user_speech_timeout"], 9)
    return {"threshold": None, "delay": timeout, "timeout": timeout}
