"""Sorting a policy's failures by how they came about."""

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab.core.bootstrap import divide
from turnlab.core.metrics import check_outcomes
from turnlab.core.policies import EPSILON, Policy


def mechanisms(outcomes: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """Count the cutoffs and the slow answers of ``policy`` by mechanism, with what would help each.

    Args:
        outcomes: What ``evaluate`` returns.
        policy: The policy that gave those outcomes.

    Returns:
        A row for each mechanism: its ``count`` among ``n`` holds or ends, that ``rate``, and ``what_helps``.

    Raises:
        TurnlabError: If the outcomes lack a column or a latency.
    """
    check_outcomes(outcomes)
    hold, end = (outcomes["label"] == label for label in ("hold", "end"))
    cut, answered = (outcomes["verdict"] == verdict for verdict in ("cutoff", "answered"))
    early = outcomes["fire"] < policy.timeout - EPSILON
    outlasts = outcomes["duration"] > policy.timeout + EPSILON
    found = [
        ("cutoff by the model", cut & early & ~outlasts, hold, "a higher threshold or a longer delay"),
        ("cutoff by the model, timeout next", cut & early & outlasts, hold, "both, and a longer timeout"),
        ("cutoff by the timeout", cut & ~early, hold, "a longer timeout"),
        ("slow: waited for the timeout", answered & ~early, end, "a lower threshold or a better detector"),
        (
            "slow: the score came late",
            answered & early & (outcomes["fire"] > policy.delay + EPSILON),
            end,
            "a faster detector",
        ),
        ("premature answer", outcomes["verdict"] == "premature", end, "a longer delay"),
    ]
    if "latest" in outcomes:
        due = end & outcomes["latest"].notna()
        found.append(("missed answer", outcomes["verdict"] == "missed", due, "a shorter timeout"))
    rows = [
        (name, rows.sum(), among.sum(), "hold" if among is hold else "end", remedy)
        for name, rows, among, remedy in found
    ]
    table = pd.DataFrame(rows, columns=["mechanism", "count", "n", "per", "what_helps"])
    table.insert(4, "rate", divide(table["count"].to_numpy(), table["n"].to_numpy()))
    return table


def worst_cases(outcomes: pd.DataFrame, *, kind: str = "cutoff", count: int = 3) -> pd.DataFrame:
    """The worst outcomes of a ``kind``, at most one from each call.

    Cutoffs are ranked by how much too soon the answer came. Slow answers are ranked by latency, and
    then by how sure the detector was that the caller would go on.

    Args:
        outcomes: What ``evaluate`` or a replay returns.
        kind: "cutoff" or "slow".
        count: The most rows to return.

    Returns:
        Rows of ``outcomes``, the worst first.

    Raises:
        TurnlabError: If the kind is unknown, or the outcomes lack a column or a latency.
    """
    check_outcomes(outcomes)
    checks.require_choice(kind, "kind", ("cutoff", "slow"))
    checks.require_count(count, "count", least=0)
    if kind == "cutoff":
        cases = outcomes[outcomes["verdict"] == "cutoff"]
        order = np.argsort(cases["fire"] - cases["duration"], kind="stable")
    else:
        cases = outcomes[outcomes["label"] == "end"]
        order = np.lexsort((cases.get("score", cases["latency"]), -cases["latency"]))
    return cases.iloc[order].drop_duplicates("call_id" if "call_id" in cases else "group").head(count)
