"""Utterances, and the part each plays: holding the floor, a backchannel, or an aside."""

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass

#: Times closer than this are equal, so that a gap written as 0.2 s is not lost to rounding.
TIE = 1e-6
#: The longest backchannel, judged by length alone and judged by its words.
LONGEST_WORDLESS = 1.0
LONGEST_WORDED = 2.0
#: A "yeah" opens its speaker's turn only if they go on within this time.
LONGEST_OPENING = 1.0

#: Sounds that only ever say "go on".
CONTINUERS = frozenset(
    "uh-huh uhhuh uh-hum um-hum mm-hm mm-hmm mmhm mmhmm mhm mhmm mm mmm hm hmm hm-hmm "  # noqa: SIM905
    "huh aha ah-ha".split()
)
#: Words that acknowledge, but can also be a whole answer.
ACKNOWLEDGEMENTS = frozenset(
    "yeah yep yup yes aye right okay ok okey sure alright oh ah ooh wow really true exactly "  # noqa: SIM905
    "good great fine cool nice gosh excellent perfect lovely brilliant gotcha understood "
    "definitely absolutely indeed".split()
)
_SET_PHRASES = re.compile(
    r"\b(o\.k|all right|i see|i know|got (?:it|you)|that's (?:right|true|good|great|fine|okay)"
    r"|of course|fair enough)\b"
)
#: A verb before its subject, which marks a question in a transcript without punctuation.
_INVERSION = re.compile(
    r"\b(?:(?:do|did|have|are|were|can|could|would|will|should|shall|am|don't|didn't|haven't|aren't|can't)"
    r" (?:you|we|i|they)|(?:is|was|does|has|isn't|doesn't) (?:it|that|there|this|he|she)|are there)\b"
)
#: About a fifth of English conversation is these words, and next to none of any other language.
_ENGLISH = frozenset("the you and that it this what my your have with yeah yes please".split())  # noqa: SIM905


@dataclass
class Utterance:
    """One party's speech with no gap as long as ``min_hold`` in it."""

    speaker: str
    start: float
    end: float
    text: str = ""
    #: "floor", "backchannel", or "aside": other speech that lies wholly under the other party's.
    role: str = "floor"

    @property
    def duration(self) -> float:
        return self.end - self.start


def merge(spans: Iterable[tuple[str, float, float, str]], min_hold: float) -> list[Utterance]:
    """Join each speaker's words or segments across short gaps. The result is in order of start."""
    merged: list[Utterance] = []
    latest: dict[str, Utterance] = {}
    for speaker, start, end, text in sorted(spans, key=lambda span: (span[1], span[2])):
        last = latest.get(speaker)
        if last is not None and start - last.end < min_hold - TIE:
            last.end = max(last.end, end)
            last.text = f"{last.text} {text}".strip()
        elif end > start:
            latest[speaker] = Utterance(speaker, start, end, text)
            merged.append(latest[speaker])
    return merged


def tokens(text: str) -> list[str]:
    return re.findall(r"\w[\w'-]*", _SET_PHRASES.sub("okay", text.lower().replace("’", "'")))


def sounds_like_backchannel(utterance: Utterance, *, english: bool = True) -> bool:
    """By its words where they are English, and else by its length."""
    words = tokens(utterance.text) if english else []
    if not words:
        return utterance.duration <= LONGEST_WORDLESS
    known = all(word in CONTINUERS or word in ACKNOWLEDGEMENTS for word in words)
    return known and utterance.duration <= LONGEST_WORDED


def is_question(text: str) -> bool:
    """By its last mark where it has one, and else by the order of its last dozen words.

    >>> is_question("and do you have a pen"), is_question("So do I."), is_question("A pen?")
    (True, False, True)
    """
    if text.endswith(tuple(".!,?？؟")):
        return text.endswith(tuple("?？؟"))
    return bool(_INVERSION.search(" ".join(tokens(text)[-12:])))


def _may_be_english(utterances: list[Utterance]) -> bool:
    """Too little text to tell counts as English."""
    words = tokens(" ".join(utterance.text for utterance in utterances))
    return sum(map(len, words)) < 100 or sum(word in _ENGLISH for word in words) >= 0.03 * len(words)


class Party:
    """One speaker's utterances, searchable by time."""

    def __init__(self, utterances: Iterable[Utterance]) -> None:
        self.utterances = list(utterances)
        self._ends = [utterance.end for utterance in self.utterances]

    def after(self, time: float) -> Utterance | None:
        """The utterance under way at ``time``, or else the next one."""
        index = bisect.bisect_right(self._ends, time + TIE)
        return self.utterances[index] if index < len(self.utterances) else None


def assign_roles(utterances: list[Utterance], *, caller_answers: bool) -> None:
    """Mark the backchannels and asides of two parties. docs/backchannels.md outlines the rule.

    With ``caller_answers`` the agent asks questions and waits, so that the caller's lone "yes" in
    the agent's silence is an answer. Between peers it is a backchannel unless a question came before it.
    """
    english = _may_be_english(utterances)
    speakers = {utterance.speaker for utterance in utterances}
    own = {name: Party(u for u in utterances if u.speaker == name) for name in speakers}
    others = {name: Party(u for u in utterances if u.speaker != name) for name in speakers}
    floor: Utterance | None = None
    for utterance in utterances:
        if floor is not None and floor.speaker != utterance.speaker:
            brief = sounds_like_backchannel(utterance, english=english)
            if utterance.end <= floor.end + TIE:
                utterance.role = "backchannel" if brief else "aside"
            elif brief and (resumed := others[utterance.speaker].after(utterance.end)):
                awaited = resumed.start >= utterance.start + 0.1
                prompted = caller_answers and utterance.speaker == "caller" and not _only_hums(utterance)
                answers = awaited and (prompted or is_question(floor.text))
                if not answers and not _opens_turn(utterance, own[utterance.speaker], resumed, english):
                    utterance.role = "backchannel"
        if utterance.role == "floor":
            floor = utterance


def _only_hums(utterance: Utterance) -> bool:
    words = tokens(utterance.text)
    return bool(words) and all(word in CONTINUERS for word in words)


def _opens_turn(utterance: Utterance, own: Party, resumed: Utterance, english: bool) -> bool:
    """Whether its speaker goes on before the other party has ``resumed``: "Yeah ... well, I think"."""
    while (following := own.after(utterance.end)) and following.start < resumed.start:
        if following.start - utterance.end > LONGEST_OPENING + TIE:
            return False
        if not sounds_like_backchannel(following, english=english):
            return True
        utterance = following
    return False
