"""The scores so far, while a job runs. Callers come in a random order, so these are a sample of all."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab.corpus.corpus import Corpus
from turnlab.detectors.inference import Answer
from turnlab.detectors.protocol import END_OF_TURN, Detector
from turnlab.detectors.runner import Questions

_ORDER_SEED = 0
_TIE = 1e-9
#: A callback waits this many seconds, and this many times as long as it took the last time.
_LEAST_WAIT, _WAIT_FACTOR = 2.0, 5


@dataclass(frozen=True)
class Progress:
    """The scores of the callers who are done so far. These are a random sample of all the callers."""

    #: The name of the detector at work.
    detector: str
    #: The pauses of those callers, and their scores by detector name: what ``turnlab.sweep`` takes.
    pauses: pd.DataFrame
    scores: dict[str, pd.DataFrame | None]
    callers_done: int
    callers: int


class _Throttle:
    """Runs an action now and then, so that drawing a figure takes a small share of a job's time."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _LEAST_WAIT

    def run_if_due(self, action: Callable[[], object]) -> None:
        began = time.monotonic()
        if began >= self._due:
            action()
            ended = time.monotonic()
            self._due = ended + max(_LEAST_WAIT, _WAIT_FACTOR * (ended - began))


def by_random_caller(work: Sequence[Questions]) -> np.ndarray:
    """The calls' positions, with the callers shuffled and each caller's calls together."""
    caller, callers = pd.factorize(pd.Series([str(asked.call["group"]) for asked in work]), sort=True)
    place = np.random.default_rng(_ORDER_SEED).permutation(len(callers))
    return np.argsort(place[caller], kind="stable")


class ScoreCollector:
    """Turns each call's answers into rows of scores as it finishes, and reports when a caller is done."""

    def __init__(
        self,
        corpus: Corpus,
        model: Detector,
        calls: list[Questions],
        charge_compute: bool | float,
        on_progress: Callable[[Progress], object] | None,
    ) -> None:
        self.calls, self._corpus, self._name = calls, corpus, model.facts.name
        self._charge_compute, self._on_progress = charge_compute, on_progress
        self._callers = [asked.call["group"] for asked in calls]
        self._rows: list[list[tuple[str, float, float]]] = []
        self._throttle, self._computed = _Throttle(), False

    def add(self, answers: list[Answer], computed: bool) -> None:
        self._rows.append(_score_rows(self.calls[len(self._rows)], answers, self._charge_compute))
        self._computed |= computed
        done = len(self._rows)
        between_callers = done < len(self.calls) and self._callers[done] != self._callers[done - 1]
        if (on_progress := self._on_progress) and self._computed and between_callers:
            self._throttle.run_if_due(lambda: on_progress(self._progress()))

    def table(self, positions: Iterable[int]) -> pd.DataFrame:
        """The scores of the finished calls at these positions."""
        rows = [row for position in positions for row in self._rows[position]]
        return pd.DataFrame(rows, columns=["pause_id", "time", "score"])

    def _progress(self) -> Progress:
        done, pauses = set(self._callers[: len(self._rows)]), self._corpus.pauses
        scores: dict[str, pd.DataFrame | None] = {self._name: self.table(range(len(self._rows)))}
        return Progress(
            self._name, pauses[pauses["group"].isin(done)], scores, len(done), len(set(self._callers))
        )


def _score_rows(
    asked: Questions, answers: list[Answer], charge_compute: bool | float
) -> list[tuple[str, float, float]]:
    rows = []
    for pause_id, moment, answer in zip(asked.pause_ids, asked.moments, answers, strict=True):
        wait = answer["compute"] if charge_compute is True else float(charge_compute)
        for at, signal, value in zip(answer["time"], answer["signal"], answer["value"], strict=True):
            if signal == END_OF_TURN and at >= moment.pause_start - _TIE:
                rows.append((pause_id, round(max(at - moment.pause_start, 0.0) + wait, 6), value))
    return rows
