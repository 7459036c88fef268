"""False interruptions against stop time over many settings, and the menu of those worth shipping."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from turnlab._base.checks import require_share
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.analysis.candidates import SILENCE, Pick
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.replay.recorded import STOP_HORIZON
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import wording
from turnlab.runtimes.sweeps.base import SettingSweep
from turnlab.runtimes.sweeps.candidates import Tried, positions_of
from turnlab.runtimes.sweeps.today import Today
from turnlab.stats import selection
from turnlab.stats.bootstrap import divide
from turnlab.stats.guarantee import Budget
from turnlab.stats.selection import Candidates, Order, Totals

#: In the order, this share of a setting's errors is taken from its neighbours on the grid.
_FROM_NEIGHBOURS = 0.3
#: And its stop time counts for this many turns, with errors that fall from this rate as it grows.
_PRIOR_TURNS, _PRIOR_RATE = 20, 0.1
#: Of settings that stop about equally soon, the one with fewer changes from today's is preferred.
_PRICE_OF_A_CHANGE = 1.01
#: The core's names for a menu's columns, and barge-in's own.
MENU_COLUMNS = {
    "cutoffs": "false_interruptions",
    "cutoff_rate": "false_interruption_rate",
    "cutoff_low": "false_interruption_low",
    "cutoff_high": "false_interruption_high",
    "ends": "interruptions",
    "latency_mean": "stop_time_mean",
    "latency_low": "stop_time_low",
    "latency_high": "stop_time_high",
}


class BargeInSettings(Candidates):
    """The ``tried`` settings, from their per-group ``totals``. An error is a falsely interrupted turn.

    Many settings make the same few errors, or none, by luck. So in the order each is smoothed with its
    ``neighbours`` (a matrix whose rows add up to 1), and of two alike the slower to stop is the safer.
    """

    def __init__(
        self, tried: Sequence[Tried], totals: Totals, cases: np.ndarray, timed: np.ndarray, neighbours: Any
    ) -> None:
        self.tried, self.all_totals, self.neighbours = tried, totals, neighbours
        self.cases, self.timed = cases, timed
        first = {field.name: getattr(tried[0].setting, field.name) for field in fields(tried[0].setting)}
        changes = [sum(getattr(each.setting, name) != first[name] for name in first) for each in tried]
        self._price = _PRICE_OF_A_CHANGE ** np.array(changes)

    def order(self, groups: np.ndarray) -> Order:
        errors, waits = (groups @ part for part in self.all_totals)
        wait = waits / self.timed[groups].sum()
        errors = (1 - _FROM_NEIGHBOURS) * errors + _FROM_NEIGHBOURS * (self.neighbours @ errors)
        rate = (errors + _PRIOR_TURNS * _PRIOR_RATE * np.exp(-wait)) / (
            self.cases[groups].sum() + _PRIOR_TURNS
        )
        steps = selection.front(rate, self._price * wait)
        return Order([Pick(SILENCE, self.tried[step]) for step in steps], rate[steps], wait[steps])

    def totals(self, candidates: Sequence[Any], groups: np.ndarray) -> Totals:
        cells = np.ix_(groups, np.array(positions_of(candidates), dtype=int))
        return Totals(self.all_totals.errors[cells], self.all_totals.waits[cells])

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(candidates)), np.full(len(candidates), STOP_HORIZON)


class BargeInSweep(SettingSweep):
    """The result of ``Replayer.sweep_barge_in``. docs/barge-in.md gives its terms."""

    axes = ("false_interruption_rate", "stop_time_mean")
    describe = staticmethod(wording.barge_in)

    def __init__(self, calls: PreparedCalls, today: Today, values: Mapping[str, Any]) -> None:
        judge = calls.overlaps
        wanted = (judge.overlaps["label"] == "interruption").to_numpy(dtype=bool)
        if not judge.interruptible.any():
            raise TurnlabError(f"{calls.corpus.name} has no interruptible turn of the agent, so no barge-in.")
        super().__init__(calls, today, values, len(judge.turns) + len(wanted))
        self._turn_groups = judge.turns["group"].to_numpy()[judge.interruptible]
        self._stop_groups = judge.overlaps["group"].to_numpy()[wanted]
        self._false = np.zeros((len(self.settings), judge.interruptible.sum()), dtype=bool)
        self._stop = np.zeros((len(self.settings), wanted.sum()))
        stops = np.zeros(len(self.settings), dtype=int)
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

    def menu(
        self, max_false: float = 0.05, confidence: float = 0.95, *, option: str = "auto", seed: int = 0
    ) -> pd.DataFrame:
        """The settings worth shipping, against the one that the sweep began from.

        Args:
            max_false: The budget: the share of the agent's turns that may be falsely interrupted.
            confidence: Of the guarantee and of the intervals.
            option: The row to recommend. By default the menu decides.
            seed: Of the intervals' resampling. The settings do not depend on it.

        Returns:
            The rows of ``analysis.menu``, with ``false_interruptions`` in place of cutoffs, ``stop_time``
            in place of latency, and the ``missed`` interruptions, which no guarantee covers.

        Raises:
            NotEnoughData: ``option`` is "guaranteed", and nothing can be vouched for.
            TurnlabError: The budget is not valid, or the menu has no such option.
        """
        return self._menu(_budget(max_false, confidence), option, seed)

    def recommend(self, max_false: float = 0.05, confidence: float = 0.95, *, seed: int = 0) -> Advice:
        """The menu's ``guaranteed`` row, or where there is none its ``budget`` row, marked as such.

        The arguments are those of ``menu``.
        """
        return self._promise_or_budget(_budget(max_false, confidence), seed)

    @functools.cached_property
    def candidates(self) -> BargeInSettings:
        """What the selection procedure needs to know of the replays."""
        # An interruption that finds the agent already halted is not timed, so the count differs by setting.
        # Here each counts as its setting's mean. The others' deviations grow to match, for the intervals.
        ever = np.isfinite(self._stop).any(axis=0)
        stop = self._stop[:, ever]
        mean = self.table["stop_time_mean"].fillna(STOP_HORIZON).to_numpy()[:, None]
        share_timed = np.isfinite(stop).mean(axis=1, keepdims=True)
        stop = mean + np.nan_to_num((stop - mean) / share_timed)

        names = pd.Index(np.unique(np.concatenate([self._turn_groups, self._stop_groups[ever]])))

        def by_group(values: np.ndarray, group: np.ndarray) -> np.ndarray:
            return (
                pd.DataFrame(values.T).groupby(group).sum().reindex(names, fill_value=0).to_numpy(dtype=float)
            )

        totals = Totals(by_group(self._false, self._turn_groups), by_group(stop, self._stop_groups[ever]))
        cases, timed = (
            np.bincount(names.get_indexer(group), minlength=len(names))
            for group in (self._turn_groups, self._stop_groups[ever])
        )
        return BargeInSettings(self._tried, totals, cases, timed, self._neighbours())

    def _neighbours(self) -> sparse.csr_array:
        """Averages each setting with those one step away in one option."""
        ranks = [pd.factorize(self.table[name], sort=True)[0].tolist() for name in self._values]
        places = list(zip(*ranks, strict=True)) or [()]
        position = {place: number for number, place in enumerate(places)}
        rows, columns = [], []
        for number, place in enumerate(places):
            steps = [
                (*place[:at], rank + step, *place[at + 1 :])
                for at, rank in enumerate(place)
                for step in (-1, 1)
            ]
            near = [position[other] for other in steps if other in position] or [number]
            rows += [number] * len(near)
            columns += near
        return sparse.csr_array(
            (1 / np.bincount(rows)[rows], (rows, columns)), shape=(len(places), len(places))
        )

    def _menu(self, budget: Budget, option: str, seed: int) -> pd.DataFrame:
        table = super()._menu(budget, option, seed).rename(columns=MENU_COLUMNS).drop(columns="detector")
        measured = self.table.iloc[table["position"]]
        for name in ("interruptions", "missed", "stop_time_mean"):
            table[name] = measured[name].to_numpy()
        table.loc[table["interruptions"] == 0, ["stop_time_low", "stop_time_high"]] = math.nan
        row = table[table["recommended"]].iloc[0]
        if row["missed"]:
            table.attrs["sentence"] = (
                f"{table.attrs['sentence'].removesuffix('.')}; it misses {row['missed']:,} of "
                f"{counted(row['interruptions'], 'real interruption')}."
            )
        return table

    def _candidates(self, budget: Budget) -> BargeInSettings:
        return self.candidates

    def _pick(self, position: int) -> Pick:
        return Pick(SILENCE, self._tried[position])

    def _summary(self, setting: Setting, confidence: float, seed: int) -> pd.DataFrame:
        return self.calls.replay(setting).barge_in.summary(confidence=confidence, seed=seed)

    def _unchanged(self) -> np.ndarray:
        stop = np.nan_to_num(self._stop, nan=-1)
        return (self._false == self._false[0]).all(axis=1) & (stop == stop[0]).all(axis=1)

    def _without_choice(self) -> tuple[str, dict[str, Any]] | None:
        if self.table["interruptions"].any():
            return None
        counts = ("false_interruptions", "agent_turns", "false_interruption_rate")
        row = {name: self.table[name].iloc[0] for name in counts}
        undefined = dict.fromkeys(("cutoff_low", "cutoff_high", "latency_low", "latency_high"), math.nan)
        return "no labelled interruption meets a speaking agent in these calls", row | undefined


def _budget(max_false: float, confidence: float) -> Budget:
    require_share(max_false, "max_false")
    return Budget("false_interruption_rate", max_false, Budget.of(None, None, "hold", confidence).confidence)
