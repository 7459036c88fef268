"""Following one LiveKit call: for the export's detector, the decision log and the long wait."""

from pathlib import Path
from typing import Any

from turnlab.runtimes.export.live.call import Call
from turnlab.runtimes.export.live.errors import logger
from turnlab.runtimes.export.live.livekit_detector import (
    ASKED_AFTER,
    PolicyDetector,
    interface_change,
    windows_in,
)
from turnlab.runtimes.export.live.parts import WITH_CURVE, WITH_DETECTOR, WITH_STATES
from turnlab.runtimes.export.live.smart_turn import Scorer
from turnlab.runtimes.export.live.timing import WINDOW
from turnlab.runtimes.export.live.values import DETECTOR, INSTALLED, RUNTIME

if WITH_DETECTOR and (change := interface_change()):
    raise ImportError(
        f"This export cannot work on livekit-agents {INSTALLED}, whose interface for turn detectors has "
        f"changed: {change}. Remove this file, or run: pip install livekit-agents=={RUNTIME['tested'][-1]}"
    )


def follow_call(
    handling: dict[str, Any],
    setting: dict[str, Any],
    *,
    detector: Any = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **options: Any,
) -> None:
    """Put a ``PolicyDetector`` into a session's ``turn_handling``, if the setting or the log needs one.

    Args:
        detector: Builds a turn detector of your own, in place of this file's.
        weights: The detector's .onnx file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **options: ``log``, ``call``, ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.
    """
    mode, scorer = setting.get("turn_detection"), None
    header: dict[str, Any] = {"runtime": "livekit", "runtime_version": INSTALLED, "detector": None}
    if WITH_DETECTOR and mode == "audio":
        if detector is None:
            location = weights if "weights" in DETECTOR else sidecar
            scorer = Scorer(location) if location else Scorer()
            header["detector"] = {"name": DETECTOR["name"], "version": DETECTOR["version"]}
        elif "unlikely_threshold" not in setting["detector"]:
            raise TypeError("This setting was measured with this file's own detector. Leave detector= out.")
    header["setting"] = policy_of(setting)
    if WITH_STATES and "by" in options:
        header["by"] = options.pop("by")
        header["by_value"] = {state: policy_of(each) for state, each in options.pop("by_value").items()}
    call = Call(header, scorer, **options)

    if scorer is None:
        if call.log is None:
            return
        if mode != "vad" or windows_in(setting["vad"]["min_silence_duration"]) < ASKED_AFTER:
            raise ValueError(
                "The decision log needs the export's own turn detector, or turn_detection='vad' with a "
                "min_silence_duration of 0.25 or more. Use LiveKit's session reports instead."
            )
        if change := interface_change():
            logger.error("This call is not logged: on livekit-agents %s, %s.", INSTALLED, change)
            return
    handling["turn_detection"] = PolicyDetector(call, setting)
    if call.long_wait:
        handling["endpointing"] = {"mode": "fixed", "min_delay": call.long_wait, "max_delay": call.long_wait}


def policy_of(setting: dict[str, Any]) -> dict[str, Any] | None:
    """The setting's threshold, and its waits from the end of speech, if those are fixed."""
    waits, model = setting["turn_handling"].get("endpointing"), setting.get("detector", {})
    if waits is None or setting["turn_detection"] == "stt" or waits["mode"] == "dynamic":
        return None
    if WITH_CURVE and "curve" in model:
        return {"curve": model["curve"], "delay": waits["min_delay"], "timeout": waits["max_delay"]}
    delay = round(max(waits["min_delay"], windows_in(setting["vad"]["min_silence_duration"]) * WINDOW), 9)
    threshold = model.get("threshold", model.get("unlikely_threshold"))
    return {"threshold": threshold, "delay": delay, "timeout": max(waits.get("max_delay", 0.0), delay)}
