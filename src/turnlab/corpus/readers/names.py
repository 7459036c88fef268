"""File names: which two are the tracks of one call, and which call another file is named after.

Names are compared by their words. Letter case, separators, leading zeros and the words for a kind of file
do not count, so ``recordings/call-01.wav`` and ``transcripts/Transcript_1.txt`` have the same name.
"""

import functools
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES, fold, without_zeros

#: What recorders call the file that holds both parties.
_MIX_WORDS = frozenset(
    ["mix", "mixed", "mixdown", "merged", "combined", "composite", "both", "full", "mono", "stereo"]
)
#: Words that say what kind of file it is, and not which call. They may be plural or run together.
_KIND_WORDS = frozenset(
    [
        *("audio", "recording", "call", "conversation", "session", *_MIX_WORDS),
        *("transcript", "transcription", "subtitle", "label", "text", "chat", "history", "message"),
        *("log", "event", "report", "trace", "metric", "decision"),
    ]
)
_KIND = re.compile(f"(?:(?:{'|'.join(sorted(_KIND_WORDS))})s?)+")
#: No call has this many names, so a word that so many names have is not one call's.
_MOST_NAMES = 20
#: A shorter id may turn up in another call's name by chance.
_SHORTEST_ID = 8
_SEPARATORS = re.compile(r"([-_. /]+)")

Words = tuple[str, ...]
Owner = TypeVar("Owner")


def name_of(path: Path, folder: Path) -> str:
    """A file's path below ``folder``, without its ending."""
    return unicodedata.normalize("NFC", Path(os.path.relpath(path, folder)).with_suffix("").as_posix())


@functools.lru_cache(maxsize=4096)
def words_of(name: str) -> Words:
    """The words of a name that tell one call from another.

    >>> words_of("recordings/Monday/call07_audio"), words_of("7.wav"), words_of("chat_history")
    (('monday', '7'), ('7',), ())
    """
    words = []
    for word in _SEPARATORS.split(fold(name))[::2]:
        letters, number = re.fullmatch(r"(.*?)(\d*)", word, re.DOTALL).groups()  # type: ignore[union-attr]
        if _KIND.fullmatch(letters):
            word = number
        if word and f".{word}" not in AUDIO_SUFFIXES:
            words.append(without_zeros(word))
    return tuple(words)


def has_number(words: Iterable[str]) -> bool:
    return any(char.isdigit() for word in words for char in word)


def _contains(longer: Words, shorter: Words) -> bool:
    rest = iter(longer)
    return all(word in rest for word in shorter)


class WordIndex(Generic[Owner]):
    """Finds the names that contain a name's words in order, or that it contains, without trying them all."""

    def __init__(self) -> None:
        self._by_word: dict[str, list[tuple[Words, Owner]]] = defaultdict(list)
        #: Each name once, under whichever of its words was the rarest. The empty name is under "".
        self._by_rarest: dict[str, list[tuple[Words, Owner]]] = defaultdict(list)

    def add(self, words: Words, owner: Owner) -> None:
        self._by_rarest[self._rarest(words)].append((words, owner))
        for word in {"", *words}:
            self._by_word[word].append((words, owner))

    def containing(self, words: Words, most: int | None = None) -> list[Owner]:
        found = (owner for own, owner in self._by_word[self._rarest(words)] if _contains(own, words))
        return list(itertools.islice(found, most))

    def contained_in(self, words: Words) -> list[Owner]:
        candidates = (entry for word in dict.fromkeys(["", *words]) for entry in self._by_rarest[word])
        return [owner for own, owner in candidates if _contains(words, own)]

    def _rarest(self, words: Words) -> str:
        return min(words, key=lambda word: len(self._by_word[word]), default="")


class Match(NamedTuple):
    """The call that a file is named after."""

    call: str
    #: Set if the file is named after one party's track.
    party: str | None
    #: The two names are the same. Otherwise one contains the other, or they share a folder or a number.
    exact: bool
    #: The file's name has a number that the call's lacks, so it may be another call's.
    other_number: bool = False


class _Name(NamedTuple):
    call: str
    party: str | None
    text: str
    parts: list[Words]

    @property
    def words(self) -> Words:
        return sum(self.parts, ())


def _parts(name: str) -> list[Words]:
    """The words of each folder and of the file, without those that have none."""
    return [words for part in name.split("/") if (words := words_of(part))]


class CallNames:
    """The names of some calls' recordings, by which their transcripts and logs are found.

    >>> calls = CallNames()
    >>> calls.add("monday", "audio/call-01"), calls.add("tuesday", "call-02/CA9f")
    (None, None)
    >>> [calls.find(name)[0].call for name in ("whisper/1", "transcript_01_final", "call-02/realtime")]
    ['monday', 'monday', 'tuesday']
    """

    def __init__(self) -> None:
        self._index: WordIndex[_Name] = WordIndex()
        self._folders: set[Words] = set()
        self._in_folder: dict[Words, list[_Name]] = defaultdict(list)

    def add(self, call: str, name: str, party: str | None = None) -> None:
        """``name`` is a recording's path without its ending. A call may have several."""
        known = _Name(call, party, fold(name), _parts(name))
        self._index.add(known.words, known)
        self._folders.update(known.parts)
        self._in_folder[words_of(name.rpartition("/")[0])].append(known)

    def find(self, name: str) -> list[Match]:
        """The calls that fit the file at ``name`` best. Unless there is just one, the file is of none."""
        parts = _parts(name)
        # A folder that no recording lies in, such as whisper/, says nothing of the call.
        words = sum([*(part for part in parts[:-1] if part in self._folders), *parts[-1:]], ())
        longer, shorter = self._index.containing(words), self._index.contained_in(words)
        related, stem = longer + shorter, fold(name).rpartition("/")[2]
        same = (
            [known for known in related if known.text == fold(name)]
            or [known for known in related if known.words == words]
            or [known for known in related if known.parts[-1:] == parts[-1:]]
        )
        if same:
            # Of 07 and 007, or of call_1 and session_1, the one that is spelt alike.
            same = [known for known in same if known.text.rpartition("/")[2] == stem] or same
            return _once_each(Match(known.call, known.party, exact=True) for known in same)
        most = max((len(known.words) for known in shorter), default=0)
        near = [known for known in shorter if len(known.words) == most] or longer
        neighbours = self._in_folder.get(words_of(name.rpartition("/")[0]), [])
        if not near and all(known.call == neighbours[0].call for known in neighbours):
            near = neighbours
        near = near or self._sharing_a_number(words)
        return _once_each(
            Match(known.call, None, False, has_number(set(words) - set(known.words))) for known in near
        )

    def holding(self, call_id: str) -> list[str]:
        """The one call that has a platform's id within its name, if there is just one."""
        words = words_of(call_id)
        if len("".join(words)) < _SHORTEST_ID or not has_number(words):
            return []
        calls = {known.call for known in self._index.containing(words, most=_MOST_NAMES)}
        return list(calls) if len(calls) == 1 else []

    def _sharing_a_number(self, words: Words) -> list[_Name]:
        """The calls that have one of these numbers or ids, which no other call has."""
        holders = (self._index.containing((word,), most=_MOST_NAMES) for word in words if has_number([word]))
        return [
            own[0]
            for own in holders
            if own and len(own) < _MOST_NAMES and all(known.call == own[0].call for known in own)
        ]


def _once_each(matches: Iterable[Match]) -> list[Match]:
    first: dict[str, Match] = {}
    for match in matches:
        first.setdefault(match.call, match)
    return list(first.values())


@dataclass(frozen=True)
class Pair:
    name: str
    caller: Path
    agent: Path

    @property
    def folder(self) -> Path:
        """The nearest folder that holds both files."""
        return Path(os.path.commonpath([self.caller.parent, self.agent.parent]))


def pair_up(paths: Iterable[Path], folder: Path, caller: str | None) -> tuple[list[Pair], list[Path]]:
    """Pairs of files whose paths differ in one word, which names the party; and the files left over.

    >>> paths = [Path("7_Agent.wav"), Path("7_caller.WAV"), Path("8.wav")]
    >>> pairs, rest = pair_up(paths, Path(), None)
    >>> pairs[0].name, pairs[0].caller.name, rest[0].name
    ('7', '7_caller.WAV', '8.wav')
    """
    free = dict.fromkeys(paths)
    alike: dict[tuple[str, ...], tuple[str, dict[Path, str]]] = {}
    for path in free:
        for key, name, party in _readings(name_of(path, folder)):
            alike.setdefault(key, (name or folder.resolve().name, {}))[1][path] = party
    pairs = []
    for name, parties in alike.values():
        callers = [path for path, party in parties.items() if _is_caller(party, caller)]
        others = [path for path, party in parties.items() if path not in callers and party not in _MIX_WORDS]
        if len(others) > 1:
            others = [path for path in others if parties[path] in AGENT_NAMES | CALLER_NAMES]
        if len(callers) == len(others) == 1 and callers[0] in free and others[0] in free:
            pairs.append(Pair(name, callers[0], others[0]))
            del free[callers[0]], free[others[0]]
    return pairs, list(free)


def shared_name(names: list[str]) -> str:
    """The words that two tracks' names share, in the folders that they share.

    >>> shared_name(["day/user_7", "day/bot_7"]), shared_name(["7/user", "7/bot"])
    ('day/7', '7/')
    """
    others = set(_SEPARATORS.split(fold(names[-1])))
    parts = [
        [word for word in _SEPARATORS.split(part)[::2] if fold(word) in others]
        for part in names[0].split("/")
    ]
    return "/".join([*("_".join(words) for words in parts[:-1] if words), "_".join(parts[-1])])


def _is_caller(party: str, caller: str | None) -> bool:
    """Whether a word in a file's name stands for the caller."""
    return fold(party) in CALLER_NAMES if caller is None else fold(party) == fold(caller)


def likely_parties(paths: Iterable[Path], folder: Path) -> list[str]:
    """The two words that tell the files apart, if they look like pairs with names of their own."""
    alike: dict[tuple[str, ...], set[str]] = {}
    for path in paths:
        for key, _, party in _readings(name_of(path, folder)):
            if party not in _MIX_WORDS:
                alike.setdefault(key, set()).add(party)
    twos = [sorted(parties) for parties in alike.values() if len(parties) == 2]
    return next((two for two in twos if not any(len(word) > 1 and word[-1].isdigit() for word in two)), [])


def _readings(name: str) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """For each word of a name, last first: the other words, the name without the word, and the word."""
    parts = _SEPARATORS.split(name)
    words = [fold(word) for word in parts[::2]]
    for index in reversed(range(len(words))):
        cut = max(2 * index - 1, 0)
        if parts[cut].endswith("/") and 2 * index + 1 < len(parts):
            cut += 1  # The folder's slash stays, and the separator after the word goes.
        yield (
            (*words[:index], "*", *words[index + 1 :]),
            "".join(parts[:cut] + parts[cut + 2 :]),
            words[index],
        )
