"""The annotation tracks and the durations in TurnBench's Parquet shards."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import soundfile

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.reading import columns_of, find_shards, read_shard, stream_shard
from turnlab.benchmarks.turnbench.cases import SPEAKERS, Conversation
from turnlab.benchmarks.turnbench.consensus import Segment
from turnlab.formats.source import PathLike, Source

TRACKS = {speaker: [f"speaker_{speaker}_annotation_{who}" for who in "abc"] for speaker in SPEAKERS}
AUDIO = [f"speaker_{speaker}_audio" for speaker in SPEAKERS]

Durations = PathLike | Mapping[str, float] | None


def shards_at(path: PathLike, split: str = "dev") -> list[Path]:
    return find_shards(Path(path).expanduser(), f"{split}-*.parquet", "*.parquet")


def read_rows(shards: Sequence[Path]) -> pd.DataFrame:
    """One row for each conversation, in the official order, without its audio."""
    parts = []
    for shard in shards:
        table = read_shard(shard, ["conversation_id", *TRACKS[1], *TRACKS[2]], ["metadata"])
        odd = [not (isinstance(name, str) and name.isdecimal()) for name in table["conversation_id"]]
        checks.refuse_rows(
            table, odd, str(shard), "conversation_id is not a string of digits", ["conversation_id"]
        )
        for column in (*TRACKS[1], *TRACKS[2]):
            bad = [not all(map(_is_segment, track or [])) for track in table[column]]
            fix = "Each needs a label, and a start_s and an end_s in seconds."
            checks.refuse_rows(
                table, bad, str(shard), f"a segment of {column} is malformed", ["conversation_id"], fix
            )
        parts.append(table.assign(shard=shard, row=table.index))
    rows = pd.concat(parts)
    if rows.empty:
        raise TurnlabError(f"{shards[0]} holds no conversation.")
    checks.require_unique(rows, "conversation_id", str(shards[0].parent))
    return rows.sort_values("conversation_id", key=lambda ids: ids.map(int), ignore_index=True)


def _is_segment(segment: Any) -> bool:
    named = isinstance(segment, Mapping) and "label" in segment
    return named and all(checks.is_number(segment.get(key)) for key in ("start_s", "end_s"))


def conversations_of(rows: pd.DataFrame) -> dict[str, Conversation]:
    def track(segments: Any) -> list[Segment]:
        return [Segment(one["start_s"], one["end_s"], one["label"]) for one in segments or []]

    return {
        row["conversation_id"]: Conversation({who: [track(row[c]) for c in TRACKS[who]] for who in SPEAKERS})
        for row in rows.to_dict("records")
    }


def durations_of(rows: pd.DataFrame, durations: Durations) -> dict[str, float]:
    """Each conversation's length: as given, else from its audio, else from a file beside the shards."""
    shards, name = list(rows["shard"].unique()), "durations"
    if durations is None and all(AUDIO[0] in columns_of(shard) for shard in shards):
        durations = {}
        for shard in shards:
            for row, (conversation, audio) in stream_shard(shard, ["conversation_id", AUDIO[0]]):
                info = audio_header(audio, f"{shard}: {AUDIO[0]} of row {row}")
                durations[conversation] = info.frames / info.samplerate
    if durations is None:
        beside = sorted(shards[0].parent.glob("durations*.json"))
        if len(beside) != 1:
            raise TurnlabError(
                f"{shards[0]} has no audio to take the conversations' lengths from. Give durations: "
                "upstream's durations-dev.json, or a mapping from id to seconds."
            )
        durations = beside[0]
    if not isinstance(durations, Mapping):
        source = Source(durations)
        with source.reading("TurnBench's durations"):
            durations, name = dict(source.json["durations"]), source.name
    for conversation in rows["conversation_id"]:
        if not checks.is_number(length := durations.get(conversation)) or length < 0:  # type: ignore[operator]
            raise TurnlabError(
                f"{name}: conversation {conversation!r} needs a length in seconds, not {length!r}."
            )
    return {conversation: float(durations[conversation]) for conversation in rows["conversation_id"]}


def audio_header(audio: Any, where: str) -> Any:
    try:
        return soundfile.info(io.BytesIO(audio["bytes"]))
    except (soundfile.SoundFileError, KeyError, TypeError) as error:
        raise TurnlabError(f"{where} is missing or damaged.") from error
