"""An exported file, read back. It is parsed and never run."""

import ast
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from turnlab._base import files, run_files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import listed
from turnlab.live.prompts import PROMPT_RULES
from turnlab.runtimes.export import vapi
from turnlab.runtimes.export.values import to_options

#: Format 4 has each state's policy inside SETTING, and IN_USE.
FORMAT_VERSION = 4
#: Before this format, PREVIOUS could be a setting that nobody ran.
_PREVIOUS_WAS_RUN = 3
#: OpenAI's file is a message with no code of ours, and has not changed.
JSON_FORMAT_VERSION = 1
FILE_NAMES = {
    "livekit": "livekit_turn_handling.py",
    "pipecat": "pipecat_turn_handling.py",
    "openai": "openai_turn_detection.json",
    "vapi": vapi.FILE_NAME,
}
_NAMES = ("SETTING", "BY_VALUE", "EVIDENCE", "DETECTOR", "PROMPTS")
_LARGEST_BYTES = 10_000_000


class Exported(NamedTuple):
    path: Path
    runtime: str
    options: dict[str, Any]
    by_value: dict[str, dict[str, Any]]
    evidence: dict[str, Any]
    #: Empty if the file runs no detector of its own.
    detector: dict[str, Any]
    #: The options of the setting that the user ran before it, if the file knows them.
    previous: dict[str, Any] | None
    #: Empty unless it changes its wait by what the agent asked.
    prompt_rules: dict[str, list[str]]
    #: The wait of a turn when its policy cannot run, if it has one.
    fallback_wait: float | None = None


def read_export(source: str | Path) -> Exported:
    """Read an export, or that of the row which a run went on with. A Vapi assistant's JSON counts as one.

    Raises:
        TurnlabError: It is missing, is no export, has a newer format, or computes its values.
    """
    path = _find(Path(source).expanduser())
    content = files.read_text(path)
    try:
        if path.suffix.lower() == ".json" and (assistant := _vapi_file(path, json.loads(content))):
            return assistant
        found = (
            _json_values(path, content) if path.suffix.lower() == ".json" else _python_values(path, content)
        )
        setting = found["SETTING"]
        runtime, options = to_options(setting)
        by_state = {
            state: {**setting, "policy": own} for state, own in setting.get("policy_by_state", {}).items()
        }
        by_value = {
            value: to_options(own)[1] for value, own in (by_state or found.get("BY_VALUE", {})).items()
        }
        previous = to_options(found["PREVIOUS"])[1] if "PREVIOUS" in found else None
        evidence, detector = dict(found.get("EVIDENCE", {})), dict(found.get("DETECTOR", {}))
        prompt_rules = dict(found.get("PROMPTS", {}))
        if by_state and not setting.get("needs_switch"):
            prompt_rules = prompt_rules or PROMPT_RULES
    except (SyntaxError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TurnlabError(
            f"{path} is not a setting as turnlab exports it ({type(error).__name__}: {error}). Give the "
            f"{' or '.join(FILE_NAMES.values())} of a run, with its values written out, or a Vapi "
            "assistant's JSON."
        ) from error
    left_out = _left_out_of_format_1(runtime, options, content, evidence)
    by_value = {value: left_out | own for value, own in by_value.items()}
    options, fallback_wait = left_out | options, setting.get("fallback_wait")
    return Exported(
        path, runtime, options, by_value, evidence, detector, previous, prompt_rules, fallback_wait
    )


def _find(path: Path) -> Path:
    if (path / "export").is_dir() and run_files.is_complete(path):
        path = path / "export" / run_files.read_manifest(path)["results"]["option"]
    if path.is_dir():
        found = [each for name in FILE_NAMES.values() for each in sorted(path.rglob(name))]
        if len(found) != 1:
            raise TurnlabError(
                f"{path} must hold one export, and holds: {listed(found) or 'none'}. Name the file."
            )
        return found[0]
    if not path.is_file():
        raise TurnlabError(
            f"{str(path)!r} is no file. Give an exported file, or options as names with values, such as "
            "{min_delay: 0.8}."
        )
    if path.stat().st_size > _LARGEST_BYTES:
        raise TurnlabError(f"{path} is too large to be an export. Give the file that a run wrote.")
    return path


def _vapi_file(path: Path, document: Any) -> Exported | None:
    if (found := vapi.options_in(document)) is None:
        return None
    evidence = {}
    if "format_version" in document:
        files.require_version(document["format_version"], vapi.FORMAT_VERSION, path)
        evidence = dict(document["evidence"])
    return Exported(path, "vapi", found[0], {}, evidence, {}, found[1], {})


def _json_values(path: Path, content: str) -> dict[str, Any]:
    document = json.loads(content)
    files.require_version(document["format_version"], JSON_FORMAT_VERSION, path)
    return {name: document[name.lower()] for name in _NAMES if name.lower() in document}


def _python_values(path: Path, content: str) -> dict[str, Any]:
    names: tuple[str, ...] = _NAMES
    if stated := re.search(r"# turnlab export, format (\d+)", content):
        files.require_version(int(stated[1]), FORMAT_VERSION, path)
        if int(stated[1]) >= _PREVIOUS_WAS_RUN:
            names += ("PREVIOUS",)
    found, in_use = {}, "SETTING"
    for statement in ast.parse(content).body:
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        if isinstance(statement, ast.Assign) and isinstance(target, ast.Name) and target.id in names:
            found[target.id] = ast.literal_eval(statement.value)
        elif isinstance(statement, ast.Assign) and isinstance(target, ast.Name) and target.id == "IN_USE":
            in_use = ast.unparse(statement.value)
        elif isinstance(target, ast.Subscript) and ast.unparse(target).startswith("SETTING["):
            raise ValueError(f"line {statement.lineno} changes SETTING")
    if in_use == "SETTING":
        return found
    if in_use != "PREVIOUS":
        raise TurnlabError(
            f"{path} has IN_USE = {in_use}, so it does not say what your agent runs. Give those options."
        )
    # It was rolled back, so its evidence is of another setting, and so may its detector be.
    detector = found.get("DETECTOR", {}) if "policy" in found["PREVIOUS"] else {}
    return {"SETTING": found["PREVIOUS"], "DETECTOR": detector}


def _left_out_of_format_1(
    runtime: str, options: dict[str, Any], content: str, evidence: dict[str, Any]
) -> dict[str, Any]:
    """The first format gave these two options only in its sentences."""
    if runtime == "pipecat" and (stated := re.search(r"ttfs_p99_latency to be ([\d.]+) s", content)):
        return {"ttfs_p99_latency": float(stated[1])}
    if "unlikely_threshold" in options and (kind := re.search(r"turn_detection='(\w+)'", str(evidence))):
        return {"turn_detection": kind[1]}
    return {}
