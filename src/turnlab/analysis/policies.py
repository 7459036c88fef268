"""The search among policies in closed form, and the columns that any endpointing menu has."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import menu as remarks
from turnlab.analysis import policy_text
from turnlab.analysis.candidates import Search
from turnlab.analysis.rows import Goal
from turnlab.analysis.today import Today, baseline, detector_for, with_reply_timing
from turnlab.core.candidates import SILENCE, Candidate
from turnlab.core.counts import PauseCounter
from turnlab.core.families import Families, Family, longest_wait
from turnlab.core.gains import best_families
from turnlab.core.metrics import turn_numbers
from turnlab.core.outcomes import outcomes_of
from turnlab.core.policies import ByState, Curve, policies_in, reads_scores
from turnlab.core.pricing import CURVE, THRESHOLD, TIMEOUT
from turnlab.core.states import FEWEST_CALLERS, FEWEST_PAUSES, States
from turnlab.core.summary import summarize
from turnlab.core.sweep import Sweep


def _ordered(results: Mapping[str, Sweep]) -> list[tuple[str, Sweep]]:
    """The sweeps, with the one without scores first. They must be of the same pauses."""
    is_mapping = isinstance(results, Mapping) and len(results) > 0
    if not is_mapping or not all(isinstance(each, Sweep) for each in results.values()):
        raise TurnlabError(
            'Give sweeps by their detectors\' names, as in {"silence": turnlab.sweep(pauses)}.'
        )
    ordered = sorted(results.items(), key=lambda item: item[1].scored.has_scores)
    (first_name, first), *others = ordered
    columns = ["pause_id", "group", "duration", "label"]
    for name, result in others:
        if not result.scored.pauses[columns].equals(first.scored.pauses[columns]):
            raise TurnlabError(
                f"The sweeps of {first_name} and {name} are of different pauses. Sweep one table."
            )
    return ordered


def todays_policy(results: Mapping[str, Sweep], today: Any) -> Today:
    """Any spelling of today's policy as one record, with its detector and the timing of its replies."""
    (_, first), *_ = _ordered(results)
    current, sweep = baseline(first.scored.pauses, today), first
    if not current.known:
        return current
    if any(map(reads_scores, policies_in(current.policy))):
        name = detector_for(
            current.detector, [name for name, each in results.items() if each.scored.has_scores]
        )
        current, sweep = dataclasses.replace(current, detector=name), results[name]
    return with_reply_timing(current, outcomes_of(sweep.scored, current.policy))


def families_of(results: Mapping[str, Sweep], goal: Goal, today: Today | None, by: str | None) -> Families:
    """Several sweeps of the same pauses as one set of policies."""
    ordered = _ordered(results)
    first = ordered[0][1]
    if goal.per_turn:
        turn_numbers(first.scored.pauses)  # It refuses pauses without turns.
    states = States.of(first.scored.pauses, by, goal.cutoff_cost)
    return Families(
        {name: (each.scored, each.grid) for name, each in ordered}, goal.costs(today, states), states
    )


def search_policies(families: Families, goal: Goal, today: Today | None, shapes: Sequence[str]) -> Search:
    """The search among ``families``. ``shapes`` are those that a policy with a detector may have."""
    shapes = [shapes] if isinstance(shapes, str) else list(shapes)
    for shape in shapes:
        checks.require_choice(shape, "shape", (CURVE, THRESHOLD))
    todays = Candidate.of(today.detector, today.policy) if today is not None and today.known else None
    best, gains = best_families(families, shapes, goal.step_wait(longest_wait(todays) if todays else 0.0))
    wanted = dict.fromkeys([*best, own_family(todays, families) or best[0]])
    counter = families.counter

    def describe(candidate: Candidate, confidence: float, seed: int) -> dict[str, Any]:
        outcomes = families.outcomes(candidate)
        summary = summarize(outcomes, confidence=confidence, seed=seed)
        columns = outcome_columns(counter, candidate, outcomes, summary, goal)
        return words_for(candidate, families, lambda policy: policy) | columns

    return Search(
        callers=counter.callers,
        costs=families.costs,
        measure=counter.measure,
        rates=counter.rates,
        paths=functools.cache(
            lambda limit, costs: [families.path(family, limit, costs) for family in wanted]
        ),
        describe=describe,
        today=todays,
        plain=families.plain_timeouts,
        longest_wait=longest_wait,
        wait_range=families.wait_range,
        gains=gains,
        findings=thin_states(families, best[0]),
    )


def own_family(today: Candidate | None, families: Families) -> Family | None:
    """The family that today's policy belongs to. None if that is plain timeouts, or cannot be proposed."""
    if today is None or today.detector not in (SILENCE, *families.detectors):
        return None
    by_state = isinstance(today.policy, ByState)
    if by_state and (families.states is None or families.states.column != today.policy.column):
        return None
    if today.detector == SILENCE:
        return Family(SILENCE, TIMEOUT, True) if by_state else None
    is_curve = any(isinstance(policy, Curve) for policy in policies_in(today.policy))
    return Family(today.detector, CURVE if is_curve else THRESHOLD, by_state)


def thin_states(families: Families, family: Family) -> list[Finding]:
    """A finding if ``family`` has waits by state, and some states have too few pauses for their own."""
    states = families.states
    if states is None or not family.by_state or not (names := states.thin_names()):
        return []
    return [remarks.thin_states(states.column, names, FEWEST_PAUSES, FEWEST_CALLERS)]


def words_for(candidate: Candidate, families: Families, nominal: Callable[[Any], Any]) -> dict[str, Any]:
    """The columns ``setting`` and ``chance_finished``. ``nominal`` gives a single setting's policy."""
    detector, policy = candidate
    if isinstance(policy, ByState):
        own = {state: nominal(each) for state, each in policy.policies.items()}
        return {"setting": policy_text.by_state(policy.column, own, detector), "chance_finished": np.nan}
    return {
        "setting": policy_text.single(nominal(policy), detector, families),
        "chance_finished": policy_text.chance_finished(nominal(policy), detector, families),
    }


def outcome_columns(
    counter: PauseCounter, candidate: Candidate, outcomes: pd.DataFrame, summary: pd.DataFrame, goal: Goal
) -> dict[str, Any]:
    """A row's figures, from the ``summary`` of its outcomes that every other report gives too."""
    metrics = summary.set_index("metric")
    holds, turns, wait = (metrics.loc[name] for name in ("cutoff_rate", "cutoff_turn_rate", "latency_mean"))
    rate, costs = turns if goal.per_turn else holds, counter.costs
    judged = outcomes[counter.judged]
    call, is_cut = judged["call_id" if "call_id" in judged else "group"], judged["verdict"] == "cutoff"
    columns = {
        "cutoffs": _count(rate),
        "holds": int(holds["n"]),
        "cutoff_rate": rate["estimate"],
        "cutoff_low": rate["low"],
        "cutoff_high": rate["high"],
        "holds_cut": _count(holds),
        "turns_cut": _count(turns),
        "turns": int(turns["n"]),
        "turn_rate": turns["estimate"],
        "calls_cut": call[is_cut].nunique(),
        "calls": call.nunique(),
        "ends": int(wait["n"]),
        "latency_mean": wait["estimate"],
        "latency_low": wait["low"],
        "latency_high": wait["high"],
        "latency_p90": metrics.loc["latency_p90", "estimate"],
        "latency_max": judged["latency"].max(),
        "preparing": costs.preparing,
        "reply_time": np.nan if costs.speaking is None else costs.speaking,
    }
    if counter.callers.bot is not None:
        columns["turns_heard_recorded"] = len(np.unique(counter.turn[counter.callers.bot.cut]))
        columns["change_high"] = counter.change_bound(candidate, goal.budget.confidence)
    return columns | {name: rate[name] for name in ("hidden_count", "hidden_n") if name in rate}


def _count(metric: pd.Series) -> int:
    return int(metric["count"]) if metric["n"] else 0
