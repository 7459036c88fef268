"""``Replayer``: prepared calls, with the sweeps that run over them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Setting, require_setting
from turnlab.runtimes.sweeps import grids
from turnlab.runtimes.sweeps.endpointing import EndpointSweep, usual_sweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep
from turnlab.runtimes.sweeps.today import Today


class Replayer(PreparedCalls):
    """The calls of a corpus, ready to be replayed under one setting or swept over many.

    It takes the arguments of ``PreparedCalls``, which docs/runtimes.md explains too.
    """

    def sweep(self, setting: Setting | Today, **values: Any) -> EndpointSweep:
        """Measure latency and cutoffs over many settings.

        Args:
            setting: Today's setting, or what ``today_of`` returns. It gives every option that is not
                swept, and is the sweep's first row.
            **values: A list of values for each option to sweep. Every combination is tried. Without
                any, plain timeouts are, and policies with the turn model if there is one.

        Returns:
            The sweep, with its ``table``, ``frontier()`` and ``menu()``.

        Raises:
            TurnlabError: An option or value is not valid, the grid is too large, or no end is labelled.
        """
        today = _today(setting, values)
        if today.fixed:
            return EndpointSweep(self, today, {})
        return EndpointSweep(self, today, values) if values else usual_sweep(self, today)

    def sweep_barge_in(self, setting: Setting | Today, **values: Any) -> BargeInSweep:
        """Measure the time until the agent stops, and false interruptions, over many settings.

        The arguments and the result are like those of ``sweep``. Where today's setting comes from an
        exported file, the usual values leave its VAD alone, so that both choices fit into one file.

        Raises:
            TurnlabError: As for ``sweep``, or the agent has no turn that could be interrupted.
        """
        today = _today(setting, values)
        if today.fixed:
            return BargeInSweep(self, today, {})
        usual = grids.barge_in_grid(today.setting)
        if self.stt is None:
            usual.pop("min_words", None)
        if today.file is not None:
            usual = {name: each for name, each in usual.items() if name not in today.setting.vad_options}
        return BargeInSweep(self, today, values or usual)


def _today(setting: Setting | Today, values: Mapping[str, Any]) -> Today:
    if not isinstance(setting, Today):
        return Today(require_setting(setting))
    if setting.fixed and values:
        note = f"The values to vary ({', '.join(values)}) were not tried, as the setting is fixed."
        return dataclasses.replace(setting, notes=(*setting.notes, note))
    return setting
