"""When the agent answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError

#: A pause must outlast a wait by more than this to be cut off, so that 0.1 + 0.2 does not outlast 0.3.
EPSILON = 1e-9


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
        return self.policies.get(state, self.default)


def policies_in(policy: Any) -> list[Any]:
    """The distinct policies of a ``ByState``, or any other policy alone."""
    if isinstance(policy, ByState):
        return list(dict.fromkeys([*policy.policies.values(), policy.default]))
    return [policy]


def states_of(pauses: pd.DataFrame, column: str) -> np.ndarray:
    """Each pause's value of ``column``, as a ``ByState`` names it."""
    checks.require_columns(pauses, "A setting for each state takes pauses with that column", [column])
    return pauses[column].astype(object).fillna("(none)").astype(str).to_numpy(dtype=object)
