"""Predictions from any detector, on the official time grid."""

import math

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.eot_bench import spans
from turnlab.benchmarks.eot_bench.data import silences_of
from turnlab.benchmarks.eot_bench.predictions import COLUMNS
from turnlab.benchmarks.eot_bench.scoring import checked_point
from turnlab.benchmarks.models import Runner, Unsuited, series
from turnlab.benchmarks.traces import sampled
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import END_OF_TURN
from turnlab.detectors.registry import Source
from turnlab.detectors.runner import CallRunner

STEP, TRANSCRIPT_LAG = 0.1, 0.5


def predict(
    corpus: Corpus,
    detector: Source,
    *,
    score_point_s: float | None = None,
    inference_interval: float = STEP,
    transcript_lag: float = TRANSCRIPT_LAG,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Run a detector on every silence, and return its scores in eot-bench's prediction format.

    A queried detector, such as Smart Turn, is asked for a score at given moments. A streaming detector hears
    the whole turn and gives scores as it goes. Its score is reset to 0 at the start of each silence.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.
        detector: The detector, in any form that ``turnlab.score`` takes, such as a name or your own object.
        score_point_s: Ask a queried detector only once, this many seconds into each silence, and leave its
            other rows NaN. By default it is asked at every step.
        inference_interval: The time between two scores within a silence, in seconds.
        transcript_lag: How many seconds after a word ends the detector gets to see it.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        A row for each time step of each silence. ``p_eot`` is the end-of-turn score, and is 0 where the
        detector declined to give one.

    Raises:
        TurnlabError: If the detector gives no end-of-turn score, or ``score_point_s`` is not one of the
            steps.
    """
    if not all(map(checks.is_number, (inference_interval, transcript_lag))) or inference_interval < 0.001:
        raise TurnlabError(
            f"inference_interval and transcript_lag are seconds, not {inference_interval!r} and "
            f"{transcript_lag!r}."
        )
    runner = Runner(corpus, detector, lag=transcript_lag, jobs=jobs)
    return predict_with(runner, checked_point(score_point_s), inference_interval)


def predict_with(runner: Runner, point: float | None, step: float = STEP) -> pd.DataFrame:
    if END_OF_TURN not in runner.facts.signals:
        raise Unsuited(f"{runner.name} does not score the end of a turn. A VAD's baseline is 'silence'.")
    grid = grid_of(silences_of(runner.corpus), step)
    asked = grid if point is None else grid[np.abs(grid["silence_dur"] - point) <= 1e-9 + 1e-5 * point]
    if asked.empty:
        raise TurnlabError(f"The score point, {point:g} s, is not on a grid of {step:g} s steps.")
    runner.words = _with_history(runner.corpus)
    parts = dict(iter((asked if runner.queried else grid)[["timestamp", "start"]].groupby(grid["id"])))
    calls = runner.corpus.calls[runner.corpus.calls["call_id"].isin(parts)]
    scores = runner.over_calls(
        _queried if runner.queried else _streamed,
        calls.assign(points=[parts[name].to_dict("index") for name in calls["call_id"]]),
    )
    return grid.assign(p_eot=pd.concat(scores.values()))[COLUMNS]


def _queried(runner: CallRunner) -> pd.Series:
    points, rate = runner.call["points"], runner.call["sample_rate"]
    moments = [
        runner.moment(math.floor(point["timestamp"] * rate + spans.SLACK) / rate, 0.0, point["start"])
        for point in points.values()
    ]
    return pd.Series(
        np.nan_to_num([answer["value"][0] for answer in runner.ask(moments)], neginf=0.0), list(points)
    )


def _streamed(runner: CallRunner) -> pd.Series:
    trace = series(runner.whole(), END_OF_TURN)
    points = pd.DataFrame.from_dict(runner.call["points"], "index")
    return pd.concat(
        pd.Series(sampled(trace[trace.index >= start - spans.SLACK], own.to_numpy()), own.index)
        for start, own in points.groupby("start")["timestamp"]
    )


def grid_of(silences: pd.DataFrame, step: float = STEP) -> pd.DataFrame:
    """The silences with a row for each point of each span's grid."""
    points = [spans.time_grid(span.start, span.end, step) for span in silences.itertuples()]
    rows = silences.iloc[np.repeat(np.arange(len(points)), [len(own) for own in points])]
    timestamp, silence = np.concatenate(points).T
    return rows.assign(timestamp=timestamp, silence_dur=silence).reset_index(drop=True)


def _with_history(corpus: Corpus) -> pd.DataFrame:
    """The turn's words, after those of the earlier dialogue, which are given times before the clip."""
    history = corpus.segments[corpus.segments["role"] == "history"]
    history = history.assign(text=history["text"].fillna("").astype(str).str.split()).explode("text")
    history = history.dropna(subset="text")
    end = -60.0 - 0.01 * history.groupby("call_id").cumcount(ascending=False).to_numpy()
    return pd.concat([history.assign(start=end - 0.01, end=end)[corpus.words.columns], corpus.words])
