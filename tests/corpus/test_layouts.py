"""Folders as recorders leave them. Each must give the labels of the same calls in plain stereo files."""

import json

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorders import RATE, declare, encode, piped_mp3, sound_of, write
from turnlab._base.findings import corpus as findings

LATE = round(1.5 * RATE)


@pytest.fixture(scope="module")
def sounds(demo):
    calls = demo.calls[demo.calls.condition == "clean"].head(4)
    return {call["call_id"]: sound_of(call) for call in calls.to_dict("records")}


@pytest.fixture(scope="module")
def sound(sounds):
    return sounds["demo-002"]


@pytest.fixture(scope="module")
def intact(sounds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    for name, sound in sounds.items():
        write(folder / f"{name}.wav", sound)
    return tl.load(folder)


def assert_intact(corpus, intact, calls=4):
    truth = intact.select(intact.calls.call_id[:calls])
    assert corpus.calls.duration.tolist() == pytest.approx(truth.calls.duration.tolist(), abs=0.05)
    assert corpus.pauses.label.tolist() == truth.pauses.label.tolist()
    for column in ("start", "duration"):
        assert corpus.pauses[column].tolist() == pytest.approx(truth.pauses[column].tolist(), abs=0.1)
    assert corpus.health.empty
    assert corpus.excluded == ()


def test_containers(intact, sounds, tmp_path):
    codecs = {"m4a": "aac", "webm": "libopus", "mp4": "aac", "mka": "flac"}
    for (name, sound), (ending, codec) in zip(sounds.items(), codecs.items(), strict=True):
        encode(tmp_path / f"{name}.{ending}", codec, sound)
    corpus = tl.load(tmp_path)
    assert_intact(corpus, intact)
    assert corpus.calls.codec.tolist() == ["aac", "opus", "aac", "flac"]
    assert corpus.pauses.label.value_counts().to_dict() == {"hold": 17, "end": 12}


def test_piped_mp3(intact, sounds, tmp_path):
    for name, sound in sounds.items():
        piped_mp3(tmp_path / f"{name}.mp3", sound, 24_000)
    assert_intact(tl.load(tmp_path), intact)


def test_unfinished_headers(intact, sounds, tmp_path):
    for name, sound in sounds.items():
        declare(write(tmp_path / f"{name}.wav", sound), 0)
    assert_intact(tl.load(tmp_path), intact)


def test_mixes_beside_their_tracks(intact, sounds, tmp_path):
    for number, sound in enumerate(sounds.values()):
        for name, track in {"user": sound[:, 0], "bot": sound[:, 1], "merged": sound.sum(axis=1)}.items():
            write(tmp_path / f"{name}_20260101_12000{number}.wav", track)
    corpus = tl.load(tmp_path)
    assert_intact(corpus, intact)
    mixes = [f"merged_20260101_12000{number}.wav" for number in range(len(sounds))]
    assert str(findings.spare_files(mixes)) in corpus.notes


@pytest.mark.parametrize(
    ("own", "spare", "channels"),
    [
        ("7_{}.wav", "7.wav", 1),
        ("7_{}.wav", "7.wav", 2),
        ("7_{}.wav", "7_Stereo.flac", 2),
        ("7_{}.wav", "7_room.wav", 1),
        ("7_{}.wav", "7_caller.aiff", 1),
        ("7/{}.wav", "7/mixed.wav", 1),
        ("{}/7.wav", "combined/7.wav", 1),
        ("7.wav", "7.mp3", 2),
        ("7.wav", "7_mono.wav", 1),
        ("7.wav", "7_caller.wav", 1),
        ("7-stereo.wav", "7-mono.wav", 1),
        ("7.wav", "7_mix.wav", 0),
    ],
)
def test_a_spare_recording_is_set_aside(intact, sound, tmp_path, own, spare, channels):
    if "{}" in own:
        write(tmp_path / own.format("caller"), sound[:, 0])
        write(tmp_path / own.format("agent"), sound[:, 1])
    else:
        write(tmp_path / own, sound)
    if channels == 0:
        (tmp_path / spare).write_bytes(b"")
    else:
        write(tmp_path / spare, sound if channels == 2 else sound[:, 0])
    corpus = tl.load(tmp_path)
    assert_intact(corpus, intact, 1)
    set_aside = "7_caller.wav" if spare == "7_caller.aiff" else spare  # Of two equal copies, the later name.
    assert str(findings.spare_files([set_aside])) in corpus.notes


def test_a_transcript_named_after_the_mix_goes_with_the_tracks(demo, sound, tmp_path):
    for name, track in {"user": sound[:, 0], "bot": sound[:, 1], "merged": sound.sum(axis=1)}.items():
        write(tmp_path / f"{name}_1.wav", track)
    words = demo.select(["demo-002"]).words.rename(columns={"text": "word"})[["word", "start", "end"]]
    segment = {"start": 0, "end": words.end.max(), "text": "all", "words": words.to_dict("records")}
    (tmp_path / "merged_1.json").write_text(json.dumps({"segments": [segment]}))
    assert len(tl.load(tmp_path).words) == 69


def test_transcripts_of_mixes_that_share_a_name_go_to_their_own_calls(sounds, tmp_path):
    for name in list(sounds)[:2]:
        for party, track in zip(("user", "bot", "mix"), [*sounds[name].T, sounds[name][:, 0]], strict=True):
            write(tmp_path / name / f"{party}.wav", track)
        (tmp_path / name / "mix.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{name}\n")
    said = tl.load(tmp_path).segments.query("text != ''")
    assert said.text.tolist() == said.call_id.tolist() == list(sounds)[:2]


def test_two_calls_of_one_name_are_still_refused(sounds, tmp_path):
    write(tmp_path / "a.wav", sounds["demo-002"])
    write(tmp_path / "a.flac", sounds["demo-008"])
    with pytest.raises(tl.TurnlabError, match=r"a\.(wav|flac).*a\.(wav|flac).*'a'"):
        tl.load(tmp_path)


def test_stereo_calls_named_like_parties_stay_two_calls(intact, sounds, tmp_path):
    write(tmp_path / "agent_1.wav", sounds["demo-002"])
    write(tmp_path / "user_1.wav", sounds["demo-004"])
    assert_intact(tl.load(tmp_path), intact, 2)


def test_stated_offsets_are_applied_and_unstated_ones_are_found(intact, sounds, tmp_path):
    for name, sound in sounds.items():
        write(tmp_path / f"{name}_user.flac", sound[:, 0])
        write(tmp_path / f"{name}_agent.flac", sound[LATE:, 1])
    unstated = tl.load(tmp_path)
    assert unstated.health.problem.tolist() == ["out of step"] * 4
    assert set(unstated.pauses.label) == {"ambiguous"}
    pd.DataFrame({"call_id": list(sounds), "agent_offset": 1.5}).to_csv(tmp_path / "calls.csv", index=False)
    corpus = tl.load(tmp_path)
    assert_intact(corpus, intact)
    assert corpus.pauses.duration[corpus.pauses.label == "end"].median() == pytest.approx(0.9, abs=0.02)


def test_an_offset_moves_a_partys_own_labels_too(demo, intact, sound, tmp_path):
    segments = demo.select(["demo-002"]).segments
    for party, channel, late in (("caller", 0, 1.5), ("agent", 1, 0)):
        write(tmp_path / f"a_{party}.wav", sound[round(late * RATE) :, channel])
        times = segments.loc[segments.speaker == party, ["start", "end"]] - late
        times.round(3).to_csv(tmp_path / f"a_{party}.csv", index=False)
    (tmp_path / "calls.csv").write_text("call_id,caller_offset\na,1.5\n")
    assert_intact(tl.load(tmp_path), intact, 1)


def test_an_offset_moves_a_channel_of_a_stereo_file(demo, sound, tmp_path):
    write(tmp_path / "a.wav", np.column_stack([sound[:, 1], np.roll(sound[:, 0], -LATE)]))
    (tmp_path / "calls.csv").write_text("call_id,caller,caller_offset\na,right,1.5\n")
    corpus = tl.load(tmp_path)
    assert corpus.pauses.start.tolist() == pytest.approx(
        demo.select(["demo-002"]).pauses.start.tolist(), abs=0.1
    )
    assert corpus.health.empty


def test_webrtc_tracks_start_when_their_files_say(intact, sound, tmp_path):
    """Each holds one voice on both channels, and the room's clock has run for a while."""
    encode(tmp_path / "a_user.mka", "libopus", sound[LATE:, [0, 0]], starts=[21.5])
    encode(tmp_path / "a_bot.mka", "libopus", sound[:, [1, 1]], starts=[20])
    corpus = tl.load(tmp_path)
    assert corpus.calls[["caller_offset", "agent_offset"]].iloc[0].tolist() == pytest.approx(
        [1.5, 0], abs=0.001
    )
    assert_intact(corpus, intact, 1)


def test_linked_folders_are_followed_once(intact, sounds, tmp_path):
    calls, elsewhere = tmp_path / "calls", tmp_path / "elsewhere"
    write(calls / "real" / "a.wav", sounds["demo-002"])
    write(elsewhere / "b.wav", sounds["demo-004"])
    write(tmp_path / "not a call of the folder.wav", sounds["demo-007"])
    links = {
        "latest": calls / "real",
        "linked": elsewhere,
        "loop": calls,
        "up": tmp_path,
        "self": calls / "self",
    }
    for name, target in links.items():
        (calls / name).symlink_to(target)
    (elsewhere / "back").symlink_to(calls)
    corpus = tl.load(calls)
    assert corpus.calls.call_id.tolist() == ["a", "b"]
    assert_intact(corpus, intact, 2)


def test_each_subfolder_may_have_its_calls_table(sounds, tmp_path):
    for day, name, speaker in (("monday", "demo-002", "Ann"), ("tuesday", "demo-004", "ann")):
        write(tmp_path / day / "1.wav", sounds[name])
        (tmp_path / day / "calls.csv").write_text(f"call_id,speaker,task\n1,{speaker},{day}'s\n")
    assert tl.load(tmp_path).calls[["call_id", "group", "task"]].to_numpy().tolist() == [
        ["monday/1", "Ann", "monday's"],
        ["tuesday/1", "Ann", "tuesday's"],
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "metric,value\nttfb,0.3\n"),
        ("a.jsonl", '{"type": "heartbeat"}\n'),
        ("a.json", '{"cost": 0.1}'),
        ("a.txt", "Called about an order."),
        ("a.srt", "Subtitles could not be made."),
    ],
)
def test_a_spare_file_named_after_a_call_does_not_refuse_it(intact, sound, tmp_path, name, content):
    write(tmp_path / "a.wav", sound)
    (tmp_path / name).write_text(content)
    corpus = tl.load(tmp_path)
    assert_intact(corpus, intact, 1)
    assert any(name in note for note in corpus.notes)


def test_livekit_sessions_are_named_by_their_folders(intact, sounds, tmp_path):
    for number, name in enumerate(list(sounds)[:2]):
        write(tmp_path / "day" / f"session-{number}" / "audio.ogg", sounds[name], subtype="OPUS")
        (tmp_path / "day" / f"session-{number}" / "session_report.json").write_text('{"events": []}')
    corpus = tl.load(tmp_path)
    assert corpus.calls.call_id.tolist() == ["session-0", "session-1"]
    assert_intact(corpus, intact, 2)
    for alone in ("session-1", "session-1/audio.ogg"):
        assert tl.load(tmp_path / "day" / alone).calls.call_id.tolist() == ["session-1"]


def test_a_stereo_file_for_each_party_with_one_side_silent_is_one_call(demo, tmp_path):
    sound = sound_of(demo.select(["demo-002"]).calls.iloc[0])
    write(tmp_path / "7_caller.wav", sound * [1, 0])
    write(tmp_path / "7_agent.wav", sound * [0, 1])
    corpus = tl.load(tmp_path)
    assert (corpus.calls.call_id.tolist(), corpus.health.empty) == (["7"], True)
    assert corpus.pauses.label.value_counts().to_dict() == {"hold": 5, "end": 3}


def test_tracks_with_other_names_beside_their_mix_suggest_the_word_for_caller(demo, tmp_path):
    sound = sound_of(demo.select(["demo-002"]).calls.iloc[0])
    for name, track in {"incoming": sound[:, 0], "outgoing": sound[:, 1], "mixed": sound.sum(axis=1)}.items():
        write(tmp_path / "session" / f"{name}_0412.wav", track)
    with pytest.raises(tl.TurnlabError, match="-p caller incoming"):
        tl.load(tmp_path)
    corpus = tl.load(tmp_path, caller="incoming")
    assert (corpus.pauses.label.value_counts().to_dict(), corpus.excluded) == ({"hold": 5, "end": 3}, ())
