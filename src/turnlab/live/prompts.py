"""The prompt of a pause: what kind of answer the agent has just asked for."""

import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .timing import CUT_OFF

#: Where a clause begins. The words serve transcripts that have no punctuation.
_CLAUSE = r"(^|[,.;:!?\u2014-] ?|\b(so|and|but|now|well|okay|ok|alright|great|thanks|uh|um) )"
#: What callers read out, soon after the request for it. In "your number is 12" the agent reads it out.
_DETAIL = (
    r"[^,.?!]{0,40}\b(numbers?|digits|code|pin|id|amount|date|birthday|dob|address|e-?mail|zip|postcode)\b"
    r"(?![^,.?!]{0,25} (is|as|ending) \w)"
)
_VERB = r"(am|is|are|was|were|do|does|did|have|has|can|could|will|would|shall|should|may)(n.t)?"

#: The kinds are tried in this order, whatever the case. Every pattern is also valid JavaScript.
#: Add patterns, and change none: stored rules count as built in while all their patterns are here.
PROMPT_RULES: dict[str, list[str]] = {
    "dictation": [
        r"\b(you|please) spell\b|\bspell (it|that|out|your|the)\b|\bthat spel(led|t)\?",
        r"\b(what|which)\b" + _DETAIL,
        r"\b(can|could|may) (i|we) (please |also |just )?(have|get|take|ask)\b" + _DETAIL,
        r"\b(give|tell|read) (me|us|out)\b" + _DETAIL,
        r"\b(you|please) (provide|share|confirm|verify|repeat|read|say|state|enter)\b" + _DETAIL,
        r"\b(need|do you (have|know)) (your|the)\b" + _DETAIL,
        r"(^|\band )(your|the)\b" + _DETAIL + r"( of birth)?(, please)?\?",
        r"\bread (it|that|them) (out|back|to me)\b|\bwhere (can|should|shall) (i|we) send\b",
        r"\b(what|which) (day|month|year)\b",
        _CLAUSE + r"when (is|was|were|did|do|would|will|should|can)\b",
    ],
    "open": [
        _CLAUSE + r"(what|who|where|why|how)\b(?! (i|we|you)\b)",
        r"\b(what|which|who|where|why|how)( \w+){0,3} " + _VERB + r" (i|we|you)\b",
        r"\b((can|could|would) you|please) (tell|describe|explain|repeat|clarify|say|give|provide)\b",
        r"\b(can|could|may) i (please )?(have|get|take|ask) (your|who|what|why)\b",
        r"\b(can|could|would|will) you\b[^.?!]{0,15}\b((me|us) through|go over|elaborate)\b",
        r"\b(can|could) you\b[^,.?!]{0,40}\b(what|why|how|where|who|which)\b",
        r"\bor (?!not\b)[^.?!]{1,80}\?",
    ],
    "yes_no": [
        _CLAUSE + _VERB + r" (i|we|you|he|she|it|they|that|this|there)\b",
        _CLAUSE + _VERB + r" [^.?!]{1,120}\?",
        r"\b(is (that|this|there)|does that|(do|did|are|would) you|anything else)\b[^.?!]{0,60}\??$",
        r"\b(right|correct|okay|ok|sounds? good|yes or no)\?",
        _CLAUSE + r"(you|that|it|this)\b[^.?!]{1,120}\?",
    ],
}
#: The full stop of "Dr. Lee" or "9 a.m." ends no sentence.
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!\b[a-z]\.)(?<!\b(?:dr|mr|ms|st)\.)(?<!\bmrs\.) ", re.I)


def prompt_of(text: str, rules: Mapping[str, Sequence[str]] = PROMPT_RULES) -> str:
    """The kind of the last question in the text of the agent's last turn, or "none" if there is no text.

    That question is the last sentence that matches a rule or has a question mark. Whatever no rule
    matches is "open".

    >>> prompt_of("Thanks. What is your date of birth? Take your time.")
    'dictation'
    >>> prompt_of("I have your number as 555 0100. Is that right?")
    'yes_no'
    >>> prompt_of("How can I help?"), prompt_of("")
    ('open', 'none')
    """
    words = text.split()
    if not words:
        return "none"
    for sentence in reversed(_SENTENCE_END.split(" ".join(words))):
        for kind, patterns in rules.items():
            if any(re.search(pattern, sentence, re.I) for pattern in patterns):
                return kind
        if "?" in sentence:
            break
    return "open"


class LivePrompt:
    """The prompt during a live call, by the rule of the labels.

    A reply that cut the caller off is no prompt, since the caller is still answering the question before it.
    That is a reply in whose first second the caller spoke again, and which stopped while they went on.
    """

    def __init__(self, rules: Mapping[str, Sequence[str]] | None = None) -> None:
        self._rules = PROMPT_RULES if rules is None else rules
        self._prompt = "none"
        #: When the agent began to speak, while it is speaking.
        self._reply_start: float | None = None
        #: When the caller last stopped. It is infinite while they speak.
        self._speech_end = -math.inf
        self._went_on = self._cut_off = False

    def caller_started(self, seconds_ago: float = 0.0) -> None:
        has_spoken = self._speech_end > -math.inf
        if has_spoken and self._reply_start is not None:
            self._went_on |= time.monotonic() - seconds_ago - self._reply_start <= CUT_OFF
        self._speech_end = math.inf

    def caller_stopped(self) -> None:
        self._speech_end = time.monotonic()

    def agent_started(self) -> None:
        self._reply_start = time.monotonic()
        self._went_on, self._cut_off = self._speech_end == math.inf, False

    def agent_stopped(self) -> None:
        if self._reply_start is not None:
            self._cut_off = self._went_on and time.monotonic() - self._speech_end <= CUT_OFF
        self._reply_start = None

    def after(self, messages: Iterable[tuple[Any, str]]) -> str:
        """The prompt, given the role and the text of each of the call's messages so far."""
        turn: list[str] = []
        for role, text in reversed(list(messages)):
            if role == "user" and turn:
                break
            if role == "assistant" and text.strip():
                turn.insert(0, text)
        if turn and not self._cut_off:
            self._prompt = prompt_of(" ".join(turn), self._rules)
        return self._prompt
