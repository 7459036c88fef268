"""The usual titles of columns, and the tables of scores and of calls."""

import re
from pathlib import Path

import pandas as pd

from turnlab._base import checks
from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES, fold
from turnlab.formats.header import Columns
from turnlab.formats.source import PathLike, Source, as_text
from turnlab.formats.table import TABLE_SUFFIXES, has_columns, open_table
from turnlab.formats.times import refuse_milliseconds

FILE_TITLES = (
    *("filename", "audio", "audio_file", "path", "audio_path", "audio_filepath", "audio_filename"),
    *("file_path", "wav", "wav_path", "wav_file", "wav_filename", "clip", "clip_path", "clip_file"),
    *("recording_path", "recording_file"),
)
START_TITLES = ("start_time", "begin", "begin_time", "onset", "tmin", "xmin", "from")
END_TITLES = ("end_time", "stop", "stop_time", "tmax", "xmax", "to")
_SPEAKER_TITLES = (
    "role",
    "party",
    "speaker_label",
    "speaker_name",
    "speaker_id",
    "participant",
    "tier",
    "channel",
)
_CALL_TITLES = ("call", "recording_id", "recording", "conversation_id")
#: Typical pauses, and times into them, are far shorter than this many seconds.
LONGEST_PAUSE = 30
#: A party's recording that starts this many seconds late is more likely in milliseconds.
LONGEST_OFFSET = 60

SEGMENT_COLUMNS = Columns(
    layouts=[["start", "end"], ["start", "duration"]],
    numeric=["start", "end", "duration"],
    aliases={
        "start": START_TITLES,
        "end": END_TITLES,
        "duration": ["dur"],
        "speaker": _SPEAKER_TITLES,
        "text": ["transcript", "transcription", "utterance", "content"],
        "call_id": _CALL_TITLES,
        "file": FILE_TITLES,
        "language": ["lang"],
        "word": [],
        "segment_id": [],
    },
)

_OFFSET_WORDS = ("offset", "start_offset", "audio_offset", "track_offset", "recording_offset", "start_delay")
#: Where a calls table has neither ``call_id`` nor ``file``, the first of these names the call.
_OTHER_CALL_TITLES = (*_CALL_TITLES, "session_id", "call_sid", "contact_id", "id")


def _offset_titles(names: frozenset[str]) -> list[str]:
    before = [f"{name}_{word}" for word in _OFFSET_WORDS for name in sorted(names)]
    return before + [f"offset_{name}" for name in sorted(names)]


#: The columns of a calls table that list each call's files.
FILE_COLUMNS = ("audio_file", "caller_file", "agent_file", "transcript_file", "log_file")
_NAMING_TITLES = ("file", "audio_file", *_OTHER_CALL_TITLES, "caller_file")
_CALL_COLUMNS = Columns(
    layouts=[[title] for title in ("call_id", *_NAMING_TITLES)],
    numeric=["caller_offset", "agent_offset", "offset"],
    aliases={
        "file": [title for title in FILE_TITLES if title != "audio_file"],
        **dict.fromkeys(FILE_COLUMNS, ()),
        "caller_offset": _offset_titles(CALLER_NAMES),
        "agent_offset": _offset_titles(AGENT_NAMES),
        "long_wait": (),
    },
    blank_allowed=["audio_file"],
)
_ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "t", "1", "1.0", "x"], True),
    **dict.fromkeys(["no", "n", "false", "f", "0", "0.0"], False),
}


def read_scores(path: PathLike) -> pd.DataFrame:
    """Read a table of a detector's scores, with every digit kept.

    Args:
        path: A table with ``pause_id``, ``time`` (seconds into the pause) and ``score``.

    Returns:
        Those columns and any others, indexed by the row in the file.

    Raises:
        TurnlabError: If a cell is empty or not a number, or a pause has two scores at one time.
    """
    source = Source(path)
    table, known = open_table(source, Columns([["pause_id", "time", "score"]], ["time", "score"], {}))
    check_pause_times(source, table, "time", "pause_id", within_pause="time" not in known)
    key = ["pause_id", "time"]
    fix = "Keep one score for each time in a pause, and one detector to a file."
    checks.refuse_rows(table, table.duplicated(key, keep=False), source.name, "duplicate score", key, fix)
    return table


def read_calls(path: PathLike) -> pd.DataFrame:
    """Read a table with a row for each call.

    Args:
        path: A table with ``call_id``, or with ``file``, whose name then names the call.

    Returns:
        ``call_id`` and the other columns, indexed by the row in the file. Where the table has them,
        ``caller_offset`` and ``agent_offset`` are seconds and ``long_wait`` is a nullable boolean.

    Raises:
        TurnlabError: If a call has no name or two rows, or an offset or ``long_wait`` is not valid.
    """
    source = Source(path)
    table, known = open_table(source, _CALL_COLUMNS)
    if list(table.columns.intersection(["call_id", "file", *FILE_COLUMNS])) == ["audio_file"]:
        table = table.rename(columns={"audio_file": "file"})  # It only names the calls.
    if "call_id" not in table:
        title = next(title for title in _NAMING_TITLES if title in table)
        checks.require_filled(table, title, source.name, title)
        if title in _OTHER_CALL_TITLES:
            source.note(f"Read column {title!r} as call_id.")
            table.insert(0, "call_id", table.pop(title))
        else:
            table.insert(0, "call_id", table[title].map(recording_name))
    for column in table.columns.intersection(["call_id", *FILE_COLUMNS]):
        # An apostrophe keeps a spreadsheet from taking such a cell for a formula.
        table[column] = table[column].map(lambda cell: re.sub(r"^'(?=[=+@-])", "", cell), na_action="ignore")
    checks.require_unique(table, "call_id", source.name)
    for column in table.columns.intersection(_CALL_COLUMNS.numeric).difference(list(known)):
        fix = f"If they are, call the column {column}_ms. If they are seconds, call it {column}_s."
        refuse_milliseconds(source, table, table[column].abs(), LONGEST_OFFSET, ["call_id", column], fix)
    if "long_wait" in table:
        table["long_wait"] = yes_or_no(source, table, "long_wait")
    table.attrs["notes"] = source.notes
    return table


def lists_files(path: Path) -> bool:
    """Whether a file is a calls table that lists the calls' files."""
    listing = Columns([[column] for column in FILE_COLUMNS], (), {})
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    return is_table and has_columns(path, listing) and not has_columns(path, SEGMENT_COLUMNS)


def recording_name(file: str) -> str:
    """A recording's name, without its folder and its audio file ending.

    >>> recording_name("calls/2024.03.01.WAV"), recording_name("2024.03.01")
    ('2024.03.01', '2024.03.01')
    """
    endings = "wav|flac|ogg|oga|opus|mp3|m4a|mp4|aac|webm|mka|mkv|wma|amr|gsm|aiff?|sph"
    return re.sub(rf"(?i)^.*[/\\]|\.({endings})$", "", file)


def yes_or_no(source: Source, table: pd.DataFrame, column: str) -> pd.Series:
    """A column as booleans, with its empty cells missing."""
    answers = table[column].map(lambda cell: _ANSWERS.get(fold(as_text(cell))), na_action="ignore")
    bad = answers.isna() & table[column].notna()
    checks.refuse_rows(table, bad, source.name, f"{column} is not yes or no", [column], "Write yes or no.")
    return answers.astype("boolean")


def check_pause_times(
    source: Source, table: pd.DataFrame, column: str, key: str, *, within_pause: bool
) -> None:
    """Refuse negative times and, if they lie ``within_pause`` with no stated unit, milliseconds."""
    show = [key, column]
    checks.refuse_rows(table, table[column] < 0, source.name, f"negative {column}", show, "Times start at 0.")
    if within_pause:
        fix = (
            f"If they are, call the column {column}_ms. If they are seconds, counted from the start "
            f"of the pause and not of the call, call it {column}_s."
        )
        refuse_milliseconds(source, table, table[column], LONGEST_PAUSE, show, fix)
