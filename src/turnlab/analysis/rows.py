"""Which setting each row of the menu gets. docs/choosing.md gives the rules and their reasons."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis.candidates import Candidate, MenuCandidates, PauseCandidates
from turnlab.core import bootstrap, selection
from turnlab.core.guarantee import Budget
from turnlab.core.policies import LONGEST_WAIT
from turnlab.core.selection import Path, Totals

#: Seconds: the assumed cost of an error, the usual limit on any one wait, and the most that a step adds.
CUTOFF_COST, MAX_WAIT, LONGEST_STEP = 3.0, 3.0, 0.3
#: The budgets that are tried when the asked one cannot be guaranteed.
_WIDER_BUDGETS = (0.02, 0.03, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3)
_TIE = 1e-7


@dataclass(frozen=True)
class Goal:
    """What the user asks of a setting. Unless ``budget_given``, the budget only names two further rows."""

    budget: Budget
    budget_given: bool = False
    cutoff_cost: float | Mapping[str, float] = CUTOFF_COST
    max_wait: float | None = None
    longest_step: float = LONGEST_STEP

    @staticmethod
    def of(
        max_cutoff: float | None = None,
        max_latency: float | None = None,
        per: str = "hold",
        confidence: float = 0.95,
        cutoff_cost: float | Mapping[str, float] = CUTOFF_COST,
        max_wait: float | None = None,
    ) -> "Goal":
        """The goal that the arguments of ``menu`` describe, checked."""
        budget = Budget.of(max_cutoff, max_latency, per, confidence)
        cost = CUTOFF_COST if cutoff_cost in (None, {}) else cutoff_cost
        for seconds in cost.values() if isinstance(cost, Mapping) else [cost]:
            require_seconds(seconds, "cutoff_cost")
        if max_wait is not None:
            require_seconds(max_wait, "max_wait")
        return Goal(budget, max_cutoff is not None or max_latency is not None, cost, max_wait)

    @property
    def per(self) -> str:
        """What errors are counted among."""
        return "hold" if self.budget.on_latency else self.budget.per


def require_seconds(value: float, name: str) -> None:
    if not checks.is_number(value) or not 0 < value <= LONGEST_WAIT:
        raise TurnlabError(f"{name} must be seconds, above 0 and up to {LONGEST_WAIT:g}, not {value!r}.")


@dataclass(frozen=True, eq=False)
class Row:
    """A measured setting. Rows are chosen by the ``expected`` figures, and compared by the measured ones."""

    candidate: Candidate
    #: Each group's errors and summed waits.
    errors: np.ndarray = field(repr=False)
    waits: np.ndarray = field(repr=False)
    rate: float
    wait: float
    longest_wait: float
    #: The rate on new callers, once the luck of having been chosen on these is charged for.
    expected_rate: float
    #: The seconds that an error rate of 1 adds to the cost.
    price: float
    #: What a guaranteed row passed its test with.
    bound: float = math.nan

    @property
    def cost(self) -> float:
        return self.wait + self.price * self.rate

    @property
    def expected_cost(self) -> float:
        return self.wait + self.price * self.expected_rate

    def beats(self, other: "Row") -> bool:
        """Whether it is better on one axis, and no worse on the other."""
        no_worse = self.rate <= other.rate + _TIE and self.wait <= other.wait + _TIE
        return no_worse and (self.rate < other.rate - _TIE or self.wait < other.wait - _TIE)


class Selector:
    """The one selection procedure: for policies, a runtime's settings, barge-in and settings by state."""

    def __init__(self, source: MenuCandidates, goal: Goal, today: Candidate | None = None) -> None:
        self.source, self.goal = source, goal
        self._paths: dict[float, list[Path]] = {}
        self._rows: dict[Candidate, Row] = {}
        self.today = None if today is None else self._measured([today], chosen=False)[0]
        #: The longest single wait of any row, and that of faster, balanced and safer.
        self._limit = math.inf if goal.max_wait is None else goal.max_wait
        self.max_wait = goal.max_wait or max(MAX_WAIT, self.today.longest_wait if self.today else 0.0)

    def rows(self) -> dict[str, Row]:
        """Every row but today's and the guaranteed one. A row that nothing can fill is left out."""
        rows = self._small_steps()
        # A setting that is past the others' limit must not make them look like mistakes.
        pool = [
            row
            for row in self._pool(self._limit)
            if self._is_within(row, self.max_wait) or not any(row.beats(other) for other in rows.values())
        ]
        if not pool:
            raise TurnlabError(
                f"Every setting that was tried can wait longer than max_wait, {self._limit:g} s."
            )
        rows["budget"] = self._within_budget(pool)
        rivals = [*self._rivals(self._limit), *rows.values()]
        rows = {name: _or_better(row, rivals) for name, row in rows.items()}
        if "balanced" in rows and rows["balanced"] is not self.today:
            steps = [row for row in rows.values() if self._is_small_step(row)]
            rows["balanced"] = min([rows["balanced"], *steps], key=lambda row: row.cost)
        return rows

    def _small_steps(self) -> dict[str, Row]:
        pool, today = self._pool(self.max_wait), self.today
        steps = [row for row in pool if self._is_small_step(row)] or pool
        rows = {"balanced": min(steps, key=lambda row: row.expected_cost, default=None)}
        if today is not None:
            no_worse = [row for row in pool if row.expected_rate <= today.rate + _TIE]
            no_slower = [row for row in pool if row.wait <= today.wait + _TIE]
            rows = {"faster": _quickest(no_worse), **rows, "safer": _safest(no_slower)}
        return {name: row for name, row in rows.items() if row is not None}

    def _within_budget(self, pool: list[Row]) -> Row:
        """The quickest row within a budget on errors, or the reverse. Failing that, the nearest."""
        best, nearest = (_safest, _quickest) if self.goal.budget.on_latency else (_quickest, _safest)
        found = best([row for row in pool if self.keeps_budget(row)]) or nearest(pool)
        assert found is not None
        return found

    def keeps_budget(self, row: Row) -> bool:
        budget = self.goal.budget
        return (row.wait if budget.on_latency else row.expected_rate) <= budget.limit + _TIE

    def guaranteed(self, budget: Budget | None = None) -> Row:
        """The best row that keeps the budget with its confidence, or else ``NotEnoughData``."""
        budget, source = budget or self.goal.budget, self.source
        voting = None  # The callers whose errors count, if not all do.
        if source.unclear_callers:
            raise NotEnoughData(source.unclear_callers, len(source.cases))
        if isinstance(source, PauseCandidates) and source.bot is not None and not budget.on_latency:
            voting = source.heard_out()
            if voting.sum() < budget.fewest_groups:
                raise source.bot.refusal(budget, int(voting.sum()))
        path = self._paths_within(self._limit)[0]
        step, bound = selection.guaranteed(path, budget, voting)
        row = self._rows[path.candidates[step]]
        rivals = self._rivals(self._limit)
        if voting is not None:
            rivals = [each for each in rivals if each.errors[voting].sum() <= row.errors[voting].sum()]
        return replace(_or_better(row, rivals), bound=bound)

    def widest_promise(self) -> tuple[Budget, Row] | None:
        """The tightest round budget above the asked one that these calls can guarantee, if any."""
        budget = self.goal.budget
        for limit in _WIDER_BUDGETS:
            if limit > budget.limit and not budget.on_latency:
                try:
                    return replace(budget, limit=limit), self.guaranteed(replace(budget, limit=limit))
                except NotEnoughData:
                    continue
        return None

    def cheapest(self) -> Row:
        """What ``balanced`` would be if its step could be of any length."""
        return min(self._pool(self.max_wait), key=lambda row: row.expected_cost)

    def gain_interval(self, row: Row, seed: int) -> tuple[float, float]:
        """An interval for the cost that ``row`` is expected to save over today's, from resampled callers."""
        today, source = self.today, self.source
        assert today is not None
        charge = source.timed.sum() / source.all_cases
        saved = today.waits - row.waits + charge * (today.price * today.errors - row.price * row.errors)
        low, high = bootstrap.group_mean_interval(saved, source.timed, self.goal.budget.confidence, seed)
        shift = today.cost - row.expected_cost - saved.sum() / source.timed.sum()
        return low + shift, high + shift

    def _is_small_step(self, row: Row) -> bool:
        is_near = self.today is None or row.wait <= self.today.wait + self.goal.longest_step + _TIE
        return is_near and self._is_within(row, self.max_wait)

    @staticmethod
    def _is_within(row: Row, max_wait: float) -> bool:
        return row.longest_wait <= max_wait + _TIE

    def _rivals(self, max_wait: float) -> list[Row]:
        """Today's setting and the plain timeouts."""
        rows = self._plain if self.today is None else [self.today, *self._plain]
        return [row for row in rows if self._is_within(row, max_wait)]

    def _pool(self, max_wait: float) -> list[Row]:
        """What a row may be: today's setting, or a plain timeout or step of a path that no rival beats."""
        limits = sorted({self.max_wait, max_wait})
        paths = [path for limit in limits for path in self._paths_within(limit)]
        steps = [self._rows[candidate] for path in paths for candidate in path.candidates]
        rivals = self._rivals(max_wait)
        return [
            row
            for row in [*rivals, *filter(self._gains_on_seen_pauses, steps)]
            if row is self.today or not any(rival.beats(row) for rival in rivals)
        ]

    def _gains_on_seen_pauses(self, row: Row) -> bool:
        """To beat today's setting, a row may not rest on holds that a bot hid."""
        today = self.today
        return today is None or not row.beats(today) or row.errors.sum() <= today.errors.sum()

    @functools.cached_property
    def _plain(self) -> list[Row]:
        return self._measured(self.source.plain_timeouts(), chosen=True)

    def _paths_within(self, max_wait: float) -> list[Path]:
        if max_wait not in self._paths:
            self._paths[max_wait] = self.source.paths(max_wait)
            # Plain timeouts are in order whatever the data, so there is no lucky order to charge them for.
            plain = {row.candidate for row in self._plain}
            for path in self._paths[max_wait]:
                charged = np.maximum.accumulate(path.errors.sum(axis=0))
                for row in self._rows_from(path.candidates, path.seen, charged + 1, 1):
                    if row.candidate not in plain:
                        self._rows.setdefault(row.candidate, row)
        return self._paths[max_wait]

    def _measured(self, candidates: Sequence[Candidate], *, chosen: bool) -> list[Row]:
        """Being the last setting before a further error is worth one error, as in conformal risk control."""
        totals = self.source.totals(candidates, np.ones(len(self.source.cases), dtype=bool))
        extra = 1 if chosen else 0
        rows = self._rows_from(candidates, totals, totals.errors.sum(axis=0) + extra, extra)
        return [self._rows.setdefault(row.candidate, row) for row in rows]

    def _rows_from(
        self, candidates: Sequence[Candidate], totals: Totals, charged: np.ndarray, extra: int
    ) -> list[Row]:
        """``charged`` errors are expected among ``extra`` more cases than there are."""
        source, seen = self.source, totals.errors.sum(axis=0)
        rate, ends = source.rates(candidates, seen), source.timed.sum()
        expected = bootstrap.divide(rate * source.all_cases + charged - seen, source.all_cases + extra)
        wait = bootstrap.divide(totals.waits.sum(axis=0), ends)
        cases_per_end = bootstrap.divide(source.all_cases, ends)
        price = source.error_costs(candidates, self.goal.cutoff_cost) * cases_per_end
        return [
            Row(
                candidate=candidate,
                errors=totals.errors[:, number],
                waits=totals.waits[:, number],
                rate=float(rate[number]),
                wait=float(wait[number]),
                longest_wait=source.longest_wait(candidate),
                expected_rate=float(expected[number]),
                price=float(price[number]),
            )
            for number, candidate in enumerate(candidates)
        ]


def _quickest(rows: Iterable[Row]) -> Row | None:
    return min(rows, key=lambda row: (round(row.wait, 7), row.expected_rate), default=None)


def _safest(rows: Iterable[Row]) -> Row | None:
    return min(rows, key=lambda row: (round(row.expected_rate, 7), row.wait), default=None)


def _or_better(row: Row, rivals: Iterable[Row]) -> Row:
    """``row``, unless some of the ``rivals`` beat it. Then the one of them with the fewest errors."""
    better = [rival for rival in rivals if rival.beats(row)]
    return min(better, key=lambda rival: (round(rival.rate, 7), rival.wait), default=row)
