"""An export's entry point for Pipecat."""

import warnings
from typing import Any

from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns import user_start, user_stop, user_turn_strategies

from turnlab.runtimes.export.live.errors import logger
from turnlab.runtimes.export.live.keywords import KEYWORDS, log_module
from turnlab.runtimes.export.live.parts import WITH_CALL, WITH_STATES, WITH_STOCK_RULE
from turnlab.runtimes.export.live.pipecat_call import follow_call
from turnlab.runtimes.export.live.pipecat_strategies import PolicyStopStrategy
from turnlab.runtimes.export.live.values import BY_VALUE, EVIDENCE, INSTALLED, SETTING

SERVICE_KEEPS_TURNS = (
    "A service of this agent, such as Deepgram Flux, finds the turns itself. It goes on doing so, and the "
    "exported setting and its log are not in use. To use them instead, pass replace_service_turns=True."
)


def user_params(
    setting: dict[str, Any] = SETTING, *, replace_service_turns: bool = False, **own: Any
) -> LLMUserAggregatorParams:
    """The user aggregator's parameters for one call: your ``own``, with the setting laid over them."""
    ours = {name: own.pop(name) for name in (*KEYWORDS, "context") if name in own}
    if WITH_STATES and setting is SETTING:
        ours |= {"by": EVIDENCE.get("by", "state"), "by_value": BY_VALUE}
    agents_own = own.get("user_turn_strategies")
    if isinstance(agents_own, user_turn_strategies.ExternalUserTurnStrategies):
        if not replace_service_turns:
            logger.warning(SERVICE_KEEPS_TURNS)
            return LLMUserAggregatorParams(**own)
        agents_own = None

    strategies: dict[str, Any] = {"stop": agents_own.stop if agents_own else None}
    if agents_own and "start" not in setting:
        strategies["start"] = list(agents_own.start)
    else:
        strategies["start"] = start_strategies(setting.get("start", {"enable_interruptions": True}))
    if "stop" in setting and strategies["stop"]:
        logger.info("The export takes the place of %s.", [type(each).__name__ for each in strategies["stop"]])
    if "user_speech_timeout" in setting.get("stop", {}):
        strategies["stop"] = [user_stop.SpeechTimeoutUserTurnStopStrategy(**setting["stop"])]
    if WITH_STOCK_RULE and "smart_turn" in setting:
        model = LocalSmartTurnAnalyzerV3(params=SmartTurnParams(**setting["smart_turn"]))
        strategies["stop"] = [
            user_stop.TurnAnalyzerUserTurnStopStrategy(turn_analyzer=model, **setting["stop"])
        ]
        ours["stock_model"] = model
    if WITH_CALL:
        long_wait = follow_call(strategies, setting, **ours)
    else:
        is_logged = ours.get("log") is not None or ours.get("long_wait_share")
        long_wait = log_module().follow_call(strategies, setting, **ours) if is_logged else None

    if agents_own or replace_service_turns:
        own["user_turn_strategies"] = user_turn_strategies.UserTurnStrategies(**strategies)
    else:
        own.update(unless_a_service_finds_turns(strategies, own.get("user_turn_strategies_params")))
    if not (own.get("vad_analyzer") and setting.get("keep_own_vad")):
        own["vad_analyzer"] = SileroVADAnalyzer(params=VADParams(**setting["vad"]))
    params = LLMUserAggregatorParams(**own)
    # The watchdog ends any turn, so it must not be shorter than the longest wait.
    watchdog = setting.get("user_turn_stop_timeout", params.user_turn_stop_timeout)
    params.user_turn_stop_timeout = max(watchdog, long_wait or 0.0)
    return params


def switch(params: LLMUserAggregatorParams, value: str) -> None:
    """Take the waits that were chosen for this value, in the middle of the call that has these ``params``."""
    strategies: Any = params.user_turn_strategies
    for strategy in strategies.stop:
        if isinstance(strategy, PolicyStopStrategy):
            strategy.switch(value)


def unless_a_service_finds_turns(strategies: dict[str, Any], params: Any) -> dict[str, Any]:
    """Parameters with strategies that give way, as Pipecat's defaults do, to those that a service brings."""
    if not hasattr(user_turn_strategies.UserTurnStrategies, "merge_with"):
        warnings.warn(
            f"On pipecat-ai {INSTALLED} this setting replaces the turns of a service that finds its own, "
            "such as Deepgram Flux. If that is meant, pass replace_service_turns=True. Else install 1.15.0.",
            RuntimeWarning,
            stacklevel=3,
        )
        return {"user_turn_strategies": user_turn_strategies.UserTurnStrategies(**strategies)}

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
        "user_turn_strategies": GivingWay(**strategies),
        "user_turn_strategies_params": AlwaysMerging(**dict(params or {})),
    }


def start_strategies(options: dict[str, Any]) -> list[Any]:
    if "min_words" in options:
        return [user_start.MinWordsUserTurnStartStrategy(**options)]
    return [
        user_start.VADUserTurnStartStrategy(enable_interruptions=options["enable_interruptions"]),
        user_start.TranscriptionUserTurnStartStrategy(**options),
    ]
