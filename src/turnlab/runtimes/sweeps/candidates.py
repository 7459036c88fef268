"""Replayed settings, in the form that the selection procedure takes.

Their errors and waits are the replay's. Only their order comes from a model: each setting is taken to be
the policy that it nominally runs, and the core's smoother says how many holds that would cut off.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab.analysis.candidates import SILENCE, Family, PauseCandidates, Pick
from turnlab.analysis.per_state import PerState
from turnlab.analysis.smoothing import Smoother, Surface
from turnlab.endpointing.evidence import Evidence, gather
from turnlab.endpointing.grid import Grid
from turnlab.endpointing.outcomes import HORIZON
from turnlab.runtimes.settings.base import Setting
from turnlab.stats import selection
from turnlab.stats.metrics import turn_numbers
from turnlab.stats.selection import Order, Totals

#: Settings with a model are used if it tells ends from holds by this many standard errors.
_LEAST_SEPARATION = 2.0
#: Another VAD also changes barge-in, so it has to be this much quicker to be preferred.
_PRICE_OF_ANOTHER_VAD = 1.05
#: Per-state settings share the options of the single setting at this smoothed cutoff rate.
_TYPICAL_RATE = 0.05


@dataclass(frozen=True)
class Tried:
    """A row of a sweep. It prints in words."""

    position: int
    setting: Setting
    describe: Callable[[Setting], str]

    def __str__(self) -> str:
        return self.describe(self.setting)


class Traits(NamedTuple):
    """What the order knows of each setting, beside the calls."""

    #: The policy that it amounts to on the labels' clock. Without a model, the delay is the timeout.
    threshold: np.ndarray
    delay: np.ndarray
    timeout: np.ndarray
    #: The number of the scores table that it gets, or -1.
    scores: np.ndarray
    #: Settings with the same number differ only in what an agent can change during a call.
    kin: np.ndarray
    other_vad: np.ndarray
    offered: np.ndarray


@dataclass(frozen=True, eq=False)
class Replayed:
    """What each of the ``tried`` settings did. Arrays have a row for each."""

    tried: Sequence[Tried]
    traits: Traits
    detector: str
    pauses: pd.DataFrame
    earliest: np.ndarray
    scores: Sequence[pd.DataFrame]
    #: For each pause, whether it was cut off, and whether in the speech before it. For each end, the wait.
    cut: np.ndarray
    mid_speech: np.ndarray
    fire: np.ndarray
    outcomes: Callable[[Setting], pd.DataFrame]


class _InReplay(PauseCandidates):
    """A runtime can commit in mid-speech, which cuts a turn off even if it has no hold."""

    def totals(self, candidates: Sequence[Any], groups: np.ndarray) -> Totals:
        found = super().totals(candidates, groups)
        if self.per != "turn":
            return found
        rows = np.flatnonzero(self.rows_of(groups))
        cut = pd.DataFrame(self.cut(candidates, rows))
        turns = cut.groupby([self.group[rows], turn_numbers(self.pauses)[rows]]).any()
        return Totals(turns.groupby(level=0).sum().to_numpy(dtype=float), found.waits)


class SettingsByState(_InReplay, PerState):
    """One replayed setting for each dialogue state."""


class Settings(_InReplay):
    """The settings of one sweep. A candidate is a ``Pick`` whose policy is a ``Tried``."""

    def __init__(self, replayed: Replayed, per: str) -> None:
        super().__init__(replayed.pauses, replayed.earliest, per)
        self.replayed, traits = replayed, replayed.traits
        self._end_number = np.cumsum(self.end) - 1
        waits = np.union1d(traits.delay, traits.timeout)
        #: For each scores table: the settings that get it, its smoother, and their positions in that.
        self._smoothed: dict[int, tuple[np.ndarray, Smoother, np.ndarray]] = {}
        for number in np.unique(traits.scores):
            own = np.flatnonzero(traits.scores == number)
            evidence = gather(self.pauses, replayed.scores[number] if number >= 0 else None)
            self._smoothed[number] = (own, *self._smoother(evidence, own, waits))

    def _smoother(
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

    def pick(self, position: int) -> Pick:
        asks = self.replayed.traits.scores[position] >= 0
        return Pick(self.replayed.detector if asks else SILENCE, self.replayed.tried[position])

    def surface(self, rows: np.ndarray) -> Surface:
        """Each setting's smoothed cutoff rate and measured mean wait, on the pauses of a mask."""
        replayed, holds, ends = self.replayed, rows & self.hold, rows[self.end]
        rate = replayed.mid_speech[:, holds].sum(axis=1) / max(holds.sum(), 1)
        for own, smoother, positions in self._smoothed.values():
            rate[own] += smoother.surface(rows).rate[positions]
        wait = replayed.fire[:, ends].sum(axis=1, dtype=float) / max(ends.sum(), 1)
        return Surface(np.minimum(rate, 1.0), wait, int(holds.sum()), int(ends.sum()))

    def order(self, groups: np.ndarray) -> Order:
        rows = self.rows_of(groups)
        surface, among = self.surface(rows), self._worth_trying(rows)
        safest, steps = self._safest(among), self._front(surface, among)
        steps = np.append(safest, steps[steps != safest])
        return Order([self.pick(step) for step in steps], surface.rate[steps], surface.wait[steps])

    def switchable(self, rows: np.ndarray) -> Family:
        surface, among, kin = self.surface(rows), self._worth_trying(rows), self.replayed.traits.kin
        steps = self._front(surface, among)
        typical = steps[np.abs(surface.rate[steps] - _TYPICAL_RATE).argmin()]
        among = among[kin[among] == kin[typical]]
        return Family(
            self.pick(typical).detector, surface, self.surface, among, self._safest(among), self.pick
        )

    def _worth_trying(self, rows: np.ndarray) -> np.ndarray:
        """The offered settings, without those of a model that tells nothing, if there are others."""
        offered = self.replayed.traits.offered
        useful = offered.copy()
        for number, (own, smoother, _) in self._smoothed.items():
            if number >= 0 and smoother.separation(rows) < _LEAST_SEPARATION:
                useful[own] = False
        has_plain = (offered & (self.replayed.traits.scores < 0)).sum() > 1
        return np.flatnonzero(useful if has_plain else offered)

    def _front(self, surface: Surface, among: np.ndarray) -> np.ndarray:
        price = np.where(self.replayed.traits.other_vad[among], _PRICE_OF_ANOTHER_VAD, 1.0)
        return among[selection.front(surface.rate[among], price * surface.wait[among])]

    def _safest(self, among: np.ndarray) -> int:
        """The one with the longest waits, whatever the data."""
        traits = self.replayed.traits
        keys = (traits.threshold, traits.timeout, traits.delay, ~traits.other_vad)
        return int(among[np.lexsort([key[among] for key in keys])[-1]])

    def cut(self, candidates: Sequence[Pick], holds: np.ndarray) -> np.ndarray:
        return self.replayed.cut[positions_of(candidates)][:, holds].T

    def fire(self, candidates: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        """The replay's own waits after ends. A hold is over too soon to tell, so there it is the policy's."""
        positions, traits = positions_of(candidates), self.replayed.traits
        fire = self.replayed.fire[positions][:, self._end_number[rows]].T.astype(float)
        if (holds := ~self.end[rows]).any():
            for column, position in enumerate(positions):
                evidence = self._smoothed[traits.scores[position]][1].evidence
                crossing = evidence.crossings(traits.threshold[position])[rows[holds]]
                fire[holds, column] = np.clip(crossing, traits.delay[position], traits.timeout[position])
        return fire

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Any setting can miss an end, which is charged the horizon."""
        earliest, each = self.earliest[self.end], np.ones(len(candidates))
        return -earliest.max() * each, (HORIZON - earliest.min()) * each

    def outcomes(self, candidate: Pick) -> pd.DataFrame:
        return self.replayed.outcomes(candidate.policy.setting)


def positions_of(candidates: Sequence[Pick]) -> list[int]:
    """The rows of the sweep that these picks stand for."""
    return [candidate.policy.position for candidate in candidates]


def numbered(keys: Sequence[Hashable]) -> np.ndarray:
    """The same number for equal keys, counted from 0 in the order in which they first come."""
    numbers: Mapping[Hashable, int] = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])
