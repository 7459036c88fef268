"""Findings about who the callers are. A guarantee counts callers, so it needs to know."""

from turnlab._base.findings import finding
from turnlab._base.wording import counted

_HOW_TO_SAY = 'set caller_column to "call_id" (in a notebook, load_options: {caller_column: call_id})'


@finding("note")
def callers_unnamed(unnamed: int, calls: int) -> str:
    if unnamed == calls:
        problem = "These calls do not say who called"
        fix = "add a calls.csv with the columns call_id and caller_id"
    else:
        problem = f"No caller is named in {unnamed:,} of {counted(calls, 'call')}"
        fix = 'give those a caller_id in calls.csv. Write "anonymous" where you do not know'
    return (
        f"{problem}, so nothing is guaranteed: a few people who call many times would pass for many callers, "
        f"and the intervals would be too narrow. To get a guarantee, {fix}. If nobody called twice, "
        f"{_HOW_TO_SAY}."
    )


@finding("note")
def callers_unclear(columns: str) -> str:
    return (
        f"It is unclear who the callers are: the column {columns} may tell them apart. So nothing is "
        "guaranteed, and the intervals may be too narrow. Set caller_column to the column that names the "
        f"caller. If nobody called twice, {_HOW_TO_SAY}."
    )


@finding("note")
def callers_told_apart(columns: str) -> str:
    return f"Callers are told apart by the column {columns}."


@finding("note")
def group_keeps_callers_together(columns: str) -> str:
    return (
        f"Callers are told apart by the column 'group', which keeps each {columns} together. If it is "
        "something else, such as an experiment's arm, rename it."
    )


@finding("note")
def group_is_a_slice(columns: str, splits_a_caller: bool) -> str:
    reason = "would split one caller" if splits_a_caller else "looks like an experiment's arms"
    return f"{callers_told_apart(columns)} 'group' {reason}, so it is the slice call_group."


@finding("note")
def clips_grouped_by_call() -> str:
    return "Clips with one call_id count as one caller; if callers recur, add a speaker column."


@finding("note")
def each_clip_a_caller() -> str:
    return "Each clip counts as a new caller; if callers recur, name them in a speaker column."
