"""Running every check, and acting on what they find."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from turnlab._base import parallel
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health import channels, copies, problems, recorder, sides, timing
from turnlab.corpus.health.call_audio import CallAudio, measure_call
from turnlab.corpus.health.problems import Problem


def with_health(corpus: Corpus, *, clips: bool = False) -> Corpus:
    """A corpus that came with its own labels, once its recordings are checked.

    The labels stay as given, so a copy is kept, and counts as the same caller as its original. With
    ``clips``, a recording that is only a part of another is no copy, since a set of clips often cuts one
    turn at each of its pauses.
    """
    rows = corpus.segments.groupby("call_id").indices
    jobs = [
        (call, corpus.segments.iloc[rows.get(call["call_id"], [])])
        for call in corpus.calls.to_dict("records")
    ]
    known = parallel.ordered_map(
        lambda job: measure_call(*job, timed_by_audio=False, offsets_known=True, sides_known=True),
        jobs,
        title="Checking audio",
    )
    found = find_problems(known, parts_are_copies=not clips)
    return dataclasses.replace(
        corpus,
        **_with_copies_grouped(corpus, found),
        health=health_table(found),
        health_checked=any(call.channels for call in known),
    )


def _with_copies_grouped(corpus: Corpus, found: Iterable[Problem]) -> dict[str, Any]:
    """The tables that have a ``group``, with those of each copy and its original made one."""
    group_of = corpus.calls.set_index("call_id")["group"]
    merged = {group: group for group in group_of}
    for problem in found:
        if problem.original is not None:
            old, new = merged[group_of[problem.call_id]], merged[group_of[problem.original]]
            merged = {group: new if into == old else into for group, into in merged.items()}
    grouped = {name: getattr(corpus, name) for name, columns in tables.COLUMNS.items() if "group" in columns}
    return {
        name: table.assign(group=table["group"].map(merged)) for name, table in grouped.items() if len(table)
    }


def find_problems(calls: Sequence[CallAudio], *, parts_are_copies: bool = True) -> list[Problem]:
    """The problems of these calls, each by itself and against the others, in the calls' order."""
    recorded = [call for call in calls if call.channels]
    found = {call.call_id: _own_problems(call) for call in recorded}
    ranked = sorted(recorded, key=lambda call: copies.preference(call, len(found[call.call_id])))
    for problem in copies.check(ranked, parts=parts_are_copies):
        found[problem.call_id] = [problem]
    sound = [
        call
        for call in recorded
        if all(problem.slight for problem in found[call.call_id])
        and len(call.channels) == 2
        and all(own.talk for own in call.channels)
    ]
    for problem in sides.check(sound):
        found[problem.call_id].append(problem)
    return [problem for own in found.values() for problem in own]


def _own_problems(call: CallAudio) -> list[Problem]:
    of_channels = list(channels.check(call))
    speech_is_sound = not of_channels and all(own.talk for own in call.channels)
    of_files = list(timing.check_files(call))
    problems = [*of_files, *of_channels, *timing.check_tracks(call, speech_is_sound=speech_is_sound)]
    if speech_is_sound and len(call.channels) == 2 and not of_files:
        problems += recorder.check(call)
    return problems


def health_table(found: Iterable[Problem]) -> pd.DataFrame:
    """The problems as ``Corpus.health``."""
    rows = [(problem.call_id, problem.kind, problem.detail) for problem in found if not problem.slight]
    return pd.DataFrame(rows, columns=list(tables.HEALTH_COLUMNS), dtype=str)


def slight_notes(found: Iterable[Problem]) -> list[Finding]:
    """A note for the problems that are too slight for the table."""
    calls = [problem.call_id for problem in found if problem.slight]
    return [findings.brief_holes(calls)] if calls else []


def copies_among(found: Iterable[Problem]) -> set[str]:
    """The calls to leave out, so that no caller counts twice."""
    return {problem.call_id for problem in found if problem.kind == problems.COPY}


def doubt(labels: dict[str, pd.DataFrame], found: Iterable[Problem]) -> None:
    """Make ambiguous the pauses and overlaps of ``labels`` that touch a stretch which cannot be judged."""
    stretches: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
    for problem in found:
        stretches[problem.call_id] += [(start, end, problem.kind) for start, end in problem.unjudged]
    for name in ("pauses", "overlaps"):
        table = labels[name]
        ends = table["end"] if name == "overlaps" else table["start"] + table["duration"]
        rows = table.groupby("call_id").indices
        for call_id in stretches.keys() & rows.keys():
            own = table.index[rows[call_id]]
            for start, end, reason in stretches[call_id]:
                inside = own[(table["start"][own] < end) & (ends[own] >= start)]
                table.loc[inside, "label"] = "ambiguous"
                if name == "pauses":
                    table.loc[inside, ["reason", "certainty"]] = [reason, 0.0]
