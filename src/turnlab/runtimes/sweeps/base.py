"""Many settings over the same calls: what sweeps of endpointing and of barge-in share."""

import contextlib
import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import at_level
from turnlab._base.wording import counted
from turnlab.analysis import menu_text
from turnlab.analysis.menu_table import chosen, findings_of
from turnlab.analysis.today import Today
from turnlab.core.candidates import SILENCE, Candidate
from turnlab.core.policies import ByState, default_of, policies_in
from turnlab.core.separable import undominated
from turnlab.corpus.prompts import live_rules
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.replay.calls import PreparedCalls, Replay
from turnlab.runtimes.settings.base import Contradiction, EngineRun, Setting, play, values_in
from turnlab.runtimes.sweeps.scores import queries_of

#: A sweep keeps a verdict for each setting and case.
MOST_VERDICTS = 100_000_000
_SEE_THE_REPORT = "The report has the notes on the calls and the logs."


class SettingSweep(ABC):
    """``table`` has a row for each of ``candidates``: a setting and its detector. The first is today's.

    ``replayers`` are the same calls with each turn model, today's first.
    """

    table: pd.DataFrame
    #: The columns of the two axes.
    axes: ClassVar[tuple[str, str]]

    def __init__(self, replayers: Sequence[PreparedCalls], today: Today) -> None:
        self.calls, self.today = replayers[0], today
        self.replayers = {calls.detector or SILENCE: calls for calls in replayers}
        self._replays = functools.lru_cache(maxsize=8)(self._replay)
        self._summaries = functools.lru_cache(maxsize=16)(self._summary)

    def _set_candidates(
        self, values: Mapping[str, Any], cases: int, candidates: Sequence[Candidate] | None = None
    ) -> None:
        """``values`` has the options to turn. Without ``candidates``, every combination is tried."""
        today = self.today
        self._values = {name: values_in(given) for name, given in today.setting.own_names(values).items()}
        self._is_grid = candidates is None
        if candidates is None:
            grid = today.setting.grid(**self._values)
            candidates = [
                candidate_of(calls, setting) for calls in self.replayers.values() for setting in grid
            ]
        own = [candidate_of(self.calls, setting) for setting in (today.setting, *policies_in(today.policy))]
        self.candidates = list(dict.fromkeys([*own, *candidates]))
        self.settings: list[Setting] = [candidate.policy for candidate in self.candidates]
        if len(self.settings) * cases > MOST_VERDICTS:
            raise TurnlabError(
                f"{len(self.settings):,} settings over {cases:,} cases is past the limit of "
                f"{MOST_VERDICTS:,} verdicts. Give fewer values to vary, or use fewer calls."
            )
        self._plans = [setting.plan(self._calls_of(name).batch) for name, setting in self.candidates]

    def __repr__(self) -> str:
        return f"<Sweep of {counted(len(self.settings), 'setting')} over {', '.join(self._varied())}>"

    @property
    def todays(self) -> Candidate | None:
        """Today's setting as a candidate, if it is known."""
        return candidate_of(self.calls, self.today.policy) if self.today.known else None

    @functools.cached_property
    def _live_rules(self) -> dict[str, list[str]] | None:
        return live_rules(self.calls.corpus)

    def frontier(self) -> pd.DataFrame:
        """The rows that no other beats on both axes. The index is the position in ``settings``."""
        return self._undominated(self.table)

    def _undominated(self, table: pd.DataFrame) -> pd.DataFrame:
        measured = table.dropna(subset=list(self.axes))
        return measured.iloc[undominated(*(measured[axis].to_numpy() for axis in self.axes))]

    def replay(self, row: pd.Series) -> Replay:
        """The replay of a menu's ``row``. Of a setting for each state, that for any other state."""
        return self._replays(candidate_of(self._calls_of(row["detector"]), default_of(row["policy"])))

    def _replay(self, candidate: Candidate) -> Replay:
        return self._calls_of(candidate.detector).replay(candidate.policy)

    def _calls_of(self, detector: str) -> PreparedCalls:
        return self.replayers.get(detector, self.calls)

    def knobs(self, setting: Setting | None = None) -> pd.DataFrame:
        """Turn each swept option alone, and say over which of its values no verdict or time changes.

        Args:
            setting: Gives the other options. By default the sweep's first.

        Returns:
            A row for each option, with its ``effect`` and the shortest and longest mean time that it reaches.
        """
        setting, rows = setting or self.settings[0], []
        same_kind: Any = type(self)
        for name, values in self._values.items():
            others: list[Setting] = []
            with contextlib.suppress(Contradiction):
                others = setting.grid(**{name: values})
            part = same_kind(
                [self.calls], Today(setting), {name: [getattr(s, name) for s in [setting, *others]]}
            )
            same, tried = part._unchanged(), part.table[name]
            effect = "changes the result"
            if same.sum() > 1:
                alike = tried[same].sort_values()
                effect = "inert" if same.all() else f"inert from {alike.iloc[0]} to {alike.iloc[-1]}"
            wait = part.table[self.axes[1]]
            found = {
                "effect": effect,
                "values_tried": len(tried),
                "shortest_s": wait.min(),
                "longest_s": wait.max(),
            }
            rows.append({"option": name, "value": str(getattr(setting, name)), **found})
        return pd.DataFrame(rows)

    def advice(self, menu: pd.DataFrame, option: str | None = None, *, seed: int = 0) -> Advice:
        """A row of one of this sweep's menus, ready for ``export``.

        Args:
            menu: The result of ``menu``.
            option: The row. By default the recommended one, or else today's.
            seed: Of the resampling behind the summary's intervals.
        """
        option = option or str(chosen(menu).name)
        checks.require_choice(option, "option", list(menu.index))
        row, corpus = menu.loc[option], self.calls.corpus
        calls, policy = self._calls_of(row["detector"]), row["policy"]
        by_state = policy if isinstance(policy, ByState) else None
        setting = default_of(policy)
        marks = corpus.title.removeprefix(corpus.name)  # The name may be that of a caller's recording.
        measured = f"Measured on {counted(len(corpus.calls), 'call')}{marks}."
        findings = menu_text.of_today(menu.loc[[option]], self.today)
        findings += [each for each in findings_of(menu) if each.values.get("option") == option]
        # Notes can name the calls' files, and an export gets committed. So they stay in the report.
        cautions = map(str, at_level(findings, "caution"))
        claim = f'The "{option}" setting: {row["setting"]}. {menu_text.claim(menu, option)}'
        return Advice(
            setting=setting,
            sentence=" ".join([claim, *map(str, self.today.blockers)]),
            bound=None if math.isnan(row["bound"]) else row["bound"],
            summary=self._summaries(Candidate(row["detector"], policy), row["confidence"], seed),
            basis=(measured, *calls.assumptions(setting), *cautions, _SEE_THE_REPORT),
            column=by_state.column if by_state else None,
            by_value=by_state.policies if by_state else {},
            option=option,
            model=calls.model,
            prompt_rules=self._live_rules,
        )

    @abstractmethod
    def _summary(self, candidate: Candidate, confidence: float, seed: int) -> pd.DataFrame: ...

    @abstractmethod
    def _unchanged(self) -> np.ndarray:
        """Whether each setting does exactly what the first does."""

    def _engine_runs(self) -> Iterator[tuple[int, EngineRun]]:
        """Settings with the same VAD run one after another, and so share its edges and the model's scores."""
        queries = self._queries()
        first = {key: number for number, key in enumerate(dict.fromkeys(queries))}
        for position in sorted(range(len(queries)), key=lambda each: first[queries[each]]):
            detector, setting = self.candidates[position]
            yield position, play(setting, self._calls_of(detector).batch)

    def _queries(self) -> list[Hashable]:
        return [
            (candidate.detector, queries_of(plan))
            for candidate, plan in zip(self.candidates, self._plans, strict=True)
        ]

    def _varied(self) -> list[str]:
        if self._is_grid:
            return list(self._values)
        names = [field.name for field in dataclasses.fields(self.settings[0])]
        return [
            name
            for name in names
            if name != "patterns" and len({getattr(setting, name) for setting in self.settings}) > 1
        ]

    def _tabulate(self, **columns: Any) -> pd.DataFrame:
        options = {name: [getattr(setting, name) for setting in self.settings] for name in self._varied()}
        if "curve" in options:
            options["curve"] = [curve and str(curve) for curve in options["curve"]]
        detectors = [candidate.detector for candidate in self.candidates]
        table = pd.DataFrame({"detector": detectors, **options, **columns})
        table.attrs["runtime"] = self.settings[0].version
        return table


def candidate_of(calls: PreparedCalls, policy: Setting | ByState) -> Candidate:
    """A setting with the turn model of ``calls``, if it asks one."""
    return Candidate.of(calls.detector, policy)
