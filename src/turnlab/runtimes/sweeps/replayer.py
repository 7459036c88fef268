"""``Replayer``: prepared calls, with the sweeps that run over them."""

from typing import Any

from turnlab.runtimes.replay.calls import PreparedCalls
from turnlab.runtimes.settings.base import Setting, require_setting
from turnlab.runtimes.sweeps import grids
from turnlab.runtimes.sweeps.endpointing import EndpointSweep
from turnlab.runtimes.sweeps.interruptions import BargeInSweep


class Replayer(PreparedCalls):
    """The calls of a corpus, ready to be replayed under one setting or swept over many.

    It takes the arguments of ``PreparedCalls``, which docs/runtimes.md explains too.
    """

    def sweep(self, setting: Setting, **values: Any) -> EndpointSweep:
        """Measure latency and cutoffs over many settings.

        Args:
            setting: Gives every option that is not swept. It is the sweep's first row.
            **values: A list of values for each option to sweep. Every combination is tried. Without
                any, the runtime's usual values are.

        Returns:
            The sweep, with its ``table``, ``frontier()`` and ``recommend()``.

        Raises:
            TurnlabError: An option or value is not valid, the grid is too large, or no end is labelled.
        """
        return EndpointSweep(self, require_setting(setting), values or grids.endpoint_grid(setting))

    def sweep_barge_in(self, setting: Setting, **values: Any) -> BargeInSweep:
        """Measure the time until the agent stops, and false interruptions, over many settings.

        The arguments and the result are like those of ``sweep``.

        Raises:
            TurnlabError: As for ``sweep``, or the agent has no turn that could be interrupted.
        """
        usual = grids.barge_in_grid(require_setting(setting))
        if self.stt is None:
            usual.pop("min_words", None)
        return BargeInSweep(self, setting, values or usual)
