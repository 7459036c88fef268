"""The values that a sweep tries unless it is told others."""

from collections.abc import Sequence
from typing import Any

from turnlab.core.grid import DEFAULT_WAITS
from turnlab.core.policies import Policy
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import Neutral, OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.vapi import Vapi

VAD_THRESHOLDS = (0.3, 0.5, 0.7)
_SHORT_DELAYS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
DELAYS = (*_SHORT_DELAYS, 1.2, 1.4, 1.6, 1.8, 2.0, 2.25, 2.5, 2.75, 3.0, 3.5, 4.0, 5.0)
MODEL_DELAYS = (0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0)
TIMEOUTS = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
MODEL_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
#: The plain timeouts that are tried, and the waits of a policy. No runtime hears silence much sooner.
WAITS = DEFAULT_WAITS[DEFAULT_WAITS >= 0.3]
MIN_DURATIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0)
MIN_WORDS = (0, 1, 2, 3, 4, 5)


def model_setting(today: Setting) -> Setting:
    """The rule and the one VAD that all policies with a model share."""
    return today.with_policy(Policy(0.5, 0.2, 1.0))


def own_rule_grid(setting: Setting, thresholds: Sequence[float]) -> dict[str, Sequence[Any]]:
    """The usual values of the options of the rule that ``setting`` runs. With a model, its VAD stays."""
    if isinstance(setting, OpenAI):
        if setting.has_model:
            return {"eagerness": ("low", "medium", "high")}
        return {"threshold": VAD_THRESHOLDS, "silence_duration_ms": [round(1000 * s) for s in DELAYS]}
    if getattr(setting, "curve", None):
        return {}
    if isinstance(setting, Pipecat) and setting.runs_policy and not setting.has_model:
        return {"timeout": DELAYS}
    if not setting.has_model:
        return {_vad_threshold(setting): VAD_THRESHOLDS, setting.knobs["delay"]: DELAYS}
    if isinstance(setting, Pipecat) and not setting.runs_policy:
        return {"smart_turn_stop_secs": TIMEOUTS}
    waits: dict[str, Sequence[Any]] = {
        setting.knobs["delay"]: MODEL_DELAYS,
        setting.knobs["timeout"]: TIMEOUTS,
    }
    if isinstance(setting, LiveKit) and not setting.runs_policy:
        within = [threshold for threshold in thresholds if 0 <= threshold <= 1]
        return {**waits, "unlikely_threshold": within or MODEL_THRESHOLDS}
    return {**waits, "threshold": thresholds or MODEL_THRESHOLDS}


def _vad_threshold(setting: Setting) -> str:
    if isinstance(setting, Pipecat):
        return "confidence"
    return "threshold" if isinstance(setting, OpenAI) else "activation_threshold"


def barge_in_grid(setting: Setting) -> dict[str, Sequence[Any]]:
    """The usual values of the options that decide when ``setting`` halts the agent."""
    if isinstance(setting, Pipecat):
        return {
            "confidence": (0.5, 0.7, 0.9),
            "start_secs": (0.1, 0.2, 0.3, 0.5, 0.8),
            "min_volume": (0.6, 0.7),
            "min_words": MIN_WORDS,
        }
    if isinstance(setting, OpenAI):
        return {} if setting.has_model else {"threshold": (*VAD_THRESHOLDS, 0.8, 0.9, 0.95)}
    if isinstance(setting, Vapi):
        return {"voice_seconds": MIN_DURATIONS[:5], "num_words": MIN_WORDS}

    grid: dict[str, Sequence[Any]] = {
        "activation_threshold": (*VAD_THRESHOLDS, 0.9),
        "min_duration": MIN_DURATIONS,
        "min_words": MIN_WORDS,
    }
    if isinstance(setting, Neutral) and setting.interruption == "adaptive":
        grid["interruption_threshold"] = MODEL_THRESHOLDS
    return grid
