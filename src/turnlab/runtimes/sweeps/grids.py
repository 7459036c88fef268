"""The values that a sweep tries unless it is told others."""

from collections.abc import Sequence
from typing import Any

from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import Neutral, OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat

VAD_THRESHOLDS = (0.3, 0.5, 0.7)
VAD_SILENCES = (0.25, 0.4, 0.55)
_SHORT_DELAYS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
DELAYS = (*_SHORT_DELAYS, 1.2, 1.4, 1.6, 1.8, 2.0, 2.25, 2.5, 2.75, 3.0, 3.5, 4.0, 5.0)
MODEL_DELAYS = (0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0)
TIMEOUTS = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
MODEL_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
MIN_DURATIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0)
MIN_WORDS = (0, 1, 2, 3, 4, 5)


def endpoint_grid(setting: Setting) -> dict[str, Sequence[Any]]:
    """The usual values of the options that decide when ``setting`` ends a turn."""
    if isinstance(setting, Pipecat):
        if setting.has_model:
            silences = (0.2, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)
            return {"confidence": (0.5, 0.7), "stop_secs": silences, "smart_turn_stop_secs": TIMEOUTS}
        return {"confidence": VAD_THRESHOLDS, "stop_secs": (0.2, 0.4, 0.6), "user_speech_timeout": DELAYS}
    if isinstance(setting, OpenAI):
        if setting.has_model:
            return {"eagerness": ("low", "medium", "high")}
        return {"threshold": VAD_THRESHOLDS, "silence_duration_ms": [round(1000 * s) for s in DELAYS]}

    vad = {"activation_threshold": VAD_THRESHOLDS, "min_silence_duration": VAD_SILENCES}
    if not setting.has_model:
        return {**vad, setting.knobs["delay"]: DELAYS}
    if isinstance(setting, LiveKit):
        return {
            **vad,
            "min_delay": MODEL_DELAYS,
            "max_delay": TIMEOUTS,
            "unlikely_threshold": MODEL_THRESHOLDS,
        }
    return {**vad, "delay": MODEL_DELAYS, "timeout": TIMEOUTS, "threshold": MODEL_THRESHOLDS}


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

    grid: dict[str, Sequence[Any]] = {
        "activation_threshold": (*VAD_THRESHOLDS, 0.9),
        "min_duration": MIN_DURATIONS,
        "min_words": MIN_WORDS,
    }
    if isinstance(setting, Neutral) and setting.interruption == "adaptive":
        grid["interruption_threshold"] = MODEL_THRESHOLDS
    return grid
