"""A model is never asked the same question twice."""

import collections
import subprocess
import sys

import pytest

import turnlab as tl
from turnlab import fitting, runtimes
from turnlab.detectors import score_all
from turnlab.detectors.models import smart_turn


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))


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
