"""LiveKit's session folders, its Node SDK, and what a report says of the SDK and the setting."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import soundfile

import turnlab as tl
from tests.production.calls import CALLER, T0, deploy, report, user, write
from tests.production.test_decisions import ordinary, with_long_wait
from turnlab import production
from turnlab.audio.reader import open_audio
from turnlab.conversation import import_log
from turnlab.report import output


def report_on(turns, node=False):
    """An agent that commits 0.3 s after each of the caller's turns."""
    unit, events, items = 1000 if node else 1, [], []
    for turn in turns.itertuples():
        metrics = {"started_speaking_at": T0 + turn.start, "stopped_speaking_at": T0 + turn.end}
        if turn.speaker == "caller":
            metrics["end_of_turn_delay"] = 0.3
            events += state_changes([(turn.start, turn.end)], unit=unit)
        role = "user" if turn.speaker == "caller" else "assistant"
        items.append({"role": role, "metrics": metrics, "created_at": (T0 + turn.end + 0.3) * unit})
    job = f"AJ_{turns['call_id'].iloc[0]}"
    return report(*items, job_id=job, events=events, room="console", audio_recording_started_at=T0 * unit)


def state_changes(spans, late=0.0, unit=1):
    return [
        {"type": "user_state_changed", "old_state": old, "new_state": new, "created_at": (T0 + time) * unit}
        for start, end in spans
        for old, new, time in (("listening", "speaking", start), ("speaking", "listening", end + late))
    ]


def in_camel_case(record):
    text = json.dumps(record)
    return json.loads(re.sub(r'"\w+":', lambda key: re.sub("_(.)", lambda m: m[1].upper(), key[0]), text))


def answers(deployed):
    ends = deployed.outcomes.query("label == 'end'")
    assert set(ends["verdict"]) == {"answered"}
    return ends["latency"].tolist()


@pytest.fixture(scope="module")
def four_calls(demo):
    return demo.select(demo.calls["call_id"][:4])


@pytest.fixture(scope="module")
def sessions(four_calls, tmp_path_factory):
    root = tmp_path_factory.mktemp("console")
    for number, call in enumerate(four_calls.calls.itertuples()):
        folder = root / f"session-{number}"
        turns = four_calls.turns[four_calls.turns["call_id"] == call.call_id].sort_values("start")
        on_the_server = {"audio_recording_path": f"/tmp/job{number}/audio.ogg"}
        write(folder / "session_report.json", report_on(turns) | on_the_server)
        with open_audio(Path(call.caller_audio)) as sound:
            soundfile.write(folder / "audio.ogg", sound.read(sound.frames), sound.samplerate, subtype="OPUS")
    return root


def test_session_folders_are_both_the_corpus_and_the_logs(sessions):
    deployed = production.align(production.read_logs(sessions), tl.load(sessions))
    assert answers(deployed) == pytest.approx([0.3] * 12, abs=0.1)


@pytest.mark.parametrize(
    ("recordings", "logs"),
    [
        ("session-0", "session-0"),
        ("session-0", "."),
        (".", "session-0"),
        (".", "session-0/session_report.json"),
    ],
)
def test_one_session_is_found_among_many(sessions, recordings, logs):
    deployed = production.align(production.read_logs(sessions / logs), tl.load(sessions / recordings))
    assert answers(deployed) == pytest.approx([0.3] * 3, abs=0.1)


def test_reports_kept_elsewhere_name_their_session_by_the_recording(sessions, tmp_path):
    shutil.copytree(sessions / "session-0", tmp_path / "calls" / "JOB0")
    for number in range(2):
        write(
            tmp_path / "logs" / f"{number}.json",
            (sessions / f"session-{number}/session_report.json").read_text(),
        )
    deployed = production.align(production.read_logs(tmp_path / "logs"), tl.load(tmp_path / "calls"))
    assert deployed.clocks["log"].tolist() == ["0"]


def test_a_debug_log_in_a_sessions_folder_joins_its_report(corpus, tmp_path):
    options = {"min_endpointing_delay": 0.5, "max_endpointing_delay": 3.0}
    write(tmp_path / "a" / "session_report.json", report(user(3, 5, 0.5), options=options))
    logs = production.read_logs(tmp_path)
    assert logs.policy() is None
    assert dict(logs.settings["a"].values) == {"min_delay": 0.5, "max_delay": 3.0}
    assert re.search(r"LiveKit.*min_delay 0\.5 s.*max_delay 3 s", str(logs.settings["a"]))
    line = {
        "message": "eot prediction",
        "timestamp": T0 + 5.3,
        "probability": 0.8,
        "unlikely_threshold": 0.36,
    }
    write(tmp_path / "a" / "agent.log", line)
    logs = production.read_logs(tmp_path)
    assert logs.policy() == tl.Policy(0.36, 0.5, 3.0)
    assert production.align(logs, corpus).scores["score"].max() == 0.8


@pytest.mark.parametrize("spelling", ["snake_case", "camelCase inside", "camelCase throughout"])
def test_the_node_sdks_reports_give_what_pythons_do(four_calls, sessions, tmp_path, spelling):
    for number, (_, turns) in enumerate(four_calls.turns.sort_values("start").groupby("call_id")):
        write(tmp_path / "python" / f"session-{number}.json", report_on(turns))
        record = report_on(turns, node=True) | {
            "options": {"min_endpointing_delay": 300, "max_endpointing_delay": 300}
        }
        if spelling == "camelCase inside":
            record |= {name: in_camel_case(record[name]) for name in ("events", "chat_history")}
        elif spelling == "camelCase throughout":
            record = in_camel_case(record)
        write(tmp_path / "node" / f"session-{number}.json", record)
    logs = production.read_logs(tmp_path / "node")
    pd.testing.assert_frame_equal(logs.impossible, production.read_logs(tmp_path / "python").impossible)
    assert logs.policy() == tl.Policy(None, 0.3, 0.3)
    assert answers(production.align(logs, tl.load(sessions))) == pytest.approx([0.3] * 12, abs=0.1)
    pd.testing.assert_frame_equal(import_log(logs), import_log(tmp_path / "python"), atol=1e-5)


def test_the_node_sdks_metrics_and_debug_lines(corpus, tmp_path):
    ended = {"type": "eou_metrics", "timestamp": (T0 + 5.6) * 1000, "speechId": "s"}
    delays = {"endOfUtteranceDelayMs": 500, "transcriptionDelayMs": 200, "onUserTurnCompletedDelayMs": 100}
    model = {"type": "llm_metrics", "ttftMs": 400, "speechId": "s"}
    line = {"msg": "eot prediction", "time": (T0 + 5.25) * 1000, "endOfTurnProbability": 0.7}
    deployed = deploy(corpus, tmp_path, {"metrics": ended | delays}, model, line)
    columns = ["commit", "speech_end", "transcription_delay", "generation_delay"]
    assert deployed.commits.loc[0, columns].tolist() == pytest.approx([5.5, 5, 0.2, 0.4])
    assert deployed.scores.iloc[0].tolist() == ["a/p0005000", 0.25, 0.7]


@pytest.mark.parametrize(
    ("version", "late", "unit", "named"),
    [
        ("1.8.10", 0, 1, None),
        (None, 0, 1, None),
        ("1.4.6", 0.55, 1, "livekit-agents before 1.5"),
        (None, 0.55, 1, "livekit-agents with no stated version"),
        ("1.6.9", 0.55, 1, "livekit-agents 1.6.9"),
        ("1.9.0", 0.55, 1000, "LiveKit's Node SDK"),
    ],
)
def test_speech_events_that_are_stamped_late_do_not_move_the_clock(
    corpus, tmp_path, version, late, unit, named
):
    messages = user(0, 5, 0.5), user(10, 12.5, 0.5)
    fields = {"sdk_version": version, "events": state_changes(CALLER, late, unit)}
    for clock in ("logged", "speech"):
        record = report(*messages, audio_recording_started_at=T0 * unit, **fields)
        deployed = deploy(corpus, tmp_path, record, clock=clock)
        assert answers(deployed) == pytest.approx([0.5, 0.5])
    fit = deployed.clocks.iloc[0]
    assert fit["edges"] == fit["edges_that_fit"] == (4 if named else 8)
    assert fit["sdk_version"] == version
    late = [each for each in production.read_logs(tmp_path).findings if each.code == "livekit_stamps_late"]
    assert [each.values["sdk"] for each in late] == ([named] if named else [])


def test_the_marks_of_long_waits_reach_the_next_run(sessions, tmp_path, monkeypatch):
    lines = [*ordinary("session-0")[:1], *with_long_wait("session-1")]
    logs = production.read_logs(write(tmp_path / "a.jsonl", *lines))
    monkeypatch.setenv(output.FOLDER_VARIABLE, str(tmp_path))
    production.describe(production.align(logs, tl.load(sessions)), logs)
    again = tl.load(sessions, calls_table=tmp_path / "calls.parquet")
    assert again.calls["long_wait"].tolist() == [False, True, False, False]


@pytest.mark.parametrize("unit", [1, 1000])
def test_speech_timestamp_is_the_edge_of_speech(tmp_path, unit):
    stamped = zip(state_changes(CALLER, 0.55, unit), state_changes(CALLER, 0, unit), strict=True)
    events = [late | {"speech_timestamp": edge["created_at"]} for late, edge in stamped]
    record = report(user(0, 5, 0.5), events=events, sdk_version="1.9.0")
    logs = production.read_logs(write(tmp_path / "a.json", record))
    assert (logs.edges["time"] - T0).round(3).tolist() == [time for span in CALLER for time in span]
    assert not logs.findings
