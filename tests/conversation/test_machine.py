"""The reference machine on drawn timelines. Stages take 0.3, 0.5 and 0.2 s, and the first frame 0.1 s."""

import itertools

import pytest

from turnlab import TurnlabError
from turnlab.conversation import Latencies, Machine, Schedule, Utterance, schedules
from turnlab.conversation.harness import Harness

TURN = [(0, "listen"), (1, "speech_end"), (1.5, "commit")]


def play(decisions, wordless=(), **options):
    machine = Machine(
        Harness([Latencies()], wordless), **{"speculation": "off", "idle_after": None, **options}
    )
    machine.follow(decisions)
    return machine


def times(machine, kind):
    return [time for time, what, _, _ in machine.harness.log if what == kind]


def causes(machine, kind):
    return [cause for _, what, _, cause in machine.harness.log if what == kind]


def test_speaking_begins_with_the_first_frame():
    machine = play(TURN)
    assert list(zip(times(machine, "phase"), causes(machine, "phase"), strict=True)) == [
        (0, "idle"),
        (0, "listening"),
        (1, "candidate"),
        (1.5, "thinking"),
        (2.3, "speaking"),
        (4.3, "idle"),
    ]
    assert causes(machine, "result") == ["answered"]
    assert not machine.discarded


@pytest.mark.parametrize(
    ("speculation", "first_frame"), [("off", 3.8), ("thinking", 3.3), ("synthesis", 3.1)]
)
def test_speculation_is_sooner_but_silent_and_writes_nothing_before_the_commit(speculation, first_frame):
    machine = play([(0, "listen"), (1, "speech_end"), (3, "commit")], speculation=speculation)
    assert times(machine, "audio_start") == times(machine, "write") == [first_frame]
    assert causes(machine, "speculate")[-1] == speculation.replace("off", "transcription")


def test_discarded_speculation_is_counted():
    machine = play([(0, "listen"), (1, "speech_end"), (3, "listen")], speculation="synthesis")
    assert machine.discarded == {"transcription": 1, "thinking": 1, "synthesis": 1}
    assert times(machine, "play") == times(machine, "write") == []


def test_a_barge_in_claims_the_floor_first_and_keeps_only_the_words_heard():
    machine = play([*TURN, (3.25, "listen")])
    assert [event[1::2] for event in machine.harness.log if event[0] >= 3.25] == [
        ("listen", ""),
        ("phase", "listening"),
        ("audio_stop", "stopped"),
    ]
    assert machine.history == [("caller", "utterance 1 (#1)"), ("agent", "here is my whole")]  # half of 8
    assert machine.phase == "listening"


@pytest.mark.parametrize("resumed", [1.6, 2.05, 2.15, 2.25, 2.3])
def test_resuming_before_the_first_frame_continues_the_turn(resumed):
    machine = play([*TURN, (resumed, "listen"), (4, "speech_end"), (4.5, "commit")])
    assert times(machine, "audio_start") == times(machine, "write") == [5.3]
    assert machine.history[0] == ("caller", "utterance 1 and 2 (#2)")
    assert causes(machine, "result") == ["answered"]


def test_the_player_refuses_audio_that_outran_its_cancellation():
    assert times(play([*TURN, (2.15, "listen")]), "refused") == [2.2]


def test_a_cough_puts_the_answer_off_and_does_not_lose_it():
    machine = play([*TURN, (1.6, "listen"), (1.7, "speech_end"), (2.2, "dropped")], wordless=[2])
    assert machine.history[0] == ("caller", "utterance 1 (#2)")
    assert causes(play([(0, "listen"), (1, "dropped")]), "result") == ["dropped"]


def test_no_words_lead_to_waiting_for_clarification():
    machine = play(TURN, wordless=[1])
    assert machine.phase == "clarifying"
    assert causes(machine, "result") == ["clarification"]
    assert times(machine, "write") == []


def test_reminders_are_bounded_and_end_the_call():
    machine = play([(100, "listen")], idle_after=10, reminders=2)
    assert times(machine, "audio_start") == [10.3, 22.6]
    assert (machine.phase, times(machine, "hangup"), causes(machine, "hangup")) == ("ended", [34.6], ["idle"])


def test_no_reminder_while_an_endpoint_is_pending():
    assert times(play([(0, "listen"), (1, "speech_end")], idle_after=2), "play") == []


@pytest.mark.parametrize("hangup", [0.5, 1.25, 1.7, 2.15, 2.25])
def test_hanging_up_invalidates_everything_pending(hangup):
    machine = play(sorted([*TURN, (hangup, "hangup")]), idle_after=5)
    assert times(machine, "audio_start") == times(machine, "write") == []
    assert (machine.phase, causes(machine, "result")) == ("ended", ["abandoned"])


def test_every_request_is_either_heard_or_counted_as_discarded():
    for schedule in itertools.islice(schedules.randomised(1), 500):
        wordless = [n for n, u in enumerate(schedule.utterances, 1) if u.sound != "words"]
        machine = Machine(
            Harness([u.latencies for u in schedule.utterances], wordless), speculation="synthesis"
        )
        machine.follow(schedules.decisions(schedule, 10))
        requests = causes(machine, "request") + causes(machine, "speculate")
        assert (
            requests.count("synthesis") == len(times(machine, "audio_start")) + machine.discarded["synthesis"]
        )
        assert requests.count("thinking") == len(times(machine, "write")) + machine.discarded["thinking"]
        assert machine.phase == "ended"


def test_an_utterance_that_resumes_before_the_endpoint_is_not_committed():
    schedule = Schedule((Utterance(after=1, endpoint=0.5), Utterance(after=0.25)), hangup=0)
    kinds = [kind for _, kind in schedules.decisions(schedule, 10)]
    assert kinds == ["listen", "speech_end", "listen", "speech_end", "hangup"]


def test_bad_options_are_named():
    with pytest.raises(TurnlabError, match=r"'thinkin'.*'thinking'"):
        play([], speculation="thinkin")
