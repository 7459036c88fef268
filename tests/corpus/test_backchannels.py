import itertools

import pytest

from perf import backchannels
from turnlab.corpus.utterances import assign_roles, merge, reads_as_english


def role(before, said, *, start=3.2, length=0.4, then=("agent", 4.5, "and so on"), agent="peer"):
    """The agent speaks from 0 s to 3 s, the caller says ``said``, and ``then`` someone speaks."""
    who, at, text = then
    spans = [("agent", 0, 3, before), ("caller", start, start + length, said), (who, at, at + 2, text)]
    utterances = merge([*spans, ("agent", 20, 22, "")], 0.2)
    assign_roles(utterances, agent=agent, english=reads_as_english(before))
    return utterances[1].role


@pytest.mark.parametrize(
    ("before", "said", "expected"),
    [
        ("go past the mill", "mm-hm", "backchannel"),
        ("go past the mill", "O.K., got it.", "backchannel"),
        ("go past the mill", "which one", "floor"),
        ("You see the mill?", "mm-hm", "floor"),
        ("do you have a mill", "yeah", "floor"),
        ("So do I.", "yeah", "backchannel"),
        ("", "", "backchannel"),
    ],
)
def test_a_sound_in_the_others_pause(before, said, expected):
    assert role(before, said) == expected


def test_speech_wholly_under_the_other_never_takes_the_floor():
    assert role("do you have a mill", "yeah", start=1) == "backchannel"
    assert role("go past the mill", "which one", start=1) == "aside"
    assert role("", "", start=1, length=1.5) == "aside"


def test_a_caller_answers_an_agent_unless_they_only_hum():
    assert role("Tell me if that suits.", "yes", agent="human") == "floor"
    assert role("", "", agent="human") == "floor"
    assert role("It leaves at nine.", "mm-hm", agent="human") == "backchannel"


def test_it_opens_a_turn_only_if_the_rest_follows_soon():
    assert role("go past the mill", "right", then=("caller", 4.6, "but I have none")) == "floor"
    assert role("go past the mill", "right", then=("caller", 4.7, "but I have none")) == "backchannel"


def test_other_languages_are_judged_by_length():
    spanish = "sigue todo recto hasta llegar al molino y luego gira hacia la izquierda " * 2
    assert role(spanish, "vale", then=("agent", 4.5, "hasta el puente")) == "backchannel"
    assert role("go on until you reach the mill and then turn left " * 3, "wait") == "floor"


def test_an_utterance_is_a_true_backchannel_only_if_all_its_words_are():
    words = [
        ("a", 0, 9, "talk", "other"),
        ("b", 1, 1.3, "yeah", "b"),
        ("b", 3, 3.3, "yeah", "b"),
        ("b", 3.3, 3.6, "right", "other"),
        ("b", 5, 5.3, "whoa", "b"),
        ("b", 7, 7.3, "yeah", ""),
    ]
    talk = backchannels.Conversation("g", False, [backchannels.Word(*word) for word in words])
    counts = backchannels.count([talk], {"b": {"b"}}, with_words=True)
    assert counts.iloc[0].to_dict() == {"found": 2, "true": 2, "both": 1, "utterances": 4}


@pytest.mark.parametrize(("corpus", "least"), [("Map Task", 0.5), ("ICSI MRDA", 0.6), ("AMI", 0.6)])
def test_the_rule_follows_the_annotators(shared, corpus, least):
    read, kinds = backchannels.CORPORA[corpus]
    sample = list(itertools.islice(read(shared / "data"), 4 if corpus == "Map Task" else 1))
    first = dict([next(iter(kinds.items()))])
    worded, wordless = (
        backchannels.f1(backchannels.count(sample, first, with_words=words)) for words in (True, False)
    )
    assert worded > max(least, wordless)
