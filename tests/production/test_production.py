import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
import turnlab.report
from tests.production.calls import T0, deploy, events, found, make, report, user, write
from turnlab import production
from turnlab.detectors import defaults
from turnlab.production.pause_matching import UNLOGGED, UNTIMED
from turnlab.runtimes import LiveKit, Pipecat, replay

RECORDED = Path(__file__).parent / "logs"
TRUTH = json.loads((RECORDED / "truth.json").read_text())


@pytest.mark.parametrize("runtime", ["livekit", "pipecat"])
def test_logs_of_the_real_runtimes_give_what_a_stopwatch_saw(runtime):
    seen = TRUTH[runtime]
    call = make(runtime, caller=TRUTH["speech"], agent=[(start, start + 1.1) for start in seen["reply"]])
    logs = production.read_logs(RECORDED)
    deployed = production.align(logs, call)
    assert logs.impossible.empty
    assert deployed.commits["commit"].tolist() == pytest.approx(seen["commit"], abs=0.02)
    assert deployed.commits["reply_start"].dropna().tolist() == pytest.approx(seen["reply"], abs=0.02)
    assert deployed.outcomes["verdict"].tolist() == ["cutoff", "answered", "waited", "answered"]
    means = deployed.delays().query("metric == 'latency_mean'")["estimate"]
    assert means.tolist() == pytest.approx([0.6, 1.36, 1.36, 0.3, 0.5, 0.25], abs=0.05)
    if runtime == "livekit":
        assert set(deployed.scores["pause_id"]) == set(call.pauses["pause_id"])
        assert deployed.scores["time"].tolist() == pytest.approx([0.3] * len(deployed.scores), abs=0.06)


def test_livekits_metrics_events_agree_with_its_report():
    reported, sent = (
        production.read_logs(RECORDED / name).commits for name in ("livekit.json", "livekit-metrics.jsonl")
    )
    for column in ("commit", "endpointing_delay", "transcription_delay"):
        assert np.allclose(sent[column], reported[column], rtol=0, atol=0.02)


def test_breakdowns_alone_miss_the_cutoff_and_say_so(tmp_path):
    lines = [line for line in (RECORDED / "pipecat.jsonl").read_text().splitlines() if "ttfb" in line]
    logs = production.read_logs(write(tmp_path / "a.jsonl", *lines))
    assert logs.commits["response_delay"].tolist() == pytest.approx([1.35] * 2, abs=0.05)
    assert logs.findings[0].code == "only_latency_breakdowns"


def test_openais_padding_and_silence_are_taken_off(corpus, tmp_path):
    detection = {"type": "server_vad", "prefix_padding_ms": 200, "silence_duration_ms": 700}
    settings = {"type": "session.updated", "session": {"audio": {"input": {"turn_detection": detection}}}}
    speech = [
        {"type": "input_audio_buffer.speech_started", "item_id": "1", "audio_start_ms": 2800},
        {"event": {"type": "input_audio_buffer.speech_stopped", "item_id": "1", "audio_end_ms": 5700}},
    ]
    deployed = deploy(corpus, tmp_path, settings, *speech, clock=0)
    assert deployed.commits.loc[0, ["speech_start", "speech_end", "commit"]].tolist() == [3, 5, 5.7]
    assert deployed.settings["a"].policy == tl.Policy(None, 0.7, 0.7)
    assumed = production.read_logs(write(tmp_path / "a.jsonl", *speech)).findings
    assert {"option": "silence_duration_ms", "milliseconds": 500} in [each.values for each in assumed]
    detection["type"] = "semantic_vad"
    assert deploy(corpus, tmp_path, settings, *speech, clock=0).commits["speech_end"].isna().all()


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        (user(3, 2, 0.5), "speech stops before it starts"),
        (user(0, 2, 0.0), "end_of_turn_delay is 0.0, which means unmeasured"),
        (user(0, 2, 200), "end_of_turn_delay is over 60 s"),
        (user(0, 2, -1), "end_of_turn_delay is negative"),
        (user(0, 2, None), "end_of_turn_delay is missing"),
        (user(0, 2, "soon"), "end_of_turn_delay is not a number"),
        (user(0, 2, 0.5, stopped_speaking_at=1000 * T0), "stopped_speaking_at looks like milliseconds"),
    ],
)
def test_an_impossible_commit_is_listed_and_its_turn_left_out(corpus, tmp_path, message, problem):
    logs = production.read_logs(write(tmp_path / "a.json", report(message, user(10, 12.5, 0.5))))
    listed = logs.impossible[["file", "row", "problem"]].to_numpy().tolist()
    assert listed == [["a.json", "chat_history.items[0]", problem]]
    deployed = production.align(logs, corpus)
    assert deployed.pauses["start"].tolist() == deployed.outcomes["start"].tolist() == [12.5, 17.7]
    assert found(deployed)["turns_not_judged"] == {"reasons": {UNTIMED: 1}, "turns": 3}


def test_an_impossible_stage_costs_only_that_value(tmp_path):
    reply = {"started_speaking_at": T0 + 2.2, "llm_node_ttft": -1, "tts_node_ttfb": 0.2}
    messages = user(0, 2, 0.5, transcription_delay=0.0), {"role": "assistant", "metrics": reply}
    logs = production.read_logs(write(tmp_path / "a.json", report(*messages)))
    assert len(logs.impossible) == 2
    known = logs.commits.filter(like="_delay").iloc[0].dropna().to_dict()
    assert known == {"transcription_delay": 0, "synthesis_delay": 0.2, "endpointing_delay": 0.5}


def test_lines_as_loggers_write_them(tmp_path):
    clean = production.read_logs(write(tmp_path / "clean" / "a.log", *events(5.5)))
    prefixed = [f"[12:00:01] INFO bot:on_event - {json.dumps(event)}" for event in events(5.5)[::-1] * 2]
    logs = production.read_logs(write(tmp_path / "a.log", "Starting {bot}", "", *prefixed, '{"kind": "us'))
    pd.testing.assert_frame_equal(logs.commits, clean.commits)
    assert logs.impossible["row"].tolist() == ["line 21"]
    assert [(each.code, each.values) for each in logs.findings] == [
        ("lines_without_json", {"file": "a.log", "lines": 1})
    ]
    quoted = [{key: str(value) for key, value in event.items()} for event in events(5.5)]
    (tmp_path / "a.json").write_text(json.dumps(quoted, indent=2), encoding="utf-16")
    pd.testing.assert_frame_equal(production.read_logs(tmp_path / "a.json").commits, clean.commits)


def test_what_is_no_log_is_refused(tmp_path):
    for content, message in {
        "{}": "a.json: .*no LiveKit",
        '{\n"job_id": 1,': "a.json: cannot .* log",
    }.items():
        with pytest.raises(tl.TurnlabError, match=message):
            production.read_logs(write(tmp_path / "a.json", content))
    with pytest.raises(tl.TurnlabError, match=r"absent: .*no such"):
        production.read_logs(tmp_path / "absent")


@pytest.mark.parametrize(
    ("commits", "verdicts", "places"),
    [
        ([2.5, 5.5, 13], ["cutoff", "answered", "answered"], ["hold", "end", "end"]),
        ([3.1, 5.5, 13], ["cutoff", "answered", "answered"], ["hold", "end", "end"]),
        ([3.45, 5.5, 13], ["cutoff", "answered", "answered"], ["hold", "end", "end"]),
        ([3.5, 5.5, 13], ["waited", "cutoff", "answered"], ["mid-speech", "end", "end"]),
        ([4.8, 5.5, 13], ["waited", "cutoff", "answered"], ["mid-speech", "end", "end"]),
        ([5.5, 8, 13], ["waited", "answered", "answered"], ["end", "no turn of the caller", "end"]),
    ],
)
def test_where_a_commit_falls_decides_the_verdict(corpus, tmp_path, commits, verdicts, places):
    deployed = deploy(corpus, tmp_path, *events(*commits))
    assert deployed.outcomes["verdict"].tolist() == [*verdicts, "ambiguous"]
    assert deployed.commits["place"].tolist() == places
    assert deployed.outcomes["latency"][1:3].tolist() == [0.5, 0.5]
    assert deployed.outcomes["audible_delay"][1:3].tolist() == pytest.approx([1.2, 0.9])


def test_an_end_that_the_recording_answers_is_never_charged_as_missed(corpus, tmp_path):
    deployed = deploy(corpus, tmp_path, *events(13))
    assert deployed.outcomes["start"].tolist() == [12.5, 17.7]
    assert found(deployed)["turns_not_judged"] == {"reasons": {UNLOGGED: 1}, "turns": 3}
    cut_off = deploy(corpus, tmp_path, *events(2.5, 13))
    assert cut_off.outcomes["verdict"].tolist() == ["cutoff", "answered", "ambiguous"]


def test_an_end_with_no_reply_or_a_commit_past_the_horizon_is_missed(tmp_path):
    slow = make("a", caller=[(0, 2), (16, 17)], agent=[(13.5, 15), (18, 19)])
    ended = [{"kind": "user_turn_stopped", "timestamp": T0 + time} for time in (13, 17.5)]
    ends = slow.pauses.assign(label="end")
    deployed = deploy(dataclasses.replace(slow, pauses=ends), tmp_path, *ended)
    assert deployed.outcomes["latency"].tolist() == [10, 0.5]
    unanswered = dataclasses.replace(slow, pauses=ends, turns=slow.turns.query("start != 13.5"))
    assert deploy(unanswered, tmp_path, ended[1]).outcomes["verdict"].tolist() == ["missed", "answered"]


def test_a_lone_commit_just_before_the_end_is_premature(corpus, tmp_path):
    with pytest.warns(UserWarning, match="premature"):
        outcomes = deploy(corpus, tmp_path, *events(4.8, 13)).outcomes
    assert outcomes.loc[1, ["verdict", "latency"]].tolist() == ["premature", -0.2]


def test_a_logged_timeout_is_judged_as_the_sweep_judges_it(demo, tmp_path):
    part = demo.select(demo.calls["call_id"][:20])
    fired = part.pauses[(part.pauses["label"] == "end") | (part.pauses["duration"] > 0.45)]
    lines = [
        {"call_id": row.call_id, "kind": "user_turn_stopped", "timestamp": T0 + row.start + 0.45}
        for row in fired.itertuples()
    ]
    deployed = deploy(part, tmp_path, *lines)
    expected = tl.evaluate(part.pauses, None, tl.Policy(None, 0.45, 0.45))
    pd.testing.assert_frame_equal(deployed.outcomes[["verdict", "latency"]], expected[["verdict", "latency"]])
    assert found(deployed)["clock_unchecked"] == {"count": 20, "of": 20}


@pytest.mark.filterwarnings("ignore:.*premature")
@pytest.mark.parametrize(
    "setting",
    [LiveKit(min_delay=0.3), LiveKit(activation_threshold=0.99), Pipecat(strategy="timeout", start_secs=0.4)],
    ids=["quick", "half deaf", "slow to notice"],
)
def test_a_replays_commits_get_the_same_verdicts_when_they_are_logged(demo, tmp_path, setting):
    part = demo.select(demo.calls["call_id"][:12])
    replayed = replay(part, setting, detector=None)
    lines = [
        {"call_id": row.call_id, "kind": "user_turn_stopped", "timestamp": row.time}
        for row in replayed.events.query("kind == 'commit'").itertuples()
    ]
    columns = ["pause_id", "verdict", "fire", "latency", "mid_speech"]
    logged = deploy(part, tmp_path, *lines, clock=0).outcomes
    assert {"cutoff", "answered"} <= set(logged["verdict"])
    pd.testing.assert_frame_equal(logged[columns], replayed.outcomes[columns], atol=1e-4)


def test_a_slow_agent_is_shown_what_it_could_gain_and_sent_on_with_its_logs(corpus, reported, tmp_path):
    ran = reported(corpus, *events(6.5, 11, 14), clock=T0)
    assert ran.table("places").set_index("place").commits["mid-speech"] == 1
    assert ran.table("headroom").set_index("aim").latency_mean["no more cutoffs"] == 1.0
    assert ran.commands()["frontier"] == {
        "corpus": str(tmp_path / "calls"),
        "logs": str(tmp_path / "a.jsonl"),
    }


@pytest.mark.parametrize("name", ["production", "start"])
def test_a_default_model_without_weights_is_named(notebook, monkeypatch, name):
    def absent(_):
        raise tl.TurnlabError("Its weights could not be fetched.")

    monkeypatch.setitem(defaults._FIND_WEIGHTS, "smart-turn", absent)
    monkeypatch.setattr(defaults, "suited", lambda corpus, train: ["smart-turn"])
    stored = notebook(name, limit=3, detectors="auto").facts["findings"]
    assert "smart-turn" in [
        each["values"]["left_out"] for each in stored if each["code"] == "weights_missing"
    ]


def test_each_way_to_give_the_clock(corpus, tmp_path):
    tables = [
        write(tmp_path / "dates.csv", "Call ID;Recording start", "a;2027-01-15T09:00:00+01:00"),
        write(tmp_path / "numbers.csv", "call_id,recording_start_ms", f"a,{1000 * T0:.0f}"),
    ]
    for clock in ["logged", "speech", T0, {"a": T0}, *tables]:
        deployed = deploy(corpus, tmp_path, {"recording_started_at": T0}, *events(5.5), clock=clock)
        assert deployed.commits["commit"].tolist() == [5.5]
        assert ("clock_from_speech" in found(deployed)) == (clock == "speech")


def test_a_clock_that_cannot_be_found_or_read_is_refused(corpus, tmp_path):
    local = write(tmp_path / "local.csv", "call_id,recording_start", "a,2027-01-15 09:00")
    for clock, message in {"auto": "clock must", local: "zone"}.items():
        with pytest.raises(tl.TurnlabError, match=message):
            deploy(corpus, tmp_path, *events(5.5), clock=clock)
    with pytest.raises(tl.TurnlabError, match="little speech"):
        deploy(corpus, tmp_path, *events(5.5)[-2:], clock="logged")


def test_calls_that_do_not_fit_are_left_out_and_counted(tmp_path):
    for name, shift in {"a": 0, "b": 0.2, "stranger": 0}.items():
        write(tmp_path / f"{name}.jsonl", *events(5.5, 13, shift=shift))
    write(tmp_path / "c.json", report(*(user(3.3 * n, 3.3 * n + 0.6, 0.5) for n in range(5))))
    deployed = production.align(production.read_logs(tmp_path), make("a", "b", "c", "d"), clock=T0)
    assert deployed.outcomes["call_id"].unique().tolist() == ["a", "b"]
    left_out = found(deployed)["calls_not_judged"]
    assert (list(left_out["reasons"].values()), left_out["calls"]) == ([1, 1], 4)
    assert found(deployed)["logs_without_call"] == {"names": ["stranger"], "logs": 4}
    assert found(deployed)["clock_skewed"]["count"] == 1


def test_logs_find_their_recordings_and_probabilities_their_reports(tmp_path):
    for name in "ab":
        fields = {"job_id": f"AJ_{name}", "audio_recording_path": f"/calls/{name}/audio.ogg"}
        write(tmp_path / name / "session_report.json", report(user(3, 5, 0.5), **fields))
    line = {"message": "eot prediction", "job_id": "AJ_b", "timestamp": "2027-01-15T08:00:05.25+00:00"}
    span = {"job_id": "AJ_a", "end_time": "2027-01-15T08:00:02.3Z", "attributes": {"lk.eou.probability": 0.1}}
    write(tmp_path / "worker.log", *(line | {"probability": p} for p in (0.9, None, 90)), span)
    logs = production.read_logs(tmp_path)
    assert logs.impossible["problem"].tolist() == ["probability is not between 0 and 1"]
    deployed = production.align(logs, make("a", "b", "audio"))
    assert deployed.clocks["status"].tolist() == ["aligned", "aligned", "no log"]
    assert deployed.scores[:2].to_numpy().tolist() == [["a/p0002000", 0.3, 0.1], ["b/p0005000", 0.25, 0.9]]
    assert found(deployed)["ends_without_score"] == {"count": 1, "ends": 2}
    assert tl.evaluate(deployed.pauses, deployed.scores, tl.Policy(0.5, 0.2, 2))["latency"].sum() == 2.25
    with pytest.raises(tl.TurnlabError, match=r"first log.*'a'.*'z'"):
        production.align(logs, make("z"))


def test_the_demo_logs_over_other_calls_ask_for_logs():
    with pytest.raises(tl.TurnlabError, match="demo logs"):
        production.align(production.read_logs("demo"), make("z"))


def test_probabilities_from_a_table(corpus, tmp_path):
    table = write(tmp_path / "p.csv", "call_id;timestamp;probability", f"a;{T0 + 5:.0f},25;0,75")
    logs = production.read_logs([write(tmp_path / "a.jsonl", *events(5.5)), table])
    assert production.align(logs, corpus, clock=T0).scores.iloc[0].tolist() == ["a/p0005000", 0.25, 0.75]


def test_a_call_with_no_hold_has_a_wait_and_no_cutoff_rate(corpus, reported):
    no_holds = dataclasses.replace(corpus, pauses=corpus.pauses.query("label == 'end'"))
    summary = reported(no_holds, *events(5.5, 13), clock=T0).table("summary").set_index("metric")
    assert summary.estimate["latency_mean"] == pytest.approx(0.5)
    assert summary.n["cutoff_rate"] == 0 and pd.isna(summary.estimate["cutoff_rate"])


def test_the_star_lies_on_its_cross_hair_when_a_bot_hid_holds(demo, notebook, tmp_path, monkeypatch):
    part = demo.select(demo.calls["call_id"][:20])
    cut_short = (part.pauses["label"] == "end") | (part.pauses["duration"] > 0.9)
    pauses = part.pauses.assign(bot_start=cut_short.map({True: 0.9, False: None}).astype(float))
    dataclasses.replace(part, pauses=pauses).save(tmp_path / "calls")
    drawn = {}
    monkeypatch.setattr(turnlab.report, "figure", drawn.__setitem__)
    notebook("production", corpus=str(tmp_path / "calls"), logs="demo")
    star = next(line for line in drawn["production"].lines if line.get_marker() == "*")
    across = drawn["production"].collections[-1].get_segments()[0]
    assert across[:, 1] == pytest.approx(star.get_ydata()[0])
