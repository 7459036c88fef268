# Lays a setting over the parameters of Pipecat's user aggregator. An export without the package holds a copy
# of this module.

import logging
from typing import Any

from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns import user_start, user_stop, user_turn_strategies

logger = logging.getLogger("turnlab.export")

#: The keywords that are for the export, and not for ``LLMUserAggregatorParams``.
CALL_KEYWORDS = ("context", "log", "call", "long_wait_share", "long_wait", "language", "sidecar")
SERVICE = (
    "A service of this agent, such as Deepgram Flux, finds turns itself. It goes on doing so, and the "
    "exported setting is not in use. To use it instead, pass replace_service_turns=True to user_params."
)


def params_for(setting: Any, *, stop: Any = None, replace_service_turns: bool = False, **own: Any) -> Any:
    """Your ``own`` parameters, with the setting laid over them. ``stop`` replaces its stop strategy."""
    yours = own.get("user_turn_strategies")
    if setting is not None and isinstance(yours, user_turn_strategies.ExternalUserTurnStrategies):
        if replace_service_turns:
            yours = None
        else:
            logger.warning(SERVICE)
            setting = None
    if setting is None:
        return LLMUserAggregatorParams(**own)

    strategies = {"start": list(yours.start), "stop": list(yours.stop)} if yours else {}
    if "start" in setting:
        strategies["start"] = start_strategies(setting["start"])
    if stop is not None or "stop" in setting:
        if yours:
            names = ", ".join(type(strategy).__name__ for strategy in yours.stop)
            logger.warning("The export replaces your stop strategies, with any gate on the LLM: %s", names)
        strategies["stop"] = [stop or stop_strategy(setting)]
    if yours or replace_service_turns:
        own["user_turn_strategies"] = user_turn_strategies.UserTurnStrategies(**strategies)
    else:
        own |= unless_a_service_finds_turns(strategies, own.get("user_turn_strategies_params"))
    if not (own.get("vad_analyzer") and setting.get("keep_own_vad")):
        if own.get("vad_analyzer"):
            logger.warning("The export replaces your vad_analyzer with the measured one: %s", setting["vad"])
        own["vad_analyzer"] = SileroVADAnalyzer(params=VADParams(**setting["vad"]))
    if "user_turn_stop_timeout" in setting:
        own["user_turn_stop_timeout"] = setting["user_turn_stop_timeout"]
    return LLMUserAggregatorParams(**own)


def start_strategies(options: dict[str, Any]) -> list[Any]:
    if "min_words" in options:
        return [user_start.MinWordsUserTurnStartStrategy(**options)]
    return [
        user_start.VADUserTurnStartStrategy(enable_interruptions=options["enable_interruptions"]),
        user_start.TranscriptionUserTurnStartStrategy(**options),
    ]


def stop_strategy(setting: dict[str, Any], model: Any = None) -> Any:
    if "smart_turn" in setting:
        analyzer = model or smart_turn(setting)
        return user_stop.TurnAnalyzerUserTurnStopStrategy(turn_analyzer=analyzer, **setting["stop"])
    return user_stop.SpeechTimeoutUserTurnStopStrategy(**setting["stop"])


def smart_turn(setting: dict[str, Any]) -> Any:
    return LocalSmartTurnAnalyzerV3(params=SmartTurnParams(**setting["smart_turn"]))


def unless_a_service_finds_turns(strategies: dict[str, Any], params: Any) -> dict[str, Any]:
    """Parameters with strategies that give way, as Pipecat's defaults do, to those that a service brings."""
    if not hasattr(user_turn_strategies.UserTurnStrategies, "merge_with"):
        logger.warning(
            "Before pipecat-ai 1.15, the export replaces the turn detection of a service that has its own, "
            "such as Deepgram Flux. If that is what you want, pass replace_service_turns=True."
        )
        return {"user_turn_strategies": user_turn_strategies.UserTurnStrategies(**strategies)}

    class GivingWay(user_turn_strategies.UserTurnStrategies):
        def merge_with(self, recommended: Any, params: Any) -> Any:
            if recommended is None:
                return self
            logger.warning(SERVICE)
            return recommended

    class AlwaysMerging(user_turn_strategies.UserTurnStrategiesParams):
        @property
        def replaces_service_strategies(self) -> bool:
            return False

    return {
        "user_turn_strategies": GivingWay(**strategies),
        "user_turn_strategies_params": AlwaysMerging(**dict(params or {})),
    }
