"""The text of an exported Python file: its instructions, its values, and the lines that make them usable.

No code is generated. A file with a policy imports the package ``turnlab_live`` beside it. Any other file ends
with exact copies of the two modules of that package which it needs, so that it can stand alone.
"""

import importlib.resources
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from turnlab import live
from turnlab.runtimes.export.reading import FORMAT_VERSION

PACKAGE = "turnlab_live"
ENTRY_POINTS = {
    "livekit": ("session_options", "watch", "switch", "load_model"),
    "pipecat": ("user_params", "switch", "load_model"),
}
_WIDTH = 105

#: The comment above each of the file's names, and above some keys of ``SETTING``.
_COMMENTS = {
    "SETTING": "You can edit these numbers. Times are in seconds. EVIDENCE holds for the values as exported.",
    "PREVIOUS": "The setting that you ran before.",
    "EVIDENCE": "What was measured. No code reads it.",
    "PROMPTS": "The patterns that sort the agent's last question into a kind.",
    "DETECTOR": "The model that was measured, and how it is asked. Do not edit it.",
    "RUNTIME": "The releases that were tested, and why none before the oldest can work. Do not edit it.",
}
_KEY_COMMENTS = {
    "policy_by_state": "How long to wait after the caller stops, in each state.",
    "by": "The name of the state.",
    "needs_switch": "The export cannot find the state itself, so your agent must call switch.",
    "fallback_wait": "The shortest wait of a turn when the policy cannot run, as when the detector fails.",
    "vad": "The voice activity detector. No turn can end before it has heard its length of silence.",
    "keep_own_vad": "If you pass a voice activity detector of your own, that one is used.",
    "assumed": "What the measurement assumed about your agent. The export does not set these.",
}

_IMPORTING = """\
if __package__:
    from . import turnlab_live
else:
    import turnlab_live
"""
_END_OF_VALUES = """\
# -------------------------------------------------------------------------------------------------------
# The rest is tested code that applies the setting, the same in every such export.
# ruff: noqa: E402, F811
"""
_PLAIN_ENDINGS = {
    "livekit": '''\
def session_options(setting: Any = IN_USE, **own: Any) -> Any:
    """The keywords of ``AgentSession`` for one call: your ``own``, with the setting laid over them."""
    ours = {name: own.pop(name) for name in CALL_KEYWORDS if name in own}
    options = options_for(setting, **own)
    if ours.get("log") is not None or ours.get("long_wait_share"):
        logging_export(setting).follow(options, GIVEN.get()[0], **ours)
    return options


def watch(session: Any, setting: Any = None) -> None:
    """Call it right after you build the session. The session's own setting is used."""
    watch_agents(session)
''',
    "pipecat": '''\
def user_params(setting: Any = IN_USE, **own: Any) -> Any:
    """The user aggregator's parameters for one call: your ``own``, with the setting laid over them."""
    if own.get("log") is not None or own.get("long_wait_share"):
        return logging_export(setting).user_params(**own)
    return params_for(setting, **{name: value for name, value in own.items() if name not in CALL_KEYWORDS})
''',
}
_SHARED_ENDING = '''\
def load_model() -> None:
    """This export has no model to load."""


def logging_export(setting: Any) -> Any:
    """Only the decision log needs the package. Without it, log= raises ModuleNotFoundError."""
    package = importlib.import_module(f"{__package__}.turnlab_live" if __package__ else "turnlab_live")
    return package.start(RUNTIME, setting)
'''


def needs_package(values: Mapping[str, Any]) -> bool:
    return any("policy" in values.get(name, {}) for name in ("SETTING", "PREVIOUS"))


def text_of(runtime: str, paragraphs: Sequence[str], values: Mapping[str, Any]) -> str:
    """The whole file. ``paragraphs`` must be turnlab's own words: users' text belongs in ``values``."""
    if not needs_package(values):
        paragraphs = [*paragraphs, "To review this file, read it down to the line of dashes."]
    wrapped = [each if each.startswith(" ") else textwrap.fill(each, _WIDTH) for each in paragraphs]
    docstring = "\n\n".join(wrapped)
    head = f'# turnlab export, format {FORMAT_VERSION}\n"""{docstring}\n"""'
    settings = [_assignment(name, values[name]) for name in ("SETTING", "PREVIOUS") if name in values]
    back = "PREVIOUS" if "PREVIOUS" in values else "None, which leaves your own options as they are"
    in_use = f"# To roll back, set this to {back}.\nIN_USE = SETTING"
    rest = [name for name in ("EVIDENCE", "PROMPTS", "DETECTOR", "RUNTIME") if values.get(name)]
    body = [*settings, in_use, *(_assignment(name, values[name]) for name in rest)]
    if needs_package(values):
        parts = [head, f"from pathlib import Path\n\n{_IMPORTING}".rstrip(), *body, _binding(runtime, values)]
    else:
        parts = [head, *body, _copied_code(runtime)]
    return "\n\n".join(parts)


def package_files() -> dict[str, bytes]:
    """The files of ``turnlab_live``, by their paths in an export."""
    found = sorted(importlib.resources.files(live).iterdir(), key=lambda file: file.name)
    wanted = [file for file in found if file.name.endswith(".py") or file.name == "LICENSE"]
    return {f"{PACKAGE}/{file.name}": file.read_bytes() for file in wanted}


def literal(value: object, indent: str = "", taken: int = 0) -> str:
    """Python source for a value, after ``taken`` columns of its line. All text goes through ``repr``."""
    inner = indent + "    "
    if len(indent) + taken + len(repr(value)) < _WIDTH:
        return repr(value)
    if isinstance(value, dict):
        lines = [
            f"{inner}{key!r}: {literal(item, inner, len(repr(key)) + 2)}," for key, item in value.items()
        ]
        return "\n".join(["{", *lines, f"{indent}}}"])
    if isinstance(value, list) and isinstance(value[0], list):  # A curve, with five points to a line.
        rows = [", ".join(map(repr, value[first : first + 5])) for first in range(0, len(value), 5)]
        return "\n".join(["[", *(f"{inner}{row}," for row in rows), f"{indent}]"])
    if isinstance(value, list):
        return "\n".join(["[", *(f"{inner}{literal(item, inner)}," for item in value), f"{indent}]"])
    if isinstance(value, str):
        pieces = textwrap.wrap(
            value,
            _WIDTH - len(inner) - 2,
            drop_whitespace=False,
            replace_whitespace=False,
            expand_tabs=False,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return "\n".join(["(", *(f"{inner}{piece!r}" for piece in pieces), f"{indent})"])
    return repr(value)


def _assignment(name: str, values: Mapping[str, Any]) -> str:
    lines = [f"# {_COMMENTS[name]}", f"{name} = {{"]
    for key, value in values.items():
        if name == "SETTING":
            lines += [f"    # {comment}" for comment in _comments_on(key, values)]
        lines.append(f"    {key!r}: {literal(value, '    ', len(repr(key)) + 2)},")
    return "\n".join([*lines, "}"])


def _comments_on(key: str, setting: Mapping[str, Any]) -> list[str]:
    comments = [_KEY_COMMENTS[key]] if key in _KEY_COMMENTS else []
    if key == "policy" and "policy_by_state" in setting:
        return ["The same for any state that is not listed above."]
    if key == "stop" and "user_speech_timeout" in setting["stop"]:
        comments.append("The wait is the sum of user_speech_timeout and the stop_secs below.")
    if key == "assumed" and setting["assumed"].get("turn_detection") in ("logged", "unlogged"):
        comments.append("This turn_detection stands for the turn model that your agent already runs.")
    if key == "policy":
        comments.append("How long to wait after the caller stops.")
    if key in ("policy", "policy_by_state"):
        policies = [setting["policy"], *setting.get("policy_by_state", {}).values()]
        if any("curve" in policy for policy in policies):
            comments.append("A curve's points are [score, wait]. A higher score means more likely finished.")
        if any("delay" in policy for policy in policies):
            comments.append(
                "The wait is the delay if the model takes the turn to be over, and else the timeout."
            )
    return comments


def _binding(runtime: str, values: Mapping[str, Any]) -> str:
    arguments = ["RUNTIME", "IN_USE"]
    arguments += [f"{name.lower()}={name}" for name in ("DETECTOR", "PROMPTS") if values.get(name)]
    lines = [
        "# This checks the runtime's release, the numbers above and the model's files.",
        f"_export = turnlab_live.start({', '.join(arguments)}, folder=Path(__file__).parent)",
        *(f"{name} = _export.{name}" for name in ENTRY_POINTS[runtime]),
    ]
    return "\n".join(lines) + "\n"


def _copied_code(runtime: str) -> str:
    folder = importlib.resources.files(live)
    parts = [
        _END_OF_VALUES,
        folder.joinpath("checks.py").read_text("utf-8"),
        "check_release(RUNTIME)\ncheck_numbers(IN_USE or {})",
        folder.joinpath(f"{runtime}_options.py").read_text("utf-8"),
        _PLAIN_ENDINGS[runtime],
        _SHARED_ENDING,
    ]
    return "\n\n\n".join(part.strip() for part in parts) + "\n"
