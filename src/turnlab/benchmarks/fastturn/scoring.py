"""Confusion matrices and the figures that follow from them. An abstention is a miss, and stays counted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.fastturn import data, formats
from turnlab.benchmarks.fastturn.formats import STATES, SUITES
from turnlab.benchmarks.reading import Lines
from turnlab.core.metrics import MacroAverage, Metric
from turnlab.corpus.corpus import Corpus
from turnlab.formats.source import PathLike

ABSTAIN = "abstain"


class Score(NamedTuple):
    summary: dict[str, Any]
    #: A row for each state.
    classes: pd.DataFrame
    #: Counts, with the gold states as rows.
    confusion: pd.DataFrame


def score(predictions: Lines, annotations: PathLike | Corpus, *, suite: str = "eot") -> Score:
    """Compute accuracy, F1 and the confusion matrix for one model's predictions, in one suite.

    Predicting a state that the suite does not have counts as giving no answer, which is a miss. A ratio whose
    denominator is zero is reported as 0, as in the published figures that this scorer follows.

    Args:
        predictions: A JSON Lines file, or a table like that of ``predict``.
        annotations: The reference labels, as a corpus from ``load`` or as the path of the release's
            data.jsonl.
        suite: "eot" (complete and incomplete clips), "real" (with backchannels too) or "full" (with requests
            to wait too).

    Returns:
        ``summary``, a dict of overall figures such as ``macro_f1``; ``classes``, a table with a row for each
        state; and ``confusion``, the counts of clips with the true states as rows.

    Raises:
        TurnlabError: If a clip of the suite has no prediction, or a prediction is for an unknown clip.
    """
    checks.require_choice(suite, "suite", SUITES)
    clips = (
        data.clips_of(annotations)
        if isinstance(annotations, Corpus)
        else formats.read_annotations(annotations)
    )
    states = SUITES[suite]
    counts = confusion(judge(*formats.open_predictions(predictions), clips, suite), states)
    matrix = counts.to_numpy()
    n, tp, support, predicted = (
        int(matrix.sum()),
        matrix.diagonal(),
        matrix.sum(axis=1),
        matrix.sum(axis=0)[:-1],
    )
    fp, fn = predicted - tp, support - tp
    shares = {
        "precision": (tp, predicted),
        "recall": (tp, support),
        "f1": (2 * tp, support + predicted),
        "accuracy": (n - fp - fn, n),
        "miss_rate": (fn, support),
        "false_alarm_rate": (fp, n - support),
    }
    columns = {name: total / np.maximum(count, 1) for name, (total, count) in shares.items()}
    classes = pd.DataFrame({"support": support, "tp": tp, "fp": fp, "fn": fn, **columns}, counts.index)
    summary = {
        "n": n,
        "accuracy": int(tp.sum()) / n,
        "macro_f1": float(columns["f1"].mean()),
        "balanced_accuracy": float(columns["recall"].mean()),
        "weighted_f1": float((columns["f1"] * support).sum() / n),
        "abstention_rate": int(matrix[:, -1].sum()) / n,
        **{
            f"{states[row]}_to_complete": int(matrix[row, 0]) / max(int(support[row]), 1)
            for row in range(1, min(len(states), 3))
        },
    }
    return Score(summary, classes, counts)


def judge(predictions: pd.DataFrame, name: str, clips: pd.DataFrame, suite: str) -> pd.DataFrame:
    """The suite's clips, each with what was ``predicted``."""
    unknown = ~predictions["key"].isin(clips["key"])
    checks.refuse_rows(
        predictions, unknown, name, "not a clip of this data", ["key"], "Was it loaded with a limit?"
    )
    own = clips[clips["state"].isin(SUITES[suite])]
    if own.empty:
        raise TurnlabError(f"No clip of this data belongs to the {suite} suite.")
    problem, fix = (
        f"clips of the {suite} suite have no prediction",
        "To abstain, give a line whose state is null.",
    )
    checks.refuse_rows(own, ~own["key"].isin(predictions["key"]), name, problem, ["key"], fix)
    predicted = own["key"].map(predictions.set_index("key")["state"]).astype(object)
    return own.assign(predicted=predicted.where(predicted.isin(SUITES[suite]), ABSTAIN), suite=suite)


def confusion(outcomes: pd.DataFrame, states: Sequence[str]) -> pd.DataFrame:
    counts = pd.crosstab(outcomes["state"], outcomes["predicted"])
    return counts.reindex(index=list(states), columns=[*states, ABSTAIN], fill_value=0)


def metrics(outcomes: pd.DataFrame) -> dict[str, Metric]:
    states = SUITES[outcomes["suite"].iloc[0]]
    gold, said = (
        outcomes[column].to_numpy(dtype=str)[:, None] == states for column in ("state", "predicted")
    )
    right, every = gold & said, np.ones(len(outcomes), dtype=bool)
    found: dict[str, Metric] = {
        "macro_f1": MacroAverage(2.0 * right, gold.astype(float) + said, "clip", higher_is_better=True),
        "balanced_accuracy": MacroAverage(right, gold, "clip", higher_is_better=True),
        "accuracy": Metric(right.any(axis=1), every, "clip", higher_is_better=True),
        "abstention_rate": Metric(~said.any(axis=1), every, "clip"),
    }
    for place, state in enumerate(states):
        own = gold[:, place]
        found[f"{state}_miss_rate"] = Metric(own & ~right[:, place], own, f"{state} clip")
        found[f"{state}_false_alarm_rate"] = Metric(~own & said[:, place], ~own, "other clip")
        if state in STATES[1:3]:
            found[f"{state}_to_complete"] = Metric(own & said[:, 0], own, f"{state} clip")
    return found
