"""Readers for word-timed conversations between two people: Switchboard and Map Task."""

import re
import xml.etree.ElementTree as ElementTree
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.labelling import label_calls

Word = tuple[float, float, str]


@dataclass(frozen=True)
class Layout:
    """How a collection names and fills its files, of which there is one per party."""

    name: str
    pattern: str
    #: Matches a file's name, with the groups ``conversation``, ``group`` and ``party``.
    file_name: re.Pattern[str]
    parties: tuple[str, str]
    read_words: Callable[[Path], list[Word]]
    credit: str

    def read(self, folder: Path, *, caller: str | None, limit: int | None, min_hold: float) -> Corpus:
        """One call per conversation with ``caller`` as the caller, or by default one for each party."""
        if caller is not None:
            checks.require_choice(caller, "caller", self.parties)
        found = self._files(folder)
        sides = [(key, party) for key in found for party in ([caller] if caller else self.parties)]
        words = {path: self.read_words(path) for key in dict(sides[:limit]) for path in found[key].values()}

        calls, rows = [], []
        for (conversation, group), side in sides[:limit]:
            call_id = f"{conversation}-{side}"
            spoken = [
                (call_id, "caller" if party == side else "agent", *word)
                for party, path in found[conversation, group].items()
                for word in words[path]
            ]
            rows += spoken
            duration = max((word[3] for word in spoken), default=0.0)
            calls.append({"call_id": call_id, "group": group, "duration": duration, "caller": side})
        call_table = pd.DataFrame(calls).assign(label_source="rule", language="en")
        word_table = pd.DataFrame(rows, columns=["call_id", "speaker", "start", "end", "text"])
        notes = [self.credit, findings.two_people()]
        if caller is None:
            notes.append(findings.both_parties_as_callers())
        return Corpus(
            calls=call_table,
            words=word_table,
            **label_calls(call_table, word_table, agent="peer", min_hold=min_hold),
            name=self.name,
            min_hold=min_hold,
            partial=len(calls) < len(sides),
            notes=tuple(map(str, notes)),
        )

    def _files(self, folder: Path) -> dict[tuple[str, str], dict[str, Path]]:
        found: dict[tuple[str, str], dict[str, Path]] = {}
        for path in sorted(folder.rglob(self.pattern)):
            if match := self.file_name.fullmatch(path.name):
                found.setdefault((match["conversation"], match["group"]), {})[match["party"]] = path
        if not found:
            raise TurnlabError(f"{folder} holds no {self.name} files ({self.pattern}).")
        for parties in found.values():
            if len(parties) < 2:
                raise TurnlabError(f"{next(iter(parties.values()))}: the other party's file is missing.")
        return found


def _timed(path: Path, where: str, start: str | None, end: str | None, text: str) -> Word:
    try:
        word = float(start or ""), float(end or ""), text
    except ValueError:
        raise TurnlabError(f"{path}, {where}: {start!r} and {end!r} are not times in seconds.") from None
    if not 0 <= word[0] <= word[1]:
        raise TurnlabError(f"{path}, {where}: a word cannot run from {start} s to {end} s.")
    return word


_NOT_SPEECH = {"[silence]", "[noise]", "[laughter]", "[vocalized-noise]", "<b_aside>", "<e_aside>"}


def _switchboard_word(token: str) -> str:
    """What was heard: ``[laughter-yes]`` is "yes", ``th[e]-`` is "th-", ``because_1`` is "because"."""
    if token.isalpha():
        return token
    token = re.sub(r"^\[laughter-(.*)\]$", r"\1", token)
    token = re.sub(r"^\[(.*)/.*\]", r"\1", token)
    return re.sub(r"\[[^\]]*\]|_\d$|[{}]", "", token)


def _switchboard_words(path: Path) -> list[Word]:
    words = []
    for number, line in enumerate(files.read_text(path).splitlines(), start=1):
        fields = line.split()
        if fields and len(fields) != 4:
            raise TurnlabError(
                f"{path}, line {number}: expected 'utterance start end word', not {line!r:.80}."
            )
        if fields and (token := fields[3].lower()) not in _NOT_SPEECH:
            words.append(_timed(path, f"line {number}", fields[1], fields[2], _switchboard_word(token)))
    return words


def _maptask_words(path: Path) -> list[Word]:
    try:
        units = ElementTree.parse(path).iter("tu")
    except ElementTree.ParseError as error:
        raise TurnlabError(f"{path} is not well-formed XML: {error}.") from error
    return [
        _timed(path, f"unit {unit.get('id')}", unit.get("start"), unit.get("end"), (unit.text or "").strip())
        for unit in units
    ]


SWITCHBOARD = Layout(
    name="Switchboard",
    pattern="sw*-ms98-a-word.text",
    file_name=re.compile(r"(?P<conversation>(?P<group>sw\d+))(?P<party>[AB])-ms98-a-word\.text"),
    parties=("A", "B"),
    read_words=_switchboard_words,
    credit="Word times: ISIP, Mississippi State University; Godfrey, Holliman and McDaniel, 1992. "
    "The files do not name speakers, so a speaker may recur in several groups.",
)
# The same four speakers recur in all the dialogues of a quad such as q1e, so the quad is the group.
MAPTASK = Layout(
    name="Map Task",
    pattern="*.timed-units.xml",
    file_name=re.compile(r"(?P<conversation>(?P<group>q\d+[en])c\d+)\.(?P<party>[gf])\.timed-units\.xml"),
    parties=("g", "f"),
    read_words=_maptask_words,
    credit="Word times: HCRC Map Task Corpus, Human Communication Research Centre, Universities of "
    "Edinburgh and Glasgow; Anderson et al., 1991.",
)
