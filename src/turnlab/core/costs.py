"""What a turn costs a caller, in seconds: the time until the reply, and a price for each cutoff."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from turnlab.core.policies import EPSILON

#: Both are assumptions. A cancelled reply still splits the caller's turn, and may have called a tool.
CUTOFF_COST, CANCELLED_COST = 3.0, 1.0


@dataclass(frozen=True)
class Costs:
    """The prices of a cutoff, and the timing that turns a wait into a reply.

    Attributes:
        cutoff: The seconds that a cutoff is worth if the caller hears the agent start to speak.
        cancelled: The same if the caller goes on first, so that the reply is cancelled.
        preparing: The work on a reply that overlaps the wait. It is 0 without preemptive generation.
        speaking: The time from there to the agent's first sound. If it is not known, every cutoff is heard.
        speaking_median: Its median, which decides whether a cutoff is heard, since a few slow replies
            inflate the mean. By default it is ``speaking``.

    >>> Costs(preparing=0.75, speaking=0.5).reply(np.array([0.25, 2.0])).tolist()
    [1.25, 2.5]
    """

    cutoff: float = CUTOFF_COST
    cancelled: float = CANCELLED_COST
    preparing: float = 0.0
    speaking: float | None = None
    speaking_median: float | None = None

    def reply(self, wait: np.ndarray) -> np.ndarray:
        """The seconds from the caller's last word to the agent's first."""
        ready = np.maximum(wait, self.preparing) if self.preparing else wait
        return ready + (self.speaking or 0.0)

    def heard_after(self, wait: np.ndarray) -> np.ndarray:
        """The seconds from the caller's last word until a typical reply is heard."""
        if self.speaking is None or self.speaking_median is None:
            return self.reply(wait)
        return self.reply(wait) - self.speaking + self.speaking_median

    def is_heard(self, duration: np.ndarray, fire: np.ndarray) -> np.ndarray:
        """Whether the caller hears a cutoff at ``fire``, because their hold outlasts the reply time too."""
        if self.speaking is None:
            return np.ones(fire.shape, dtype=bool)
        return (fire >= 0) & (duration > self.heard_after(fire) + EPSILON)

    def with_replies(self, outcomes: pd.DataFrame) -> pd.DataFrame:
        """The outcomes with the columns ``reply_time`` and ``cutoff_heard``, if the timing is known."""
        if self.speaking is None:
            return outcomes
        duration, fire, wait = (
            outcomes[name].to_numpy(dtype=float) for name in ("duration", "fire", "latency")
        )
        is_cut = (outcomes["label"] == "hold") & (outcomes["verdict"] == "cutoff")
        return outcomes.assign(
            reply_time=self.reply(wait), cutoff_heard=is_cut & self.is_heard(duration, fire)
        )

    def charged(self, outlasting: Callable[[np.ndarray], np.ndarray], wait: np.ndarray) -> np.ndarray:
        """The cutoffs at each ``wait``, with a cancelled one counted as its share of a heard one.

        ``outlasting`` gives how many holds last longer than each of some times.
        """
        if self.speaking is None:
            return outlasting(wait)
        share = min(self.cancelled / self.cutoff, 1.0)
        return share * outlasting(wait) + (1 - share) * outlasting(self.heard_after(wait))


#: Where nothing is known of the reply: it is the wait, and every cutoff is heard.
WAIT_ONLY = Costs()
