import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import ORDINARY
from turnlab.core.candidates import Callers, Counts, Proposal, cross_fit, fixed_path, front, guaranteed
from turnlab.core.costs import WAIT_ONLY, Costs
from turnlab.core.families import Families, Family
from turnlab.core.guarantee import Budget
from turnlab.core.states import States

CALLERS = Callers(*np.full((3, 100), 2))


def noise(seed):
    """Hundreds of candidates with a true error rate of 6%, ranked by their raw counts."""
    rng = np.random.default_rng(seed)
    errors, wait = rng.binomial(2, 0.06, (100, 300)), rng.uniform(1, 2, 300)

    def propose(callers):
        steps = front(errors[callers].mean(axis=0) / 2, wait)
        return Proposal(list(steps), wait[steps])

    def measure(candidates, callers):
        own, waits = errors[callers][:, candidates] * 1.0, np.outer(CALLERS.timed[callers], wait[candidates])
        return Counts(own, own, own, own, 3 * own, waits, waits)

    return propose, measure


def test_cross_fitting_corrects_a_lucky_order():
    paths = [cross_fit(*noise(seed), CALLERS) for seed in range(40)]
    seen = np.mean([path.seen.errors[:, 0].sum() for path in paths]) / 200
    held_out = np.mean([path.held_out(per_turn=False)[:, 0].sum() for path in paths]) / 200
    assert seen < 0.025 and held_out > 0.04


def test_the_safest_step_alone_can_be_refused():
    propose, measure = noise(0)
    path, no_rivals = cross_fit(propose, measure, CALLERS), fixed_path([], measure, CALLERS)
    with pytest.raises(tl.NotEnoughData):
        guaranteed(path, no_rivals, CALLERS, Budget("cutoff_rate", 0.03, 0.95))


@pytest.mark.parametrize("costs", [WAIT_ONLY, Costs(4, 0.5, preparing=0.6, speaking=0.3)])
def test_each_callers_counts_equal_those_of_a_literal_loop(costs):
    rng = np.random.default_rng(0)
    pauses, scores = ORDINARY.draw(12, rng, steps=5)
    pauses = pauses.assign(label=pauses.label.mask(rng.random(len(pauses)) < 0.1, "ambiguous"))
    result = tl.sweep(pauses, scores)
    families, callers = Families({"model": (result.scored, result.grid)}, costs), np.arange(12) % 3 > 0
    candidates = families.propose(Family("model", "curve"), np.inf, WAIT_ONLY, callers).candidates[::15]
    counts = families.counter.measure(candidates, callers)
    for column, candidate in enumerate(candidates):
        expected, cut_turns, heard_turns = {name: np.zeros(12) for name in Counts._fields}, set(), set()
        for pause in tl.evaluate(pauses, scores, candidate.policy).itertuples():
            reply = max(pause.fire, costs.preparing) + (costs.speaking or 0)
            if pause.label == "end":
                expected["wait"][pause.group] += pause.fire
                expected["reply"][pause.group] += reply
            elif pause.verdict == "cutoff":
                expected["errors"][pause.group] += 1
                expected["turns"][pause.group] += pause.turn_id not in cut_turns
                expected["heard"][pause.group] += pause.duration > reply
                expected["penalty"][pause.group] += (
                    costs.cutoff if pause.duration > reply else costs.cancelled
                )
                cut_turns.add(pause.turn_id)
                if pause.duration > reply and pause.turn_id not in heard_turns:
                    expected["turns_heard"][pause.group] += 1
                    heard_turns.add(pause.turn_id)
        for name, values in expected.items():
            np.testing.assert_allclose(getattr(counts, name)[:, column], values[callers], err_msg=name)


def test_a_state_needs_pauses_of_its_own_and_not_only_callers():
    states = ["dictation"] * 8 + ["open"] * 40 + ["one caller"] * 40
    pauses = pd.DataFrame({"prompt": states, "label": "hold", "group": [*range(48), *[0] * 40]})
    assert States(pauses, "prompt", 3).thin_names() == ["dictation", "one caller"]
