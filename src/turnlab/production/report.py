"""A deployed agent's results in words."""

import pandas as pd

from turnlab._base.wording import counted
from turnlab.analysis.tables import points
from turnlab.production.alignment import ALIGNED
from turnlab.production.deployment import DELAYS, Deployment
from turnlab.production.logs import Logs
from turnlab.production.pause_matching import IN_SPEECH
from turnlab.report import output
from turnlab.report.sentences import headline

#: A smaller gain in seconds would not show in the sentence.
_NOTICEABLE = 0.01


def verdict(deployed: Deployment, summary: pd.DataFrame, delays: pd.DataFrame, headroom: pd.DataFrame) -> str:
    """What the agent did, and the best that a frontier offers at the same cost."""
    sentences = [f"{headline(summary)} until it decides."]
    means = delays[delays["metric"] == "latency_mean"].set_index("delay")["estimate"]
    if (heard := means.get(DELAYS["audible_delay"])) is not None:
        sentences.append(f"Its reply starts on the recording after {heard:.2f} s.")
    if in_speech := int((deployed.commits["place"] == IN_SPEECH).sum()):
        total = counted(len(deployed.commits), "commit")
        sentences.append(f"Besides, {in_speech:,} of its {total} came while the caller was speaking.")
    agent = points({"deployed": deployed.outcomes}).iloc[0]
    safer = headroom[(headroom["aim"] == "no longer a wait") & (headroom["cutoffs"] < agent["cutoffs"])]
    faster = headroom[
        (headroom["aim"] == "no more cutoffs")
        & (headroom["latency_mean"] < agent["latency_mean"] - _NOTICEABLE)
    ]
    gains = [
        f"with no longer a wait, {row.detector} could cut off {row.cutoffs:,}"
        for row in safer.nsmallest(1, "cutoffs").itertuples()
    ] + [
        f"with no more cutoffs, {row.detector} could decide in {row.latency_mean:.2f} s"
        for row in faster.nsmallest(1, "latency_mean").itertuples()
    ]
    sentences.append(
        f"At best on these calls, with no guarantee for new ones: {'; '.join(gains)}."
        if gains
        else "No setting swept here does better on one axis without doing worse on the other."
    )
    return " ".join(sentences)


def impossible(logs: Logs) -> None:
    """Count the impossible values by kind, and list them."""
    output.record(impossible_values=len(logs.impossible))
    output.say(
        f"{counted(len(logs.impossible), 'impossible value')} in logs of {counted(len(logs.calls), 'call')} "
        f"with {counted(len(logs.commits), 'commit')}."
    )
    if len(logs.impossible):
        output.table("impossible_counts", logs.impossible["problem"].value_counts().reset_index())
    output.table("impossible", logs.impossible, show=not logs.impossible.empty)


def clocks(deployed: Deployment) -> None:
    """Say how well the logs fit the recordings, and list the calls that were left out."""
    table = deployed.clocks
    aligned = table[table["status"] == ALIGNED]
    text = f"{len(aligned):,} of {counted(len(table), 'call')} are aligned."
    if fit := aligned["edges_that_fit"].sum():
        text += (
            f" In them, {fit:,} of {aligned['edges'].sum():,} logged edges of speech fit the labels. "
            f"The call that fits worst is {1000 * aligned['residual'].abs().max():.0f} ms off at the median."
        )
    output.say(text)
    output.table("clocks", table, show=False)
    if len(aligned) < len(table):
        output.table("left_out", table.drop(aligned.index)[["call_id", "status", "edges", "edges_that_fit"]])
