"""Logs as they lie on disk: among the recordings and other files, and as LiveKit's download."""

import dataclasses
import json

import pytest

import turnlab as tl
from tests.production.calls import AGENT, CALLER, T0, events, found, make, report, user, write
from turnlab import production, runtimes

TURNS = {"My name is Ada.": (0, 5), "On Friday.": (10, 12.5), "Thanks.": (16, 17.7)}


def openai_events(*waits, ahead=0.0):
    lines = []
    for number, ((text, (start, end)), wait) in enumerate(zip(TURNS.items(), waits, strict=True)):
        detection = {"type": "server_vad", "prefix_padding_ms": 0} if number == 0 else {}
        detection["silence_duration_ms"] = wait
        own = [
            {"type": "session.updated", "session": {"turn_detection": detection}},
            {"type": "input_audio_buffer.speech_started", "audio_start_ms": 1000 * (start + ahead)},
            {"type": "input_audio_buffer.speech_stopped", "audio_end_ms": 1000 * (end + ahead) + wait},
            {"type": "conversation.item.input_audio_transcription.completed", "transcript": text},
            {"type": "response.function_call_arguments.done", "call_id": "a tool's"},
        ]
        lines += [line | {"item_id": f"item {number}"} for line in own]
    return lines


def calls_at(root, *recordings):
    """The drawn call at each of these places, under ids that say nothing of them."""
    corpus = make(*(f"id {number}" for number in range(len(recordings))))
    paths = [str(write(root / recording)) for recording in recordings]
    return dataclasses.replace(corpus, calls=corpus.calls.assign(caller_audio=paths))


def waits(logs, corpus):
    ends = production.align(production.read_logs(logs), corpus).outcomes.query("label == 'end'")
    return ends.groupby("call_id")["latency"].mean().round(3).tolist()


@pytest.mark.parametrize(
    ("recording", "log"),
    [
        ("{}.wav", "{}.jsonl"),
        ("{}.wav", "{}.WAV.jsonl"),
        ("{}_audio.ogg", "{}_events.jsonl"),
        ("recording-{}.mp3", "events-{}.jsonl"),
        ("{}/recording.flac", "{}/events.jsonl"),
        ("{}/CA123.wav", "{}/realtime.jsonl"),
        ("{}/call/recording.flac", "{}/call/events.jsonl"),
        ("{}/call.wav", "{}/call.jsonl"),
        ("audio/{}.wav", "logs/{}.jsonl"),
        ("audio/{}.wav", "logs/{}/events.jsonl"),
        ("audio/{}/recording.wav", "logs/{}.jsonl"),
        ("audio/{}/recording.wav", "logs/{}/realtime.jsonl"),
    ],
)
def test_a_log_finds_its_recording_by_place_and_name(tmp_path, recording, log):
    corpus = calls_at(tmp_path, recording.format("mon"), recording.format("tue"))
    files = [
        write(tmp_path / log.format(day), *openai_events(*[wait] * 3, ahead=0.25))
        for day, wait in {"mon": 500, "tue": 700}.items()
    ]
    assert waits(tmp_path, corpus) == [0.5, 0.7]
    assert waits(files[1], corpus) == [0.7]


def test_a_list_a_pattern_or_a_recording_names_the_logs(tmp_path):
    corpus = calls_at(tmp_path, "mon/recording.wav", "tue/recording.wav")
    days = {"mon": 500, "tue": 700}
    files = [write(tmp_path / day / "events.jsonl", *openai_events(*[days[day]] * 3)) for day in days]
    assert waits(files, corpus) == waits(tmp_path / "*", corpus) == [0.5, 0.7]
    assert waits(tmp_path / "tue" / "recording.wav", corpus) == [0.7]


def test_the_files_in_a_calls_folder_are_one_log(tmp_path):
    corpus = calls_at(tmp_path, "a/CA123.wav")
    write(tmp_path / "a" / "speech.jsonl", *events())
    write(tmp_path / "a" / "turns.jsonl", *events(5.5, 13)[-2:])
    assert waits(tmp_path, corpus) == [0.5]


def test_other_files_stop_nothing_and_are_named(tmp_path, capsys):
    corpus = calls_at(tmp_path, "ada/recording.wav")
    write(tmp_path / "ada" / "events.jsonl", *openai_events(500, 500, 500))
    write(tmp_path / "ada" / "meta.json", {"call_id": "CA123", "items": [1], "name": [], "events": 3})
    write(tmp_path / "ada" / "transcript.json", json.dumps([{"at": 0.6, "text": "Hello"}, 7], indent=1))
    write(tmp_path / "verdicts" / "ada.json", '{\n"cut short')
    logs = production.read_logs(tmp_path)
    deployed = production.align(logs, corpus)
    assert len(deployed.commits) == len(TURNS)
    production.describe(deployed, logs)
    said = capsys.readouterr().out
    assert "3 files (ada/meta.json, ada/transcript.json, verdicts/ada.json)" in said
    unreadable = found(logs)["unreadable_log"]
    assert unreadable["file"].endswith("verdicts/ada.json") and unreadable["error"].rstrip(".") in said


def test_a_setting_that_changes_is_reported_with_its_turns(corpus, tmp_path, capsys):
    logs = production.read_logs(write(tmp_path / "a.jsonl", *openai_events(400, 400, 1500)))
    both = "answer after 0.4 s of silence (2 turns); answer after 1.5 s of silence (1 turn)"
    assert str(logs.settings["a"]) == both
    assert logs.findings[0].values == {"calls": ["a"], "first_setting": both}
    assert logs.commits["endpointing_delay"].tolist() == [0.4, 0.4, 1.5]
    with pytest.raises(tl.TurnlabError, match=r"changes.*'a'"):
        logs.policy()
    production.describe(production.align(logs, corpus), logs)
    assert both in capsys.readouterr().out
    today = production.running(logs)
    assert (today.runtime, today.turns, today.of_turns, today.transcript_lag) == ("openai", 2, 3, None)
    assert runtimes.OpenAI(**today.options).silence_duration_ms == 400


def test_a_report_says_what_runs_today(tmp_path):
    options = {"min_endpointing_delay": 0.5, "max_endpointing_delay": 3.0, "min_interruption_words": 2}
    messages = [user(0, 5, 0.5, transcription_delay=0.2), user(10, 12.5, 0.6, transcription_delay=0.4)]
    today = production.running(
        production.read_logs(write(tmp_path / "a.json", report(*messages, options=options)))
    )
    assert today.options == {"min_delay": 0.5, "max_delay": 3.0, "min_words": 2}
    assert (today.runtime, today.transcript_lag, today.turn_model) == ("livekit", 0.3, None)
    write(tmp_path / "b.json", report(user(0, 5, 3.0), options=options, job_id="AJ_b"))
    assert production.running(production.read_logs(tmp_path)).turn_model


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {"stringValue" if isinstance(value, str) else "doubleValue": value}


def pairs(values):
    return [{"key": key, "value": typed(value)} for key, value in values.items()]


def nanoseconds(time):
    return str(round(T0) * 10**9 + round(time * 1e9))


def span(name, start, end, values=()):
    times = {"startTimeUnixNano": nanoseconds(start), "endTimeUnixNano": nanoseconds(end)}
    return {"name": name, **times, "attributes": pairs(dict(values))}


def download():
    spans = [span("user_speaking", *times) for times in CALLER]
    spans += [span("agent_speaking", *times) for times in AGENT]
    messages = []
    options = {"session.options": {"endpointing": {"min_delay": 0.3, "max_delay": 2.5}}}
    lines = [{"body": typed("session report"), "attributes": pairs(options)}]
    for text, (start, end) in TURNS.items():
        messages.append(user(start, end, 0.3) | {"content": [text]})
        turn = {"lk.end_of_turn_delay": 0.3, "lk.user_transcript": text}
        spans.append(span("user_turn", start, end + 0.3, turn))
        asked = {"probability": 0.9, "unlikely_threshold": 0.36}
        spans.append(span("eou_detection", end, end + 0.25, {f"lk.eou.{k}": v for k, v in asked.items()}))
        said = {"body": typed("eot prediction"), "timeUnixNano": nanoseconds(end + 0.25)}
        lines.append(said | {"attributes": pairs(asked)})
    return {
        "chat_history": {"items": messages},
        "traces": {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]},
        "logs": {"resourceLogs": [{"scopeLogs": [{"logRecords": lines}]}]},
        "metrics": {"resourceMetrics": []},
    }


@pytest.mark.parametrize("lacking", [None, "chat_history", "traces", "logs", "a message's times"])
def test_a_livekit_download_gives_waits_and_scores(tmp_path, lacking):
    corpus, files = calls_at(tmp_path, "RM_1_audio.ogg", "RM_2_audio.ogg"), download()
    if lacking == "a message's times":
        files["chat_history"]["items"][1] |= {"metrics": {}, "created_at": T0 + 12.8}
    for kind in files.keys() - {lacking}:
        write(tmp_path / f"RM_2_{kind}.json", files[kind])
    logs = production.read_logs(tmp_path)
    deployed = production.align(logs, corpus)
    assert deployed.outcomes.query("call_id == 'id 1'")["latency"].dropna().tolist() == [0.3, 0.3]
    assert deployed.scores[["time", "score"]].round(3).drop_duplicates().to_numpy().tolist() == [[0.25, 0.9]]
    assert logs.policy() == (None if lacking == "logs" else tl.Policy(0.36, 0.3, 2.5))
