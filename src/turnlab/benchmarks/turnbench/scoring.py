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
    """The consensus gold of both tasks.

    Args:
        annotations: A corpus from ``load``, or the path of the annotation files.

    Returns:
        A row for each positive, negative and exclusion.

    Raises:
        TurnlabError: If the annotations are missing or break the official schema.
    """
    if isinstance(annotations, Corpus):
        return data.gold_of(annotations)
    return cases.table_of(shards.conversations_of(shards.read_rows(shards.shards_at(annotations))))


def score(
    predictions: Predictions, annotations: Annotations, durations: shards.Durations = None
) -> pd.DataFrame:
    """Score a submission as TurnBench does.

    Args:
        predictions: A submission's file, or its rows.
        annotations: A corpus from ``load``, or the path of the annotation files.
        durations: Upstream's durations file, or a mapping of seconds. By default the audio's headers are
            read.

    Returns:
        Rows ``eot`` and ``int``, with the counts, the rates, and latencies in ms.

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
    """Score every candidate threshold of a probability file.

    Args:
        probabilities: The file, or what ``read_probabilities`` returns.
        annotations: A corpus from ``load``, or the path of the annotation files.
        durations: Upstream's durations file, or a mapping of seconds. By default the audio's headers are
            read.

    Returns:
        The official row for each threshold.

    Raises:
        TurnlabError: If the file breaks the format or does not cover the conversations.
    """
    sets, lengths = gold_and_durations(annotations, durations)
    matchers = {task: Matcher(sets, task, lengths) for task in cases.TASKS}
    return sweep_with(formats.open_probabilities(probabilities, lengths), matchers)[0]


def operating_point(rows: pd.DataFrame, *, budget: float = BUDGET) -> pd.Series | None:
    """The threshold with the highest recall within the false-positive budget.

    Args:
        rows: What ``sweep`` returns.
        budget: The highest false-positive rate, from 0 to 1.

    Returns:
        Its row, or None if no threshold keeps the budget.

    Raises:
        TurnlabError: If the budget is not a share, or the rows lack a column.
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
