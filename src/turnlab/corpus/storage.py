"""The corpus folder: corpus.json beside one Parquet file per table."""

import os
import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.corpus import tables

MANIFEST = "corpus.json"
FORMAT = "turnlab corpus"
FORMAT_VERSION = 1
FACTS = ("name", "annotation_version", "min_hold", "synthetic", "partial", "notes", "excluded")
_PATH_COLUMNS = [f"{speaker}_audio" for speaker in tables.SPEAKERS]


def write(folder: Path, content: dict[str, pd.DataFrame], facts: dict[str, Any]) -> None:
    """Write the tables and then the manifest, so that a folder with a manifest is whole.

    Audio paths are stored relative to the folder: the two can be moved together.
    """
    paths = {name: folder / f"{name}.parquet" for name in content}
    for path in (folder / MANIFEST, *paths.values()):
        if path.exists():
            raise TurnlabError(f"{path} exists, and a corpus is never overwritten. Name a new folder.")
    calls = content["calls"].copy()
    for column in calls.columns.intersection(_PATH_COLUMNS):
        calls[column] = calls[column].map(lambda path: _stored_path(Path(path), folder), na_action="ignore")
    for name, table in {**content, "calls": calls}.items():
        files.write_parquet(paths[name], table)
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **facts,
        "label_sources": sorted(calls["label_source"].unique()),
        "rows": {name: len(table) for name, table in content.items()},
    }
    files.write_json(folder / MANIFEST, manifest)


def _stored_path(audio: Path, folder: Path) -> str:
    if audio.resolve().is_relative_to(files.cache_folder()):  # It must outlive the cache.
        (folder / "audio").mkdir(parents=True, exist_ok=True)
        audio = Path(shutil.copyfile(audio, folder / "audio" / audio.name))
    return Path(os.path.relpath(audio.resolve(), folder.resolve())).as_posix()


def read(folder: Path) -> dict[str, Any]:
    """The keyword arguments of the stored ``Corpus``."""
    manifest = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
    content = {}
    for name in tables.COLUMNS:
        path = folder / f"{name}.parquet"
        try:
            content[name] = pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise TurnlabError(f"{path} is missing or damaged: {error}") from error
    calls = content["calls"]
    for column in calls.columns.intersection(_PATH_COLUMNS):
        calls[column] = calls[column].map(lambda path: str((folder / path).resolve()), na_action="ignore")
    return {**content, **{key: manifest[key] for key in FACTS if key in manifest}}
