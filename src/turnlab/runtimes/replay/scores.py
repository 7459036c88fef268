"""Detectors' scores at the moments when a runtime wants them."""

from pathlib import Path

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.inputs import Moment, window_start
from turnlab.detectors.protocol import INTERRUPTION, Detector, QueriedDetector
from turnlab.detectors.registry import resolve
from turnlab.detectors.runner import Questions, answer_calls
from turnlab.detectors.scoring import TRANSCRIPT_LAG, trace
from turnlab.endpointing.evidence import gather
from turnlab.formats import read_table
from turnlab.formats.table import TABLE_SUFFIXES
from turnlab.runtimes.engine.tape import Scorer, latest
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.replay.recorded import by_call, rows_in_calls

_COLUMNS = ["call_id", "time", "value"]
#: A queried detector judges an overlap this often, for this long.
_EVERY, _FOR = 0.1, 3.0


def live(corpus: Corpus, clock: Clock, model: Detector, lag: float) -> Scorer:
    """Ask the model itself, since a runtime's own VAD moves the query. In a gap it hears silence."""

    def scorer(calls: np.ndarray, times: np.ndarray) -> np.ndarray:
        recorded = np.round(clock.recorded(calls, times), 5)
        return _ask(corpus, model, lag, calls, recorded, np.minimum(clock.held_at(calls, times), recorded))

    return scorer


def looked_up(corpus: Corpus, clock: Clock, scores: pd.DataFrame) -> Scorer:
    """Answer with the latest score of the latest pause. Before a pause's first there is no answer."""
    gather(corpus.pauses, scores)  # The checks that a sweep makes.
    pauses = corpus.pauses.assign(call=clock.numbers(corpus.pauses))
    pauses["start"] = clock.replayed(pauses["call"].to_numpy(), pauses["start"].to_numpy(), ending=True)
    blank = pauses[["pause_id"]].assign(time=0.0, score=-np.inf)
    rows = pd.concat([blank, scores[blank.columns]]).merge(pauses, on="pause_id", suffixes=("", "_of_pause"))
    rows = rows[(rows["label"] != "hold") | (rows["time"] < rows["duration"])]
    rows = rows.assign(time=rows["start"] + rows["time"]).sort_values("time", kind="stable")
    known = {call: (own["time"].to_numpy(), own["score"].to_numpy()) for call, own in rows.groupby("call")}

    def scorer(calls: np.ndarray, times: np.ndarray) -> np.ndarray:
        found = np.full(len(times), -np.inf)
        edges = np.searchsorted(calls, np.arange(len(corpus.calls) + 1))
        for call, (at, values) in known.items():
            own = slice(edges[call], edges[call + 1])
            found[own] = latest(at, values, times[own])
        return found

    return scorer


def interruption_trace(
    corpus: Corpus, clock: Clock, source: str | Path | Detector | pd.DataFrame
) -> pd.DataFrame:
    """``call_id``, ``time`` and ``value``, from a table, its file, or a detector with that signal."""
    name = "interruption scores"
    if isinstance(source, str | Path) and Path(source).suffix.lower() in TABLE_SUFFIXES:
        name = str(source)
        table = read_table(source, required=_COLUMNS, numeric=_COLUMNS[1:], aliases={"value": ["score"]})
    elif isinstance(source, pd.DataFrame):
        table = source
    else:
        table = _from_detector(corpus, clock, resolve(source))
    checks.require_columns(table, name, _COLUMNS)
    if "signal" in table:
        table = table[table["signal"] == INTERRUPTION]
    table = table.assign(**{key: checks.numbers(table, key, name, "call_id") for key in ("time", "value")})
    return rows_in_calls(corpus, table, "time", name, slack=_FOR)[_COLUMNS]


def _from_detector(corpus: Corpus, clock: Clock, model: Detector) -> pd.DataFrame:
    if INTERRUPTION not in model.facts.signals:
        raise TurnlabError(
            f"{model.facts.name} has no {INTERRUPTION!r} signal. It gives: {', '.join(model.facts.signals)}."
        )
    if not isinstance(model, QueriedDetector):
        return trace(corpus, model)
    sounds = corpus.overlaps[["call_id", "start", "end"]].to_numpy()
    asked = pd.DataFrame(
        [
            (call_id, round(time, 5))
            for call_id, start, end in sounds
            for time in np.arange(start + _EVERY, min(end, start + _FOR) + _EVERY, _EVERY)
        ],
        columns=["call_id", "time"],
    )
    times = asked["time"].to_numpy(dtype=float)
    values = _ask(corpus, model, TRANSCRIPT_LAG, clock.numbers(asked), times, times)
    return asked.assign(value=values)[np.isfinite(values)]


def _ask(
    corpus: Corpus, model: Detector, lag: float, calls: np.ndarray, times: np.ndarray, silent_from: np.ndarray
) -> np.ndarray:
    ids, records, facts = pd.Index(corpus.calls["call_id"]), corpus.calls.to_dict("records"), model.facts
    callers = corpus.turns[corpus.turns["speaker"] == "caller"]
    words, turns, pauses = (
        by_call(table, ids.get_indexer(table["call_id"])) for table in (corpus.words, callers, corpus.pauses)
    )
    rows = pd.Series(calls).groupby(calls).indices
    work = []
    for call, own in rows.items():
        begun = [np.sort(table[call]["start"].to_numpy(dtype=float)) for table in (turns, pauses)]
        turn, pause = (np.maximum(latest(starts, starts, silent_from[own]), 0.0) for starts in begun)
        asked = np.column_stack([times[own], turn, pause, silent_from[own]]).tolist()
        moments = [
            Moment(time, window_start(facts, time, turn_start), turn_start, pause_start, until)
            for time, turn_start, pause_start, until in asked
        ]
        work.append(Questions(records[call], words[call], moments))
    found = np.empty(len(times))
    for own, answers in zip(rows.values(), answer_calls(model, work, lag=lag), strict=True):
        found[own] = [answer["value"][0] for answer in answers]
    return found
