"""What the ``frontier`` and ``barge_in`` notebooks show of a replay."""

import html
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.report import listening, output
from turnlab.report.formatting import readable
from turnlab.runtimes import Replay, label_overlaps
from turnlab.runtimes.replay.barge_in import headline
from turnlab.runtimes.sweeps import wording
from turnlab.runtimes.sweeps.base import SettingSweep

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
_TRIGGERS = {"vad": "the VAD", "stt": "the STT", "model": "the model"}


def labelled(corpus: Corpus, labels: Any) -> Corpus:
    """``label_overlaps``, with a note on unused files put right if the labels came from such files."""
    found = label_overlaps(corpus, labels)
    if found is corpus:
        return corpus
    unused = "Not used, as they are not label files named after a recording:"
    for_turns = "Not read for the turns, though those that label sounds over the agent are used for barge-in:"
    return replace(found, notes=tuple(note.replace(unused, for_turns) for note in found.notes))


def assumptions(replayed: Replay) -> None:
    """Whose rules a replay follows, and what it takes for granted."""
    setting, calls = replayed.setting, replayed.calls
    output.warn(" ".join([f"Replayed under the rules of {setting.version}.", *calls.assumptions(setting)]))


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
