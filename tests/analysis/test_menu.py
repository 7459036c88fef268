import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import GOOD, ORDINARY, USELESS
from turnlab import analysis

TODAY = tl.Policy(None, 1.2, 1.2)


def sweeps(population, groups, seed=0):
    pauses, scores = population.draw(groups, np.random.default_rng(seed))
    return pauses, scores, {"silence": tl.sweep(pauses), "model": tl.sweep(pauses, scores)}


def truth(population, policy):
    return population.truth(policy.threshold, policy.delay, policy.timeout)


@pytest.fixture(scope="module")
def hundred():
    return sweeps(GOOD, 100)


def test_each_row_counts_what_its_policy_does(hundred):
    pauses, scores, results = hundred
    menu = analysis.menu(results, today=TODAY)
    assert list(menu.index) == ["today", "faster", "safer", "budget", "guaranteed"]
    assert menu.evidence.tolist() == [*["estimated"] * 4, "guaranteed"]
    for row in menu.itertuples():
        outcomes = tl.evaluate(pauses, scores, row.policy)
        assert row.cutoffs == (outcomes.verdict == "cutoff").sum()
        assert row.latency_mean == pytest.approx(outcomes.latency.mean())
        assert row.cutoff_low <= row.cutoff_rate <= row.cutoff_high
    today, faster, safer, budget, guaranteed = menu.itertuples()
    assert faster.cutoffs <= today.cutoffs and faster.latency_mean < 1.2
    assert safer.cutoffs < today.cutoffs and safer.latency_mean <= 1.2
    assert budget.cutoff_rate <= 0.05 and guaranteed.cutoff_high <= 0.05
    assert menu.recommended.sum() == 1
    assert f"({today.cutoffs} of {today.holds}) at 1.20 s today" in menu.attrs["sentence"]


def test_todays_interval_is_that_of_summarize(hundred):
    row = analysis.menu(hundred[2], today=TODAY).loc["today"]
    summary = tl.summarize(tl.evaluate(hundred[0], None, TODAY)).iloc[0]
    assert (row.cutoff_low, row.cutoff_high) == pytest.approx((summary.low, summary.high))


def test_the_settings_do_not_depend_on_the_seed(hundred):
    menus = [analysis.menu(hundred[2], today=TODAY, seed=seed) for seed in range(3)]
    assert menus[0].policy.tolist() == menus[1].policy.tolist() == menus[2].policy.tolist()
    assert len({hundred[2]["model"].choose(seed=seed).policy for seed in range(3)}) == 1


def test_without_today_its_rows_are_left_out_and_a_default_is_not_called_todays(hundred):
    assert list(analysis.menu(hundred[2]).index) == ["budget", "guaranteed"]
    menu = analysis.menu(hundred[2], today=analysis.baseline(hundred[0]))
    assert menu.index[0] == "default"
    assert "today" not in menu.attrs["sentence"]
    assert menu.loc[menu.recommended].index[0] in ("budget", "guaranteed")


def test_thirty_callers_get_an_estimate_and_are_told_what_a_guarantee_takes():
    menu = analysis.menu(sweeps(GOOD, 30)[2])
    assert list(menu.index) == ["budget"]
    assert "not guaranteed" in menu.attrs["sentence"]
    (note,) = menu.attrs["notes"]
    assert f"{menu.attrs['callers_needed'] - 30} more are needed" in note
    with pytest.raises(tl.NotEnoughData):
        analysis.menu(sweeps(GOOD, 30)[2], option="guaranteed")


def test_the_budget_that_is_offered_instead_can_be_guaranteed():
    results = sweeps(ORDINARY, 40)[2]
    assert "They could guarantee cutoffs in at most 8% of holds" in analysis.menu(results).attrs["notes"][0]
    assert "guaranteed" in analysis.menu(results, max_cutoff=0.08).index


def test_a_handful_of_holds_is_marked_as_extrapolated():
    pauses, _, results = sweeps(GOOD, 5)
    row = analysis.menu(results).loc["budget"]
    assert (row.evidence, row.cutoffs) == ("extrapolated", 0)
    assert row.cutoff_high > 0.2
    assert len(analysis.menu({"silence": tl.sweep(pauses.assign(group=1))}, today=0.8)) == 4


def test_callers_without_a_hold_count_as_callers():
    pauses, scores = GOOD.draw(70, np.random.default_rng(3))
    assert pauses[pauses.label == "hold"].group.nunique() < 59
    assert tl.sweep(pauses, scores).choose(0.05).bound <= 0.05


def test_the_budget_row_is_right_on_average_and_the_others_gain():
    menus = [analysis.menu(sweeps(GOOD, 100, seed)[2], today=TODAY) for seed in range(30)]
    true = {
        name: np.mean([truth(GOOD, m.policy[name]) for m in menus], axis=0) for name in menus[0].index[:4]
    }
    assert 0.035 <= true["budget"][0] <= 0.06
    assert true["faster"][0] < true["today"][0] + 0.015 and true["faster"][1] < 0.92 * 1.2
    assert true["safer"][0] < 0.9 * true["today"][0] and true["safer"][1] < 1.03 * 1.2


def test_a_budget_per_turn_counts_turns(hundred):
    row = analysis.menu(hundred[2], today=TODAY, per="turn").loc["today"]
    outcomes = tl.evaluate(hundred[0], None, TODAY)
    assert (row.cutoffs, row.turns) == (outcomes[outcomes.verdict == "cutoff"].turn_id.nunique(), 100)


def test_a_latency_budget_has_a_menu_too(hundred):
    menu = analysis.menu(hundred[2], max_latency=1.0)
    assert menu.latency_mean["guaranteed"] <= menu.latency_mean["budget"] <= 1.0


@pytest.mark.parametrize(
    ("today", "message"),
    [
        (800, "milliseconds"),
        ("soon", "today cannot be 'soon'"),
        ({"treshold": 0.5, "timeout": 2}, "Did you mean 'threshold'"),
        ({"threshold": 0.5, "timeout": 2}, "incomplete"),
        ({"threshold": 0.5, "delay": 0.3, "timeout": 2, "detector": "modle"}, "Did you mean 'model'"),
        (0.1, "cannot be judged"),
    ],
)
def test_a_bad_setting_for_today_is_named(hundred, today, message):
    with pytest.raises(tl.TurnlabError, match=message):
        analysis.menu(hundred[2], today=today)


def test_sweeps_of_different_pauses_are_refused(hundred):
    with pytest.raises(tl.TurnlabError, match="different pauses"):
        analysis.menu({**hundred[2], "other": sweeps(GOOD, 20)[2]["model"]})


@pytest.mark.parametrize(
    ("population", "groups", "verdict"),
    [
        (GOOD, 400, "better"),
        (USELESS, 4000, "worse"),
        (USELESS, 40, "too few calls to tell"),
        (GOOD, 3, "too few calls to tell"),
    ],
)
def test_the_models_verdict(population, groups, verdict):
    row = analysis.model_verdicts(sweeps(population, groups)[2]).iloc[0]
    assert (row.detector, row.verdict) == ("model", verdict)
    assert verdict in row.sentence and "did not improve" not in row.sentence


@pytest.mark.parametrize("option", ["safer", "budget", "guaranteed"])
def test_per_state_policies_are_compared_with_the_recommended_row(option):
    pauses, scores = ORDINARY.draw(200, np.random.default_rng(0))
    task = np.where(pauses.turn_id % 3 == 0, "digits", "confirm")
    stretch = np.where(task == "digits", 1.5, 0.3)
    pauses = pauses.assign(task=task, duration=np.minimum(0.2 + (pauses.duration - 0.2) * stretch, 5))
    results = {"silence": tl.sweep(pauses), "model": tl.sweep(pauses, scores)}
    menu = analysis.menu(results, today=0.6, option=option)
    sliced = analysis.per_state(results, menu, "task")
    gain = sliced.gain().set_index("metric")
    assert gain.baseline["latency_mean"] == pytest.approx(menu.latency_mean[option])
    assert gain.difference["cutoff_rate" if option == "safer" else "latency_mean"] < 0
    assert "worse" not in gain.verdict[["cutoff_rate", "latency_mean"]].tolist()
    for name, policy in sliced.policies.items():
        own = tl.evaluate(pauses[pauses.task == name], scores, policy)
        pd.testing.assert_series_equal(sliced.outcomes.fire[pauses.task == name], own.fire)
