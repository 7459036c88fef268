"""The official scorer and threshold sweep, to the last bit."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.turnbench import annotations as shards
from turnlab.benchmarks.turnbench import cases, data, formats, matching
from turnlab.benchmarks.turnbench.formats import Predictions, Probabilities
from turnlab.benchmarks.turnbench.matching import Matcher, Verdicts
from turnlab.corpus.corpus import Corpus
from turnlab.formats.source import PathLike

BUDGET = 0.1
_SWEEP_COLUMNS = [
    "theta",
    "recall",
    "fp_rate",
    "false_int_rate",
    "lat_p10",
    "lat_p50",
    "lat_p90",
    "tp",
    "fp",
    "fn",
]

#: A shard, a folder of the dev shards, or a corpus from ``load``.
Annotations = PathLike | Corpus


def gold(annotations: Annotations) -> pd.DataFrame:
    """Return the reference labels of both tasks, which TurnBench derives from its annotators' consensus.

    Args:
        annotations: The reference labels, as a corpus from ``load`` or as the path of the annotation files.

    Returns:
        A row for each case, with its ``conversation_id``, ``speaker``, ``task``, ``start`` and ``end``.
        ``gold`` is "positive" for an event that a model must find, "negative" for a stretch in which it must
        report none, and "excluded" for a stretch that is ignored.

    Raises:
        TurnlabError: If the annotations are missing or break the official schema.
    """
    if isinstance(annotations, Corpus):
        return data.gold_of(annotations)
    return cases.table_of(shards.conversations_of(shards.read_rows(shards.shards_at(annotations))))


def score(
    predictions: Predictions, annotations: Annotations, durations: shards.Durations = None
) -> pd.DataFrame:
    """Compute TurnBench's official figures for one model's predicted events.

    Args:
        predictions: A submission file, or a table of events as ``predict`` returns it.
        annotations: The reference labels, as a corpus from ``load`` or as the path of the annotation files.
        durations: The length of each conversation in seconds, as a mapping or as the benchmark's durations
            file. By default the lengths are read from the audio.

    Returns:
        A row for each task, "eot" and "int". It has the counts ``tp``, ``fn``, ``fp`` and ``tn``, the
        ``recall``, the false-positive rate ``fp_rate``, and percentiles of the latency in milliseconds.

    Raises:
        TurnlabError: If the submission breaks the format or does not cover the conversations.
    """
    sets, lengths = gold_and_durations(annotations, durations)
    table = formats.open_predictions(predictions, lengths)
    rows = [Matcher(sets, task, lengths).submitted(table).totals() for task in cases.TASKS]
    return pd.concat(rows).set_axis(pd.Index(cases.TASKS, name="task"))


def sweep(
    probabilities: PathLike | Probabilities, annotations: Annotations, durations: shards.Durations = None
) -> pd.DataFrame:
    """Score per-frame probabilities at each threshold that TurnBench tries.

    Args:
        probabilities: A probability file, or the result of ``read_probabilities``.
        annotations: The reference labels, as a corpus from ``load`` or as the path of the annotation files.
        durations: The length of each conversation in seconds, as a mapping or as the benchmark's durations
            file. By default the lengths are read from the audio.

    Returns:
        A row for each threshold ``theta``, with its ``recall`` and its false-positive rate ``fp_rate``.
        ``operating_point`` picks one of them.

    Raises:
        TurnlabError: If the file breaks the format or does not cover the conversations.
    """
    sets, lengths = gold_and_durations(annotations, durations)
    matchers = {task: Matcher(sets, task, lengths) for task in cases.TASKS}
    return sweep_with(formats.open_probabilities(probabilities, lengths), matchers)[0]


def operating_point(rows: pd.DataFrame, *, budget: float = BUDGET) -> pd.Series | None:
    """Pick the threshold with the highest recall among those with an acceptable false-positive rate.

    Args:
        rows: The result of ``sweep``.
        budget: The highest false-positive rate to accept, from 0 to 1.

    Returns:
        That threshold's row, or None if every threshold has too many false positives. A tie goes to the
        lowest threshold.

    Raises:
        TurnlabError: If the budget is not from 0 to 1, or the rows lack a column.
    """
    checks.require_columns(rows, "The sweep's rows", ["theta", "recall", "fp_rate"])
    if not checks.is_number(budget) or not 0 <= budget <= 1:
        raise TurnlabError(f"budget must be a share from 0 to 1 (0.1 means 10%), not {budget!r}.")
    within = rows[rows["fp_rate"] <= budget].sort_values(["recall", "theta"], ascending=[False, True])
    return within.iloc[0] if len(within) else None


def gold_and_durations(
    annotations: Annotations, durations: shards.Durations = None
) -> tuple[pd.DataFrame, dict[str, float]]:
    if isinstance(annotations, Corpus):
        sets, lengths = data.gold_of(annotations), data.durations_of(annotations)
    else:
        rows = shards.read_rows(shards.shards_at(annotations))
        sets, lengths = cases.table_of(shards.conversations_of(rows)), shards.durations_of(rows, durations)
    if sets.empty:
        raise TurnlabError(
            "These conversations have no labels, so nothing can be scored on them. The test split's are "
            "private: choose thresholds on dev, and submit the predictions."
        )
    return sets, lengths


def sweep_with(given: Probabilities, matchers: Mapping[str, Matcher]) -> tuple[pd.DataFrame, Verdicts]:
    thresholds = matching.candidate_thresholds(given.traces.values())
    own, false_int = [], []
    for channel, events in enumerate(
        matching.events_of(given.traces.values(), given.frame_rate_hz, thresholds)
    ):
        own.append(matchers[given.task].match(channel, events))
        false_int.append(matchers["int"].match(channel, events, positives=False)[1])
    verdicts, tripped = Verdicts.joined(own), np.hstack(false_int)
    rate = tripped.sum(axis=1) / (tripped.shape[1] or np.nan)
    return verdicts.totals().assign(theta=thresholds, false_int_rate=rate)[_SWEEP_COLUMNS], verdicts
