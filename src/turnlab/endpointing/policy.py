"""When the agent answers."""

from dataclasses import dataclass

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
