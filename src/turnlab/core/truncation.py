"""How many lengths went unseen, when each was seen only if it ended before a deadline of its own.

The lengths are taken to be log-normal, or Weibull with its lighter tail, beyond some origin. Few short
lengths fit very different tails, so the result is a weighted set of such distributions (a posterior on a
grid), and not the best one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

_BIN = 0.05
#: Where the distribution may begin, as shares of the shortest length that is recorded.
_ORIGINS = np.linspace(0, 1, 5)
#: The prior is wide around what Switchboard and eot-bench show. From the first origin to the last, these
#: are the usual median beyond it and the usual spread of log length. A Weibull's shape is one over that.
_MEDIANS, _SPREADS = (0.45, 0.28), (0.7, 1.0)
_LOG_MEDIAN_SD, _LOG_SPREAD_SD = 0.6, 0.25
#: Lengths are only roughly of these shapes, so no sample counts for more than this many in fixing the tail.
_MOST_TRUSTED = 1000
_SPARED = np.array([0.0, 0.25, 0.6, 0.9])
_MOST_FITS = 2500


@dataclass(frozen=True, eq=False)
class Unseen:
    """For each fit, its ``weight`` and how many unseen lengths are ``longer`` than each of ``edges``."""

    edges: np.ndarray
    longer: np.ndarray
    weight: np.ndarray
    #: Lengths beyond this mostly met their deadline first.
    horizon: float


def unseen_lengths(
    seen: np.ndarray, overrun: np.ndarray, deadlines: np.ndarray, shortest: float, longest: float
) -> Unseen:
    """Extrapolate from the lengths that were ``seen`` to end before their deadline.

    ``deadlines`` is a sample of the deadlines, and each may hide one length. ``overrun`` are the lengths,
    an unknown share of all, that passed their deadline and were recorded all the same.
    """
    edges = np.append(np.arange(shortest, longest - _BIN / 2, _BIN), longest)
    beyond, log_prior = _curves(edges)
    beyond[:, -1] = 0
    mass = -np.diff(beyond, axis=1)
    in_time = _in_time(seen, deadlines, edges[:-1] + _BIN / 2)

    # Rows are distributions of length, and columns the shares of lengths that got the longest deadline.
    counts = np.histogram(np.clip(seen, shortest, longest), edges)[0]
    seen_mass = mass @ in_time.T
    likelihood = (np.log(mass + 1e-300) @ counts)[:, None] + np.log(in_time) @ counts
    likelihood -= len(seen) * np.log(seen_mass)
    log_weight = likelihood * _MOST_TRUSTED / (_MOST_TRUSTED + len(seen)) + log_prior
    # A fit must leave room for the recorded overruns, and cannot hide more than there are deadlines.
    overrunning = (len(seen) + 1) * (mass @ (1 - in_time).T) / seen_mass
    log_weight += np.log(special.gammainc(len(overrun) + 1e-9, overrunning) + 1e-300)
    log_weight += np.log(special.gammaincc(len(deadlines) + 1, overrunning) + 1e-300)

    fit, share = np.unravel_index(np.argsort(log_weight, axis=None)[-_MOST_FITS:], log_weight.shape)
    weight = special.softmax(log_weight[fit, share])
    late = (len(seen) + 1) * mass[fit] * (1 - in_time[share]) / seen_mass[fit, share, None]
    longer = np.pad(late[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
    longer = np.maximum(longer - (overrun > edges[:, None]).sum(axis=1), 0)
    longer = np.maximum.accumulate(longer[:, ::-1], axis=1)[:, ::-1]
    horizon = edges[np.count_nonzero(weight @ in_time[share] >= 0.5)]
    return Unseen(edges, longer, weight, round(float(horizon), 2))


def _curves(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each distribution the share of lengths beyond each of ``edges``, and the log of its prior."""
    axes = np.meshgrid(_ORIGINS, np.linspace(-3, 3, 41), np.linspace(-3, 3, 19))
    place, median_z, spread_z = (axis.reshape(-1, 1) for axis in axes)
    median = np.log(np.interp(place, (0, 1), _MEDIANS)) + _LOG_MEDIAN_SD * median_z
    spread = np.interp(place, (0, 1), _SPREADS) * np.exp(_LOG_SPREAD_SD * spread_z)
    z = (np.log(np.maximum(edges - edges[0] * place, 1e-9)) - median) / spread
    log_normal, weibull = special.ndtr(-z), 0.5 ** np.exp(z)
    log_prior = -(median_z**2 + spread_z**2) / 2
    return np.vstack([log_normal, weibull]), np.vstack([log_prior, log_prior])


def _in_time(seen: np.ndarray, deadlines: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The chance that each of ``lengths`` ends before its deadline, for each of ``_SPARED``.

    The deadlines that were met may be shorter than those of the lengths: a bot with a model answers ends
    early and waits through holds. So some share of the lengths gets the longest deadline in evidence.
    """
    usual = 1 - np.searchsorted(np.sort(deadlines), lengths) / len(deadlines)
    longest = max(seen.max(initial=0) + _BIN / 2, np.quantile(deadlines, 0.9, method="lower"))
    spared = np.maximum(usual, lengths <= longest)
    return np.maximum(_SPARED[:, None] * spared + (1 - _SPARED[:, None]) * usual, 1e-3)
