"""The conversation log: what the simulation writes and the checker reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks, privacy
from turnlab._base.errors import TurnlabError
from turnlab.formats.header import Columns
from turnlab.formats.source import Source
from turnlab.formats.table import open_table
from turnlab.formats.times import refuse_milliseconds

FORMAT_VERSION = 1
COLUMNS = ["time", "kind", "generation", "cause"]
#: The kinds that the invariants rest on.
CHECKED = ("listen", "commit", "dropped", "hangup", "play", "audio_start", "audio_stop", "write", "no_reply")
#: The kinds that only explain. What an agent says of its own state is never checked.
CONTEXT = ("speech_end", "request", "speculate", "ready", "cancelled", "refused", "phase", "result", "note")

#: The cause of an ``audio_stop`` whose time was not logged. It stands at the time of its start.
UNTIMED = "time unknown"

#: Most events follow the one before within far fewer seconds than this.
_USUAL_STEP = 60

#: ``COLUMNS`` in order. An unknown generation is None.
Event = tuple[float, str, int | None, str]


def table_of(events: Iterable[Event]) -> pd.DataFrame:
    """One call's events as a conversation log."""
    return pd.DataFrame(events, columns=COLUMNS).astype({"time": float, "generation": "Int64"})


def spans(log: pd.DataFrame) -> pd.DataFrame:
    """Turn one call's events into time intervals, for drawing a timeline.

    Args:
        log: One call's events, as ``simulate`` or ``run`` gives them.

    Returns:
        A row for each interval, with its ``lane``, ``start``, ``end`` and ``generation``. The lane is
        "caller" while the caller speaks, "agent" while the agent is audible, or the stage that is at work:
        "transcription", "thinking" or "synthesis". An interval that never ends in the log is closed at the
        log's last event.

    >>> spans(table_of([(1, "listen", 1, ""), (2, "commit", 1, ""), (2, "request", 1, "thinking"),
    ...                 (2.5, "ready", 1, "thinking")]))
           lane  start  end  generation
    0    caller    1.0  2.0        <NA>
    1  thinking    2.0  2.5           1
    """
    started: dict[tuple[str, int | None], float] = {}
    rows = []
    for time, kind, generation, cause in log[COLUMNS].to_numpy():
        if cause in ("transcription", "thinking", "synthesis"):
            key = (cause, generation)
        elif kind in ("audio_start", "audio_stop"):
            key = ("agent", None)
        elif kind in ("listen", "speech_end", "commit", "dropped", "hangup"):
            key = ("caller", None)
        else:
            continue
        if kind in ("listen", "audio_start", "request", "speculate"):
            started.setdefault(key, time)
        elif key in started:
            rows.append((*key, started.pop(key), time))
    rows += [(*key, start, log["time"].max()) for key, start in started.items()]
    table = pd.DataFrame(rows, columns=["lane", "generation", "start", "end"])
    return table[["lane", "start", "end", "generation"]].astype({"generation": "Int64"})


def read_log(path: str | Path) -> pd.DataFrame:
    """Read a table of an agent's events for ``check``, from a CSV, TSV, xlsx, JSONL or Parquet file.

    Args:
        path: The file. It needs the columns ``time`` and ``kind``, and may have ``call_id``, ``generation``
            and ``cause``. docs/studies/cancellation.md lists the kinds.

    Returns:
        The log with all five columns, sorted by call and time.

    Raises:
        TurnlabError: If it is empty, has an unknown kind, or its times look like milliseconds.
    """
    source = Source(path)
    numeric = ["time", "generation", "format_version"]
    table, known = open_table(
        source, Columns([["time", "kind"]], numeric, {"call_id": ["call"], "cause": []})
    )
    if "time" not in known:
        steps = table["time"].diff()
        fix = "If they are, call the column time_ms, and otherwise time_s."
        refuse_milliseconds(source, table, steps.where(steps > 0), _USUAL_STEP, ["time", "kind"], fix)
    table["kind"] = table["kind"].str.lower().str.replace(r"[\s-]+", "_", regex=True)
    return privacy.aliased(tidy(table, str(path), Path(path).stem))


def tidy(log: pd.DataFrame, name: str = "log", call_id: str = "call") -> pd.DataFrame:
    """The log validated, with every column, and in order. Rows of one time stay as they were."""
    checks.require_columns(log, name, ["time", "kind"])
    if log.empty:
        raise TurnlabError(f"{name} has no events, and no events is not the same as no violations.")
    if "format_version" in log and (log["format_version"] > FORMAT_VERSION).any():
        raise TurnlabError(f"{name} is in a newer format than {FORMAT_VERSION}. Upgrade turnlab.")
    log = pd.DataFrame({"call_id": call_id, "generation": np.nan, "cause": "", **log})
    checks.require_filled(log, "call_id", name, "time")
    checks.require_among(log, "kind", CHECKED + CONTEXT, name, "time")
    time = checks.numbers(log, "time", name, "kind")
    generation = checks.numbers(log, "generation", name, "kind", optional=True)
    odd = (generation % 1 > 0) | (np.abs(generation) > 2**53)
    fix = "Use a counter that rises whenever the caller takes the floor."
    checks.refuse_rows(log, odd, name, "generation is not a whole number", ["time", "generation"], fix)
    log = log.assign(time=time, generation=pd.array(generation, "Int64"), cause=log["cause"].fillna(""))
    log = log[["call_id", *COLUMNS]].astype({"call_id": str, "cause": str})
    return log.sort_values(["call_id", "time"], kind="stable", ignore_index=True)


def calls_of(log: pd.DataFrame) -> Iterator[tuple[str, list[Event]]]:
    """Each call's events, from a tidy log."""
    generation = log["generation"].to_numpy(dtype=object, na_value=None)
    events = list(
        zip(log["time"].tolist(), log["kind"].tolist(), generation, log["cause"].tolist(), strict=True)
    )
    for call_id, rows in log.groupby("call_id", sort=False).indices.items():
        yield call_id, events[rows[0] : rows[-1] + 1]
