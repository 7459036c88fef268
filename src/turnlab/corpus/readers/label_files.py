"""A call's label files as lists of spans, and which of them to use.

Spans are tuples and not tables because a corpus has thousands of calls of a few dozen rows each, where a
pandas operation costs more than walking the rows. perf/loading.py measures it.
"""

import dataclasses
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import listed
from turnlab.corpus.readers.call import (
    LABELS,
    LOG,
    SPARE,
    TRANSCRIPT,
    TRANSCRIPT_AND_LOG,
    UNUSED,
    Call,
    Text,
    Use,
)
from turnlab.formats import detect_format, turn_texts
from turnlab.formats.callers import AGENT_NAMES, CALLER_NAMES, fold
from turnlab.formats.groups import titled_columns
from turnlab.formats.logs.records import Session
from turnlab.formats.logs.sessions import LOG_SUFFIXES
from turnlab.formats.segments import read_segments_and_words
from turnlab.formats.source import MissingField, as_text
from turnlab.formats.table import TABLE_SUFFIXES
from turnlab.formats.times import DAY

#: A recogniser's or a subtitler's times run across pauses, so the audio is trusted more.
TRANSCRIPTS = ("srt", "vtt", "whisper", "deepgram", "assemblyai", "amazon-transcribe", "retell", "vapi")
#: A platform knows which party is the caller. A recogniser or a script may only have guessed.
_PLATFORMS = ("amazon-transcribe", "retell", "vapi")
#: The columns of a table that the readers use. Any other is the user's own, and becomes a slice.
_READ_COLUMNS = {
    *("speaker", "start", "end", "duration", "text", "word", "language", "estimated"),
    *("call_id", "file", "segment_id", "group", "role"),
}
FULLER = Use(SPARE, "its call has a fuller transcript")
_UNLISTED = "the calls table does not list it"
_MOST_NOTES = 12

#: A file's name, and what its reader assumed or skipped.
Note = tuple[str, str]


class Span(NamedTuple):
    """A segment or a word."""

    speaker: str
    start: float
    end: float
    text: str = ""
    language: str | None = None
    #: The file gave it no time, or only one.
    estimated: bool = False
    #: Its place among the file's segments or words, for messages.
    row: int = 0
    #: The titles and the filled cells of the user's own columns.
    slices: tuple[tuple[str, str], ...] | None = None


@dataclass(frozen=True)
class LabelFile:
    """The part of one file that is about one call. ``party`` is set if all of it is one party's."""

    path: Path
    format: str
    segments: list[Span]
    words: list[Span]
    party: str | None = None
    notes: tuple[str, ...] = ()
    #: For each speaker, their ``role`` and their cells of the table's other columns that keep one value.
    ids: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Its times count only where there is no audio to go by.
    is_transcript: bool = False

    @property
    def is_table(self) -> bool:
        return self.format in TABLE_SUFFIXES.values()

    @property
    def knows_roles(self) -> bool:
        return not self.is_transcript or self.format in _PLATFORMS

    def beside_audio(self) -> "LabelFile":
        """There, a table that says what was said is a transcript, whichever tool wrote it."""
        if self.is_table and any(span.text for span in self.segments):
            return dataclasses.replace(self, is_transcript=True)
        return self

    @property
    def speakers(self) -> list[str]:
        return sorted({span.speaker for span in self.segments} - {""})

    def shifted(self, seconds: float) -> "LabelFile":
        segments, words = shifted(self.segments, seconds), shifted(self.words, seconds)
        return dataclasses.replace(self, segments=segments, words=words)


def shifted(spans: list[Span], seconds: float) -> list[Span]:
    return [span._replace(start=span.start + seconds, end=span.end + seconds) for span in spans]


class RoughFile(NamedTuple):
    """A plain transcript or a log, which gives each turn's text and about when it was said."""

    path: Path
    texts: turn_texts.TurnTexts


def read_label_file(path: Path, party: str | None, time_unit: str | None) -> LabelFile:
    """A file that is about one call."""
    return _read(path, party, time_unit, "", by_call=False)[""]


def read_shared_file(path: Path, time_unit: str | None, only: str) -> dict[str, LabelFile]:
    """Each call's part of a file, by its ``call_id``. A file without that column is about ``only``."""
    return _read(path, None, time_unit, only, by_call=True)


def _read(
    path: Path, party: str | None, unit: str | None, only: str, *, by_call: bool
) -> dict[str, LabelFile]:
    segments, words = read_segments_and_words(path, unit)
    format, notes = segments.attrs["format"], tuple(segments.attrs["notes"])
    if format == "audacity" and party is None and segments["text"].map(fold).nunique() <= 2:
        segments = segments.assign(speaker=segments["text"], text="")
    named = by_call and "call_id" in segments
    if not named:
        segments, words = segments.assign(call_id=only), words.assign(call_id=only)

    own = [c for c in segments if c not in {*_READ_COLUMNS, *titled_columns(segments)}]
    if own and len(words):
        notes += (f"Columns beside timed words were not used: {listed(own)}.",)
    elif own:
        rows = segments[own].astype(object).where(segments[own].notna(), None).to_numpy().tolist()
        cells = [tuple(pair for pair in zip(own, map(as_text, row), strict=True) if pair[1]) for row in rows]
        segments = segments.assign(slices=pd.Series(cells, index=segments.index, dtype=object))
    spoken, said, ids = _spans_by_call(segments), _spans_by_call(words), _ids_by_call(segments)
    return {
        name: LabelFile(
            path, format, spoken[name], said[name], party, notes, ids[name], format in TRANSCRIPTS
        )
        for name in (sorted(spoken) if named else [only])
    }


def _spans_by_call(table: pd.DataFrame) -> defaultdict[str, list[Span]]:
    spans = defaultdict(list)
    if len(table):
        optional = {"language": None, "estimated": False, "slices": None}
        filled = table.assign(row=table.index, **{k: v for k, v in optional.items() if k not in table})
        rows = map(Span._make, zip(*(filled[column].tolist() for column in Span._fields), strict=True))
        for call_id, span in zip(table["call_id"].astype(str).tolist(), rows, strict=True):
            spans[call_id].append(span)
    return spans


def _ids_by_call(segments: pd.DataFrame) -> defaultdict[str, dict[str, dict[str, Any]]]:
    ids: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    others = [column for column in segments if column not in (*Span._fields, "call_id")]
    others = [column for column in others if segments[column].map(pd.api.types.is_scalar).all()]
    if others:
        by_speaker = segments.groupby([segments["call_id"].astype(str), "speaker"])
        always = {*titled_columns(segments), "group", "role"}
        columns = [column for column in others if column in always or by_speaker[column].nunique().max() <= 1]
        first = by_speaker[columns].first()
        for (call_id, speaker), cells in zip(first.index, first.to_dict("records"), strict=True):
            ids[call_id][speaker] = {str(key): cell for key, cell in cells.items() if pd.notna(cell)}
    return ids


@dataclass
class CallTexts:
    """What a call's text files hold."""

    labels: list[LabelFile] = field(default_factory=list)
    #: The best first. At most one is used, and only if it fits the sound.
    rough: list[RoughFile] = field(default_factory=list)


def read_texts(call: Call, time_unit: str | None, sessions: Sequence[Session] = ()) -> CallTexts:
    """Read a call's text files, and note in ``call.uses`` what each is or why it is not used.

    ``sessions`` are the call's logs, which have been read already.

    Raises:
        TurnlabError: If a label file that the call depends on is faulty.
    """
    found, faults = CallTexts(), []
    logs = {path for path, use in call.uses.items() if use.role == LOG}
    has_vapi = any(session.runtime == "vapi" for session in sessions)
    logged = {session.text_path: _logged_lines(session) for session in sessions if session.text_path}
    found.rough += [
        RoughFile(path, texts) for path, texts in logged.items() if path not in call.texts and texts.lines
    ]
    # Those with the call's very name come first, since a loose match is not used beside them.
    for path, text in sorted(call.texts.items(), key=lambda item: not item[1].exact):
        if path in call.uses and path not in logs:
            continue  # It is the log of another call.
        # Vapi's JSON of one call has timed words, and a logger's own JSON may have turns beside its events.
        is_json = path.suffix.lower() == ".json"
        has_words = has_vapi and is_json and is_label_file(path)
        if path in logs and path not in logged and not has_words and (not is_json or is_label_file(path)):
            continue
        try:
            file = (
                RoughFile(path, logged[path])
                if path in logged and not has_words
                else _labels_or_lines(path, text.party, time_unit)
            )
        except TurnlabError as error:
            is_unlisted = (
                not text.listed_as
                and (LOG if path.suffix.lower() in LOG_SUFFIXES else TRANSCRIPT) in call.settled
            )
            call.uses.setdefault(path, Use(UNUSED, _UNLISTED) if is_unlisted else unused(path, error))
            is_stray = (
                isinstance(error, MissingField) or is_unlisted or not text.exact or not is_label_file(path)
            )
            if not is_stray and (len(call.audio) < 2 or path.suffix.lower() not in (".json", ".srt", ".vtt")):
                faults.append(error)
            continue
        role = TRANSCRIPT if isinstance(file, RoughFile) else _role(file, call)
        if path in logs:
            role = LOG if isinstance(file, RoughFile) else TRANSCRIPT_AND_LOG
        elif reason := _why_not(call, text, role, file):
            call.uses[path] = Use(UNUSED, reason)
            continue
        call.uses[path] = Use(role, text.reason)
        if isinstance(file, LabelFile):
            found.labels.append(file)
        elif file.texts.lines:
            found.rough.append(file)
    if faults:
        raise faults[0]
    return _best_first(found, call)


def _best_first(found: CallTexts, call: Call) -> CallTexts:
    """With the roughly timed texts in order of preference, and only the fullest of the timed transcripts."""

    def rough_worth(file: RoughFile) -> tuple[bool, bool, bool, bool, int]:
        lines = file.texts.lines
        is_listed = file.path in call.texts and TRANSCRIPT in call.texts[file.path].listed_as
        has_both = len({line.speaker for line in lines}) > 1
        return is_listed, has_both, file.texts.logged, not math.isnan(lines[0].time), len(lines)

    def worth(file: LabelFile) -> tuple[bool, int, bool, int]:
        named = bool(file.speakers)
        return named and len(call.audio) < 2, len(file.words), named, len(file.segments)

    found.rough.sort(key=rough_worth, reverse=True)
    best: dict[str | None, LabelFile] = {}
    for file in sorted((file for file in found.labels if file.is_transcript), key=worth, reverse=True):
        if best.setdefault(file.party, file) is not file:
            put_aside(call, file.path, FULLER)
    found.labels = [file for file in found.labels if not file.is_transcript or best[file.party] is file]
    return found


def _logged_lines(session: Session) -> turn_texts.TurnTexts:
    """A log's text, with times from the start of the recording or, if that is unknown, of the first line."""
    lines = turn_texts.spoken(session.lines)
    times = [line.time for line in lines if not math.isnan(line.time)]
    if len(times) == len(lines):
        lines.sort(key=lambda line: line.time)
    began = session.recording_start
    if math.isnan(began):
        began = min(times) if times and min(times) > DAY else 0.0
    return turn_texts.TurnTexts([line._replace(time=line.time - began) for line in lines], True, [])


def _labels_or_lines(path: Path, party: str | None, time_unit: str | None) -> LabelFile | RoughFile:
    """A file with starts and ends is read as labels, and any other as lines of text."""
    refusal = TurnlabError("it holds no transcript, labels or log that turnlab knows")
    if is_label_file(path):
        try:
            return read_label_file(path, party, time_unit)
        except TurnlabError as error:
            refusal = error
            if not isinstance(error, MissingField) and path.suffix.lower() != ".json":
                raise
            if path.suffix.lower() in (".jsonl", ".ndjson"):
                lacking = unused(path, error).reason
                refusal = MissingField(f"{path}: it is no log that turnlab knows. As a table: {lacking}.")
    if (texts := turn_texts.read(path, time_unit)) is None:
        raise refusal
    return RoughFile(path, texts)


def is_label_file(path: Path) -> bool:
    try:
        detect_format(path)
    except TurnlabError:
        return False
    return True


def _role(file: LabelFile, call: Call) -> str:
    return TRANSCRIPT if (file.beside_audio() if call.audio else file).is_transcript else LABELS


def _why_not(call: Call, text: Text, role: str, file: LabelFile | RoughFile) -> str | None:
    """Why a file that was read is not used for the call after all."""
    if text.listed_as:
        return None
    if TRANSCRIPT in call.settled:
        return _UNLISTED
    if role == LABELS and not text.exact:
        return "labels are used only if they have the recording's very name"
    if isinstance(file, RoughFile) and not text.exact and not _has_times_or_parties(file.texts.lines):
        return "it has no times, no speaker such as agent or user, and not the recording's very name"
    rivals = [
        path
        for path, use in call.uses.items()
        if use.role == role and path in call.texts and call.texts[path].exact
    ]
    if text.other_number and rivals:
        return "its name has another number than the recording's, which has a transcript of its own"
    return None


def _has_times_or_parties(lines: list[turn_texts.Line]) -> bool:
    """Without either, notes with lines such as "Severity: high" would pass for a transcript."""
    words = {word for line in lines for word in re.findall(r"[^\W\d_]+", fold(line.speaker))}
    return any(not math.isnan(line.time) for line in lines) or bool(words & (CALLER_NAMES | AGENT_NAMES))


def unused(path: Path, error: TurnlabError) -> Use:
    return Use(UNUSED, str(error).removeprefix(str(path)).lstrip(": ").rstrip("."))


def put_aside(call: Call, path: Path, use: Use) -> None:
    """Note that a file's text is not used. If it is a log too, it stays one."""
    if path in call.uses:
        is_log = call.uses[path].role in (LOG, TRANSCRIPT_AND_LOG)
        call.uses[path] = call.uses[path]._replace(role=LOG) if is_log else use


def summarise(notes: Iterable[Note]) -> list[Finding]:
    """One finding for each kind of note, however many files have it.

    >>> notes = [("a.srt", "Cut 1 cue."), ("b.srt", "Cut 3 cues."), ("b.srt", "Read as cp1251.")]
    >>> [each.values["files"] for each in summarise(notes)]
    [['a.srt', 'b.srt'], ['b.srt']]
    """
    kinds: dict[str, tuple[str, dict[str, None]]] = {}
    for name, sentence in dict.fromkeys(notes):
        kind = re.sub(r"[\d,.]+|s\b|'[^']*'", "", sentence)[:70]
        kind = sentence if sentence.startswith("Read column") else kind
        kinds.setdefault(kind, (sentence, {}))[1][name] = None
    found = [findings.about_files(list(names), sentence) for sentence, names in kinds.values()]
    if len(found) > _MOST_NOTES:
        found[_MOST_NOTES:] = [findings.more_about_files(len(found) - _MOST_NOTES)]
    return found


def as_table(spans: Sequence[Span]) -> pd.DataFrame:
    """``speaker``, ``start``, ``end`` and ``text``, and ``language`` if a span has one."""
    columns = dict(
        zip(Span._fields, zip(*spans, strict=True) if spans else [()] * len(Span._fields), strict=True)
    )
    kinds: dict[str, Any] = {"speaker": str, "start": float, "end": float, "text": str}
    if any(isinstance(language, str) for language in columns["language"]):
        kinds["language"] = None
    return pd.DataFrame({name: pd.Series(columns[name], dtype=kind) for name, kind in kinds.items()})
