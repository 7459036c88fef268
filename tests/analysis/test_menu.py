import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import EXCELLENT, GOOD, ORDINARY, USELESS, WEAK
from tests.support.recorded_bot import record
from turnlab import analysis
from turnlab._base.findings import Finding
from turnlab.analysis.rows import Goal, recommend
from turnlab.analysis.today import ReplyTiming, Today

TODAY = tl.Policy(None, 1.2, 1.2)


def found(menu, code):
    """The values of a menu's finding, or None if it has none with this code."""
    return next((each["values"] for each in menu.attrs["findings"] if each["code"] == code), None)


def sweeps(population, groups, seed=0):
    pauses, scores = population.draw(groups, np.random.default_rng(seed))
    return pauses, scores, {"silence": tl.sweep(pauses), "model": tl.sweep(pauses, scores)}


@pytest.fixture(scope="module")
def hundred():
    return sweeps(GOOD, 100)


def test_each_row_counts_what_its_policy_does(hundred):
    pauses, scores, results = hundred
    menu = analysis.menu(results, today=TODAY)
    assert list(menu.index) == ["today", "simplest", "balanced", "faster", "safer", "budget", "guaranteed"]
    assert menu.evidence.tolist() == [*["estimated"] * 6, "guaranteed"]
    for row in menu.itertuples():
        outcomes = tl.evaluate(pauses, scores, row.policy)
        assert row.cutoffs == (outcomes.verdict == "cutoff").sum()
        assert row.latency_mean == pytest.approx(outcomes.latency.mean())
        assert row.turns_cut == row.calls_cut == outcomes[outcomes.verdict == "cutoff"].turn_id.nunique()
        assert row.cost == pytest.approx(row.latency_mean + 3 * row.cutoffs / row.ends)
        assert row.longest_wait == row.policy.timeout and row.reply_mean == pytest.approx(row.latency_mean)
        assert row.latency_p90 == outcomes.latency.quantile(0.9, interpolation="lower")
        assert row.cutoff_low <= row.cutoff_rate <= row.cutoff_high
    today, simplest, balanced, faster, safer, budget, guaranteed = menu.itertuples()
    assert simplest.detector == "silence" and simplest.cost <= today.cost
    assert faster.turns_cut <= today.turns_cut and faster.latency_mean < 1.2
    assert safer.turns_cut < today.turns_cut and safer.latency_mean <= 1.205
    assert budget.cutoff_rate < budget.expected_rate <= 0.05 and guaranteed.bound <= 0.05
    assert balanced.expected_cost == menu.expected_cost.min() < today.cost


@pytest.mark.parametrize("seed", range(24))
def test_each_row_keeps_its_rule(seed):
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
    selection = analysis.select(results, today=today, **choices)
    menu, candidates = selection.menu(), selection.candidates

    def turns_cut(option):
        outcomes = tl.evaluate(pauses, scores, menu.policy[option])
        return outcomes[outcomes.verdict == "cutoff"].turn_id.nunique()

    wait = menu.latency_mean
    assert max(turns_cut("faster"), turns_cut("safer")) <= turns_cut("today")
    assert menu.turn_rate["faster"] <= menu.turn_rate["today"] + 1e-9
    assert wait["faster"] <= wait["today"] and wait["safer"] <= wait["today"] + 0.005 + 1e-6
    assert max(wait["simplest"], wait["balanced"]) <= wait["today"] + 0.305 + 1e-6
    assert menu.policy["balanced"] == candidates.policy[candidates.query("allowed").expected_cost.idxmin()]
    assert menu.detector["simplest"] == menu.detector["today"]
    assert type(menu.policy["simplest"]) is tl.Policy
    assert menu.longest_wait[1:5].max() <= max(3, menu.longest_wait["today"])
    for row in menu.itertuples():
        (same,) = candidates[candidates.policy == row.policy].itertuples()
        assert (same.turns_cut, same.turn_rate) == (row.turns_cut, pytest.approx(row.turn_rate))


def test_the_smallest_change_is_recommended_unless_a_larger_one_saves_enough():
    recommended = set()
    for population in (EXCELLENT, WEAK):
        menu = analysis.menu(sweeps(population, 200)[2], today=2.0)
        saving = menu.expected_cost["simplest"] - menu.expected_cost["balanced"]
        assert analysis.chosen(menu).name == ("balanced" if saving >= 0.1 else "simplest")
        recommended.add(analysis.chosen(menu).name)
    assert recommended == {"simplest", "balanced"}


@pytest.mark.parametrize(
    ("simplest", "balanced", "recommended"),
    [(1.98, 1.98, "today"), (1.9, 1.85, "simplest"), (1.9, 1.75, "balanced"), (1.97, 1.88, "balanced")],
)
def test_a_change_must_save_more_than_noise(simplest, balanced, recommended):
    costs = {"today": 2.0, "simplest": simplest, "balanced": balanced}
    assert recommend(pd.DataFrame({"expected_cost": costs, "allowed": True}), Goal.of()) == recommended


def test_a_rule_of_your_own_can_pick_balanced(hundred):
    selection = analysis.select(hundred[2], today=TODAY)
    mine = selection.candidates.query("longest_wait <= 1").turns_cut.idxmin()
    assert selection.menu(balanced=mine).policy["balanced"] == selection.candidates.policy[mine]
    with pytest.raises(tl.TurnlabError, match="balanced"):
        selection.menu(balanced=-1)


def test_a_few_milliseconds_neither_win_nor_lose_a_row(hundred):
    results = {"silence": tl.sweep(hundred[0], timeouts=[0.3, 0.5, 0.6])}
    assert analysis.menu(results, today=0.297, cutoff_cost=30).policy["balanced"].timeout == 0.6
    calm = hundred[0].assign(duration=np.where(hundred[0].duration > 1, 4.0, 0.25))
    menu = analysis.menu({"silence": tl.sweep(calm, timeouts=[0.5, 1.0])}, today=0.503)
    assert menu.policy["faster"].timeout == 0.503 and menu.recommended["today"]


def test_with_preemptive_generation_a_short_wait_costs_nothing(hundred):
    results = {"silence": hundred[2]["silence"]}
    today = Today(tl.Policy(None, 0.3, 0.3), reply=ReplyTiming(preparing=0.9, speaking=0.5))
    menu = analysis.menu(results, today=today)
    assert menu.reply_mean["today"] == pytest.approx(1.4)
    assert 0.9 <= menu.latency_mean["simplest"] <= 1.2 and menu.recommended["simplest"]
    row, holds = menu.loc["today"], hundred[0].query("label == 'hold'")
    assert (row.holds_cut, row.cutoffs_heard) == ((holds.duration > 0.3).sum(), (holds.duration > 1.4).sum())
    assert row.turns_heard == holds[holds.duration > 1.4].turn_id.nunique()
    for cancelled_cost in (0, 1):
        cost = analysis.menu(results, today=today, cancelled_cost=cancelled_cost).cost["today"]
        cancelled = row.holds_cut - row.cutoffs_heard
        assert cost == pytest.approx(1.4 + (3 * row.cutoffs_heard + cancelled_cost * cancelled) / 100)


def test_slow_replies_lengthen_the_mean_reply_but_hide_no_heard_cutoff(hundred):
    today = Today(tl.Policy(None, 0.5, 0.5), reply=ReplyTiming(speaking=1.5, speaking_median=0.5))
    row = analysis.menu({"silence": hundred[2]["silence"]}, today=today).loc["today"]
    holds = hundred[0].query("label == 'hold'").duration
    assert row.reply_mean == pytest.approx(2.0)
    assert row.cutoffs_heard == (holds > 1.0).sum() > (holds > 2.0).sum()


def test_no_allowed_candidate_is_both_slower_and_heard_more_often(hundred):
    today = Today(tl.Policy(0.5, 0.2, 3), reply=ReplyTiming(speaking=0.6))
    table = analysis.select(sweeps(EXCELLENT, 400)[2], today=today).candidates
    worse = (table.reply_mean > table.reply_mean[0] + 0.005) & (table.turns_heard > table.turns_heard[0])
    assert (worse & (table.reply_mean < table.reply_mean[0] + 0.3)).any() and not table.allowed[worse].any()


def test_a_longer_step_is_left_for_the_next_measurement(hundred):
    menu = analysis.menu(hundred[2], today=0.3)
    assert 0.5 < menu.latency_mean["balanced"] <= 0.605 + 1e-6
    assert found(menu, "longer_step")["wait"] > 0.605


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
    assert again.recommended["today"]


@pytest.mark.parametrize("budget", [{"max_cutoff": 0.03}, {"max_cutoff": 0.6}, {"max_latency": 0.7}])
def test_the_recommended_row_is_the_best_that_keeps_a_given_budget(hundred, budget):
    menu = analysis.menu(hundred[2], today=TODAY, **budget)
    (limit,) = budget.values()
    keeping = menu[menu["latency_mean" if "max_latency" in budget else "expected_rate"] <= limit]
    assert keeping.expected_cost[keeping.recommended].item() < keeping.expected_cost.min() + 0.1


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
    assert f"{chances[-1]:.0%}" in row.setting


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


@pytest.mark.parametrize(
    "today", [None, Today(TODAY, origin="unknown", reply=ReplyTiming(measured=2.14, replies=9))]
)
def test_without_a_known_today_its_rows_are_left_out(hundred, today):
    menu = analysis.menu(hundred[2], today=today)
    assert list(menu.index) == ["balanced", "budget", "guaranteed"]
    assert ("2.1 s" in menu.attrs["sentence"]) == (today is not None)


def test_a_blocker_means_no_recommendation(hundred):
    blocker = Finding("replay_differs", "blocker", "The replay differs.")
    menu = analysis.menu(hundred[2], today=Today(TODAY, findings=(blocker,)))
    assert not menu.recommended.any() and analysis.chosen(menu).name == "today"
    assert found(menu, "replay_differs") is not None


def test_thirty_callers_get_an_estimate_and_are_told_what_a_guarantee_takes():
    menu = analysis.menu(sweeps(GOOD, 30)[2])
    assert list(menu.index) == ["balanced", "budget"]
    assert found(menu, "no_guaranteed_row")["callers_needed"] >= 59
    with pytest.raises(tl.NotEnoughData):
        analysis.menu(sweeps(GOOD, 30)[2], option="guaranteed")


def test_the_budget_that_is_offered_instead_can_be_guaranteed():
    results = sweeps(ORDINARY, 40)[2]
    assert found(analysis.menu(results), "no_guaranteed_row")["limit"] == 0.08
    assert "guaranteed" in analysis.menu(results, max_cutoff=0.08).index


def test_too_few_callers_get_no_recommendation_and_no_rate():
    pauses, _ = ORDINARY.draw(30, np.random.default_rng(0))
    pauses = pauses.assign(label=pauses.label.where(pauses.group < 2, "ambiguous"))
    menu = analysis.menu({"silence": tl.sweep(pauses)}, today=0.8)
    said = menu.attrs["sentence"]
    assert not menu.recommended.any() and set(menu.evidence) == {"too few calls"}
    assert set(menu.callers) == {2} and "8 more" in said
    assert "%" not in said and analysis.chosen(menu).name == "today"


def test_callers_without_a_hold_count_as_callers():
    pauses, scores = GOOD.draw(70, np.random.default_rng(3))
    assert pauses[pauses.label == "hold"].group.nunique() < 59
    assert tl.sweep(pauses, scores).choose(0.05).bound <= 0.05


def test_the_budget_row_is_right_on_average_and_the_others_gain():
    menus = [analysis.menu(sweeps(GOOD, 100, seed)[2], today=TODAY) for seed in range(12)]
    true = {
        name: np.mean([GOOD.truth_of(m.policy[name]) for m in menus], axis=0) for name in menus[0].index[:6]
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
        ("soon", "today.*'soon'"),
        ({"treshold": 0.5, "timeout": 2}, "'treshold'.*'threshold'"),
        ({"threshold": 0.5, "timeout": 2}, "incomplete"),
        ({"threshold": 0.5, "delay": 0.3, "timeout": 2, "detector": "modle"}, "'modle'.*'model'"),
        (0.1, r"delay.* 0\.1 s.*undercounted"),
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
