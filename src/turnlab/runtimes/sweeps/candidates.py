"""Replayed settings, in the form that the selection procedure takes.

Their errors and waits are the replay's. Only their order comes from the model of pauses.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from turnlab.analysis.candidates import SILENCE, Candidate, PauseCandidates
from turnlab.analysis.gains import Gain
from turnlab.analysis.policies import Policies
from turnlab.core import selection
from turnlab.core.hidden_holds import answer_times
from turnlab.core.outcomes import HORIZON
from turnlab.core.pause_model import PauseModel, fit
from turnlab.core.policies import EPSILON, ByState, Curve, Policy
from turnlab.core.pricing import PRICES, by_state
from turnlab.core.selection import Order, Path
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import grids, wording

#: The states' settings share their other options with the single setting nearest to this cutoff rate.
_TYPICAL_RATE = 0.1
#: With fewer holds or ends than these, a state is taken to be answered when all pauses are.
_FEWEST_HOLDS, _FEWEST_ENDS = 20, 12


class Measured(NamedTuple):
    """Whether one setting cut each pause off, and when it answered there."""

    cut: np.ndarray
    fire: np.ndarray


@dataclass(frozen=True, eq=False)
class Replays:
    """A way to measure any setting on some pauses, and the settings that may be proposed."""

    today: Setting
    measure: Callable[[Candidate], Measured]
    outcomes: Callable[[Candidate], pd.DataFrame]
    #: The plain timeouts, and any settings that were listed one by one.
    plain: Sequence[Candidate]
    listed: Sequence[Candidate]
    #: Gives the setting that runs a policy. None if only listed settings may be proposed.
    setting_for: Callable[[Any], Any] | None


class SettingCandidates(PauseCandidates):
    """The settings of one sweep. A runtime can commit in mid-speech, and so cut off a turn without holds.

    ``policies`` are those of the same pauses in closed form, with the scores that the runtime gets.
    """

    def __init__(self, replays: Replays, policies: Policies) -> None:
        super().__init__(policies.pauses, policies.earliest, policies.per, policies.states)
        self.replays, self.policies = replays, policies
        #: Listed settings go by state if that was asked for, or if they are all there is and it helps.
        self._lists_by_state = self.states is not None and (
            not self.states.optional or (replays.setting_for is None and policies.family.by_state)
        )

    def gains(self) -> list[Gain]:
        return self.policies.gains()

    def plain_timeouts(self) -> list[Candidate]:
        return list(self.replays.plain)

    def paths(self, max_wait: float) -> list[Path]:
        """The policies' path, as the runtime runs it, and that of the listed settings.

        The luck of the first is measured in closed form, which spares five replays of every step.
        """
        paths, everyone = [], np.ones(len(self.cases), dtype=bool)
        if (setting_for := self.replays.setting_for) is not None:
            ideal = selection.cross_fit(self.policies, max_wait)
            candidates = [Candidate(detector, setting_for(policy)) for detector, policy in ideal.candidates]
            paths.append(Path(self, candidates, self.totals(candidates, everyone), ideal.extra))
        if self.replays.listed:
            paths.append(selection.cross_fit(self, max_wait))
        return paths

    def order(self, groups: np.ndarray, max_wait: float) -> Order:
        """The path of the listed settings."""
        listed = self.replays.listed
        candidates = [each for each in listed if self._single_longest(each) <= max_wait + EPSILON]
        if not candidates:
            return Order([], np.zeros(0))
        rows, states = self.rows_of(groups), self.states if self._lists_by_state else None
        *models, common = fit(self.policies.ranks(SILENCE), rows, states, self.bot)
        rate, wait = self._expected(candidates, common, rows, rows)
        steps = selection.front(rate, wait)
        if states is None:
            steps = np.array(list(dict.fromkeys([np.lexsort((wait, rate))[0], *steps])))
            return Order([candidates[step] for step in steps], wait[steps])

        typical = candidates[steps[np.abs(rate[steps] - _TYPICAL_RATE).argmin()]]
        candidates = [
            candidate for candidate in candidates if _fixed_options(candidate) == _fixed_options(typical)
        ]
        chosen, waited = [], np.zeros(len(PRICES))
        for number, (model, factor) in enumerate(zip([*models, common], states.relative_costs, strict=True)):
            own = rows & (states.number == number)
            rate, wait = self._expected(candidates, model, own, rows)
            end = model.chance_of_end(np.zeros(1))
            cost = end * wait + factor * PRICES[:, None] * (1 - end) * model.holds_per_scored * rate
            chosen.append(cost.argmin(axis=1))
            waited += (own & self.end).sum() * wait[chosen[-1]]
        wait_of = {}
        for (*each, default), total in zip(np.transpose(chosen), waited, strict=True):
            policy = by_state(states, [candidates[n].policy for n in each], candidates[default].policy)
            wait_of[self.candidate(typical.detector, policy)] = total / (rows & self.end).sum()
        return Order(list(wait_of), np.array(list(wait_of.values())))

    def _expected(
        self, candidates: Sequence[Candidate], model: PauseModel, own: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's cutoff rate if holds last as the model says, and its mean wait.

        Its answer times are those in the pauses of the mask ``own``, or in ``rows`` if those are few.
        """
        holds = np.flatnonzero(self.hold & (own if (own & self.hold).sum() >= _FEWEST_HOLDS else rows))
        ends = np.flatnonzero(self.end & (own if (own & self.end).sum() >= _FEWEST_ENDS else rows))
        duration, rate, wait = self.policies.duration[holds], [], []
        for candidate in candidates:
            fire = self.replays.measure(candidate).fire
            times, chance = answer_times(fire[holds], duration, fire[ends])
            rate.append(model.outlasting(np.zeros(1), times)[0] @ chance)
            wait.append(fire[ends].mean(dtype=float))
        return np.array(rate), np.array(wait)

    def wait_range(self, candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Any setting can miss an end, which is charged the horizon."""
        earliest, each = self.earliest[self.end], np.ones(len(candidates))
        return -earliest.max() * each, (HORIZON - earliest.min()) * each

    def chance_finished(self, detector: str, score: float) -> float:
        return self.policies.chance_finished(detector, score)

    def typical_scores(self, detector: str) -> tuple[float, float]:
        return self.policies.typical_scores(detector)

    def describe(self, candidate: Candidate) -> str:
        if isinstance(candidate.policy, ByState):
            return super().describe(candidate)
        today = self.replays.today
        if candidate.policy.has_model and today.policy_shapes and not today.has_model:
            today = grids.model_setting(today)  # The earlier VAD that a model needs goes without saying.
        return wording.end_of_turn(candidate.policy, super().describe(candidate), today)

    def _single_cut(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray:
        return np.array([self.replays.measure(candidate).cut[rows] for candidate in candidates]).T

    def _single_fire(self, candidates: Sequence[Candidate], rows: np.ndarray) -> np.ndarray:
        # The judge rounds times to five places, and single precision keeps those.
        fire = [self.replays.measure(candidate).fire[rows] for candidate in candidates]
        return np.array(fire, dtype=float).T.round(5)

    def _single_outcomes(self, candidate: Candidate) -> pd.DataFrame:
        return self.replays.outcomes(candidate)

    def _single_longest(self, candidate: Candidate) -> float:
        """Its timeout. Where its waits vary, the longest after which it answered an end."""
        if (policy := candidate.policy.nominal_policy) is not None:
            return policy.timeout
        fire = self.replays.measure(candidate).fire[self.end]
        return float(fire[fire < HORIZON].max(initial=0))

    def _asks(self, policy: Any) -> bool:
        return policy.has_model

    def _policy(self, setting: Setting) -> Policy | Curve | None:
        return setting.nominal_policy


def _fixed_options(candidate: Candidate) -> tuple[Any, ...]:
    """What an agent cannot change during a call."""
    setting = candidate.policy
    options = {name: value for name, value in setting.changed().items() if name not in setting.switchable}
    return candidate.detector, options


def numbered(keys: Sequence[Hashable]) -> np.ndarray:
    """The same number for equal keys, counted from 0 in the order in which they first come."""
    numbers: Mapping[Hashable, int] = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])
