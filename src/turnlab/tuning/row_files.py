"""A file for each row of a menu, stored in the run folder and offered for download."""

import dataclasses

import pandas as pd

from turnlab.report import downloads, output
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.export import render
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps.base import SettingSweep
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep
from turnlab.tuning.ideal import IdealSweep


def offer_files(sweep: SettingSweep | IdealSweep, menu: pd.DataFrame, *, seed: int = 0) -> dict[str, str]:
    """Offer each row's file with the lines that load it, and store it as export/OPTION/ in the run folder.

    Args:
        sweep: What ``sweep`` or ``sweep_barge_in`` returns.
        menu: Its menu.
        seed: Of the resampling behind the intervals that a file quotes.

    Returns:
        Each exported row's path in the run folder. Without a runtime there are none.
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
