"""A corpus's logs, matched with its calls and moved to the clocks of their recordings."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks, privacy
from turnlab._base.errors import TurnlabError
from turnlab.corpus import tables
from turnlab.corpus.clock import LEAST_EDGES, TOLERANCE, Clock, follow
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.readers.call_logs import AGENT_EDGES, calls_of_logs, names_of_calls
from turnlab.formats import read_table
from turnlab.formats.logs.records import LATEST_SECOND, NAN, seconds_of
from turnlab.production.logs import RANKS, TIMES, Logs, remembered_logs

#: The ways to say when each recording begins on its log's clock.
Start = str | float | Path | Mapping[str, float]

ALIGNED = "aligned"
_COLUMNS = [
    *("call_id", "log", "status", "recording_start", "start_from_speech", "steps", "gained"),
    *("edges", "edges_that_fit", "residual", "runtime", "sdk_version", "long_wait"),
]
_NO_LOG = {
    "status": "no log",
    **dict.fromkeys(("steps", "edges", "edges_that_fit"), 0),
    **dict.fromkeys(("start_from_speech", "long_wait"), False),
}
#: Some offset fits any one edge, and often two. So many say nothing for an offset that was sought.
_BY_CHANCE = 2
#: With so many edges that fit, a log is of its recording even if much of it lies outside.
_BEYOND_CHANCE = 12


class Alignment:
    """The logs of a corpus's calls, each with its clock. The arguments are those of ``align``.

    ``table`` has a row for each call, about its best log. Its ``status`` says why the call cannot be used,
    unless it is aligned. ``matched`` is from ``_match_logs``.
    """

    def __init__(self, logs: Logs, corpus: Corpus, clock: Start = "logged") -> None:
        self._logs, self._given, self._clock = logs, _given_starts(clock), clock
        if self._given is not None:
            self._given = {
                **self._given,
                **{privacy.call_alias(call): start for call, start in self._given.items()},
            }
        self.matched = _match_logs(logs, corpus)
        self._clocks: dict[str, Clock] = {}
        agent = logs.events.assign(speaker="agent", edge=logs.events["kind"].map(AGENT_EDGES)).dropna()
        edges = pd.concat([logs.edges.assign(speaker="caller"), agent.drop(columns="kind")])
        logged, spoken = edges.groupby("call_id").indices, corpus.segments.groupby("call_id").indices
        rows = []
        for call_id, duration in zip(corpus.calls["call_id"], corpus.calls["duration"], strict=True):
            if call_id not in self.matched:
                rows.append({"call_id": call_id, **_NO_LOG})
                continue
            log, segments = self.matched[call_id][0], corpus.segments.iloc[spoken.get(call_id, [])]
            own = edges.iloc[logged.get(log.call_id, [])]
            rows.append({"call_id": call_id, **self._fit(call_id, log, own, segments, duration)})
        self.table = pd.DataFrame(rows, columns=_COLUMNS)

    @property
    def aligned(self) -> pd.DataFrame:
        """The rows of ``table`` whose calls can be used."""
        return self.table[self.table["status"] == ALIGNED]

    def moved(self, name: str) -> pd.DataFrame:
        """One of the logs' tables, for the aligned calls, under their ids and on their clocks.

        A row moves whole, by the offset at its end of speech, so its delays stay as they were logged.
        """
        calls = dict(zip(self.aligned["log"], self.aligned["call_id"], strict=True))
        table = getattr(self._logs, name)
        table = table[table["call_id"].isin(calls)]
        offsets, moments = np.empty(len(table)), _moments(name, table)
        for log, rows in table.groupby("call_id").indices.items():
            offsets[rows] = self._clocks[log].offsets(moments[rows])
        times = {column: (table[column] - offsets).round(6) for column in TIMES[name]}
        return table.assign(call_id=table["call_id"].map(calls), **times)

    def unplaced(self) -> pd.DataFrame:
        """The commits that cannot be placed, under the index of ``Logs.commits``.

        Each is of a turn that has speech between ``earliest`` and ``latest`` on the recording.
        """
        commits = self._logs.commits[self._logs.commits["call_id"].isin(self.aligned["log"])]
        around, moments = np.empty((len(commits), 2)), _moments("commits", commits)
        for log, rows in commits.groupby("call_id").indices.items():
            around[rows] = self._clocks[str(log)].doubts(moments[rows])
        # The anchor before a commit may be the end of its own turn, unless the commit states a later end.
        earliest = around[:, 0] + np.where(commits["speech_end"].notna(), TOLERANCE, -TOLERANCE)
        return pd.DataFrame(
            {"earliest": earliest, "latest": around[:, 1] - TOLERANCE}, commits.index
        ).dropna()

    def _stated_start(self, call_id: str, log: Any) -> float:
        if self._given is not None:
            return self._given.get(call_id, self._given.get(log.call_id, log.recording_start))
        if isinstance(self._clock, int | float | np.number):
            return float(self._clock)
        return NAN if self._clock == "speech" else log.recording_start

    def _fit(
        self, call_id: str, log: Any, edges: pd.DataFrame, segments: pd.DataFrame, duration: float
    ) -> dict[str, Any]:
        """The log's row of ``table``. Its clock is kept if it fits."""
        labelled = {
            (speaker, edge): np.sort(segments[edge].to_numpy(dtype=float)[segments["speaker"] == speaker])
            for speaker in ("caller", "agent")
            for edge in ("start", "end")
        }
        stated = self._stated_start(call_id, log)
        clock = follow(edges, labelled, stated)
        heard = clock.edges[clock.edges["speaker"] == "caller"]
        expected, fitting, steps = len(heard), int(heard["anchor"].sum()), clock.steps
        if fitting >= _BEYOND_CHANCE or (fitting and clock.as_stated and not len(steps)):
            # A log may begin before its recording, or outlast it.
            on_recording = heard["time"] - clock.offsets(heard["time"].to_numpy(dtype=float))
            expected = int((heard["anchor"] | on_recording.between(0, duration)).sum())
        if np.isnan(stated) and len(heard) < LEAST_EDGES:
            status = "the log has too little speech to find its clock"
        elif not _fits(fitting, expected, len(steps), found_start=not clock.as_stated):
            status = "the logged speech does not fit the recording"
        else:
            status = ALIGNED
            self._clocks[log.call_id] = clock
        return {
            "log": log.call_id,
            "status": status,
            "recording_start": clock.start,
            "start_from_speech": not clock.as_stated,
            "steps": len(steps),
            "gained": steps.sum(),
            "edges": expected,
            "edges_that_fit": fitting,
            "residual": heard["residual"].median() if fitting else NAN,
            "runtime": log.runtime,
            "sdk_version": log.sdk_version,
            "long_wait": log.long_wait,
        }


def _fits(fitting: int, expected: int, steps: int, *, found_start: bool) -> bool:
    """Whether half of the caller's logged edges fit, besides those that a search would fit to any call."""
    if found_start and fitting < max(LEAST_EDGES, expected / 2 + _BY_CHANCE):
        return False
    return fitting - _BY_CHANCE * steps >= expected / 2


def _moments(name: str, table: pd.DataFrame) -> np.ndarray:
    """The moment by which each row of one of the logs' tables is placed."""
    moments = table[TIMES[name][0]]
    if name == "commits":
        moments = table["speech_end"].fillna(moments)
    return moments.to_numpy(dtype=float)


def _given_starts(clock: Start) -> Mapping[str, float] | None:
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


class _Log(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    own_files: list[Path]


def _match_logs(logs: Logs, corpus: Corpus) -> dict[str, list[Any]]:
    """Each call's rows of ``logs.calls``, the best kind of log first.

    Raises:
        TurnlabError: If no log is of any call, or two of a kind are of the same call.
    """
    timed = logs.calls[logs.calls["runtime"] != ""]
    if timed.empty:
        raise TurnlabError("The logs hold probabilities, but no record of when the agent ended a turn.")
    privacy.withhold([*logs.files, *logs.calls["call_id"], *logs.calls["aliases"].explode().dropna()])
    calls = privacy.unaliased(corpus.calls)
    audio = calls.reindex(columns=[f"{party}_audio" for party in tables.SPEAKERS]).to_numpy(dtype=object)
    recordings = {
        call: [Path(path) for path in paths if isinstance(path, str)]
        for call, paths in zip(calls["call_id"], audio, strict=True)
    }
    names = names_of_calls(recordings)
    placed = {path: owners[0] for path, owners in remembered_logs(calls).items() if len(owners) == 1}

    found: dict[str, list[Any]] = defaultdict(list)
    for _, kind in timed.groupby([RANKS.get(runtime, 0) for runtime in timed["runtime"]]):
        rows: list[Any] = list(kind.itertuples())
        known = [_Log(row.call_id, row.aliases, list(map(Path, row.own_files))) for row in rows]
        first: dict[str, Any] = {}
        for row, call in zip(rows, calls_of_logs(known, recordings, names, placed), strict=True):
            if call is None:
                continue
            if first.setdefault(call, row) is not row:
                both = f"{first[call].call_id!r} and {row.call_id!r}"
                raise TurnlabError(f"The logs {both} are both of the call {call!r}. Remove one.")
            found[privacy.call_alias(call)].append(row)
    if not found and logs.synthetic:
        raise TurnlabError(
            f"The demo logs are not of the calls in {corpus.name}. Set logs to your agent's own."
        )
    if not found:
        raise TurnlabError(
            f"No log is of a call in {corpus.name}. The first log is of {timed['call_id'].iloc[0]!r}, and "
            f"the first call is {corpus.calls['call_id'].iloc[0]!r}. Name each log file after its recording, "
            "give each record a call_id, or list each call's log_file in a calls table. `turnlab inspect "
            "FOLDER --table calls.csv` writes one."
        )
    return dict(found)
