"""Tables as a person reads them: percentages, seconds, and counts beside every rate."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.findings.core import counts_in_words, hidden_in_words
from turnlab._base.wording import amount, counted, joined, title_of
from turnlab.core import paired, summary, unpaired

#: A row of a summary or a comparison. Its ``unit``, if it has one, overrides what its metric's name implies.
Row = Mapping[Any, Any]
#: Each unit's scale, decimals and suffix.
_UNITS = {"%": (100, 1, "%"), "ms": (1000, 0, " ms"), "s": (1, 3, " s"), "/h": (1, 0, " an hour")}
_SECONDS = ("delay", "action_delay", "timeout", "duration", "fire", "mean_latency", "shortest_s", "longest_s")
_CHANGES = ("change_s", "low_s", "high_s")
#: Stored tables keep their columns' names, and a reader sees these instead.
_TITLES = {
    "n": "out of",
    "low": "interval from",
    "high": "interval to",
    "call_id": "call",
    "pause_id": "pause",
    "overlap_id": "overlap",
    "turn_id": "turn",
    "group": "caller",
    "groups": "callers",
    "auc": "AUC",
    "ap": "average precision",
    "cutoff_rate": "cutoff rate",
    "latency_mean": "mean wait",
    "latency_in_vad": "of which the VAD still heard speech",
    "change_s": "change",
    "low_s": "interval from",
    "high_s": "interval to",
    "shortest_s": "shortest mean time",
    "longest_s": "longest mean time",
    "action_delay": "delay",
    "other_cutoffs": "cutoffs elsewhere",
    "other_holds": "holds elsewhere",
    "channels": "hears",
    "signals": "gives",
    "execution": "runs",
    "look_ahead": "listens ahead (s)",
    "abstained": "gave no score in",
    "own_policy": "enough data for its own setting",
    "unscored": "pauses with no score",
    "per": "counted per",
    "p50_ms": "median (ms)",
    "p95_ms": "95th percentile (ms)",
    "p99_ms": "99th percentile (ms)",
    "load_s": "load (s)",
    "first_call_ms": "first call (ms)",
    "memory_mb": "memory (MB)",
    "gpu_memory_mb": "GPU memory (MB)",
    "cpu_share": "CPU share",
    "real_time_factor": "real-time factor",
    "compute_seconds": "compute time (s)",
    "timer_seconds": "timer (s)",
    "sha256": "SHA-256",
}
#: A table's words for the metrics of barge-in.
_METRICS = {
    "false_interruption_rate": "falsely interrupted",
    "backchannel_halt_rate": "halted by a backchannel",
    "noise_halt_rate": "halted by a noise",
    "background_halt_rate": "halted by background speech",
    "echo_halt_rate": "halted by its own echo",
    "unlabelled_halt_rate": "halted with no labelled sound",
    "false_stop_rate": "falsely stopped for good",
    "resumed_pause_rate": "falsely paused, and then went on",
    "missed_interruption_rate": "real interruptions missed",
    "stop_time_mean": "mean time to stop",
}
#: The words for a column's coded values.
_VALUES = {
    "channels": {"caller": "the caller", "both": "both parties", "none": "no audio"},
    "execution": {"offline": "on a stretch of the call at a time", "streaming": "as the audio arrives"},
}


def readable(table: pd.DataFrame, *, keep_names: bool = False) -> pd.DataFrame:
    """The table with every cell as text. ``keep_names`` leaves the titles of text columns as they are."""
    hidden = summary.HIDDEN_COLUMNS + paired.SIDES_HIDDEN + unpaired.EXTRA_COLUMNS
    for columns, rewrite in ((summary.COLUMNS, _summary_row), (paired.COLUMNS, _comparison_row)):
        if len(table) and set(columns) <= set(table.columns):
            rows = pd.DataFrame([rewrite(row) for row in table.to_dict("records")], index=table.index)
            table = pd.concat([table.drop(columns=columns + hidden, errors="ignore"), rows], axis=1)
    if {"cutoffs", "holds"} <= set(table.columns):
        table = table.assign(cutoffs=table.apply(_cutoffs_of_holds, axis=1, result_type="reduce"))
        table = table.drop(columns="holds")
    cells = {}
    for column in table:
        is_name = keep_names and table[column].dtype.kind not in "fi" and column not in _TITLES
        title = str(column) if is_name else _TITLES.get(str(column), title_of(str(column)))
        cells[title] = [_cell(str(column), value) for value in table[column]]
    return pd.DataFrame(cells, dtype=object)


def without_unmeasured(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A summary or a comparison without the rows that rest on no case, and a sentence that names them."""
    if not any(set(columns) <= set(table.columns) for columns in (summary.COLUMNS, paired.COLUMNS)):
        return table, ""
    empty = table["n"] == 0
    if not empty.any():
        return table, ""
    names = joined([_metric_title(metric) for metric in table["metric"][empty].unique()])
    return table[~empty], f"Left out where these calls have no case to measure: {names}."


def side_by_side(figures: pd.DataFrame, rows: list[str], across: str) -> pd.DataFrame:
    """Figures as text, with a column for each value of ``across``. Rows keep their order."""
    cells: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in figures.to_dict("records"):
        cells.setdefault(tuple(row[key] for key in rows), {})[row[across]] = row.get("text") or figure(row)
    left = pd.DataFrame(list(cells), columns=rows)
    return pd.concat([left, pd.DataFrame(list(cells.values())).fillna("")], axis=1)


def number(row: Row, column: str, sign: str = "") -> str:
    """One of a row's values in its unit.

    >>> number({"metric": "cutoff_rate", "low": 0.051}, "low"), number({"unit": "ms", "low": 0.5431}, "low")
    ('5.1%', '543 ms')
    """
    value = row[column]
    if pd.isna(value):
        return "undefined"
    if math.isinf(value):
        return "out of reach"
    if row.get("unit") not in _UNITS:
        return amount(row["metric"], value, sign)
    scale, digits, suffix = _UNITS[row["unit"]]
    if sign and suffix == "%":
        suffix = " points"
    return f"{value * scale:{sign}z.{digits}f}{suffix}"


def interval(row: Row, sign: str = "") -> str:
    if pd.isna(row["low"]) or pd.isna(row["high"]):
        return "needs two callers" if row.get("groups") == 1 else "no interval"
    return f"{number(row, 'low', sign).removesuffix(' points')} to {number(row, 'high', sign)}"


def basis(row: Row, count: str = "count") -> str:
    """What a figure rests on: its events and cases, or just its cases."""
    cases = row.get(count.removesuffix("count") + "n", row["n"])  # Unpaired sides have their own.
    if pd.isna(row[count]):
        return f"n = {cases:,.0f}"
    if row.get("unit") == "/h":
        return f"{row[count]:,.0f} in {row['n']:.3g} h"
    seen = f"{row[count]:,.0f}/{cases:,.0f}"
    hidden = hidden_in_words(row, count.removesuffix("count"))
    return f"{seen} seen, plus about {hidden} hidden" if hidden else seen


def figure(row: Row, *, with_interval: bool = True) -> str:
    """An estimate with its counts and its interval."""
    if pd.isna(row["estimate"]):
        return "out of reach" if pd.isna(row["n"]) else "undefined (n = 0)"
    details = f"{basis(row)}; {interval(row)}" if with_interval else basis(row)
    return f"{number(row, 'estimate')} ({details})"


def brief(row: Row) -> str:
    """An estimate with its counts."""
    return figure(row, with_interval=False)


def change(row: Row) -> str:
    """A paired difference with its interval."""
    return f"{number(row, 'difference', '+')} ({interval(row, '+')})"


def further_calls(row: Row) -> str:
    """How many more calls an open comparison needs, and for which change. It is empty if none is planned.

    >>> further_calls({"metric": "cutoff_rate", "more_calls": 80, "for_change": 0.1})
    'to detect a change of 10 points would take about 80 more calls a side, from new callers'
    """
    if pd.isna(more := row.get("more_calls")):
        return ""
    size = row["for_change"]
    change = counted(round(100 * size), "point") if row["metric"].endswith("_rate") else f"{size:g} s"
    if not more:
        return f"these calls would usually have detected a change of {change}"
    calls = counted(int(more), "more call")
    return f"to detect a change of {change} would take about {calls} a side, from new callers"


def _cutoffs_of_holds(row: pd.Series) -> str | None:
    if pd.isna(row["cutoffs"]) or pd.isna(row["holds"]):
        return None
    return f"{int(row['cutoffs']):,} of {counted(int(row['holds']), 'hold')}"


def _metric_title(metric: str) -> str:
    """
    >>> _metric_title("audible_delay_mean"), _metric_title("audible_delay_p90")
    ('mean audible delay', '90th percentile audible delay')
    """
    title = _METRICS.get(metric, title_of(metric))
    what, _, statistic = title.rpartition(" ")
    words = {"mean": "mean", "p50": "median", "p90": "90th percentile", "p95": "95th percentile"}
    return f"{words[statistic]} {what}" if statistic in words else title


def _summary_row(row: Row) -> dict[str, str]:
    return {
        "metric": _metric_title(row["metric"]),
        "estimate": number(row, "estimate") if row["n"] else "unavailable",
        "interval": interval(row) if row["n"] else "",
        "based on": counts_in_words(row),
        "from": counted(row["groups"], "call" if row["resampled"] == "call" else "caller"),
    }


def _comparison_row(row: Row) -> dict[str, str]:
    verdict = row["verdict"]
    if plan := further_calls(row):
        verdict += f"; {plan}"
    return {
        "metric": _metric_title(row["metric"]),
        **{
            side: f"{number(row, side)} ({basis(row, f'{side}_count')})" for side in ("baseline", "candidate")
        },
        "difference": number(row, "difference", "+"),
        "interval": interval(row, "+"),
        "verdict": verdict,
    }


def _cell(column: str, value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if column == "signals":
        return str(value).replace("_", " ").replace(" (native)", "")
    if not isinstance(value, float | np.floating):
        return _VALUES.get(column, {}).get(str(value), str(value))
    if column.split("_")[-1] in ("rate", "share"):
        return amount("_rate", float(value))
    if column in _CHANGES:
        return f"{value:+.2f} s"
    if column.startswith("latency") or column in _SECONDS:
        return amount(column, float(value))
    if abs(float(value)) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}" if "threshold" in column else f"{value:.3g}"
