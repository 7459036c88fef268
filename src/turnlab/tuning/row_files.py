"""An export for each row of a menu, stored in the run folder and offered in the report."""

import dataclasses
import functools

import pandas as pd

from turnlab._base import files, privacy
from turnlab._base.findings import export as findings
from turnlab.core.policies import policies_in
from turnlab.report import downloads, output
from turnlab.runtimes.export.detector import CannotExport
from turnlab.runtimes.export.folder import Export, zipped
from turnlab.runtimes.export.python_file import PACKAGE, package_files
from turnlab.runtimes.export.render import export
from turnlab.runtimes.export.values import asks_detector, longest_wait
from turnlab.runtimes.sweeps.base import SettingSweep
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep
from turnlab.tuning.ideal import IdealSweep

_MORE = "Setting up, logging and rolling back"


def offer_files(sweep: SettingSweep | IdealSweep, menu: pd.DataFrame, *, seed: int = 0) -> dict[str, str]:
    """Show how to ship each row of a menu, and store its export as export/OPTION/ in the run folder.

    A row that the runtime's own options can express is shown as lines to paste. A row with several files is
    also stored as export/OPTION.zip, behind one button.

    Args:
        sweep: What ``sweep`` or ``sweep_barge_in`` returns.
        menu: Its menu.
        seed: Of the resampling behind the intervals that a file quotes.

    Returns:
        Each exported row's path in the run folder. Without a runtime there are none.
    """
    if isinstance(sweep, IdealSweep):
        return {}
    if not sweep.today.setting.exportable:
        output.say("The neutral policy belongs to no runtime, so there is nothing to export.")
        return {}
    paths, offered = {}, set()
    leading = menu.attrs["option"]
    for option in dict.fromkeys([leading, *menu.index]):
        try:
            made = export_of(sweep, menu, option, seed=seed)
        except CannotExport as refusal:
            refused = findings.export_refused(option, str(refusal))
            if option == leading:
                output.findings([refused])
            else:
                output.show_text(str(refused), "export")
            output.record(
                **{"export_refused" if option == leading else f"{option}_export_refused": str(refusal)}
            )
            continue
        paths[option] = f"export/{option}/{made.name}"
        if path := output.stored_path(made.name, "", f"export/{option}"):
            made.save(path)
        button = _button(made, option)
        if option not in offered:
            names = _rows_like(menu, option)
            offered.update(names)
            # Today's setting is already in the agent, unless it is a proposal that was measured alone.
            is_recommended = bool(menu.loc[option, "recommended"]) and option != "today"
            is_first = is_recommended or sweep.today.fixed
            _show(made, ", ".join(names), button, is_first)
    return paths


def export_of(sweep: SettingSweep, menu: pd.DataFrame, option: str, *, seed: int = 0) -> Export:
    """One row's export. If today's is an export with the other choice, answering or stopping, it has both."""
    advice, today = sweep.advice(menu, option, seed=seed), sweep.today
    previous, file = None if today.fixed else today.previous, today.file
    if previous is not None and asks_detector(previous) and advice.model is not sweep.calls.model:
        previous = None  # An export runs one detector, and today's threshold is for another.
    fallback_wait = None
    if today.known and not today.fixed and today.setting.runtime in ("livekit", "pipecat"):
        fallback_wait = max(map(longest_wait, policies_in(today.policy)))
    export_row = functools.partial(export, previous=previous, fallback_wait=fallback_wait)

    if file is None or "measured" not in file.evidence:
        return export_row(advice)
    is_barge_in_file = "false_interruption_rate" in file.evidence["measured"]
    if isinstance(sweep, BargeInSweep) and not is_barge_in_file:
        return export(file.path, barge_in=advice)
    if isinstance(sweep, EndpointSweep) and (is_barge_in_file or "barge_in" in file.evidence):
        vad_options = advice.setting.vad_options
        if all(getattr(advice.setting, name) == getattr(today.setting, name) for name in vad_options):
            return export(advice, barge_in=file.path, fallback_wait=fallback_wait)
        left_out = findings.barge_in_left_out()
        made = export_row(dataclasses.replace(advice, basis=(*advice.basis, str(left_out))))
        return dataclasses.replace(
            made,
            cautions=(*made.cautions, left_out),
            own_options_cautions=(*made.own_options_cautions, left_out),
        )
    return export_row(advice)


def _rows_like(menu: pd.DataFrame, option: str) -> list[str]:
    """The rows with this row's setting. The guaranteed row stands alone, as its evidence differs."""
    if option == "guaranteed":
        return [option]
    policy = menu.loc[option, "policy"]
    return [name for name in menu.index if menu.loc[name, "policy"] == policy and name != "guaranteed"]


def _button(made: Export, option: str) -> str:
    """The one button that downloads all of an export."""
    if not made.needs_package:
        return downloads.text_button(made.name, made.text)
    return _zip_button(option, made.files(), has_model=bool(made.weights)) or downloads.paragraphs(
        [f'To get its files, run: runtimes.export(sweep.advice(menu, "{option}")).save("{option}")']
    )


def _zip_button(name: str, contents: dict[str, bytes], *, has_model: bool) -> str:
    """Store export/NAME.zip, and return its button. Outside a run, a zip that has a model gets none."""
    archive = zipped(contents)
    path = output.stored_path(name, ".zip", "export")
    if path:
        with files.atomic(path, private=False) as scratch:
            scratch.write_bytes(archive)
    # A private run hides paths in its stored files afterwards, which it cannot do for a zip in the page.
    if not has_model and privacy.current() is None:
        return downloads.embedded_zip_button(f"{name}.zip", archive)
    return downloads.stored_zip_button(f"export/{name}.zip", len(archive)) if path else ""


def _show(made: Export, title: str, button: str, is_first: bool) -> None:
    if made.own_options:
        content = _lines_to_paste(made, button)
    else:
        set_up = downloads.lines("Run:", made.set_up) if made.set_up else ""
        cautions = downloads.paragraphs([" ".join(map(str, made.cautions))])
        more = downloads.folded(_MORE, _instructions(made))
        content = downloads.side_by_side(button + set_up + cautions + more, _usage(made))
    plain = f"<File {made.name}: {title}>\n{made.own_options or made.usage}"
    if is_first:
        output.show(content, plain, "file")
    else:
        output.show(downloads.folded(title, content), plain, "export")


def _lines_to_paste(made: Export, button: str) -> str:
    """The runtime's own options, with the file folded away as the other way to ship them."""
    if made.name.endswith(".py"):
        said = " ".join(map(str, made.own_options_cautions))
        lead = "To roll back, undo the paste. Or import this file instead, which also holds the evidence."
        more = downloads.paragraphs([lead]) + button + _usage(made) + _instructions(made)
    else:
        said, *others = made.instructions
        more = button + downloads.paragraphs(others)
    return downloads.side_by_side(
        downloads.lines("Paste this into your agent:", made.own_options),
        downloads.paragraphs([said]) + downloads.folded(_MORE, more),
    )


def _instructions(made: Export) -> str:
    """With the package as a download of its own, where they tell the user to add it for the decision log."""
    content = downloads.paragraphs(made.instructions)
    if not made.needs_package and any(PACKAGE in sentence for sentence in made.instructions):
        content += _zip_button(PACKAGE, package_files(), has_model=False)
    return content


def _usage(made: Export) -> str:
    if not made.name.endswith(".py"):
        return downloads.lines("In its folder, run:", made.usage)
    verb = "Unzip" if made.needs_package else "Put"
    return downloads.lines(f"{verb} it beside your agent, and add:", made.usage)
