import json

from tests.support.small_notebooks import write_notebook
from turnlab.cli import main

CELL = """
import numpy as np
from turnlab import report
from turnlab._base.findings import Finding

found = [
    Finding("few_calls", "note", "NOTE-TEXT"),
    Finding("few_voices", "caution", "CAUTION-TEXT", {"voices": np.int64(2)}),
    Finding("replay_disagrees", "blocker", "BLOCKER-TEXT", {"by": np.float64(0.5), "other": object}),
]
report.say("BODY-TEXT")
report.findings(found)
report.findings(found)
report.answer("ANSWER-TEXT")
"""


def test_findings_reach_the_manifest_the_terminal_the_report_and_the_gate(tmp_path, capsys):
    notebook, out = write_notebook(tmp_path / "n.ipynb", "size = 1", CELL), tmp_path / "run"
    assert main(["run", str(notebook), "--out", str(out)]) == 0
    printed = capsys.readouterr().out
    assert printed.index("ANSWER-TEXT") < printed.index("BLOCKER-TEXT") < printed.index("CAUTION-TEXT")
    assert "NOTE-TEXT" not in printed

    stored = json.loads((out / "manifest.json").read_text())["findings"]
    assert [each["code"] for each in stored] == ["few_calls", "few_voices", "replay_disagrees"]
    assert stored[1]["values"] == {"voices": 2}

    page = (out / "report.html").read_text()
    order = [f"{part}-TEXT" for part in ("ANSWER", "BLOCKER", "CAUTION", "BODY", "NOTE")]
    assert sorted(order, key=page.index) == order
    assert page.count("BLOCKER-TEXT") == 1

    (tmp_path / "rules.yaml").write_text("max_unhealthy: 5")
    assert main(["gate", str(out), "--rules", str(tmp_path / "rules.yaml")]) == 1
    failed = [line for line in capsys.readouterr().out.splitlines() if line.startswith("FAIL")]
    assert any("BLOCKER-TEXT" in line for line in failed)
    assert not any("CAUTION-TEXT" in line for line in failed)


def test_a_stored_run_keeps_no_progress_bar(tmp_path):
    cell = (
        "import tqdm, tqdm.notebook\n"
        "for bar in (tqdm.tqdm, tqdm.notebook.tqdm):\n"
        "    list(bar(range(3), desc='busy'.upper()))"
    )
    notebook, out = write_notebook(tmp_path / "n.ipynb", "size = 1", cell), tmp_path / "run"
    assert main(["run", str(notebook), "--out", str(out)]) == 0
    assert "BUSY" not in (out / "report.html").read_text() + (out / "notebook.ipynb").read_text()
