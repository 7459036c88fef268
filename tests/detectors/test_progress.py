"""A long job: the order of its calls, its forecast, the scores so far, and never asking twice."""

import collections
import dataclasses
import itertools
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.detectors.test_scoring import Spy
from turnlab import fitting, runtimes
from turnlab.detectors import progress, runner, score_all
from turnlab.detectors.models import smart_turn


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def at_every_caller(monkeypatch):
    monkeypatch.setattr(progress, "_LEAST_WAIT", 0)
    monkeypatch.setattr(progress, "_WAIT_FACTOR", 0)


def numbered(callers=10):
    """Two calls a caller, far apart in the table. Call n has one end, at n + 1 seconds."""
    n = np.arange(2 * callers)
    ids = {"call_id": [f"call{i}" for i in n], "group": [f"g{i % callers}" for i in n]}
    return tl.Corpus(
        calls=pd.DataFrame(ids).assign(duration=100.0, label_source="script"),
        pauses=pd.DataFrame(ids).assign(pause_id=ids["call_id"], start=n + 1.0, duration=1.0, label="end"),
    )


def call_number(**facts):
    return Spy(lambda heard: heard.pause_start - 1, channels="none", **facts)


def test_callers_are_taken_in_a_fixed_random_order_and_the_table_keeps_the_corpus_order():
    def callers_in_turn(corpus):
        scores = tl.score(corpus, spy := call_number())
        assert scores["pause_id"].tolist() == corpus.calls["call_id"].tolist()
        return [int(heard.pause_start - 1) % 10 for heard in spy.heard]

    corpus = numbered()
    order = callers_in_turn(corpus)
    assert order[::2] == order[1::2]
    assert sorted(order[::2]) == list(range(10)) != order[::2]
    assert callers_in_turn(dataclasses.replace(corpus, calls=corpus.calls[::-1])) == order


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_scores_so_far_are_those_of_whole_callers(at_every_caller, jobs):
    corpus, seen = numbered(), []
    lineup = [
        call_number(name="first", version="1"),
        call_number(name="second", version="1", thread_safe=True),
    ]
    tl.score(corpus, call_number(name="first", version="1"))
    final = score_all(corpus, lineup, on_progress=seen.append, jobs=jobs)
    assert [(p.detector, p.callers_done, p.callers) for p in seen] == [
        ("second", n, 10) for n in range(1, 10)
    ]
    for one in seen:
        assert list(one.scores) == ["silence", "first", "second"] and one.scores["silence"] is None
        assert one.pauses["group"].value_counts().tolist() == [2] * one.callers_done
        for name in ("first", "second"):
            expected = final[name][final[name]["pause_id"].isin(one.pauses["pause_id"])]
            assert sorted(one.scores[name].to_numpy().tolist()) == sorted(expected.to_numpy().tolist())
    score_all(corpus, lineup, on_progress=lambda _: pytest.fail("all was cached"))


def test_a_slow_callback_is_called_less_often(monkeypatch):
    clock, calls = types.SimpleNamespace(now=0), []
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: clock.now))

    def draw():
        calls.append(clock.now)
        clock.now += 1

    throttle = progress._Throttle()
    while clock.now < 20:
        throttle.run_if_due(draw)
        clock.now += 1
    assert calls == [2, 8, 14]


def test_a_long_job_says_once_how_long_it_should_take_from_the_calls_that_were_not_cached(
    monkeypatch, capsys
):
    ticks = itertools.count(step=1.5)  # So each call takes 1.5 s.
    monkeypatch.setattr(runner, "time", types.SimpleNamespace(perf_counter=lambda: next(ticks)))
    tl.score(numbered(4), call_number())
    assert "should take" not in capsys.readouterr().err

    corpus, stopped = (
        numbered(50),
        Spy(lambda heard: 1 / (len(stopped.heard) <= 18), channels="none", version="1"),
    )
    with pytest.raises(ZeroDivisionError):
        tl.score(corpus, stopped)
    tl.score(corpus, call_number(version="1"))
    printed = capsys.readouterr()
    assert not printed.out and [line for line in printed.err.splitlines() if "should take" in line] == [
        "spy: the other 98 calls should take about 2 minutes, judging by 2 calls.",
        "spy: the other 80 calls should take about 2 minutes, judging by 2 calls.",
    ]


def test_smart_turn_is_asked_once_a_moment_across_notebooks_and_once_across_replays(demo, monkeypatch):
    asked = collections.Counter()

    def query(self, heard):
        asked[round(heard.time, 5), round(heard.start, 5), heard.caller[-800:].tobytes()] += 1
        return float(heard.caller.std())

    monkeypatch.setattr(smart_turn.SmartTurn, "query", query)
    monkeypatch.setattr(smart_turn.SmartTurn, "load", lambda self: None)
    corpus = demo.select(demo.calls["call_id"][:16])
    frontier = score_all(corpus, ["smart-turn"], charge_compute=True)["smart-turn"]
    score_all(corpus, ["auto"])
    fitting.fit(corpus, features=["timing"], inputs=["smart-turn"], folds=2, transcript_lag=0.1)
    assert asked.total() == len(frontier)

    # A replay asks when the runtime's VAD does, and not at the labelled pause.
    asked.clear()
    few, setting = corpus.select(corpus.calls["call_id"][:3]), runtimes.LiveKit(turn_detection="audio")
    totals = []
    for lag in (0.2, 0.5):
        runtimes.Replayer(few, vad=None, stt={"lag": lag}).sweep(setting, min_delay=[0.3, 0.6])
        totals.append(asked.total())
    assert 0 < totals[0] == totals[1] and set(asked.values()) == {1}


def test_pipecats_own_rule_and_the_policies_share_one_query_for_a_pause(demo, monkeypatch):
    asked = collections.Counter()

    def query(self, heard):
        asked[heard.time] += 1
        return float(heard.caller.std())

    monkeypatch.setattr(smart_turn.SmartTurn, "query", query)
    monkeypatch.setattr(smart_turn.SmartTurn, "load", lambda self: None)
    calls = runtimes.Replayer(demo.select(demo.calls["call_id"][:1]), runtime=runtimes.Pipecat())
    calls.sweep(runtimes.Pipecat())
    assert set(asked.values()) == {1}


def test_cached_scores_load_no_model_library(demo, monkeypatch):
    monkeypatch.setattr(smart_turn.SmartTurn, "query", lambda self, heard: 0.25)
    monkeypatch.setattr(smart_turn.SmartTurn, "load", lambda self: None)
    tl.score(tl.load("demo", limit=2), "smart-turn")
    code = (
        "import sys, turnlab as tl; from turnlab.detectors import score_all;"
        "print(set(score_all(tl.load('demo', limit=2))['smart-turn'].score),"
        "{'torch', 'onnxruntime', 'transformers', 'huggingface_hub', 'numba', 'sklearn'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "{0.25} set()\n"
    )
