import dataclasses
import json
import shutil

import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorders import cut, sound_of, write
from turnlab.corpus import tables
from turnlab.corpus.labelling import label_calls


def labelled(*spans, agent="peer"):
    calls = pd.DataFrame({"call_id": ["c"], "group": "c", "duration": 30.0})
    rows = [("c", {"c": "caller", "a": "agent"}[who], *rest, "")[:5] for who, *rest in spans]
    return label_calls(calls, pd.DataFrame(rows, columns=tables.COLUMNS["words"]), agent=agent)


@pytest.mark.parametrize(
    ("spans", "agent", "expected"),
    [
        ([("c", 0, 2), ("c", 2.7, 4)], "peer", ("hold", 0.7)),
        ([("c", 0, 2), ("c", 2.2, 4)], "peer", ("hold", 0.2)),
        ([("c", 0, 2), ("c", 2.1, 4), ("a", 4.5, 8)], "peer", ("end", 0.5)),
        ([("c", 0, 2), ("a", 2.2, 2.6, "uh-huh"), ("c", 3, 5)], "peer", ("hold", 1.0)),
        ([("c", 0, 2), ("a", 9, 12)], "peer", ("end", 7.0)),
        ([("c", 0, 2), ("a", 1.7, 5)], "peer", ("end", 0.0)),
        ([("c", 0, 2), ("c", 7.5, 9)], "peer", ("ambiguous", 5.5)),
        ([("c", 0, 2), ("a", 3, 6), ("c", 3.1, 7)], "peer", ("ambiguous", 1.0)),
        ([("c", 0, 2)], "peer", ("ambiguous", 28.0)),
        ([("c", 0, 2), ("a", 2.8, 4.5), ("c", 3.3, 6)], "bot", ("hold", 1.3)),
        ([("c", 0, 2), ("a", 2.8, 4.5), ("c", 3.3, 6)], "human", ("ambiguous", 0.8)),
        ([("c", 0, 2), ("a", 2.8, 9), ("c", 3.3, 3.6, "okay")], "bot", ("end", 0.8)),
    ],
)
def test_the_first_pause(spans, agent, expected):
    assert tuple(labelled(*spans, agent=agent)["pauses"][["label", "duration"]].iloc[0]) == expected


def test_overlaps_and_turns():
    found = labelled(("a", 0, 8), ("c", 2, 2.4, "mm-hm"), ("c", 7, 10), ("c", 10.5, 12), ("a", 13, 15))
    assert found["overlaps"].label.tolist() == ["backchannel", "interruption"]
    turns = found["turns"].sort_values("start")[["speaker", "start", "end"]]
    assert turns.to_numpy().tolist() == [["agent", 0, 8], ["caller", 7, 12], ["agent", 13, 15]]


def test_ids_survive_a_change_elsewhere_in_the_call():
    late = [("c", 10, 12), ("a", 13, 15)]
    alone, later = (
        labelled(*spans)["pauses"].pause_id for spans in (late, [("c", 0, 2), ("a", 3, 6), *late])
    )
    assert alone.iloc[-1] == later.iloc[-1]


def test_a_saved_corpus_opens_whole_after_a_move(demo, tmp_path):
    small = demo.select(["demo-001", "demo-002"])
    (tmp_path / "old").mkdir()
    moved = [shutil.copy(path, tmp_path / "old") for path in small.calls.caller_audio]
    small = dataclasses.replace(small, calls=small.calls.assign(caller_audio=moved, agent_audio=moved))
    small.save(tmp_path / "old" / "corpus")
    with pytest.raises(tl.TurnlabError, match="never overwritten"):
        small.save(tmp_path / "old" / "corpus")
    opened = tl.load((tmp_path / "old").rename(tmp_path / "new") / "corpus")
    for name in list(tables.COLUMNS)[1:]:
        pd.testing.assert_frame_equal(getattr(opened, name), getattr(small, name))
    assert opened.calls.caller_audio[0] == str(tmp_path / "new" / "demo-001.opus")
    assert (opened.synthetic, opened.notes) == (True, demo.notes)


@pytest.fixture
def saved(demo, tmp_path):
    """A saved corpus of one call, whose audio is a.wav beside it."""
    call = demo.select(["demo-002"])
    audio = str(write(tmp_path / "a.wav", sound_of(call.calls.iloc[0])))
    calls = call.calls.assign(caller_audio=audio, agent_audio=audio)
    dataclasses.replace(call, calls=calls).save(tmp_path / "corpus")
    return tmp_path / "corpus"


def test_a_saved_corpus_whose_audio_was_replaced_is_refused(saved):
    audio = saved.parent / "a.wav"
    original = audio.read_bytes()
    audio.write_bytes(original[:44] + bytes(len(original) - 44))
    with pytest.raises(tl.TurnlabError, match=r"changed.*a\.wav.*original"):
        tl.load(saved)
    audio.write_bytes(original)
    assert tl.load(saved).health_checked
    audio.unlink()
    assert len(tl.load(saved).pauses) == 8


def test_a_corpus_of_the_first_format_opens_unless_its_audio_is_too_short(saved):
    manifest = json.loads((saved / "corpus.json").read_text())
    del manifest["audio_sha256"], manifest["health_checked"]
    (saved / "corpus.json").write_text(json.dumps(manifest | {"format_version": 1}))
    (saved / "health.parquet").unlink()
    corpus = tl.load(saved)
    assert (len(corpus.pauses), len(corpus.health), corpus.health_checked) == (8, 0, False)
    cut(saved.parent / "a.wav", 0.2)
    with pytest.raises(tl.TurnlabError, match=r"changed.*a\.wav"):
        tl.load(saved)


def test_when_a_recorded_bot_spoke_is_known_also_in_the_first_format(tmp_path):
    (tmp_path / "calls").mkdir()
    rows = "speaker,start,end\ncaller,0,2\ncaller,2.5,4\nagent,4.9,8\n"
    (tmp_path / "calls" / "a.csv").write_text(rows)
    assert "bot_start" not in tl.load(tmp_path / "calls", agent="human").pauses
    corpus = tl.load(tmp_path / "calls")
    assert corpus.pauses.bot_start.fillna(-1).tolist() == [-1, 0.9]
    dataclasses.replace(corpus, pauses=corpus.pauses.drop(columns="bot_start")).save(tmp_path / "saved")
    assert tl.load(tmp_path / "saved").pauses.bot_start.fillna(-1).tolist() == [-1, 0.9]


def test_a_newer_format_is_refused(demo, tmp_path):
    demo.save(tmp_path)
    manifest = json.loads((tmp_path / "corpus.json").read_text())
    (tmp_path / "corpus.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(tl.TurnlabError, match="format version 99"):
        tl.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"end": 1e6}, "past.*row 0 .*end=1000000"),
        ({"end": 0.0}, r"before.*row 0 .*end=0\.0"),
        ({"speaker": "nobody"}, "speaker.*row 0 .*'nobody'"),
        ({"call_id": "other"}, "calls table.*row 0 .*call_id='other'"),
    ],
)
def test_tables_are_validated_on_the_way_in(demo, change, message):
    with pytest.raises(tl.TurnlabError, match=f"segments: .*{message}"):
        dataclasses.replace(demo, segments=demo.segments.assign(**change))


@pytest.mark.parametrize("option", [{"caller": 1}, {"min_hold": 0.3}, {"agent": "human"}])
def test_an_option_that_cannot_take_effect_is_refused(option):
    with pytest.raises(tl.TurnlabError, match=f"^{next(iter(option))} .*demo.*format"):
        tl.load("demo", **option)


def test_a_table_of_pauses_is_a_corpus(tmp_path):
    path = tmp_path / "vendor.csv"
    path.write_text("Export\n\nPause ID;Group;Duration;Label\na;1;0,8;Hold\nb;1;1,5;EOT\nc;2;0,3;hold\n")
    corpus = tl.load(path)
    assert len(corpus.calls) == 2
    assert tl.sweep(corpus.pauses).frontier().timeout.tolist() == [0.2, 0.3, 0.8]
    corpus.save(tmp_path / "saved")
    assert tl.load(tmp_path / "saved").pauses.duration.tolist() == [0.8, 1.5, 0.3]


def test_switchboard_is_near_the_figures_of_a_rough_rule(shared):
    corpus = tl.load(shared / "data" / "switchboard-ms98")
    holds = corpus.pauses.duration[corpus.pauses.label == "hold"]
    assert corpus.calls.groupby("group").caller.sum().eq("AB").all()
    assert (holds > 0.5).mean() == pytest.approx(0.53, abs=0.05)
    assert (holds > 1.0).mean() == pytest.approx(0.15, abs=0.04)


def test_map_task_groups_are_quads(shared):
    corpus = tl.load(shared / "data" / "maptask", caller="f", limit=9)
    assert corpus.partial
    assert corpus.calls.group.nunique() == 2
    assert set(corpus.pauses.label) == set(tables.PAUSE_LABELS)


def test_harper_valley_is_too_small_to_vouch_on(shared):
    corpus = tl.load(shared / "data" / "harper-valley")
    assert corpus.has_audio
    with pytest.raises(tl.NotEnoughData):
        tl.sweep(corpus.pauses).choose()
