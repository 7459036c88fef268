"""The table of candidates, from which every row of a menu is picked."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.analysis.rows import SAME_WAIT, TIE, Goal
from turnlab.core.bootstrap import divide
from turnlab.core.candidates import Callers, Candidate, Counts, Measure, Path, WaitRange, fixed_path
from turnlab.core.costs import WAIT_ONLY, Costs
from turnlab.core.counts import Rates
from turnlab.core.gains import Gain
from turnlab.core.policies import ByState, Curve, policies_in

#: A runtime's options that say which rule runs, as opposed to the numbers of that rule.
_RULE_OPTIONS = ("turn_detection", "strategy", "type", "mode", "vad")


@dataclass(frozen=True, kw_only=True, eq=False)
class Search:
    """What a sweep hands to the menu: how to propose its settings, and how to measure and describe them."""

    callers: Callers
    costs: Costs
    measure: Measure
    rates: Callable[[Sequence[Candidate], Counts], Rates]
    #: The cross-validated paths whose waits are at most some seconds. A guarantee tests the first.
    paths: Callable[[float, Costs], list[Path]]
    #: A candidate's columns of the menu, given the confidence and the seed of their intervals.
    describe: Callable[[Candidate, float, int], dict[str, Any]]
    #: Today's setting, if it is known, and the candidates that need no tuning.
    today: Candidate | None
    plain: Sequence[Candidate] = ()
    longest_wait: Callable[[Candidate], float] = lambda _: 0.0
    wait_range: WaitRange | None = None
    #: Whether a candidate may be ``simplest``. By default those that change only today's numbers may.
    is_small_change: Callable[[Candidate], bool] | None = None
    gains: Sequence[Gain] = ()
    findings: Sequence[Finding] = ()

    @functools.cached_property
    def rivals(self) -> Path:
        """Today's setting and the plain candidates, measured."""
        candidates = list(dict.fromkeys([*([self.today] if self.today else []), *self.plain]))
        return fixed_path(candidates, self.measure, self.callers)

    def step_wait(self, goal: Goal) -> float:
        """The longest single wait of a small step from today's setting."""
        return goal.step_wait(self.longest_wait(self.today) if self.today else 0.0)


def tabulate(search: Search, goal: Goal, *, today_only: bool = False) -> pd.DataFrame:
    """A row for each candidate, today's first. ``Selection.candidates`` describes the columns."""
    step_wait = search.step_wait(goal)
    tables = [_rows(search, goal, search.rivals, in_order=False)]
    if today_only:
        tables = [tables[0][:1]]
    else:
        wanted = [(step_wait, WAIT_ONLY), (goal.budget_wait, WAIT_ONLY)]
        if search.costs.speaking is not None:  # Then the cheapest settings lie on another path.
            wanted.append((step_wait, search.costs))
        paths = [path for limit, costs in dict.fromkeys(wanted) for path in search.paths(limit, costs)]
        tables += [_rows(search, goal, path, in_order=True) for path in paths]
    table = pd.concat([each for each in tables if len(each)]).drop_duplicates(
        ["detector", "policy"], ignore_index=True
    )

    within = table["longest_wait"] <= step_wait + TIE
    if not within.any() and not today_only:
        raise TurnlabError(f"Every setting that was tried can wait longer than max_wait, {step_wait:g} s.")
    near = within
    if search.today is not None:
        today = table.iloc[0]
        later = table["reply_mean"] - today["reply_mean"] - SAME_WAIT
        # Fewer cancelled replies do not make up for being worse in both things that callers hear.
        sounds_worse = (later > 0) & (table["turns_heard"] > today["turns_heard"])
        near = within & (later <= goal.longest_step) & ~sounds_worse
    return table.assign(allowed=near if near.any() else within | today_only)


def _rows(search: Search, goal: Goal, path: Path, *, in_order: bool) -> pd.DataFrame:
    """The rows of one path. If its steps are ``in_order``, none is expected to be safer than the one before.

    A candidate that is picked for its results on these calls gets one pseudo-error, as in conformal risk
    control. Today's setting was not picked here, so it gets none.
    """
    callers, candidates = search.callers, path.candidates
    total = Counts(*(each.sum(axis=0) for each in path.seen))
    rates, ends = search.rates(candidates, path.seen), max(callers.timed.sum(), 1)
    is_today = np.array([each == search.today for each in candidates], dtype=bool)
    pseudo_errors = np.where(is_today, 0, 1)
    cases = callers.cases.sum() + callers.hidden_cases

    def expected(rate: np.ndarray, seen: np.ndarray, among: float, *, per_turn: bool) -> np.ndarray:
        held_out = path.held_out(per_turn=per_turn).sum(axis=0)
        if in_order:
            held_out = np.maximum.accumulate(held_out)
        return divide(np.nan_to_num(rate) * among + held_out - seen + pseudo_errors, among + pseudo_errors)

    hold_rate = expected(rates.errors, total.errors, cases, per_turn=False)
    turn_rate = expected(rates.turns, total.turns, callers.turns.sum(), per_turn=True)
    cost = (total.reply + total.penalty + rates.hidden_penalty) / ends
    price = (total.penalty + search.costs.cutoff) / (total.errors + 1)
    is_small_change = search.is_small_change or functools.partial(same_configuration, search.today)
    alike = [search.today is not None and is_small_change(each) for each in candidates]
    return pd.DataFrame(
        {
            "detector": [each.detector for each in candidates],
            "policy": [each.policy for each in candidates],
            "is_today": is_today,
            "same_configuration": np.array(alike, dtype=bool),
            "latency_mean": total.wait / ends,
            "reply_mean": total.reply / ends,
            "longest_wait": [search.longest_wait(each) for each in candidates],
            "holds_cut": total.errors.astype(int),
            "cutoffs_heard": np.nan if search.costs.speaking is None else total.heard,
            "holds": callers.cases.sum(),
            "turns_cut": total.turns.astype(int),
            "turns_heard": np.nan if search.costs.speaking is None else total.turns_heard,
            "turns": callers.turns.sum(),
            "turn_rate": rates.turns,
            "cost": cost,
            "expected_rate": turn_rate if goal.per_turn else hold_rate,
            "expected_turn_rate": turn_rate,
            "expected_cost": cost + price * np.nan_to_num(hold_rate - rates.errors) * cases / ends,
        }
    )


def same_configuration(today: Candidate | None, other: Candidate) -> bool:
    """Whether ``other`` has today's detector, rule and states, so that only its numbers differ.

    >>> from turnlab import Policy
    >>> today = Candidate("model", Policy(0.5, 0.3, 3))
    >>> same_configuration(today, Candidate("model", Policy(0.8, 0.6, 2)))
    True
    >>> same_configuration(today, Candidate("silence", Policy(None, 1, 1)))
    False
    """
    return (
        today is not None and today.detector == other.detector and _form(today.policy) == _form(other.policy)
    )


def _form(policy: Any) -> Any:
    """A policy or setting without its numbers."""
    if isinstance(policy, ByState):
        return policy.column, frozenset(map(_form, policies_in(policy)))
    if isinstance(policy, Curve):
        return Curve
    options = {field.name: getattr(policy, field.name) for field in dataclasses.fields(policy)}
    return tuple(value if name in _RULE_OPTIONS else value is None for name, value in options.items())
