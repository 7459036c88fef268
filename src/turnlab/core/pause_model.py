"""How likely a pause is to be an end, and how long it lasts if it is a hold.

The chance of an end is a logistic regression on the score's rank, so a detector's scale does not matter.
A hold's length is log-normal. A dialogue state shifts both, by less the fewer pauses it has. The model
only proposes policies: the counts that are reported and tested are the real ones.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from turnlab.core.costs import WAIT_ONLY, Costs
from turnlab.core.grid import thin
from turnlab.core.hidden_holds import RecordedBot
from turnlab.core.scored_pauses import ScoredPauses
from turnlab.core.states import States

_MOST_PAUSES = 5000
#: A detector that keeps scoring is judged by its best score this many seconds into the pause.
_EARLY = 0.6
#: Lengths are log-normal beyond this share of the shortest hold.
_ORIGIN = 0.75
#: Ridge penalties of the regression: on the whole, on a state's intercept, and on a state's slope.
_PENALTY, _STATE_PENALTY, _STATE_SLOPE_PENALTY = 0.1, 2.0, 10.0
#: A state's own mean length, and the score's effect on length, get half their weight at this many holds.
_HOLDS_FOR_A_STATE, _HOLDS_FOR_A_SLOPE = 12, 200
#: The usual spread of log length, and how many holds it counts for.
_SPREAD, _HOLDS_FOR_A_SPREAD = 1.0, 5


class ScoreRanks:
    """One detector's score for each pause, as a normal score among the others."""

    def __init__(self, scored: ScoredPauses) -> None:
        self.scored = scored
        first = np.diff(scored.record_pause, prepend=-1) != 0
        early = first | (scored.record_time <= _EARLY)
        self.score = np.full(len(scored.duration), -np.inf)
        np.maximum.at(self.score, scored.record_pause[early], scored.record_score[early])
        #: The usual seconds into a pause at which its first score is there.
        self.arrival = float(np.median(scored.record_time[first])) if first.any() else 0.0
        #: A hold that was over before its score came says nothing about scores.
        too_short = scored.hold & ~np.isfinite(self.score) & (scored.duration <= self.arrival + 0.1)
        self.known = (scored.hold | scored.end) & ~too_short
        self.sorted = np.sort(self.score[self.known])
        self.z = self.of(self.score)

    def of(self, scores: np.ndarray | float) -> np.ndarray:
        """A score sits in the middle of its ties."""
        rank = (np.searchsorted(self.sorted, scores) + np.searchsorted(self.sorted, scores, "right")) / 2
        return special.ndtri((rank + 0.5) / (len(self.sorted) + 1))

    def rounded(self, score: float) -> float:
        """A number of few digits with about the same rank. One that no pause scored stays as it is."""
        rank = np.searchsorted(self.sorted, score, "right")
        if rank == 0 or self.sorted[rank - 1] != score:
            return float(score)
        for digits in range(2, 17):
            short = float(f"{score:.{digits}g}")
            if abs(np.searchsorted(self.sorted, short, "right") - rank) <= max(len(self.sorted) / 160, 1):
                return short
        return float(score)


class PauseModel(NamedTuple):
    """The model of one state's pauses. ``z`` is always a normal score, as ``ScoreRanks`` gives it."""

    #: The log-odds of an end, and the mean log length of a hold, as straight lines in ``z``.
    odds: tuple[float, float]
    length: tuple[float, float]
    spread: float
    origin: float
    #: Holds for each one that has a score. The others were too short, or hidden by a recorded bot.
    holds_per_scored: float

    def chance_of_end(self, z: np.ndarray) -> np.ndarray:
        return special.expit(self.odds[0] + self.odds[1] * z)

    def outlasting(self, z: np.ndarray, waits: np.ndarray) -> np.ndarray:
        """The share of holds that outlast each wait, shaped (z, waits)."""
        mean = self.length[0] + self.length[1] * z[:, None]
        return special.ndtr((mean - np.log(np.maximum(waits - self.origin, 1e-6))) / self.spread)

    def costs(
        self, z: np.ndarray, waits: np.ndarray, prices: np.ndarray, costs: Costs = WAIT_ONLY
    ) -> np.ndarray:
        """Each wait's expected cost in seconds at each price of a cutoff. Shaped (prices, z, waits)."""
        end = self.chance_of_end(z)[:, None]
        charged = costs.charged(functools.partial(self.outlasting, z), waits)
        cutoffs = (1 - end) * self.holds_per_scored * charged
        return end * costs.reply(waits) + prices[:, None, None] * cutoffs


def fit(
    ranks: ScoreRanks, rows: np.ndarray, states: States | None, bot: RecordedBot | None
) -> list[PauseModel]:
    """The model of each state, and last that of all pauses, from the pauses where ``rows`` is true."""
    scored = ranks.scored
    member = np.zeros((len(rows), 0), dtype=bool)
    if states is not None:
        member = (states.number[:, None] == np.arange(len(states.names))) & ~states.thin

    known = thin(np.flatnonzero(rows & ranks.known), _MOST_PAUSES)
    z, end = ranks.z[known], scored.end[known]
    intercept, slope = _logistic(np.column_stack([np.ones(len(z)), z]), end, np.full(2, _PENALTY))
    odds = [(intercept, slope)] * (member.shape[1] + 1)
    if member.any():
        inputs = np.column_stack([np.ones(len(z)), z, member[known], member[known] * z[:, None]])
        penalty = np.repeat([_PENALTY, _STATE_PENALTY, _STATE_SLOPE_PENALTY], [2, *[member.shape[1]] * 2])
        weights = _logistic(inputs, end, penalty)
        own = weights[:2] + weights[2:].reshape(2, -1).T
        for number in np.flatnonzero(member.any(axis=0)):
            odds[number] = tuple(own[number])

    holds = np.flatnonzero(rows & scored.hold)
    origin = _ORIGIN * scored.duration[scored.hold].min()
    length = np.log(np.maximum(scored.duration[holds] - origin, 0.01))
    hidden_length, hidden = _hidden(bot, origin, len(holds) / scored.hold.sum())
    count = len(holds) + hidden.sum()
    mean = (length.sum() + hidden @ hidden_length) / count
    deviation = length - length.mean()
    shifts = deviation @ member[holds] / (member[holds].sum(axis=0) + _HOLDS_FOR_A_STATE)
    squares = np.square(length - mean - member[holds] @ shifts).sum() + hidden @ np.square(
        hidden_length - mean
    )
    spread = np.sqrt((squares + _HOLDS_FOR_A_SPREAD * _SPREAD**2) / (count + _HOLDS_FOR_A_SPREAD))

    is_scored = ranks.known[holds]
    hold_z = ranks.z[holds][is_scored]
    centre = hold_z.mean() if len(hold_z) else 0.0
    effect = (
        (hold_z - centre) @ deviation[is_scored] / (np.square(hold_z - centre).sum() + _HOLDS_FOR_A_SLOPE)
    )
    return [
        PauseModel(
            odds=(intercept, max(slope, 0.0)),
            length=(mean + shift - effect * centre, effect),
            spread=float(spread),
            origin=float(origin),
            holds_per_scored=count / max(len(hold_z), 1),
        )
        for (intercept, slope), shift in zip(odds, [*shifts, 0.0], strict=True)
    ]


def _hidden(bot: RecordedBot | None, origin: float, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The log lengths of the holds that a bot hid, and how many of each go with a ``share`` of the seen."""
    if bot is None:
        return np.zeros(0), np.zeros(0)
    edges = bot.unseen.edges
    middles = (edges[:-1] + edges[1:]) / 2
    return np.log(np.maximum(middles - origin, 0.01)), -share * np.diff(bot.longer(edges))


def _logistic(inputs: np.ndarray, target: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Ridge logistic regression by Newton's method. It is here as scikit-learn takes a second to import."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(25):
        chance = special.expit(inputs @ weights)
        curvature = (inputs.T * chance * (1 - chance)) @ inputs + np.diag(penalty)
        step = np.linalg.solve(curvature, inputs.T @ (target - chance) - penalty * weights)
        weights += step
        if np.abs(step).max() < 1e-4:
            break
    return weights
