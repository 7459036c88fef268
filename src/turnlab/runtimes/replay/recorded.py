"""The signals of a corpus's calls, on the replay's clock."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.pauses import HANDOVER
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import SPEECH, Detector
from turnlab.detectors.scoring import trace
from turnlab.runtimes.engine.batch import latest
from turnlab.runtimes.engine.core import WINDOW
from turnlab.runtimes.engine.signals import CheckedTable, Signals
from turnlab.runtimes.replay import stt as recogniser
from turnlab.runtimes.replay.clock import GAP_WINDOWS, Clock
from turnlab.runtimes.replay.live_words import agent_texts
from turnlab.runtimes.replay.loudness import FLOOR, LOUDNESS, Loudness

#: An interruption that has not halted the agent by then is missed, and is charged this time.
STOP_HORIZON = 3.0
#: A gap is filled with the quietest window of its pause, looked for over this long at least.
_LOOK = 1.0


def by_call(table: pd.DataFrame, calls: Any) -> dict[int, pd.DataFrame]:
    return defaultdict(lambda: table[:0], dict(iter(table.groupby(np.asarray(calls)))))


def rows_in_calls(
    corpus: Corpus, table: pd.DataFrame, time: str, name: str, slack: float = 0.0
) -> pd.DataFrame:
    """A user's rows, checked against the calls. Only a corpus that left calls out may lack some."""
    length = table["call_id"].map(corpus.calls.set_index("call_id")["duration"]).astype(float)
    if not corpus.partial and not corpus.excluded:
        checks.refuse_rows(table, length.isna(), name, f"not a call of {corpus.name}", ["call_id"])
    if length.isna().all():
        raise TurnlabError(f"{name} has no row for a call of {corpus.name}.")
    outside = (table[time] < 0) | (table[time] >= length + slack)
    fix = "Times are seconds from the start of the call. Are these milliseconds?"
    checks.refuse_rows(table, outside, name, f"{time} is outside the call", ["call_id", time], fix)
    return table[length.notna()]


def signals_of(
    corpus: Corpus,
    clock: Clock,
    agent: pd.DataFrame,
    *,
    vad: str | Detector | None,
    stt: recogniser.STT | None,
    interruption: pd.DataFrame | None,
    model_lag: float,
    with_texts: bool,
) -> list[Signals]:
    """Without a ``vad``, the labelled sounds stand in for one."""
    sounds = pd.concat([corpus.segments[corpus.segments["speaker"] == "caller"], corpus.overlaps])
    tables = {
        "agent": agent[["call", "start", "end", "interruptible"]].assign(
            text=agent_texts(agent, corpus.words)
        ),
        "sounds": sounds.assign(call=clock.numbers(sounds)),
    }
    if vad is not None:
        tables |= {SPEECH: _traced(corpus, vad, SPEECH), LOUDNESS: _traced(corpus, Loudness(), LOUDNESS)}
    if interruption is not None:
        time = clock.replayed(clock.numbers(interruption), interruption["time"].to_numpy(), ending=True)
        tables["interruption"] = interruption.assign(time=time)
    if "release" in corpus.pauses:
        released = corpus.pauses.dropna(subset="release")
        start = clock.replayed(clock.numbers(released), released["start"].to_numpy(), ending=True)
        tables["releases"] = released.assign(time=start + released["release"])
    if stt is not None:
        tables["words"] = recogniser.spoken_words(corpus, clock, stt)
    if with_texts:
        tables["texts"] = recogniser.texts_by_pause(corpus, clock)
    parts = {
        name: by_call(table, table["call"] if "call" in table else clock.numbers(table))
        for name, table in tables.items()
    }

    signals = []
    excerpts = corpus.calls.reindex(columns=["excerpt"])["excerpt"].eq(True)
    for call, (duration, excerpt) in enumerate(zip(corpus.calls["duration"], excerpts, strict=True)):
        own = {name: part[call] for name, part in parts.items()}
        edges, gaps = np.arange(1, np.ceil(round(duration / WINDOW, 6)) + 1) * WINDOW, clock.gaps_of(call)
        given: dict[str, Any] = {"agent": CheckedTable(own["agent"]), "interruption": own.get("interruption")}
        if vad is None:
            given["speech"] = _held(_covered(own["sounds"], edges - WINDOW / 2), gaps, quiet=0.0)
        else:
            given["speech"] = _held(_sampled(own[SPEECH], edges, 0.0), gaps)
            given["loudness"] = _held(_sampled(own[LOUDNESS], edges, FLOOR), gaps)
        if stt is not None:
            given |= recogniser.arrivals(own["words"], stt, corpus.min_hold)
        if with_texts:
            given["texts"] = CheckedTable(own["texts"])
        if "releases" in own:
            given["releases"] = own["releases"]["time"]
        signals.append(Signals(**given, model_lag=model_lag, excerpt=excerpt))
    return signals


def agent_speech(corpus: Corpus, clock: Clock) -> pd.DataFrame:
    """The agent's turns in order, with ``call``, and ``start`` and ``end`` on the replay's clock.

    The recorded agent gave way to each interruption in its own time. Here it has more to say, so that
    only the setting can stop it. A reply that overlapped the end of a turn waits for that end.
    """
    turns = corpus.turns[corpus.turns["speaker"] == "agent"]
    turns = turns.assign(call=clock.numbers(turns)).sort_values(["call", "start"], ignore_index=True)
    call, start, end = (turns[column].to_numpy(copy=True) for column in ("call", "start", "end"))
    start, end = start.astype(float), end.astype(float)
    allowed = ~turns.reindex(columns=["interruptible"])["interruptible"].isin([False]).to_numpy()

    def turn_at(calls: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the times fall within a turn, and those turns."""
        span = corpus.calls["duration"].max() + 1
        found = np.searchsorted(call * span + start, calls * span + times, "right") - 1
        inside = (np.append(call, -1)[found] == calls) & (times < np.append(end, 0)[found])
        return inside, found[inside]

    cuts = corpus.overlaps[corpus.overlaps["label"] == "interruption"]
    cut_at = cuts["start"].to_numpy(dtype=float)
    landed, cut = turn_at(clock.numbers(cuts), cut_at)
    over, reply = turn_at(clock.gaps["call"].to_numpy(), clock.gaps["at"].to_numpy())
    gaps = clock.gaps[over]
    eager = start[reply] >= gaps["start"].to_numpy() - HANDOVER
    start[reply[eager]] = gaps["at"].to_numpy()[eager]

    start, end = clock.replayed(call, start), clock.replayed(call, end, ending=True)
    goes_on = clock.replayed(call[cut], cut_at[landed]) + STOP_HORIZON + WINDOW
    np.maximum.at(end, cut[allowed[cut]], goes_on[allowed[cut]])
    end[:-1] = np.where(call[1:] == call[:-1], np.minimum(end[:-1], start[1:]), end[:-1])
    speech = turns.assign(recorded_start=turns["start"], start=start, end=end, interruptible=allowed)
    return speech[end > start].reset_index(drop=True)


def _traced(corpus: Corpus, detector: str | Detector, signal: str) -> pd.DataFrame:
    found = trace(corpus, detector)
    if not (wanted := found["signal"] == signal).any():
        raise TurnlabError(
            f"{detector!r} gives no {signal!r} signal on these calls, so it cannot be the VAD."
        )
    calls = pd.Index(corpus.calls["call_id"]).get_indexer(found["call_id"])
    return found[["time", "value"]].assign(call=calls)[wanted]


def _sampled(frames: pd.DataFrame, edges: np.ndarray, before: float) -> np.ndarray:
    values = latest(frames["time"].to_numpy(), frames["value"].to_numpy(), edges + 1e-5)
    return np.maximum(values, before)


def _covered(spans: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    begun, over = (np.searchsorted(np.sort(spans[edge]), times, "right") for edge in ("start", "end"))
    return (begun > over).astype(float)


def _held(values: np.ndarray, gaps: pd.DataFrame, quiet: float | None = None) -> np.ndarray:
    """The windows with the gaps put in. A line that never fell quiet in a pause stays loud in its gap."""
    if not len(values):
        return values
    start, duration, at = (gaps[column].to_numpy() for column in ("start", "duration", "at"))
    first = np.minimum(start / WINDOW, len(values) - 1).astype(int)
    count = (np.maximum(duration, _LOOK) / WINDOW).astype(int)
    fill = [values[a : a + n].min() if quiet is None else quiet for a, n in zip(first, count, strict=True)]
    return np.insert(
        values, np.repeat(np.round(at / WINDOW).astype(int), GAP_WINDOWS), np.repeat(fill, GAP_WINDOWS)
    )
