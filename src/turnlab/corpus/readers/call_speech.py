"""One call's speech: from its two channels, from its label files, or from both."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.audio import transcription
from turnlab.audio.segmentation import find_speech
from turnlab.corpus import tables
from turnlab.corpus.labelling import RULE_NOTE
from turnlab.corpus.readers.folder import Call, channel_of
from turnlab.corpus.readers.speakers import TRANSCRIPTS, LabelFile, with_parties

_SPAN = ["speaker", "start", "end", "text"]
_TRANSCRIPT_NOTE = "Times come from transcripts, which often hide or stretch pauses."
_MIX_NOTE = "Some recordings are a mono mix, in which a detector hears the agent as well as the caller."


@dataclass(frozen=True)
class Speech:
    #: The call's row of the calls table, and who was taken for its caller, in words.
    row: dict[str, Any]
    caller: str
    segments: pd.DataFrame
    words: pd.DataFrame
    #: Stretches in which no pause can be trusted, each with the reason.
    doubts: list[tuple[float, float, str]]
    notes: list[str]
    #: Whether the segments were found in the two channels, and not given by label files.
    timed_by_audio: bool


def speech_of(call: Call, labels: list[LabelFile], caller: str | None, transcribe: str | None) -> Speech:
    stereo = len(call.audio) == 2 and call.audio[0].path == call.audio[1].path
    channel = channel_of(caller)
    if stereo and caller is not None and channel is None and not labels:
        raise TurnlabError(
            f"{call.audio[0].path} is stereo and has no labels, so caller must be a channel: 0 (left) or "
            f"1 (right), not {caller!r}."
        )
    if stereo:
        call.audio.sort(key=lambda track: track.channel != (channel or 0))
    given = [(file, *with_parties(file, call, caller)) for file in labels]
    if swapped := [file.path for file, _, _, swap in given if swap]:
        if channel is not None or not stereo:
            raise TurnlabError(f"{swapped[0]}: its caller is heard on the agent's side of the recording.")
        call.audio.reverse()

    words = _joined([own for _, _, own, _ in given])
    timed = [part for part in given if part[0].format not in TRANSCRIPTS]
    doubts, notes = [], []
    if len(call.audio) == 1:
        notes.append(_MIX_NOTE)
    timed_by_audio = len(call.audio) == 2 and not timed
    if timed_by_audio:
        found = find_speech(*call.audio)
        spans = [(who, *span, "") for who in tables.SPEAKERS for span in found[who]]
        segments = pd.DataFrame(spans, columns=_SPAN).astype({"start": float, "end": float})
        doubts = [(start, end, "unbroken sound, such as hold music") for start, end in found["music"]]
        notes.append(RULE_NOTE)
    else:
        segments = _joined([part if own.empty else own for _, part, own, _ in timed or given])
        if not timed:
            notes.append(_TRANSCRIPT_NOTE)
    if transcribe and words.empty and call.audio:
        words = _transcribed(call, segments, transcribe)
        notes.append(f"Words and their times are from {transcribe}, and hold its mistakes.")
    if not (segments["text"] != "").any():
        segments = _with_text(segments, words)
    if not (segments["speaker"] == "agent").any():
        doubts.append((0.0, math.inf, "the agent never speaks"))

    row = {"call_id": call.name, "label_source": "rule"}
    duration = call.duration or float(np.max([*segments["end"], *words["end"]], initial=0))
    return Speech(
        {**row, "duration": duration, **_audio_columns(call)},
        _caller_in_words(call, labels, caller, stereo),
        segments[_SPAN].assign(call_id=call.name),
        words.assign(call_id=call.name),
        doubts,
        notes,
        timed_by_audio,
    )


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [part.filter([*_SPAN, "language"]) for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True) if filled else tables.empty_table("words")[_SPAN]


def _transcribed(call: Call, segments: pd.DataFrame, model: str) -> pd.DataFrame:
    parts = []
    for who, track in zip(tables.SPEAKERS, (call.audio[0], call.audio[-1]), strict=True):
        spans = segments.loc[segments["speaker"] == who, ["start", "end"]].sort_values("start")
        parts.append(transcription.words(track, spans.to_numpy().tolist(), model).assign(speaker=who))
    return _joined(parts)


def _with_text(segments: pd.DataFrame, words: pd.DataFrame) -> pd.DataFrame:
    """Give each word to its speaker's nearest segment, so that backchannels can be told by what was said."""
    texts: dict[Any, list[str]] = {}
    for who, said in words.sort_values("start").groupby("speaker"):
        own = segments[segments["speaker"] == who].sort_values("start")
        if len(own):
            borders = (own["start"].to_numpy()[1:] + own["end"].to_numpy()[:-1]) / 2
            nearest = own.index[np.searchsorted(borders, (said["start"] + said["end"]) / 2)]
            for index, text in zip(nearest, said["text"], strict=True):
                texts.setdefault(index, []).append(text)
    return segments.assign(text=[" ".join(texts.get(index, [])) for index in segments.index])


def _audio_columns(call: Call) -> dict[str, Any]:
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
