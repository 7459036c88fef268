"""Running a detector over a corpus: scores for its pauses, or traces for its calls."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks, parallel
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.cache import Answer, answers
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import END_OF_TURN, Detector, QueriedDetector
from turnlab.detectors.registry import Source, resolve

#: A streaming detector listens to this much silence after an end: the longest default timeout.
END_HORIZON = 5.0
SCORE_POINT = 0.2
TRANSCRIPT_LAG = 0.2
_TIE = 1e-9


@dataclass(frozen=True)
class Questions:
    """One call and the moments at which a detector is asked about it: the unit of parallel work."""

    call: Mapping[Any, Any]
    words: pd.DataFrame
    moments: list[Moment]
    #: The pause of each moment, where the moments belong to pauses.
    pause_ids: Sequence[str] = ()


def score(
    corpus: Corpus,
    detector: Source,
    *,
    at: float | Sequence[float] | None = None,
    transcript_lag: float = TRANSCRIPT_LAG,
    charge_compute: bool | float = False,
    repetition: int | str = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Score every pause. Returns ``pause_id``, ``time`` (seconds into the pause) and ``score``.

    A queried detector is asked ``at`` that many seconds into each pause (by default its own
    ``score_point``, or 0.2), and sees the words that ended ``transcript_lag`` or more before. An
    abstention is a score of minus infinity. With ``charge_compute`` a score counts as available only
    after the time it took to compute, or after so many seconds. Each ``repetition`` is cached apart.
    """
    model = resolve(detector)
    if END_OF_TURN not in model.facts.signals:
        raise TurnlabError(
            f"{model.facts.name} gives {' and '.join(model.facts.signals)} and does not score pauses. A VAD "
            "with a timeout is silence alone, the baseline of every sweep (scores=None)."
        )
    if not isinstance(charge_compute, bool):
        _seconds([charge_compute], "charge_compute, if not true or false,")
    _seconds([transcript_lag], "transcript_lag")
    work = questions(corpus, model, at)
    given = _answered(model, work, transcript_lag, repetition, jobs)
    rows = []
    for asked, answered in zip(work, given, strict=True):
        for pause_id, moment, answer in zip(asked.pause_ids, asked.moments, answered, strict=True):
            wait = answer["compute"] if charge_compute is True else float(charge_compute)
            for time, signal, value in zip(answer["time"], answer["signal"], answer["value"], strict=True):
                if signal == END_OF_TURN and time >= moment.pause_start - _TIE:
                    rows.append((pause_id, round(max(time - moment.pause_start, 0.0) + wait, 6), value))
    scores = pd.DataFrame(rows, columns=["pause_id", "time", "score"])
    scores.attrs |= _fallback(model, given)
    return scores


def trace(corpus: Corpus, detector: Source, *, jobs: int | None = None) -> pd.DataFrame:
    """Run a streaming detector over whole calls, on the caller's side.

    Returns ``call_id``, ``speaker``, ``time`` (call clock), ``signal`` and ``value``.
    """
    model = resolve(detector)
    if isinstance(model, QueriedDetector):
        raise TurnlabError(f"{model.facts.name} is asked once per pause and has no trace. Use turnlab.score.")
    work = [Questions(call, words, [Moment(call["duration"])]) for call, words in _calls(corpus)]
    given = _answered(model, work, TRANSCRIPT_LAG, 0, jobs)
    rows = [
        (asked.call["call_id"], "caller", *frame)
        for asked, (answer,) in zip(work, given, strict=True)
        for frame in zip(answer["time"], answer["signal"], answer["value"], strict=True)
    ]
    traces = pd.DataFrame(rows, columns=["call_id", "speaker", "time", "signal", "value"])
    traces.attrs |= _fallback(model, given)
    return traces


def questions(corpus: Corpus, model: Detector, at: float | Sequence[float] | None = None) -> list[Questions]:
    """What ``score`` asks about each call that has pauses."""
    points: Any = getattr(model, "score_point", SCORE_POINT) if at is None else at
    delays = sorted(set(_seconds(points if isinstance(points, Iterable) else [points], "at")))
    if corpus.pauses.empty:
        raise TurnlabError(f"Corpus {corpus.name!r} has no pauses to score.")
    if getattr(model, "needs_words", False) and corpus.words.empty:
        raise TurnlabError(
            f"{model.facts.name} reads words, and corpus {corpus.name!r} has no timed words. Add "
            "transcripts, or load the calls with the option transcribe='openai/whisper-tiny'."
        )
    turn_starts = corpus.pauses["turn_id"].map(corpus.turns.set_index("turn_id")["start"]).fillna(0.0)
    pauses = corpus.pauses[["pause_id", "call_id", "start", "duration", "label"]]
    asked: dict[str, list[tuple[str, Moment]]] = {}
    for pause in pauses.assign(turn_start=turn_starts).itertuples():
        asked.setdefault(pause.call_id, []).extend(
            (pause.pause_id, m) for m in _moments(model, pause, delays)
        )
    return [
        Questions(call, words, [moment for _, moment in own], [pause_id for pause_id, _ in own])
        for call, words in _calls(corpus)
        if (own := asked.get(call["call_id"]))
    ]


def sampled_moments(
    corpus: Corpus, model: Detector, count: int, random: np.random.Generator
) -> list[tuple[Questions, Moment]]:
    """So many of the moments that ``score`` asks about, or all if there are fewer, in their order."""
    moments = [(asked, moment) for asked in questions(corpus, model) for moment in asked.moments]
    if not moments:
        raise TurnlabError(f"No pause of {corpus.name!r} is long enough for {model.facts.name} to be asked.")
    return [moments[number] for number in np.sort(random.permutation(len(moments))[:count])]


def _seconds(values: Iterable[Any], name: str) -> list[float]:
    listed = list(values)
    if not listed or not all(checks.is_number(value) and value >= 0 for value in listed):
        raise TurnlabError(f"{name} must be seconds, 0 or more, not {listed!r:.80}.")
    return listed


def _calls(corpus: Corpus) -> list[tuple[dict[Any, Any], pd.DataFrame]]:
    words = dict(iter(corpus.words.groupby("call_id")))
    return [(call, words.get(call["call_id"], corpus.words[:0])) for call in corpus.calls.to_dict("records")]


def _moments(model: Detector, pause: Any, delays: Sequence[float]) -> list[Moment]:
    """A hold is heard only until the caller resumes; any other pause as if it never ended."""
    hold, facts = pause.label == "hold", model.facts
    if isinstance(model, QueriedDetector):
        times = [pause.start + delay for delay in delays if not hold or delay < pause.duration - _TIE]
        starts = [time - facts.context for time in times]
    else:
        times = [pause.start + (pause.duration if hold else END_HORIZON)]
        starts = [pause.start - facts.context]
    first = 0.0 if facts.lead_in is None else max(pause.turn_start - facts.lead_in, 0.0)
    return [
        Moment(
            time, max(start, first), pause.turn_start, pause.start, min(pause.start + pause.duration, time)
        )
        for time, start in zip(times, starts, strict=True)
    ]


def _answered(
    model: Detector, work: list[Questions], lag: float, repetition: int | str, jobs: int | None
) -> list[list[Answer]]:
    if jobs is not None:
        checks.require_count(jobs, "jobs")
    answer = functools.partial(_answer_call, model, lag, repetition)
    return parallel.ordered_map(
        answer, work, title=model.facts.name, jobs=jobs if model.facts.thread_safe else 1
    )


def _answer_call(model: Detector, lag: float, repetition: int | str, asked: Questions) -> list[Answer]:
    return answers(model, Listener(asked.call, asked.words, model.facts, lag), asked.moments, repetition)


def _fallback(model: Detector, given: list[list[Answer]]) -> dict[str, str]:
    silent = sum(all(answer["agent_silent"] for answer in call) for call in given)
    if model.facts.channels != "both" or not silent:
        return {}
    return {"fallback": f"the agent's channel was silent in {silent:,} of {len(given):,} calls"}
