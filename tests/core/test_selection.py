import numpy as np
import pytest

import turnlab as tl
from tests.support.population import ORDINARY
from turnlab.core import selection
from turnlab.core.guarantee import Budget
from turnlab.core.selection import Candidates, Order, Totals
from turnlab.core.sweep import policies_of


class Noise(Candidates):
    """Hundreds of candidates with a true error rate of 6%, ranked by their raw counts."""

    def __init__(self, rng):
        self.cases = self.timed = np.full(100, 2)
        self.errors, self.wait = rng.binomial(2, 0.06, (100, 300)), rng.uniform(1, 2, 300)

    def order(self, groups, max_wait):
        rate = self.errors[groups].mean(axis=0) / 2
        steps = selection.front(rate, self.wait)
        return Order(list(steps), self.wait[steps])

    def totals(self, candidates, groups):
        return Totals(
            self.errors[groups][:, candidates] * 1.0, np.outer(self.timed[groups], self.wait[candidates])
        )

    def wait_range(self, candidates):
        return self.wait[candidates], self.wait[candidates]


def test_cross_fitting_charges_an_order_for_its_luck():
    paths = [selection.cross_fit(Noise(np.random.default_rng(seed))) for seed in range(40)]
    seen = np.mean([path.seen.errors[:, 0].sum() for path in paths]) / 200
    charged = np.mean([path.errors[:, 0].sum() for path in paths]) / 200
    assert seen < 0.025 and charged > 0.04


def test_the_safest_step_alone_can_be_refused():
    path = selection.cross_fit(Noise(np.random.default_rng(0)))
    with pytest.raises(tl.NotEnoughData):
        selection.guaranteed(path, Budget("cutoff_rate", 0.03, 0.95))


@pytest.mark.parametrize("per", ["hold", "turn"])
def test_per_group_totals_equal_those_of_each_policy_evaluated_alone(per):
    rng = np.random.default_rng(0)
    pauses, scores = ORDINARY.draw(12, rng, steps=5)
    pauses = pauses.assign(label=pauses.label.mask(rng.random(len(pauses)) < 0.1, "ambiguous"))
    source = policies_of({"model": tl.sweep(pauses, scores)}, per)
    groups = np.arange(12) % 3 > 0
    candidates = source.order(groups, np.inf).candidates[::15]
    totals = source.totals(candidates, groups)
    for column, candidate in enumerate(candidates):
        outcomes = tl.evaluate(pauses, scores, candidate.policy)
        cut = outcomes[outcomes.verdict == "cutoff"]
        cut = cut.drop_duplicates("turn_id") if per == "turn" else cut
        np.testing.assert_array_equal(totals.errors[:, column], np.bincount(cut.group, minlength=12)[groups])
        np.testing.assert_allclose(totals.waits[:, column], outcomes.groupby("group").latency.sum()[groups])
