"""The tables of a corpus and the checks that they pass once, on the way in."""

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.pauses import MIN_HOLD as MIN_HOLD
from turnlab.core.pauses import PAUSE_LABELS as PAUSE_LABELS
from turnlab.core.pauses import check_pauses

SPEAKERS = ("caller", "agent")
OVERLAP_LABELS = ("interruption", "backchannel", "noise", "background", "echo", "ambiguous")
LABEL_SOURCES = ("human", "script", "rule", "model", "imported")

#: The columns each table must have. The first names a row in error messages.
COLUMNS = {
    "calls": ("call_id", "group", "duration", "label_source"),
    "segments": ("call_id", "speaker", "start", "end"),
    "words": ("call_id", "speaker", "start", "end", "text"),
    "turns": ("turn_id", "call_id", "group", "speaker", "start", "end"),
    "pauses": ("pause_id", "call_id", "group", "turn_id", "start", "duration", "label"),
    "overlaps": ("overlap_id", "call_id", "group", "start", "end", "label"),
}
HEALTH_COLUMNS = ("call_id", "problem", "detail")
AUDIO_COLUMNS = (
    *(f"{who}_{what}" for who in SPEAKERS for what in ("audio", "channel", "offset")),
    "caller_muted",
)
#: The column of ``calls`` that names the platform, where the text is what its own recogniser gave it live.
TRANSCRIBER = "transcribed_by"
#: The column of ``calls`` with the paths of the agent's logs of each call, one on each line.
LOG_FILE = "log_file"
#: Labels may run this far past the end of a call, since tools round the last time up.
END_SLACK = 0.25


def empty_table(name: str) -> pd.DataFrame:
    """One of ``COLUMNS`` with no rows."""
    times = ("start", "end", "duration")
    return pd.DataFrame({c: pd.Series(dtype=float if c in times else str) for c in COLUMNS[name]})


def empty_health() -> pd.DataFrame:
    """``Corpus.health`` when all is well."""
    return pd.DataFrame({column: pd.Series(dtype=str) for column in HEALTH_COLUMNS})


def check_calls(calls: pd.DataFrame) -> None:
    """Check a calls table, which must have a row."""
    checks.require_columns(calls, "calls", COLUMNS["calls"])
    if calls.empty:
        raise TurnlabError("calls: the corpus has no calls.")
    checks.require_unique(calls, "call_id", "calls")
    checks.require_filled(calls, "group", "calls", "call_id")
    checks.require_among(calls, "label_source", LABEL_SOURCES, "calls", "call_id")
    checks.numbers(calls, "duration", "calls", "call_id")


def check_timed(table: pd.DataFrame, name: str, calls: pd.DataFrame) -> None:
    """Check a table whose rows lie on the clocks of ``calls``."""
    # A table of pauses that comes without its calls may lack these two.
    optional = ("turn_id", "start") if name == "pauses" else ()
    checks.require_columns(table, name, [column for column in COLUMNS[name] if column not in optional])
    key = COLUMNS[name][0]
    call = pd.Index(calls["call_id"]).get_indexer(table["call_id"])
    checks.refuse_rows(table, call < 0, name, "call_id is not in the calls table", [key, "call_id"])
    if key != "call_id":
        checks.require_unique(table, key, name)
    if "group" in COLUMNS[name]:
        strayed = table["group"].to_numpy() != calls["group"].to_numpy()[call]
        checks.refuse_rows(table, strayed, name, "group differs from that of the call", [key, "group"])
    if "speaker" in COLUMNS[name]:
        checks.require_among(table, "speaker", SPEAKERS, name, key)
    if name == "overlaps":
        checks.require_among(table, "label", OVERLAP_LABELS, name, key)

    if name == "pauses":
        check_pauses(table)
        if "start" not in table:
            return
    start = checks.numbers(table, "start", name, key)
    end = start if name == "pauses" else checks.numbers(table, "end", name, key)
    show = [key, "start", "end"]
    checks.refuse_rows(table, start < 0, name, "negative start", show)
    checks.refuse_rows(table, end < start, name, "end is before start", show, "Are the columns swapped?")
    late = end > calls["duration"].to_numpy(dtype=float)[call] + END_SLACK
    fix = "Times are seconds from the start of the call. Are these milliseconds, or from another recording?"
    checks.refuse_rows(table, late, name, "past the end of the call", show, fix)
