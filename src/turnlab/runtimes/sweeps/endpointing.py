"""Cutoffs against latency over many settings, and the one to recommend."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.analysis.choice import Choice, slice_names
from turnlab.analysis.per_state import THIN_ENDS, THIN_HOLDS, slices_of
from turnlab.endpointing.outcomes import HORIZON
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import selection
from turnlab.runtimes.sweeps.base import LARGER_SHARE, SettingSweep
from turnlab.stats.bootstrap import divide
from turnlab.stats.guarantee import Budget
from turnlab.stats.metrics import turn_numbers
from turnlab.stats.paired import compare
from turnlab.stats.summary import summarize


class EndpointSweep(SettingSweep):
    axes = ("cutoff_rate", "latency_mean")

    def __init__(self, calls: PreparedCalls, setting: Setting, values: Mapping[str, Any]) -> None:
        judge = calls.endpoints
        self._pauses, self._hold, self._end = judge.pauses, judge.hold, judge.end
        if not self._end.any():
            raise TurnlabError(
                f"{calls.corpus.name} has no labelled end of a turn, so no latency to measure."
            )
        super().__init__(calls, setting, values, len(self._pauses))
        self._group = pd.factorize(self._pauses["group"], sort=True)[0]
        self._earliest = judge.earliest[self._end]
        self._cut = np.zeros((len(self.settings), len(self._pauses)), dtype=bool)
        self._fire = np.zeros((len(self.settings), self._end.sum()), dtype=np.float32)
        counts, waited = np.zeros((3, len(self.settings)), dtype=int), np.zeros(len(self.settings))
        for position, played in self._played():
            found = judge.verdicts(played)
            self._cut[position], self._fire[position] = found.cut, found.fire[self._end]
            counts[:, position] = found.missed.sum(), found.mid_speech.sum(), found.stray
            waited[position] = np.mean(found.fire[self._end] - self._earliest)
        cutoffs, holds = self._cut[:, self._hold].sum(axis=1), self._hold.sum()
        self.table = self._tabulate(
            cutoffs=cutoffs,
            holds=holds,
            cutoff_rate=divide(cutoffs, holds),
            never_committed=counts[0],
            ends=self._end.sum(),
            latency_mean=waited,
            mid_speech_commits=counts[1],
            stray_commits=counts[2],
        )

    def choose(
        self,
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        max_latency: float | None = None,
        per: str = "hold",
        seed: int = 0,
    ) -> Choice:
        """As ``turnlab.sweep(...).choose``, with a setting as the choice's ``policy``."""
        budget = Budget.of(max_cutoff, max_latency, per, confidence)
        fit = self._split(budget, seed, 0.0)
        return self._single(budget, fit, self._surface(fit).path(budget))

    def recommend(
        self,
        max_cutoff: float | None = None,
        confidence: float = 0.95,
        *,
        max_latency: float | None = None,
        per: str = "hold",
        seed: int = 0,
    ) -> Advice:
        """``choose``, or where that has too little data, the best setting in sample, marked as such."""
        try:
            choice: Any = self.choose(max_cutoff, confidence, max_latency=max_latency, per=per, seed=seed)
        except NotEnoughData as refusal:
            best = self._best_in_sample(Budget.of(max_cutoff, max_latency, per, confidence))
            return self._unvouched(
                refusal, best, summarize(self._outcomes(best), confidence=confidence, seed=seed)
            )
        return self._advice(
            choice.policy, sentence=f"Use {choice}", bound=choice.bound, summary=choice.summary()
        )

    def choose_by(
        self,
        column: str,
        max_cutoff: float = 0.05,
        confidence: float = 0.95,
        *,
        per: str = "hold",
        seed: int = 0,
    ) -> Advice:
        """One setting for each value of ``column``, under one budget. They differ only in their waits."""
        budget, names = Budget.of(max_cutoff, None, per, confidence), slices_of(self._pauses, column)
        fit = self._split(budget, seed, LARGER_SHARE)
        common = self._surface(fit)
        front = common.path(budget)
        single = self._single(budget, fit, front)
        slice_of = pd.Index(names).get_indexer(slice_names(self._pauses, column))

        # The shared options come from the ordering groups alone, or the test would be used twice.
        base = self.settings[front[max(int(np.searchsorted(common.rate[front], budget.limit / 2)) - 1, 0)]]
        fixed = [name for name in self._values if name not in base.switchable]
        kin = np.flatnonzero([all(getattr(s, n) == getattr(base, n) for n in fixed) for s in self.settings])
        prices = np.geomspace(1e5, 0.1, 200)[:, None]
        picks = []
        for rows in [*(fit & (slice_of == number) for number in range(len(names))), fit]:
            holds, ends = (rows & self._hold).sum(), (rows & self._end).sum()
            rate, wait = common.rate, common.wait * (fit & self._end).sum() / (fit & self._hold).sum()
            if holds >= THIN_HOLDS and ends >= THIN_ENDS:
                own, weight = self._surface(rows), holds / (holds + selection.PRIOR_CASES)
                rate, wait = weight * own.rate + (1 - weight) * common.rate, own.wait * ends / holds
            picks.append(kin[(wait[kin] + prices * rate[kin]).argmin(axis=1)])
        path = np.array(list(dict.fromkeys(zip(*picks, strict=True))))
        chosen = path[:, slice_of]
        cut = np.take_along_axis(self._cut, chosen, axis=0)
        step, bound = self._certify(
            cut, np.take_along_axis(self._fire, chosen[:, self._end], axis=0), fit, budget
        )

        *own_settings, other = (self.settings[position] for position in path[step])
        parts = [self._outcomes(s)[~fit & (slice_of == number)] for number, s in enumerate(own_settings)]
        outcomes = pd.concat(parts).sort_index()
        together: Any = f"a setting for each {column}"
        sentence = str(dataclasses.replace(single, policy=together, bound=bound, outcomes=outcomes))
        return self._advice(
            other,
            sentence=sentence,
            bound=bound,
            summary=summarize(outcomes, confidence=confidence, seed=seed),
            column=column,
            by_value=dict(zip(names, own_settings, strict=True)),
            gain=compare(single.outcomes, outcomes, confidence=confidence, seed=seed),
        )

    def _unchanged(self) -> np.ndarray:
        return (self._cut == self._cut[0]).all(axis=1) & (self._fire == self._fire[0]).all(axis=1)

    def _outcomes(self, setting: Setting) -> pd.DataFrame:
        return self._calls.replay(setting).outcomes

    def _best_in_sample(self, budget: Budget) -> Setting:
        if budget.per != "turn":
            return self._best_here(budget.metric, budget.limit)
        rate = self._cases(self._cut, self._fire, budget)[0].mean(axis=1)
        return self.settings[np.lexsort((self.table["latency_mean"], np.maximum(rate, budget.limit)))[0]]

    @functools.cached_property
    def _turns(self) -> tuple[np.ndarray, np.ndarray]:
        """The holds and ends, and the number of each one's turn."""
        rows = np.flatnonzero(self._hold | self._end)
        return rows, np.unique(turn_numbers(self._pauses)[rows], return_inverse=True)[1]

    def _cases(self, cut: np.ndarray, fire: np.ndarray, budget: Budget) -> tuple[np.ndarray, np.ndarray]:
        """What the budget counts for each of its cases, and a pause of each case."""
        if budget.per == "turn":
            rows, turn = self._turns
            return selection.sums(cut[:, rows], turn) > 0, rows[np.unique(turn, return_index=True)[1]]
        if budget.on_latency:
            return fire - self._earliest, np.flatnonzero(self._end)
        return cut[:, self._hold], np.flatnonzero(self._hold)

    def _split(self, budget: Budget, seed: int, share: float) -> np.ndarray:
        rows = self._cases(self._cut[:1], self._fire[:1], budget)[1]
        fit = np.isin(self._group, selection.split(np.unique(self._group[rows]), budget, seed, share=share))
        selection.require_both(self._group, fit, (self._hold, self._end), "both holds and ends")
        return fit

    def _surface(self, rows: np.ndarray) -> selection.Surface:
        holds, fire = rows & self._hold, self._fire[:, rows[self._end]]
        suggested = selection.outlasting(self._pauses["duration"].to_numpy(dtype=float)[holds], fire)
        return selection.surface(self._cut[:, rows], holds.sum(), fire, suggested)

    def _certify(
        self, cut: np.ndarray, fire: np.ndarray, fit: np.ndarray, budget: Budget
    ) -> tuple[int, float]:
        values, rows = self._cases(cut, fire, budget)
        limits = {"low": -self._earliest.max(), "high": HORIZON - self._earliest.min()}
        return selection.certify(
            values, self._group[rows], ~fit[rows], budget, **(limits if budget.on_latency else {})
        )

    def _single(self, budget: Budget, fit: np.ndarray, path: np.ndarray) -> Choice:
        step, bound = self._certify(self._cut[path], self._fire[path], fit, budget)
        setting: Any = self.settings[path[step]]
        return Choice(
            policy=setting,
            metric=budget.metric,
            budget=budget.limit,
            confidence=budget.confidence,
            bound=bound,
            outcomes=self._outcomes(setting)[~fit],
        )
