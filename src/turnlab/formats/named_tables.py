"""Tables of segments, pauses, scores and calls."""

import re

import pandas as pd

from turnlab._base import checks
from turnlab.formats.header import Columns
from turnlab.formats.source import PathLike, Source
from turnlab.formats.table import open_table
from turnlab.formats.times import refuse_milliseconds

FILE_TITLES = ("filename", "audio", "audio_file", "path")
#: Typical pauses, and times into them, are far shorter than this many seconds.
LONGEST_PAUSE = 30

SEGMENT_COLUMNS = Columns(
    layouts=[["start", "end"], ["start", "duration"]],
    numeric=["start", "end", "duration"],
    aliases={
        "start": ["start_time", "begin", "begin_time", "onset", "tmin", "xmin", "from"],
        "end": ["end_time", "stop", "stop_time", "tmax", "xmax", "to"],
        "duration": ["dur"],
        "speaker": [
            "role",
            "party",
            "speaker_label",
            "speaker_name",
            "speaker_id",
            "participant",
            "tier",
            "channel",
        ],
        "text": ["transcript", "transcription", "utterance", "content"],
        "call_id": ["call", "recording_id", "recording", "conversation_id"],
        "file": FILE_TITLES,
        "language": ["lang"],
        "word": [],
        "segment_id": [],
    },
)


def read_pauses(path: PathLike) -> pd.DataFrame:
    """Read ``pause_id``, ``group``, ``duration`` and ``label``, and any other columns."""
    source = Source(path)
    times = ["duration", "start", "earliest", "latest"]
    columns = Columns([["pause_id", "group", "duration", "label"]], times, {"call_id": (), "turn_id": ()})
    table, known = open_table(source, columns)
    table["label"] = table["label"].map(lambda label: "end" if label.lower() == "eot" else label.lower())
    checks.require_unique(table, "pause_id", source.name)
    checks.require_among(table, "label", ("hold", "end", "ambiguous"), source.name, "pause_id")
    for column in table.columns.intersection(times):
        _check_times(source, table, column, within_pause=column != "start" and column not in known)
    if "latest" in table and "earliest" in table:
        backwards, show = table["latest"] < table["earliest"], ["pause_id", "earliest", "latest"]
        checks.refuse_rows(table, backwards, source.name, "latest is before earliest", show, "Swap them.")
    return table


def read_scores(path: PathLike) -> pd.DataFrame:
    """Read ``pause_id``, ``time`` (seconds into the pause) and ``score``, and any other columns."""
    source = Source(path)
    table, known = open_table(source, Columns([["pause_id", "time", "score"]], ["time", "score"], {}))
    _check_times(source, table, "time", within_pause="time" not in known)
    key = ["pause_id", "time"]
    fix = "Keep one score for each time in a pause, and one detector to a file."
    checks.refuse_rows(table, table.duplicated(key, keep=False), source.name, "duplicate score", key, fix)
    return table


def read_calls(path: PathLike) -> pd.DataFrame:
    """Read a row for each call. Without ``call_id``, a call is named after its ``file``."""
    source = Source(path)
    table, _ = open_table(source, Columns([["call_id"], ["file"]], (), {"file": FILE_TITLES}))
    if "call_id" not in table:
        table.insert(0, "call_id", table["file"].map(recording_name))
    checks.require_unique(table, "call_id", source.name)
    return table


def recording_name(file: str) -> str:
    """A recording's name, without its folder and its audio file ending.

    >>> recording_name("calls/2024.03.01.WAV"), recording_name("2024.03.01")
    ('2024.03.01', '2024.03.01')
    """
    return re.sub(r"(?i)^.*[/\\]|\.(wav|flac|ogg|oga|opus|mp3|m4a|mp4|webm|aiff?|sph)$", "", file)


def _check_times(source: Source, table: pd.DataFrame, column: str, *, within_pause: bool) -> None:
    show = ["pause_id", column]
    checks.refuse_rows(table, table[column] < 0, source.name, f"negative {column}", show, "Times start at 0.")
    if within_pause:
        fix = (
            f"If they are, call the column {column}_ms. If they are seconds, counted from the start "
            f"of the pause and not of the call, call it {column}_s."
        )
        refuse_milliseconds(source, table, table[column], LONGEST_PAUSE, show, fix)
