"""Checks on single values. They are apart from ``checks`` because the command needs them without pandas."""

import difflib
import inspect
import math
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real
from typing import Any

from turnlab._base.errors import TurnlabError


def did_you_mean(word: object, known: Iterable[object]) -> str:
    """The nearest known name, or else all of them."""
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(word), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def require_share(value: Any, name: str) -> None:
    if not is_number(value) or not 0 < value < 1:
        raise TurnlabError(f"{name} must be a share between 0 and 1 (0.05 means 5%), not {value!r}.")


def require_count(value: Any, name: str, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise TurnlabError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def require_choice(value: object, name: str, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise TurnlabError(f"Unknown {name} {value!r}. {did_you_mean(value, known)}")


def require_options_of(function: Callable[..., Any], given: Iterable[str]) -> None:
    """Refuse a keyword that ``function`` does not take, for a caller that may never pass it on."""
    parameters = inspect.signature(function).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.default is not parameter.empty]
    for name in given:
        require_choice(name, "option", known)
