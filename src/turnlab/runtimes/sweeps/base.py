"""Many settings over the same calls: what sweeps of endpointing and of barge-in share."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.errors import NotEnoughData, TurnlabError
from turnlab._base.wording import counted
from turnlab.endpointing.policy import EPSILON
from turnlab.endpointing.separable import undominated
from turnlab.runtimes.advice import Advice
from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Contradiction, Played, Setting, play, values_in

#: A sweep keeps a verdict for each setting and case.
MOST_VERDICTS = 100_000_000
#: The share of the groups that sets the order where cases are scarce.
LARGER_SHARE = 1 / 3


class SettingSweep:
    """``table`` has a row for each of ``settings``. The first is the one that the sweep began from."""

    table: pd.DataFrame
    #: The columns of the two axes.
    axes: tuple[str, str]

    def __init__(self, calls: PreparedCalls, setting: Setting, values: Mapping[str, Any], cases: int) -> None:
        self._calls, self._values = calls, {name: values_in(given) for name, given in values.items()}
        self.settings = list(dict.fromkeys([setting, *setting.grid(**self._values)]))
        if len(self.settings) * cases > MOST_VERDICTS:
            raise TurnlabError(
                f"{len(self.settings):,} settings over {cases:,} cases is past the limit of "
                f"{MOST_VERDICTS:,} verdicts. Give fewer values."
            )

    def __repr__(self) -> str:
        return f"<Sweep of {counted(len(self.settings), 'setting')} over {', '.join(self._values)}>"

    def frontier(self) -> pd.DataFrame:
        """The rows that no other beats on both axes. The index is the position in ``settings``."""
        measured = self.table.dropna(subset=list(self.axes))
        return measured.iloc[undominated(*(measured[axis].to_numpy() for axis in self.axes))]

    def knobs(self, setting: Setting | None = None) -> pd.DataFrame:
        """Turn each swept option alone, and say over which of its values no verdict or time changes."""
        setting, rows = setting or self.settings[0], []
        same_kind: Any = type(self)
        for name, values in self._values.items():
            others: list[Setting] = []
            with contextlib.suppress(Contradiction):
                others = setting.grid(**{name: values})
            part = same_kind(self._calls, setting, {name: [getattr(s, name) for s in [setting, *others]]})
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

    def _unchanged(self) -> np.ndarray:
        raise NotImplementedError

    def _played(self) -> Iterator[tuple[int, Played]]:
        """Settings with the same VAD run one after another, and so share its edges and the model's scores."""
        tape = self._calls.tape
        alike: dict[object, list[int]] = {}
        for position, setting in enumerate(self.settings):
            plan = setting.plan(tape)
            alike.setdefault((plan.vad, plan.asked), []).append(position)
        for positions in alike.values():
            yield from ((position, play(self.settings[position], tape)) for position in positions)

    def _tabulate(self, **columns: Any) -> pd.DataFrame:
        options = {name: [getattr(setting, name) for setting in self.settings] for name in self._values}
        table = pd.DataFrame({**options, **columns})
        table.attrs["runtime"] = self.settings[0].version
        return table

    def _best_here(self, limited: str, limit: float) -> Setting:
        """The best on the other axis within the limit, or failing that the nearest to the limit."""
        front = self.frontier()
        within = front[front[limited] <= limit + EPSILON]
        (other,) = set(self.axes) - {limited}
        if front.empty:
            return self.settings[0]
        return self.settings[within[other].idxmin() if len(within) else front[limited].idxmin()]

    def _advice(self, setting: Setting, **found: Any) -> Advice:
        corpus = self._calls.corpus
        measured = f"Measured on {corpus.title}: {counted(len(corpus.calls), 'call')}."
        basis = (measured, *corpus.notes, *self._calls.assumptions(setting))
        return Advice(setting=setting, basis=basis, **found)

    def _unvouched(self, refusal: NotEnoughData, setting: Setting, summary: pd.DataFrame) -> Advice:
        sentence = f"{refusal} The best on these calls, with no guarantee for new ones, is {setting}."
        return self._advice(setting, sentence=sentence, bound=None, summary=summary)
