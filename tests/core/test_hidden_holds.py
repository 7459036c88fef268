"""A setting's cutoff rate on a bot's calls: right, never below what was seen, and the same everywhere."""

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import GOOD
from tests.support.recorded_bot import impatient_bot, record, resample, short_calls
from turnlab import analysis, report
from turnlab.core.hidden_holds import RecordedBot, answer_times


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bot")
    segments, lengths = impatient_bot()
    segments.to_csv(folder / "segments.csv", index=False)
    return tl.load(folder).pauses, lengths


def timeout(pauses, wait):
    return tl.evaluate(pauses, None, tl.Policy(None, wait, wait))


def rate(outcomes, metric="cutoff_rate"):
    return tl.summarize(outcomes).set_index("metric").loc[metric]


@pytest.mark.parametrize("metric", ["cutoff_rate", "cutoff_turn_rate"])
def test_the_rate_includes_the_hidden_holds_and_adds_up(calls, metric):
    pauses, lengths = calls
    row, true = rate(timeout(pauses, 0.95), metric), (lengths > 0.95).mean()
    assert row["count"] == 0
    assert row.estimate == pytest.approx(true, abs=0.05) and row.low < true < row.high
    assert row.estimate == (row["count"] + row.hidden_count) / (row.n + row.hidden_n)


def test_the_headline_gives_the_figures_that_add_up(calls):
    summary = tl.summarize(timeout(calls[0], 0.95))
    row = summary.iloc[0]
    assert report.headline(summary).startswith(
        f"about {row.estimate:.1%} of holds are cut off (0 of {row.n} holds seen, "
        f"plus an estimated {row.hidden_count:.0f} of {row.hidden_n:.0f} that the recorded bot hid)"
    )


def test_hidden_holds_never_lower_a_rate():
    rng = np.random.default_rng(0)
    pauses = record(GOOD.draw(60, rng)[0], 0.6, 0.9, rng)
    long = pauses[pauses.label == "hold"].index[:12]
    pauses.loc[long, ["duration", "bot_start"]] = 4.5, 0.6
    rows = pd.DataFrame([rate(timeout(pauses, wait)) for wait in (0.3, 1, 2, 3, 4)])
    assert (rows.estimate >= rows["count"] / rows.n).all()
    assert rows.estimate.is_monotonic_decreasing
    assert rows.iloc[-1].estimate == 12 / rows.iloc[-1].n and rows.iloc[-1].hidden_n == 0


def test_compare_gives_each_side_that_rate(calls):
    patient, hasty = timeout(calls[0], 2.5), timeout(calls[0], 0.95)
    row = analysis.compare(patient, hasty).iloc[0]
    assert (row.baseline, row.candidate) == (rate(patient).estimate, rate(hasty).estimate)
    assert row.verdict == "worse" and row.low < row.difference < row.high
    same = analysis.compare(hasty, hasty).iloc[0]
    assert (same.low, same.high, same.verdict) == (0, 0, "no clear difference")


def in_slices(seed, policy):
    """Few calls in slices of very unequal size, where a fit to one slice alone would be mostly its prior."""
    rng = np.random.default_rng(seed)
    pauses, scores = GOOD.draw(25, rng)
    pauses = record(pauses, rng.uniform(0.6, 2.0), 0.7, rng)
    task = rng.choice(list("abcd"), pauses.turn_id.max() + 1, p=[0.8, 0.12, 0.06, 0.02])
    return tl.evaluate(pauses.assign(task=task[pauses.turn_id]), scores, policy)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("policy", [tl.Policy(0.5, 0.3, 2.0), tl.Policy(None, 2.5, 2.5)])
def test_slices_add_up_to_the_whole(seed, policy):
    outcomes, counts = in_slices(seed, policy), ["count", "n", "hidden_count", "hidden_n"]
    whole, sliced = (tl.summarize(outcomes, by=by, resamples=50) for by in (None, "task"))
    for metric in ("cutoff_rate", "cutoff_turn_rate"):
        rows = sliced[sliced.metric == metric]
        assert rows[counts].sum().tolist() == pytest.approx(
            whole[whole.metric == metric][counts].sum().tolist()
        )
        rows = rows[rows.n > 0]
        assert (
            rows.estimate.tolist()
            == ((rows["count"] + rows.hidden_count) / (rows.n + rows.hidden_n)).tolist()
        )
        assert rows.estimate.between(0, 1).all()
        assert not (rows.low > rows.estimate).any() and not (rows.high < rows.estimate).any()


def test_one_slice_is_the_whole(calls):
    outcomes = timeout(calls[0], 0.95).assign(task="all")
    assert tl.summarize(outcomes, by="task").drop(columns="task").equals(tl.summarize(outcomes))


def test_a_slice_with_a_longer_wait_gets_fewer_of_the_hidden_cutoffs(calls):
    pauses = calls[0].assign(task=lambda table: table.call_id.astype(int) % 2)
    policy = analysis.ByState("task", {"1": tl.Policy(None, 4, 4)}, tl.Policy(None, 0.9, 0.9))
    rows = tl.summarize(tl.evaluate(pauses, None, policy), by="task").query("metric == 'cutoff_rate'")
    assert rows.hidden_count.iloc[0] > 10 * rows.hidden_count.iloc[1]


def test_callers_who_were_heard_out_get_no_hidden_holds():
    rng = np.random.default_rng(0)
    whole = GOOD.draw(60, rng)[0].assign(patient=lambda table: table.group < 30)
    pauses = pd.concat(
        [record(part, 5.2 if key else 0.8, 0.7, rng) for key, part in whole.groupby("patient")]
    )
    rows = tl.summarize(timeout(pauses, 1.0), by="patient").query("metric == 'cutoff_rate'")
    assert (rows.hidden_n > 0).tolist() == [True, False]


def test_a_comparison_by_slice_has_the_slices_of_summarize():
    old, new = (in_slices(0, tl.Policy(None, wait, wait)) for wait in (0.8, 1.6))
    compared = analysis.compare(old, new, by="task").query("metric == 'cutoff_rate'")
    for side, outcomes in {"baseline": old, "candidate": new}.items():
        alone = tl.summarize(outcomes, by="task").query("metric == 'cutoff_rate' and n > 0")
        assert compared[side].tolist() == alone.estimate.tolist()


def test_slices_by_length_have_only_the_holds_that_were_seen(calls):
    outcomes = timeout(calls[0], 0.6)
    assert "hidden_count" not in tl.summarize(
        outcomes.assign(length=analysis.length_bands(outcomes)), by="length"
    )


def test_many_settings_at_once_get_the_rates_of_summarize():
    rng = np.random.default_rng(1)
    pauses, scores = GOOD.draw(200, rng)
    pauses = record(pauses, 0.9, 0.7, rng)
    policies = [tl.Policy(0.5, 0.3, 2.0), tl.Policy(0.8, 1.0, 3.0), tl.Policy(None, 1.2, 1.2)]
    outcomes = [tl.evaluate(pauses, scores, policy) for policy in policies]
    bot = RecordedBot.of(pauses)
    fire = np.column_stack([each.fire for each in outcomes])[bot.proxies]
    cutoffs = np.array([(each.verdict == "cutoff").sum() for each in outcomes])
    found = bot.rates(cutoffs, (pauses.label == "hold").sum(), fire, "hold")
    assert found.tolist() == [rate(each).estimate for each in outcomes]
    assert rate(outcomes[0].sample(frac=1, random_state=0)).equals(rate(outcomes[0]))


@pytest.mark.parametrize("policy", [tl.Policy(0.5, 0.5, 2.0), tl.Policy(None, 1.2, 1.2)])
def test_a_replay_that_shows_no_answer_in_short_holds_gets_nearly_the_same_rate(policy):
    rng = np.random.default_rng(2)
    pauses, scores = GOOD.draw(1000, rng)
    swept = tl.evaluate(record(pauses, 0.9, 0.7, rng), scores, policy)
    replayed = swept.assign(fire=swept.fire.mask(swept.verdict == "waited"))
    assert rate(replayed).estimate == pytest.approx(rate(swept).estimate, abs=0.01)


def test_an_unanswered_hold_takes_after_the_longer_ones():
    times, chance = answer_times(
        np.array([0.4, np.nan, 0.8, np.nan]), np.array([1, 0.6, 1, 1]), np.array([2.0])
    )
    assert dict(zip(times, chance, strict=True)) == pytest.approx({0.4: 0.25, 0.8: 0.375, 2.0: 0.375})


def test_more_calls_are_not_said_to_lift_the_doubt_about_hidden_holds(calls):
    outcomes = timeout(calls[0], 0.7)
    with pytest.raises(tl.NotEnoughData, match=r"interval.*\bhid\b"):
        analysis.plan(outcomes, [0.04, 0.02])
    assert analysis.plan(outcomes, [0.3, 0.02]).width.tolist() == [0.3]


def test_real_holds_are_not_given_a_heavier_tail_than_they_have(shared):
    whole = short_calls(tl.load(shared / "data" / "maptask").pauses, 4)
    true, rng = (whole.duration[whole.label == "hold"] > 2.3).mean(), np.random.default_rng(0)
    found = [rate(timeout(record(resample(whole, 200, rng), 1.1, 0.7, rng), 2.3)).estimate for _ in range(8)]
    assert np.mean(found) == pytest.approx(true, abs=0.02)
