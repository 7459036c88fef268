"""Results side by side, as tables and figures want them."""

from collections.abc import Mapping

import pandas as pd


def stack(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table from several, with their names in a first ``column``."""
    return pd.concat(tables, names=[column]).reset_index(level=0).reset_index(drop=True)


def points(outcomes: Mapping[str, pd.DataFrame], *others: pd.DataFrame) -> pd.DataFrame:
    """Named outcomes as points for ``plots.frontier``, followed by the rows of ``others``."""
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
