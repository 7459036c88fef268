import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorded_bot import impatient_bot
from tests.support.vapi_calls import ASSISTANT, write_calls
from tests.support.weeks import week
from turnlab import analysis, production, runtimes
from turnlab._base import files
from turnlab.cli import main
from turnlab.formats import run_folder
from turnlab.runs import open_run


@pytest.fixture
def store(tmp_path):
    def write(name, pauses, timeout, version, **more):
        path = tmp_path / name / "outcomes.parquet"
        files.write_parquet(path, tl.evaluate(pauses, None, tl.Policy(None, timeout, timeout)))
        manifest = {
            "format": run_folder.FORMAT,
            "format_version": 1,
            "status": "complete",
            "partial": False,
            "corpus": {"annotation_version": version, "calls": pauses["call_id"].nunique()},
            "setting": {"text": f"wait {timeout} s"},
            "files": {path.name: files.hash_file(path)},
            **more,
        }
        files.write_json(path.with_name("manifest.json"), manifest | {"seal": run_folder.seal(manifest)})
        return path.parent

    return write


def test_a_review_shows_both_answers_and_pairs_only_what_it_left_alone(demo, store):
    holds = demo.pauses[demo.pauses["label"] == "hold"].sort_values("duration")
    reviewed = demo.pauses.drop(holds.index[1])
    reviewed.loc[holds.index[-3:], "label"] = "end"
    reviewed.loc[holds.index[0], "duration"] += 0.05
    runs = store("old", demo.pauses, 1.5, "1"), store("new", reviewed, 1.0, "2")
    with pytest.raises(tl.TurnlabError, match="annotation version"):
        analysis.contrast(*runs)

    sides = analysis.contrast(*runs, relabelled=True)
    assert set(sides.changes["pause_id"]) == set(holds["pause_id"].iloc[[0, 1, -3, -2, -1]])
    before, after = (holds["duration"] > 1.5).sum(), (holds["duration"] > 1.0).sum() - 3
    counts = ["baseline_count", "baseline_n", "candidate_count", "candidate_n"]
    cutoffs = sides.compare().set_index("metric").loc["cutoff_rate", counts]
    assert cutoffs.tolist() == [before, len(holds), after, len(holds) - 4]
    paired = analysis.compare(sides.baseline, sides.candidate).set_index("metric")
    assert paired.loc["cutoff_rate", "n"] == len(holds) - 5

    out = runs[1].with_name("compared")
    given = ["-p", "baseline", str(runs[0]), "-p", "candidate", str(runs[1])]
    assert main(["run", "compare", *given, "--out", str(out)]) == 0
    # The sentence and the table under it are both of each run on its own labels.
    row = open_run(out).table("main").set_index("metric").loc["cutoff_turn_rate"]
    for side, run in zip(("baseline", "candidate"), runs, strict=True):
        own = tl.summarize(open_run(run).table("outcomes")).set_index("metric").loc["cutoff_turn_rate"]
        assert row[side] == own["estimate"]
        assert f"{own['count']} of {own['n']}" in open_run(out).manifest["answer"]


def test_a_review_that_changed_nothing_is_an_ordinary_comparison(demo, store):
    runs = store("old", demo.pauses, 1.5, "1"), store("new", demo.pauses, 1.0, "2")
    sides = analysis.contrast(*runs, relabelled=True)
    assert sides.changes.empty
    assert len(sides.baseline) == len(sides.candidate) == len(demo.pauses)


def test_private_runs_are_matched_only_while_no_pause_is_added_or_removed(demo, store):
    old, reviewed = store("old", demo.pauses, 1.0, "1", private={}), demo.pauses.copy()
    reviewed.loc[reviewed["label"].eq("hold").idxmax(), "label"] = "ambiguous"
    assert len(analysis.contrast(old, store("new", reviewed, 1.0, "2"), relabelled=True).changes) == 1
    with pytest.raises(tl.TurnlabError, match=rf"{len(reviewed)}\b.*\b{len(reviewed) - 1}\b.*private"):
        analysis.contrast(old, store("fewer", reviewed[1:], 1.0, "2"), relabelled=True)


def test_other_calls_are_not_taken_for_a_review(demo, store):
    first, second = (demo.pauses[demo.pauses["call_id"] != call] for call in demo.calls["call_id"][:2])
    with pytest.raises(tl.TurnlabError, match="demo-001, demo-002"):
        analysis.contrast(store("old", first, 1.0, "1"), store("new", second, 1.0, "2"), relabelled=True)


def test_runs_on_other_calls_are_unpaired_even_if_their_ids_recur(store):
    rng = np.random.default_rng(0)
    old, new = (week(rng, 30, 0.8).drop(columns=["fire", "verdict", "latency", "cause"]) for _ in range(2))
    for private in ({}, {"private": {}}):
        runs = (
            store(f"old{len(private)}", old, 0.5, "1"),
            store(f"new{len(private)}", new, 1.0, "2", **private),
        )
        sides = analysis.contrast(*runs)
        assert not sides.paired and (len(sides.baseline), len(sides.candidate)) == (len(old), len(new))


def test_two_folders_are_judged_by_what_their_bots_did(tmp_path):
    for seed, (name, start) in enumerate({"quick": 0.85, "slow": 2.0}.items()):
        (tmp_path / name).mkdir()
        impatient_bot(12, start, seed)[0].to_csv(tmp_path / name / "segments.csv", index=False)
    sides = production.with_logs(analysis.contrast(tmp_path / "slow", tmp_path / "quick"))
    rows = analysis.compare(sides.baseline, sides.candidate, paired=sides.paired).set_index("metric")
    assert "cutoff_rate" not in rows.index and sides.findings[0].code == "side_has_no_logs"
    assert rows.loc["reply_mean", "verdict"] == "better"
    assert rows.loc["reply_mean", "difference"] == pytest.approx(-1.15, abs=0.03)
    with pytest.raises(tl.TurnlabError, match=r"\b12 calls.*one setting"):
        analysis.contrast(tmp_path / "slow", tmp_path / "slow")
    with pytest.raises(tl.TurnlabError, match=r"slow.*no bot"):
        analysis.contrast(tmp_path / "slow", tmp_path / "quick", agent="human")


@pytest.mark.parametrize("later", [{}, {"transcriptionEndpointingPlan": {"onPunctuationSeconds": 0.5}}])
def test_logs_add_the_decisions_and_one_setting_on_both_sides_is_a_caution(demo, tmp_path, later):
    for call, plan in {"demo-002": {}, "demo-004": later}.items():
        write_calls(demo.select([call]), tmp_path / call, assistant=ASSISTANT | {"startSpeakingPlan": plan})
    sides = production.with_logs(analysis.contrast(tmp_path / "demo-002", tmp_path / "demo-004"))
    assert ("same_setting_logged" in [each.code for each in sides.findings]) == (not later)
    ends = sides.baseline.query("label == 'end'")
    assert ends["latency"].tolist() == pytest.approx([0.4] * 3, abs=0.06)


@pytest.fixture
def menu_run(store):
    """A run on a week of calls, whose menu predicts what these timeouts truly do."""
    pauses = week(np.random.default_rng(0), 20, 0.3).drop(columns=["fire", "verdict", "latency", "cause"])
    run = store("run", pauses, 1.18, "1", results={"option": "balanced"})
    menu = {"option": ["today", "balanced", "safer"], "turn_rate": [0.5, 0.1, 0.04], "turns": 120}
    files.write_parquet(run / "menu.parquet", pd.DataFrame(menu).assign(latency_mean=[0.3, 1.18, 1.6]))
    manifest = run_folder.open_run(run).manifest
    manifest["files"]["menu.parquet"] = files.hash_file(run / "menu.parquet")
    files.write_json(run / "manifest.json", manifest | {"seal": run_folder.seal(manifest)})
    return run


def test_a_prediction_is_of_the_row_whose_file_was_shipped(menu_run):
    expected = {"cutoff_turn_rate": "50.0% → 10.0%", "latency_mean": "0.30 s → 1.18 s"}
    assert runtimes.predicted(menu_run).to_dict() == expected
    for shipped in ("safer/livekit_turn_handling.py", "safer.zip"):
        assert runtimes.predicted(menu_run / "export" / shipped)["cutoff_turn_rate"] == "50.0% → 4.0%"


@pytest.mark.parametrize(("timeout", "missed"), [(1.18, []), (0.3, ["cutoff_turn_rate", "latency_mean"])])
def test_calls_that_are_far_from_the_prediction_raise_a_caution(menu_run, timeout, missed):
    for seed in range(10):
        old, new = (week(np.random.default_rng([seed, n]), 10, wait) for n, wait in enumerate((0.3, timeout)))
        sides = analysis.Contrast(baseline=old, candidate=new, descriptions=(), title="", paired=False)
        check = runtimes.check_prediction(sides, menu_run)
        assert check.table["predicted"].tolist() == [0.1, 1.18]
        assert [each.values["metrics"] for each in check.findings] == ([missed] if missed else [])


def test_a_loss_in_one_slice_and_another_mix_are_cautions():
    rng = np.random.default_rng(0)
    old, new = week(rng, 100, 0.8, name="old"), week(rng, 100, 0.8, shares=(0.1, 0.2, 0.7), name="new")
    new["latency"] += new["prompt"].map({"yes_no": 0.3, "dictation": 0.0, "open": -0.1})
    sides = analysis.Contrast(baseline=old, candidate=new, descriptions=(), title="", paired=False)
    found = {
        each.code: each.values for each in sides.caveats(sides.slices(["prompt"]), sides.mix(["prompt"]))
    }
    assert found["mix_changed"] == {"columns": ["prompt"]}
    assert found["worse_in_slices"] == {"metric": "latency_mean", "slices": ["prompt: yes_no"]}
