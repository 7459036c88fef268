"""The policies that a sweep covers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.pauses import min_hold_of
from turnlab.core.policies import EPSILON, Policy, require_seconds
from turnlab.core.scored_pauses import ScoredPauses

DEFAULT_WAITS = np.concatenate([np.arange(4, 20) / 20, np.arange(10, 51) / 10])
MOST_THRESHOLDS = 20_000
#: Thresholds × distinct waits. The sweep holds a few tables of this size.
MOST_CELLS = 20_000_000

Values = Iterable[float] | float | None


@dataclass(frozen=True, eq=False)
class Grid:
    """Every threshold with every pair of waits. A threshold of infinity is silence alone."""

    thresholds: np.ndarray
    #: The delays and timeouts together, ascending.
    waits: np.ndarray
    #: For each pair, the positions in ``waits`` of its delay and its timeout.
    delay: np.ndarray
    timeout: np.ndarray

    def all_policies(self) -> tuple[np.ndarray, np.ndarray]:
        """The threshold and the pair of every policy."""
        return np.divmod(np.arange(len(self.thresholds) * len(self.delay)), len(self.delay))

    def policy(self, level: int, pair: int) -> Policy:
        """The policy at this position in ``thresholds`` and this position among the pairs."""
        delay, timeout = self.waits[self.delay[pair]], self.waits[self.timeout[pair]]
        if delay >= timeout:
            return Policy(None, timeout, timeout)
        return Policy(self.thresholds[level], delay, timeout)


def make_grid(scored: ScoredPauses, thresholds: Values, delays: Values, timeouts: Values) -> Grid:
    """The grid of ``turnlab.sweep``, whose docstring gives the defaults."""
    min_hold = min_hold_of(scored.pauses)
    given = {
        name: checked_waits(values, name, min_hold)
        for name, values in {"delays": delays, "timeouts": timeouts}.items()
        if values is not None
    }
    default = DEFAULT_WAITS[min_hold - EPSILON <= DEFAULT_WAITS]
    if not scored.has_scores:
        if thresholds is not None:
            raise TurnlabError("thresholds need scores. Silence alone takes only delays or timeouts.")
        waits = np.unique(np.concatenate(list(given.values()) or [default]))
        return Grid(np.array([np.inf]), waits, np.arange(len(waits)), np.arange(len(waits)))

    starts, stops = given.get("delays", default), given.get("timeouts", default)
    waits = np.union1d(starts, stops)
    levels = deciding_scores(scored) if thresholds is None else _values(thresholds, "thresholds")
    if max(len(levels), len(waits)) * len(waits) > MOST_CELLS:
        raise TurnlabError(
            f"{len(levels):,} thresholds by {len(waits):,} waits is too fine a grid: the limit is "
            f"{MOST_CELLS:,} cells. Give fewer delays and timeouts."
        )
    delay, timeout = np.nonzero(starts[:, None] <= stops + EPSILON)
    if not len(delay):
        raise TurnlabError("Every delay is longer than every timeout, so there is no policy to sweep.")
    return Grid(levels, waits, np.searchsorted(waits, starts[delay]), np.searchsorted(waits, stops[timeout]))


def deciding_scores(scored: ScoredPauses) -> np.ndarray:
    """Each hold's best score, each record of an end, and one threshold below them all."""
    deciding = [scored.best[scored.hold], scored.record_score[scored.end[scored.record_pause]]]
    scores = np.unique(np.concatenate(deciding))
    scores = scores[np.isfinite(scores)]
    below = 0.0 if not len(scores) or scores[0] > 0 else scores[0] - max(1.0, abs(scores[0]))
    return np.concatenate([[below], thin(scores, MOST_THRESHOLDS - 1)])


def thin(values: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` evenly spaced entries, the first and the last among them."""
    if len(values) <= most:
        return values
    return values[np.linspace(0, len(values) - 1, most).round().astype(int)]


def _values(values: Iterable[float] | float, name: str) -> np.ndarray:
    listed = list(values) if isinstance(values, Iterable) else [values]
    if not listed or not all(checks.is_number(value) for value in listed):
        raise TurnlabError(f"{name} must be one or more finite numbers, not {values!r:.200}.")
    return np.unique(np.array(listed, dtype=float))


def checked_waits(values: Iterable[float] | float, name: str, min_hold: float) -> np.ndarray:
    """The distinct waits in rising order, if these pauses can judge them all."""
    waits = _values(values, name)
    if waits[0] < min_hold - EPSILON:
        raise TurnlabError(
            f"{name} includes {waits[0]:g} s, but silences under {min_hold:g} s are not recorded as pauses, "
            f"so its cutoffs would be undercounted. Start at {min_hold:g} s."
        )
    require_seconds(waits[-1], f"One of the {name}")
    return waits
