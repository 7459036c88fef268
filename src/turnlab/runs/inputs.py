"""The files that a run's parameters name, and a fingerprint of their content."""

import os
import re
import sys
import zipfile
from collections.abc import Collection, Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from turnlab._base import files, lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.privacy import texts_in

MOST_FILES = 1_000_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
#: More tables than this in a folder are label files, one for each call, and those name no other files.
_MOST_INDEX_TABLES = 20
_FILE_NAME = re.compile(r"\.\d?[A-Za-z]\w{1,7}$")
_WILDCARD = re.compile(r"[*?[]")
_REFERENCE = re.compile(r"(?P<module>.+):[^\W\d][\w.]*")


def fingerprint(parameters: Mapping[str, Any], directory: Path, ignored: Collection[Path]) -> dict[str, Any]:
    """Hashes of a run's inputs, which hold no path and do not change when a file is only touched.

    Args:
        parameters: All of the run's parameters.
        directory: Where their relative paths start from.
        ignored: Files and folders that are no input, even inside a folder that is one.

    Returns:
        ``files`` has a hash for each parameter that names files. ``all`` covers every parameter too.
    """
    contents = {}
    for name, value in parameters.items():
        if found := [_content(path, ignored) for path in named_paths(value, directory)]:
            contents[name] = found
    by_parameter = {name: files.hash_values(content) for name, content in contents.items()}
    return {"files": by_parameter, "all": files.hash_values(parameters, contents)}


def named_paths(value: object, directory: Path) -> Iterator[Path]:
    """The files and folders that a value names: by a path or a pattern, or as code (``module:name``)."""
    for text in texts_in(value):
        if whole := _named_path(text, directory):
            yield whole
        elif _WILDCARD.search(text) and (shards := lab_paths.matches(text, directory)):
            yield from (path.parent if path.name == "corpus.json" else path for path in shards)
        else:
            yield from filter(None, (_named_path(part.strip(), directory) for part in text.split(",")))


def _named_path(text: str, directory: Path) -> Path | None:
    if text == "demo":
        return files.lab_folder() / "data" / "demo"
    if not text.strip("/\\ "):
        return None
    if path := _existing(directory, text):
        return path
    if not (reference := _REFERENCE.fullmatch(text)):
        return None
    if reference["module"].endswith(".py"):
        return _existing(directory, reference["module"])
    package = reference["module"].partition(".")[0]
    spec = PathFinder.find_spec(package, [str(directory), *sys.path]) if package.isidentifier() else None
    if spec is None:
        return None
    return Path(next(iter(spec.submodule_search_locations or []), spec.origin or ""))


def _existing(directory: Path, text: str) -> Path | None:
    try:
        path = directory / Path(text).expanduser()
        return path if path.exists() else None
    except (OSError, RuntimeError):  # Text that is too long for a path, or "~" and an unknown user.
        return None


def files_under(folder: Path, ignored: Collection[Path] = ()) -> list[Path]:
    """The files in a folder and its linked folders, in order, without hidden ones and Python's caches."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if _is_content(name) and real / name not in ignored)
        found += [Path(parent, name) for name in names if _is_content(name) and real / name not in ignored]
        if len(found) > MOST_FILES:
            raise TurnlabError(f"{folder} is past the limit of {MOST_FILES:,} files. Name a part of it.")
    return sorted(path for path in found if path.is_file())


def _is_content(name: str) -> bool:
    return not name.startswith((".", "~$", "__pycache__"))


def _content(path: Path, ignored: Collection[Path]) -> list[tuple[str, str]]:
    """The name and hash of each file that a reader of ``path`` may read."""
    if path.is_dir():
        root, own = path, files_under(path, ignored)
        tables = [file for file in own if file.parent == path and file.suffix.lower() in _TABLE_SUFFIXES]
        if len(tables) > _MOST_INDEX_TABLES:
            tables = [table for table in tables if table.stem.lower() in ("calls", "pauses")]
        # Each shard of an archive finds its audio through its own calls table.
        tables += [file for file in own if file.name == "calls.parquet" and file.parent != path]
    else:
        root, own = path.parent, _with_companions(path)
        tables = [path] if path.suffix.lower() in _TABLE_SUFFIXES else []
    listed = {file for table in tables for file in _listed_files(table)}
    outside = sorted(listed - {file.resolve() for file in own})
    named = [(file.relative_to(root).as_posix(), files.hash_input(file)) for file in own]
    return named + [(file.name, files.hash_input(file)) for file in outside]


def _with_companions(path: Path) -> list[Path]:
    """A single recording is read with the label files that are named after it, and with a calls table."""
    if path.suffix == ".py":
        return [path]
    stems = {path.name.partition(".")[0].lower(), "calls"}
    beside = (other for other in path.parent.iterdir() if other.name.partition(".")[0].lower() in stems)
    return sorted(other for other in beside if other.is_file())


def _listed_files(table: Path) -> Iterator[Path]:
    """The files that a table's cells name. A saved corpus and a table of clips find their audio that way."""
    for cell in _cells(table):
        path = _existing(table.parent, cell.replace("\\", "/")) if _FILE_NAME.search(cell) else None
        if path and path.is_file():
            yield path.resolve()


def _cells(table: Path) -> set[str]:
    """Whatever may be a text cell. One too many does no harm, so the header and dialect need not be known."""
    import pandas as pd

    suffix = table.suffix.lower()
    if suffix not in (".parquet", ".xlsx"):
        try:
            text = files.read_text(table)
        except TurnlabError:
            return set()
        return {cell.strip() for cell in (*re.split(r'[,;|\t\n"]', text), *text.split('"'))}
    try:
        rows = pd.read_parquet(table) if suffix == ".parquet" else pd.read_excel(table, header=None)
    except (ValueError, KeyError, zipfile.BadZipFile):
        return set()  # If the run needs this table, it says what is wrong with it.
    return {cell for _, column in rows.items() for cell in column.tolist() if isinstance(cell, str)}
