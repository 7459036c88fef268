"""What is read off a sweep's frontier. tests/core/test_sweep.py checks the frontier itself."""

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import ORDINARY
from turnlab.analysis import stack
from turnlab.core.bootstrap import Resampling
from turnlab.core.frontier import pick_point

GRID = {"thresholds": [0.3, 0.6, 0.9], "delays": [0.2, 0.5, 1.0], "timeouts": [1.0, 3.0]}


@pytest.fixture(scope="module")
def drawn():
    return ORDINARY.draw(30, np.random.default_rng(0))


@pytest.fixture(scope="module")
def frontiers(drawn):
    return stack({"silence": tl.sweep(drawn[0]).frontier(), "model": tl.sweep(*drawn).frontier()}, "detector")


def test_the_band_is_that_of_sweeping_each_resample_again(drawn):
    pauses, scores = drawn
    budgets, fastest = np.array([0.05, 0.1, 0.3]), []
    for weights in Resampling(resamples=20).draws(30):
        sample = pauses.loc[pauses.index.repeat(weights[pauses.group].astype(int))]
        sample = sample.assign(was=sample.pause_id, pause_id=range(len(sample)))
        again = sample[["was", "pause_id"]].merge(scores.rename(columns={"pause_id": "was"}))
        table = tl.sweep(sample, again, **GRID).table
        fastest.append(
            [table.latency_mean.where(table.cutoff_rate <= at + 1e-9, np.inf).min() for at in budgets]
        )
    band = tl.sweep(pauses, scores, **GRID).band(confidence=0.5, resamples=20)
    found = band.set_index(band.cutoff_rate.round(3)).loc[budgets, ["low", "high"]].to_numpy()
    np.testing.assert_allclose(found.T, np.quantile(fastest, [0.25, 0.75], axis=0, method="inverted_cdf"))


def test_one_caller_gives_no_band(drawn):
    assert tl.sweep(drawn[0].assign(group=0)).band(resamples=20)[["low", "high"]].isna().all(axis=None)


def test_the_operating_points_are_the_best_rows_of_the_table(drawn):
    result = tl.sweep(*drawn, **GRID)
    table, points = result.table, result.operating_points()
    fewest = [table.cutoff_rate[table.latency_mean <= limit].min() for limit in (0.3, 0.6)]
    fastest = [table.latency_mean[table.cutoff_rate <= limit].min() for limit in (0.05, 0.1)]
    np.testing.assert_allclose([*points.cutoff_rate[:2], *points.latency_mean[2:]], fewest + fastest)


def test_a_point_out_of_reach_is_nan(drawn):
    assert tl.sweep(drawn[0], timeouts=[4.9]).operating_points().cutoff_rate.isna().tolist()[:2] == [
        True,
        True,
    ]


def test_the_neighbourhood_agrees_with_evaluate(drawn):
    table = tl.sweep(*drawn).neighbourhood(tl.Policy(0.5, 0.3, 1.2))
    assert set(table.timeout) == {1.2} and table.threshold.nunique() == 9
    for row in table.sample(5, random_state=0).itertuples():
        outcomes = tl.evaluate(*drawn, tl.Policy(row.threshold, row.delay, row.timeout))
        assert (outcomes.verdict == "cutoff").sum() == row.cutoffs


def test_a_point_that_is_picked_from_a_frontier_does_worse_on_other_callers():
    drawn = [ORDINARY.draw(20, np.random.default_rng(seed)) for seed in range(8)]
    tables = [tl.sweep(*each, timeouts=[1, 2, 3, 5]).cross_validate(0.1) for each in drawn]
    rates = pd.concat(tables).groupby("measured").cutoff_rate.mean()
    assert rates["in sample"] <= 0.1 < rates["cross-validated"]


def test_cross_validation_says_when_it_cannot_be_done(drawn):
    with pytest.raises(tl.NotEnoughData, match=r"5\.0%"):
        tl.sweep(drawn[0], timeouts=[0.2]).cross_validate(0.05)
    with pytest.raises(tl.NotEnoughData) as refusal:
        tl.sweep(drawn[0].assign(group=0)).cross_validate()
    assert (refusal.value.groups, refusal.value.needed) == (1, 2)


def test_a_thinned_sweep_has_rows_of_the_whole_one(drawn):
    result = tl.sweep(*drawn, delays=[0.2, 0.5], timeouts=[1, 2])
    few = result.thinned(40).table
    assert len(few) == 40 and result.thinned(len(result)) is result
    same = few.merge(result.table, on=["threshold", "delay", "timeout", "cutoffs"])
    assert len(same) == 40 and same.latency_mean_x.tolist() == pytest.approx(same.latency_mean_y.tolist())


@pytest.mark.parametrize("point", [None, {"detector": "silence"}])
def test_the_picked_point_is_the_fastest_within_the_rate(drawn, frontiers, point):
    name, policy = pick_point(frontiers, 0.1, point)
    outcomes = tl.evaluate(drawn[0], drawn[1], policy)
    within = frontiers[(frontiers.cutoff_rate <= 0.1) & (frontiers.detector == name)]
    assert name == ("silence" if point else "model")
    assert outcomes.latency.mean() == pytest.approx(within.latency_mean.min())


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        ({"threshold": 0.5, "delay": 0.4, "timeout": 3}, ("model", tl.Policy(0.5, 0.4, 3))),
        ({"detector": "silence", "timeout": 0.8}, ("silence", tl.Policy(None, 0.8, 0.8))),
    ],
)
def test_the_numbers_of_a_point_are_used_as_given(frontiers, point, expected):
    assert pick_point(frontiers, point=point) == expected


@pytest.mark.parametrize(
    ("point", "cited"),
    [
        ({"treshold": 0.5}, "'threshold'"),
        ({"detector": "modl"}, "'model'"),
        ({"detector": "silence", "delay": 0.3}, "delay"),
        ({"timeout": 2000}, "2000"),
    ],
)
def test_a_bad_point_is_refused(frontiers, point, cited):
    with pytest.raises(tl.TurnlabError, match=cited):
        pick_point(frontiers, point=point)
