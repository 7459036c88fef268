"""The search among a runtime's settings. Their errors and waits are the replay's.

Only their order comes from the model of pauses, which works in closed form.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base.findings import menu as remarks
from turnlab.analysis.candidates import Search, same_configuration
from turnlab.analysis.policies import outcome_columns, own_family, thin_states, words_for
from turnlab.analysis.rows import Goal
from turnlab.analysis.today import Today
from turnlab.core.candidates import SILENCE, Candidate, Path, Proposal, Propose, cross_fit, front
from turnlab.core.costs import Costs
from turnlab.core.counts import Answers, PauseCounter
from turnlab.core.families import Families, Family
from turnlab.core.gains import Gain, best_families
from turnlab.core.hidden_holds import answer_times
from turnlab.core.outcomes import HORIZON
from turnlab.core.pause_model import PauseModel, fit
from turnlab.core.policies import EPSILON, ByState, policies_in
from turnlab.core.pricing import PRICES, by_state
from turnlab.core.states import States
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.sweeps import grids
from turnlab.runtimes.sweeps.vapi import VapiTimeouts

#: The states' settings share their other options with the single setting nearest to this cutoff rate.
_TYPICAL_RATE = 0.1
#: With fewer holds or ends than these, a state is taken to be answered when all pauses are.
_FEWEST_HOLDS, _FEWEST_ENDS = 20, 12


@dataclass(frozen=True, kw_only=True, eq=False)
class Replays:
    """A way to replay any setting on some pauses, and the settings that may be proposed."""

    today: Today
    #: A single setting's answers in every pause, and any setting's table of outcomes.
    answers: Callable[[Candidate], Answers]
    outcomes: Callable[[Candidate], pd.DataFrame]
    #: The summary of those outcomes, given the confidence and the seed of its intervals.
    summary: Callable[[Candidate, float, int], pd.DataFrame]
    #: The plain timeouts, and the settings that are listed one by one.
    plain: Sequence[Candidate]
    listed: Sequence[Candidate]
    #: Gives the setting that runs a policy. None if no policy may be proposed.
    setting_for: Callable[[Any], Any] | None = None
    #: Whether the user gave the listed settings, so that nothing else may be proposed.
    only_listed: bool
    #: Vapi runs no policy. Its timeouts are proposed by rules of their own.
    vapi: VapiTimeouts | None = None

    def engine(self, candidates: Sequence[Candidate], rows: np.ndarray) -> Answers:
        shape, found = (len(candidates), len(rows)), [self.answers(each) for each in candidates]
        cut = np.array([each.cut[rows] for each in found], dtype=bool).reshape(shape)
        fire = np.array([each.fire[rows] for each in found], dtype=float).reshape(shape)
        # The judge rounds times to five places, and single precision keeps those.
        return Answers(cut.T, fire.T.round(5))


def search_settings(replays: Replays, families: Families, goal: Goal, todays: Candidate | None) -> Search:
    """The search among ``replays``. ``families`` are the same pauses in closed form."""
    today, ideal = replays.today.setting, families.counter
    counter = PauseCounter(ideal.pauses, ideal.earliest, replays.engine, families.costs, families.states)
    longest_wait = functools.partial(_longest_wait, replays, counter)

    wanted: list[Family] = []
    gains: list[Gain] = []
    findings = [] if replays.vapi is None or replays.only_listed else replays.vapi.findings()
    if replays.setting_for is not None and counter.hold.any():
        max_wait = goal.step_wait(longest_wait(todays) if todays else 0.0)
        wanted, gains = best_families(families, today.policy_shapes, max_wait)
        findings += thin_states(families, wanted[0])
        own = None if replays.listed else own_family(_nominal(todays), families)
        if own is not None and own not in wanted:
            wanted.append(own)
    if todays is not None and today.has_own_model and not today.has_model:
        findings.append(remarks.measured_without_own_model())

    @functools.cache
    def paths(max_wait: float, costs: Costs) -> list[Path]:
        curves = [_replayed(families.path(family, max_wait, costs), replays, counter) for family in wanted]
        proposers = _proposers(replays, families, counter, todays, max_wait, costs)
        return curves + [cross_fit(propose, counter.measure, counter.callers) for propose in proposers]

    def describe(candidate: Candidate, confidence: float, seed: int) -> dict[str, Any]:
        outcomes, summary = replays.outcomes(candidate), replays.summary(candidate, confidence, seed)
        return _words(candidate, today, families) | outcome_columns(
            counter, candidate, outcomes, summary, goal
        )

    def wait_range(candidates: Sequence[Candidate]) -> tuple[np.ndarray, np.ndarray]:
        """Any setting can miss an end, which is charged the horizon."""
        earliest, each = counter.earliest[counter.end], np.ones(len(candidates))
        return -earliest.max() * each, (HORIZON - earliest.min()) * each

    return Search(
        callers=counter.callers,
        costs=families.costs,
        measure=counter.measure,
        rates=counter.rates,
        paths=paths,
        describe=describe,
        today=todays,
        plain=replays.plain,
        longest_wait=longest_wait,
        wait_range=wait_range,
        gains=gains,
        findings=findings,
    )


def _longest_wait(replays: Replays, counter: PauseCounter, candidate: Candidate) -> float:
    """A setting's timeout. Where its waits vary, the longest after which it answered an end."""
    detector, setting = candidate
    if isinstance(setting, ByState):
        return max(
            _longest_wait(replays, counter, Candidate.of(detector, each)) for each in policies_in(setting)
        )
    if replays.vapi is not None:
        return replays.vapi.longest_wait(setting)
    if (policy := setting.nominal_policy) is not None:
        return policy.timeout
    fire = replays.answers(candidate).fire[counter.end]
    return float(fire[fire < HORIZON].max(initial=0))


def _words(candidate: Candidate, today: Setting, families: Families) -> dict[str, Any]:
    words, setting = words_for(candidate, families, lambda each: each.nominal_policy), candidate.policy
    if isinstance(setting, ByState):
        return words
    if setting.has_model and today.policy_shapes and not today.has_model:
        today = grids.model_setting(today)  # The earlier VAD that a model needs goes without saying.
    return words | {"setting": setting.in_words(words["setting"], today)}


def _replayed(path: Path, replays: Replays, counter: PauseCounter) -> Path:
    """A path of policies as the runtime runs it. Keeping its cross-validation spares replays."""
    assert replays.setting_for is not None
    settings = [Candidate(detector, replays.setting_for(policy)) for detector, policy in path.candidates]
    return replace(path, candidates=settings, seen=counter.measure(settings, counter.callers.everyone))


def _proposers(
    replays: Replays,
    families: Families,
    counter: PauseCounter,
    todays: Candidate | None,
    max_wait: float,
    costs: Costs,
) -> list[Propose]:
    """The paths that no policy can stand for: Vapi's timeouts, and the listed settings."""
    if not counter.hold.any():
        return []
    vapi, states = replays.vapi, families.states
    proposers = (
        [] if vapi is None or replays.only_listed else vapi.proposers(families, counter, max_wait, costs)
    )
    if not replays.only_listed or (states is not None and states.optional):
        states = None  # Listed settings go by state only where nothing else can.
    listed = [each for each in replays.listed if _longest_wait(replays, counter, each) <= max_wait + EPSILON]
    if listed:
        proposers.append(functools.partial(_propose_listed, listed, families, counter, states, costs))
    simple = [each for each in listed if same_configuration(todays, each)]
    if simple and (states is not None or len(simple) < len(listed)):  # ``simplest`` needs a path of its own.
        proposers.append(functools.partial(_propose_listed, simple, families, counter, None, costs))
    return proposers


def _nominal(today: Candidate | None) -> Candidate | None:
    """Today's setting as the policy that it runs."""
    if today is None:
        return None
    detector, setting = today
    if any(each.nominal_policy is None for each in policies_in(setting)):
        return None
    if not isinstance(setting, ByState):
        return Candidate(detector, setting.nominal_policy)
    own = {state: each.nominal_policy for state, each in setting.policies.items()}
    return Candidate(detector, ByState(setting.column, own, setting.default.nominal_policy))


def _propose_listed(
    listed: Sequence[Candidate],
    families: Families,
    counter: PauseCounter,
    states: States | None,
    costs: Costs,
    callers: np.ndarray,
) -> Proposal:
    """The ``listed`` settings that lie on the frontier if holds last as the model of pauses says."""
    rows = counter.rows_of(callers)
    *models, common = fit(families.ranks(SILENCE), rows, states, counter.callers.bot)
    rate, wait = _smoothed(listed, counter, common, costs, rows, rows)
    steps = front(rate, wait)
    if states is None:
        steps = np.array(list(dict.fromkeys([np.lexsort((wait, rate))[0], *steps])))
        return Proposal([listed[step] for step in steps], wait[steps])

    typical = listed[steps[np.abs(rate[steps] - _TYPICAL_RATE).argmin()]]
    listed = [each for each in listed if _fixed_options(each) == _fixed_options(typical)]
    chosen, waited = [], np.zeros(len(PRICES))
    for number, (model, factor) in enumerate(zip([*models, common], states.relative_costs, strict=True)):
        own = rows & (states.number == number)
        rate, wait = _smoothed(listed, counter, model, costs, own, rows)
        end = model.chance_of_end(np.zeros(1))
        cost = end * wait + factor * PRICES[:, None] * (1 - end) * model.holds_per_scored * rate
        chosen.append(cost.argmin(axis=1))
        waited += (own & counter.end).sum() * wait[chosen[-1]]
    wait_of = {}
    for (*each, default), total in zip(np.transpose(chosen), waited, strict=True):
        policy = by_state(states, [listed[n].policy for n in each], listed[default].policy)
        wait_of[Candidate.of(typical.detector, policy)] = total / (rows & counter.end).sum()
    return Proposal(list(wait_of), np.array(list(wait_of.values())))


def _smoothed(
    candidates: Sequence[Candidate],
    counter: PauseCounter,
    model: PauseModel,
    costs: Costs,
    own: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's cutoff rate if holds last as the model says, and its mean time until the reply.

    Its answer times are those in the pauses of the mask ``own``, or in ``rows`` if those are few.
    """
    holds = np.flatnonzero(counter.hold & (own if (own & counter.hold).sum() >= _FEWEST_HOLDS else rows))
    ends = np.flatnonzero(counter.end & (own if (own & counter.end).sum() >= _FEWEST_ENDS else rows))
    outlasting, rate, wait = functools.partial(model.outlasting, np.zeros(1)), [], []
    for candidate in candidates:
        in_holds, in_ends = (counter.answers([candidate], each).fire[:, 0] for each in (holds, ends))
        times, chance = answer_times(in_holds, counter.duration[holds], in_ends)
        rate.append(costs.charged(outlasting, times)[0] @ chance)
        wait.append(costs.reply(in_ends).mean())
    return np.array(rate), np.array(wait)


def _fixed_options(candidate: Candidate) -> tuple[Any, ...]:
    """What an agent cannot change during a call."""
    setting = candidate.policy
    options = {name: value for name, value in setting.changed().items() if name not in setting.switchable}
    return candidate.detector, options
