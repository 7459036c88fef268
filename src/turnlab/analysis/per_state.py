"""One policy for each dialogue state, as candidates for the selection procedure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.analysis.candidates import PauseCandidates, Pick
from turnlab.analysis.choice import Choice, SlicedChoice, slice_names
from turnlab.analysis.options import Option, Options
from turnlab.stats import selection
from turnlab.stats.selection import Order

#: A slice gets a policy of its own with this many holds, ends and groups.
THIN_HOLDS, THIN_ENDS, THIN_GROUPS = 20, 12, 8
MOST_SLICES = 100


class PerState(PauseCandidates):
    """A candidate is a ``Pick`` whose policy is a tuple of the ``single`` picks: one for each of ``names``.

    A last entry serves any other value. The path lowers the price of a cutoff, in seconds of waiting, and
    each slice takes its cheapest policy at that price. With stated ``costs`` it stops at those.
    """

    def __init__(
        self, single: PauseCandidates, column: str, costs: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(single.pauses, single.earliest, single.per)
        self.single, self.column = single, column
        self.names = slices_of(self.pauses, column)
        self.costs = _checked_costs(costs, self.names)
        self._slice = pd.Index(self.names).get_indexer(slice_names(self.pauses, column))

    def is_thin(self, rows: np.ndarray) -> bool:
        """Whether the pauses of a mask are too few for a policy of their own."""
        groups = len(np.unique(self.group[rows & self.judged]))
        return (
            (rows & self.hold).sum() < THIN_HOLDS
            or (rows & self.end).sum() < THIN_ENDS
            or groups < THIN_GROUPS
        )

    def thin_names(self) -> tuple[str, ...]:
        return tuple(name for number, name in enumerate(self.names) if self.is_thin(self._slice == number))

    def order(self, groups: np.ndarray) -> Order:
        rows = self.rows_of(groups)
        family = self.single.switchable(rows)
        lowest = np.full(len(self.names) + 1, 0.1)
        if self.costs:
            lowest = np.array([*self.costs.values(), max(self.costs.values())])
        prices = np.outer(np.geomspace(max(3000 / lowest.min(), 1), 1, 250), lowest)
        steps, cutoffs, waited = [], np.zeros(len(prices)), np.zeros(len(prices))
        for number, price in enumerate(prices.T):
            own = rows & (self._slice == number)
            surface = family.common if self.is_thin(own) else family.surface(own).shrunk_to(family.common)
            front = family.among[selection.front(surface.rate[family.among], surface.wait[family.among])]
            cost = surface.ends * surface.wait[front] + price[:, None] * surface.holds * surface.rate[front]
            chosen = front[cost.argmin(axis=1)]
            cutoffs += (own & self.hold).sum() * surface.rate[chosen]
            waited += (own & self.end).sum() * surface.wait[chosen]
            steps.append(chosen)
        positions = np.vstack([np.full(len(steps), family.safest), np.column_stack(steps)])
        rate = np.append(family.common.rate[family.safest], cutoffs / (rows & self.hold).sum())
        wait = np.append(family.common.wait[family.safest], waited / (rows & self.end).sum())
        distinct = np.sort(np.unique(positions, axis=0, return_index=True)[1])
        picks = [Pick(family.detector, tuple(map(family.pick, positions[step]))) for step in distinct]
        return Order(picks, rate[distinct], wait[distinct])

    def cut(self, candidates: Sequence[Pick], holds: np.ndarray) -> np.ndarray:
        return self._by_slice(self.single.cut, candidates, holds).astype(bool)

    def fire(self, candidates: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        return self._by_slice(self.single.fire, candidates, rows)

    def _by_slice(self, ask: Any, candidates: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        found = np.zeros((len(rows), len(candidates)))
        for number in np.unique(self._slice[rows]):
            own = self._slice[rows] == number
            found[own] = ask([candidate.policy[number] for candidate in candidates], rows[own])
        return found

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        ranges = np.array([self.single.wait_range(candidate.policy) for candidate in candidates])
        return ranges[:, 0].min(axis=1), ranges[:, 1].max(axis=1)

    def outcomes(self, candidate: Pick) -> pd.DataFrame:
        return self.outcomes_by_fold([candidate], np.zeros(len(self.cases), dtype=int))

    def outcomes_by_fold(self, candidates: Sequence[Pick], fold: np.ndarray) -> pd.DataFrame:
        """The outcomes when each group is served by the candidate of its ``fold``."""
        served: dict[Pick, np.ndarray] = {}
        for number, candidate in enumerate(candidates):
            for state in range(len(self.names)):
                rows = (fold[self.group] == number) & (self._slice == state)
                served[candidate.policy[state]] = served.get(candidate.policy[state], False) | rows
        parts = [self.single.outcomes(pick)[rows] for pick, rows in served.items()]
        position = np.concatenate([np.flatnonzero(rows) for rows in served.values()])
        return pd.concat(parts).iloc[np.argsort(position)]


def sliced_choice(options: Options, option: Option, single: Choice) -> SlicedChoice:
    """An option on the path of ``PerState`` candidates, beside the ``single`` policy it would replace."""
    states, path = options.source, options.path
    assert isinstance(states, PerState) and option.step is not None
    return SlicedChoice(
        column=states.column,
        policies={name: pick.policy for name, pick in zip(states.names, option.pick.policy, strict=False)},
        thin=states.thin_names(),
        cutoff_cost=states.costs,
        bound=option.bound,
        outcomes=states.outcomes(option.pick),
        held_out=states.outcomes_by_fold([own[option.step] for own in path.stand_ins], path.fold),
        single=single,
    )


def slices_of(pauses: pd.DataFrame, column: str) -> list[str]:
    checks.require_columns(pauses, "pauses", [column])
    if column in ("label", "duration", "reason", "certainty", "situation", "bot_start"):
        raise TurnlabError(f"An agent does not know a pause's {column} in advance, so cannot switch on it.")
    names = sorted(set(slice_names(pauses, column)))
    if len(names) > MOST_SLICES:
        raise TurnlabError(f"{column} has {len(names):,} values, past the limit of {MOST_SLICES} policies.")
    return names


def _checked_costs(costs: Mapping[str, float] | None, names: Sequence[str]) -> dict[str, float] | None:
    if not costs:
        return None
    given = {str(name): cost for name, cost in costs.items()}
    for name, cost in given.items():
        checks.require_choice(name, "slice in cutoff_cost", [*names, "default"])
        if not checks.is_number(cost) or cost <= 0:
            raise TurnlabError(
                f"cutoff_cost for {name!r} must be a positive number of seconds, not {cost!r}."
            )
    if "default" not in given and (missing := [name for name in names if name not in given]):
        raise TurnlabError(f"cutoff_cost has no cost for {', '.join(missing)}. Add them, or a 'default'.")
    return {name: float(given[name if name in given else "default"]) for name in names}
