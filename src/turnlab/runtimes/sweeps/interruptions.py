"""False interruptions against stop time over many settings, and the menu of those worth shipping."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from turnlab._base.checks import require_share
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import menu as remarks
from turnlab.analysis.candidates import Search
from turnlab.analysis.menu_table import Selection
from turnlab.analysis.rows import Goal, require_seconds
from turnlab.analysis.today import Today
from turnlab.core.bootstrap import divide
from turnlab.core.candidates import Callers, Candidate, Counts, Proposal, cross_fit, front
from turnlab.core.costs import CUTOFF_COST, Costs
from turnlab.core.counts import seen_rates
from turnlab.core.guarantee import Budget, unclear_callers
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.replay.recorded import STOP_HORIZON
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
#: A quicker stop than today's is offered only if the calls have this many backchannels to judge it by.
FEWEST_BACKCHANNELS = 20


class BargeInSweep(SettingSweep):
    """The result of ``Replayer.sweep_barge_in``. docs/choosing.md gives its terms."""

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
        self._backchannels = int(backchannel.sum())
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
            in place of latency. ``simplest`` changes a single option.
            It adds the ``backchannels_ignored``, and the ``missed`` interruptions, which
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
        return Selection(self.search(false_cost), goal, self.today).menu(option, seed)

    def search(self, false_cost: float, drawn: np.ndarray | slice = slice(None)) -> Search:
        """The search among these settings. An error is an agent's turn that is stopped by mistake.

        ``drawn`` has the positions of the callers to use, for resampling them.
        """
        errors, waits, cases, timed = (each[drawn] for each in self._by_caller)
        callers = Callers(cases, cases, timed, unclear_callers(self.calls.corpus.calls))
        position = {candidate: number for number, candidate in enumerate(self.candidates)}
        offered, findings = self._offered()

        def measure(candidates: Sequence[Candidate], among: np.ndarray) -> Counts:
            cells = np.ix_(among, np.array([position[each] for each in candidates], dtype=int))
            false, stop = errors[cells], waits[cells]
            return Counts(
                errors=false,
                turns=false,
                heard=false,
                turns_heard=false,
                penalty=false_cost * false,
                wait=stop,
                reply=stop,
            )

        def propose(offered: np.ndarray, among: np.ndarray) -> Proposal:
            # Many settings make the same few errors, or none, by luck. So each one's errors are smoothed with
            # those of its neighbours on the grid, and of two alike the slower to stop counts as the safer.
            own, wait = among @ errors, among @ waits / max(timed[among].sum(), 1)
            smoothed = (1 - _FROM_NEIGHBOURS) * own + _FROM_NEIGHBOURS * (self._neighbours @ own)
            prior = _PRIOR_TURNS * _PRIOR_RATE * np.exp(-wait)
            rate = (smoothed + prior) / (cases[among].sum() + _PRIOR_TURNS)
            steps = offered[front(rate[offered], (_PRICE_OF_A_CHANGE**self._changes * wait)[offered])]
            return Proposal([self.candidates[step] for step in steps], wait[steps])

        one_change = offered[self._changes[offered] <= 1]
        paths = [
            cross_fit(functools.partial(propose, each), measure, callers) for each in (offered, one_change)
        ]
        return Search(
            callers=callers,
            costs=Costs(false_cost),
            measure=measure,
            rates=lambda _, counts: seen_rates(callers, counts),
            paths=lambda *_: paths,
            describe=self._describe,
            today=self.todays,
            is_small_change=lambda candidate: self._changes[position[candidate]] <= 1,
            findings=findings,
        )

    def _offered(self) -> tuple[np.ndarray, list[Finding]]:
        """The positions of the settings that may be proposed, and why others may not.

        Without backchannels to show its price, or where most of them stop the agent anyway, a hair trigger
        would look free.
        """
        table = self.table
        withheld = table["stop_time_mean"] < table["stop_time_mean"][0]
        if self._backchannels < FEWEST_BACKCHANNELS:
            findings = [remarks.too_few_backchannels(self._backchannels, FEWEST_BACKCHANNELS)]
        else:
            withheld &= 2 * table["backchannels_ignored"] < table["backchannels"]
            findings = [remarks.quicker_stop_withheld(int(withheld.sum()))]
        return np.flatnonzero(~withheld), findings if withheld.any() else []

    @functools.cached_property
    def _changes(self) -> np.ndarray:
        """How many options each setting changes from the first."""
        names, first = [field.name for field in dataclasses.fields(self.settings[0])], self.settings[0]
        return np.array(
            [sum(getattr(each, name) != getattr(first, name) for name in names) for each in self.settings]
        )

    def _describe(self, candidate: Candidate, confidence: float, seed: int) -> dict[str, Any]:
        outcomes = self._replays(candidate).barge_in
        metrics = self._summaries(candidate, confidence, seed).set_index("metric")
        false, stop = metrics.loc["false_interruption_rate"], metrics.loc["stop_time_mean"]
        verdicts = outcomes.overlaps["verdict"]
        backchannels = verdicts[outcomes.overlaps["label"] == "backchannel"]
        return {
            "setting": candidate.policy.barge_in_words(),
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

    @functools.cached_property
    def _by_caller(self) -> tuple[np.ndarray, ...]:
        """Each caller's false interruptions and summed stop times by setting, turns, and interruptions."""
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

        cases, timed = (
            np.bincount(names.get_indexer(group), minlength=len(names))
            for group in (self._turn_groups, self._stop_groups[ever])
        )
        return by_group(self._false, self._turn_groups), by_group(stop, self._stop_groups[ever]), cases, timed

    @functools.cached_property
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

    def _summary(self, candidate: Candidate, confidence: float, seed: int) -> pd.DataFrame:
        return self._replays(candidate).barge_in.summary(confidence=confidence, seed=seed)

    def _unchanged(self) -> np.ndarray:
        stop = np.nan_to_num(self._stop, nan=-1)
        return (self._false == self._false[0]).all(axis=1) & (stop == stop[0]).all(axis=1)
