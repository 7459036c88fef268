"""Results side by side, as tables and figures want them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab.core.policies import ByState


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


def wait_curve(policy: Any, scores: pd.DataFrame) -> pd.DataFrame:
    """The wait that a policy gives at each percentile of a detector's scores.

    Args:
        policy: That of a menu's row, with or without a runtime.
        scores: The detector's scores.

    Returns:
        Rows of ``state``, ``percentile``, ``score`` and ``wait``. The state is "all" unless the policy has
        one for each. A setting whose waits are not fixed has no rows.

    >>> from turnlab import Curve
    >>> table = wait_curve(Curve([(0, 2), (1, 1)]), pd.DataFrame({"score": [0.0, 1.0]}))
    >>> table.query("percentile == 50").wait.item()
    1.5
    """
    percentile = np.arange(101)
    finite = scores["score"][np.isfinite(scores["score"])]
    levels = pd.DataFrame({"percentile": percentile, "score": finite.quantile(percentile / 100).to_numpy()})
    tables = [levels[:0].assign(state="all", wait=0.0)]
    for state, own in (policy.policies if isinstance(policy, ByState) else {"all": policy}).items():
        if (fixed := getattr(own, "nominal_policy", own)) is not None:
            tables.append(levels.assign(state=state, wait=fixed.wait_after(levels["score"].to_numpy())))
    return pd.concat(tables, ignore_index=True)[["state", "percentile", "score", "wait"]]
