import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
import soundfile

import turnlab as tl
from perf import recovery
from tests.support.recorders import RATE, sound_of, write
from turnlab._base.findings import corpus as findings
from turnlab.audio import decoding
from turnlab.audio.reader import track_of
from turnlab.cli import main


@pytest.fixture(scope="module")
def call(demo):
    return demo.select(["demo-002"])


@pytest.fixture(scope="module")
def sound(call):
    return sound_of(call.calls.iloc[0])


def assert_same_pauses(found, truth):
    found, truth = (corpus.pauses[corpus.pauses.label != "ambiguous"] for corpus in (found, truth))
    assert found.label.tolist() == truth.label.tolist()
    # Where the agent is already talking, its leak can cover the caller's last soft sound.
    assert (abs(found.start.to_numpy() - truth.start) <= np.where(truth.duration > 0, 0.1, 0.2)).all()


def test_demo_calls_without_their_labels_get_them_back(demo, tmp_path):
    chosen = demo.select(demo.calls.groupby("condition").head(5).call_id)
    assert recovery.recovered(chosen, recovery.relabelled(chosen, tmp_path)).mean() >= 0.95


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.WAV", 8000, "ULAW"),
        ("a.wav", 8000, "ALAW"),
        ("a.wav", 44100, "FLOAT"),
        ("Звонок №1.Flac", 22050, "PCM_24"),
        ("a.ogg", 48000, "OPUS"),
        ("a.mp3", 32000, "MPEG_LAYER_III"),
    ],
)
def test_every_format_gives_the_same_pauses(call, sound, tmp_path, name, rate, subtype):
    write(tmp_path / name, sound, rate, subtype=subtype)
    found = tl.load(tmp_path)
    assert_same_pauses(found, call)
    assert found.calls.label_source[0] == "rule"
    side = findings.caller_side({"channel 0 (left)": 1})
    assert set(map(str, [side, findings.labels_favour_silero(), findings.agent_is_a_bot()])) <= set(
        found.notes
    )


@pytest.mark.parametrize(
    ("own", "other", "caller", "call_id"),
    [
        ("x_1_Caller.wav", "X_1_AGENT.flac", None, "x_1"),
        ("user/7.wav", "bot/7.wav", None, "7"),
        ("day/customer-7.wav", "day/agent-7.wav", None, "7"),
        ("7/caller.wav", "7/agent.wav", None, "7"),
        ("通話_顧客.wav", "通話_担当.wav", "顧客", "通話"),
        ("café_agent.wav", unicodedata.normalize("NFD", "café_caller.wav"), "Agent", "café"),
        ("x.1.wav", "x.0.wav", 1, "x"),
    ],
)
def test_files_are_paired_by_name(call, sound, tmp_path, own, other, caller, call_id):
    write(tmp_path / own, sound[:, 0]), write(tmp_path / other, sound[:, 1])
    (tmp_path / "._junk.wav").write_bytes(b"\0")
    found = tl.load(tmp_path, caller=caller)
    assert found.calls.call_id[0].lower() == call_id
    assert_same_pauses(found, call)


def test_the_callers_channel_is_an_option_or_a_column(demo, call, sound, tmp_path):
    write(tmp_path / "a.wav", sound[:, ::-1])
    found = tl.load(tmp_path, caller=1)
    assert_same_pauses(found, call)
    assert found.notes[0] == str(findings.caller_side({"channel 1 (right)": 1}))
    write(tmp_path / "b.wav", sound_of(demo.calls.iloc[3]))
    write(tmp_path / "c.wav", sound_of(demo.calls.iloc[6]))
    rows = (
        "File;Speaker;Caller;Task;Duration\nA.wav;007x;right;=1+1;5\n\nb.wav;007X;;order;6\nz.wav;1;0;x;7\n"
    )
    (tmp_path / "Calls.CSV").write_text(rows, encoding="utf-8-sig")
    found = tl.load(tmp_path)
    assert found.calls[["group", "caller_channel", "task"]].to_numpy().tolist() == [
        ["007x", 1, "=1+1"],
        ["007x", 0, "order"],
        ["c", 0, "unknown"],
    ]
    assert set(found.pauses.task) == {"=1+1", "order", "unknown"}
    assert found.notes[-2:] == (
        str(findings.rows_without_call("Calls.CSV", ["z"])),
        str(findings.calls_without_row(["Calls.CSV"], ["c"])),
    )


def delayed(samples, seconds):
    return np.pad(samples, (round(seconds * RATE), 0))[: len(samples)]


@pytest.mark.parametrize(
    "kind", ["echo", "passing echo", "ringing echo", "crosstalk", "quiet", "digital silence"]
)
def test_hard_lines_give_the_same_pauses(call, sound, tmp_path, kind):
    caller, agent = sound.T
    time = np.arange(len(agent)) / RATE
    room = np.random.default_rng(0).normal(size=3000) * np.exp(-np.arange(3000) / 600)
    spoken = np.zeros(len(time), dtype=bool)
    for segment in call.segments.query("speaker == 'caller'").itertuples():
        spoken |= (segment.start <= time) & (time < segment.end)
    channels = {
        "echo": (caller + 0.1 * delayed(agent, 0.15), agent),
        "passing echo": (caller + 0.1 * delayed(agent, 0.15) * (time > 12), agent),
        "ringing echo": (
            caller + delayed(np.convolve(agent, 0.1 * room / np.linalg.norm(room))[: len(time)], 0.3),
            agent,
        ),
        "crosstalk": (caller + 0.15 * agent, agent + 0.15 * caller),
        "quiet": (0.03 * caller, agent),
        "digital silence": (caller * spoken, agent),
    }[kind]
    found = tl.load(write(tmp_path / "a.wav", np.column_stack(channels), subtype="FLOAT"))
    assert_same_pauses(found, call)
    assert len(found.segments) <= len(call.segments) + 1


@pytest.mark.parametrize("kind", ["chords", "song"])
def test_pauses_under_hold_music_are_ambiguous(call, sound, tmp_path, kind):
    time = np.arange(4 * len(sound)) / RATE
    if kind == "chords":
        pitch = 220 * 2 ** (np.random.default_rng(0).integers(12, size=400)[(time * 3).astype(int)] / 12)
        music = sum(0.05 * np.sin(2 * np.pi * pitch * ratio * time) for ratio in (1, 1.25, 1.5, 2))
    else:
        voice = sound[:, 1][np.convolve(np.abs(sound[:, 1]), np.ones(400), "same") > 1]
        music = np.resize(voice, len(time))
    on_hold = np.column_stack([np.tile(sound[:, 0], 4), music])
    found = tl.load(write(tmp_path / "a.wav", np.concatenate([sound, on_hold])))
    assert_same_pauses(found, call)
    assert "hold music" in found.pauses.reason.iloc[-1]


def test_a_call_that_nobody_answers_has_no_holds(sound, tmp_path):
    found = tl.load(write(tmp_path / "a.wav", sound * [1, 0]))
    assert set(found.pauses.reason) == {"the agent never speaks"}


@pytest.mark.parametrize(("channels", "message"), [(1, "no partner"), (2, "mono mix")])
def test_a_mono_mix_is_explained(sound, tmp_path, channels, message):
    write(tmp_path / "a.wav", np.column_stack([sound.sum(axis=1)] * channels))
    with pytest.raises(tl.TurnlabError, match=f"a.wav.*{message}.*label file"):
        tl.load(tmp_path)


@pytest.mark.parametrize("damage", ["header", "body", "empty"])
def test_a_corrupt_file_is_listed_or_stops_the_run(sound, tmp_path, damage):
    whole = write(tmp_path / "good.flac", sound).read_bytes()
    (tmp_path / "bad.flac").write_bytes({"header": b"junk" * 99, "body": whole[:100], "empty": b""}[damage])
    with pytest.raises(tl.TurnlabError, match=r"bad\.flac"):
        tl.load(tmp_path, on_error="stop")
    found = tl.load(tmp_path)
    assert found.calls.call_id.tolist() == ["good"]
    assert [reason.split()[0] for reason in found.excluded] == ["bad.flac"]


def test_a_folder_of_mostly_unreadable_calls_stops(sound, tmp_path):
    write(tmp_path / "good.flac", sound)
    for name in ("a.wav", "b.wav"):
        (tmp_path / name).touch()
    with pytest.raises(tl.TurnlabError, match=r"2 of 3 calls.*a\.wav.*exclude"):
        tl.load(tmp_path)
    assert len(tl.load(tmp_path, on_error="exclude").excluded) == 2


def test_a_damaged_table_of_many_calls_stops_the_load(sound, tmp_path):
    write(tmp_path / "a.flac", sound)
    (tmp_path / "segments.csv").write_text("call_id,speaker,start,end\na,caller,2,1\n")
    with pytest.raises(tl.TurnlabError, match=r"segments\.csv.*before.*row 2"):
        tl.load(tmp_path)


def test_a_call_past_the_limit_is_refused_by_its_header(sound, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "LONGEST_CALL", 5)
    monkeypatch.setattr(soundfile.SoundFile, "read", None)
    with pytest.raises(tl.TurnlabError, match=r"a\.wav.*limit.*hours"):
        tl.load(write(tmp_path / "a.wav", sound))


def with_speakers(table, caller, agent):
    return table.assign(speaker=np.where(table.speaker == "caller", caller, agent))[
        ["speaker", "start", "end"]
    ]


def test_labels_name_the_speakers_and_the_audio_tells_their_channels(call, sound, tmp_path):
    write(tmp_path / "a.wav", sound[:, ::-1])
    with_speakers(call.segments, "Customer", "Bot").to_csv(tmp_path / "A.csv", index=False)
    found = tl.load(tmp_path)
    assert found.calls.caller_channel[0] == 1
    assert set(found.segments.end) == set(call.segments.end)
    with pytest.raises(tl.TurnlabError, match=r"A\.csv.*caller.*agent's side"):
        tl.load(tmp_path, caller=0)
    with_speakers(call.segments, "B", "A").to_csv(tmp_path / "A.csv", index=False)
    assert_same_pauses(tl.load(tmp_path, caller=1), call)


def test_labels_make_a_mono_mix_or_no_audio_usable(call, sound, tmp_path):
    with_speakers(call.segments, "B", "A").assign(call_id="a").to_csv(tmp_path / "segments.csv", index=False)
    with pytest.raises(tl.TurnlabError, match=r"caller\?.*'A', 'B'"):
        tl.load(tmp_path)
    assert_same_pauses(tl.load(tmp_path, caller="b"), call)
    write(tmp_path / "a.wav", sound.sum(axis=1))
    found = tl.load(tmp_path, caller="B")
    assert_same_pauses(found, call)
    assert found.has_audio


def test_labels_past_the_end_of_the_audio_are_named(sound, tmp_path):
    write(tmp_path / "a.wav", sound)
    (tmp_path / "a.csv").write_text("speaker,start,end\ncaller,1,2\nagent,3,99\n")
    with pytest.raises(tl.TurnlabError, match=r"a\.csv: past.*end=99"):
        tl.load(tmp_path)


def test_a_transcript_adds_words_to_the_times_from_the_audio(call, sound, tmp_path):
    write(tmp_path / "a.wav", sound)
    words = call.words.rename(columns={"text": "word"})[["word", "start", "end"]].to_dict("records")
    transcript = {"segments": [{"start": 0, "end": words[-1]["end"], "text": "all", "words": words}]}
    (tmp_path / "a.wav.json").write_text(json.dumps(transcript))
    found = tl.load(tmp_path)
    assert_same_pauses(found, call)
    assert (found.words.speaker == call.words.sort_values("start", ignore_index=True).speaker).mean() > 0.9
    assert (found.segments.text != "").mean() > 0.8


def test_a_pause_has_the_language_of_the_word_before_it(tmp_path):
    rows = [("caller", 0, 1, "hello", "en"), ("caller", 2, 3, "hola", "es"), ("agent", 4, 6, "sí", "es")]
    pd.DataFrame(rows, columns=["speaker", "start", "end", "word", "language"]).to_csv(tmp_path / "a.csv")
    assert tl.load(tmp_path).pauses.language.tolist() == ["en", "es"]


def test_whisper_adds_words_inside_the_speech(call, sound, tmp_path):
    pytest.importorskip("transformers")
    found = tl.load(write(tmp_path / "a.wav", sound[: 9 * RATE]), transcribe="openai/whisper-tiny")
    said, heard = (set(" ".join(c.words.text[c.words.end < 9]).lower().split()) for c in (call, found))
    assert len(said & heard) >= 0.6 * len(said)
    for word in found.words.itertuples():
        own = found.segments[found.segments.speaker == word.speaker]
        assert ((own.start <= word.start) & (word.end <= own.end)).any()


def test_real_calls_have_no_speech_in_their_holds(shared):
    found = tl.load(shared / "data" / "support-calls", agent="human")
    holds = found.pauses[found.pauses.label == "hold"]
    assert len(holds) > 40
    tracks = {row["call_id"]: track_of(row, "caller") for row in found.calls.to_dict("records")}
    for pause in holds.itertuples():
        before, during = (
            tracks[pause.call_id].read(start, end, 8000).std()
            for start, end in ((pause.start - 1, pause.start), (pause.start, pause.start + pause.duration))
        )
        assert during < before / 4, pause.pause_id


def test_inspect_prints_what_was_understood(sound, tmp_path, capsys):
    write(tmp_path / "a.wav", sound), write(tmp_path / "b.wav", sound[:, 0])
    (tmp_path / "x.csv").write_text("Speaker;Start;End;Text\nA;0,5;1,5;\x1b[2J\n")
    assert main(["inspect", str(tmp_path)]) == main(["inspect", str(tmp_path / "x.csv")]) == 0
    printed = capsys.readouterr().out
    for part in (
        "1 call in 1 group",
        "Excluded: b.wav is mono",
        "Format csv: 1 segment",
        "0.500 s to 1.500 s",
    ):
        assert part in printed
    assert "\x1b" not in printed
