"""Numbers and times as people write them: decimal commas, clock times and milliseconds."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab.formats.source import Source

PER_SECOND = {"s": 1, "ms": 1000}
UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "s"),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], "ms"),
}
DAY = 86_400

_MISSING = ["", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"]
_PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?"
_CLOCK = re.compile(r"(-?)(\d+(?::[0-5]?\d){1,2})(?:[.,](\d+))?")
_WITH_UNIT = re.compile(rf"(.*\d)\s*({'|'.join(UNITS)})")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
#: 1.234 and 1,234 are each a little over one to some writers and over a thousand to others.
_EITHER_WAY = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}(?: ?[a-z]+)?"


def convert_numbers(
    source: Source, table: pd.DataFrame, units: Mapping[str, str | None], delimiter: str | None = None
) -> set[str]:
    """Turn the columns named in ``units`` into floats in place, and return those whose unit is known.

    Empty cells become NaN. Times with a unit, from ``units`` or from the cell, become seconds.
    """
    written = {
        column: table[column].astype("string").fillna("").str.strip().str.lower()
        for column in units
        if table[column].dtype.kind not in "fium"
    }
    _refuse_ambiguous(source, table, written, delimiter, "ms" in units.values())
    known = {column for column, unit in units.items() if unit}
    for column, unit in units.items():
        scale = PER_SECOND[unit or "s"]
        if column in written:
            cells = written[column]
            plain = cells.str.fullmatch(_PLAIN).to_numpy(dtype=bool)
            other = ~plain & ~cells.isin(_MISSING).to_numpy(dtype=bool)
            values = np.full(len(cells), np.nan)
            values[plain] = cells[plain].to_numpy(dtype=object).astype(float) / scale
            values[other] = [_parse(cell, scale) for cell in cells[other]]
            bad = (plain | other) & ~np.isfinite(values)
            if other.any() and cells[values > 0].str.contains(":|s").all():
                known.add(column)
        elif table[column].dtype.kind == "m":
            values = table[column].dt.total_seconds().to_numpy()
            bad = np.isinf(values)
            known.add(column)
        else:
            values = table[column].to_numpy(dtype=float, na_value=np.nan) / scale
            bad = np.isinf(values)
        fix = "Write a number such as 62.5 or a time such as 1:02.5, and remove rows that are not data."
        checks.refuse_rows(table, bad, source.name, f"{column} is not a number", [column], fix)
        table[column] = values
    return known


def clock_seconds(clock: str) -> float:
    """
    >>> clock_seconds("1:02,5")
    62.5
    """
    fields = reversed(clock.replace(",", ".").split(":"))
    return sum(float(field) * 60**place for place, field in enumerate(fields))


def _parse(cell: str, scale: int) -> float:
    """A cell that is more than a plain number, or NaN if it is no number at all."""
    cell = cell.replace("−", "-")
    if clock := _CLOCK.fullmatch(cell):
        sign, fields, fraction = clock.groups("0")
        whole = sum(int(field) * 60**place for place, field in enumerate(reversed(fields.split(":"))))
        return float(f"{sign}{whole}.{fraction}")
    if suffixed := _WITH_UNIT.fullmatch(cell):
        cell, scale = suffixed[1], PER_SECOND[UNITS[suffixed[2]]]
    if not re.fullmatch(_EITHER_WAY, cell) and (grouped := _GROUPED.fullmatch(cell)):
        cell = cell.replace(grouped[1], "")
    cell = cell.replace(",", ".")
    return float(cell) / scale if re.fullmatch(_PLAIN, cell) else np.nan


def _refuse_ambiguous(
    source: Source, table: pd.DataFrame, written: dict[str, pd.Series], delimiter: str | None, in_ms: bool
) -> None:
    """Let 1.234 and 1,234 pass as decimals only where the rest of the file shows that they are."""
    if not written:
        return
    cells = pd.concat(written.values(), ignore_index=True)
    if delimiter != ";" and not cells.str.contains(",", regex=False).any():
        return
    clear = cells[~cells.str.fullmatch(_EITHER_WAY)]
    marks = {m for m in ".," if clear.str.fullmatch(rf"(?:[^{m}:]*)[{m}][0-9]+(?: ?[a-z]+)?").any()}
    if not marks and not in_ms and not clear.str.fullmatch("[0-9]{3}").any():
        # Nothing here counts in hundreds, and semicolons part the cells where commas are decimal.
        commas = cells.str.contains(",", regex=False).any()
        marks = {"," if commas and delimiter == ";" else "."}
    if "," in marks:
        source.note("Commas in numbers were read as decimal marks.")
    for column, text in written.items():
        unsure = text.str.fullmatch(_EITHER_WAY)
        if len(marks) == 1:
            unsure &= ~text.str.contains(min(marks), regex=False)
        problem = f"cannot tell whether {column} has a decimal mark or a thousands separator"
        fix = "Write numbers with no thousands separator and with one decimal mark throughout, as in 1234.5."
        checks.refuse_rows(table, unsure.to_numpy(dtype=bool), source.name, problem, [column], fix)


def refuse_milliseconds(
    source: Source, table: pd.DataFrame, lengths: pd.Series, longest: float, show: Sequence[str], fix: str
) -> None:
    """Refuse ``lengths`` whose median is over ``longest``, the most that is credible in seconds."""
    if (lengths > 0).any() and lengths[lengths > 0].median() > longest:
        checks.refuse_rows(table, lengths > longest, source.name, "times look like milliseconds", show, fix)
