"""The FastTurn test set as a corpus: one call for each clip."""

import tarfile
from pathlib import Path

import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks import demo_audio, reading
from turnlab.benchmarks.fastturn import formats
from turnlab.benchmarks.reading import audio_columns
from turnlab.benchmarks.releases import Release, cached_folder, first_rows
from turnlab.corpus.corpus import Corpus
from turnlab.formats.source import PathLike

RELEASE = Release(
    "FastTurn",
    "ASLP-lab/FastTurn-Testset",
    "4194458681149e2947cdb062ad61292cf9705a59",
    "FastTurn's data is ASLP@NPU's. Its card says Apache-2.0, but its source is CC BY-NC 4.0.",
)
ARCHIVE, INDEX = "fasttrun-testset.tar.gz", "data.jsonl"  # The release has this spelling.
_INDEX_SHA256 = "3e0825586eb7ed36c262e3bb6feb3c9eb2d93b350fb874aad8e1e91c3723ded2"
#: The clips have no timeline. All are given the same silence, so that it gives no label away.
ASSUMED_SILENCE = 5.0
_NOTES = (
    "FastTurn has no official scorer, and these figures follow the convention of published reruns.",
    "No clip names its speaker, so clips are resampled as if independent and intervals may be too narrow.",
    f"The clips have no timeline: each pause is assumed to last {ASSUMED_SILENCE:g} s.",
)
_STAND_IN_CALLS = 24


def load(source: PathLike, *, transcripts: bool = False, limit: int | None = None) -> Corpus:
    """Load the FastTurn test set as a turnlab corpus.

    Args:
        source: "hub" to download a fixed release from Hugging Face, the path of its archive or unpacked
            folder, or "demo" for synthetic data in the benchmark's format.
        transcripts: Whether detectors get the transcripts. Tags in angle brackets are removed, but the text
            can still reveal the label, so results with transcripts are reported separately.
        limit: Load at most this many clips of each state.

    Returns:
        A corpus in which each clip is one call. The ``state`` column of its ``calls`` has the label.

    Raises:
        TurnlabError: If the data is missing, cannot be fetched, or breaks the official schema.
    """
    path = RELEASE.locate(source, [ARCHIVE], write_stand_in)
    index = _find_index(path)
    every = formats.read_annotations(index)
    clips = first_rows(every, limit, "state").reset_index(drop=True)
    facts = RELEASE.facts(path, pinned=files.hash_input(index) == _INDEX_SHA256, notes=_NOTES)
    calls = audio_columns(index.parent / name for name in clips["wav"])
    calls = calls.assign(
        call_id=clips["key"], group=clips["key"], language=clips["lang"], state=clips["state"]
    )
    calls = calls.assign(label_source="script" if facts.get("synthetic") else "human")

    whole = calls[["call_id", "group"]].assign(speaker="caller", start=0.0, end=calls["duration"])
    ids = calls[["call_id", "group"]].assign(pause_id=calls["call_id"], turn_id=calls["call_id"])
    pause = clips["state"].map({"complete": "end", "incomplete": "hold"})
    overlap = clips["state"].map({"backchannel": "backchannel", "wait": "interruption"})
    text = (
        clips["txt"]
        .fillna("")
        .astype(str)
        .str.replace(r"<[^<>]*>?|>", " ", regex=True)
        .str.split()
        .str.join(" ")
    )
    content = {
        "segments": whole.drop(columns="group"),
        "turns": whole.assign(turn_id=calls["call_id"])[pause.notna()],
        "pauses": ids.assign(start=calls["duration"], duration=ASSUMED_SILENCE, label=pause)[pause.notna()],
        "overlaps": whole.drop(columns="speaker").assign(overlap_id=calls["call_id"], label=overlap)[
            overlap.notna()
        ],
        "words": whole.drop(columns="group").assign(text=text)[(text != "") & transcripts],
    }
    return Corpus(calls=calls, **content, **facts, partial=len(clips) < len(every))


def _find_index(path: Path) -> Path:
    if path.suffix == ".jsonl":
        return path
    for index in (path / INDEX, *sorted(path.glob(f"*/{INDEX}"))):
        if index.is_file():
            return index
    archive = path if path.is_file() else path / ARCHIVE
    if not archive.is_file():
        raise TurnlabError(f"{path} holds neither {INDEX} nor {ARCHIVE}.")

    def build(folder: Path) -> None:
        try:
            with tarfile.open(archive, "r|*") as packed:
                packed.extractall(folder, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise TurnlabError(f"{archive} cannot be unpacked: {error}. Is it whole?") from error
        if not any(folder.glob(f"*/{INDEX}")):
            raise TurnlabError(f"{archive} has no folder with a {INDEX}.")

    return _find_index(cached_folder(build, "FastTurn archive", files.hash_input(archive)))


def clips_of(corpus: Corpus) -> pd.DataFrame:
    """The labels of a corpus that ``load`` returned."""
    checks.require_columns(corpus.calls, "Not a corpus from fastturn.load", ["state"])
    return corpus.calls[["call_id", "group", "state", "duration"]].rename(columns={"call_id": "key"})


def write_stand_in(corpus: Corpus, folder: Path) -> str:
    cuts = []
    for turn, pauses in demo_audio.caller_turns(corpus, _STAND_IN_CALLS):
        cuts.append((turn.call_id, turn.start, pauses[-1].start, "complete"))
        cuts += [(turn.call_id, turn.start, hold.start, "incomplete") for hold in pauses[:-1][:1]]
    states = {"backchannel": "backchannel", "interruption": "wait"}
    for sound in corpus.overlaps.itertuples():
        if sound.label in states and sound.call_id in set(corpus.calls["call_id"][:_STAND_IN_CALLS]):
            cuts.append((sound.call_id, sound.start, sound.end, states[sound.label]))
    (folder / "wavs").mkdir()
    rows, said = [], corpus.words[corpus.words["speaker"] == "caller"]
    for number, (call_id, start, end, state) in enumerate(sorted(cuts)):
        key = f"{call_id}_{number:03d}"
        (folder / "wavs" / f"{key}.wav").write_bytes(
            demo_audio.encoded(demo_audio.clip(corpus, call_id, start - 0.1, end + 0.1))
        )
        words = said[(said["call_id"] == call_id) & said["end"].between(start, end + 0.01)]["text"]
        text = " ".join(words)
        if state != "wait":
            text += f"<{state}>"
        rows.append({"key": key, "wav": f"wavs/{key}.wav", "txt": text, "state": state, "lang": "en"})
    reading.write_lines(folder / INDEX, rows)
    return f"English clips from its first {_STAND_IN_CALLS} calls, with interruptions in the place of wait"
