"""Following one Pipecat call: for the export's policy, the decision log and the long wait."""

import math
from pathlib import Path
from typing import Any

from pipecat.turns import user_start

from turnlab.runtimes.export.live.call import Call
from turnlab.runtimes.export.live.errors import logger
from turnlab.runtimes.export.live.parts import (
    WITH_DETECTOR,
    WITH_PROMPTS,
    WITH_STATES,
    WITH_STOCK_RULE,
    WITH_WORDS,
)
from turnlab.runtimes.export.live.pipecat_strategies import CallObserver, PolicyStopStrategy, windows_in
from turnlab.runtimes.export.live.smart_turn import Scorer
from turnlab.runtimes.export.live.timing import WINDOW
from turnlab.runtimes.export.live.values import DETECTOR, INSTALLED, SETTING


def follow_call(
    strategies: dict[str, Any],
    setting: dict[str, Any],
    *,
    context: Any = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    **options: Any,
) -> float | None:
    """Add what the setting or the log needs to the "start" and "stop" ``strategies``.

    Args:
        context: The call's ``LLMContext``, where the waits or the detector go by what the agent said.
        weights: The detector's .onnx file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        **options: ``log``, ``call``, ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.

    Returns:
        The long wait, if this call was drawn for it.
    """
    policy, scorer = setting.get("policy"), None
    header: dict[str, Any] = {"runtime": "pipecat", "runtime_version": INSTALLED, "detector": None}
    if WITH_DETECTOR and policy and policy.get("threshold", 0.0) is not None:
        location = weights if "weights" in DETECTOR else sidecar
        scorer = Scorer(location) if location else Scorer()
        header["detector"] = {"name": DETECTOR["name"], "version": DETECTOR["version"]}
    if WITH_WORDS and scorer and DETECTOR["reads_words"] and context is None:
        logger.warning("%s was measured with the agent's words. Pass context=.", DETECTOR["name"])
    if WITH_STOCK_RULE:
        stock_model = options.pop("stock_model", None)
        if stock_model:
            header["detector"] = {"name": "smart-turn", "version": None}
    header["setting"] = policy_of(setting) if "stop" in setting else None
    if WITH_STATES and "by" in options:
        header["by"] = options.pop("by")
        header["by_value"] = {state: policy_of(each) for state, each in options.pop("by_value").items()}
    call = Call(header, scorer, **options)
    if policy is None and call.log is None:
        return None

    if not hasattr(user_start.BaseUserTurnStartStrategy, "handle_user_turn_stopped"):
        raise ImportError(f"The decision log needs pipecat-ai 1.6.0 or later, not {INSTALLED}.")
    if call.long_wait:
        policy = {"delay": call.long_wait, "timeout": call.long_wait}
    if policy:
        wait_for_transcript = setting.get("stop", {}).get("wait_for_transcript", True)
        strategies["stop"] = [PolicyStopStrategy(call, policy, wait_for_transcript)]
    if WITH_STOCK_RULE and stock_model and not policy:
        call.threshold = header["setting"]["threshold"]
        report_scores(stock_model, call)
    observer = CallObserver(call, context)
    if WITH_PROMPTS and setting is SETTING:
        if context is None:
            raise TypeError("This setting's waits go by what the agent has just asked. Pass context=.")
        observer.on_prompt = strategies["stop"][0].switch
    strategies["start"].insert(0, observer)
    return call.long_wait


def report_scores(model: Any, call: Call) -> None:
    """Have Pipecat's own Smart Turn tell the log its scores. Its metrics would come after the commit."""
    analyze = model.analyze_end_of_turn

    async def analyze_and_report() -> Any:
        state, metrics = await analyze()
        with call.falling_back():
            if metrics and call.pause:
                call.scored(call.pause, metrics.probability, call.now, metrics.e2e_processing_time_ms / 1000)
        return state, metrics

    model.analyze_end_of_turn = analyze_and_report


def policy_of(setting: dict[str, Any]) -> dict[str, Any]:
    """The setting's threshold, and its waits from the end of speech."""
    if "policy" in setting:
        return setting["policy"]
    silence = windows_in(setting["vad"]["stop_secs"]) * WINDOW
    if WITH_STOCK_RULE and "smart_turn" in setting:
        wait = max(math.ceil(setting["smart_turn"]["stop_secs"] * 1000 / 32), 1) * WINDOW
        return {"threshold": 0.5, "delay": round(silence, 9), "timeout": round(silence + wait, 9)}
    timeout = round(silence + setting["stop"]["user_speech_timeout"], 9)
    return {"threshold": None, "delay": timeout, "timeout": timeout}
