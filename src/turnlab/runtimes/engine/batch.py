"""Many calls' signals on one clock, in the form that the engines read."""

import copy
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from turnlab.runtimes.engine import vad as vads
from turnlab.runtimes.engine.core import TIE, WINDOW, Cause, Input, Kind, Row, rows
from turnlab.runtimes.engine.queries import Queries, QuerySchedule, find_queries
from turnlab.runtimes.engine.signals import Signals

#: Windows between two calls: more than any waits that may still be running when the first ends.
_SPACING = 8000
_CHARACTER_WORDS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
_TOKEN = re.compile(
    rf"[{_CHARACTER_WORDS}]|[^\s{_CHARACTER_WORDS}]*\w(?<![{_CHARACTER_WORDS}])[^\s{_CHARACTER_WORDS}]*"
)
KINDS = np.array([kind.name.lower() for kind in Kind], dtype=object)
CAUSES = np.array([cause.name.lower() for cause in Cause], dtype=object)


class LiveView(NamedTuple):
    """What a live agent knows of the calls, in place of their labels. Times are each call's own."""

    #: For each query, where the VAD found its turn and its pause to begin.
    turn_start: np.ndarray
    pause_start: np.ndarray
    #: Where an export has to guess word times: a call's signals, and its VAD's starts and stops as inputs.
    of_call: Callable[[int], tuple[Signals, np.ndarray]] | None = None


class Scorer(Protocol):
    """An end-of-turn model. Queries are call numbers, in order, with times on each call's own clock."""

    #: The silent windows after which a policy consults it.
    score_windows: list[int]

    def scores(self, calls: np.ndarray, times: np.ndarray, live: LiveView | None = None) -> np.ndarray:
        """A score for each query. ``live`` is given where the VAD's pauses prompt them."""


class GivenScores:
    """The ``scores`` of ``Signals``. A policy consults them once in a pause."""

    def __init__(self, calls: Sequence[Signals], score_windows: Sequence[int] = (0,)) -> None:
        self._calls, self.score_windows = calls, list(score_windows)

    def scores(self, calls: np.ndarray, times: np.ndarray, live: LiveView | None = None) -> np.ndarray:
        found = np.empty(len(times))
        for call in np.unique(calls):
            own, scores = calls == call, self._calls[call].scores
            found[own] = latest(scores["time"].to_numpy(), scores["value"].to_numpy(), times[own])
        return found


class CallBatch:
    """Call ``n`` begins at ``origins[n]``. All calls have the same kinds of signal.

    ``recorded`` gives call numbers and times their times in the recording, if waits were put into that.
    ``model_lag`` finds the model's seconds for an answer, if they are not those of the signals.
    """

    def __init__(
        self,
        calls: Sequence[Signals],
        scorer: Scorer | None = None,
        *,
        recorded: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        model_lag: Callable[[], float] | None = None,
    ) -> None:
        if scorer is None and calls[0].scores is not None:
            scorer = GivenScores(calls)
        self.calls, self.scorer, self._recorded, self._model_lag = calls, scorer, recorded, model_lag
        speech = [np.zeros(0) if call.speech is None else call.speech for call in calls]
        self._speech = np.concatenate(speech)
        self._bounds = np.cumsum([0, *map(len, speech)])
        # Pipecat's volume scale runs from -110 to -10 LUFS.
        self._volume = np.full(len(self._speech), np.nan, dtype=np.float32)
        if self.has("loudness"):
            self._volume[:] = np.clip((np.concatenate([call.loudness for call in calls]) + 110) / 100, 0, 1)

        parts = [_inputs(call) for call in calls]
        windows = [math.ceil(part["time"][-1] / WINDOW) + _SPACING for part in parts]
        self.origins = np.cumsum([0, *windows[:-1]]) * WINDOW
        for part, origin in zip(parts, self.origins, strict=True):
            part["time"] += origin
            part["since"] += origin
        self._fixed = _join(parts)
        self._start_caches()

    def with_scorer(self, scorer: Scorer, model_lag: Callable[[], float]) -> "CallBatch":
        """The same calls with another turn model. Their other signals are shared."""
        other = copy.copy(self)
        other.scorer, other._model_lag = scorer, model_lag
        other._start_caches()
        return other

    def _start_caches(self) -> None:
        # Settings that differ only in their waits share one pass over the windows, and its scores.
        self.inputs = functools.lru_cache(maxsize=4)(self._inputs)
        self.answers = functools.lru_cache(maxsize=4)(self._answers)

    @property
    def model_lag(self) -> float:
        return self.calls[0].model_lag if self._model_lag is None else self._model_lag()

    @functools.cached_property
    def transcript_lag(self) -> float:
        """The usual seconds from a word's end to its transcript."""
        tables = [call.transcripts for call in self.calls if call.transcripts is not None]
        lags = np.concatenate([[], *(table["time"] - table["speech_end"] for table in tables)])
        return round(float(np.nanmedian(lags)), 6) if np.isfinite(lags).any() else 0.0

    def texts(self) -> pd.DataFrame:
        """The ``texts`` of all calls, in order on the batch's clock."""
        tables = [call.texts for call in self.calls]
        whole = pd.concat(tables, ignore_index=True)
        return whole.assign(time=whole["time"] + self.origins.repeat(list(map(len, tables))))

    def has(self, signal: str) -> bool:
        return getattr(self.calls[0], signal) is not None

    def call_of(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.origins, times + 1.0, "right") - 1

    def events(self, log: np.ndarray) -> pd.DataFrame:
        """A log as the events table, with each time on its own call's clock."""
        time = np.round(log["time"] - self.origins[self.call_of(log["time"])], 5)
        columns = {"time": time, "kind": KINDS[log["kind"]], "cause": CAUSES[log["cause"]]}
        return pd.DataFrame({**columns, "generation": log["generation"]})

    def _inputs(self, vad: vads.Vad, asked: tuple[Input, ...]) -> np.ndarray:
        """Every input in time order, with the model's score on those of the kinds in ``asked``."""
        flushes = self._fixed["time"][self._fixed["kind"] == Input.STT_END]
        time, kind, since = vads.edges(vad, self._speech, self._volume, self._bounds, self.origins, flushes).T
        inputs = _join([rows(Row, len(time), time=time, kind=kind, since=since), self._fixed])
        inputs = inputs.take(np.argsort(np.round(inputs["time"], 6), kind="stable"))
        if asked and self.scorer is not None:
            queries = np.flatnonzero(np.isin(inputs["kind"], asked))
            times = inputs["time"][queries]
            calls = self.call_of(times)
            origins, live = self.origins[calls], None
            if asked == (Input.VAD_STOP,):  # As a policy asks at that moment, so that both share one answer.
                found = find_queries(
                    inputs,
                    QuerySchedule(Input.VAD_STOP, vad.stop, repeated=False),
                    [vad.stop],
                    self._in_recording,
                )
                live = LiveView(found.turn_start - origins, found.pause_start - origins)
            inputs["score"][queries] = self.scorer.scores(calls, times - origins, live)
        return inputs

    def _answers(self, vad: vads.Vad, asking: QuerySchedule) -> tuple[Queries, np.ndarray]:
        """An adapter's queries and their scores. One that is not due has minus infinity."""
        assert self.scorer is not None
        windows = asking.windows(self.scorer.score_windows)
        queries = find_queries(self.inputs(vad, ()), asking, windows, self._in_recording)
        pause, _ = np.nonzero(queries.due)
        calls = self.call_of(queries.pause_start[pause])
        origins = self.origins[calls]
        inputs = self.inputs(vad, ())
        edges = inputs[np.isin(inputs["kind"], (Input.VAD_START, Input.VAD_STOP))]
        of_call = functools.partial(self._own_edges, edges)
        live = LiveView(queries.turn_start[pause] - origins, queries.pause_start[pause] - origins, of_call)
        scores = np.full(queries.times.shape, -np.inf)
        scores[queries.due] = self.scorer.scores(calls, queries.times[queries.due] - origins, live)
        return queries, scores

    def _own_edges(self, edges: np.ndarray, call: int) -> tuple[Signals, np.ndarray]:
        own = edges[self.call_of(edges["time"]) == call]
        own["time"] -= self.origins[call]
        own["since"] -= self.origins[call]
        return self.calls[call], own

    def _in_recording(self, times: np.ndarray) -> np.ndarray:
        calls = self.call_of(times)
        own = times - self.origins[calls]
        return own if self._recorded is None else self._recorded(calls, own)


def latest(times: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The last value by each time ``at``. Before the first there is an abstention: minus infinity."""
    return np.append(-np.inf, values)[np.searchsorted(times, at + TIE, "right")]


def _join(parts: Sequence[np.ndarray]) -> np.ndarray:
    """``np.concatenate``, which copies records field by field and so takes many times as long."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _inputs(call: Signals) -> np.ndarray:
    parts = [rows(Row, 0)]

    def add(time: Any, kind: Any, **values: Any) -> None:
        columns = {"time": time, "kind": kind, **values}
        plain = {name: v.to_numpy() if isinstance(v, pd.Series) else v for name, v in columns.items()}
        parts.append(rows(Row, len(time), **plain))

    if (said := call.transcripts) is not None:
        texts = ["" if pd.isna(text) else str(text) for text in said["text"].tolist()]
        add(
            said["time"],
            np.where(said["final"].to_numpy(), Input.FINAL, Input.INTERIM),
            since=said["speech_end"],
            words=[len(text.split()) for text in texts],
            tokens=[len(_TOKEN.findall(text)) for text in texts],
            flag=said["finalized"],
        )
    if (turns := call.stt_turns) is not None:
        ends = turns["kind"].to_numpy() == "end"
        add(
            turns["time"],
            np.where(ends, Input.STT_END, Input.STT_START),
            since=np.where(ends, turns["speech_end"].to_numpy(), np.nan),
        )
    if call.interruption is not None:
        add(call.interruption["time"], Input.SCORE, score=call.interruption["value"])
    if call.releases is not None:
        add(call.releases, Input.RELEASE)
    if (agent := call.agent) is not None:
        first = (np.arange(len(agent)) == 0) & (not call.excerpt)
        add(agent["end"], Input.AGENT_END)
        add(agent["start"], Input.AGENT_START, flag=agent["interruptible"], first=first)
    heard = 0.0 if call.speech is None else len(call.speech) * WINDOW
    add([max(heard, *(part["time"].max(initial=0.0) for part in parts))], Input.CALL_END)
    inputs = _join(parts)
    return inputs.take(np.argsort(inputs["time"], kind="stable"))
