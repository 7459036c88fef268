"""The cache of what is slow to compute. It holds callers' audio and words, so only its owner can read it.

Every entry is stored with a checksum. One that is missing or damaged in any way is made again.
"""

import functools
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args

from turnlab._base import files

#: The cache's subfolders.
Kind = Literal[
    "answers",
    "audio",
    "benchmarks",
    "decoded",
    "demo-speech",
    "envelopes",
    "graphs",
    "heads",
    "scanned",
    "speech",
    "voices",
    "words",
]
#: Raise it when entries are stored in another way.
_LAYOUT = 2
#: An entry is the JSON list of a checksum and a value, and the value starts at this byte.
_VALUE_AT = len('["",') + 64


def entry(kind: Kind, *key: object) -> Path:
    """Where the result identified by ``key`` is cached. It may not exist yet."""
    root = files.cache_folder()
    path = root / kind / f"{files.hash_values(_LAYOUT, *key)}.json"
    with files.explaining_write_errors(path):
        if not path.parent.is_dir():
            files.private_folder(path.parent)
            _restrict.cache_clear()
        _restrict(root)
    return path


@functools.cache
def _restrict(root: Path) -> None:
    """Close the cache to other users. TURNLAB_CACHE may name a folder with other uses, which stays open."""
    content = list(root.iterdir())
    own = [path for path in content if path.name in get_args(Kind) and path.is_dir()]
    for folder in [root, *own] if own == content else own:
        files.private_folder(folder)


def read(path: Path) -> Any:
    """The value of an entry, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    value = stored[_VALUE_AT:-1]
    return json.loads(value) if stored == _with_checksum(value) else None


def write(path: Path, value: object) -> None:
    with files.atomic(path) as scratch:
        scratch.write_bytes(_with_checksum(json.dumps(value, default=str).encode()))


def _with_checksum(value: bytes) -> bytes:
    return b'["%s",%s]' % (hashlib.sha256(value).hexdigest().encode(), value)


def file(path: Path, make: Callable[[Path], Any]) -> Any:
    """See to it that ``path``, an ``entry`` with another ending, holds what ``make`` writes there.

    Returns:
        What ``make`` returned, which is cached with the file.
    """
    record = read(path.with_suffix(".json"))
    if record is None or not _is_intact(path, record["sha256"]):
        result = make(path)
        record = {"sha256": files.hash_file(path), "result": result}
        write(path.with_suffix(".json"), record)
    return record["result"]


def folder(path: Path, fill: Callable[[Path], None]) -> Path:
    """The folder beside the ``entry`` at ``path``, which ``fill`` fills. It appears only when it is whole."""
    target = path.with_suffix("")

    def is_whole() -> bool:
        hashes = read(path)
        return hashes is not None and all(_is_intact(target / name, hashes[name]) for name in hashes)

    if is_whole():
        return target
    with files.explaining_write_errors(target), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        made = files.private_folder(Path(scratch, "new"))
        fill(made)
        if not is_whole():  # Another process may have finished first.
            paths = [found for found in made.rglob("*") if found.is_file()]
            write(path, {found.relative_to(made).as_posix(): files.hash_file(found) for found in paths})
            shutil.rmtree(target, ignore_errors=True)
            made.rename(target)
    return target


def _is_intact(path: Path, sha256: str) -> bool:
    return path.is_file() and files.hash_input(path) == sha256
