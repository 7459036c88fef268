"""The official scorer: its trade-off table and its summary, to the last bit."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.benchmarks.eot_bench import spans
from turnlab.benchmarks.eot_bench.predictions import Predictions, open_submission
from turnlab.benchmarks.reading import Allow, allowed
from turnlab.core import separable
from turnlab.core.grid import Grid, Values, checked_waits, make_grid
from turnlab.core.policies import EPSILON
from turnlab.core.scored_pauses import ScoredPauses

THRESHOLDS = np.arange(101) / 100
DELAYS = np.arange(2, 11) / 10
TIMEOUTS = np.arange(2, 8) / 2
_POLICY = ["threshold", "action_delay", "timeout"]
_ROW_ORDER = ["policy_type", "cutoff_rate", "mean_latency", "timeout_rate", *reversed(_POLICY)]
_COLUMNS = [
    *("policy_type", *_POLICY, "score_point_s", "score_mode", "cutoff_rate", "mean_latency"),
    *("timeout_rate", "detect_rate", "f1", "n_hold_spans", "n_eot_spans", "is_pareto"),
]
_POINT_FIELDS = [
    *("threshold", "cutoff_rate", "mean_latency", "timeout_rate", "detect_rate", "action_delay", "timeout")
]

Columns = dict[str, np.ndarray]


class Score(NamedTuple):
    """The contents of the official tradeoff.parquet and summary.json."""

    tradeoff: pd.DataFrame
    summary: dict[str, Any]


def score(
    predictions: Predictions,
    *,
    score_point_s: float | None = None,
    thresholds: Values = None,
    action_delays: Values = None,
    timeouts: Values = None,
    min_hold_span_duration: float = spans.MIN_HOLD,
    max_hold_span_duration: float = spans.MAX_HOLD,
    allow: Allow = (),
) -> Score:
    """Compute eot-bench's official figures for one model's predictions.

    Every combination of a threshold, a delay and a timeout is tried.

    Args:
        predictions: A Parquet file, a DataFrame, or a run folder that eot-bench's own tools wrote.
        score_point_s: Use only the score at this many seconds into each silence. By default the score at
            every time step counts ("trace mode"), unless a run folder's manifest names a score point.
        thresholds: The score thresholds to try, in place of the official ones.
        action_delays: The least delays before answering to try, in seconds, in place of the official ones.
        timeouts: The timeouts to try, in seconds, in place of the official ones.
        min_hold_span_duration: Holds (pauses within a turn) that are shorter than this many seconds are not
            scored.
        max_hold_span_duration: Holds that are longer than this many seconds are not scored.
        allow: The official scorer accepts some doubtful input that turnlab refuses unless you name it here.
            "borrowed_scores" uses a later score where the one at the score point is NaN. "missing_spans"
            accepts predictions that leave out silences or stop early. "unknown_labels" accepts labels other
            than hold and eot. "official" accepts all three.

    Returns:
        ``tradeoff``, a table with the cutoff rate and mean latency of each setting, and ``summary``, a dict.
        They are the contents of the official tradeoff.parquet and summary.json.

    Raises:
        TurnlabError: If the predictions break the format, or are doubtful in a way that ``allow`` does not
            name.
    """
    lenient, limits = allowed(allow, spans.LENIENCIES), (min_hold_span_duration, max_hold_span_duration)
    if not all(map(checks.is_number, limits)) or not 0 <= limits[0] <= limits[1]:
        raise TurnlabError(f"The limits on a hold's length need 0 <= min <= max, in seconds, not {limits}.")
    given = open_submission(predictions)
    point = checked_point(given.score_point if score_point_s is None else score_point_s)
    if given.spans is not None:
        spans.require_coverage(given.table, given.source, given.spans, lenient)
    scored = spans.scored_spans(given.table, given.source, point, limits, lenient)
    return score_spans(scored, point, limits, thresholds, action_delays, timeouts)


def checked_point(point: Any) -> float | None:
    if point is not None and not (checks.is_number(point) and point >= 0):
        raise TurnlabError(f"A score point is seconds into the silence, 0 or more, not {point!r}.")
    return None if point is None else float(point)


def score_spans(
    scored: spans.Scored,
    point: float | None,
    limits: tuple[float, float] = (spans.MIN_HOLD, spans.MAX_HOLD),
    thresholds: Values = None,
    action_delays: Values = None,
    timeouts: Values = None,
) -> Score:
    scored_pauses, mode = scored.scored_pauses, "max" if point is None else "score_point"
    grid, delays, stops = official_grid(scored_pauses, point, limits[0], thresholds, action_delays, timeouts)
    terms = separable.tabulate(scored_pauses, grid.thresholds, grid.waits)
    holds, ends = int(terms.holds[0]), int(terms.ends[0])
    model = _model_rows(scored_pauses, terms, grid)
    vad = dict.fromkeys(["action_delay", "timeout", "mean_latency"], grid.waits)
    vad |= {
        "threshold": grid.waits * np.nan,
        "cut": terms.longer[0],
        "detected": np.full(len(grid.waits), ends),
    }

    rows = {column: np.concatenate([model[column], vad[column]]) for column in model}
    cut, detected = rows["cut"], rows["detected"]
    is_vad = np.arange(len(cut)) >= len(model["cut"])
    with np.errstate(invalid="ignore"):
        precision, recall = detected / (detected + cut), detected / ends
        rows["f1"] = np.nan_to_num((2 * precision * recall) / (precision + recall))
    rows |= {
        "policy_type": is_vad.astype(int),
        "score_point_s": np.where(is_vad, np.nan, np.nan if point is None else point),
        "cutoff_rate": cut / holds,
        "timeout_rate": (ends - detected) / ends,
        "detect_rate": recall,
        "is_pareto": np.append(_pareto(model), np.zeros(len(grid.waits), dtype=bool)),
    }
    order = np.lexsort([rows[column] for column in reversed(_ROW_ORDER)])
    rows = {column: values[order] for column, values in rows.items()}
    kind = rows["policy_type"]
    words = {"policy_type": pd.Index(["model", "vad"])[kind], "score_mode": pd.Index([mode, "vad"])[kind]}
    tradeoff = pd.DataFrame(rows | words | {"n_hold_spans": holds, "n_eot_spans": ends})[_COLUMNS]

    setting = {"score_point_s": point, "score_mode": mode}
    summary = {
        **_discrimination(scored),
        **_budgets({column: values[kind == 0] for column, values in rows.items()}, setting),
        **dict(reversed(setting.items())),
        "min_hold_span_duration": float(limits[0]),
        "max_hold_span_duration": float(limits[1]),
        "sweep_action_delays": delays.tolist(),
        "sweep_timeouts": stops.tolist(),
        "sweep_delay_values": grid.waits.tolist(),
    }
    return Score(tradeoff, summary)


def official_grid(
    scored_pauses: ScoredPauses,
    point: float | None,
    min_hold: float = spans.MIN_HOLD,
    thresholds: Values = None,
    delays: Values = None,
    timeouts: Values = None,
) -> tuple[Grid, np.ndarray, np.ndarray]:
    """The policies to sweep, and the delays and timeouts before any was left out."""
    axes = []
    for name, given, default in (("action_delays", delays, DELAYS), ("timeouts", timeouts, TIMEOUTS)):
        axes.append(default if given is None else checked_waits(given, name, min_hold))
    grid = make_grid(scored_pauses, THRESHOLDS if thresholds is None else thresholds, *axes)
    usable = grid.waits[grid.delay] >= (point or 0.0) - EPSILON
    if not usable.any():
        raise TurnlabError(f"No action delay reaches the score point, {point:g} s. Add one that does.")
    return Grid(grid.thresholds, grid.waits, grid.delay[usable], grid.timeout[usable]), axes[0], axes[1]


def _model_rows(scored_pauses: ScoredPauses, terms: separable.Terms, grid: Grid) -> Columns:
    level, pair = np.divmod(np.arange(len(grid.thresholds) * len(grid.delay)), len(grid.delay))
    delay, timeout = grid.waits[grid.delay, None], grid.waits[grid.timeout, None]
    # The closed form's latency is right to 1e-15, but upstream breaks ties on the last bit of this mean.
    ends, latency, detected = scored_pauses.subset(scored_pauses.end), [], []
    stops, stop = np.unique(timeout[:, 0], return_inverse=True)
    over = np.flatnonzero(delay > timeout)  # By less than the tolerance, so a timeout still comes first.
    for threshold in grid.thresholds:
        crossing = ends.crossings(threshold)
        in_time = crossing <= stops[:, None] + EPSILON
        fire = np.where(in_time, crossing, stops[:, None])[stop]
        np.maximum(fire, delay, out=fire)
        for row in over:
            fire[row, ~in_time[stop[row]]] = timeout[row]
        latency.append(fire.mean(axis=1))
        detected.append(in_time.sum(axis=1)[stop])
    return {
        "threshold": grid.thresholds[level],
        "action_delay": delay[pair, 0],
        "timeout": timeout[pair, 0],
        "mean_latency": np.concatenate(latency),
        "cut": terms.cutoffs(level, np.minimum(grid.delay, grid.timeout)[pair], grid.timeout[pair])[0],
        "detected": np.concatenate(detected),
    }


def _pareto(rows: Columns) -> np.ndarray:
    keys = (rows["timeout"], rows["action_delay"], -rows["threshold"], rows["cut"], rows["mean_latency"])
    order = np.lexsort(keys)
    cut = rows["cut"][order]
    flagged = np.zeros(len(cut), dtype=bool)
    flagged[order] = cut < np.minimum.accumulate(np.append(np.inf, cut[:-1]))
    return flagged


def _ranking(truth: np.ndarray, value: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    if truth.all():
        return {"auc": np.nan, "ap": np.nan}
    return {"auc": float(roc_auc_score(truth, value)), "ap": float(average_precision_score(truth, value))}


def _discrimination(scored: spans.Scored) -> dict[str, Any]:
    hold, end, has = scored.scored_pauses.hold, scored.scored_pauses.end, ~np.isnan(scored.score)
    counts = {"n_{}spans": np.ones_like(has), "n_scored_{}spans": has, "n_missing_{}scores": ~has}
    return {
        **_ranking(end[has], scored.score[has]),
        **{
            key.format(word): int((rows & among).sum())
            for key, rows in counts.items()
            for word, among in {"": True, "hold_": hold, "eot_": end}.items()
        },
    }


def _budgets(rows: Columns, setting: dict[str, Any]) -> dict[str, Any]:
    """The fastest row within each budget. Rows come in the table's order, which settles ties."""
    order = np.argsort(rows["mean_latency"], kind="stable")
    safest_so_far = np.minimum.accumulate(rows["cutoff_rate"][order])

    def fastest(budgets: np.ndarray) -> np.ndarray:
        first = np.searchsorted(-safest_so_far, -(budgets + EPSILON))
        return order[first[first < len(order)]]

    points: dict[str, Any] = {}
    for percent in (2, 5, 10):
        points[f"{percent}pct"] = None
        for row in fastest(np.array([percent / 100])):
            fields = {field: float(rows[field][row]) for field in _POINT_FIELDS}
            points[f"{percent}pct"] = {"cutoff_budget": percent / 100, **fields, **setting}
    best = rows["mean_latency"][fastest(np.arange(101) / 1000)]
    return {
        "operating_points": points,
        "mean_frontier_latency_0_10": float(best.mean()) if len(best) else np.nan,
    }
