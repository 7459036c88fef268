import re
import subprocess
import sys

import nbformat
import pytest

import turnlab as tl
from tests import snapshots
from turnlab._base import files
from turnlab.formats import read_scores
from turnlab.parameters.notebook import Notebook, find_notebook
from turnlab.parameters.values import read_yaml

LAB = files.lab_folder()
NAMES = sorted(
    path.relative_to(LAB / "notebooks").with_suffix("").as_posix()
    for path in (LAB / "notebooks").rglob("*.ipynb")
    if ".ipynb_checkpoints" not in path.parts
)


def code_cells(path):
    cells = nbformat.read(path, 4).cells
    return [
        c for c in cells if c.cell_type == "code" and "injected-parameters" not in c.metadata.get("tags", [])
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_has_a_current_snapshot_and_valid_parameters(name):
    notebook = find_notebook(name)
    shipped, stored = code_cells(notebook), code_cells(snapshots.FOLDER / f"{name}.ipynb")
    assert [cell.source for cell in shipped] == [cell.source for cell in stored], "Run `make snapshots`."
    assert not any(cell.outputs for cell in shipped)
    assert Notebook.read(notebook).check(read_yaml(LAB / "params" / f"{name}.yaml"))


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_describes_its_calls_before_it_answers(name):
    """Only then can the answer say which calls were left out."""
    code = "\n".join(cell.source for cell in code_cells(find_notebook(name)))
    before_the_answer = re.split(r"\.answer\(|report\.menu\(", code)[0]
    assert "tl.load(" not in code or "report.corpus(" in before_the_answer


def test_nbval_fails_a_changed_number_or_verdict_and_passes_a_reworded_sentence(tmp_path):
    stored = "18 of 1,415 holds are cut off (1.3%), a change of -0.25 s: better. See /home/a1/rules.yaml"
    now = {
        stored: "PASSED",
        "Cutoffs: 18 in 1,415, or 1.3%.\nIt moves by -0.25 s, better, says /tmp/b22/rules.yaml.": "PASSED",
        stored.replace("better", "worse"): "FAILED",
        stored.replace("better", "no clear difference"): "FAILED",
        stored.replace("18", "19"): "FAILED",
        stored.replace("1.3", "13"): "FAILED",
        stored.replace("-0.25", "0.25"): "FAILED",
        stored.replace(" (1.3%)", ""): "FAILED",
    }
    output = nbformat.v4.new_output("stream", name="stdout", text=stored)
    cells = [
        nbformat.v4.new_code_cell(f"print({text!r})", execution_count=1, outputs=[output]) for text in now
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "changed.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-v", "-p", "tests.conftest"]
    printed = subprocess.run([*command, tmp_path], cwd=LAB, capture_output=True, text=True).stdout
    assert re.findall(r"Cell \d+ (PASSED|FAILED)", printed) == list(now.values())


def test_the_snapshots_scores_are_smart_turns(demo):
    live = tl.score(demo.select(demo.calls.call_id[:5]), "smart-turn").set_index("pause_id").score
    stored = read_scores(snapshots.FOLDER / "smart-turn.csv").set_index("pause_id").score
    assert set(stored.index) == set(demo.pauses.pause_id)
    assert (live - stored[live.index]).abs().mean() < 0.08
