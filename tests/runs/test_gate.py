import dataclasses
import shutil

import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorded_bot import impatient_bot
from turnlab._base import files
from turnlab.analysis import contrast
from turnlab.cli import main
from turnlab.core.guarantee import NOT_NAMED
from turnlab.formats import run_folder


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
    def check(run, rules):
        (tmp_path / "rules.yaml").write_text(rules)
        status = main(["gate", str(run), "--rules", str(tmp_path / "rules.yaml")])
        printed = capsys.readouterr()
        check.out = printed.out
        return status, printed.err + "".join(line for line in printed.out.splitlines() if "FAIL" in line)

    return check


BUDGET = "limits: [{metric: cutoff_rate, max: 0.06}]"
SAMPLE = {"partial": True, "about": {"sample": {"callers": 2, "of_callers": 128}}}


def test_the_shipped_rules_pass_a_safe_setting_on_calls_without_tasks(store, gate, demo):
    no_tasks = dataclasses.replace(
        demo, calls=demo.calls.drop(columns="task", errors="ignore"), pauses=demo.pauses.drop(columns="task")
    )
    rules = (files.lab_folder() / "params" / "rules.yaml").read_text()
    assert gate(store("run", 2.4, calls=no_tasks), rules) == (0, "")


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
        (SAMPLE, BUDGET, "a random sample of 2 of 128 callers; 100% must be measured"),
        (SAMPLE, f"{BUDGET}\nmin_coverage: 0.5", "2 of 128 callers; 50% must be measured"),
        ({"columns": {"unclear_caller": "'ref'"}}, BUDGET, "the column 'ref' may tell them apart"),
        ({"status": "running"}, BUDGET, "not complete"),
        ({"tables": {"violations": pd.DataFrame({"time": [1.0]})}}, BUDGET, "1 invariant violation"),
        ({}, "max_violations: 0", "did not check invariants"),
        ({"notebook": "production", "rows": slice(700)}, BUDGET, "have an outcome; 98% must"),
        ({"notebook": "production", "rows": slice(810)}, f"{BUDGET}\nmin_coverage: 1", "have an outcome"),
        ({"rows": slice(810)}, BUDGET, "have an outcome"),
        ({}, "max_unhealthy: 0", "did not check its recordings"),
        (
            {"health": {"copy": 5, "cut short": 1}},
            BUDGET,
            "6 recordings with a problem (copy: 5, cut short: 1)",
        ),
        ({"health": {"copy": 1}}, "max_unhealthy: 0", "1 recording with a problem"),
        ({"notebook": "production", "columns": {"long_wait": True}}, BUDGET, "every call was served"),
        ({"columns": {"cause": "logged"}}, "limits: [{metric: timeout_rate, max: 0.5}]", "unavailable"),
    ],
)
def test_the_gate_fails_with_the_reason(store, gate, run, rules, reason):
    status, printed = gate(store("run", **run), rules)
    assert status == 1
    assert reason in printed


@pytest.mark.parametrize(
    ("run", "rules", "line"),
    [
        (
            {"health": {"copy": 5}},
            BUDGET,
            "pass  health: 5 recordings with a problem (copy: 5); the limit is 5",
        ),
        ({"health": {"copy": 9}}, "max_unhealthy: 9", "pass  health: 9 recordings"),
        ({"notebook": "production", "rows": slice(810)}, BUDGET, "have an outcome; 98% must"),
        (SAMPLE, f"{BUDGET}\nmin_coverage: 0.01", "pass  coverage: a random sample of 2 of 128 callers"),
        ({}, BUDGET, "note  the run did not check its recordings' health"),
        ({}, BUDGET.replace("0.06", "6e-2"), "the limit is 6.0%"),
        ({}, "limits:\n- metric: cutoff_rate\n  max: 0,06", "the limit is 6.0%"),
    ],
)
def test_the_gate_passes_and_says_why(store, gate, run, rules, line):
    assert gate(store("run", **run), rules) == (0, "")
    assert line in gate.out


def test_live_calls_with_the_long_wait_count_for_coverage_alone(store, gate, demo):
    long_wait = demo.pauses["call_id"].isin(demo.calls["call_id"][:3])
    holds = (demo.pauses["label"][~long_wait] == "hold").sum()
    gate(store("live", notebook="production", columns={"long_wait": long_wait}), BUDGET)
    assert "415 of 415 holds have" in gate.out and f"of {holds} holds;" in gate.out
    assert "leave out 3 calls served with the long wait" in gate.out
    gate(store("replayed", notebook="frontier", columns={"long_wait": long_wait}), BUDGET)
    assert "of 415 holds;" in gate.out


def test_the_gate_counts_the_holds_that_a_bot_hid(store, gate, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    impatient_bot()[0].to_csv(folder / "segments.csv", index=False)
    calls = tl.load(folder)
    run = store("hasty", 0.95, calls=calls, parameters={"seed": 3})
    row = tl.summarize(tl.evaluate(calls.pauses, None, tl.Policy(None, 0.95, 0.95)), seed=3).iloc[0]
    status, printed = gate(run, BUDGET)
    assert status == 1 and "that the recorded bot hid" in printed
    assert f"is {row.estimate:.1%} " in printed and f"upper bound {row.high:.1%}" in printed
    store("patient", 3.0, calls=calls)
    assert gate(run, "baseline: patient\nno_regression: [{metric: cutoff_rate}]")[0] == 1


OLD_RUNTIME = {
    "notebook": "runtime",
    "parameters": {"options": {"min_delay": 0.3}, "detector": "auto"},
    "setting": {"options": {"min_delay": 2.0}, "text": "min_delay 2"},
}
RECORDED = {"setting": "min_delay 2", "detector": "smart-turn", "origin": "recommended"}


@pytest.mark.parametrize(
    ("run", "said", "passed_over"),
    [
        (OLD_RUNTIME, ["own recommendation", "Setting:  min_delay 2", "parameter was 'auto'", "0.3"], True),
        (OLD_RUNTIME | {"parameters": {"options": {}}}, ["own recommendation"], False),
        (
            OLD_RUNTIME | {"results": RECORDED | {"given_setting": "min_delay 0.3"}},
            ["Detector: smart-turn"],
            True,
        ),
        (OLD_RUNTIME | {"results": RECORDED | {"given_setting": "min_delay 2"}}, [], False),
        (OLD_RUNTIME | {"results": RECORDED | {"origin": "given"}}, ["that the run was given"], False),
        (
            {"notebook": "errors", "setting": {"detector": "silence", "text": "silence: 2 s"}},
            ["that the run was given", "Setting:  silence: 2 s", "Detector: none (silence alone)"],
            False,
        ),
        ({"notebook": "production"}, ["the deployed agent", "Setting:  not stated in the logs"], False),
        ({}, ["did not record", "Setting:  not recorded", "Detector: not recorded"], False),
    ],
)
def test_the_gate_says_what_it_checked(store, gate, run, said, passed_over):
    assert gate(store("run", **run), BUDGET) == (0, "")
    assert [words for words in said if words not in gate.out] == []
    assert ("-p fixed true" in gate.out) == passed_over
    assert ("not the given setting" in gate.out.splitlines()[-1]) == passed_over


def test_a_setting_that_is_worse_on_too_few_calls_to_test_does_not_pass(store, gate, demo):
    few = demo.select(demo.calls["call_id"][:4])
    store("old", 1.0, calls=few)
    rules = "baseline: old\nno_regression: [{metric: cutoff_rate}]"
    status, printed = gate(store("hasty", 0.3, calls=few), rules)
    assert status == 1 and "worse on these calls, and too few calls to test" in printed
    assert gate(store("patient", 2.0, calls=few), rules) == (0, "")


def test_a_rule_on_violations_is_about_the_users_own_agent(store, gate):
    none = {"violations": pd.DataFrame({"time": []})}
    status, printed = gate(store("simulated", tables=none, parameters={"logs": None}), "max_violations: 0")
    assert status == 1 and "only turnlab's reference agent" in printed
    assert gate(store("own", tables=none, parameters={"logs": "logs/"}), "max_violations: 0") == (0, "")


def test_a_run_that_left_out_an_unreadable_call_fails(gate, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    for call, segments in impatient_bot(calls=4)[0].groupby("call_id"):
        segments.drop(columns="call_id").to_csv(folder / f"{call}.csv", index=False)
    (folder / "broken.csv").write_text("speaker,start,end\ncaller,5,2\n")
    options = ["-p", "corpus", str(folder), "-p", "detector", "silence", "-p", "cases", "0"]
    options += ["-p", "load_options", "{on_error: exclude, caller_column: call_id}"]
    assert main(["run", "errors", *options, "--out", str(tmp_path / "run")]) == 0
    status, printed = gate(tmp_path / "run", "limits: [{metric: cutoff_rate, max: 1}]")
    assert (status, printed) == (1, "FAIL  coverage: 1 unreadable recording left out")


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
    assert gate(tmp_path / "run", "max_unhealthy: 0") == (0, "")


def test_a_blocker_fails_the_run_and_any_that_has_it_as_its_baseline(store, gate):
    blocker = {"code": "replay_disagrees", "level": "blocker", "text": "Far apart.", "values": {}}
    assert gate(store("blocked", findings=[blocker]), BUDGET)[0] == 1
    assert gate(store("cautious", findings=[blocker | {"level": "caution"}]), BUDGET)[0] == 0
    assert gate(store("earlier release", answer="These figures cannot be trusted."), BUDGET)[0] == 1
    for baseline, status in {"blocked": 1, "cautious": 0}.items():
        rules = f"baseline: {baseline}\nno_regression: [{{metric: cutoff_rate}}]"
        assert gate(store(f"after {baseline}"), rules)[0] == status


def test_no_regression_is_paired_with_the_baseline(store, gate):
    store("old")
    rules = "baseline: old\nno_regression: [{metric: cutoff_rate}]"
    assert gate(store("same"), rules)[0] == 0
    assert "worse" in gate(store("hasty", 1.0), rules)[1]
    assert "annotation version" in gate(store("relabelled", version="2"), rules)[1]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("", "no rules"),
        ("limit: []", "Did you mean 'limits'"),
        (BUDGET.replace("0.06", "5"), "limits, entry 1: max 5 is not a share. For 5%, write 0.05"),
        (BUDGET.replace("0.06", "5%"), "not '5%'. For 5%, write 0.05"),
        (BUDGET.replace("0.06", "0,06"), "0.06 or 0, 06"),
        (BUDGET.replace("0.06", "-1"), "max must be 0 or more, not -1"),
        (BUDGET.replace("max", "mx"), "unknown name 'mx'. Did you mean 'max'"),
        (BUDGET.replace("}", ", use: low}"), "use must be 'high' or 'estimate', not 'low'"),
        ("limits: [{metric: cutoff_rate}]", "it needs a 'max'"),
        ("limits: {metric: cutoff_rate}", "limits must be a list"),
        ("no_regression: [{metric: cutoff_rate}]", "go together"),
        (f"{BUDGET}\nconfidence: 95", "share between 0 and 1"),
        (f"{BUDGET}\nmin_coverage: 98", "min_coverage must be a share"),
        ("max_unhealthy: 0.5", "max_unhealthy must be a whole number"),
    ],
)
def test_bad_rules_are_refused(store, gate, rules, message):
    status, printed = gate(store("run"), rules)
    assert status == 2
    assert message in printed


def test_two_runs_are_compared_only_on_the_same_labels(store):
    assert contrast(store("a"), store("b", 1.0)).candidate.fire.eq(1.0).all()
    with pytest.raises(tl.TurnlabError, match="annotation version"):
        contrast(store("c"), store("d", version="2"))


def test_a_baseline_on_other_calls_is_unpaired(store, gate, demo):
    first, second = (demo.select(demo.calls["call_id"][start::2]) for start in (0, 1))
    store("old", calls=first)
    rules = "baseline: old\nno_regression: [{metric: cutoff_rate}]"
    assert gate(store("same", calls=second, columns={"language": "de"}), rules) == (0, "")
    assert "on other calls" in gate.out and "the mix changed: language de is 100%" in gate.out
    assert "worse" in gate(store("hasty", 0.5, calls=second), rules)[1]


def test_other_calls_that_are_too_few_for_an_interval_fail_and_say_so(store, gate, demo):
    first, second = (demo.select(demo.calls["call_id"][start : start + 2]) for start in (0, 2))
    store("old", calls=first)
    status, failures = gate(
        store("new", calls=second), "baseline: old\nno_regression: [{metric: latency_mean}]"
    )
    assert status == 1 and "(no interval, " in failures and "too few calls to test" in failures


def test_a_quicker_bot_does_not_hide_a_regression_in_long_holds(store, gate, demo):
    first, second = (demo.select(demo.calls["call_id"][start::2]) for start in (0, 1))
    store("old", 3.0, calls=first, columns={"bot_start": 3.5})
    hasty = store("hasty", 0.7, calls=second, columns={"bot_start": 0.7})
    status, printed = gate(hasty, "baseline: old\nno_regression: [{metric: cutoff_rate}]")
    assert status == 1 and "in all the holds that were seen" in printed
    assert "up to 0.7 s that both bots could see" in gate.out


def test_the_example_rules_are_found_from_any_folder(store, tmp_path, monkeypatch, capsys):
    run = store("run", 2.4)
    monkeypatch.chdir(tmp_path)
    assert main(["gate", str(run), "--rules", "example"]) == 0
    assert capsys.readouterr().out.startswith("These limits are only an example.")
