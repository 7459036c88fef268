"""What chooses Vapi's timeout in a pause: a rule's pattern, or else how the transcript ends."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import regress

from turnlab._base.errors import TurnlabError
from turnlab.formats.vapi import RULE_MARK

_NUMBER_AT_END = re.compile(r"\d\W*$")
_PUNCTUATION_AT_END = re.compile(r"[.?!\u3002\uff1f\uff01\u061f\u0964]\W*$")
#: After a pattern: no question comes after the sentence in which it matched.
_IN_LAST_QUESTION = r"(?:(?<!\?)[^.?!]*\?)?[^?]*$"
_FLAGS = {"ignore-case": "i", "multi-line": "m"}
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
    """One pattern for each kind of prompt, in JavaScript. No message matches two.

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


class Condition(NamedTuple):
    """A JavaScript pattern and its flags, to be tested on what ``party`` last said."""

    party: str
    pattern: str
    flags: str


def conditions_of(rule: Any) -> list[Condition]:
    """What must match for an entry of ``customEndpointingRules`` to apply."""
    try:
        if not 0 <= rule["timeoutSeconds"] <= 15:
            raise ValueError("timeoutSeconds is not from 0 to 15")
        return [_condition(rule, field, party) for field, party in _SIDES[rule["type"]].items()]
    except (regress.RegressError, KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise TurnlabError(
            f"This entry of customEndpointingRules cannot be replayed: {rule!r:.200} ({cause})."
        ) from error


def _condition(rule: Any, field: str, party: str) -> Condition:
    options = [option["type"] for option in rule.get(f"{field}Options") or [] if option["enabled"]]
    pattern = rf"\b(?:{rule[field]})\b" if "whole-word" in options else rule[field]
    flags = "".join(flag for option, flag in _FLAGS.items() if option in options)
    _compiled(pattern, flags)
    return Condition(party, pattern, flags)


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str, flags: str) -> regress.Regex:
    r"""Vapi tests patterns in Node. Python's ``re`` differs from that in ``\b``, ``\w``, ``$`` and more."""
    return regress.Regex(pattern, flags)


class Texts:
    """What both parties had said by each pause. Every pattern is tried on them once."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.is_transcribed = table["caller"].notna().to_numpy()
        self._said = {party: table[party].fillna("").tolist() for party in ("caller", "agent")}
        self.endings = np.array([ending_of(text) for text in self._said["caller"]], dtype=object)
        self._matches: dict[Condition, np.ndarray] = {}

    def matching(self, rule: Any) -> np.ndarray:
        """Whether the rule applies, for each pause."""
        return np.logical_and.reduce([self._meeting(condition) for condition in conditions_of(rule)])

    def _meeting(self, condition: Condition) -> np.ndarray:
        if condition not in self._matches:
            said, pattern = self._said[condition.party], _compiled(condition.pattern, condition.flags)
            found = {text: pattern.find(text) is not None for text in set(said)}
            self._matches[condition] = np.array([found[text] for text in said], dtype=bool)
        return self._matches[condition]
