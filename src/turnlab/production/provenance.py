"""What a deployed agent's results are of, for the reader and for the gate."""

import pandas as pd

from turnlab import report
from turnlab._base.wording import counted
from turnlab.core.policies import Policy
from turnlab.production.alignment import ALIGNED
from turnlab.production.deployment import Deployment
from turnlab.production.flux import counts
from turnlab.production.logs import Logs
from turnlab.production.setting import turns_by_setting


def describe(deployed: Deployment, logs: Logs, *, private: bool = False) -> None:
    """Show the logs' caveats and the deployed setting, and record that setting for the gate.

    With an export's decision log, also store the ``calls`` table that marks the calls with the long wait.

    Args:
        deployed: The result of ``align``.
        logs: The logs that it was given.
        private: Whether the run renames its calls. No log or file is then named, and that table is left out.
    """
    caveats = "\n".join(note for note in deployed.notes if note != deployed.omissions)
    if caveats:
        report.warn(caveats)
    _state_setting(deployed)
    if "long_wait" in deployed.outcomes:
        _mark_long_waits(deployed, private)


def _state_setting(deployed: Deployment) -> None:
    report.record(origin="deployed")
    aligned = int((deployed.clocks["status"] == ALIGNED).sum())
    shown = turns_by_setting(deployed.settings, deployed.commits)
    if not shown:
        report.say("The logs do not state the deployed setting.")
    elif len(shown) > 1:
        rows = [(str(one), one.detector, calls, turns) for one, calls, turns in shown]
        mix = "; ".join(f"{words} ({counted(turns, 'turn')})" for words, _, _, turns in rows[:3])
        report.warn(f"The logs show {len(shown)} settings, and the results mix them. Most used: {mix}.")
        report.table("settings", pd.DataFrame(rows, columns=["setting", "detector", "calls", "turns"]))
        report.record(setting=f"a mix of {len(shown)} settings, led by: {mix}")
    else:
        only = shown[0].setting
        words, detector, version, policy = str(only), only.detector, only.detector_version, only.policy
        if len(deployed.settings) < aligned:
            words += f" (stated for {len(deployed.settings):,} of {counted(aligned, 'call')})"
        facts = {"setting": words, "detector": detector, "detector_version": version}
        report.record(**{name: value for name, value in facts.items() if value})
        if isinstance(policy, Policy):
            report.record(threshold=policy.threshold, delay=policy.delay, timeout=policy.timeout)
        if not detector:
            report.say(f"The deployed setting: {words}. If it has a turn model, the logs do not name it.")
        else:
            report.say(f"The deployed setting: {words}. Its detector: {f'{detector} {version}'.strip()}.")


def _mark_long_waits(deployed: Deployment, private: bool) -> None:
    calls = deployed.clocks[["call_id", "long_wait"]]
    if private:
        next_step = "run this report again without private, which renames the calls"
    else:
        report.table("calls", calls, show=False)
        next_step = 'give it -p load_options "{calls_table: RUN/calls.parquet}", where RUN is this folder'
    report.record(long_wait_calls=int(calls["long_wait"].sum()))
    marked = deployed.outcomes[deployed.outcomes["long_wait"]]
    if marked.empty:
        return
    found = counts(marked)
    report.say(
        f"Served with the long wait: {marked['call_id'].nunique():,} of "
        f"{counted(deployed.outcomes['call_id'].nunique(), 'call')}, in which the agent cut off "
        f"{found['cutoffs']:,} of {counted(int(found['holds']), 'hold')}. They are marked in the outcomes, "
        f"and are not part of the setting's results. To mark them in the next frontier run, {next_step}."
    )
