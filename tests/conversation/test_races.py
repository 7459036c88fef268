import asyncio
import itertools
import runpy
from functools import partial

import pytest

from tests.support.paths import ROOT
from turnlab import TurnlabError, conversation
from turnlab.conversation import (
    FAULTS,
    Machine,
    Schedule,
    Utterance,
    assert_no_races,
    check,
    explore,
    run,
    schedules,
)
from turnlab.conversation.schedules import shrink

EXAMPLES = ROOT / "examples"
EXAMPLE = runpy.run_path(str(EXAMPLES / "controller.py"))
Careful, FirstAttempt = EXAMPLE["Careful"], EXAMPLE["FirstAttempt"]
ONE = Schedule((Utterance(),))
SIGNS = {
    "late synthesis": "plays_while_listening",
    "overwritten phase": "unfinished_turn",
    "previous answer": "stale_reply",
}


def broken(agent, schedule):
    return set(check(run(agent, schedule)).violations["invariant"])


@pytest.mark.parametrize("speculation", ["off", "thinking", "synthesis"])
def test_the_reference_machine_survives(speculation):
    assert_no_races(partial(Machine, speculation=speculation), schedules=2000)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_classic_fault_is_found_and_shrunk(fault):
    race = {race.invariant: race for race in explore(FAULTS[fault], schedules=600).races}[SIGNS[fault]]
    first, second = race.schedule.utterances
    assert (first, race.schedule.hangup) == (Utterance(), None)
    assert second._replace(after=5.0, length=0.5) == Utterance()
    assert f"<<< {SIGNS[fault]}" in race.timeline

    pasted = eval(repr(race.schedule), vars(conversation))
    assert SIGNS[fault] in broken(FAULTS[fault], pasted)
    assert not broken(Machine, pasted)


@pytest.mark.parametrize("fault", FAULTS)
def test_random_schedules_find_each_fault_too_and_shrink_to_two_utterances(fault):
    def fails(schedule):
        return any(v.invariant == SIGNS[fault] for v in trials.run(schedule)[1])

    trials = conversation.races._Trials(FAULTS[fault])
    long = (s for s in itertools.islice(schedules.randomised(0), 2000) if len(s.utterances) == 4)
    small = shrink(next(filter(fails, long)), fails)
    assert fails(small)
    assert len(small.utterances) == 2


def test_the_enumeration_covers_the_narrow_windows():
    between = twice = 0
    for schedule in schedules.enumerated():
        events = conversation.races._Trials(Machine).run(schedule)[0]
        onsets = [time for time, kind, _, _ in events if kind == "listen"][1:]
        between += any(kind == "cancelled" and cause == "playback" for _, kind, _, cause in events) and bool(
            onsets
        )
        twice += len(onsets) == 2 and onsets[1] - onsets[0] < 1
    assert between > 10
    assert twice > 10


def test_random_schedules_follow_the_seed():
    first, again, other = (list(itertools.islice(schedules.randomised(seed), 5)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "name", ["test_the_controller_has_no_races", "test_a_race_that_was_found_once_stays_fixed"]
)
def test_the_worked_example_passes(name, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "test_controller.py"))[name]()


def test_a_controller_can_be_named_by_its_file():
    assert broken(f"{EXAMPLES / 'controller.py'}:Careful", ONE) == set()


def test_a_failure_shows_the_schedule_and_the_timeline():
    with pytest.raises(AssertionError, match=r"(?s)stale_reply.*Schedule\(utterances=.*<<< stale_reply"):
        assert_no_races(FirstAttempt, schedules=30)


class EagerWriter(Careful):
    async def answer(self):
        self.services.write(await self.services.transcribe())
        await super().answer()


class NeverStops(Careful):
    def on_speech_start(self):
        self.committed.clear()
        if self.reply:
            self.reply.cancel()


class Crashes(Careful):
    async def answer(self):
        await asyncio.sleep(2)
        raise KeyError("lost in a background task")


def test_controllers_break_the_other_invariants():
    assert broken(EagerWriter, Schedule((Utterance(endpoint=1),))) == {"speculative_write"}
    assert broken(NeverStops, Schedule((Utterance(), Utterance(after=1.5)))) == {"slow_stop"}


def test_an_exception_in_a_background_task_is_a_failure():
    with pytest.raises(AssertionError, match=r"(?s)exception: .*lost in a background task.*7\.500  <<<"):
        assert_no_races(Crashes, ONE)


def test_sleeps_timeouts_and_threads_run_in_virtual_time():
    class Patient(FirstAttempt):
        async def on_commit(self):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(asyncio.Event().wait(), 3)
            self.services.note(await asyncio.to_thread(str.upper, "done"))
            self.services.no_reply()

    log = run(Patient, ONE)
    assert log[log["kind"] == "note"][["time", "cause"]].to_numpy().tolist() == [[pytest.approx(8.8), "DONE"]]
    assert_no_races(Patient, ONE)


def test_it_works_inside_a_running_event_loop():
    async def as_in_jupyter():
        return explore(Careful, schedules=3)

    explored = asyncio.run(as_in_jupyter())
    assert (explored.schedules, explored.races) == (3, ())


def test_a_spinning_controller_is_stopped(monkeypatch):
    class Spins(FirstAttempt):
        async def on_commit(self):
            while True:
                await asyncio.sleep(0)

    monkeypatch.setattr(conversation.controllers, "MOST_PASSES", 1000)
    with pytest.raises(TurnlabError, match=r"5\.800 s.*sleep\(0\)"):
        run(Spins, ONE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: explore(lambda fakes: object()), "lacks on_speech_start, on_commit, on_hangup"),
        (lambda: explore(Careful(None)), "file.py:Class.*Careful"),
        (lambda: explore(Machine, schedules=0), r"^schedules .* 0\b"),
        (lambda: explore(Machine, stop_within=0.01), "stop_within .*0.15.*0.01"),
        (lambda: run(Machine, Schedule(())), "schedule .*Utterance"),
        (lambda: run(Machine, Schedule([Utterance(after=500)])), "after .*seconds.*500"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(TurnlabError, match=message):
        call()
