"""Turning a call's label files into speech of the caller and of the agent."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab import formats
from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import Track
from turnlab.corpus import tables
from turnlab.corpus.readers import pairing
from turnlab.corpus.readers.folder import Call, channel_of

#: A recogniser's or a subtitler's times run across pauses, so two channels of audio are trusted more.
TRANSCRIPTS = ("srt", "vtt", "whisper", "deepgram", "assemblyai", "amazon-transcribe")
_SAMPLED_SEGMENTS = 20
_CHANNEL_NAME = re.compile(r"ch(?:annel)?[_ ]?\d|\d", re.IGNORECASE)


@dataclass(frozen=True)
class LabelFile:
    """The part of one file that is about one call. ``party`` is set if all of it is one party's."""

    path: Path
    format: str
    segments: pd.DataFrame
    words: pd.DataFrame
    party: str | None = None


def read_label_file(path: Path, party: str | None, time_unit: str | None) -> LabelFile:
    segments, words = (
        read(path, time_unit=time_unit) for read in (formats.read_segments, formats.read_words)
    )
    format = segments.attrs["format"]
    if format == "audacity" and party is None and segments["text"].map(pairing.fold).nunique() <= 2:
        segments = segments.assign(speaker=segments["text"], text="")
    return LabelFile(path, format, segments, words, party)


def with_parties(
    labels: LabelFile, call: Call, caller: str | None
) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """The file's segments and words with ``speaker`` as caller or agent, checked against the audio.

    The flag says that the party whom the labels call the caller is heard on the call's second track.
    """
    for table in (labels.segments, labels.words) if call.audio else ():
        late = table["end"] > call.duration + tables.END_SLACK
        problem = f"past the end of the audio, which lasts {call.duration:.2f} s"
        fix = "Are these milliseconds, or the labels of another recording?"
        checks.refuse_rows(table, late, str(labels.path), problem, ["speaker", "start", "end"], fix)
    both = [labels.segments, labels.words]
    names = sorted(set(labels.segments["speaker"]) - {""})
    swapped = False
    if labels.party is not None or labels.segments.empty:
        segments, words = (table.assign(speaker=labels.party) for table in both)
    elif not names or (len(names) == 1 and len(call.audio) == 2 and labels.format in TRANSCRIPTS):
        if len(call.audio) < 2:
            raise TurnlabError(
                f"{labels.path} does not say who speaks. Add a speaker to each row, or give each party "
                "a file, named like call_caller and call_agent."
            )
        segments, words = (table.assign(speaker=_louder(table, call.audio)) for table in both)
    else:
        for table in both:
            fix = "Name the speaker, or remove the row."
            checks.refuse_rows(table, table["speaker"] == "", str(labels.path), "no speaker", ["start"], fix)
        own, swapped = _callers(labels, names, call, caller)
        segments, words = (
            table.assign(speaker=np.where(table["speaker"].isin(own), "caller", "agent")) for table in both
        )
    return segments, words, swapped


def _callers(labels: LabelFile, names: list[str], call: Call, caller: str | None) -> tuple[list[str], bool]:
    channel = channel_of(caller)
    own = [name for name in names if pairing.is_caller(name, caller)]
    if not own and channel is not None:
        own = [name for name in names if pairing.is_caller(name, None)]
    agents = [name for name in names if pairing.fold(name) in pairing.AGENT_NAMES]
    if not own and caller is None and agents and len(names) - len(agents) <= 1:
        own = [name for name in names if name not in agents]
        if not own:
            return [], False
    if len(call.audio) == 2 and (own or caller is None or channel is not None):
        lead = {
            name: _lead(labels.segments[labels.segments["speaker"] == name], call.audio) for name in names
        }
        if own:
            others = [lead[name] for name in names if name not in own]
            return own, lead[own[0]] < min(others, default=0.0) - 3
        if max(lead.values()) > 3 > 0 > min(lead.values()):
            return [name for name in names if lead[name] > 0], False
    if not own and len(names) == 2 and all(_CHANNEL_NAME.fullmatch(name) for name in names):
        own = [names[channel]] if channel is not None else []
    if not own:
        raise TurnlabError(
            f"{labels.path}: which speaker is the caller? Its speakers are {', '.join(map(repr, names[:10]))}"
            f"{'' if caller is None else f', and caller is {caller!r}'}. Set caller to one of them, or "
            "name one for each call in the calls table's caller column."
        )
    return own, False


def _lead(segments: pd.DataFrame, audio: list[Track]) -> float:
    """By how many dB the first track is louder than the second during these segments."""
    longest = (segments["end"] - segments["start"]).nlargest(_SAMPLED_SEGMENTS).index
    return float(np.median(_leads(segments.loc[longest], audio)))


def _louder(table: pd.DataFrame, audio: list[Track]) -> np.ndarray:
    return np.where(_leads(table, audio) > 0, "caller", "agent")


def _leads(table: pd.DataFrame, audio: list[Track]) -> np.ndarray:
    energy = [
        [np.square(track.read(start, min(end, start + 10), 8000)).sum() + 1e-9 for track in audio]
        for start, end in zip(table["start"], table["end"], strict=True)
    ]
    return -10 * np.diff(np.log10(np.reshape(energy, (-1, 2)))).ravel()
