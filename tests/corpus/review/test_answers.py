"""The queue, its random sample, and the answers file."""

import dataclasses
import json
import os
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from turnlab import analysis, cli
from turnlab._base.findings import corpus as findings
from turnlab.corpus import review
from turnlab.corpus.labelling import label_calls
from turnlab.corpus.recorded_bot import with_bot_starts
from turnlab.corpus.review.answers import Answers
from turnlab.corpus.review.page import clips_of
from turnlab.corpus.review.queue import by_priority, make_queue

#         0   2     5   7 8 9.2      15  17 18  21  23 23.3 25 26  28
# caller  ====      ====    =        ====       ====   ====
# bot                     =======       =====              =====
# pauses      hold      end (a try)      end        hold   end
SPEECH = [
    *(("caller", 0, 2), ("caller", 5, 7), ("agent", 8, 14), ("caller", 9.2, 9.6), ("caller", 15, 17)),
    *(("agent", 18, 20.5), ("caller", 21, 23), ("caller", 23.3, 25), ("agent", 26, 28)),
]


@pytest.fixture(scope="module")
def with_bot():
    calls = pd.DataFrame({"call_id": ["a"], "group": "a", "duration": 30.0, "label_source": "rule"})
    speech = pd.DataFrame(SPEECH, columns=["speaker", "start", "end"]).assign(call_id="a")
    tables = label_calls(calls, speech, agent="bot")
    tables["pauses"] = with_bot_starts(tables["pauses"], tables["segments"])
    return tl.Corpus(calls=calls, **tables, notes=(str(findings.labels_favour_silero()),))


def write_answers(path, corpus, labels, queue=None):
    queue = queue or make_queue(corpus, None, 0, 0, overlaps=False)
    content = Answers.blank(corpus, queue.pauses, queue.sample).content()
    content["steps"] = [{"pause": pause, "label": label} for pause, label in labels.items()]
    path.write_text(json.dumps(content))
    return path


def test_long_holds_and_possibly_hidden_ones_come_first(with_bot, demo):
    first = by_priority(with_bot).set_index("why")["start"]
    assert (first["long hold"], first["possibly a hidden hold"]) == (2, 7)
    assert first.index[-1] == "other"
    holds = by_priority(demo).query("why == 'long hold'")
    assert (holds["end"] - holds["start"]).is_monotonic_decreasing
    longest = demo.pauses[demo.pauses["label"] == "hold"].nlargest(5, "duration")["pause_id"]
    assert set(longest) < set(make_queue(demo, 30, None, 0).labels["id"])


def test_the_sample_stays_random_for_a_reviewer_who_stops_early(demo):
    part = demo.select(demo.calls["call_id"][:6])
    strict = part.pauses[part.pauses["label"] != "ambiguous"]
    long = set(strict["pause_id"][(strict["label"] == "hold") & (strict["duration"] > 0.5)])
    early = []
    for seed in range(40):
        queue = make_queue(part, 45, None, seed)
        assert len(queue.sample.members(queue.labels)) == 15
        assert queue.labels["id"].is_unique
        early += queue.sample.members(queue.labels[:15])["id"].tolist()
    assert len(early) == pytest.approx(40 * 5, rel=0.2)
    assert np.mean([name in long for name in early]) == pytest.approx(len(long) / len(strict), abs=0.08)


def test_the_error_rate_counts_the_sample_alone(demo, tmp_path):
    queue = make_queue(demo, 90, None, 3, overlaps=False)
    sampled = queue.sample.members(queue.labels)
    other = {"hold": "end", "end": "hold"}
    labels = dict.fromkeys(queue.labels["id"], "end") | dict(
        zip(sampled["id"], sampled["label"], strict=True)
    )
    labels |= {row.id: other[row.label] for row in sampled[:4].itertuples()}
    labels |= {sampled["id"].iloc[4]: "ambiguous", sampled["id"].iloc[5]: None}
    note = review.read_corrections(demo, write_answers(tmp_path / "a.json", demo, labels, queue)).notes[-1]
    assert re.search(r"\b4 of 28 .*14\.3%", note)
    assert re.search(r"\b1 \D*unsure\D* 1 not answered", note)
    low, high = map(float, re.search(r"interval ([\d.]+)% to ([\d.]+)%", note).groups())
    assert 3 < low < 5.8  # Wilson's interval for 28 independent labels is 5.7% to 31.5%.
    assert 31.4 < high < 42


def test_a_continued_review_is_imported_onto_the_corrected_corpus(demo, tmp_path):
    corpus = original = demo.select(demo.calls["call_id"][:6])
    queue = make_queue(original, 18, None, 0, overlaps=False)
    for count in (6, 12, 18):
        labels = dict.fromkeys(queue.labels["id"][:count], "end")
        path = write_answers(tmp_path / "a.json", original, labels, queue)
        review.read_corrections(corpus, path).save(tmp_path / str(count))
        corpus = tl.load(tmp_path / str(count))
    at_once = review.read_corrections(original, path)
    for table in ("pauses", "turns"):
        pd.testing.assert_frame_equal(getattr(corpus, table), getattr(at_once, table), check_dtype=False)
    rates = [found.notes[-1].partition("In a random sample of version 1")[2] for found in (corpus, at_once)]
    assert rates[0] == rates[1] and re.search("[1-9] of 6 .*wrong", rates[0])
    with pytest.raises(tl.TurnlabError, match="other labels"):
        review.read_corrections(dataclasses.replace(corpus, earlier_labels=[]), path)


def test_a_clip_tells_nothing_of_the_label_or_the_sample(demo):
    queue = make_queue(demo, 3, None, 0, overlaps=False)
    blank = Answers.blank(demo, queue.pauses, queue.sample)
    clips = clips_of(demo, blank)
    assert [clip["id"] for clip in clips] == blank.pauses
    assert set(clips[0]) == {"id", "audio", "seconds", "pause_at", "play_from", "peaks", "before", "after"}
    assert not re.search("hold|end|ambiguous", json.dumps(blank.content()))


def test_a_hidden_hold_lasts_until_the_callers_try_and_keeps_the_bots_start(with_bot, tmp_path):
    new = review.read_corrections(
        with_bot, write_answers(tmp_path / "a.json", with_bot, {"a/p0007000": "hold"})
    )
    assert new.pauses.loc[1, ["label", "duration", "bot_start"]].tolist() == ["hold", 2.2, 1]
    assert new.pauses["label_source"].tolist() == ["rule", "human", "rule", "rule", "rule"]
    assert str(findings.labels_favour_silero()) not in new.notes
    assert analysis.menu({"silence": tl.sweep(new.pauses)}, today=1.0).loc["today", "cutoffs"] == 2
    assert by_priority(new)["id"].iloc[-1] == "a/p0007000"


def test_an_ambiguous_pause_that_is_settled_gets_the_bots_start(with_bot, tmp_path):
    pauses = with_bot.pauses.copy()
    pauses.loc[2, ["label", "bot_start"]] = "ambiguous", np.nan
    unsure = dataclasses.replace(with_bot, pauses=pauses)
    new = review.read_corrections(unsure, write_answers(tmp_path / "a.json", unsure, {"a/p0017000": "hold"}))
    assert new.pauses.loc[2, ["duration", "bot_start"]].tolist() == [4, 1]


def test_a_hold_that_nobody_ends_does_not_stop_the_import(with_bot, tmp_path):
    new = review.read_corrections(
        with_bot, write_answers(tmp_path / "a.json", with_bot, {"a/p0025000": "hold"})
    )
    assert new.pauses["label"].iloc[-1] == "ambiguous"
    assert re.search("ambiguous: 1 hold", new.notes[-1])


def test_a_call_that_was_heard_whole_is_no_longer_a_rules(with_bot, tmp_path):
    calls = dataclasses.replace(with_bot, overlaps=with_bot.overlaps[:0])
    labels = dict(zip(calls.pauses["pause_id"], calls.pauses["label"], strict=True))
    new = review.read_corrections(calls, write_answers(tmp_path / "a.json", calls, labels), source="model")
    assert new.calls["label_source"].tolist() == ["model"]


def test_beside_an_answers_file_unedited_label_files_confirm_nothing(demo, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--load-options", "{limit: 2}"]
    assert cli.main(["review", "export", "demo", "--count", "6", "--out", "check", *options]) == 0
    assert (
        """import demo check --load-options '{"limit": 2}' --out demo-reviewed""" in capsys.readouterr().out
    )
    assert cli.main(["review", "import", "demo", "check", "--out", "v2", *options]) == 2
    content = json.loads(re.search("const file = (.*);", (tmp_path / "check/review.html").read_text())[1])
    content["steps"] = [{"pause": content["pauses"][0], "label": "ambiguous"}]
    (tmp_path / "check/answers (1).json").write_text(json.dumps(content))
    assert cli.main(["review", "import", "demo", "check", "--out", "v2", *options]) == 0
    pauses = tl.load("v2").pauses
    assert pauses["pause_id"][pauses["reviewed"]].tolist() == content["pauses"][:1]
    assert "unedited" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"steps": []}, "no answered"),
        ({"steps": [{"pause": "a/p0002000", "label": "noise"}]}, r"damaged \(steps.0.label"),
        ({"steps": [{"pause": "b/p1", "label": "end"}]}, "'b/p1' .*pauses"),
        ({"pauses": ["a/p0002000"]}, "other labels"),
    ],
)
def test_a_bad_answers_file_is_named(with_bot, tmp_path, change, message):
    path = write_answers(tmp_path / "a.json", with_bot, {"a/p0002000": "end"})
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(tl.TurnlabError, match=message):
        review.read_corrections(with_bot, path)


@pytest.mark.parametrize("name", ["answers.json", ""])
def test_a_later_save_of_the_answers_is_used(with_bot, tmp_path, name):
    first = {"a/p0002000": "end"}
    write_answers(tmp_path / "answers.json", with_bot, first)
    write_answers(tmp_path / "answers (1).json", with_bot, first | {"a/p0023000": "end"})
    assert review.read_corrections(with_bot, tmp_path / name).pauses["reviewed"].sum() == 2


def test_newer_answers_that_differ_are_named(with_bot, tmp_path):
    os.utime(write_answers(tmp_path / "answers.json", with_bot, {"a/p0002000": "end"}), (0, 0))
    write_answers(tmp_path / "answers (1).json", with_bot, {"a/p0002000": "ambiguous"})
    corrected = review.read_corrections(with_bot, tmp_path / "answers.json")
    assert corrected.pauses["label"][0] == "end" and "answers (1).json" in corrected.notes[-1]
    with pytest.raises(tl.TurnlabError, match=r"answers \(1\)\.json"):
        review.read_corrections(with_bot, tmp_path)


def test_a_second_import_compares_its_own_runs(with_bot, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_bot.save("v1")
    write_answers(tmp_path / "answers.json", with_bot, {"a/p0002000": "end"})
    for out in ("first/v2", "second/v2"):
        assert cli.main(["review", "import", "v1", "answers.json", "--out", out]) == 0
        before, after, compare = map(shlex.split, capsys.readouterr().out.splitlines()[-3:])
        assert (compare[5], compare[8]) == (before[-1], after[-1])
        for line in (before, after, compare):
            (tmp_path / line[-1]).mkdir(parents=True)  # As the command would. It fails if the folder exists.
