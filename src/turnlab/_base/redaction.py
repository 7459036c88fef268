"""What a private run must not store, and text without it.

An id is replaced by its rank among the corpus's ids, as in caller-007. Unlike a hash, a rank cannot be
matched against a list of phone numbers, and it needs no secret key, so two private runs on the same
calls agree on any machine. It also keeps the ids' order, and so every seeded resample.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from turnlab._base import files

#: Each id column, and what its aliases are called. An id that is in two columns gets the later alias in text.
ID_COLUMNS = {
    "overlap_id": "overlap",
    "turn_id": "turn",
    "pause_id": "pause",
    "group": "caller",
    "call_id": "call",
}
WITHHELD = "[withheld]"

_WORD = re.compile(r"[^\W_]+")
_WORD_START, _WORD_END = r"(?<![^\W_])", r"(?![^\W_])"
_PHONE_NUMBER = re.compile(
    rf"{_WORD_START}(?<!\d\.)"
    r"(?:\+\d(?:[ -]?\(?\d\)?){7,14}|\d{9,15}|\(?\d{3}\)?[ -]\d{3}-\d{4})"
    rf"{_WORD_END}(?!\.\d)"
)
_PATH_PART = r"""[^\s/\\"'`<>|:,;()]+"""
_POSIX_PATH = re.compile(rf"(?:file://|(?<![\w.:/<-]))(/{_PATH_PART})(?:/{_PATH_PART})+")
_WINDOWS_PATH = re.compile(rf"\b[A-Z]:(?:\\+{_PATH_PART})+")


def ranked_aliases(column: str, ids: Iterable[object], *, first: int = 1) -> dict[str, str]:
    """An alias for each id of a column, numbered in the ids' sorted order.

    >>> ranked_aliases("group", ["+15550102", "+15550101", "+15550102"])
    {'+15550101': 'caller-001', '+15550102': 'caller-002'}
    """
    ordered = sorted(set(map(str, ids)))
    width = max(len(str(first + len(ordered))), 3)
    return {name: f"{ID_COLUMNS[column]}-{rank:0{width}}" for rank, name in enumerate(ordered, first)}


@dataclass
class Redaction:
    """The runner starts it, the kernel adds the corpus's ids, and both apply it."""

    #: The columns that the run was asked to slice by.
    slices: list[str] = field(default_factory=list)
    #: Absolute paths and what to write instead. Any other absolute path is cut to its last part.
    paths: dict[str, str] = field(default_factory=dict)
    #: Names and values to withhold wherever they appear.
    secrets: list[str] = field(default_factory=list)
    #: By id column, each id's alias.
    aliases: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The columns that came with the user's calls, or None until the corpus is known.
    users_columns: list[str] | None = None
    #: The columns that were left out of a table so far.
    withheld_columns: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Redaction":
        return cls(**json.loads(path.read_bytes()))

    def write(self, path: Path) -> None:
        files.write_json(path, asdict(self), indent=None)

    def add_ids(self, column: str, ids: Iterable[object]) -> None:
        """Give aliases to those of ``ids`` that have none yet."""
        known = self.aliases.setdefault(column, {})
        known |= ranked_aliases(column, set(map(str, ids)) - known.keys(), first=len(known) + 1)
        vars(self).pop("_replacements", None)

    def add_secrets(self, secrets: Iterable[str]) -> None:
        self.secrets = sorted({*self.secrets, *secrets})
        vars(self).pop("_replacements", None)

    def value(self, value: Any) -> Any:
        """``text`` applied to every part of a value such as JSON holds."""
        if isinstance(value, Mapping):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, int) and _PHONE_NUMBER.fullmatch(str(value)):
            return WITHHELD
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        """``text`` without absolute paths, ids, secrets and whatever looks like a phone number."""
        text = self.without_paths(text)
        found = {
            secret: replacement
            for word in set(_WORD.findall(text))
            for secret, replacement in self._replacements.get(word, {}).items()
            if secret in text
        }
        if found:
            longest_first = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
            text = re.sub(f"{_WORD_START}(?:{longest_first}){_WORD_END}", lambda hit: found[hit[0]], text)
        return _PHONE_NUMBER.sub(WITHHELD, text)

    def without_paths(self, text: str) -> str:
        """``text`` without absolute paths. That is all that may change in code, which must still run."""
        for path in sorted(self.paths, key=len, reverse=True):
            if path in text:
                pattern = rf"(?<![\w.]){re.escape(path)}(?![\w-])"
                text = re.sub(pattern, self.paths[path].replace("\\", r"\\"), text)
        text = _WINDOWS_PATH.sub(lambda hit: f".../{PureWindowsPath(hit[0]).name}", text)
        return _POSIX_PATH.sub(_last_part, text)

    @cached_property
    def _replacements(self) -> dict[str, dict[str, str]]:
        """Filed under each secret's longest word, so that a text is not searched for a million ids."""
        replacements = dict.fromkeys(self.secrets, WITHHELD)
        for column in ID_COLUMNS:
            replacements |= self.aliases.get(column, {})
        by_word: dict[str, dict[str, str]] = defaultdict(dict)
        for secret, replacement in replacements.items():
            # In a sentence, an id such as "b" or "12" cannot be told from a word or a count.
            shortest = 5 if secret.isdigit() else 3
            if len(secret) >= shortest and (words := _WORD.findall(secret)):
                by_word[max(words, key=len)][secret] = replacement
        return by_word


def _last_part(hit: re.Match[str]) -> str:
    """A URL's path such as /v1/score looks the same, and stays: it starts in no folder of this machine."""
    return f".../{hit[0].rpartition('/')[2]}" if Path(hit[1][:255]).is_dir() else hit[0]
