"""Remarks about sweeps, slices and a setting's errors, and the counts of a summary in words."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed


def counts_in_words(row: Mapping[Any, Any] | pd.Series) -> str:
    """What a row of a summary rests on. The figures add up to its estimate.

    >>> counts_in_words({"count": 3, "n": 40, "per": "hold"})
    '3 of 40 holds'
    >>> counts_in_words({"count": 3, "n": 40, "per": "hold", "hidden_count": 7.0, "hidden_n": 10.0})
    '3 of 40 holds seen, plus an estimated 7 of 10 that the recorded bot hid'
    """
    cases = counted(row["n"], row["per"])
    if pd.isna(row["count"]):
        return cases
    seen, hidden = f"{row['count']:,} of {cases}", hidden_in_words(row)
    return f"{seen} seen, plus an estimated {hidden} that the recorded bot hid" if hidden else seen


def hidden_in_words(row: Mapping[Any, Any] | pd.Series, prefix: str = "") -> str:
    """What hidden holds add to a row, such as "7 of 10", or nothing. A comparison's side is a ``prefix``."""
    cutoffs, cases = row.get(f"{prefix}hidden_count", 0), row.get(f"{prefix}hidden_n", 0)
    if pd.isna(cutoffs) or not cutoffs:
        return ""
    return f"{cutoffs:,g} of {cases:,g}" if cases else f"{cutoffs:,g}"


@finding("note")
def no_such_slice(column: str) -> str:
    return f"These calls have no column called {column} to slice by."


@finding("note")
def one_slice(column: str, value: str) -> str:
    return f"There is nothing to compare by {column}: it is {value} in every pause."


@finding("note")
def cutoffs_heard(heard: int, cutoffs: int) -> str:
    return f"Callers hear the agent start to speak in {heard:,} of those {counted(cutoffs, 'cutoff')}."


@finding("note")
def all_cutoffs_count_as_heard() -> str:
    return "This run does not know how long a reply takes to start, so every cutoff counts as heard."


@finding("note")
def longest_reply(seconds: float) -> str:
    return f"The longest wait for a reply is {seconds:.2f} s."


@finding("note")
def longest_wait(seconds: float) -> str:
    return f"The longest wait is {seconds:.2f} s."


@finding("note")
def worst_slice(
    column: str, value: str, rate: float, cutoffs: int, holds: int, hidden: bool, clear: bool
) -> str:
    counts = f"{cutoffs:,} of {holds:,} holds" + (", plus an estimate of hidden ones" if hidden else "")
    doubt = "" if clear else " That may be chance."
    return f"The cutoff rate is highest where {column} is {value}: {rate:.0%} ({counts}).{doubt}"


@finding("caution")
def frontier_lacks_hidden_holds(bot_start: float) -> str:
    return (
        f"A bot answered these calls, usually {bot_start:.1f} s into a pause. A caller who then gave up left "
        "what looks like the end of a turn, so the grid and the frontier undercount cutoffs. The summary and "
        "the slices of the picked point add an estimate of those hidden holds."
    )


@finding("caution")
def band_from_few_callers(callers: int) -> str:
    return (
        f"These calls have only {counted(callers, 'separate caller')}, which is too few for the band to show "
        "how much the frontier would move with other callers."
    )


@finding("note")
def grid_thinned(detector: str, kept: int, swept: int) -> str:
    return (
        f"The grid table has {kept:,} of the {swept:,} policies that were swept with {detector}, at evenly "
        "spaced thresholds. The frontier is of them all."
    )


@finding("caution")
def thresholds_unused() -> str:
    return "The thresholds were not used, as no detector scored these calls. Name one in detectors."


@finding("note")
def waits_unused(kind: str, waits: list[float]) -> str:
    return (
        f"No policy with a detector has a {kind} of {listed(f'{wait:g} s' for wait in waits)}. A delay is "
        "swept only with the timeouts that are at least as long."
    )
