import math

import numpy as np
import pandas as pd
import pytest

from tests.support.weeks import week
from turnlab import analysis, report
from turnlab.core import unpaired
from turnlab.core.bootstrap import Resampling


def weeks(before, after, calls=100, seed=0, **later):
    rng = np.random.default_rng(seed)
    return week(rng, calls, *before, name="old"), week(rng, calls, *after, name="new", **later)


def test_only_the_holds_that_both_bots_could_see_are_counted():
    # One turn: holds of 0.6, 1.5 and 0.3 s and an end. Both bots decide after 0.5 s.
    slow = pd.DataFrame({"label": ["hold"] * 3 + ["end"], "duration": [0.6, 1.5, 0.3, 2.0], "turn_id": 0})
    slow = slow.assign(verdict=["cutoff", "cutoff", "waited", "answered"], bot_start=[None] * 3 + [2.0])
    # The quick one speaks after 1 s, and the caller gives up.
    quick = pd.DataFrame(
        {"label": ["hold", "end"] * 2, "duration": [0.6, 1.0, 0.3, 1.0], "turn_id": [0, 0, 1, 1]}
    )
    quick = quick.assign(verdict=["cutoff", "answered", "waited", "answered"], bot_start=[None, 1.0] * 2)
    sides = [side.assign(group="a", cause="logged", latency=0.5) for side in (quick, slow)]
    rows = analysis.compare(*sides, paired=False).set_index("metric")
    counts = rows[["baseline_count", "baseline_n", "candidate_count", "candidate_n"]]
    assert counts.loc["cutoff_rate"].tolist() == counts.loc["cutoff_turn_rate"].tolist() == [1, 2, 1, 2]
    assert rows.loc["reply_mean", "difference"] == 1.0
    assert set(rows["verdict"]) == {"too few calls to test"}


def test_a_bot_that_was_already_talking_gave_no_instant_reply_and_two_callers_get_no_interval():
    ends = pd.DataFrame({"label": "end", "duration": [0.0, 3.0, 5.0], "group": ["a", "a", "b"]})
    slow = ends.assign(bot_start=ends["duration"], turn_id=range(3))
    row = analysis.compare(slow, slow, paired=False).set_index("metric").loc["reply_mean"]
    assert (row["baseline"], row["baseline_n"]) == (4.0, 2)
    assert row[["low", "high"]].isna().all()


def test_a_slower_reply_is_not_taken_for_more_cutoffs():
    old, new = weeks((0.8, 0.4), (0.8, 1.4), calls=500)
    assert unpaired.compare(old, new, Resampling(), horizon=math.inf)["verdict"][0] == "worse"
    verdicts = analysis.compare(old, new).set_index("metric")["verdict"]
    assert verdicts[["cutoff_turn_rate", "reply_mean"]].tolist() == ["no clear difference", "worse"]


def test_a_halving_is_found_overall_and_where_it_happens():
    old, new = weeks((0.8,), (1.18,))
    verdicts = analysis.compare(old, new).set_index("metric")["verdict"]
    assert verdicts[["cutoff_turn_rate", "latency_mean"]].tolist() == ["better", "worse"]
    by_prompt = analysis.compare(old, new, by="prompt").set_index(["prompt", "metric"])["verdict"]
    assert by_prompt["dictation", "cutoff_turn_rate"] == "better"


def test_the_further_calls_would_settle_it():
    few = pd.concat(analysis.compare(*weeks((0.8,), (1.18,), 10, seed)).head(1) for seed in range(12))
    needed = 10 + int(few["more_calls"].median())
    found = [analysis.compare(*weeks((0.8,), (1.18,), needed, seed))["verdict"][0] for seed in range(12)]
    assert (few["verdict"] == "better").sum() <= 5 and found.count("better") >= 8 and needed < 110


def test_further_calls_are_for_a_stated_change_and_a_wide_interval_needs_many():
    comparison = analysis.compare(*weeks((0.2,), (0.2,), calls=10))
    row = comparison.iloc[0]
    assert row["high"] - row["low"] > 0.3 and row["for_change"] == 0.1 and row["more_calls"] > 40
    assert "10 points" in report.headline(comparison)


def test_copies_of_a_callers_pauses_add_no_certainty():
    old, new = weeks((0.8,), (0.8,), calls=20)
    once = analysis.compare(old, new).set_index("metric").loc["reply_mean"]
    often = analysis.compare(pd.concat([old] * 9), new).set_index("metric").loc["reply_mean"]
    assert often["high"] == pytest.approx(once["high"])


def test_a_slice_on_one_side_alone_is_shown_and_changes_the_mix():
    old, new = weeks((0.8,), (0.8,), shares=(0.0, 0.5, 0.5))
    row = analysis.compare(old, new, by="prompt").query("prompt == 'yes_no'").iloc[0]
    assert (row["candidate_n"], row["verdict"]) == (0, "too few calls to test") and np.isnan(row["candidate"])
    assert unpaired.mix(old, new, ["prompt"]).query("changed")["value"].tolist() == ["dictation", "yes_no"]
    assert not unpaired.mix(*weeks((0.8,), (0.8,)), ["prompt"])["changed"].any()
    assert not unpaired.mix(old.assign(prompt="none"), new, ["prompt"])["changed"].any()
