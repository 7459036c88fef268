"""Reader for Harper Valley Bank: telephone audio, a file per party, with timed transcripts."""

import json
import re
import statistics
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import open_audio
from turnlab.core.guarantee import NOT_NAMED, UNCLEAR_CALLER
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health.check import with_health
from turnlab.corpus.labelling import label_calls

CREDIT = (
    "Gridspace-Stanford Harper Valley dataset; Wu, Nafziger, Scodary and Maas, HarperValleyBank "
    "(arXiv:2010.13929), CC BY 4.0. The calls are role-played. Pauses are the gaps between transcript "
    "segments; word times are machine-made."
)
_SPAN = ["call_id", "speaker", "start", "end", "text"]


def transcripts(folder: Path) -> list[Path]:
    """The transcripts, if ``folder`` is the corpus or its data/ folder."""
    roots = [root for root in (folder, folder / "data") if (root / "audio" / "caller").is_dir()]
    return sorted(path for root in roots for path in root.glob("transcript/*.json"))


def list_calls(folder: Path, **_options: object) -> pd.DataFrame:
    """The ``call_id`` and ``group`` of each call."""
    names = [path.stem for path in transcripts(folder)]
    return pd.DataFrame({"call_id": names, "group": names})


def read(
    folder: Path,
    *,
    caller: str | None,
    limit: int | None,
    min_hold: float,
    only: Collection[str] | None = None,
) -> Corpus:
    """``caller="agent"`` lets the bank's agent play the caller."""
    caller = caller or "caller"
    checks.require_choice(caller, "caller", tables.SPEAKERS)
    speakers = {role: "caller" if role == caller else "agent" for role in tables.SPEAKERS}
    paths = transcripts(folder)
    if not paths:
        raise TurnlabError(f"{folder} holds no Harper Valley calls (data/transcript/ beside data/audio/).")
    calls, segments, words = [], [], []
    for path in [path for path in paths if only is None or path.stem in only][:limit]:
        try:
            entries = [entry for entry in json.loads(path.read_bytes()) if _is_speech(entry)]
            calls.append(_call(path, entries, speakers))
            for entry in entries:
                who, start = (path.stem, speakers[entry["speaker_role"]]), entry["offset_ms"]
                segments.append((*who, *_seconds(start, entry["duration_ms"]), entry["human_transcript"]))
                timed = entry["transcript"].split(), entry["word_offsets_ms"], entry["word_durations_ms"]
                words += [
                    (*who, *_seconds(start + at, ms), word) for word, at, ms in zip(*timed, strict=True)
                ]
        except (KeyError, TypeError, ValueError) as error:
            raise TurnlabError(f"{path} is not a Harper Valley transcript: {error!r}.") from error
    call_table = pd.DataFrame(calls).assign(label_source="rule", language="en", condition="telephone")
    call_table[UNCLEAR_CALLER] = NOT_NAMED
    corpus = Corpus(
        calls=call_table,
        words=pd.DataFrame(words, columns=_SPAN),
        **label_calls(call_table, pd.DataFrame(segments, columns=_SPAN), agent="human", min_hold=min_hold),
        name="Harper Valley",
        min_hold=min_hold,
        partial=len(calls) < len(paths),
        notes=(CREDIT,),
    )
    return with_health(corpus)


def _seconds(start_ms: int, duration_ms: int) -> tuple[float, float]:
    return start_ms / 1000, (start_ms + duration_ms) / 1000


def _is_speech(entry: dict[str, Any]) -> bool:
    return bool(re.sub(r"\[(noise|laughter|cough|music)\]", "", entry["human_transcript"]).strip())


def _call(path: Path, entries: list[dict[str, Any]], speakers: dict[str, str]) -> dict[str, Any]:
    ends = [(entry["offset_ms"] + entry["duration_ms"]) / 1000 for entry in entries]
    call: dict[str, Any] = {"call_id": path.stem, "group": path.stem, "duration": max(ends, default=0.0)}
    for role, speaker in speakers.items():
        audio = path.parents[1] / "audio" / role / f"{path.stem}.wav"
        if not audio.exists():
            continue
        # offset_ms is on the call's clock and start_ms on the file's: a party's file may begin late.
        lags = [entry["offset_ms"] - entry["start_ms"] for entry in entries if entry["speaker_role"] == role]
        offset = statistics.median(lags or [0]) / 1000
        with open_audio(audio) as sound:
            call["duration"] = max(call["duration"], offset + sound.frames / sound.samplerate)
            call |= {"sample_rate": sound.samplerate, "codec": sound.subtype.lower()}
        call |= {
            f"{speaker}_audio": str(audio.resolve()),
            f"{speaker}_channel": 0,
            f"{speaker}_offset": offset,
        }
    return call
