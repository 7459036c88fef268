"""The prompt rules against the public corpora's own labels of questions, which they were not written for."""

import re
from xml.etree import ElementTree

import pandas as pd

from tests.support.paths import SHARED
from turnlab.live.prompts import prompt_of

DATA = SHARED / "data"
#: A question with "or" in it takes more than a yes or a no.
MRDA = {"qy": "yes_no", "qw": "open", "qo": "open", "qr": "open"}
MAP_TASK = {"query_yn": "yes_no", "query_w": "open"}


def mrda():
    for path in sorted((DATA / "icsi-mrda" / "database").glob("*.dadb")):
        lines = (DATA / "icsi-mrda" / "transcripts" / f"{path.stem}.trans").read_text().splitlines()
        texts = dict(line.split(",")[:2] for line in lines)
        for unit in (line.split(",") for line in path.read_text().splitlines()):
            # Units that hold two acts, or were broken off, are no one whole question.
            if (kind := MRDA.get(unit[5].split("^")[0])) and not re.search(r"[|%:]", unit[5]):
                text = re.sub(r" ([?.])", r"\1", texts[unit[2]])
                yield "ICSI meetings", kind, text
                yield "ICSI meetings, no punctuation", kind, re.sub(r"[?.]", "", text)


def map_task():
    for path in sorted((DATA / "maptask" / "moves").glob("*.xml")):
        units = ElementTree.parse(
            DATA / "maptask" / "timed-units" / path.name.replace("moves", "timed-units")
        )
        words = [unit.text or "" for unit in units.getroot()]
        place = {unit.get("id"): number for number, unit in enumerate(units.getroot())}
        for move in ElementTree.parse(path).iter("move"):
            if kind := MAP_TASK.get(move.get("label").replace("-", "_")):
                ids = [name for child in move for name in re.findall(r"id\((.+?)\)", child.get("href"))]
                yield "Map Task, no punctuation", kind, " ".join(words[place[ids[0]] : place[ids[-1]] + 1])


if __name__ == "__main__":
    questions = pd.DataFrame([*mrda(), *map_task()], columns=["corpus", "label", "text"])
    if questions.empty:
        print("Skipped: set TURNLAB_SHARED to the folder that holds data/.")
    else:
        found = questions.text.map(prompt_of).rename("prompt")
        print(pd.crosstab([questions.corpus, questions.label], found, margins=True).to_string())
