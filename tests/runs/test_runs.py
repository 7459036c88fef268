import json
import re
import shutil

import nbformat
import pytest
from bs4 import BeautifulSoup

import turnlab as tl
from turnlab._base import files
from turnlab.analysis.contrast import contrast
from turnlab.cli import main
from turnlab.detectors import score_all
from turnlab.report import assets
from turnlab.runs import open_run, pages

HOSTILE = "=cmd|<script>alert(1)<img src=x onerror=alert(1)>$x^{$"
SECRET = "<b>rosebud</b>"


def command(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def calls(demo, tmp_path_factory):
    """Three recordings with hostile text in a name, a slice and a transcript."""
    folder = tmp_path_factory.mktemp("calls")
    for name, call in zip([HOSTILE, "b", "c"], demo.calls.to_dict("records"), strict=False):
        shutil.copy(call["caller_audio"], folder / f"{name}.opus")
        own = demo.segments[demo.segments.call_id == call["call_id"]]
        own[["speaker", "start", "end"]].assign(text=SECRET).to_csv(folder / f"{name}.csv", index=False)
    (folder / "calls.csv").write_text(f"call_id,task\nb,{HOSTILE}\nc,plain\n")
    return folder


def errors_on(calls, out, *more):
    setting = ["-p", "detector", "silence", "-p", "timeout", "0.2"]
    return ["run", "errors", "-p", "corpus", str(calls), *setting, *more, "--out", str(out)]


@pytest.fixture(scope="module")
def finished(calls, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "errors"
    assert command(*errors_on(calls, out)) == 0
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_the_report_opens_with_the_answer_and_keeps_text_as_text(finished):
    page = BeautifulSoup((finished / "report.html").read_text(encoding="utf-8"), "html.parser")
    text, manifest = page.get_text(), open_run(finished).manifest
    assert text.index(manifest["answer"]) < text.index("Words used in this report")
    assert HOSTILE in text
    assert SECRET in text
    assert "import turnlab" not in text
    assert not page.select("link, [onerror]")
    assert [script.string for script in page.select("script")] == [assets.SCRIPT]
    assert page.select("audio")
    assert all(tag["src"].startswith("data:") for tag in page.select("[src]"))


def test_the_manifest_records_the_run_and_tables_hold_no_transcript(finished):
    run = open_run(finished)
    assert (run.manifest["seed"], run.manifest["parameters"]["timeout"]) == (0, 0.2)
    assert run.manifest["versions"]["turnlab"] == tl.__version__
    assert len(run.manifest["corpus"]["audio_hash"]) == 64
    assert not any("rosebud" in run.table(name).to_csv() for name in run.tables)


def test_a_finished_run_is_never_overwritten(calls, finished, capsys):
    assert command(*errors_on(calls, finished)) == 2
    assert "never overwritten" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["max_cutof", "0.1"], "'max_cutof'.*'max_cutoff'"),
        (["max_cutoff", "5%"], "max_cutoff .*number.*'5%'"),
    ],
)
def test_a_bad_parameter_fails_before_the_run(tmp_path, capsys, given, message):
    assert command("run", "frontier", "-p", *given, "--out", tmp_path / "out") == 2
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


def test_a_failed_run_is_marked_and_gives_the_cause(tmp_path, capsys):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 / 0")])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, tmp_path / "own.ipynb")
    assert command("run", tmp_path / "own.ipynb", "--out", tmp_path / "out") == 2
    assert "ZeroDivisionError" in capsys.readouterr().err
    assert open_run(tmp_path / "out", check=False).manifest["status"] == "failed"


def test_validate_names_changed_and_missing_files(copy, capsys):
    assert command("validate", copy) == 0
    (copy / "summary.parquet").write_bytes(b"other")
    (copy / "outcomes.parquet").unlink()
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"seed": 1}))
    assert command("validate", copy) == 1
    printed = capsys.readouterr().out
    for problem in (
        "summary.parquet has changed",
        "outcomes.parquet is missing",
        "manifest.json has changed",
    ):
        assert problem in printed


def test_a_report_is_rendered_again(copy, finished):
    (copy / "report.html").unlink()
    assert command("report", copy) == command("validate", copy) == 0
    assert (copy / "report.html").read_bytes() == (finished / "report.html").read_bytes()


def test_formulas_stay_text_in_a_csv(finished, tmp_path):
    files.write_csv(tmp_path / "x.csv", open_run(finished).table("slices")[["value", "metric"]])
    assert f"\n'{HOSTILE}," in (tmp_path / "x.csv").read_text(encoding="utf-8-sig")


def test_stored_scores_keep_their_detectors_caveat(demo, tmp_path):
    scores = demo.pauses[["pause_id"]].assign(time=0.2, score=0.5)
    scores.attrs["facts"] = {"note": "approximate"}
    files.write_parquet(tmp_path / "own.parquet", scores)
    assert score_all(demo, [tmp_path / "own.parquet"])["own"].attrs["facts"]["note"] == "approximate"


def test_a_side_of_compare_that_is_a_number_is_refused():
    with pytest.raises(tl.TurnlabError, match=r"side .*folder.* 7\.$"):
        contrast(7, "007")


def test_alerts_stand_under_the_answer():
    def cell(kind):
        output = nbformat.v4.new_output(
            "display_data", {"text/plain": f"the {kind}"}, metadata={"turnlab": kind}
        )
        return nbformat.v4.new_code_cell(outputs=[output])

    executed = nbformat.v4.new_notebook(cells=[cell("text"), cell("alert"), cell("answer")])
    page = pages.report(executed, {"notebook": "own", "versions": {}, "finished": "", "parameters": {}})
    assert page.index("the answer") < page.index("the alert") < page.index("the text")
