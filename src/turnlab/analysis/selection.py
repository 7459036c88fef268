"""Choosing a policy with a guarantee: order candidates on some groups, test them on the rest."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis import candidates
from turnlab.analysis.choice import Choice, SlicedChoice, slice_names
from turnlab.endpointing.evidence import Evidence
from turnlab.endpointing.grid import Grid
from turnlab.endpointing.outcomes import fire_times, outcomes_of
from turnlab.endpointing.policy import EPSILON, Policy
from turnlab.stats import guarantee
from turnlab.stats.guarantee import Budget
from turnlab.stats.metrics import turn_numbers

#: A slice gets a policy of its own with this many holds, ends and groups among those that set the order.
THIN_HOLDS, THIN_ENDS, THIN_GROUPS = 15, 8, 5
MOST_SLICES = 100
_SLICED_SHARE = 1 / 3


def choose(evidence: Evidence, grid: Grid, budget: Budget, seed: int) -> Choice:
    fit, test = _split(evidence, budget, seed, 0.0)
    return _single(candidates.Smoother(fit, grid), fit, test, budget)


def _single(smoother: candidates.Smoother, fit: Evidence, test: Evidence, budget: Budget) -> Choice:
    path = candidates.single_path(smoother, budget)
    step, bound = _test([[policy] for policy in path], np.zeros(len(test.hold), dtype=int), fit, test, budget)
    return Choice(
        policy=path[step],
        metric=budget.metric,
        budget=budget.limit,
        confidence=budget.confidence,
        bound=bound,
        outcomes=outcomes_of(test, path[step]),
    )


def choose_by(
    evidence: Evidence, grid: Grid, budget: Budget, column: str, costs: Mapping[str, float] | None, seed: int
) -> SlicedChoice:
    names = slices_of(evidence.pauses, column)
    cost = _costs(costs, names)
    fit, test = _split(evidence, budget, seed, _SLICED_SHARE)
    smoother = candidates.Smoother(fit, grid)
    single = _single(smoother, fit, test, budget)

    fit_names, test_names = (slice_names(part.pauses, column) for part in (fit, test))
    own = {name: part for name in names if not _thin(part := fit.subset(fit_names == name))}
    surfaces = {name: smoother.surface(part).shrunk_to(smoother.common) for name, part in own.items()}
    surfaces = {name: surfaces.get(name, smoother.common) for name in names}
    # The price of a cutoff falls from safe to bold. With stated costs it stops at those costs.
    lowest = np.array(list(cost.values())) if cost else np.full(len(names), 0.1)
    prices = np.outer(np.geomspace(max(3000 / lowest.min(), 1), 1, 250), lowest)
    path = [[candidates.safest(grid, budget)] * len(names)]
    path += candidates.priced_paths(smoother, surfaces, prices, budget)
    path = [list(step) for step in dict.fromkeys(map(tuple, path))]
    slice_of = pd.Index(names).get_indexer(test_names)
    step, bound = _test(path, slice_of, fit, test, budget)

    policies = dict(zip(names, path[step], strict=True))
    outcomes = [
        outcomes_of(test.subset(test_names == name), policies[name]) for name in np.unique(test_names)
    ]
    return SlicedChoice(
        column=column,
        policies=policies,
        thin=tuple(name for name in names if name not in own),
        cutoff_cost=cost,
        bound=bound,
        outcomes=pd.concat(outcomes).sort_index(),
        single=single,
    )


def slices_of(pauses: pd.DataFrame, column: str) -> list[str]:
    checks.require_columns(pauses, "pauses", [column])
    if column in ("label", "duration", "reason", "certainty", "situation"):
        raise TurnlabError(f"An agent does not know a pause's {column} in advance, so cannot switch on it.")
    names = sorted(set(slice_names(pauses, column)))
    if len(names) > MOST_SLICES:
        raise TurnlabError(f"{column} has {len(names):,} values, past the limit of {MOST_SLICES} policies.")
    return names


def _costs(costs: Mapping[str, float] | None, names: Sequence[str]) -> dict[str, float] | None:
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


def _thin(part: Evidence) -> bool:
    return part.hold.sum() < THIN_HOLDS or part.end.sum() < THIN_ENDS or len(set(part.group)) < THIN_GROUPS


def _counted(evidence: Evidence, budget: Budget) -> np.ndarray:
    return {"hold": evidence.hold, "turn": evidence.hold | evidence.end, "end": evidence.end}[budget.per]


def _split(evidence: Evidence, budget: Budget, seed: int, share: float) -> tuple[Evidence, Evidence]:
    if budget.per == "turn":
        turn_numbers(evidence.pauses)  # A missing column is the first thing to say.
    groups = np.unique(evidence.group[_counted(evidence, budget)])
    ordered = np.isin(evidence.group, guarantee.split(groups, budget, seed, share=share))
    parts = evidence.subset(ordered), evidence.subset(~ordered)
    if not all(part.hold.any() and part.end.any() for part in parts):
        raise NotEnoughData(
            f"No setting can be vouched for yet: too few of these {len(groups):,} groups have both holds "
            f"and ends. It takes about {2 * len(groups):,} calls like these.",
            len(groups),
            2 * len(groups),
        )
    return parts


def _test(
    path: Sequence[Sequence[Policy]], slice_of: np.ndarray, fit: Evidence, test: Evidence, budget: Budget
) -> tuple[int, float]:
    """Certify a path whose every step has one policy for each slice."""
    counted = _counted(test, budget)
    test, slice_of = test.subset(counted), slice_of[counted]
    group = np.unique(test.group, return_inverse=True)[1]
    # A case is a pause, or a turn, which is cut off if any of its holds is.
    case = turn_numbers(test.pauses) if budget.per == "turn" else np.arange(len(group))
    case_group = group[np.unique(case, return_index=True)[1]]
    total = np.zeros((group.max() + 1, len(path)))
    for step, policies in enumerate(path):
        fire = np.zeros(len(group))
        for number, policy in enumerate(policies):
            np.copyto(fire, fire_times(test, policy), where=slice_of == number)
        if budget.on_latency:
            total[:, step] = np.bincount(group, fire - test.earliest)
        else:
            cut = np.bincount(case, test.hold & (test.duration > fire + EPSILON)) > 0
            total[:, step] = np.bincount(case_group, cut)
    limits = {}
    if budget.on_latency:
        limits["low"] = np.array([min(p.delay for p in step) for step in path]) - test.earliest.max()
        limits["high"] = np.array([max(p.timeout for p in step) for step in path]) - test.earliest.min()
    groups = len(total) + len(np.unique(fit.group[_counted(fit, budget)]))
    return guarantee.certify(total, np.bincount(case_group), budget, groups=groups, **limits)
