"""What a run keeps of the row that it goes on with, for the gate and for the next notebook."""

import dataclasses
from collections.abc import Mapping

import pandas as pd

from turnlab import report
from turnlab.analysis.menu_table import Selection, chosen
from turnlab.analysis.tables import stack, wait_curve
from turnlab.core.candidates import SILENCE
from turnlab.core.policies import ByState, default_of
from turnlab.detectors.identity import identity
from turnlab.report import output
from turnlab.report.menu_display import storable
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps.base import SettingSweep
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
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


def store_tables(sweep: EndpointSweep | IdealSweep, selection: Selection, menu: pd.DataFrame) -> None:
    """Store the candidates, the frontiers, and the chosen row's details for ``errors`` and the gate.

    Nothing is shown but what a replay had to assume.

    Args:
        sweep: What ``sweep`` returns.
        selection: What its ``select`` returns.
        menu: That selection's menu.
    """
    row = chosen(menu)
    tables = {
        "candidates": storable(selection.candidates),
        "frontier": stack(sweep.frontiers(), "detector"),
        "outcomes": sweep.outcomes(row),
    }
    if (scores := sweep.scores[row["detector"]]) is not None:
        tables |= {"scores": scores, "curve": wait_curve(row["policy"], scores)}
    if not isinstance(sweep, IdealSweep):
        replay = sweep.replay(row)
        report.warn(replay.assumptions())
        tables |= {"settings": sweep.table, "events": replay.events, "defects": replay.defects()}
        tables["waits"] = replay.waits().drop(columns="cause")
    for name, table in tables.items():
        report.table(name, table, show=False)


def show_next_steps(sweep: SettingSweep | IdealSweep, menu: pd.DataFrame, files: Mapping[str, str]) -> None:
    """Show the commands that go on from a menu's chosen row.

    Args:
        sweep: What ``sweep`` or ``sweep_barge_in`` returns.
        menu: Its menu.
        files: What ``offer_files`` returns.
    """
    row = chosen(menu)
    file = None if row["fixed"] or row.name not in files else "{run}/" + files[str(row.name)]
    if isinstance(sweep, IdealSweep):
        if len(sweep.corpus.segments):
            why = "Get the lines to paste. If your agent is not on LiveKit, put pipecat, openai or vapi."
            report.next_step(why, "run", "frontier", runtime="livekit", fixed=bool(row["fixed"]) or None)
    elif not isinstance(sweep, EndpointSweep):
        if file and not sweep.today.file and (sweep.calls.corpus.pauses["label"] == "end").any():
            report.next_step(
                "Choose when the agent answers too, in the same file.", "run", "frontier", today=file
            )
        return
    elif file and sweep.calls.can_tune_barge_in:
        report.next_step(
            "Choose when the agent stops talking too, in the same file.", "run", "barge_in", today=file
        )
    report.next_step("Hear where this setting goes wrong.", "run", "errors", run="{run}")
    if row["detector"] == "tuned":
        report.next_step("See whether more callers would improve the tuned model.", "run", "learning")


def _in_full(policy: Setting | ByState) -> str:
    if isinstance(policy, Setting):
        return f"{policy.version}: {policy.in_words()}; {policy.barge_in_words()}"
    own = {state: setting.in_words() for state, setting in policy.policies.items()}
    in_words = ByState(policy.column, own, policy.default.in_words())
    return f"{policy.default.version}: {in_words}; {policy.default.barge_in_words()}"
