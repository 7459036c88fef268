"""Text, hashes, atomic writes, versioned manifests and the places where turnlab keeps things."""

import functools
import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnlab._base.errors import TurnlabError

if TYPE_CHECKING:  # The command's help imports this module, so libraries are imported where they are used.
    import pandas as pd


def lab_folder() -> Path:
    """The folder that holds notebooks/, params/ and data/: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "_lab" if (package / "_lab").is_dir() else package.parents[1]


def open_text(path: str | os.PathLike[str]) -> io.TextIOWrapper:
    """A user's text file, in the encoding that chardet finds for it."""
    import chardet

    data, era = Path(path).read_bytes(), chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, prefer_superset=True, max_bytes=len(data) + 1)
    return io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8", errors="replace")


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a user's file, with line feeds for line ends and no byte-order mark."""
    return open_text(path).read()


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("TURNLAB_CACHE") or platformdirs.user_cache_dir("turnlab")).resolve()


def cache_file(kind: str, *key: object) -> Path:
    """Where the result identified by ``key`` is cached. It may not exist yet."""
    path = cache_folder() / kind / f"{hash_values(*key)}.json"
    with _explaining_cache_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


def read_cached(path: Path) -> Any:
    """The cached value, or None if it is absent or damaged and must be computed again."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def hash_values(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def hash_table(table: "pd.DataFrame") -> str:
    """A hash of the cells that ignores the index and how strings are stored."""
    return hashlib.sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hash_input(path: Path) -> str:
    """``hash_file``, remembered for as long as the file is untouched."""
    stat = path.stat()
    return _hash_unchanged(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@functools.lru_cache(maxsize=4096)
def _hash_unchanged(path: Path, *_stamp: int) -> str:
    return hash_file(path)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` only if the block succeeds."""
    with _explaining_cache_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def _explaining_cache_errors(path: Path) -> Iterator[None]:
    """If ``path`` is in the cache, turn a failure to write it into a sentence on how to move the cache."""
    try:
        yield
    except OSError as error:
        cache, culprit = cache_folder(), Path(str(error.filename or path))
        if not path.is_relative_to(cache) or not (culprit.is_relative_to(cache) or culprit in cache.parents):
            raise
        raise TurnlabError(
            f"The cache in {cache} cannot be written ({error.strerror or error}), so set TURNLAB_CACHE "
            "to a folder that you can write to and that has room."
        ) from error


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=indent, default=str) + "\n", encoding="utf-8")


def read_manifest(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Read a manifest, refusing another kind of file or a version that is newer than this code."""
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise TurnlabError(f"{path} cannot be read as the manifest of a {kind}: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != kind:
        raise TurnlabError(f"{path} is not the manifest of a {kind}.")
    require_version(manifest.get("format_version"), newest, path)
    return manifest


def require_version(version: object, newest: int, path: Path) -> None:
    if version not in range(1, newest + 1):
        raise TurnlabError(
            f"{path} has format version {version!r}, and this turnlab reads up to {newest}. "
            "If a newer turnlab wrote it, upgrade."
        )


def require_empty(folder: Path, what: str) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TurnlabError(
            f"{folder} is not an empty folder, and {what} is never overwritten. Name a new one."
        )


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """A CSV for spreadsheets, in which text that looks like a formula stays text."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell

    with atomic(path) as scratch:
        table.map(as_text).rename(columns=as_text).to_csv(scratch, index=False, encoding="utf-8-sig")


def safe_name(text: str) -> str:
    """A file name for any text. Text that had to be changed gets a hash, so that names stay distinct."""
    name = re.sub(r"[^\w.=,+-]+", "-", text).strip("-.")[:80]
    return name if name and name == text else f"{name}-{hash_values(text)[:8]}".lstrip("-")


def write_parquet(path: Path, table: "pd.DataFrame") -> None:
    """Parquet takes one type a column, so a column that mixes text and numbers is stored as text."""
    import pandas as pd

    mixed = [c for c in table if pd.api.types.infer_dtype(table[c]) in ("mixed", "mixed-integer")]
    mixed = [c for c in mixed if table[c].map(pd.api.types.is_scalar).any()]
    with atomic(path) as scratch:
        table.astype(dict.fromkeys(mixed, "string")).to_parquet(scratch, index=False, compression="zstd")
