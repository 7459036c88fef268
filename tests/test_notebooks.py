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
    """Only then can the answer say which calls were left out, and a private run withhold their ids."""
    code = "\n".join(cell.source for cell in code_cells(find_notebook(name)))
    before_the_answer = re.split(r"\.answer\(|report\.menu\(", code)[0]
    assert "tl.load(" not in code or "report.corpus(" in before_the_answer


def test_a_changed_number_fails_nbval(tmp_path):
    notebook = nbformat.read(snapshots.FOLDER / "corpus.ipynb", 4)
    notebook.cells = notebook.cells[:3]
    shown = notebook.cells[-1].outputs[0].data
    assert "415 holds" in shown["text/plain"]
    shown["text/plain"] = shown["text/plain"].replace("415 holds", "416 holds")
    nbformat.write(notebook, tmp_path / "changed.ipynb")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        "-q",
        "-p",
        "tests.conftest",
        tmp_path,
    ]
    assert "1 failed, 2 passed" in subprocess.run(command, cwd=LAB, capture_output=True, text=True).stdout


def test_the_snapshots_scores_are_smart_turns(demo):
    live = tl.score(demo.select(demo.calls.call_id[:5]), "smart-turn").set_index("pause_id").score
    stored = read_scores(snapshots.FOLDER / "smart-turn.csv").set_index("pause_id").score
    assert set(stored.index) == set(demo.pauses.pause_id)
    assert (live - stored[live.index]).abs().mean() < 0.08
