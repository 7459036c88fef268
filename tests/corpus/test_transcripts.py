"""Transcripts as recognisers and call platforms write them, beside one demo call."""

import copy
import itertools
import json
import re

import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorders import sound_of, write
from turnlab._base.findings import corpus as findings
from turnlab.corpus.readers import call_speech


@pytest.fixture(scope="module")
def call(demo):
    return demo.select(["demo-002"])


@pytest.fixture(scope="module")
def sound(call):
    return sound_of(call.calls.iloc[0])


@pytest.fixture(scope="module")
def _utterances(call):
    found = []
    for segment in call.segments.sort_values("start").to_dict("records"):
        words = call.words[call.words.speaker == segment["speaker"]].rename(columns={"text": "word"})
        words = words[words.start.between(segment["start"] - 0.01, segment["end"])]
        own = {key: segment[key] for key in ("speaker", "start", "end", "text")}
        found.append(own | {"words": words[["word", "start", "end"]].to_dict("records")})
    return found


@pytest.fixture
def said(_utterances):
    return copy.deepcopy(_utterances)


@pytest.fixture
def load(tmp_path, sound):
    def load(content, name="call.json", mono=False, **options):
        write(tmp_path / "call.flac", sound.sum(axis=1) if mono else sound)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tl.load(tmp_path, **options)

    return load


def counts(corpus):
    return [int((corpus.pauses.label == label).sum()) for label in ("hold", "end")]


def only(said, *keys):
    return [{key: utterance[key] for key in keys} for utterance in said]


def noted(corpus, pattern):
    return any(re.search(pattern, note) for note in corpus.notes)


def test_whisper_segments_keep_their_text_and_may_overrun(load, said, call):
    segments = only(said, "start", "end", "text")
    segments[-1]["end"] = call.calls.duration[0] + 1.5
    found = load({"text": "", "segments": segments})
    assert counts(found) == [5, 3]
    assert found.segments.text.tolist() == [utterance["text"] for utterance in said]
    assert found.words.empty
    assert noted(found, r"^call\.json: .*\bcut\b.* 1 row")


def test_a_cue_over_several_utterances_is_shared_among_them(load, said):
    text = " ".join(utterance["text"] for utterance in said[5:9])
    start, end = said[5]["start"], said[8]["end"]
    found = load(f"1\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n", "call.srt")
    assert counts(found) == [5, 3]
    assert all(found.segments.text[5:9])
    assert " ".join(found.segments.text).strip() == text


def test_a_last_chunk_may_have_no_end(load, said):
    chunks = [
        {"timestamp": [utterance["start"], utterance["end"]], "text": utterance["text"]} for utterance in said
    ]
    chunks[-1]["timestamp"][1] = None
    found = load({"chunks": chunks})
    assert found.segments.text.iloc[-1] == said[-1]["text"]
    assert noted(found, r"^call\.json: .*missing.* 1 segment")


def test_untimed_numerals_stay_in_their_turn(load, said):
    numerals = {"twenty-third": "23rd", "nineteen": "19", "ninety": "90", "four.": "4."}
    for utterance in said:
        utterance["words"] = [
            {"word": numerals[word["word"]]} if word["word"] in numerals else word
            for word in utterance["words"]
        ]
    found = load({"segments": said}, mono=True)
    pauses = found.pauses
    assert (len(found.words), counts(found)) == (69, [5, 3])
    assert pauses.start[pauses.label == "end"].iloc[0] == pytest.approx(7.68, abs=0.01)
    assert pauses.duration[pauses.label == "hold"].max() < 1
    assert noted(found, r"^call\.json: .*neighbours.* 5 of 69")


def test_a_segment_that_lost_its_words_is_still_speech(load, said):
    said[6]["words"] = []
    assert counts(load({"segments": said}, mono=True)) == [5, 3]


def test_pauses_beside_a_guessed_time_are_ambiguous(said, tmp_path):
    segments = only(said, "speaker", "start", "end", "text")
    segments[6]["end"] = None
    (tmp_path / "call.json").write_text(json.dumps({"segments": segments}))
    pauses = tl.load(tmp_path).pauses
    doubted = pauses[pauses.reason == "the transcript lacks a time"]
    assert doubted.label.tolist() == ["ambiguous"]
    assert doubted.start.between(said[5]["end"], said[7]["start"]).all()


@pytest.mark.parametrize("webhook", [False, True])
def test_retells_call_object(load, said, webhook):
    role = {"caller": "user", "agent": "agent"}
    turns = [{"role": role[one["speaker"]], "content": one["text"], "words": one["words"]} for one in said]
    content = {"call_id": "call", "transcript_object": turns}
    if webhook:
        tool = {"role": "tool_call_result", "content": "{}"}
        content = {"event": "call_ended", "call": {"transcript_with_tool_calls": [tool, *turns]}}
    found = load(content, mono=webhook)
    assert (len(found.words), counts(found)) == (69, [5, 3])


@pytest.mark.parametrize("live", [False, True])
def test_contact_lens(load, said, live):
    turns = [
        {"ParticipantId": one["speaker"][::-1], "Content": one["text"]}
        | {"BeginOffsetMillis": round(1000 * one["start"]), "EndOffsetMillis": round(1000 * one["end"])}
        for one in said
    ]
    roles = {"rellac": "CUSTOMER", "tnega": "AGENT"}
    if live:
        parts = [{"Transcript": turn | {"ParticipantRole": roles[turn["ParticipantId"]]}} for turn in turns]
        content = {"Segments": [*parts, {"Categories": {}}]}
    else:
        parties = [{"ParticipantId": name, "ParticipantRole": role} for name, role in roles.items()]
        content = {"Participants": parties, "Transcript": turns}
    assert counts(load(content, mono=True)) == [5, 3]


@pytest.mark.parametrize("field", ["speaker", "start", "end", "text", "words"])
@pytest.mark.parametrize("with_words", [False, True])
def test_a_missing_field_loses_nothing_beside_two_channels(load, said, field, with_words):
    segments = copy.deepcopy(said) if with_words else only(said, "speaker", "start", "end", "text")
    segments[5].pop(field, None)
    found = load({"segments": segments})
    assert counts(found) == [5, 3]
    if with_words or field != "text":
        # Where a time is guessed, a last word may fall to the next segment.
        assert " ".join(found.segments.text[5:7]) == f"{said[5]['text']} {said[6]['text']}"
        assert found.segments.text[5] == said[5]["text"] or (field, with_words) == ("end", False)


def test_a_row_with_no_speaker_goes_to_the_louder_channel_or_is_refused(load, said):
    table = pd.DataFrame(only(said, "speaker", "start", "end"))
    table.loc[5, "speaker"] = None
    assert counts(load(table.to_csv(index=False), "call.csv")) == [5, 3]
    with pytest.raises(tl.TurnlabError, match=r"call\.csv.*speaker: row 6"):
        load(table.to_csv(index=False), "call.csv", mono=True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("call.csv", "metric,value\nttfb,0.2\n", r"column start\b"),
        ("call.json", {"segments": [{"text": "hello"}]}, "no times"),
        ("call.json", {"segments": [{"start": 1, "end": 90.5, "text": "another call"}]}, r"past.*end=90\.5"),
    ],
)
def test_an_unusable_file_beside_two_channels_is_set_aside(load, name, content, cause):
    found = load(content, name)
    assert counts(found) == [5, 3]
    assert noted(found, f"{name}.*{cause}")
    with pytest.raises(tl.TurnlabError, match=cause):
        load(content, name, mono=True)


def test_of_two_transcripts_the_fuller_is_used(load, said):
    load("1\n00:00:01,000 --> 00:00:02,000\nThis call\n", "call.srt")
    found = load({"segments": said})
    assert found.segments.text[0] == said[0]["text"]
    assert str(findings.spare_files(["call.srt"])) in found.notes


def test_a_diarizers_times_give_a_transcript_its_speakers(load, said):
    lines = [
        f"SPEAKER call 1 {u['start']} {u['end'] - u['start']:.3f} <NA> <NA> {u['speaker']}" for u in said
    ]
    load("\n".join(lines), "call.rttm", mono=True)
    found = load({"segments": only(said[2:], "start", "end", "text", "words")}, mono=True)
    assert counts(found) == [5, 3]
    assert found.segments.text[2:11].tolist() == [utterance["text"] for utterance in said[2:11]]


def test_both_ways_that_the_refusal_of_a_mono_mix_shows_work(load, said, tmp_path):
    with pytest.raises(tl.TurnlabError, match=r"whisperx \./call\.flac --diarize"):
        load("", "README.txt", mono=True)
    names = {"caller": "SPEAKER_01", "agent": "SPEAKER_00"}
    diarized = {"segments": [one | {"speaker": names[one["speaker"]]} for one in said]}
    assert counts(load(diarized, mono=True, caller="SPEAKER_01")) == [5, 3]
    (tmp_path / "call.json").unlink()
    table = pd.DataFrame(only(said, "speaker", "start", "end"))
    assert counts(load(table.to_csv(index=False), "call.csv", mono=True)) == [5, 3]


def test_a_words_table_may_call_its_column_text(call, tmp_path):
    call.words[["call_id", "speaker", "start", "end", "text"]].to_csv(tmp_path / "Words.csv", index=False)
    assert len(tl.load(tmp_path).words) == 69
    call.segments[["call_id", "speaker", "start", "end", "text"]].to_csv(
        tmp_path / "segments.csv", index=False
    )
    assert sorted(tl.load(tmp_path).segments.text) == sorted(call.segments.text)


def with_first_speaker(tmp_path, name):
    rows = f"speaker,start,end\n{name},0.5,1.75\ncaller,2.5,3.5\nagent,4.5,6\ncaller,6.5,7.5\n"
    (tmp_path / "call.csv").write_text(rows)
    return tl.load(tmp_path / "call.csv")


@pytest.mark.parametrize("name", ["caller:", "Caller 1", "[CALLER]", "caller_2", "Customer (Ann)", "Caller."])
def test_the_caller_is_known_whatever_comes_with_the_name(tmp_path, name):
    assert with_first_speaker(tmp_path, name).pauses.label.tolist() == ["hold", "end", "ambiguous"]


@pytest.mark.parametrize("name", ["calller", "the caller", "call"])
def test_a_name_much_like_the_callers_is_refused(tmp_path, name):
    with pytest.raises(tl.TurnlabError, match=f"'{name}'.*'caller'.*row 1"):
        with_first_speaker(tmp_path, name)


def test_a_third_speaker_counts_as_the_agent_with_a_note(tmp_path):
    found = with_first_speaker(tmp_path, "supervisor")
    assert found.segments.speaker[0] == "agent"
    assert noted(found, "agent: agent, supervisor")


def test_the_users_columns_of_a_table_of_segments_are_slices(tmp_path):
    (tmp_path / "segments.csv").write_text(
        "call_id,speaker,start,end,Task,label,contact\n"
        "a,agent,0,1,date,q,\na,caller,2,3,,x,ann@example.org\na,caller,3.5,4,,x,ann@example.org\n"
        "a,agent,5,6,confirm,q,\na,caller,7,8,yes_no,y,ann@example.org\na,agent,9,10,,q,\n"
    )
    found = tl.load(tmp_path)
    assert found.pauses.task.tolist() == ["date", "date", "yes_no"]
    assert found.pauses.segment_label.tolist() == ["x", "x", "y"]
    assert "contact" not in found.pauses
    assert str(findings.segment_columns_sliced(["task", "segment_label"])) in found.notes


def stretched(said):
    """Each word lasts until the next of its speaker, as some recognisers write them."""
    words = [word | {"speaker": u["speaker"]} for u in said for word in u["words"]]
    for word, following in itertools.pairwise(words):
        if word["speaker"] == following["speaker"]:
            word["end"] = following["start"]
    return words


@pytest.mark.parametrize("name", ["call.json", "call.csv"])
def test_words_that_run_across_pauses_give_only_the_text(load, said, name):
    words = stretched(said)
    found = load(words if name == "call.json" else pd.DataFrame(words).to_csv(index=False), name)
    assert counts(found) == [5, 3]
    assert found.segments.text[6] == "I was wondering if"
    assert found.words.end[found.words.text == "if"].item() == found.segments.end[6]


def test_a_table_of_whole_turns_gives_only_the_text(load, call):
    turns = call.turns[["speaker", "start", "end"]].assign(text="and so on and so forth")
    assert counts(load(turns.to_csv(index=False), "call.csv")) == [5, 3]
    assert counts(load(turns.drop(columns="text").to_csv(index=False), "call.csv")) == [0, 3]


def test_words_where_the_channel_is_silent_are_dropped_and_counted(load, said):
    words = [*stretched(said), {"word": "subscribe", "speaker": "agent", "start": 14.0, "end": 14.5}]
    found = load(words)
    assert "subscribe" not in " ".join([*found.words.text, *found.segments.text])
    assert noted(found, rf"\b1 of {len(words)} words.*silent")


def test_the_sound_decides_when_timed_words_have_the_roles_the_wrong_way_round(load, said):
    turned = [u | {"speaker": {"caller": "agent", "agent": "patient"}[u["speaker"]]} for u in said]
    found = load({"segments": turned})
    assert (found.calls.caller_channel[0], counts(found)) == (0, [5, 3])
    assert found.segments.text[6] == "I was wondering if"
    assert str(findings.about_files(["call.json"], call_speech._NAMES_NOTE)) in found.notes


def retell(said):
    role = {"caller": "user", "agent": "agent"}
    return [{"role": role[u["speaker"]], "content": u["text"], "words": u["words"]} for u in said]


@pytest.mark.parametrize("mono", [False, True])
@pytest.mark.parametrize("key", ["transcript_with_tool_calls", "scrubbed_transcript_with_tool_calls"])
def test_retells_unspoken_rows_and_order_change_nothing(load, said, key, mono):
    clean = load({"transcript_object": retell(said)}, mono=mono)
    rows = retell(said)[::-1]
    rows[3:3] = [
        {"role": "sms", "content": "Your code is 4 1 7"},
        {"role": "injected", "content": "Be brief"},
    ]
    found = load({key: rows}, mono=mono)
    pd.testing.assert_frame_equal(found.segments, clean.segments)
    assert counts(found) == [5, 3]


def test_pauses_after_a_transfer_to_a_person_are_not_the_bots(load, said):
    rows = retell(said)
    rows[-1]["role"] = rows[8]["role"] = "transfer_target"
    pauses = load({"transcript_object": rows}).pauses
    assert pauses.reason[pauses.start > said[8]["start"]].tolist() == ["transferred to a person"] * 3
    assert pauses.label[pauses.start < 16].tolist() == ["hold", "end", "hold", "hold"]
