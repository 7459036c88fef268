"""The replay's menus."""

import dataclasses

import numpy as np
import pytest

import turnlab as tl
from tests.support import pools
from tests.support.population import GOOD, ORDINARY
from turnlab import analysis
from turnlab.analysis.rows import Goal, Selector
from turnlab.detectors import Facts
from turnlab.runtimes import LiveKit, Neutral, OpenAI, Pipecat, Replayer, label_overlaps
from turnlab.runtimes.sweeps.candidates import Measured, SettingCandidates
from turnlab.runtimes.sweeps.today import today_of

DELAYS = np.arange(0.25, 5.1, 0.25)


@pytest.fixture(scope="module")
def calls(demo):
    return Replayer(demo, vad=None, detector=None)


@pytest.fixture(scope="module")
def sweep(calls):
    return calls.sweep(LiveKit(min_delay=0.8), min_silence_duration=[0.25, 0.5], min_delay=DELAYS)


@pytest.mark.parametrize(
    "choices", [{}, {"max_cutoff": 0.1, "per": "turn"}, {"max_latency": 1.5}, {"by": "task"}]
)
def test_each_row_of_the_menu_is_its_own_replay(sweep, choices):
    menu = sweep.menu(**choices)
    assert list(menu.index) == ["today", "faster", "balanced", "safer", "budget", "guaranteed"]
    assert "LiveKit(" not in menu.attrs["sentence"]
    assert menu.bound["guaranteed"] <= menu.attrs["budget"]
    for option, row in menu.iterrows():
        advice = sweep.advice(menu, option)
        summary = advice.summary.set_index("metric")
        assert advice.guaranteed == (option == "guaranteed")
        assert summary.loc["cutoff_rate", "count"] == row["holds_cut"]
        assert summary.loc["latency_mean", "estimate"] == pytest.approx(row["latency_mean"])
        assert row["cost"] == pytest.approx(row["latency_mean"] + 3 * row["cutoffs"] / row["ends"])


def test_no_row_is_beaten_by_a_plain_timeout(sweep):
    for row in sweep.menu()[1:].itertuples():
        quicker = sweep.table[sweep.table["latency_mean"] < row.latency_mean - 1e-6]
        assert (quicker["cutoffs"] > row.cutoffs).all()


def test_a_commit_in_mid_speech_counts_against_a_turn_without_holds(sweep):
    whole = sweep.search_space("turn")
    at_ends = dataclasses.replace(whole.replays, measure=lambda _: Measured(whole.end, whole.earliest))
    totals = SettingCandidates(at_ends, whole.policies).totals(sweep.candidates[:1], np.ones(128, dtype=bool))
    assert totals.errors.sum() == whole.end.sum()


def test_the_guarantee_holds_on_fresh_callers():
    corpus, scores = pools.pause_pool(ORDINARY, 300)
    grid = {"min_delay": [0.3, 0.6, 1.0, 1.5], "max_delay": DELAYS[5::2], "threshold": [0.3, 0.5, 0.7, 0.9]}
    whole = Replayer(corpus, stt=None, detector=scores).sweep(LiveKit(), **grid)
    truth, broken = whole.table["cutoff_rate"], {"chosen": 0, "in sample": 0}
    for seed in range(25):
        source = pools.draw_pauses(whole, 100, np.random.default_rng(seed))
        row = Selector(source, Goal.of()).guaranteed()
        broken["chosen"] += truth[whole.candidates.index(row.candidate)] > 0.05
        errors, waits = (
            part.sum(axis=0) for part in source.totals(whole.candidates, np.ones(100, dtype=bool))
        )
        within = errors <= 0.05 * source.cases.sum()
        broken["in sample"] += truth[np.where(within, waits, np.inf).argmin()] > 0.05
    assert broken["chosen"] <= 2 and broken["in sample"] > 5


@pytest.mark.parametrize("today", [LiveKit(), Pipecat(strategy="timeout")], ids=repr)
def test_each_row_of_the_frontiers_menu_has_its_equal(today):
    corpus, scores = pools.pause_pool(GOOD, 100)
    results = {"silence": tl.sweep(corpus.pauses), "model": tl.sweep(corpus.pauses, scores)}
    calls = Replayer(corpus, stt=None, detector=scores)
    today = dataclasses.replace(today, wait_for_transcript=False) if isinstance(today, Pipecat) else today
    menu = calls.sweep(today.with_policy(tl.Policy(None, 1.2, 1.2))).menu()
    for option, policy in analysis.menu(results, today=1.2).policy[1:4].items():
        assert isinstance(policy, tl.Curve) and menu.policy[option].curve is not None
        same = analysis.points({"row": calls.replay(today.with_policy(policy)).outcomes}).iloc[0]
        assert menu.cost["balanced"] <= 1.06 * (same["latency_mean"] + 3 * same["cutoffs"] / same["ends"])


def scaled_scores(pauses, scale):
    rng, end = np.random.default_rng(0), pauses["label"] == "end"
    score = np.where(end, rng.uniform(0.02, 0.03, len(pauses)), rng.uniform(0, 0.008, len(pauses)))
    return pauses[["pause_id"]].assign(time=0.2, score=scale * score)


def test_thresholds_are_on_the_detectors_own_scale():
    corpus = pools.pause_pool(ORDINARY, 12)[0]
    calls = Replayer(corpus, stt=None, detector=scaled_scores(corpus.pauses, 1))
    sweep = calls.sweep(LiveKit(turn_detection="audio"))
    advice = sweep.advice(sweep.menu())
    summary = advice.summary.set_index("metric")
    hold, end = advice.setting.nominal_policy.wait_after(np.array([0.001, 0.025]))
    assert end < 0.4 < 1.5 < hold
    assert summary.loc["cutoff_rate", "estimate"] < 0.1
    assert summary.loc["latency_mean", "estimate"] < 0.5


def test_each_language_gets_a_threshold_on_its_own_scale():
    corpus = pools.pause_pool(ORDINARY, 30)[0]
    hindi = corpus.pauses["group"].astype(int) % 3 == 0
    corpus = dataclasses.replace(corpus, pauses=corpus.pauses.assign(language=np.where(hindi, "hi", "en")))
    calls = Replayer(corpus, stt=None, detector=scaled_scores(corpus.pauses, np.where(hindi, 1, 30)))
    sweep = calls.sweep(LiveKit())
    menu = sweep.menu(0.02, by="language")
    advice = sweep.advice(menu, "budget")
    hindi, english = (
        advice.by_value[name].nominal_policy.wait_after(np.array(0.028)) for name in ("hi", "en")
    )
    assert hindi < english / 2
    assert menu.latency_mean["budget"] < 0.9 * sweep.menu(0.02).latency_mean["budget"]


def test_the_usual_sweep_asks_the_model_once_for_each_pause():
    class Counter:
        facts, asked = Facts(name="counter", channels="none"), []

        def query(self, heard):
            self.asked.append(heard.time)
            return float(heard.time % 1 > 0.5)

    corpus = pools.pause_pool(GOOD, 10)[0]
    corpus = dataclasses.replace(
        corpus, pauses=corpus.pauses.assign(turn_id=corpus.pauses["turn_id"].astype(str))
    )
    Replayer(corpus, stt=None, detector=Counter()).sweep(LiveKit(threshold=0.5)).knobs()
    assert 0 < len(set(Counter.asked)) <= len(corpus.pauses)


@pytest.mark.parametrize(
    "today",
    [LiveKit(mode="dynamic"), LiveKit(turn_detection="stt"), OpenAI(), Neutral(short_delay=0.9)],
    ids=repr,
)
def test_the_usual_sweep_starts_from_any_rule(calls, today):
    menu = calls.sweep(today).menu()
    assert menu.loc["today", "policy"] == today
    assert 0.03 < menu.loc["budget", "cutoff_rate"] <= 0.05


def test_a_recorded_bot_is_todays_setting_and_allows_no_guarantee(demo):
    cut_short = (demo.pauses["label"] == "end") | (demo.pauses["duration"] > 1.2)
    corpus = dataclasses.replace(demo, pauses=demo.pauses.assign(bot_start=np.where(cut_short, 1.2, np.nan)))
    today = today_of("livekit", {}, corpus)
    assert (today.origin, today.setting) == ("recorded", LiveKit(min_delay=1.2))
    sweep = Replayer(corpus, vad=None, detector=None).sweep(today)
    menu = sweep.menu()
    assert set(menu["evidence"]) == {"extrapolated"} and menu.attrs["observed_until"] == 1.2
    assert menu.cost.tolist() == pytest.approx(
        (menu.latency_mean + 3 * (menu.cutoffs + menu.hidden_count) / menu.ends).tolist(), abs=0.01
    )
    with pytest.raises(tl.NotEnoughData, match="recorded bot"):
        sweep.menu(by="task", option="guaranteed")


def test_a_default_is_never_called_todays(calls):
    menu = calls.sweep(today_of("pipecat", {}, calls.corpus, has_model=False)).menu()
    assert menu.index[0] == "default" and menu["policy"].iloc[0] == Pipecat(strategy="timeout")
    assert "today" not in menu.attrs["sentence"].lower()


@pytest.mark.parametrize("runtime", ["livekit", "pipecat", "neutral"])
def test_a_policy_means_the_same_in_every_runtime(demo, runtime):
    row = {"threshold": 0.79, "delay": 0.6, "timeout": 1.8}
    today = today_of(runtime, {**row, "detector": "phrase", "min_words": 2}, demo)
    assert (today.setting.nominal_policy, today.setting.min_words) == (tl.Policy(**row), 2)
    assert today.detector == "phrase"
    for plain in ({"threshold": None, "delay": 0.8, "timeout": 0.8}, {"timeout": 0.8}, 0.8):
        assert today_of(runtime, plain, demo).setting.nominal_policy == tl.Policy(None, 0.8, 0.8)


def test_settings_by_dialogue_state_share_one_vad(calls, sweep):
    advice = sweep.advice(sweep.menu(0.1, by="task"), "guaranteed")
    assert advice.bound <= 0.1 and set(advice.by_value) == set(calls.corpus.pauses["task"])
    assert len({setting.min_silence_duration for setting in advice.by_value.values()}) == 1
    assert len({setting.min_delay for setting in advice.by_value.values()}) > 1


def test_barge_in_has_a_menu_in_its_own_terms(calls):
    sweep = calls.sweep_barge_in(LiveKit(), min_duration=[0.1, 0.5, 1.0, 2.0], min_words=[0, 2, 4])
    menu = sweep.menu(0.2)
    said = [*menu, menu.attrs["sentence"], *menu.attrs["notes"]]
    assert not any("cutoff" in text or "latency" in text for text in said)
    for row in menu.itertuples():
        outcomes = calls.replay(row.policy).barge_in
        summary = outcomes.summary(resamples=10).set_index("metric")
        assert summary.loc["false_interruption_rate", "count"] == row.false_interruptions
        assert summary.loc["missed_interruption_rate", "count"] == row.missed
        assert summary.loc["stop_time_mean", "estimate"] == pytest.approx(row.stop_time_mean)
        assert (
            len(outcomes.overlaps.query("label == 'backchannel' and verdict == 'ignored'"))
            == row.backchannels_ignored
        )
    assert menu.false_interruption_rate["guaranteed"] < menu.bound["guaranteed"] <= 0.2
    assert (menu.groupby("policy", sort=False).false_interruption_rate.nunique() == 1).all()


def test_barge_in_does_not_buy_a_quicker_stop_with_mm_hms(calls):
    sweep = calls.sweep_barge_in(LiveKit(), min_duration=[0.1, 0.5, 1.0], min_words=[0, 2])
    hasty = sweep.table.nsmallest(1, "stop_time_mean").iloc[0]
    assert hasty.min_duration == 0.1 and hasty.backchannels_ignored < hasty.backchannels / 2
    menu = sweep.menu(0.5)
    assert menu.stop_time_mean.min() == menu.stop_time_mean["today"]


def test_scenario_files_that_are_used_are_not_called_unused(shared):
    corpus = tl.load(shared / "data" / "voice-agent-barge-in")
    assert any(note.startswith("Not used") for note in corpus.notes)
    assert not any(note.startswith("Not used") for note in label_overlaps(corpus, "auto").notes)
