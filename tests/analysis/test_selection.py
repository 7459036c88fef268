import numpy as np
import pytest

import turnlab as tl
from tests.analysis.test_menu import found
from tests.support.population import ORDINARY, STRONG
from turnlab import analysis

THRESHOLDS = np.linspace(0, 1, 101)


def draw(groups, seed=0, population=ORDINARY, **options):
    return population.draw(groups, np.random.default_rng(seed), **options)


def truth(policy, population=ORDINARY):
    return population.truth(policy.threshold, policy.delay, policy.timeout)


@pytest.mark.parametrize("population", [ORDINARY, STRONG])
def test_the_choice_keeps_its_budget_where_the_in_sample_pick_does_not(population):
    chosen = lucky = 0
    for seed in range(20):
        result = tl.sweep(*draw(100, seed, population), thresholds=THRESHOLDS)
        chosen += truth(result.choose(0.05, seed=seed).policy, population)[0] > 0.05
        lucky += truth(result.frontier().query("cutoff_rate <= 0.05").iloc[0], population)[0] > 0.05
    assert chosen <= 2
    assert lucky >= 12


def test_a_choice_states_its_bound_and_what_it_does_on_these_calls():
    pauses, scores = draw(150)
    choice = tl.sweep(pauses, scores).choose(0.05)
    assert choice.summary().estimate[0] < choice.bound <= 0.05
    assert choice.outcomes.equals(tl.evaluate(pauses, scores, choice.policy))


def test_too_few_groups_are_refused_however_many_pauses_they_hold():
    pauses, scores = draw(400)
    with pytest.raises(tl.NotEnoughData) as refusal:
        tl.sweep(pauses.assign(group=pauses.group % 25), scores).choose(0.05)
    assert (refusal.value.groups, refusal.value.needed) == (25, 59)


def test_the_reverse_keeps_a_latency_budget():
    rate, latency = truth(tl.sweep(*draw(200)).choose(max_latency=0.8).policy)
    assert latency <= 0.8
    assert rate < truth(tl.Policy(None, 0.8, 0.8))[0]


def test_a_budget_per_turn_is_stricter():
    result = tl.sweep(*draw(300))
    assert result.choose(0.05, per="turn").latency > result.choose(0.05).latency


@pytest.mark.parametrize("kind", ["perfect", "binary", "trace", "rescaled"])
def test_a_good_detector_of_any_shape_beats_silence(kind):
    pauses, scores = draw(200, steps=8 if kind == "trace" else 1)
    values = {
        "perfect": (pauses.label == "end") * 1.0,
        "binary": (scores.score > 0.5) * 1.0,
        "rescaled": 1000 * np.log(scores.score),
    }
    choice = tl.sweep(pauses, scores.assign(score=values.get(kind, scores.score))).choose(0.05)
    assert choice.latency < (0.25 if kind == "perfect" else 0.85 * tl.sweep(pauses).choose(0.05).latency)


def test_a_useless_detector_gives_a_plain_timeout():
    pauses, scores = draw(200)
    results = {"silence": tl.sweep(pauses), "constant": tl.sweep(pauses, scores.assign(score=0.5))}
    row = analysis.menu(results).loc["guaranteed"]
    assert (row.detector, row.policy) == ("silence", results["silence"].choose(0.05).policy)
    assert analysis.model_verdicts(results).verdict.tolist() == ["no better"]


@pytest.fixture(scope="module")
def by_task():
    pauses, _ = draw(300)
    task = np.select([pauses.turn_id < 3, pauses.turn_id % 4 == 0], ["rare", "digits"], "confirm")
    stretch = np.where(task == "digits", 1.5, 0.25)
    pauses = pauses.assign(task=task, duration=np.minimum(0.2 + (pauses.duration - 0.2) * stretch, 5))
    return pauses, {"silence": tl.sweep(pauses)}


def test_a_policy_for_each_task_is_a_row_like_any_other(by_task):
    pauses, results = by_task
    single, menu = (analysis.menu(results, today=0.6, by=by) for by in (None, "task"))
    assert list(menu.index) == list(single.index)
    assert menu.bound["guaranteed"] <= 0.05
    assert menu.latency_mean["guaranteed"] < 0.95 * single.latency_mean["guaranteed"]
    assert menu.cost["balanced"] < 0.95 * single.cost["balanced"]
    assert found(menu, "thin_states")["states"] == ["rare"]

    row = menu.loc["balanced"]
    outcomes = tl.evaluate(pauses, None, row.policy)
    assert row.policy.policies["digits"].timeout > row.policy.policies["confirm"].timeout
    assert outcomes.fire.tolist() == [row.policy.policies[task].timeout for task in pauses.task]
    assert (outcomes.verdict == "cutoff").sum() == row.cutoffs
    assert analysis.menu(results, today=row.policy).cutoffs["today"] == row.cutoffs


def test_a_costly_cutoff_buys_a_longer_wait_and_the_cost_is_shown(by_task):
    even, dear = (
        analysis.menu(by_task[1], by="task", cutoff_cost={"digits": cost, "default": 2}) for cost in (2, 60)
    )
    waits = [menu.policy["balanced"].policies["digits"].timeout for menu in (even, dear)]
    assert waits[1] > waits[0]
    assert found(dear, "assumed_cutoff_cost")["cutoff_cost"] == {"digits": 60, "default": 2}


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"by": "label"}, "label.*in advance"),
        ({"cutoff_cost": {"digits": 9}}, "cutoff_cost.*by: task"),
        ({"by": "task", "cutoff_cost": {"digits": 9}}, "cutoff_cost.*confirm, rare"),
        ({"cutoff_cost": 3000}, "cutoff_cost.*seconds.*3000"),
        ({"max_wait": 0.05}, r"max_wait.*0\.05 s"),
    ],
)
def test_a_bad_choice_is_named(by_task, choices, message):
    with pytest.raises(tl.TurnlabError, match=message):
        analysis.menu(by_task[1], **choices)


def test_a_curve_and_a_function_do_what_a_literal_loop_does():
    pauses, scores = draw(6, steps=8)
    curve = tl.Curve([(0.1, 1.7), (0.5, 0.6), (0.9, 0.25)])
    expected = []
    for pause in pauses.itertuples():
        own = scores[scores.pause_id == pause.pause_id]
        own = own if pause.label == "end" else own[own.time < pause.duration]
        waits = np.interp(own.score, [0.1, 0.5, 0.9], [1.7, 0.6, 0.25])
        expected.append(min([1.7, *np.maximum(own.time, waits)]))
    for policy in (curve, lambda score, pause: float(curve.wait_after(score))):
        assert tl.evaluate(pauses, scores, policy).fire.tolist() == pytest.approx(expected)


def test_a_function_sees_the_columns_and_no_hindsight(by_task):
    pauses = by_task[0][:40]
    outcomes = tl.evaluate(pauses, None, lambda score, pause: 2 if pause.task == "digits" else 0.5)
    assert outcomes.fire.tolist() == np.where(pauses.task == "digits", 2, 0.5).tolist()
    with pytest.raises(KeyError, match="label"):
        tl.evaluate(pauses, None, lambda score, pause: 9 if pause["label"] == "hold" else 0.2)
    with pytest.raises(tl.TurnlabError, match=r"seconds.*None"):
        tl.evaluate(pauses, None, lambda score, pause: None)


@pytest.mark.parametrize("points", [[], [(0.5, 1), (0.4, 0.5)], [(0.1, 0.5), (0.9, 1)], [(0, 2000)], "abc"])
def test_a_bad_curve_is_refused(points):
    with pytest.raises(tl.TurnlabError, match="curve"):
        tl.Curve(points)


def test_the_prompt_is_used_only_where_it_helps(by_task):
    pauses = by_task[0].assign(prompt=by_task[0].task.replace({"digits": "dictation", "confirm": "yes_no"}))
    shuffled = pauses.assign(prompt=np.random.default_rng(0).permutation(pauses.prompt.to_numpy()))
    for table, helps in ((pauses, True), (shuffled, False)):
        menu = analysis.menu({"silence": tl.sweep(table)}, today=0.6)
        (gain,) = menu.attrs["gains"]
        assert gain["used"] == (gain["verdict"] == "better") == helps
        assert isinstance(menu.policy["balanced"], analysis.ByState) == helps


def test_three_long_holds_do_not_give_their_state_a_long_wait():
    pauses, _ = draw(100)
    rare = pauses.index.isin(pauses.query("label == 'hold'").drop_duplicates("group").index[:3])
    pauses = pauses.assign(
        task=np.where(rare, "rare", pauses.turn_id % 2), duration=pauses.duration.mask(rare, 4.9)
    )
    pauses.loc[(pauses.task == "1") & (pauses.duration < 2), "duration"] *= 2
    policy = analysis.menu({"silence": tl.sweep(pauses)}, by="task").policy["budget"]
    assert policy.policies["0"].timeout <= policy.policies["rare"].timeout <= policy.policies["1"].timeout


def test_of_two_detectors_the_better_on_held_out_callers_is_used():
    pauses, scores = draw(100)
    noise = np.random.default_rng(1).normal(0, 0.4, len(scores))
    lineup = {"stock": scores.assign(score=scores.score + noise), "tuned": scores}
    for tuned, best in ((scores, "tuned"), (scores.assign(score=noise), "stock")):
        results = {name: tl.sweep(pauses, table) for name, table in (lineup | {"tuned": tuned}).items()}
        assert analysis.menu(results, today=0.8).detector["balanced"] == best


def test_two_detectors_that_the_judge_cannot_tell_apart_both_propose():
    pauses, scores = draw(100)
    selection = analysis.select({name: tl.sweep(pauses, scores) for name in ("one", "other")}, today=0.8)
    assert set(selection.candidates.detector) == {"silence", "one", "other"}


def test_a_detector_that_a_later_one_replaces_is_not_called_used():
    pauses, scores = draw(200)
    noise = np.random.default_rng(1).uniform(size=len(scores))
    blurred = scores.assign(score=0.6 * scores["score"] + 0.4 * noise)
    results = {"blurred": tl.sweep(pauses, blurred), "sharp": tl.sweep(pauses, scores)}
    first, second, *_ = analysis.menu(results, today=0.8).attrs["gains"]
    assert (first["verdict"], first["used"], second["used"]) == ("better", False, True)
    assert "sharp" in first["reason"]
    assert analysis.model_verdicts(results, baseline="sharp").difference.item() > 0
