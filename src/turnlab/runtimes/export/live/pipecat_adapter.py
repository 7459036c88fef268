"""An export's entry point for Pipecat."""

import math
import warnings
from pathlib import Path
from typing import Any

from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns import user_start, user_stop, user_turn_strategies

from turnlab.runtimes.export.live.call import CALL_OPTIONS, Call
from turnlab.runtimes.export.live.errors import logger
from turnlab.runtimes.export.live.no_detector import Scorer
from turnlab.runtimes.export.live.pipecat_strategies import CallObserver, PolicyStopStrategy, windows_in
from turnlab.runtimes.export.live.timing import WINDOW
from turnlab.runtimes.export.live.values import BY_VALUE, DETECTOR, EVIDENCE, INSTALLED, PROMPTS, SETTING

SERVICE_KEEPS_TURNS = (
    "A service of this agent, such as Deepgram Flux, finds the turns itself. It goes on doing so, and the "
    "exported setting and its log are not in use. To use them instead, pass replace_service_turns=True."
)


def user_params(
    setting: dict[str, Any] = SETTING,
    *,
    context: Any = None,
    weights: str | Path | None = None,
    sidecar: str | None = None,
    replace_service_turns: bool = False,
    **own: Any,
) -> LLMUserAggregatorParams:
    """The user aggregator's parameters for one call: yours, with the setting laid over them.

    Args:
        setting: SETTING, PREVIOUS or an entry of BY_VALUE.
        context: The call's ``LLMContext``, where the waits or the detector go by what the agent said.
        weights: The detector's .onnx file, if it is not beside this one.
        sidecar: The URL of ``turnlab serve``, if it is not the usual one on this machine.
        replace_service_turns: Use the setting even if a service, such as Deepgram Flux, finds turns itself.
        **own: Your agent's keywords for ``LLMUserAggregatorParams``. And ``log``, ``call``,
            ``long_wait_share``, ``long_wait`` and ``language``, as for ``Call``.
    """
    call_options = {name: own.pop(name) for name in CALL_OPTIONS if name in own}
    agents_own = own.get("user_turn_strategies")
    if isinstance(agents_own, user_turn_strategies.ExternalUserTurnStrategies):
        if not replace_service_turns:
            logger.warning(SERVICE_KEEPS_TURNS)
            return LLMUserAggregatorParams(**own)
        agents_own = None
    call = make_call(setting, weights if "weights" in DETECTOR else sidecar, call_options)
    if call.scorer and DETECTOR["reads_words"] and context is None:
        logger.warning("%s was measured with the agent's words. Pass context=.", DETECTOR["name"])

    follows_prompts = bool(PROMPTS) and setting is SETTING
    if follows_prompts and context is None:
        raise TypeError("This setting's waits go by what the agent has just asked. Pass context=.")

    stop = agents_own.stop if agents_own else None
    if "stop" in setting or call.long_wait:
        if stop:
            logger.info("The export takes the place of %s.", ", ".join(type(each).__name__ for each in stop))
        stop = [stop_strategy(setting, call)]
    if "start" in setting:
        start = start_strategies(setting["start"])
    elif agents_own:
        start = list(agents_own.start)
    else:
        start = start_strategies({"enable_interruptions": True})
    if "policy" in setting or call.log:
        if not hasattr(user_start.BaseUserTurnStartStrategy, "handle_user_turn_stopped"):
            raise ImportError(f"The decision log needs pipecat-ai 1.6.0 or later, not {INSTALLED}.")
        start.insert(0, CallObserver(call, context, stop[0].switch if stop and follows_prompts else None))

    if agents_own or replace_service_turns:
        own["user_turn_strategies"] = user_turn_strategies.UserTurnStrategies(start=start, stop=stop)
    else:
        own.update(unless_a_service_finds_turns(start, stop, own.get("user_turn_strategies_params")))
    if not (own.get("vad_analyzer") and setting.get("keep_own_vad")):
        own["vad_analyzer"] = SileroVADAnalyzer(params=VADParams(**setting["vad"]))
    params = LLMUserAggregatorParams(**own)
    # The watchdog ends any turn, so it must not be shorter than the longest wait.
    params.user_turn_stop_timeout = max(
        setting.get("user_turn_stop_timeout", params.user_turn_stop_timeout), call.long_wait or 0.0
    )
    return params


def switch(params: LLMUserAggregatorParams, value: str) -> None:
    """Take the waits that were chosen for this value, in the middle of the call that has these ``params``."""
    strategies: Any = params.user_turn_strategies
    for strategy in strategies.stop:
        if isinstance(strategy, PolicyStopStrategy):
            strategy.switch(value)


def make_call(setting: dict[str, Any], location: str | Path | None, options: dict[str, Any]) -> Call:
    scorer, detector = None, None
    if "policy" in setting and setting["policy"].get("threshold", 0.0) is not None:
        scorer = Scorer(location) if location else Scorer()
        detector = {"name": DETECTOR["name"], "version": DETECTOR["version"]}
    elif "smart_turn" in setting:
        detector = {"name": "smart-turn", "version": None}
    policy = policy_of(setting) if "stop" in setting else None
    header = {"runtime": "pipecat", "runtime_version": INSTALLED, "detector": detector, "setting": policy}
    if BY_VALUE and setting is SETTING:
        header["by"] = EVIDENCE.get("by", "state")
        header["by_value"] = {state: policy_of(each) for state, each in BY_VALUE.items()}
    call = Call(header, scorer, **options)
    if policy and "smart_turn" in setting:
        call.threshold = policy["threshold"]
    return call


def unless_a_service_finds_turns(start: list[Any], stop: list[Any] | None, params: Any) -> dict[str, Any]:
    """Parameters with strategies that give way, as Pipecat's defaults do, to those that a service brings."""
    if not hasattr(user_turn_strategies.UserTurnStrategies, "merge_with"):
        warnings.warn(
            f"On pipecat-ai {INSTALLED} this setting replaces the turns of a service that finds its own, "
            "such as Deepgram Flux. If that is meant, pass replace_service_turns=True. Else install 1.15.0.",
            RuntimeWarning,
            stacklevel=3,
        )
        return {"user_turn_strategies": user_turn_strategies.UserTurnStrategies(start=start, stop=stop)}

    class GivingWay(user_turn_strategies.UserTurnStrategies):
        def merge_with(self, recommended: Any, params: Any) -> Any:
            if recommended is None:
                return self
            logger.warning(SERVICE_KEEPS_TURNS)
            return recommended

    class AlwaysMerging(user_turn_strategies.UserTurnStrategiesParams):
        @property
        def replaces_service_strategies(self) -> bool:
            return False

    return {
        "user_turn_strategies": GivingWay(start=start, stop=stop),
        "user_turn_strategies_params": AlwaysMerging(**dict(params or {})),
    }


def start_strategies(options: dict[str, Any]) -> list[Any]:
    if "min_words" in options:
        return [user_start.MinWordsUserTurnStartStrategy(**options)]
    return [
        user_start.VADUserTurnStartStrategy(enable_interruptions=options["enable_interruptions"]),
        user_start.TranscriptionUserTurnStartStrategy(**options),
    ]


def stop_strategy(setting: dict[str, Any], call: Call) -> Any:
    wait_for_transcript = setting.get("stop", {}).get("wait_for_transcript", True)
    if call.long_wait:
        return PolicyStopStrategy(
            call, {"delay": call.long_wait, "timeout": call.long_wait}, wait_for_transcript
        )
    if policy := setting.get("policy"):
        return PolicyStopStrategy(call, policy, wait_for_transcript)
    if "smart_turn" in setting:
        model = LocalSmartTurnAnalyzerV3(params=SmartTurnParams(**setting["smart_turn"]))
        if call.log:
            report_scores(model, call)
        return user_stop.TurnAnalyzerUserTurnStopStrategy(turn_analyzer=model, **setting["stop"])
    return user_stop.SpeechTimeoutUserTurnStopStrategy(**setting["stop"])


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
    if "smart_turn" in setting:
        wait = max(math.ceil(setting["smart_turn"]["stop_secs"] * 1000 / 32), 1) * WINDOW
        return {"threshold": 0.5, "delay": round(silence, 9), "timeout": round(silence + wait, 9)}
    timeout = round(silence + setting["stop"]["user_speech_timeout"], 9)
    return {"threshold": None, "delay": timeout, "timeout": timeout}
