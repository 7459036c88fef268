"""One call's speech: from its two channels, from its label files, or from both."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.audio import transcription
from turnlab.audio.segmentation import find_speech
from turnlab.corpus import tables
from turnlab.corpus.labelling import RULE_NOTE
from turnlab.corpus.readers.call import Call, channel_of
from turnlab.corpus.readers.label_files import LabelFile, Note, Span, as_table, set_aside
from turnlab.corpus.readers.speakers import Parties, overlap, with_parties
from turnlab.corpus.utterances import LONGEST_WORDLESS

_TRANSCRIPT_NOTE = "Times come from transcripts, which often hide or stretch pauses."
_MIX_NOTE = "Some recordings are a mono mix, in which a detector hears the agent as well as the caller."
_SPREAD_NOTE = "Text without word times was spread over the speech under it, so a word may be a segment off."
#: A pause that comes this near to an estimated time depends on it.
_NEAR = 0.01


@dataclass(frozen=True)
class Speech:
    #: The call's row of the calls table, and who was taken for its caller, in words.
    row: dict[str, Any]
    caller: str
    segments: list[Span]
    words: list[Span]
    #: Stretches in which no pause can be trusted, each with the reason.
    doubts: list[tuple[float, float, str]]
    notes: list[str]
    #: Whether the segments were found in the two channels, and not given by label files.
    timed_by_audio: bool
    file_notes: list[Note]
    #: What the label files say of who the caller is.
    ids: dict[str, Any]


def speech_of(call: Call, labels: list[LabelFile], caller: str | None, transcribe: str | None) -> Speech:
    """Who spoke when, and what they said. ``call.audio`` is put in order: the caller's track first."""
    stereo = len(call.audio) == 2 and call.audio[0].path == call.audio[1].path
    channel = channel_of(caller)
    if stereo:
        call.audio.sort(key=lambda track: track.channel != (channel or 0))
    given, file_notes = _with_parties(labels, call, caller)
    if stereo and caller is not None and channel is None and not given:
        raise TurnlabError(
            f"{call.audio[0].path} is stereo and has no labels that name {caller!r}, so caller must be a "
            "channel: 0 (left) or 1 (right). In a calls table, a person's id belongs under caller_id."
        )
    if swapped := [part.file.path for part in given if part.swapped]:
        if channel is not None or not stereo:
            raise TurnlabError(f"{swapped[0]}: its caller is heard on the agent's side of the recording.")
        call.audio.reverse()

    words = [word for part in given for word in part.words]
    timed = [part for part in given if not part.file.is_transcript]
    notes = [_MIX_NOTE] if len(call.audio) == 1 else []
    timed_by_audio = len(call.audio) == 2 and not timed
    if timed_by_audio:
        found = find_speech(*call.audio)
        segments = [
            Span(who, float(start), float(end)) for who in tables.SPEAKERS for start, end in found[who]
        ]
        doubts = [(start, end, "unbroken sound, such as hold music") for start, end in found["music"]]
        notes.append(RULE_NOTE)
    else:
        segments = _labelled_speech(timed or given)
        guessed = [span for part in timed or given for span in part.segments if span.estimated]
        doubts = [(span.start - _NEAR, span.end + _NEAR, "the transcript lacks a time") for span in guessed]
        if not timed:
            notes.append(_TRANSCRIPT_NOTE)
    untimed = given
    if transcribe and not words and call.audio:
        untimed = []
        words = _transcribed(call, segments, transcribe)
        notes.append(f"Words and their times are from {transcribe}, and hold its mistakes.")
    if not any(span.text for span in segments):
        heard = [word for part in untimed for word in _spread(part, segments)]
        segments = _with_text(segments, words + heard)
        if heard:
            notes.append(_SPREAD_NOTE)
    if not any(span.speaker == "agent" for span in segments):
        doubts.append((0.0, math.inf, "the agent never speaks"))

    duration = call.duration or max((span.end for span in segments + words), default=0.0)
    row = {"call_id": call.name, "label_source": "rule", "duration": duration, **audio_columns(call)}
    ids = {key: cell for part in given for key, cell in part.ids.items()}
    side = _caller_in_words(call, labels, caller, stereo)
    return Speech(row, side, segments, words, doubts, notes, timed_by_audio, file_notes, ids)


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
            notes.append(set_aside(file.path, error))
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
            speech += _wordless(part)
    return speech


def _wordless(part: Parties) -> list[Span]:
    """The segments with text for which the file lists no words."""
    named = bool(part.file.speakers)
    middles = {
        who: sorted((word.start + word.end) / 2 for word in part.words if word.speaker == who or not named)
        for who in tables.SPEAKERS
    }

    def has_words(span: Span) -> bool:
        own = middles[span.speaker]
        return bisect.bisect_left(own, span.start) < bisect.bisect_right(own, span.end)

    return [span for span in part.segments if span.text and not has_words(span)]


def _spread(part: Parties, segments: list[Span]) -> list[Span]:
    """Rough words for a file's untimed text: evenly spaced over the speech that each utterance covers."""
    words = []
    for said in _wordless(part):
        covered = [span for span in segments if overlap(span, said) > 0]
        pieces = [span for span in covered if span.speaker == said.speaker]
        if not (part.file.party or part.file.speakers):
            # A recogniser that heard a mix may run on into the other party's turn.
            others = [span for span in covered if span.speaker != said.speaker]
            pieces += [span for span in others if _is_part_of(span, said, pieces)]
        pieces = sorted(pieces, key=lambda span: span.start) or [said]
        reached = np.cumsum([overlap(span, said) for span in pieces])
        tokens = said.text.split()
        letters = np.array([len(token) + 1 for token in tokens])
        places = np.searchsorted(reached, reached[-1] * (letters.cumsum() - letters / 2) / letters.sum())
        for token, place in zip(tokens, places, strict=True):
            piece = pieces[place]
            words.append(Span(piece.speaker, max(piece.start, said.start), min(piece.end, said.end), token))
    return words


def _is_part_of(span: Span, said: Span, main: list[Span]) -> bool:
    """Whether an utterance's text covers the quieter party's ``span``, which could be a backchannel."""
    shared, length = overlap(span, said), span.end - span.start
    if any(overlap(span, own) > shared / 2 for own in main):
        return False
    is_inside = any(own.start < span.start for own in main) and any(own.end > span.end for own in main)
    return shared > LONGEST_WORDLESS or (shared > length / 2 and not is_inside)


def _transcribed(call: Call, segments: list[Span], model: str) -> list[Span]:
    words = []
    for who, track in zip(tables.SPEAKERS, (call.audio[0], call.audio[-1]), strict=True):
        spans = sorted([span.start, span.end] for span in segments if span.speaker == who)
        heard = transcription.words(track, spans, model).filter(Span._fields).to_dict("records")
        words += [Span(who, **word) for word in heard]
    return words


def _with_text(segments: list[Span], words: list[Span]) -> list[Span]:
    """Give each word to its speaker's nearest segment, so that backchannels can be told by what was said."""
    if not words:
        return segments
    texts = defaultdict(list)
    for who in tables.SPEAKERS:
        own = sorted((span for span in segments if span.speaker == who), key=lambda span: span.start)
        borders = [(before.end + after.start) / 2 for before, after in itertools.pairwise(own)]
        for word in sorted(words, key=lambda word: word.start):
            if own and word.speaker == who:
                texts[own[bisect.bisect_left(borders, (word.start + word.end) / 2)]].append(word.text)
    return [span._replace(text=" ".join(texts[span])) for span in segments]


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
