"""The detector runner: every call in parallel, and every answer through the cache.

Scores, traces, the benchmarks and the replay differ only in the moments that they ask about.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from turnlab._base import checks, parallel
from turnlab.detectors import inference
from turnlab.detectors.cache import AnswerCache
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
                self._compute(detector, listener, missing, cache)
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
) -> list[list[Answer]]:
    """For each call, an answer for each of its moments. The options are those of ``map_calls``."""
    return map_calls(_answer_moments, detector, calls, lag=lag, repetition=repetition, jobs=jobs)


def map_calls(
    work: Callable[[CallRunner, Sequence[Moment]], Result],
    detector: Detector,
    calls: Sequence[Questions],
    *,
    lag: float,
    repetition: object = 0,
    jobs: int | None = None,
    unit: str = "call",
) -> list[Result]:
    """``work(runner, moments)`` for each call, for work whose questions depend on earlier answers.

    ``jobs`` calls run at a time (one a core by default) if the detector is thread-safe, and otherwise one.
    """
    if jobs is not None:
        checks.require_count(jobs, "jobs")
    if not detector.facts.thread_safe:
        jobs = 1
    task = functools.partial(_run_call, work, detector, lag, repetition)
    return parallel.ordered_map(task, calls, title=detector.facts.name, unit=unit, jobs=jobs)


def _run_call(
    work: Callable[[CallRunner, Sequence[Moment]], Result],
    detector: Detector,
    lag: float,
    repetition: object,
    asked: Questions,
) -> Result:
    runner = CallRunner(detector, asked.call, asked.words, lag, repetition)
    return work(runner, asked.moments)


def _answer_moments(runner: CallRunner, moments: Sequence[Moment]) -> list[Answer]:
    return runner.ask(moments)
