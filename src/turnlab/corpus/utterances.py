"""Utterances, and the part each plays: holding the floor, a backchannel, or an aside."""

import bisect
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from turnlab.live.backchannels import ACKNOWLEDGEMENTS, CONTINUERS

#: Times closer than this are equal, so that a gap written as 0.2 s is not lost to rounding.
TIE = 1e-6
#: The longest backchannel, judged by length alone and judged by its words.
LONGEST_WORDLESS = 1.0
LONGEST_WORDED = 2.0
#: A "yeah" opens its speaker's turn only if they go on within this time.
LONGEST_OPENING = 1.0
#: Seconds from the caller's last word to a bot's reply. Few bots are quicker.
QUICK_REPLY = 0.7

_SET_PHRASES = re.compile(
    r"\b(o\.k|all right|i see|i know|got (?:it|you)|that's (?:right|true|good|great|fine|okay)"
    r"|of course|fair enough)\b"
)
#: A verb before its subject, which marks a question in a transcript without punctuation.
_INVERSION = re.compile(
    r"\b(?:(?:do|did|have|are|were|can|could|would|will|should|shall|am|don't|didn't|haven't|aren't|can't)"
    r" (?:you|we|i|they)|(?:is|was|does|has|isn't|doesn't) (?:it|that|there|this|he|she)|are there)\b"
)
#: What a caller says when no answer comes. Greetings and fillers may come first.
_CALLS_OUT = re.compile(
    r"(?:(?:uh|um|er|so|sorry|hi|hey|hello|excuse me) )*"
    r"(?:(?:are )?you (?:still )?(?:there|on the line|with me)|still (?:there|with me)"
    r"|(?:is )?(?:anyone|anybody|someone|somebody)(?: still)? (?:there|here|listening|on the line)"
    r"|any(?:one|body)$"
    r"|is there (?:anyone|anybody|someone|somebody)(?: there|$)|(?:can|could|do|did) you (?:still )?hear me"
    r"|did you (?:get|hear|catch) that|did i lose you|are we still connected|i (?:can't|cannot) hear you)"
)
#: About a fifth of English conversation is these words, and next to none of any other language.
_ENGLISH = frozenset("the you and that it this what my your have with yeah yes please".split())  # noqa: SIM905
#: The ``language`` of a call that states none, and whose words are plainly not English.
NOT_ENGLISH = "not English"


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
    if only_hums(utterance):
        return utterance.duration <= LONGEST_WORDED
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


def asks_if_anyone_is_there(text: str) -> bool:
    """Whether an utterance opens by calling out to an agent that has not answered.

    >>> [asks_if_anyone_is_there(text) for text in ("Hello? I said Monday.", "um are you still there")]
    [True, True]
    >>> [asks_if_anyone_is_there(text) for text in ("Hello. This is Ann.", "Are you there on Sundays?")]
    [False, False]
    """
    if re.match(r"\W*(?:(?:uh|um|er|hi|hello)\W+)*hello+(?:\s*[?!]|$)", text.lower()):
        return True
    words = " ".join(tokens(text))
    found = _CALLS_OUT.match(words)
    if found is None:
        return False
    # Where there is punctuation, the sentence must end there.
    sentences = [len(tokens(sentence)) for sentence in re.split(r"[.?!,]", text)]
    return len(sentences) == 1 or len(found[0].split()) in itertools.accumulate(sentences)


def is_english(language: object) -> bool:
    """Whether the rules for English words apply to a call in this ``language``. An unknown one counts.

    >>> [is_english(language) for language in ("en-GB", "English", "unknown", "es", NOT_ENGLISH)]
    [True, True, True, False, False]
    """
    code = re.split(r"[-_ ]", str(language).strip().lower())[0]
    return code in ("en", "eng", "english", "unknown", "und", "multi", "auto", "none", "nan", "")


def reads_as_english(text: str) -> bool:
    """Whether a call's text has the commonest English words. Too little text to tell counts as English."""
    words = tokens(text)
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


def assign_roles(utterances: list[Utterance], *, agent: str, english: bool = True) -> None:
    """Mark the backchannels and asides of two parties. docs/labels.md outlines the rule.

    An ``agent`` who is no "peer" asks questions and waits, so the caller's lone "yes" in its silence is an
    answer. Between peers it is a backchannel unless a question came before it. A "bot" that speaks in the
    caller's silence has taken the turn, unless it only hums, or speaks sooner than it can answer.
    """
    speakers = {utterance.speaker for utterance in utterances}
    own = {name: Party(u for u in utterances if u.speaker == name) for name in speakers}
    others = {name: Party(u for u in utterances if u.speaker != name) for name in speakers}
    too_soon = _sooner_than_a_reply(utterances) if agent == "bot" else set()
    floor: Utterance | None = None
    for utterance in utterances:
        if floor is not None and floor.speaker != utterance.speaker:
            brief = sounds_like_backchannel(utterance, english=english)
            by_bot = agent == "bot" and utterance.speaker == "agent"
            is_reply = by_bot and not only_hums(utterance) and utterance.start not in too_soon
            if utterance.end <= floor.end + TIE:
                utterance.role = "backchannel" if brief else "aside"
            elif brief and not is_reply and (resumed := others[utterance.speaker].after(utterance.end)):
                awaited = resumed.start >= utterance.start + 0.1
                # The caller's "hmm" is a hesitation if the agent only encourages them and they go on.
                hums = only_hums(utterance) and not _only_encourages(resumed, own, utterance.speaker, english)
                prompted = agent != "peer" and utterance.speaker == "caller" and not hums
                answers = awaited and (prompted or is_question(floor.text))
                if not answers and not _opens_turn(utterance, own[utterance.speaker], resumed, english):
                    utterance.role = "backchannel"
        if utterance.role == "floor":
            floor = utterance


def _only_encourages(sound: Utterance, parties: dict[str, Party], listener: str, english: bool) -> bool:
    """Whether ``sound`` is brief, and it is the ``listener`` who speaks next."""
    more, answer = parties[sound.speaker].after(sound.end), parties[listener].after(sound.end)
    goes_on = more is not None and (answer is None or more.start < answer.start)
    return answer is not None and not goes_on and sounds_like_backchannel(sound, english=english)


def _sooner_than_a_reply(utterances: list[Utterance]) -> set[float]:
    """The starts of a bot's lone, short sounds that come sooner than any of its replies in the call.

    Some bots hum while they listen. They do so without waiting for the turn to end, which is how it shows.
    """
    lone, reply_gaps = {}, []
    for before, said, after in zip(utterances, utterances[1:], [*utterances[2:], None], strict=False):
        if before.speaker == "caller" and said.speaker == "agent":
            gap = said.start - before.end
            if after is not None and after.speaker == "caller" and said.duration <= LONGEST_WORDLESS:
                lone[said.start] = gap
            elif gap > 0:
                reply_gaps.append(gap)
    quickest = min(reply_gaps, default=0.0)
    return {start for start, gap in lone.items() if gap < min(quickest - TIE, QUICK_REPLY)}


def only_hums(utterance: Utterance) -> bool:
    return is_hum(utterance.text)


def is_hum(text: str) -> bool:
    """Whether there are words, and all of them are like "mm-hm". What stands in brackets is not said.

    >>> is_hum("Uh-huh."), is_hum("Uh huh"), is_hum("Mm, yes."), is_hum("")
    (True, True, False, False)
    """
    said = re.sub(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)", " ", text)
    words = tokens(re.sub(r"(?i)\b(uh|um|ah)\W+(huh|hum|ha)\b", r"\1-\2", said))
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
