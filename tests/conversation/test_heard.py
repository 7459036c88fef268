"""From a replay, or a deployed agent's logs, to what the caller heard."""

import json

import pandas as pd
import pytest

import turnlab as tl
from turnlab.conversation import Latencies, check, heard, import_findings, import_log, simulate
from turnlab.conversation.audibility import summarize_heard, work
from turnlab.conversation.production_logs import stage_latencies
from turnlab.conversation.simulation import decisions_of, sweep
from turnlab.corpus.corpus import Corpus
from turnlab.production import read_logs
from turnlab.runtimes import STT, Neutral, Replayer

W = 0.032
SETTING = Neutral(delay=0.5, min_duration=0.0)


@pytest.fixture(scope="module")
def replayer():
    """One turn, in windows:  32 | hold of 12 | 32 | hold of 30 | 32 | hold of 60 | 32 | end"""
    starts = [32 * W, 76 * W, 138 * W, 230 * W]
    keys = {"call_id": "c", "group": "c"}
    ends = [start + 32 * W for start in starts]
    corpus = Corpus(
        calls=pd.DataFrame([{**keys, "duration": 12.0, "label_source": "script"}]),
        segments=pd.DataFrame({"call_id": "c", "speaker": "caller", "start": starts, "end": ends}),
        turns=pd.DataFrame(
            [{**keys, "turn_id": "t", "speaker": "caller", "start": starts[0], "end": ends[-1]}]
        ),
        pauses=pd.DataFrame(
            {
                **keys,
                "pause_id": list("abcd"),
                "turn_id": "t",
                "start": ends,
                "duration": [12 * W, 30 * W, 60 * W, 3.0],
                "label": ["hold", "hold", "hold", "end"],
            }
        ),
    )
    return Replayer(corpus, stt=STT(lag=0.3))


def outcomes(replayer, setting=SETTING, **options):
    replay = replayer.replay(setting)
    return heard(replay, simulate(replay, **options)).set_index("pause_id")


@pytest.mark.parametrize(("speculation", "delay"), [("off", 0.5 + 0.8), ("thinking", 0.3 + 0.8)])
def test_the_audible_delay_adds_the_stages_that_are_left(replayer, speculation, delay):
    end = outcomes(replayer, speculation=speculation).loc["d"]
    assert (end["latency"], end["audible_delay"]) == pytest.approx((0.5, delay), abs=1e-4)


def test_a_cutoff_is_absorbed_or_heard_and_keeps_its_label(replayer):
    table = outcomes(replayer)
    assert table["verdict"].tolist() == ["waited", "cutoff", "cutoff", "answered"]
    assert table["reply"].dropna().to_dict() == {"b": "absorbed", "c": "heard"}
    assert table["recovered"].dropna().to_dict() == {"b": True, "c": True}
    # The VAD takes two windows to notice, and the player 0.05 s to stop.
    assert table["talk_over"].dropna().to_dict() == {"c": pytest.approx(2 * W + 0.05)}
    counts = summarize_heard(table.reset_index()).set_index("metric")[["count", "n"]]
    assert counts.loc[["cutoff_rate", "heard_cutoff_rate", "absorbed_rate"]].to_numpy().tolist() == [
        [2, 3],
        [1, 3],
        [1, 2],
    ]


def test_the_agent_talks_on_until_the_barge_in_is_confirmed(replayer):
    talk_over = outcomes(replayer, Neutral(delay=0.5, min_duration=0.5)).loc["c", "talk_over"]
    assert talk_over == pytest.approx(0.5 + 0.05, abs=W)


def test_an_answer_that_never_comes_is_charged_the_horizon(replayer):
    table = outcomes(replayer, latencies={"thinking": 30})
    assert table.loc["d", ["unanswered", "audible_delay"]].tolist() == [True, 10.0]
    assert not table.loc["b", "recovered"]


def test_wasted_work_is_counted(replayer):
    replay = replayer.replay(SETTING)
    off, early = (work(simulate(replay, speculation=level)).loc["thinking"] for level in ("off", "thinking"))
    assert off.to_dict() == {"requests": 3, "speculative": 0, "discarded": 1}
    assert early.to_dict() == {"requests": 4, "speculative": 4, "discarded": 2}


def test_a_slow_player_is_a_violation(replayer):
    log = simulate(replayer.replay(SETTING), latencies={"stop": 0.4})
    assert check(log).violations["invariant"].tolist() == ["slow_stop"]


def test_the_log_of_another_replay_is_refused(replayer):
    with pytest.raises(tl.TurnlabError, match=r"commits .*simulate"):
        heard(replayer.replay(SETTING), simulate(replayer.replay(Neutral(delay=0.7))))


def test_a_backchannel_over_the_recorded_agent_is_no_decision():
    kinds = [
        "agent_start",
        "speech_start",
        "speech_end",
        "dropped",
        "speech_start",
        "stop",
        "speech_end",
        "commit",
    ]
    found = list(decisions_of(list(enumerate(kinds))))
    assert found == [(5, "listen"), (6, "speech_end"), (7, "commit"), (17, "hangup")]


def test_on_the_demo_calls_the_machine_keeps_the_invariants(demo):
    calls = Replayer(demo.select(demo.calls["call_id"][:12]), vad=None, detector=None)
    sample, _ = stage_latencies({}, read_logs("demo"))
    result = sweep(calls, Neutral(), vary={"delay": [1.0]}, latencies=sample)
    coverage = check(result.log).coverage
    assert (coverage["violations"] == 0).all()
    assert (coverage["cases"] > 0).all()
    ends = result.outcomes[result.outcomes["label"] == "end"]
    assert (ends["audible_delay"] > ends["latency"]).all()
    assert ends["audible_delay"].nunique() > 10
    assert result.speculation["gain"].is_monotonic_increasing
    assert result.outcomes["verdict"].tolist() == calls.replay(Neutral()).outcomes["verdict"].tolist()


def test_latencies_come_from_logs_unless_they_are_given():
    logs = read_logs("demo")
    sample, table = stage_latencies({"synthesis": 0.25}, logs)
    assert {one.synthesis for one in sample} == {0.25}
    assert sorted(one.thinking for one in sample) == sorted(logs.commits["generation_delay"].dropna())
    assert table["source"].str.contains("synthetic logs").tolist() == [True, True] + [False] * 5
    assert stage_latencies({})[0] == [Latencies()]


@pytest.mark.parametrize(
    ("given", "message"), [({"llm": 1}, "Unknown stage"), ({"thinking": 500}, "is seconds")]
)
def test_bad_latencies_are_named(given, message):
    with pytest.raises(tl.TurnlabError, match=message):
        stage_latencies(given)


def violations(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    found = check(import_log(path)).violations
    return list(zip(found["call_id"], found["invariant"], found["time"], strict=True))


def test_pipecat_events_are_checked(tmp_path):
    events = {
        0: "user_turn_started",
        1: "user_turn_stopped",
        2: "bot_speech_started",
        3: "user_turn_started",
        4: "bot_speech_stopped",
        5: "bot_speech_started",
        6: "user_turn_stopped",
    }
    records = [{"kind": kind, "timestamp": 1.7e9 + time} for time, kind in events.items()]
    found = violations(tmp_path / "a.jsonl", records)
    assert found == [("a", "slow_stop", 3.25), ("a", "plays_while_listening", 5)]


@pytest.mark.parametrize(("silent", "expected"), [(5.4, []), (6.5, [("a", "slow_stop", 5.25)])])
def test_a_livekit_report_is_checked_from_the_confirmed_barge_in(tmp_path, silent, expected):
    def state(who, time, new):
        old = "listening" if new == "speaking" else "speaking"
        return {
            "type": f"{who}_state_changed",
            "created_at": 1.7e9 + time,
            "old_state": old,
            "new_state": new,
        }

    def said(start, stop):
        times = {"started_speaking_at": 1.7e9 + start, "stopped_speaking_at": 1.7e9 + stop}
        return {"role": "user", "metrics": {**times, "end_of_turn_delay": 0.5}}

    spans = [("user", 0, 1), ("agent", 2, silent), ("user", 3, 3.2), ("user", 5, 7)]  # with a backchannel
    report = {
        "job_id": "j",
        "options": {"min_interruption_duration": 0.25},
        "events": [state(who, *edge) for who, a, b in spans for edge in ((a, "speaking"), (b, "listening"))],
        "chat_history": {"items": [said(0, 1), said(5, 7)]},
    }
    assert violations(tmp_path / "a.json", [report]) == expected
    (assumed,) = import_findings(read_logs(tmp_path / "a.json"))
    assert (assumed.code, assumed.values) == ("barge_in_time_assumed", {"calls": 1})


def test_calls_that_cannot_be_checked_are_counted(tmp_path):
    for name, last in {"a": "bot_speech_started", "b": "user_turn_started"}.items():
        kinds = ["user_turn_started", "user_turn_stopped", last]
        records = [{"kind": kind, "timestamp": 1.7e9 + time} for time, kind in enumerate(kinds)]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    logs = read_logs(tmp_path)
    log = import_log(logs)
    assert set(log["call_id"]) == {"a"} and not log.attrs
    (left_out,) = import_findings(logs)
    assert (left_out.code, left_out.values) == ("calls_without_agent_audio", {"calls": 1})
    assert import_findings(read_logs(tmp_path / "a.jsonl")) == []


def test_logs_without_the_agents_audio_cannot_pass(tmp_path):
    stopped = {"type": "input_audio_buffer.speech_stopped", "item_id": "i", "audio_end_ms": 900}
    with pytest.raises(tl.NotEnoughData, match=r"a\.jsonl.*audible"):
        violations(tmp_path / "a.jsonl", [stopped])
