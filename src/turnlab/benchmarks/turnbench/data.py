"""TurnBench's shards as a corpus: two calls for each conversation, each speaker in turn the caller."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet

from turnlab._base import checks, files
from turnlab.benchmarks import demo_audio
from turnlab.benchmarks.reading import audio_columns, columns_of, stream_shard
from turnlab.benchmarks.releases import Release, cached_folder, first_rows
from turnlab.benchmarks.turnbench import annotations, cases, consensus
from turnlab.benchmarks.turnbench.annotations import AUDIO, TRACKS
from turnlab.benchmarks.turnbench.cases import EXCLUDED, NEGATIVE, POSITIVE, SPEAKERS, Conversation
from turnlab.benchmarks.turnbench.consensus import Cover
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.formats.source import PathLike

_TERMS = (
    "TurnBench's data is Mundo AI's, under its Dataset Public License v1.0: attribution, non-commercial use."
)
RELEASES = {
    "dev": Release(
        "TurnBench", "mundo-ai/turn-benchmark-dev", "8fa18a24be51528a45397b35cbcaecd84202062b", _TERMS
    ),
    "test": Release(
        "TurnBench", "mundo-ai/turn-benchmark-test", "0c12a77a0134449757e4fd4144913bfcff0c376d", _TERMS
    ),
}
#: The official row behind a pause or an overlap, whose own times are kept inside the call.
_GOLD = ["gold", "gold_start", "gold_end", "sound"]
_STAND_IN_CALLS = {"dev": slice(0, 20), "test": slice(20, 26)}


def load(
    source: PathLike, *, split: str = "dev", durations: annotations.Durations = None, limit: int | None = None
) -> Corpus:
    """Load the TurnBench data as a turnlab corpus.

    To download it, first accept its terms on Hugging Face and run ``hf auth login``.

    Args:
        source: "hub" to download a fixed release from Hugging Face, the path of your own copy, or "demo" for
            synthetic data in the benchmark's format.
        split: "dev", on which thresholds are chosen, or "test".
        durations: The length of each conversation in seconds, as a mapping or as the benchmark's durations
            file. It is needed only for data files without audio, which are enough to score saved predictions.
        limit: Load at most this many conversations.

    Returns:
        A corpus with two calls for each conversation, one with each speaker as the caller. Its ``pauses``
        come from the end-of-turn labels, and its ``overlaps`` from the interruption labels.

    Raises:
        TurnlabError: If the data is missing, cannot be fetched, or breaks the official schema.
    """
    checks.require_choice(split, "split", RELEASES)
    release = RELEASES[split]
    path = release.locate(source, ["*.parquet"], functools.partial(write_stand_in, split))
    every = annotations.read_rows(annotations.shards_at(path, split))
    rows, facts = first_rows(every, limit), release.facts(path, pinned=source == "hub")
    calls = _calls(rows, durations).assign(
        split=split, language="en", label_source="script" if facts.get("synthetic") else "human"
    )
    conversations = annotations.conversations_of(rows)
    found: dict[str, list[dict[str, Any]]] = {
        name: [] for name in ("segments", "turns", "pauses", "overlaps")
    }
    for call in calls.itertuples():
        for name, row in _Side(conversations[call.group], call).rows():
            found[name].append({"call_id": call.call_id, "group": call.group, **row})
    content = {name: pd.DataFrame(own) if own else tables.empty_table(name) for name, own in found.items()}
    return Corpus(calls=calls, **content, **facts, partial=len(rows) < len(every))


def _unpack(shard: Path) -> Path:
    def build(folder: Path) -> None:
        for speaker, column in zip(SPEAKERS, AUDIO, strict=True):
            for row, (audio,) in stream_shard(shard, [column]):
                annotations.audio_header(audio, f"{shard}: {column} of row {row}")
                (folder / f"{row}-{speaker}.flac").write_bytes(audio["bytes"])

    return cached_folder(build, "TurnBench audio", files.hash_input(shard))


def _calls(rows: pd.DataFrame, durations: annotations.Durations) -> pd.DataFrame:
    sides = rows.merge(pd.DataFrame({"party": SPEAKERS}), how="cross")
    kinds = [(metadata or {}).get("conversation_type") or "unknown" for metadata in sides["metadata"]]
    group = sides["conversation_id"].astype(str)
    calls = pd.DataFrame({"call_id": group + "/" + sides["party"].astype(str), "group": group})
    calls = calls.assign(party=sides["party"], conversation_type=kinds)
    if not all(set(AUDIO) <= set(columns_of(shard)) for shard in rows["shard"].unique()):
        return calls.assign(duration=group.map(annotations.durations_of(rows, durations)))
    folders = {shard: _unpack(shard) for shard in rows["shard"].unique()}
    audio = audio_columns(
        folders[side.shard] / f"{side.row}-{side.party}.flac" for side in sides.itertuples()
    )
    first = audio["duration"].to_numpy()[::2].repeat(2)
    return calls.join(audio).assign(
        duration=first, agent_audio=audio["caller_audio"].to_numpy()[calls.index ^ 1]
    )


class _Side:
    """The rows of the lab's tables for one speaker of a conversation."""

    def __init__(self, conversation: Conversation, call: Any) -> None:
        self.conversation, self.call = conversation, call
        self.parties = {"caller": call.party, "agent": 3 - call.party}
        self.gold = list(conversation.rows())
        self.floor = {who: Cover(conversation.turns[party].events) for who, party in self.parties.items()}

    def _span(self, start: float, end: float) -> dict[str, float]:
        start, end = (min(max(time, 0.0), self.call.duration) for time in (start, end))
        return {"start": start, "end": max(start, end)}

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        ends = {}
        for who, party in self.parties.items():
            roles = [(event, "floor") for event in self.conversation.turns[party].events]
            heard = self.conversation.labels[party].events
            roles += [(event, "backchannel") for event in heard if event.label == consensus.BACKCHANNEL]
            for event, role in sorted(roles):
                yield "segments", {"speaker": who, **self._span(event.start, event.end), "role": role}
            own = [row for row in self.gold if row[:2] == (party, "eot")]
            # A speaker whose every turn is disputed still has one, to which those disputes belong.
            ends[who] = sorted(row[4] for row in own if row[2] == POSITIVE) or [row[4] for row in own[-1:]]
            for number, (before, end) in enumerate(zip([-1.0, *ends[who]], ends[who], strict=False)):
                span = self._span(min(self.floor[who].next_start(before), end), end)
                yield "turns", {"turn_id": f"{self.call.call_id}/{who}{number}", "speaker": who, **span}

        for number, (party, task, gold, start, end, sound) in enumerate(self.gold):
            if party == self.call.party:
                name = f"{self.call.call_id}/{task}{number}"
                official = dict(zip(_GOLD, (gold, start, end, sound), strict=True))
                if task == "eot":
                    yield (
                        "pauses",
                        {"pause_id": name, **self._pause(gold, start, end, ends["caller"]), **official},
                    )
                else:
                    yield (
                        "overlaps",
                        {"overlap_id": name, **self._overlap(gold, start, end, sound), **official},
                    )

    def _pause(self, gold: str, start: float, end: float, turn_ends: list[float]) -> dict[str, Any]:
        if gold == POSITIVE:
            resumed = min(floor.next_start(start) for floor in self.floor.values())
            span, label = (
                self._span(start, start if self.floor["agent"].overlaps(start, start) else resumed),
                "end",
            )
        elif gold == NEGATIVE:
            span, label = (
                self._span(start, end),
                "hold" if end - start >= tables.MIN_HOLD - 1e-9 else "ambiguous",
            )
        else:
            span, label = self._span(end, end), "ambiguous"
        turn = min(int(np.searchsorted(turn_ends, start)), len(turn_ends) - 1)
        length = round(span["end"] - span["start"], 6)
        return {
            "turn_id": f"{self.call.call_id}/caller{turn}",
            "start": span["start"],
            "duration": length,
            "label": label,
        }

    def _overlap(self, gold: str, start: float, end: float, sound: str) -> dict[str, Any]:
        if gold == POSITIVE:
            events = self.conversation.labels[self.call.party].events
            end = max(
                event.end for event in events if (event.start, event.label) == (start, consensus.INTERRUPTION)
            )
        alone = gold == NEGATIVE and not self.floor["agent"].overlaps(start, end)
        return {**self._span(start, end), "label": "ambiguous" if alone or gold == EXCLUDED else sound}


def durations_of(corpus: Corpus) -> dict[str, float]:
    """The length of each conversation of a corpus that ``load`` returned."""
    name = "Not a corpus from turnbench.load"
    checks.require_columns(corpus.calls, name, ["party", "split"])
    lone = ~corpus.calls["group"].duplicated(keep=False)
    checks.refuse_rows(corpus.calls, lone, name, "one speaker of a conversation is missing", ["call_id"])
    return dict(zip(corpus.calls["group"], corpus.calls["duration"], strict=True))


def gold_of(corpus: Corpus) -> pd.DataFrame:
    """The official gold sets of a corpus that ``load`` returned."""
    durations_of(corpus)
    parts = [
        table.reindex(columns=["group", "party", *_GOLD]).assign(task=task)
        for task, table in zip(cases.TASKS, (corpus.pauses, corpus.overlaps), strict=True)
    ]
    names = {"group": "conversation_id", "party": "speaker", "gold_start": "start", "gold_end": "end"}
    return pd.concat(parts, ignore_index=True).rename(columns=names)[cases.COLUMNS]


def write_stand_in(split: str, corpus: Corpus, folder: Path) -> str:
    overlaps = corpus.overlaps
    chosen = overlaps.loc[overlaps["label"] == "interruption", "call_id"].unique()[_STAND_IN_CALLS[split]]
    rows = []
    for number, call in enumerate(corpus.calls.itertuples(), 1):
        if call.call_id in chosen:
            row: dict[str, Any] = {
                "conversation_id": str(number),
                "metadata": {"conversation_type": "Task-Oriented/Transactional"},
            }
            for speaker, who in zip(SPEAKERS, tables.SPEAKERS, strict=True):
                samples = demo_audio.clip(corpus, call.call_id, 0.0, call.duration, who)
                row[AUDIO[speaker - 1]] = {"bytes": demo_audio.encoded(samples, "FLAC"), "path": None}
                track = _scripted_track(corpus, call.call_id, who)
                row |= dict.fromkeys(TRACKS[speaker], track if split == "dev" else [])
            rows.append(row)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / f"{split}-00000-of-00001.parquet")
    return f"{len(rows)} calls that have an interruption, with the script's labels as all three tracks"


def _scripted_track(corpus: Corpus, call_id: str, who: str) -> list[dict[str, Any]]:
    sounds = corpus.overlaps[(corpus.overlaps["call_id"] == call_id) & (who == "caller")]
    cuts_in = sounds.loc[sounds["label"] == "interruption", "start"]
    turns, segments = (
        t[(t["call_id"] == call_id) & (t["speaker"] == who)] for t in (corpus.turns, corpus.segments)
    )
    floor, track = Cover(turns[["start", "end"]].to_numpy().tolist()), []
    for segment in segments.itertuples():
        label = "Normal Turn" if floor.overlaps(segment.start, segment.end) else "Continuer Backchannel"
        if np.isclose(cuts_in, segment.start, atol=0.01).any():
            label = "Floor-taking Competitive Interruption"
        track.append((segment.start, segment.end, label))
    names = {"noise": "Non-Speech Noise", "background": "Non-Speech Noise", "echo": "Channel Bleed"}
    track += [(one.start, one.end, names[one.label]) for one in sounds.itertuples() if one.label in names]
    return [
        {"start_s": round(a, 3), "end_s": round(b, 3), "label": label, "text": ""}
        for a, b, label in sorted(track)
    ]
