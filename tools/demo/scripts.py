"""Scenario scripts: reading them, filling their slots, and their markup. See data/README.md."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError

FORMAT_VERSION = 1
#: Marks between two words of the caller, and the situation of the pause that each makes.
INNER_MARKS = {
    "think": "thinking",
    "digits": "grouped digits",
    "email": "grouped email",
    "more": "continues after a complete sentence",
    "mid": "mid-sentence",
    "clash": "near-simultaneous start",
}
#: Marks that close a turn of the caller. Words after one shape the intonation and are not heard.
FINAL_MARKS = {"refusal": "refusal", "trail": "trailing off"}
#: Marks between two words of the agent: the caller says "mm-hm", coughs or interrupts.
AGENT_MARKS = ("ack", "cough", "cut")
#: Slots that the renderer draws from by itself.
STOCK_SLOTS = ("caller_backchannel", "agent_backchannel", "false_start", "background")

_LINE = re.compile(r"(?:(agent)( uninterruptible)?|caller (\w+)): +(\S.*)")
_FIELD = re.compile(r"\{([^{}]*)\}")
_MARK = re.compile(r"<(\w+)(\??)>")
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True)
class Line:
    """One turn. ``marks`` maps a number of words to the mark that follows that many."""

    speaker: str
    words: tuple[str, ...]
    marks: dict[int, str]
    task: str | None
    interruptible: bool


@dataclass(frozen=True)
class Scenarios:
    scripts: dict[str, str]
    slots: dict[str, list[str]]


def read_scenarios(folder: Path) -> Scenarios:
    """Every script and slot in the folder's YAML files. The files share their slots."""
    found: dict[str, dict] = {"scripts": {}, "slots": {}}
    for path in sorted(folder.glob("*.yaml")):
        try:
            content = yaml.load(files.read_text(path), yaml.BaseLoader)  # Yes and No stay words
        except yaml.YAMLError as error:
            raise TurnlabError(f"{path} is not valid YAML: {error}") from error
        if not isinstance(content, dict):
            raise TurnlabError(f"{path} must be a mapping with format_version, and scripts or slots.")
        version = str(content.pop("format_version", None))
        files.require_version(int(version) if version.isdecimal() else version, FORMAT_VERSION, path)
        for section, entries in content.items():
            checks.require_choice(section, f"key in {path}:", found)
            kind, shape = (str, "a block of text") if section == "scripts" else (list, "a list of values")
            if not isinstance(entries, dict) or not all(isinstance(e, kind) and e for e in entries.values()):
                raise TurnlabError(f"{path}: {section} must map each name to {shape}.")
            if twice := sorted(entries.keys() & found[section].keys()):
                raise TurnlabError(f"{path}: another file already has the {section} {', '.join(twice)}.")
            found[section].update(entries)
    if not found["scripts"]:
        raise TurnlabError(f"{folder} has no YAML file with scripts in it.")
    if missing := [slot for slot in STOCK_SLOTS if slot not in found["slots"]]:
        raise TurnlabError(f"{folder}: the slots {', '.join(missing)} are needed and no file has them.")
    return Scenarios(**found)


def perform(scenarios: Scenarios, name: str, hesitancy: float, rng: np.random.Generator) -> list[Line]:
    """One reading of a script. An optional mark is kept with probability ``hesitancy``."""
    try:
        text = _fill(scenarios.scripts[name], scenarios.slots, rng)
        lines = [_parse(row.strip(), hesitancy, rng) for row in text.splitlines() if row.strip()]
        if [line.speaker for line in lines] != ["agent", "caller"] * max(len(lines) // 2, 1) + ["agent"]:
            raise TurnlabError("Lines must alternate, with the agent first and last.")
        if "cut" in lines[-1].marks.values():
            raise TurnlabError("The last line has a <cut>, and no caller follows it.")
    except TurnlabError as error:
        raise TurnlabError(f"Script {name!r}: {error}") from None
    return lines


def pick(values: Sequence[str], rng: np.random.Generator) -> str:
    return values[int(rng.integers(len(values)))]


def _fill(text: str, slots: Mapping[str, Sequence[str]], rng: np.random.Generator) -> str:
    chosen: dict[str, str] = {}

    def value(match: re.Match[str]) -> str:
        field = match[1]
        if "|" in field:
            return pick(field.split("|"), rng)
        if field.isdecimal():
            return " ".join(pick(_DIGITS, rng) for _ in range(int(field)))
        checks.require_choice(field, "slot", slots)
        return chosen.setdefault(field, pick(slots[field], rng))

    return _FIELD.sub(value, text)


def _parse(row: str, hesitancy: float, rng: np.random.Generator) -> Line:
    head = _LINE.fullmatch(row)
    if not head:
        raise TurnlabError(f"{row!r} must start with 'agent:', 'agent uninterruptible:' or 'caller TASK:'.")
    agent, uninterruptible, task, text = head.groups()
    words: list[str] = []
    marks: dict[int, str] = {}
    for token in text.split():
        if mark := _MARK.fullmatch(token):
            checks.require_choice(mark[1], "mark", AGENT_MARKS if agent else [*INNER_MARKS, *FINAL_MARKS])
            if len(words) in marks:
                raise TurnlabError(f"{row!r} has two marks in a row.")
            if not mark[2] or rng.random() < hesitancy:
                marks[len(words)] = mark[1]
        elif re.search(r"[<>{}]", token) or not re.search(r"\w", token):
            raise TurnlabError(f"{token!r} in {row!r} is neither a word nor a mark with spaces around it.")
        else:
            words.append(token)
    for at, name in marks.items():
        if at == 0 or (at == len(words) and name not in FINAL_MARKS):
            raise TurnlabError(f"<{name}> in {row!r} must stand between two words.")
        if name in (*FINAL_MARKS, "cut") and at != max(marks):
            raise TurnlabError(f"<{name}> in {row!r} must be the last mark of its line.")
    return Line(agent or "caller", tuple(words), marks, task, not uninterruptible)
