import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorded_bot import impatient_bot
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
    cutoffs = sides.summaries().query("metric == 'cutoff_rate'")
    before, after = (holds["duration"] > 1.5).sum(), (holds["duration"] > 1.0).sum() - 3
    assert cutoffs[["labels", "count", "n"]].to_numpy().tolist() == [
        ["before", before, len(holds)],
        ["after", after, len(holds) - 4],
    ]
    paired = analysis.compare(sides.baseline, sides.candidate).set_index("metric")
    assert paired.loc["cutoff_rate", "n"] == len(holds) - 5

    out = runs[1].with_name("compared")
    given = ["-p", "baseline", str(runs[0]), "-p", "candidate", str(runs[1])]
    assert main(["run", "compare", *given, "--out", str(out)]) == 0
    said = open_run(out).manifest["answer"]
    assert said.startswith(f"Labels differ in 5 of {len(demo.pauses)} pauses.")
    assert f"After the corrections, in run new (wait 1.0 s), {after} of {len(holds) - 4} holds" in said


def test_a_review_that_changed_nothing_is_an_ordinary_comparison(demo, store):
    runs = store("old", demo.pauses, 1.5, "1"), store("new", demo.pauses, 1.0, "2")
    sides = analysis.contrast(*runs, relabelled=True)
    assert sides.changes.empty
    assert len(sides.baseline) == len(sides.candidate) == len(demo.pauses)


def test_private_runs_are_matched_only_while_no_pause_is_added_or_removed(demo, store):
    old, reviewed = store("old", demo.pauses, 1.0, "1", private={}), demo.pauses.copy()
    reviewed.loc[reviewed["label"].eq("hold").idxmax(), "label"] = "ambiguous"
    assert len(analysis.contrast(old, store("new", reviewed, 1.0, "2"), relabelled=True).changes) == 1
    with pytest.raises(tl.TurnlabError, match="cannot be matched"):
        analysis.contrast(old, store("fewer", reviewed[1:], 1.0, "2"), relabelled=True)


def test_other_calls_are_not_taken_for_a_review(demo, store):
    first, second = (demo.pauses[demo.pauses["call_id"] != call] for call in demo.calls["call_id"][:2])
    with pytest.raises(
        tl.TurnlabError, match="not on the same calls: only one of them has demo-001, demo-002"
    ):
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
    assert "cutoff_rate" not in rows.index and "has no log" in sides.notes[0]
    assert rows.loc["reply_mean", "verdict"] == "better"
    assert rows.loc["reply_mean", "difference"] == pytest.approx(-1.15, abs=0.03)
    with pytest.raises(tl.TurnlabError, match="Both sides have 12 calls"):
        analysis.contrast(tmp_path / "slow", tmp_path / "slow")
    with pytest.raises(tl.TurnlabError, match="no bot to judge"):
        analysis.contrast(tmp_path / "slow", tmp_path / "quick", agent="human")


def test_a_folders_logs_add_the_bots_decisions(demo):
    halves = demo.select(demo.calls["call_id"][:4]), demo.select(demo.calls["call_id"][4:8])
    sides = analysis.Contrast(
        baseline=halves[0].pauses,
        candidate=halves[1].pauses,
        descriptions=("old", "new"),
        title="demo",
        sources=halves,
        folders=("demo", "demo"),
        paired=False,
    )
    judged = production.align(production.read_logs("demo"), halves[1]).outcomes
    found = production.with_logs(sides).candidate.dropna(subset="verdict")
    assert found["verdict"].tolist() == judged["verdict"].tolist()


def test_a_prediction_is_of_the_row_whose_file_was_shipped(demo, store):
    run = store("run", demo.pauses, 1.0, "1", results={"option": "balanced"})
    menu = pd.DataFrame(
        {"option": ["today", "balanced", "safer"], "turn_rate": [0.2, 0.1, 0.05], "turns": 50}
    )
    files.write_parquet(run / "menu.parquet", menu.assign(latency_mean=[0.8, 0.9, 1.0]))
    manifest = run_folder.open_run(run).manifest
    manifest["files"]["menu.parquet"] = files.hash_file(run / "menu.parquet")
    files.write_json(run / "manifest.json", manifest | {"seal": run_folder.seal(manifest)})
    expected = {"cutoff_turn_rate": "20.0% → 10.0%", "latency_mean": "0.80 s → 0.90 s"}
    assert runtimes.predicted(run).to_dict() == expected
    shipped = run / "export" / "safer" / "livekit_turn_handling.py"
    assert runtimes.predicted(shipped)["cutoff_turn_rate"] == "20.0% → 5.0%"
