"""The path of settings that differ from one dialogue state to the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.analysis.smoothing import Family
from turnlab.endpointing.policy import ByState, states_of
from turnlab.stats import selection

#: A state gets a policy of its own with this many holds, ends and groups.
THIN_HOLDS, THIN_ENDS, THIN_GROUPS = 20, 12, 8
MOST_STATES = 100
#: Seconds of waiting for a cutoff, from the safest step of a path to the boldest.
_PRICES = np.geomspace(3000, 0.1, 250)


class States:
    """The values of ``column``. ``cost`` is that of a cutoff: one number, or one for each value."""

    def __init__(self, pauses: pd.DataFrame, column: str, cost: float | Mapping[str, float]) -> None:
        self.column, self.names = column, state_names(pauses, column)
        self._state = pd.Index(self.names).get_indexer(states_of(pauses, column))
        self._hold, self._end = ((pauses["label"] == label).to_numpy(dtype=bool) for label in ("hold", "end"))
        self._group = pd.factorize(pauses["group"])[0]
        self._costs = _costs_of(self.names, cost)

    def costs_at(self, rows: np.ndarray) -> np.ndarray:
        """The cost of a cutoff in each of the pauses at ``rows``."""
        return self._costs[self._state[rows]]

    def thin_names(self) -> list[str]:
        """The states that have too few pauses for a policy of their own."""
        return [name for number, name in enumerate(self.names) if self._is_thin(self._state == number)]

    def _is_thin(self, rows: np.ndarray) -> bool:
        holds, ends = rows & self._hold, rows & self._end
        groups = len(np.unique(self._group[holds | ends]))
        return holds.sum() < THIN_HOLDS or ends.sum() < THIN_ENDS or groups < THIN_GROUPS

    def order(self, family: Family, rows: np.ndarray) -> tuple[list[Any], np.ndarray, np.ndarray]:
        """Policies from safe to bold, with their smoothed rates and waits, from the pauses of a mask.

        The path lowers the price of a cutoff, and each state takes its cheapest policy at that price.
        """
        # The last entry is for a value that these calls do not have.
        relative = np.append(self._costs, self._costs.max()) / self._costs.mean()
        steps, cutoffs, waited = [], np.zeros(len(_PRICES)), np.zeros(len(_PRICES))
        for number, factor in enumerate(relative):
            own = rows & (self._state == number)
            surface = family.common if self._is_thin(own) else family.surface(own).shrunk_to(family.common)
            front = family.among[selection.front(surface.rate[family.among], surface.wait[family.among])]
            price = factor * _PRICES[:, None]
            cost = surface.ends * surface.wait[front] + price * surface.holds * surface.rate[front]
            chosen = front[cost.argmin(axis=1)]
            cutoffs += (own & self._hold).sum() * surface.rate[chosen]
            waited += (own & self._end).sum() * surface.wait[chosen]
            steps.append(chosen)
        positions = np.vstack([np.full(len(steps), family.safest), np.column_stack(steps)])
        rate = np.append(family.common.rate[family.safest], cutoffs / (rows & self._hold).sum())
        wait = np.append(family.common.wait[family.safest], waited / (rows & self._end).sum())
        distinct = np.sort(np.unique(positions, axis=0, return_index=True)[1])
        policies = [self._combined([family.policy(each) for each in positions[step]]) for step in distinct]
        return policies, rate[distinct], wait[distinct]

    def _combined(self, policies: list[Any]) -> Any:
        *own, default = policies
        if len(set(own)) == 1:
            return own[0]
        return ByState(self.column, dict(zip(self.names, own, strict=True)), default)


def state_names(pauses: pd.DataFrame, column: str) -> list[str]:
    """The values of a column that an agent can switch on. Any other column is refused."""
    checks.require_columns(pauses, "pauses", [column])
    if column in ("label", "duration", "reason", "certainty", "situation", "bot_start"):
        raise TurnlabError(f"An agent does not know a pause's {column} in advance, so cannot switch on it.")
    names = sorted(set(states_of(pauses, column)))
    if len(names) > MOST_STATES:
        raise TurnlabError(f"{column} has {len(names):,} values, past the limit of {MOST_STATES} policies.")
    return names


def _costs_of(names: list[str], cost: float | Mapping[str, float]) -> np.ndarray:
    if not isinstance(cost, Mapping):
        return np.full(len(names), float(cost))
    given = {str(name): seconds for name, seconds in cost.items()}
    for name in given:
        checks.require_choice(name, "state in cutoff_cost", [*names, "default"])
    if "default" not in given and (missing := [name for name in names if name not in given]):
        raise TurnlabError(f"cutoff_cost has no cost for {', '.join(missing)}. Add them, or a 'default'.")
    return np.array([given[name if name in given else "default"] for name in names], dtype=float)
