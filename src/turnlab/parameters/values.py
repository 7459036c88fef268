"""Values as people type them in settings files and after ``-p``, read by the kind that is expected.

YAML alone would make 266 of the folder 0412, False of the language no, and text of 5e-2. So an unquoted
value stays ``Plain`` text until it is known what it is for.
"""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from turnlab._base import files
from turnlab._base.errors import TurnlabError

#: Of parameter, batch and rules files. It is in a comment, so that papermill reads them unchanged.
FORMAT_VERSION = 1
_VERSION_COMMENT = re.compile(r"^#\s*turnlab \w+, format (\d+)", re.MULTILINE)
_LARGEST_FILE = 1_000_000
_DEEPEST = 32
_QUOTED_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|#.*""")
#: No-break spaces where YAML needs plain ones, as text that was copied from a web page has them.
_PASTED_SPACES = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)

#: The kinds of turnlab's own parameters and options, where a default such as None or [] does not tell.
USUAL_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("limit", "max_latency", "max_cutoff", "max_false", "max_wait"), (float,)),
    **dict.fromkeys(("caller", "clock"), (float, str)),
    **dict.fromkeys(("source", "test_source", "output", "runs", "logs", "conversation_log"), (str,)),
    **dict.fromkeys(("detector", "detectors", "inputs", "interruption", "name", "weights"), (str,)),
    **dict.fromkeys(("by", "split_by", "language", "languages", "recording"), (str,)),
}

_NOTHING = ("null", "Null", "NULL", "None", "~")
_YES_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NAME_OF_DIGITS = re.compile(r"0\d+|\+\d{5,}")
_WHOLE = re.compile(r"[-+]?\d+")
#: Numbers with a comma and no space between them.
_RUN_OF_NUMBERS = re.compile(r"(?<![\w.+-])[-+]?[\d.][\d.eE+-]*(?:,[-+]?[\d.][\d.eE+-]*)+")


class NotYaml(TurnlabError):
    """The text is not valid YAML, as opposed to YAML that is past a limit."""


class Plain(str):
    """A value that was typed without quotes."""


def as_number(text: str) -> int | float | None:
    """The number that ``text`` stands for, or None. 1,500 could be two numbers, and gives None.

    >>> [as_number(text) for text in ("5e-2", "0,05", "012", "1e3", "1,500", "5%")]
    [0.05, 0.05, 12, 1000, None, None]
    """
    text = text.strip()
    if not _NUMBER.fullmatch(text) or _THOUSANDS_OR_DECIMALS.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    if not math.isfinite(number):
        return None
    if _WHOLE.fullmatch(text):
        return int(text)
    has_decimals = "." in text or "," in text
    return int(number) if number.is_integer() and not has_decimals else number


def number_hint(value: object) -> str:
    """A sentence, with a space before it, on how to write a ``value`` that is nearly a number."""
    text = str(value).strip()
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        return f" Its comma could mean two things: write {text.replace(',', '')} or {text.replace(',', '.')}."
    if text.endswith("%") and (percent := as_number(text[:-1])) is not None:
        return f" For {text}, write {percent / 100:g}."
    return ""


def as_kind(value: Any, kinds: Collection[type] = ()) -> Any:
    """``value`` with all its ``Plain`` parts read. Text that fits none of ``kinds`` stays text.

    Args:
        value: What ``read_yaml`` or ``from_text`` gave, or any Python value.
        kinds: Some of ``bool``, ``float`` (any number) and ``str``, for the value or a list's items.
            With none, a value is what it looks like.

    >>> as_kind(Plain("no"), [str]), as_kind(Plain("no"), [bool]), as_kind([Plain("0412"), Plain("5e-2")])
    ('no', False, ['0412', 0.05])
    """
    if isinstance(value, dict):
        return {_as_key(key): as_kind(item, USUAL_KINDS.get(key, ())) for key, item in value.items()}
    if isinstance(value, list):
        return [as_kind(item, kinds) for item in value]
    if not isinstance(value, str):
        return value
    could_be_text = not kinds or str in kinds
    if could_be_text and not isinstance(value, Plain):
        return value
    text = str(value)
    if text in _NOTHING or (not text and str not in kinds):
        return None
    if (not kinds or bool in kinds) and text.strip().lower() in _YES_NO:
        return _YES_NO[text.strip().lower()]
    if not kinds and text == ".inf":
        return math.inf
    if could_be_text and _NAME_OF_DIGITS.fullmatch(text):
        return text
    if (not kinds or float in kinds) and (number := as_number(text)) is not None:
        return number
    return text


def _as_key(key: Any) -> Any:
    """A key is a name, unless it is written just as Python would write a number, or is true or false."""
    if not isinstance(key, Plain):
        return key
    meant = as_kind(key)
    return meant if meant is not None and str(meant).lower() == key.lower() else str(key)


def require_clear_commas(items: str) -> None:
    """Refuse the text of a list if one of its commas could be a decimal comma.

    That is a comma between two whole numbers with no space after it. Only a run of three or more different
    numbers, such as 1,2,3, is surely a list.
    """
    for run in _RUN_OF_NUMBERS.findall(items):
        numbers = run.split(",")
        if len(numbers) > 2 and len(set(numbers)) == len(numbers):
            continue
        for left, right in itertools.pairwise(numbers):
            if _WHOLE.fullmatch(left) and right[0].isdigit() and "." not in right:
                raise TurnlabError(
                    f"{left},{right} could be one number or two. Write {left}.{right} or {left}, {right}."
                )


def from_text(text: str) -> Any:
    """A value typed after ``-p``: a list, a mapping, or else ``Plain`` text."""
    if text.startswith(("[", "{")) and not Path(text[:200]).exists():
        # What is not YAML may be meant as text. If not, the parameter's check says what is expected.
        with contextlib.suppress(NotYaml):
            return parse(text)
    return Plain(text)


def parse(text: str) -> Any:
    """YAML with its unquoted values still ``Plain``.

    Raises:
        TurnlabError: If it is not YAML, is past a limit, or has a comma that could mean two things.
    """
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check(root, text)
        return loader.construct_document(root)
    except RecursionError:
        raise TurnlabError(f"Lists and mappings are nested past the limit of {_DEEPEST} levels.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # An escape past Unicode gives the last two.
        raise NotYaml(str(error).replace('in "<unicode string>", ', "in ")) from error


def _check(root: yaml.Node, text: str) -> None:
    """Visit each value as often as aliases repeat it, since a few lines of them can stand for gigabytes."""
    unvisited, size, checked = [(root, 1)], 0, set()
    while unvisited:
        node, depth = unvisited.pop()
        size += len(node.value) + 2
        if size > len(text) * 4 + _LARGEST_FILE:
            raise TurnlabError(f"Its aliases stand for more than the limit of {_LARGEST_FILE:,} characters.")
        if not isinstance(node, yaml.CollectionNode):
            continue
        if depth > _DEEPEST:
            raise RecursionError
        is_mapping = isinstance(node, yaml.MappingNode)
        children = itertools.chain(*node.value) if is_mapping else node.value
        unvisited += [(child, depth + 1) for child in children]
        if node in checked:
            continue
        checked.add(node)
        try:
            if node.flow_style:
                require_clear_commas(
                    _QUOTED_OR_COMMENT.sub("", text[node.start_mark.index : node.end_mark.index])
                )
            if is_mapping:
                _require_unique([key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        except TurnlabError as error:
            raise TurnlabError(f"In line {node.start_mark.line + 1} or just below it, {error}") from None


def _require_unique(keys: list[str]) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise TurnlabError(f"{key!r} is given twice.")


def read_yaml(path: str | Path) -> dict[str, Any]:
    """A parameter, batch or rules file, with its unquoted values still ``Plain``.

    Raises:
        TurnlabError: If the file is missing, too large, not YAML, not a mapping, or of a newer format.
    """
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise TurnlabError(f"It is past the limit of {_LARGEST_FILE:,} bytes for a settings file.")
        text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), files.read_text(path))
        content = parse(text)
    except (OSError, TurnlabError) as error:
        raise TurnlabError(f"{path} cannot be read as YAML: {error}") from error
    if version := _VERSION_COMMENT.search(text):
        files.require_version(int(version[1]), FORMAT_VERSION, path)
    if not isinstance(content, dict | None):
        raise TurnlabError(f"{path} must hold lines of 'name: value'.")
    return content or {}


class _Loader(yaml.SafeLoader):
    """YAML's plain loader, which here leaves an unquoted value as text."""

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return node.value if node.style else Plain(node.value)


for _tag in ("str", "int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_text)
