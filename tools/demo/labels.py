"""A timeline as rows of the corpus tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tools.demo.render import CHANNELS
from tools.demo.speech import RATE
from tools.demo.timeline import Timeline, Turn
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus

NOTES = (
    "These calls are synthetic: text-to-speech voices read scripts, and the scripts made the labels.",
    "Three voices cannot stand for real callers, so choose an agent's settings on recordings of your own.",
)

Rows = dict[str, list[dict[str, Any]]]


def rows(timeline: Timeline, audio: Path) -> Rows:
    """The rows that one call adds to each table."""
    plan = timeline.plan
    call = {"call_id": plan.call_id, "group": plan.call_id}
    # A party's clips are always a pause apart, so each is one segment.
    spoken = sorted((sound for sound in timeline.sounds if sound.spoken), key=lambda sound: sound.start)

    def turn_id(turn: Turn) -> str:
        return f"{plan.call_id}/t{turn.start:07d}{turn.speaker[0]}"

    def stretch(speaker: str, start: int, end: int, text: str) -> dict[str, Any]:
        return {"call_id": plan.call_id, "speaker": speaker, **_span(start, end), "text": text}

    return {
        "calls": [{**call, **_recording(timeline, audio)}],
        "segments": [stretch(s.channel, s.start, s.end, " ".join(s.clip.words)) for s in spoken],
        "words": [
            stretch(s.channel, s.start + s.clip.edges[at], s.start + s.clip.edges[at + 1], word)
            for s in spoken
            for at, word in enumerate(s.clip.words)
        ],
        "turns": [
            {
                "turn_id": turn_id(turn),
                **call,
                "speaker": turn.speaker,
                **_span(turn.start, turn.end),
                "task": turn.task,
                "interruptible": turn.interruptible,
                "planned_end": None if turn.planned_end is None else turn.planned_end / 1000,
            }
            for turn in timeline.turns
        ],
        "pauses": [
            {
                "pause_id": f"{plan.call_id}/p{pause.start:07d}",
                **call,
                "turn_id": turn_id(pause.turn),
                "start": pause.start / 1000,
                "duration": pause.duration / 1000,
                "label": pause.label,
                "task": pause.turn.task,
                "situation": pause.situation,
            }
            for pause in timeline.pauses
        ],
        "overlaps": [
            {
                "overlap_id": f"{plan.call_id}/o{sound.start:07d}",
                **call,
                **_span(sound.start, sound.end),
                "label": label,
                "text": " ".join(sound.clip.words),
            }
            for label, sound in timeline.overlaps
        ],
    }


def corpus_of(calls: Iterable[Rows]) -> Corpus:
    gathered: Rows = {name: [] for name in tables.COLUMNS}
    for call in calls:
        for name, added in call.items():
            gathered[name] += added
    content = {name: pd.DataFrame(found) for name, found in gathered.items() if found}
    content["turns"] = content["turns"].astype({"interruptible": "boolean"})
    return Corpus(**content, name="demo", synthetic=True, annotation_version="1", notes=NOTES)


def _span(start: int, end: int) -> dict[str, float]:
    return {"start": start / 1000, "end": end / 1000}


def _recording(timeline: Timeline, audio: Path) -> dict[str, Any]:
    plan = timeline.plan
    return {
        "duration": timeline.duration / 1000,
        "label_source": "script",
        **{
            f"{speaker}_{what}": value
            for speaker, channel in CHANNELS.items()
            for what, value in {"audio": str(audio), "channel": channel, "offset": 0.0}.items()
        },
        "sample_rate": RATE,
        "codec": "opus",
        "preprocessing": "none",
        "language": plan.voice.partition("-")[0].replace("_", "-"),
        "condition": plan.condition,
        "voice": plan.voice,
        "script": plan.script,
    }
