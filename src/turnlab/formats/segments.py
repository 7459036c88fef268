"""Segments and words from any label file, checked and in one shape."""

import re

import pandas as pd

from turnlab._base import checks
from turnlab._base.wording import listed
from turnlab.formats import lines, subtitles, tiers, transcripts
from turnlab.formats.callers import fold, one_spelling
from turnlab.formats.detect import detect
from turnlab.formats.label_studio import label_studio
from turnlab.formats.labels import Labels
from turnlab.formats.named_tables import SEGMENT_COLUMNS, recording_name
from turnlab.formats.source import PathLike, Source
from turnlab.formats.table import TABLE_SUFFIXES, open_table, require_cells
from turnlab.formats.times import DAY, PER_SECOND, convert_numbers, refuse_milliseconds

COLUMNS = ["speaker", "start", "end", "text"]
_READERS = {
    "rttm": lines.rttm,
    "audacity": lines.audacity,
    "textgrid": tiers.textgrid,
    "elan": tiers.elan,
    "label-studio": label_studio,
    "srt": subtitles.srt,
    "vtt": subtitles.vtt,
    "whisper": transcripts.whisper,
    "deepgram": transcripts.deepgram,
    "assemblyai": transcripts.assemblyai,
    "amazon-transcribe": transcripts.amazon,
    "retell": transcripts.retell,
    "vapi": transcripts.vapi,
}
#: The name of a table whose text is single words.
_WORDS_FILE = re.compile(r"(?i)(?:.*[\s._-])?words")
FORMATS = (*dict.fromkeys(TABLE_SUFFIXES.values()), *_READERS)


def read_segments(path: PathLike, *, format: str | None = None, time_unit: str | None = None) -> pd.DataFrame:
    """Read a label or transcript file as ``speaker``, ``start``, ``end`` and ``text``, sorted by start.

    What each ``format`` gives:

    - "csv", "tsv", "xlsx", "jsonl", "parquet": a table. Its header is within the first 100 rows, and of a
      workbook on the one visible sheet that has it. ``1:02`` is minutes and seconds.
    - "rttm": the SPEAKER lines. The recording is ``call_id``.
    - "textgrid": every labelled interval of every interval tier, whose name is the speaker.
    - "elan": the independent tiers. The speaker is the tier's participant, or else its name.
    - "audacity", "srt": no speaker. The label, or the cue with any name in it, is ``text``.
    - "vtt": the voice tag is the speaker, so a cue with two voices gives two rows.
    - "label-studio": each task's last annotation, or else its prediction. A region's label is the speaker.
      With several tasks, the audio's name is ``call_id``. JSON-MIN gives no text.
    - "whisper": also whisper-timestamped, WhisperX, whisper.cpp and Transformers.
    - "deepgram", "assemblyai": the utterances, or else the words joined. The speaker is the channel, such as
      "ch_1", if there are several.
    - "amazon-transcribe": standard jobs, Call Analytics, and Contact Lens after or during a call. The speaker
      is the role, the channel or the speaker's label.
    - "retell": the call object, alone or inside a webhook.
    - "vapi": the call object or the end-of-call report. ``caller_id`` stands for the customer's number.

    Args:
        path: The file.
        format: Needed only where it cannot be told from the file.
        time_unit: "s" or "ms", needed only where the file does not state its own.

    Returns:
        A row for each segment, with times in seconds. ``speaker`` and ``text`` are empty strings where the
        file has none. ``call_id``, ``language`` and a table's other columns follow where the file has them.
        ``attrs["format"]`` names the format, and ``attrs["notes"]`` lists what was assumed or skipped.

    Raises:
        TurnlabError: If the file cannot be read in full. The message names the row and the value.
    """
    return _read(path, format, time_unit, ["segments"])[0]


def read_words(path: PathLike, *, format: str | None = None, time_unit: str | None = None) -> pd.DataFrame:
    """Read the timed words of a label or transcript file.

    Args:
        path: The file, in any format of ``read_segments``.
        format: Needed only where it cannot be told from the file.
        time_unit: "s" or "ms", needed only where the file does not state its own.

    Returns:
        A table like that of ``read_segments`` with a row for each word, or no rows if the file times none.

    Raises:
        TurnlabError: If the file cannot be read in full. The message names the row and the value.
    """
    return _read(path, format, time_unit, ["words"])[0]


def read_segments_and_words(path: PathLike, time_unit: str | None) -> list[pd.DataFrame]:
    """Both tables, from one reading of the file."""
    return _read(path, None, time_unit, ["segments", "words"])


def _read(path: PathLike, format: str | None, time_unit: str | None, kinds: list[str]) -> list[pd.DataFrame]:
    if time_unit is not None:
        checks.require_choice(time_unit, "time_unit", PER_SECOND)
    source = Source(path)
    format = detect(source) if format is None else format
    checks.require_choice(format, "format", FORMATS)
    with source.reading(format):
        if format in _READERS:
            labels = _READERS[format](source)
            found = [_from_labels(source, labels, time_unit, words=kind == "words") for kind in kinds]
        else:
            table, known = _open_segment_table(source, format, time_unit)
            found = [(_from_table(source, table, words=kind == "words"), known) for kind in kinds]
        tables = [
            _finished(source, table, known, kind) for (table, known), kind in zip(found, kinds, strict=True)
        ]
    for table in tables:
        table.attrs = {"format": format, "notes": source.notes}
    return tables


def _finished(source: Source, table: pd.DataFrame, known: set[str], kind: str) -> pd.DataFrame:
    _check(source, table, unit_known="start" in known and bool(known - {"start"}))
    for column in ("speaker", "text"):
        table[column] = table[column].astype(object).fillna("").astype(str) if column in table else ""
    if 0 < (unnamed := (table["speaker"] == "").sum()) < len(table):
        source.note(f"The speaker is empty in {unnamed:,} of {len(table):,} rows.")
    speakers = pd.Series(table["speaker"].unique(), dtype=object)
    if alike := sorted(speakers[speakers.map(fold).duplicated(keep=False)]):
        source.note(f"These speakers differ only in letter case and were read as one: {listed(alike)}.")
        table["speaker"] = one_spelling(table["speaker"])
    if table.empty and kind == "segments":
        source.note("The file has no segments.")
    table = table[[*COLUMNS, *table.columns.drop(COLUMNS)]]
    return table.sort_values("start", kind="stable", ignore_index=True)


def _from_labels(
    source: Source, labels: Labels, time_unit: str | None, *, words: bool
) -> tuple[pd.DataFrame, set[str]]:
    entries = labels.words if words else labels.segments
    source.limit_rows(len(entries))
    if words:
        entries = [word for word in entries if word["start"] is not None or word["end"] is not None]
        if untimed := len(labels.words) - len(entries):
            source.note(f"Skipped the words that have no times: {untimed:,} of {len(labels.words):,}.")
    if labels.unit and time_unit not in (None, labels.unit):
        source.note(f"time_unit was not used, because this format's times are always in {labels.unit}.")
    table = pd.DataFrame(entries) if entries else pd.DataFrame(columns=COLUMNS)
    table.index = table.pop("row").to_numpy() if "row" in table else table.index + 1
    times = ["start", "duration" if "duration" in table else "end"]
    known = convert_numbers(source, table, dict.fromkeys(times, labels.unit or time_unit))
    for column in times:
        require_cells(source, table, column, COLUMNS, "Give it a time, or remove it.")
    if "duration" in table:
        table["end"] = (table["start"] + table.pop("duration")).round(9)
    if "estimated" in table:
        table["estimated"] = table["estimated"].notna()
    return table, known


def _open_segment_table(source: Source, format: str, time_unit: str | None) -> tuple[pd.DataFrame, set[str]]:
    table, known = open_table(source, SEGMENT_COLUMNS, format, time_unit)
    if "end" not in table:
        table["end"] = (table["start"] + table["duration"]).round(9)
    if "call_id" not in table and "file" in table:
        table["call_id"] = table["file"].map(recording_name, na_action="ignore")
    if "call_id" in table:
        checks.require_filled(table, "call_id", source.name, "start")
        table["call_id"] = one_spelling(table["call_id"])
    if "word" not in table and "text" in table and _WORDS_FILE.fullmatch(source.path.stem):
        phrases = table["text"].str.contains(" ", na=False)
        if phrases.mean() < 0.5:
            table["word"] = table.pop("text")
    return table, known


def _from_table(source: Source, table: pd.DataFrame, *, words: bool) -> pd.DataFrame:
    if "word" in table and (words or "text" not in table):
        return table.assign(text=table["word"]).drop(columns="word")
    if words:
        return table.iloc[:0].copy()
    if "segment_id" in table and "word" not in table:
        key = [column for column in ("call_id", "speaker", "segment_id") if column in table]
        repeated = table.duplicated(key, keep=False) & table["segment_id"].notna()
        checks.refuse_rows(table, repeated, source.name, "duplicate segment_id", key, "Give each its own id.")
    return table.copy()


def _check(source: Source, table: pd.DataFrame, *, unit_known: bool) -> None:
    show = ["speaker", "start", "end"]
    start, end = table["start"], table["end"]
    checks.refuse_rows(table, start < 0, source.name, "negative start", show, "Times start at 0.")
    fix = "Are start and end swapped, or is the end a duration?"
    checks.refuse_rows(table, end < start, source.name, "end is before start", show, fix)
    if not unit_known:
        fix = (
            'If they are, pass time_unit="ms" or call a table\'s columns start_ms and end_ms. '
            'If they are seconds, pass time_unit="s".'
        )
        # People speak for minutes on end more often than all their times are whole seconds.
        whole = (table[["start", "end"]] % 1 == 0).all(axis=None)
        refuse_milliseconds(source, table, end - start, 60 if whole else 200, show, fix)
        checks.refuse_rows(
            table, end > DAY, source.name, "times past 24 hours look like milliseconds", show, fix
        )
