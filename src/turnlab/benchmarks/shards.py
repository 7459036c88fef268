"""Parquet shards with nested columns and embedded audio, read without touching more than is asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.parquet

from turnlab._base import checks
from turnlab._base.errors import TurnlabError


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
