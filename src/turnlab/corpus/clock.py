"""Following a log's clock along a recording that may gain or lose time.

A log says when each party began and stopped speaking, and the recording shows the same edges. The log's
time less the recording's is the *offset*. It is steady until the recorder steps::

    log        ====   ======      ====     ===
    recording  ====   ======         ====     ===
    offset     0      0           -3       -3

Every edge is tried at every offset, and the cheapest path is taken: an edge that fits nothing has a cost,
and so has a step. An edge that fits on that path, and on no other nearly as cheap, is an *anchor*.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

#: A logged edge of speech fits the recording if one of its kind is labelled within this many seconds.
TOLERANCE = 0.3
#: Offsets that differ by no more than this many seconds agree.
AGREEMENT = 0.2
#: So many of the caller's edges must fit to find an offset that nobody stated. As many in a row that do
#: not fit put the offset in doubt.
LEAST_EDGES = 4

# Costs, in edges of the caller that fit nothing. A turn's two edges pay for a step of up to 2.5 s.
_STEP, _STEP_PER_SECOND, _OTHER_START, _MARGIN = 1.3, 0.15, 1.2, 0.3
#: The agent's speech may reach the recording over a network, so it counts for less.
_WEIGHTS = {"caller": 1.0, "agent": 0.5}
#: Offsets are tried every ``_GRID`` seconds, within ``_REACH`` of the stated one and of the likeliest few.
_GRID, _REACH, _LIKELIEST, _MOST_VOTERS = 0.025, 10.0, 3, 200
#: A moment this close to an anchor is that anchor, as another record stamped it.
_SAME_MOMENT = 0.15

#: The times at which speech starts or ends on the recording, in order, by speaker and then "start" or "end".
Labelled = dict[tuple[str, str], np.ndarray]


@dataclass(frozen=True)
class Clock:
    """The offset at each moment of one log.

    ``edges`` has the logged edges in order: ``speaker``, ``edge`` and ``time``, whether each is an
    ``anchor``, the ``offset`` there, and the ``residual`` by which it is later than its label.
    """

    edges: pd.DataFrame
    #: The offset at the beginning of the call. NaN if it is unknown.
    start: float
    #: Whether that is the stated one, and not one found from the speech.
    as_stated: bool

    @property
    def anchors(self) -> pd.DataFrame:
        return self.edges[self.edges["anchor"]]

    @property
    def steps(self) -> np.ndarray:
        """The seconds that the recording gains on the log at each step."""
        changes = -np.diff(self.anchors["offset"], prepend=self.start)
        return changes[changes != 0]

    def offsets(self, times: np.ndarray) -> np.ndarray:
        """For each moment of the log, the offset of the anchor before it."""
        return np.append(self.start, self.anchors["offset"])[self._anchors_before(times)]

    def doubts(self, times: np.ndarray) -> np.ndarray:
        """For each moment, the times on the recording of the anchors around it, or NaN if it can be placed.

        It can if it is an anchor, or if the anchors on either side agree and little speech between them
        fails to fit. With an anchor on one side only, all the speech between the two must fit.
        """
        anchors = self.anchors
        logged = np.concatenate([[-np.inf], anchors["time"], [np.inf]])
        offsets = np.concatenate([[self.start], anchors["offset"], self.offsets(logged[-1:])])
        before = self._anchors_before(times)
        earlier, later = logged[before], logged[before + 1]

        strays = self.edges["time"][~self.edges["anchor"] & (self.edges["speaker"] == "caller")].to_numpy()
        until_earlier, until_later = np.searchsorted(strays, earlier), np.searchsorted(strays, later)
        stepped = np.abs(offsets[before + 1] - offsets[before]) > AGREEMENT
        doubtful = stepped | (until_later - until_earlier >= LEAST_EDGES)
        doubtful |= np.isinf(later) & (np.searchsorted(strays, times + _SAME_MOMENT) > until_earlier)
        if not self.as_stated:
            doubtful |= np.isinf(earlier) & (until_later > np.searchsorted(strays, times - _SAME_MOMENT))
        doubtful &= times - earlier > _SAME_MOMENT
        around = np.column_stack([earlier - offsets[before], later - offsets[before + 1]])
        return np.where(doubtful[:, None], around, np.nan)

    def _anchors_before(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.anchors["time"].to_numpy(), times + _SAME_MOMENT)


def follow(edges: pd.DataFrame, labelled: Labelled, stated: float) -> Clock:
    """The clock on which the logged ``edges`` best fit the labelled ones.

    ``stated`` is the offset at the beginning of the call, or NaN. It stands as long as the speech agrees.

    >>> edges = pd.DataFrame({"speaker": "caller", "edge": ["start", "end"] * 2, "time": [1, 3, 8, 9.5]})
    >>> labelled = {("caller", "start"): np.array([1, 9.0]), ("caller", "end"): np.array([3, 10.5])}
    >>> follow(edges, labelled, stated=0.0).offsets(np.array([3.5, 10]))
    array([ 0., -1.])
    """
    edges = edges.sort_values("time", kind="stable", ignore_index=True)
    times, of_caller = edges["time"].to_numpy(dtype=float), (edges["speaker"] == "caller").to_numpy()
    labels = [labelled[kind] for kind in zip(edges["speaker"], edges["edge"], strict=True)]
    if not of_caller.any() or not len(labelled["caller", "start"]):
        return Clock(edges[:0].assign(anchor=False, offset=np.nan, residual=np.nan), stated, as_stated=True)

    tried = _offsets_to_try(edges[of_caller], labelled, stated)
    costs = np.empty((len(edges), len(tried)), dtype=np.float32)
    for row, speaker in enumerate(edges["speaker"]):
        misfit = _residuals(times[row] - tried, labels[row]) / TOLERANCE
        costs[row] = _WEIGHTS[speaker] * np.minimum(misfit**2, 1)
    costs[0] += _OTHER_START * (np.abs(tried - stated) > AGREEMENT / 2)
    path, clear = _cheapest_path(costs, tried)

    residuals = np.array([_residuals(time, own) for time, own in zip(times - path, labels, strict=True)])
    anchor = clear & (np.abs(residuals) <= TOLERANCE)
    exact = (path + residuals)[anchor]
    steady = _steady_offsets(exact, path[anchor], of_caller[anchor])
    start, as_stated = stated, not np.isnan(stated)
    if anchor.any():
        as_stated = bool(round(abs(steady[0] - stated), 6) <= AGREEMENT)
        if as_stated:
            steady[np.cumprod(np.abs(steady - stated).round(6) <= AGREEMENT).astype(bool)] = stated
        start = steady[0]
    edges = edges.assign(anchor=anchor, offset=np.nan, residual=np.nan)
    edges.loc[anchor, "offset"], edges.loc[anchor, "residual"] = steady, exact - steady
    return Clock(edges, start, as_stated)


def _residuals(times: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How much later each time is than the nearest label."""
    padded = np.concatenate([[-np.inf], labels, [np.inf]])
    after = np.searchsorted(padded, times)
    late, early = times - padded[after - 1], times - padded[after]
    return np.where(late < -early, late, early)


def _offsets_to_try(edges: pd.DataFrame, labelled: Labelled, stated: float) -> np.ndarray:
    """In rising order. Each pair of a logged and a labelled edge votes for the offset between them."""
    pairs = [
        np.subtract.outer(own["time"].to_numpy()[:_MOST_VOTERS], labelled["caller", str(edge)]).ravel()
        for edge, own in edges.groupby("edge")
    ]
    votes = np.sort(np.concatenate(pairs))
    support = np.searchsorted(votes, votes + TOLERANCE, "right") - np.arange(len(votes))
    centres = [] if np.isnan(stated) else [stated]
    for _ in range(_LIKELIEST):
        if support.any():
            centres.append(votes[support.argmax()])
            support[np.abs(votes - centres[-1]) <= _REACH] = 0
    reach = np.arange(-round(_REACH / _GRID), round(_REACH / _GRID) + 1)
    cells = np.add.outer(np.round((np.array(centres) - centres[0]) / _GRID), reach)
    return centres[0] + _GRID * np.unique(cells)


def _cheapest_path(costs: np.ndarray, tried: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's offset on the cheapest path, and whether every path that puts it elsewhere costs more."""
    slope = _STEP_PER_SECOND * (tried - tried[0])

    def carried(cost: np.ndarray) -> np.ndarray:
        """The least cost of arriving at each offset, by staying or by a step."""
        from_below = np.minimum.accumulate(cost - slope) + slope
        from_above = np.minimum.accumulate((cost + slope)[::-1])[::-1] - slope
        return np.minimum(cost, _STEP + np.minimum(from_below, from_above))

    until = costs.copy()
    for row in range(1, len(costs)):
        until[row] += carried(until[row - 1])
    path, clear = np.empty(len(costs)), np.empty(len(costs), dtype=bool)
    afterwards = np.zeros(len(tried))
    for row in reversed(range(len(costs))):
        through = until[row] + afterwards
        path[row] = tried[through.argmin()]
        elsewhere = np.abs(tried - path[row]) > 2 * TOLERANCE
        clear[row] = through[elsewhere].min() - through.min() >= _MARGIN
        afterwards = carried(afterwards + costs[row])
    return path, clear


def _steady_offsets(exact: np.ndarray, path: np.ndarray, of_caller: np.ndarray) -> np.ndarray:
    """One offset for each run of anchors between two steps: the median of the caller's, if it has any."""
    steady = np.empty(len(exact))
    steps = np.flatnonzero(np.abs(np.diff(path)) > 2 * _GRID) + 1
    for run in np.split(np.arange(len(exact)), steps):
        if len(run):
            callers = run[of_caller[run]]
            steady[run] = np.median(exact[callers if len(callers) else run])
    return steady
