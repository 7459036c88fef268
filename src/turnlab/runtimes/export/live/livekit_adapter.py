"""An export's entry points for LiveKit Agents, and its turn detector."""

import asyncio
import copy
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from livekit.agents import inference
from livekit.agents.voice import turn

from turnlab.runtimes.export.live.call import Call, Pause
from turnlab.runtimes.export.live.no_detector import Scorer
from turnlab.runtimes.export.live.timing import WINDOW
from turnlab.runtimes.export.live.values import BY_VALUE, DETECTOR, INSTALLED, SETTING

try:  # LiveKit wants its plugins imported at start-up, on the main thread.
    from livekit.plugins import silero
except ImportError:
    silero = None  # type: ignore[assignment]

#: LiveKit asks an audio detector after this many silent windows, and needs a VAD that waits as long.
ASKED_AFTER = 8


def session_options(
    setting: dict[str, Any] = SETTING,
    *,
    detector: Callable[..., Any] | None = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The keywords of ``AgentSession`` for one call. Make new ones for each call.

    Args:
        setting: SETTING, PREVIOUS or an entry of BY_VALUE.
        detector: Builds a turn detector of your own from ``unlikely_threshold=``, in place of this file's.
            A threshold does not carry over to another model, LiveKit's own included.
        weights: Smart Turn's file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **options: ``log``, ``call``, ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.
    """
    handling = copy.deepcopy(setting["turn_handling"])  # A session changes the dicts that it is given.
    mode, scorer, measured = setting["turn_detection"], None, None
    if mode == "audio" and detector is None:
        location = weights if "weights" in DETECTOR else sidecar
        scorer = Scorer(location) if location else Scorer()
        measured = {"name": DETECTOR["name"], "version": DETECTOR["version"]}
    header = {"runtime": "livekit", "runtime_version": INSTALLED, "detector": measured}
    call = Call({**header, "setting": policy_of(setting)}, scorer, **options)

    if call.log and not scorer:
        waits_enough = windows_in(setting["vad"]["min_silence_duration"]) >= ASKED_AFTER
        if mode != "vad" or not waits_enough or not hasattr(turn, "TurnDetectionEvent"):
            raise ValueError(
                "The decision log needs this file's own turn detector, or turn_detection='vad' with a "
                "min_silence_duration of 0.25 or more, on livekit-agents 1.6.1 or later. Use LiveKit's "
                "session reports instead."
            )
    if call.log or scorer:
        handling["turn_detection"] = PolicyDetector(call, setting)
    elif mode in ("vad", "stt"):
        handling["turn_detection"] = mode
    elif detector is None:
        raise TypeError("This setting has a text model. Pass detector=, a function that builds it.")
    elif "threshold" in setting["detector"]:
        raise TypeError("This setting was measured with this file's own turn detector. Leave detector= out.")
    else:
        handling["turn_detection"] = detector(**setting["detector"])
    if call.long_wait:
        handling["endpointing"] = {"mode": "fixed", "min_delay": call.long_wait, "max_delay": call.long_wait}
    return {
        "vad": make_vad(setting["vad_kind"], setting["vad"]),
        "turn_handling": handling,
        "aec_warmup_duration": setting["aec_warmup_duration"],
    }


def watch(session: Any) -> None:
    """Pass the session's words on to a detector that reads them. Call it before the session starts."""
    if not isinstance(session.turn_detection, PolicyDetector):
        return
    call = session.turn_detection.call

    @session.on("user_input_transcribed")
    def caller_said(event: Any) -> None:
        call.transcript.said("caller", event.transcript, call.now, final=event.is_final)

    @session.on("agent_state_changed")
    def agent_changed(event: Any) -> None:
        if event.new_state == "speaking":
            call.transcript.started("agent", call.now, new_turn=False)
        else:
            call.transcript.stopped("agent", call.now)

    @session.on("conversation_item_added")
    def agent_said(event: Any) -> None:
        if getattr(event.item, "role", None) == "assistant":
            call.transcript.said("agent", event.item.text_content or "", call.now)


def switch(session: Any, value: str) -> None:
    """Take the waits that were chosen for this value, in the middle of a call."""
    setting, detector = BY_VALUE.get(value, SETTING), session.turn_detection
    if isinstance(detector, PolicyDetector):
        if detector.call.long_wait:
            return
        detector.use(setting)
    elif "detector" in setting:
        detector.update_options(**setting["detector"])
    session.update_options(endpointing_opts=setting["turn_handling"]["endpointing"])


def make_vad(kind: str, options: dict[str, Any]) -> Any:
    if kind == "builtin":
        return inference.VAD(**options)
    if silero is None:
        raise ImportError("This setting has the plugin's VAD. Run: pip install livekit-plugins-silero")
    return silero.VAD.load(**options)


def policy_of(setting: dict[str, Any]) -> dict[str, Any] | None:
    """The setting's threshold, and its waits from the end of speech, if those are fixed."""
    waits, model = setting["turn_handling"]["endpointing"], setting.get("detector", {})
    if setting["turn_detection"] == "stt" or waits["mode"] == "dynamic":
        return None
    delay = round(max(waits["min_delay"], windows_in(setting["vad"]["min_silence_duration"]) * WINDOW), 9)
    threshold = model.get("threshold", model.get("unlikely_threshold"))
    return {"threshold": threshold, "delay": delay, "timeout": max(waits.get("max_delay", 0.0), delay)}


def windows_in(seconds: float) -> int:
    """Windows until their sum reaches ``seconds``, added up in floats as LiveKit does."""
    count, total = 1, WINDOW
    while total < seconds:
        count, total = count + 1, total + WINDOW
    return count


class PolicyDetector:
    """An audio turn detector for LiveKit, and also its stream.

    It answers 1 when a score passes the threshold, and 0 if none has by ``max_delay``. So it always
    answers: LiveKit would take a failed or late model for the end of the turn.
    """

    provider, is_fallback = "turnlab", False
    prediction_timeout = 120.0

    def __init__(self, call: Call, setting: dict[str, Any]) -> None:
        self.call, self.model = call, DETECTOR["name"] if call.scorer else "silence"
        self._start_windows = windows_in(setting["vad"]["min_speech_duration"])
        self._verdict: asyncio.Task[Any] | None = None
        self.use(setting)

    def use(self, setting: dict[str, Any]) -> None:
        model = setting.get("detector", {})
        self._timeout = setting["turn_handling"]["endpointing"].get("max_delay", 0.0)
        self._ask_once = "unlikely_threshold" in model
        if self._ask_once:  # By LiveKit's own rule, a score equal to the threshold is enough.
            self.call.threshold = math.nextafter(model["unlikely_threshold"], -math.inf)
        else:
            self.call.threshold = model.get("threshold", math.inf)

    def stream(self, **options: Any) -> "PolicyDetector":
        return self

    async def supports_language(self, language: Any) -> bool:
        return True

    async def unlikely_threshold(self, language: Any) -> float:
        return 0.5

    async def backchannel_threshold(self, language: Any) -> None:
        return None

    def push_audio(self, frame: Any) -> None:
        self.call.hear(bytes(frame.data), frame.sample_rate, frame.num_channels)

    def predict(self) -> "asyncio.Future[Any]":
        pause = self.call.pause_started(ASKED_AFTER, ask_once=self._ask_once)
        self._verdict = asyncio.create_task(self._judge(pause))
        return self._verdict

    def cancel_inference(self, *, timed_out: bool = False) -> None:
        """LiveKit calls this whenever the caller starts to speak."""
        self._drop_verdict()
        self.call.speech_started(self._start_windows)

    def flush(self, reason: str | None = None) -> None:
        if reason == "turn committed":
            self.call.committed()

    def end_input(self) -> None:
        self._drop_verdict()

    async def aclose(self) -> None:
        self._drop_verdict()
        await self.call.aclose()

    def _drop_verdict(self) -> None:
        if self._verdict:
            self._verdict.cancel()
        self._verdict = None

    async def _judge(self, pause: Pause) -> Any:
        finished = not self.call.scorer or await pause.is_finished_within(self._timeout)
        return turn.TurnDetectionEvent("eot_prediction", float(finished), time.time())
