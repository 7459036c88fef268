"""The library's guarantee, for a list of replayed settings: order them on some groups, test on the rest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from turnlab._base.errors import NotEnoughData
from turnlab.endpointing.separable import undominated
from turnlab.stats import guarantee
from turnlab.stats.guarantee import Budget

#: In the order, what a setting's waits suggest weighs as much as this many observed cases.
PRIOR_CASES = 20


@dataclass(frozen=True)
class FalseBudget(Budget):
    """A budget on the agent's turns that are falsely interrupted."""

    @property
    def per(self) -> str:
        return "agent turn"

    def __str__(self) -> str:
        return f"false interruptions in at most {100 * self.limit:g}% of the agent's turns"


class Surface(NamedTuple):
    """Each setting's smoothed error rate and mean wait on the groups that set the order. Never reported."""

    rate: np.ndarray
    wait: np.ndarray

    def path(self, budget: Budget) -> np.ndarray:
        front = undominated(self.rate, self.wait)
        return front[::-1] if budget.on_latency else front


def surface(errors: np.ndarray, cases: int, waits: np.ndarray, suggested: np.ndarray) -> Surface:
    """On a few groups many settings make no error by luck. The prior puts the slower of those first."""
    return Surface(
        (errors.sum(axis=1) + PRIOR_CASES * suggested) / (cases + PRIOR_CASES),
        waits.mean(axis=1, dtype=float),
    )


def outlasting(durations: np.ndarray, fire: np.ndarray) -> np.ndarray:
    """For each row of ``fire``, the share of holds that would outlast those waits, were they log-normal."""
    logs = np.log(np.maximum(durations, 1e-3))
    spread = max(logs.std(), 0.5)
    return special.ndtr((logs.mean() - np.log(np.maximum(fire, 1e-3), dtype=float)) / spread).mean(axis=1)


def sums(values: np.ndarray, key: np.ndarray) -> np.ndarray:
    """The columns of ``values`` added up by ``key``, which counts from 0."""
    adder = sparse.csr_array((np.ones(len(key), dtype=np.float32), (key, np.arange(len(key)))))
    return (adder @ values.T).T


def certify(
    values: np.ndarray, group: np.ndarray, tested: np.ndarray, budget: Budget, **limits: float
) -> tuple[int, float]:
    """``values`` is shaped (steps of the path, cases). Only the ``tested`` cases have a say."""
    own = np.unique(group[tested], return_inverse=True)[1]
    total = sums(values[:, tested], own).T.astype(float)
    return guarantee.certify(total, np.bincount(own), budget, **limits)


def split(groups: np.ndarray, budget: Budget, seed: int, *, share: float) -> np.ndarray:
    """Draw the groups that put the settings in order."""
    spare, needed = len(groups) - budget.fewest_groups, budget.fewest_groups + 8
    if spare < 8:
        message = f"No setting can be vouched for yet. It takes at least {needed:,} calls."
        raise NotEnoughData(message, len(groups), needed)
    wanted = max(round(1.6 * np.sqrt(len(groups))), round(share * len(groups)), 8)
    return np.random.default_rng(seed).permutation(groups)[: min(wanted, spare)]


def require_both(
    group: np.ndarray, fit: np.ndarray, kinds: tuple[np.ndarray, np.ndarray], names: str
) -> None:
    if not all((kind & side).any() for kind in kinds for side in (fit, ~fit)):
        groups = len(np.unique(group))
        raise NotEnoughData(
            f"No setting can be vouched for yet: too few of these {groups:,} groups have {names}. "
            f"It takes about {2 * groups:,} calls like these.",
            groups,
            2 * groups,
        )
