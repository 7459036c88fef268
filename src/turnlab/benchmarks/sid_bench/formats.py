"""The official annotation and prediction lines."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks import reading
from turnlab.benchmarks.reading import Allow, allowed, offer
from turnlab.formats.source import PathLike, as_text

COLUMNS = ["audio", "total_nonbreak", "break_time"]
NEVER = -1
LENIENCIES = ("inconsistent_flags", "missing_clips", "repeated_clips")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}

Annotations = PathLike | Sequence[PathLike]


def read_predictions(path: PathLike, *, allow: Allow = ()) -> pd.DataFrame:
    """Read SID-Bench predictions from a JSON Lines file, and check their format.

    Args:
        path: The file to read.
        allow: The kinds of doubtful input to accept, as described under ``score``.

    Returns:
        A row for each clip, with its file name ``audio``, the ``break_time`` in seconds at which the agent
        stops, and ``total_nonbreak``, which is True if it never stops.

    Raises:
        TurnlabError: If the file is missing or breaks the official format.
    """
    return open_predictions(path, allowed(allow, LENIENCIES))[0]


def write_predictions(predictions: pd.DataFrame, path: PathLike, *, allow: Allow = ()) -> None:
    """Check predictions, and write them as a JSON Lines file in SID-Bench's format.

    Args:
        predictions: A table like that of ``predict``.
        path: The file to write.
        allow: The kinds of doubtful input to accept, as described under ``score``.

    Raises:
        TurnlabError: If a row breaks the official format. Nothing is written then.
    """
    reading.write_lines(path, open_predictions(predictions, allowed(allow, LENIENCIES))[0].to_dict("records"))


def open_predictions(predictions: reading.Lines, allow: set[str]) -> tuple[pd.DataFrame, str]:
    table, name = reading.open_lines(predictions, "predictions", COLUMNS, ["break_time"])
    table = _with_flags(table, name)[COLUMNS]
    if "inconsistent_flags" not in allow:
        bad = np.where(table["total_nonbreak"], table["break_time"] != NEVER, table["break_time"] < 0)
        fix = f"A detector that never fires gives true and {NEVER}. {offer('inconsistent_flags')}"
        checks.refuse_rows(table, bad, name, "total_nonbreak contradicts break_time", COLUMNS, fix)
    if "repeated_clips" not in allow:
        fix = f"It would count twice. {offer('repeated_clips')}"
        checks.refuse_rows(table, table["audio"].duplicated(), name, "a clip is repeated", ["audio"], fix)
    return table, name


def read_annotations(annotations: Annotations) -> pd.DataFrame:
    """The lines of each file, with its place as ``file``. The transcript gives only the ``category``."""
    paths = [annotations] if isinstance(annotations, str | os.PathLike) else list(annotations)
    if not paths:
        raise TurnlabError("Name at least one annotation file, such as en_test_lines.jsonl.")
    parts = []
    for number, path in enumerate(paths):
        times = ["duration", "break_time"]
        table, name = reading.open_lines(
            path, "annotations", [*COLUMNS, "duration"], times, ["text_with_break"]
        )
        table = _with_flags(table, name)
        checks.refuse_rows(table, table["duration"] <= 0, name, "duration is not positive", ["audio", *times])
        reading.require_inside(table, "audio", name)
        text = table["text_with_break"].fillna("").astype(str).str.strip()
        kinds = {
            "noise_or_silence": table["total_nonbreak"] & (text == ""),
            "nonbreak": table["total_nonbreak"],
            "interruption_beginning": text.str.startswith("<break>"),
        }
        category = np.select(list(kinds.values()), list(kinds), "interruption_middle")
        parts.append(table[[*COLUMNS, "duration"]].assign(category=category, file=number))
    return pd.concat(parts)


def _with_flags(table: pd.DataFrame, name: str) -> pd.DataFrame:
    flag = table["total_nonbreak"].map(lambda value: _FLAGS.get(as_text(value).lower()))
    checks.refuse_rows(table, flag.isna(), name, "total_nonbreak is neither true nor false", COLUMNS)
    return table.assign(total_nonbreak=flag.astype(bool))
