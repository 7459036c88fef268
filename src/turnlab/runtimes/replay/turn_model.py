"""The end-of-turn model of a replay: its scores at the moments when a runtime wants them."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab.core.scored_pauses import join_scores
from turnlab.corpus.corpus import Corpus
from turnlab.detectors import inference
from turnlab.detectors.inputs import Listener, Moment, window_start
from turnlab.detectors.lag import stated_lag, timed_lag
from turnlab.detectors.models.phrase import Phrase
from turnlab.detectors.models.text import Text
from turnlab.detectors.named_scores import score_all
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.protocol import Detector, QueriedDetector
from turnlab.detectors.registry import resolve
from turnlab.detectors.runner import Questions, answer_calls, calls_with_words
from turnlab.detectors.scoring import END_HORIZON, SCORE_POINT, questions
from turnlab.detectors.tuned.pauses import LabelledPauses
from turnlab.detectors.tuned.training import Tuned, train, tuned_part
from turnlab.runtimes.engine.batch import LiveView, latest
from turnlab.runtimes.engine.core import WINDOW
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.replay.live_words import words_at
from turnlab.runtimes.replay.recorded import by_call

#: A detector that scores all the time is consulted after every so many windows of a pause.
_STREAMING_STEP = 3
#: Audio this much short of the first score point will do. So Pipecat's usual stop, at 0.192 s, is in time.
_SLACK = 0.01


class TurnModel:
    """A detector or a table of scores, as ``Replayer`` was given it.

    ``detector`` is None for a table. ``transcript_lag`` is how long after its end a word is known.
    ``tuned`` is trained on the first moments that it is asked about, so that no pause is encoded twice and
    it learns from what the runtime's VAD will give it. From then on ``detector`` is the trained model.
    """

    def __init__(self, corpus: Corpus, clock: Clock, source: Any, transcript_lag: float) -> None:
        self.source, self.transcript_lag = source, transcript_lag
        self._corpus, self._clock = corpus, clock
        self.detector: Detector | None = None
        self._table: _Table | None = None
        if isinstance(source, pd.DataFrame):
            self.name, scores = "a table of scores", source
        elif isinstance(source, str | Path) and Path(source).is_file():
            self.name, scores = score_all(corpus, [str(source)]).popitem()
        else:
            self.detector = resolve(str(source) if isinstance(source, Path) else source)
            self.name, scores = self.detector.facts.name, None
            if not isinstance(self.detector, QueriedDetector):
                _, scores = score_all(corpus, [self.detector], transcript_lag=transcript_lag).popitem()
        if scores is not None:
            self._table = _Table(corpus, clock, scores)
        #: The silent windows after which a policy consults it.
        self.score_windows = (
            _table_windows(scores) if self.detector is None else score_windows(self.detector, transcript_lag)
        )

    def __repr__(self) -> str:
        return f"<Turn model {self.name}>"

    @property
    def reads_word_times(self) -> bool:
        """Whether it may depend on when words were said. The built-in text models read only their order."""
        if not isinstance(self.detector, QueriedDetector) or not getattr(self.detector, "needs_words", False):
            return False
        return not isinstance(unwrapped(self.detector), Phrase | Text)

    def scores(self, calls: np.ndarray, times: np.ndarray, live: LiveView | None = None) -> np.ndarray:
        """The score at each time of the replay's clock. In a gap of that clock the model hears silence.

        With ``live`` the VAD gives its turn and its pause. Otherwise the labels do.
        """
        if self._table is not None:
            return self._table.latest(calls, times)
        assert self.detector is not None
        now = np.round(self._clock.recorded(calls, times), 5)
        silent_from = np.minimum(self._clock.held_at(calls, times), now)
        if tuned_part(self.detector):
            return self._tuned_scores(calls, now, silent_from, live)
        if live is None:
            return ask(self._corpus, self.detector, self.transcript_lag, calls, now, silent_from)

        moments = _moments(self.detector, now, *self._starts(calls, now, live), silent_from)
        recorded_calls = calls_with_words(self._corpus.calls, self._corpus.words)
        rows_of, found = pd.Series(calls).groupby(calls).indices, np.full(len(times), -np.inf)
        if not self.reads_word_times:
            live = live._replace(of_call=None)
        for detector, own_calls in self._unseen:
            work, rows = [], []
            for call in sorted(rows_of.keys() & own_calls):
                own, recording = rows_of[call], recorded_calls[call]
                for words, alike in self._words_of(call, own, times, live, recording.words):
                    work.append(Questions(recording.call, words, [moments[row] for row in alike]))
                    rows += alike
            answers = answer_calls(detector, work, lag=0.0 if live.of_call else self.transcript_lag)
            found[rows] = [answer["value"][0] for answer in itertools.chain.from_iterable(answers)]
        return found

    def _starts(self, calls: np.ndarray, now: np.ndarray, live: LiveView) -> tuple[np.ndarray, np.ndarray]:
        """Where the VAD found each query's turn and pause to begin, on the recording's clock."""
        turn, pause = (
            np.minimum(np.round(self._clock.recorded(calls, start), 5), now)
            for start in (live.turn_start, live.pause_start)
        )
        return turn, pause

    def _tuned_scores(
        self, calls: np.ndarray, now: np.ndarray, silent_from: np.ndarray, live: LiveView | None
    ) -> np.ndarray:
        assert self.detector is not None
        corpus = self._corpus
        turn, pause = (
            _labelled_starts(corpus, calls, silent_from) if live is None else self._starts(calls, now, live)
        )
        work, rows = _by_call(corpus, calls, _moments(self.detector, now, turn, pause, silent_from))
        tuned = tuned_part(self.detector)
        assert tuned is not None
        if isinstance(tuned, Tuned):
            self.detector = tuned = train(self.detector, corpus, work)
        work = [self._pauses.without_reply(asked, tuned.tail) for asked in work]
        return _in_rows(answer_calls(self.detector, work, lag=0.0), rows)

    @functools.cached_property
    def _pauses(self) -> LabelledPauses:
        return LabelledPauses(self._corpus)

    def _words_of(
        self, call: int, rows: np.ndarray, times: np.ndarray, live: LiveView, labelled: pd.DataFrame
    ) -> Iterator[tuple[pd.DataFrame, list[int]]]:
        """Each table of words that the model gets in this call, with the queries that get it."""
        if live.of_call is None:
            yield labelled, rows.tolist()
            return

        def recorded(times: np.ndarray) -> np.ndarray:
            return self._clock.recorded(np.full(len(times), call), times)

        known = zip(words_at(times[rows], *live.of_call(call), recorded), rows.tolist(), strict=True)
        for words, alike in itertools.groupby(known, key=lambda pair: pair[0]):
            if any(word["speaker"] == "caller" for word in words):  # Until then an export does not ask.
                yield pd.DataFrame(words), [row for _, row in alike]

    @property
    def is_timed(self) -> bool:
        """Whether ``measured_lag`` is timed on this machine, because the detector states no time."""
        return self.detector is not None and stated_lag(self.detector) is None

    @functools.cached_property
    def measured_lag(self) -> float:
        """The seconds that an answer takes: as the detector states, or else as timed. A table takes none."""
        if self.detector is not None and self.is_timed:
            return timed_lag(self._corpus, self.detector, self.transcript_lag)
        return stated_lag(self.detector) or 0.0

    @functools.cached_property
    def _unseen(self) -> list[tuple[Detector, list[int]]]:
        """The detectors that answer, each with its calls.

        A fitted model knows its training calls by their labelled times, which a VAD's are not. So it is
        asked beforehand, with a labelled moment, for the part of itself that never saw the call.
        """
        assert self.detector is not None
        corpus, numbers = self._corpus, pd.Index(self._corpus.calls["call_id"])
        chosen = dict.fromkeys(range(len(numbers)), self.detector)
        if for_call := getattr(self.detector, "for_call", None):
            for asked in questions(corpus, self.detector):
                listener = Listener(asked.call, asked.words, self.detector.facts, self.transcript_lag)
                heard = listener.hear(asked.moments[-1])
                chosen[numbers.get_loc(asked.call["call_id"])] = for_call(asked.call, heard)
        alike: dict[object, tuple[Detector, list[int]]] = {}
        for call, detector in chosen.items():
            alike.setdefault(detector.facts.version or id(detector), (detector, []))[1].append(call)
        return list(alike.values())


def score_windows(detector: Detector, transcript_lag: float) -> list[int]:
    """The silent windows after which a detector is asked, to match the points at which it is measured.

    One that reads words is not asked before the last word can have arrived.
    """
    if not isinstance(detector, QueriedDetector):
        return list(range(0, round(END_HORIZON / WINDOW), _STREAMING_STEP))
    points = np.sort(np.ravel(getattr(detector, "score_point", SCORE_POINT))).astype(float)
    if getattr(detector, "needs_words", False):
        points = np.maximum(points, transcript_lag)
    else:
        points[0] -= _SLACK
    return _windows(points)


def _table_windows(scores: pd.DataFrame) -> list[int]:
    """A table's times count from the labelled pause, which may begin a window after the VAD's."""
    windows = _windows(scores["time"][scores["time"] <= END_HORIZON].unique())
    return sorted({*windows, *(window + 1 for window in windows)}) or [0]


def _windows(points: Sequence[float] | np.ndarray) -> list[int]:
    return sorted({math.ceil(round(point / WINDOW, 6)) for point in points})


def ask(
    corpus: Corpus, model: Detector, lag: float, calls: np.ndarray, times: np.ndarray, silent_from: np.ndarray
) -> np.ndarray:
    """A queried detector's answers at recorded times, each within its labelled turn and pause."""
    moments = _moments(model, times, *_labelled_starts(corpus, calls, silent_from), silent_from)
    work, rows = _by_call(corpus, calls, moments)
    return _in_rows(answer_calls(model, work, lag=lag), rows)


def _labelled_starts(corpus: Corpus, calls: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When the caller's latest labelled turn and pause began, at each time."""
    ids, found = pd.Index(corpus.calls["call_id"]), np.zeros((2, len(times)))
    for begun, table in zip(
        found, (corpus.turns[corpus.turns["speaker"] == "caller"], corpus.pauses), strict=True
    ):
        of_call = by_call(table, ids.get_indexer(table["call_id"]))
        for call, own in pd.Series(calls).groupby(calls).indices.items():
            starts = np.sort(of_call[call]["start"].to_numpy(dtype=float))
            begun[own] = np.maximum(latest(starts, starts, times[own]), 0.0)
    return found[0], found[1]


def _by_call(corpus: Corpus, calls: np.ndarray, moments: list[Moment]) -> tuple[list[Questions], list[int]]:
    """The queries of each call, and where each of them stands among ``moments``."""
    recorded_calls, work, rows = calls_with_words(corpus.calls, corpus.words), [], []
    for call, own in pd.Series(calls).groupby(calls).indices.items():
        recording = recorded_calls[call]
        work.append(Questions(recording.call, recording.words, [moments[row] for row in own]))
        rows += own.tolist()
    return work, rows


def _in_rows(answers: list[list[inference.Answer]], rows: list[int]) -> np.ndarray:
    found = np.empty(len(rows))
    found[rows] = [answer["value"][0] for answer in itertools.chain.from_iterable(answers)]
    return found


def _moments(
    model: Detector, times: np.ndarray, turns: np.ndarray, pauses: np.ndarray, silent_from: np.ndarray
) -> list[Moment]:
    return [
        Moment(time, window_start(model.facts, time, turn_start), turn_start, pause_start, until)
        for time, turn_start, pause_start, until in np.column_stack(
            [times, turns, pauses, silent_from]
        ).tolist()
    ]


class _Table:
    """Answers with the latest score of the latest pause. Before a pause's first there is no answer."""

    def __init__(self, corpus: Corpus, clock: Clock, scores: pd.DataFrame) -> None:
        join_scores(corpus.pauses, scores)  # The checks that a sweep makes.
        pauses = corpus.pauses.assign(call=clock.numbers(corpus.pauses))
        pauses["start"] = clock.replayed(pauses["call"].to_numpy(), pauses["start"].to_numpy(), ending=True)
        blank = pauses[["pause_id"]].assign(time=0.0, score=-np.inf)
        rows = pd.concat([blank, scores[blank.columns]])
        rows = rows.merge(pauses, on="pause_id", suffixes=("", "_of_pause"))
        rows = rows[(rows["label"] != "hold") | (rows["time"] < rows["duration"])]
        rows = rows.assign(time=rows["start"] + rows["time"]).sort_values("time", kind="stable")
        self._known = {
            call: (own["time"].to_numpy(), own["score"].to_numpy()) for call, own in rows.groupby("call")
        }

    def latest(self, calls: np.ndarray, times: np.ndarray) -> np.ndarray:
        found = np.full(len(times), -np.inf)
        for call, (at, values) in self._known.items():
            own = slice(*np.searchsorted(calls, [call, call + 1]))
            found[own] = latest(at, values, times[own])
        return found
