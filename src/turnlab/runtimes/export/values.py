"""A setting as the values of an export, and back.

An export sets what was tuned, and beyond that only the options that the user stated, which are those off
their defaults. The rest stay the agent's own. Options that the runtime would ignore are left out too.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from turnlab.core.policies import Curve
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat


class Scope(NamedTuple):
    """What an export sets. The VAD is part of either choice, as the measurement holds only with it."""

    end_of_turn: bool
    barge_in: bool
    vad: bool = True


def to_values(setting: Setting, scope: Scope) -> dict[str, Any]:
    if isinstance(setting, OpenAI):
        untuned = {"prefix_padding_ms", "interrupt_response"} - setting.changed().keys()
        options = _options(setting, *(name for name in setting.option_names if name not in untuned))
        audio = {"input": {"turn_detection": options}}
        return {"type": "session.update", "session": {"type": "realtime", "audio": audio}}
    scope = scope._replace(end_of_turn=scope.end_of_turn or states_end_of_turn(setting))
    if isinstance(setting, LiveKit):
        values = _livekit_values(setting, scope)
    else:
        assert isinstance(setting, Pipecat)
        values = _pipecat_values(setting, scope)
    if not scope.vad and not _stated(setting, *setting.vad_options):
        values["keep_own_vad"] = True
    return values


def states_end_of_turn(setting: Setting) -> bool:
    """Whether an option for the end of a turn is off the default of its kind of turn detection."""
    defaults, others = setting.defaults(), {*setting.vad_options, *setting.barge_in_options}
    names = [field.name for field in dataclasses.fields(setting) if field.name not in others]
    return any(getattr(setting, name) != getattr(defaults, name) for name in names)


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


def _points(curve: Curve) -> list[list[float]]:
    return [list(point) for point in curve.points]


def _stated(setting: Setting, *names: str) -> dict[str, Any]:
    return {name: value for name, value in setting.changed().items() if name in names}


def _livekit_values(setting: LiveKit, scope: Scope) -> dict[str, Any]:
    vad = _options(setting, *setting.vad_options)
    values = {"vad_kind": vad.pop("vad"), "vad": vad}
    handling, assumed = {}, _stated(setting, "release")
    if scope.end_of_turn:
        values["turn_detection"] = setting.turn_detection
        if setting.curve is not None:
            values["detector"] = {"curve": _points(setting.curve)}
        elif setting.has_model:
            values["detector"] = _options(
                setting, "threshold" if setting.runs_policy else "unlikely_threshold"
            )
        handling["endpointing"] = _endpointing(setting)
    else:
        assumed["turn_detection"] = setting.turn_detection
    if interruption := _interruption(setting, scope.barge_in):
        handling["interruption"] = interruption
    # Even its default, once named, ends LiveKit's exemption of outbound calls from the echo warm-up.
    values |= {"turn_handling": handling, **_stated(setting, "aec_warmup_duration")}
    return values | {"assumed": assumed} if assumed else values


def _endpointing(setting: LiveKit) -> dict[str, Any]:
    endpointing = _options(setting, "mode", "min_delay")
    if setting.uses_max_delay:
        endpointing["max_delay"] = setting.max_delay
    if setting.mode == "dynamic":
        endpointing["alpha"] = setting.alpha
    return endpointing


def _interruption(setting: LiveKit, is_tuned: bool) -> dict[str, Any]:
    if not setting.allow_interruptions:
        return {"enabled": False}
    stated = _stated(
        setting, "min_duration", "min_words", "resume_false_interruption", "false_interruption_timeout"
    )
    if not is_tuned:
        return stated
    # Left to itself, LiveKit may pick its hosted adaptive mode, under which nothing was measured.
    return {"mode": "vad", **_options(setting, "min_duration", "min_words"), **stated}


def _livekit_options(values: Mapping[str, Any]) -> dict[str, Any]:
    options = {
        "vad": values["vad_kind"],
        **values["vad"],
        **values.get("detector", {}),
        **values.get("assumed", {}),
    }
    options |= {name: values[name] for name in ("turn_detection", "aec_warmup_duration") if name in values}
    return options | livekit_options(values["turn_handling"])


def _pipecat_values(setting: Pipecat, scope: Scope) -> dict[str, Any]:
    values: dict[str, Any] = {"vad": _options(setting, *setting.vad_options)}
    assumed = _options(setting, "ttfs_p99_latency", "release")
    if scope.barge_in or _stated(setting, *setting.barge_in_options):
        values["start"] = _stated(setting, "min_words") | _options(
            setting, "use_interim", "enable_interruptions"
        )
    if not scope.end_of_turn:
        return values | {"assumed": assumed | {"strategy": setting.strategy}}
    stop = _options(setting, "wait_for_transcript")
    policy = setting.nominal_policy
    if isinstance(policy, Curve):
        values["policy"] = {"curve": _points(policy), "delay": policy.delay, "timeout": policy.timeout}
    elif setting.runs_policy:
        values["policy"] = dict(vars(policy))
    elif setting.has_model:
        values["smart_turn"] = {"stop_secs": setting.smart_turn_stop_secs}
    else:
        stop = {"user_speech_timeout": setting.user_speech_timeout, **stop}
    return values | {"stop": stop, **_stated(setting, "user_turn_stop_timeout"), "assumed": assumed}


def _pipecat_options(values: Mapping[str, Any]) -> dict[str, Any]:
    options = {
        **values["vad"],
        **values.get("start", {}),
        **values.get("stop", {}),
        **values.get("assumed", {}),
    }
    if "policy" in values and values["policy"].get("threshold", 0.0) is None:
        options |= {"strategy": "timeout", "timeout": values["policy"]["timeout"]}
    elif "policy" in values:
        options |= values["policy"]
    elif "smart_turn" in values:
        options["smart_turn_stop_secs"] = values["smart_turn"]["stop_secs"]
    elif "stop" in values:
        options["strategy"] = "timeout"
    if "user_turn_stop_timeout" in values:
        options["user_turn_stop_timeout"] = values["user_turn_stop_timeout"]
    return options
