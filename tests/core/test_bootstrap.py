"""The intervals, against SciPy where it has them, and by how often they cover a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import turnlab as tl
from perf.intervals import coverage
from turnlab.core import bootstrap
from turnlab.core.bootstrap import Resampling


@pytest.mark.parametrize(
    "options",
    [
        {"confidence": 95},
        {"confidence": 0},
        {"resamples": 9},
        {"resamples": 1e3},
        {"seed": -1},
        {"seed": None},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(tl.TurnlabError, match=next(iter(options))):
        Resampling(**options)


def test_a_replicate_draws_as_many_blocks_as_there_are_with_replacement():
    draws = Resampling().draws(50)
    assert draws.shape == (2000, 50) and (draws.sum(axis=1) == 50).all()
    assert (draws == 0).mean() == pytest.approx((1 - 1 / 50) ** 50, abs=0.01)


def test_the_seed_fixes_the_draws():
    first, again, other = (Resampling(seed=seed).draws(5) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_very_many_groups_are_pooled_and_none_is_split():
    group, block, draws = Resampling(resamples=10).of_groups(pd.Series(np.arange(5000) // 2))
    assert draws.shape == (10, bootstrap.MOST_BLOCKS)
    assert set(pd.Series(block).groupby(group).nunique()) == {1}


def test_with_many_groups_a_means_interval_is_scipys_percentile_interval():
    values = np.random.default_rng(0).exponential(size=400)
    theirs = stats.bootstrap((values,), np.mean, method="percentile", n_resamples=4000, random_state=0)
    ours = bootstrap.mean_interval(values, np.ones(400), Resampling().draws(400), 0.95)
    assert ours == pytest.approx(tuple(theirs.confidence_interval), abs=0.01)


def test_with_few_groups_it_is_about_students():
    values = np.random.default_rng(0).normal(size=12)
    ours = bootstrap.mean_interval(values, np.ones(12), Resampling(resamples=20_000).draws(12), 0.95)
    assert ours == pytest.approx(stats.t.interval(0.95, 11, values.mean(), stats.sem(values)), abs=0.04)


@pytest.mark.parametrize("events", [3, 40, 250])
def test_with_one_trial_a_group_a_rates_interval_is_wilsons(events):
    ours = bootstrap.rate_interval(
        (np.arange(500) < events) * 1.0, np.ones(500), Resampling().draws(500), 0.95
    )
    theirs = stats.binomtest(events, 500).proportion_ci(method="wilson")
    assert ours == pytest.approx(tuple(theirs), rel=0.05)


@pytest.mark.parametrize("events", [0, 7])
def test_with_no_events_or_nothing_else_each_group_is_one_trial_of_clopper_and_pearson(events):
    ours = bootstrap.rate_interval(np.full(20, events), np.full(20, 7), Resampling().draws(20), 0.95)
    assert ours == pytest.approx(tuple(stats.binomtest(20 * events // 7, 20).proportion_ci(method="exact")))


def test_one_group_gives_no_interval():
    total, count, draws = np.array([2.0]), np.array([5.0]), Resampling().draws(1)
    assert np.isnan(bootstrap.rate_interval(total, count, draws, 0.95)).all()
    assert np.isnan(bootstrap.mean_interval(total, count, draws, 0.95)).all()


@pytest.mark.parametrize(("groups", "rate"), [(10, 0.2), (30, 0.05), (100, 0.02)])
def test_a_rates_interval_covers_the_truth_though_callers_differ(groups, rate):
    """Over 5,000 samples these cases are covered 96%, 93% and 93% of the time. 400 vary by three points."""
    assert 0.90 <= coverage(groups, rate, 400) / 400 <= 0.99


@pytest.mark.parametrize("groups", [8, 40])
def test_a_means_interval_covers_the_truth_though_callers_differ(groups):
    rng, draws, covered = np.random.default_rng(0), Resampling(resamples=1000).draws(groups), []
    for _ in range(400):
        ends = 1 + rng.poisson(5, groups)
        total = rng.normal(ends * rng.normal(1, 0.3, groups), 0.3 * np.sqrt(ends))
        low, high = bootstrap.mean_interval(total, ends, draws, 0.95)
        covered.append(low <= 1 <= high)
    assert 0.91 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(("size", "tolerance"), [(200, 1e-12), (3000, 0.02)])
def test_a_quantiles_interval_is_that_of_the_literal_replicates(size, tolerance):
    rng, draws = np.random.default_rng(0), Resampling(resamples=200).draws(25)
    values, block = rng.exponential(size=size), rng.integers(25, size=size)
    samples = [np.repeat(values, weights[block].astype(int)) for weights in draws]
    literal = np.array([np.quantile(sample, 0.75, method="inverted_cdf") for sample in samples])
    (ours,) = bootstrap.quantile_intervals(values, block, draws, [0.75], 0.95)
    assert ours == pytest.approx(bootstrap.percentiles(literal, 25, 0.95), abs=tolerance)
