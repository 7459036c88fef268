# turnlab export, format 3
"""Turn handling for pipecat-ai 1.15.0. NO GUARANTEE: see EVIDENCE.

    aggregators = LLMContextAggregatorPair(context, user_params=user_params())

Pass your own keywords for LLMUserAggregatorParams to user_params. They stay as they are, but for the VAD
and the end of a turn, which SETTING has. A service that finds turns itself, such as Deepgram Flux, goes
on doing so unless you pass replace_service_turns=True.

The replay took the STT service's ttfs_p99_latency to be 1.0 s. That is set on the service.

You can edit the numbers in SETTING. Another kind of setting needs its own export.

To roll back, pass PREVIOUS to user_params.

To log each decision for turnlab, pass log="FOLDER" and call="NAME OF THE RECORDING" to user_params. With
long_wait_share=0.05 too, one call in twenty waits 5 s after every turn, and is marked. Only the log
needs pipecat_decision_log.py beside this file.
"""

# The runtime is imported only after its version has been checked.
# ruff: noqa: E402

import importlib
import importlib.metadata
import logging
import re
import warnings
from typing import Any

SETTING = {
    'vad': {'confidence': 0.7, 'start_secs': 0.2, 'stop_secs': 0.3, 'min_volume': 0.6},
    'start': {'min_words': 2, 'use_interim': True, 'enable_interruptions': True},
    'stop': {'user_speech_timeout': 0.9, 'wait_for_transcript': True},
    'assumed': {'ttfs_p99_latency': 1.0, 'release': '1.15'},
}

PREVIOUS = {
    'vad': {'confidence': 0.7, 'start_secs': 0.2, 'stop_secs': 0.2, 'min_volume': 0.6},
    'smart_turn': {'stop_secs': 1.7},
    'stop': {'wait_for_transcript': True},
    'assumed': {'ttfs_p99_latency': 1.0, 'release': '1.15'},
    'keep_own_vad': True,
}

EVIDENCE = {
    'runtime': 'pipecat-ai 1.15.0',
    'turnlab': '0.1.0',
    'guaranteed': False,
    'claim': 'No guarantee: this setting was exported without a measurement.',
}

RUNTIME = {
    'package': 'pipecat-ai',
    'replayed': '1.15.0',
    'tested': ['1.8.1', '1.12.0', '1.14.0', '1.15.0', '1.17.0', '1.19.0'],
    'known': '',
    'oldest': '1.0.0',
    'because': 'earlier releases were not tried, and handle turns in other ways',
}

LOG_MODULE = 'pipecat_decision_log'


def check_runtime(runtime: dict[str, Any]) -> str:
    """Return the installed release. Warn if it is untested, and raise ImportError if it cannot work."""
    package, tested = runtime["package"], runtime["tested"]
    fix = f"pip install {package}=={runtime['replayed']}"
    installed = importlib.metadata.version(package)
    if release_numbers(installed) < release_numbers(runtime["oldest"]):
        raise ImportError(
            f"This export cannot work on {package} {installed}. It needs {runtime['oldest']} or later, "
            f"because {runtime['because']}. Run: {fix}"
        )
    if installed not in tested:
        message = (
            f"This setting was measured under the rules of {package} {runtime['replayed']}, and is tested on "
            f"{', '.join(tested)}. On {installed}, which is installed, turns may end at other times."
        )
        warnings.warn(f"{message} {runtime['known']}".strip() + f" Run: {fix}", RuntimeWarning, stacklevel=2)
    return installed


def release_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


INSTALLED = check_runtime(RUNTIME)

from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns import user_start
from pipecat.turns import user_stop
from pipecat.turns import user_turn_strategies


logger = logging.getLogger("turnlab.export")


KEYWORDS = ("log", "call", "long_wait_share", "long_wait", "language", "weights", "sidecar")


def log_module() -> Any:
    try:
        return importlib.import_module(f"{__package__}.{LOG_MODULE}" if __package__ else LOG_MODULE)
    except ModuleNotFoundError as error:
        raise ImportError(f"log= needs {LOG_MODULE}.py from the run's folder beside this file.") from error


SERVICE_KEEPS_TURNS = (
    "A service of this agent, such as Deepgram Flux, finds the turns itself. It goes on doing so, and the "
    "exported setting and its log are not in use. To use them instead, pass replace_service_turns=True."
)


def user_params(
    setting: dict[str, Any] = SETTING, *, replace_service_turns: bool = False, **own: Any
) -> LLMUserAggregatorParams:
    """The user aggregator's parameters for one call: your ``own``, with the setting laid over them."""
    ours = {name: own.pop(name) for name in (*KEYWORDS, "context") if name in own}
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
    if "smart_turn" in setting:
        model = LocalSmartTurnAnalyzerV3(params=SmartTurnParams(**setting["smart_turn"]))
        strategies["stop"] = [
            user_stop.TurnAnalyzerUserTurnStopStrategy(turn_analyzer=model, **setting["stop"])
        ]
        ours["stock_model"] = model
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
