"""One call's speech: from its recording, from its label files, or from both."""

import dataclasses
import itertools
import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import counted
from turnlab.audio import mix, transcription
from turnlab.audio.reader import MUTED
from turnlab.audio.segmentation import MonoMix, Spans, find_speech
from turnlab.corpus import tables
from turnlab.corpus.readers import line_placing, texts
from turnlab.corpus.readers.call import LOG, TRANSCRIPT, TRANSCRIPT_AND_LOG, UNUSED, Call, Use, channel_of
from turnlab.corpus.readers.call_logs import timeline_of
from turnlab.corpus.readers.label_files import (
    FULLER,
    LabelFile,
    Note,
    RoughFile,
    Span,
    as_table,
    put_aside,
    shifted,
    unused,
)
from turnlab.corpus.readers.speakers import OTHER_PARTY, Parties, second_is_bot, with_parties
from turnlab.corpus.utterances import NOT_ENGLISH, reads_as_english
from turnlab.formats.logs.records import Session

_NAMES_NOTE = (
    "Its names for the parties disagree with the channels, so the sound decided whose words are whose."
)
_MISFIT = Use(UNUSED, "its speakers and times do not fit the sound")
#: A pause that comes this near to an estimated time depends on it.
_NEAR = 0.01
#: A track with sound under less than this share of a party's transcript is no recording of that party.
_LEAST_HEARD = 0.2


@dataclass(frozen=True)
class Speech:
    #: The call's row of the calls table, and who was taken for its caller, in words.
    row: dict[str, Any]
    caller: str
    segments: list[Span]
    words: list[Span]
    #: Stretches in which no pause can be trusted, each with the reason.
    doubts: list[tuple[float, float, str]]
    notes: list[Finding]
    #: Whether the segments were found in the two channels, and not given by label files.
    timed_by_audio: bool
    file_notes: list[Note]
    #: What the label files say of who the caller is.
    ids: dict[str, Any]
    #: The rows of the label files that have columns of the user's own.
    sliced: list[Span]
    language: str


def speech_of(
    call: Call,
    labels: list[LabelFile],
    rough: list[RoughFile],
    logs: list[Session],
    caller: str | None,
    transcribe: str | None,
) -> Speech:
    """Who spoke when, and what they said. ``call.audio`` is put in order: the caller's track first."""
    stereo = len(call.audio) == 2 and call.audio[0].path == call.audio[1].path
    channel = channel_of(caller)
    if stereo:
        call.audio.sort(key=lambda track: track.channel != (channel or 0))
    if call.audio:
        labels = [file.beside_audio() for file in labels]
    given, file_notes = _with_parties(labels, call, caller)
    if stereo and caller is not None and channel is None and not given:
        raise TurnlabError(
            f"{call.audio[0].path} is stereo and has no labels that name {caller!r}, so caller must be a "
            "channel: 0 (left) or 1 (right). In a calls table, a person's id belongs under caller_id."
        )
    may_turn = stereo and channel is None
    given = _with_sides_settled(given, call, file_notes, may_turn=may_turn, named=caller is not None)

    timed = [part for part in given if not part.file.is_transcript]
    side = _caller_in_words(call, labels, caller, stereo)
    found = _heard(call, given) if len(call.audio) == 2 and not timed else None
    in_two_channels = found is not None
    if len(call.audio) == 1 and not timed:
        found, given = _heard_in_mix(call, given, file_notes)
    notes = []
    if found is not None:
        segments = [
            Span(who, float(start), float(end)) for who in tables.SPEAKERS for start, end in found[who]
        ]
        doubts = [(start, end, "unbroken sound, such as hold music") for start, end in found["music"]]
        doubts += [
            (start - _NEAR, end, "speech that the transcript lacks")
            for start, end in found.get("unknown", [])
        ]
        notes.append(findings.labels_favour_silero())
        if any(part.file.is_table for part in given):
            notes.append(findings.table_gave_only_text())
    else:
        segments = _labelled_speech(timed or given)
        guessed = [span for part in timed or given for span in part.segments if span.estimated]
        doubts = [(span.start - _NEAR, span.end + _NEAR, "the transcript lacks a time") for span in guessed]
        if not timed:
            notes.append(findings.times_from_transcripts())

    words, untimed = _words(given, call, segments, file_notes, timed_by_audio=found is not None)
    wordless = [who for who in tables.SPEAKERS if not any(word.speaker == who for word in words)]
    if transcribe and wordless and call.audio:
        words = words + _transcribed(
            call, [span for span in segments if span.speaker in wordless], transcribe
        )
        untimed = [word for word in untimed if word.speaker not in wordless]
        notes.append(findings.transcribed_by_model(transcribe))
    if words or untimed or any(span.text for span in segments):
        for file in rough:
            put_aside(call, file.path, FULLER)
    else:
        segments, untimed = _rough_words(
            rough, logs, call, segments, file_notes, may_turn=may_turn and not given
        )
    if (words or untimed) and not any(span.text for span in segments):
        segments = texts.with_text(segments, words + untimed)
        if untimed:
            notes.append(findings.text_without_word_times())
    if not any(span.speaker == "agent" for span in segments):
        doubts.append((0.0, math.inf, "the agent never speaks"))

    duration = call.duration or max((span.end for span in segments + words), default=0.0)
    row = {"call_id": call.name, "label_source": "rule", "duration": duration, **audio_columns(call)}
    ids = {key: cell for part in given for key, cell in part.ids.items()}
    if [part.file.format for part in given if part.file.is_transcript] == ["vapi"]:
        row[tables.TRANSCRIBER] = "vapi"
    if len(call.audio) == 1 and (muting := mix.muting(call.audio[0], **_by_party(segments))):
        row[MUTED] = json.dumps(muting)
        notes.append(findings.mono_mix())
    sliced = [span for part in given for span in part.segments if span.slices is not None]
    language = _language([span for part in given for span in part.words or part.segments] + words, segments)
    return Speech(
        row, side, segments, words, doubts, notes, in_two_channels, file_notes, ids, sliced, language
    )


def _language(stated: list[Span], segments: list[Span]) -> str:
    """The language that most of the transcript states. Without one, the words tell whether it is English."""
    languages = Counter(span.language for span in stated if isinstance(span.language, str) and span.language)
    if languages:
        return languages.most_common(1)[0][0]
    return "unknown" if reads_as_english(" ".join(span.text for span in segments)) else NOT_ENGLISH


def _with_sides_settled(
    given: list[Parties], call: Call, notes: list[Note], *, may_turn: bool, named: bool
) -> list[Parties]:
    """Act on the files whose caller is heard on the agent's track: turn the call round, or their names."""
    swapped = [part for part in given if part.swapped]
    if not swapped:
        return given
    if may_turn and (named or any(part.file.knows_roles for part in swapped) or not second_is_bot(call)):
        call.audio.reverse()
        return given
    for part in swapped:
        if not part.file.is_transcript:
            raise TurnlabError(f"{part.file.path}: its caller is heard on the agent's side of the recording.")
        notes.append((part.file.path.name, _NAMES_NOTE))
    return [
        dataclasses.replace(part, segments=_turned(part.segments), words=_turned(part.words), ids={})
        if part.swapped
        else part
        for part in given
    ]


def _turned(spans: list[Span]) -> list[Span]:
    return [span._replace(speaker=OTHER_PARTY[span.speaker]) for span in spans]


def _heard(call: Call, given: list[Parties]) -> dict[str, list[tuple[float, float]]] | None:
    """The speech in the two channels, or None if they are one mix and the files say who speaks when."""
    try:
        return find_speech(*call.audio)
    except MonoMix:
        if given and all(part.file.party or part.file.speakers for part in given):
            del call.audio[1]
            return None
        raise


def _heard_in_mix(
    call: Call, given: list[Parties], notes: list[Note]
) -> tuple[dict[str, Spans] | None, list[Parties]]:
    """The speech in a mix, and the transcripts on its clock. None if the audio lacks a party's speech."""
    said = _by_party(_labelled_speech(given))
    found, shift = mix.find_speech(call.audio[0], said)
    name = given[0].file.path.name
    for who in tables.SPEAKERS:
        if _seconds(found[who]) < _LEAST_HEARD * _seconds(said[who]):
            notes.append((name, f"Its own times were kept, as the recording lacks the {who}'s speech."))
            return None, given
    if shift:
        notes.append((name, f"Its times were moved by {shift:+.2f} s, to fit the recording."))
    if found["unknown"]:
        lacking = counted(len(found["unknown"]), "sound")
        notes.append((name, f"No speaker is known for {lacking}, so the pauses there are ambiguous."))
    moved = [
        dataclasses.replace(part, segments=shifted(part.segments, shift), words=shifted(part.words, shift))
        for part in given
    ]
    return found, moved


def _by_party(spans: list[Span]) -> dict[str, Spans]:
    return {who: [(s.start, s.end) for s in spans if s.speaker == who] for who in tables.SPEAKERS}


def _seconds(spans: Spans) -> float:
    return sum(end - start for start, end in spans)


def _words(
    given: list[Parties], call: Call, segments: list[Span], notes: list[Note], *, timed_by_audio: bool
) -> tuple[list[Span], list[Span]]:
    """The files' timed words, and rough ones for their other text. No party's text comes from two files."""
    if not timed_by_audio and any(span.text for span in segments):
        return [word for part in given for word in part.words], []
    words: list[Span] = []
    untimed: list[Span] = []
    for part in sorted(given, key=lambda part: len(part.words), reverse=True):
        told = {word.speaker for word in words + untimed}
        named = bool(part.file.party or part.file.speakers)
        spread = texts.spread(texts.wordless(part), segments, named=named)
        own = [[word for word in some if word.speaker not in told] for some in (part.words, spread)]
        kept = [texts.within_speech(some, segments) for some in own] if timed_by_audio else own
        total = sum(map(len, own))
        dropped, text = total - sum(map(len, kept)), call.texts.get(part.file.path)
        if text and not text.exact and dropped > line_placing.WORST_MISFIT * total and len(call.audio) == 2:
            put_aside(call, part.file.path, _MISFIT)
            continue
        if dropped:
            sentence = f"Dropped {dropped:,} of {counted(total, 'word')}, where that channel is silent."
            notes.append((part.file.path.name, sentence))
        words += kept[0]
        untimed += kept[1]
    return words, untimed


def _rough_words(
    files: list[RoughFile],
    logs: list[Session],
    call: Call,
    segments: list[Span],
    notes: list[Note],
    *,
    may_turn: bool,
) -> tuple[list[Span], list[Span]]:
    """The segments, and rough words for them from the first of ``files`` that fits the sound.

    An agent's own log may show that the caller is on the right.
    """
    for number, file in enumerate(files):
        # A log has no words for what was said after the agent left.
        end = timeline_of(logs, segments).end if file.texts.logged else math.inf
        placing = line_placing.lay_over(file.texts.lines, [span for span in segments if span.start < end])
        said, utterances = [*file.texts.notes, *placing.notes], placing.utterances
        if placing.misfit > line_placing.WORST_MISFIT:
            text = call.texts.get(file.path)
            is_sure = (
                text is None
                or TRANSCRIPT in text.listed_as
                or (file.texts.logged and (text.listed_as or not text.other_number))
            )
            if not is_sure:
                put_aside(call, file.path, _MISFIT)
                continue
            said.append("Its text fits the sound badly. Check that it is of this call.")
        if placing.turned and file.texts.logged and may_turn and not second_is_bot(call):
            call.audio.reverse()
            segments, utterances = _turned(segments), _turned(utterances)
        elif placing.turned:
            said.append(_NAMES_NOTE)
        notes += [(file.path.name, note) for note in said]
        if file.path in call.uses and call.uses[file.path].role == LOG:
            call.uses[file.path] = call.uses[file.path]._replace(role=TRANSCRIPT_AND_LOG)
        for other in files[number + 1 :]:
            put_aside(call, other.path, FULLER)
        return segments, texts.spread(utterances, segments, named=True)
    return segments, []


def speech_tables(found: Sequence[Speech]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The segments and the words of many calls."""
    names = np.array([speech.row["call_id"] for speech in found], dtype=object)

    def table(parts: list[list[Span]]) -> pd.DataFrame:
        call_ids = pd.Series(names.repeat([len(part) for part in parts]), dtype=str)
        return as_table(list(itertools.chain.from_iterable(parts))).assign(call_id=call_ids)

    return table([speech.segments for speech in found]), table([speech.words for speech in found])


def _with_parties(
    labels: list[LabelFile], call: Call, caller: str | None
) -> tuple[list[Parties], list[Note]]:
    """Files that name no speakers come last, since beside a mono mix they go by those that do."""
    given: list[Parties] = []
    notes: list[Note] = []
    for file in sorted(labels, key=lambda file: file.is_transcript and not (file.party or file.speakers)):
        known = [span for part in given for span in part.segments] if file.is_transcript else []
        try:
            given.append(with_parties(file, call, caller, known))
        except TurnlabError as error:
            if len(call.audio) < 2 or not file.is_transcript:
                raise
            put_aside(call, file.path, unused(file.path, error))
            if file.path not in call.uses:
                notes.append(
                    (file.path.name, f"Not used for {call.name}: {unused(file.path, error).reason}.")
                )
    return given, notes + [(part.file.path.name, note) for part in given for note in part.notes]


def _labelled_speech(parts: list[Parties]) -> list[Span]:
    """Each file's words where it times them, and else its segments. No text is taken from two files."""
    spelt_out = {span.speaker for part in parts if not part.words for span in part.segments if span.text}
    speech = []
    for part in parts:
        speech += [word._replace(text="") if word.speaker in spelt_out else word for word in part.words]
        if not part.words:
            speech += part.segments
        elif part.file.is_transcript:
            speech += texts.wordless(part)
    return speech


def _transcribed(call: Call, segments: list[Span], model: str) -> list[Span]:
    words = []
    for who, track in zip(tables.SPEAKERS, (call.audio[0], call.audio[-1]), strict=True):
        spans = sorted([span.start, span.end] for span in segments if span.speaker == who)
        heard = transcription.words(track, spans, model).filter(Span._fields).to_dict("records")
        words += [Span(who, **word) for word in heard]
    return words


def audio_columns(call: Call) -> dict[str, Any]:
    """The cells of the calls table that say where a call's audio is."""
    columns: dict[str, Any] = {"sample_rate": call.sample_rate, "codec": call.codec} if call.audio else {}
    for who, track in zip(tables.SPEAKERS, call.audio, strict=False):
        columns[f"{who}_audio"] = str(track.path)
        columns[f"{who}_channel"] = track.channel
        columns[f"{who}_offset"] = track.offset
    return columns


def _caller_in_words(call: Call, labels: list[LabelFile], caller: str | None, stereo: bool) -> str:
    if stereo:
        return "channel 0 (left)" if call.audio[0].channel == 0 else "channel 1 (right)"
    kind = "file" if len(call.audio) == 2 or labels[0].party else "speaker"
    return f"taken from the {kind} names" if caller is None else f"the {kind} named {caller!r}"
