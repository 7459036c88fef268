"""turnlab's decision log and long wait. The export beside it imports this only if given log=."""

import asyncio
import contextlib
import importlib
import importlib.metadata
import inspect
import json
import logging
import math
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

INSTALLED = importlib.metadata.version('livekit-agents')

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


#: LiveKit asks an audio detector after this many silent windows, and needs a VAD that waits as long.
ASKED_AFTER = 8
#: The module and the private protocols that ``PolicyDetector`` implements, and the calls that it lives on.
TURN_MODULE = "livekit.agents.voice.turn"
PROTOCOLS = ("_StreamingTurnDetector", "_StreamingTurnDetectorStream")
NEEDED_CALLS = {"stream", "push_audio", "predict", "cancel_inference", "flush"}


class PolicyDetector:
    """An audio turn detector for LiveKit, and also its stream.

    It answers 1 when a score passes the threshold or its wait on the curve is over, and 0 if neither has
    happened by ``max_delay``. So it always answers: LiveKit would take a failed or late model for the end
    of the turn. Nor does it raise, which would end LiveKit's listening for the rest of the call.
    """

    model, provider, is_fallback = "silence", "turnlab", False
    prediction_timeout = 120.0

    def __init__(self, call: Call, setting: dict[str, Any]) -> None:
        self.call, self._has_model = call, call.scorer is not None
        self._start_windows = windows_in(setting["vad"]["min_speech_duration"])
        self._verdict: asyncio.Task[Any] | None = None
        self.use(setting)

    def use(self, setting: dict[str, Any]) -> None:
        model = setting.get("detector", {})
        self._timeout = setting["turn_handling"]["endpointing"].get("max_delay", 0.0)
        self.call.threshold = model.get("threshold", math.inf)
        self._ask_once = "unlikely_threshold" in model

    def stream(self, **options: Any) -> "PolicyDetector":
        return self

    async def supports_language(self, language: Any) -> bool:
        return True

    async def unlikely_threshold(self, language: Any) -> float:
        return 0.5

    async def backchannel_threshold(self, language: Any) -> None:
        return None

    def on_start_of_turn(self, started_at: float) -> None:
        """The call finds its turns as they were found when the setting was measured."""

    def push_audio(self, frame: Any) -> None:
        with self.call.falling_back():
            self.call.hear(bytes(frame.data), frame.sample_rate, frame.num_channels)

    def predict(self, chat_ctx: Any = None) -> "asyncio.Future[Any]":
        pause = self.call.unscored_pause(ASKED_AFTER)
        with self.call.falling_back():
            pause = self.call.pause_started(ASKED_AFTER, ask_once=self._ask_once)
        self._verdict = asyncio.create_task(self._judge(pause))
        return self._verdict

    def cancel_inference(self, *, timed_out: bool = False) -> None:
        """LiveKit calls this whenever the caller starts to speak."""
        self._drop_verdict()
        with self.call.falling_back():
            self.call.speech_started(self._start_windows)

    def flush(self, reason: str | None = None) -> None:
        if reason == "turn committed":
            with self.call.falling_back():
                self.call.committed()

    def end_input(self) -> None:
        self._drop_verdict()

    async def aclose(self) -> None:
        self._drop_verdict()
        with self.call.falling_back():
            await self.call.aclose()

    def _drop_verdict(self) -> None:
        if self._verdict:
            self._verdict.cancel()
        self._verdict = None

    async def _judge(self, pause: Pause) -> Any:
        return prediction(not self._has_model or await pause.is_finished_within(self._timeout))


def prediction(finished: bool) -> Any:
    return importlib.import_module(TURN_MODULE).TurnDetectionEvent(
        type="eot_prediction", end_of_turn_probability=float(finished), last_speaking_time=time.time()
    )


def interface_change() -> str | None:
    """How the installed LiveKit's private interface differs from ``PolicyDetector``'s, if it does."""
    try:
        prediction(True)
        protocols = [getattr(importlib.import_module(TURN_MODULE), name) for name in PROTOCOLS]
    except (ImportError, AttributeError, TypeError) as error:
        return str(error)
    members = {}
    for protocol in protocols:
        names = [*dir(protocol), *getattr(protocol, "__annotations__", {})]
        members.update({name: getattr(protocol, name, None) for name in names if not name.startswith("_")})
    if gone := NEEDED_CALLS - set(members):
        return f"it no longer calls {', '.join(sorted(gone))}"
    for name, theirs in members.items():
        if not hasattr(PolicyDetector, name):
            return f"it needs {name}"
        if callable(theirs) and not can_stand_for(getattr(PolicyDetector, name), theirs):
            return f"it calls {name} in another way"
    return None


def can_stand_for(ours: Any, theirs: Any) -> bool:
    try:
        inspect.signature(ours).bind(**dict.fromkeys(inspect.signature(theirs).parameters))
    except TypeError:
        return False
    return inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)


def windows_in(seconds: float) -> int:
    """Windows until their sum reaches ``seconds``, added up in floats as LiveKit does."""
    count, total = 1, WINDOW
    while total < seconds:
        count, total = count + 1, total + WINDOW
    return count


def follow_call(
    handling: dict[str, Any],
    setting: dict[str, Any],
    *,
    detector: Any = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **options: Any,
) -> None:
    """Put a ``PolicyDetector`` into a session's ``turn_handling``, if the setting or the log needs one.

    Args:
        detector: Builds a turn detector of your own, in place of this file's.
        weights: The detector's .onnx file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **options: ``log``, ``call``, ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.
    """
    mode, scorer = setting.get("turn_detection"), None
    header: dict[str, Any] = {"runtime": "livekit", "runtime_version": INSTALLED, "detector": None}
    header["setting"] = policy_of(setting)
    if "by" in options:
        header["by"] = options.pop("by")
        header["by_value"] = {state: policy_of(each) for state, each in options.pop("by_value").items()}
    call = Call(header, scorer, **options)

    if scorer is None:
        if call.log is None:
            return
        if mode != "vad" or windows_in(setting["vad"]["min_silence_duration"]) < ASKED_AFTER:
            raise ValueError(
                "The decision log needs the export's own turn detector, or turn_detection='vad' with a "
                "min_silence_duration of 0.25 or more. Use LiveKit's session reports instead."
            )
        if change := interface_change():
            logger.error("This call is not logged: on livekit-agents %s, %s.", INSTALLED, change)
            return
    handling["turn_detection"] = PolicyDetector(call, setting)
    if call.long_wait:
        handling["endpointing"] = {"mode": "fixed", "min_delay": call.long_wait, "max_delay": call.long_wait}


def policy_of(setting: dict[str, Any]) -> dict[str, Any] | None:
    """The setting's threshold, and its waits from the end of speech, if those are fixed."""
    waits, model = setting["turn_handling"].get("endpointing"), setting.get("detector", {})
    if waits is None or setting["turn_detection"] == "stt" or waits["mode"] == "dynamic":
        return None
    delay = round(max(waits["min_delay"], windows_in(setting["vad"]["min_silence_duration"]) * WINDOW), 9)
    threshold = model.get("threshold", model.get("unlikely_threshold"))
    return {"threshold": threshold, "delay": delay, "timeout": max(waits.get("max_delay", 0.0), delay)}


try:  # LiveKit wants its plugins imported at start-up, on the main thread.
    from livekit.plugins import silero
except ImportError:
    silero = None  # type: ignore[assignment]
