"""Tables as people save them, with their columns named and their numbers converted."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.formats import cells
from turnlab.formats.header import Columns, plain_name
from turnlab.formats.source import MissingField, PathLike, Source, as_text
from turnlab.formats.times import convert_numbers

TABLE_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_TYPED_READERS = {"xlsx": cells.xlsx, "jsonl": cells.jsonl, "parquet": cells.parquet}
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


def read_table(
    path: PathLike,
    *,
    required: Sequence[str],
    numeric: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx, JSONL or Parquet table, indexed by the row numbers of the file.

    Args:
        path: The file. Its header is the row that names the ``required`` columns.
        required: Columns that must be there, with every cell filled.
        numeric: Columns that become floats where present, in seconds if their title states a unit.
        aliases: The other titles that a column may have, in order of preference.

    Returns:
        The table, with its titles in lower case and underscores. Cells stay as typed, and empty ones are
        missing values. ``attrs["notes"]`` lists what was assumed or skipped.

    Raises:
        TurnlabError: If the file cannot be read in full. The message names the row and the value.
    """
    return open_table(Source(path), Columns([required], numeric, aliases or {}))[0]


def open_table(
    source: Source, columns: Columns, format: str | None = None, time_unit: str | None = None
) -> tuple[pd.DataFrame, set[str]]:
    """The table, and those of its numeric columns whose unit is known."""
    suffix = source.path.suffix.lower()
    if format is None and suffix in (".xls", ".ods", ".numbers"):
        raise source.error(f"{suffix} workbooks are not read. Save it as .xlsx or .csv.")
    format = format or TABLE_SUFFIXES.get(suffix, "jsonl" if suffix == ".json" else "csv")
    with source.reading(format):
        delimiter = None
        if format in ("csv", "tsv"):
            table, delimiter = cells.delimited(source, columns)
        else:
            table = _TYPED_READERS[format](source, columns)
        stated = _name_columns(source, table, columns)
        units = {column: stated[column] or time_unit for column in columns.numeric if column in stated}
        known = convert_numbers(source, table, units, delimiter)
        for column in table.columns.difference(list(units)):
            if column in stated or format in ("csv", "tsv", "xlsx"):
                table[column] = _text(table[column])
        _refuse_total(source, table, list(units))
        required = next(layout for layout in columns.layouts if set(layout) <= set(stated))
        fix = "Fill it in, or remove rows that are not data."
        for column in required:
            if column not in columns.blank_allowed:
                require_cells(source, table, column, required, fix)
    table.attrs = {"format": format, "notes": source.notes}
    return table, known


def require_cells(source: Source, table: pd.DataFrame, column: str, show: Sequence[str], fix: str) -> None:
    """Raise ``MissingField`` if ``column`` has an empty cell."""
    try:
        checks.refuse_rows(table, table[column].isna(), source.name, f"{column} is empty", show, fix)
    except TurnlabError as error:
        raise MissingField(str(error)) from None


def has_columns(path: PathLike, columns: Columns) -> bool:
    """Whether a table's header names the ``columns``. Of delimited text, only the top is split."""
    source = Source(path)
    format = TABLE_SUFFIXES.get(source.path.suffix.lower(), "jsonl")
    try:
        with source.reading(format):
            if format in ("csv", "tsv"):
                return not columns.missing(cells.find_header(source, columns)[1][1])
            _TYPED_READERS[format](source, columns)
    except MissingField:
        return False
    return True


def _name_columns(source: Source, table: pd.DataFrame, columns: Columns) -> dict[str, str | None]:
    """Rename the columns in place. Returns the known ones, each with the unit in its title."""
    titles = list(table.columns)
    names = [plain_name(title) or f"column_{position}" for position, title in enumerate(titles, 1)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise source.error(f"more than one column is called {repeated[0]!r}. Rename or remove one.")
    found = columns.locate(titles)
    for position, (column, unit) in found.items():
        if names[position] != column:
            conversion = ", from milliseconds" if unit == "ms" else ""
            source.note(f"Read column {titles[position]!r} as {column}{conversion}.")
            if column in names and names.index(column) not in found:
                names[names.index(column)] = f"own_{column}"
        names[position] = column
    table.columns = names
    return dict(found.values())


def _refuse_total(source: Source, table: pd.DataFrame, numeric: list[str]) -> None:
    """A last row that sums up the others would pass for data."""
    if len(table) < 2 or not any(as_text(cell).lower().rstrip(":") in _TOTALS for cell in table.iloc[-1]):
        return
    above, last = table[numeric].iloc[:-1], table[numeric].iloc[-1]
    if np.isclose(last, [above.sum(), above.mean()], rtol=1e-3).any():
        raise source.error(f"row {table.index[-1]} is a total of the rows above it. Remove it.")


def _text(column: pd.Series) -> pd.Series:
    """Strings, with empty cells missing."""
    codes, values = pd.factorize(column)
    texts = pd.Series([as_text(value) or None for value in values] + [None])
    return texts.take(codes).set_axis(column.index)
