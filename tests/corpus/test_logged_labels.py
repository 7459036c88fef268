"""Where an agent's log knows better than the sound, and how a corpus keeps its logs."""

import json

import pytest

import turnlab as tl
from tests.support.scripted_calls import EPOCH, answer, dialogue, livekit_report, perform, question, record
from turnlab import production
from turnlab._base.findings import corpus as findings
from turnlab.cli import main


def counts(corpus):
    return corpus.pauses.label.value_counts().to_dict()


@pytest.mark.parametrize(("resumed", "ends"), [(True, 2), (False, 3)])
def test_a_sentence_that_goes_on_after_a_false_interruption_is_no_reply(tmp_path, resumed, ends):
    lines = [question(0, 0.5), answer(0, 0.6), question(1, 1.3), ("caller", -0.1, "Okay."), question(2, 2)]
    timeline = record(tmp_path / "a.flac", perform(*lines, answer(1, 0.6), question(3, 1.3)))
    event = {"type": "agent_false_interruption", "resumed": resumed, "created_at": EPOCH + timeline[4][1]}
    (tmp_path / "a.json").write_text(livekit_report([*timeline[:3], *timeline[5:]], event))
    assert counts(tl.load(tmp_path)) == {"end": ends}


def livekit(timeline):
    return livekit_report(
        timeline, {"type": "close", "reason": "x", "created_at": EPOCH + timeline[-1][2] + 0.5}
    )


def vapi(timeline, reason="assistant-forwarded-call"):
    messages = [
        {"role": who.replace("caller", "user").replace("agent", "bot"), "message": text}
        | {"secondsFromStart": start, "duration": 1000 * (end - start)}
        for who, start, end, text in timeline
    ]
    return json.dumps({"orgId": "o", "endedReason": reason, "messages": messages})


def retell(timeline, reason="call_transfer"):
    turns = [
        {"role": who.replace("caller", "user"), "words": [{"word": text, "start": start, "end": end}]}
        for who, start, end, text in timeline
    ]
    return json.dumps({"call_id": "x", "disconnection_reason": reason, "transcript_object": turns})


def elevenlabs(timeline, tool="transfer_to_number"):
    turns = [
        {"role": who.replace("caller", "user"), "message": text, "time_in_call_secs": int(start)}
        for who, start, _, text in timeline
    ]
    turns[-1]["tool_calls"] = [{"tool_name": tool}]
    return json.dumps({"transcript": turns})


def pipecat(timeline):
    """It logs no end of the session, and its clock is not stated."""
    events = [
        {"kind": f"{'user' if who == 'caller' else 'bot'}_speech_{edge}", "timestamp": EPOCH + time}
        for who, start, end, _ in timeline
        for edge, time in (("started", start), ("stopped", end))
    ]
    return json.dumps(events)


def retell_taken_over(timeline):
    return retell(timeline, "call_take_over")


@pytest.mark.parametrize("log", [livekit, vapi, retell, retell_taken_over, elevenlabs, pipecat])
def test_nothing_counts_after_the_agent_left(tmp_path, log):
    bots = [question(0, 0.5), *(line for n in range(3) for line in (answer(n, 0.7), question(n + 1, 1.4)))]
    persons = [line for n in range(3, 7) for line in (answer(n, 0.7), answer(n + 2, 0.4), question(n, 0.3))]
    timeline = record(tmp_path / "a.flac", perform(*bots, question(5, 6), *persons))
    (tmp_path / "a.json").write_text(log(timeline[: len(bots)]))
    corpus = tl.load(tmp_path)
    assert counts(corpus) == {"end": 3, "ambiguous": 8}
    assert corpus.health.empty
    assert str(findings.agent_left_early(["a"], 8)) in corpus.notes


@pytest.mark.parametrize(
    ("result", "goes_on"),
    [
        ({"is_error": True}, True),
        ({"is_error": False, "result": {"result_type": "transfer_to_number_error", "status": "error"}}, True),
        ({"is_error": False, "result": {"status": "success"}}, False),
    ],
)
def test_the_agent_goes_on_after_a_transfer_that_failed(tmp_path, result, goes_on):
    lines = [question(0, 0.5), *(line for n in range(4) for line in (answer(n, 0.7), question(n + 1, 1.4)))]
    conversation = json.loads(elevenlabs(record(tmp_path / "a.flac", perform(*lines)), "end_call"))
    request = {"request_id": "r1", "tool_name": "transfer_to_number"}
    conversation["transcript"][2]["tool_calls"] = [request]
    conversation["transcript"][4]["tool_results"] = [request | result]
    (tmp_path / "a.json").write_text(json.dumps(conversation))
    assert counts(tl.load(tmp_path)) == ({"end": 4} if goes_on else {"end": 1, "ambiguous": 3})


def livekit_machine(timeline, category):
    return livekit_report(timeline, {"type": "amd_prediction", "category": category})


@pytest.mark.parametrize(
    ("log", "mark"),
    [
        (vapi, "voicemail"),
        (retell, "voicemail_reached"),
        (retell, "ivr_reached"),
        (elevenlabs, "voicemail_detection"),
        (livekit_machine, "machine-vm"),
    ],
)
def test_voicemail_is_left_out_and_is_no_unreadable_call(tmp_path, log, mark):
    record(tmp_path / "person.flac", dialogue(1))
    (tmp_path / "machine.json").write_text(log(record(tmp_path / "machine.flac", dialogue(2)), mark))
    corpus = tl.load(tmp_path)
    assert (corpus.calls.call_id.tolist(), corpus.excluded, corpus.partial) == (["person"], (), False)
    assert str(findings.voicemail_left_out(["machine"])) in corpus.notes


@pytest.mark.parametrize(
    "lines",
    [
        lambda events: [{"from": "openai", "payload": one} for one in events],
        lambda events: [{"type": one["type"], "data": {"body": one}} for one in events],
        lambda events: [{"raw": json.dumps(one)} for one in events],
        lambda events: [{"scenario": "refill", "events": events}],
    ],
)
def test_wrapped_events_give_both_the_waits_and_the_text(tmp_path, lines):
    timeline = record(
        tmp_path / "recording.flac",
        perform(
            question(0, 0.5), *(line for n in range(3) for line in (answer(n, 0.7), question(n + 1, 1.4)))
        ),
    )
    detection = {"type": "server_vad", "prefix_padding_ms": 0, "silence_duration_ms": "500"}
    events = [{"type": "session.updated", "session": {"turn_detection": detection}}]
    for _, start, end, text in timeline[1::2]:
        item = {"item_id": text}
        events += [
            item | {"type": "input_audio_buffer.speech_started", "audio_start_ms": 1000 * start},
            item | {"type": "input_audio_buffer.speech_stopped", "audio_end_ms": 1000 * end + 500},
            item | {"type": "conversation.item.input_audio_transcription.completed", "transcript": text},
        ]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, lines(events))))
    corpus = tl.load(tmp_path)
    assert corpus.segments.query("speaker == 'caller'").text.tolist() == [line[3] for line in timeline[1::2]]
    outcomes = production.align(production.logs_beside(corpus), corpus).outcomes
    assert outcomes.latency.tolist() == pytest.approx([0.5] * 3, abs=0.06)


@pytest.mark.parametrize("log", [livekit, vapi, elevenlabs])
def test_a_whole_calls_log_may_be_wrapped(tmp_path, log):
    timeline = record(tmp_path / "a.flac", dialogue(1))
    (tmp_path / "a.json").write_text(json.dumps({"headers": {}, "body": json.loads(log(timeline[:4]))}))
    assert counts(tl.load(tmp_path)) == {"hold": 1, "end": 1, "ambiguous": 4}


@pytest.mark.parametrize(("log", "key"), [(vapi, "id"), (elevenlabs, "conversation_id")])
def test_a_list_of_calls_gives_each_its_own_words(tmp_path, log, key):
    timelines = {
        f"019a-7c3{n}": record(tmp_path / f"019a-7c3{n}-1767-stereo.flac", dialogue(n)) for n in (1, 2)
    }
    calls = [json.loads(log(timeline, "ended")) | {key: name} for name, timeline in timelines.items()]
    (tmp_path / "export.json").write_text(json.dumps(calls))
    corpus = tl.load(tmp_path)
    for name, timeline in timelines.items():
        said = corpus.segments.text[corpus.segments.call_id.str.startswith(name)]
        assert " ".join(said).split() == " ".join(line[3] for line in timeline).split()
    assert not any("export.json" in note for note in corpus.notes)
    assert main(["inspect", str(tmp_path), "--table", str(tmp_path / "mine.csv")]) == 0
    assert tl.load(tmp_path / "mine.csv").segments.equals(corpus.segments)


def test_a_corpus_keeps_its_logs_however_they_were_found(tmp_path):
    folder = tmp_path / "calls"
    reports = [livekit_report(record(folder / f"{n}.flac", dialogue(n)), job=f"AJ_{n}") for n in range(4)]
    (folder / "0.json").write_text(reports[0])
    (folder / "odd.json").write_text(reports[1])
    (folder / "all.jsonl").write_text(
        "\n".join(json.dumps(json.loads(reports[n]) | {"call_id": n}) for n in (2, 3))
    )
    (folder / "calls.csv").write_text("call_id,log_file\n1,odd.json\n")
    corpus = tl.load(folder)
    assert corpus.calls.log_file.tolist() == [
        str(folder / name) for name in ("0.json", "odd.json", "all.jsonl", "all.jsonl")
    ]
    corpus.save(tmp_path / "saved")
    for source in (corpus, folder, tmp_path / "saved", tl.load(tmp_path / "saved")):
        assert (
            production.align(production.logs_beside(source), corpus).clocks.status.tolist() == ["aligned"] * 4
        )
    (folder / "odd.json").unlink()
    with pytest.raises(tl.TurnlabError, match=r"odd\.json"):
        production.logs_beside(tmp_path / "saved")


@pytest.mark.parametrize(
    ("identity", "callers"), [("sip_+15555550100", 1), ("phone_user", 2), ("sip-a81f3", 2)]
)
def test_a_sip_participant_names_the_caller_only_by_a_number(tmp_path, identity, callers):
    attributes = {"lk.participant_kind": "PARTICIPANT_KIND_SIP", "lk.participant_identity": identity}
    for number in range(2):
        report = livekit_report(record(tmp_path / f"{number}.flac", dialogue(number)), job=f"AJ_{number}")
        span = json.dumps({"name": "user_turn", "attributes": attributes})
        (tmp_path / f"{number}.jsonl").write_text(f"{report}\n{span}")
    assert tl.load(tmp_path).calls.group.nunique() == callers


def test_another_calls_log_in_the_folder_is_not_taken_for_this_ones(tmp_path):
    (tmp_path / "7.json").write_text(livekit_report(record(tmp_path / "7.flac", dialogue(1))))
    (tmp_path / "8.json").write_text(livekit_report(dialogue(2)[1], job="AJ_8"))
    corpus = tl.load(tmp_path)
    assert corpus.calls.log_file.tolist() == [str(tmp_path / "7.json")]
    assert any("8.json" in note and "a log" in note for note in corpus.notes)


def test_calls_without_logs_have_none(tmp_path):
    record(tmp_path / "a.flac", dialogue(1))
    (tmp_path / "a.json").write_text('{"cost": 0.1}')
    assert [production.logs_beside(calls) for calls in (tmp_path, tl.load(tmp_path), "demo")] == [None] * 3
