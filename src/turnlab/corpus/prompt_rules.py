"""What kind of answer the agent just asked for. Exports embed this file: standard library only."""

import re
from collections.abc import Mapping, Sequence

#: Where a clause begins. The words serve transcripts that have no punctuation.
_PROMPT_CLAUSE = r"(^|[,.;:!?\u2014-] ?|\b(so|and|but|now|well|okay|ok|alright|great|thanks|uh|um) )"
#: What callers read out, soon after the request for it. In "your number is 12" the agent reads it out.
_PROMPT_DETAIL = (
    r"[^,.?!]{0,40}\b(numbers?|digits|code|pin|id|amount|date|birthday|dob|address|e-?mail|zip|postcode)\b"
    r"(?![^,.?!]{0,25} (is|as|ending) \w)"
)
_PROMPT_VERB = r"(am|is|are|was|were|do|does|did|have|has|can|could|will|would|shall|should|may)(n.t)?"

#: The kinds are tried in this order, whatever the case. Every pattern is also valid JavaScript.
PROMPT_RULES: dict[str, list[str]] = {
    "dictation": [
        r"\b(you|please) spell\b|\bspell (it|that|out|your|the)\b|\bthat spel(led|t)\?",
        r"\b(what|which)\b" + _PROMPT_DETAIL,
        r"\b(can|could|may) (i|we) (please |also |just )?(have|get|take|ask)\b" + _PROMPT_DETAIL,
        r"\b(give|tell|read) (me|us|out)\b" + _PROMPT_DETAIL,
        r"\b(you|please) (provide|share|confirm|verify|repeat|read|say|state|enter)\b" + _PROMPT_DETAIL,
        r"\b(need|do you (have|know)) (your|the)\b" + _PROMPT_DETAIL,
        r"(^|\band )(your|the)\b" + _PROMPT_DETAIL + r"( of birth)?(, please)?\?",
        r"\bread (it|that|them) (out|back|to me)\b|\bwhere (can|should|shall) (i|we) send\b",
        r"\b(what|which) (day|month|year)\b",
        _PROMPT_CLAUSE + r"when (is|was|were|did|do|would|will|should|can)\b",
    ],
    "open": [
        _PROMPT_CLAUSE + r"(what|who|where|why|how)\b(?! (i|we|you)\b)",
        r"\b(what|which|who|where|why|how)( \w+){0,3} " + _PROMPT_VERB + r" (i|we|you)\b",
        r"\b((can|could|would) you|please) (tell|describe|explain|repeat|clarify|say|give|provide)\b",
        r"\b(can|could|may) i (please )?(have|get|take|ask) (your|who|what|why)\b",
        r"\b(can|could|would|will) you\b[^.?!]{0,15}\b((me|us) through|go over|elaborate)\b",
        r"\b(can|could) you\b[^,.?!]{0,40}\b(what|why|how|where|who|which)\b",
        r"\bor (?!not\b)[^.?!]{1,80}\?",
    ],
    "yes_no": [
        _PROMPT_CLAUSE + _PROMPT_VERB + r" (i|we|you|he|she|it|they|that|this|there)\b",
        _PROMPT_CLAUSE + _PROMPT_VERB + r" [^.?!]{1,120}\?",
        r"\b(is (that|this|there)|does that|(do|did|are|would) you|anything else)\b[^.?!]{0,60}\??$",
        r"\b(right|correct|okay|ok|sounds? good|yes or no)\?",
        _PROMPT_CLAUSE + r"(you|that|it|this)\b[^.?!]{1,120}\?",
    ],
}
#: The full stop of "Dr. Lee" or "9 a.m." ends no sentence.
_PROMPT_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!\b[a-z]\.)(?<!\b(?:dr|mr|ms|st)\.)(?<!\bmrs\.) ", re.I)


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
    for sentence in reversed(_PROMPT_SENTENCE_END.split(" ".join(words))):
        for kind, patterns in rules.items():
            if any(re.search(pattern, sentence, re.I) for pattern in patterns):
                return kind
        if "?" in sentence:
            break
    return "open"
