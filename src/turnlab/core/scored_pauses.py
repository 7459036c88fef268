"""Pauses and their scores, checked and reduced to what can decide an outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import listed
from turnlab.core.pauses import check_pauses, holds_and_ends
from turnlab.core.policies import EPSILON

#: A first score this long after a pause was over is on another clock or in another unit.
_IMPLAUSIBLY_LATE = 15.0


@dataclass(frozen=True, eq=False)
class ScoredPauses:
    """Arrays with one entry per pause, and the records: the scores that beat all before them.

    A crossing stays crossed, so pause ``record_pause[i]`` first exceeds every threshold in
    ``[record_previous[i], record_score[i])`` at ``record_time[i]``.
    """

    pauses: pd.DataFrame
    hold: np.ndarray
    end: np.ndarray
    duration: np.ndarray
    earliest: np.ndarray
    #: The number of the pause's group, in the sorted order of the groups' names.
    group: np.ndarray
    #: The highest score in time, or minus infinity.
    best: np.ndarray
    record_pause: np.ndarray
    record_time: np.ndarray
    record_previous: np.ndarray
    record_score: np.ndarray
    has_scores: bool

    def crossings(self, threshold: float | None) -> np.ndarray:
        """When each pause's score first exceeds ``threshold``; infinity if it never does."""
        times = np.full(len(self.duration), np.inf)
        if threshold is not None:
            first = (self.record_previous <= threshold) & (threshold < self.record_score)
            times[self.record_pause[first]] = self.record_time[first]
        return times

    def subset(self, keep: np.ndarray) -> "ScoredPauses":
        """The pauses where ``keep`` is true. Groups keep their numbers."""
        records = keep[self.record_pause]
        new_number = np.cumsum(keep) - 1
        return ScoredPauses(
            pauses=self.pauses[keep],
            hold=self.hold[keep],
            end=self.end[keep],
            duration=self.duration[keep],
            earliest=self.earliest[keep],
            group=self.group[keep],
            best=self.best[keep],
            record_pause=new_number[self.record_pause[records]],
            record_time=self.record_time[records],
            record_previous=self.record_previous[records],
            record_score=self.record_score[records],
            has_scores=self.has_scores,
        )


def join_scores(pauses: pd.DataFrame, scores: pd.DataFrame | None) -> ScoredPauses:
    """Check both tables and join them. Scores of pauses that are not in ``pauses`` are ignored."""
    check_pauses(pauses)
    hold, end = holds_and_ends(pauses)
    if not (hold | end).any():
        message = f"pauses: nothing to measure. None of its {len(pauses)} rows is a hold or an end."
        if len(pauses) and "reason" in pauses:
            reasons = listed(
                f"{reason} ({count:,})" for reason, count in pauses["reason"].value_counts().items()
            )
            message += f" They are ambiguous because: {reasons}. `turnlab inspect FOLDER` says more."
        raise TurnlabError(message)
    duration = pauses["duration"].to_numpy(dtype=float)
    earliest = np.zeros(len(pauses))
    if "earliest" in pauses:
        earliest = np.nan_to_num(checks.numbers(pauses, "earliest", "pauses", "pause_id", optional=True))

    pause, time, score = np.zeros(0, dtype=int), np.zeros(0), np.zeros(0)
    if scores is not None:
        pause, time, score = _ordered_scores(pauses, scores, duration, end)
        in_time = ~hold[pause] | (time + EPSILON < duration[pause])
        pause, time, score = pause[in_time], time[in_time], score[in_time]
    running = pd.Series(score).groupby(pause, sort=False).cummax().to_numpy()
    is_first = np.diff(pause, prepend=-1) != 0
    previous = np.where(is_first, -np.inf, np.roll(running, 1))
    record = score > previous
    best = np.full(len(pauses), -np.inf)
    np.maximum.at(best, pause[record], score[record])
    return ScoredPauses(
        pauses=pauses,
        hold=hold,
        end=end,
        duration=duration,
        earliest=earliest,
        group=pd.factorize(pauses["group"], sort=True)[0],
        best=best,
        record_pause=pause[record],
        record_time=time[record],
        record_previous=previous[record],
        record_score=score[record],
        has_scores=scores is not None,
    )


def _ordered_scores(
    pauses: pd.DataFrame, scores: pd.DataFrame, duration: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each score's pause number, time and value, in order of pause and then time."""
    show = ["pause_id", "time", "score"]
    checks.require_columns(scores, "scores", show)
    checks.require_filled(scores, "pause_id", "scores", "time")
    time = checks.numbers(scores, "time", "scores", "pause_id")
    score = pd.to_numeric(scores["score"], errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    fix = "A failed or missing score cannot count as a decision. Score these pauses again."
    checks.refuse_rows(scores, ~(score < np.inf), "scores", "score is NaN or not a number", show, fix)

    codes, ids = pd.factorize(scores["pause_id"])
    pause = pd.Index(pauses["pause_id"]).get_indexer(ids)[codes]
    _check_clock(pauses, scores, pause, time, duration, end)
    if (pause < 0).any():
        pause, time, score = (values[pause >= 0] for values in (pause, time, score))
    step = np.diff(pause)
    if not ((step > 0) | ((step == 0) & (np.diff(time) >= 0))).all():
        rank, times = pd.factorize(time, sort=True)
        order = np.argsort(pause * len(times) + rank)
        pause, time, score = pause[order], time[order], score[order]
    return pause, time, score


def _check_clock(
    pauses: pd.DataFrame,
    scores: pd.DataFrame,
    pause: np.ndarray,
    time: np.ndarray,
    duration: np.ndarray,
    end: np.ndarray,
) -> None:
    """Every end has a score, and times count seconds from the start of their own pause."""
    first = np.full(len(pauses) + 1, np.inf)  # The spare last entry takes the pauses that are not ours.
    np.minimum.at(first, pause, time)
    first = first[:-1]
    scored = np.isfinite(first)
    fix = "Every end needs one, or it would pass for a timeout. Do both tables use the same ids?"
    checks.refuse_rows(pauses, end & ~scored, "pauses", "an end has no score", ["pause_id"], fix)

    elsewhere = scored & (first > duration + _IMPLAUSIBLY_LATE)
    if "start" in pauses:
        start = pd.to_numeric(pauses["start"], errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        elsewhere |= scored & (first > duration) & (first >= start) & (start > 5)
    bad = np.append(elsewhere, False)[pause] | (time < 0)
    if "clock" in scores:
        bad |= (scores["clock"] != "pause").to_numpy(dtype=bool, na_value=True)
    fix = "time must be seconds since the start of that pause: not the call's clock, and not milliseconds."
    checks.refuse_rows(scores, bad, "scores", "time is on another clock", ["pause_id", "time", "clock"], fix)
