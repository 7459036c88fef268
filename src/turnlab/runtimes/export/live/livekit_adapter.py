"""An export's entry points for LiveKit Agents."""

from typing import Any

from livekit.agents import inference

from turnlab.runtimes.export.live.call import Call
from turnlab.runtimes.export.live.keywords import KEYWORDS, log_module
from turnlab.runtimes.export.live.livekit_call import follow_call
from turnlab.runtimes.export.live.livekit_detector import PolicyDetector
from turnlab.runtimes.export.live.parts import (
    WITH_CALL,
    WITH_PROMPTS,
    WITH_STATES,
    WITH_STOCK_RULE,
    WITH_WORDS,
)
from turnlab.runtimes.export.live.states import prompt_after, setting_for
from turnlab.runtimes.export.live.values import BY_VALUE, EVIDENCE, SETTING

try:  # LiveKit wants its plugins imported at start-up, on the main thread.
    from livekit.plugins import silero
except ImportError:
    silero = None  # type: ignore[assignment]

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


def session_options(setting: dict[str, Any] = SETTING, **own: Any) -> dict[str, Any]:
    """The keywords of ``AgentSession`` for one call: your ``own``, with the setting laid over them."""
    ours = {name: own.pop(name) for name in (*KEYWORDS, "detector") if name in own}
    if WITH_STATES and setting is SETTING:
        ours |= {"by": EVIDENCE.get("by", "state"), "by_value": BY_VALUE}
    handling = take_turn_handling(own)
    if "turn_detection" in setting:
        handling["turn_detection"] = setting["turn_detection"]
    for part, options in setting["turn_handling"].items():
        handling[part] = {**handling.get(part, {}), **options}
    if WITH_CALL:
        follow_call(handling, setting, **ours)
    else:
        if ours.get("log") is not None or ours.get("long_wait_share"):
            log_module().follow_call(handling, setting, **ours)
    if WITH_STOCK_RULE and handling.get("turn_detection") in ("audio", "text"):
        if ours.get("detector") is None:
            raise TypeError("This setting has a turn model. Pass detector=, a function that builds it.")
        handling["turn_detection"] = ours["detector"](**setting["detector"])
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


def watch(session: Any, setting: dict[str, Any] = SETTING) -> None:
    """Follow what is said, if the ``setting`` goes by that. Call it before the session starts."""
    if WITH_PROMPTS and setting is SETTING:
        follow_prompts(session)
    if WITH_WORDS and isinstance(session.turn_detection, PolicyDetector):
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
    if getattr(detector, "provider", None) == "turnlab":  # The export's own, or that of its log.
        detector.call.state = value
        if detector.call.long_wait:
            return
        detector.use(setting)
    elif WITH_STOCK_RULE and "detector" in setting:
        detector.update_options(**setting["detector"])
    session.update_options(endpointing_opts=setting["turn_handling"]["endpointing"])


def make_vad(kind: str, options: dict[str, Any]) -> Any:
    if kind == "builtin":
        return inference.VAD(**options)
    if silero is None:
        raise ImportError("This setting has the plugin's VAD. Run: pip install livekit-plugins-silero")
    return silero.VAD.load(**options)
