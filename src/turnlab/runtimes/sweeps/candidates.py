"""Replayed settings, in the form that the selection procedure takes.

Their errors and waits are the replay's. Only their order comes from a model: each setting is taken to be
the policy that it nominally runs, and the core's smoother says how many holds that would cut off.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab.analysis.candidates import PauseCandidates, Pick
from turnlab.analysis.smoothing import LEAST_SEPARATION, Family, Smoother, Surface
from turnlab.endpointing.evidence import Evidence, gather
from turnlab.endpointing.grid import Grid
from turnlab.endpointing.outcomes import HORIZON
from turnlab.endpointing.policy import EPSILON, ByState, Policy
from turnlab.runtimes.sweeps import wording
from turnlab.stats import selection
from turnlab.stats.selection import Order

#: Another VAD also changes barge-in, so it has to be this much quicker to be preferred.
_PRICE_OF_ANOTHER_VAD = 1.05
#: Per-state settings share the options of the single setting at this smoothed cutoff rate.
_TYPICAL_RATE = 0.1


class Traits(NamedTuple):
    """What the order knows of each setting, beside the calls."""

    #: The policy that it amounts to on the labels' clock. Without a model, the delay is the timeout.
    threshold: np.ndarray
    delay: np.ndarray
    timeout: np.ndarray
    #: The longest wait that it is set to.
    longest: np.ndarray
    #: The number of the scores table that it gets, or -1.
    scores: np.ndarray
    #: Settings with the same number differ only in what an agent can change during a call.
    family: np.ndarray
    other_vad: np.ndarray
    offered: np.ndarray


@dataclass(frozen=True, eq=False)
class Replayed:
    """What each of the ``picks`` did. Arrays have a row for each, and a column for each pause."""

    picks: Sequence[Pick]
    traits: Traits
    pauses: pd.DataFrame
    earliest: np.ndarray
    scores: Sequence[pd.DataFrame]
    #: Whether the pause was cut off, whether in the speech before it, and when it was answered.
    cut: np.ndarray
    mid_speech: np.ndarray
    fire: np.ndarray
    outcomes: Callable[[Pick], pd.DataFrame]


class Settings(PauseCandidates):
    """The settings of one sweep. A runtime can commit in mid-speech, and so cut off a turn without holds."""

    def __init__(self, replayed: Replayed, per: str) -> None:
        super().__init__(replayed.pauses, replayed.earliest, per)
        self.replayed, traits = replayed, replayed.traits
        self._position = {pick: position for position, pick in enumerate(replayed.picks)}
        waits = np.union1d(traits.delay, traits.timeout)
        #: For each scores table: the settings that get it, its smoother, and their positions in that.
        self._smoothed: dict[int, tuple[np.ndarray, Smoother, np.ndarray]] = {}
        for number in np.unique(traits.scores):
            own = np.flatnonzero(traits.scores == number)
            evidence = gather(self.pauses, replayed.scores[number] if number >= 0 else None)
            self._smoothed[number] = (own, *self._smoother_of(evidence, own, waits))

    def _smoother_of(
        self, evidence: Evidence, own: np.ndarray, waits: np.ndarray
    ) -> tuple[Smoother, np.ndarray]:
        traits = self.replayed.traits
        delay, timeout = (
            np.searchsorted(waits, traits.delay[own]),
            np.searchsorted(waits, traits.timeout[own]),
        )
        # The smoother lists the plain timeouts, and then the other pairs of waits for each threshold.
        codes, pair = np.unique(
            ((delay < timeout) * len(waits) + delay) * len(waits) + timeout, return_inverse=True
        )
        grid = Grid(
            np.unique(traits.threshold[own]), waits, codes // len(waits) % len(waits), codes % len(waits)
        )
        smoother = Smoother(evidence, grid, self.bot)
        level = np.minimum(
            np.searchsorted(smoother.thresholds, traits.threshold[own]), len(smoother.thresholds) - 1
        )
        return smoother, np.where(delay < timeout, pair + level * (len(codes) - smoother.plain), pair)

    def plain_timeouts(self) -> list[Pick]:
        traits = self.replayed.traits
        plain = np.flatnonzero((traits.scores < 0) & traits.offered & ~traits.other_vad)
        return [self.replayed.picks[position] for position in plain.tolist()]

    def surface(self, rows: np.ndarray) -> Surface:
        """Each setting's smoothed cutoff rate and measured mean wait, on the pauses of a mask."""
        replayed, holds, ends = self.replayed, rows & self.hold, rows & self.end
        rate = replayed.mid_speech[:, holds].sum(axis=1) / max(holds.sum(), 1)
        for own, smoother, positions in self._smoothed.values():
            rate[own] += smoother.surface(rows).rate[positions]
        wait = replayed.fire[:, ends].sum(axis=1, dtype=float) / max(ends.sum(), 1)
        return Surface(np.minimum(rate, 1.0), wait, int(holds.sum()), int(ends.sum()))

    def _single_order(self, rows: np.ndarray, max_wait: float) -> Order:
        surface, steps = self.surface(rows), self._worth_trying(rows, max_wait)
        if len(steps):
            safest, steps = self._safest(steps), self._front(surface, steps)
            steps = np.append(safest, steps[steps != safest])
        return Order([self.replayed.picks[step] for step in steps], surface.rate[steps], surface.wait[steps])

    def _family(self, rows: np.ndarray, max_wait: float) -> Family | None:
        surface, among = self.surface(rows), self._worth_trying(rows, max_wait)
        if not len(among):
            return None
        picks, family, steps = self.replayed.picks, self.replayed.traits.family, self._front(surface, among)
        typical = steps[np.abs(surface.rate[steps] - _TYPICAL_RATE).argmin()]
        among = among[family[among] == family[typical]]
        return Family(
            picks[typical].detector,
            surface,
            self.surface,
            among,
            self._safest(among),
            lambda n: picks[n].policy,
        )

    def _worth_trying(self, rows: np.ndarray, max_wait: float) -> np.ndarray:
        """The offered settings, without those of a model that tells nothing, if there are others."""
        traits = self.replayed.traits
        offered = traits.offered & (traits.longest <= max_wait + EPSILON)
        useful = offered.copy()
        for number, (own, smoother, _) in self._smoothed.items():
            if number >= 0 and smoother.separation(rows) < LEAST_SEPARATION:
                useful[own] = False
        has_plain = (offered & (traits.scores < 0)).sum() > 1
        return np.flatnonzero(useful if has_plain else offered)

    def _front(self, surface: Surface, among: np.ndarray) -> np.ndarray:
        price = np.where(self.replayed.traits.other_vad[among], _PRICE_OF_ANOTHER_VAD, 1.0)
        return among[selection.front(surface.rate[among], price * surface.wait[among])]

    def _safest(self, among: np.ndarray) -> int:
        """The one with the longest waits, whatever the data."""
        traits = self.replayed.traits
        keys = (traits.threshold, traits.timeout, traits.delay, ~traits.other_vad)
        return int(among[np.lexsort([key[among] for key in keys])[-1]])

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Any setting can miss an end, which is charged the horizon."""
        earliest, each = self.earliest[self.end], np.ones(len(candidates))
        return -earliest.max() * each, (HORIZON - earliest.min()) * each

    def describe(self, pick: Pick) -> str:
        if isinstance(pick.policy, ByState):
            return super().describe(pick)
        return wording.end_of_turn(pick.policy, super().describe(pick))

    def _single_cut(self, picks: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        return self.replayed.cut[[self._position[pick] for pick in picks]][:, rows].T

    def _single_fire(self, picks: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        # The judge rounds times to five places, and single precision keeps those.
        return self.replayed.fire[[self._position[pick] for pick in picks]][:, rows].T.astype(float).round(5)

    def _single_outcomes(self, pick: Pick) -> pd.DataFrame:
        return self.replayed.outcomes(pick)

    def _single_longest(self, pick: Pick) -> float:
        return float(self.replayed.traits.longest[self._position[pick]])

    def _asks(self, policy: Any) -> bool:
        return policy.has_model

    def _policy(self, pick: Pick) -> Policy | None:
        return pick.policy.nominal_policy

    def _smoother(self, pick: Pick) -> Smoother:
        return self._smoothed[self.replayed.traits.scores[self._position[pick]]][1]


def numbered(keys: Sequence[Hashable]) -> np.ndarray:
    """The same number for equal keys, counted from 0 in the order in which they first come."""
    numbers: Mapping[Hashable, int] = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])
