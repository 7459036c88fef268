"""A setting as the values of an export, and back. Options that the runtime would ignore are left out."""

from collections.abc import Mapping
from typing import Any

from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat


def to_values(setting: Setting) -> dict[str, Any]:
    if isinstance(setting, LiveKit):
        return _livekit_values(setting)
    if isinstance(setting, Pipecat):
        return _pipecat_values(setting)
    assert isinstance(setting, OpenAI)
    audio = {"input": {"turn_detection": _options(setting, *setting.option_names)}}
    return {"type": "session.update", "session": {"type": "realtime", "audio": audio}}


def to_options(values: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The runtime's name and the setting's options, from the values of any format so far."""
    if "turn_handling" in values:
        return "livekit", _livekit_options(values)
    if "session" in values:
        return "openai", dict(values["session"]["audio"]["input"]["turn_detection"])
    return "pipecat", _pipecat_options(values)


def livekit_options(turn_handling: Mapping[str, Any]) -> dict[str, Any]:
    """The options in LiveKit's ``turn_handling``. One that is not replayed is kept, to be refused."""
    options = dict(turn_handling)
    options |= options.pop("endpointing", {})
    for name, value in options.pop("interruption", {}).items():
        if name == "enabled":
            options["allow_interruptions"] = value
        elif name != "mode":
            options[name] = value
        elif value != "vad":
            options["interruption.mode"] = value
    return options


def _options(setting: Setting, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(setting, name)) is not None}


def _livekit_values(setting: LiveKit) -> dict[str, Any]:
    endpointing = _options(setting, "mode", "min_delay")
    if setting.uses_max_delay:
        endpointing["max_delay"] = setting.max_delay
    if setting.mode == "dynamic":
        endpointing["alpha"] = setting.alpha
    # Left to itself, LiveKit may pick its hosted adaptive mode, which was not replayed.
    interruption: dict[str, Any] = {"enabled": setting.allow_interruptions, "mode": "vad"}
    if setting.allow_interruptions:
        interruption |= _options(setting, "min_duration", "min_words")
        interruption["resume_false_interruption"] = setting.can_pause
        if setting.can_pause:
            interruption["false_interruption_timeout"] = setting.false_interruption_timeout

    vad = _options(setting, *setting.vad_options)
    values = {"vad_kind": vad.pop("vad"), "vad": vad, "turn_detection": setting.turn_detection}
    if setting.has_model:
        values["detector"] = _options(setting, "threshold" if setting.runs_policy else "unlikely_threshold")
    values["turn_handling"] = {"endpointing": endpointing, "interruption": interruption}
    return {**values, "aec_warmup_duration": setting.aec_warmup_duration}


def _livekit_options(values: Mapping[str, Any]) -> dict[str, Any]:
    options = {"vad": values["vad_kind"], **values["vad"], **values.get("detector", {})}
    options |= {name: values[name] for name in ("turn_detection", "aec_warmup_duration") if name in values}
    return options | livekit_options(values["turn_handling"])


def _pipecat_values(setting: Pipecat) -> dict[str, Any]:
    start = _options(setting, "use_interim", "enable_interruptions")
    if setting.min_words:
        start = {"min_words": setting.min_words, **start}
    values: dict[str, Any] = {"vad": _options(setting, *setting.vad_options), "start": start}
    stop = _options(setting, "wait_for_transcript")
    if setting.runs_policy:
        values["policy"] = dict(vars(setting.nominal_policy))
    elif setting.has_model:
        values["smart_turn"] = {"stop_secs": setting.smart_turn_stop_secs}
    else:
        stop = {"user_speech_timeout": setting.user_speech_timeout, **stop}
    values |= {"stop": stop, "user_turn_stop_timeout": setting.user_turn_stop_timeout}
    return {**values, "assumed": _options(setting, "ttfs_p99_latency", "release")}


def _pipecat_options(values: Mapping[str, Any]) -> dict[str, Any]:
    options = {**values["vad"], **values["start"], **values["stop"], **values.get("assumed", {})}
    if "policy" in values:
        options |= values["policy"]
    elif "smart_turn" in values:
        options["smart_turn_stop_secs"] = values["smart_turn"]["stop_secs"]
    else:
        options["strategy"] = "timeout"
    return {**options, "user_turn_stop_timeout": values["user_turn_stop_timeout"]}
