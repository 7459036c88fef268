"""The backchannel rule against the dialogue acts that three corpora's own annotators gave.

The unit is the rule's utterance. It is a true backchannel if all its words lie in acts of that kind.
The rule was developed on the part named "development", and the rest was kept for the report.
Each speaker in turn is the caller, and in a meeting all the others together are the agent. Utterances with
no labelled word are left out. Intervals resample Map Task's groups of four speakers, ICSI's meetings (whose
speakers recur, also in the development part) and AMI's series of meetings.
"""

import re
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from tests.support.paths import SHARED
from turnlab.corpus.tables import MIN_HOLD
from turnlab.corpus.utterances import Party, assign_roles, merge

DATA = SHARED / "data"
NITE = "{http://nite.sourceforge.net/}"


class Word(NamedTuple):
    speaker: str
    start: float
    end: float
    text: str
    #: The annotators' dialogue act, or "" where they gave none.
    act: str


class Conversation(NamedTuple):
    #: What the intervals resample: conversations of the same people.
    group: str
    development: bool
    words: list[Word]


def _pointed_at(act, order):
    """Positions of the units that an act's children name, alone or as a range in document order."""
    for child in act.iter(f"{NITE}child"):
        ends = re.findall(r"id\((.*?)\)", child.get("href"))
        yield from range(order[ends[0]], order[ends[-1]] + 1)


def maptask(data):
    for giver in sorted((data / "maptask/moves").glob("*.g.moves.xml")):
        name, words = giver.name.split(".")[0], []
        for party in "gf":
            units = list(
                ElementTree.parse(data / f"maptask/timed-units/{name}.{party}.timed-units.xml").getroot()
            )
            order = {unit.get("id"): index for index, unit in enumerate(units)}
            moves = ElementTree.parse(giver.with_name(f"{name}.{party}.moves.xml")).iter("move")
            acts = {index: move.get("label") for move in moves for index in _pointed_at(move, order)}
            words += [
                Word(
                    party,
                    float(unit.get("start")),
                    float(unit.get("end")),
                    unit.text or "",
                    acts.get(index, ""),
                )
                for index, unit in enumerate(units)
                if unit.tag == "tu"
            ]
        yield Conversation(name[:3], name[:2] in ("q1", "q2"), words)


def _icsi_act(tag):
    """``b``, ``bk`` or ``other``. A unit with several parts is of a kind only if every part is."""
    if tag in ("", "z"):
        return ""
    parts = [part.split(".")[0].split("^") for part in re.split("[|:]", tag)]
    if all(part[0] == "b" for part in parts):
        return "b"
    return "bk" if all(part[0] == "b" or "bk" in part for part in parts) else "other"


def icsi(data):
    for path in sorted((data / "icsi-mrda/database").glob("*.dadb")):
        words = []
        for line in path.read_text("latin-1").splitlines():
            fields = line.split(",")
            for start, end, text in re.findall(r"([\d.]+)\+([\d.]+)\+([^|]*)", fields[4]):
                words.append(
                    Word(
                        fields[7],
                        float(start),
                        float(end),
                        text.strip("{}<>").replace("_", ""),
                        _icsi_act(fields[5]),
                    )
                )
        yield Conversation(path.stem, path.stem[:3] == "Bro", words)


def _ami_words(data, path):
    name, party = path.name.split(".")[:2]
    units = list(ElementTree.parse(data / f"ami-annotations/words/{name}.{party}.words.xml").getroot())
    order = {unit.get(f"{NITE}id"): index for index, unit in enumerate(units)}
    acts = {
        index: re.search(r"id\((.*)\)", pointer.get("href"))[1]
        for act in ElementTree.parse(path).iter("dact")
        for pointer in act.iter(f"{NITE}pointer")
        for index in _pointed_at(act, order)
    }
    return [
        Word(party, float(unit.get("starttime")), float(unit.get("endtime")), unit.text, acts.get(index, ""))
        for index, unit in enumerate(units)
        if unit.tag == "w" and unit.get("starttime") and unit.get("endtime") and not unit.get("punc")
    ]


def ami(data):
    paths = sorted((data / "ami-annotations/dialogueActs").glob("*.dialog-act.xml"))
    for name, own in groupby(paths, lambda path: path.name.split(".")[0]):
        yield Conversation(name[:6], False, [word for path in own for word in _ami_words(data, path)])


def judge(words, *, with_words, agent="peer"):
    """Each labelled utterance with its role and its acts.

    The rule is for two parties, so each speaker in turn is the caller and all the others are the agent.
    """
    for speaker in sorted({word.speaker for word in words}):
        spans = [
            (
                "caller" if word.speaker == speaker else "agent",
                word.start,
                word.end,
                word.text if with_words else "",
            )
            for word in words
        ]
        utterances = merge(spans, MIN_HOLD)
        assign_roles(utterances, agent=agent)
        own = Party(utterance for utterance in utterances if utterance.speaker == "caller")
        acts = defaultdict(set)
        for word in words:
            if word.speaker == speaker and word.end > word.start:
                acts[id(own.after((word.start + word.end) / 2))].add(word.act)
        for utterance in own.utterances:
            if labelled := acts[id(utterance)] - {""}:
                yield utterance, labelled


def count(conversations, kinds, **how):
    """For each name in ``kinds``, the counts of each group, with that name's acts as the truth."""
    rows = [
        (name, conversation.group, utterance.role == "backchannel", acts <= wanted)
        for conversation in conversations
        for utterance, acts in judge(conversation.words, **how)
        for name, wanted in kinds.items()
    ]
    table = pd.DataFrame(rows, columns=["kind", "group", "found", "true"])
    table = table.assign(both=table["found"] & table["true"], utterances=1)
    return table.groupby(["kind", "group"]).sum()


def f1(counts):
    return 2 * counts["both"].sum() / (counts["found"].sum() + counts["true"].sum())


def describe(counts):
    both, found, true, utterances = counts[["both", "found", "true", "utterances"]].sum()
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    low, high = np.quantile([f1(counts.iloc[draw]) for draw in draws], [0.025, 0.975])
    return (
        f"precision {both / found:.3f} ({both:,}/{found:,}), recall {both / true:.3f} ({both:,}/{true:,}), "
        f"F1 {f1(counts):.3f} ({low:.2f} to {high:.2f}); {utterances:,} utterances, {len(counts)} groups"
    )


CORPORA = {
    "Map Task": (maptask, {"acknowledge": {"acknowledge"}}),
    "ICSI MRDA": (icsi, {"b": {"b"}, "b or bk": {"b", "bk"}}),
    "AMI": (ami, {"backchannel": {"ami_da_1"}}),
}
WAYS = {
    "with words": {"with_words": True},
    "without words": {"with_words": False},
    "with words, as a call to an agent": {"with_words": True, "agent": "human"},
    "without words, as a call to an agent": {"with_words": False, "agent": "human"},
}


def main():
    if not DATA.is_dir():
        print("Skipped: set TURNLAB_SHARED to the folder that holds data/.")
        return
    for corpus, (read, kinds) in CORPORA.items():
        held_out = [conversation for conversation in read(DATA) if not conversation.development]
        print(f"{corpus}, {len(held_out)} held-out conversations")
        for way, how in WAYS.items():
            counts = count(held_out, kinds, **how)
            for kind in kinds:
                print(f"  {kind}, {way}: {describe(counts.loc[kind])}")


if __name__ == "__main__":
    main()
