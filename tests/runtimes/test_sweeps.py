"""The replay's menus."""

import dataclasses

import numpy as np
import pytest

import turnlab as tl
from tests.analysis.test_menu import found
from tests.support import pools
from tests.support.population import GOOD, ORDINARY
from turnlab import analysis
from turnlab.analysis.today import LOGGED_MODEL, Today
from turnlab.core.costs import WAIT_ONLY
from turnlab.core.counts import Answers, PauseCounter
from turnlab.detectors import Facts
from turnlab.runtimes import LiveKit, Neutral, OpenAI, Pipecat, Replayer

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
    assert list(menu.index) == ["today", "simplest", "balanced", "faster", "safer", "budget", "guaranteed"]
    assert "LiveKit(" not in menu.attrs["sentence"]
    assert menu.bound["guaranteed"] <= menu.budget["guaranteed"]
    for option, row in menu.iterrows():
        advice = sweep.advice(menu, option)
        summary = advice.summary.set_index("metric")
        assert advice.guaranteed == (option == "guaranteed")
        assert summary.loc["cutoff_rate", "count"] == row["holds_cut"]
        assert summary.loc["latency_mean", "estimate"] == pytest.approx(row["latency_mean"])
        assert row["cost"] == pytest.approx(row["latency_mean"] + 3 * row["holds_cut"] / row["ends"])


def test_advice_names_neither_the_calls_nor_their_files(demo):
    few = dataclasses.replace(demo.select(demo.calls["call_id"][:3]), name="5550100", notes=("5550199.wav",))
    sweep = Replayer(few, vad=None, detector=None).sweep(LiveKit(), min_delay=[0.8])
    basis = " ".join(sweep.advice(sweep.menu()).basis)
    assert "55501" not in basis and "synthetic" in basis


def test_no_row_is_beaten_by_a_plain_timeout(sweep):
    for row in sweep.menu()[1:].itertuples():
        quicker = sweep.table[sweep.table["latency_mean"] < row.latency_mean - 1e-6]
        assert (quicker["cutoffs"] > row.cutoffs).all()


def test_a_commit_in_mid_speech_counts_against_a_turn_without_holds(sweep):
    judge = sweep.calls.endpoints
    at_ends = dataclasses.replace(sweep.replays(), answers=lambda _: Answers(judge.end, judge.earliest))
    counter = PauseCounter(judge.pauses, judge.earliest, at_ends.engine, WAIT_ONLY, None)
    assert counter.measure(sweep.candidates[:1], counter.callers.everyone).turns.sum() == judge.end.sum()


def test_the_guarantee_holds_on_fresh_callers():
    corpus, scores = pools.pause_pool(ORDINARY, 300)
    grid = {"min_delay": [0.3, 0.6, 1.0, 1.5], "max_delay": DELAYS[5::2], "threshold": [0.3, 0.5, 0.7, 0.9]}
    whole = Replayer(corpus, stt=None, detector=scores).sweep(LiveKit(), **grid)
    truth, broken = whole.table["cutoff_rate"], {"chosen": 0, "in sample": 0}
    for seed in range(25):
        selection = pools.draw_pauses(whole, 100, np.random.default_rng(seed))
        best = selection.candidates.policy[selection.guaranteed()[0]]
        broken["chosen"] += truth[whole.settings.index(best)] > 0.05
        search = selection.search
        counts = search.measure(whole.candidates, search.callers.everyone)
        within = counts.errors.sum(axis=0) <= 0.05 * search.callers.cases.sum()
        broken["in sample"] += truth[np.where(within, counts.wait.sum(axis=0), np.inf).argmin()] > 0.05
    assert broken["chosen"] <= 2 and broken["in sample"] > 5


@pytest.mark.parametrize("today", [LiveKit(), Pipecat(strategy="timeout")], ids=repr)
def test_each_row_of_the_frontiers_menu_has_its_equal(today):
    corpus, scores = pools.pause_pool(GOOD, 100)
    results = {"silence": tl.sweep(corpus.pauses), "model": tl.sweep(corpus.pauses, scores)}
    calls = Replayer(corpus, stt=None, detector=scores)
    today = dataclasses.replace(today, wait_for_transcript=False) if isinstance(today, Pipecat) else today
    menu = calls.sweep(today.with_policy(tl.Policy(None, 1.2, 1.2))).menu()
    for option, policy in analysis.menu(results, today=1.2).policy[2:5].items():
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


def test_a_recorded_bot_allows_no_guarantee(demo):
    cut_short = (demo.pauses["label"] == "end") | (demo.pauses["duration"] > 1.2)
    corpus = dataclasses.replace(demo, pauses=demo.pauses.assign(bot_start=np.where(cut_short, 1.2, np.nan)))
    sweep = Replayer(corpus, vad=None, detector=None).sweep(LiveKit(min_delay=1.2))
    menu = sweep.menu(cancelled_cost=3)
    assert set(menu["evidence"]) == {"extrapolated"} and set(menu.observed_until) == {1.2}
    assert menu.cost.tolist() == pytest.approx(
        (menu.reply_mean + 3 * (menu.cutoffs + menu.hidden_count) / menu.ends).tolist(), abs=0.01
    )
    with pytest.raises(tl.NotEnoughData, match="recorded bot"):
        sweep.menu(by="task", option="guaranteed")


def test_an_unknown_today_has_no_row(calls):
    today = Today(LiveKit(), origin="unknown")
    for sweep in (calls.sweep(today), calls.sweep_barge_in(today, min_duration=[0.5, 1.0])):
        assert set(sweep.menu().index) <= {"balanced", "budget", "guaranteed"}


@pytest.mark.parametrize(
    ("today", "free"),
    [
        (LiveKit(turn_detection="logged", min_delay=0.3, max_delay=2.5), ["min_delay", "max_delay"]),
        (LiveKit(turn_detection="unlogged", min_delay=0.3, max_delay=2.5), ["min_delay"]),
        (LiveKit(turn_detection="audio"), ["min_delay", "max_delay", "unlikely_threshold"]),
        (LiveKit(threshold=0.5), ["min_delay", "max_delay", "threshold"]),
        (Pipecat(wait_for_transcript=False), ["smart_turn_stop_secs"]),
    ],
    ids=repr,
)
def test_simplest_keeps_the_turn_model_and_changes_only_its_numbers(today, free):
    corpus, scores = pools.pause_pool(GOOD, 60)
    name = LOGGED_MODEL if today.has_own_model else "model"
    menu = Replayer(corpus, stt=None, detector=None).with_detector(scores, name).sweep(today).menu()
    simplest = menu.loc["simplest"]
    changed = {name for name, value in vars(simplest.policy).items() if value != vars(today)[name]}
    assert changed and changed <= set(free)
    assert simplest.detector == menu.detector["today"] and simplest.cost < menu.cost["today"]
    assert (found(menu, "measured_without_own_model") is not None) == (not today.has_model)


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
    assert len(menu.policy["simplest"].changed()) == 1
    assert menu.false_interruption_rate["guaranteed"] < menu.bound["guaranteed"] <= 0.2
    assert (menu.groupby("policy", sort=False).false_interruption_rate.nunique() == 1).all()


def test_barge_in_does_not_buy_a_quicker_stop_with_mm_hms(calls):
    sweep = calls.sweep_barge_in(LiveKit(), min_duration=[0.1, 0.5, 1.0], min_words=[0, 2])
    hasty = sweep.table.nsmallest(1, "stop_time_mean").iloc[0]
    assert hasty.min_duration == 0.1 and hasty.backchannels_ignored < hasty.backchannels / 2
    menu = sweep.menu(0.5)
    assert menu.stop_time_mean.min() == menu.stop_time_mean["today"]


def test_barge_in_offers_no_quicker_stop_on_two_backchannels():
    corpus = pools.overlap_pool(60)
    backchannels = corpus.overlaps.query("label == 'backchannel'")
    gone = backchannels.drop((backchannels.end - backchannels.start).nsmallest(2).index)
    kept = ~corpus.segments.set_index(["call_id", "start"]).index.isin(
        gone.set_index(["call_id", "start"]).index
    )
    corpus = dataclasses.replace(
        corpus, overlaps=corpus.overlaps.drop(gone.index), segments=corpus.segments[kept]
    )
    sweep = Replayer(corpus, vad=None, stt=None, detector=None).sweep_barge_in(
        Pipecat(strategy="timeout", start_secs=0.8), start_secs=[0.3, 0.8]
    )
    assert sweep.table.false_interruptions.tolist() == [0, 0] and sweep.table.stop_time_mean.idxmin() == 1
    menu = sweep.menu()
    assert menu.recommended["today"] and found(menu, "too_few_backchannels")["backchannels"] == 2
