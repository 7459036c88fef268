"""Subtitles: SRT and WebVTT."""

import html
import re

from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES
from turnlab.formats.labels import Entry, Labels, entry
from turnlab.formats.source import Source
from turnlab.formats.times import clock_seconds

#: Any line that is meant to give a cue's times, well formed or not.
_TIMING = re.compile(r"\s*-?\d+:\d\S*\s*[-–—>→][-–—> ]*(?:\d+:\d.*)?|.*\d:\d.*-->.*|.*-->\s*-?\d+:\d.*")
_VOICE = re.compile(r"<v(?:\.[^\s>]+)?\s+([^>]*)>")
#: How Zoom, WhisperX and people name a cue's speaker: "Ann: Hello" or "[SPEAKER_00]: Hello".
_NAMED = re.compile(r"(?:- *)?(?:\[([^\W\d][\w .'()-]{0,39})\]:?|([^\W\d][\w .'()-]{0,39}):)\s+(.*)")
_SRT_STYLE = re.compile(r"(?i)</?(?:[biu]|font[^>]*)>|\{\\[^}]*\}")


def srt(source: Source) -> Labels:
    import srt

    text, rows = _checked(source, r"\d+:[0-5]?\d:[0-5]?\d(?:[,.]\d+)?", ",")
    cues = [
        (cue.start.total_seconds(), cue.end.total_seconds(), _SRT_STYLE.sub("", cue.content))
        for cue in srt.parse(text)
    ]
    return _labels(source, cues, rows)


def vtt(source: Source) -> Labels:
    import webvtt

    text, rows = _checked(source, r"(?:\d+:)?[0-5]?\d:[0-5]?\d[,.]\d+", ".")
    if not text.startswith("WEBVTT"):
        raise source.error("a WebVTT file starts with the line WEBVTT. Is it SRT?")
    # In WebVTT a line of times always begins a cue, but the library wants an empty line before it.
    text = re.sub(r"(?m)^(?=[\d:.]+ --> )", "\n", text)
    cues = [
        (clock_seconds(cue.start), clock_seconds(cue.end), cue.raw_text)
        for cue in webvtt.from_string(text).captions
    ]
    labels = _labels(source, cues, rows)
    for segment in labels.segments:
        segment["speaker"] = html.unescape(segment["speaker"])
        segment["text"] = html.unescape(re.sub(r"<[^<>]*>", "", segment["text"])).strip()
    return labels


def _checked(source: Source, clock: str, mark: str) -> tuple[str, list[int]]:
    """The text with its times in standard form, and the row of each cue.

    Both libraries silently pass over a cue with malformed times, and take the 5 of 00:01:02,5 for 5 ms.
    """
    lines, rows = [], []
    for row, line in enumerate(map(str.strip, source.lines()), 1):
        if not _TIMING.fullmatch(line[:200]):
            lines.append(line)
        elif times := re.fullmatch(rf"({clock})\s*-->\s*({clock})(?:\s.*)?", line):
            parts = (time.replace(",", ".").partition(".") for time in times.groups())
            lines.append(" --> ".join(f"{seconds}{mark}{fraction:0<3.3}" for seconds, _, fraction in parts))
            rows.append(row)
        else:
            raise source.error(
                f"row {row} has malformed times: {line!r:.120}. "
                f"Write them as 00:01:02{mark}500 --> 00:01:04{mark}000."
            )
    return "\n".join(lines).strip(), rows


def _labels(source: Source, cues: list[tuple[float, float, str]], rows: list[int]) -> Labels:
    if len(cues) != len(rows):
        raise source.error(
            f"only {len(cues)} of its {len(rows)} cues can be read. "
            "Give each cue a line of times, then its text, then an empty line."
        )
    segments = [one for cue, row in zip(cues, rows, strict=True) for one in _segments(*cue, row)]
    if not any(segment["speaker"] for segment in segments):
        _name_speakers(segments)
    return Labels(segments)


def _name_speakers(segments: list[Entry]) -> None:
    """If most cues begin with a name, it is their speaker's, and that of the cues up to the next name."""
    found = [_NAMED.fullmatch(segment["text"]) for segment in segments]
    names = [(match[1] or match[2]).casefold() for match in found if match]
    # A sentence may have a colon too, but only a speaker comes again.
    are_speakers = len(set(names)) < len(names) or set(names) <= CALLER_NAMES | AGENT_NAMES
    if 2 * len(names) <= len(segments) or not are_speakers:
        return
    speaker = ""
    for segment, match in zip(segments, found, strict=True):
        if match:
            speaker, segment["text"] = (match[1] or match[2]).strip(), match[3]
        segment["speaker"] = speaker


def _segments(start: float, end: float, text: str, row: int) -> list[Entry]:
    """One for each voice in the cue, and one for any text that has no voice."""
    unvoiced, *voiced = _VOICE.split(text.replace("\n", " "))
    said = list(zip(voiced[::2], voiced[1::2], strict=True))
    if not said or re.sub(r"<[^<>]*>", "", unvoiced).strip("- "):
        said.insert(0, ("", unvoiced))
    start, end = round(start, 6), round(end, 6)
    return [entry(voice, start, end, words.replace("</v>", ""), row=row) for voice, words in said]
