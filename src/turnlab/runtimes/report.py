"""What the ``runtime`` and ``barge_in`` notebooks show."""

import html
import math
from collections.abc import Container, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab import report
from turnlab._base.wording import counted
from turnlab.analysis.candidates import SILENCE
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.identity import identity
from turnlab.report import commands, kernel, listening, output
from turnlab.report.formatting import readable
from turnlab.runtimes import Advice, Replay, Replayer, label_overlaps
from turnlab.runtimes.export import render
from turnlab.runtimes.replay.barge_in import headline
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import wording
from turnlab.runtimes.sweeps.base import SettingSweep
from turnlab.runtimes.sweeps.interruptions import MENU_COLUMNS, BargeInSweep
from turnlab.runtimes.sweeps.today import Today

_BEFORE, _AFTER, _LONGEST = 2.0, 1.5, 8.0
_WAITED_FOR = {
    "silence": "the VAD to report silence",
    "delay": "the delay",
    "short_delay": "the delay after a short utterance",
    "timeout": "the timeout, as the model did not say finished",
    "model": "the model's answer",
    "transcript": "the transcript",
    "stt": "the STT's end of turn",
    "stt_wait": "the STT's declared latency",
    "watchdog": "the watchdog",
    "release": "the button's release",
    "never committed": "a commit that never came",
}
_SOUNDS = {
    "interruption": "an interruption",
    "backchannel": "a backchannel",
    "background": "background speech",
}
_METRICS = {
    "false_interruption_rate": "falsely interrupted",
    "backchannel_halt_rate": "halted by a backchannel",
    "noise_halt_rate": "halted by a noise",
    "background_halt_rate": "halted by background speech",
    "echo_halt_rate": "halted by its own echo",
    "unlabelled_halt_rate": "halted with no labelled sound",
    "false_stop_rate": "falsely stopped for good",
    "resumed_pause_rate": "falsely paused, and then went on",
    "missed_interruption_rate": "real interruptions missed",
    "stop_time_mean": "mean time to stop",
}
_REPLAY_DEFAULTS = ("auto", "measured", True)
_TRIGGERS = {"vad": "the VAD", "stt": "the STT", "model": "the model"}


def labelled(corpus: Corpus, labels: Any) -> Corpus:
    """``label_overlaps``, with a note on unused files put right if the labels came from such files."""
    found = label_overlaps(corpus, labels)
    if found is corpus:
        return corpus
    unused = "Not used, as they are not label files named after a recording:"
    for_turns = "Not read for the turns, though those that label sounds over the agent are used for barge-in:"
    return replace(found, notes=tuple(note.replace(unused, for_turns) for note in found.notes))


def menu(sweep: SettingSweep, table: pd.DataFrame, *, seed: int = 0) -> Advice:
    """Show a sweep's menu under its sentence, and record for the gate which setting the run goes on with.

    Args:
        sweep: Of endpointing or of barge-in.
        table: Its menu.
        seed: Of the resampling behind the advice's summary.

    Returns:
        The advice of the recommended row.
    """
    output.protect(sweep.calls.corpus)
    stored = table.drop(columns="policy").reset_index()
    shown = table.assign(policy=table["setting"])
    if isinstance(sweep, BargeInSweep):
        shown = shown.rename(columns={own: core for core, own in MENU_COLUMNS.items()}).assign(
            detector=SILENCE
        )
    else:
        policies = [setting.nominal_policy for setting in table["policy"]]
        stored = stored.join(pd.DataFrame([asdict(each) if each else {} for each in policies], dtype=float))
    if shown["cutoff_rate"].notna().all() and shown["latency_mean"].notna().all():
        report.menu(shown)
    else:
        output.answer(table.attrs["sentence"])
        for note in table.attrs["notes"]:
            output.say(note)
    stored.attrs = {}
    output.table("menu", stored, show=False)

    chosen, today = sweep.advice(table, seed=seed), sweep.today
    _record(sweep.calls, chosen)
    output.record(origin="given" if today.fixed else "recommended", option=chosen.option)
    if today.origin == "given":
        output.record(given_setting=_in_full(today.setting))
    return chosen


def advice(calls: Replayer, given: Advice) -> None:
    """The answer and what it assumes. The setting and the runtime's version go into the manifest."""
    output.answer(given)
    assumptions(calls, given.setting)
    _record(calls, given)


def assumptions(calls: Replayer, setting: Setting) -> None:
    """Whose rules the replay of ``setting`` follows, and what it takes for granted."""
    output.warn(" ".join([f"Replayed under the rules of {setting.version}.", *calls.assumptions(setting)]))


def _record(calls: PreparedCalls, given: Advice) -> None:
    setting, model = given.setting, calls.model
    facts = {"runtime": setting.version, "guaranteed": given.guaranteed}
    output.store_facts(setting={**facts, "options": asdict(setting), "text": _in_full(setting)})
    output.record(**facts, setting=_in_full(setting), detector=SILENCE)
    if model is not None and setting.has_model:
        output.record(detector=model.name)
        if model.detector is not None:
            output.record(detector_version=identity(model.source, model.detector)["version"])


def _in_full(setting: Setting) -> str:
    return f"{setting.version}: {wording.end_of_turn(setting)}; {wording.barge_in(setting)}"


def results(summary: pd.DataFrame, *metrics: str) -> None:
    """Record these metrics of a summary, with their counts, for a batch's table. Nothing is shown."""
    for row in summary[summary["metric"].isin(metrics)].to_dict("records"):
        counts = {} if pd.isna(row["count"]) else {f"{row['metric']}_count": row["count"]}
        output.record(**{row["metric"]: row["estimate"], **counts, f"{row['metric']}_n": row["n"]})


def waits(name: str, replayed: Replay) -> None:
    """Where the wait goes, in words and as a table, and what the rules alone say about the setting."""
    table = replayed.waits()
    most = table.iloc[0]
    binds = "No option can shorten that." if pd.isna(most["option"]) else f"That is set by {most['option']}."
    output.say(
        f"Set to {wording.end_of_turn(replayed.setting)}, the agent waited for {_WAITED_FOR[most['cause']]} "
        f"after {most['ends']:,} of {counted(most['of'], 'end')}. {binds}"
    )
    table = table.assign(cause=table["cause"].map(_WAITED_FOR)).rename(columns={"cause": "waited_for"})
    output.table(name, table, show=False)
    shown = {
        "waited for": table["waited_for"],
        "set by": table["option"],
        "ends": [f"{ends:,} of {most['of']:,}" for ends in table["ends"]],
        "mean wait": table["latency_mean"].map(_seconds),
        "of which the VAD still heard speech": table["latency_in_vad"].map(_seconds),
    }
    output.show_table(pd.DataFrame(shown))
    if notes := replayed.setting.notes():
        output.say(" ".join(notes))


def knobs(sweep: SettingSweep) -> None:
    """What each option does when it is turned alone, from the sweep's first setting."""
    table = sweep.knobs()
    output.table("knobs", table, show=False)
    if table.empty:
        output.say("No option was varied.")
        return
    reach = zip(table["shortest_s"].map(_seconds), table["longest_s"].map(_seconds), strict=True)
    shown = table[["option", "value", "effect", "values_tried"]].assign(
        mean_time=[f"{shortest} to {longest}" for shortest, longest in reach]
    )
    output.show_table(shown)


def _seconds(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.2f} s"


def barge_in(name: str, replayed: Replay, **options: Any) -> pd.DataFrame:
    """A setting's barge-in summary, in words and as a table, and what its rules say.

    Args:
        name: Of the stored table.
        replayed: The setting's replay.
        **options: Those of ``BargeIn.summary``.

    Returns:
        The summary. Its rows without cases are stored, and not shown.
    """
    summary, setting = replayed.barge_in.summary(**options), replayed.setting
    output.say(
        " ".join([f"Set to {wording.barge_in(setting)}, {headline(summary)}.", *setting.barge_in_notes()])
    )
    output.table(name, summary, show=False)
    measured = summary[summary["n"] > 0]
    shown = readable(measured).assign(metric=measured["metric"].map(_METRICS).to_numpy())
    output.show_table(shown.drop(columns="resampled", errors="ignore"))
    return summary


def settings_by_value(given: Advice) -> None:
    """The sentence and the settings of an advice that has one for each value of a column."""
    output.say(given)
    words = [wording.end_of_turn(setting) for setting in given.by_value.values()]
    output.table("policies", pd.DataFrame({given.column: list(given.by_value), "setting": words}))


def export(given: Advice, *, previous: Setting | Today | None, prefix: str = "") -> str | None:
    """Show the exported file with how to use it, and store it in the run folder. A refusal is shown too.

    Args:
        given: What to export.
        previous: The setting to roll back to. If it is a ``today_of`` read from an export of the other
            kind, endpointing or barge-in, the two choices become one file.
        prefix: Put before the file's name.

    Returns:
        The file's name, or None if there is none.
    """
    if not render.can_export(given.setting):
        output.say("The neutral policy belongs to no runtime, so there is nothing to export.")
        return None
    today = Today(previous, previous=previous) if isinstance(previous, Setting) else previous
    try:
        made = _exported(given, today)
    except render.CannotExport as refusal:
        output.warn(f"No file was exported. {refusal}")
        output.record(**{f"{prefix}export_refused": str(refusal)})
        return None
    name = prefix + made.name
    if path := output.stored_path(name, ""):
        made.save(path)
    where = "is in this run's folder" if path else 'is written by runtimes.export(advice).save(".")'
    status = "" if made.evidence["guaranteed"] else " The file says that it carries no guarantee."
    if not made.instructions:
        usage = f'{name} {where}. Send its "setting" as a session.update event.{status}'
    else:
        first, *others = made.instructions
        commands.snippet(
            f"{name} {where}. Put it beside your agent's code, and add:",
            _usage(name, first),
            first=not prefix,
        )
        lines = [*others, status.strip()]
        usage = "\n".join(line for line in lines if line)
    commands.code(name, made.text, caption=usage, first=not prefix)
    return name


def _exported(given: Advice, today: Today | None) -> render.Export:
    if today is None:
        return render.export(given)
    previous, file = None if today.fixed else today.previous, today.file
    if file is not None and "measured" in file.evidence:
        is_barge_in = _is_barge_in(given.summary["metric"].tolist())
        has_turns = not _is_barge_in(file.evidence["measured"])
        if is_barge_in and has_turns:
            return render.export(file.path, barge_in=given, previous=previous)
        same_vad = all(
            getattr(given.setting, n) == getattr(today.setting, n) for n in given.setting.vad_options
        )
        if not is_barge_in and (not has_turns or "barge_in" in file.evidence):
            if same_vad:
                return render.export(given, barge_in=file.path, previous=previous)
            output.warn(
                "The barge-in options are kept, but were measured with another VAD. Run barge_in again."
            )
    return render.export(given, previous=previous)


def _is_barge_in(metrics: Container[str]) -> bool:
    return "false_interruption_rate" in metrics


def _usage(name: str, call: str) -> str:
    """The import line for an export, and the ``call`` that uses it."""
    used = [entry for entry in ("session_options", "user_params", "watch") if f"{entry}(" in call]
    call = call.replace(" watch(session)", "\nwatch(session)")
    return f"from {Path(name).stem} import {', '.join(used)}\n\n{call}"


def next_command(
    notebook: str, exported: str | None, today: Today, calls: Mapping[str, Any], replay: Mapping[str, Any]
) -> None:
    """The command that comes next on the way from calls to a running agent.

    Args:
        notebook: The one that is running: "runtime" or "barge_in".
        exported: What ``export`` returned. Without a file, the errors are next.
        today: The setting that the sweep began from.
        calls: The notebook's parameters that say which calls to read.
        replay: Those that say how to replay them.
    """
    loading = {name: calls.get(name) for name in ("caller", "agent", "load_options", "private")}
    stage: str | None = "export"
    if exported is not None and not today.fixed and not _has_both(notebook, today):
        other, what = "barge_in", "when the agent stops talking"
        if notebook == "barge_in":
            other, what = "runtime", "when the agent answers"
        why = f"Choose {what} too. That gives one file with both."
        changed = {name: value for name, value in replay.items() if value not in _REPLAY_DEFAULTS}
        changed |= {name: "null" for name, value in changed.items() if value is None}
        file = f"{commands.THIS_RUN}/{exported}"
        report.next_step(why, "run", other, stage=stage, **calls, **changed, options=file)
        stage = None
    if exported is not None:
        why = "Ship it with its log on, and check it. CALLS are the new recordings, and LOGS is the log."
        report.next_step(why, "run", "production", stage=stage, corpus="CALLS", logs="LOGS", **loading)
        stage = None
    if notebook == "runtime" and kernel.run_folder() is not None:
        why = "Hear where this setting goes wrong."
        report.next_step(why, "run", "errors", stage=stage, run=commands.THIS_RUN)


def _has_both(notebook: str, today: Today) -> bool:
    """Whether this run began from a file with the other notebook's choice."""
    evidence = today.file.evidence if today.file else {}
    if "measured" not in evidence:
        return False
    if notebook == "barge_in":
        return not _is_barge_in(evidence["measured"])
    return "barge_in" in evidence or _is_barge_in(evidence["measured"])


def overlap_cases(corpus: Corpus, overlaps: pd.DataFrame, *, private: bool = False) -> None:
    """A sentence, a timeline and a player for each overlap. A beep marks where the agent would halt."""
    if overlaps.empty:
        output.say("There are none.")
    for case in overlaps.to_dict("records"):
        halt = None if pd.isna(case["halt"]) else case["start"] + case["halt"]
        start = max(case["start"] - _BEFORE, 0.0)
        end = min(max(case["end"], halt or 0.0), start + _LONGEST) + _AFTER
        marks = {} if halt is None else {"agent would halt": halt}
        content = f"<p>{html.escape(_sentence(case))}</p>"
        content += listening.excerpt(
            corpus, case["call_id"], start, end, marks=marks, beep=halt, private=private
        )
        output.show(content, _sentence(case))


def _sentence(case: Mapping[Any, Any]) -> str:
    what = _SOUNDS.get(case["label"], case["label"])
    sound = f"{case['overlap_id']}: {what} of {case['end'] - case['start']:.2f} s"
    if pd.isna(case["halt"]):
        return f"{sound}; the agent would talk on."
    ending = "and go on later" if case["ending"] == "resumed" else "for good"
    trigger = _TRIGGERS.get(case["cause"], f"the {case['cause']}")
    return f"{sound}; {trigger} would halt the agent after {case['halt']:.2f} s, {ending}."
