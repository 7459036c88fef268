"""eot-bench's Parquet shards as a corpus: one call for each of the user's turns."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import soundfile
from scipy.io import wavfile

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks import demo_audio
from turnlab.benchmarks.eot_bench import spans
from turnlab.benchmarks.reading import audio_columns, find_shards, read_shard, stream_shard
from turnlab.benchmarks.releases import Release, cached_folder, first_rows
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.formats.source import PathLike

RELEASE = Release(
    "eot-bench",
    "livekit/eot-bench-data",
    "ca9d98a9686b920a2d8c9eb984224ba9be74e4dd",
    "eot-bench's data is LiveKit's, reported to be under CC-BY-4.0.",
)
LANGUAGES = ("ar", "de", "en", "es", "fr", "hi", "id", "it", "ja", "ko", "nl", "pt", "tr", "zh")
_ENGLISH_SHA256 = "e475d435c8e693912243e8a810bf7e34a59e01e208551ce5b362c9c778b0fdc4"
_STAND_IN_CALLS, _STAND_IN_SILENCE = 48, 1.5


def load(
    source: PathLike, *, languages: str | Sequence[str] | None = None, limit: int | None = None
) -> Corpus:
    """Load the eot-bench data as a turnlab corpus.

    The benchmark scores a hold, which is a pause within a turn, only if it lasts from 0.2 to 5 s. Other holds
    get the ``label`` "ambiguous", so that turnlab leaves them out too. The column ``span_label`` keeps the
    benchmark's own label.

    Args:
        source: "hub" to download a fixed release from Hugging Face, the path of your own copy, or "demo" for
            synthetic data in the benchmark's format.
        languages: One language code, such as "en", or several. By default every language is loaded.
        limit: Load at most this many turns of each language.

    Returns:
        A corpus in which each user turn is one call, and each silence of that turn is one pause.

    Raises:
        TurnlabError: If the data is missing, cannot be fetched, or breaks the official schema.
    """
    wanted = [languages] if isinstance(languages, str) else list(languages or [])
    for language in wanted if source == "hub" else []:
        checks.require_choice(language, "language", LANGUAGES)
    path = RELEASE.locate(source, [f"data/{code}/*.parquet" for code in wanted or LANGUAGES], write_stand_in)
    shards = find_shards(path, "data/*/*.parquet", "*.parquet")
    shards = [shard for shard in shards if shard.parent.name != "all"] or shards
    shards = [s for s in shards if not wanted or s.parent.name in wanted or s.parent.name not in LANGUAGES]
    every = pd.concat([_turns(shard) for shard in shards] or [pd.DataFrame(columns=["id", "language"])])
    for language in wanted:
        checks.require_choice(language, f"language in {path}:", [*every["language"].unique()] or ["none"])
    every = every[every["language"].isin(wanted)] if wanted else every
    checks.require_unique(every, "id", str(path))
    turns = first_rows(every, limit, "language").reset_index(drop=True)
    pinned = source == "hub" or [files.hash_input(shard) for shard in shards] == [_ENGLISH_SHA256]
    facts = RELEASE.facts(path, pinned=pinned)
    calls = _calls(turns, "script" if facts.get("synthetic") else "human")
    return Corpus(**_tables(turns, calls), **facts, partial=len(turns) < len(every))


def _turns(shard: Path) -> pd.DataFrame:
    name = str(shard)
    table = read_shard(shard, ["id", "language", "silence_spans"], ["words", "messages", "cohort"], ["audio"])
    table["language"] = table["language"].fillna("").astype(str).str.strip().str.lower()
    checks.refuse_rows(table, table["language"] == "", name, "language is empty", ["id", "language"])
    bad = [not all(map(_is_span, silences or [])) for silences in table["silence_spans"]]
    fix = "Each needs a start and an end in seconds, in that order, and a label of hold, eot or none."
    checks.refuse_rows(table, bad, name, "a silence is malformed", ["id", "silence_spans"], fix)
    return table.assign(shard=shard, row=table.index)


def _is_span(span: Any) -> bool:
    timed = isinstance(span, Mapping) and all(checks.is_number(span.get(key)) for key in ("start", "end"))
    return timed and 0 <= span["start"] <= span["end"] and span.get("label") in (None, *spans.LABELS)


def _unpack(shard: Path) -> Path:
    """A folder with one mono file for each row's audio."""

    def build(folder: Path) -> None:
        for row, (audio,) in stream_shard(shard, ["audio"]):
            try:
                if audio.get("bytes"):
                    samples, rate = soundfile.read(
                        io.BytesIO(audio["bytes"]), dtype="float32", always_2d=True
                    )
                    mono = samples.mean(axis=1)
                else:
                    mono, rate = np.asarray(audio["array"], dtype=np.float32), audio["sampling_rate"]
            except (soundfile.SoundFileError, KeyError, AttributeError) as error:
                raise TurnlabError(f"{shard}: the audio of row {row} is missing or damaged.") from error
            # soundfile would put the time of writing in a float file's header, and so change its hash.
            wavfile.write(folder / f"{row}.wav", int(rate), mono)

    return cached_folder(build, "eot-bench audio", files.hash_input(shard))


def _calls(turns: pd.DataFrame, label_source: str) -> pd.DataFrame:
    folders = {shard: _unpack(shard) for shard in turns["shard"].unique()}
    calls = audio_columns(folders[turn.shard] / f"{turn.row}.wav" for turn in turns.itertuples())
    calls = calls.assign(
        call_id=turns["id"].astype(str), language=turns["language"], label_source=label_source
    )
    calls = calls.assign(group=spans.conversation(calls["call_id"]))
    return calls.assign(cohort=turns["cohort"]) if turns["cohort"].notna().any() else calls


def _tables(turns: pd.DataFrame, calls: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = turns.to_dict("records")
    found = spans.silences(rows)
    hold = spans.counted(found["label"] == "hold", found["duration"], (spans.MIN_HOLD, spans.MAX_HOLD))
    pauses = found.drop(columns=["id", "language"]).assign(
        pause_id=found["id"] + "/" + found["span_index"].astype(str),
        call_id=found["id"],
        group=spans.conversation(found["id"]),
        turn_id=found["id"],
        span_label=found["label"],
        label=np.select([hold, found["label"] == "eot"], ["hold", "end"], "ambiguous"),
    )
    segments, words = [], []
    for turn, length in zip(rows, calls["duration"], strict=True):
        # The dialogue before the turn has no times: it is kept at the clip's first instant.
        for message in turn["messages"] or []:
            speaker = "caller" if message["role"] == "user" else "agent"
            segments.append((turn["id"], speaker, 0.0, 0.0, message["content"], "history"))
        silences = sorted((span["start"], span["end"]) for span in turn["silence_spans"] or [])
        edges = [0.0, *(min(time, length) for silence in silences for time in silence), length]
        spoken = zip(edges[::2], edges[1::2], strict=True)
        segments += [(turn["id"], "caller", a, b, None, "floor") for a, b in spoken if b > a + spans.SLACK]
        timed = ((word["start"], word["end"], (word["word"] or "").strip()) for word in turn["words"] or [])
        words += [(turn["id"], "caller", *word) for word in timed if word[2]]
    last = calls["call_id"].map(found[found["label"] == "eot"].groupby("id")["start"].max())
    floor = calls[["call_id", "group"]].assign(turn_id=calls["call_id"], speaker="caller", start=0.0)
    return {
        "calls": calls,
        "pauses": pauses[[*tables.COLUMNS["pauses"], "end", "span_index", "span_label"]],
        "turns": floor.assign(end=last.fillna(calls["duration"])),
        "segments": pd.DataFrame(segments, columns=[*tables.COLUMNS["segments"], "text", "role"]),
        "words": pd.DataFrame(words, columns=tables.COLUMNS["words"]),
    }


def silences_of(corpus: Corpus) -> pd.DataFrame:
    """The official spans of a corpus that ``load`` returned."""
    checks.require_columns(corpus.pauses, "Not a corpus from eot_bench.load", ["span_index", "span_label"])
    pauses = corpus.pauses.assign(id=corpus.pauses["call_id"], label=corpus.pauses["span_label"])
    return pauses[[*spans.SPAN_COLUMNS, *pauses.columns.intersection(["cohort"])]]


def write_stand_in(corpus: Corpus, folder: Path) -> str:
    rows = []
    for number, (turn, pauses) in enumerate(demo_audio.caller_turns(corpus, _STAND_IN_CALLS)):
        start = math.floor(max(turn.start - 0.1, 0) * 1000) / 1000
        silences = [(pause.start - start, pause.duration) for pause in pauses[:-1]]
        silences.append((pauses[-1].start - start, _STAND_IN_SILENCE))
        said = corpus.words[corpus.words["call_id"] == turn.call_id]
        own = said[(said["speaker"] == "caller") & said["start"].between(turn.start, turn.end)]
        prompt = " ".join(said[(said["speaker"] == "agent") & (said["end"] <= turn.start)]["text"].tail(12))
        # As in the benchmark, the reply never comes: the end is followed by the caller's own line noise.
        audio = demo_audio.unanswered(corpus, turn.call_id, start, pauses[-1], _STAND_IN_SILENCE)
        rows.append(
            {
                "id": f"en__{turn.call_id}__user_turn_{number:03d}",
                "language": "en",
                "audio": {"bytes": demo_audio.encoded(audio), "path": None},
                "silence_spans": [{"start": round(a, 3), "end": round(a + b, 3)} for a, b in silences],
                "words": [
                    {"word": word.text, "start": word.start - start, "end": word.end - start}
                    for word in own.itertuples()
                ],
                "messages": [{"role": "assistant", "content": prompt}],
            }
        )
    (folder / "data" / "en").mkdir(parents=True)
    shard = folder / "data" / "en" / "validation-00000-of-00001.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), shard)
    return f"the caller's turns of its first {_STAND_IN_CALLS} calls"
