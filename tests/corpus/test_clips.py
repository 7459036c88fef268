"""Clips of the caller alone, with a table of labelled pauses."""

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorders import RATE, sound_of, write
from turnlab import runtimes
from turnlab._base.findings import corpus as findings

#   a   ====  ====    ==        hold, end; then a second turn that ends with the clip
#   b   ===  =======            a hold, after which the caller goes on
ROWS = [("a", 1.0, 1.5, "hold"), ("a", 2.5, 3.5, "end"), ("a", 4.0, 5.0, "end"), ("b", 0.8, 1.2, "hold")]


@pytest.fixture
def load(tmp_path):
    for name in "ab":
        write(tmp_path / "wav" / f"{name}.wav", np.random.default_rng(ord(name)).normal(0, 0.05, 5 * RATE))

    def load(text, name="pauses.csv", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tl.load((tmp_path / name).parent, **options)

    return load


def table(header="file,start,end,label", row="wav/{0}.wav,{1},{2},{3}", words=("hold", "end")):
    label = dict(zip(("hold", "end"), words, strict=True))
    lines = [
        row.format(n, s, e, label[kind], dur=round(e - s, 3), ms=(1000 * s, 1000 * e))
        for n, s, e, kind in ROWS
    ]
    return "\n".join([header, *lines, ""])


@pytest.fixture(scope="module")
def demo_clips(demo, tmp_path_factory):
    """A clip for each of the caller's turns in four calls."""
    folder, rows = tmp_path_factory.mktemp("clips"), []
    opened = demo.turns.set_index("turn_id").start - 0.2
    for call in demo.calls[demo.calls.condition == "clean"].head(4).to_dict("records"):
        sound = sound_of(call)[:, 0]
        for number, (turn, own) in enumerate(
            demo.pauses[demo.pauses.call_id == call["call_id"]].groupby("turn_id")
        ):
            name, starts = f"clips/{call['call_id']}-{number}.wav", own.start - opened[turn]
            write(
                folder / name, sound[int(opened[turn] * RATE) : int((own.start + own.duration).max() * RATE)]
            )
            rows.append(
                pd.DataFrame(
                    {"file": name, "start": starts, "end": starts + own.duration, "label": own.label}
                )
            )
    pd.concat(rows).round(3).to_csv(folder / "pauses.csv", index=False)
    return tl.load(folder)


def test_labels_stay_as_given_and_no_agent_is_invented(demo_clips):
    assert demo_clips.pauses.label.value_counts().to_dict() == {"hold": 16, "end": 11, "ambiguous": 2}
    assert set(demo_clips.calls.label_source) == {"imported"}
    assert set(demo_clips.segments.speaker) == set(demo_clips.turns.speaker) == {"caller"}
    assert "agent_audio" not in demo_clips.calls


def test_smart_turn_scores_the_clips_as_it_does_the_whole_calls(demo_clips, demo):
    pytest.importorskip("pipecat")
    first_call = demo_clips.select(demo_clips.calls.call_id[:3])
    in_clips, whole = (
        tl.score(corpus, "smart-turn").groupby("pause_id").score.first()[corpus.pauses.pause_id].to_numpy()
        for corpus in (first_call, demo.select(["demo-002"]))
    )
    assert len(in_clips) == 8
    assert np.abs(in_clips - whole).mean() < 0.1


def test_a_replay_cuts_off_the_holds_that_outlast_its_wait(demo_clips):
    setting = runtimes.LiveKit(turn_detection="vad", min_delay=0.8)
    outcomes = runtimes.replay(demo_clips, setting, vad=None, detector=None).outcomes
    holds, ends = (outcomes[outcomes.label == label] for label in ("hold", "end"))
    assert holds.fire.notna().tolist() == (holds.duration > 0.8).tolist()
    assert ends.latency.between(0.75, 0.85).all()


def test_speech_and_turns_lie_between_the_pauses(load, tmp_path):
    found = load(table())
    assert found.segments[["call_id", "start", "end"]].to_numpy().tolist() == [
        *(["a", 0, 1], ["a", 1.5, 2.5], ["a", 3.5, 4]),
        *(["b", 0, 0.8], ["b", 1.2, 5]),
    ]
    assert found.turns[["start", "end"]].to_numpy().tolist() == [[0, 2.5], [3.5, 4], [0, 5]]
    assert found.pauses.pause_id.tolist() == ["a/p0001000", "a/p0002500", "a/p0004000", "b/p0000800"]
    pd.testing.assert_frame_equal(tl.load(tmp_path / "pauses.csv").pauses, found.pauses)
    found.save(tmp_path / "saved")
    assert tl.load(tmp_path / "saved").pauses.label.tolist() == found.pauses.label.tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", table("Audio Path,Pause Start,Pause Duration,Type", "wav/{0}.wav,{1},{dur},{3}")),
        ("test.tsv", table("wav\tonset\toffset\tlabel", "{0}\t{1}\t{2}\t{3}", ("Mid-turn", "EOT"))),
        ("labels.csv", table("file_name;start_ms;end_ms;is_eot", "WAV\\{0}.WAV;{ms[0]};{ms[1]};{3}", "01")),
        ("meta/pauses.csv", table(row="../wav/{0}.wav,{1},{2},{3}", words=("incomplete", "complete"))),
        (
            "set.csv",
            table("clip,start,duration,silence_start,silence_end,label", "/gone/{0}.wav,70,5,{1},{2},{3}"),
        ),
        (
            "a.jsonl",
            table(
                "",
                '{{"audio": "wav/{0}.wav", "start": {1}, "end": {2}, "endpoint_bool": {3}}}',
                ("false", "true"),
            ),
        ),
        ("pauses.csv", table().replace("4.0,5.0", "4.0,")),
    ],
)
def test_usual_titles_and_words(load, name, text):
    pauses = load(text, name).pauses
    found = zip(
        pauses.call_id, pauses.start, (pauses.start + pauses.duration).round(6), pauses.label, strict=True
    )
    assert list(found) == ROWS


def test_given_ids_and_columns_are_kept(load):
    header = "pause_id,call_id,turn_id,Speaker,group,lang,score,file,start,end,label"
    rows = ["p1,x,t1,Ann,A,de,1,wav/a.wav,1,2,hold", "p2,x,t1,ann,A,de,2,wav/a.wav,3,4,end"]
    found = load("\n".join([header, *rows, "p3,y,t2,ANN,B,en,3,wav/b.wav,1,2,end"]))
    columns = ["pause_id", "call_id", "turn_id", "group", "call_group", "lang", "pause_score"]
    assert found.pauses[columns].to_numpy().tolist() == [
        ["p1", "x", "t1", "Ann", "A", "de", "1"],
        ["p2", "x", "t1", "Ann", "A", "de", "2"],
        ["p3", "y", "t2", "Ann", "B", "en", "3"],
    ]


def test_clips_of_one_call_are_one_caller(load):
    assert load(table("call_id,file,start,end,label", "7,wav/{0}.wav,{1},{2},{3}")).calls.group.tolist() == [
        "7",
        "7",
    ]


def test_a_calls_table_beside_the_clips_names_their_callers(load, tmp_path):
    (tmp_path / "calls.csv").write_text("file,user_id\nwav/a.wav,u1\nwav/b.wav,U1\n")
    assert load(table()).calls.group.tolist() == ["u1", "u1"]


def test_holds_under_min_hold_are_dropped_and_counted(load):
    found = load(table(), min_hold=0.45)
    assert found.pauses.label.tolist() == ["hold", "end", "end"]
    assert str(findings.short_holds_dropped(short=1, holds=2, min_hold=0.45)) in found.notes


def test_a_lost_clip_is_listed_or_stops_the_load(load):
    text = table() + "wav/c.wav,1,2,end\n"
    with pytest.raises(tl.TurnlabError, match=r"audio file: row 6 \(file='wav/c\.wav'\)"):
        load(text, on_error="stop")
    found = load(text)
    assert (len(found.calls), [reason.split()[0] for reason in found.excluded]) == (2, ["wav/c.wav"])
    assert load(text, limit=1).partial


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(words="01"), "label: row 2.*is_end"),
        (table() + "wav/b.wav,1,2,end\n", "next.*: row 5"),
        (table() + "wav/b.wav,7,8,end\n", "past.*: row 6 .*start=7"),
        (table() + "wav/b.wav,3,,hold\n", "no end: row 6"),
        (table() + "wav/b.wav,3,2,hold\n", "before.*: row 6 .*end=2"),
        (table(row="wav/{0}.wav,{ms[0]},{ms[1]},{3}"), "milliseconds: row 2"),
        (table("file,start,label", "wav/{0}.wav,{1},{3}"), r"column end\."),
    ],
)
def test_bad_tables_name_the_row(load, text, message):
    with pytest.raises(tl.TurnlabError, match=message):
        load(text)


def test_a_table_whose_audio_stayed_behind_is_still_a_table_of_pauses(load):
    found = load("pause_id,group,file,start,duration,label\np,g,gone.wav,1,0.1,hold\n")
    assert not found.has_audio
    assert str(findings.short_holds_ambiguous(short=1, holds=1, min_hold=0.2)) in found.notes
    with pytest.raises(tl.TurnlabError, match="audio"):
        tl.score(found, "smart-turn")


def test_segments_with_a_file_and_a_label_are_not_clips(tmp_path):
    rows = "file,speaker,start,end,label\na.wav,caller,0,1,question\na.wav,agent,2,4,answer\n"
    (tmp_path / "segments.csv").write_text(rows)
    assert tl.load(tmp_path).pauses.reason.tolist() == ["agent replies"]


def test_a_stray_table_does_not_turn_whole_calls_into_clips(demo, tmp_path):
    write(tmp_path / "a.wav", sound_of(demo.calls.iloc[0])[: 9 * RATE])
    (tmp_path / "checked.csv").write_text("file,start,end,label\na.wav,1,2,hold\n")
    assert tl.load(tmp_path).calls.label_source[0] == "rule"
    assert tl.load(tmp_path / "checked.csv").calls.label_source[0] == "imported"
