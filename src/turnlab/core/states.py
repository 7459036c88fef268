"""The dialogue states for which a menu may choose a wait each."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.outcomes import HINDSIGHT_COLUMNS
from turnlab.core.policies import states_of

#: A state gets waits of its own only with this many holds and ends, from this many callers.
FEWEST_PAUSES, FEWEST_CALLERS = 30, 8
MOST_STATES = 100
PROMPT, NO_PROMPT = "prompt", "none"


class States:
    """The values of ``column``. ``cost`` is that of a cutoff: one number, or one for each value.

    ``optional`` states are used only if that helps on held-out callers.
    """

    def __init__(
        self, pauses: pd.DataFrame, column: str, cost: float | Mapping[str, float], *, optional: bool = False
    ) -> None:
        self.column, self.names, self.optional = column, _state_names(pauses, column), optional
        #: Each pause's state, as a position in ``names``.
        self.number = pd.Index(self.names).get_indexer(states_of(pauses, column))
        self.costs = _costs_of(self.names, cost)
        judged = pauses["label"].isin(["hold", "end"]).to_numpy(dtype=bool)
        callers = pauses["group"].to_numpy()
        #: Whether each state has too few pauses to learn from. It is then served as all pauses are.
        self.thin = np.array(
            [not enough(callers[judged & (self.number == n)]) for n in range(len(self.names))]
        )

        if column == PROMPT and NO_PROMPT in self.names:
            # Here it mostly means that a transcript is missing, which says nothing about a live call.
            self.thin[self.names.index(NO_PROMPT)] = True

    @staticmethod
    def of(pauses: pd.DataFrame, by: str | None, cost: float | Mapping[str, float]) -> "States | None":
        """The states that a menu's ``by`` names. "auto" is what the agent just asked, if that is known."""
        if by and by != "auto":
            return States(pauses, by, cost)
        if isinstance(cost, Mapping):
            raise TurnlabError(
                "cutoff_cost has a cost for each state, so name their column too, as in by: task."
            )
        if by and PROMPT in pauses and 1 < pauses[PROMPT].nunique() <= MOST_STATES:
            return States(pauses, PROMPT, cost, optional=True)
        return None

    @property
    def relative_costs(self) -> np.ndarray:
        """What a cutoff costs in each state, over the mean. The last entry is for a value not seen here."""
        return np.append(self.costs, self.costs.max()) / self.costs.mean()

    def thin_names(self) -> list[str]:
        thin = [name for name, is_thin in zip(self.names, self.thin, strict=True) if is_thin]
        return [name for name in thin if (self.column, name) != (PROMPT, NO_PROMPT)]


def enough(callers: np.ndarray) -> bool:
    """Whether some pauses, given by the caller of each, are enough to choose a wait for them alone."""
    return len(callers) >= FEWEST_PAUSES and len(set(callers)) >= FEWEST_CALLERS


def _state_names(pauses: pd.DataFrame, column: str) -> list[str]:
    """The values of a column that an agent can switch on. Any other column is refused."""
    checks.require_columns(pauses, "pauses", [column])
    if column in HINDSIGHT_COLUMNS:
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
