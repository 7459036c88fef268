"""An export's entry points for LiveKit Agents."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from livekit.agents import inference

from turnlab.runtimes.export.live.call import CALL_OPTIONS, Call
from turnlab.runtimes.export.live.errors import logger
from turnlab.runtimes.export.live.livekit_detector import (
    ASKED_AFTER,
    PolicyDetector,
    interface_change,
    windows_in,
)
from turnlab.runtimes.export.live.no_detector import Scorer
from turnlab.runtimes.export.live.states import prompt_after, setting_for
from turnlab.runtimes.export.live.timing import WINDOW
from turnlab.runtimes.export.live.values import (
    BY_VALUE,
    DETECTOR,
    EVIDENCE,
    INSTALLED,
    PROMPTS,
    RUNTIME,
    SETTING,
)

try:  # LiveKit wants its plugins imported at start-up, on the main thread.
    from livekit.plugins import silero
except ImportError:
    silero = None  # type: ignore[assignment]

if DETECTOR and (change := interface_change()):
    raise ImportError(
        f"This export cannot work on livekit-agents {INSTALLED}, whose interface for turn detectors has "
        f"changed: {change}. Remove this file, or run: pip install livekit-agents=={RUNTIME['tested'][-1]}"
    )

#: The keywords that ``AgentSession`` ignores beside a ``turn_handling``, each with its place in that.
OLDER_KEYWORDS = {
    "min_endpointing_delay": ("endpointing", "min_delay"),
    "max_endpointing_delay": ("endpointing", "max_delay"),
    "allow_interruptions": ("interruption", "enabled"),
    "discard_audio_if_uninterruptible": ("interruption", "discard_audio_if_uninterruptible"),
    "min_interruption_duration": ("interruption", "min_duration"),
    "min_interruption_words": ("interruption", "min_words"),
    "resume_false_interruption": ("interruption", "resume_false_interruption"),
    "false_interruption_timeout": ("interruption", "false_interruption_timeout"),
    "agent_false_interruption_timeout": ("interruption", "false_interruption_timeout"),
    "preemptive_generation": ("preemptive_generation", "enabled"),
}


def session_options(
    setting: dict[str, Any] = SETTING,
    *,
    detector: Callable[..., Any] | None = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **own: Any,
) -> dict[str, Any]:
    """The keywords of ``AgentSession`` for one call: yours, with the setting laid over them.

    Args:
        setting: SETTING, PREVIOUS or an entry of BY_VALUE.
        detector: Builds a turn detector of your own from ``unlikely_threshold=``, in place of this file's.
            A threshold does not carry over to another model, LiveKit's own included.
        weights: The detector's .onnx file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **own: Your agent's keywords for ``AgentSession``, ``turn_handling`` too. And ``log``, ``call``,
            ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.
    """
    scorer, measured = None, None
    if setting.get("turn_detection") == "audio" and detector is None:
        location = weights if "weights" in DETECTOR else sidecar
        scorer = Scorer(location) if location else Scorer()
        measured = {"name": DETECTOR["name"], "version": DETECTOR["version"]}
    header: dict[str, Any] = {"runtime": "livekit", "runtime_version": INSTALLED, "detector": measured}
    call_options = {name: own.pop(name) for name in CALL_OPTIONS if name in own}
    header["setting"] = policy_of(setting)
    if BY_VALUE and setting is SETTING:
        header["by"] = EVIDENCE.get("by", "state")
        header["by_value"] = {state: policy_of(each) for state, each in BY_VALUE.items()}
    call = Call(header, scorer, **call_options)

    handling = take_turn_handling(own)
    if "turn_detection" in setting or call.log:
        handling["turn_detection"] = turn_detection(setting, call, detector)
    for part, options in setting["turn_handling"].items():
        handling[part] = {**handling.get(part, {}), **options}
    if call.long_wait:
        handling["endpointing"] = {"mode": "fixed", "min_delay": call.long_wait, "max_delay": call.long_wait}
    if "aec_warmup_duration" in setting:
        own["aec_warmup_duration"] = setting["aec_warmup_duration"]
    if not ("vad" in own and setting.get("keep_own_vad")):
        own["vad"] = make_vad(setting["vad_kind"], setting["vad"])
    return {**own, "turn_handling": handling}


def take_turn_handling(own: dict[str, Any]) -> dict[str, Any]:
    """Take all that is about turns out of the agent's keywords, as one new ``turn_handling``."""
    handling: dict[str, Any] = {}
    if "turn_detection" in own:
        handling["turn_detection"] = own.pop("turn_detection")
    if isinstance(own.get("preemptive_generation"), dict):
        handling["preemptive_generation"] = dict(own.pop("preemptive_generation"))
    for keyword, (part, name) in OLDER_KEYWORDS.items():
        if keyword in own:
            handling.setdefault(part, {})[name] = own.pop(keyword)
    for part, options in (own.pop("turn_handling", None) or {}).items():
        handling[part] = {**handling.get(part, {}), **options} if isinstance(options, dict) else options
    return handling


def turn_detection(setting: dict[str, Any], call: Call, detector: Callable[..., Any] | None) -> Any:
    mode = setting.get("turn_detection")
    if call.scorer:
        return PolicyDetector(call, setting)
    if call.log:
        if mode != "vad" or windows_in(setting["vad"]["min_silence_duration"]) < ASKED_AFTER:
            raise ValueError(
                "The decision log needs this file's own turn detector, or turn_detection='vad' with a "
                "min_silence_duration of 0.25 or more. Use LiveKit's session reports instead."
            )
        if (change := interface_change()) is None:
            return PolicyDetector(call, setting)
        logger.error(
            "This call is not logged: on livekit-agents %s that cannot work (%s).", INSTALLED, change
        )
        call.long_wait = None  # No log would mark it.
    if mode in ("vad", "stt"):
        return mode
    if detector is None:
        raise TypeError("This setting has a text model. Pass detector=, a function that builds it.")
    if "unlikely_threshold" not in setting["detector"]:
        raise TypeError("This setting was measured with this file's own turn detector. Leave detector= out.")
    return detector(**setting["detector"])


def watch(session: Any, setting: dict[str, Any] = SETTING) -> None:
    """Follow what is said in a session that has this ``setting``. Call it before the session starts."""
    if PROMPTS and setting is SETTING:
        follow_prompts(session)
    if isinstance(session.turn_detection, PolicyDetector):
        pass_words_on(session, session.turn_detection.call)


def follow_prompts(session: Any) -> None:
    messages: list[tuple[Any, str]] = []

    @session.on("conversation_item_added")
    def someone_said(event: Any) -> None:
        role = getattr(event.item, "role", None)
        messages.append((role, getattr(event.item, "text_content", None) or ""))
        if role == "assistant":
            switch(session, prompt_after(messages))


def pass_words_on(session: Any, call: Call) -> None:
    @session.on("user_input_transcribed")
    def caller_said(event: Any) -> None:
        with call.falling_back():
            call.transcript.said("caller", event.transcript, call.now, final=event.is_final)

    @session.on("agent_state_changed")
    def agent_changed(event: Any) -> None:
        with call.falling_back():
            if event.new_state == "speaking":
                call.transcript.started("agent", call.now, new_turn=False)
            else:
                call.transcript.stopped("agent", call.now)

    @session.on("conversation_item_added")
    def agent_said(event: Any) -> None:
        with call.falling_back():
            if getattr(event.item, "role", None) == "assistant":
                call.transcript.said("agent", event.item.text_content or "", call.now)


def switch(session: Any, value: str) -> None:
    """Take the waits that were chosen for this value, in the middle of a call."""
    setting, detector = setting_for(value), session.turn_detection
    if isinstance(detector, PolicyDetector):
        detector.call.state = value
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
    waits, model = setting["turn_handling"].get("endpointing"), setting.get("detector", {})
    if waits is None or setting["turn_detection"] == "stt" or waits["mode"] == "dynamic":
        return None
    delay = round(max(waits["min_delay"], windows_in(setting["vad"]["min_silence_duration"]) * WINDOW), 9)
    if "curve" in model:
        return {"curve": model["curve"], "delay": waits["min_delay"], "timeout": waits["max_delay"]}
    threshold = model.get("threshold", model.get("unlikely_threshold"))
    return {"threshold": threshold, "delay": delay, "timeout": max(waits.get("max_delay", 0.0), delay)}
