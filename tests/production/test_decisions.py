"""The decision log of an export: its verdicts, its setting and its calls with the long wait."""

import json

import pandas as pd
import pytest

import turnlab as tl
from tests.production.calls import T0, deploy, events, found, make, write
from turnlab import production
from turnlab._base.findings import logs as findings
from turnlab.report import output

SETTING = {"threshold": 0.79, "delay": 0.6, "timeout": 1.8}


def header(call, **fields):
    return {
        **{"type": "call", "format": "turnlab-decisions", "version": 1, "call": call, "runtime": "pipecat"},
        **{"detector": {"name": "smart-turn", "version": "3.2"}, "setting": SETTING, "long_wait": False},
        **fields,
    }


def decision(call, time, action, cause, score=None, **fields):
    return {
        "type": "decision",
        "call": call,
        "time": time,
        "action": action,
        "cause": cause,
        "score": score,
    } | fields


def ordinary(call):
    return [
        header(call),
        decision(call, 2.2, "wait", "score", 0.1, speech_end=2.0),
        decision(call, 5.6, "commit", "score", 0.9, speech_end=5.0, score_time=5.2),
        decision(call, 12.7, "wait", "sidecar_down"),
        decision(call, 14.3, "commit", "timeout", speech_end=12.5),
    ]


def with_long_wait(call):
    commits = [decision(call, time, "commit", "long_wait") for time in (8.0, 15.5)]
    return [header(call, long_wait=True, long_wait_s=3.0), *commits]


def test_a_decision_log_needs_no_clock(corpus, tmp_path):
    logs = production.read_logs(write(tmp_path / "agent.decisions.jsonl", *ordinary("a.wav")))
    assert logs.policy() == tl.Policy(**SETTING)
    deployed = production.align(logs, corpus)
    assert deployed.outcomes["verdict"].tolist() == ["waited", "answered", "answered", "ambiguous"]
    assert deployed.outcomes[["cause", "latency"]][1:3].to_numpy().tolist() == [
        ["model", 0.6],
        ["timeout", 1.8],
    ]
    assert deployed.summary().set_index("metric").loc["timeout_rate", ["count", "n"]].tolist() == [1, 2]
    again = tl.evaluate(deployed.pauses, deployed.scores, logs.policy())
    pd.testing.assert_frame_equal(again[["verdict", "latency"]], deployed.outcomes[["verdict", "latency"]])


def test_calls_with_the_long_wait_are_marked_and_are_not_the_settings(tmp_path, monkeypatch, capsys):
    deployed = deploy(make("a", "b"), tmp_path, *ordinary("a"), *with_long_wait("b"), clock="logged")
    assert deployed.outcomes["long_wait"].tolist() == [False] * 4 + [True] * 4
    assert set(deployed.pauses["call_id"]) == {"a"}
    assert deployed.summary().set_index("metric").loc["latency_mean", "estimate"] == pytest.approx(1.2)

    monkeypatch.setenv(output.FOLDER_VARIABLE, str(tmp_path))
    logs = production.read_logs(tmp_path / "a.jsonl")
    production.describe(deployed, logs, private=True)
    assert not (tmp_path / "calls.parquet").exists()
    production.describe(deployed, logs)
    said = capsys.readouterr().out
    assert "1 of 2 calls" in said and "0 of 1 hold" in said
    assert pd.read_parquet(tmp_path / "calls.parquet").to_numpy().tolist() == [["a", False], ["b", True]]
    assert json.loads((tmp_path / output.FACTS_FILE).read_text())["results"] == {
        **{"origin": "deployed", "setting": str(tl.Policy(**SETTING)), **SETTING},
        **{"detector": "smart-turn", "detector_version": "3.2", "long_wait_calls": 1},
    }


def test_only_long_waits_say_nothing_of_the_setting(corpus, tmp_path):
    deployed = deploy(corpus, tmp_path, *with_long_wait("a"), clock="logged")
    assert "only_long_wait_calls" in found(deployed)


def test_the_report_warns_of_a_detector_that_gave_no_score(corpus, reported):
    ran = reported(corpus, *ordinary("a"))
    assert {"failures": 1, "decisions": 4} in [each["values"] for each in ran.facts["findings"]]
    assert ran.table("causes")["decisions"].sum() == 4


def test_several_settings_are_never_passed_off_as_one(tmp_path, capsys):
    plain = header("b", detector=None, setting={"threshold": None, "delay": None, "timeout": 0.8})
    logs = production.read_logs(write(tmp_path / "all.jsonl", *ordinary("a"), plain, *ordinary("b")[1:]))
    with pytest.raises(tl.TurnlabError, match=rf"2 policies.*{tl.Policy(None, 0.8, 0.8)} \(1 call\)"):
        logs.policy()
    production.describe(production.align(logs, make("a", "b")), logs)
    mixed = findings.settings_mixed({str(logs.settings[call]): 2 for call in "ab"})
    assert str(mixed) in capsys.readouterr().out


def test_decisions_outrank_the_runtimes_own_log_of_the_call(corpus, tmp_path):
    write(tmp_path / "a.decisions.jsonl", *ordinary("a"))
    write(tmp_path / "a.jsonl", {"recording_started_at": T0}, *events(5.7, 14.4))
    deployed = production.align(production.read_logs(tmp_path), corpus)
    assert deployed.commits["commit"].tolist() == [5.6, 14.3]
    assert "logs_set_aside" in found(deployed)


def test_a_log_that_does_not_begin_with_its_recording_is_caught(corpus, tmp_path):
    late = [decision("a", end + 2.1, "commit", "score", speech_end=end + 1.5) for end in (5, 12.5)]
    with pytest.raises(tl.TurnlabError, match=r"not fit.*recording"):
        deploy(corpus, tmp_path, header("a"), *late, clock="logged")


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ([], '"type": "call"'),
        ([header("a", version=3)], "line 1: .*format 3"),
        ([header("a", setting={"timeout": "soon"})], "line 1: setting.timeout"),
        ([header("a", setting={"delay": 2, "timeout": 1})], "delay <= timeout"),
        ([header("a"), header("a", long_wait=True)], "begins twice"),
    ],
)
def test_a_call_without_a_sound_first_line_is_refused(tmp_path, headers, message):
    with pytest.raises(tl.TurnlabError, match=message):
        production.read_logs(write(tmp_path / "a.jsonl", *headers, *ordinary("a")[1:]))
