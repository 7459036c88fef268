"""False interruptions against stop time over many settings, and the one to recommend."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.checks import require_share
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.replay.barge_in import BargeIn, headline
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.replay.recorded import STOP_HORIZON
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import selection
from turnlab.runtimes.sweeps.base import LARGER_SHARE, SettingSweep
from turnlab.stats.bootstrap import divide
from turnlab.stats.guarantee import Budget


class BargeInSweep(SettingSweep):
    axes = ("false_interruption_rate", "stop_time_mean")

    def __init__(self, calls: PreparedCalls, setting: Setting, values: Mapping[str, Any]) -> None:
        judge = calls.overlaps
        wanted = (judge.overlaps["label"] == "interruption").to_numpy(dtype=bool)
        if not judge.interruptible.any():
            raise TurnlabError(f"{calls.corpus.name} has no interruptible turn of the agent, so no barge-in.")
        super().__init__(calls, setting, values, len(judge.turns) + len(wanted))
        self._groups = (
            judge.turns["group"].to_numpy()[judge.interruptible],
            judge.overlaps["group"].to_numpy()[wanted],
        )
        self._false = np.zeros((len(self.settings), judge.interruptible.sum()), dtype=bool)
        self._stop, stops = (
            np.zeros((len(self.settings), wanted.sum())),
            np.zeros(len(self.settings), dtype=int),
        )
        for position, played in self._played():
            halts = judge.halts(played.log)
            self._false[position] = judge.false_turns(halts)[judge.interruptible]
            self._stop[position] = judge.charged(halts)[wanted]
            stops[position] = (halts.false & ~halts.resumed).sum()
        timed = np.isfinite(self._stop).sum(axis=1)
        self.table = self._tabulate(
            false_interruptions=self._false.sum(axis=1),
            agent_turns=self._false.shape[1],
            false_interruption_rate=self._false.mean(axis=1),
            false_stops=stops,
            missed=(self._stop >= STOP_HORIZON).sum(axis=1),
            interruptions=timed,
            stop_time_mean=divide(np.nansum(self._stop, axis=1), timed),
        )

    def recommend(self, max_false: float = 0.05, confidence: float = 0.95, *, seed: int = 0) -> Advice:
        """The quickest to stop of the settings that keep false interruptions within ``max_false`` of the
        agent's turns on new callers. With too little data, the best in sample, marked as such.
        """
        require_share(max_false, "max_false")
        budget = selection.FalseBudget(
            self.axes[0], max_false, Budget.of(None, None, "hold", confidence).confidence
        )
        try:
            setting, bound, spent = self._choose(budget, seed)
        except NotEnoughData as refusal:
            best = self._best_here(budget.metric, max_false)
            summary = self._calls.replay(best).barge_in.summary(confidence=confidence, seed=seed)
            return self._unvouched(refusal, best, summary)
        found = self._calls.replay(setting).barge_in
        tested = BargeIn(*(table[~table["group"].isin(spent)] for table in (found.overlaps, found.turns)))
        summary = tested.summary(confidence=confidence, seed=seed)
        sentence = (
            f"Use {setting}: with {100 * confidence:g}% confidence, that gives new callers {budget} "
            f"(in the test, {headline(summary)})."
        )
        return self._advice(setting, sentence=sentence, bound=bound, summary=summary)

    def _choose(self, budget: Budget, seed: int) -> tuple[Setting, float, np.ndarray]:
        turns = self._groups[0]
        spent = selection.split(np.unique(turns), budget, seed, share=LARGER_SHARE)
        group = np.concatenate(self._groups)
        is_turn, fit = np.arange(len(group)) < len(turns), pd.Index(group).isin(spent)
        selection.require_both(group, fit, (is_turn, ~is_turn), "a labelled interruption")
        # An interruption that found the agent already halted counts against the setting in the order.
        stop = np.nan_to_num(self._stop[:, fit[~is_turn]], nan=STOP_HORIZON)
        fit = fit[is_turn]
        suggested = budget.limit * np.exp(-stop.mean(axis=1))
        path = selection.surface(self._false[:, fit], fit.sum(), stop, suggested).path(budget)
        step, bound = selection.certify(self._false[path], turns, ~fit, budget)
        return self.settings[path[step]], bound, spent

    def _unchanged(self) -> np.ndarray:
        stop = np.nan_to_num(self._stop, nan=-1)
        return (self._false == self._false[0]).all(axis=1) & (stop == stop[0]).all(axis=1)
