"""Formats that keep labels in tiers: Praat TextGrid and ELAN."""

import re
from collections import Counter
from xml.etree import ElementTree

from turnlab.formats.labels import Labels, entry
from turnlab.formats.source import Source

#: "words", or a speaker and "words" as forced aligners name their tiers.
_WORD_TIER = re.compile(r'(?i)"?(?:(.*?)[\s_:-]+)?words?"?')
_TIER_COUNT = re.compile(r"<exists>\s+(?:size ?= ?)?(\d+)")
_INTERVAL_COUNT = re.compile(
    r'"IntervalTier"\s+(?:name ?= ?)?"(?:[^"]|"")*"\s+(?:(?:xm\w\w ?= ?)?\S+\s+){2}'
    r"(?:intervals: ?size ?= ?)?(\d+)"
)
_NEGATIVE_TIME = re.compile(r"(?m)^[ \t]*xm(?:in|ax) ?= ?-[0.]*[1-9].*")


def textgrid(source: Source) -> Labels:
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = source.text.lstrip()
    declared = _TIER_COUNT.search(text)
    if not declared or "TextGrid" not in text[:200]:
        raise source.error("this is not a TextGrid with tiers. In Praat, choose Save as text file.")
    # praatio drops minus signs, and stops without a word at an interval that it cannot parse.
    if negative := _NEGATIVE_TIME.search(source.text):
        row = source.text.count("\n", 0, negative.start()) + 1
        raise source.error(f"negative time: row {row} ({negative[0].strip()}). Shift the times to zero.")
    tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    sizes = [int(size) for size in _INTERVAL_COUNT.findall(text)]
    found = [len(tier["entries"]) for tier in tiers if tier["class"] == "IntervalTier"]
    if (len(tiers), found) != (int(declared[1]), sizes):
        raise source.error(
            f"it declares {declared[1]} tiers with {sizes} intervals, and holds {len(tiers)} with {found}. "
            "It was cut short or edited by hand. Save it again from Praat."
        )

    labels = Labels([])
    names = Counter(tier["name"].strip() for tier in tiers if tier["class"] == "IntervalTier")
    for tier in tiers:
        name = tier["name"].strip()
        if tier["class"] != "IntervalTier":
            source.note(f"Skipped the point tier {name!r}.")
            continue
        if names[name] > 1:
            source.note(f"The {names[name]} tiers called {name!r} were read as one speaker.")
        intervals = [interval for interval in tier["entries"] if interval.label]
        labels.segments += [entry(name, *interval) for interval in intervals]
        if words := _WORD_TIER.fullmatch(name):
            labels.words += [entry(words[1], *interval) for interval in intervals]
    return labels


def elan(source: Source) -> Labels:
    document = ElementTree.parse(source.path).getroot()
    if document.tag != "ANNOTATION_DOCUMENT":
        raise source.error("this is not an ELAN document. Save it again from ELAN.")
    for header in document.iter("HEADER"):
        if (unit := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise source.error(f"its times are {unit}. Save it again from ELAN.")
    if any(media.get("TIME_ORIGIN", "0") != "0" for media in document.iter("MEDIA_DESCRIPTOR")):
        source.note("The recording has an offset in ELAN. Times were left on ELAN's clock.")
    times = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    tiers = document.findall("TIER")
    owners = Counter(tier.get("PARTICIPANT") for tier in tiers if not tier.get("PARENT_REF"))

    labels = Labels([], unit="ms")
    for tier in tiers:
        name, participant = tier.attrib["TIER_ID"], tier.get("PARTICIPANT")
        spans = [
            (times[each.attrib["TIME_SLOT_REF1"]], times[each.attrib["TIME_SLOT_REF2"]], each.findtext("*"))
            for each in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        if words := _WORD_TIER.fullmatch(name):
            labels.words += [entry(participant or words[1], *span) for span in spans]
        if tier.get("PARENT_REF"):
            source.note(f"The dependent tier {name!r} gives no segments.")
            continue
        if spans and not (participant and owners[participant] == 1):
            source.note(f"Tier {name!r} has no participant of its own, so its name is the speaker.")
            participant = name
        labels.segments += [entry(participant, *span) for span in spans]
    return labels
