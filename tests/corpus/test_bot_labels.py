"""The labelling rule where a bot answered."""

import json

import pandas as pd
import pytest

import turnlab as tl
from tests.corpus.test_corpus import labelled
from turnlab.corpus.recorded_bot import with_bot_starts

LATER = [("c", 20, 22), ("a", 23.2, 26)]


def first_pause(*spans, agent="bot"):
    return tuple(labelled(*spans, *LATER, agent=agent)["pauses"][["label", "duration"]].iloc[0])


def overlaps(*spans, agent="bot"):
    return labelled(*spans, *LATER, agent=agent)["overlaps"].label.tolist()


@pytest.mark.parametrize(
    "reply",
    [
        [("a", 3.3, 4.2)],
        [("a", 3.3, 3.6, "Okay.")],
        [("a", 3.3, 3.6), ("a", 3.9, 4.6)],
    ],
)
@pytest.mark.parametrize("resumed", [5.7, 9])
def test_a_bots_short_reply_takes_the_turn(reply, resumed):
    spans = [("c", 0, 2), *reply, ("c", resumed, 11), ("a", 12.5, 15)]
    assert first_pause(*spans) == ("end", 1.3)
    assert first_pause(*spans, agent="human")[0] != "end"


def test_a_hum_sooner_than_the_bot_can_answer_leaves_the_turn_with_the_caller():
    rest = [("c", 3.5, 5), ("a", 6.1, 9)]
    assert first_pause(("c", 0, 2), ("a", 2.4, 2.8), *rest) == ("hold", 1.5)
    assert first_pause(("c", 0, 2), ("a", 2.4, 2.8, "Which day?"), *rest) == ("end", 0.4)


@pytest.mark.parametrize(
    ("said", "label"),
    [
        *(
            (said, "hold")
            for said in ("Uh-huh.", "Uh huh", "Uh\u2011huh", "Mm-hm. (softly)", '<break time="1s"/>Mhm')
        ),
        ("Okay.", "end"),
        ("(a long answer)", "end"),
    ],
)
def test_a_bots_hum_is_no_reply_however_late(said, label):
    labels = labelled(("c", 0, 2), ("a", 3.4, 3.7, said), ("c", 4.2, 6), ("a", 7, 9), *LATER, agent="bot")
    first = with_bot_starts(labels["pauses"], labels["segments"]).iloc[0]
    assert (first.label, pd.isna(first.bot_start)) == (label, label == "hold")


def test_a_bot_that_always_answers_quickly_has_answered():
    spans = [("c", 0, 2), ("a", 2.5, 2.9), ("c", 3.8, 5), ("a", 5.5, 9)]
    assert first_pause(*spans) == ("end", 0.5)


def test_a_caller_who_goes_on_between_the_bots_first_phrases_was_cut_off():
    spans = [("c", 0, 2), ("a", 3, 3.3), ("c", 3.5, 6), ("a", 3.7, 4.2), ("a", 7.2, 9)]
    assert first_pause(*spans) == ("hold", 1.5)


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([("a", 0, 3.1), ("c", 3, 5)], ["interruption"]),
        # It had only just begun a phrase, in a turn that was long under way.
        ([("a", 0, 2.4), ("a", 2.9, 3.2), ("c", 3, 5)], ["interruption"]),
        # "Wait ... I said Monday."
        ([("a", 0, 3.2), ("c", 3, 3.18), ("c", 3.5, 5)], ["interruption"]),
        # It stopped for a sound, and the caller had no more to say.
        ([("a", 0, 3.2), ("c", 3, 3.18)], ["backchannel"]),
        ([("a", 0, 3.2), ("c", 3, 3.18, "mm-hm"), ("c", 3.9, 5, "and when")], ["backchannel"]),
        # The sound only spans a gap between its phrases.
        ([("a", 0, 3.1), ("c", 3, 3.6), ("a", 3.5, 6)], ["ambiguous"]),
        ([("a", 2.9, 3.3), ("c", 3, 5)], ["ambiguous"]),
    ],
)
def test_an_interruption_is_a_caller_who_stops_the_bot_and_goes_on(spans, expected):
    assert overlaps(*spans, ("a", 8, 10)) == expected


def test_a_person_who_stops_at_once_was_finishing_anyway():
    assert overlaps(("a", 0, 3.1), ("c", 3, 5), agent="human") == ["ambiguous"]


@pytest.mark.parametrize(
    ("said", "label"),
    [
        ("Hello? Are you still there?", "end"),
        ("hello", "end"),
        ("Um, can you hear me?", "end"),
        ("Is anyone on the line?", "end"),
        ("is anybody there i want to cancel", "end"),
        ("Hello, this is about my order.", "hold"),
        ("Are you there on Sundays?", "hold"),
    ],
)
def test_a_caller_who_asks_if_anyone_is_there_had_finished(said, label):
    assert first_pause(("c", 0, 2, "Cancel it."), ("c", 6, 7, said), ("a", 8, 10)) == (label, 4)


def test_a_bot_that_never_answered_has_no_start_in_that_pause(tmp_path):
    rows = "speaker,start,end,text\ncaller,3,5,Cancel it.\ncaller,9,10,Hello?\nagent,11,13,Yes.\n"
    (tmp_path / "call.csv").write_text(rows)
    pauses = tl.load(tmp_path).pauses
    assert pauses.reason.tolist() == ["never answered", "agent replies"]
    assert pauses.bot_start.fillna(-1).tolist() == [-1, 1]


def test_a_long_silence_after_the_bots_last_word_is_no_hold():
    pauses = labelled(("a", 0, 3), ("c", 4, 5), ("c", 5.5, 6), ("c", 9, 10), agent="bot")["pauses"]
    assert pauses.label.tolist() == ["hold", "ambiguous", "ambiguous"]


def test_real_interruptions_are_found_from_the_audio_alone(shared):
    folder = shared / "data" / "voice-agent-barge-in"
    found = tl.load(folder / "audio").overlaps.query("label == 'interruption'")
    taken = {"should_yield": [], "should_not_yield": []}
    for path in folder.glob("scenarios/*.json"):
        scenario = json.loads(path.read_text())
        own = found[found.call_id.str.startswith(f"{scenario['id']}.")]
        taken[scenario["category"]].append((abs(own.start - scenario["caller_onset_sec"]) < 0.3).any())
    assert (len(taken["should_yield"]), len(taken["should_not_yield"])) == (11, 4)
    assert sum(taken["should_yield"]) >= 7
    assert sum(taken["should_not_yield"]) == 0
