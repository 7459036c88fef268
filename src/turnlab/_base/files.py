"""Text, hashes, atomic writes, versioned manifests and the places where turnlab keeps things."""

import functools
import hashlib
import io
import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnlab._base.errors import TurnlabError

if TYPE_CHECKING:  # The command's help imports this module, so libraries are imported where they are used.
    import pandas as pd

#: The name of whatever is still being written starts so. A killed process can leave one behind.
_SCRATCH = ".turnlab-unfinished-"


def lab_folder() -> Path:
    """The folder that holds notebooks/, params/ and data/: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "_lab" if (package / "_lab").is_dir() else package.parents[1]


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a user's file, with line feeds for line ends and no byte-order mark."""
    return text_and_encoding(path)[0]


def text_and_encoding(path: str | os.PathLike[str]) -> tuple[str, str]:
    """``read_text``, and the encoding that chardet found. No byte is ever replaced or passed over."""
    import chardet

    data, era = Path(path).read_bytes(), chardet.EncodingEra.MODERN_WEB
    uncoloured = data.replace(b"\x1b[", b" [")  # chardet takes a terminal's colour codes for binary data.
    encoding = chardet.detect(
        uncoloured, encoding_era=era, prefer_superset=True, max_bytes=len(data) + 1, no_match_encoding=None
    )["encoding"]
    if encoding is None:
        raise TurnlabError(f"{path}: it holds bytes that are not text. Export it again as UTF-8 text.")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read(), encoding.lower()
    except UnicodeError as error:
        raise TurnlabError(
            f"{path}: it is cut short or mixes encodings ({error}). Export it again as UTF-8 text."
        ) from error


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("TURNLAB_CACHE") or platformdirs.user_cache_dir("turnlab")).resolve()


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
    status = path.stat()
    return _hash_unchanged(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=4096)
def _hash_unchanged(path: Path, *_stamp: int) -> str:
    return hash_file(path)


def private_folder(folder: Path) -> Path:
    """Make a folder if need be, and close it to other users."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    restrict(folder)
    return folder


def restrict(path: Path) -> None:
    """Take away all access but the owner's."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & 0o077:
        # A mounted folder may belong to someone else. The files that are written into it are still ours.
        with suppress(OSError):
            path.chmod(mode & ~0o077)


@contextmanager
def atomic(path: Path, *, private: bool = True) -> Iterator[Path]:
    """Yield a scratch file that takes the place of ``path`` only if the block succeeds.

    Only its owner can read it, unless ``private`` is false: for a file that holds nothing of any caller.
    """
    with explaining_write_errors(path):
        path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
        scratch = path.with_name(_SCRATCH + uuid.uuid4().hex)
        try:
            scratch.touch(mode=0o600 if private else 0o666)
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def filling(folder: Path, *, last: str = "", private: bool = True) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` only if the block succeeds.

    So a write that fails or is killed leaves nothing in the way of the next try. The file ``last`` is moved
    after all others. With ``private``, the files are the owner's alone, and so is a folder that has no other.
    """
    with explaining_write_errors(folder):
        is_new = not folder.exists()
        if private and _is_empty(folder):
            private_folder(folder)
        scratch = folder / (_SCRATCH + uuid.uuid4().hex)
        try:
            scratch.mkdir(mode=0o700, parents=True)
            yield scratch
            paths = [path for path in scratch.rglob("*") if path.is_file()]
            for path in sorted(paths, key=lambda path: path == scratch / last):
                target = folder / path.relative_to(scratch)
                target.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
                if private:
                    restrict(path)
                path.replace(target)
        except TurnlabError as error:
            if str(scratch) not in str(error):
                raise
            raise TurnlabError(str(error).replace(str(scratch), str(folder))) from error
        finally:
            for leftover in folder.glob(f"{_SCRATCH}*"):
                shutil.rmtree(leftover, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    folder.rmdir()  # It goes only if it is empty.


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write ``path``, such as a full disk, into a sentence that names it."""
    try:
        yield
    except OSError as error:
        culprit = Path(str(error.filename2 or error.filename or path))
        is_scratch = culprit.name.startswith(_SCRATCH)
        in_cache = path.is_relative_to(cache := cache_folder())
        if not (is_scratch or culprit.is_relative_to(cache if in_cache else path) or culprit in path.parents):
            raise  # It is about another file, which the block reads.
        cause = os.strerror(error.errno) if error.errno else error
        if in_cache:
            raise TurnlabError(
                f"The cache in {cache} cannot be written ({cause}), so set TURNLAB_CACHE "
                "to a folder that you can write to and that has room."
            ) from error
        raise TurnlabError(
            f"{path} cannot be written ({cause}). Name a place that you can write to and that has room."
        ) from error


def write_text(path: Path, text: str, *, private: bool = True) -> None:
    with atomic(path, private=private) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, default=str) + "\n")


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
    if not _is_empty(folder):
        raise TurnlabError(
            f"{folder} is not an empty folder, and {what} is never overwritten. Name a new one."
        )


def _is_empty(folder: Path) -> bool:
    if not folder.exists():
        return True
    return folder.is_dir() and all(path.name.startswith(_SCRATCH) for path in folder.iterdir())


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
