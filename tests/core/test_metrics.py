"""Each metric against the table in the docstring of ``turnlab.core.metrics``."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import turnlab as tl
from turnlab.core import metrics
from turnlab.core.metrics import MacroAverage, Percentiles, point_estimates

NAN = np.nan
OUTCOMES = pd.DataFrame(
    [
        ("ann", 1, "hold", "cutoff", "model", NAN, NAN),
        ("ann", 1, "hold", "cutoff", "timeout", NAN, NAN),
        ("ann", 1, "end", "answered", "model", 0.4, 2.0),
        ("ann", 2, "hold", "waited", "timeout", NAN, NAN),
        ("ann", 2, "end", "missed", "timeout", 3.0, 2.0),
        ("bo", 1, "hold", "waited", "model", NAN, NAN),
        ("bo", 1, "end", "premature", "model", -0.2, NAN),
        ("bo", 2, "end", "answered", "timeout", 1.0, 2.0),
        ("bo", 3, "hold", "waited", "model", NAN, NAN),
        ("bo", 4, "ambiguous", "ambiguous", "timeout", NAN, NAN),
    ],
    columns=["group", "turn_id", "label", "verdict", "cause", "latency", "latest"],
)
RATES = {
    "cutoff_rate": (2, 5),
    "cutoff_turn_rate": (1, 5),
    "miss_rate": (1, 3),
    "premature_rate": (1, 4),
    "timeout_rate": (2, 4),
    "ambiguous_rate": (1, 10),
}
LATENCIES = {"latency_mean": 1.05, "latency_p50": 0.4, "latency_p90": 3.0, "latency_p95": 3.0}


def summary(outcomes, **options):
    return tl.summarize(outcomes, resamples=50, **options).set_index("metric")


@pytest.mark.parametrize("metric", RATES)
def test_a_rate_is_its_count_over_its_cases(metric):
    row, (count, cases) = summary(OUTCOMES).loc[metric], RATES[metric]
    assert (row["count"], row.n, row.estimate) == (count, cases, count / cases)


@pytest.mark.parametrize("metric", LATENCIES)
def test_latencies_are_of_the_ends_and_are_not_clipped(metric):
    row = summary(OUTCOMES).loc[metric]
    assert (row.estimate, row.n) == (pytest.approx(LATENCIES[metric]), 4)


def test_every_metric_is_defined_and_tested():
    assert set(summary(OUTCOMES).index) == {*RATES, *LATENCIES}
    assert all(f"``{metric}``" in metrics.__doc__ for metric in summary(OUTCOMES).index)


def test_a_commit_in_mid_speech_before_an_end_cuts_off_a_turn_and_no_hold():
    outcomes = OUTCOMES.assign(verdict=OUTCOMES.verdict.mask(OUTCOMES.index == 7, "cutoff"))
    assert summary(outcomes)["count"][["cutoff_rate", "cutoff_turn_rate"]].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("outcomes", "unmeasured"),
    [
        (OUTCOMES[OUTCOMES.label != "hold"], {"cutoff_rate"}),
        (OUTCOMES[OUTCOMES.label != "end"], {"miss_rate", "premature_rate", "timeout_rate", *LATENCIES}),
        (OUTCOMES.drop(columns=["turn_id", "latest"]), {"cutoff_turn_rate", "miss_rate"}),
    ],
)
def test_what_cannot_be_measured_is_nan_and_never_zero(outcomes, unmeasured):
    found = summary(outcomes)
    assert set(found.index[found.estimate.isna()]) == set(found.index[found.n == 0]) == unmeasured


def test_slices_add_up_also_where_a_value_is_missing():
    outcomes = OUTCOMES.assign(line=OUTCOMES.group.map({"ann": "mobile"}))
    totals = summary(outcomes, by="line").groupby("metric")[["count", "n"]].sum()
    assert {metric: tuple(totals.loc[metric]) for metric in RATES} == RATES


def test_the_order_and_the_index_of_the_rows_do_not_matter():
    shuffled = OUTCOMES.sample(frac=1, random_state=0).set_axis([0] * len(OUTCOMES))
    pd.testing.assert_frame_equal(summary(shuffled, by="cause"), summary(OUTCOMES, by="cause"), atol=1e-12)


def test_a_summary_says_what_was_resampled():
    assert set(summary(OUTCOMES.assign(call_id=OUTCOMES.group)).resampled) == {"call"}
    assert set(summary(OUTCOMES.assign(call_id=range(10))).resampled) == {"group"}


@pytest.mark.parametrize(
    ("outcomes", "by", "cited"),
    [
        (OUTCOMES[:0], None, "empty"),
        (OUTCOMES.drop(columns="verdict"), None, "verdict"),
        (OUTCOMES.assign(latency=NAN), None, "row 2"),
        (OUTCOMES.assign(group=None), None, "group"),
        (OUTCOMES.assign(turn_id=None), None, "turn_id"),
        (OUTCOMES, "region", "region"),
        (OUTCOMES.assign(count=1), "count", "'count'"),
        (OUTCOMES.to_dict(), None, "dict"),
    ],
)
def test_bad_outcomes_are_refused(outcomes, by, cited):
    with pytest.raises(tl.TurnlabError, match=cited):
        tl.summarize(outcomes, by=by)


def test_a_macro_average_is_scikit_learns():
    truth, guess = np.random.default_rng(0).integers(3, size=(2, 60))
    is_class = truth[:, None] == np.arange(4)
    recall = MacroAverage(is_class & (truth == guess)[:, None], is_class, "clip")
    expected = recall_score(truth, guess, labels=range(4), average="macro", zero_division=0)
    assert recall.estimate() == pytest.approx(expected)
    assert recall.replicates(np.ones((1, 60))) == pytest.approx([expected])


def test_percentiles_interpolate_only_if_asked():
    values = np.array([1.0, 2.0, NAN])
    asked = {"plain": Percentiles(values, (50,), "end"), "linear": Percentiles(values, (50,), "end", True)}
    assert point_estimates(asked) == {"plain_p50": 1.0, "linear_p50": 1.5}
