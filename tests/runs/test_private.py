"""A private run, searched file by file for planted secrets."""

import hashlib
import json
import re
import shutil
import sys

import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from tests.support.small_notebooks import write_notebook
from turnlab._base import files, run_files
from turnlab._base.redaction import Redaction
from turnlab.cli import main
from turnlab.report import privacy
from turnlab.runs import open_run

PHONES = ["+15550100231", "+15550100232", "+15550100233"]
CALLS = ["5550199_a", "Zoë O'Hara & son", "5550197"]
SECRETS = [
    "55501",
    "Hara",
    "rosebud",
    "overdraft",
    "87654321",
    "Brokenshire",
    "home of alice",
    "zimmerman",
    "data:audio",
]


@pytest.fixture(scope="module")
def calls(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private") / "home of alice" / "calls"
    folder.mkdir(parents=True)
    for name, call in zip(CALLS, demo.calls.to_dict("records"), strict=False):
        shutil.copy(call["caller_audio"], folder / f"{name}.opus")
        own = demo.segments[demo.segments.call_id == call["call_id"]]
        own[["speaker", "start", "end"]].assign(text="rosebud").to_csv(folder / f"{name}.csv", index=False)
    shutil.copy(folder / f"{CALLS[0]}.opus", folder / "zimmerman.opus")
    (folder / "Brokenshire.wav").write_text("no sound")
    facts = {"group": PHONES, "task": ["billing", "billing", "sales"], "account": 87654321}
    facts |= {
        "status": "overdraft",
        "end": "overdraft",
        "latency": "overdraft",
    }  # turnlab uses these names too.
    pd.DataFrame({"call_id": CALLS, **facts, "notes": "an overdraft"}).to_csv(
        folder / "calls.csv", index=False
    )
    return folder


def errors_run(calls, name, private, timeout):
    out = calls.parent / name
    given = {"corpus": calls, "detector": "silence", "timeout": timeout, "private": private, "cases": 1}
    given |= {"slice_by": "task, group", "load_options": "{on_error: exclude}"}
    flags = [str(word) for pair in given.items() for word in ("-p", *pair)]
    assert main(["run", "errors", *flags, "--out", str(out)]) == 0
    return open_run(out)


@pytest.fixture(scope="module")
def private(calls):
    return errors_run(calls, "private", True, 0.3)


@pytest.fixture(scope="module")
def plain(calls):
    return errors_run(calls, "plain", False, 0.3)


def leaks(folder, secrets):
    found = set()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        content = path.read_bytes().decode(errors="replace")
        if path.suffix == ".parquet":
            content += f"{(table := pd.read_parquet(path)).to_csv()}{table.attrs}"
        content = re.sub(
            r"[\w+/]{200,}|\b[0-9a-f]{64}\b|\d\.\d+", "", content
        )  # Where digits fall by chance.
        found |= {(path.name, secret) for secret in secrets if secret in content}
    return found


def test_no_file_holds_a_planted_secret_or_an_absolute_path(private, calls):
    paths = [str(calls.parents[1]), str(files.lab_folder()), sys.prefix]
    assert leaks(private.folder, SECRETS + paths) == set()
    stored = private.table("outcomes").to_csv()
    assert not any(hashlib.sha256(phone.encode()).hexdigest()[:8] in stored for phone in PHONES)


def test_it_keeps_the_shown_slices_and_says_what_it_withheld(private):
    outcomes = private.table("outcomes")
    assert set(outcomes["task"]) == {"billing", "sales"}
    assert set(outcomes["group"]) == {"caller-001", "caller-002", "caller-003"}
    assert {"account", "notes"} <= set(private.manifest["private"]["withheld_columns"])
    page = (private.folder / "report.html").read_text(encoding="utf-8")
    assert "private run" in page and re.search(r"pause-\d+: the caller", page)


def test_it_has_the_results_of_a_plain_run_and_pairs_with_one(private, plain, calls, capsys):
    assert {secret for _, secret in leaks(plain.folder, SECRETS)} == set(SECRETS)
    pd.testing.assert_frame_equal(private.table("summary"), plain.table("summary"))
    (rules := calls.parent / "rules.yaml").write_text(
        "baseline: plain\nno_regression: [{metric: latency_mean}]"
    )
    main(["gate", str(private.folder), "--rules", str(rules)])
    assert "pass  latency_mean against the baseline: +0.00 s" in capsys.readouterr().out
    rules.write_text("limits: [{metric: cutoff_rate, max: 1, by: notes}]")
    assert main(["gate", str(private.folder), "--rules", str(rules)]) == 2
    assert "this private run withheld that column" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("notebook", "given"),
    [
        (
            "fit",
            {"corpus": "demo", "limit": 24, "features": "[timing, words]", "folds": 3, "max_cutoff": 0.5},
        ),
        (
            "cancellation",
            {"vad": "null", "schedules": 5, "vary": "{min_delay: [0.3]}", "conversation_log": "log.csv"},
        ),
        ("compare", {"baseline": "plain", "candidate": "plain", "cohorts": "group, task"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_notebooks_hold_no_planted_secret(calls, plain, monkeypatch, notebook, given):
    monkeypatch.chdir(calls.parent)
    (calls.parent / "log.csv").write_text(
        "call_id,time,kind,generation,cause\nBrokenshire-2,1,commit,1,\nBrokenshire-2,1.5,note,,rosebud\n"
        "Brokenshire-2,2,audio_start,1,\nBrokenshire-2,3,listen,,\nBrokenshire-2,9,audio_stop,1,\n"
    )
    if notebook != "compare":
        given = {"corpus": calls, "load_options": "{on_error: exclude}"} | given
    flags = [str(word) for pair in given.items() for word in ("-p", *pair)]
    assert main(["run", notebook, *flags, "-p", "private", "true", "--out", notebook]) == 0
    assert leaks(calls.parent / notebook, [*SECRETS, "label_hash", "demo-0"]) == set()
    assert not list((calls.parent / notebook).rglob("*.safetensors"))
    assert "metric" not in open_run(notebook).manifest["private"]["withheld_columns"]


def test_exported_files_lose_paths_and_still_load(tmp_path):
    code = """import json, os, pathlib
folder = pathlib.Path(os.environ["TURNLAB_RUN_FOLDER"])
(folder / "export.py").write_text(f"MODEL, SIZE = {model!r}, 123456789")
(folder / "export.json").write_text(json.dumps({"model": model, "phone": phone}))
print(model)"""
    notebook = write_notebook(tmp_path / "own.ipynb", "private = True\nmodel = ''\nphone = 15550100231", code)
    (model := tmp_path / "home of alice" / "model").mkdir(parents=True)
    assert main(["run", str(notebook), "-p", "model", str(model), "--out", str(out := tmp_path / "out")]) == 0
    assert (out / "export.py").read_text() == "MODEL, SIZE = '.../model', 123456789"
    assert json.loads((out / "export.json").read_text()) == {"model": ".../model", "phone": "[withheld]"}
    assert leaks(open_run(out).folder, [*SECRETS, str(tmp_path)]) == set()


def test_a_failure_is_printed_and_not_stored(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    write_notebook(tmp_path / "own.ipynb", "private = True\nnote = ''", "raise ValueError(note)")
    (tmp_path / "batch.yaml").write_text("notebook: own.ipynb\nparameters: {note: rosebud}")
    assert main(["batch", "batch.yaml", "--out", "out"]) == 1
    assert "rosebud" in capsys.readouterr().err
    assert leaks(tmp_path / "out", ["rosebud", str(tmp_path)]) == set()


def test_a_figures_title_and_ticks_are_redacted(tmp_path, monkeypatch):
    Redaction(aliases={"call_id": {"alice": "call-001"}}).write(tmp_path / "redaction.json")
    monkeypatch.setenv(run_files.PRIVATE_VARIABLE, str(tmp_path / "redaction.json"))
    ax = Figure().subplots()
    ax.barh(["alice"], [1])
    ax.set_title("alice, from 2 s", loc="left")
    privacy.redact_figure(ax.figure)
    ax.figure.draw_without_rendering()
    texts = {text.get_text() for text in ax.figure.findobj(Text)}
    assert {"call-001", "call-001, from 2 s"} <= texts and "alice" not in " ".join(texts)


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("ann:p3 and ann_2, not annual", "call-001:p3 and call-001_2, not annual"),
        ("+1 (555) 010-0231, 555-010-0231 or 15550100231.", "[withheld], [withheld] or [withheld]."),
        ("at /usr/lib/x.py:3 or C:\\Users\\bo\\x.wav", "at .../x.py:3 or .../x.wav"),
        ("12 of 1,200 holds, 0.123456789012 s, 2026-03-01, +0.25", None),
        ("hold/end, </td>, http://localhost/usr/x and /v1/score", None),
    ],
)
def test_text_loses_ids_numbers_and_paths_and_nothing_else(text, redacted):
    redaction = Redaction(aliases={"call_id": {"ann": "call-001", "12": "call-002"}})
    assert redaction.text(text) == (redacted or text)
