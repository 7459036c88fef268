"""Subtitles: SRT and WebVTT."""

import html
import itertools
import re
from typing import NamedTuple

from turnlab.formats.labels import Entry, Labels, entry
from turnlab.formats.source import Source
from turnlab.formats.times import clock_seconds

#: Any line that is meant to give a cue's times, well formed or not.
_TIMING = re.compile(r"\s*-?\d+:\d\S*\s*[-–—>→][-–—> ]*(?:\d+:\d.*)?|.*\d:\d.*-->.*|.*-->\s*-?\d+:\d.*")
_VOICE = re.compile(r"<v(?:\.[^\s>]+)?\s+([^>]*)>")
_SRT_STYLE = re.compile(r"(?i)</?(?:[biu]|font[^>]*)>|\{\\[^}]*\}")


class _Cue(NamedTuple):
    row: int
    start: float
    end: float
    #: Every line up to the next cue's times.
    lines: list[str]


def srt(source: Source) -> Labels:
    before, cues = _cues(source, r"\d+:[0-5]?\d:[0-5]?\d(?:[,.]\d+)?", ",")
    if any(line and not line.isdecimal() for line in before):
        raise source.error("an SRT file starts with a cue's number and times. Remove what stands above them.")
    segments = []
    for cue in cues:
        has_next_number = cue is not cues[-1] and cue.lines and cue.lines[-1].isdecimal()
        lines = cue.lines[:-1] if has_next_number else cue.lines
        segments += _segments(cue, _SRT_STYLE.sub("", " ".join(lines)))
    return Labels(segments)


def vtt(source: Source) -> Labels:
    before, cues = _cues(source, r"(?:\d+:)?[0-5]?\d:[0-5]?\d[,.]\d+", ".")
    if not "".join(before).startswith("WEBVTT"):
        raise source.error("a WebVTT file starts with the line WEBVTT. Is it SRT?")
    segments = []
    for cue in cues:
        # After the empty line come comments, styles and the next cue's name.
        lines = list(itertools.takewhile(bool, cue.lines))
        if not lines or (lines == cue.lines and cue is not cues[-1]):
            raise source.error(
                f"the cue in row {cue.row} cannot be read. "
                "Give each cue a line of times, then its text, then an empty line."
            )
        segments += _segments(cue, " ".join(lines))
    for segment in segments:
        segment["speaker"] = html.unescape(segment["speaker"])
        segment["text"] = html.unescape(re.sub(r"<[^<>]*>", "", segment["text"])).strip()
    return Labels(segments)


def _cues(source: Source, clock: str, mark: str) -> tuple[list[str], list[_Cue]]:
    """The lines above the first cue's times, and the cues."""
    before: list[str] = []
    cues: list[_Cue] = []
    for row, line in enumerate(map(str.strip, source.lines()), 1):
        if not _TIMING.fullmatch(line[:200]):
            (cues[-1].lines if cues else before).append(line)
        elif times := re.fullmatch(rf"({clock})\s*-->\s*({clock})(?:\s.*)?", line):
            start, end = (round(clock_seconds(time), 6) for time in times.groups())
            cues.append(_Cue(row, start, end, []))
        else:
            raise source.error(
                f"row {row} has malformed times: {line!r:.120}. "
                f"Write them as 00:01:02{mark}500 --> 00:01:04{mark}000."
            )
    return before, cues


def _segments(cue: _Cue, text: str) -> list[Entry]:
    """One for each voice in the cue, and one for any text that has no voice."""
    unvoiced, *voiced = _VOICE.split(text)
    said = list(zip(voiced[::2], voiced[1::2], strict=True))
    if not said or re.sub(r"<[^<>]*>", "", unvoiced).strip("- "):
        said.insert(0, ("", unvoiced))
    return [entry(voice, cue.start, cue.end, words.replace("</v>", ""), row=cue.row) for voice, words in said]
