"""Differences between outcomes on different calls, such as the week before a change and the week after.

A bot that speaks soon hides the long holds: the caller gives up, and the pause looks like an end. So where
one bot replied sooner than the other, cutoffs are compared in the holds that both could see.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core import paired
from turnlab.core.bootstrap import Resampling
from turnlab.core.metrics import Metric, check_outcomes, turn_numbers
from turnlab.core.pauses import LONGEST_HOLD
from turnlab.core.planning import more_calls
from turnlab.core.slices import By, keys_of, slices

#: Beside those of a paired comparison, whose ``n`` is here both sides' and whose ``groups`` the smaller's.
#: ``more_calls`` on each side would show a true change of ``for_change`` four times in five.
EXTRA_COLUMNS = ["baseline_n", "candidate_n", "more_calls", "for_change"]
#: Two bots whose replies are this close, in seconds, hid the same holds.
_ALIKE = 0.1
#: A bot that speaks sooner after an end was talking already, or had decided before it. That is no reply.
SOONEST_REPLY = 0.2
_FEWEST_GROUPS = 3
#: The change that further calls are planned for. In a rate it is half of the baseline's, within these limits.
#: It is never the change that was seen, which in a few calls is mostly chance.
_PLANNED_RATES, _PLANNED_SECONDS = (0.01, 0.1), 0.1
#: A value's share of the turns must move by the first to be a change of mix. The second needs no test.
_SHIFT, _PLAIN_SHIFT = 0.1, 0.5


def compare(
    baseline: pd.DataFrame,
    candidate: pd.DataFrame,
    resampling: Resampling,
    *,
    by: By = None,
    joint: bool = True,
    horizon: float | None = None,
) -> pd.DataFrame:
    """The table of ``analysis.compare`` for sides whose callers are resampled apart.

    A side needs a ``verdict`` for the decisions' metrics, and a ``bot_start`` for the recordings'. With
    ``joint``, the confidence holds for all the verdicts together. ``horizon`` overrides ``common_horizon``.
    """
    sides = {"baseline": baseline, "candidate": candidate}
    for name, side in sides.items():
        checks.require_columns(side, name, ["group", "label", "duration", *keys_of(by)])
        if side.empty:
            raise TurnlabError(f"{name}: the table is empty.")
        if "verdict" in side:
            check_outcomes(side[side["verdict"].notna()], name)
    decided, recorded = (
        all(column in side for side in sides.values()) for column in ("verdict", "bot_start")
    )
    if not decided and not recorded:
        raise TurnlabError("There is nothing to compare: both sides need a verdict, or both a bot_start.")
    horizon = common_horizon(baseline, candidate) if horizon is None else horizon
    both = pd.concat([side.assign(_side=name) for name, side in sides.items()], ignore_index=True)
    parts = list(slices(both, by, reserved=[*paired.COLUMNS, *EXTRA_COLUMNS]))
    confidence = resampling.confidence
    if joint:  # Bonferroni's rule, over the cutoffs and the wait, as decided and as heard.
        tests = 2 * (decided + recorded)
        if keys_of(by):  # Slices are read on top of the totals, so together they get half the risk.
            tests *= 2 * len(parts)
        confidence = 1 - (1 - confidence) / tests
    calls = [side["call_id" if "call_id" in side else "group"].nunique() for side in sides.values()]
    rows = []
    for keys, part in parts:
        old, new = (_Side(part[part["_side"] == name], resampling) for name in sides)
        before, after = (_metrics(side.pauses, horizon, decided, recorded) for side in (old, new))
        for name in before:
            if before[name].n or after[name].n:
                pair = old, before[name], new, after[name]
                row = _difference(*pair, confidence)
                if row["verdict"] not in paired.CLEAR and row["groups"] >= _FEWEST_GROUPS:
                    row |= _plan(*pair, row["verdict"], calls, confidence)
                rows.append({**keys, "metric": name, **row})
    table = pd.DataFrame(rows, columns=[*keys_of(by), *paired.COLUMNS, *EXTRA_COLUMNS])
    return table.astype(dict.fromkeys(["baseline_count", "candidate_count", "more_calls"], "Int64"))


def measure(pauses: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """One side's metrics in all of its holds: ``estimate``, standard ``error``, ``count``, ``n``."""
    side = _Side(pauses, Resampling(seed=seed))
    metrics = _metrics(side.pauses, math.inf, "verdict" in pauses, "bot_start" in pauses)
    rows = [(name, one.estimate(), side.error(one), one.events, one.n) for name, one in metrics.items()]
    return pd.DataFrame(rows, columns=["metric", "estimate", "error", "count", "n"]).astype(
        {"count": "Int64"}
    )


def seen_until(pauses: pd.DataFrame) -> float:
    """How long the recorded bot stayed silent in three of four turns. Without a bot, infinity."""
    if "bot_start" not in pauses:
        return math.inf
    replies = pauses["bot_start"][pauses["label"] == "end"].astype(float)
    quartile = replies[replies > 0].quantile(0.25)
    return float(quartile) if quartile < LONGEST_HOLD else math.inf


def common_horizon(baseline: pd.DataFrame, candidate: pd.DataFrame) -> float:
    """The longest hold that both bots could see, or infinity if they hid the same holds."""
    sooner, later = sorted(map(seen_until, (baseline, candidate)))
    return sooner if later > sooner + _ALIKE else math.inf


def mix(
    baseline: pd.DataFrame, candidate: pd.DataFrame, columns: Sequence[str], *, seed: int = 0
) -> pd.DataFrame:
    """Each value's share of the turns that have one, and whether it ``changed`` much and not by chance."""
    rows = []
    for column in columns:
        # A side without transcripts has other prompts on paper only.
        known = (
            side[(side["label"] == "end") & side[column].notna() & ~side[column].isin(["none", "unknown"])]
            for side in (baseline, candidate)
        )
        old, new = (_Side(side, Resampling(seed=seed)) for side in known)
        cells = [side.pauses[column].astype(str) for side in (old, new)]
        values = sorted({*cells[0], *cells[1]})
        for value in values if len(values) > 1 else []:
            before, after = (
                Metric((own == value).to_numpy(bool), np.ones(len(own), bool), "turn") for own in cells
            )
            row = _difference(old, before, new, after, 1 - 0.05 / len(values))
            shift = abs(row["difference"])
            changed = shift >= _PLAIN_SHIFT or (shift >= _SHIFT and row["verdict"] in paired.CLEAR)
            shares = [
                (row[f"{side}_count"], row[f"{side}_n"], row[side]) for side in ("baseline", "candidate")
            ]
            rows.append((column, value, *shares[0], *shares[1], changed))
    names = [f"{side}_{what}" for side in ("baseline", "candidate") for what in ("turns", "of", "share")]
    return pd.DataFrame(rows, columns=["column", "value", *names, "changed"]).astype({"changed": bool})


class _Side:
    """One side's pauses in order of time, with the replicates of its callers."""

    def __init__(self, pauses: pd.DataFrame, resampling: Resampling) -> None:
        self.pauses = pauses.sort_values("start", kind="stable") if "start" in pauses else pauses
        if len(pauses):
            self._group, self._block, self._draws = resampling.of_groups(self.pauses["group"])

    def groups(self, metric: Metric) -> int:
        return len(np.unique(self._group[metric.cases])) if metric.n else 0

    def error(self, metric: Metric) -> float:
        """The metric's standard error. Of a single caller, it is that of their own cases."""
        groups = self.groups(metric)
        if metric.n < 2:
            return math.nan
        if groups < 2:
            rate = metric.estimate()
            variance = rate * (1 - rate) if metric.is_rate else metric.total[metric.cases].var(ddof=1)
            return math.sqrt(variance / metric.n)
        replicates = metric.pooled(self._block, self._draws.shape[1]).replicates(self._draws)
        return float(np.nanstd(replicates)) * math.sqrt(groups / (groups - 1))

    def margins(self, metric: Metric, confidence: float) -> np.ndarray:
        """How far the metric's interval reaches below its estimate, and above."""
        return np.abs(np.subtract(metric.interval(self._block, self._draws, confidence), metric.estimate()))


def _metrics(pauses: pd.DataFrame, horizon: float, decided: bool, recorded: bool) -> dict[str, Metric]:
    """docs/comparing.md defines each. A hold past the horizon ends a turn, as it did for the quicker bot."""
    table = pauses.reindex(
        columns=["label", "duration", "verdict", "latency", "latest", "bot_start", "mid_speech"]
    )

    def where(column: str, value: str) -> np.ndarray:
        return (table[column].astype(object) == value).to_numpy(dtype=bool)

    hold, end = where("label", "hold"), where("label", "end")
    long = hold & (table["duration"].to_numpy(dtype=float) > horizon)
    has_turns = "turn_id" in pauses and pauses["turn_id"][hold | end].notna().all()
    turn = turn_numbers(pauses) if has_turns else np.zeros(len(pauses))
    turns = pd.DataFrame({"turn": turn, "part": pd.Series(long).groupby(turn).cumsum() - long})

    def per_turn(events: np.ndarray, cases: np.ndarray) -> Metric:
        firsts = np.zeros((2, len(pauses)), dtype=bool)
        for first, rows in zip(firsts, (events, cases), strict=True):
            first[turns[rows & has_turns].drop_duplicates().index] = True
        return Metric(firsts[0], firsts[1], "turn")

    def mean(column: str, cases: np.ndarray) -> Metric:
        return Metric(np.where(cases, table[column].to_numpy(dtype=float), 0.0), cases, "end", is_rate=False)

    metrics = {}
    if decided:
        judged, cut = table["verdict"].notna().to_numpy(), where("verdict", "cutoff")
        in_speech = table["mid_speech"].to_numpy(dtype=float) > 0
        metrics["cutoff_turn_rate"] = per_turn(cut & (~long | in_speech), (hold | end) & judged)
        metrics["cutoff_rate"] = Metric(cut & hold & ~long, hold & ~long & judged, "hold")
        metrics["miss_rate"] = Metric(
            where("verdict", "missed"), end & judged & table["latest"].notna().to_numpy(), "end"
        )
        metrics["latency_mean"] = mean("latency", end & judged)
    if recorded:
        spoke = table["bot_start"].notna().to_numpy()
        metrics["heard_turn_rate"] = per_turn(hold & spoke, hold | end)
        replied = table["bot_start"].to_numpy(dtype=float) >= SOONEST_REPLY
        metrics["reply_mean"] = mean("bot_start", end & replied)
        metrics["unanswered_rate"] = Metric(end & ~spoke, end, "end")
    return metrics


def _reach(old: _Side, before: Metric, new: _Side, after: Metric, confidence: float) -> np.ndarray:
    """How far the interval of the difference reaches below it, and above."""
    freedom = np.array([old.groups(before), new.groups(after)]) - 1
    if freedom.min() < 1:
        return np.full(2, np.nan)
    if before.is_rate:  # Newcombe's way to combine two intervals, which stays sound with few events or none.
        return np.hypot(old.margins(before, confidence)[::-1], new.margins(after, confidence))
    # Welch's interval. With a handful of callers, percentiles of the replicates would be too narrow.
    variances = np.square([old.error(before), new.error(after)])
    if not variances.any():
        return np.zeros(2)
    welch = variances.sum() ** 2 / (variances**2 / freedom).sum()
    return np.full(2, special.stdtrit(welch, (1 + confidence) / 2) * math.sqrt(variances.sum()))


def _difference(old: _Side, before: Metric, new: _Side, after: Metric, confidence: float) -> dict[str, Any]:
    difference = after.estimate() - before.estimate()
    below, above = _reach(old, before, new, after, confidence)
    groups = old.groups(before), new.groups(after)
    # Chance alone puts all of one side's callers above the other's 2 times in so many.
    orders = math.comb(sum(min(count, 50) for count in groups), min(*groups, 50))
    testable = (
        min(groups) >= _FEWEST_GROUPS and 2 / orders <= 1 - confidence and np.isfinite([below, above]).all()
    )
    events = before.total.sum() + after.total.sum()
    if not testable:
        verdict, below, above = paired.TOO_FEW, math.nan, math.nan
    elif before.is_rate and events < paired.fewest_groups(confidence):
        verdict = paired.TOO_FEW
    elif difference - below <= 1e-9 and difference + above >= -1e-9:
        verdict = paired.UNCLEAR
    else:
        verdict = paired.BETTER if difference < 0 else paired.WORSE
    return {
        "baseline": before.estimate(),
        "candidate": after.estimate(),
        "difference": difference,
        "low": difference - below,
        "high": difference + above,
        "verdict": verdict,
        "baseline_count": before.events,
        "candidate_count": after.events,
        "n": before.n + after.n,
        "groups": min(groups),
        "baseline_n": before.n,
        "candidate_n": after.n,
    }


def _plan(
    old: _Side, before: Metric, new: _Side, after: Metric, verdict: str, calls: list[int], confidence: float
) -> dict[str, float]:
    """The further calls that would show a change worth acting on, and the size of that change."""
    change, errors = _PLANNED_SECONDS, [old.error(before), new.error(after)]
    if before.is_rate:
        if not before.total.any():  # There is nothing to reduce.
            return {}
        change = float(np.clip(round(before.estimate() / 2, 2), *_PLANNED_RATES))
        # A side with few events or none is not as certain as its replicates are.
        rate = (before.total.sum() + after.total.sum()) / (before.n + after.n)
        floors = [math.sqrt(rate * (1 - rate) / metric.n) for metric in (before, after)]
        errors = np.maximum(errors, floors).tolist()
    more = more_calls(calls, errors, change, confidence)
    if verdict == paired.TOO_FEW:
        fewest = min(old.groups(before), new.groups(after))
        more = max(more, paired.fewest_groups(confidence) - fewest, 1)
    return {"more_calls": round(more, 2 - len(str(more))), "for_change": change}  # It is good to two figures.
