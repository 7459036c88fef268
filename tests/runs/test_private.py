"""A private run, searched file by file for planted secrets."""

import hashlib
import json
import re
import shutil
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.production import calls as drawn
from tests.support.small_notebooks import write_notebook
from turnlab import report
from turnlab._base import files, privacy, run_files
from turnlab._base.findings import Finding
from turnlab.cli import main
from turnlab.runs import open_run
from turnlab.runs.gate import gate
from turnlab.runs.private import without_paths
from turnlab.runtimes import label_overlaps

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
    assert "private run" in page and re.search(r"\b(pause|call)-\d{3}", page)


def test_it_has_the_results_of_a_plain_run_and_pairs_with_one(private, plain, calls, capsys):
    assert {secret for _, secret in leaks(plain.folder, SECRETS)} == set(SECRETS)
    pd.testing.assert_frame_equal(private.table("summary"), plain.table("summary"))
    (rules := calls.parent / "rules.yaml").write_text(
        "baseline: plain\nno_regression: [{metric: latency_mean}]"
    )
    (compared,) = [check for check in gate(private.folder, rules).checks if check.code == "no_regression"]
    assert compared.passed and compared.values["metric"] == "latency_mean"
    assert compared.values["difference"] == 0
    rules.write_text("limits: [{metric: cutoff_rate, max: 1, by: notes}]")
    assert main(["gate", str(private.folder), "--rules", str(rules)]) == 2
    assert re.search("'notes'.*withheld", capsys.readouterr().err)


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
    code = """import json, os, pathlib, zipfile
folder = pathlib.Path(os.environ["TURNLAB_RUN_FOLDER"])
(folder / "export.py").write_text(f"MODEL, SIZE = {model!r}, 123456789")
(folder / "export.json").write_text(json.dumps({"model": model, "phone": phone}))
with zipfile.ZipFile(folder / "export.zip", "w") as archive:
    archive.write(folder / "export.py", "export.py")
print(model)"""
    notebook = write_notebook(tmp_path / "own.ipynb", "private = True\nmodel = ''\nphone = 15550100231", code)
    (model := tmp_path / "home of alice" / "model").mkdir(parents=True)
    assert main(["run", str(notebook), "-p", "model", str(model), "--out", str(out := tmp_path / "out")]) == 0
    assert (out / "export.py").read_text() == "MODEL, SIZE = '.../model', 123456789"
    assert zipfile.ZipFile(out / "export.zip").read("export.py") == (out / "export.py").read_bytes()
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


@pytest.fixture
def private_kernel(tmp_path, monkeypatch):
    """This process behaves as the kernel of a private run."""
    (told := tmp_path / "private.json").write_text(json.dumps({"slices": ["task", "phone"], "names": []}))
    monkeypatch.setenv(run_files.PRIVATE_VARIABLE, str(told))
    return privacy.current()


def test_ids_that_are_words_or_short_change_no_result_and_are_hidden(tmp_path):
    """The ids are a verdict, a label and a number, and the score file is matched by them."""
    random, ids = np.random.default_rng(0), ["cutoff", "hold", "7", "qz", *(f"x{n}" for n in range(26))]
    pauses = pd.DataFrame(
        [
            (
                f"qz{call}{n}",
                call,
                f"who {call}",
                *((3.0, "end") if n % 2 else (random.uniform(0.3, 2), "hold")),
            )
            for call in ids
            for n in range(8)
        ],
        columns=["pause_id", "call_id", "group", "duration", "label"],
    )
    (tmp_path / "calls").mkdir()
    pauses.to_csv(tmp_path / "calls" / "pauses.csv", index=False)
    score = (pauses["label"] == "end") * 0.4 + random.uniform(0, 0.6, len(pauses))
    pauses[["pause_id"]].assign(time=0.2, score=score).to_csv(tmp_path / "mine.csv", index=False)
    given = ["-p", "corpus", tmp_path / "calls", "-p", "detectors", tmp_path / "mine.csv", "-p", "today", 0.5]
    for private in ("true", "false"):
        command = ["run", "frontier", *given, "-p", "private", private, "--out", tmp_path / private]
        assert main(list(map(str, command))) == 0
    private, plain = open_run(tmp_path / "true"), open_run(tmp_path / "false")
    assert private.tables == plain.tables and private.manifest["answer"] == plain.manifest["answer"]
    for name in plain.tables:
        without_ids = (
            run.table(name).drop(columns=list(privacy.ID_COLUMNS), errors="ignore")
            for run in (private, plain)
        )
        pd.testing.assert_frame_equal(*without_ids, obj=name)
    assert leaks(plain.folder, ["qz"]) and leaks(private.folder, ["qzcut", "qz7", "qzx", "who 7"]) == set()
    assert private.table("outcomes")["call_id"].str.fullmatch(r"call-\d+").all()


def test_logs_are_matched_by_the_real_ids_and_one_without_a_call_is_not_named(tmp_path):
    drawn.make("qz1", "hold", "qz3").save(tmp_path / "calls")
    for name in ("qz1", "hold", "qz3", "qz"):
        session = drawn.report(drawn.user(0, 5, 0.6), drawn.user(10, 12.5, 0.7), job_id=name)
        drawn.write(tmp_path / "logs" / f"{name}.json", session)
    for private in ("true", "false"):
        given = [
            "-p",
            "corpus",
            tmp_path / "calls",
            "-p",
            "logs",
            tmp_path / "logs",
            "-p",
            "private",
            private,
        ]
        assert main(list(map(str, ["run", "production", *given, "--out", tmp_path / private]))) == 0
    private, plain = open_run(tmp_path / "true"), open_run(tmp_path / "false")
    pd.testing.assert_frame_equal(private.table("summary"), plain.table("summary"))
    assert private.table("outcomes")["call_id"].nunique() == 3
    assert "logs_without_call" in [each.code for each in private.findings]
    assert leaks(plain.folder, ["qz"]) and leaks(private.folder, ["qz1", "qz3", " qz", '"qz']) == set()


def test_aliases_sort_as_their_ids_do_in_whatever_batches_they_come():
    random = np.random.default_rng(0)
    for sizes in ([5, 5, 5, 5], [1200, 30, 1500, 2], [1] * 12):
        aliases = privacy.Aliases("call")
        for size in sizes:
            aliases.of(random.integers(0, 10_000, size))
        assert sorted(aliases.by_id, key=aliases.by_id.get) == sorted(aliases.by_id)
        assert len(aliases.ids) == len(aliases.by_id)


def test_a_private_corpus_lacks_no_column_that_turnlab_made(calls, private_kernel):
    tl.load(calls, on_error="exclude")
    assert private_kernel.withheld_columns == {"account", "notes", "status", "call_end", "call_latency"}


def test_a_file_of_overlap_labels_is_matched_by_the_real_ids(demo, private_kernel, tmp_path):
    first = demo.overlaps.head(3)[["call_id", "start"]].assign(label="noise")
    first.to_csv(tmp_path / "labels.csv", index=False)
    labelled = label_overlaps(tl.load("demo"), tmp_path / "labels.csv").overlaps
    assert labelled.query("label == 'noise'")["start"].tolist() == first["start"].tolist()
    assert not labelled[["overlap_id", "call_id", "group"]].stack().str.contains("demo").any()


def test_a_slice_of_phone_numbers_is_numbered(private_kernel):
    table = pd.DataFrame({"call_id": ["a", "b"], "task": ["a", "sales"], "phone": PHONES[:2]})
    assert privacy.anonymised_table(table).to_dict("list") == {
        "call_id": ["call-001", "call-002"],
        "task": ["a", "sales"],
        "phone": ["value-001", "value-002"],
    }


def test_a_corpus_that_still_has_its_ids_is_refused(demo, private_kernel):
    with pytest.raises(tl.TurnlabError, match=r"turnlab\.load"):
        report.corpus(demo)


def test_a_finding_loses_the_names_that_it_quotes_and_no_word_or_count():
    run = privacy.PrivateRun(names={"12", "cutoff", "Ann_2.json"})
    counting = Finding("few", "caution", "12 calls have a cutoff.", {"calls": 12})
    assert run.remark(counting).text == counting.text
    naming = run.remark(Finding("lost", "blocker", "12 or Ann_2.json, 0.12 s", {"logs": ["12"]}))
    assert (naming.level, naming.text) == ("blocker", "[withheld] or [withheld], 0.12 s")
    assert naming.values == {"logs": ["[withheld]"]}


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("+1 (555) 010-0231, 555-010-0231 or 15550100231.", "[withheld], [withheld] or [withheld]."),
        ("at /usr/lib/x.py:3 or C:\\Users\\bo\\x.wav", "at .../x.py:3 or .../x.wav"),
        ("12 of 1,200 holds, 0.123456789012 s, 2026-03-01, +0.25", None),
        ("hold/end, </td>, http://localhost/usr/x and /v1/score", None),
    ],
)
def test_text_loses_phone_numbers_and_paths_and_nothing_else(text, hidden):
    assert privacy.PrivateRun().without_names(without_paths(text)) == (hidden or text)
