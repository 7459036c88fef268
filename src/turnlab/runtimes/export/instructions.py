"""How to use an exported Python file: the paragraphs of its docstring."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab.core.states import PROMPT
from turnlab.runtimes.export.values import Scope
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.pipecat import Pipecat


def instructions(
    setting: Setting,
    detector: Mapping[str, Any],
    scope: Scope,
    *,
    has_previous: bool,
    by: str | None,
    log_file: str | None,
) -> list[str]:
    """The first paragraph is the code that loads the file. No text of the user's is among them."""
    reads_words = detector.get("reads_words", False)
    needs_text = reads_words or by == PROMPT
    sets = _what_it_sets(scope)
    if isinstance(setting, Pipecat):
        entry, arguments = "user_params", "context=context" if needs_text else ""
        code = f"    aggregators = LLMContextAggregatorPair(context, user_params=user_params({arguments}))"
        said = [
            "Pass your own keywords for LLMUserAggregatorParams to user_params. They stay as they are, but "
            f"for {sets}. A service that finds turns itself, such as Deepgram Flux, goes on doing so "
            "unless you pass replace_service_turns=True.",
            f"The replay took the STT service's ttfs_p99_latency to be {setting.ttfs_p99_latency} s. "
            "That is set on the service.",
        ]
        if by not in (None, PROMPT) and setting.runs_policy:
            said.append("switch(params, value) takes the waits of an entry of BY_VALUE during a call.")
        elif by not in (None, PROMPT):
            said.append("Pass an entry of BY_VALUE to user_params when the call begins.")
    else:
        needs_own = (
            scope.end_of_turn and setting.has_model and not (detector and getattr(setting, "adapter", None))
        )
        entry, arguments = "session_options", "detector=make_detector, " if needs_own else ""
        code = f"    session = AgentSession(**session_options({arguments}stt=..., llm=..., tts=...))"
        if needs_text:
            code += "\n    watch(session)"
        said = [
            "Pass all your keywords for AgentSession to session_options, turn_handling too. They stay as "
            f"they are, but for {sets}. Options that are set on an Agent come before the session's."
        ]
        if scope.barge_in:
            said.append("Barge-in was measured by the VAD's rule, so LiveKit's adaptive interruption is off.")
        if needs_own:
            said.append(
                "make_detector(unlikely_threshold=...) must build the turn model that EVIDENCE names. "
                "A threshold does not carry over to another model, LiveKit's own included."
            )
        if by not in (None, PROMPT):
            said.append("switch(session, value) takes the waits of an entry of BY_VALUE during a call.")

    if by == PROMPT:
        said.append(
            "The patterns in PROMPTS sort the agent's last question into a kind, and BY_VALUE has each "
            "kind's waits. A kind that it lacks gets those of SETTING, and a warning is logged."
        )
    if "heads" in detector:
        said.append(
            "The detector that was tuned to your callers runs in the agent's process. Keep its .onnx file "
            "and detector.json beside this one, and run: pip install onnxruntime soxr"
        )
    elif "weights" in detector:
        said.append(
            "Smart Turn runs in the agent's process. Keep its .onnx file beside this one, and run: "
            "pip install onnxruntime soxr"
        )
    elif detector:
        said.append(
            "The detector runs in a sidecar. Start it with the command in DETECTOR, and if it is not on "
            f"this machine's port 8765, pass sidecar=URL to {entry}. While it is slow, down or serves "
            "another model, each turn waits for the timeout and a warning is logged."
        )
    if reads_words:
        said.append(
            "A runtime gives no word times, so the detector gets the words spread evenly over the speech. "
            "The replay did the same."
        )
    said.append("You can edit the numbers in SETTING. Another kind of setting needs its own export.")
    if has_previous:
        also = " and to watch" if by == PROMPT and entry == "session_options" else ""
        said.append(f"To roll back, pass PREVIOUS to {entry}{also}.")
    else:
        said.append(f"To roll back, remove this file and the call of {entry}.")
    said.append(
        f'To log each decision for turnlab, pass log="FOLDER" and call="NAME OF THE RECORDING" to {entry}. '
        "With long_wait_share=0.05 too, one call in twenty waits 5 s after every turn, and is marked."
    )
    if log_file:
        said[-1] += f" Only the log needs {log_file} beside this file."
    return [code, *(textwrap.fill(paragraph, 105) for paragraph in said)]


def usage(file_name: str, code: str) -> str:
    """The first of the ``instructions``, after the import that it needs."""
    used = [entry for entry in ("session_options", "user_params", "watch") if f"{entry}(" in code]
    return f"from {Path(file_name).stem} import {', '.join(used)}\n\n{textwrap.dedent(code)}"


def _what_it_sets(scope: Scope) -> str:
    if scope.end_of_turn and scope.barge_in:
        return "the VAD, the end of a turn and barge-in, which SETTING has"
    return f"the VAD and {'barge-in' if scope.barge_in else 'the end of a turn'}, which SETTING has"
