"""The release's data.jsonl, and turnlab's prediction lines: the benchmark defines none."""

import warnings

import pandas as pd

from turnlab._base import checks
from turnlab.benchmarks import reading
from turnlab.formats.source import PathLike, as_text

STATES = ("complete", "incomplete", "backchannel", "wait")
SUITES = {"eot": STATES[:2], "real": STATES[:3], "full": STATES}


def read_predictions(path: PathLike) -> pd.DataFrame:
    """Read FastTurn predictions from a JSON Lines file, and check their format.

    Each line has a clip's ``key`` and its predicted ``state``, which is null if the model gave no answer. It
    may also have ``probs``, the probability of each state.

    Args:
        path: The file to read.

    Returns:
        A table with those columns, and a row for each clip.

    Raises:
        TurnlabError: If the file is missing or does not have this format.
    """
    return open_predictions(path)[0]


def write_predictions(predictions: pd.DataFrame, path: PathLike) -> None:
    """Check predictions, and write them as the JSON Lines file that ``read_predictions`` reads.

    Args:
        predictions: A table like that of ``predict``.
        path: The file to write.

    Raises:
        TurnlabError: If a row does not fit the format. Nothing is written then.
    """
    table = open_predictions(predictions)[0].astype(object)
    reading.write_lines(path, table.where(table.notna(), None).to_dict("records"))


def open_predictions(predictions: reading.Lines) -> tuple[pd.DataFrame, str]:
    table, name = reading.open_lines(predictions, "predictions", ["key"], optional=["state"])
    checks.require_unique(table, "key", name)
    state = table["state"].map(lambda value: as_text(value).lower() or None, na_action="ignore")
    if not state.isin(STATES).any():
        fix = f"Use {', '.join(STATES)}, or null to abstain."
        checks.refuse_rows(table, state.notna(), name, "no state is one of the four", ["key", "state"], fix)
    if len(odd := state[state.notna() & ~state.isin(STATES)]):
        examples = ", ".join(f"{text!r:.40}" for text in odd.unique()[:3])
        message = f"{name}: {len(odd):,} of {len(state):,} lines name no state, and abstain: {examples}."
        warnings.warn(message, stacklevel=3)
    return table.assign(state=state)[["key", "state", *table.columns.intersection(["probs"])]], name


def read_annotations(path: PathLike) -> pd.DataFrame:
    table, name = reading.open_lines(path, "annotations", ["key", "wav", "state", "lang"], optional=["txt"])
    checks.require_unique(table, "key", name)
    checks.require_among(table, "state", STATES, name, "key")
    reading.require_inside(table, "wav", name)
    return table
