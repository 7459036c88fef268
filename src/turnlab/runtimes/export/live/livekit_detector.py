"""An export's turn detector for LiveKit Agents. No other exported code relies on a private interface.

LiveKit's public detector, ``predict_end_of_turn``, cannot serve: it gets no audio, is never asked without
a transcript, and does not learn of the commit.
"""

import asyncio
import importlib
import inspect
import math
import time
from typing import Any

from turnlab.runtimes.export.live.call import Call, Pause
from turnlab.runtimes.export.live.parts import WITH_CURVE, WITH_DETECTOR, WITH_STOCK_RULE
from turnlab.runtimes.export.live.timing import WINDOW
from turnlab.runtimes.export.live.values import DETECTOR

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
        if WITH_DETECTOR and self._has_model:
            self.model = DETECTOR["name"]
        self._start_windows = windows_in(setting["vad"]["min_speech_duration"])
        self._verdict: asyncio.Task[Any] | None = None
        self.use(setting)

    def use(self, setting: dict[str, Any]) -> None:
        model = setting.get("detector", {})
        self._timeout = setting["turn_handling"]["endpointing"].get("max_delay", 0.0)
        if WITH_CURVE:
            self.call.curve = model.get("curve", [])
        self.call.threshold = model.get("threshold", math.inf)
        self._ask_once = "unlikely_threshold" in model
        if WITH_STOCK_RULE and self._ask_once:  # By LiveKit's own rule, the threshold itself is enough.
            self.call.threshold = math.nextafter(model["unlikely_threshold"], -math.inf)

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
