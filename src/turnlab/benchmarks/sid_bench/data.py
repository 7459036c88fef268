"""SID-Bench's clips as a corpus: each is a call in which the agent is taken to be talking throughout."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks import demo_audio, reading
from turnlab.benchmarks.reading import audio_columns
from turnlab.benchmarks.releases import Release, first_rows
from turnlab.benchmarks.sid_bench import formats
from turnlab.corpus.corpus import Corpus
from turnlab.formats.source import PathLike

RELEASE = Release(
    "SID-Bench",
    "kxxia/SID-bench",
    "6eb13b573ad588646ce0de513d4255e55caf858b",
    "SID-Bench's data is its authors' (arXiv:2603.24144). It declares no licence.",
)
#: Each split's annotation file, audio folder, language and the SHA-256 of the pinned annotations.
SPLITS = {
    "en": (
        "en_test_lines.jsonl",
        "en",
        "en",
        "ceb18d41d2e014e225b3d729bd3a380514cb1fec911c9747325094138a104544",
    ),
    "zh": (
        "zh_test_lines.jsonl",
        "zh",
        "zh",
        "b5faadcc6d1f2ddbc87b93765592f44056bcac6b60f8ce5ff952dee16b9f178f",
    ),
    "noise": (
        *("silence_noise_test.jsonl", "silence_or_noise", "unknown"),
        "d5a73649653e40e51cd7b96cf181df71f379378aaeaec190a9cde786aa6979cf",
    ),
}
_LABELS = {"nonbreak": "backchannel", "noise_or_silence": "noise"}
_UNGROUPED = "Clips cut from one recording are resampled as if independent, so intervals may be too narrow."
_MARGIN = 0.25


def load(
    source: PathLike,
    *,
    splits: str | Sequence[str] | None = None,
    recording: str | None = None,
    limit: int | None = None,
) -> Corpus:
    """Load the SID-Bench data as a turnlab corpus. The transcripts are not loaded.

    Args:
        source: "hub" to download a fixed release from Hugging Face, the path of your own copy, or "demo" for
            synthetic data in the benchmark's format.
        splits: One or more of "en", "zh" and "noise". By default every split that is present is loaded.
        recording: A regular expression that matches the start of a clip's file name, where that part names
            the recording that the clip was cut from. Confidence intervals then resample whole recordings.
            Without it each clip counts as independent, so the intervals may be too narrow.
        limit: Load at most this many clips of each category in each split.

    Returns:
        A corpus in which each clip is one call.

    Raises:
        TurnlabError: If the data is missing, cannot be fetched, or breaks the official schema.
    """
    wanted = [splits] if isinstance(splits, str) else list(splits or [])
    for split in wanted:
        checks.require_choice(split, "split", SPLITS)
    patterns = [f"test_wavs/{name}" for s in wanted or SPLITS for name in (SPLITS[s][0], f"{SPLITS[s][1]}/*")]
    path = RELEASE.locate(source, patterns, write_stand_in)
    folder = path / "test_wavs" if (path / "test_wavs").is_dir() else path
    found = {split: folder / SPLITS[split][0] for split in wanted or SPLITS}
    found = {split: file for split, file in found.items() if wanted or file.is_file()}
    if not found:
        names = ", ".join(file for file, *_ in SPLITS.values())
        raise TurnlabError(f"{path} is not a folder that holds any of {names}, or test_wavs/ with them.")

    every = formats.read_annotations(list(found.values()))
    every = every.assign(split=np.array(list(found))[every["file"]])
    every = every.assign(
        call_id=every["split"] + "/" + every["audio"], kind=every["split"] + every["category"]
    )
    checks.require_unique(every, "call_id", str(folder))
    clips = first_rows(every, limit, "kind").reset_index(drop=True)
    pinned = all(files.hash_input(file) == SPLITS[split][3] for split, file in found.items())
    facts = RELEASE.facts(path, pinned=pinned)
    recording = recording or (r"demo-\d+" if facts.get("synthetic") else None)
    facts["notes"] += () if recording else (_UNGROUPED,)
    calls = _calls(clips, folder, recording).assign(
        label_source="script" if facts.get("synthetic") else "human"
    )
    return Corpus(**_tables(calls), **facts, partial=len(clips) < len(every))


def _calls(clips: pd.DataFrame, folder: Path, recording: str | None) -> pd.DataFrame:
    try:
        starts = [re.match(recording, name) if recording else None for name in clips["audio"]]
    except re.error as error:
        raise TurnlabError(f"recording must be a regular expression, not {recording!r}: {error}.") from error
    calls = clips.drop(columns=["file", "kind"]).rename(columns={"audio": "clip"})
    calls = calls.assign(
        group=[start[0] if start else own for start, own in zip(starts, clips["call_id"], strict=True)],
        language=[SPLITS[split][2] for split in clips["split"]],
        annotated_duration=clips["duration"],
    )
    homes = [folder / SPLITS[split][1] for split in clips["split"]]
    if not any(home.is_dir() for home in set(homes)):
        return calls
    return calls.assign(
        **audio_columns(home / name for home, name in zip(homes, clips["audio"], strict=True))
    )


def _tables(calls: pd.DataFrame) -> dict[str, pd.DataFrame]:
    whole = calls[["call_id", "group"]].assign(start=0.0, end=calls["duration"])
    start = calls["break_time"].where(~calls["total_nonbreak"], 0.0).clip(0.0, calls["duration"])
    label = calls["category"].map(lambda category: _LABELS.get(category, "interruption"))
    return {
        "calls": calls,
        "segments": whole.drop(columns="group").assign(speaker="agent"),
        "turns": whole.assign(turn_id=calls["call_id"], speaker="agent"),
        "overlaps": whole.assign(overlap_id=calls["call_id"], start=start, label=label),
    }


def clips_of(corpus: Corpus) -> pd.DataFrame:
    """The official annotations of a corpus that ``load`` returned."""
    kept = [
        "clip",
        "total_nonbreak",
        "break_time",
        "annotated_duration",
        "category",
        "split",
        "group",
        "call_id",
    ]
    checks.require_columns(corpus.calls, "Not a corpus from sid_bench.load", kept)
    names = {"clip": "audio", "annotated_duration": "duration", "call_id": "item"}
    return corpus.calls[kept].rename(columns=names).assign(file=corpus.calls["split"])


def write_stand_in(corpus: Corpus, folder: Path) -> str:
    rows: dict[str, list[dict[str, object]]] = {"en": [], "noise": []}
    sounds = corpus.overlaps[
        corpus.overlaps["label"].isin(["interruption", "backchannel", "noise", "background"])
    ]
    murmurs: dict[str, np.ndarray] = {}
    for number, sound in enumerate(sounds.itertuples()):
        samples = demo_audio.clip(corpus, sound.call_id, sound.start - _MARGIN, sound.end + _MARGIN)
        split, text, lead = "noise", None, None
        if sound.label == "backchannel":
            split, text, murmurs[sound.call_id] = "en", "a backchannel", samples
        elif sound.label == "interruption":
            murmur = murmurs.get(sound.call_id, np.zeros(0))
            split, text = "en", "<break> an interruption"
            if len(murmur):
                text = f"a backchannel, {text}"
            samples, lead = np.concatenate([murmur, samples]), len(murmur) / demo_audio.RATE + _MARGIN
        name, length = f"{sound.call_id}_{number:03d}.wav", len(samples) / demo_audio.RATE
        (home := folder / "test_wavs" / SPLITS[split][1]).mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(demo_audio.encoded(samples))
        row = {
            "audio": name,
            "total_nonbreak": lead is None,
            "duration": length,
            "break_time": lead or length,
        }
        rows[split].append(row | {"text_with_break": text})
    for split, own in rows.items():
        reading.write_lines(folder / "test_wavs" / SPLITS[split][0], own)
    return (
        "its interruptions, backchannels, coughs and background speech as clips, with each break at the onset"
    )
