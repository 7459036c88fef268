"""How to use an export for LiveKit or Pipecat: the lines to paste, the instructions, and the cautions.

Each function takes the values of the exported file. None of the user's text is in what they return.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base.findings import Finding
from turnlab._base.findings import export as findings
from turnlab.live.models import PACKAGES
from turnlab.runtimes.export.python_file import literal, needs_package
from turnlab.runtimes.export.reading import FILE_NAMES
from turnlab.runtimes.settings.base import Setting

Values = Mapping[str, Any]


def placing(values: Values) -> str:
    """The sentence that leads up to the ``usage``."""
    if not needs_package(values):
        return "Put this file beside your agent's code, and add:"
    install = f", run `{set_up(values)}`" if "weights" in values["DETECTOR"] else ""
    return f"Put everything in this folder beside your agent's code{install}, and add:"


def usage(runtime: str, values: Values) -> str:
    """The lines that use the exported file."""
    setting, detector = values["SETTING"], values.get("DETECTOR", {})
    if runtime == "livekit":
        names = ["session_options", "watch"]
        own_detector = "detector=make_detector, " if "detector" in setting else ""
        lines = [f"session = AgentSession(**session_options({own_detector}stt=..., llm=..., tts=...))"]
        lines.append("watch(session)")
    else:
        names = ["user_params"]
        lines = ["params = user_params(context=context)"]
        lines.append("aggregators = LLMContextAggregatorPair(context, user_params=params)")
    if setting.get("needs_switch"):
        names.append("switch")
        switched = "session" if runtime == "livekit" else "params"
        lines.append(f"switch({switched}, state)  # now, and whenever the state changes")
    if "weights" in detector:
        names.insert(0, "load_model")
        when = "in your prewarm function" if runtime == "livekit" else "when the process starts"
        lines.insert(0, f"load_model()  # once, {when}")
    return "\n".join([f"from {Path(FILE_NAMES[runtime]).stem} import {', '.join(names)}", "", *lines])


def set_up(values: Values) -> str:
    """The shell command that the detector needs, if there is one."""
    detector = values.get("DETECTOR", {})
    if "weights" in detector:
        return f"pip install {' '.join(PACKAGES)}"
    return str(detector.get("serve", ""))


def own_options(setting: Setting, values: Values) -> str:
    """Lines to paste in place of the file. They are empty if the runtime's own options cannot express it."""
    exported = values["SETTING"]
    if "policy" in exported or "detector" in exported:
        return ""
    # The length of the VAD's silence always stands there, since the wait depends on it.
    silence = "min_silence_duration" if setting.runtime == "livekit" else "stop_secs"
    vad = {
        name: value
        for name, value in exported.get("vad", {}).items()
        if name in (*setting.changed(), silence)
    }
    if setting.runtime == "livekit":
        return _livekit_lines(exported, vad)
    return _pipecat_lines(exported, vad)


def instructions(runtime: str, values: Values) -> list[str]:
    """What the user of the file must know beyond its ``usage`` and its ``cautions``."""
    setting, detector = values["SETTING"], values.get("DETECTOR", {})
    entry, target = "session_options", "AgentSession"
    if runtime == "pipecat":
        entry, target = "user_params", "LLMUserAggregatorParams"
    said = [f"Pass all your own keywords for {target} to {entry}. It changes only what SETTING names."]
    if "detector" in setting:
        said.append(
            "make_detector(unlikely_threshold=...) must build the turn model that EVIDENCE names. A "
            "threshold does not carry over to another model."
        )
    if "policy_by_state" in setting and not setting.get("needs_switch"):
        said.append(
            "The wait depends on the agent's last question: dictation (a number or a spelling), yes_no, "
            "open, or none before it has spoken."
        )
    if "weights" in detector:
        when = "Call load_model() once when the process starts"
        if runtime == "livekit":
            when = "Call load_model() in your prewarm function, as in AgentServer(setup_fnc=prewarm)"
        said.append(f"The detector runs in the agent's process. {when}, so that no call has to load it.")
    elif detector:
        said.append(
            "The detector runs in a separate process, the sidecar. Start it with the command in DETECTOR. "
            f"If it is not on port 8765 of this machine, pass sidecar=URL to {entry}."
        )
    if "fallback_wait" in setting:
        said.append(
            "If the policy cannot run, each turn waits at least the fallback_wait in SETTING, and the logger "
            "turnlab.export says why."
        )
    back = "PREVIOUS" if "PREVIOUS" in values else "None. Your own keywords are then used as they are"
    said.append(f"To roll back, change IN_USE in {FILE_NAMES[runtime]} to {back}.")
    if runtime == "pipecat" or setting.get("turn_detection") == "vad" or (detector and "policy" in setting):
        package = "" if needs_package(values) else " That needs the folder turnlab_live beside this file."
        said.append(
            f'To log each decision, pass log="FOLDER" and call="NAME OF THE RECORDING" to {entry}.{package}'
        )
    return said


def cautions(runtime: str, values: Values, *, pasted: bool = False) -> list[Finding]:
    """What the file, or the ``pasted`` lines of ``own_options``, change in the agent beside its waits."""
    setting = values["SETTING"]
    replaced = []
    if "vad" in setting and not setting.get("keep_own_vad"):
        replaced.append("vad=" if runtime == "livekit" else "vad_analyzer=")
    if "turn_detection" in setting:
        replaced.append("turn detection (by default, LiveKit's turn model)")
    if "mode" in setting.get("turn_handling", {}).get("interruption", {}):
        replaced.append("adaptive interruption")
    if "start" in setting:
        replaced.append("start strategies")
    if "stop" in setting:
        replaced.append("stop strategies, including an LLM gate such as FilterIncompleteUserTurnStrategies")

    found = [findings.export_replaces(replaced)] if replaced else []
    if runtime == "livekit" and "vad" not in setting:
        found.append(findings.export_keeps_turn_model())
    if replaced:
        found.append(findings.service_finds_turns(runtime, pasted))
    if runtime == "livekit":
        found.append(findings.agent_options_come_first(_session_options(setting)))
    if setting.get("needs_switch"):
        found.append(findings.export_needs_switch())
    return found


def _session_options(setting: Values) -> list[str]:
    """The options of a LiveKit session that the setting sets, and that an Agent can have too."""
    names = [name for name in ("turn_detection", "vad") if name in setting]
    if "policy" in setting or "endpointing" in setting["turn_handling"]:
        names.append("endpointing")
    if "interruption" in setting["turn_handling"]:
        names.append("interruption")
    return names


def _livekit_lines(setting: Values, vad: dict[str, Any]) -> str:
    handling = dict(setting["turn_handling"])
    if "turn_detection" in setting:
        handling = {"turn_detection": setting["turn_detection"], **handling}
    if "vad" not in setting and list(handling) == ["endpointing"] and "aec_warmup_duration" not in setting:
        # A turn_handling keyword would make LiveKit ignore an older turn_detection= beside it.
        return (
            "# Right after you build your AgentSession:\n"
            f"session.update_options(endpointing_opts={handling['endpointing']!r})"
        )
    imports, keywords = [], []
    if "vad" in setting and not setting.get("keep_own_vad"):
        if setting["vad_kind"] == "builtin":
            imports, keywords = (
                ["from livekit.agents import inference", ""],
                [f"vad={_call('inference.VAD', vad)}"],
            )
        else:
            imports, keywords = (
                ["from livekit.plugins import silero", ""],
                [f"vad={_call('silero.VAD.load', vad)}"],
            )
    if "aec_warmup_duration" in setting:
        keywords.append(f"aec_warmup_duration={setting['aec_warmup_duration']!r}")
    keywords.append(f"turn_handling={literal(handling, '    ', taken=40)}")
    own = "# Keep your other keywords. Any about turns must go inside turn_handling."
    return "\n".join(
        [*imports, "session = AgentSession(", f"    {own}", *(f"    {each}," for each in keywords), ")"]
    )


def _pipecat_lines(setting: Values, vad: dict[str, Any]) -> str:
    imports = ["from pipecat.turns.user_turn_strategies import UserTurnStrategies"]
    strategies, keywords = [], []
    if "start" in setting:
        start = setting["start"]
        if "min_words" in start:
            calls = [_call("user_start.MinWordsUserTurnStartStrategy", start)]
        else:
            interrupts = {"enable_interruptions": start["enable_interruptions"]}
            calls = [_call("user_start.VADUserTurnStartStrategy", interrupts)]
            calls.append(_call("user_start.TranscriptionUserTurnStartStrategy", start))
        imports.append("from pipecat.turns import user_start")
        strategies.append(f"start=[{', '.join(calls)}]")
    if "stop" in setting:
        stop = {name: value for name, value in setting["stop"].items() if value is not True}
        imports.append("from pipecat.turns import user_stop")
        if "smart_turn" in setting:
            imports.append("from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams")
            imports.append(
                "from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3"
            )
            params = _call("SmartTurnParams", setting["smart_turn"])
            model = f"turn_analyzer=LocalSmartTurnAnalyzerV3(params={params})"
            strategies.append(f"stop=[{_call('user_stop.TurnAnalyzerUserTurnStopStrategy', stop, model)}]")
        else:
            strategies.append(f"stop=[{_call('user_stop.SpeechTimeoutUserTurnStopStrategy', stop)}]")
    if not setting.get("keep_own_vad"):
        imports.append("from pipecat.audio.vad.silero import SileroVADAnalyzer")
        imports.append("from pipecat.audio.vad.vad_analyzer import VADParams")
        keywords.append(f"    vad_analyzer=SileroVADAnalyzer(params={_call('VADParams', vad)}),")
    if "user_turn_stop_timeout" in setting:
        keywords.append(f"    user_turn_stop_timeout={setting['user_turn_stop_timeout']!r},")
    keywords += [
        "    user_turn_strategies=UserTurnStrategies(",
        *(f"        {each}," for each in strategies),
        "    ),",
    ]
    return "\n".join(
        [
            *sorted(imports),
            "",
            "params = LLMUserAggregatorParams(",
            "    # Keep your other keywords.",
            *keywords,
            ")",
        ]
    )


def _call(function: str, options: Mapping[str, Any], *first: str) -> str:
    rounded = {
        name: round(value, 6) if isinstance(value, float) else value for name, value in options.items()
    }
    return f"{function}({', '.join([*first, *(f'{name}={value!r}' for name, value in rounded.items())])})"
