"""Policies: rules for how long an agent waits, once the caller is silent, before it answers.

Waits are seconds from the start of the pause. A detector may score a pause several times while it lasts, and
the best score so far counts. A higher score means that the caller is more likely to have finished.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError

#: A pause must outlast a wait by more than this to be cut off, so that 0.1 + 0.2 does not outlast 0.3.
EPSILON = 1e-9
#: Seconds. No agent waits longer, so a greater number is in another unit.
LONGEST_WAIT = 120.0


def require_seconds(wait: float, name: str) -> None:
    """Refuse a wait that is too long to be in seconds."""
    if wait > LONGEST_WAIT:
        raise TurnlabError(
            f"{name} is {wait:g}, but waits are in seconds, up to {LONGEST_WAIT:g}. "
            f"If you meant milliseconds, write {wait / 1000:g}."
        )


@dataclass(frozen=True)
class Policy:
    """Answer once the score has exceeded ``threshold``, never before ``delay``, at ``timeout`` anyway.

    Silence alone has no threshold, and its delay is its timeout.

    >>> print(Policy(0.5, 0.3, 2.0))
    answer after 0.3 s of silence if the score is above 0.5, otherwise after 2 s
    >>> print(Policy(None, 0.8, 0.8))
    answer after 0.8 s of silence
    """

    threshold: float | None
    delay: float
    timeout: float

    def __post_init__(self) -> None:
        # In a table, "no threshold" is NaN.
        if self.threshold != self.threshold:
            object.__setattr__(self, "threshold", None)
        for name, value in vars(self).items():
            if value is None and name == "threshold":
                continue
            if not checks.is_number(value):
                raise TurnlabError(f"A policy's {name} must be a finite number, not {value!r}.")
            object.__setattr__(self, name, float(value))
        for name in ("timeout", "delay"):
            require_seconds(getattr(self, name), f"A policy's {name}")
        if not 0 <= self.delay <= self.timeout + EPSILON:
            raise TurnlabError(f"A policy needs 0 <= delay <= timeout, not {self.delay} and {self.timeout}.")
        if self.threshold is None and self.delay < self.timeout - EPSILON:
            raise TurnlabError("Without a threshold only the timeout can fire: make the delay equal to it.")

    def __str__(self) -> str:
        if self.threshold is None or self.delay >= self.timeout:
            return f"answer after {self.timeout:g} s of silence"
        return (
            f"answer after {self.delay:g} s of silence if the score is above {self.threshold:.4g}, "
            f"otherwise after {self.timeout:g} s"
        )

    def wait_after(self, scores: np.ndarray) -> np.ndarray:
        """The silence after which it answers, given each of these scores."""
        passed = scores > (np.inf if self.threshold is None else self.threshold)
        return np.where(passed, self.delay, self.timeout)


@dataclass(frozen=True)
class Curve:
    """A wait that shrinks as the score rises: straight lines between ``points`` of (score, seconds).

    The best score so far sets the wait. Without a score it is the longest, ``timeout``.

    >>> curve = Curve([(0.1, 2.0), (0.9, 0.4)])
    >>> curve.wait_after(np.array([0.0, 0.5, 1.0])).round(2).tolist()
    [2.0, 1.2, 0.4]
    """

    points: Sequence[tuple[float, float]]

    def __post_init__(self) -> None:
        try:
            points = tuple((float(score), round(float(wait), 9)) for score, wait in self.points)
        except (TypeError, ValueError):
            points = ()
        if not points or not np.isfinite(points).all():
            raise TurnlabError(
                f"A curve takes pairs of a score and seconds, as in [[0.1, 2.0], [0.9, 0.4]], not "
                f"{self.points!r:.80}."
            )
        for (score, wait), (higher, shorter) in itertools.pairwise(points):
            if higher <= score or shorter > wait:
                raise TurnlabError(
                    f"Along a curve the scores rise and the waits do not, but ({score:g}, {wait:g}) is "
                    f"followed by ({higher:g}, {shorter:g})."
                )
        if points[-1][1] < 0 or points[0][1] > LONGEST_WAIT:
            raise TurnlabError(
                f"A curve's waits are seconds, from 0 to {LONGEST_WAIT:g}, not {points!r:.80}."
            )
        object.__setattr__(self, "points", points)

    @property
    def delay(self) -> float:
        """The shortest wait."""
        return self.points[-1][1]

    @property
    def timeout(self) -> float:
        """The longest wait."""
        return self.points[0][1]

    def __str__(self) -> str:
        (low, _), (high, _) = self.points[0], self.points[-1]
        if self.delay == self.timeout:
            return f"answer after {self.timeout:g} s of silence"
        return (
            f"answer after a silence that shrinks from {self.timeout:g} s to {self.delay:g} s as the score "
            f"rises from {low:.4g} to {high:.4g}"
        )

    def wait_after(self, scores: np.ndarray) -> np.ndarray:
        """The silence after which it answers, given each of these scores."""
        return np.interp(scores, *np.transpose(self.points))


def reads_scores(policy: Policy | Curve) -> bool:
    """Whether it needs a detector."""
    return isinstance(policy, Curve) or policy.threshold is not None


def plain_timeout(seconds: float) -> Policy:
    """The policy that answers after this much silence, whatever the score."""
    return Policy(None, seconds, seconds)


@dataclass(frozen=True)
class ByState:
    """A policy, or a runtime's setting, for each value of ``column``. ``default`` serves any other value.

    >>> print(ByState("task", {"digits": Policy(None, 2, 2)}, default=Policy(None, 0.6, 0.6)))
    if task is digits, answer after 2 s of silence; otherwise answer after 0.6 s of silence
    """

    column: str
    policies: Mapping[str, Any]
    default: Any

    def __hash__(self) -> int:
        return hash((self.column, frozenset(self.policies.items()), self.default))

    def __str__(self) -> str:
        own = [f"if {self.column} is {state}, {policy}" for state, policy in self.policies.items()]
        return "; ".join([*own, f"otherwise {self.default}"])

    def policy_for(self, state: str) -> Any:
        """The policy that serves pauses with this value of ``column``."""
        return self.policies.get(state, self.default)


def policies_in(policy: Any) -> list[Any]:
    """The distinct policies of a ``ByState``, or any other policy alone."""
    if isinstance(policy, ByState):
        return list(dict.fromkeys([*policy.policies.values(), policy.default]))
    return [policy]


def default_of(policy: Any) -> Any:
    """The policy of a ``ByState`` that serves any other state, or any other policy itself."""
    return policy.default if isinstance(policy, ByState) else policy


def states_of(pauses: pd.DataFrame, column: str) -> np.ndarray:
    """Each pause's value of ``column``, as a ``ByState`` names it."""
    checks.require_columns(pauses, "A setting for each state takes pauses with that column", [column])
    return pauses[column].astype(object).fillna("(none)").astype(str).to_numpy(dtype=object)
