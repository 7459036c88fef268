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
