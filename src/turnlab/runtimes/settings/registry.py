"""Settings by the name of their runtime, as a notebook's parameters give them."""

from collections.abc import Mapping
from typing import Any

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.endpointing.policy import Policy
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import Neutral, OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat

_RUNTIMES = {kind.__name__.lower(): kind for kind in (LiveKit, Pipecat, OpenAI, Neutral)}


def setting_of(runtime: str, options: Mapping[str, Any] | Policy | None = None) -> Setting:
    """
    >>> setting_of("LiveKit", {"min_delay": 0.8})
    LiveKit(min_delay=0.8)
    """
    name = str(runtime).strip().lower()
    checks.require_choice(name, "runtime", _RUNTIMES)
    if isinstance(options, Policy):
        return _RUNTIMES[name]().with_policy(options)
    if not isinstance(options or {}, Mapping):
        raise TurnlabError(f"The options of {runtime} must be names with values, not {options!r}.")
    return _RUNTIMES[name](**{str(key): value for key, value in (options or {}).items()})
