"""The replay's menus, and what the runtime and barge_in notebooks make of them."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support import pools
from tests.support.population import GOOD, ORDINARY
from turnlab import analysis
from turnlab.analysis.options import Options
from turnlab.detectors import Facts
from turnlab.runtimes import LiveKit, Neutral, OpenAI, Pipecat, Replayer, export, setting_of
from turnlab.runtimes.export.reading import read_export
from turnlab.runtimes.report import labelled
from turnlab.runtimes.sweeps import today_of
from turnlab.runtimes.sweeps.candidates import Settings
from turnlab.stats.guarantee import Budget

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
DELAYS = np.arange(0.25, 5.1, 0.25)


@pytest.fixture(scope="module")
def calls(demo):
    return Replayer(demo, vad=None, detector=None)


@pytest.fixture(scope="module")
def sweep(calls):
    return calls.sweep(LiveKit(min_delay=0.8), min_silence_duration=[0.25, 0.5], min_delay=DELAYS)


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs a notebook's cells in this process. Returns the run's folder and what it recorded."""

    def run(name, out, **parameters):
        (folder := tmp_path / out).mkdir()
        monkeypatch.setenv("TURNLAB_RUN_FOLDER", str(folder))
        names = {}
        for cell in json.loads((NOTEBOOKS / f"{name}.ipynb").read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
                if cell["metadata"].get("tags") == ["parameters"]:
                    names |= {"limit": 12, "vad": None, "detector": None, "private": True, **parameters}
        return folder, json.loads((folder / "facts.json").read_bytes())

    return run


@pytest.mark.parametrize("budget", [{}, {"max_cutoff": 0.1, "per": "turn"}, {"max_latency": 1.5}])
def test_a_recommendation_is_the_guaranteed_row(sweep, budget):
    choice, advice, menu = sweep.choose(**budget), sweep.recommend(**budget), sweep.menu(**budget)
    assert advice.guaranteed and advice.setting == choice.policy == menu.loc["guaranteed", "policy"]
    assert choice.summary().set_index("metric").loc[choice.metric, "estimate"] < choice.bound <= choice.budget
    assert sweep.recommend(**budget, seed=7).setting == advice.setting


def test_each_row_of_the_menu_is_its_own_replay(calls, sweep):
    menu = sweep.menu()
    assert list(menu.index) == ["today", "faster", "safer", "budget", "guaranteed"]
    assert "LiveKit(" not in menu.attrs["sentence"]
    for option, row in menu.iterrows():
        advice = sweep.advice(sweep.menu(option=option))
        summary = advice.summary.set_index("metric")
        assert (advice.setting, advice.guaranteed) == (row["policy"], option == "guaranteed")
        assert summary.loc["cutoff_rate", "count"] == row["cutoffs"]
        assert summary.loc["latency_mean", "estimate"] == pytest.approx(row["latency_mean"])


def test_a_commit_in_mid_speech_counts_against_a_turn_without_holds(sweep):
    replayed = sweep.replayed
    ends = (replayed.pauses["label"] == "end").to_numpy()
    source = Settings(dataclasses.replace(replayed, cut=np.broadcast_to(ends, replayed.cut.shape)), "turn")
    assert source.totals([source.pick(0)], np.ones(128, dtype=bool)).errors.sum() == ends.sum()


def test_the_guarantee_holds_on_fresh_callers():
    corpus, scores = pools.pause_pool(ORDINARY, 300)
    grid = {"min_delay": [0.3, 0.6, 1.0, 1.5], "max_delay": DELAYS[5::2], "threshold": [0.3, 0.5, 0.7, 0.9]}
    whole = Replayer(corpus, stt=None, detector=scores).sweep(LiveKit(), **grid)
    truth, broken = whole.table["cutoff_rate"], {"chosen": 0, "in sample": 0}
    for seed in range(40):
        drawn = pools.draw_pauses(whole.replayed, 100, np.random.default_rng(seed))
        source = Settings(drawn, "hold")
        option = Options(source, Budget("cutoff_rate", 0.05, 0.95)).guaranteed()
        broken["chosen"] += truth[option.pick.policy.position] > 0.05
        within = drawn.cut[:, source.hold].mean(axis=1) <= 0.05
        broken["in sample"] += truth[np.where(within, drawn.fire.mean(axis=1), np.inf).argmin()] > 0.05
    assert broken["chosen"] <= 2 and broken["in sample"] > 8


@pytest.mark.parametrize("today", [LiveKit(), Pipecat(strategy="timeout")], ids=repr)
def test_each_row_of_the_frontiers_menu_has_its_equal(today):
    corpus, scores = pools.pause_pool(GOOD, 100)
    results = {"silence": tl.sweep(corpus.pauses), "model": tl.sweep(corpus.pauses, scores)}
    calls = Replayer(corpus, stt=None, detector=scores)
    today = dataclasses.replace(today, wait_for_transcript=False) if isinstance(today, Pipecat) else today
    table = calls.sweep(today).table
    for policy in analysis.menu(results, today=1.2, max_cutoff=0.1)["policy"]:
        same = analysis.points({"row": calls.replay(today.with_policy(policy)).outcomes}).iloc[0]
        assert table["latency_mean"][table["cutoffs"] <= same["cutoffs"]].min() <= 1.06 * same["latency_mean"]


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
    assert 0.008 <= advice.setting.threshold < 0.03
    assert summary.loc["cutoff_rate", "count"] == 0 and summary.loc["latency_mean", "estimate"] < 0.5


def test_each_language_gets_a_threshold_on_its_own_scale():
    corpus = pools.pause_pool(ORDINARY, 30)[0]
    hindi = corpus.pauses["group"].astype(int) % 3 == 0
    corpus = dataclasses.replace(corpus, pauses=corpus.pauses.assign(language=np.where(hindi, "hi", "en")))
    calls = Replayer(corpus, stt=None, detector=scaled_scores(corpus.pauses, np.where(hindi, 1, 30)))
    sweep = calls.sweep(LiveKit())
    advice = sweep.per_state(sweep.menu(0.02, option="budget"), "language")
    assert advice.by_value["hi"].threshold < 0.03 < 0.2 < advice.by_value["en"].threshold
    assert advice.gain.set_index("metric").loc["latency_mean", "verdict"] == "better"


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


def test_few_calls_give_the_budget_row_with_no_guarantee(demo):
    sweep = Replayer(demo.select(demo.calls["call_id"][:8]), vad=None, detector=None).sweep(LiveKit())
    with pytest.raises(tl.NotEnoughData):
        sweep.choose()
    advice = sweep.recommend()
    assert (advice.option, advice.guaranteed) == ("budget", False)
    assert "51 more are needed" in str(advice)


def test_a_recorded_bot_is_todays_setting_and_allows_no_guarantee(demo):
    cut_short = (demo.pauses["label"] == "end") | (demo.pauses["duration"] > 1.2)
    corpus = dataclasses.replace(demo, pauses=demo.pauses.assign(bot_start=np.where(cut_short, 1.2, np.nan)))
    today = today_of("livekit", {}, corpus)
    assert (today.origin, today.setting) == ("recorded", LiveKit(min_delay=1.2))
    sweep = Replayer(corpus, vad=None, detector=None).sweep(today)
    menu = sweep.menu()
    assert set(menu["evidence"]) == {"extrapolated"} and menu.attrs["observed_until"] == 1.2
    with pytest.raises(tl.NotEnoughData, match="recorded bot"):
        sweep.choose_by("task")


def test_a_default_is_never_called_todays(calls):
    menu = calls.sweep(today_of("pipecat", {}, calls.corpus, detector=None)).menu()
    assert menu.index[0] == "default" and menu["policy"].iloc[0] == Pipecat(strategy="timeout")
    assert "today" not in " ".join([menu.attrs["sentence"], *menu.attrs["notes"]]).lower()


@pytest.mark.parametrize("runtime", ["livekit", "pipecat", "neutral"])
def test_a_row_of_the_frontiers_menu_is_taken_as_options(demo, runtime):
    row = {"threshold": 0.79, "delay": 0.6, "timeout": 1.8}
    today = today_of(runtime, {**row, "detector": "phrase", "min_words": 2}, demo)
    assert (today.setting.nominal_policy, today.setting.min_words) == (tl.Policy(**row), 2)
    assert today.detector == "phrase"
    for plain in ({"threshold": None, "delay": 0.8, "timeout": 0.8}, 0.8):
        assert today_of(runtime, plain, demo).setting.nominal_policy == tl.Policy(None, 0.8, 0.8)


def test_an_exported_file_is_replayed_with_its_own_detector(demo, tmp_path):
    path = export(LiveKit(threshold=0.5), detector="phrase").save(tmp_path)
    assert today_of("livekit", path, demo).detector == "phrase"
    other = Replayer(demo.select(demo.calls["call_id"][:1]), vad=None, detector="smart-turn").model
    with pytest.raises(tl.TurnlabError, match="runs phrase, and the replay asks smart-turn"):
        today_of("livekit", path, demo, detector="smart-turn", fixed=True).caveats(other)


def test_settings_by_dialogue_state_share_one_vad(calls, sweep):
    advice = sweep.choose_by("task", 0.1)
    assert advice.bound <= 0.1 and set(advice.by_value) == set(calls.corpus.pauses["task"])
    assert len({setting.min_silence_duration for setting in advice.by_value.values()}) == 1
    assert len({setting.min_delay for setting in advice.by_value.values()}) > 1
    with pytest.raises(tl.TurnlabError, match="does not know"):
        sweep.choose_by("label")


def test_settings_by_dialogue_state_are_compared_with_the_recommended_row(sweep):
    menu = sweep.menu(option="budget")
    gain = sweep.per_state(menu, "task").gain.set_index("metric")
    assert gain.loc["cutoff_rate", "baseline_count"] == menu.loc["budget", "cutoffs"]
    assert gain.loc["latency_mean", "baseline"] == pytest.approx(menu.loc["budget", "latency_mean"])


def test_barge_in_has_a_menu_in_its_own_terms(calls):
    sweep = calls.sweep_barge_in(LiveKit(), min_duration=[0.5, 1.0, 2.0], min_words=[0, 2, 4])
    menu, advice = sweep.menu(0.2), sweep.recommend(0.2)
    assert not any("cutoff" in text or "latency" in text for text in [*menu, menu.attrs["sentence"]])
    for row in menu.itertuples():
        summary = calls.replay(row.policy).barge_in.summary(resamples=10).set_index("metric")
        assert summary.loc["false_interruption_rate", "count"] == row.false_interruptions
        assert summary.loc["stop_time_mean", "estimate"] == pytest.approx(row.stop_time_mean)
        assert row.stop_time_low <= row.stop_time_mean <= row.stop_time_high
    assert advice.summary.set_index("metric").loc["false_interruption_rate", "estimate"] < advice.bound <= 0.2
    assert advice.setting.min_words > 0
    assert not sweep.recommend(0.03).guaranteed


def test_with_nothing_on_one_axis_the_setting_stays(notebook, demo, monkeypatch):
    few = demo.select(demo.calls["call_id"][:3])
    pauses = few.pauses.assign(label=few.pauses["label"].replace("hold", "ambiguous"))
    few = dataclasses.replace(few, pauses=pauses, overlaps=few.overlaps.assign(label="noise"))
    monkeypatch.setattr(tl, "load", lambda *_, **__: few)
    for name in ("runtime", "barge_in"):
        folder, facts = notebook(name, name, options={"min_words": 1})
        assert facts["answer"].startswith("No setting can be chosen")
        assert setting_of("livekit", folder) == LiveKit(min_words=1)


def test_a_fixed_setting_is_measured_and_exported_as_given(notebook):
    folder, facts = notebook("runtime", "run", options={"min_delay": 0.3}, fixed=True)
    assert setting_of("livekit", folder) == LiveKit(min_delay=0.3)
    assert "over the budget" in facts["answer"]
    results = facts["results"]
    assert (results["origin"], results["detector"]) == ("given", "silence")
    assert results["setting"] == results["given_setting"] and "after 0.3 s" in results["setting"]
    assert pd.read_parquet(folder / "outcomes.parquet")["latency"].median() == pytest.approx(0.3, abs=0.04)


def test_endpointing_and_barge_in_become_one_file(notebook):
    first, facts = notebook("runtime", "turns", options={"min_delay": 0.6}, option="budget")
    assert facts["results"]["origin"] == "recommended"
    assert facts["results"]["setting"] != facts["results"]["given_setting"]
    second, _ = notebook("barge_in", "both", options=str(first), option="budget")
    turns, both = setting_of("livekit", first), setting_of("livekit", second)
    assert both != turns
    assert dataclasses.replace(turns, min_duration=both.min_duration, min_words=both.min_words) == both
    evidence = read_export(second).evidence
    assert "cutoff_rate" in evidence["measured"] and "stop_time_mean" in evidence["barge_in"]["measured"]


def test_a_refused_export_is_shown_with_its_reason(notebook, demo, capsys):
    scores = scaled_scores(tl.load("demo", limit=12).pauses, 1)
    given = {"runtime": "pipecat", "options": {"threshold": 0.01}, "fixed": True, "detector": scores}
    folder, _ = notebook("runtime", "run", **given)
    shown = capsys.readouterr().out
    assert "No file was exported" in shown and "stored scores" in shown and "LiveKit" not in shown
    assert not list(folder.glob("*.py"))


def test_scenario_files_that_are_used_are_not_called_unused(shared):
    corpus = tl.load(shared / "data" / "voice-agent-barge-in")
    assert any(note.startswith("Not used") for note in corpus.notes)
    assert not any(note.startswith("Not used") for note in labelled(corpus, "auto").notes)
