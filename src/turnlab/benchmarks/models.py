"""Running a detector on a benchmark's recordings, and what the tables say about it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors import named_scores
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import Moment
from turnlab.detectors.named_scores import SILENCE
from turnlab.detectors.protocol import QueriedDetector
from turnlab.detectors.registry import Source, resolve
from turnlab.detectors.runner import CallRunner, calls_with_words, map_calls

UNDECLARED = "not declared"

#: As in the other notebooks: a name, several, or "auto" for Smart Turn if there is audio.
Detectors = Source | Iterable[Source] | None
T = TypeVar("T")


class Unsuited(TurnlabError):
    """The detector gives no signal that this benchmark can score."""


@dataclass(frozen=True, kw_only=True)
class Model:
    """A row of a results' ``models`` table. What a predictions file does not say is not declared."""

    model: str
    channels: str = UNDECLARED
    execution: str = UNDECLARED
    signal: str = UNDECLARED
    licence: str = UNDECLARED
    version: str | None = None
    note: str = ""
    #: Seconds spent in the detector when its answers were first computed, and the audio they cover.
    compute_seconds: float | None = None
    audio_seconds: float | None = None
    #: Why it has no result, and on which subsets if not on all.
    blocked: str | None = None
    blocked_on: tuple[str, ...] = ()
    #: Whether it is a baseline that only this benchmark defines.
    only_here: bool = False


def rule(name: str, *, channels: str = "none", only_here: bool = False) -> Model:
    """A baseline with no weights. By default it reads the labels' own timing or counts, and hears nothing."""
    return Model(
        model=name,
        channels=channels,
        execution="streaming",
        signal="derived",
        licence="no weights",
        only_here=only_here,
    )


def listed(corpus: Corpus, detectors: Detectors) -> list[Source]:
    """The detectors that a notebook's parameter names, without silence alone. There may be none."""
    if not isinstance(corpus, Corpus):
        raise TurnlabError(f"Expected the corpus that this benchmark's load returns, not {corpus!r:.80}.")
    return named_scores.listed_sources(corpus, detectors)


def with_silence(corpus: Corpus, detectors: Detectors) -> list[Source]:
    """The detectors after the baseline, which is a VAD with a timer and so needs audio."""
    others = listed(corpus, detectors)
    return [SILENCE, *others] if corpus.has_audio else others


def _with_cost(
    work: Callable[[CallRunner], T], runner: CallRunner, _moments: Sequence[Moment]
) -> tuple[T, float]:
    return work(runner), runner.compute_seconds


class Runner:
    """One detector entered in a benchmark. It runs through ``map_calls``, which also gives its cost."""

    def __init__(
        self, corpus: Corpus, detector: Source, *, lag: float = 0.0, jobs: int | None = None
    ) -> None:
        if not isinstance(corpus, Corpus):
            raise TurnlabError(f"Expected the corpus that this benchmark's load returns, not {corpus!r:.80}.")
        if jobs is not None:
            checks.require_count(jobs, "jobs")
        self.corpus, self.lag, self.jobs = corpus, lag, jobs
        silence = isinstance(detector, str) and detector == SILENCE
        self.detector = resolve("silero" if silence else detector)
        self.facts, self.queried = self.detector.facts, isinstance(self.detector, QueriedDetector)
        self.name = SILENCE if silence else self.facts.name
        #: The words each call's detector may be shown.
        self.words = corpus.words
        self._cost = self._heard = 0.0

    def over_calls(self, work: Callable[[CallRunner], T], calls: pd.DataFrame | None = None) -> dict[str, T]:
        """What ``work`` returns for each call of the corpus, or for each of ``calls``."""
        if getattr(self.detector, "needs_words", False) and self.words.empty:
            raise Unsuited(f"{self.name} reads words, and this data gives it none.")
        calls = self.corpus.calls if calls is None else calls
        done = map_calls(
            functools.partial(_with_cost, work),
            self.detector,
            calls_with_words(calls, self.words),
            lag=self.lag,
            jobs=self.jobs,
            unit="clip",
        )
        self._cost, self._heard = sum(cost for _, cost in done), float(calls["duration"].sum())
        return {name: result for name, (result, _) in zip(calls["call_id"], done, strict=True)}

    def model(self, signal: str) -> Model:
        alone = self.facts.channels == "both" and "agent_audio" not in self.corpus.calls
        return Model(
            model=self.name,
            channels="both (fallback: agent silent)" if alone else self.facts.channels,
            execution=self.facts.execution,
            signal=signal,
            licence=self.facts.licence,
            version=self.facts.version,
            note=self.facts.note,
            compute_seconds=self._cost,
            audio_seconds=self._heard,
        )

    def blocked(self, why: Unsuited) -> Model:
        return dataclasses.replace(self.model("none"), compute_seconds=None, blocked=str(why))


def series(answer: Answer, signal: str) -> pd.Series:
    """One signal of an answer, indexed by time."""
    table = pd.DataFrame({key: answer[key] for key in ("time", "signal", "value")})
    return table[table["signal"] == signal].set_index("time")["value"].astype(float).sort_index(kind="stable")


def threshold_for(name: str, thresholds: Any) -> float:
    """A model's frozen threshold, from one number for all or a mapping with one for each."""
    if isinstance(thresholds, Mapping) and name not in thresholds:
        known = ", ".join(map(str, thresholds)) or "none"
        raise TurnlabError(f"No threshold is frozen for {name!r}. There is one for: {known}.")
    value = thresholds[name] if isinstance(thresholds, Mapping) else thresholds
    if not checks.is_number(value):
        raise TurnlabError(
            f"The threshold of {name!r} must be one number, not {value!r}. This benchmark is a test set: "
            "choose the threshold on other data."
        )
    return float(value)
