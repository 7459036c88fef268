import pytest

import turnlab as tl
from turnlab import analysis, report
from turnlab._base import files
from turnlab.formats import run_folder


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
    said = report.headline(sides)
    assert f"in 5 of {len(demo.pauses)} pauses: 1 pause removed, 3 from hold to end and 1 hold" in said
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
