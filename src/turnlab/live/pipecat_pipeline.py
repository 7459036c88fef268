"""An export's entry points for Pipecat."""

import logging
import math
from typing import Any

from pipecat.turns import user_stop

from .base import IN_USE, BaseExport
from .call import Call
from .pipecat_options import CALL_KEYWORDS, params_for, smart_turn, stop_strategy
from .pipecat_strategy import CallObserver, PolicyStopStrategy, windows_in
from .policies import Policies, read_policy
from .prompts import LivePrompt
from .timing import WINDOW

logger = logging.getLogger("turnlab.export")


class Export(BaseExport):
    runtime = "pipecat"

    def user_params(self, setting: Any = IN_USE, **own: Any) -> Any:
        """The user aggregator's parameters for one call: your ``own``, with the setting laid over them.

        ``context`` is the call's ``LLMContext``. It is needed if the waits or the detector go by the agent's
        words.
        """
        ours = {name: own.pop(name) for name in CALL_KEYWORDS if name in own}
        setting, context = self.in_use if setting is IN_USE else setting, ours.pop("context", None)
        if setting is None:
            return params_for(None, **own)
        call = self._call_for(setting, context, ours)
        if "policy" not in setting and call.log is None:
            return params_for(setting, **own)
        if not hasattr(user_stop.BaseUserTurnStopStrategy, "handle_user_turn_stopped"):
            raise ImportError(f"The decision log needs pipecat-ai 1.6.0 or later, not {self.installed}.")

        stop = None
        if "policy" in setting or call.long_wait:
            stop = PolicyStopStrategy(call, setting.get("stop", {}).get("wait_for_transcript", True))
        elif "smart_turn" in setting:
            stop = stop_strategy(setting, _reporting_scores(smart_turn(setting), call))
        params = params_for(setting, stop=stop, **own)
        if params.user_turn_strategies is not own.get("user_turn_strategies"):  # Else a service finds turns.
            CallObserver(call, context, LivePrompt(self.prompts)).attach(params.user_turn_strategies.stop[0])
        # Pipecat's watchdog ends any turn, so it must not come before a wait that the setting asks for.
        waits = [params.user_turn_stop_timeout, call.long_wait or 0.0]
        if "policy" in setting and "user_turn_stop_timeout" not in setting:
            waits.append(call.policies.longest_wait)
        params.user_turn_stop_timeout = max(waits)
        return params

    def switch(self, params: Any, state: str) -> None:
        """Take the waits that were chosen for this state, in the call that has these ``params``."""
        for strategy in params.user_turn_strategies.stop if params.user_turn_strategies else []:
            if isinstance(strategy, PolicyStopStrategy):
                strategy.call.policies.state = str(state)

    def _call_for(self, setting: dict[str, Any], context: Any, ours: dict[str, Any]) -> Call:
        header, policies = _header(setting), Policies(setting)
        if context is None and policies.follows_prompts:
            raise TypeError("This setting's waits go by what the agent has just asked. Pass context=.")
        if context is None and policies.reads_scores and self.detector["reads_words"]:
            logger.warning("%s was measured with the agent's words. Pass context=.", self.detector["name"])
        if "smart_turn" in setting:  # The log judges its scores as Pipecat does.
            setting = {**setting, "policy": header["setting"]}
        return self.new_call(setting, scored=policies.reads_scores, header=header, **ours)


def _reporting_scores(model: Any, call: Call) -> Any:
    """Pipecat's own Smart Turn, telling the log its scores. Its metrics would come after the commit."""
    analyze = model.analyze_end_of_turn

    async def analyze_and_report() -> Any:
        state, metrics = await analyze()
        with call.falling_back():
            if metrics and call.pause:
                call.scored(call.pause, metrics.probability, call.now, metrics.e2e_processing_time_ms / 1000)
        return state, metrics

    model.analyze_end_of_turn = analyze_and_report
    return model


def _header(setting: dict[str, Any]) -> dict[str, Any]:
    """What the decision log says of a setting: its threshold, and its waits from the end of speech."""
    if "policy" in setting:
        header: dict[str, Any] = {"setting": _logged(setting["policy"])}
        if "by" in setting:
            header["by"] = setting["by"]
            header["by_value"] = {
                state: _logged(values) for state, values in setting["policy_by_state"].items()
            }
        return header
    if "stop" not in setting:
        return {"setting": None}
    silence = windows_in(setting["vad"]["stop_secs"]) * WINDOW
    if "smart_turn" not in setting:
        return {"setting": _logged({"timeout": round(silence + setting["stop"]["user_speech_timeout"], 9)})}
    wait = max(math.ceil(setting["smart_turn"]["stop_secs"] * 1000 / 32), 1) * WINDOW
    policy = {"threshold": 0.5, "delay": round(silence, 9), "timeout": round(silence + wait, 9)}
    return {"setting": policy, "detector": {"name": "smart-turn", "version": None}}


def _logged(values: dict[str, Any]) -> dict[str, Any]:
    policy = read_policy(values)
    rule = {"curve": values["curve"]} if policy.curve else {"threshold": values.get("threshold")}
    return {**rule, "delay": policy.delay, "timeout": policy.timeout}
