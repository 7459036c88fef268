"""What a recorded bot hid. A caller who gives up when it starts to speak leaves what looks like an end."""

import functools

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData
from turnlab._base.wording import counted
from turnlab.corpus.labelling import LONGEST_HOLD
from turnlab.corpus.recorded_bot import BOT_START
from turnlab.corpus.tables import MIN_HOLD
from turnlab.stats.guarantee import Budget
from turnlab.stats.truncation import Unseen, unseen_lengths

#: A bot that never starts sooner than this has heard every hold out.
HEARD_OUT = LONGEST_HOLD - 0.1
_FEWEST_REPLIES = 5


class RecordedBot:
    """The bot in a table of pauses, and the holds that it must have hidden."""

    def __init__(self, pauses: pd.DataFrame, start: np.ndarray) -> None:
        self.pauses, self.start = pauses, start
        self._hold, self._end = ((pauses["label"] == label).to_numpy(dtype=bool) for label in ("hold", "end"))
        #: The pauses that it cut short, and the holds among them.
        self.early = (self._hold | self._end) & (start < HEARD_OUT)
        self.cut = self._hold & self.early
        self._replies = start[self.early]

    @staticmethod
    def of(pauses: pd.DataFrame) -> "RecordedBot | None":
        """None if no bot spoke in these pauses, or if it heard them all out."""
        if BOT_START not in pauses:
            return None
        bot = RecordedBot(pauses, checks.numbers(pauses, BOT_START, "pauses", "pause_id", optional=True))
        return bot if bot.early.any() else None

    @property
    def usual_start(self) -> float:
        """The median time at which it began to speak."""
        return float(np.median(self._replies))

    @property
    def observed_until(self) -> float:
        """Longer holds were mostly not heard out. A bot that told holds from ends heard more of them."""
        return max(self.unseen.horizon, self.usual_start)

    @property
    def steady(self) -> bool:
        """Whether it started at about the same time in every pause, as a plain timeout does."""
        first, third = np.quantile(self._replies, [0.25, 0.75])
        alike = len(self._replies) >= _FEWEST_REPLIES and third - first <= self.usual_start / 2
        return bool(alike and self.observed_until <= 1.25 * self.usual_start + 0.05)

    @functools.cached_property
    def unseen(self) -> Unseen:
        """The hidden holds' lengths, extrapolated from the holds that were heard out."""
        duration = self.pauses["duration"].to_numpy(dtype=float)
        deadlines = np.nan_to_num(self.start[self._end | self.cut], nan=np.inf)
        shortest = min(self.pauses.attrs.get("min_hold", MIN_HOLD), LONGEST_HOLD - 0.5)
        heard = duration[self._hold & ~self.cut]
        return unseen_lengths(heard, duration[self.cut], deadlines, shortest, LONGEST_HOLD)

    def longer(self, waits: np.ndarray) -> np.ndarray:
        """The expected number of hidden holds that outlast each of ``waits``."""
        return np.interp(waits, self.unseen.edges, self.unseen.weight @ self.unseen.longer)

    def cutoffs(self, fire: np.ndarray) -> np.ndarray:
        """How many hidden holds are cut off, shaped (fits, candidates).

        Each candidate answers in them at a time drawn from its column of ``fire``.
        """
        edges = self.unseen.edges
        position = np.interp(fire, edges, np.arange(len(edges)))
        below = np.minimum(position.astype(int), len(edges) - 2)
        column = np.broadcast_to(np.arange(fire.shape[1]), fire.shape)
        share = np.zeros((len(edges), fire.shape[1]))
        np.add.at(share, (below, column), below + 1 - position)
        np.add.at(share, (below + 1, column), position - below)
        return self.unseen.longer @ share / len(fire)

    def refusal(self, budget: Budget, heard_out: int) -> NotEnoughData:
        """Why no budget can be promised, when only ``heard_out`` callers were never cut short."""
        have = f"{heard_out:,} of these callers" if heard_out else "none of these callers"
        return NotEnoughData(
            f"No setting can be vouched for with {budget} from these calls. The recorded bot began to "
            f"speak before long pauses were over, and a caller who then gave up left what looks "
            "like an end, so more calls like these will not help. It takes at least "
            f"{counted(budget.fewest_groups, 'caller')} served with a wait of {LONGEST_HOLD:g} s, which an "
            f"export can give to a random share of calls (long_wait_share); {have} had that. If a person "
            'answered these calls, load them with agent="human".',
            self.pauses["group"].nunique(),
        )
