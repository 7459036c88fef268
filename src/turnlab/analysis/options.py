"""The options of the menu: where each stops on the path, and what to expect of it on new callers."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from turnlab._base.errors import NotEnoughData
from turnlab.analysis.candidates import PauseCandidates, Pick
from turnlab.stats import bootstrap, guarantee, selection
from turnlab.stats.guarantee import Budget
from turnlab.stats.metrics import turn_numbers
from turnlab.stats.selection import Candidates
from turnlab.stats.summary import summarize

GUARANTEED, ESTIMATED, EXTRAPOLATED = "guaranteed", "estimated", "extrapolated"
#: The budgets that are tried when the asked one cannot be guaranteed.
_WIDER_BUDGETS = (0.02, 0.03, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3)


@dataclass(frozen=True, eq=False)
class Option:
    """One candidate with its per-group totals. ``step`` is None for today's setting."""

    pick: Pick
    step: int | None
    #: The errors on these calls, and each group's errors once luck is charged for.
    count: int
    errors: np.ndarray
    waits: np.ndarray
    #: The error rate to expect on new callers, and the mean wait.
    rate: float
    wait: float
    evidence: str
    #: What a guaranteed option passed its test with.
    bound: float = math.nan


class Interval(NamedTuple):
    low: float
    high: float


class Options:
    """The one path of some candidates, and the options on it under one budget."""

    def __init__(self, source: Candidates, budget: Budget) -> None:
        self.source, self.budget = source, budget
        self.path = selection.cross_fit(source)
        self.bot = source.bot if isinstance(source, PauseCandidates) else None
        self._cases = int(source.cases.sum())

    def measure(self, pick: Pick) -> Option:
        """A candidate that was not chosen on these calls, such as today's."""
        errors, waits = (
            part[:, 0] for part in self.source.totals([pick], np.ones(len(self.source.cases), bool))
        )
        rate = self._rates([pick], errors.sum(keepdims=True), 0)[0]
        wait = waits.sum() / self.source.timed.sum()
        return Option(pick, None, int(errors.sum()), errors, waits, float(rate), float(wait), self._evidence)

    def within_budget(self) -> Option:
        """The quickest option whose expected error rate is within the budget, or the reverse."""
        if self.budget.on_latency:
            step = selection.within_wait(self.path, self.budget.limit)
            return self._at(len(self._expected) - 1 if step is None else step, picked_by_count=False)
        step = selection.last_within(self._expected, self.budget.limit)
        if step is not None:
            return self._at(step)
        if self.bot is not None or self.path.errors[:, 0].any():
            return self._at(0, picked_by_count=False)
        # With this few cases even none of them is too many, so the smoothed tail has to say where to stop.
        clean = selection.last_within(self.path.errors.sum(axis=0), 0) or 0
        step = min(clean, selection.last_within(self.path.order.rate, self.budget.limit) or 0)
        return replace(self._at(step), rate=float(self.path.order.rate[step]), evidence=EXTRAPOLATED)

    def guaranteed(self, budget: Budget | None = None) -> Option:
        """The best option that keeps the budget with its confidence, or else ``NotEnoughData``."""
        budget, heard_out = budget or self.budget, None
        if isinstance(self.source, PauseCandidates):
            guarantee.require_known_callers(self.source.pauses)
        if self.bot is not None and not budget.on_latency:
            assert isinstance(self.source, PauseCandidates)
            heard_out = self.source.heard_out()
            if heard_out.sum() < budget.fewest_groups:
                raise self.bot.refusal(budget, int(heard_out.sum()))
        step, bound = selection.guaranteed(self.path, budget, heard_out)
        option = replace(
            self._at(step, picked_by_count=not budget.on_latency), evidence=GUARANTEED, bound=bound
        )
        return option if budget.on_latency else replace(option, rate=min(option.rate, bound))

    def widest_promise(self) -> tuple[Budget, Option] | None:
        """The tightest round budget above the asked one that these calls can guarantee, if any."""
        for limit in _WIDER_BUDGETS:
            if limit > self.budget.limit and not self.budget.on_latency:
                wider = replace(self.budget, limit=limit)
                try:
                    return wider, self.guaranteed(wider)
                except NotEnoughData:
                    continue
        return None

    def faster(self, today: Option) -> Option:
        """The quickest option with no more errors than ``today``, or else that itself.

        It must hold on the pauses that were seen, so it never rests on holds that a bot hid.
        """
        seen = (self.path.errors.sum(axis=0) + 1) / (self._cases + 1)
        excess = np.maximum(seen - today.count / self._cases, self._expected - today.rate)
        step = selection.last_within(excess, 0.0)
        if step is None or self.path.wait[step] >= today.wait - 1e-9:
            return today
        return self._at(step)

    def safer(self, today: Option) -> Option:
        """The option with the fewest errors and no longer a mean wait than ``today``, or else that itself."""
        step = selection.within_wait(self.path, today.wait)
        if step is None:
            return today
        option = self._at(step, picked_by_count=False)
        if option.rate >= today.rate - 1e-9:
            return today
        # Having had to beat today's count is worth about half an error.
        expected = self._rates([option.pick], option.errors.sum(keepdims=True), 0.5)[0]
        return replace(option, rate=min(float(expected), today.rate))

    def intervals(self, option: Option, seed: int) -> tuple[Interval, Interval]:
        """Intervals for the error rate and for the mean wait."""
        source, confidence = self.source, self.budget.confidence
        block = bootstrap.blocks_of(np.arange(len(source.cases)))
        draws = bootstrap.replicates(block.max() + 1, 2000, seed)
        errors, cases, waits, timed = (
            np.bincount(block, values) for values in (option.errors, source.cases, option.waits, source.timed)
        )
        low, high = bootstrap.rate_interval(errors, cases, draws, confidence)
        if self.bot is not None:
            assert isinstance(source, PauseCandidates)
            summary = summarize(source.outcomes(option.pick), confidence=confidence, seed=seed)
            metric = "cutoff_turn_rate" if source.per == "turn" else "cutoff_rate"
            low, high = summary.set_index("metric").loc[metric][["low", "high"]]
        if option.evidence == GUARANTEED and not self.budget.on_latency:
            high = option.bound
        rate = Interval(float(np.minimum(low, option.rate)), float(np.maximum(high, option.rate)))
        return rate, Interval(*bootstrap.mean_interval(waits, timed, draws, confidence))

    def change_bound(self, option: Option) -> float:
        """An upper confidence bound on how many more turns are cut off than by the recorded bot, per turn.

        The bot cut off every hold that it hid, so no setting can do worse on those, and the pauses that
        were seen give a bound that assumes nothing about the others.
        """
        source = self.source
        if self.bot is None or not isinstance(source, PauseCandidates) or "turn_id" not in source.pauses:
            return math.nan
        if guarantee.unclear_callers(source.pauses):
            return math.nan
        _, first, turn = np.unique(turn_numbers(source.pauses)[source.judged], True, True)
        holds = np.flatnonzero(source.hold)
        cut = np.zeros(len(source.pauses), dtype=bool)
        cut[holds] = source.cut([option.pick], holds)[:, 0]
        new, old = (np.bincount(turn, rows[source.judged]) > 0 for rows in (cut, self.bot.cut))
        group = source.group[source.judged][first]
        added, removed = np.bincount(group, new & ~old), np.bincount(group, old & ~new)
        return guarantee.change_bound(added, removed, np.bincount(group), self.budget.confidence)

    @property
    def _evidence(self) -> str:
        return ESTIMATED if self.bot is None else EXTRAPOLATED

    @functools.cached_property
    def _expected(self) -> np.ndarray:
        """Each step's expected rate, were it picked as the last before a further error.

        Picking it so is worth one error, as in conformal risk control.
        """
        counts = selection.prorated(self.path.errors.sum(axis=0), self.path.order.rate)
        return self._rates(list(self.path.order.candidates), counts, 1)

    def _at(self, step: int, *, picked_by_count: bool = True) -> Option:
        path = self.path
        pick, errors = path.order.candidates[step], path.errors[:, step]
        rate = (
            self._expected[step] if picked_by_count else self._rates([pick], errors.sum(keepdims=True), 0)[0]
        )
        count, waits = int(path.seen.errors[:, step].sum()), path.seen.waits[:, step]
        return Option(pick, step, count, errors, waits, float(rate), float(path.wait[step]), self._evidence)

    def _rates(self, picks: list[Pick], errors: np.ndarray, extra: float) -> np.ndarray:
        """Error rates with ``extra`` errors in as many more cases, and with the holds that a bot hid."""
        if self.bot is None:
            return (errors + extra) / (self._cases + extra)
        assert isinstance(self.source, PauseCandidates)
        fire = self.source.fire(picks, self.bot.telling)
        return self.bot.rates(errors + extra, self._cases + extra, fire, self.source.per)
