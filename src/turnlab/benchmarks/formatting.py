"""Figures as text: every rate with its count and denominator, and every estimate with its interval."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.wording import title_of

NO_VALUE = "undefined"


def number(value: float, unit: str, *, signed: bool = False) -> str:
    """A figure in its unit, which is ``%``, ``ms`` (from seconds), ``s`` or ``/h``.

    >>> number(0.051, "%"), number(0.051, "%", signed=True), number(0.5431, "ms")
    ('5.1%', '+5.1 points', '543 ms')
    """
    if pd.isna(value):
        return NO_VALUE
    if math.isinf(value):
        return "out of reach"
    scale, digits, suffix = {
        "%": (100, 1, " points" if signed else "%"),
        "ms": (1000, 0, " ms"),
        "s": (1, 3, " s"),
        "/h": (1, 0, " an hour"),
    }[unit]
    return f"{value * scale:{'+' if signed else ''}z.{digits}f}{suffix}"


def interval(row: Mapping[Any, Any], *, signed: bool = False) -> str:
    if pd.isna(row["low"]) or pd.isna(row["high"]):
        return "no interval"
    low, high = (number(row[edge], row["unit"], signed=signed) for edge in ("low", "high"))
    bare = math.isfinite(row["low"]) and math.isfinite(row["high"])
    return f"{low.split()[0].rstrip('%') if bare else low} to {high}"


def basis(row: Mapping[Any, Any]) -> str:
    """What a figure rests on."""
    if pd.isna(row["count"]):
        return f"n = {row['n']:,.0f}"
    if row["unit"] == "/h":
        return f"{row['count']:,.0f} in {row['n']:.3g} h"
    return f"{row['count']:,.0f}/{row['n']:,.0f}"


def figure(row: Mapping[Any, Any]) -> str:
    if pd.isna(row["estimate"]):
        return "out of reach" if pd.isna(row["n"]) else f"{NO_VALUE} (n = 0)"
    return f"{number(row['estimate'], row['unit'])} ({basis(row)}; {interval(row)})"


def side_by_side(figures: pd.DataFrame, rows: list[str], across: str) -> pd.DataFrame:
    """Figures as text, with a column for each value of ``across``. Rows keep their order."""
    cells: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in figures.to_dict("records"):
        cells.setdefault(tuple(row[key] for key in rows), {})[row[across]] = row.get("text") or figure(row)
    left = pd.DataFrame(list(cells), columns=rows)
    return pd.concat([left, pd.DataFrame(list(cells.values())).fillna("")], axis=1)


def brief(row: Mapping[Any, Any]) -> str:
    """A figure without its interval."""
    return (
        figure(row) if pd.isna(row["estimate"]) else f"{number(row['estimate'], row['unit'])} ({basis(row)})"
    )


def change(row: Mapping[Any, Any]) -> str:
    """A paired difference with its interval."""
    return f"{number(row['difference'], row['unit'], signed=True)} ({interval(row, signed=True)})"


def described(figures: pd.DataFrame) -> pd.DataFrame:
    """Rows of ``Results.figures`` with a ``figure`` and a ``unit``, as the headlines have."""
    metric = figures["metric"].astype(str)
    unit = np.select([metric.str.startswith("latency"), metric.str.endswith("per_hour")], ["ms", "/h"], "%")
    return figures.assign(
        figure=metric.replace("latency_p10", "10th percentile latency").map(title_of), unit=unit
    )


def joined(parts: Sequence[str]) -> str:
    """
    >>> joined(["a", "b", "c"]), joined(["a"])
    ('a, b and c', 'a')
    """
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
