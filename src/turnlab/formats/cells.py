"""The cells of CSV, xlsx, JSONL and Parquet files under their titles, indexed by row number."""

import csv
import datetime
import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import pandas as pd

from turnlab._base.wording import counted
from turnlab.formats.header import SEARCHED_ROWS, Columns, Row, plain_name
from turnlab.formats.source import MissingField, Source, as_text

MAX_UNPACKED_BYTES = 2_000_000_000
DELIMITERS = ",;\t|"
_BATCH_ROWS = 100_000
_SNIFFED_ROWS = 20
_LONGEST_HEADER = 100_000


def find_header(source: Source, columns: Columns) -> tuple[str, Row]:
    """The delimiter of a text table, and the row that is most like its header."""
    if "\0" in source.text:
        raise source.error("it holds bytes that are not text. Export it again as UTF-8 text.")
    top = [(number, line[:_LONGEST_HEADER]) for number, line in islice(source.filled_lines(), SEARCHED_ROWS)]
    if top and (declared := re.match(r'"?sep=(.)', top[0][1], re.IGNORECASE)):
        delimiter, top = declared[1], top[1:]
    else:
        # Titles above the header would mislead, so the sample starts where the columns are named.
        first, _ = columns.best((number, re.split(f"[{DELIMITERS}]", line)) for number, line in top)
        delimiter = _delimiter([line for number, line in top if number >= first][:_SNIFFED_ROWS], columns)
    split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    return delimiter, columns.best((n, [cell.strip() for cell in next(split([line]))]) for n, line in top)


def _delimiter(lines: list[str], columns: Columns) -> str:
    """The delimiter with which the first line names most ``columns``, and then most rows are as wide."""

    def fit(mark: str) -> tuple[int, int, int]:
        header, *rows = csv.reader(lines, delimiter=mark, skipinitialspace=True)
        alike = sum(len(row) == len(header) > 1 for row in rows)
        return -len(columns.missing([cell.strip() for cell in header])), alike, len(header)

    return max((mark for mark in DELIMITERS if lines and mark in lines[0]), key=fit, default=",")


def delimited(source: Source, columns: Columns) -> tuple[pd.DataFrame, str]:
    delimiter, header = find_header(source, columns)
    require_header(source, columns, header[1])
    above = [line for number, line in islice(source.filled_lines(), SEARCHED_ROWS) if number < header[0]]
    titles = [line for line in above if line.strip(f'{delimiter}" ') and "sep=" not in line[:5].lower()]
    _note_titles(source, len(titles), header[0])
    # Many programs write tab-separated text with no quoting, so that a quote mark is only a quote mark.
    literal = delimiter == "\t" and re.search(r'(?m)(?:^|\t)"(?!(?:[^"\t]|"")*+" *(?:\t|$))', source.text)
    rows = _records(source, delimiter, header[0], quoted=not literal)
    return _frame(source, header[1], rows), delimiter


def _records(source: Source, delimiter: str, skipped: int, *, quoted: bool) -> Iterator[Row]:
    reader = csv.reader(
        islice(source.lines(), skipped, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = skipped + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        fix = 'Close every quote, and write a quote mark inside quotes as "".'
        raise source.error(f"row {number} cannot be split into cells ({error}). {fix}") from error


def xlsx(source: Source, columns: Columns) -> pd.DataFrame:
    import openpyxl

    with zipfile.ZipFile(source.path) as archive:
        source.limit(sum(part.file_size for part in archive.infolist()), MAX_UNPACKED_BYTES, "unpacked bytes")
    with source.path.open("rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        headers = {sheet.title: columns.best(islice(_sheet_rows(sheet), SEARCHED_ROWS)) for sheet in visible}
        name = max(headers, key=lambda title: columns.fit(headers[title][1]))
        number, titles = headers[name]
        require_header(source, columns, titles)
        matching = [repr(title) for title, (_, row) in headers.items() if not columns.missing(row)]
        if len(matching) > 1:
            raise source.error(f"sheets {', '.join(matching)} each hold such a table. Keep one to a file.")
        if len(book.sheetnames) > 1:
            source.note(f"Read sheet {name!r} and skipped the other sheets.")
        rows = _sheet_rows(book[name])
        above = next(count for count, row in enumerate(rows) if row[0] == number)
        _note_titles(source, above, number)
        return _frame(source, titles, rows, ragged=True)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # the stored size is often wrong
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_shown(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _shown(cell: Any) -> str:
    """A spreadsheet cell as text: what the sheet shows, but never rounded."""
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # A sheet stores a typed 1:02 as hours and minutes, and goes on showing 1:02.
        return f"{clock}:{seconds:06.3f}" if seconds or "s" in cell.number_format.lower() else clock
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return as_text(value)


def jsonl(source: Source, columns: Columns) -> pd.DataFrame:
    if source.text.lstrip().startswith("["):
        records = dict(enumerate(source.json, 1))
    else:
        records = {}
        for number, line in source.filled_lines():
            try:
                records[number] = json.loads(line)
            except ValueError as error:
                raise source.error(
                    f"row {number} is not JSON: {line!r:.80}. Put one object a line."
                ) from error
    for number, record in records.items():
        if not isinstance(record, dict):
            raise source.error(f"row {number} is not a JSON object: {record!r:.80}.")
    table = pd.DataFrame(list(records.values()), index=list(records), dtype=object)
    require_header(source, columns, list(table.columns))
    return table.infer_objects()


def parquet(source: Source, columns: Columns) -> pd.DataFrame:
    import pyarrow.parquet

    with source.path.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        source.limit_rows(file.metadata.num_rows)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        source.limit(sum(group.total_byte_size for group in groups), MAX_UNPACKED_BYTES, "unpacked bytes")
        titles = [title for title in file.schema_arrow.names if not title.startswith("__index_level_")]
        require_header(source, columns, titles)
        table = file.read(titles).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    table.index += 1
    return table


def require_header(source: Source, columns: Columns, titles: list[str]) -> None:
    if not any(titles):
        raise source.error("the file is empty.")
    if missing := columns.missing(titles):
        raise source.error(
            f"missing column {', '.join(missing)}. The header must name {', '.join(columns.layouts[0])}, "
            f"and the nearest row holds: {', '.join(titles):.300}.",
            MissingField,
        )


def _note_titles(source: Source, count: int, header: int) -> None:
    if count:
        source.note(f"Skipped {counted(count, 'title row')} above the header in row {header}.")


def _frame(source: Source, titles: list[str], rows: Iterator[Row], *, ragged: bool = False) -> pd.DataFrame:
    """The rows under a header. Only a ``ragged`` table may have cells to the right of it."""
    width = len(titles)
    while not titles[width - 1]:
        width -= 1
    first = next(position for position, title in enumerate(titles) if title)
    batches = []
    for row in rows:
        batch = {}
        for number, cells in chain([row], islice(rows, _BATCH_ROWS)):
            if not ragged and any(cells[len(titles) :]):
                raise source.error(
                    f"row {number} has {len(cells)} cells and the header has {len(titles)}: {cells!r:.200}. "
                    "Put quotes round any text or decimal comma that contains the separator."
                )
            if cells[first:width] == titles[first:width]:
                source.note("Skipped repeats of the header.")
            elif any(cells):
                batch[number] = [cell or None for cell in cells]
        longest = max(map(len, batch.values()), default=0)
        padded = [row + [None] * (longest - len(row)) for row in batch.values()]
        batches.append(pd.DataFrame(padded, index=list(batch), dtype=object))
    table = pd.concat(batches) if batches else pd.DataFrame(dtype=object)
    named = dict(enumerate(titles))
    kept = [p for p in range(max(width, table.shape[1])) if plain_name(named.get(p, "")) or _used(table, p)]
    return table.reindex(columns=kept).astype(object).set_axis([named.get(p, "") for p in kept], axis=1)


def _used(table: pd.DataFrame, position: int) -> bool:
    return position in table and bool(table[position].notna().any())
