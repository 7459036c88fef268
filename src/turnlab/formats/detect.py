"""Telling a label file's format from its name and, where that is not enough, its content."""

import re
from itertools import islice
from typing import Any

from turnlab.formats import vapi
from turnlab.formats.cells import find_header
from turnlab.formats.label_studio import is_region
from turnlab.formats.lines import AUDACITY_LINE
from turnlab.formats.named_tables import SEGMENT_COLUMNS
from turnlab.formats.source import PathLike, Source
from turnlab.formats.table import TABLE_SUFFIXES
from turnlab.formats.transcripts import retell_utterances

_BY_SUFFIX = TABLE_SUFFIXES | {
    ".rttm": "rttm",
    ".textgrid": "textgrid",
    ".eaf": "elan",
    ".srt": "srt",
    ".vtt": "vtt",
}
_BY_OPENING = {
    "textgrid": r'File type = "ooTextFile',
    "vtt": r"WEBVTT",
    "srt": r"\d+\s+\d+:\d+:\S+ *-->",
    "rttm": r"(?:SPEAKER|SPKR-INFO)\s+\S+\s+\d+\s",
}
#: The file endings, in lower case, that may be label files.
SUFFIXES = frozenset([*_BY_SUFFIX, ".json", ".txt"])


def detect_format(path: PathLike) -> str:
    """Tell a label file's format from its ending and, for .json and .txt, from its content.

    Args:
        path: The file.

    Returns:
        The format's name as ``read_segments`` takes it, such as "textgrid" or "whisper".

    Raises:
        TurnlabError: If the file is missing or is not a label file.
    """
    return detect(Source(path))


def detect(source: Source) -> str:
    suffix = source.path.suffix.lower()
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if suffix not in SUFFIXES:
        endings = ", ".join(sorted(SUFFIXES))
        raise source.error(f"label files end in {endings}. Save it as one of these, or pass format=.")
    with source.reading("JSON" if suffix == ".json" else "text"):
        if not source.text.strip():
            raise source.error("the file is empty.")
        return _json_format(source) if suffix == ".json" else _text_format(source)


def _text_format(source: Source) -> str:
    for format, opening in _BY_OPENING.items():
        if re.match(rf"\s*{opening}", source.text):
            return format
    delimiter, (_, titles) = find_header(source, SEGMENT_COLUMNS)
    if not SEGMENT_COLUMNS.missing(titles):
        return "tsv" if delimiter == "\t" else "csv"
    top = [line for _, line in islice(source.filled_lines(), 5)]
    if AUDACITY_LINE.fullmatch(top[0]) or any(AUDACITY_LINE.fullmatch(line) and "\t" in line for line in top):
        return "audacity"
    raise source.error(
        "this is not a label file. It has neither Audacity labels nor a header that names "
        f"start and end. It begins {top[0]!r:.120}."
    )


def _json_format(source: Source) -> str:
    data = source.json
    for item in data if isinstance(data, list) else [data]:
        if _is_task(item, listed=isinstance(data, list)):
            return "label-studio"
    if vapi.call_in(data) is not None:
        return "vapi"
    if isinstance(data, list) and any(map(vapi.call_in, data)):
        raise source.error("this is a list of Vapi's calls. Save each in a file named after its recording.")
    if isinstance(data, list) and data and isinstance(data[0], dict):
        if not SEGMENT_COLUMNS.missing(list(data[0])):
            return "jsonl"
    elif isinstance(data, dict):
        results = data["results"] if isinstance(data.get("results"), dict) else {}
        if "channels" in results:
            return "deepgram"
        if "items" in results or "channel_labels" in results or isinstance(data.get("Transcript"), list):
            return "amazon-transcribe"
        if isinstance(live := data.get("Segments"), list) and any("Transcript" in part for part in live):
            return "amazon-transcribe"
        if retell_utterances(data) is not None:
            return "retell"
        if data.keys() & {"audio_url", "acoustic_model", "audio_duration"} and "segments" not in data:
            return "assemblyai"
        if any(isinstance(data.get(key), list) for key in ("segments", "chunks", "transcription")):
            return "whisper"
        if data.keys() >= {"words", "duration"}:
            return "whisper"
    raise source.error(
        "this is not a label file. JSON must come from Whisper, Deepgram, AssemblyAI, Amazon Transcribe, "
        "Contact Lens, Retell, Vapi or Label Studio, with times, or be a list of objects with start and "
        "end. If it does, pass format=."
    )


def _is_task(item: Any, *, listed: bool) -> bool:
    if not isinstance(item, dict):
        return False
    if "data" in item and item.keys() & {"annotations", "predictions"}:
        return True
    values = (value for values in item.values() if isinstance(values, list) for value in values)
    return listed and any(is_region(value) and "labels" in value for value in values)
