"""Detectors and stored files on TurnBench, with thresholds chosen on dev and then frozen."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks import models, results, traces
from turnlab.benchmarks.models import Detectors, Model, Runner
from turnlab.benchmarks.results import FROZEN, HELD_OUT, IN_SAMPLE, Data, Headline, Results, Rules, Scoreboard
from turnlab.benchmarks.turnbench import data, formats, inference, scoring
from turnlab.benchmarks.turnbench.cases import NEGATIVE, POSITIVE, TASKS
from turnlab.benchmarks.turnbench.formats import Predictions, Probabilities
from turnlab.benchmarks.turnbench.matching import Matcher, Verdicts
from turnlab.core import bootstrap
from turnlab.core.bootstrap import Resampling
from turnlab.core.folds import best_within_budget, group_kfold
from turnlab.core.metrics import Metric, Metrics, Percentiles
from turnlab.corpus.corpus import Corpus
from turnlab.formats.source import PathLike

BASELINE = "rms-vad"
THRESHOLDS_FILE, _THRESHOLDS_FORMAT = "thresholds.json", "turnlab thresholds"


def _metrics(outcomes: pd.DataFrame) -> Metrics:
    positive, negative = ((outcomes["gold"] == gold).to_numpy() for gold in (POSITIVE, NEGATIVE))
    fired, latency = outcomes["fired"].to_numpy(dtype=bool), outcomes["latency"].to_numpy(dtype=float)
    return {
        "recall": Metric(fired & positive, positive, "positive", higher_is_better=True),
        "fp_rate": Metric(fired & negative, negative, "negative"),
        "latency_mean": Metric(np.nan_to_num(latency), fired & positive, "detection", is_rate=False),
        "latency": Percentiles(latency, (10, 50, 90), "detection", interpolate=True),
        "false_alarms_per_hour": Metric(
            outcomes["strays"].to_numpy(), outcomes["hours"].to_numpy(), "hour", is_rate=False
        ),
    }


RULES = Rules.of(
    "TurnBench",
    [
        headline
        for task in TASKS
        for headline in (
            Headline(f"{task.upper()} recall", task, "recall", "%", higher_is_better=True, lead=True),
            Headline(f"{task.upper()} false positives", task, "fp_rate", "%", lead=True),
            Headline(f"{task.upper()} median latency", task, "latency_p50", "ms"),
            Headline(f"{task.upper()} false alarms", task, "false_alarms_per_hour", "/h"),
        )
    ],
    _metrics,
    "gold",
    "start",
)


def run(
    corpus: Corpus,
    detectors: Detectors = (),
    *,
    test: Corpus | None = None,
    probabilities: Mapping[str, Any] | None = None,
    predictions: Mapping[str, Predictions] | None = None,
    budget: float = scoring.BUDGET,
    folds: int = 5,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    jobs: int | None = None,
) -> Results:
    """Score detectors and saved predictions on TurnBench.

    If the data has audio, two baselines are scored too: a silence timeout, and the benchmark's energy
    baseline. Each model's thresholds are chosen on the dev split, and are used unchanged on the test split.

    Args:
        corpus: The dev split, as ``load`` returns it.
        detectors: One detector or several, each in any form that ``turnlab.score`` takes. "auto" stands for
            the default detectors.
        test: The test split. Each detector's submission for it is made too, and is scored if the split has
            labels.
        probabilities: Saved per-frame probabilities by model name: one file, or one for each of the two
            tasks.
        predictions: Saved submissions by model name.
        budget: The highest false-positive rate to accept when a threshold is chosen.
        folds: The number of cross-validation folds for the held-out figures.
        confidence: The confidence level of the intervals, such as 0.95.
        resamples: The number of bootstrap resamples that the intervals are computed from.
        seed: The random seed. The same seed gives the same intervals.
        jobs: How many recordings to score in parallel. It applies only to a detector that is thread-safe.

    Returns:
        The ``Results``, with every model's figures and their confidence intervals.

    Raises:
        TurnlabError: If the splits are the wrong way round, or a stored file breaks the official format.
    """
    board = Scoreboard(RULES, Resampling(confidence, resamples, seed))
    checks.require_count(folds, "folds", least=2)
    checks.require_share(budget, "budget")
    data.durations_of(corpus)
    if set(corpus.calls["split"]) != {"dev"} or (
        test is not None and "dev" in set(test.calls.get("split", []))
    ):
        raise TurnlabError(
            "Thresholds are chosen on the dev split. Give that first, and the test split as test."
        )
    dev = _Split(board, corpus, budget, folds)
    later = None if test is None else _Split(board, test, budget, folds, needs_labels=False)
    thresholds: list[tuple[str, str, float, float]] = []

    def score(runner: Runner) -> Model:
        on_dev = inference.probabilities_with(runner)
        on_test = {} if test is None else inference.probabilities(test, runner.detector, jobs=jobs)
        frozen = dev.add_traces(runner.name, on_dev)
        for task, value in frozen.items():
            thresholds.append((runner.name, task, value, traces.timer_seconds(runner, value)))
        if later is not None:
            events = inference.events_at(on_test, frozen, later.durations)
            later.add_submission(runner.name, events, [*frozen])
        return runner.model(_origins(runner))

    board.run_detectors(corpus, models.with_silence(corpus, detectors), score, jobs=jobs)
    if corpus.has_audio:
        board.entries.append(models.rule(BASELINE, channels="caller", only_here=True))
        for split in [dev] if later is None else [dev, later]:
            split.add_submission(BASELINE, inference.rms_baseline(split.corpus))
    for name, stored in (probabilities or {}).items():
        frozen = dev.add_traces(name, _by_task(name, stored, dev.durations))
        thresholds += [(name, task, value, np.nan) for task, value in frozen.items()]
    for name, stored in (predictions or {}).items():
        dev.add_submission(name, formats.open_predictions(stored, dev.durations))
    board.entries += [Model(model=name) for name in (*(probabilities or {}), *(predictions or {}))]

    chosen = pd.DataFrame(thresholds, columns=["model", "task", "threshold", "timer_seconds"])
    board.tables["thresholds"].append(chosen)
    board.tables.setdefault("sweep", [pd.DataFrame(columns=["model", "task", "recall", "fp_rate"])])
    board.writers[THRESHOLDS_FILE] = functools.partial(_write_thresholds, chosen, corpus.title)
    partial = corpus.partial or bool(test and test.partial)
    return board.results(Data(corpus.name, corpus.synthetic, partial, corpus.notes))


def _origins(one: Runner) -> str:
    origins = {task: traces.origin(one, signal) for task, signal in inference.SIGNALS.items()}
    same = len(set(origins.values())) == 1
    return origins["eot"] if same else ", ".join(f"{task.upper()} {how}" for task, how in origins.items())


def _by_task(name: str, stored: Any, durations: Mapping[str, float]) -> dict[str, Probabilities]:
    stored = list(stored.values()) if isinstance(stored, Mapping) else stored
    opened = [
        formats.open_probabilities(one, durations)
        for one in (stored if isinstance(stored, list | tuple) else [stored])
    ]
    if len({one.task for one in opened}) < len(opened):
        raise TurnlabError(f"{name!r} has two probability files for one task. Give each a name of its own.")
    return {one.task: one for one in opened}


def _write_thresholds(chosen: pd.DataFrame, chosen_on: str, path: Path) -> None:
    head = {"format": _THRESHOLDS_FORMAT, "format_version": 1, "chosen_on": chosen_on}
    files.write_json(path, head | {"thresholds": results.records(chosen)})


def read_thresholds(path: PathLike, task: str) -> dict[str, float]:
    """Each model's frozen threshold, from the folder of a TurnBench run or its thresholds.json."""
    path = Path(path).expanduser()
    stored = files.read_manifest(path / THRESHOLDS_FILE if path.is_dir() else path, _THRESHOLDS_FORMAT, 1)
    return {row["model"]: row["threshold"] for row in stored["thresholds"] if row["task"] == task}


class _Split:
    """Scores models on one split, and adds them to the scoreboard."""

    def __init__(
        self, board: Scoreboard, corpus: Corpus, budget: float, folds: int, *, needs_labels: bool = True
    ) -> None:
        self.board, self.corpus, self.budget, self.durations = (
            board,
            corpus,
            budget,
            data.durations_of(corpus),
        )
        self.split = corpus.calls["split"].iloc[0]
        gold = scoring.gold_and_durations(corpus)[0] if needs_labels else data.gold_of(corpus)
        self.matchers = {task: Matcher(gold, task, self.durations) for task in TASKS} if len(gold) else {}
        # Conversations are numbered in the order of their names, as the bootstrap's groups are.
        self.number = pd.factorize(pd.Series(list(self.durations)), sort=True)[0]
        self.fold = group_kfold(np.arange(len(self.number)), folds, board.resampling.seed)
        self.draws = board.resampling.draws(len(self.number))

    def add_submission(self, model: str, table: pd.DataFrame, tasks: Sequence[str] = TASKS) -> None:
        self._store(model, table)
        for task in tasks if self.matchers else []:
            self._add(model, task, FROZEN, self.matchers[task].submitted(table), np.zeros_like(self.number))

    def add_traces(self, model: str, given: Mapping[str, Probabilities]) -> dict[str, float]:
        """Sweep each task, and return the thresholds to freeze."""
        frozen = {}
        for task, own in given.items():
            path = f"output/{files.safe_name(model)}/probs-{task}.json"
            self.board.writers[path] = functools.partial(formats.write_probabilities, own)
            rows, verdicts = scoring.sweep_with(own, self.matchers)
            self.board.tables["sweep"].append(rows.assign(model=model, task=task))
            point = scoring.operating_point(rows, budget=self.budget)
            if point is None:
                self.board.unreached.append((model, self.split, task, IN_SAMPLE))
                continue
            frozen[task] = float(point["theta"])
            self._add(model, task, IN_SAMPLE, verdicts, np.full(len(self.number), point.name))
            self._pick_again(model, task, verdicts)
        self._store(model, inference.events_at(given, frozen, self.durations))
        return frozen

    def _store(self, model: str, table: pd.DataFrame) -> None:
        path = f"output/{files.safe_name(model)}/predictions-{self.split}.json"
        self.board.writers[path] = functools.partial(formats.write_predictions, table)

    def _pick_again(self, model: str, task: str, verdicts: Verdicts) -> None:
        """The official choice in each bootstrap replicate, and without each fold."""
        matcher, members = self.matchers[task], np.eye(len(self.number))
        positive, negative = (
            members[self.number[t["channel"] // 2]] for t in (matcher.positives, matcher.negatives)
        )
        hits, slips = ~np.isnan(verdicts.latency) @ positive, verdicts.tripped @ negative

        def rates(weights: np.ndarray) -> list[np.ndarray]:
            parts = ((hits, positive), (slips, negative))
            return [
                bootstrap.divide(weights @ events.T, (weights @ own.sum(axis=0))[:, None])
                for events, own in parts
            ]

        def pick(recall: np.ndarray, fp_rate: np.ndarray) -> np.ndarray:
            return best_within_budget(-recall, fp_rate, self.budget)

        recall, fp_rate = rates(self.draws)
        best = recall.max(axis=1, where=fp_rate <= self.budget, initial=0.0)
        self.board.replicates[model, self.split, task, IN_SAMPLE, "recall"] = np.where(
            np.isnan(recall[:, 0]), np.nan, best
        )
        on_the_next = (np.roll(np.arange(len(best)), 1), pick(recall, fp_rate))
        for metric, values in {"recall": recall, "fp_rate": fp_rate}.items():
            self.board.replicates[model, self.split, task, HELD_OUT, metric] = values[on_the_next]
        recall, fp_rate = rates((self.fold[:, None] != self.fold).astype(float))
        if not np.isnan(recall + fp_rate).any():
            level = pick(recall, fp_rate)
            self._add(model, task, HELD_OUT, verdicts, level[self.number])

    def _add(self, model: str, task: str, measured: str, verdicts: Verdicts, level: np.ndarray) -> None:
        """A row for each positive, negative and channel, with each conversation at its own ``level``."""
        matcher = self.matchers[task]
        channels = pd.DataFrame(matcher.channels, columns=["conversation_id", "speaker"])
        channels = channels.assign(channel=channels.index, gold="channel", sound="whole channel", start=0.0)

        def at(values: np.ndarray, table: pd.DataFrame) -> np.ndarray:
            return values[level[table["channel"] // 2], np.arange(len(table))]

        latency, hours = (
            at(verdicts.latency, matcher.positives) / 1000,
            channels["conversation_id"].map(self.durations) / 3600,
        )
        parts = [
            matcher.positives.assign(fired=~np.isnan(latency), latency=latency, strays=0, hours=0.0),
            matcher.negatives.assign(fired=at(verdicts.tripped, matcher.negatives), strays=0, hours=0.0),
            channels.assign(fired=False, strays=at(verdicts.strays, channels), hours=hours),
        ]
        table = pd.concat(parts, ignore_index=True).rename(columns={"conversation_id": "group"})
        kinds = self.corpus.calls.groupby("group")["conversation_type"].first()
        table = table.assign(item=task + table.index.astype(str), conversation_type=table["group"].map(kinds))
        self.board.add(table.drop(columns=["channel", "task"]), model, self.split, task, measured)
