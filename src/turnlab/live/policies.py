"""A setting's policies, which say how long to wait in a pause, and the one that is in force in a call."""

import logging
import math
from typing import Any, NamedTuple

from .checks import LONGEST_WAIT

logger = logging.getLogger("turnlab.export")

_KEYS = {"curve", "threshold", "unlikely_threshold", "delay", "timeout"}


class Policy(NamedTuple):
    """Waits are seconds from the end of the caller's speech.

    A score above ``threshold`` ends the turn after ``delay``. On a ``curve`` of [score, wait] points, each
    score has its own wait. Otherwise the turn ends after ``timeout``.
    """

    delay: float
    timeout: float
    threshold: float = math.inf
    curve: tuple[tuple[float, float], ...] = ()
    #: By LiveKit's own rule, the detector is asked once in a pause.
    ask_once: bool = False

    @property
    def reads_scores(self) -> bool:
        return bool(self.curve) or self.threshold < math.inf


def read_policy(values: dict[str, Any]) -> Policy:
    """A policy as an export writes it. Raises ValueError if an edit has made it invalid."""
    if unknown := sorted(values.keys() - _KEYS):
        raise ValueError(f"The policy {values} has {unknown[0]!r}. The possible keys are {sorted(_KEYS)}.")
    if "curve" in values:
        scores, waits = (list(column) for column in zip(*values["curve"], strict=True))
        if len(values) > 1 or scores != sorted(scores) or waits != sorted(waits, reverse=True):
            raise ValueError(
                f"In the policy {values}, the scores must rise and the waits must not. "
                "A curve takes no other key."
            )
        policy = Policy(waits[-1], waits[0], curve=tuple(zip(scores, waits, strict=True)))
    elif "timeout" not in values:
        raise ValueError(f"The policy {values} needs a timeout or a curve.")
    else:
        policy = Policy(values.get("delay", values["timeout"]), values["timeout"])
        if values.get("threshold") is not None:
            policy = policy._replace(threshold=values["threshold"])
        if "unlikely_threshold" in values:  # For LiveKit, a score that equals its threshold is enough.
            threshold = math.nextafter(values["unlikely_threshold"], -math.inf)
            policy = policy._replace(threshold=threshold, ask_once=True)
    if not 0 <= policy.delay <= policy.timeout <= LONGEST_WAIT:
        raise ValueError(
            f"In the policy {values}, waits must be seconds up to {LONGEST_WAIT:g}, and the delay must not "
            "exceed the timeout."
        )
    return policy


class Policies:
    """The policies of a setting, for one call.

    Attributes:
        by: The name of the dialogue state that chooses among them, if there are several.
        state: That state's value now.
        fallback_wait: The wait of a turn when the setting cannot run as it was measured.
    """

    def __init__(self, setting: dict[str, Any]) -> None:
        self.default = read_policy(setting.get("policy") or {"timeout": 0.0})
        self.by_state = {state: read_policy(own) for state, own in setting.get("policy_by_state", {}).items()}
        self.by: str | None = setting.get("by")
        self.follows_prompts = bool(self.by_state) and not setting.get("needs_switch")
        self.state: str | None = "none" if self.follows_prompts else None
        self.fallback_wait: float = read_policy({"timeout": setting.get("fallback_wait", 0.0)}).timeout
        every = [self.default, *self.by_state.values()]
        self.reads_scores = any(policy.reads_scores for policy in every)
        self.longest_wait = max(self.fallback_wait, *(policy.timeout for policy in every))
        self._reported = {self.state} if self.follows_prompts else set()

    @property
    def current(self) -> Policy:
        if self.state is not None:
            return self.by_state.get(self.state, self.default)
        return Policy(self.fallback_wait, self.fallback_wait) if self.by_state else self.default

    def report_missing_state(self) -> None:
        """Log it, once for each state, if the caller speaks in a state that has no policy of its own."""
        if not self.by_state or self.state in self.by_state or self.state in self._reported:
            return
        self._reported.add(self.state)
        if self.state is None:
            logger.error(
                "The waits depend on %r, and switch() has not been called. Until then, turns wait %g s.",
                self.by,
                self.fallback_wait,
            )
        else:
            logger.warning("No policy was measured for the state %r, so it gets the default one.", self.state)
