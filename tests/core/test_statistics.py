import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import ORDINARY
from turnlab import analysis, report

POLICY = tl.Policy(0.5, 0.4, 2.0)


@pytest.fixture(scope="module")
def drawn():
    return ORDINARY.draw(200, np.random.default_rng(0))


@pytest.fixture(scope="module")
def outcomes(drawn):
    return tl.evaluate(*drawn, POLICY)


def row(table, metric):
    return table.set_index("metric").loc[metric]


def test_summary_counts_are_the_outcomes_own(outcomes):
    summary, ends = tl.summarize(outcomes), outcomes[outcomes.label == "end"]
    cut = outcomes[outcomes.verdict == "cutoff"]
    assert row(summary, "cutoff_rate")[["count", "n"]].tolist() == [len(cut), len(outcomes) - len(ends)]
    assert row(summary, "cutoff_turn_rate")[["count", "n"]].tolist() == [cut.turn_id.nunique(), 800]
    assert row(summary, "timeout_rate")["count"] == (ends.cause == "timeout").sum()
    assert row(summary, "latency_mean").estimate == pytest.approx(ends.latency.mean())
    assert row(summary, "latency_p90").estimate == ends.latency.sort_values().iloc[719]
    assert np.isnan(row(summary, "miss_rate").estimate)


def test_interval_matches_a_literal_group_bootstrap(outcomes):
    ends = [part.latency.dropna().to_numpy() for _, part in outcomes.groupby("group")]
    rng = np.random.default_rng(1)
    means = [np.concatenate([ends[i] for i in rng.integers(200, size=200)]).mean() for _ in range(2000)]
    found = row(tl.summarize(outcomes), "latency_mean")
    assert [found.low, found.high] == pytest.approx(np.quantile(means, [0.025, 0.975]), abs=0.008)


def test_repeating_a_callers_pauses_does_not_narrow_the_interval(outcomes):
    once, often = (row(tl.summarize(table), "cutoff_rate") for table in (outcomes, pd.concat([outcomes] * 5)))
    assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.05)


def test_no_errors_still_has_an_upper_bound(drawn):
    found = row(tl.summarize(tl.evaluate(drawn[0], None, tl.Policy(None, 5, 5))), "cutoff_rate")
    assert found["count"] == 0
    assert 0.01 < found.high < 0.03


def test_comparison_says_when_there_is_no_clear_difference(drawn, outcomes):
    assert set(analysis.compare(outcomes, outcomes[::-1]).verdict) == {"no clear difference"}
    slower = analysis.compare(outcomes, tl.evaluate(*drawn, tl.Policy(0.5, 1.0, 2.0)))
    assert (row(slower, "cutoff_rate").verdict, row(slower, "latency_mean").verdict) == ("better", "worse")


def cut_or_not(groups, cut_groups):
    """Ten holds a group, all cut off in the first ``cut_groups`` and none elsewhere."""
    group = np.arange(10 * groups) // 10
    verdict = np.where(group < cut_groups, "cutoff", "held")
    table = pd.DataFrame({"pause_id": range(len(group)), "group": group, "verdict": verdict})
    return table.assign(label="hold", cause="timeout", latency=np.nan)


@pytest.mark.parametrize(
    ("groups", "cut_groups", "verdict"),
    [
        (1, 1, "too few calls to test"),
        (2, 2, "too few calls to test"),
        (2, 0, "too few calls to test"),
        (5, 5, "too few calls to test"),
        (6, 6, "better"),
        (6, 5, "too few calls to test"),
        (60, 1, "no clear difference"),
    ],
)
def test_too_few_calls_is_a_verdict_of_its_own(groups, cut_groups, verdict):
    comparison = analysis.compare(cut_or_not(groups, cut_groups), cut_or_not(groups, 0))
    assert comparison["verdict"].tolist() == [verdict]
    assert verdict in report.headline(comparison)
    assert "candidate is too" not in report.headline(comparison)


def test_comparison_refuses_other_coverage_or_labels(outcomes):
    with pytest.raises(tl.TurnlabError, match="coverage differs"):
        analysis.compare(outcomes, outcomes[1:])
    with pytest.raises(tl.TurnlabError, match="annotation version"):
        analysis.compare(outcomes, outcomes.replace({"label": {"hold": "ambiguous"}}))


def test_mechanisms_account_for_every_cutoff(outcomes):
    table = analysis.mechanisms(outcomes, POLICY)
    assert table["count"][table.per == "hold"].sum() == (outcomes.verdict == "cutoff").sum()


def test_a_planted_slice_is_confirmed_and_noise_is_not(drawn):
    pauses, scores = drawn
    noise = np.random.default_rng(2).choice(list("abcdef"), 200)[pauses.group]
    pauses = pauses.assign(line=np.where(pauses.group % 4 == 0, "mobile", "fixed"), noise=noise)
    assert not analysis.find_slices(tl.evaluate(pauses, scores, POLICY)).confirmed.any()
    slow = pauses.assign(duration=pauses.duration + 2 * (pauses.line == "mobile"))
    found = analysis.find_slices(tl.evaluate(slow, scores, POLICY))
    assert found.slice[found.confirmed].tolist() in (["line is mobile"], ["line is not fixed"])


def test_diagnostics_recover_the_simulated_detector(drawn):
    assert analysis.discrimination(*drawn).auc[0] == pytest.approx(0.87, abs=0.02)
    bins = analysis.calibration(*drawn)
    assert bins.end_rate.is_monotonic_increasing
    assert bins.ends.sum() == 800


def test_planned_calls_give_about_the_planned_width(outcomes):
    needed = analysis.plan(outcomes, 0.015).groups[0]
    larger = tl.evaluate(*ORDINARY.draw(needed, np.random.default_rng(3)), POLICY)
    found = row(tl.summarize(larger), "cutoff_rate")
    assert found.high - found.low == pytest.approx(0.015, rel=0.25)


def test_band_surrounds_the_frontier(drawn):
    result = tl.sweep(*drawn)
    frontier, band = result.frontier(), result.band(resamples=200).dropna()
    for point in band[band.cutoff_rate.between(0.03, 0.3)].itertuples():
        best = frontier.latency_mean[frontier.cutoff_rate <= point.cutoff_rate].min()
        assert point.low - 0.02 <= best <= point.high + 0.02
    assert (band.high > band.low).any()
