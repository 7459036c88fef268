"""A deployed agent's results in words."""

import pandas as pd

from turnlab._base.redaction import Redaction
from turnlab._base.wording import counted
from turnlab.analysis.tables import points
from turnlab.corpus.corpus import Corpus
from turnlab.endpointing.policy import Policy
from turnlab.production.alignment import ALIGNED
from turnlab.production.deployment import DELAYS, Deployment
from turnlab.production.flux_thresholds import counts, flux_thresholds
from turnlab.production.logs import Logs
from turnlab.production.pause_matching import IN_SPEECH
from turnlab.production.readers import deepgram
from turnlab.production.setting import turns_by_setting
from turnlab.report import output
from turnlab.report.sentences import headline

#: A smaller gain in seconds would not show in the sentence.
_NOTICEABLE = 0.01
#: The causes in a decision log that mean that the detector gave no score.
_FAILURES = ("sidecar_slow", "sidecar_down", "sidecar_mismatch", "error")


def coverage(deployed: Deployment) -> str:
    """How many calls and turns the answer rests on, and how many were left out and why."""
    calls, turns = (deployed.outcomes[column].nunique() for column in ("call_id", "turn_id"))
    judged = f"Judged {counted(turns, 'turn')} in {calls:,} of {counted(len(deployed.clocks), 'call')}."
    return f"{judged} {deployed.omissions}".strip()


def caveats(deployed: Deployment, logs: Logs, *, private: bool = False) -> None:
    """Show the notes that ``coverage`` does not give. A ``private`` run names no log or file in them."""
    text = "\n".join(note for note in deployed.notes if note != deployed.omissions)
    if private:
        text = Redaction(secrets=[*logs.files, *logs.calls["call_id"]]).text(text)
    if text:
        output.warn(text)


def verdict(deployed: Deployment, summary: pd.DataFrame, delays: pd.DataFrame, headroom: pd.DataFrame) -> str:
    """What the agent did, and the best that a frontier offers at the same cost.

    Args:
        deployed: The result of ``align``.
        summary: Its ``summary()``.
        delays: Its ``delays()``.
        headroom: Its ``headroom(frontiers)``.

    Returns:
        Sentences that go on from a subject such as "With the deployed agent,".
    """
    sentences = [f"{headline(summary)} until it decides."]
    if len(stated := deployed.served["logged_latency"].dropna()):
        sentences.append(f"The log's own mean is {stated.mean():.2f} s, over {counted(len(stated), 'end')}.")
    means = delays[delays["metric"] == "latency_mean"].set_index("delay")["estimate"]
    if (heard := means.get(DELAYS["audible_delay"])) is not None:
        sentences.append(f"Its reply starts on the recording after {heard:.2f} s.")
    commits = deployed.commits[deployed.commits["call_id"].isin(deployed.served["call_id"])]
    if in_speech := int((commits["place"] == IN_SPEECH).sum()):
        total = counted(len(commits), "commit")
        sentences.append(f"{in_speech:,} of its {total} came while the caller was speaking.")
    agent = points({"deployed": deployed.served}).iloc[0]
    safer = headroom[(headroom["aim"] == "no longer a wait") & (headroom["cutoffs"] < agent["cutoffs"])]
    faster = headroom[
        (headroom["aim"] == "no more cutoffs")
        & (headroom["latency_mean"] < agent["latency_mean"] - _NOTICEABLE)
    ]
    gains = []
    for row in safer.nsmallest(1, "cutoffs").itertuples():
        gains.append(f"with no longer a wait, {row.detector} could cut off {row.cutoffs:,}")
    for row in faster.nsmallest(1, "latency_mean").itertuples():
        gains.append(f"with no more cutoffs, {row.detector} could decide in {row.latency_mean:.2f} s")
    if gains:
        sentences.append(f"At best on these calls, with no guarantee for new ones: {'; '.join(gains)}.")
    else:
        sentences.append("No setting swept here does better on one axis without doing worse on the other.")
    return " ".join(sentences)


def setting(deployed: Deployment, *, private: bool = False) -> None:
    """State the deployed setting as far as the logs show it, and record it for the gate.

    With an export's decision log, also count the decisions by cause, and store the ``calls`` table that
    marks the calls served with the long wait.

    Args:
        deployed: The result of ``align``.
        private: Whether the run renames its calls. The table is then left out.
    """
    _state_setting(deployed)
    if len(deployed.decisions):
        _count_decisions(deployed.decisions)
    if "long_wait" in deployed.outcomes:
        _mark_long_waits(deployed, private)


def _state_setting(deployed: Deployment) -> None:
    output.record(origin="deployed")
    aligned = int((deployed.clocks["status"] == ALIGNED).sum())
    shown = turns_by_setting(deployed.settings, deployed.commits)
    if not shown:
        output.say("The logs do not state the deployed setting.")
    elif len(shown) > 1:
        rows = [(str(one), one.detector, calls, turns) for one, calls, turns in shown]
        mix = "; ".join(f"{words} ({counted(turns, 'turn')})" for words, _, _, turns in rows[:3])
        output.warn(f"The logs show {len(shown)} settings, and the results mix them. Most used: {mix}.")
        output.table("settings", pd.DataFrame(rows, columns=["setting", "detector", "calls", "turns"]))
        output.record(setting=f"a mix of {len(shown)} settings, led by: {mix}")
    else:
        only = shown[0].setting
        words, detector, version, policy = str(only), only.detector, only.detector_version, only.policy
        if len(deployed.settings) < aligned:
            words += f" (stated for {len(deployed.settings):,} of {counted(aligned, 'call')})"
        facts = {"setting": words, "detector": detector, "detector_version": version}
        output.record(**{name: value for name, value in facts.items() if value})
        if isinstance(policy, Policy):
            output.record(threshold=policy.threshold, delay=policy.delay, timeout=policy.timeout)
        if not detector:
            output.say(f"The deployed setting: {words}. If it has a turn model, the logs do not name it.")
        else:
            output.say(f"The deployed setting: {words}. Its detector: {f'{detector} {version}'.strip()}.")


def _count_decisions(decisions: pd.DataFrame) -> None:
    if failed := int(decisions["cause"].isin(_FAILURES).sum()):
        output.warn(
            f"The detector gave no score in {failed:,} of {counted(len(decisions), 'decision')}. The agent "
            "then waits for its timeout, so it was slower than the setting that was measured."
        )
    output.table("causes", decisions[["action", "cause"]].value_counts().reset_index(name="decisions"))


def _mark_long_waits(deployed: Deployment, private: bool) -> None:
    calls = deployed.clocks[["call_id", "long_wait"]]
    if private:
        next_step = "run this report again without private, which renames the calls"
    else:
        output.table("calls", calls, show=False)
        next_step = 'give it -p load_options "{calls_table: RUN/calls.parquet}", where RUN is this folder'
    output.record(long_wait_calls=int(calls["long_wait"].sum()))
    marked = deployed.outcomes[deployed.outcomes["long_wait"]]
    if marked.empty:
        return
    found = counts(marked)
    output.say(
        f"Served with the long wait: {marked['call_id'].nunique():,} of "
        f"{counted(deployed.outcomes['call_id'].nunique(), 'call')}, in which the agent cut off "
        f"{found['cutoffs']:,} of {counted(int(found['holds']), 'hold')}. They are marked in the outcomes, "
        f"and are not part of the setting's results. To mark them in the next frontier run, {next_step}."
    )


def flux_threshold(deployed: Deployment, corpus: Corpus) -> None:
    """With Deepgram Flux's messages, show what each ``eot_threshold`` would have done, and name the best.

    Args:
        deployed: The result of ``align``.
        corpus: The corpus that it was given.
    """
    calls = deployed.clocks["call_id"][deployed.clocks["runtime"] == deepgram.RUNTIME]
    table = flux_thresholds(deployed, corpus)
    if table.empty:
        return
    agent = counts(deployed.served[deployed.served["call_id"].isin(calls)])
    as_safe = table[(table["cutoffs"] <= agent["cutoffs"]) & (table["early_ends"] <= agent["early_ends"])]
    faster = as_safe[as_safe["latency_mean"] < agent["latency_mean"] - _NOTICEABLE]
    advice = "No lower eot_threshold decides sooner on these calls without cutting off more."
    if len(faster):
        best = faster.sort_values(["latency_mean", "eot_threshold"], ascending=[True, False]).iloc[0]
        advice = (
            f"With eot_threshold={best['eot_threshold']:g}, Flux would have decided in "
            f"{best['latency_mean']:.2f} s instead of {agent['latency_mean']:.2f} s, and cut off "
            f"{best['cutoffs']:,.0f} of {counted(int(best['holds']), 'hold')}, which is no more than it did. "
            "That is the best on these calls, with no guarantee for new ones."
        )
        output.record(eot_threshold=best["eot_threshold"])
    output.say(
        f"{advice} Its confidences stop where it ended a turn, so a threshold above the deployed one cannot "
        "be judged: serve some calls with a high one for that."
    )
    output.table("flux_thresholds", table)


def impossible(logs: Logs) -> None:
    """Count the impossible values in ``logs`` by kind, and store them as the table ``impossible``."""
    output.record(impossible_values=len(logs.impossible))
    output.say(
        f"{counted(len(logs.impossible), 'impossible value')} in logs of {counted(len(logs.calls), 'call')} "
        f"with {counted(len(logs.commits), 'commit')}."
    )
    if len(logs.impossible):
        output.table("impossible_counts", logs.impossible["problem"].value_counts().reset_index())
    output.table("impossible", logs.impossible, show=not logs.impossible.empty)


def clocks(deployed: Deployment) -> None:
    """Say how well the logs fit the recordings, and list the calls and turns that were left out."""
    table = deployed.clocks
    aligned = table[table["status"] == ALIGNED]
    text = f"{len(aligned):,} of {counted(len(table), 'call')} are aligned."
    if fit := aligned["edges_that_fit"].sum():
        text += (
            f" In them, {fit:,} of {aligned['edges'].sum():,} logged edges of speech fit the labels. "
            f"The call that fits worst is {1000 * aligned['residual'].abs().max():.0f} ms off at the median."
        )
    if len(stepped := aligned[aligned["steps"] > 0]):
        text += (
            f" In {counted(len(stepped), 'call')} the recording steps against its log, by up to "
            f"{stepped['gained'].abs().max():.1f} s in all."
        )
    output.say(text)
    output.table("clocks", table, show=False)
    if len(aligned) < len(table):
        output.table("left_out", table.drop(aligned.index)[["call_id", "status", "edges", "edges_that_fit"]])
    if len(deployed.left_out):
        output.table("turns_left_out", deployed.left_out)
