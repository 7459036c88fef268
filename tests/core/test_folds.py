import numpy as np
import pandas as pd
import pytest

from turnlab.core.folds import best_within_budget, group_kfold, held_out, label_strata


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_spread_each_stratum(seed):
    random = np.random.default_rng(seed)
    group = random.integers(40, size=90)
    strata = label_strata(group, random.random(90) < 0.5)
    table = pd.DataFrame(
        {"group": group, "stratum": strata, "fold": group_kfold(group, 4, seed, strata=strata)}
    )
    groups = table.drop_duplicates()
    assert groups["group"].is_unique
    sizes = pd.crosstab(groups["stratum"], groups["fold"])
    assert sizes.shape == (3, 4)
    assert (np.ptp(sizes.to_numpy(), axis=1) <= 1).all()
    np.testing.assert_array_equal(group_kfold(group[::-1], 4, seed, strata=strata[::-1]), table["fold"][::-1])


def test_fillers_follow_the_shuffled_groups_in_order():
    group = np.arange(23)
    filler = group % 4 == 0
    order = np.append(np.random.default_rng(3).permutation(group[~filler]), group[filler])
    np.testing.assert_array_equal(group_kfold(group, 5, 3, filler=filler)[order], group % 5)


def test_no_row_is_judged_under_a_pick_that_it_took_part_in():
    values = np.array([1, 2, 4, 8])
    outcomes = held_out(
        np.array([0, 1, 0, 2]),
        pick=lambda rows: values[rows].sum(),
        judge=lambda rows, picked: pd.DataFrame({"value": values[rows], "picked": picked}),
    )
    assert outcomes.to_numpy().tolist() == [[1, 10], [4, 10], [2, 13], [8, 7]]


def test_the_best_within_budget_agrees_with_sorting():
    random = np.random.default_rng(0)
    aim, cost = random.integers(6, size=(2, 200, 5))
    expected = [
        min(range(5), key=lambda index: (max(costs[index], 1), aims[index]))
        for aims, costs in zip(aim, cost, strict=True)
    ]
    assert best_within_budget(aim, cost, 1).tolist() == expected
