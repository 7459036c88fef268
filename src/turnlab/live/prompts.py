"""The prompt of a pause: what kind of answer the agent has just asked for."""

import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .backchannels import ACKNOWLEDGEMENTS, CONTINUERS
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
    That is a reply in whose first second the caller went on in words of their own, and which stopped while
    they did. A noise, a backchannel and the reply's own echo have no such words.
    """

    def __init__(self, rules: Mapping[str, Sequence[str]] | None = None) -> None:
        self._rules = PROMPT_RULES if rules is None else rules
        #: The text of the latest reply, once it is known, and the prompt before it.
        self._reply, self._earlier = "", "none"
        #: When the agent began to speak, while it is speaking.
        self._reply_start: float | None = None
        #: When the caller last stopped. It is infinite while they speak.
        self._speech_end = -math.inf
        #: When the sound in the reply's first second ended. It is None without one, and infinite during it.
        self._sound_end: float | None = None
        self._sound_words: set[str] = set()
        self._stopped_for_sound = self._has_transcripts = False

    @property
    def current(self) -> str:
        if not self._reply or (self._stopped_for_sound and self._sound_was_caller()):
            return self._earlier
        return prompt_of(self._reply, self._rules)

    def caller_started(self, seconds_ago: float = 0.0) -> None:
        has_spoken, onset = self._speech_end > -math.inf, time.monotonic() - seconds_ago
        if has_spoken and self._reply_start is not None and onset - self._reply_start <= CUT_OFF:
            self._sound_end = math.inf
        self._speech_end = math.inf

    def caller_stopped(self) -> None:
        self._speech_end = time.monotonic()
        if self._sound_end == math.inf:
            self._sound_end = self._speech_end

    def caller_said(self, text: str) -> None:
        """Take a transcript, interim or final."""
        self._has_transcripts = True
        if self._awaits_words():
            self._sound_words |= _words(text)

    def agent_started(self) -> None:
        self._reply, self._earlier = "", self.current
        self._reply_start = time.monotonic()
        self._sound_end = math.inf if self._speech_end == math.inf else None
        self._sound_words, self._stopped_for_sound = set(), False

    def agent_stopped(self) -> None:
        if self._reply_start is not None and self._sound_end is not None:
            self._stopped_for_sound = time.monotonic() - self._speech_end <= CUT_OFF
        self._reply_start = None

    def read(self, messages: Iterable[tuple[Any, str]]) -> None:
        """Find the latest reply in the role and the text of each of the call's messages so far."""
        turn: list[str] = []
        for role, text in reversed(list(messages)):
            if role == "user" and turn:
                break
            if role == "assistant" and text.strip():
                turn.insert(0, text)
        self._reply = " ".join(turn)

    def _awaits_words(self) -> bool:
        """A sound's transcript comes while it lasts, or in the second after it."""
        return self._sound_end is not None and time.monotonic() <= self._sound_end + CUT_OFF

    def _sound_was_caller(self) -> bool:
        if not self._sound_words:
            # It counts as the caller's until a recogniser has had its time, and found no words.
            return self._awaits_words() or not self._has_transcripts
        said = self._sound_words - CONTINUERS - ACKNOWLEDGEMENTS
        echoed = said & _words(self._reply)
        return len(said - echoed) > len(echoed)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w[\w'-]*", text.lower().replace("’", "'")))
