"""The menu: a few settings side by side, with one of them recommended. docs/choosing.md gives the rules."""

import functools
import json
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.findings import Finding, at_level
from turnlab._base.findings import menu as remarks
from turnlab.analysis import menu_text
from turnlab.analysis.candidates import Search, tabulate
from turnlab.analysis.menu_text import ESTIMATED, EXTRAPOLATED, GUARANTEED, TOO_FEW
from turnlab.analysis.model_verdict import gains_table
from turnlab.analysis.policies import families_of, search_policies, todays_policy
from turnlab.analysis.rows import OPTIONS, TIE, WORTH_A_LARGER_CHANGE, Goal, pick_rows, recommend
from turnlab.analysis.today import Today
from turnlab.core import bootstrap
from turnlab.core.candidates import Callers, Candidate, fixed_path, guaranteed
from turnlab.core.costs import CANCELLED_COST, CUTOFF_COST, WAIT_ONLY
from turnlab.core.guarantee import Budget
from turnlab.core.policies import ByState, Curve, Policy, default_of
from turnlab.core.pricing import CURVE, THRESHOLD
from turnlab.core.sweep import Sweep

#: With fewer callers, possible errors or waits than these, nothing is recommended.
FEWEST_CALLERS, FEWEST_CASES, FEWEST_WAITS = 10, 20, 10
#: The budgets that are tried when the asked one cannot be guaranteed.
_WIDER_BUDGETS = (0.02, 0.03, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3)
#: A longer step is worth a mention if it saves this many more seconds a turn.
_WORTH_A_STEP = 0.05
#: The columns of the table of candidates that every menu repeats, and those that only a menu of waits does.
_SHARED_COLUMNS = ["same_configuration", "cost", "expected_cost", "expected_rate"]
_WAIT_COLUMNS = ["reply_mean", "longest_wait", "cutoffs_heard", "turns_heard"]


def select(
    results: Mapping[str, Sweep],
    *,
    today: Policy | Curve | ByState | Today | float | None = None,
    cutoff_cost: float | Mapping[str, float] = CUTOFF_COST,
    cancelled_cost: float = CANCELLED_COST,
    max_wait: float | None = None,
    max_cutoff: float | None = None,
    max_latency: float | None = None,
    per: str = "hold",
    by: str | None = "auto",
    shapes: Sequence[str] = (CURVE, THRESHOLD),
    confidence: float = 0.95,
) -> "Selection":
    """Propose settings, and measure them with cross-validation over callers.

    Args:
        results: Sweeps of the same pauses, by detector. "silence" names the one without scores.
        today: The setting in use, or what ``baseline`` returns. Without it, the menu has only the rows
            ``balanced``, ``budget`` and ``guaranteed``.
        cutoff_cost: The seconds of waiting that a cutoff is worth if the caller hears it. With ``by`` it may
            be a mapping from that column's values, with "default" for the rest.
        cancelled_cost: The same for a cutoff whose reply is cancelled before it is heard. It applies only
            where the timing of today's replies is known.
        max_wait: The longest that any row may make a caller wait. Without it, ``budget`` and ``guaranteed``
            have no limit, and the other rows keep to 3 s, or to today's longest wait if that is more.
        max_cutoff: A budget, as a share of holds or turns, which the recommended row then keeps. Without
            one, ``budget`` and ``guaranteed`` are for 0.05.
        max_latency: A budget on the mean wait in seconds, in place of ``max_cutoff``.
        per: What ``max_cutoff`` is a share of: "hold" or "turn".
        by: A column that the agent knows in advance, such as "task". A row then has a policy for each value.
            "auto" is the ``prompt``, where that helps on held-out callers. None is one policy for all.
        shapes: What a policy with a detector may be: a "curve", a "threshold", or whichever does better on
            held-out callers. With neither, only plain timeouts are proposed.
        confidence: The level of the guarantee and of the intervals.

    Returns:
        The selection, with its table of ``candidates`` and its ``menu()``.

    Raises:
        TurnlabError: If the sweeps are of different pauses, or ``today`` needs scores that are not there.
    """
    goal = Goal.of(
        max_cutoff,
        confidence,
        cutoff_cost=cutoff_cost,
        cancelled_cost=cancelled_cost,
        max_wait=max_wait,
        max_latency=max_latency,
        per=per,
    )
    current = None if today is None else todays_policy(results, today)
    families = families_of(results, goal, current, by)
    return Selection(search_policies(families, goal, current, shapes), goal, current)


def menu(
    results: Mapping[str, Sweep], *, option: str = "auto", seed: int = 0, **choices: Any
) -> pd.DataFrame:
    """The settings worth shipping, each with what it does on these calls.

    This is ``select(results, **choices).menu(option, seed)``. ``select`` describes the choices, such as
    ``today`` and ``cutoff_cost``, and ``Selection.menu`` describes the result.

    >>> import turnlab as tl
    >>> table = menu({"silence": tl.sweep(tl.load("demo").pauses)}, today=0.8)
    >>> list(table.index)
    ['today', 'simplest', 'balanced', 'faster', 'safer', 'budget', 'guaranteed']
    """
    return select(results, **choices).menu(option, seed)


def chosen(table: pd.DataFrame) -> pd.Series:
    """The row of a menu to go on with: the one that was asked for or recommended, or else the first."""
    return table.iloc[int(table["chosen"].argmax())]


def findings_of(table: pd.DataFrame) -> list[Finding]:
    """What qualifies a menu's answer: its blockers, cautions and notes."""
    return [Finding(**record) for record in table.attrs["findings"]]


def _as_records(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """Findings as plain data, because pandas writes a table's ``attrs`` into Parquet files as JSON."""

    def plain(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else str(value)

    return json.loads(json.dumps([vars(each) for each in findings], default=plain))


class Selection:
    """The candidates of one sweep at one user's prices. ``select`` and a sweep's ``select`` return it.

    Attributes:
        candidates: A row for each setting that was considered, with its ``detector`` and ``policy``.
            ``cost`` is the seconds that a turn costs these callers, and the ``expected_`` columns are the
            cross-validated figures for new ones. A candidate is ``allowed`` if it keeps ``max_wait``, is at
            most 0.3 s slower than today, and is not both slower and heard to cut in more often.
            docs/choosing.md describes the columns.
    """

    def __init__(self, search: Search, goal: Goal, today: Today | None) -> None:
        self.search, self.goal, self.today = search, goal, today
        callers, is_fixed = search.callers, bool(today and today.fixed)
        #: Whether today's setting stands alone, because it is fixed or the calls give nothing to choose by.
        self._today_only = search.today is not None and (
            is_fixed or not (callers.cases.any() and callers.timed.any())
        )
        self._step_wait = search.step_wait(goal)
        self.candidates = tabulate(search, goal, today_only=self._today_only)

    def __repr__(self) -> str:
        return f"<Selection among {len(self.candidates):,} candidates>"

    def gains(self, seed: int = 0) -> pd.DataFrame:
        """What each detector, the curve and the agent's question save on held-out callers."""
        return gains_table(() if self._today_only else self.search.gains, self.goal.budget.confidence, seed)

    def guaranteed(self, budget: Budget | None = None) -> tuple[Hashable, float]:
        """The label of the best candidate that keeps the budget with its confidence, and its upper bound.

        Raises:
            NotEnoughData: If these calls can guarantee none.
        """
        search, limit = self.search, self.goal.budget_wait
        if _callers_needed(search.callers) is None:
            raise NotEnoughData(
                "A guarantee takes calls with both errors and waits to count.", len(search.callers)
            )
        within = [each for each in search.rivals.candidates if search.longest_wait(each) <= limit + TIE]
        rivals = search.rivals
        if len(within) < len(rivals.candidates):
            rivals = fixed_path(within, search.measure, search.callers)
        path = search.paths(limit, WAIT_ONLY)[0]
        best, bound = guaranteed(path, rivals, search.callers, budget or self.goal.budget, search.wait_range)
        return self._labels[best], bound

    def widest_promise(self) -> tuple[Budget, Hashable] | None:
        """The tightest round budget above the asked one that these calls can guarantee, and its candidate."""
        budget = self.goal.budget
        for limit in _WIDER_BUDGETS:
            if limit > budget.limit and not budget.on_latency:
                try:
                    return replace(budget, limit=limit), self.guaranteed(replace(budget, limit=limit))[0]
                except NotEnoughData:
                    continue
        return None

    def menu(self, option: str = "auto", seed: int = 0, *, balanced: Hashable | None = None) -> pd.DataFrame:
        """A row for each option, picked from the ``candidates``.

        Args:
            option: The row to recommend. By default the menu decides.
            seed: The seed of the intervals' resampling. The settings do not depend on it.
            balanced: The label of a candidate that a rule of your own picked, to be the row ``balanced``.

        Returns:
            A table by ``option``, whose ``policy`` is what ``evaluate`` or a replay takes. No row is
            ``recommended`` where the calls are too few or cannot be trusted. docs/choosing.md describes the
            columns. ``attrs`` has the ``sentence`` that says what to do and the ``findings`` that qualify it,
            the latter's texts as ``cautions`` and ``notes``, the chosen ``option``, and the ``gains``.

        Raises:
            NotEnoughData: If ``option`` is "guaranteed", and nothing can be guaranteed.
            TurnlabError: If the menu has no such option, or there is no such candidate.
        """
        checks.require_count(seed, "seed", least=0)
        checks.require_choice(option, "option", ("auto", *OPTIONS))
        if balanced is not None and balanced not in self.candidates.index:
            raise TurnlabError(f"balanced must be a label in the index of candidates, not {balanced!r:.80}.")
        labels: dict[str, Hashable] = {"today": 0}
        bound, refusal = math.nan, None
        if not self._today_only:
            labels = pick_rows(self.candidates, self.goal) | (
                {} if balanced is None else {"balanced": balanced}
            )
            try:
                labels["guaranteed"], bound = self.guaranteed()
            except NotEnoughData as error:
                if option == "guaranteed":
                    raise
                refusal = error
        if option != "auto" and option not in labels:
            raise TurnlabError(f"This menu has no option {option!r}. Its options are: {', '.join(labels)}.")
        rows = self.candidates.loc[list(labels.values())].set_axis(pd.Index(labels, name="option"))

        callers, today = self.search.callers, self.today
        needed = _callers_needed(callers)
        is_enough = needed is not None and needed <= len(callers)
        is_trusted = is_enough and not (today and today.blockers)
        if option == "auto":
            option = recommend(rows, self.goal) if is_trusted and not self._today_only else rows.index[0]
        evidence = TOO_FEW if not is_enough else ESTIMATED if callers.bot is None else EXTRAPOLATED
        table = self._described(rows, seed).assign(
            candidate=list(labels.values()),
            bound=np.where(rows.index == "guaranteed", bound, np.nan),
            evidence=np.where(rows.index == "guaranteed", GUARANTEED, evidence),
            recommended=(rows.index == option) & is_trusted,
            chosen=rows.index == option,
            fixed=bool(today and today.fixed),
            callers=len(callers),
            budget_metric=self.goal.budget.metric,
            budget=self.goal.budget.limit,
            budget_given=self.goal.budget_given,
            keeps_budget=self.goal.is_kept_by(rows),
            confidence=self.goal.budget.confidence,
            observed_until=np.nan if callers.bot is None else callers.bot.observed_until,
        )
        findings = tuple(self._findings(table, rows, refusal, seed))
        advice = menu_text.advice(table, today) if is_enough else menu_text.too_few(table, callers, needed)
        paragraphs = menu_text.today_in_words(table, today), advice
        table.attrs = {
            "option": option,
            "paragraphs": paragraphs,
            "sentence": " ".join(paragraphs),
            "findings": _as_records(findings),
            "cautions": tuple(map(str, at_level(findings, "caution"))),
            "notes": tuple(map(str, at_level(findings, "note"))),
            "gains": self.gains(seed).to_dict("records"),
        }
        return table

    @functools.cached_property
    def _labels(self) -> dict[Candidate, Hashable]:
        table = self.candidates
        return dict(zip(map(Candidate, table["detector"], table["policy"]), table.index, strict=True))

    def _described(self, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
        describe = functools.cache(lambda each: self.search.describe(each, self.goal.budget.confidence, seed))
        described = pd.DataFrame(map(describe, map(Candidate, rows["detector"], rows["policy"])), rows.index)
        repeated = _SHARED_COLUMNS if menu_text.is_barge_in(described) else _WAIT_COLUMNS + _SHARED_COLUMNS
        return pd.concat([rows[["detector", "policy"]], described, rows[repeated]], axis=1)

    def _findings(
        self, table: pd.DataFrame, rows: pd.DataFrame, refusal: NotEnoughData | None, seed: int
    ) -> Iterator[Finding]:
        """What qualifies the answer, the most important first."""
        yield from menu_text.of_today(table, self.today)
        row = chosen(table)
        if row["fixed"]:
            yield remarks.only_this_setting()
        if not self._today_only:
            if row["recommended"] and row.name != "today":
                yield from self._on_the_change(table, rows, seed)
            if row["recommended"]:
                yield from self._on_what_was_passed_over(rows, str(row.name))
            yield from self._on_the_limits(table, rows)
        if row["evidence"] == TOO_FEW:
            return
        if self.search.callers.bot is not None:
            yield from _on_hidden_holds(row, self.goal)
        if not self._today_only:
            yield from self._on_the_budget(rows, refusal)

    def _on_the_change(self, table: pd.DataFrame, rows: pd.DataFrame, seed: int) -> Iterator[Finding]:
        row = rows.loc[str(chosen(table).name)]
        if "today" in rows.index:
            today = rows.loc["today"]
            if getattr(default_of(today["policy"]), "has_own_model", False) and not row["same_configuration"]:
                yield remarks.replaces_own_model(str(row.name))
            if row["expected_cost"] < today["cost"] and self._least_saving(today, row, seed) <= 0:
                yield remarks.gain_uncertain()
        if row["expected_turn_rate"] - row["turn_rate"] >= 0.01:
            errors = self.goal.budget.errors
            yield remarks.chosen_on_these_calls(errors, row["expected_turn_rate"], row["turn_rate"])

    def _least_saving(self, today: pd.Series, row: pd.Series, seed: int) -> float:
        """The low end of an interval for the cost that ``row`` is expected to save."""
        callers = self.search.callers
        pair = [Candidate(each["detector"], each["policy"]) for each in (today, row)]
        counts = self.search.measure(pair, callers.everyone)
        saved = (counts.reply + counts.penalty) @ [1, -1]
        low, _ = bootstrap.group_mean_interval(saved, callers.timed, self.goal.budget.confidence, seed)
        return low + today["cost"] - row["expected_cost"] - saved.sum() / callers.timed.sum()

    def _on_what_was_passed_over(self, rows: pd.DataFrame, option: str) -> Iterator[Finding]:
        if self.goal.budget_given or option not in ("today", "simplest", "balanced"):
            return
        cost = rows["expected_cost"]
        if "simplest" in cost and (saving := cost["simplest"] - cost["balanced"]) >= 0.005:
            yield remarks.size_of_change(saving, WORTH_A_LARGER_CHANGE)
        within = self.candidates[self.candidates["longest_wait"] <= self._step_wait + TIE]
        best = within.loc[within["expected_cost"].idxmin()]
        is_past_the_step = (
            "today" in cost and best["reply_mean"] > rows.loc["today", "reply_mean"] + self.goal.longest_step
        )
        if is_past_the_step and best["expected_cost"] < cost["balanced"] - _WORTH_A_STEP:
            yield remarks.longer_step(best["latency_mean"], self.goal.longest_step)

    def _on_the_limits(self, table: pd.DataFrame, rows: pd.DataFrame) -> Iterator[Finding]:
        goal = self.goal
        if menu_text.is_barge_in(table):
            yield remarks.assumed_false_cost(self.search.costs.cutoff)
        elif self.search.costs.speaking is None:
            yield remarks.assumed_cutoff_cost(goal.cutoff_cost)
        else:
            yield remarks.assumed_costs(goal.cutoff_cost, goal.cancelled_cost)
        yield from self.search.findings
        if "today" in rows.index and rows.loc["today", "longest_wait"] > self._step_wait + TIE:
            yield remarks.today_past_max_wait(rows.loc["today", "longest_wait"], self._step_wait)

    def _on_the_budget(self, rows: pd.DataFrame, refusal: NotEnoughData | None) -> Iterator[Finding]:
        goal, budget = self.goal, self.goal.budget
        if not goal.is_kept_by(rows)["budget"]:
            yield remarks.budget_out_of_reach(str(budget))
        if refusal is None:
            return
        promise = self.widest_promise() if self.search.callers.bot is None else None
        if promise is None:
            yield remarks.no_guaranteed_row(str(refusal), refusal.needed)
        else:
            wait = self.candidates["latency_mean"].loc[promise[1]]
            yield remarks.no_guaranteed_row(
                str(refusal), refusal.needed, str(promise[0]), promise[0].limit, wait
            )


def _on_hidden_holds(row: pd.Series, goal: Goal) -> Iterator[Finding]:
    if row.get("hidden_count", 0) > 0:
        unit = "turn" if goal.per_turn else "hold"
        counts = row["cutoffs"], row[f"{unit}s"], row["hidden_count"], row["hidden_n"], row["cutoff_rate"]
        yield remarks.hidden_holds_added(row["observed_until"], str(row.name), unit, *counts)
    if not math.isnan(row["change_high"]) and row.name != "today":
        yield remarks.change_bounded(row["change_high"], goal.budget.confidence)


def _callers_needed(callers: Callers) -> int | None:
    """How many callers like these a recommendation takes. None if they have nothing to measure."""
    cases, waits = callers.cases.sum(), callers.timed.sum()
    if not cases or not waits:
        return None
    return max(
        FEWEST_CALLERS, math.ceil(len(callers) * max(FEWEST_CASES / cases, FEWEST_WAITS / waits) - 1e-9)
    )
