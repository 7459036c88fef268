"""An export's turn detector for LiveKit Agents. No other exported code relies on a private interface.

LiveKit's public detector, ``predict_end_of_turn``, cannot serve: it gets no audio, is never asked without
a transcript, and does not learn of the commit.
"""

import asyncio
import importlib
import inspect
import sys
import time
from typing import Any

from livekit.agents import stt

from .call import Call, Pause
from .timing import WINDOW

#: LiveKit asks an audio detector after this many silent windows, and needs a VAD that waits as long.
ASKED_AFTER = 8
#: The module and the private protocols that ``PolicyDetector`` implements, and the calls that it lives on.
TURN_MODULE = "livekit.agents.voice.turn"
PROTOCOLS = ("_StreamingTurnDetector", "_StreamingTurnDetectorStream")
NEEDED_CALLS = {"stream", "push_audio", "predict", "cancel_inference", "flush"}


class PolicyDetector:
    """An audio turn detector for LiveKit, and also its stream.

    It answers 1 when a score passes the threshold or its wait on the curve is over, and 0 if neither has
    happened by the timeout. So it always answers: LiveKit would take a failed or late model for the end
    of the turn. Nor does it raise, which would end LiveKit's listening for the rest of the call.

    Args:
        call: The call, which asks the model.
        vad: The options of the session's VAD.
        waits: The session's ``SessionWaits``, which must learn when ``is_listening`` changes.
    """

    model, provider, is_fallback = "silence", "turnlab", False
    prediction_timeout = 120.0

    def __init__(self, call: Call, vad: dict[str, Any], waits: Any) -> None:
        self.call, self.waits = call, waits
        if call.scorer:
            self.model = call.detector["name"]
        #: Whether LiveKit is feeding it audio. It is not while an ``Agent`` has its own turn detection.
        self.is_listening = False
        self._start_windows = windows_in(vad["min_speech_duration"])
        self._verdict: asyncio.Task[Any] | None = None
        self._recognition: Any = None

    def describe_options(self) -> dict[str, Any]:
        """What LiveKit's session report shows of this detector."""
        return {
            "model": self.model,
            "provider": self.provider,
            "fallback_wait": self.call.policies.fallback_wait,
        }

    def stream(self, **options: Any) -> "PolicyDetector":
        # LiveKit tells a detector nothing about its session, but the object that calls this knows it. If a
        # release changes that, watch(session) still gives the session, and without it the waits stay long.
        self._recognition = sys._getframe(1).f_locals.get("self")
        return self

    async def supports_language(self, language: Any) -> bool:
        """LiveKit calls this just before it waits for the answer."""
        with self.call.falling_back():
            self._flush_recogniser()
        return True

    async def unlikely_threshold(self, language: Any) -> float:
        return 0.5

    async def backchannel_threshold(self, language: Any) -> None:
        return None

    def on_start_of_turn(self, started_at: float) -> None:
        """The call finds its turns as they were found when the setting was measured."""

    def push_audio(self, frame: Any) -> None:
        with self.call.falling_back():
            if not self.is_listening:
                self.is_listening = True
                self.waits.attach(getattr(self._recognition, "_session", None))
            self.call.hear(bytes(frame.data), frame.sample_rate, frame.num_channels)

    def predict(self, chat_ctx: Any = None) -> "asyncio.Future[Any]":
        pause = self.call.unscored_pause(ASKED_AFTER)
        with self.call.falling_back():
            pause = self.call.pause_started(ASKED_AFTER)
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
            self.is_listening = False
            self.waits.attach(None)
            await self.call.aclose()

    def _flush_recogniser(self) -> None:
        """Ask a ``manual_flush`` recogniser for its transcript now.

        LiveKit would ask only after this detector has answered, which is when the wait is already over.
        """
        pipeline = getattr(self._recognition, "_stt_pipeline", None)
        if self.call.scorer and pipeline is not None and getattr(pipeline, "manual_flush", False):
            self._recognition._stt_flush_requested = (
                self._recognition._stt_flush_requested or pipeline.flush()
            )

    def _drop_verdict(self) -> None:
        if self._verdict:
            self._verdict.cancel()
        self._verdict = None

    async def _judge(self, pause: Pause) -> Any:
        return prediction(not self.call.scorer or await self.call.is_finished(pause))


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


def misses_flush() -> bool:
    """Whether this release has ``manual_flush``, without the private names that flushing needs."""
    if not hasattr(stt.STTCapabilities, "manual_flush"):
        return False
    try:
        module = importlib.import_module("livekit.agents.voice.audio_recognition")
        names = {*module.AudioRecognition.__init__.__code__.co_names, *dir(module._STTPipeline)}
    except (ImportError, AttributeError):
        return True
    return not names >= {"_stt_pipeline", "_stt_flush_requested", "manual_flush", "flush"}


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
