"""What Deepgram Flux would have done with a lower ``eot_threshold``."""

import warnings

import numpy as np
import pandas as pd

from turnlab.corpus.corpus import Corpus
from turnlab.formats.logs import deepgram
from turnlab.production.deployment import Deployment
from turnlab.production.pause_matching import LoggedCall

#: The thresholds that every release of Flux accepts.
_THRESHOLDS = np.round(np.arange(0.5, 0.901, 0.05), 2)
_COLUMNS = ["eot_threshold", "cutoffs", "holds", "early_ends", "ends", "latency_mean", "latency_saved"]


def flux_thresholds(deployed: Deployment, corpus: Corpus) -> pd.DataFrame:
    """A row for each ``eot_threshold`` that the logged confidences can speak for.

    A turn's confidences stop where the deployed threshold ended it, so no higher one can be judged. A lower
    one commits wherever the confidence rises to it. What follows such a commit is taken as it was logged,
    although Flux would have begun a new turn.

    Args:
        deployed: The result of ``align``.
        corpus: The corpus that it was given.

    Returns:
        ``eot_threshold``, ``cutoffs`` of ``holds``, ``early_ends`` (those with a commit in mid-speech) of
        ``ends``, and ``latency_mean``. Where neither count is above the agent's own, ``latency_saved`` is
        how much sooner it decides. The table is empty if no call has Flux's messages.
    """
    calls = deployed.clocks["call_id"][deployed.clocks["runtime"] == deepgram.RUNTIME]
    commits = deployed.commits[deployed.commits["call_id"].isin(calls)]
    by_confidence = commits[~commits["cause"].isin(["timeout", "manual"])]
    thresholds = _THRESHOLDS[~(by_confidence["score"].min() < _THRESHOLDS)]
    tables = (deployed.pauses, corpus.turns, commits, deployed.predictions)
    rows = [table.groupby("call_id").indices for table in tables]

    judged = []
    for call_id in calls[calls.isin(deployed.pauses["call_id"])]:
        pauses, turns, logged, confidences = (
            table.iloc[positions.get(call_id, [])] for table, positions in zip(tables, rows, strict=True)
        )
        for threshold in thresholds:
            call = LoggedCall(pauses, turns, _commits_at(threshold, logged, confidences))
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # They are in early_ends.
                judged.append(call.outcomes().assign(eot_threshold=threshold))
    if not judged:
        return pd.DataFrame(columns=_COLUMNS)
    counted = [
        {"eot_threshold": threshold, **counts(outcomes)}
        for threshold, outcomes in pd.concat(judged).groupby("eot_threshold")
    ]
    table = pd.DataFrame(counted)
    agent = counts(deployed.served[deployed.served["call_id"].isin(calls)])
    is_as_safe = (table["cutoffs"] <= agent["cutoffs"]) & (table["early_ends"] <= agent["early_ends"])
    return table.assign(latency_saved=(agent["latency_mean"] - table["latency_mean"]).where(is_as_safe))


def counts(outcomes: pd.DataFrame) -> dict[str, float]:
    """The columns of ``flux_thresholds`` for one table of outcomes."""
    hold, end = outcomes["label"] == "hold", outcomes["label"] == "end"
    too_early = outcomes["verdict"].isin(["cutoff", "premature"])
    return {
        "cutoffs": int((hold & too_early).sum()),
        "holds": int(hold.sum()),
        "early_ends": int((end & too_early).sum()),
        "ends": int(end.sum()),
        "latency_mean": outcomes["latency"].mean(),
    }


def _commits_at(threshold: float, logged: pd.DataFrame, confidences: pd.DataFrame) -> pd.DataFrame:
    """Each rise to the threshold, and each logged commit that no such rise had anticipated."""
    times = confidences["time"].to_numpy()
    above = np.append(False, confidences["probability"].to_numpy() >= threshold)
    ended = logged["commit"].dropna().to_numpy()
    new_turn = np.diff(np.searchsorted(ended, times), prepend=-1) > 0
    rises = times[above[1:] & (new_turn | ~above[:-1])]
    anticipated = above[np.searchsorted(times, ended, "right")]
    return pd.DataFrame({"commit": np.union1d(rises, ended[~anticipated])}).reindex(columns=logged.columns)
