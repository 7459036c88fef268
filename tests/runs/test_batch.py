"""``turnlab batch``, on a notebook that squares a number."""

import re
import zipfile

import pandas as pd
import pytest

from tests.support.small_notebooks import write_batch, write_notebook
from turnlab import TurnlabError, cli
from turnlab._base import files
from turnlab.runs import open_run
from turnlab.runs.batch import read_batch, run_batch
from turnlab.runs.gate import gate


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TURNLAB_SCHEDULER", raising=False)


def test_a_batch_reports_a_failure_resumes_and_never_overwrites(tmp_path, capsys):
    text = """parameters: {label: "=no"}
matrix: {size: [2, 3]}
then: {notebook: square.ipynb, name: last, parameters: {from_run: "{out}/square,size=3"}}"""
    batch, out = write_batch(tmp_path, text), tmp_path / "out"
    command = ["batch", str(batch), "--out", str(out), "--jobs", "2"]

    (tmp_path / "broken-3").touch()
    assert cli.main(command) == 1
    assert pd.read_parquet(out / "summary.parquet")["status"].tolist() == ["complete", "failed", "not run"]
    assert "AssertionError: <b>broken</b>" in capsys.readouterr().err
    assert "&lt;b&gt;broken" in (out / "index.html").read_text()
    first = open_run(out / "square,size=2").manifest

    (tmp_path / "broken-3").unlink()
    assert cli.main([*command[:-1], "1"]) == 0
    assert open_run(out / "square,size=2").manifest == first
    summary = pd.read_csv(out / "summary.csv")
    assert summary["run"].tolist() == ["square,size=2", "square,size=3", "last"]
    assert summary["square"].tolist() == [4, 9, 81] and summary["answer"][0] == "'=no 4"
    assert 'href="./square%2Csize%3D3/report.html"' in (out / "index.html").read_text()

    (out / "square,size=3" / "report.html").unlink()
    answers = run_batch(write_batch(tmp_path, text.replace("=no", "other")), out, jobs=1)["answer"]
    assert "other parameters" in answers[0] and re.search(r"report\.html .*missing", answers[1])
    assert open_run(out / "square,size=2").manifest == first


def test_a_kernel_that_dies_is_a_failed_row(tmp_path):
    (tmp_path / "fatal-1").touch()
    (row,) = run_batch(write_batch(tmp_path, ""), tmp_path / "out").itertuples()
    assert row.status == "failed" and "kernel died" in row.answer.lower()


def test_a_resumed_batch_runs_again_when_an_input_or_the_notebook_has_changed(tmp_path, capsys):
    code = """import json, os, pathlib
facts = {"answer": pathlib.Path(corpus, "a.txt").read_text()}
pathlib.Path(os.environ["TURNLAB_RUN_FOLDER"], "facts.json").write_text(json.dumps(facts))"""
    write_notebook(tmp_path / "echo.ipynb", "corpus = 'demo'", code)
    (tmp_path / "batch.yaml").write_text("notebook: echo.ipynb\nparameters: {corpus: 0412}")
    (labels := tmp_path / "0412" / "a.txt").parent.mkdir()
    out = labels.parent / "out"  # The batch's own files are no input, even among the calls.

    def resumed(content):
        labels.write_text(content)
        assert cli.main(["batch", "batch.yaml", "--out", str(out)]) == 0
        return open_run(out / "echo").manifest, capsys.readouterr().out

    first, _ = resumed("old")
    assert resumed("old")[0] == first
    second, printed = resumed("new")
    assert second["answer"] == "new" and re.search("again.* corpus .*changed", printed)
    assert b'"old"' in zipfile.ZipFile(out / "superseded" / "echo-1.zip").read("manifest.json")
    write_notebook(tmp_path / "echo.ipynb", "corpus = 'demo'\nseed = 0", code)
    assert re.search("again.* notebook .*changed", resumed("new")[1])


def test_a_matrix_is_every_combination_with_readable_names(tmp_path):
    text = """matrix:
  size: [1, 2]
  detectors: [[], [phrase, {detector: smart-turn, threads: 2}], [{detector: "{out}/fit", name: mine}]]"""
    jobs, then = read_batch(write_batch(tmp_path, text), tmp_path)
    assert [job.name for job in jobs] == [
        f"square,size={size},detectors={label}"
        for size in (1, 2)
        for label in ("none", "phrase+smart-turn+2", "mine")
    ]
    assert jobs[-1].parameters == {"size": 2, "detectors": [{"detector": f"{tmp_path}/fit", "name": "mine"}]}
    assert then == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("matrix: {sise: [1]}", "'sise'.*'size'"),
        ("matrx: {size: [1]}", "'matrx'.*'matrix'"),
        ("matrix: {size: 3}", "size.* list.*3"),
        ("matrix: {size: [1, big]}", "size .*number.*'big'"),
        ("matrix: {size: [1, 1]}", "size=1'.*'name'"),
        (f"matrix: {{size: {list(range(40))}, label: {list(range(40))}}}", "1,600 runs"),
        ("then: [frontier]", "then: entry 1 .* not 'frontier'"),
        ("then: {name: x}", "then, entry 1: .*'notebook'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_the_file_starts_nothing(tmp_path, text, message):
    with pytest.raises(TurnlabError, match=message):
        run_batch(write_batch(tmp_path, text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    with pytest.raises(TurnlabError, match=f"{tmp_path.name} .*empty"):
        run_batch(write_batch(tmp_path, ""), tmp_path)


def test_every_shipped_batch_file_is_valid(tmp_path):
    shipped = (files.lab_folder() / "params").rglob("*.yaml")
    batches = [path for path in shipped if path.read_text().startswith("# turnlab batch")]
    assert len(batches) >= 3
    for path in batches:
        assert read_batch(path, tmp_path)[0]


def test_a_batch_compares_two_private_runs_and_the_gate_pairs_them(tmp_path):
    (tmp_path / "batch.yaml").write_text("""notebook: errors
parameters: {detector: silence, limit: 12, private: true}
matrix: {timeout: [0.3, 2.0]}
then:
  notebook: compare
  parameters: {baseline: "{out}/errors,timeout=0.3", candidate: "{out}/errors,timeout=2.0", cohorts: []}
""")
    assert set(run_batch(tmp_path / "batch.yaml", tmp_path / "out")["status"]) == {"complete"}
    found = open_run(tmp_path / "out" / "compare").table("comparison").set_index("metric")
    assert found.loc["latency_mean", "difference"] == pytest.approx(1.7)
    assert found.loc["cutoff_rate", "verdict"] == "better"
    (tmp_path / "rules.yaml").write_text(
        "baseline: out/errors,timeout=2.0\nno_regression: [{metric: cutoff_rate}]"
    )
    verdict = gate(tmp_path / "out" / "errors,timeout=0.3", tmp_path / "rules.yaml")
    assert verdict.checks[-1].values["verdict"] == "worse" and "0.3 s" in verdict.subject.setting
