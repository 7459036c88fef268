"""The detector runner: every call in parallel, and every answer through the cache.

Scores, traces, the benchmarks and the replay differ only in the moments that they ask about.
"""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from turnlab._base import checks, parallel
from turnlab.detectors import inference
from turnlab.detectors.cache import AnswerCache
from turnlab.detectors.forecast import Forecast
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import Detector, QueriedDetector

Result = TypeVar("Result")


@dataclass(frozen=True)
class Questions:
    """One call and the moments at which a detector is asked about it: the unit of parallel work."""

    call: Mapping[Any, Any]
    words: pd.DataFrame
    moments: Sequence[Moment] = ()
    #: The pause of each moment, where the moments belong to pauses.
    pause_ids: Sequence[str] = ()


class CallRunner:
    """One detector on one call. A word reaches it ``lag`` seconds after the word ends."""

    def __init__(
        self,
        detector: Detector,
        call: Mapping[Any, Any],
        words: pd.DataFrame,
        lag: float,
        repetition: object = 0,
    ) -> None:
        self.detector, self.facts, self.call = detector, detector.facts, call
        self.queried = isinstance(detector, QueriedDetector)
        #: What the answers so far took when they were first computed.
        self.compute_seconds = 0.0
        #: The time spent on answers that were not cached, reading the audio included, loading the model not.
        self.busy_seconds = 0.0
        self._words, self._lag, self._repetition = words, lag, repetition

    def ask(self, moments: Sequence[Moment], helper: Detector | None = None) -> list[Answer]:
        """An answer for each moment, from the detector or from a ``helper`` that it needs, such as a VAD."""
        detector = helper or self.detector
        listener = Listener(self.call, self._words, detector.facts, self._lag)
        if not moments:
            return []
        with AnswerCache(detector, listener, self._repetition) as cache:
            missing = [moment for moment in moments if moment not in cache]
            if missing:
                inference.load(detector)
                began, before = time.perf_counter(), self.busy_seconds
                self._compute(detector, listener, missing, cache)
                self.busy_seconds = before + time.perf_counter() - began  # This includes any helper's.
            answers = [cache[moment] for moment in moments]
        self.compute_seconds += sum(map(inference.compute_seconds, answers))
        return answers

    def _compute(
        self, detector: Detector, listener: Listener, moments: list[Moment], cache: AnswerCache
    ) -> None:
        listener.expect(moments)
        if hasattr(detector, "answer_all"):  # A fitted model reads a pause once for all its moments.
            for moment, answer in zip(moments, detector.answer_all(self, listener, moments), strict=True):
                cache[moment] = answer
            return
        for moment in moments:
            if moment not in cache:  # It may be listed twice.
                cache[moment] = inference.ask(detector, listener.hear(moment), self.call["call_id"])

    def whole(self, helper: Detector | None = None) -> Answer:
        """A streaming detector's answer on all of the call."""
        return self.ask([Moment(self.call["duration"])], helper)[0]

    def moment(self, at: float, turn_start: float, pause_start: float) -> Moment:
        """A query that hears nothing from before the turn."""
        return Moment(at, max(at - self.facts.context, turn_start), turn_start, pause_start)


def calls_with_words(calls: pd.DataFrame, words: pd.DataFrame) -> list[Questions]:
    """Each row of ``calls`` with its own rows of ``words``, and no moments yet."""
    by_call, none = dict(iter(words.groupby("call_id"))), words[:0]
    return [Questions(call, by_call.get(call["call_id"], none)) for call in calls.to_dict("records")]


def answer_calls(
    detector: Detector,
    calls: Sequence[Questions],
    *,
    lag: float,
    repetition: object = 0,
    jobs: int | None = None,
    on_result: Callable[[list[Answer], bool], None] | None = None,
    offer: str | None = None,
) -> list[list[Answer]]:
    """For each call, an answer for each of its moments. The options are those of ``map_calls``."""
    return map_calls(
        _answer_moments,
        detector,
        calls,
        lag=lag,
        repetition=repetition,
        jobs=jobs,
        on_result=on_result,
        offer=offer,
    )


def map_calls(
    work: Callable[[CallRunner, Sequence[Moment]], Result],
    detector: Detector,
    calls: Sequence[Questions],
    *,
    lag: float,
    repetition: object = 0,
    jobs: int | None = None,
    unit: str = "call",
    on_result: Callable[[Result, bool], None] | None = None,
    offer: str | None = None,
) -> list[Result]:
    """``work(runner, moments)`` for each call, for work whose questions depend on earlier answers.

    ``jobs`` calls run at a time (one a core by default) if the detector is thread-safe, and otherwise one.
    ``on_result`` is given each call's result, in the order of the calls, and whether a model had to run for
    it. A long job prints how long it should take, and a very long one adds the ``offer`` of a sample.
    """
    if jobs is not None:
        checks.require_count(jobs, "jobs")
    if not detector.facts.thread_safe:
        jobs = 1
    workers = None if parallel.scheduler() else min(jobs or parallel.cores(), parallel.cores())
    queried, name = isinstance(detector, QueriedDetector), detector.facts.name
    forecast = Forecast(name, [_size(asked, queried) for asked in calls], unit, workers, offer)

    def finished(outcome: tuple[Result, float]) -> None:
        result, busy_seconds = outcome
        forecast.add(busy_seconds)
        if on_result is not None:
            on_result(result, busy_seconds > 0)

    task = functools.partial(_run_call, work, detector, lag, repetition)
    done = parallel.ordered_map(task, calls, title=name, unit=unit, jobs=jobs, on_result=finished)
    return [result for result, _ in done]


def _size(asked: Questions, queried: bool) -> float:
    """What a call's cost grows with: its queries, or else the seconds of audio that are heard."""
    if not asked.moments:
        return float(asked.call["duration"])
    if queried:
        return len(asked.moments)
    return sum(moment.time - moment.start for moment in asked.moments)


def _run_call(
    work: Callable[[CallRunner, Sequence[Moment]], Result],
    detector: Detector,
    lag: float,
    repetition: object,
    asked: Questions,
) -> tuple[Result, float]:
    runner = CallRunner(detector, asked.call, asked.words, lag, repetition)
    return work(runner, asked.moments), runner.busy_seconds


def _answer_moments(runner: CallRunner, moments: Sequence[Moment]) -> list[Answer]:
    return runner.ask(moments)
