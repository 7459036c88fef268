import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import GOOD, ORDINARY, USELESS, WEAK
from tests.support.recorded_bot import record
from turnlab import analysis

TODAY = tl.Policy(None, 1.2, 1.2)


def sweeps(population, groups, seed=0):
    pauses, scores = population.draw(groups, np.random.default_rng(seed))
    return pauses, scores, {"silence": tl.sweep(pauses), "model": tl.sweep(pauses, scores)}


@pytest.fixture(scope="module")
def hundred():
    return sweeps(GOOD, 100)


def test_each_row_counts_what_its_policy_does(hundred):
    pauses, scores, results = hundred
    menu = analysis.menu(results, today=TODAY)
    assert list(menu.index) == ["today", "faster", "balanced", "safer", "budget", "guaranteed"]
    assert menu.evidence.tolist() == [*["estimated"] * 5, "guaranteed"]
    for row in menu.itertuples():
        outcomes = tl.evaluate(pauses, scores, row.policy)
        assert row.cutoffs == (outcomes.verdict == "cutoff").sum()
        assert row.latency_mean == pytest.approx(outcomes.latency.mean())
        assert row.turns_cut == row.calls_cut == outcomes[outcomes.verdict == "cutoff"].turn_id.nunique()
        assert row.cost == pytest.approx(row.latency_mean + 3 * row.cutoffs / row.ends)
        assert row.longest_wait == row.policy.timeout
        assert row.cutoff_low <= row.cutoff_rate <= row.cutoff_high
    today, faster, balanced, safer, budget, guaranteed = menu.itertuples()
    assert faster.cutoffs <= today.cutoffs and faster.latency_mean < 1.2
    assert safer.cutoffs < today.cutoffs and safer.latency_mean <= 1.2
    assert budget.cutoff_rate < budget.expected_rate <= 0.05 and guaranteed.bound <= 0.05
    assert balanced.cost == menu.cost[:4].min() < today.cost
    assert menu.index[menu.recommended].tolist() == ["balanced"]
    assert f"({today.turns_cut} against {balanced.turns_cut} of 100 turns)" in menu.attrs["sentence"]


@pytest.mark.parametrize("seed", range(24))
def test_no_row_is_beaten(seed):
    rng = np.random.default_rng(seed)
    population, callers = [GOOD, WEAK, USELESS, ORDINARY][seed % 4], rng.choice([12, 30, 90])
    pauses, scores = population.draw(callers, rng)
    if seed % 3 == 0:
        pauses = record(pauses, rng.uniform(0.8, 2), 0.7, rng)
    pauses = pauses.assign(task=pauses.group % 2)
    today = rng.choice([0.5, 0.83, 1.2, 2.5, 4.0, tl.Policy(0.5, 0.3, 2.0)])
    choices = [{}, {"max_cutoff": 0.1}, {"max_latency": 0.9}, {"per": "turn"}, {"by": "task"}][seed % 5]
    waits = np.arange(2, 50, 3) / 10
    results = {"silence": tl.sweep(pauses, timeouts=waits), "model": tl.sweep(pauses, scores, timeouts=waits)}
    menu = analysis.menu(results, today=today, **choices)

    metric = "cutoff_turn_rate" if "per" in choices else "cutoff_rate"
    plain = [tl.evaluate(pauses, None, tl.Policy(None, wait, wait)) for wait in waits]
    rates = [tl.summarize(each, resamples=10).set_index("metric").estimate[metric] for each in plain]
    for option, row in menu[1:].iterrows():
        rivals = menu[(menu.evidence == row.evidence) | (menu.index == "today")]
        rate, wait = np.append(rivals.cutoff_rate, rates), np.append(rivals.latency_mean, waits)
        no_worse = (rate <= row.cutoff_rate + 1e-9) & (wait <= row.latency_mean + 1e-9)
        better = (rate < row.cutoff_rate - 1e-9) | (wait < row.latency_mean - 1e-9)
        assert not (no_worse & better).any(), option
    assert (menu.groupby("policy", sort=False).cutoff_rate.nunique() == 1).all()
    assert menu.longest_wait[1:4].max() <= max(3, menu.longest_wait["today"])
    assert menu.latency_mean["balanced"] <= menu.latency_mean["today"] + 0.3 + 1e-6


def test_a_longer_step_is_left_for_the_next_measurement(hundred):
    menu = analysis.menu(hundred[2], today=0.3)
    assert 0.5 < menu.latency_mean["balanced"] <= 0.6 + 1e-6
    assert "take this one, and measure again" in " ".join(menu.attrs["notes"])


def test_a_dearer_cutoff_buys_a_longer_wait(hundred):
    cheap, dear = (analysis.menu(hundred[2], cutoff_cost=cost).loc["balanced"] for cost in (0.5, 10))
    assert cheap.latency_mean < dear.latency_mean and cheap.cutoffs > dear.cutoffs


def test_a_given_max_wait_binds_every_row(hundred):
    menu = analysis.menu(hundred[2], today=tl.Policy(0.5, 0.3, 3.0), max_wait=1.5, max_cutoff=0.2)
    assert menu.longest_wait["today"] == 3 and menu.longest_wait[1:].max() <= 1.5
    assert {"balanced", "budget"} <= set(menu.index) and not menu.recommended["today"]


def test_today_is_kept_where_nothing_is_better():
    results = {"silence": tl.sweep(USELESS.draw(1000, np.random.default_rng(0))[0])}
    again = analysis.menu(results, today=analysis.menu(results).policy["balanced"])
    assert again.recommended["today"] and again.attrs["sentence"].startswith("Keep today's setting")


@pytest.mark.parametrize("budget", [{"max_cutoff": 0.03}, {"max_cutoff": 0.6}, {"max_latency": 0.7}])
def test_the_recommended_row_is_the_best_that_keeps_a_given_budget(hundred, budget):
    menu = analysis.menu(hundred[2], today=TODAY, **budget)
    (limit,) = budget.values()
    keeping = menu[menu["latency_mean" if "max_latency" in budget else "expected_rate"] <= limit]
    assert keeping.cost[keeping.recommended].item() == keeping.cost.min()


def test_a_threshold_is_shown_as_a_chance_whatever_its_scale():
    pauses, scores = GOOD.draw(2000, np.random.default_rng(0))
    chances = []
    for scale in (1, 0.001):
        results = {
            "model": tl.sweep(pauses, scores.assign(score=scale * scores.score), thresholds=[scale / 2])
        }
        row = analysis.menu(results, today=tl.Policy(0.7 * scale, 0.3, 2)).loc["today"]
        chances.append(row.chance_finished)
    near = pauses.label[scores.score.between(0.62, 0.78)]
    assert chances == pytest.approx([(near == "end").mean()] * 2, abs=0.05)
    assert f"has finished above {chances[-1]:.0%}" in row.setting


def test_a_cutoff_is_heard_if_the_hold_outlasts_the_reply_time_too():
    # The bot decided after 0.5 s, and was heard 0.7 s later.
    holds = pd.DataFrame({"label": "hold", "duration": [0.4, 0.6, 1.1, 1.4], "bot_start": [*[None] * 3, 1.2]})
    ends = pd.DataFrame({"label": "end", "duration": [1.2] * 3, "bot_start": 1.2})
    pauses = pd.concat([holds, ends]).assign(pause_id=range(7), group=range(7)).astype({"bot_start": float})
    row = analysis.menu({"silence": tl.sweep(pauses)}, today=0.5).loc["today"]
    assert (row.cutoffs, row.cutoffs_heard, row.reply_time) == (3, 1, pytest.approx(0.7))


def test_todays_interval_is_that_of_summarize(hundred):
    row = analysis.menu(hundred[2], today=TODAY).loc["today"]
    summary = tl.summarize(tl.evaluate(hundred[0], None, TODAY)).iloc[0]
    assert (row.cutoff_low, row.cutoff_high) == pytest.approx((summary.low, summary.high))


def test_the_settings_do_not_depend_on_the_seed(hundred):
    menus = [analysis.menu(hundred[2], today=TODAY, seed=seed) for seed in range(3)]
    assert menus[0].policy.tolist() == menus[1].policy.tolist() == menus[2].policy.tolist()
    assert len({hundred[2]["model"].choose(seed=seed).policy for seed in range(3)}) == 1


def test_without_today_its_rows_are_left_out_and_a_default_is_not_called_todays(hundred):
    assert list(analysis.menu(hundred[2]).index) == ["balanced", "budget", "guaranteed"]
    menu = analysis.menu(hundred[2], today=analysis.baseline(hundred[0]))
    assert menu.index[0] == "default"
    assert "today" not in menu.attrs["sentence"].lower()


def test_thirty_callers_get_an_estimate_and_are_told_what_a_guarantee_takes():
    menu = analysis.menu(sweeps(GOOD, 30)[2])
    assert list(menu.index) == ["balanced", "budget"]
    assert f"{menu.attrs['callers_needed'] - 30} more are needed" in menu.attrs["notes"][-1]
    with pytest.raises(tl.NotEnoughData):
        analysis.menu(sweeps(GOOD, 30)[2], option="guaranteed")


def test_the_budget_that_is_offered_instead_can_be_guaranteed():
    results = sweeps(ORDINARY, 40)[2]
    assert "They could guarantee cutoffs in at most 8% of holds" in analysis.menu(results).attrs["notes"][-1]
    assert "guaranteed" in analysis.menu(results, max_cutoff=0.08).index


def test_too_few_callers_get_no_recommendation_and_no_rate():
    pauses, _ = ORDINARY.draw(30, np.random.default_rng(0))
    pauses = pauses.assign(label=pauses.label.where(pauses.group < 2, "ambiguous"))
    menu = analysis.menu({"silence": tl.sweep(pauses)}, today=0.8)
    said = menu.attrs["sentence"]
    assert not menu.recommended.any() and set(menu.evidence) == {"too few calls"}
    assert said.startswith("Too few calls to recommend a setting: 2 callers") and "at least 8 more" in said
    assert "%" not in said and analysis.chosen(menu).name == "today"


def test_callers_without_a_hold_count_as_callers():
    pauses, scores = GOOD.draw(70, np.random.default_rng(3))
    assert pauses[pauses.label == "hold"].group.nunique() < 59
    assert tl.sweep(pauses, scores).choose(0.05).bound <= 0.05


def test_the_budget_row_is_right_on_average_and_the_others_gain():
    menus = [analysis.menu(sweeps(GOOD, 100, seed)[2], today=TODAY) for seed in range(12)]
    true = {
        name: np.mean([GOOD.truth_of(m.policy[name]) for m in menus], axis=0) for name in menus[0].index[:5]
    }
    assert true["balanced"] @ [4.5, 1] < true["today"] @ [4.5, 1] - 0.1
    assert 0.035 <= true["budget"][0] <= 0.06
    assert true["budget"][1] < GOOD.best_latency(0.05, np.arange(2, 51) / 10)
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
        (USELESS, 4000, "no better"),
        (USELESS, 40, "too few calls to tell"),
        (GOOD, 3, "too few calls to tell"),
    ],
)
def test_the_models_verdict(population, groups, verdict):
    row = analysis.model_verdicts(sweeps(population, groups)[2]).iloc[0]
    assert (row.detector, row.verdict) == ("model", verdict)
    assert verdict in row.sentence and "did not improve" not in row.sentence
