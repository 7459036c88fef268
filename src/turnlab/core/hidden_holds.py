"""Holds that a recorded bot hid. A caller who gives up when the bot speaks leaves what looks like an end.

The longest holds are then missing from the labels, and those are the ones that a setting cuts off. So on a
bot's calls a cutoff rate is ``(count + hidden_count) / (n + hidden_n)``, found in three steps:

1. ``truncation`` estimates how many holds were hidden and how long they were, from the holds that were over
   before the bot spoke. It gives many weighted fits, since short holds say little about long ones.
2. ``answer_times`` estimates when the setting would have answered in them, from the pauses most like them.
3. A hidden hold is cut off if it outlasts that answer.

The estimate is made once, for the whole table. Slices share it out among them, so that they add up.
"""

import functools
from collections.abc import Iterable, Sequence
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
from turnlab.core.pauses import LONGEST_HOLD, holds_and_ends, min_hold_of
from turnlab.core.truncation import Unseen, unseen_lengths

#: A bot that never starts sooner than this has heard every hold out.
HEARD_OUT = LONGEST_HOLD - 0.1
#: A hidden hold has no recorded length, so a slice by one of these columns has only the holds that were seen.
_LENGTH_COLUMNS = {"length", "duration"}
#: Added to weights that might all be zero, so that there is always a proportion to share by.
_NEVER_ZERO = 1e-9


class HiddenCutoffs(NamedTuple):
    """What hidden holds add to a rate: ``cutoffs`` to its events, and ``cases`` to its denominator."""

    cutoffs: np.ndarray
    cases: np.ndarray


class RecordedBot:
    """The bot in a table of pauses, and the holds that it must have hidden."""

    def __init__(self, pauses: pd.DataFrame, start: np.ndarray) -> None:
        self.pauses, self.start = pauses, start
        self._hold, self._end = holds_and_ends(pauses)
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
    def proxies(self) -> np.ndarray:
        """The positions of the pauses that show how a setting would treat a hidden hold.

        They are the longer half of the holds, which are most like the hidden ones, and the ends.
        """
        typical = np.median(self._duration[self._hold]) if self._hold.any() else 0.0
        return np.flatnonzero(self._end | (self._hold & (self._duration >= typical)))

    def cutoffs(self, fire: np.ndarray) -> np.ndarray:
        """How many hidden holds are cut off, shaped (fits, settings).

        ``fire`` has each setting's answer times in the ``proxies`` pauses, shaped (pauses, settings). It is
        NaN in a hold that was over before the answer came.
        """
        edges, hold = self.unseen.edges, self._hold[self.proxies]
        duration = self._duration[self.proxies][hold]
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

    def shares(self, fire: np.ndarray, parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each slice's weight among the hidden holds, and the chance that one of its own is cut off.

        ``fire`` has an answer time for every pause, and ``parts`` has the positions of each slice's pauses.
        A slice weighs as much as the holds seen in it, of callers whom the bot ever answered early. The
        chance comes from the whole table's hidden lengths and the slice's own answer times.
        """
        groups = self.pauses["group"]
        exposed = self._hold & groups.isin(groups[self.early]).to_numpy()
        counted_rows = next(rows for rows in (exposed, self._hold, self.early) if rows.any())
        is_proxy = np.isin(np.arange(len(fire)), self.proxies)
        outlasting = np.zeros(len(parts))
        for number, part in enumerate(parts):
            rows = part[is_proxy[part]] if is_proxy[part].any() else part
            holds, ends = rows[self._hold[rows]], rows[self._end[rows]]
            times, chance = answer_times(fire[holds], self._duration[holds], fire[ends])
            outlasting[number] = self.longer(times) @ chance
        weight = np.array([counted_rows[part].sum() for part in parts])
        return weight, np.nan_to_num(bootstrap.divide(outlasting, self.longer(np.zeros(1)))).clip(0, 1)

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


@dataclass(frozen=True, eq=False, kw_only=True)
class SliceRate(RateWithHidden):
    """A slice's cutoff rate. ``share`` is its part of the whole's hidden cutoffs and cases.

    ``hidden`` is that same part of each fit. Whether hidden holds count was settled for the whole.
    """

    share: tuple[float, float]

    @property
    def unseen(self) -> tuple[float, float]:
        return self.share

    def interval(self, block: np.ndarray, draws: np.ndarray, confidence: float) -> tuple[float, float]:
        low, high = super().interval(block, draws, confidence)
        return float(np.minimum(low, self.estimate())), high

    def _rates(
        self, cutoffs: np.ndarray | float, cases: np.ndarray | float, hidden: HiddenCutoffs
    ) -> np.ndarray:
        return np.minimum(bootstrap.divide(cutoffs + hidden.cutoffs, cases + hidden.cases), 1)


def metrics_with_hidden(
    outcomes: pd.DataFrame, parts: Sequence[np.ndarray], sliced_by: Iterable[str] = ()
) -> list[dict[str, Metric]]:
    """``metrics_of`` each slice, with the holds that a recorded bot hid in both cutoff rates.

    ``parts`` has the positions of each slice's rows, and together they are the whole table. ``sliced_by``
    names the columns that made them.
    """
    sliced = [metrics_of(outcomes.iloc[part]) for part in parts]
    bot = RecordedBot.of(outcomes) if "fire" in outcomes else None
    if bot is None or _LENGTH_COLUMNS & set(sliced_by):
        return sliced
    fire = outcomes["fire"].to_numpy(dtype=float)
    overall = sliced[0] if len(parts) == 1 else metrics_of(outcomes)
    weight, chance = bot.shares(fire, parts)
    for name, unit in (("cutoff_rate", "hold"), ("cutoff_turn_rate", "turn")):
        seen, (cutoffs, cases) = overall[name], bot.hidden(fire[bot.proxies, None], unit)
        if not seen.n:
            continue
        hidden = HiddenCutoffs(cutoffs[:, 0], cases[:, 0])
        whole = RateWithHidden(
            seen.total, seen.count, seen.per, hidden=hidden, weight=bot.unseen.weight, unit=unit
        )
        rates = [whole] if len(parts) == 1 else _share_out(whole, [m[name] for m in sliced], weight, chance)
        for metrics, rate in zip(sliced, rates, strict=True):
            metrics[name] = rate
    return sliced


def _share_out(
    whole: RateWithHidden, seen: Sequence[Metric], weight: np.ndarray, chance: np.ndarray
) -> list[RateWithHidden]:
    """Each slice's rate. ``weight`` and ``chance`` are those of ``RecordedBot.shares``."""
    all_cutoffs, all_cases = whole.unseen
    if whole.unit == "hold":
        cutoffs = apportion(all_cutoffs, weight * (chance + _NEVER_ZERO))
        spared = apportion(all_cases - all_cutoffs, weight * (1 - chance + _NEVER_ZERO))
        cases = np.round(cutoffs + spared, 1)
    else:  # Only a turn that has no cutoff yet can gain one.
        turns = np.array([rate.n for rate in seen])
        uncut = turns - np.array([rate.total.sum() for rate in seen])
        at_risk = (weight * chance + _NEVER_ZERO) * uncut / np.maximum(turns, 1)
        cutoffs, cases = apportion(all_cutoffs, at_risk, most=uncut), np.zeros(len(seen))

    fits = _added(whole.total.sum(), whole.n, whole.hidden, whole.unit)
    rates: list[RateWithHidden] = []
    for rate, own_cutoffs, own_cases, own_weight in zip(seen, cutoffs, cases, weight, strict=True):
        # Where the estimate rounds to nothing, the rare fits with hidden cutoffs still widen the interval.
        by_weight = own_weight / weight.sum()
        hidden = HiddenCutoffs(
            fits.cutoffs * (own_cutoffs / all_cutoffs if all_cutoffs else by_weight),
            fits.cases * (own_cases / all_cases if all_cases else by_weight),
        )
        share = float(own_cutoffs), float(own_cases)
        rates.append(
            SliceRate(
                rate.total,
                rate.count,
                rate.per,
                hidden=hidden,
                weight=whole.weight,
                unit=whole.unit,
                share=share,
            )
        )
    return rates


def apportion(total: float, weights: np.ndarray, most: np.ndarray | float = np.inf) -> np.ndarray:
    """Divide ``total`` in proportion to ``weights``, in tenths that add up to it (by largest remainders).

    A part that would pass its ``most`` gets that, and the others divide the rest.

    >>> apportion(1.0, np.array([1, 1, 1])).tolist()
    [0.4, 0.3, 0.3]
    >>> apportion(6.0, np.array([4, 1, 1]), most=np.array([1, 9, 9])).tolist()
    [1.0, 2.5, 2.5]
    """
    tenths, limit = round(10 * total), 10 * np.broadcast_to(most, weights.shape)
    exact, is_open = np.zeros(len(weights)), weights > 0
    while is_open.any():
        exact[is_open] = (tenths - exact[~is_open].sum()) * weights[is_open] / weights[is_open].sum()
        over = exact > limit
        if not over.any():
            break
        exact[over], is_open[over] = limit[over], False
    parts = np.floor(exact + 1e-9)
    parts[np.argsort(parts - exact, kind="stable")[: round(exact.sum() - parts.sum())]] += 1
    return parts / 10
