"""Intervals, held-out figures and differences, and the suite report that gathers them."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support import benchmark_inputs as inputs
from tests.support.paths import ROOT
from turnlab import TurnlabError
from turnlab._base import files
from turnlab.benchmarks import eot_bench, sid_bench, suite, turnbench
from turnlab.benchmarks.reading import write_lines
from turnlab.cli import main
from turnlab.core.folds import group_kfold
from turnlab.formats import run_folder
from turnlab.runs.batch import read_batch


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """An upstream output tree: two languages, a good run at a score point and in one a poor run."""
    root, rng = tmp_path_factory.mktemp("output"), np.random.default_rng(0)
    for language in ("en", "zh"):
        turns, folder = inputs.eot_turns(120, rng, language), root / "livekit__eot-bench-data" / language
        files.write_parquet(folder / "span_set.parquet", eot_bench.spans.silences(turns))
        for name, skill, point in (("Good", 4.0, 0.2), ("Poor", 0.0, None))[: 2 if language == "en" else 1]:
            eot_bench.write_predictions(
                inputs.eot_predictions(turns, rng, skill), folder / f"{name}__0a/predictions.parquet"
            )
            files.write_json(
                folder / f"{name}__0a/manifest.json", {"display_name": name, "score_point": point}
            )
    return root


@pytest.fixture(scope="module")
def reanalysed(tree):
    return eot_bench.run(None, output=tree, resamples=200)


def test_in_sample_figures_are_the_official_ones(tree, reanalysed):
    rows = reanalysed.headlines.query("measured == 'in sample' and figure == setting")
    for (model, language), own in rows.query("model != 'silence'").groupby(["model", "subset"]):
        tradeoff, summary = eot_bench.score(next(tree.glob(f"*/{language}/{model}__*")))
        assert summary["score_mode"] == {"Good": "score_point", "Poor": "max"}[model]
        np.testing.assert_allclose(own["estimate"], eot_bench.operating_points(tradeoff)["value"], atol=1e-12)
    baseline = eot_bench.vad_baseline(pd.read_parquet(next(tree.glob("*/en/span_set.parquet"))))
    own = rows.query("model == 'silence' and subset == 'en'")
    np.testing.assert_allclose(own["estimate"], eot_bench.operating_points(baseline)["value"], atol=1e-12)
    assert (rows["low"] <= rows["estimate"] + 1e-9).all() and (rows["estimate"] <= rows["high"] + 1e-9).all()
    timeouts = reanalysed.headlines.query("model == 'silence' and figure == 'latency at 5%'")
    assert (timeouts["high"] - timeouts["low"] > 0.2).all()  # All of it comes from picking the timeout again.


def test_held_out_policies_are_picked_on_the_other_folds(tree, reanalysed):
    predictions = eot_bench.read_predictions(next(tree.glob("*/en/Good__*")))
    outcomes = reanalysed.outcomes.query("model == 'Good' and subset == 'en' and measured == 'held out'")
    outcomes = outcomes[outcomes["setting"] == "latency at 10%"]
    groups = np.unique(outcomes["group"])
    for fold in range(5):
        unseen = groups[group_kfold(np.arange(len(groups)), 5, 0) == fold]
        inside = predictions["id"].str.split("__user").str[0].isin(unseen)
        pick = eot_bench.operating_points(
            eot_bench.score(predictions[~inside], score_point_s=0.2).tradeoff
        ).iloc[3]
        policy = {
            "thresholds": pick["threshold"],
            "action_delays": pick["action_delay"],
            "timeouts": pick["timeout"],
        }
        expected = eot_bench.score(predictions[inside], score_point_s=0.2, **policy).tradeoff.iloc[0]
        own = outcomes[outcomes["group"].isin(unseen)]
        assert own["latency"].mean() == pytest.approx(expected["mean_latency"])
        assert (own["verdict"] == "cutoff").sum() == round(expected["cutoff_rate"] * expected["n_hold_spans"])


def test_differences_and_slices(reanalysed):
    changes = reanalysed.differences().query("figure == 'latency at 10%'")
    assert set(changes.query("model == 'Good'")["verdict"]) == {"better"}
    assert "better" not in set(changes.query("model == 'Poor' and measured == 'in sample'")["verdict"])
    sliced = reanalysed.slices("pause_in_turn").query("metric == 'cutoff_rate'")
    whole = reanalysed.figures.query("metric == 'cutoff_rate' and measured == 'held out'")
    assert set(sliced["measured"]) == {"held out"} and sliced["count"].sum() == whole["count"].sum()
    shown = reanalysed.table(changes.query("model == 'Good'"))
    assert shown["held out"].str.fullmatch(r"-\d+ ms \(.* to .*\): better").all()
    shown = reanalysed.table(
        sliced.query("setting == 'latency at 5%'"), by=["figure"], across="pause_in_turn"
    )
    assert list(shown) == ["figure", "first", "later"]
    assert list(shown["figure"]) == ["latency at 5%: its cutoffs"]


def test_a_saved_tree_reads_back(reanalysed, tmp_path):
    reanalysed.save(tmp_path)
    again = eot_bench.run(None, output=tmp_path / "output" / "en", resamples=200)
    pd.testing.assert_frame_equal(again.table(), reanalysed.table().query("subset == 'en'"))
    with pytest.raises(TurnlabError, match="never overwritten"):
        reanalysed.save(tmp_path)


def test_skipped_turns_and_budgets_out_of_reach(tree, tmp_path):
    folder = shutil.copytree(next(tree.glob("*/en")), tmp_path / "en")
    shutil.rmtree(folder / "Good__0a")
    path = folder / "Poor__0a" / "predictions.parquet"
    eot_bench.write_predictions(
        pd.read_parquet(path).query("id != 'en__0__user_turn_000'").assign(p_eot=0.0), path
    )
    with pytest.raises(TurnlabError, match="allow='missing_spans'"):
        eot_bench.run(None, output=folder)
    results = eot_bench.run(None, output=folder, allow="missing_spans", resamples=50)
    assert results.data.partial
    assert results.table().query("model == 'Poor' and figure == 'cutoff at 0.3 s'")["in sample"].tolist() == [
        "out of reach"
    ]
    changes = results.differences("Poor").query("metric == 'latency_mean'")
    assert (set(changes["model"]), set(changes["n"])) == ({"silence"}, {119})


def test_turnbench_held_out_and_in_sample(tmp_path):
    rng = np.random.default_rng(1)
    rows = inputs.turnbench_rows(10, 200.0, rng)
    content, durations = (
        inputs.turnbench_probabilities(rows, 200.0, 10.0, rng, decimals=2),
        {row["conversation_id"]: 200 for row in rows},
    )
    files.write_json(tmp_path / "probs.json", content)
    corpus = turnbench.load(inputs.write_shard(rows, tmp_path / "dev-0.parquet"), durations=durations)
    results = turnbench.run(corpus, probabilities={"mine": tmp_path / "probs.json"}, folds=2, resamples=200)
    assert set(results.headlines["setting"]) == {"eot"}
    figures = results.figures.set_index(["measured", "metric"])
    point = turnbench.operating_point(turnbench.sweep(tmp_path / "probs.json", corpus))
    found = figures.loc["in sample", "estimate"][["recall", "fp_rate", "latency_p50"]]
    assert found.tolist() == pytest.approx([point["recall"], point["fp_rate"], point["lat_p50"] / 1000])

    given, names, halves = (
        turnbench.read_probabilities(tmp_path / "probs.json"),
        np.array(sorted(durations)),
        [],
    )
    for fold in (0, 1):
        own = names[group_kfold(np.arange(len(names)), 2, 0) == fold]
        part = turnbench.Probabilities("eot", 10.0, {at: t for at, t in given.traces.items() if at[0] in own})
        calls = corpus.calls.loc[corpus.calls["group"].isin(own), "call_id"]
        halves.append(turnbench.sweep(part, corpus.select(calls)))
    picks = [turnbench.operating_point(half)["theta"] for half in halves]
    unseen = [half[half["theta"] <= theta].iloc[-1] for half, theta in zip(halves, picks[::-1], strict=True)]
    counts = figures.loc["held out", "count"][["recall", "fp_rate"]]
    assert counts.tolist() == [sum(row[key] for row in unseen) for key in ("tp", "fp")]


def test_intervals_respect_groups(tmp_path):
    names = [f"r{recording}_{clip}.wav" for recording in range(10) for clip in range(30)]
    clip = {"total_nonbreak": True, "duration": 2.0, "break_time": 2.0, "text_with_break": "mm"}
    write_lines(tmp_path / "en_test_lines.jsonl", [{"audio": name, **clip} for name in names])
    fired = np.arange(300) < 90  # On every clip of three recordings.
    lines = pd.DataFrame({"audio": names, "total_nonbreak": ~fired, "break_time": np.where(fired, 0.5, -1)})
    widths = []
    for recording in (None, r"r\d+"):
        results = sid_bench.run(sid_bench.load(tmp_path, recording=recording), predictions={"mine": lines})
        row = results.headlines.set_index("figure").loc["FIR"]
        assert (row["count"], row["n"]) == (90, 300)
        widths.append(row["high"] - row["low"])
    assert widths[0] == pytest.approx(0.104, abs=0.01) and widths[1] > 4 * widths[0]


@pytest.fixture
def save(tmp_path):
    """Save a SID-Bench run in which a model stops on the first so many of 20 backchannels."""

    def save(folder, model, stops, clips=20, limit=None):
        names, fired = [f"{number}.wav" for number in range(clips)], np.arange(clips) < stops
        clip = {"total_nonbreak": True, "duration": 2.0, "break_time": 2.0, "text_with_break": "mm"}
        write_lines(tmp_path / "en_test_lines.jsonl", [{"audio": name, **clip} for name in names])
        lines = pd.DataFrame(
            {"audio": names, "total_nonbreak": ~fired, "break_time": np.where(fired, 0.5, -1)}
        )
        corpus = sid_bench.load(tmp_path, limit=limit)
        sid_bench.run(corpus, predictions={model: lines[:limit]}, resamples=50).save(
            tmp_path / "runs" / folder
        )
        return tmp_path / "runs" / folder

    return save


def as_run(folder, status="complete"):
    hashes = {path.name: files.hash_file(path) for path in folder.glob("*.json")}
    manifest = {"format": run_folder.FORMAT, "format_version": 1, "notebook": "sid_bench", "status": status}
    manifest |= {"partial": False, "files": hashes}
    files.write_json(folder / "manifest.json", manifest | {"seal": run_folder.seal(manifest)})


def test_which_runs_count(save, tmp_path):
    save("z-older", "a", 2)
    as_run(save("newer", "a", 5))
    save("limited", "a", 9, limit=10)
    save("other-clips", "b", 1, clips=21)
    as_run(altered := save("altered", "a", 0))
    (altered / "benchmark.json").write_text((altered / "benchmark.json").read_text() + " ")
    as_run(tmp_path / "runs" / "failed", "failed")
    as_run(save("killed/unfinished-x", "a", 0).parent, "running")
    (save("future", "a", 0) / "benchmark.json").write_text(
        '{"format": "turnlab benchmark results", "format_version": 2}'
    )

    found = suite.collect(tmp_path / "runs")
    reasons = {
        "altered": "benchmark.json has changed",
        "failed": "its status is 'failed'",
        "future": "format version 2",
        "killed": "its status is 'failed'",
        "limited": "Partial",
        "z-older": "Superseded for a by the later newer",
    }
    assert found.ineligible["run"].tolist() == list(reasons)
    assert all(
        part in reason for part, reason in zip(reasons.values(), found.ineligible["reason"], strict=True)
    )
    assert found.inputs.set_index("run")["sha256"].to_dict() == {
        name: files.hash_file(tmp_path / "runs" / name / "benchmark.json")
        for name in ("newer", "other-clips")
    }
    fir = found.matrix().query("figure == 'FIR'")  # Other clips are another row, whatever the data is called.
    assert [[cell[:11] for cell in row] for row in fir[["a", "b"]].to_numpy()] == [
        ["25.0% (5/20", "unrun"],
        ["unrun", "4.8% (1/21;"],
    ]
    assert found.matrix().query("benchmark == 'TurnBench'")[["a", "b"]].to_numpy().tolist() == [
        ["unrun", "unrun"]
    ]
    with pytest.raises(TurnlabError, match=r"benchmark run .*params"):
        suite.collect(ROOT / "params")


def test_the_reports_keep_names_as_text(save, tmp_path):
    name = "=<b>a|b</b> $\\x$"
    suite.collect(save("one", name, 5)).save(tmp_path / "out")
    content = json.loads((tmp_path / "out/suite.json").read_text(), parse_constant=pytest.fail)
    (fir,) = (cell for cell in content["cells"] if cell["figure"] == "FIR")
    assert (content["format_version"], fir["model"], fir["count"], fir["licence"]) == (
        1,
        name,
        5,
        "not declared",
    )
    assert set(pd.read_csv(tmp_path / "out/suite.csv")["model"]) == {f"'{name}"}
    plotted = sorted((tmp_path / "out/figures").glob("*.csv"))
    assert [pd.read_csv(path)["estimate"].tolist() for path in plotted] == [[0.5], [0.25]]
    assert main(["run", "suite", "-p", "runs", str(tmp_path / "runs"), "--out", str(tmp_path / "run")]) == 0
    page = (tmp_path / "run/report.html").read_text()
    assert "<b>a" not in page and "=&lt;b&gt;a|b&lt;/b&gt; $\\x$" in page
    assert "25.0% (5/20" in re.sub("<.+?>", "", page)


def test_a_suite_of_only_partial_runs_says_so(save, tmp_path):
    found = suite.collect(save("limited", "a", 1, limit=3))
    assert found.cells.empty and len(found.ineligible) == 1
    found.save(tmp_path / "out")
    assert "Partial" in (tmp_path / "out/suite.json").read_text()


def test_stored_results_of_format_1_say_why_cells_are_empty():
    gaps = suite.collect(ROOT / "tests/notebooks/benchmarks/stored").gaps().set_index(["model", "benchmark"])
    assert set(gaps["status"]) == {"blocked"}
    assert gaps.loc[("smart-turn", "FastTurn"), "subset"] == "real, full"
    assert "no interruption score" in gaps.loc[("smart-turn", "SID-Bench"), "reason"]


@pytest.mark.parametrize("source", ["demo", "hub"])
def test_the_batch_files_cover_every_benchmark(source, tmp_path):
    runs, (last,) = read_batch(ROOT / f"params/benchmarks/batch-{source}.yaml", tmp_path)
    assert [job.notebook.path.stem for job in runs] == list(suite.BENCHMARKS)
    assert all(
        (job.parameters["source"], job.parameters["detectors"]) == (source, ["smart-turn"]) for job in runs
    )
    assert (last.notebook.path.stem, last.parameters) == ("suite", {"runs": [str(tmp_path)]})
