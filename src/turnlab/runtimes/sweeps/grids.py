"""The values that a sweep tries unless it is told others."""

from collections.abc import Sequence

from turnlab.core.grid import DEFAULT_WAITS
from turnlab.core.policies import Policy
from turnlab.runtimes.settings.base import Grid, Setting

#: The plain timeouts that are tried, and the waits of a policy. No runtime hears silence much sooner.
WAITS = DEFAULT_WAITS[DEFAULT_WAITS >= 0.3]
_MIN_DELAYS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4, 1.6, 1.8, 2.0, 2.5, 3.0)
_MAX_DELAYS = (0.8, 1.0, 1.2, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 5.0)


def model_setting(today: Setting) -> Setting:
    """The rule and the one VAD that all policies with a model share."""
    return today.with_policy(Policy(0.5, 0.2, 1.0))


def own_numbers(today: Setting, thresholds: Sequence[float]) -> Grid:
    """The values to try for the numbers of today's own rule, with today's among them.

    For an agent's own turn model, only the delays can be set. Without its scores, only one can be measured.
    """
    grid = today.end_of_turn_grid(thresholds)
    if today.has_own_model:
        grid = {"min_delay": _MIN_DELAYS} | ({"max_delay": _MAX_DELAYS} if today.has_model else {})
    todays = {name: [value] if (value := getattr(today, name)) is not None else [] for name in grid}
    return {name: list(dict.fromkeys([*values, *todays[name]])) for name, values in grid.items()}
