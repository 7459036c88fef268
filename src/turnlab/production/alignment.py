"""Which log goes with which recording, and at what time on the log's clock the recording begins."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.formats import read_table
from turnlab.formats.callers import fold
from turnlab.formats.named_tables import recording_name
from turnlab.production.logs import Logs
from turnlab.production.readers import decisions, deepgram, livekit
from turnlab.production.records import LATEST_SECOND, NAN, seconds_of

Clock = str | float | Path | Mapping[str, float]
#: The times at which the caller's speech starts and ends, under "start" and "end", each in order.
Edges = dict[str, np.ndarray]

#: A logged start or end of speech fits the recording if one is labelled within this many seconds.
TOLERANCE = 0.3
#: An estimate takes this many edges that fit, and this many times as many as any other offset has.
LEAST_EDGES, MARGIN = 4, 1.5
_MOST_VOTERS = 200
ALIGNED = "aligned"
_COLUMNS = [
    *("call_id", "log", "status", "recording_start", "edges", "edges_that_fit", "residual"),
    *("runtime", "sdk_version", "long_wait"),
]
#: Of several kinds of log of one call, the one that knows best when the agent decided has the lowest rank.
_RANKS = {decisions.RUNTIME: -1, deepgram.RUNTIME: 1}


def clock_table(logs: Logs, corpus: Corpus, matched: Mapping[str, Any], clock: Clock) -> pd.DataFrame:
    """A row for each call of the corpus. Its ``status`` says why it cannot be used, unless it is aligned.

    ``matched`` is from ``match_logs``, and ``clock`` is that of ``align``.
    """
    given = _given_starts(clock)
    logged = dict(iter(logs.edges.groupby("call_id")))
    spoken = dict(iter(corpus.segments[corpus.segments["speaker"] == "caller"].groupby("call_id")))
    rows = []
    for call_id in corpus.calls["call_id"]:
        if (log := matched.get(call_id)) is None:
            rows.append(
                {"call_id": call_id, "status": "no log", "edges": 0, "edges_that_fit": 0, "long_wait": False}
            )
            continue
        edges, segments = logged.get(log.call_id, logs.edges[:0]), spoken.get(call_id, corpus.segments[:0])
        heard = {edge: edges["time"][edges["edge"] == edge].to_numpy() for edge in ("start", "end")}
        labelled = {edge: np.sort(segments[edge].to_numpy(dtype=float)) for edge in heard}
        if given is not None:
            start = given.get(call_id, given.get(log.call_id, NAN))
        elif isinstance(clock, int | float | np.number):
            start = float(clock)
        elif clock == "speech":
            start = estimate(heard, labelled)
        else:
            start = log.recording_start
        row = {"call_id": call_id, "log": log.call_id, "recording_start": start}
        row |= {"runtime": log.runtime, "sdk_version": log.sdk_version, "long_wait": log.long_wait}
        rows.append(row | _check(start, heard, labelled, estimated=clock == "speech"))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _check(start: float, heard: Edges, labelled: Edges, *, estimated: bool) -> dict[str, Any]:
    errors = residuals(heard, labelled, start)
    fits = errors[np.abs(errors) <= TOLERANCE]
    status = ALIGNED
    if np.isnan(start):
        status = "no offset clearly fits its speech" if estimated else "the recording's start is not given"
    elif len(labelled["start"]) and 2 * len(fits) < len(errors):
        status = "the logged speech does not fit the recording"
        if not np.isnan(better := estimate(heard, labelled)):
            status += f" (it would with {better - start:+.2f} s on recording_start)"
    residual = float(np.median(fits)) if len(fits) else NAN
    return {"status": status, "edges": len(errors), "edges_that_fit": len(fits), "residual": residual}


def residuals(heard: Edges, labelled: Edges, start: float) -> np.ndarray:
    """How much later each logged edge is than the nearest labelled one of its kind."""
    errors = []
    for edge, times in heard.items():
        padded = np.concatenate([[-np.inf], labelled[edge], [np.inf]])
        after = np.searchsorted(padded, times - start).clip(1, len(padded) - 1)
        late, early = times - start - padded[after - 1], times - start - padded[after]
        errors.append(np.where(late < -early, late, early))
    return np.concatenate(errors)


def estimate(heard: Edges, labelled: Edges) -> float:
    """The offset that most pairs of a logged and a labelled edge vote for, or NaN if none stands out."""
    votes = [np.subtract.outer(heard[edge][:_MOST_VOTERS], labelled[edge]).ravel() for edge in heard]
    offsets = np.sort(np.concatenate(votes))
    support = np.searchsorted(offsets, offsets + TOLERANCE, "right") - np.arange(len(offsets))
    if support.max(initial=0) < LEAST_EDGES:
        return NAN
    best = support.argmax()
    rival = support[np.abs(offsets - offsets[best]) > 2 * TOLERANCE].max(initial=0)
    return float(np.median(offsets[best : best + support[best]])) if support[best] >= MARGIN * rival else NAN


def match_logs(logs: Logs, corpus: Corpus) -> tuple[dict[str, Any], list[str]]:
    """Each call's row of ``logs.calls``, and the logs that were set aside for a better one of their call.

    A name that several logs of a kind share, such as "audio", names none of them.

    Raises:
        TurnlabError: If no log is of any call, or two of a kind are of the same call.
    """
    calls = logs.calls[logs.calls["runtime"] != ""]
    if calls.empty:
        raise TurnlabError("The logs hold probabilities, but no record of when the agent ended a turn.")
    calls = calls.assign(rank=[_RANKS.get(runtime, 0) for runtime in calls["runtime"]])
    ranked: list[Any] = list(calls.sort_values("rank", kind="stable").itertuples())
    uses = Counter((log.rank, name) for log in ranked for name in log.aliases)
    known = _names_of_calls(corpus)
    found: dict[str, Any] = {}
    set_aside = []
    for log in ranked:
        own = [name for name in log.aliases if uses[log.rank, name] == 1 or name == log.call_id]
        spellings = (spelling for name in own for spelling in (name, fold(name), fold(recording_name(name))))
        call_id = next((known[spelling] for spelling in spellings if spelling in known), None)
        if call_id is None:
            continue
        if call_id not in found:
            found[call_id] = log
        elif found[call_id].rank < log.rank:
            set_aside.append(log.call_id)
        else:
            both = f"{found[call_id].call_id!r} and {log.call_id!r}"
            raise TurnlabError(f"The logs {both} are both of the call {call_id!r}. Remove one.")
    if not found and logs.synthetic:
        raise TurnlabError(
            f"The demo logs are not of the calls in {corpus.name}. Set logs to your agent's own."
        )
    if not found:
        raise TurnlabError(
            f"No log is of a call in {corpus.name}. The first log is of {calls['call_id'].iloc[0]!r}, and "
            f"the first call is {corpus.calls['call_id'].iloc[0]!r}. Name each log file after its "
            "recording, or give each record a call_id."
        )
    return found, set_aside


def _names_of_calls(corpus: Corpus) -> dict[str, str]:
    """Each call by its id, by that in any letter case, and by its folder if that is a LiveKit session's."""
    ids = corpus.calls["call_id"].tolist()
    recordings = corpus.calls.reindex(columns=["caller_audio"])["caller_audio"]
    others = [(fold(call_id), call_id) for call_id in ids]
    for call_id, recording in zip(ids, recordings, strict=True):
        path = Path(recording if isinstance(recording, str) else call_id)
        if path.stem == livekit.RECORDING and path.parent.name:
            others.append((fold(path.parent.name), call_id))
    uses = Counter(name for name, _ in set(others))
    return {name: call_id for name, call_id in others if uses[name] == 1} | dict(zip(ids, ids, strict=True))


def _given_starts(clock: Clock) -> Mapping[str, float] | None:
    """The start of each recording, if ``clock`` lists them."""
    if isinstance(clock, Mapping) and all(map(checks.is_number, clock.values())):
        return clock
    if checks.is_number(clock) or (isinstance(clock, str) and clock in ("logged", "speech")):
        return None
    if not isinstance(clock, str | Path) or not Path(clock).expanduser().is_file():
        raise TurnlabError(
            "clock must be 'logged', 'speech', a number of seconds, or a table file with call_id and "
            f"recording_start, not {clock!r:.200}."
        )
    columns = ["call_id", "recording_start"]
    with_units = {"recording_start": ["recording_start_s", "recording_start_ms"]}
    table = read_table(clock, required=columns, aliases=with_units)
    checks.require_unique(table, "call_id", str(clock))
    if table["recording_start"].astype(str).str.match(r"\d{4}-").any():
        starts = table["recording_start"].map(seconds_of).astype(float)
        problem, fix = "not a date with a time zone", "Write it as 2026-03-01T09:30:00.250+01:00."
        checks.refuse_rows(table, starts.isna(), str(clock), problem, columns, fix)
    else:
        starts = read_table(clock, required=columns, numeric=columns[1:])["recording_start"]
        fix = "If they are, call the column recording_start_ms."
        checks.refuse_rows(
            table, starts > LATEST_SECOND, str(clock), "times look like milliseconds", columns, fix
        )
    return dict(zip(table["call_id"], starts, strict=True))
