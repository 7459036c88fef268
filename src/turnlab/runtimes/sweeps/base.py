"""Many settings over the same calls: what sweeps of endpointing and of barge-in share."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.wording import counted
from turnlab.analysis import menu_text
from turnlab.analysis.candidates import Pick
from turnlab.analysis.menu_table import menu_of
from turnlab.analysis.options import ESTIMATED, EXTRAPOLATED, GUARANTEED, Options
from turnlab.analysis.today import Baseline
from turnlab.endpointing.separable import undominated
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Contradiction, Played, Setting, play, values_in
from turnlab.runtimes.sweeps.candidates import Tried, numbered
from turnlab.runtimes.sweeps.scores import queries_of
from turnlab.runtimes.sweeps.today import Today
from turnlab.stats.guarantee import Budget
from turnlab.stats.selection import Candidates

#: A sweep keeps a verdict for each setting and case.
MOST_VERDICTS = 100_000_000


class SettingSweep(ABC):
    """``table`` has a row for each of ``settings``. The first is the one that the sweep began from.

    ``values`` has the options to turn. Every combination of them is tried, unless ``settings`` lists others.
    """

    table: pd.DataFrame
    #: The columns of the two axes.
    axes: ClassVar[tuple[str, str]]

    def __init__(
        self,
        calls: PreparedCalls,
        today: Today,
        values: Mapping[str, Any],
        cases: int,
        settings: Sequence[Setting] | None = None,
    ) -> None:
        self.calls, self.today = calls, today
        self._values = {name: values_in(given) for name, given in values.items()}
        self._listed = settings
        others = today.setting.grid(**self._values) if settings is None else settings
        self.settings = list(dict.fromkeys([today.setting, *others]))
        if len(self.settings) * cases > MOST_VERDICTS:
            raise TurnlabError(
                f"{len(self.settings):,} settings over {cases:,} cases is past the limit of "
                f"{MOST_VERDICTS:,} verdicts. Give fewer values to vary, or use fewer calls."
            )
        self._plans = [setting.plan(calls.tape) for setting in self.settings]
        self._tried = [Tried(position, each, self.describe) for position, each in enumerate(self.settings)]
        self._options: dict[Budget, Options] = {}

    def __repr__(self) -> str:
        return f"<Sweep of {counted(len(self.settings), 'setting')} over {', '.join(self._varied())}>"

    @staticmethod
    @abstractmethod
    def describe(setting: Setting) -> str:
        """A setting in words, as far as this sweep is about it."""

    def frontier(self) -> pd.DataFrame:
        """The rows that no other beats on both axes. The index is the position in ``settings``."""
        measured = self.table.dropna(subset=list(self.axes))
        return measured.iloc[undominated(*(measured[axis].to_numpy() for axis in self.axes))]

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
                self.calls, Today(setting), {name: [getattr(s, name) for s in [setting, *others]]}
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

    def advice(self, menu: pd.DataFrame, *, seed: int = 0) -> Advice:
        """The recommended row of one of this sweep's menus, ready for ``export``.

        Args:
            menu: The result of ``menu``. To take another row, make the menu with that ``option``.
            seed: Of the resampling behind the summary's intervals.
        """
        budget, row = budget_of(menu), menu[menu["recommended"]].iloc[0]
        bound = self._options_for(budget).guaranteed().bound if row["evidence"] == GUARANTEED else None
        return self._advice(
            row["policy"],
            notes=menu.attrs["notes"],
            option=str(row.name),
            sentence=menu.attrs["sentence"],
            bound=bound,
            summary=self._summary(row["policy"], budget.confidence, seed),
        )

    @abstractmethod
    def _candidates(self, budget: Budget) -> Candidates: ...

    @abstractmethod
    def _pick(self, position: int) -> Pick: ...

    @abstractmethod
    def _summary(self, setting: Setting, confidence: float, seed: int) -> pd.DataFrame: ...

    @abstractmethod
    def _unchanged(self) -> np.ndarray:
        """Whether each setting does exactly what the first does."""

    @abstractmethod
    def _without_choice(self) -> tuple[str, dict[str, Any]] | None:
        """If one axis has no cases: that in words, and the counts of the first setting for its menu row."""

    def _options_for(self, budget: Budget) -> Options:
        if (lacking := self._without_choice()) is not None:
            raise NotEnoughData(f"No setting can be chosen, as {lacking[0]}.")
        if budget not in self._options:
            self._options[budget] = Options(self._candidates(budget), budget)
        return self._options[budget]

    def _menu(self, budget: Budget, option: str, seed: int) -> pd.DataFrame:
        """The core's menu, with each row's ``policy`` as a setting, and in words as ``setting``."""
        today, first = self.today, self._pick(0)
        caveats = today.caveats(self.calls.model)
        baseline = Baseline(first.policy, first.detector, today.origin)
        if today.fixed or self._without_choice():
            checks.require_choice(option, "option for a setting measured alone", ("auto", baseline.name))
            table = self._measured_alone(budget, baseline, seed)
        else:
            table = menu_of(self._options_for(budget), baseline, option, seed)
        tried = table["policy"].tolist()
        table["policy"] = [each.setting for each in tried]
        table.insert(2, "setting", [str(each) for each in tried])
        table["position"] = [each.position for each in tried]
        table.attrs["notes"] = (*table.attrs["notes"], *caveats)
        return table

    def _measured_alone(self, budget: Budget, baseline: Baseline, seed: int) -> pd.DataFrame:
        """A menu of the first setting only, which recommends nothing."""
        which = "The assumed setting" if baseline.origin == "default" else "The given setting"
        words = menu_text.setting(Pick(baseline.detector or "", baseline.policy))
        if (lacking := self._without_choice()) is not None:
            row = {"detector": baseline.detector, "policy": baseline.policy, **lacking[1]}
            index = pd.Index([baseline.name], name="option")
            table = pd.DataFrame([{**row, "evidence": ESTIMATED, "recommended": True}], index)
            sentence = f"No setting can be chosen, as {lacking[0]}. {which} ({words}) stays as it is."
            table.attrs = {"metric": budget.metric, "budget": budget.limit, "confidence": budget.confidence}
            table.attrs |= {
                "today": baseline.origin,
                "observed_until": None,
                "sentence": sentence,
                "notes": (),
            }
            return table

        table = menu_of(self._options_for(budget), baseline, baseline.name, seed).loc[[baseline.name]]
        row, cases = table.iloc[0].to_dict(), int(self._options_for(budget).source.cases.sum())
        over = row["latency_mean" if budget.on_latency else "cutoff_rate"] > budget.limit
        table.attrs["sentence"] = (
            f"{which} ({words}) gives {budget.errors} in about {row['cutoff_rate']:.1%} of "
            f"{menu_text.unit(budget)}s ({row['evidence']}, not guaranteed; {row['cutoffs']:,} of "
            f"{cases:,} on these calls) at a {menu_text.wait_name(budget)} of "
            f"{row['latency_mean']:.2f} s, which is {'over' if over else 'within'} the budget of {budget}."
        )
        notes = ["No other setting was tried. If this one was chosen on these calls, new ones may do worse."]
        if row["evidence"] == EXTRAPOLATED:
            notes.append(
                f"The recorded bot spoke after about {table.attrs['observed_until']:.1f} s, so longer pauses "
                "were not heard out. The rate includes the holds that it must have hidden."
            )
        table.attrs["notes"] = tuple(notes)
        return table

    def _promise_or_budget(self, budget: Budget, seed: int) -> Advice:
        """The menu's ``guaranteed`` row, or else its ``budget`` row after the reason why."""
        if self.today.fixed or self._without_choice():
            return self.advice(self._menu(budget, "auto", seed), seed=seed)
        try:
            return self.advice(self._menu(budget, "guaranteed", seed), seed=seed)
        except NotEnoughData as refusal:
            advice = self.advice(self._menu(budget, "budget", seed), seed=seed)
            return dataclasses.replace(advice, sentence=f"{refusal} So there is no guarantee. {advice}")

    def _played(self) -> Iterator[tuple[int, Played]]:
        """Settings with the same VAD run one after another, and so share its edges and the model's scores."""
        for position in np.argsort(numbered([queries_of(plan) for plan in self._plans]), kind="stable"):
            yield position, play(self.settings[position], self.calls.tape)

    def _varied(self) -> list[str]:
        if self._listed is None:
            return list(self._values)
        names = [field.name for field in dataclasses.fields(self.settings[0])]
        return [name for name in names if len({getattr(setting, name) for setting in self.settings}) > 1]

    def _tabulate(self, **columns: Any) -> pd.DataFrame:
        options = {name: [getattr(setting, name) for setting in self.settings] for name in self._varied()}
        table = pd.DataFrame({**options, **columns})
        table.attrs["runtime"] = self.settings[0].version
        return table

    def _advice(self, setting: Setting, notes: Sequence[str] = (), **found: Any) -> Advice:
        corpus = self.calls.corpus
        measured = f"Measured on {corpus.title}: {counted(len(corpus.calls), 'call')}."
        basis = (measured, *corpus.notes, *self.calls.assumptions(setting), *notes)
        return Advice(setting=setting, basis=basis, model=self.calls.model, **found)


def budget_of(menu: pd.DataFrame) -> Budget:
    """The budget that a menu was made for."""
    return Budget(menu.attrs["metric"], menu.attrs["budget"], menu.attrs["confidence"])
