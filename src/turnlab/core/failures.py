"""A setting's failures: how they came about, which are the worst, and what a reader should know of them.

Outcomes may say what the caller noticed, in two optional columns. ``cutoff_heard`` marks the cutoffs in which
the agent began to speak before the caller went on. ``reply_time`` is the seconds from an end to the agent's
first sound. Without them every cutoff counts as heard, and the reply time is the latency.
"""

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.findings import Finding
from turnlab._base.findings import core as wording
from turnlab.core.bootstrap import divide
from turnlab.core.metrics import check_outcomes
from turnlab.core.policies import EPSILON, Policy
from turnlab.core.slices import ENOUGH_CASES

_REMEDIES = {
    "model": "a higher threshold or a longer delay",
    "delay": "a longer delay",
    "timeout": "a longer timeout",
}


def mechanisms(outcomes: pd.DataFrame, policy: object = None) -> pd.DataFrame:
    """Count the cutoffs and the slow answers of ``policy`` by mechanism, with what would help each.

    Args:
        outcomes: What ``evaluate`` returns.
        policy: The ``Policy`` that gave those outcomes. With anything else, such as a curve or a runtime's
            setting, the mechanisms are the values of the outcomes' ``cause``.

    Returns:
        A row for each mechanism: its ``count`` among ``n`` holds or ends, that ``rate``, and ``what_helps``.

    Raises:
        TurnlabError: If the outcomes lack a column or a latency.
    """
    check_outcomes(outcomes)
    hold, end = (outcomes["label"] == label for label in ("hold", "end"))
    cut, answered = (outcomes["verdict"] == verdict for verdict in ("cutoff", "answered"))
    if isinstance(policy, Policy):
        early = outcomes["fire"] < policy.timeout - EPSILON
        outlasts = outcomes["duration"] > policy.timeout + EPSILON
        late_score = early & (outcomes["fire"] > policy.delay + EPSILON)
        speed_up = (
            "a shorter timeout" if policy.threshold is None else "a lower threshold or a better detector"
        )
        found = [
            ("cutoff by the model", cut & early & ~outlasts, hold, _REMEDIES["model"]),
            ("cutoff by the model, timeout next", cut & early & outlasts, hold, "that, and a longer timeout"),
            ("cutoff by the timeout", cut & ~early, hold, _REMEDIES["timeout"]),
            ("slow: waited for the timeout", answered & ~early, end, speed_up),
            ("slow: the score came late", answered & late_score, end, "a faster detector"),
        ]
    else:
        causes = outcomes["cause"].astype(str).str.replace("_", " ")
        found = [
            (f"cutoff: {cause}", cut & hold & (causes == cause), hold, _REMEDIES.get(cause, ""))
            for cause in causes[cut & hold].value_counts().index
        ]
        found += [
            (f"answer: {cause}", answered & (causes == cause), end, "")
            for cause in causes[answered].value_counts().index
        ]
    found.append(("premature answer", outcomes["verdict"] == "premature", end, "a longer delay"))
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

    Cutoffs are ranked by how much too soon the answer came. Slow answers are ranked by the time until
    the reply, and then by how sure the detector was that the caller would go on.

    Args:
        outcomes: What ``evaluate`` or a replay returns.
        kind: "cutoff", "heard" for only the cutoffs that callers heard, or "slow".
        count: The most rows to return.

    Returns:
        Rows of ``outcomes``, the worst first.

    Raises:
        TurnlabError: If the kind is unknown, or the outcomes lack a column or a latency.
    """
    check_outcomes(outcomes)
    checks.require_choice(kind, "kind", ("cutoff", "heard", "slow"))
    checks.require_count(count, "count", least=0)
    if kind == "slow":
        cases = outcomes[outcomes["label"] == "end"]
        order = np.lexsort((cases.get("score", cases["latency"]), -_waits(cases)))
    else:
        cases = outcomes[_heard(outcomes) if kind == "heard" else outcomes["verdict"] == "cutoff"]
        order = np.argsort(cases["fire"] - cases["duration"], kind="stable")
    return cases.iloc[order].drop_duplicates("call_id" if "call_id" in cases else "group").head(count)


def error_findings(outcomes: pd.DataFrame, summary: pd.DataFrame, slices: pd.DataFrame) -> list[Finding]:
    """What stands out among a setting's errors: the cutoffs heard, the longest wait and the worst slice.

    The worst slice has the highest cutoff rate of those with at least ten holds, if that is above the overall
    rate. Slices by length are left out, since long holds always fare worst.

    Args:
        outcomes: What ``evaluate`` or a replay returns.
        summary: ``summarize`` of those outcomes.
        slices: ``summarize_slices`` of them.

    Returns:
        Up to three findings, which read as sentences of an answer.
    """
    check_outcomes(outcomes)
    found = []
    cut = (outcomes["verdict"] == "cutoff") & (outcomes["label"] == "hold")
    if cut.any() and "cutoff_heard" in outcomes:
        found.append(wording.cutoffs_heard(int((cut & _heard(outcomes)).sum()), int(cut.sum())))
    elif cut.any():
        found.append(wording.all_cutoffs_count_as_heard())
    for slowest in worst_cases(outcomes, kind="slow", count=1).to_dict("records"):
        if pd.notna(slowest.get("reply_time")):
            found.append(wording.longest_reply(slowest["reply_time"]))
        else:
            found.append(wording.longest_wait(slowest["latency"]))

    overall = summary["estimate"][summary["metric"] == "cutoff_rate"].item()
    rates = slices[(slices["metric"] == "cutoff_rate") & ~slices["column"].isin(["length", "duration"])]
    worse = rates[(rates["n"] >= ENOUGH_CASES) & (rates["estimate"] > overall)]
    for row in worse.sort_values("estimate", ascending=False, kind="stable").head(1).to_dict("records"):
        found.append(
            wording.worst_slice(
                row["column"],
                row["value"],
                rate=row["estimate"],
                cutoffs=row["count"],
                holds=row["n"],
                hidden=row.get("hidden_count", 0) > 0,
                clear=row["low"] > overall,
            )
        )
    return found


def _heard(outcomes: pd.DataFrame) -> pd.Series:
    cut = outcomes["verdict"] == "cutoff"
    return cut & outcomes["cutoff_heard"].isin([True]) if "cutoff_heard" in outcomes else cut


def _waits(ends: pd.DataFrame) -> pd.Series:
    """An end that got no reply has no reply time, and is charged its latency."""
    return ends["reply_time"].fillna(ends["latency"]) if "reply_time" in ends else ends["latency"]
