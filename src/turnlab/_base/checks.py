"""Checks on tables and options, with errors that name the rows."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.value_checks import did_you_mean, is_number, require_choice, require_count, require_share  # noqa: F401

SHOWN_ROWS = 5


def require_columns(table: pd.DataFrame, name: str, columns: Iterable[str]) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TurnlabError(f"{name} must be a pandas DataFrame, not {type(table).__name__}.")
    missing = [column for column in columns if column not in table.columns]
    if missing:
        found = ", ".join(map(str, table.columns)) or "none"
        raise TurnlabError(f"{name}: missing column {', '.join(missing)}. Its columns are: {found}.")


def refuse_rows(
    table: pd.DataFrame, bad: Any, name: str, problem: str, show: Sequence[str], fix: str = ""
) -> None:
    """Raise if any row is ``bad``, naming the first few by their index and the ``show`` columns."""
    positions = np.flatnonzero(np.asarray(bad))
    if not len(positions):
        return
    first = table.iloc[positions[:SHOWN_ROWS]][[c for c in dict.fromkeys(show) if c in table]]
    rows = [
        f"row {index} ({', '.join(f'{key}={value!r:.80}' for key, value in row.items())})"
        for index, row in zip(first.index, first.to_dict("records"), strict=True)
    ]
    if len(positions) > SHOWN_ROWS:
        rows.append(f"and {len(positions) - SHOWN_ROWS:,} more")
    raise TurnlabError(f"{name}: {problem}: {'; '.join(rows)}. {fix}".rstrip())


def numbers(table: pd.DataFrame, column: str, name: str, key: str, *, optional: bool = False) -> np.ndarray:
    """A column as finite floats. With ``optional``, empty cells are allowed and become NaN."""
    values = pd.to_numeric(table[column], errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    bad = ~np.isfinite(values)
    if optional:
        bad &= table[column].notna().to_numpy()
    refuse_rows(table, bad, name, f"{column} is not a finite number", [key, column], "Times are seconds.")
    return values


def require_filled(table: pd.DataFrame, column: str, name: str, key: str) -> None:
    refuse_rows(table, table[column].isna(), name, f"{column} is empty", [key, column])


def require_unique(table: pd.DataFrame, key: str, name: str) -> None:
    require_filled(table, key, name, key)
    if not table[key].is_unique:
        bad = table[key].duplicated(keep=False)
        refuse_rows(table, bad, name, f"duplicate {key}", [key], "Give every row its own id.")


def require_among(table: pd.DataFrame, column: str, known: Collection[str], name: str, key: str) -> None:
    bad = ~table[column].isin(known)
    refuse_rows(table, bad, name, f"unknown {column}", [key, column], f"Use one of: {', '.join(known)}.")
