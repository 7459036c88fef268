"""The notebooks sweep, sweep_overlay, errors and start, used as their readers would."""

import dataclasses

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest

import turnlab as tl
from tests.support.paths import ROOT
from tests.tuning.test_run import notebook  # noqa: F401
from turnlab import analysis
from turnlab.cli import main
from turnlab.runs import open_run

LISTS = {"thresholds": [0.3, 0.6], "delays": [0.2, 0.4], "timeouts": [1.5, 3.0]}
SMALL = {"limit": 12, "detectors": "phrase", "slice_by": "prompt"}
KEYS = ["threshold", "delay", "timeout"]


@pytest.fixture
def run(notebook):  # noqa: F811
    return notebook


def codes(ran):
    return {each["code"]: each["values"] for each in ran.facts["findings"]}


def test_sweep_measures_exactly_the_given_lists(run):
    ran, calls = run("sweep", **SMALL, **LISTS), tl.load("demo", limit=12)
    grid, scores = ran.table("grid").query("detector == 'phrase'"), tl.score(calls, "phrase")
    assert set(map(tuple, grid[KEYS].to_numpy())) == set(pd.MultiIndex.from_product(LISTS.values()))
    for row in grid.itertuples():
        outcomes = tl.evaluate(calls.pauses, scores, tl.Policy(row.threshold, row.delay, row.timeout))
        assert row.cutoffs == (outcomes.verdict == "cutoff").sum()
        assert row.latency_mean == pytest.approx(outcomes.latency.mean())
    assert len(ran.table("frontier").merge(ran.table("grid"))) == len(ran.table("frontier"))
    slices = ran.table("slices").query("metric == 'cutoff_rate'")
    assert set(slices.column) == {"prompt"} and slices["count"].sum() == ran.facts["results"]["cutoffs"]


def test_a_list_that_is_left_out_is_the_default_grid(run):
    ran, calls = run("sweep", **SMALL, timeouts=[2.0]), tl.load("demo", limit=12)
    expected = tl.sweep(calls.pauses, tl.score(calls, "phrase"), timeouts=[2.0]).table
    grid = ran.table("grid").query("detector == 'phrase'").drop(columns="detector")
    pd.testing.assert_frame_equal(grid.reset_index(drop=True), expected)


def test_sweep_slices_the_readers_point_and_names_what_it_could_not_use(run):
    point = {"detector": "phrase", "threshold": 0.45, "delay": 0.7, "timeout": 2.5}
    ran = run("sweep", **SMALL | LISTS | {"delays": [0.4, 4.0], "slice_by": ["region"]}, point=point)
    assert {key: ran.facts["setting"][key] for key in point} == point
    assert codes(ran)["waits_unused"] == {"kind": "delay", "waits": [4.0]}
    assert codes(ran)["no_such_slice"] == {"column": "region"}
    assert "thresholds_unused" in codes(run("sweep", **SMALL | LISTS | {"detectors": "silence"}))


def test_a_sweep_of_a_bots_calls_says_that_it_undercounts(demo):
    pauses = demo.pauses.assign(bot_start=np.where(demo.pauses.label == "end", 0.9, np.nan))
    sweeps = {"silence": tl.sweep(pauses[pauses.group.isin(pauses.group.unique()[:5])])}
    found = analysis.sweep_findings(sweeps, sweeps["silence"].table[:9].assign(detector="silence"))
    assert {each.code: each.values for each in found} == {
        "frontier_lacks_hidden_holds": {"bot_start": 0.9},
        "band_from_few_callers": {"callers": 5},
        "grid_thinned": {"detector": "silence", "kept": 9, "swept": 57},
    }


def test_sweep_runs_under_plain_papermill_with_log_axes_and_dollars_in_a_name(demo, tmp_path):
    dataclasses.replace(demo.select(demo.calls.call_id[:12]), name=r"$5 to $\x").save(tmp_path / "calls")
    source = (ROOT / "notebooks" / "sweep.ipynb").read_text(encoding="utf-8")
    assert 'set_xscale(\\"linear' in source
    (tmp_path / "mine.ipynb").write_text(source.replace('set_xscale(\\"linear', 'set_xscale(\\"log'), "utf-8")
    given = {"corpus": str(tmp_path / "calls"), "detectors": ["phrase"], "slice_by": "prompt"}
    done = papermill.execute_notebook(
        tmp_path / "mine.ipynb", None, given | LISTS | {"timeouts": [2]}, progress_bar=False
    )
    outputs = [output for cell in done.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4


def test_sweep_draws_every_frontier_when_only_some_have_a_colour(tmp_path):
    mine = nbformat.read(ROOT / "notebooks" / "sweep.ipynb", 4)
    at = next(n for n, cell in enumerate(mine.cells) if cell.source.startswith("colours = {}"))
    drawing = mine.cells[at].source.replace("colours = {}", 'colours = {"phrase": "crimson"}')
    mine.cells[at].source = drawing + "\nprint([(line.get_label(), line.get_color()) for line in ax.lines])"
    del mine.cells[at + 1 :]
    nbformat.write(mine, tmp_path / "mine.ipynb")
    done = papermill.execute_notebook(tmp_path / "mine.ipynb", None, SMALL | LISTS, progress_bar=False)
    assert "[('silence', 'C0'), ('phrase', 'crimson')," in done.cells[-1].outputs[-1]["text"]


def test_a_batch_overlays_each_distinct_frontier_once(tmp_path):
    (tmp_path / "batch.yaml").write_text(
        "runs:\n"
        "  - notebook: sweep\n"
        "    parameters: {limit: 8, delays: [0.4], timeouts: [2], slice_by: []}\n"
        "    matrix: {detectors: [silence, phrase]}\n"
        "then:\n"
        "  - {notebook: sweep_overlay, parameters: {runs: ['{out}']}}\n"
    )
    assert main(["batch", str(tmp_path / "batch.yaml"), "--out", str(tmp_path / "out"), "--jobs", "1"]) == 0
    overlaid = open_run(tmp_path / "out" / "sweep_overlay").table("frontiers")
    (own,) = (open_run(folder).table("frontier") for folder in tmp_path.glob("out/*phrase"))
    assert overlaid[own.columns].equals(own)
    with pytest.raises(tl.TurnlabError, match="sweep_overlay"):
        analysis.stored_frontiers(tmp_path / "out" / "sweep_overlay")


def test_errors_refuses_a_timeout_in_milliseconds(run):
    with pytest.raises(tl.TurnlabError, match="2000"):
        run("errors", limit=4, detector="phrase", timeout=2000)


def test_errors_slices_by_one_name_and_by_a_column_that_is_mostly_zero(run, demo, monkeypatch):
    few = demo.select(demo.calls.call_id[:12])
    retries = np.maximum(np.arange(len(few.pauses)) - len(few.pauses) + 9, 0)
    few = dataclasses.replace(few, pauses=few.pauses.assign(retries=retries))
    monkeypatch.setattr(tl, "load", lambda *_, **__: few)
    slices = run("errors", detector="silence", timeout=0.5, slice_by="retries", cases=0).table("slices")
    assert slices.value.unique().tolist() == ["0", "1 to 2", "3 to 4", "5 to 6", "7 to 8"]


@pytest.mark.parametrize(
    ("name", "given"),
    [("errors", {"detector": "phrase", "cases": 0}), ("sweep", {"detectors": "phrase", **LISTS})],
)
def test_the_examples_in_the_comments_run(run, name, given):
    ran = run(name, uncommented=True, limit=6, **given)
    assert set(ran.table("outcomes").fire) <= {0.4, 1.5}
    assert ran.table("slices").query("column == 'minute'").value.nunique() == 4


def test_start_takes_the_cutoff_cost_that_its_menu_speaks_of(run):
    cheap, dear = (run("start", detectors="silence", cutoff_cost=cost).table("menu") for cost in (0.5, 20))
    assert cheap.query("chosen").latency_mean.item() < dear.query("chosen").latency_mean.item()
