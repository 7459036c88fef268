"""What a run tells the gate about the row that it goes on with."""

import dataclasses

import pandas as pd

from turnlab import report
from turnlab.analysis.candidates import SILENCE
from turnlab.analysis.menu_table import chosen
from turnlab.core.policies import ByState, default_of
from turnlab.detectors.identity import identity
from turnlab.report import output
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import wording
from turnlab.runtimes.sweeps.base import SettingSweep
from turnlab.tuning.ideal import IdealSweep

_HEADLINE_METRICS = (
    *("cutoff_rate", "miss_rate", "latency_mean"),
    *("false_interruption_rate", "missed_interruption_rate", "stop_time_mean"),
)


def record_choice(sweep: SettingSweep | IdealSweep, menu: pd.DataFrame, summary: pd.DataFrame) -> None:
    """Record the row that the run goes on with, and its ``summary``, for the gate and a batch's table.

    Args:
        sweep: What ``sweep`` or ``sweep_barge_in`` returns.
        menu: Its menu.
        summary: The summary of the chosen row's outcomes, without slices.
    """
    row, today = chosen(menu), sweep.today
    policy, guaranteed = row["policy"], row["evidence"] == "guaranteed"
    if isinstance(sweep, IdealSweep):
        report.setting(row["detector"], policy, summary, guaranteed=guaranteed)
        return
    setting = default_of(policy)
    facts = {"runtime": setting.version, "guaranteed": guaranteed}
    output.store_facts(setting={**facts, "options": dataclasses.asdict(setting), "text": _in_full(policy)})
    output.record(**facts, setting=_in_full(policy))
    if today.origin == "given":
        output.record(given_setting=_in_full(today.policy))
    model = sweep.replayers.get(row["detector"], sweep.calls).model
    if row["detector"] != SILENCE and model is not None and model.detector is not None:
        output.record(detector_version=identity(model.source, model.detector)["version"])
    for metric in summary[summary["metric"].isin(_HEADLINE_METRICS)].to_dict("records"):
        name = metric["metric"]
        counts = {} if pd.isna(metric["count"]) else {f"{name}_count": metric["count"]}
        output.record(**{name: metric["estimate"], **counts, f"{name}_n": metric["n"]})


def _in_full(policy: Setting | ByState) -> str:
    if isinstance(policy, Setting):
        return f"{policy.version}: {wording.end_of_turn(policy)}; {wording.barge_in(policy)}"
    own = {state: wording.end_of_turn(setting) for state, setting in policy.policies.items()}
    in_words = ByState(policy.column, own, wording.end_of_turn(policy.default))
    return f"{policy.default.version}: {in_words}; {wording.barge_in(policy.default)}"
