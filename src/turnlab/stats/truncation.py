"""How many lengths went unseen, when each was seen only if it ended before a deadline of its own.

The lengths are taken to be log-normal beyond some origin. Few short lengths fit very different tails,
so the result is a weighted set of such distributions (a posterior on a grid), and not the best one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

_BIN = 0.05
#: Where the distribution may begin, as shares of the shortest length that is recorded.
_ORIGINS = np.linspace(0, 1, 5)
#: The prior is wide around what Switchboard and eot-bench show. From the first origin to the last, these
#: are the usual median beyond it and the usual spread of log length.
_MEDIANS, _SPREADS = (0.45, 0.28), (0.7, 1.0)
_LOG_MEDIAN_SD, _LOG_SPREAD_SD = 0.6, 0.25
#: Lengths are only roughly log-normal, so no sample counts for more than this many in fixing the tail.
_MOST_TRUSTED = 1000
_MOST_FITS = 1200


@dataclass(frozen=True, eq=False)
class Unseen:
    """For each fit, its ``weight`` and how many unseen lengths are ``longer`` than each of ``edges``."""

    edges: np.ndarray
    longer: np.ndarray
    weight: np.ndarray


def unseen_lengths(
    seen: np.ndarray, overrun: np.ndarray, deadlines: np.ndarray, shortest: float, longest: float
) -> Unseen:
    """Extrapolate from the lengths that were ``seen`` to end before their deadline.

    ``deadlines`` is a sample of the deadlines, and each may hide one length. ``overrun`` are the lengths,
    an unknown share of all, that passed their deadline and were recorded all the same.
    """
    edges = np.append(np.arange(shortest, longest - _BIN / 2, _BIN), longest)
    axes = np.meshgrid(_ORIGINS, np.linspace(-3, 3, 41), np.linspace(-3, 3, 19))
    place, median_z, spread_z = (axis.reshape(-1, 1) for axis in axes)
    origin = shortest * place
    median = np.log(np.interp(place, (0, 1), _MEDIANS)) + _LOG_MEDIAN_SD * median_z
    spread = np.interp(place, (0, 1), _SPREADS) * np.exp(_LOG_SPREAD_SD * spread_z)
    beyond = special.ndtr((median - np.log(np.maximum(edges - origin, 1e-9))) / spread)
    beyond[:, -1] = 0
    mass = -np.diff(beyond, axis=1)
    in_time = 1 - np.searchsorted(np.sort(deadlines), edges[:-1] + _BIN / 2) / len(deadlines)
    in_time = np.maximum(in_time, 1e-3)
    seen_mass = (mass @ in_time)[:, None]

    counts = np.histogram(np.clip(seen, shortest, longest), edges)[0]
    log_weight = np.log(mass / seen_mass + 1e-300) @ counts * _MOST_TRUSTED / (_MOST_TRUSTED + len(seen))
    log_weight -= (median_z**2 + spread_z**2)[:, 0] / 2
    late = (len(seen) + 1) * mass * (1 - in_time) / seen_mass
    # A fit must leave room for the recorded overruns, and cannot hide more than there are deadlines.
    expected = late.sum(axis=1)
    log_weight += np.log(special.gammainc(len(overrun) + 1e-9, expected) + 1e-300)
    log_weight += np.log(special.gammaincc(len(deadlines) + len(overrun) + 1, expected) + 1e-300)

    kept = np.argsort(log_weight)[-_MOST_FITS:]
    longer = np.pad(late[kept, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
    longer = np.maximum(longer - (overrun > edges[:, None]).sum(axis=1), 0)
    longer = np.maximum.accumulate(longer[:, ::-1], axis=1)[:, ::-1]
    return Unseen(edges, longer, special.softmax(log_weight[kept]))
