"""The time that a replay charges a model does not depend on how busy the machine is, or was."""

import itertools
import sys
import time

import pytest

import turnlab as tl
from turnlab.detectors import declare
from turnlab.runtimes import Replayer


@pytest.fixture
def few(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    return demo.select(demo.calls["call_id"][:3])


def lag_of(corpus, detector):
    return Replayer(corpus, detector=detector, vad=None, model_lag="measured").model_lag


def make_busy(monkeypatch):
    """By the clock, everything takes 0.3 s."""
    ticks = itertools.count(step=0.3)
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))


@pytest.mark.parametrize(("detector", "lag"), [("smart-turn", 0.08), ("tuned", 0.04)])
def test_a_built_in_model_is_charged_a_fixed_time(few, monkeypatch, detector, lag):
    make_busy(monkeypatch)
    assert lag_of(few, detector) == lag


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells computing from waiting.")
def test_a_detector_that_computes_is_not_charged_the_wait_for_a_core(few, monkeypatch):
    make_busy(monkeypatch)
    assert lag_of(few, declare(channels="none")(lambda heard: 0.5)) == 0


def test_a_detector_that_waits_is_charged_that_and_not_what_the_cache_remembers(few, monkeypatch):
    @declare(channels="none", version="1")
    def hosted(heard):
        time.sleep(0.02)
        return 0.5

    with monkeypatch.context() as earlier:
        earlier.setattr(time, "perf_counter", itertools.count(step=5).__next__)
        tl.score(few, hosted)
    assert 0.02 <= lag_of(few, hosted) < 5
