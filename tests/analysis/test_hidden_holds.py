import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.analysis.test_menu import found
from tests.support.population import GOOD, ORDINARY
from tests.support.recorded_bot import record
from turnlab import analysis
from turnlab.core.hidden_holds import RecordedBot


def recorded(start, giving_up=0.7, groups=200, seed=0, population=GOOD):
    rng = np.random.default_rng(seed)
    pauses, scores = population.draw(groups, rng)
    return pauses, record(pauses, start, giving_up, rng), scores


def test_calls_loaded_from_files_carry_when_the_bot_began(tmp_path):
    # caller  ####  ####      ######      ####
    # agent                 ##        ####     ####
    rows = [("caller", 0, 2), ("caller", 2.5, 4), ("agent", 5, 5.6), ("caller", 5.3, 8), ("agent", 9, 12)]
    rows += [("caller", 13, 15), ("agent", 16.1, 19)]
    pd.DataFrame(rows, columns=["speaker", "start", "end"]).to_csv(tmp_path / "call.csv", index=False)
    pauses = tl.load(tmp_path).pauses
    assert pauses.label.tolist() == ["hold", "hold", "end", "end"]
    np.testing.assert_allclose(pauses.bot_start, [np.nan, 1.0, 1.0, 1.1])
    assert "bot_start" not in tl.load(tmp_path, agent="human").pauses


def test_no_budget_is_promised_from_a_bots_calls():
    _, pauses, scores = recorded(0.8, groups=1000)
    result = tl.sweep(pauses.assign(task=pauses.group % 2), scores)
    for choose in (result.choose, lambda: analysis.menu({"model": result}, by="task", option="guaranteed")):
        with pytest.raises(tl.NotEnoughData, match="59") as refusal:
            choose()
        assert refusal.value.needed is None
    menu = analysis.menu({"model": result}, today=0.8)
    assert list(menu.index) == ["today", "simplest", "balanced", "faster", "safer", "budget"]
    assert set(menu.evidence) == {"extrapolated"}
    row = analysis.chosen(menu)
    assert row.observed_until == pytest.approx(0.8, abs=0.01)
    assert found(menu, "change_bounded")["bound"] == row.change_high
    assert found(menu, "hidden_holds_added")["hidden_cutoffs"] == row.hidden_count > 0
    assert row.cutoff_rate == pytest.approx((row.cutoffs + row.hidden_count) / (row.holds + row.hidden_n))


@pytest.mark.parametrize("giving_up", [0.0, 0.9])
@pytest.mark.parametrize("start", [0.8, 1.5])
def test_the_hidden_holds_are_about_as_many_as_extrapolated(start, giving_up):
    whole, pauses, _ = recorded(start, giving_up, groups=600, population=ORDINARY)
    holds = (pauses.label == "hold").sum() + RecordedBot.of(pauses).longer(np.zeros(1))[0]
    assert holds == pytest.approx((whole.label == "hold").sum(), rel=0.04)


def test_the_budget_row_allows_for_them():
    naive, allowed = [], []
    for seed in range(10):
        _, pauses, scores = recorded(0.8, seed=seed)
        for rates, table in ((naive, pauses.drop(columns="bot_start")), (allowed, pauses)):
            policy = analysis.select({"model": tl.sweep(table, scores)}, max_wait=5).menu().policy["budget"]
            rates.append(GOOD.truth_of(policy)[0])
    assert np.mean(allowed) < 0.075 < np.mean(naive)


def test_calls_served_with_the_long_wait_earn_the_guarantee():
    whole, early, scores = recorded(0.8, groups=400)
    late = record(whole, 5.2, 0.7, np.random.default_rng(0))
    assert tl.sweep(late, scores).choose().policy == tl.sweep(whole, scores).choose().policy
    mixed = pd.concat([late[late.group < 150], early[early.group >= 150]])
    assert "guaranteed" in analysis.menu({"model": tl.sweep(mixed, scores)}).index
    few = pd.concat([late[late.group < 20], early[early.group >= 20]])
    few = few[(few.group != 30) | few.bot_start.isna()]  # A call in which the bot never answered is not one.
    with pytest.raises(tl.NotEnoughData, match=r"\b20 of\b.*callers"):
        tl.sweep(few, scores).choose()


def test_an_agent_that_waits_through_holds_is_not_taken_for_a_short_timeout():
    whole, _, _ = recorded(1.0, groups=30)
    pauses = whole.assign(bot_start=np.where(whole.label == "end", 0.4, np.nan))
    bot = RecordedBot.of(pauses)
    assert bot.longer(np.zeros(1))[0] <= 0.6 * (pauses.label == "end").sum()
    assert bot.observed_until > 1
