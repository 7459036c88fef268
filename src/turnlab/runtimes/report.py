"""What the ``runtime`` and ``barge_in`` notebooks show."""

import html
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from turnlab import plots
from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.report import listening, output
from turnlab.runtimes import Advice, Replay, Replayer
from turnlab.runtimes.export import render
from turnlab.runtimes.replay.barge_in import headline
from turnlab.runtimes.settings.base import Setting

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
_TRIGGERS = {"vad": "the VAD", "stt": "the STT", "model": "the model"}


def advice(calls: Replayer, given: Advice) -> None:
    """The answer and what it assumes. The setting and the runtime's version go into the manifest."""
    setting = given.setting
    output.answer(given)
    output.warn(" ".join([f"Replayed under the rules of {setting.version}.", *calls.assumptions(setting)]))
    facts = {"runtime": setting.version, "guaranteed": given.guaranteed}
    output.store_facts(setting={**facts, "options": asdict(setting), "text": str(setting)})
    output.record(**facts, setting=str(setting))


def results(summary: pd.DataFrame, *metrics: str) -> None:
    """Record these metrics of a summary, with their counts, for a batch's table. Nothing is shown."""
    for row in summary[summary["metric"].isin(metrics)].to_dict("records"):
        counts = {} if pd.isna(row["count"]) else {f"{row['metric']}_count": row["count"]}
        output.record(**{row["metric"]: row["estimate"], **counts, f"{row['metric']}_n": row["n"]})


def waits(name: str, replayed: Replay) -> None:
    """Where the wait goes, in words and as a table, and what the rules alone say about the setting."""
    table = replayed.waits()
    most = table.iloc[0]
    binds = (
        "No option can shorten that."
        if pd.isna(most["option"])
        else f"So {most['option']} is the knob that binds."
    )
    output.say(
        f"Under {replayed.setting}, {most['ends']:,} of {counted(most['of'], 'end')} waited for "
        f"{_WAITED_FOR[most['cause']]}. {binds}"
    )
    output.table(
        name, table.assign(cause=table["cause"].map(_WAITED_FOR)).rename(columns={"cause": "waited_for"})
    )
    if notes := replayed.setting.notes():
        output.say(" ".join(notes))


def barge_in(name: str, replayed: Replay, **options: Any) -> pd.DataFrame:
    """A setting's barge-in summary, in words and as a table, and what its rules say. Returns the table."""
    summary = replayed.barge_in.summary(**options)
    output.say(
        " ".join([f"Under {replayed.setting}, {headline(summary)}.", *replayed.setting.barge_in_notes()])
    )
    output.table(name, summary)
    return summary


def export(given: Advice, *, previous: Setting, prefix: str = "") -> None:
    """Show the exported file, and store it in the run folder."""
    if not render.can_export(given.setting):
        output.say("The neutral policy belongs to no runtime, so there is nothing to export.")
        return
    made = render.export(given, previous=previous)
    name = prefix + made.name
    if not given.guaranteed:
        output.warn("This setting carries no guarantee, and the file says so.")
    if path := output.stored_path(name, ""):
        path.write_text(made.text, encoding="utf-8")
    code = f'<pre style="font-size:.8em;max-height:32em;overflow:auto">{html.escape(made.text)}</pre>'
    output.show(f"<details open><summary>{name}</summary>{code}</details>", f"<Export {name}>")


def overlap_cases(corpus: Corpus, overlaps: pd.DataFrame, *, private: bool = False) -> None:
    """A sentence, a timeline and a player for each overlap. A beep marks where the agent would halt."""
    if overlaps.empty:
        output.say("There are none.")
    for case in overlaps.to_dict("records"):
        halt = None if pd.isna(case["halt"]) else case["start"] + case["halt"]
        start = max(case["start"] - _BEFORE, 0.0)
        end = min(max(case["end"], halt or 0.0), start + _LONGEST) + _AFTER
        marks = {} if halt is None else {"agent would halt": halt}
        drawn = plots.timeline(corpus, case["call_id"], start=start, end=end, marks=marks, private=private)
        content = f"<p>{html.escape(_sentence(case))}</p>"
        content += listening.embedded(
            "img", "image/png", output.png(drawn), 'alt="Timeline" style="max-width:100%"'
        )
        content += "" if private else listening.clip(corpus, case["call_id"], start, end, beep=halt)
        output.show(content, _sentence(case))


def _sentence(case: Mapping[Any, Any]) -> str:
    what = _SOUNDS.get(case["label"], case["label"])
    sound = f"{case['overlap_id']}: {what} of {case['end'] - case['start']:.2f} s"
    if pd.isna(case["halt"]):
        return f"{sound}; the agent would talk on."
    ending = "and go on later" if case["ending"] == "resumed" else "for good"
    trigger = _TRIGGERS.get(case["cause"], f"the {case['cause']}")
    return f"{sound}; {trigger} would halt the agent after {case['halt']:.2f} s, {ending}."
