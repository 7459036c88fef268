"""The official predictions file, its run folder, and the output tree that holds such folders."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.eot_bench.spans import KEY, SPAN_COLUMNS
from turnlab.formats import read_table
from turnlab.formats.source import PathLike, Source

COLUMNS = ["id", "language", "span_index", "timestamp", "silence_dur", "p_eot", "label"]
FILE, MANIFEST, SPAN_SET = "predictions.parquet", "manifest.json", "span_set.parquet"
MARKS = ("synthetic", "partial")
_FILLED = [*KEY, "silence_dur", "label"]
#: No silence in a turn is this long, so such a time is in milliseconds.
_LONGEST_SILENCE = 99.0

Predictions: TypeAlias = PathLike | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Submission:
    """Checked predictions, with what their run folder says about them."""

    table: pd.DataFrame
    #: What error messages call it.
    source: str = "predictions"
    model: str | None = None
    score_point: float | None = None
    spans: pd.DataFrame | None = None
    #: Which of ``MARKS`` its data had. Only turnlab's manifests state them.
    marks: tuple[str, ...] = ()


def read_predictions(path: PathLike) -> pd.DataFrame:
    """Read eot-bench predictions from a file, and check their format.

    Args:
        path: A Parquet file of predictions, or a run folder that eot-bench's own tools wrote.

    Returns:
        A table like that of ``predict``, with a row for each time step of each silence.

    Raises:
        TurnlabError: If the file is missing or breaks the official format.
    """
    return open_submission(path).table


def write_predictions(predictions: pd.DataFrame, path: PathLike) -> None:
    """Check predictions, and write them as a Parquet file in eot-bench's format.

    Args:
        predictions: A table like that of ``predict``.
        path: The file to write.

    Raises:
        TurnlabError: If a row breaks the official format. Nothing is written then.
    """
    checks.require_columns(predictions, "predictions", COLUMNS)
    files.write_parquet(Path(path), _checked(predictions, "predictions")[COLUMNS])


def open_submission(predictions: Predictions) -> Submission:
    if isinstance(predictions, pd.DataFrame):
        return Submission(_checked(predictions, "predictions"))
    if not (isinstance(predictions, str | Path) and Path(predictions).expanduser().is_dir()):
        table = read_table(predictions, required=_FILLED, numeric=COLUMNS[2:6])
        return Submission(_checked(table, str(predictions)), str(predictions))

    folder = Path(predictions).expanduser().resolve()
    file, source = open_submission(folder / FILE), Source(folder / MANIFEST)
    with source.reading("the manifest of an eot-bench run"):
        point, model = source.json.get("score_point"), source.json.get("display_name") or folder.name
    if point is not None and not checks.is_number(point):
        raise source.error(f"score_point is {point!r}. Give seconds, or null for trace mode.")
    spans = None
    if (folder.parent / SPAN_SET).exists():
        spans = read_table(folder.parent / SPAN_SET, required=SPAN_COLUMNS, numeric=SPAN_COLUMNS[4:])
        spans = spans.astype({"span_index": "int64"})
    marks = tuple(mark for mark in MARKS if source.json.get(mark) is True)
    return Submission(file.table, file.source, str(model), point, spans, marks)


def find_runs(tree: PathLike) -> list[Path]:
    """The run folders at or under ``tree``."""
    found = sorted(path.parent for path in Path(tree).expanduser().rglob(FILE))
    if not found:
        raise TurnlabError(f"There is no {FILE} under {tree}. Name eot-bench's output folder, or one in it.")
    return found


def _checked(table: pd.DataFrame, name: str) -> pd.DataFrame:
    checks.require_columns(table, name, [*_FILLED, "p_eot"])
    if table.empty:
        raise TurnlabError(f"{name}: there are no rows.")
    for column in ("id", "label"):
        checks.require_filled(table, column, name, "id")
    index, time = (checks.numbers(table, column, name, "id") for column in ("span_index", "silence_dur"))
    checks.refuse_rows(table, index % 1 != 0, name, "span_index is not a whole number", KEY)
    fix = "It counts seconds from the start of the silence."
    bad = (time < 0) | (time > _LONGEST_SILENCE)
    checks.refuse_rows(table, bad, name, "silence_dur is out of range", [*KEY, "silence_dur"], fix)
    score = checks.numbers(table, "p_eot", name, "id", optional=True)
    return table.assign(
        id=table["id"].astype(str), span_index=index.astype("int64"), silence_dur=time, p_eot=score
    )
