"""Which files make a call: the survey's rules, and the calls table that outranks them."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorders import write
from tests.support.scripted_calls import dialogue, record, stamped
from turnlab._base.findings import corpus as findings
from turnlab.cli import main
from turnlab.corpus.readers import recordings
from turnlab.corpus.readers.names import CallNames
from turnlab.corpus.readers.survey import survey


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def loaded(folder):
    """The corpus, and each file's row of the survey."""
    files = survey(folder)
    corpus = recordings.read(folder, caller=None, limit=None, min_hold=0.2, surveyed=files)
    return corpus, files.table().set_index("file")


def assert_whole(corpus, *timelines):
    """The calls are these dialogues, with each party's words on their own channel."""
    assert corpus.pauses.label.value_counts().to_dict() == {
        "hold": 3 * len(timelines),
        "end": 3 * len(timelines),
    }
    assert corpus.excluded == ()
    for (_, segments), timeline in zip(corpus.segments.groupby("call_id"), timelines, strict=True):
        for party in ("caller", "agent"):
            said = " ".join(text for who, _, _, text in timeline if who == party)
            assert " ".join(segments.text[segments.speaker == party]).split() == said.split()


@pytest.mark.parametrize(
    ("recording", "text"),
    [
        ("recordings/call-0{}", "transcripts/transcript-0{}"),
        ("recordings/call0{}", "Transcripts/Transcript_{}"),
        ("out/wavs/{}", "out/whisper/{}"),
        ("audio/0{}_booking", "text/transcript-0{}"),
        ("call-{}", "call-{}-final"),
        ("recordings/2026_call_{}_CA8f3", "transcripts/2026_call_{}_booking"),
        ("run-{}/CA8f3", "run-{}/dialog"),
        ("run-{}/audio/recording", "run-{}/transcripts/transcript"),
        ("audio/run-{}-audio/RM_x_audio", "run-{}"),
        ("day-{}/1", "transcripts/day-{}/1"),
        ("callRecording{}", "docs/CallTranscript{}"),
    ],
)
def test_a_text_finds_the_recording_that_it_is_named_after(recording, text):
    names = CallNames()
    for number in (1, 2, 12):
        names.add(str(number), recording.format(number))
    assert [[match.call for match in names.find(text.format(n))] for n in (1, 2, 12)] == [
        ["1"],
        ["2"],
        ["12"],
    ]
    assert len(names.find(text.format(3))) != 1


def test_transcripts_in_a_folder_of_their_own_are_used_and_a_stray_is_named(tmp_path):
    timelines = [record(tmp_path / f"recordings/call-0{n}.flac", dialogue(n)) for n in (1, 2)]
    for number, timeline in enumerate([*timelines, timelines[0]], 1):
        put(tmp_path / f"transcripts/transcript-0{number}.txt", stamped(timeline))
    corpus, files = loaded(tmp_path)
    assert_whole(corpus, *timelines)
    assert files.call.tolist() == ["call-01", "call-02", "call-01", "call-02", ""]
    assert files.role.tolist() == ["recording", "recording", "transcript", "transcript", "not used"]
    assert any("transcript-03.txt" in note and "--table" in note for note in corpus.notes)


@pytest.mark.parametrize("spares", [["user_clean", "platform_recording"], ["user_raw", "assistant_raw"]])
def test_other_recordings_in_a_calls_folder_are_spare(tmp_path, spares):
    timelines = []
    for number in (1, 2):
        sound, timeline = dialogue(number)
        tracks = {"audio_user": sound[:, 0], "audio_assistant": sound[:, 1], "audio_mixed": sound.sum(axis=1)}
        tracks |= {
            name: sound[: -999 if "raw" in name else -40_000, int("assistant" in name)] for name in spares
        }
        for name, track in tracks.items():
            write(tmp_path / f"{number}/{name}.flac", track)
        put(tmp_path / f"{number}/transcript.txt", stamped(timeline))
        timelines.append(timeline)
    corpus, files = loaded(tmp_path)
    assert_whole(corpus, *timelines)
    assert (files.role == "spare").sum() == 6
    assert corpus.health.empty


def test_clips_in_a_subfolder_of_a_calls_folder_are_spare(tmp_path):
    sound, timeline = dialogue(1)
    write(tmp_path / "run-1/recording.flac", sound)
    put(tmp_path / "run-1/transcript.txt", stamped(timeline))
    for name, side in {"1_user": 0, "1_bot": 1, "2_user": 0}.items():
        write(tmp_path / f"run-1/turns/{name}.flac", sound[:80_000, side])
    corpus, files = loaded(tmp_path)
    assert_whole(corpus, timeline)
    assert (files.role == "spare").sum() == 3


def test_of_two_formats_in_two_folders_the_lossless_one_is_read(tmp_path):
    for name in ("a/mp3/call-1.mp3", "a/wav/call-1.wav"):
        write(tmp_path / name, dialogue(1)[0])
    assert survey(tmp_path).table().role.tolist() == ["spare", "recording"]


@pytest.mark.parametrize("cue", ["{who}: {text}", "[{who}]: {text}"])
def test_a_subtitle_that_begins_with_a_name_is_that_speakers(tmp_path, cue):
    timeline = record(tmp_path / "call.flac", dialogue(1))
    names = {"caller": "Ann Lee", "agent": "Front Desk"}
    cues = [
        f"00:{start:06.3f} --> 00:{end:06.3f}\n" + cue.format(who=names[who], text=text)
        for who, start, end, text in timeline
    ]
    put(tmp_path / "call.vtt", "\n\n".join(["WEBVTT", *cues]))
    assert_whole(tl.load(tmp_path), timeline)


def test_a_speakers_name_may_have_a_row_of_its_own(tmp_path):
    timeline = record(tmp_path / "call.flac", dialogue(1))
    put(tmp_path / "call.txt", "\n".join(f"{who}:\n{text}\n" for who, _, _, text in timeline))
    assert_whole(tl.load(tmp_path), timeline)


def test_notes_on_a_call_are_no_transcript(tmp_path):
    record(tmp_path / "1/recording.flac", dialogue(1))
    put(
        tmp_path / "1/analysis.md",
        "Bug: it went on without the date of birth.\nSeverity: rather high, we think\n" * 4,
    )
    corpus, files = loaded(tmp_path)
    assert set(corpus.segments.text) == {""}
    assert files.role["1/analysis.md"] == "not used"


def test_one_table_of_many_calls_lines_does_not_stop_the_load(tmp_path):
    rows = [(n, who, text) for n in (1, 2) for who, _, _, text in record(tmp_path / f"{n}.flac", dialogue(n))]
    pd.DataFrame(rows, columns=["call_id", "speaker", "text"]).to_csv(
        tmp_path / "transcripts.csv", index=False
    )
    corpus, files = loaded(tmp_path)
    assert (len(corpus.calls), corpus.excluded, files.role["transcripts.csv"]) == (2, (), "not used")


def console_log(timeline, form):
    return "\n".join(
        form.format(at=f"2026-03-01 10:00:{at:06.3f}", who=who)
        for who, start, end, _ in timeline
        for at in np.arange(start, end, 0.5)
    )


@pytest.mark.parametrize(
    "form",
    [
        "{at} | DEBUG    | bot.transport:on_frame:120 - {who} is speaking",
        "{at} [INFO] {who} is speaking",
        "{at} INFO bot.main: {who} is speaking",
        "{at} - pipeline - received a frame of audio from the {who}",
        "{at} {who}: received a frame of audio with 320 samples",
    ],
)
@pytest.mark.parametrize("listed", [False, True])
def test_a_console_log_is_no_transcript(tmp_path, form, listed):
    if listed:
        put(tmp_path / "calls.csv", "call_id,audio_file,log_file\ncall,call.flac,call.log")
    put(tmp_path / "call.log", console_log(record(tmp_path / "call.flac", dialogue(1)), form))
    corpus, files = loaded(tmp_path)
    assert set(corpus.segments.text) == {""}
    assert files.role["call.log"] == "not used"


def test_a_transcript_that_does_not_fit_gives_way_to_one_that_does(tmp_path):
    timeline = record(tmp_path / "call.flac", dialogue(1))
    put(tmp_path / "call.txt", stamped(timeline))
    put(tmp_path / "transcript.txt", stamped(dialogue(2, turns=8)[1]))
    corpus, files = loaded(tmp_path)
    assert_whole(corpus, timeline)
    assert files.role.tolist() == ["recording", "transcript", "not used"]


@pytest.mark.parametrize(
    "names", [("BOT", "AGENT"), ("USER", "PATIENT"), ("AGENT (clinic)", "PATIENT (bot)")]
)
@pytest.mark.parametrize("form", ["lines", "table"])
def test_two_speakers_go_to_two_channels_whatever_they_are_called(tmp_path, names, form):
    timeline = record(tmp_path / "call.flac", dialogue(1))
    table = pd.DataFrame(timeline, columns=["speaker", "start", "end", "text"])
    if form == "lines":
        put(tmp_path / "call.txt", stamped(timeline, *names))
    else:
        table.replace({"caller": names[0], "agent": names[1]}).to_csv(tmp_path / "call.csv", index=False)
    assert_whole(tl.load(tmp_path), timeline)


def elevenlabs(timeline):
    turns = [
        {"role": who.replace("caller", "user"), "message": text, "time_in_call_secs": int(start)}
        for who, start, _, text in timeline
    ]
    return json.dumps(
        {"conversation_id": "conv_1", "transcript": [*turns, {"role": "agent", "message": None}]}
    )


def messages(timeline):
    return json.dumps({"turns": [{"role": who, "content": text} for who, _, _, text in timeline]})


def untimed(timeline):
    return "Scenario: a booking\n\n" + re.sub(r"\[.*?\] ", "", stamped(timeline))


@pytest.mark.parametrize(
    ("name", "content"), [("a.json", elevenlabs), ("a.json", messages), ("a.txt", untimed)]
)
def test_lines_with_coarse_times_or_none_need_two_channels(tmp_path, name, content):
    sound, timeline = dialogue(1)
    write(tmp_path / "a.flac", sound)
    put(tmp_path / name, content(timeline))
    assert_whole(tl.load(tmp_path), timeline)
    write(tmp_path / "a.flac", sound.sum(axis=1))
    with pytest.raises(tl.TurnlabError, match=name):
        tl.load(tmp_path)


@pytest.fixture
def jumble(tmp_path):
    """Two calls whose files no rule could match, and their timelines."""
    timelines = []
    for number, (caller, agent, text) in enumerate(
        [("leg-3", "leg-40", "notes-9"), ("leg-10", "leg-37", "=8")]
    ):
        sound, timeline = dialogue(number)
        write(tmp_path / f"calls/{caller}.flac", sound[:, 0])
        write(tmp_path / f"calls/{agent}.flac", sound[:, 1])
        put(tmp_path / f"calls/{text}.txt", stamped(timeline))
        timelines.append(timeline)
    return tmp_path / "calls", timelines


LISTED = """call_id,caller_file,agent_file,transcript_file
a,leg-3.flac,leg-40.flac,notes-9.txt
b,leg-10.flac,leg-37.flac,=8.txt
"""


def test_a_calls_table_lists_each_calls_files(jumble):
    folder, timelines = jumble
    put(folder / "calls.csv", LISTED)
    for source in (folder, folder / "calls.csv"):
        corpus = tl.load(source)
        assert_whole(corpus, *timelines)
        assert corpus.calls.call_id.tolist() == ["a", "b"]
        assert "caller_file" not in corpus.pauses


@pytest.mark.parametrize(
    ("old", "new", "cited"),
    [
        ("leg-40", "leg-4", r"row 2.*leg-4\.flac"),
        ("leg-37.flac", "", "row 3"),
        ("leg-37", "leg-40", "leg-40"),
    ],
)
def test_a_slip_in_the_table_is_named(jumble, old, new, cited):
    put(jumble[0] / "calls.csv", LISTED.replace(old, new))
    with pytest.raises(tl.TurnlabError, match=cited):
        tl.load(jumble[0])


def test_a_folder_that_no_rule_fits_is_loaded_by_editing_the_table(jumble, tmp_path, capsys):
    folder, timelines = jumble
    with pytest.raises(tl.TurnlabError, match="--table"):
        tl.load(folder)
    path = tmp_path / "mine.csv"
    assert main(["inspect", str(folder), "--table", str(path)]) == 0
    assert "notes-9.txt" in capsys.readouterr().out
    table = pd.read_csv(path, dtype=str).set_index("call_id")
    rows = table.loc[["leg-3", "leg-10"]].assign(
        caller_file=table.audio_file,
        agent_file=table.audio_file[["leg-40", "leg-37"]].tolist(),
        transcript_file=["calls/notes-9.txt", "calls/=8.txt"],
        audio_file=None,
    )
    rows.to_csv(path, sep=";")
    assert_whole(tl.load(path), *timelines[::-1])
    assert main(["inspect", str(folder), "--table", str(path)]) != 0
    assert pd.read_csv(path, sep=";").shape[0] == 2


def test_the_written_table_gives_the_same_corpus_and_then_outranks_the_rules(tmp_path):
    folder = tmp_path / "calls"
    timelines = [record(folder / f"+4{n}/recording.flac", dialogue(n)) for n in (1, 2)]
    for number, timeline in enumerate(timelines, 1):
        put(folder / f"+4{number}/transcript.txt", stamped(timeline))
        write(folder / f"+4{number}/mono.flac", dialogue(number)[0].sum(axis=1))
    put(folder / "calls.csv", "call_id,task\n+41/recording,order\n+42/recording,refund\n")
    before = tl.load(folder)
    assert main(["inspect", str(folder), "--table", str(folder / "new.csv")]) == 0
    shutil.move(folder / "new.csv", folder / "calls.csv")
    after = tl.load(folder)
    for name in ("calls", "segments", "pauses"):
        pd.testing.assert_frame_equal(getattr(after, name), getattr(before, name))
    assert after.excluded == ()
    put(folder / "calls.csv", (folder / "calls.csv").read_text().replace("'+41/transcript.txt", ""))
    assert tl.load(folder).segments.query("text != ''").call_id.unique().tolist() == ["+42/recording"]


def test_a_row_may_list_only_the_transcript(tmp_path):
    timelines = [record(tmp_path / f"{name}.flac", dialogue(n)) for n, name in enumerate("ab")]
    put(tmp_path / "first.txt", stamped(timelines[0]))
    put(tmp_path / "b.txt", stamped(timelines[1]))
    put(tmp_path / "calls.csv", "call_id,transcript_file\na,first.txt\nb,\n")
    assert_whole(tl.load(tmp_path), *timelines)


def test_folders_of_clips_are_one_corpus_with_the_folder_as_a_column(tmp_path):
    for number, language in enumerate(["english", "spanish"]):
        write(tmp_path / language / "audio/1.wav", dialogue(number)[0][:, 0])
        put(
            tmp_path / language / "labels.csv",
            "audio_file,pause_start,pause_end,label\naudio/1.wav,5,5.5,hold\n",
        )
    assert tl.load(tmp_path).pauses.folder.tolist() == ["english", "spanish"]


def test_scenario_files_are_labels_for_barge_in(shared):
    files = survey(shared / "data" / "voice-agent-barge-in").table()
    assert set(files.role[files.file.str.startswith("scenarios/")]) == {"barge-in labels"}


def test_a_track_with_its_silences_cut_out_is_in_no_rate(tmp_path):
    for number in range(3):
        sound, timeline = dialogue(number)
        spoken = [
            sound[int(16_000 * (a - 0.2)) : int(16_000 * (b + 0.2)), 0]
            for who, a, b, _ in timeline
            if who == "caller"
        ]
        write(tmp_path / f"{number}_caller.flac", np.concatenate(spoken))
        write(tmp_path / f"{number}_agent.flac", sound[:, 1])
    assert set(tl.load(tmp_path).pauses.label) == {"ambiguous"}


@pytest.mark.parametrize(("language", "label"), [("en", "end"), ("es", "hold")])
def test_english_rules_are_not_applied_to_another_language(tmp_path, language, label):
    rows = [
        ("agent", 0, 2, "Diga."),
        ("caller", 3, 5, "Quiero anular."),
        ("caller", 8, 9, "Hello?"),
        ("agent", 10, 12, "Vale."),
    ]
    table = pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])
    table.assign(language=language).to_csv(tmp_path / "a.csv", index=False)
    corpus = tl.load(tmp_path)
    assert (corpus.pauses.label[0], corpus.pauses.language[0]) == (label, language)
    assert (str(findings.english_rules_not_applied(1, ["es"])) in corpus.notes) == (language == "es")
