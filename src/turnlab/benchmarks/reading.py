"""Reading a benchmark's files: JSON Lines, Parquet shards and audio clips, and how strictly to check them."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow
import pyarrow.parquet

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import open_audio
from turnlab.formats import read_table
from turnlab.formats.source import PathLike

Lines: TypeAlias = PathLike | pd.DataFrame


def open_lines(
    lines: Lines,
    name: str,
    required: Sequence[str],
    numeric: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> tuple[pd.DataFrame, str]:
    """A file's or a frame's rows, and what error messages call it. ``optional`` columns may have gaps."""
    if isinstance(lines, pd.DataFrame):
        table = lines
    else:
        table, name = read_table(lines, required=required, numeric=numeric), str(lines)
    checks.require_columns(table, name, [*required, *optional])
    if table.empty:
        raise TurnlabError(f"{name}: there are no rows.")
    key = required[0]
    for column in required:
        checks.require_filled(table, column, name, key)
    numbers = {column: checks.numbers(table, column, name, key) for column in numeric}
    return table.assign(**{key: table[key].astype(str)}, **numbers), name


def write_lines(path: PathLike, rows: Iterable[Mapping[Any, Any]]) -> None:
    text = "".join(json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n" for row in rows)
    with files.atomic(Path(path).expanduser()) as scratch:
        scratch.write_text(text, encoding="utf-8")


def require_inside(table: pd.DataFrame, column: str, name: str) -> None:
    """A path in an annotation file must stay inside the data set's folder."""
    outside = table[column].str.contains(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:[/\\]|$)")
    checks.refuse_rows(table, outside, name, f"{column} points outside the data set", [column])


def find_shards(path: Path, *patterns: str) -> list[Path]:
    """The file ``path``, or the files under it that match the first pattern to match any."""
    if path.is_file():
        return [path]
    for pattern in patterns:
        if found := sorted(path.rglob(pattern)):
            return found
    raise TurnlabError(f"There is no file named like {' or '.join(patterns)} at {path}.")


@contextmanager
def _opened(path: Path, needed: Sequence[str]) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            checks.require_columns(pd.DataFrame(columns=file.schema_arrow.names), str(path), needed)
            yield file
    except (OSError, pyarrow.ArrowException) as error:
        raise TurnlabError(
            f"{path} cannot be read as Parquet: {error!s:.200} Is it whole, and not a Git LFS pointer?"
        ) from error


def read_shard(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), unread: Sequence[str] = ()
) -> pd.DataFrame:
    """Columns as plain Python values, by row number. The ``unread`` ones must only be there."""
    with _opened(path, [*required, *unread]) as file:
        table = file.read([*required, *(name for name in optional if name in file.schema_arrow.names)])
    columns = dict.fromkeys(optional, [None] * len(table)) | table.to_pydict()
    return pd.DataFrame(columns, index=range(1, len(table) + 1), dtype=object)


def stream_shard(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[Any]]]:
    """One row at a time: a column of audio can be past Arrow's 2 GB limit."""
    with _opened(path, columns) as file:
        for number, batch in enumerate(file.iter_batches(1, columns=list(columns)), 1):
            yield number, [batch[column][0].as_py() for column in columns]


def columns_of(path: Path) -> list[str]:
    with _opened(path, []) as file:
        return list(file.schema_arrow.names)


def audio_columns(paths: Iterable[Path]) -> pd.DataFrame:
    """``caller_audio``, ``duration`` and ``sample_rate``, from each file's header."""
    rows = []
    for path in paths:
        with open_audio(path) as sound:
            rows.append((str(path.absolute()), sound.frames / sound.samplerate, sound.samplerate))
    return pd.DataFrame(rows, columns=["caller_audio", "duration", "sample_rate"])


#: Names of leniencies, one name, or "official" for all that the official scorer has.
Allow = str | Collection[str]


def allowed(allow: Allow, known: Collection[str]) -> set[str]:
    names = [allow] if isinstance(allow, str) else list(allow)
    for name in names:
        checks.require_choice(name, "leniency", [*known, "official"])
    return set(known if "official" in names else names)


def offer(name: str) -> str:
    return f"To let it pass as the official scorer does, give allow={name!r}."
