import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import cohen_kappa_score

import turnlab as tl
from turnlab import cli
from turnlab.corpus import review
from turnlab.corpus.labelling import label_calls
from turnlab.formats import read_segments

#         0    2   3    5   6       9   10  12  13   15  16  17
# caller  ======   ======      ==       ======           ====
# agent                     =========           ======
# pauses        hold     end   (mm-hm)        end            ambiguous
SPEECH = [
    ("caller", 0, 2),
    ("caller", 3, 5),
    ("agent", 6, 9),
    ("caller", 7, 7.4),
    ("caller", 10, 12),
    ("agent", 13, 15),
    ("caller", 16, 17.5),
]
FORMATS = ["audacity", "textgrid"]


def make(*call_ids, shift=0.0):
    calls = pd.DataFrame({"call_id": call_ids, "group": call_ids, "duration": 20.0, "label_source": "rule"})
    rows = [(call, who, start + shift, end + shift) for call in call_ids for who, start, end in SPEECH]
    speech = pd.DataFrame(rows, columns=["call_id", "speaker", "start", "end"])
    return tl.Corpus(calls=calls, **label_calls(calls, speech, agent="human"))


@pytest.fixture(scope="module")
def corpus():
    return make("a")


def number_at(queue, start):
    return queue["number"][queue["start"] == start].iloc[0]


def answer(folder, queue, words):
    """Type each word over the label that starts at its time."""
    for path in [*folder.glob("*.txt"), *folder.glob("*.TextGrid")]:
        text = path.read_text()
        for start, word in words.items():
            text = re.sub(
                rf"[a-z?]+ #{number_at(queue, start)}\b", f"{word} #{number_at(queue, start)}", text
            )
        path.write_text(text)


def reviewed(corpus, folder, words, **options):
    answer(folder, review.export_labels(corpus, folder, **options), words)
    return review.read_corrections(corpus, folder)


def caller_turns(corpus):
    return corpus.turns[corpus.turns["speaker"] == "caller"][["start", "end"]].to_numpy().tolist()


@pytest.mark.parametrize("format", FORMATS)
def test_an_untouched_export_is_refused_and_one_edit_changes_nothing_else(demo, tmp_path, format):
    part = demo.select(demo.calls["call_id"][:12])
    queue = review.export_labels(part, tmp_path, format=format, audio=False)
    assert len(queue) == len(part.pauses) + len(part.overlaps)
    with pytest.raises(tl.TurnlabError, match=re.escape(str(tmp_path))):
        review.read_corrections(part, tmp_path)

    edited = queue[queue["shown"] == "backchannel"].iloc[0]
    answer(tmp_path, queue, {edited["start"]: "noise"})
    again = review.read_corrections(part, tmp_path)
    for name in ("pauses", "turns"):
        pd.testing.assert_frame_equal(getattr(again, name)[getattr(part, name).columns], getattr(part, name))
    assert again.overlaps["overlap_id"][again.overlaps["label"] != part.overlaps["label"]].tolist() == [
        edited["id"]
    ]
    assert again.annotation_version == "2"
    assert again.pauses["reviewed"].all()


def test_a_textgrid_takes_a_label_past_the_end_of_the_call(corpus, tmp_path):
    short = dataclasses.replace(corpus, calls=corpus.calls.assign(duration=17.5))
    assert reviewed(short, tmp_path, {2: "end"}, format="textgrid").pauses["reviewed"].all()


def test_what_matters_comes_first_and_nothing_else_is_told(corpus, tmp_path):
    told = dataclasses.replace(
        corpus, pauses=corpus.pauses.assign(certainty=[0.5, 0.9, 0.1, 0.7], fire=0.123)
    )
    queue = review.export_labels(told, tmp_path, count=3, sample=0)
    assert sorted(queue["start"]) == [2, 5, 12]
    texts = [f"{word} #{number_at(queue, start)}" for word, start in (("hold", 2), ("end", 5), ("end", 12))]
    assert read_segments(tmp_path / "1-a.txt")["text"].tolist() == texts
    for path in tmp_path.iterdir():
        assert not re.search(r"0\.123|agent replies|caller resumes", path.read_text())


def test_hidden_labels_are_nowhere_in_the_folder(corpus, tmp_path):
    queue = review.export_labels(corpus, tmp_path, hide_labels=True)
    assert queue["start"].is_monotonic_increasing
    for name in ("1-a.txt", "queue.csv", "review.json"):
        assert not re.search("hold|ambiguous|backchannel", (tmp_path / name).read_text())
    with pytest.raises(tl.TurnlabError, match="no answered"):
        review.read_corrections(corpus, tmp_path)
    answer(tmp_path, queue, {2: "hold"})
    pauses = review.read_corrections(corpus, tmp_path, source="model").pauses
    assert pauses["reviewed"].tolist() == [True, False, False, False]
    assert pauses["label_source"].tolist() == ["model", "rule", "rule", "rule"]


def test_the_audio_is_on_the_calls_clock(corpus, tmp_path):
    soundfile.write(tmp_path / "late.wav", np.full(8000, 0.5), 8000)
    calls = corpus.calls.assign(caller_audio=str(tmp_path / "late.wav"), caller_channel=0, caller_offset=3.0)
    review.export_labels(dataclasses.replace(corpus, calls=calls), tmp_path / "out")
    sound, rate = soundfile.read(tmp_path / "out" / "1-a.flac")
    assert sound.shape == (20 * rate, 2)
    assert np.flatnonzero(sound[:, 0] > 0.25)[[0, -1]] / rate == pytest.approx([3, 4], abs=0.01)
    assert not sound[:, 1].any()


@pytest.mark.parametrize("format", FORMATS)
def test_a_new_end_splits_the_turn(corpus, tmp_path, format):
    new = reviewed(corpus, tmp_path, {2: "End", 7: "noise"}, format=format)
    assert new.pauses["pause_id"].equals(corpus.pauses["pause_id"])
    assert new.pauses["label"].tolist() == ["end", "end", "end", "ambiguous"]
    assert new.pauses["label_source"].tolist() == ["human", "rule", "rule", "rule"]
    assert new.overlaps[["overlap_id", "label"]].to_numpy().tolist() == [["a/o0007000", "noise"]]
    assert caller_turns(new) == [[0, 2], [3, 5], [10, 12], [16, 17.5]]
    assert set(corpus.turns["turn_id"]) < set(new.turns["turn_id"])
    assert re.search(r"\b5 of 5 \D* 2 changed\D* 0 moved", new.notes[-1])
    assert corpus.pauses["label"][0] == "hold"


def test_a_new_hold_lasts_until_the_caller_goes_on(corpus, tmp_path):
    new = reviewed(corpus, tmp_path, {5: "hold"})
    assert new.pauses["duration"].tolist() == [1, 5, 1, 2.5]
    assert caller_turns(new) == [[0, 12], [16, 17.5]]
    assert new.pauses["turn_id"].nunique() == 2


def test_turns_stay_whole_under_any_corrections(demo, tmp_path):
    part, rng = demo.select(demo.calls["call_id"][:10]), np.random.default_rng(0)
    queue = review.export_labels(part, tmp_path, hide_labels=True, audio=False)
    for file, own in queue[queue["kind"] == "pause"].groupby("file"):
        words = rng.choice(["hold", "end", "ambiguous"], len(own) - 1)
        lines = [
            f"{r.start}\t{r.end}\t{w} #{r.number}\n" for r, w in zip(own.itertuples(), words, strict=False)
        ]
        (tmp_path / f"{file}.txt").write_text("".join(lines))
    new = review.read_corrections(part, tmp_path)
    pauses = new.pauses.merge(new.turns[["turn_id", "start", "end"]], on="turn_id", suffixes=("", "_turn"))
    last = ~pauses.duplicated("turn_id", keep="last")
    assert pauses["pause_id"].equals(part.pauses["pause_id"])
    assert last[pauses["label"] == "end"].all()
    assert not last[pauses["label"] == "hold"].any()
    assert pauses["start"].between(pauses["start_turn"], pauses["end"]).all()
    assert set(new.turns["turn_id"][new.turns["speaker"] == "caller"]) == set(pauses["turn_id"])


def test_a_moved_edge_keeps_the_id(corpus, tmp_path):
    queue = review.export_labels(corpus, tmp_path)
    (tmp_path / "1-a.txt").write_text(f"5.2\t6\tend #{number_at(queue, 5)} a breath\n")
    new = review.read_corrections(corpus, tmp_path, version="checked")
    assert new.pauses.loc[1, ["pause_id", "start", "duration"]].tolist() == ["a/p0005000", 5.2, 0.8]
    assert caller_turns(new)[0] == [0, 5.2]
    assert new.pauses["reviewed"].tolist() == [False, True, False, False]
    assert new.annotation_version == "checked"


def test_a_file_saved_under_audacitys_own_name_outweighs_the_original(corpus, tmp_path):
    queue = review.export_labels(corpus, tmp_path)
    saved = f"2,000000\t3,000000\tambiguous\r\n5,000000\t6,000000\tend #{number_at(queue, 5)}\r\n"
    (tmp_path / "Labels 1.txt").write_text(saved, encoding="utf-8-sig")
    assert review.read_corrections(corpus, tmp_path).pauses["label"][0] == "ambiguous"
    answer(tmp_path, queue, {2: "end"})
    with pytest.raises(tl.TurnlabError, match="corrected twice"):
        review.read_corrections(corpus, tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2\t3\thodl #1", "'hodl #1' at 2 s .*pause.*'hold'"),
        ("2\t3\tnoise #1", "'noise #1' .*pause.*hold"),
        ("2\t3\tend #99", "'end #99' .*queue.csv"),
        ("8\t9\tend", "'end' at 8 s .*#12"),
        ("9\t10\tend #1", "written at 2 s"),
        ("17.5\t20\thold #5", "hold.*speaks again"),
    ],
)
def test_a_bad_correction_is_named(corpus, tmp_path, line, message):
    review.export_labels(corpus, tmp_path, hide_labels=True)
    (tmp_path / "1-a.txt").write_text(line)
    with pytest.raises(tl.TurnlabError, match=message):
        review.read_corrections(corpus, tmp_path)


def test_the_folder_is_of_one_corpus_and_one_format(corpus, tmp_path):
    new = dataclasses.replace(reviewed(corpus, tmp_path, {2: "end"}), earlier_labels=[])
    with pytest.raises(tl.TurnlabError, match="other labels"):
        review.read_corrections(new, tmp_path)
    with pytest.raises(tl.TurnlabError, match="never overwritten"):
        review.export_labels(corpus, tmp_path)
    with pytest.raises(tl.TurnlabError, match=r"annotation version .*'1'"):
        review.read_corrections(corpus, tmp_path, version="1")
    manifest = tmp_path / "review.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 3}))
    with pytest.raises(tl.TurnlabError, match="format version 3"):
        review.read_corrections(corpus, tmp_path)


def test_any_call_id_stays_inside_the_folder(tmp_path):
    odd = make('../=cmd|"x"', "通話 1")
    new = reviewed(odd, tmp_path / "out", {2: "end"}, format="textgrid")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (new.pauses["label"] != odd.pauses["label"]).sum() == 1


def test_kappa_is_scikit_learns(demo):
    rng = np.random.default_rng(0)
    labels = demo.pauses["label"].mask(rng.random(len(demo.pauses)) < 0.2, "hold")
    found = review.agreement(demo, dataclasses.replace(demo, pauses=demo.pauses.assign(label=labels)))
    pauses, overlaps = found.table.to_dict("records")
    assert pauses["kappa"] == pytest.approx(cohen_kappa_score(demo.pauses["label"], labels))
    assert pauses["low"] < pauses["kappa"] < pauses["high"]
    assert pauses["compared"] - pauses["agreed"] == len(found.disagreements)
    assert len(found.disagreements) == (labels != demo.pauses["label"]).sum()
    assert overlaps["kappa"] == 1


def test_labels_with_other_ids_are_paired_by_time(corpus):
    assert review.agreement(corpus, make("a", "b", shift=0.06)).table.loc[
        0, ["compared", "agreed", "only_first", "only_second"]
    ].tolist() == [4, 4, 0, 4]
    with pytest.raises(tl.TurnlabError, match="in common"):
        review.agreement(corpus, make("a", shift=0.3))


def test_only_what_both_judged_is_compared_and_disputed(corpus, tmp_path):
    first = reviewed(corpus, tmp_path / "1", {2: "hold", 5: "end"}, hide_labels=True)
    second = reviewed(corpus, tmp_path / "2", {2: "end", 5: "end", 7: "echo"}, hide_labels=True)
    found = review.agreement(first, second)
    assert found.table[["kind", "compared", "agreed"]].to_numpy().tolist() == [["pause", 2, 1]]
    both = review.reconcile(first, second)
    assert both.pauses["label"].tolist() == ["ambiguous", "end", "end", "ambiguous"]
    assert both.pauses[["pause_id", "start", "duration"]].equals(
        corpus.pauses[["pause_id", "start", "duration"]]
    )
    assert both.overlaps[["label", "label_source"]].to_numpy().tolist() == [["echo", "human"]]
    assert both.annotation_version == "3"
    assert "disagreed on 1 of 2 labels" in both.notes[-1]


def test_the_loop_from_the_command_line(corpus, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus.save("v1")
    assert cli.main(["review", "export", "v1", "--out", "check", "--format", "TextGrid"]) == 0
    answer(tmp_path / "check", pd.read_csv("check/queue.csv"), {2: "end"})
    assert cli.main(["review", "import", "v1", "check", "--out", "v2"]) == 0
    assert cli.main(["review", "agreement", "v1", "v2", "--out", "disputed.csv"]) == 0
    assert cli.main(["review", "reconcile", "v2", "v1", "--out", "v3"]) == 0
    assert "Pauses: 3 of 4 agree (75.0%)" in capsys.readouterr().out
    assert pd.read_csv("disputed.csv")["id"].tolist() == ["a/p0002000"]
    assert tl.load("v3").pauses["label"][0] == "ambiguous"
    assert cli.main(["review", "import", "v1", "check", "--out", "v2"]) == 2


def test_files_that_nobody_may_have_opened_do_not_hide_the_error_rate(tmp_path):
    corpus = make("a", "b", "c")
    review.export_labels(corpus, tmp_path, sample=9)
    (path,) = tmp_path.glob("*-a.txt")
    path.write_text(path.read_text().replace("hold", "end"))
    note = review.read_corrections(corpus, tmp_path).notes[-1]
    assert re.search("2 label files .*unedited.*If so: .*1 of 9 labels.*If not: .*1 of 3 labels", note)
