import json

import pytest

from turnlab import TurnlabError
from turnlab.formats import SUFFIXES, detect_format, read_segments, read_words

GRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n3\n<exists>\n1\n"IntervalTier"\n'
GRID += '"Ann - words"\n0\n3\n2\n0\n1.5\n""\n1.5\n3\n"yes"'


@pytest.fixture
def write(tmp_path):
    def write(content, name="labels.json"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def rows(frame):
    return frame[["speaker", "start", "end", "text"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "format", "segments", "words", "speaker", "start", "end"),
    [
        ("assemblyai/*", "assemblyai", 1, 60, "A", 0.17, 25.14),
        ("audacity/audacity_labels_*", "audacity", 2, 0, "", 43352.824046, 43525.837661),
        ("audacity/spinetail.txt", "audacity", 18, 0, "", 0.101385, 0.36752),
        ("aws-transcribe/*", "amazon-transcribe", 37, 462, "AGENT", 0.04, 5.05),
        ("deepgram/dg_speakers.json", "deepgram", 22, 226, "0", 3.04, 3.54),
        ("deepgram/dg_transcription.json", "deepgram", 13, 62, "", 0.08, 1.6),
        ("elan/*", "elan", 11, 0, "marker", 0.83, 5.2),
        ("label-studio/*", "label-studio", 2, 0, "Beat", 12.778411, 28.505686),
        ("rttm/ES2002a.rttm", "rttm", 236, 0, "FEE005", 50.42, 50.99),
        ("rttm/afjiv.rttm", "rttm", 28, 0, "spk03", 5.28, 34.52),
        ("rttm/akthc.rttm", "rttm", 13, 0, "spk01", 0.28, 17.6),
        ("subtitles/captions_with_bom.vtt", "vtt", 4, 0, "", 0.5, 7),
        ("subtitles/comments.vtt", "vtt", 3, 0, "", 135, 140),
        ("subtitles/sample.srt", "srt", 5, 0, "", 0.5, 7),
        ("subtitles/sample.vtt", "vtt", 16, 0, "", 0.5, 7),
        ("textgrid/all_tiers*", "textgrid", 3, 0, "Mary", 0.065886, 0.234288),
        ("textgrid/bobby_phones*", "textgrid", 13, 0, "phone", 0.064691, 0.08439),
        ("textgrid/bobby_words*", "textgrid", 5, 4, '"word"', 0.064691, 0.411565),
        ("textgrid/mary*", "textgrid", 18, 4, "phone", 0.31542, 0.385268),
        ("textgrid/the_north_wind*", "textgrid", 15, 0, "phonemes", 0.06835, 0.088677),
        ("whisper/*", "whisper", 4, 59, "", 0.12, 7.62),
    ],
)
def test_files_as_tools_write_them(shared, name, format, segments, words, speaker, start, end):
    paths = list((shared / "data/formats").glob(name))
    assert paths
    for path in paths:
        frame = read_segments(path)
        assert detect_format(path) == frame.attrs["format"] == format
        assert (len(frame), len(read_words(path)), frame.speaker[0]) == (segments, words, speaker)
        assert (frame.start[0], frame.end[0]) == pytest.approx((start, end), abs=1e-6)
        assert frame.start.is_monotonic_increasing


def test_corpora_hold_what_their_makers_count(shared):
    assert sum(len(read_segments(p)) for p in (shared / "data/primock57/transcripts").iterdir()) == 5580
    meetings = [read_segments(path) for path in (shared / "data/ami-mix-excerpts").glob("*.rttm")]
    assert len({call for frame in meetings for call in frame.call_id}) == 14
    assert "MÉO069" in {speaker for frame in meetings for speaker in frame.speaker}


def test_skipped_tiers_are_noted(shared):
    folder = shared / "data/formats"
    (note,) = read_segments(folder / "textgrid/mary.TextGrid").attrs["notes"]
    assert "point tier" in note and "'pitch'" in note
    assert sum("dependent" in note for note in read_segments(folder / "elan/test.eaf").attrs["notes"]) == 3


def test_a_score_trace_is_not_a_label_file(shared):
    with pytest.raises(TurnlabError, match=r"output_offline\.txt.*label file.*Audacity"):
        read_segments(shared / "data/formats/score-traces/output_offline.txt")


def test_textgrid_without_a_final_newline_keeps_its_last_word(write):
    assert rows(read_words(write(GRID, "a.TextGrid"))) == [["Ann", 1.5, 3, "yes"]]


def test_subtitle_voices_and_short_fractions(write):
    vtt = "WEBVTT\n\n01:02.5 --> 01:04.000 line:0\n<v.loud Ann Lee>Q&amp;A</v>\n<v Bo><i>yes</i>\n"
    assert rows(read_segments(write(vtt, "a.vtt"))) == [["Ann Lee", 62.5, 64, "Q&A"], ["Bo", 62.5, 64, "yes"]]
    srt = "1\n00:01:02,5 --> 00:01:04,000\n<i>from</i>\nnow --> then\n"
    assert rows(read_segments(write(srt, "a.srt"))) == [["", 62.5, 64, "from now --> then"]]


def test_label_studio_export_with_several_tasks(write):
    def task(audio, speaker):
        values = [{"labels": [speaker]}, {"text": ["hi"]}]
        result = [{"id": "r", "value": {"start": 1, "end": 2, **value}} for value in values]
        return {"data": {"audio": audio}, "annotations": [{"result": result}, {"was_cancelled": True}]}

    frame = read_segments(write([task("/data/upload/1/0a1b2c3d-a.wav", "x"), task("calls/b%20c.mp3", "y")]))
    assert frame.to_numpy().tolist() == [["x", 1, 2, "hi", "a"], ["y", 1, 2, "hi", "b c"]]
    minimal = [{"audio": "a.wav", "label": [{"start": 1, "end": 2, "labels": ["x"]}]}]
    assert rows(read_segments(write(minimal))) == [["x", 1, 2, ""]]


def amazon_word(start, end, text, **more):
    times = {"start_time": str(start), "end_time": str(end)}
    return {"type": "pronunciation", "alternatives": [{"content": text}], **times, **more}


def test_two_channels_of_each_vendor(write):
    said = [[(0.0, 0.5, "hi"), (0.5, 1.0, "there")], [(0.25, 0.75, "mm")]]
    words = [[{"start": s, "end": e, "word": w} for s, e, w in channel] for channel in said]
    deepgram = {"results": {"channels": [{"alternatives": [{"words": spoken}]} for spoken in words]}}
    channels = [
        {"channel_label": f"ch_{n}", "items": [amazon_word(*w) for w in c]} for n, c in enumerate(said)
    ]
    amazon = {"results": {"channel_labels": {"channels": channels}}}
    flat = [
        {"start": s * 1000, "end": e * 1000, "text": w, "channel": str(n)}
        for n, channel in enumerate(said)
        for s, e, w in channel
    ]
    for content in (deepgram, amazon, {"audio_url": "a.wav", "words": flat}):
        assert rows(read_segments(write(content))) == [["ch_0", 0, 1, "hi there"], ["ch_1", 0.25, 0.75, "mm"]]
        assert list(read_words(write(content)).text) == ["hi", "mm", "there"]


def test_amazon_speakers_punctuation_and_language(write):
    items = [amazon_word(1.0, 1.5, "Hola", language_code="es-US")]
    items.append({"type": "punctuation", "alternatives": [{"content": "."}]})
    speakers = {"segments": [{"items": [{"start_time": "1.0", "end_time": "1.5", "speaker_label": "spk_1"}]}]}
    frame = read_segments(write({"results": {"items": items, "speaker_labels": speakers}}))
    assert frame.to_numpy().tolist() == [["spk_1", 1, 1.5, "Hola.", "es-US"]]


def test_whisper_and_its_relatives(write):
    words = [{"word": " It's", "start": 1, "end": 1.5}, {"word": "42"}]
    path = write({"segments": [{"start": 1, "end": 2, "text": " It's 42", "speaker": "S0", "words": words}]})
    assert rows(read_words(path)) == [["S0", 1, 1.5, "It's"], ["S0", 1.5, 2, "42"]]
    (note,) = read_words(path).attrs["notes"]
    assert "neighbours" in note and "1 of 2" in note
    cpp = {"transcription": [{"offsets": {"from": 1000, "to": 2000}, "text": " hi"}]}
    for content in (cpp, {"chunks": [{"timestamp": [1, 2], "text": "hi"}]}):
        assert rows(read_segments(write(content))) == [["", 1, 2, "hi"]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.TextGrid", GRID[:-8], "cut short"),
        ("a.TextGrid", GRID + "\nxmin = -0.5", r"negative.*row 19 .*-0\.5"),
        ("a.rttm", "SPEAKER a 1 0 1 <NA> <NA> Ann Lee <NA> <NA>", "row 1 .*RTTM.*Ann Lee"),
        ("a.rttm", "\nSPEAKER a 1 5 -1 <NA> <NA> x <NA> <NA>", "before.*row 2 .*end=4"),
        ("a.rttm", "SPEAKER a 1 500 1200 <NA> <NA> x <NA> <NA>", "milliseconds: row 1"),
        ("a.txt", "1\t2\ta\nsoon\t3\tb", "row 2 .*Audacity.*soon"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\na\n\n2\n00:00:03,000 -> 00:00:04,000\nb", "row 6"),
        ("a.vtt", "WEBVTT\n\n00:01 --> 00:02\na", "row 3 .*'00:01 --> 00:02'"),
        ("a.json", '{"segments": [{"text": "a"}]}', "no times"),
        ("a.json", '{"audio_url": "a.wav", "status": "queued"}', "status.*'queued'"),
        ("a.json", '{"name": "a"}', "label file.*JSON"),
        ("a.docx", "text", r"\.rttm.*format="),
    ],
)
def test_bad_files_name_the_cause(write, name, text, message):
    with pytest.raises(TurnlabError, match=f"{name}: .*{message}"):
        read_segments(write(text, name))


@pytest.mark.parametrize("suffix", sorted(SUFFIXES))
@pytest.mark.parametrize("content", ["some words", "\0\1"])
def test_any_other_content_is_a_turnlab_error(write, suffix, content):
    with pytest.raises(TurnlabError, match=f"a{suffix}: "):
        read_segments(write(content, f"a{suffix}"))


def test_options_and_paths(write, tmp_path):
    path = write("1\t2\thi", "a.lab")
    assert rows(read_segments(path, format="audacity")) == [["", 1, 2, "hi"]]
    with pytest.raises(TurnlabError, match=r"'audacty'.*'audacity'"):
        read_segments(path, format="audacty")
    with pytest.raises(TurnlabError, match="Unknown time_unit"):
        read_segments(path, format="audacity", time_unit="minutes")
    with pytest.raises(TurnlabError, match=r"b\.csv: .*no such"):
        read_segments(tmp_path / "b.csv")
    (note,) = read_segments(write("", "silent.rttm")).attrs["notes"]
    assert "no segments" in note


def test_srt_text_runs_to_the_next_cues_number(tmp_path):
    cues = "1\n00:00:01,5 --> 00:00:02,000\nHi\nthere\n2\n00:01:03,000 --> 00:01:04,000\n42\n\n"
    (tmp_path / "a.srt").write_text(cues + "00:01:05,000 --> 00:01:06,000\n7\n")
    found = read_segments(tmp_path / "a.srt")
    assert (found["start"].tolist(), found["text"].tolist()) == ([1.5, 63, 65], ["Hi there", "42", "7"])


def test_a_line_of_times_begins_a_cue_without_an_empty_line(write):
    vtt = "WEBVTT\n\nfirst\n00:01.000 --> 00:02.000\nHello.\n00:03.000 --> 00:04.500\nGood morning.\n"
    assert rows(read_segments(write(vtt, "a.vtt"))) == [["", 1, 2, "Hello."], ["", 3, 4.5, "Good morning."]]
