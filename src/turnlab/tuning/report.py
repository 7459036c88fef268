"""What a run leaves behind: a file for each row, its record for the gate, and the next commands."""

import dataclasses
from collections.abc import Mapping

import pandas as pd

from turnlab import report
from turnlab.analysis.candidates import SILENCE
from turnlab.analysis.menu_table import chosen
from turnlab.detectors.identity import identity
from turnlab.endpointing.policy import ByState, Policy
from turnlab.report import commands, downloads, kernel, output
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.export import render
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import wording
from turnlab.runtimes.sweeps.base import SettingSweep
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep
from turnlab.tuning.ideal import IdealSweep

_HEADLINE_METRICS = (
    *("cutoff_rate", "miss_rate", "latency_mean"),
    *("false_interruption_rate", "missed_interruption_rate", "stop_time_mean"),
)


def files(sweep: SettingSweep | IdealSweep, menu: pd.DataFrame, *, seed: int = 0) -> dict[str, str]:
    """Offer each row's file with the lines that load it, and store it as export/OPTION/ in the run folder.

    Returns:
        Each exported row's path in the run folder.
    """
    if isinstance(sweep, IdealSweep):
        return {}
    if not render.can_export(sweep.today.setting):
        output.say("The neutral policy belongs to no runtime, so there is nothing to export.")
        return {}
    paths, offered = {}, set()
    leading = menu.attrs["option"]
    for option in dict.fromkeys([leading, *menu.index]):
        try:
            made = export_of(sweep, menu, option, seed=seed)
        except render.CannotExport as refusal:
            output.show_text(f'"{option}" has no file. {refusal}', "alert" if option == leading else "export")
            output.record(
                **{"export_refused" if option == leading else f"{option}_export_refused": str(refusal)}
            )
            continue
        paths[option] = f"export/{option}/{made.name}"
        if path := output.stored_path(made.name, "", f"export/{option}"):
            made.save(path)
        if menu.loc[option, "policy"] not in offered or option == "guaranteed":
            offered.add(menu.loc[option, "policy"])
            _offer(made, menu, option, type(sweep.today.setting).__name__, is_stored=path is not None)
    return paths


def export_of(sweep: SettingSweep, menu: pd.DataFrame, option: str, *, seed: int = 0) -> render.Export:
    """One row's file. If today's is an export with the other choice, answering or stopping, it has both."""
    advice, today = sweep.advice(menu, option, seed=seed), sweep.today
    previous, file = None if today.fixed else today.previous, today.file
    if previous is not None and previous.has_model and advice.model is not sweep.calls.model:
        previous = None  # A file runs one detector, and today's threshold is for another.
    if file is None or "measured" not in file.evidence:
        return render.export(advice, previous=previous)
    is_barge_in_file = "false_interruption_rate" in file.evidence["measured"]
    if isinstance(sweep, BargeInSweep) and not is_barge_in_file:
        return render.export(file.path, barge_in=advice)
    if isinstance(sweep, EndpointSweep) and (is_barge_in_file or "barge_in" in file.evidence):
        if _same_vad(advice, today.setting):
            return render.export(advice, barge_in=file.path)
        note = "Today's barge-in options were measured with another VAD. Run barge_in again on this file."
        made = render.export(dataclasses.replace(advice, basis=(*advice.basis, note)), previous=previous)
        return dataclasses.replace(made, instructions=(*made.instructions, note))
    return render.export(advice, previous=previous)


def _same_vad(advice: Advice, setting: Setting) -> bool:
    return all(getattr(advice.setting, name) == getattr(setting, name) for name in setting.vad_options)


def _offer(made: render.Export, menu: pd.DataFrame, option: str, runtime: str, *, is_stored: bool) -> None:
    row = menu.loc[option]
    same = [name for name in menu.index if menu.loc[name, "policy"] == row["policy"] and name != "guaranteed"]
    names = [option] if option == "guaranteed" else same
    notes = list(made.instructions[1:]) or ['Send its "setting" as a session.update event.']
    if made.weights and not is_stored:
        notes.insert(
            0, f'To get the model too, run: runtimes.export(sweep.advice(menu, "{option}")).save(".")'
        )
    # Today's setting is already in the agent, and a row that is not recommended should not lead.
    is_leading = bool(row["recommended"]) and option not in ("today", "default")
    downloads.offer(
        made.name,
        made.text,
        title=", ".join(names),
        label=f"Download for {runtime}",
        usage=made.usage,
        is_command=runtime == "Vapi",
        notes=notes,
        beside=[f"export/{option}/{name}" for name in made.weights] if is_stored else [],
        log_file=made.log_file,
        first=is_leading,
    )


def record(sweep: SettingSweep | IdealSweep, menu: pd.DataFrame, summary: pd.DataFrame) -> None:
    """Record the row that the run goes on with, and its ``summary``, for the gate and a batch's table."""
    row, today = chosen(menu), sweep.today
    policy, guaranteed = row["policy"], row["evidence"] == "guaranteed"
    if isinstance(sweep, IdealSweep):
        report.setting(
            row["detector"], policy if isinstance(policy, Policy) else None, summary, guaranteed=guaranteed
        )
        if not isinstance(policy, Policy):
            text = f"{row['detector']}: {policy}"
            output.store_facts(setting={"detector": row["detector"], "guaranteed": guaranteed, "text": text})
        return
    setting = policy.default if isinstance(policy, ByState) else policy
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


def next_steps(sweep: SettingSweep | IdealSweep, menu: pd.DataFrame, paths: Mapping[str, str]) -> None:
    """Show the commands that can follow on these calls. ``paths`` is what ``files`` returned."""
    has_folder = kernel.run_folder() is not None
    if isinstance(sweep, IdealSweep):
        if not sweep.corpus.segments.empty:
            why = "Get a file for each row. If your agent is not on LiveKit, put pipecat, openai or vapi."
            report.next_step(why, "run", "frontier", runtime="livekit", fixed=sweep.today.fixed or None)
    elif has_folder and (path := paths.get(menu.attrs["option"])) and not sweep.today.fixed:
        file = f"{commands.THIS_RUN}/{path}"
        if isinstance(sweep, EndpointSweep) and _has_interruptions(sweep):
            why = "Choose when the agent stops talking too, in the same file."
            report.next_step(why, "run", "barge_in", today=file)
        elif isinstance(sweep, BargeInSweep) and not sweep.today.file and sweep.calls.endpoints.end.any():
            report.next_step(
                "Choose when the agent answers too, in the same file.", "run", "frontier", today=file
            )
    if has_folder and not isinstance(sweep, BargeInSweep):
        report.next_step("Hear where this setting goes wrong.", "run", "errors", run=commands.THIS_RUN)


def _has_interruptions(sweep: EndpointSweep) -> bool:
    judge = sweep.calls.overlaps
    if sweep.calls.corpus.mixes:
        return False
    return bool(judge.interruptible.any() and (judge.overlaps["label"] == "interruption").any())
