"""The policies of closed-form sweeps, as candidates for a menu."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab.analysis.candidates import SILENCE, PauseCandidates, Pick
from turnlab.analysis.smoothing import LEAST_SEPARATION, Family, Smoother
from turnlab.endpointing.evidence import Evidence
from turnlab.endpointing.grid import Grid
from turnlab.endpointing.outcomes import outcomes_of
from turnlab.endpointing.policy import EPSILON, Policy, policies_in
from turnlab.stats import selection
from turnlab.stats.selection import Order

#: Detectors are ranked by their smoothed waits at these cutoff rates.
_RANKING_RATES = np.geomspace(0.02, 0.2, 8)


class Policies(PauseCandidates):
    """The policies of one or more sweeps of the same pauses."""

    def __init__(self, sweeps: Mapping[str, tuple[Evidence, Grid]], per: str) -> None:
        self.evidence = {name: evidence for name, (evidence, _) in sweeps.items()}
        self._first = next(iter(sweeps))
        first = self.evidence[self._first]
        super().__init__(first.pauses, first.earliest, per)
        self.smoothers = {
            name: Smoother(evidence, grid, self.bot) for name, (evidence, grid) in sweeps.items()
        }
        self._duration = first.duration
        self._crossings: dict[tuple[str, float | None], np.ndarray] = {}

    def plain_timeouts(self) -> list[Pick]:
        policies = (each.policy(step) for each in self.smoothers.values() for step in range(each.plain))
        return [Pick(SILENCE, policy) for policy in dict.fromkeys(policies)]

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        delay = np.array([min(each.delay for each in policies_in(pick.policy)) for pick in candidates])
        timeout = np.array([self.longest_wait(pick) for pick in candidates])
        return delay - self.earliest[self.end].max(), timeout - self.earliest[self.end].min()

    def _single_order(self, rows: np.ndarray, max_wait: float) -> Order:
        family = self._family(rows, max_wait)
        if family is None:
            return Order([], np.zeros(0), np.zeros(0))
        rate, wait = family.common.rate, family.common.wait
        steps = family.among[selection.front(rate[family.among], wait[family.among])]
        steps = np.append(family.safest, steps[steps != family.safest])
        picks = [self.pick(family.detector, family.policy(step)) for step in steps]
        return Order(picks, rate[steps], wait[steps])

    def _family(self, rows: np.ndarray, max_wait: float) -> Family | None:
        """The policies of the detector that looks quickest on ``rows``."""
        families = []
        for name, smoother in self.smoothers.items():
            among = np.flatnonzero(smoother.timeouts <= max_wait + EPSILON)
            if not len(among):
                continue
            surface, plain = smoother.surface(rows), among[among < smoother.plain]
            if len(plain) and smoother.separation(rows) < LEAST_SEPARATION:
                among = plain
            # The longest plain timeout is the surest policy, whatever the data.
            safest = plain[-1] if len(plain) else among[surface.rate[among].argmin()]
            families.append(Family(name, surface, smoother.surface, among, int(safest), smoother.policy))
        return min(families, key=_typical_wait, default=None)

    def _single_fire(self, picks: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        keys = [(name, policy.threshold) for name, policy in picks]
        crossings = {key: self._crossings_of(*key)[rows] for key in set(keys)}
        delay, timeout = np.array([(policy.delay, policy.timeout) for _, policy in picks]).T
        return np.minimum(np.maximum(np.array([crossings[key] for key in keys]).T, delay), timeout)

    def _crossings_of(self, name: str, threshold: float | None) -> np.ndarray:
        if (name, threshold) not in self._crossings:
            self._crossings[name, threshold] = self._evidence_of(name).crossings(threshold)
        return self._crossings[name, threshold]

    def _single_cut(self, picks: Sequence[Pick], rows: np.ndarray) -> np.ndarray:
        outlasts = self._duration[rows, None] > self._single_fire(picks, rows) + EPSILON
        return outlasts & self.hold[rows, None]

    def _single_outcomes(self, pick: Pick) -> pd.DataFrame:
        return outcomes_of(self._evidence_of(pick.detector), pick.policy)

    def _single_longest(self, pick: Pick) -> float:
        return pick.policy.timeout

    def _policy(self, pick: Pick) -> Policy:
        return pick.policy

    def _smoother(self, pick: Pick) -> Smoother:
        return self.smoothers[pick.detector]

    def _evidence_of(self, name: str) -> Evidence:
        """Any sweep can measure a plain timeout."""
        return self.evidence.get(name, self.evidence[self._first])


def _typical_wait(family: Family) -> float:
    rate, wait = family.common.rate[family.among], family.common.wait[family.among]
    front = selection.front(rate, wait)
    return float(np.log(np.interp(_RANKING_RATES, rate[front], wait[front], left=1e3)).mean())
