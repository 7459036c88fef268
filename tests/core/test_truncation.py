"""Lengths that were lost behind a deadline, where the truth is known."""

import numpy as np
import pytest

from turnlab.core.hidden_holds import apportion
from turnlab.core.truncation import unseen_lengths


def lengths(family, count=1500):
    rng = np.random.default_rng(0)
    drawn = rng.lognormal(-0.9, 0.8, count) if family == "log-normal" else 0.5 * rng.weibull(1.1, count)
    return (0.2 + drawn)[drawn < 4.8]


def estimate(seen, overrun, deadline):
    return unseen_lengths(seen, overrun, np.full(1500, deadline), 0.2, 5.0)


@pytest.mark.parametrize("family", ["log-normal", "Weibull"])
@pytest.mark.parametrize("deadline", [0.8, 1.5])
def test_the_fits_surround_the_number_that_was_lost(family, deadline):
    every = lengths(family)
    unseen = estimate(every[every < deadline], np.zeros(0), deadline)
    low, high = np.quantile(unseen.longer[:, 0], [0.025, 0.975], weights=unseen.weight, method="inverted_cdf")
    assert low <= (every >= deadline).sum() <= high
    assert unseen.horizon == pytest.approx(deadline, abs=0.05)


def test_each_fit_is_a_survival_curve_and_the_weights_sum_to_one():
    every = lengths("log-normal")
    unseen = estimate(every[every < 1], every[every >= 1][:50], 1.0)
    assert (np.diff(unseen.longer) <= 0).all() and not unseen.longer[:, -1].any()
    assert unseen.weight.sum() == pytest.approx(1)


def test_a_length_that_overran_and_was_recorded_is_not_counted_again():
    every = lengths("log-normal")
    seen, late = every[every < 1.5], every[every >= 1.5]
    lost, recorded = (estimate(seen, overrun, 1.5) for overrun in (late[:0], late))
    assert recorded.weight @ recorded.longer[:, 0] < 0.4 * (lost.weight @ lost.longer[:, 0])


@pytest.mark.parametrize("seed", range(20))
def test_apportioned_parts_add_up_within_their_limits(seed):
    rng = np.random.default_rng(seed)
    weights, most = rng.exponential(size=7) ** 3, rng.integers(1, 9, 7)
    total = round(rng.uniform(0, most.sum()), 1)
    assert apportion(total, weights) == pytest.approx(total * weights / weights.sum(), abs=0.1)
    parts = apportion(total, weights, most)
    assert parts.sum() == pytest.approx(total) and (parts <= most).all()
