"""A log's clock is found from the speech, followed where the recording steps, and checked."""

import itertools

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.production.calls import T0, deploy, events, found, make, report, user
from turnlab.corpus import clock
from turnlab.production.pause_matching import UNLOGGED, UNPLACED

#: Eight turns of unlike lengths. The agent replies 1 s after each, for 2 s.
TURNS = [(1, 3.2), (8, 9.1), (14, 17.9), (23.5, 25.1), (30, 32.7), (38.2, 39), (44, 47.3), (52.6, 54.5)]


def recorded(*steps, turns=TURNS):
    """The call, on a recording that gains so many seconds at each moment of ``steps``."""

    def moved(spans):
        return [tuple(time + sum(by for at, by in steps if at < time) for time in span) for span in spans]

    return make("a", caller=moved(turns), agent=moved([(end + 1, end + 3) for _, end in turns]), duration=99)


def logged(turns=TURNS, **fields):
    return report(*(user(start, end, 0.3) for start, end in turns), **fields)


@pytest.mark.parametrize("start", [T0, None, T0 - 40], ids=["stated", "not stated", "wrong"])
@pytest.mark.parametrize(
    "steps",
    [[], [(52, 1.5)], [(13, 0.5), (29, 2.2)], [(22, -0.9)], [(16, 0.7)], [(29, 15)]],
    ids=["steady", "before the last turn", "twice", "loses time", "within a turn", "long"],
)
def test_every_wait_is_right_however_the_recording_steps(tmp_path, steps, start):
    deployed = deploy(recorded(*steps), tmp_path, logged(audio_recording_started_at=start), clock="logged")
    assert deployed.outcomes["latency"].tolist() == pytest.approx([0.3] * 8)
    fit = deployed.clocks.iloc[0]
    assert (fit["steps"], fit["start_from_speech"]) == (len(steps), start != T0)
    assert fit["gained"] == pytest.approx(sum(by for _, by in steps))


def test_only_the_turn_that_cannot_be_placed_is_left_out(tmp_path):
    # Two steps lie around the fourth turn's end, and nothing else was logged between them.
    deployed = deploy(recorded((24, 0.6), (29, 0.9)), tmp_path, logged())
    assert deployed.outcomes["latency"].tolist() == pytest.approx([0.3] * 7)
    assert found(deployed)["turns_not_judged"] == {"reasons": {UNPLACED: 1}, "turns": 8}
    assert deployed.commits["place"].value_counts().to_dict() == {"end": 7, "unknown": 1}


def test_the_agents_reply_places_a_turn_that_the_callers_speech_cannot(tmp_path):
    call, record = recorded((53, 0.8)), logged()
    assert len(deploy(call, tmp_path, record).left_out) == 1
    reply = {"started_speaking_at": T0 + 55.5, "stopped_speaking_at": T0 + 57.5}
    record["chat_history"]["items"] += ({"role": "assistant", "metrics": reply},)
    assert deploy(call, tmp_path, record).outcomes["latency"].tolist() == pytest.approx([0.3] * 8)


def test_an_end_that_the_runtime_heard_late_is_a_longer_wait_and_no_step(tmp_path):
    heard = [*TURNS[:3], (23.5, 25.6), *TURNS[4:]]
    deployed = deploy(recorded(), tmp_path, logged(heard))
    assert deployed.outcomes["latency"].tolist() == pytest.approx([0.3] * 3 + [0.8] + [0.3] * 4)


def test_a_commit_on_the_agents_echo_after_the_last_turn_costs_no_turn(tmp_path):
    deployed = deploy(recorded(), tmp_path, logged([*TURNS, (55.6, 57.6)]))
    assert deployed.outcomes["latency"].tolist() == pytest.approx([0.3] * 8)
    assert "unknown" not in set(deployed.commits["place"])


def test_a_log_may_outlast_its_recording_or_stop_before_it(tmp_path):
    short = make("a", caller=TURNS[:2], agent=[(4.2, 6.2), (10.1, 12.1)], duration=13)
    assert deploy(short, tmp_path, logged()).outcomes["latency"].tolist() == pytest.approx([0.3] * 2)
    deployed = deploy(recorded(), tmp_path, logged(TURNS[:3]))
    assert deployed.outcomes["latency"].tolist() == pytest.approx([0.3] * 3)
    assert found(deployed)["turns_not_judged"] == {"reasons": {UNLOGGED: 5}, "turns": 8}


def test_a_result_that_disagrees_with_the_logs_own_delays_is_no_answer(tmp_path):
    late = [(start, end + 0.7 * (0 < number < 7)) for number, (start, end) in enumerate(TURNS)]
    deployed = deploy(recorded(), tmp_path, logged(late))
    assert "logs_disagree" in found(deployed)
    for result in (deployed.summary, deployed.delays):
        with pytest.raises(tl.TurnlabError, match=r"0.30 s.* 0.8\d s"):
            result()


def test_a_steady_lag_in_the_runtimes_hearing_shows_under_a_stated_start(corpus, tmp_path):
    outcomes = deploy(corpus, tmp_path, *events(5.5, 13, shift=0.15)).outcomes
    assert outcomes["latency"].dropna().tolist() == pytest.approx([0.65] * 2)


def test_the_cheapest_path_is_that_of_trying_every_one():
    rng, tried = np.random.default_rng(0), np.array([-3.0, -1, 0, 0.2, 4])
    for _ in range(20):
        costs = 3 * rng.random((4, len(tried)))
        paths = pd.DataFrame(itertools.product(range(len(tried)), repeat=len(costs))).to_numpy()
        jumps = np.abs(np.diff(tried[paths]))
        totals = costs[np.arange(len(costs)), paths].sum(axis=1)
        totals += (clock._STEP * (jumps > 0) + clock._STEP_PER_SECOND * jumps).sum(axis=1)
        best = tried[paths[totals.argmin()]]
        elsewhere = np.abs(tried[paths] - best) > 2 * clock.TOLERANCE
        clear = [totals[rows].min() - totals.min() >= clock._MARGIN for rows in elsewhere.T]
        assert [part.tolist() for part in clock._cheapest_path(costs, tried)] == [best.tolist(), clear]
