# Lays a setting over the keywords of a LiveKit AgentSession. An export without the package holds a copy of
# this module.

import contextvars
import functools
import logging
from typing import Any

from livekit.agents import inference, utils

try:  # LiveKit wants its plugins imported at start-up, on the main thread.
    from livekit.plugins import silero
except ImportError:
    silero = None  # type: ignore[assignment]

logger = logging.getLogger("turnlab.export")

#: The keywords that are for the export, and not for ``AgentSession``.
CALL_KEYWORDS = ("log", "call", "long_wait_share", "long_wait", "language", "sidecar")
#: ``AgentSession`` ignores these keywords beside a ``turn_handling``, so they are moved to their place in it.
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
REALTIME = (
    "The realtime model finds turns itself. It goes on doing so, and the exported setting is not in use. "
    "To use the setting instead, pass replace_service_turns=True to session_options."
)
#: Tells ``watch`` the setting that this call was given, and its ``replace_service_turns``.
GIVEN: contextvars.ContextVar[tuple[Any, bool]] = contextvars.ContextVar("given", default=(None, False))


def options_for(
    setting: Any, *, replace_service_turns: bool = False, detector: Any = None, **own: Any
) -> Any:
    """Your ``own`` keywords for ``AgentSession``, with the setting laid over them."""
    if setting is not None and finds_turns(own.get("llm")) and not replace_service_turns:
        logger.warning(REALTIME)
        setting = None
    GIVEN.set((setting, replace_service_turns))
    if setting is None:
        return own

    handling = take_turn_handling(own)
    sets_mode = "mode" in setting["turn_handling"].get("interruption", {})
    if sets_mode and handling.get("interruption", {}).get("mode") != "vad":
        logger.warning("The export turns off LiveKit's adaptive interruption, which was not measured.")
    for part, options in setting["turn_handling"].items():
        handling[part] = {**handling.get(part, {}), **options}
    if "turn_detection" in setting:
        if handling.get("turn_detection", "vad") not in ("vad", setting["turn_detection"]):
            logger.warning("The export replaces your turn_detection, %r.", handling["turn_detection"])
        handling["turn_detection"] = setting["turn_detection"]
    if "detector" in setting:
        if detector is None:
            raise TypeError("This setting has a turn model. Pass detector=, a function that builds it.")
        handling["turn_detection"] = detector(**setting["detector"])
    if "aec_warmup_duration" in setting:
        own["aec_warmup_duration"] = setting["aec_warmup_duration"]
    if "vad" in setting and not ("vad" in own and setting.get("keep_own_vad")):
        if "vad" in own:
            logger.warning("The export replaces your vad= with the one that was measured: %s", setting["vad"])
        own["vad"] = make_vad(setting["vad_kind"], setting["vad"])
    return {**own, "turn_handling": handling}


def watch_agents(session: Any) -> None:
    """Check each ``Agent`` before it starts, since its own options come before the session's."""
    setting, replace_service_turns = GIVEN.get()
    if setting is None:
        return
    exported = [name for name in ("turn_detection", "vad") if name in setting]
    if "policy" in setting or "endpointing" in setting["turn_handling"]:
        exported += ["min_endpointing_delay", "max_endpointing_delay"]

    def checked(run: Any, agent: Any, *args: Any, **kwargs: Any) -> Any:
        model = agent.llm if utils.is_given(agent.llm) else session.llm
        if finds_turns(model) and not replace_service_turns and not utils.is_given(agent.turn_detection):
            logger.warning(REALTIME)
            agent.turn_detection = "realtime_llm"
        else:
            for name in exported:
                if utils.is_given(getattr(agent, name)):
                    logger.warning(
                        "%s has its own %s, which overrides the export.", type(agent).__name__, name
                    )
        return run(agent, *args, **kwargs)

    session.start = functools.partial(checked, session.start)
    session.update_agent = functools.partial(checked, session.update_agent)


def finds_turns(model: Any) -> bool:
    """Whether the language model is a realtime one that has turn detection of its own."""
    return bool(getattr(getattr(model, "capabilities", None), "turn_detection", False))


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


def make_vad(kind: str, options: dict[str, Any]) -> Any:
    if kind == "builtin":
        return inference.VAD(**options)
    if silero is None:
        raise ImportError("This setting has the plugin's VAD. Run: pip install livekit-plugins-silero")
    return silero.VAD.load(**options)
