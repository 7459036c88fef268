"""From a turn's silences to spans and their time grids, and from predictions back to spans."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.reading import offer
from turnlab.core.policies import EPSILON
from turnlab.core.scored_pauses import ScoredPauses, join_scores

#: The tolerance for building spans and grids. Scoring uses ``EPSILON``.
SLACK = 1e-6
MIN_SILENCE = 0.1
MIN_HOLD, MAX_HOLD = 0.2, 5.0
LABELS = ("hold", "eot")
KEY = ["id", "span_index"]
SPAN_COLUMNS = ["id", "language", "span_index", "label", "start", "end", "duration"]
LENIENCIES = ("borrowed_scores", "missing_spans", "unknown_labels")


def silences(turns: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """The spans, with the unrounded ends that their grids are built from.

    A turn's last silence is its end, unless the silences carry labels.
    """
    rows = []
    for turn in turns:
        own = turn["silence_spans"] or []
        for index, silence in enumerate(own):
            start, end = float(silence["start"]), float(silence["end"])
            if not end - start < MIN_SILENCE - SLACK:
                label = silence.get("label") or ("eot" if index == len(own) - 1 else "hold")
                rows.append((turn["id"], turn["language"], index, label, start, end, round(end - start, 6)))
    return pd.DataFrame(rows, columns=SPAN_COLUMNS)


def span_set(found: pd.DataFrame) -> pd.DataFrame:
    """The official span set of these silences. It rounds as Python does, which NumPy does not."""
    return found.assign(
        **{edge: [round(time, 6) for time in found[edge].tolist()] for edge in ("start", "end")}
    )


def time_grid(start: float, end: float, step: float) -> list[tuple[float, float]]:
    """The ``timestamp`` and ``silence_dur`` of each point at which a span is scored.

    >>> time_grid(1.0, 1.25, 0.1)
    [(1.0, 0.0), (1.1, 0.1), (1.2, 0.2), (1.25, 0.25)]
    """
    times = [round(start + i * step, 6) for i in range(max(0, math.floor((end - start) / step + SLACK)) + 1)]
    if times[-1] < end - SLACK:
        times.append(round(end, 6))
    return [(time, round(time - start, 6)) for time in times]


def conversation(ids: pd.Series) -> pd.Series:
    """The part of each id that names its conversation, which is the unit of resampling."""
    return ids.str.replace(r"^(.*)__user_turn_.*$", r"\1", regex=True)


def counted(hold: Any, duration: Any, limits: tuple[float, float]) -> Any:
    """Which spans are holds of a length that is scored."""
    return hold & (limits[0] - EPSILON <= duration) & (duration <= limits[1] + EPSILON)


@dataclass(frozen=True, eq=False)
class Scored:
    """The spans that are scored, in the official order, with the one score that AUC and AP use."""

    scored_pauses: ScoredPauses
    score: np.ndarray


def scored_spans(
    table: pd.DataFrame, name: str, point: float | None, limits: tuple[float, float], allow: set[str]
) -> Scored:
    """Reduce checked predictions to the lab's pauses and scores."""
    turn, ids = pd.factorize(table["id"], sort=True)
    index = pd.factorize(table["span_index"], sort=True)[0]
    _, first, span = np.unique(turn * (index.max() + 1) + index, return_index=True, return_inverse=True)
    label, labels = pd.factorize(table["label"])
    problem = "one span has two labels"
    checks.refuse_rows(table, label != label[first][span], name, problem, [*KEY, "label"])
    if "unknown_labels" not in allow:
        fix = f"Use hold or eot. {offer('unknown_labels')}"
        checks.refuse_rows(table, ~labels.isin(LABELS)[label], name, "unknown label", [*KEY, "label"], fix)

    time, value = (table[column].to_numpy(dtype=float) for column in ("silence_dur", "p_eot"))
    duration = np.full(len(first), -np.inf)
    np.maximum.at(duration, span, time)
    hold, end = ((labels == wanted)[label[first]] for wanted in LABELS)
    keep = ~hold | counted(hold, duration, limits)
    if not (hold & keep).any() or not end.any():
        raise TurnlabError(
            f"{name}: scoring needs a hold of {limits[0]:g} to {limits[1]:g} s and an eot, and there are "
            f"{(hold & keep).sum()} and {end.sum()}."
        )

    heads = table.iloc[first].assign(length=duration)
    rows = np.flatnonzero(keep[span] & ~np.isnan(value))
    if point is not None:
        rows, time = _at_score_point(table, name, span, keep, point, allow)
    best = np.full(len(first), np.nan)
    np.fmax.at(best, span[rows], value[rows])
    needed = end if point is None else end | (keep & (duration >= point - EPSILON))
    where = "" if point is None else f" at {point:g} s"
    fix = "Every eot needs one, and must last until the score point if there is one."
    problem = f"a span has no score{where}"
    checks.refuse_rows(heads, needed & np.isnan(best), name, problem, [*KEY, "label", "length"], fix)

    pauses = pd.DataFrame(
        {
            "pause_id": np.arange(len(first)),
            "turn_id": ids[turn[first]],
            "span_index": heads["span_index"].to_numpy(),
            "group": conversation(pd.Series(ids)).to_numpy()[turn[first]],
            "duration": duration,
            "label": np.select([hold, end], ["hold", "end"], "ambiguous"),
        }
    )[keep]
    pauses["min_hold"] = 0.0  # The benchmark has its own rule for the shortest delay.
    scores = pd.DataFrame({"pause_id": span[rows], "time": time[rows], "score": value[rows]})
    return Scored(join_scores(pauses, scores), best[keep])


def _at_score_point(
    table: pd.DataFrame, name: str, span: np.ndarray, keep: np.ndarray, point: float, allow: set[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The row that gives each span its score, and every row's time once that score is dated."""
    checks.require_columns(table, name, ["timestamp"])
    time, value, clock = (table[c].to_numpy(dtype=float) for c in ("silence_dur", "p_eot", "timestamp"))
    late = np.flatnonzero(keep[span] & (time >= point - EPSILON))
    late = late[np.lexsort((clock[late], time[late], span[late]))]
    filled = late[~np.isnan(value[late])]
    rows = filled[np.diff(span[filled], prepend=-1) != 0]
    due = late[np.searchsorted(span[late], span[rows])]

    show = [*KEY, "silence_dur", "p_eot"]
    off_grid = np.abs(time[due] - point) > 1e-9 + 1e-5 * point
    fix = "Choose a score point on the grid of silence_dur, or score in trace mode."
    checks.refuse_rows(table.iloc[due], off_grid, name, f"no row is at {point:g} s", show, fix)
    if "borrowed_scores" not in allow:
        problem = "the score at the score point is NaN, and a later one would be dated early in its place"
        checks.refuse_rows(table.iloc[due], rows != due, name, problem, show, offer("borrowed_scores"))
    dated = time.copy()
    dated[rows] = time[due]
    return rows, dated


def require_coverage(table: pd.DataFrame, name: str, spans: pd.DataFrame, allow: set[str]) -> None:
    """Predictions must cover the span set, each span to its end and with its label."""
    found = table.groupby(KEY, as_index=False).agg(reached=("silence_dur", "max"), given=("label", "first"))
    both = spans.merge(found, on=KEY, how="outer")
    fix = "Were the predictions made on another language or revision?"
    checks.refuse_rows(both, both["label"].isna(), name, "not in the span set", KEY, fix)
    relabelled = both["given"].notna() & (both["given"] != both["label"])
    checks.refuse_rows(both, relabelled, name, "not the span set's label", [*KEY, "given", "label"], fix)
    if "missing_spans" not in allow:
        short = ~(both["reached"] >= both["duration"] - 3 * SLACK)
        problem = "spans are missing or cut short, which would shrink the denominator"
        checks.refuse_rows(both, short, name, problem, [*KEY, "duration", "reached"], offer("missing_spans"))
