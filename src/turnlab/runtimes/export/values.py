"""A setting as the values of an export, and back.

An export sets what was tuned, and beyond that only the options that the user stated, which are those off
their defaults. The rest stay the agent's own. Options that the runtime would ignore are left out too.

Values with a "policy" need the package ``turnlab_live``. All others are the runtime's own options.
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
    """What an export sets. The VAD is part of either choice, as the measurement holds only with it.

    ``detector`` says whether the export has a detector to run.
    """

    end_of_turn: bool
    barge_in: bool
    vad: bool = True
    detector: bool = False


def to_values(
    setting: Setting, scope: Scope, by_state: Mapping[str, Setting] | None = None
) -> dict[str, Any]:
    """``by_state`` has each dialogue state's setting, which differs from ``setting`` only in its waits."""
    if isinstance(setting, OpenAI):
        untuned = {"prefix_padding_ms", "interrupt_response"} - setting.changed().keys()
        options = _options(setting, *(name for name in setting.option_names if name not in untuned))
        audio = {"input": {"turn_detection": options}}
        return {"type": "session.update", "session": {"type": "realtime", "audio": audio}}

    scope = scope._replace(end_of_turn=scope.end_of_turn or states_end_of_turn(setting))
    has_policy = bool(by_state) or setting.runs_policy or (scope.detector and asks_detector(setting))
    values: dict[str, Any] = {}
    if has_policy and scope.end_of_turn:
        if by_state:
            values["policy_by_state"] = {state: _policy(own, scope) for state, own in by_state.items()}
        values["policy"] = _policy(setting, scope)
    if isinstance(setting, LiveKit):
        values |= _livekit_values(setting, scope, has_policy)
    else:
        assert isinstance(setting, Pipecat)
        values |= _pipecat_values(setting, scope, has_policy)
    if "vad" in values and not scope.vad and not _stated(setting, *setting.vad_options):
        values["keep_own_vad"] = True
    return values


def asks_detector(setting: Setting) -> bool:
    """Whether the export's own code would ask the setting's turn model. It never asks the agent's own."""
    return getattr(setting, "adapter", None) is not None and not getattr(setting, "has_own_model", False)


def longest_wait(setting: Setting) -> float:
    """The longest that a LiveKit or Pipecat setting waits in a pause, in seconds."""
    policy = setting.nominal_policy
    if isinstance(setting, LiveKit) and (policy is None or setting.has_own_model):
        return max(setting.min_delay, setting.max_delay)
    assert policy is not None
    return round(policy.timeout, 9)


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


def _stated(setting: Setting, *names: str) -> dict[str, Any]:
    return {name: value for name, value in setting.changed().items() if name in names}


def _policy(setting: Setting, scope: Scope) -> dict[str, Any]:
    """The setting's waits, as ``turnlab.live.policies`` reads them."""
    if not isinstance(setting, LiveKit):
        policy = setting.nominal_policy
        assert policy is not None
        if isinstance(policy, Curve):
            return {"curve": [list(point) for point in policy.points]}
        return dict(vars(policy)) if setting.has_model else {"timeout": policy.timeout}
    if setting.curve is not None:
        return {"curve": [list(point) for point in setting.curve.points]}
    if not (setting.uses_max_delay or setting.has_own_model):
        return {"timeout": setting.min_delay}
    waits = {"delay": setting.min_delay, "timeout": setting.max_delay}
    if scope.detector and asks_detector(setting):
        return _options(setting, "threshold" if setting.runs_policy else "unlikely_threshold") | waits
    return waits


def _livekit_values(setting: LiveKit, scope: Scope, has_policy: bool) -> dict[str, Any]:
    values: dict[str, Any] = {}
    handling, assumed = {}, _stated(setting, "release")
    if setting.has_own_model:
        # The agent keeps its model, with the threshold and the VAD that go with it.
        assumed |= _stated(
            setting, "turn_detection", "unlikely_threshold", "mode", "alpha", *setting.vad_options
        )
        if scope.end_of_turn and not has_policy:
            handling["endpointing"] = _own_models_delays(setting)
    elif scope.end_of_turn:
        values["turn_detection"] = setting.turn_detection
        if setting.has_model and not (scope.detector and asks_detector(setting)):
            values["detector"] = _options(setting, "unlikely_threshold")
        handling["endpointing"] = _endpointing(setting, has_policy)
    else:
        assumed["turn_detection"] = setting.turn_detection
    if interruption := _interruption(setting, scope.barge_in):
        handling["interruption"] = interruption
    # Even its default, once named, ends LiveKit's exemption of outbound calls from the echo warm-up.
    values |= {"turn_handling": handling, **_stated(setting, "aec_warmup_duration")}
    if not setting.has_own_model:
        vad = _options(setting, *setting.vad_options)
        values |= {"vad_kind": vad.pop("vad"), "vad": vad}
    return values | {"assumed": assumed} if assumed else values


def _own_models_delays(setting: LiveKit) -> dict[str, Any]:
    """Without the model's scores, max_delay was not measured, and its default here may not be the agent's."""
    if setting.has_model or _stated(setting, "max_delay") or setting.max_delay == setting.min_delay:
        return _options(setting, "min_delay", "max_delay")
    return _options(setting, "min_delay")


def _endpointing(setting: LiveKit, has_policy: bool) -> dict[str, Any]:
    names = ["mode"]
    if not has_policy:
        names += ["min_delay", "max_delay"] if setting.uses_max_delay else ["min_delay"]
    if setting.mode == "dynamic":
        names.append("alpha")
    return _options(setting, *names)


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
    options = {**values.get("vad", {}), **values.get("detector", {}), **values.get("assumed", {})}
    if "vad" in values:
        options["vad"] = values["vad_kind"]
    options |= {name: values[name] for name in ("turn_detection", "aec_warmup_duration") if name in values}
    policy = dict(values.get("policy", {}))
    if "delay" in policy:
        policy |= {"min_delay": policy.pop("delay"), "max_delay": policy.pop("timeout")}
    elif "timeout" in policy:
        policy["min_delay"] = policy.pop("timeout")
        if options.get("turn_detection") == "audio":  # This state has a plain timeout, and others a model.
            policy["turn_detection"] = "vad"
    return options | livekit_options(values["turn_handling"]) | policy


def _pipecat_values(setting: Pipecat, scope: Scope, has_policy: bool) -> dict[str, Any]:
    values: dict[str, Any] = {}
    assumed = _options(setting, "ttfs_p99_latency", "release")
    if not scope.end_of_turn:
        assumed["strategy"] = setting.strategy
    elif has_policy:
        values["stop"] = _options(setting, "wait_for_transcript")
    elif setting.has_model:
        values["smart_turn"] = {"stop_secs": setting.smart_turn_stop_secs}
        values["stop"] = _options(setting, "wait_for_transcript")
    else:
        values["stop"] = _options(setting, "user_speech_timeout", "wait_for_transcript")
    if scope.barge_in or _stated(setting, *setting.barge_in_options):
        values["start"] = _stated(setting, "min_words") | _options(
            setting, "use_interim", "enable_interruptions"
        )
    values |= _stated(setting, "user_turn_stop_timeout")
    return values | {"vad": _options(setting, *setting.vad_options), "assumed": assumed}


def _pipecat_options(values: Mapping[str, Any]) -> dict[str, Any]:
    options = {
        **values["vad"],
        **values.get("start", {}),
        **values.get("stop", {}),
        **values.get("assumed", {}),
    }
    policy = values.get("policy", {})
    if "curve" in policy or policy.get("threshold") is not None:
        options |= policy
    elif policy:
        options |= {"strategy": "timeout", "timeout": policy["timeout"]}
    elif "smart_turn" in values:
        options["smart_turn_stop_secs"] = values["smart_turn"]["stop_secs"]
    elif "stop" in values:
        options["strategy"] = "timeout"
    if "user_turn_stop_timeout" in values:
        options["user_turn_stop_timeout"] = values["user_turn_stop_timeout"]
    return options
