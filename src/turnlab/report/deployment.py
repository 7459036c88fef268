"""What a deployed agent did, for the reader and for the gate."""

import pandas as pd

from turnlab._base.findings import logs as findings
from turnlab._base.wording import counted
from turnlab.core.policies import Policy
from turnlab.formats.logs.setting import turns_by_setting
from turnlab.production.alignment import ALIGNED
from turnlab.production.deployment import Deployment
from turnlab.production.flux import counts
from turnlab.production.logs import Logs
from turnlab.report import output


def describe(deployed: Deployment, logs: Logs, *, private: bool = False) -> None:
    """In a notebook, show what the deployed agent did, which setting it ran, and the logs' caveats.

    The setting is recorded for the gate. With an export's decision log, the run also stores the ``calls``
    table, which marks the calls that were served with the long wait.

    Args:
        deployed: The result of ``align``.
        logs: The logs that it was given.
        private: Whether the run renames its calls. The ``calls`` table is then left out.

    Raises:
        TurnlabError: If the logs and the recordings disagree.
    """
    deployed.require_agreement()
    output.answer(_answer(deployed, logs.synthetic))
    _state_setting(deployed)
    output.findings([*deployed.findings, *logs.findings])
    if "long_wait" in deployed.outcomes:
        _mark_long_waits(deployed, private)


def _answer(deployed: Deployment, is_synthetic: bool) -> str:
    served = deployed.served
    judged = (
        f"This is from {counted(served['turn_id'].nunique(), 'turn')} in {served['call_id'].nunique():,} of "
        f"{counted(len(deployed.clocks), 'call')}{', with synthetic logs' if is_synthetic else ''}."
    )
    return " ".join([_on_the_wait(served[served["label"] == "end"]), _on_the_cutoffs(served), judged])


def _on_the_wait(ends: pd.DataFrame) -> str:
    if ends.empty:
        return "No turn could be timed."
    wait, logged, reply = ends[["latency", "logged_latency", "reply_time"]].mean()
    said = f"On average, your agent decides to answer {wait:.2f} s after the caller's last word"
    if pd.notna(logged):
        said += f" ({logged:.2f} s by the logs' own figures)"
    if pd.notna(reply):
        said += f", and its reply starts after {reply:.2f} s"
    return f"{said}."


def _on_the_cutoffs(served: pd.DataFrame) -> str:
    holds = served[served["label"] == "hold"]
    if holds.empty:
        return "No caller paused in the middle of a turn, so there is no cutoff rate."
    cut = holds[holds["verdict"] == "cutoff"]
    said = f"The agent decided too early in {len(cut):,} of {counted(len(holds), 'mid-turn pause')}"
    said += f" ({len(cut) / len(holds):.0%})"
    if len(cut) and "cutoff_heard" in cut:
        said += f", and the recordings have its voice in {cut['cutoff_heard'].sum():,} of those"
    return f"{said}."


def _state_setting(deployed: Deployment) -> None:
    output.record(origin="deployed")
    uses = turns_by_setting(deployed.settings, deployed.commits)
    if not uses:
        output.say("The logs do not state the deployed setting.")
        return
    if len(uses) > 1:
        rows = [(str(one), one.detector, calls, turns) for one, calls, turns in uses]
        mixed = findings.settings_mixed({words: turns for words, _, _, turns in rows})
        output.findings([mixed])
        output.table("settings", pd.DataFrame(rows, columns=["setting", "detector", "calls", "turns"]))
        output.record(setting=f"a mix of {len(uses)} settings, led by: {uses[0].setting}")
        return

    only, aligned = uses[0].setting, int((deployed.clocks["status"] == ALIGNED).sum())
    words = str(only)
    if len(deployed.settings) < aligned:
        words += f" (stated for {len(deployed.settings):,} of {counted(aligned, 'call')})"
    facts = {"setting": words, "detector": only.detector, "detector_version": only.detector_version}
    output.record(**{name: value for name, value in facts.items() if value})
    if isinstance(only.policy, Policy):
        output.record(threshold=only.policy.threshold, delay=only.policy.delay, timeout=only.policy.timeout)
    detector = f"Its detector: {only.detector} {only.detector_version}".strip()
    if not only.detector:
        detector = "If it has a turn model, the logs do not name it"
    output.say(f"The deployed setting: {words}. {detector}.")


def _mark_long_waits(deployed: Deployment, private: bool) -> None:
    calls = deployed.clocks[["call_id", "long_wait"]]
    if not private:
        output.table("calls", calls, show=False)
    output.record(long_wait_calls=int(calls["long_wait"].sum()))
    outcomes = deployed.outcomes
    marked = outcomes[outcomes["long_wait"]]
    if len(marked):
        found, share = counts(marked), (marked["call_id"].nunique(), outcomes["call_id"].nunique())
        output.findings(
            [findings.long_wait_calls(*share, int(found["cutoffs"]), int(found["holds"]), private)]
        )
