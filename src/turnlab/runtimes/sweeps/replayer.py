"""``Replayer``: prepared calls, with the sweeps that run over them."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd

from turnlab._base.findings import menu as remarks
from turnlab.analysis.today import Today
from turnlab.core.outcomes import outcomes_by_state
from turnlab.core.policies import ByState
from turnlab.detectors.scoring import TRANSCRIPT_LAG
from turnlab.runtimes.replay.calls import PreparedCalls, Source
from turnlab.runtimes.replay.turn_model import TurnModel
from turnlab.runtimes.settings.base import Setting, require_setting
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep


class Replayer(PreparedCalls):
    """The calls of a corpus, ready to be replayed under one setting or swept over many.

    It takes the arguments of ``PreparedCalls``.
    """

    def with_detector(self, detector: Source, name: str | None = None) -> Self:
        """The same calls with another turn model. No other signal is made again."""
        other = copy.copy(self)
        other.model = TurnModel(
            self.corpus, self.clock, detector, self.stt.lag if self.stt else TRANSCRIPT_LAG
        )
        other.detector = other.model.name = name or other.model.name
        other.batch = self.batch.with_scorer(other.model, lambda: other.model_lag)
        return other

    def outcomes(self, policy: Setting | ByState) -> pd.DataFrame:
        """What a setting, or one for each state, does in each pause."""
        if isinstance(policy, ByState):
            return outcomes_by_state(policy, self.outcomes)
        return self.replay(policy).outcomes

    def sweep(
        self, setting: Setting | Today, others: Sequence[PreparedCalls] = (), /, **values: Any
    ) -> EndpointSweep:
        """Measure latency and cutoffs over many settings.

        Args:
            setting: Today's setting. It gives every option that is not swept, and is the sweep's first row.
            others: These calls ``with_detector``, to try other turn models too.
            **values: A list of values for each option to sweep. Every combination is tried. Without
                any, plain timeouts are, and policies with the turn model if there is one.

        Returns:
            The sweep, with its ``table``, ``frontier()`` and ``menu()``.

        Raises:
            TurnlabError: An option or value is not valid, the grid is too large, or no end is labelled.
        """
        today = _today(setting, values)
        if today.fixed:
            return EndpointSweep([self], today, {})
        return EndpointSweep([self, *others], today, values)

    def sweep_barge_in(self, setting: Setting | Today, **values: Any) -> BargeInSweep:
        """Measure the time until the agent stops, and false interruptions, over many settings.

        The arguments and the result are like those of ``sweep``. Where today's setting comes from an
        exported file, the usual values leave its VAD alone, so that both choices fit into one file.

        Raises:
            TurnlabError: As for ``sweep``, or the agent has no turn that could be interrupted.
        """
        today = _today(setting, values)
        # Settings by state differ only in when they answer.
        today = dataclasses.replace(today, policy=today.setting)
        if today.fixed:
            return BargeInSweep([self], today, {})
        usual = today.setting.barge_in_grid()
        if self.stt is None:
            usual.pop("min_words", None)
        if today.file is not None:
            usual = {name: each for name, each in usual.items() if name not in today.setting.vad_options}
        return BargeInSweep([self], today, values or usual)


def _today(setting: Setting | Today, values: Mapping[str, Any]) -> Today:
    if not isinstance(setting, Today):
        return Today(require_setting(setting))
    if setting.fixed and values:
        return setting.with_findings(remarks.values_not_tried(list(values)))
    return setting
