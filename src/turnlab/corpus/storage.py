"""The corpus folder: corpus.json beside one Parquet file per table."""

import os
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import files, parallel
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import listed
from turnlab.audio import recording
from turnlab.audio.reader import track_of
from turnlab.corpus import tables
from turnlab.corpus.tables import LOG_FILE

MANIFEST = "corpus.json"
FORMAT = "turnlab corpus"
#: Version 1 has no health table and no hashes of the audio. Before version 3, no call names its logs.
FORMAT_VERSION = 3
TABLES = (*tables.COLUMNS, "health")
FACTS = (
    "name",
    "annotation_version",
    "min_hold",
    "synthetic",
    "partial",
    "sample",
    "notes",
    "excluded",
    "health_checked",
    "earlier_labels",
    "prompt_rules",
)
_PATH_COLUMNS = [f"{speaker}_audio" for speaker in tables.SPEAKERS]
#: Labels may run this many seconds past their audio before it is taken for another recording.
_OVERRUN = 1.0


def write(folder: Path, content: dict[str, pd.DataFrame], facts: dict[str, Any]) -> None:
    """Write the tables and then the manifest, so that a folder with a manifest is whole.

    The paths of audio and logs are stored relative to the folder, so that all can be moved together. A file
    on another Windows drive is named by its absolute path.
    """
    paths = {name: folder / f"{name}.parquet" for name in content}
    for path in (folder / MANIFEST, *paths.values()):
        if path.exists():
            raise TurnlabError(f"{path} exists, and a corpus is never overwritten. Name a new folder.")
    with files.filling(folder, last=MANIFEST) as scratch:
        calls = content["calls"].copy()
        columns = calls.columns.intersection(_PATH_COLUMNS)
        sources = {path for column in columns for path in calls[column].dropna()}
        stored = {path: _stored_path(Path(path).resolve(), folder, scratch) for path in sources}
        for column in columns:
            calls[column] = calls[column].map(stored.get, na_action="ignore")
        if LOG_FILE in calls:
            calls[LOG_FILE] = _each_log(calls[LOG_FILE], lambda log: _relative(Path(log).resolve(), folder))
        for name, table in {**content, "calls": calls}.items():
            files.write_parquet(scratch / paths[name].name, table)
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **facts,
            "label_sources": sorted(calls["label_source"].unique()),
            "rows": {name: len(table) for name, table in content.items()},
            "audio_sha256": _hashes({name: Path(path) for path, name in stored.items()}),
        }
        files.write_json(scratch / MANIFEST, manifest)


def _stored_path(audio: Path, folder: Path, scratch: Path) -> str:
    if audio.is_relative_to(files.cache_folder()):  # It must outlive the cache.
        with files.atomic(scratch / "audio" / audio.name) as copy:
            shutil.copyfile(audio, copy)
        return f"audio/{audio.name}"
    return _relative(audio, folder)


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # On Windows no relative path leads to another drive.
        return path.as_posix()


def _each_log(cells: pd.Series, convert: Callable[[str], str]) -> pd.Series:
    """The column ``LOG_FILE`` with each of its paths converted."""
    return cells.map(lambda cell: "\n".join(map(convert, cell.splitlines())), na_action="ignore")


def _hashes(audio: dict[str, Path]) -> dict[str, str]:
    """The hash of each audio file that is there, by its stored path."""
    present = {name: audio[name].resolve() for name in sorted(audio) if audio[name].is_file()}
    hashes = parallel.ordered_map(
        files.hash_input, present.values(), title="Checking audio", unit="file", local=True
    )
    return dict(zip(present, hashes, strict=True))


def read(folder: Path, only: Collection[str] | None = None) -> dict[str, Any]:
    """The keyword arguments of the stored ``Corpus``, with all its calls or ``only`` some.

    Audio that is gone stops only what needs it. Audio that was replaced is refused here, since the labels
    would be scored against another sound.
    """
    manifest = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
    names = tables.COLUMNS if manifest["format_version"] == 1 else TABLES
    content = {name: _read_table(folder, name) for name in names}
    if only is not None:
        content = {
            name: table[table["call_id"].astype(str).isin(only)].copy() for name, table in content.items()
        }
    calls = content["calls"]
    saved = manifest.get("audio_sha256", {})
    stored = {path for column in calls.columns.intersection(_PATH_COLUMNS) for path in calls[column].dropna()}
    found = _hashes({name: (folder / name).resolve() for name in stored}) if saved else {}
    replaced = [name for name in saved if found.get(name, saved[name]) != saved[name]]
    for column in calls.columns.intersection(_PATH_COLUMNS):
        calls[column] = calls[column].map(lambda path: str((folder / path).resolve()), na_action="ignore")
    if manifest["format_version"] >= 3 and LOG_FILE in calls:
        calls[LOG_FILE] = _each_log(calls[LOG_FILE], lambda log: str((folder / log).resolve()))
    if manifest["format_version"] == 1:
        replaced = _too_short_for_labels(calls, content["segments"])
    if replaced:
        raise TurnlabError(
            f"{folder}: the audio has changed since the corpus was saved, so its labels no longer fit: "
            f"{listed(replaced)}. Put the original files back, or load the recordings again and save a new "
            "corpus."
        )
    return {**content, **{key: manifest[key] for key in FACTS if key in manifest}}


def read_calls(folder: Path) -> tuple[pd.DataFrame, dict[str, int]]:
    """The calls table as it is stored and each table's number of rows, without a look at the audio."""
    manifest = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
    return _read_table(folder, "calls"), manifest.get("rows", {})


def _read_table(folder: Path, name: str) -> pd.DataFrame:
    path = folder / f"{name}.parquet"
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise TurnlabError(f"{path} is missing or damaged: {error}") from error


def _too_short_for_labels(calls: pd.DataFrame, segments: pd.DataFrame) -> list[str]:
    """With no hashes to go by, the recordings that end before their caller's labelled speech does."""
    spoken_until = segments[segments["speaker"] == "caller"].groupby("call_id")["end"].max()
    short = []
    for call in calls.to_dict("records"):
        tracks = [track for who in tables.SPEAKERS if (track := track_of(call, who))]
        try:
            ends = [track.offset + recording.measure(track.path).seconds for track in tracks]
        except TurnlabError:  # Whatever needs this audio will name the fault.
            continue
        if ends and spoken_until.get(call["call_id"], 0.0) > max(ends) + _OVERRUN:
            short.append(str(tracks[0].path))
    return short
