import pandas as pd
import pytest

import turnlab as tl
from turnlab._base import files
from turnlab.analysis import contrast
from turnlab.cli import main
from turnlab.formats import run_folder


@pytest.fixture
def store(demo, tmp_path):
    def write(name, timeout=2.0, rows=slice(None), version="1", tables=None, **facts):
        outcomes = tl.evaluate(demo.pauses, None, tl.Policy(None, timeout, timeout))[rows]
        hashes = {}
        for title, table in {"outcomes": outcomes, **(tables or {})}.items():
            files.write_parquet(path := tmp_path / name / f"{title}.parquet", table)
            hashes[path.name] = files.hash_file(path)
        corpus = {"pauses": demo.pauses.label.value_counts().to_dict(), "annotation_version": version}
        manifest = {"format": run_folder.FORMAT, "format_version": 1, "status": "complete", "partial": False}
        manifest |= {"corpus": corpus, "files": hashes, **facts}
        files.write_json(tmp_path / name / "manifest.json", manifest | {"seal": run_folder.seal(manifest)})
        return tmp_path / name

    return write


@pytest.fixture
def gate(tmp_path, capsys):
    def check(run, rules):
        (tmp_path / "rules.yaml").write_text(rules)
        status = main(["gate", str(run), "--rules", str(tmp_path / "rules.yaml")])
        printed = capsys.readouterr()
        return status, printed.err + "".join(line for line in printed.out.splitlines() if "FAIL" in line)

    return check


BUDGET = "limits: [{metric: cutoff_rate, max: 0.06}]"


def test_the_shipped_rules_pass_a_safe_setting(store, gate):
    assert gate(store("run", 2.4), (files.lab_folder() / "params" / "rules.yaml").read_text()) == (0, "")


@pytest.mark.parametrize(
    ("run", "rules", "reason"),
    [
        ({"timeout": 1.0}, BUDGET, "47 of 415 holds"),
        ({}, "limits: [{metric: cutoff_rate, max: 0.03}]", "upper bound"),
        (
            {},
            "limits: [{metric: cutoff_rate, max: 0.04, by: task, use: estimate}]",
            "task = reference_number",
        ),
        ({}, "limits: [{metric: latency_p90, max: 1.5}]", "2.00 s"),
        ({}, "limits: [{metric: miss_rate, max: 0.1}]", "unavailable"),
        ({"rows": slice(0)}, BUDGET, "no outcomes"),
        ({"rows": slice(700)}, BUDGET, "of 415 holds have an outcome"),
        ({"partial": True}, BUDGET, "partial"),
        ({"status": "running"}, BUDGET, "not complete"),
        ({"tables": {"violations": pd.DataFrame({"time": [1.0]})}}, BUDGET, "1 invariant violation"),
        ({}, "max_violations: 0", "did not check invariants"),
    ],
)
def test_the_gate_fails_with_the_reason(store, gate, run, rules, reason):
    status, printed = gate(store("run", **run), rules)
    assert status == 1
    assert reason in printed


def test_no_regression_is_paired_with_the_baseline(store, gate):
    store("old")
    rules = "baseline: old\nno_regression: [{metric: cutoff_rate}]"
    assert gate(store("same"), rules)[0] == 0
    assert "worse" in gate(store("hasty", 1.0), rules)[1]
    assert "annotation version" in gate(store("relabelled", version="2"), rules)[1]


@pytest.mark.parametrize(
    ("rules", "message"),
    [("", "no rules"), ("limit: []", "Did you mean 'limits'"), (BUDGET.replace("0.06", "5"), "write 0.05")],
)
def test_bad_rules_are_refused(store, gate, rules, message):
    status, printed = gate(store("run"), rules)
    assert status == 2
    assert message in printed


def test_two_runs_are_compared_only_on_the_same_labels(store):
    assert contrast(store("a"), store("b", 1.0)).candidate.fire.eq(1.0).all()
    with pytest.raises(tl.TurnlabError, match="annotation version"):
        contrast(store("c"), store("d", version="2"))
