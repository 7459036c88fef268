"""Prediction and annotation files that hold one JSON object a line."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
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
