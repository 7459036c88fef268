"""Remarks for the reader. There is one type, ``Finding``, and every wording is in this package.

Each module here words the findings of one topic. A wording is a function from values to a sentence, and the
``finding`` decorator makes it return a ``Finding``. Programs and tests look at the ``code`` and ``values``.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, ParamSpec

#: A "note" explains a result. A "caution" must be read before anything is shipped, so it stands beside the
#: answer. A "blocker" means that the result cannot be trusted: nothing is recommended, and the gate fails.
Level = Literal["note", "caution", "blocker"]

Values = ParamSpec("Values")


@dataclass(frozen=True)
class Finding:
    """Something that the reader of a result should know. ``str`` gives its sentence.

    Attributes:
        code: A short name for the kind of finding, which stays the same when its wording changes.
        level: "note", "caution" or "blocker".
        text: The finding in plain sentences.
        values: The figures and names that the text quotes.
    """

    code: str
    level: Level
    text: str
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return self.text


def finding(level: Level) -> Callable[[Callable[Values, str]], Callable[Values, Finding]]:
    """Turn a wording into a function that returns a ``Finding``, whose code is the wording's name.

    >>> @finding("note")
    ... def calls_left_out(calls):
    ...     return f"{calls} calls were left out."
    >>> calls_left_out(3)
    Finding(code='calls_left_out', level='note', text='3 calls were left out.', values={'calls': 3})
    """

    def decorate(wording: Callable[Values, str]) -> Callable[Values, Finding]:
        @functools.wraps(wording)
        def make(*args: Values.args, **kwargs: Values.kwargs) -> Finding:
            given = inspect.signature(wording).bind(*args, **kwargs)
            given.apply_defaults()
            return Finding(wording.__name__, level, wording(*args, **kwargs), dict(given.arguments))

        return make

    return decorate


def at_level(findings: Iterable[Finding], level: Level) -> list[Finding]:
    """Those of ``findings`` that have this level, in their order."""
    return [each for each in findings if each.level == level]
