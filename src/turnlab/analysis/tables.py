"""Results side by side, as tables and figures want them."""

from collections.abc import Mapping

import pandas as pd


def stack(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table from several, with their names in a first column.

    Args:
        tables: Tables with like columns, by name.
        column: What to call the column of names.

    Returns:
        All their rows in order, numbered anew.

    >>> stack({"a": pd.DataFrame({"n": [1]}), "b": pd.DataFrame({"n": [2]})}, "detector").to_dict("list")
    {'detector': ['a', 'b'], 'n': [1, 2]}
    """
    return pd.concat(tables, names=[column]).reset_index(level=0).reset_index(drop=True)


def points(outcomes: Mapping[str, pd.DataFrame], *others: pd.DataFrame) -> pd.DataFrame:
    """Named outcomes as points for ``plots.frontier``.

    Args:
        outcomes: Each point's outcomes, by its name.
        *others: Tables of further points, such as ``Sweep.operating_points``.

    Returns:
        A row for each ``point``, with its ``cutoffs``, ``holds``, ``ends`` and ``latency_mean``.
    """
    rows = [
        {
            "point": name,
            "cutoffs": ((table["verdict"] == "cutoff") & (table["label"] == "hold")).sum(),
            "holds": (table["label"] == "hold").sum(),
            "ends": (table["label"] == "end").sum(),
            "latency_mean": table["latency"].mean(),
        }
        for name, table in outcomes.items()
    ]
    return pd.concat([pd.DataFrame(rows), *others], ignore_index=True)
