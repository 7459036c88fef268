"""Telling from file names which files make up one call, and whose each is."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from turnlab._base.errors import TurnlabError
from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES, fold

#: What recorders call the file that holds both parties.
MIX_NAMES = frozenset(
    ["mix", "mixed", "mixdown", "merged", "combined", "composite", "both", "full", "mono", "stereo"]
)
_KINDS = {
    *("audio", "recording", "call", "conversation", "session", "stereo"),
    *("transcript", "transcription", "report", "chat", "history", "messages"),
    *("events", "log", "logs", "traces", "metrics"),
}
_SEPARATORS = re.compile(r"([-_. /]+)")


def name_of(path: Path, folder: Path) -> str:
    """A file's path below ``folder``, without its ending."""
    return unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix())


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
        callers = [path for path, party in parties.items() if is_caller(party, caller)]
        others = [path for path, party in parties.items() if path not in callers and party not in MIX_NAMES]
        if len(others) > 1:
            others = [path for path in others if parties[path] in AGENT_NAMES | CALLER_NAMES]
        if len(callers) > 1 and others:
            raise TurnlabError(f"{callers[0]} and {callers[1]} are both the caller of one call. Keep one.")
        if len(callers) == len(others) == 1 and callers[0] in free and others[0] in free:
            pairs.append(Pair(name, callers[0], others[0]))
            del free[callers[0]], free[others[0]]
    return pairs, list(free)


def without_mix_names(name: str) -> str:
    """
    >>> without_mix_names("day/merged_7-mono"), without_mix_names("7/mix"), without_mix_names("mix")
    ('day/7', '7', '')
    """
    for _, shorter, word in _readings(name):
        if word in MIX_NAMES:
            return without_mix_names(shorter)
    return name


def without_kind(name: str) -> str:
    """A file's name without the words that only say what kind of file it is.

    >>> without_kind("day/7_audio"), without_kind("day/7_chat_history"), without_kind("7/transcript")
    ('day/7', 'day/7', '7/')
    """
    folder, slash, file = fold(name).rpartition("/")
    return folder + slash + "_".join(word for word in _SEPARATORS.split(file)[::2] if word not in _KINDS)


def without_one_word(name: str) -> list[str]:
    """
    >>> without_one_word("call_7")
    ['call', '7']
    """
    return [shorter for _, shorter, _ in _readings(name)]


def is_caller(party: str, caller: str | None) -> bool:
    """Whether a word in a file's name stands for the caller."""
    return fold(party) in CALLER_NAMES if caller is None else fold(party) == fold(caller)


def likely_parties(paths: Iterable[Path], folder: Path) -> list[str]:
    """The two words that tell the files apart, if they look like pairs with names of their own."""
    alike: dict[tuple[str, ...], set[str]] = {}
    for path in paths:
        for key, _, party in _readings(name_of(path, folder)):
            if party not in MIX_NAMES:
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
