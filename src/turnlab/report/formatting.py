"""Tables as a person reads them: percentages, seconds, and counts beside every rate."""

from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.wording import amount, counted, title_of

_SUMMARY = ["metric", "estimate", "low", "high", "n", "groups", "count", "per", "resampled"]
_COMPARISON = [
    *("metric", "baseline", "candidate", "difference", "low", "high", "verdict"),
    *("baseline_count", "candidate_count", "n", "groups"),
]


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with every cell as text."""
    for columns, rewrite in ((_SUMMARY, _summary_row), (_COMPARISON, _comparison_row)):
        if len(table) and set(columns) <= set(table.columns):
            rows = pd.DataFrame([rewrite(row) for row in table.to_dict("records")], index=table.index)
            table = pd.concat([table.drop(columns=columns), rows], axis=1)
    cells = {
        str(column).replace("_", " "): [_cell(str(column), value) for value in table[column]]
        for column in table
    }
    return pd.DataFrame(cells, dtype=object)


def _interval(row: dict[Any, Any], sign: str = "") -> str:
    if pd.isna(row["low"]):
        return "needs two groups" if row["n"] else ""
    return " to ".join(amount(row["metric"], row[edge], sign) for edge in ("low", "high"))


def _summary_row(row: dict[Any, Any]) -> dict[str, str]:
    cases = counted(row["n"], row["per"])
    return {
        "metric": title_of(row["metric"]),
        "estimate": amount(row["metric"], row["estimate"]) if row["n"] else "unavailable",
        "interval": _interval(row),
        "based on": cases if pd.isna(row["count"]) else f"{row['count']:,} of {cases}",
        "resampled": counted(row["groups"], row["resampled"]),
    }


def _comparison_row(row: dict[Any, Any]) -> dict[str, str]:
    def side(name: str) -> str:
        count = row[f"{name}_count"]
        basis = f"n = {row['n']:,}" if pd.isna(count) else f"{count:,}/{row['n']:,}"
        return f"{amount(row['metric'], row[name])} ({basis})"

    return {
        "metric": title_of(row["metric"]),
        "baseline": side("baseline"),
        "candidate": side("candidate"),
        "difference": amount(row["metric"], row["difference"], "+"),
        "interval": _interval(row, "+"),
        "verdict": row["verdict"],
    }


def _cell(column: str, value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if column.split("_")[-1] in ("rate", "share"):
        return amount("_rate", float(value))
    if column.startswith("latency") or column in ("delay", "timeout", "duration", "fire"):
        return amount(column, float(value))
    if abs(float(value)) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}" if "threshold" in column else f"{value:.3g}"
