import json
import re

import numpy as np
import pandas as pd
import pytest
import soundfile

import turnlab as tl
from tests.support import breakage
from tests.support.recorders import RATE, cut, encode, piped_mp3, sound_of, write
from turnlab._base.findings import corpus as findings
from turnlab.cli import main
from turnlab.corpus.health import problems
from turnlab.corpus.health.copies import SAME_SOUND

FIRST = "demo-002"


@pytest.fixture(scope="module")
def sounds(demo):
    """Four calls of 100.2 s in all, with 17 holds and 12 ends. The first has 5 holds and 3 ends."""
    calls = demo.calls[demo.calls.condition == "clean"].head(4)
    return {call["call_id"]: sound_of(call) for call in calls.to_dict("records")}


@pytest.fixture
def folder(sounds, tmp_path):
    """The three calls after the first, all sound."""
    for name in list(sounds)[1:]:
        write(tmp_path / "calls" / f"{name}.wav", sounds[name])
    return tmp_path / "calls"


def found(corpus):
    return corpus.health[["call_id", "problem"]].to_numpy().tolist()


def judged(corpus, call_id=FIRST):
    return corpus.pauses[(corpus.pauses.call_id == call_id) & (corpus.pauses.label != "ambiguous")]


def test_sound_calls_have_no_problem(sounds, folder):
    write(folder / f"{FIRST}.wav", sounds[FIRST])
    corpus = tl.load(folder)
    assert corpus.health.columns.tolist() == ["call_id", "problem", "detail"]
    assert corpus.health.empty
    assert corpus.pauses.label.value_counts().to_dict() == {"hold": 17, "end": 12}


def test_the_real_calls_have_no_problem(shared):
    assert tl.load(shared / "data" / "support-calls").health.empty
    assert tl.load(shared / "data" / "harper-valley").health.empty
    assert tl.load(shared / "data" / "bot-calls").health.empty


def staged(demo, path, *parts):
    """A call of demo speech. A part is a speaker, when they start, and for how many seconds they speak."""
    call = demo.select([FIRST])
    sound = sound_of(call.calls.iloc[0])
    samples = np.zeros((round((parts[-1][1] + 5) * RATE), 2))
    samples[:, 0] = np.random.default_rng(0).normal(0, 4e-4, len(samples))
    for who, at, seconds in parts:
        side, start = {"caller": (0, 11.69), "agent": (1, 0.31)}[who]
        piece = sound[round(start * RATE) :][: round(seconds * RATE), side]
        samples[round(at * RATE) :][: len(piece), side] += piece * np.hanning(len(piece)) ** 0.2
    return tl.load(write(path, samples))


@pytest.mark.parametrize(
    "parts",
    [
        # Both greet at once, and twice the bot's reply comes just as the caller tries again.
        "c0.3 a0.5 c6 c15 a15.3 c22 a31 c37 c46 a46.5 c53 a62",
        # The caller speaks three times while a tool call lasts.
        "a0.5 c5 c11 c17 a24 c29 a32",
        # Every reply lands on a caller who has just gone on.
        "a0.5 c5 c7.6 a8.2 c13 c15.6 a16.2 c21 c23.6 a24.2",
    ],
)
def test_a_slow_or_hasty_bot_is_no_broken_recording(demo, tmp_path, parts):
    kinds = {"c": ("caller", 1.8), "a": ("agent", 3.6)}
    said = [(kinds[part[0]][0], float(part[1:]), kinds[part[0]][1]) for part in parts.split()]
    assert staged(demo, tmp_path / "a.wav", *said).health.empty


def test_zeros_inside_words_are_no_holds(sounds, tmp_path):
    breakage.WAYS["0.4 s of zeros inside three words"].write(tmp_path, FIRST, sounds[FIRST])
    corpus = tl.load(tmp_path)
    assert found(corpus) == [[FIRST, "time inserted"]]
    assert judged(corpus).label.value_counts().to_dict() == {"hold": 5, "end": 3}


def test_a_brief_dropout_in_a_long_call_is_noted_and_no_hold(shared):
    corpus = tl.load(shared / "data" / "support-calls", agent="human")
    assert (corpus.pauses.reason == "time inserted").sum() == 2
    holed = corpus.pauses.call_id[corpus.pauses.reason == "time inserted"].unique()
    assert str(findings.brief_holes(holed)) in corpus.notes


def test_a_recorder_that_trims_silence_is_found(sounds, tmp_path):
    breakage.WAYS["silences trimmed to 0.3 s"].write(tmp_path, FIRST, sounds[FIRST])
    corpus = tl.load(tmp_path)
    assert found(corpus) == [[FIRST, "time removed"]]
    assert judged(corpus).empty


def test_a_track_that_loses_time_part_way_is_found(sounds, tmp_path):
    sound = np.concatenate(list(sounds.values()))
    lost = np.s_[28 * RATE : 31 * RATE]
    write(tmp_path / "a_caller.wav", sound[:, 0])
    write(tmp_path / "a_agent.wav", np.delete(sound[:, 1], lost))
    assert found(tl.load(tmp_path)) == [["a", "out of step"]]


def test_a_folder_with_the_bot_on_the_left_stops_and_names_caller(sounds, tmp_path):
    for name, sound in sounds.items():
        write(tmp_path / f"{name}.wav", sound[:, ::-1])
    with pytest.raises(tl.TurnlabError, match=r"4 of 4 calls.*caller right"):
        tl.load(tmp_path)
    assert tl.load(tmp_path, caller="right").pauses.label.value_counts().to_dict() == {"hold": 17, "end": 12}
    assert len(tl.load(tmp_path, caller="left").calls) == 4


def test_many_swapped_calls_do_not_vouch_for_each_other(demo, tmp_path):
    calls = demo.calls[demo.calls.condition == "clean"].head(7).to_dict("records")
    swapped = [call["call_id"] for call in calls[:3]]
    for call in calls:
        sound = sound_of(call)
        write(tmp_path / f"{call['call_id']}.wav", sound[:, ::-1] if call["call_id"] in swapped else sound)
    health = tl.load(tmp_path).health
    assert dict(zip(health.call_id, health.problem, strict=True)) == dict.fromkeys(swapped, "sides swapped")


def test_replies_too_quick_for_a_bot_show_the_sides_where_both_lines_are_noisy(demo, tmp_path):
    calls = demo.calls[demo.calls.condition == "clean"].head(16).to_dict("records")
    for call in calls:
        sound = sound_of(call, 8000)[:, ::-1]
        noisy = sound + np.random.default_rng(0).normal(0, 4e-4, sound.shape)
        soundfile.write(tmp_path / f"{call['call_id']}.wav", noisy, 8000)
    with pytest.raises(tl.TurnlabError, match=r"sooner.*replies[^:]*Set caller"):
        tl.load(tmp_path)


def test_a_callers_track_that_is_late_in_every_call_is_not_taken_for_a_swap(demo, tmp_path):
    calls = demo.calls[demo.calls.condition == "clean"].head(16).to_dict("records")
    for call in calls:
        breakage.late(breakage.CALLER, 0.5)(tmp_path, call["call_id"], sound_of(call))
    with pytest.raises(tl.TurnlabError, match=r"ahead.*noise.*agent_offset"):
        tl.load(tmp_path)
    offsets = pd.DataFrame({"call_id": [call["call_id"] for call in calls], "agent_offset": 0.5})
    offsets.to_csv(tmp_path / "calls.csv", index=False)
    assert tl.load(tmp_path).health.empty


@pytest.mark.parametrize(
    "way",
    [
        "agent silent",
        "caller silent",
        "agent dies at 40%",
        "caller dies at 40%",
        "noise 5 dB under the caller",
        "music 6 dB under the agent",
        "the mix on the caller's channel",
        "agent's file lacks its first 1.5 s",
        "agent's file lacks its last third",
        "caller's channel 1.5 s late",
        "agent's channel 1.5 s late",
        "a third of the file",
        "sides swapped",
    ],
)
def test_a_broken_call_is_named_and_gives_no_false_label(demo, sounds, folder, way):
    way = breakage.WAYS[way]
    way.write(folder, FIRST, sounds[FIRST])
    corpus = tl.load(folder)
    assert found(corpus) == [[FIRST, way.problem]]
    assert corpus.health.detail[0].endswith(problems.FIXES[way.problem])
    truth = judged(demo)
    for pause in judged(corpus).itertuples():
        assert (abs(truth.start[truth.label == pause.label] - pause.start) < 0.1).any()
    others = corpus.pauses[corpus.pauses.call_id != FIRST]
    assert others.label.value_counts().to_dict() == {"hold": 12, "end": 9}


def test_what_came_before_a_channel_died_is_kept(demo, sounds, tmp_path):
    turns = demo.turns[(demo.turns.call_id == FIRST) & (demo.turns.speaker == "agent")]
    died = turns.end.iloc[1] + 0.1
    sound = sounds[FIRST].copy()
    sound[round(died * RATE) :, 1] = 0
    corpus = tl.load(write(tmp_path / f"{FIRST}.flac", sound))
    assert found(corpus) == [[FIRST, "channel dies"]]
    assert re.search(r"agent's.* 10\.7 s", corpus.health.detail[0])
    truth = judged(demo)
    assert judged(corpus).label.tolist() == truth.label[truth.start < died].tolist() != []
    assert set(corpus.pauses.reason[corpus.pauses.start > died]) == {"channel dies"}


def test_a_noisy_line_that_drops_out_and_comes_back_is_found(sounds, tmp_path):
    sound = sounds[FIRST] + np.random.default_rng(0).normal(0, 0.001, sounds[FIRST].shape)
    sound[11 * RATE : 21 * RATE, 1] = 0
    corpus = tl.load(write(tmp_path / f"{FIRST}.wav", sound))
    assert found(corpus) == [[FIRST, "channel dies"]]
    assert not judged(corpus).start.between(11, 21).any()


def test_an_agent_that_breaks_off_in_mid_word_and_comes_back_is_found(sounds, tmp_path):
    sound = sounds[FIRST].copy()
    loudest = 10 * RATE + np.abs(sound[10 * RATE : 11 * RATE, 1]).argmax()
    sound[loudest : 21 * RATE, 1] = 0
    assert found(tl.load(write(tmp_path / f"{FIRST}.wav", sound))) == [[FIRST, "channel dies"]]


def test_a_caller_who_hangs_up_before_the_goodbye_is_no_problem(demo, sounds, tmp_path):
    sound = sounds[FIRST].copy()
    sound[round((judged(demo).start.max() + 0.3) * RATE) :, 0] = 0
    assert tl.load(write(tmp_path / "a.wav", sound)).health.empty


@pytest.mark.parametrize(("channel", "kept"), [(0, 0), (1, 8)])
def test_labels_outlast_the_agents_sound_but_not_the_callers(demo, sounds, tmp_path, channel, kept):
    breakage.silenced(channel, 0)(tmp_path, FIRST, sounds[FIRST])
    segments = demo.select([FIRST]).segments
    for party, own in segments.groupby("speaker"):
        own[["start", "end"]].to_csv(tmp_path / f"{FIRST}_{party}.csv", index=False)
    corpus = tl.load(tmp_path)
    assert found(corpus) == [[FIRST, "silent channel"]]
    assert len(judged(corpus)) == kept


def test_a_hole_in_a_file_is_no_hold(sounds, tmp_path):
    corpus = tl.load(encode(tmp_path / f"{FIRST}.mka", "flac", sounds[FIRST], lose=(6.5, 7)))
    assert found(corpus) == [[FIRST, "audio missing"]]
    assert not judged(corpus).start.between(6.4, 7.2).any()


def test_naming_the_caller_mends_a_swap(sounds, folder):
    write(folder / f"{FIRST}.wav", sounds[FIRST][:, ::-1])
    (folder / "calls.csv").write_text(f"call_id,caller\n{FIRST},right\n")
    corpus = tl.load(folder)
    assert corpus.health.empty
    assert len(judged(corpus)) == 8


def test_six_copies_are_one_caller(sounds, tmp_path):
    for number in range(6):
        write(tmp_path / f"call ({number}).flac", sounds[FIRST])
    corpus = tl.load(tmp_path)
    assert corpus.calls.call_id.tolist() == ["call (0)"]
    assert found(corpus) == [[f"call ({number})", "copy"] for number in range(1, 6)]
    assert len(corpus.pauses) == 8


def test_copies_are_known_by_their_sound_and_the_soundest_is_kept(sounds, folder):
    sound = sounds[FIRST]
    write(folder / "original.wav", sound)
    piped_mp3(folder / "softer, as an mp3.mp3", sound / 4, 16_000)
    write(folder / "trimmed.wav", sound[round(2.01 * RATE) :], 8000, subtype="ULAW")
    write(folder / "turned round.wav", sound[:, ::-1])
    cut(write(folder / "a.wav", sound), 0.6)
    write(folder / "two tracks_user.wav", sound[:, 0])
    write(folder / "two tracks_bot.wav", sound[:, 1])
    corpus = tl.load(folder)
    assert corpus.calls.call_id.tolist() == [*list(sounds)[1:], "original"]
    assert corpus.health.problem.tolist() == ["copy"] * 5
    assert corpus.health.detail.str.startswith(f"{SAME_SOUND}original").all()


def test_the_same_prompts_to_another_caller_are_no_copy(sounds, tmp_path):
    first, second = (sounds[name][: 20 * RATE] for name in list(sounds)[:2])
    write(tmp_path / "a.wav", first)
    write(tmp_path / "b.wav", np.column_stack([second[:, 0], first[:, 1]]))
    assert len(tl.load(tmp_path).calls) == 2


def test_among_labelled_clips_a_copy_keeps_its_labels_and_is_no_new_caller(sounds, tmp_path):
    turn = sounds[FIRST][4 * RATE : 9 * RATE, 0]
    clips = {"a.wav": turn, "again.flac": turn / 2, "its start.wav": turn[: 4 * RATE], "mute.wav": 0 * turn}
    for name, samples in clips.items():
        write(tmp_path / name, samples)
    pd.DataFrame({"file": list(clips), "start": 3.7, "end": 4, "label": "end"}).to_csv(
        tmp_path / "pauses.csv", index=False
    )
    corpus = tl.load(tmp_path)
    assert found(corpus) == [["again", "copy"], ["mute", "silent channel"]]
    assert corpus.pauses.group.tolist() == ["a", "a", "its start", "mute"]
    assert set(corpus.pauses.label) == {"end"}


def test_health_is_saved_and_follows_a_selection(sounds, folder, tmp_path):
    cut(write(folder / f"{FIRST}.wav", sounds[FIRST]), 1 / 3)
    write(folder / "the same again.wav", sounds["demo-004"])
    corpus = tl.load(folder)
    assert found(corpus) == [[FIRST, "cut short"], ["the same again", "copy"]]
    assert re.search(r"\b9\.0 s.* 27\.0 s", corpus.health.detail[0])
    corpus.save(tmp_path / "saved")
    pd.testing.assert_frame_equal(tl.load(tmp_path / "saved").health, corpus.health)
    assert found(corpus.select([FIRST, "demo-007"])) == [[FIRST, "cut short"]]
    assert corpus.select(["demo-007"]).health.empty


def test_a_mixed_folder_gives_a_report_that_names_the_broken_calls_and_uses_the_rest(
    demo, sounds, folder, tmp_path, capsys
):
    broken = {
        "lost <agent>": "agent dies at 40%",
        "swapped": "sides swapped",
        "short": "a third of the file",
        "late": "agent's file lacks its first 1.5 s",
    }
    clean = demo.calls[demo.calls.condition == "clean"].iloc[[0, 4, 5, 6]].to_dict("records")
    for (name, way), call in zip(broken.items(), clean, strict=True):
        breakage.WAYS[way].write(folder, name, sound_of(call))
    write(folder / "demo-004 (1).flac", sounds["demo-004"])
    expected = {name: breakage.WAYS[way].problem for name, way in broken.items()} | {"demo-004 (1)": "copy"}

    (folder / "hung up.wav").touch()

    assert main(["inspect", str(folder)]) == 0
    printed = capsys.readouterr().out
    assert all(f"{name}: {problem}. " in printed for name, problem in expected.items())

    out = tmp_path / "run"
    options = ["-p", "corpus", str(folder), "-p", "detector", "silence"]
    assert main(["run", "errors", *options, "--out", str(out)]) == 0
    opening = (out / "report.html").read_text().partition("Measured on")[0]
    printed = capsys.readouterr().out
    for text in (opening, printed):
        assert "Left out 4 of 9 calls: 1 could not be read, 1 found to be a copy, 1 broken (" in text
        assert "hung up.wav cannot be read" in text
    named = dict(re.findall(r"<li><b>(.*?): (.*?)\.</b>", opening))
    assert named == {name.replace("<", "&lt;").replace(">", "&gt;"): kind for name, kind in expected.items()}
    recorded = json.loads((out / "manifest.json").read_text())["corpus"]["health"]
    assert recorded == {"calls": 4, "problems": dict.fromkeys(set(expected.values()) - {"copy"}, 1)}
    outcomes = pd.read_parquet(out / "outcomes.parquet")
    used = outcomes.call_id[outcomes.label != "ambiguous"]
    assert used.isin(list(sounds)[1:]).sum() == 21
    assert not used.isin(["swapped", "late", "demo-004 (1)"]).any()

    (tmp_path / "rules.yaml").write_text("max_unhealthy: 3\n")
    assert main(["gate", str(out), "--rules", str(tmp_path / "rules.yaml")]) == 1
    assert "4 recordings with a problem" in capsys.readouterr().out
