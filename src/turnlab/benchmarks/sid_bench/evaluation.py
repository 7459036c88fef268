"""Detectors at frozen thresholds, and stored files, on SID-Bench."""

import functools
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from turnlab._base import files
from turnlab.benchmarks import models, traces
from turnlab.benchmarks.models import Detectors, Model, Runner, Unsuited
from turnlab.benchmarks.reading import Allow, Lines, allowed
from turnlab.benchmarks.results import FROZEN, Data, Headline, Results, Rules, Scoreboard
from turnlab.benchmarks.sid_bench import formats, scoring
from turnlab.benchmarks.sid_bench.data import clips_of
from turnlab.benchmarks.turnbench.evaluation import read_thresholds
from turnlab.core.bootstrap import Resampling
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.protocol import INTERRUPTION, SPEECH
from turnlab.detectors.registry import Source
from turnlab.detectors.runner import CallRunner
from turnlab.formats.source import PathLike

_SETTING = "interruption"
RULES = Rules.of(
    "SID-Bench",
    [
        Headline("APT", _SETTING, "APT", "s", lead=True),
        Headline("FIR", _SETTING, "FIR", "%", lead=True),
        Headline("IRL", _SETTING, "IRL", "s"),
        Headline("strict FIR", _SETTING, "strict_FIR", "%"),
        Headline("recall", _SETTING, "recall", "%", higher_is_better=True),
        Headline("false alarms", _SETTING, "false_alarms_per_hour", "/h"),
    ],
    scoring.metrics,
    "total_nonbreak",
    "break_time",
)


def predict(corpus: Corpus, detector: Source, *, threshold: float, jobs: int | None = None) -> pd.DataFrame:
    """Run a detector on every clip, and return when it would stop the agent, in SID-Bench's format.

    The agent stops at the end of the first complete frame whose interruption score is above ``threshold``.
    The detector "silence" is the Silero voice activity detector with a timer. Its score reaches 0.5 after
    half a second of unbroken speech.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.
        detector: The detector, in any form that ``turnlab.score`` takes, such as a name or your own object.
        threshold: A score above this counts as an interruption.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        A row for each clip, which ``score`` and ``write_predictions`` take. ``break_time`` is the time of the
        stop in seconds. If there is no stop, it is -1 and ``total_nonbreak`` is True.

    Raises:
        TurnlabError: If the detector gives no score for interruptions while the user is speaking.
    """
    runner = Runner(corpus, detector, jobs=jobs)
    _require_suited(runner)
    return _predict(runner, models.threshold_for(runner.name, threshold))


def run(
    corpus: Corpus,
    detectors: Detectors = (),
    *,
    thresholds: float | Mapping[str, float] | PathLike = 0.5,
    predictions: Mapping[str, Lines] | None = None,
    allow: Allow = (),
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    jobs: int | None = None,
) -> Results:
    """Score detectors and saved predictions on SID-Bench, separately for each split.

    If the data has audio, a voice activity detector with a timer, named "silence", is scored too, as the
    baseline. The whole benchmark is a test set, so you give the thresholds and none is tuned on it.

    Args:
        corpus: The benchmark's data, as ``load`` returns it.
        detectors: One detector or several, each in any form that ``turnlab.score`` takes. "auto" stands for
            the default detectors.
        thresholds: One threshold for every detector, a mapping from each detector's name to its threshold, or
            the folder of a TurnBench run, whose interruption thresholds are then used.
        predictions: Saved predictions by model name, each a file or a DataFrame.
        allow: The kinds of doubtful input to accept, as described under ``score``.
        confidence: The confidence level of the intervals, such as 0.95.
        resamples: The number of bootstrap resamples that the intervals are computed from.
        seed: The random seed. The same seed gives the same intervals.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        The ``Results``, with every model's figures and their confidence intervals.

    Raises:
        TurnlabError: If there is nothing to score, or predictions do not cover the clips.
    """
    board = Scoreboard(RULES, Resampling(confidence, resamples, seed))
    lenient, clips = allowed(allow, formats.LENIENCIES), clips_of(corpus)
    if isinstance(thresholds, str | Path):
        thresholds = read_thresholds(thresholds, "int")
    frozen = []

    def add(model: str, split: str, judged: pd.DataFrame) -> None:
        again = judged.groupby("item").cumcount()
        item = judged["item"].where(again == 0, judged["item"] + " again " + again.astype(str))
        board.add(judged.assign(item=item), model, split, _SETTING, FROZEN)

    def score(runner: Runner) -> Model:
        _require_suited(runner)
        threshold = models.threshold_for(runner.name, thresholds)
        table = _predict(runner, threshold)
        frozen.append((runner.name, threshold, traces.timer_seconds(runner, threshold)))
        for split, own in clips.groupby("split", sort=False):
            judged = scoring.judge(table.loc[own.index], runner.name, own, set())
            add(runner.name, split, judged)
            path = f"output/{files.safe_name(runner.name)}/{split}.jsonl"
            board.writers[path] = functools.partial(_write, judged)
        return runner.model(traces.origin(runner, INTERRUPTION))

    board.run_detectors(corpus, models.with_silence(corpus, detectors), score, jobs=jobs)
    board.tables["thresholds"].append(pd.DataFrame(frozen, columns=["model", "threshold", "timer_seconds"]))
    partial = corpus.partial
    for model, stored in (predictions or {}).items():
        judged = scoring.judge(*formats.open_predictions(stored, lenient), clips, lenient)
        board.entries.append(Model(model=model))
        for split, own in judged.groupby("split", sort=False):
            add(model, split, own)
            partial |= sorted(own["item"]) != sorted(clips.loc[clips["split"] == split, "item"])
    return board.results(Data(corpus.name, corpus.synthetic, partial, corpus.notes))


def _require_suited(runner: Runner) -> None:
    usable = {INTERRUPTION} if runner.queried else {INTERRUPTION, SPEECH}
    if not usable & set(runner.facts.signals):
        raise Unsuited(f"{runner.name} gives no interruption score while the user is still speaking.")


def _predict(runner: Runner, threshold: float) -> pd.DataFrame:
    def first(hearing: CallRunner) -> float | None:
        return traces.first_above(traces.traces(hearing)[INTERRUPTION], threshold, hearing.call["duration"])

    return _lines(
        clips_of(runner.corpus)["audio"], pd.Series([*runner.over_calls(first).values()], dtype=float)
    )


def _lines(audio: pd.Series, fire: pd.Series) -> pd.DataFrame:
    return pd.DataFrame(
        {"audio": audio, "total_nonbreak": fire.isna(), "break_time": fire.fillna(formats.NEVER)}
    )


def _write(outcomes: pd.DataFrame, path: Path) -> None:
    formats.write_predictions(_lines(outcomes["audio"], outcomes["fire"]), path)
