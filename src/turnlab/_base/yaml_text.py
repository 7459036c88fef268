"""Reading YAML within limits. A few lines of aliases can stand for gigabytes, or for a list inside itself."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from turnlab._base.errors import TurnlabError

DEEPEST = 32
#: What aliases may add to a text, were they written out.
MOST_ALIASED_CHARACTERS = 1_000_000


class NotYaml(TurnlabError):
    """The text is not valid YAML, as opposed to YAML that is past a limit."""


@dataclass
class _Value:
    """The size of a value with its aliases written out. A separator counts for two characters."""

    anchor: str | None
    characters: int = 2
    depth: int = 0


def load(text: str, loader: type[yaml.SafeLoader | yaml.BaseLoader]) -> Any:
    """The content of ``text``, which is measured before anything is built from it.

    Raises:
        TurnlabError: If it is not YAML, is nested too deeply, contains itself, or its aliases are too large.
    """
    require_within_limits(text)
    with _as_not_yaml():
        return yaml.load(text, loader)


@contextlib.contextmanager
def _as_not_yaml() -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # An escape past Unicode gives the last two.
        raise NotYaml(str(error).replace('in "<unicode string>", ', "in ")) from error


@_as_not_yaml()
def require_within_limits(text: str) -> None:
    """Raise as ``load`` does, without building anything."""
    unfinished, anchored, aliased = [_Value(None)], dict[str, _Value](), 0
    for event in yaml.parse(text, yaml.BaseLoader):
        line = f"line {event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append(_Value(event.anchor))
            _require_shallow(len(unfinished) - 1, line)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            value = unfinished.pop()
            value.depth += 1
        elif isinstance(event, yaml.ScalarEvent):
            value = _Value(event.anchor, len(event.value) + 2)
        elif isinstance(event, yaml.AliasEvent):
            if any(around.anchor == event.anchor for around in unfinished):
                raise TurnlabError(f"In {line}, *{event.anchor} is inside the value that it stands for.")
            value = anchored.get(str(event.anchor), _Value(None))  # The loader names an unknown alias.
            _require_shallow(len(unfinished) - 1 + value.depth, line)
            aliased += value.characters
            if aliased > MOST_ALIASED_CHARACTERS:
                raise TurnlabError(
                    f"By {line}, its aliases stand for more than the limit of "
                    f"{MOST_ALIASED_CHARACTERS:,} characters. Use fewer aliases inside aliases."
                )
        else:
            continue
        if value.anchor:
            anchored[value.anchor] = value
        parent = unfinished[-1]
        parent.characters += value.characters
        parent.depth = max(parent.depth, value.depth)


def _require_shallow(depth: int, line: str) -> None:
    if depth > DEEPEST:
        raise TurnlabError(f"In {line}, lists and mappings are nested past the limit of {DEEPEST} levels.")
