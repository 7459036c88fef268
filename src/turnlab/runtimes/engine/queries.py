"""When an export's adapter asks its detector, and when the answers make a pause count as finished."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from turnlab.core.policies import Curve, Policy
from turnlab.live.timing import TURN_GAP
from turnlab.runtimes.engine.core import NEVER, TIE, WINDOW, Input


class QuerySchedule(NamedTuple):
    """When the detector is asked about a pause."""

    #: The input with which the runtime hands a pause over, and the silent windows that it takes.
    kind: Input
    after: int
    #: Whether the detector's own score points are followed. Otherwise it is asked once, at that input.
    repeated: bool

    def windows(self, score_windows: Sequence[int]) -> list[int]:
        """The silent windows after which it is asked, given those at which it was measured.

        >>> QuerySchedule(Input.ASK, after=8, repeated=True).windows([6, 7, 10])
        [8, 10]
        """
        if not self.repeated:
            return [self.after]
        return sorted({max(window, self.after) for window in score_windows})


class Queries(NamedTuple):
    """Each pause that the runtime hands over. Times are on the batch's clock."""

    rows: np.ndarray
    turn_start: np.ndarray
    pause_start: np.ndarray
    #: Shaped (pauses, score points). ``due`` is false where no decision can depend on the answer.
    times: np.ndarray
    due: np.ndarray


def find_queries(
    inputs: np.ndarray,
    asking: QuerySchedule,
    windows: Sequence[int],
    recorded: Callable[[np.ndarray], np.ndarray],
) -> Queries:
    """``recorded`` takes the waits that a replay puts in out of a time, so that silences are real."""
    kind = inputs["kind"]
    rows = np.flatnonzero(kind == asking.kind)
    pause_start = inputs["since"][rows]
    times = pause_start[:, None] + WINDOW * np.asarray(windows)

    # New speech discards the answers. So does a new query, which comes only after more speech.
    discards = np.flatnonzero(np.isin(kind, (Input.VAD_START, asking.kind, Input.CALL_END)))
    discard = discards[np.searchsorted(discards, rows, "right")]
    stops = np.append(np.flatnonzero(kind == Input.VAD_STOP), len(kind))
    stopped = stops[np.searchsorted(stops, rows)] < discard
    due = stopped[:, None] & (times < inputs["time"][discard][:, None] - TIE)

    edges = np.flatnonzero(np.isin(kind, (Input.VAD_START, Input.VAD_STOP, Input.CALL_END)))
    places = np.flatnonzero(kind[edges] == Input.VAD_START)
    starts, before = edges[places], edges[places - 1]  # Before the very first comes the last call's end.
    silence = recorded(inputs["since"][starts]) - recorded(np.nan_to_num(inputs["since"][before]))
    turns = starts[(kind[before] != Input.VAD_STOP) | (silence >= TURN_GAP)]
    turn_start = inputs["since"][turns[np.searchsorted(turns, rows) - 1]]
    return Queries(rows, turn_start, pause_start, times, due)


def finished_at(queries: Queries, scores: np.ndarray, policy: Policy | Curve, model_lag: float) -> np.ndarray:
    """For each pause, when its scores make it count as finished. Never, if that is past the timeout.

    That is when a score above the threshold arrives, or when the wait that a curve gives a score is over.
    """
    arrival = queries.times + model_lag
    if isinstance(policy, Curve):
        due = np.maximum(arrival, queries.pause_start[:, None] + policy.wait_after(scores))
    else:
        due = np.where(scores > policy.threshold, arrival, NEVER)
    first = due.min(axis=1, initial=NEVER)
    return np.where(first < queries.pause_start + policy.timeout - TIE, first, NEVER)
