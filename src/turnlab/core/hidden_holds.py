"""What a recorded bot hid. A caller who gives up when it starts to speak leaves what looks like an end.

So a cutoff rate on a bot's calls has two parts: the cutoffs that were seen, and those among the hidden holds.
Both follow from the outcomes table alone, which gives a setting the same rate wherever it is shown.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import NotEnoughData
from turnlab._base.wording import counted
from turnlab.core import bootstrap
from turnlab.core.guarantee import Budget
from turnlab.core.metrics import Metric, metrics_of
from turnlab.core.pauses import LONGEST_HOLD, min_hold_of
from turnlab.core.truncation import Unseen, unseen_lengths

#: A bot that never starts sooner than this has heard every hold out.
HEARD_OUT = LONGEST_HOLD - 0.1
_FEWEST_REPLIES = 5
#: A hidden hold has no recorded length, so a slice by one of these columns has only the holds that were seen.
_LENGTH_COLUMNS = {"length", "duration"}


class HiddenCutoffs(NamedTuple):
    """What hidden holds add to a rate: ``cutoffs`` to its events, and ``cases`` to its denominator."""

    cutoffs: np.ndarray
    cases: np.ndarray


class RecordedBot:
    """The bot in a table of pauses, and the holds that it must have hidden."""

    def __init__(self, pauses: pd.DataFrame, start: np.ndarray) -> None:
        self.pauses, self.start = pauses, start
        self._hold, self._end = ((pauses["label"] == label).to_numpy(dtype=bool) for label in ("hold", "end"))
        self._duration = pauses["duration"].to_numpy(dtype=float)
        #: The pauses that it cut short, and the holds among them.
        self.early = (self._hold | self._end) & (start < HEARD_OUT)
        self.cut = self._hold & self.early
        self._replies = start[self.early]

    @staticmethod
    def of(pauses: pd.DataFrame) -> "RecordedBot | None":
        """None if no bot spoke in these pauses, or if it heard them all out."""
        if "bot_start" not in pauses:
            return None
        bot = RecordedBot(pauses, checks.numbers(pauses, "bot_start", "pauses", "pause_id", optional=True))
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
        deadlines = np.nan_to_num(self.start[self._end | self.cut], nan=np.inf)
        shortest = min(min_hold_of(self.pauses), LONGEST_HOLD - 0.5)
        heard = self._duration[self._hold & ~self.cut]
        return unseen_lengths(heard, self._duration[self.cut], deadlines, shortest, LONGEST_HOLD)

    def longer(self, waits: np.ndarray) -> np.ndarray:
        """The expected number of hidden holds that outlast each of ``waits``."""
        return np.interp(waits, self.unseen.edges, self.unseen.weight @ self.unseen.longer)

    @functools.cached_property
    def telling(self) -> np.ndarray:
        """The positions of the pauses that show how a setting would treat a hidden hold.

        They are the longer half of the holds, which are most like the hidden ones, and the ends.
        """
        typical = np.median(self._duration[self._hold]) if self._hold.any() else 0.0
        return np.flatnonzero(self._end | (self._hold & (self._duration >= typical)))

    def cutoffs(self, fire: np.ndarray) -> np.ndarray:
        """How many hidden holds are cut off, shaped (fits, settings).

        ``fire`` has each setting's answer times in the ``telling`` pauses, shaped (pauses, settings). It is
        NaN in a hold that was over before the answer came.
        """
        edges, hold = self.unseen.edges, self._hold[self.telling]
        duration = self._duration[self.telling][hold]
        share = np.zeros((len(edges), fire.shape[1]))
        for column, own in enumerate(fire.T):
            times, chance = answer_times(own[hold], duration, own[~hold])
            position = np.interp(times, edges, np.arange(len(edges)))
            below = np.minimum(position.astype(int), len(edges) - 2)
            share[:, column] = np.bincount(below, chance * (below + 1 - position), len(edges))
            share[:, column] += np.bincount(below + 1, chance * (position - below), len(edges))
        return self.unseen.longer @ share

    def hidden(self, fire: np.ndarray, per: str) -> HiddenCutoffs:
        """What each fit adds to each setting's rate per "hold" or "turn". ``fire`` is as in ``cutoffs``."""
        cutoffs = self.cutoffs(fire)
        if per == "turn":  # A hidden hold looks like the end of a turn, so its turn is counted already.
            return HiddenCutoffs(cutoffs, np.zeros_like(cutoffs))
        return HiddenCutoffs(cutoffs, np.broadcast_to(self.unseen.longer[:, :1], cutoffs.shape))

    def rates(self, cutoffs: np.ndarray, cases: float, fire: np.ndarray, per: str) -> np.ndarray:
        """Each setting's rate as ``summarize`` gives it, from its seen ``cutoffs`` among ``cases``."""
        added = _expected(cutoffs, cases, self.hidden(fire, per), self.unseen.weight, per)
        return bootstrap.divide(cutoffs + added.cutoffs, cases + added.cases)

    def refusal(self, budget: Budget, heard_out: int) -> NotEnoughData:
        """Why no budget can be promised, when only ``heard_out`` callers were never cut short."""
        have = f"{heard_out:,} of these callers" if heard_out else "none of these callers"
        return NotEnoughData(
            f"No setting can be vouched for with {budget} from these calls. The recorded bot began to "
            f"speak before long pauses were over, and a caller who then gave up left what looks "
            "like an end, so more calls like these will not help. It takes at least "
            f"{counted(budget.fewest_groups, 'caller')} served with a wait of {LONGEST_HOLD:g} s, which a "
            f"LiveKit or Pipecat export can give to a random share of calls (long_wait_share); {have} had "
            'that. If a person answered these calls, load them with agent="human".',
            self.pauses["group"].nunique(),
        )


def answer_times(
    in_holds: np.ndarray, duration: np.ndarray, in_ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The times at which a setting answers in a hold that lasts long enough, and the chance of each.

    A replay or a log shows no answer in a hold that was over first, only that it would have come later. So
    this is Kaplan and Meier's estimate. Beyond the longest such hold, the waits after ends stand in.

    >>> answer_times(np.array([0.5, np.nan]), np.array([0.9, 0.8]), np.array([0.5, 0.5, 3.0]))
    (array([0.5, 3. ]), array([0.5, 0.5]))
    """
    answered = ~np.isnan(in_holds)
    times = np.where(answered, in_holds, duration)
    order = np.lexsort((~answered, times))
    times, answered = times[order], answered[order]
    waiting = np.cumprod(np.append(1.0, 1 - answered / np.arange(len(times), 0, -1)))
    longest = times.max(initial=0.0)
    later = in_ends[in_ends >= longest]
    if not len(later):
        later = np.array([longest])
    chance = np.append(-np.diff(waiting)[answered], np.full(len(later), waiting[-1] / len(later)))
    return np.append(times[answered], later), chance


def _added(
    cutoffs: np.ndarray | float, cases: np.ndarray | float, hidden: HiddenCutoffs, per: str
) -> HiddenCutoffs:
    """The part of ``hidden`` that counts beside the seen ``cutoffs`` among ``cases``.

    A turn is cut off only once. And hidden holds are left out where they would lower the rate: they are long
    holds, so that would only show a curve that fits badly.
    """
    seen = np.nan_to_num(bootstrap.divide(cutoffs, cases))
    if per == "turn":
        return HiddenCutoffs(np.minimum(hidden.cutoffs, cases) * (1 - seen), hidden.cases)
    counts = hidden.cutoffs > seen * hidden.cases
    return HiddenCutoffs(hidden.cutoffs * counts, hidden.cases * counts)


def _expected(
    cutoffs: np.ndarray | float, cases: float, hidden: HiddenCutoffs, weight: np.ndarray, per: str
) -> HiddenCutoffs:
    """``_added`` on average over the fits, rounded as it is printed so that a reader's sum gives the rate."""
    mean = HiddenCutoffs(*(_rounded(weight @ part) for part in hidden))
    return HiddenCutoffs(*map(_rounded, _added(cutoffs, cases, mean, per)))


def _rounded(count: np.ndarray) -> np.ndarray:
    return np.where(count < 10, np.round(count, 1), np.round(count))


@dataclass(frozen=True, eq=False, kw_only=True)
class RateWithHidden(Metric):
    """A cutoff rate on a bot's calls. ``total`` and ``count`` are what was seen."""

    #: With an entry for each fit of the hidden holds' lengths, as ``weight`` has.
    hidden: HiddenCutoffs
    weight: np.ndarray
    unit: str

    @property
    def unseen(self) -> tuple[float, float]:
        added = _expected(self.total.sum(), self.n, self.hidden, self.weight, self.unit)
        return float(added.cutoffs), float(added.cases)

    def estimate(self) -> float:
        cutoffs, cases = self.unseen
        return float(bootstrap.divide(self.total.sum() + cutoffs, self.n + cases))

    def replicates(self, draws: np.ndarray) -> np.ndarray:
        """Each replicate takes one fit. Two settings on the same pauses take the same ones."""
        fit = np.searchsorted(self.weight.cumsum(), (np.arange(len(draws)) + 0.5) / len(draws))
        hidden = HiddenCutoffs(self.hidden.cutoffs[fit], self.hidden.cases[fit])
        return self._rates(draws @ self.total, draws @ self.count, hidden)

    def interval(self, block: np.ndarray, draws: np.ndarray, confidence: float) -> tuple[float, float]:
        """The low edge stays that of what was seen: it may be that no caller gave up."""
        low, high = super().interval(block, draws, confidence)
        if np.isnan(high):
            return low, high
        highs = self._rates(high * self.n, self.n, self.hidden)
        high = np.quantile(highs, (1 + confidence) / 2, weights=self.weight, method="inverted_cdf")
        return low, max(float(high), self.estimate())

    def _rates(
        self, cutoffs: np.ndarray | float, cases: np.ndarray | float, hidden: HiddenCutoffs
    ) -> np.ndarray:
        added = _added(cutoffs, cases, hidden, self.unit)
        return bootstrap.divide(cutoffs + added.cutoffs, cases + added.cases)


def metrics_with_hidden(outcomes: pd.DataFrame, sliced_by: Iterable[str] = ()) -> dict[str, Metric]:
    """``metrics_of``, with the holds that a recorded bot hid in both cutoff rates."""
    metrics = metrics_of(outcomes)
    if "fire" not in outcomes or _LENGTH_COLUMNS & set(sliced_by):
        return metrics
    bot = RecordedBot.of(outcomes)
    if bot is None:
        return metrics
    fire = outcomes["fire"].to_numpy(dtype=float)[bot.telling, None]
    for name, unit in (("cutoff_rate", "hold"), ("cutoff_turn_rate", "turn")):
        seen, (cutoffs, cases) = metrics[name], bot.hidden(fire, unit)
        if seen.n:
            hidden = HiddenCutoffs(cutoffs[:, 0], cases[:, 0])
            metrics[name] = RateWithHidden(
                seen.total, seen.count, seen.per, hidden=hidden, weight=bot.unseen.weight, unit=unit
            )
    return metrics
