import dataclasses
import re
import shutil

import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorded_bot import impatient_bot
from turnlab._base import files
from turnlab._base.findings.core import counts_in_words
from turnlab.analysis import contrast
from turnlab.cli import main
from turnlab.core.guarantee import NOT_NAMED
from turnlab.core.paired import TOO_FEW, WORSE
from turnlab.formats import run_folder
from turnlab.runs.gate import gate as verdict_of


@pytest.fixture
def store(demo, tmp_path):
    def write(
        name,
        timeout=2.0,
        rows=slice(None),
        version="1",
        tables=None,
        health=None,
        columns=None,
        calls=demo,
        about=None,
        **facts,
    ):
        outcomes = tl.evaluate(calls.pauses, None, tl.Policy(None, timeout, timeout))[rows]
        outcomes = outcomes.assign(**(columns or {}))
        hashes = {}
        for title, table in {"outcomes": outcomes, **(tables or {})}.items():
            files.write_parquet(path := tmp_path / name / f"{title}.parquet", table)
            hashes[path.name] = files.hash_file(path)
        corpus = {"pauses": calls.pauses.label.value_counts().to_dict(), "annotation_version": version}
        if health is not None:
            corpus |= {"calls": 100, "health": {"calls": sum(health.values()), "problems": health}}
        corpus |= about or {}
        manifest = {"format": run_folder.FORMAT, "format_version": 1, "status": "complete", "partial": False}
        manifest |= {"corpus": corpus, "files": hashes, **facts}
        files.write_json(tmp_path / name / "manifest.json", manifest | {"seal": run_folder.seal(manifest)})
        return tmp_path / name

    return write


@pytest.fixture
def gate(tmp_path, capsys):
    """Run the command. It gives the exit status and the codes that failed, and keeps the ``verdict``."""

    def check(run, rules):
        (tmp_path / "rules.yaml").write_text(rules)
        status = main(["gate", str(run), "--rules", str(tmp_path / "rules.yaml")])
        check.out, check.err = capsys.readouterr()
        if status == 2:
            return status, []
        check.verdict = verdict = verdict_of(run, tmp_path / "rules.yaml")
        lines = [f"{'pass' if each.passed else 'FAIL'}  {each.reason}" for each in verdict.checks]
        assert set(lines) <= set(check.out.splitlines()) and not check.err
        assert all(note.text in check.out for note in verdict.notes)
        check.failed = [each for each in verdict.checks if not each.passed]
        check.passed = [each for each in verdict.checks if each.passed]
        return status, [each.code for each in check.failed]

    return check


def having(found, code, **values):
    """The checks or notes that have this code and these values."""
    return [each for each in found if each.code == code and values.items() <= each.values.items()]


BUDGET = "limits: [{metric: cutoff_rate, max: 0.06}]"
SAMPLE = {"partial": True, "about": {"sample": {"callers": 2, "of_callers": 128}}}


def test_the_shipped_rules_pass_a_safe_setting_on_calls_without_tasks(store, gate, demo):
    no_tasks = dataclasses.replace(
        demo, calls=demo.calls.drop(columns="task", errors="ignore"), pauses=demo.pauses.drop(columns="task")
    )
    rules = (files.lab_folder() / "params" / "rules.yaml").read_text()
    assert gate(store("run", 2.4, calls=no_tasks), rules) == (0, [])


@pytest.mark.parametrize(
    ("run", "rules", "code", "values", "cited"),
    [
        ({"timeout": 1.0}, BUDGET, "limit", {"count": 47, "n": 415}, ["47", "415"]),
        ({}, "limits: [{metric: cutoff_rate, max: 0.03}]", "limit", {"use": "high", "max": 0.03}, ["3.0%"]),
        (
            {},
            "limits: [{metric: cutoff_rate, max: 0.04, by: task, use: estimate}]",
            "limit",
            {"task": "reference_number"},
            ["task = reference_number"],
        ),
        ({}, "limits: [{metric: latency_p90, max: 1.5}]", "limit", {"estimate": 2.0}, ["2.00 s"]),
        ({}, "limits: [{metric: miss_rate, max: 0.1}]", "metric_unavailable", {}, ["miss_rate"]),
        ({"rows": slice(0)}, BUDGET, "no_outcomes", {}, []),
        ({"rows": slice(700)}, BUDGET, "coverage", {"label": "hold", "due": 415, "least": 1}, ["415"]),
        ({"partial": True}, BUDGET, "partial_run", {}, []),
        (SAMPLE, BUDGET, "sample_coverage", {"callers": 2, "of_callers": 128, "least": 1}, ["128", "100%"]),
        (SAMPLE, f"{BUDGET}\nmin_coverage: 0.5", "sample_coverage", {"callers": 2, "least": 0.5}, ["50%"]),
        ({"columns": {"unclear_caller": "'ref'"}}, BUDGET, "callers_unclear", {}, ["'ref'"]),
        ({"status": "running"}, BUDGET, "invalid_run", {}, ["status", "'failed'"]),
        ({"tables": {"violations": pd.DataFrame({"time": [1.0]})}}, BUDGET, "violations", {"count": 1}, []),
        ({}, "max_violations: 0", "violations_unknown", {}, []),
        ({"notebook": "production", "rows": slice(700)}, BUDGET, "coverage", {"least": 0.98}, ["98%"]),
        (
            {"notebook": "production", "rows": slice(810)},
            f"{BUDGET}\nmin_coverage: 1",
            "coverage",
            {"least": 1},
            [],
        ),
        ({"rows": slice(810)}, BUDGET, "coverage", {"least": 1}, []),
        ({}, "max_unhealthy: 0", "health_unknown", {}, []),
        (
            {"health": {"copy": 5, "cut short": 1}},
            BUDGET,
            "health",
            {"unhealthy": 6, "allowed": 5},
            ["copy: 5", "cut short: 1"],
        ),
        ({"health": {"copy": 1}}, "max_unhealthy: 0", "health", {"unhealthy": 1, "allowed": 0}, []),
        ({"notebook": "production", "columns": {"long_wait": True}}, BUDGET, "only_long_wait", {}, []),
        (
            {"columns": {"cause": "logged"}},
            "limits: [{metric: timeout_rate, max: 0.5}]",
            "cause_not_logged",
            {},
            ["timeout_rate"],
        ),
    ],
)
def test_the_gate_fails_with_the_reason(store, gate, run, rules, code, values, cited):
    assert gate(store("run", **run), rules)[0] == 1
    failure, *_ = having(gate.failed, code, **values)
    assert all(value in failure.reason for value in cited)


@pytest.mark.parametrize(
    ("run", "rules", "code", "values"),
    [
        ({"health": {"copy": 5}}, BUDGET, "health", {"unhealthy": 5, "allowed": 5, "problems": {"copy": 5}}),
        ({"health": {"copy": 9}}, "max_unhealthy: 9", "health", {"unhealthy": 9, "allowed": 9}),
        ({"notebook": "production", "rows": slice(810)}, BUDGET, "coverage", {"least": 0.98}),
        (SAMPLE, f"{BUDGET}\nmin_coverage: 0.01", "sample_coverage", {"callers": 2, "of_callers": 128}),
        ({}, BUDGET, "health_not_checked", {}),
        ({}, BUDGET.replace("0.06", "6e-2"), "limit", {"max": 0.06}),
        ({}, "limits:\n- metric: cutoff_rate\n  max: 0,06", "limit", {"max": 0.06}),
    ],
)
def test_the_gate_passes_and_says_why(store, gate, run, rules, code, values):
    assert gate(store("run", **run), rules) == (0, [])
    assert having([*gate.passed, *gate.verdict.notes], code, **values)


def test_live_calls_with_the_long_wait_count_for_coverage_alone(store, gate, demo):
    long_wait = demo.pauses["call_id"].isin(demo.calls["call_id"][:3])
    holds = (demo.pauses["label"][~long_wait] == "hold").sum()
    gate(store("live", notebook="production", columns={"long_wait": long_wait}), BUDGET)
    assert having(gate.passed, "coverage", label="hold", seen=415, due=415)
    assert having(gate.verdict.checks, "limit", n=holds)
    assert having(gate.verdict.notes, "long_wait_left_out", calls=3)
    gate(store("replayed", notebook="frontier", columns={"long_wait": long_wait}), BUDGET)
    assert having(gate.verdict.checks, "limit", n=415)


def test_the_gate_counts_the_holds_that_a_bot_hid(store, gate, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    impatient_bot()[0].to_csv(folder / "segments.csv", index=False)
    calls = tl.load(folder)
    run = store("hasty", 0.95, calls=calls, parameters={"seed": 3})
    row = tl.summarize(tl.evaluate(calls.pauses, None, tl.Policy(None, 0.95, 0.95)), seed=3).iloc[0]
    assert gate(run, BUDGET)[0] == 1
    (limit,) = having(gate.failed, "limit", estimate=row.estimate, high=row.high)
    assert limit.values["estimate"] > limit.values["count"] / limit.values["n"]
    assert all(
        text in limit.reason for text in (counts_in_words(row), f"{row.estimate:.1%}", f"{row.high:.1%}")
    )
    store("patient", 3.0, calls=calls)
    assert gate(run, "baseline: patient\nno_regression: [{metric: cutoff_rate}]")[0] == 1


OLD_RUNTIME = {
    "notebook": "runtime",
    "parameters": {"options": {"min_delay": 0.3}, "detector": "auto"},
    "setting": {"options": {"min_delay": 2.0}, "text": "min_delay 2"},
}
RECORDED = {"setting": "min_delay 2", "detector": "smart-turn", "origin": "recommended"}


@pytest.mark.parametrize(
    ("run", "origin", "cited", "passed_over"),
    [
        (OLD_RUNTIME, "recommended", ["Setting:  min_delay 2", "'auto'", "0.3"], True),
        (OLD_RUNTIME | {"parameters": {"options": {}}}, "recommended", [], False),
        (
            OLD_RUNTIME | {"results": RECORDED | {"given_setting": "min_delay 0.3"}},
            "recommended",
            ["Detector: smart-turn"],
            True,
        ),
        (OLD_RUNTIME | {"results": RECORDED | {"given_setting": "min_delay 2"}}, "recommended", [], False),
        (OLD_RUNTIME | {"results": RECORDED | {"origin": "given"}}, "given", [], False),
        (
            {"notebook": "errors", "setting": {"detector": "silence", "text": "silence: 2 s"}},
            "given",
            ["Setting:  silence: 2 s", "Detector: none"],
            False,
        ),
        ({"notebook": "production"}, "deployed", ["Setting:  not stated"], False),
        ({}, None, ["Setting:  not recorded", "Detector: not recorded"], False),
    ],
)
def test_the_gate_says_what_it_checked(store, gate, run, origin, cited, passed_over):
    assert gate(store("run", **run), BUDGET) == (0, [])
    subject = gate.verdict.subject
    assert subject.origin == origin and subject.description in gate.out
    assert [value for value in cited if value not in gate.out] == []
    assert ("-p fixed true" in gate.out) == passed_over
    assert ("recommendation" in gate.out.splitlines()[-1]) == passed_over


def test_a_setting_that_is_worse_on_too_few_calls_to_test_does_not_pass(store, gate, demo):
    few = demo.select(demo.calls["call_id"][:4])
    store("old", 1.0, calls=few)
    rules = "baseline: old\nno_regression: [{metric: cutoff_rate}]"
    assert gate(store("hasty", 0.3, calls=few), rules) == (1, ["no_regression"])
    assert gate.failed[0].values["difference"] > 0 and TOO_FEW in gate.failed[0].reason
    assert gate(store("patient", 2.0, calls=few), rules) == (0, [])


def test_a_rule_on_violations_is_about_the_users_own_agent(store, gate):
    none = {"violations": pd.DataFrame({"time": []})}
    simulated = store("simulated", tables=none, parameters={"logs": None})
    assert gate(simulated, "max_violations: 0") == (1, ["only_simulated"])
    assert gate(store("own", tables=none, parameters={"logs": "logs/"}), "max_violations: 0") == (0, [])


def test_a_run_that_left_out_an_unreadable_call_fails(gate, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    for call, segments in impatient_bot(calls=4)[0].groupby("call_id"):
        segments.drop(columns="call_id").to_csv(folder / f"{call}.csv", index=False)
    (folder / "broken.csv").write_text("speaker,start,end\ncaller,5,2\n")
    options = ["-p", "corpus", str(folder), "-p", "detector", "silence", "-p", "cases", "0"]
    options += ["-p", "load_options", "{on_error: exclude, caller_column: call_id}"]
    assert main(["run", "errors", *options, "--out", str(tmp_path / "run")]) == 0
    assert gate(tmp_path / "run", "limits: [{metric: cutoff_rate, max: 1}]") == (1, ["unreadable_calls"])
    assert gate.failed[0].values == {"calls": 1}


def test_an_upper_bound_needs_named_callers_and_a_comparison_does_not(store, gate):
    run = store("run", columns={"unclear_caller": NOT_NAMED})
    assert gate(run, "limits: [{metric: cutoff_rate, max: 1}]")[0] == 1
    assert gate(run, "limits: [{metric: cutoff_rate, max: 1, use: estimate}]")[0] == 0
    assert gate(run, "baseline: run\nno_regression: [{metric: cutoff_rate}]")[0] == 0


def test_a_duplicate_that_was_left_out_does_not_fail_the_gate(gate, demo, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    for name, recording in zip(["a", "b", "b again"], demo.calls["caller_audio"][[0, 1, 1]], strict=True):
        shutil.copy(recording, folder / f"{name}.opus")
    options = ["-p", "corpus", str(folder), "-p", "detector", "silence", "-p", "cases", "0"]
    assert main(["run", "errors", *options, "--out", str(tmp_path / "run")]) == 0
    assert len(run_folder.open_run(tmp_path / "run").table("health")) == 1
    assert gate(tmp_path / "run", "max_unhealthy: 0") == (0, [])


def test_a_blocker_fails_the_run_and_any_that_has_it_as_its_baseline(store, gate):
    blocker = {"code": "replay_disagrees", "level": "blocker", "text": "Far apart.", "values": {}}
    assert gate(store("blocked", findings=[blocker]), BUDGET) == (1, ["blocker"])
    assert gate(store("cautious", findings=[blocker | {"level": "caution"}]), BUDGET)[0] == 0
    earlier = store("earlier release", answer="These figures cannot be trusted.")
    assert gate(earlier, BUDGET) == (1, ["blocker"])
    for baseline, status in {"blocked": 1, "cautious": 0}.items():
        rules = f"baseline: {baseline}\nno_regression: [{{metric: cutoff_rate}}]"
        assert gate(store(f"after {baseline}"), rules)[0] == status


def test_no_regression_is_paired_with_the_baseline(store, gate):
    store("old")
    rules = "baseline: old\nno_regression: [{metric: cutoff_rate}]"
    assert gate(store("same"), rules)[0] == 0
    assert gate(store("hasty", 1.0), rules) == (1, ["no_regression"])
    assert having(gate.failed, "no_regression", verdict=WORSE, n=415)
    assert gate(store("relabelled", version="2"), rules) == (1, ["baseline_unusable"])
    assert "annotation version" in gate.failed[0].reason


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("", "no rules"),
        ("limit: []", "'limit'.*'limits'"),
        (BUDGET.replace("0.06", "5"), r"limits, entry 1: max 5 .*0\.05"),
        (BUDGET.replace("0.06", "5%"), r"'5%'.*0\.05"),
        (BUDGET.replace("0.06", "0,06"), "0.06 or 0, 06"),
        (BUDGET.replace("0.06", "-1"), "max .* 0 .*-1"),
        (BUDGET.replace("max", "mx"), "'mx'.*'max'"),
        (BUDGET.replace("}", ", use: low}"), "use .*'high'.*'estimate'.*'low'"),
        ("limits: [{metric: cutoff_rate}]", "entry 1.*'max'"),
        ("limits: {metric: cutoff_rate}", "limits .*list"),
        ("no_regression: [{metric: cutoff_rate}]", "no_regression.*baseline|baseline.*no_regression"),
        (f"{BUDGET}\nconfidence: 95", "confidence: .*share.* 95"),
        (f"{BUDGET}\nmin_coverage: 98", "min_coverage .*share.*98"),
        ("max_unhealthy: 0.5", r"max_unhealthy .*whole number.*0\.5"),
    ],
)
def test_bad_rules_are_refused(store, gate, rules, message):
    assert gate(store("run"), rules)[0] == 2
    assert re.search(message, gate.err)


def test_two_runs_are_compared_only_on_the_same_labels(store):
    assert contrast(store("a"), store("b", 1.0)).candidate.fire.eq(1.0).all()
    with pytest.raises(tl.TurnlabError, match="annotation version"):
        contrast(store("c"), store("d", version="2"))


def test_a_baseline_on_other_calls_is_unpaired(store, gate, demo):
    first, second = (demo.select(demo.calls["call_id"][start::2]) for start in (0, 1))
    store("old", calls=first)
    rules = "baseline: old\nno_regression: [{metric: cutoff_rate}]"
    assert gate(store("same", calls=second, columns={"language": "de"}), rules) == (0, [])
    assert having(gate.passed, "no_regression", candidate_n=(second.pauses["label"] == "hold").sum())
    assert having(gate.verdict.notes, "mix_changed", column="language", value="de", share=1)
    gate(store("hasty", 0.5, calls=second), rules)
    assert having(gate.failed, "no_regression", verdict=WORSE)


def test_other_calls_that_are_too_few_for_an_interval_fail_and_say_so(store, gate, demo):
    first, second = (demo.select(demo.calls["call_id"][start : start + 2]) for start in (0, 2))
    store("old", calls=first)
    status, failures = gate(
        store("new", calls=second), "baseline: old\nno_regression: [{metric: latency_mean}]"
    )
    assert (status, failures) == (1, ["no_regression"])
    assert pd.isna(gate.failed[0].values["high"]) and gate.failed[0].values["verdict"] == TOO_FEW
    assert "nan" not in gate.failed[0].reason


def test_a_quicker_bot_does_not_hide_a_regression_in_long_holds(store, gate, demo):
    first, second = (demo.select(demo.calls["call_id"][start::2]) for start in (0, 1))
    store("old", 3.0, calls=first, columns={"bot_start": 3.5})
    hasty = store("hasty", 0.7, calls=second, columns={"bot_start": 0.7})
    assert gate(hasty, "baseline: old\nno_regression: [{metric: cutoff_rate}]")[0] == 1
    common, everything = having(gate.verdict.checks, "no_regression")
    assert "0.7 s" in common.reason and "0.7 s" not in everything.reason
    assert not everything.passed and everything.values["verdict"] == WORSE


def test_the_example_rules_are_found_from_any_folder(store, tmp_path, monkeypatch, capsys):
    run = store("run", 2.4)
    monkeypatch.chdir(tmp_path)
    assert main(["gate", str(run), "--rules", "example"]) == 0
    first_line = capsys.readouterr().out.splitlines()[0]
    assert "example" in first_line and str(files.lab_folder() / "params" / "rules.yaml") in first_line
