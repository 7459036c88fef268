"""Running a detector over a corpus: scores for its pauses, or traces for its calls."""

import dataclasses
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus import sampling
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.inference import Answer
from turnlab.detectors.inputs import WITHOUT_AUDIO, Moment, window_start
from turnlab.detectors.protocol import END_OF_TURN, Detector, Facts, QueriedDetector
from turnlab.detectors.registry import Source, declared, resolve
from turnlab.detectors.runner import Questions, answer_calls, calls_with_words
from turnlab.detectors.tuned.pauses import LabelledPauses
from turnlab.detectors.tuned.training import Tuned, train, tuned_part

#: A streaming detector listens to this much silence after an end: the longest default timeout.
END_HORIZON = 5.0
SCORE_POINT = 0.2
TRANSCRIPT_LAG = 0.2
_TIE = 1e-9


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
    """Score every pause of a corpus with one detector.

    Args:
        corpus: The calls.
        detector: A built-in name such as "smart-turn", a function of ``heard``, or any other form that
            ``turnlab.detectors.resolve`` takes. "tuned" is first trained on these calls, and scores each
            with a head that never heard its caller.
        at: Seconds into each pause at which a queried detector is asked; one or several. By default its
            own ``score_point``, or 0.2.
        transcript_lag: A word reaches the detector this many seconds after it ends.
        charge_compute: If true, a score is available only after the time it took to compute. If a
            number, after so many seconds.
        repetition: Another value scores again, and is cached apart.
        jobs: Calls scored at a time, if the detector is thread-safe. By default one for each core.

    Returns:
        A table of ``pause_id``, ``time`` (seconds into the pause) and ``score``. An abstention is a score
        of minus infinity.

    Raises:
        TurnlabError: If the detector gives no end-of-turn score, needs audio or words that the corpus
            lacks, or returns something that is not a score.

    >>> import turnlab as tl
    >>> list(tl.score(tl.load("demo", limit=1), "phrase"))
    ['pause_id', 'time', 'score']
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
    if tuned := tuned_part(model):
        if isinstance(tuned, Tuned):
            model = tuned = train(model, corpus, jobs=jobs)
        pauses = LabelledPauses(corpus)
        work = [pauses.without_reply(asked, tuned.tail) for asked in work]
    if model.facts.channels != "none" and (offer := sampling.offer_before_scoring(corpus)):
        print(offer, file=sys.stderr)
    given = answer_calls(model, work, lag=transcript_lag, repetition=repetition, jobs=jobs)
    rows = []
    for asked, answers in zip(work, given, strict=True):
        rows += _score_rows(asked, answers, charge_compute)
    scores = pd.DataFrame(rows, columns=["pause_id", "time", "score"])
    scores.attrs |= _fallback(model, given)
    if tuned:
        scores.attrs |= {"facts": declared(model.facts)}
    return scores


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


def trace(corpus: Corpus, detector: Source, *, jobs: int | None = None) -> pd.DataFrame:
    """Run a streaming detector over whole calls, on the caller's side.

    Args:
        corpus: The calls.
        detector: A streaming detector such as "silero", in any form that ``resolve`` takes.
        jobs: Calls run at a time, if the detector is thread-safe. By default one for each core.

    Returns:
        A table of ``call_id``, ``speaker``, ``time`` (on the call's clock), ``signal`` and ``value``.

    Raises:
        TurnlabError: If the detector is a queried one, or needs audio that a call lacks.
    """
    model = resolve(detector)
    if isinstance(model, QueriedDetector):
        raise TurnlabError(f"{model.facts.name} is asked once per pause and has no trace. Use turnlab.score.")
    work = [
        dataclasses.replace(asked, moments=[Moment(asked.call["duration"])])
        for asked in calls_with_words(corpus.calls, corpus.words)
    ]
    given = answer_calls(model, work, lag=TRANSCRIPT_LAG, jobs=jobs)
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
    delays = score_points(model, at)
    if corpus.pauses.empty:
        raise TurnlabError(f"Corpus {corpus.name!r} has no pauses to score.")
    if getattr(model, "needs_words", False) and corpus.words.empty:
        raise TurnlabError(
            f"{model.facts.name} reads words, and corpus {corpus.name!r} has no timed words. Add "
            "transcripts, or load the calls with the option transcribe='openai/whisper-tiny'."
        )
    if model.facts.channels != "none" and not corpus.has_audio:
        raise TurnlabError(
            f"{model.facts.name} needs audio, and corpus {corpus.name!r} has none. Load the recordings, or "
            f"a table of pauses that names each one's audio file. {WITHOUT_AUDIO}"
        )
    if "start" not in corpus.pauses:
        raise TurnlabError(
            f"{model.facts.name} is asked at a time in a call, and the pauses of {corpus.name!r} have no "
            "start. Add that column, or give a table of scores in place of the detector."
        )
    pauses = corpus.pauses[["pause_id", "call_id", "start", "duration", "label"]]
    queried = isinstance(model, QueriedDetector)
    moments: dict[str, list[Moment]] = {}
    pause_ids: dict[str, list[str]] = {}
    for pause in pauses.assign(turn_start=_turn_starts(corpus)).itertuples():
        for moment in _moments(model.facts, queried, pause, delays):
            moments.setdefault(pause.call_id, []).append(moment)
            pause_ids.setdefault(pause.call_id, []).append(pause.pause_id)
    return [
        Questions(asked.call, asked.words, moments[call_id], pause_ids[call_id])
        for asked in calls_with_words(corpus.calls, corpus.words)
        if (call_id := asked.call["call_id"]) in moments
    ]


def score_points(model: Detector, at: float | Sequence[float] | None = None) -> list[float]:
    """The seconds into a pause at which a queried detector is asked: ``at``, or else its own."""
    points: Any = getattr(model, "score_point", SCORE_POINT) if at is None else at
    return sorted(set(map(float, _seconds(points if isinstance(points, Iterable) else [points], "at"))))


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


def _turn_starts(corpus: Corpus) -> pd.Series:
    """When each pause's turn began. Where pauses name no turn, that is when the end before it was over."""
    pauses = corpus.pauses
    if "turn_id" in pauses and not corpus.turns.empty:
        return pauses["turn_id"].map(corpus.turns.set_index("turn_id")["start"]).fillna(0.0)
    in_order = pauses.reset_index(drop=True).sort_values("start")
    resumed = (in_order["start"] + in_order["duration"]).where(in_order["label"] == "end")
    before = resumed.groupby(in_order["call_id"]).shift().groupby(in_order["call_id"]).ffill()
    return before.fillna(0.0).clip(upper=in_order["start"]).sort_index().set_axis(pauses.index)


def _moments(facts: Facts, queried: bool, pause: Any, delays: Sequence[float]) -> list[Moment]:
    """A hold is heard only until the caller resumes; any other pause as if it never ended."""
    hold = pause.label == "hold"
    if queried:
        times = [pause.start + delay for delay in delays if not hold or delay < pause.duration - _TIE]
        starts = [window_start(facts, time, pause.turn_start) for time in times]
    else:
        times = [pause.start + (pause.duration if hold else END_HORIZON)]
        starts = [window_start(facts, pause.start, pause.turn_start)]
    pause_end = pause.start + pause.duration
    return [
        Moment(time, start, pause.turn_start, pause.start, silent_from=min(pause_end, time))
        for time, start in zip(times, starts, strict=True)
    ]


def _fallback(model: Detector, given: list[list[Answer]]) -> dict[str, str]:
    silent = sum(all(answer["agent_silent"] for answer in call) for call in given)
    if model.facts.channels != "both" or not silent:
        return {}
    return {"fallback": f"the agent's channel was silent in {silent:,} of {len(given):,} calls"}
