"""What chooses Vapi's timeout in a pause: a rule's pattern, or else how the transcript ends."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.formats.vapi import RULE_MARK

_NUMBER_AT_END = re.compile(r"\d\W*$")
_PUNCTUATION_AT_END = re.compile(r"[.?!\u3002\uff1f\uff01\u061f\u0964]\W*$")
#: After a pattern: no question comes after the sentence in which it matched.
_IN_LAST_QUESTION = r"(?:(?<!\?)[^.?!]*\?)?[^?]*$"
#: For each type of rule, its fields with a pattern, and whose words each is for.
_SIDES = {
    "assistant": {"regex": "agent"},
    "customer": {"regex": "caller"},
    "user": {"regex": "caller"},
    "both": {"assistantRegex": "agent", "customerRegex": "caller"},
}


def ending_of(text: str) -> str:
    """The option that applies after a transcript, if no rule does.

    >>> [ending_of(text) for text in ("It is 0 7 7.", "Yes.", "I was,")]
    ['on_number_seconds', 'on_punctuation_seconds', 'on_no_punctuation_seconds']
    """
    if _NUMBER_AT_END.search(text):
        return "on_number_seconds"
    return "on_punctuation_seconds" if _PUNCTUATION_AT_END.search(text) else "on_no_punctuation_seconds"


def patterns_for(prompt_rules: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """One pattern for each kind of prompt, in JavaScript and Python alike. No message matches two.

    Each begins with a mark that matches nothing, by which a later run knows the rule as its own.
    """
    bodies = {
        kind: rf"[\s\S]*?(?:{'|'.join(own)}){_IN_LAST_QUESTION}" for kind, own in prompt_rules.items() if own
    }
    kinds, patterns = list(bodies), {}
    for position, kind in enumerate(kinds):
        patterns[kind] = "".join(f"(?!{bodies[other]})" for other in kinds[:position]) + f"(?={bodies[kind]})"
    # Whatever no rule matches is an open question.
    unmatched = "".join(f"(?!{body})" for kind, body in bodies.items() if kind != "open") + r"(?=\s*\S)"
    patterns["open"] = f"(?:{patterns['open']}|{unmatched})" if "open" in patterns else unmatched
    return {kind: f"{RULE_MARK}{kind}){{0}}^{pattern}" for kind, pattern in patterns.items()}


def prompt_rule(pattern: str, seconds: float) -> dict[str, Any]:
    """An entry of ``customEndpointingRules``."""
    options = [{"type": "ignore-case", "enabled": True}]
    return {"type": "assistant", "regex": pattern, "regexOptions": options, "timeoutSeconds": seconds}


def conditions_of(rule: Any) -> list[tuple[str, re.Pattern[str]]]:
    """The party and the pattern of each condition of a rule."""
    try:
        if not 0 <= rule["timeoutSeconds"] <= 15:
            raise ValueError("timeoutSeconds is not from 0 to 15")
        return [
            (
                party,
                _compiled(
                    rule[field], [o["type"] for o in rule.get(f"{field}Options") or [] if o["enabled"]]
                ),
            )
            for field, party in _SIDES[rule["type"]].items()
        ]
    except (re.error, KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise TurnlabError(
            f"This entry of customEndpointingRules cannot be replayed: {rule!r:.200} ({cause})."
        ) from error


def _compiled(pattern: str, options: list[str]) -> re.Pattern[str]:
    pattern = re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", pattern)  # JavaScript's named groups
    if "whole-word" in options:
        pattern = rf"\b(?:{pattern})\b"
    flags = (re.IGNORECASE if "ignore-case" in options else 0) | (
        re.MULTILINE if "multi-line" in options else 0
    )
    return re.compile(pattern, flags)


class Texts:
    """What both parties had said by each pause. Every pattern is tried on them once."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.is_transcribed = table["caller"].notna().to_numpy()
        self._said = {party: table[party].fillna("").tolist() for party in ("caller", "agent")}
        self.endings = np.array([ending_of(text) for text in self._said["caller"]], dtype=object)
        self._search = functools.cache(self._search_for)

    def matching(self, rule: Any) -> np.ndarray:
        return np.logical_and.reduce([self._search(*one) for one in conditions_of(rule)])

    def _search_for(self, party: str, pattern: re.Pattern[str]) -> np.ndarray:
        found = {text: bool(pattern.search(text)) for text in set(self._said[party])}
        return np.array([found[text] for text in self._said[party]], dtype=bool)
