"""False interruptions against stop time over many settings, and the menu of those worth shipping."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from turnlab._base.checks import require_share
from turnlab._base.errors import TurnlabError
from turnlab.analysis.candidates import Candidate, MenuCandidates
from turnlab.analysis.menu_table import menu_of
from turnlab.analysis.rows import CUTOFF_COST, Goal, require_seconds
from turnlab.analysis.today import Today
from turnlab.core import selection
from turnlab.core.bootstrap import divide
from turnlab.core.guarantee import Budget, unclear_callers
from turnlab.core.selection import Order, Totals
from turnlab.runtimes.replay.barge_in import BargeIn
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.replay.recorded import STOP_HORIZON
from turnlab.runtimes.sweeps import wording
from turnlab.runtimes.sweeps.base import SettingSweep

#: In the order, this share of a setting's errors is taken from its neighbours on the grid.
_FROM_NEIGHBOURS = 0.3
#: And its stop time counts for this many turns, with errors that fall from this rate as it grows.
_PRIOR_TURNS, _PRIOR_RATE = 20, 0.1
#: Of settings that stop about equally soon, the one with fewer changes from today's is preferred.
_PRICE_OF_A_CHANGE = 1.01
_USUAL_BUDGET = 0.05
#: Waiting for one more word takes about this many seconds, and there is no smaller step.
_LONGEST_STEP = 0.5


@dataclass(frozen=True, eq=False)
class BargeInCandidates(MenuCandidates):
    """The ``candidates`` of a sweep, from their per-group totals. An error is a falsely interrupted turn.

    Many settings make the same few errors, or none, by luck. So in the order each is smoothed with its
    ``neighbours`` (a matrix whose rows add up to 1), and of two alike the slower to stop is the safer.
    """

    candidates: Sequence[Candidate]
    all_totals: Totals
    cases: np.ndarray
    timed: np.ndarray
    neighbours: Any
    outcomes: Callable[[Candidate], BargeIn]
    #: A mask of the candidates that may be proposed.
    offered: np.ndarray
    unclear_callers: str | None = None
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def _position(self) -> dict[Candidate, int]:
        return {candidate: position for position, candidate in enumerate(self.candidates)}

    @functools.cached_property
    def _price(self) -> np.ndarray:
        settings = [candidate.policy for candidate in self.candidates]
        first = {field.name: getattr(settings[0], field.name) for field in fields(settings[0])}
        changes = [sum(getattr(setting, name) != first[name] for name in first) for setting in settings]
        return _PRICE_OF_A_CHANGE ** np.array(changes)

    def order(self, groups: np.ndarray, max_wait: float) -> Order:
        errors, waits = (groups @ part for part in self.all_totals)
        wait = waits / self.timed[groups].sum()
        errors = (1 - _FROM_NEIGHBOURS) * errors + _FROM_NEIGHBOURS * (self.neighbours @ errors)
        rate = (errors + _PRIOR_TURNS * _PRIOR_RATE * np.exp(-wait)) / (
            self.cases[groups].sum() + _PRIOR_TURNS
        )
        among = np.flatnonzero(self.offered)
        steps = among[selection.front(rate[among], (self._price * wait)[among])]
        return Order([self.candidates[step] for step in steps], wait[steps])

    def totals(self, candidates: Sequence[Any], groups: np.ndarray) -> Totals:
        cells = np.ix_(groups, np.array([self._position[candidate] for candidate in candidates], dtype=int))
        return Totals(self.all_totals.errors[cells], self.all_totals.waits[cells])

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(candidates)), np.full(len(candidates), STOP_HORIZON)

    def summary(self, candidate: Candidate, confidence: float, seed: int) -> pd.DataFrame:
        return self.outcomes(candidate).summary(confidence=confidence, seed=seed)

    def columns(self, candidate: Candidate, summary: pd.DataFrame) -> dict[str, Any]:
        metrics, outcomes = summary.set_index("metric"), self.outcomes(candidate)
        false, stop = metrics.loc["false_interruption_rate"], metrics.loc["stop_time_mean"]
        verdicts = outcomes.overlaps["verdict"]
        backchannels = verdicts[outcomes.overlaps["label"] == "backchannel"]
        return {
            "detector": candidate.detector,
            "policy": candidate.policy,
            "setting": wording.barge_in(candidate.policy),
            "false_interruptions": int(false["count"]),
            "agent_turns": int(false["n"]),
            "false_interruption_rate": false["estimate"],
            "false_interruption_low": false["low"],
            "false_interruption_high": false["high"],
            "backchannels_ignored": int((backchannels == "ignored").sum()),
            "backchannels": int(backchannels.isin(["ignored", "false interruption"]).sum()),
            "missed": int((verdicts == "missed").sum()),
            "interruptions": int(stop["n"]),
            "stop_time_mean": stop["estimate"],
            "stop_time_low": stop["low"],
            "stop_time_high": stop["high"],
            "calls": outcomes.turns["call_id"].nunique(),
        }


class BargeInSweep(SettingSweep):
    """The result of ``Replayer.sweep_barge_in``. docs/deploying.md gives its terms."""

    axes = ("false_interruption_rate", "stop_time_mean")

    def __init__(self, replayers: Sequence[PreparedCalls], today: Today, values: Mapping[str, Any]) -> None:
        calls = replayers[0]
        judge = calls.overlaps
        wanted = (judge.overlaps["label"] == "interruption").to_numpy(dtype=bool)
        if not judge.interruptible.any():
            raise TurnlabError(f"{calls.corpus.name} has no interruptible turn of the agent, so no barge-in.")
        super().__init__(replayers, today)
        self._set_candidates(values, len(judge.turns) + len(wanted))
        self._turn_groups = judge.turns["group"].to_numpy()[judge.interruptible]
        self._stop_groups = judge.overlaps["group"].to_numpy()[wanted]
        self._false = np.zeros((len(self.settings), judge.interruptible.sum()), dtype=bool)
        self._stop = np.zeros((len(self.settings), wanted.sum()))
        backchannel = (judge.overlaps["label"] == "backchannel").to_numpy(dtype=bool)
        stops, halted, ignored = np.zeros((3, len(self.settings)), dtype=int)
        for position, played in self._engine_runs():
            halts = judge.halts(played.log)
            self._false[position] = judge.false_turns(halts)[judge.interruptible]
            self._stop[position] = judge.charged(halts)[wanted]
            stops[position] = (halts.false & ~halts.resumed).sum()
            after, quiet = judge.stop_times(halts)
            halted[position] = (backchannel & np.isfinite(after)).sum()
            ignored[position] = (backchannel & ~np.isfinite(after) & ~quiet).sum()
        timed = np.isfinite(self._stop).sum(axis=1)
        self.table = self._tabulate(
            false_interruptions=self._false.sum(axis=1),
            agent_turns=self._false.shape[1],
            false_interruption_rate=self._false.mean(axis=1),
            false_stops=stops,
            backchannels_ignored=ignored,
            backchannels=halted + ignored,
            missed=(self._stop >= STOP_HORIZON).sum(axis=1),
            interruptions=timed,
            stop_time_mean=divide(np.nansum(self._stop, axis=1), timed),
        )

    def menu(
        self,
        max_false: float | None = None,
        confidence: float = 0.95,
        *,
        false_cost: float = CUTOFF_COST,
        option: str = "auto",
        seed: int = 0,
    ) -> pd.DataFrame:
        """The settings worth shipping, against the one that the sweep began from.

        Args:
            max_false: A budget, which the recommended row then keeps: the share of the agent's turns that
                may be falsely interrupted. Without one, ``budget`` and ``guaranteed`` are for 0.05.
            confidence: Of the guarantee and of the intervals.
            false_cost: The seconds of talking over a real interruption that a false one is worth.
            option: The row to recommend. By default the menu decides.
            seed: Of the intervals' resampling. The settings do not depend on it.

        Returns:
            The rows of ``analysis.menu``, with ``false_interruptions`` in place of cutoffs and ``stop_time``
            in place of latency. It adds the ``backchannels_ignored``, and the ``missed`` interruptions, which
            no guarantee covers.

        Raises:
            NotEnoughData: ``option`` is "guaranteed", and nothing can be vouched for.
            TurnlabError: The budget is not valid, or the menu has no such option.
        """
        limit = _USUAL_BUDGET if max_false is None else max_false
        require_share(limit, "max_false")
        require_seconds(false_cost, "false_cost")
        budget = Budget("false_interruption_rate", limit, Goal.of(confidence=confidence).budget.confidence)
        goal = Goal(budget, max_false is not None, false_cost, longest_step=_LONGEST_STEP)
        return menu_of(self.search_space, goal, self.today, self.candidates[0], option, seed)

    @functools.cached_property
    def search_space(self) -> BargeInCandidates:
        """What the selection procedure needs to know of the replays."""
        # An interruption that finds the agent already halted is not timed, so the count differs by setting.
        # Here each counts as its setting's mean. The others' deviations grow to match, for the intervals.
        ever = np.isfinite(self._stop).any(axis=0)
        stop = self._stop[:, ever]
        mean = self.table["stop_time_mean"].fillna(STOP_HORIZON).to_numpy()[:, None]
        share_timed = np.isfinite(stop).sum(axis=1, keepdims=True) / max(ever.sum(), 1)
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
        # Where nearly every sound halts the agent anyway, a hair trigger would look free.
        table = self.table
        is_hasty = (table["stop_time_mean"] < table["stop_time_mean"][0]) & (
            2 * table["backchannels_ignored"] < table["backchannels"]
        )
        note = 'A quicker stop is not offered where most "mm-hm"s would stop the agent.'
        return BargeInCandidates(
            candidates=self.candidates,
            all_totals=totals,
            cases=cases,
            timed=timed,
            neighbours=self._neighbours(),
            outcomes=lambda candidate: self._replays(candidate).barge_in,
            offered=~is_hasty.to_numpy(),
            notes=(note,) if is_hasty.any() else (),
            unclear_callers=unclear_callers(self.calls.corpus.calls),
        )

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

    def _summary(self, row: pd.Series, confidence: float, seed: int) -> pd.DataFrame:
        return self.replay(row).barge_in.summary(confidence=confidence, seed=seed)

    def _unchanged(self) -> np.ndarray:
        stop = np.nan_to_num(self._stop, nan=-1)
        return (self._false == self._false[0]).all(axis=1) & (stop == stop[0]).all(axis=1)
