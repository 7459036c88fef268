"""A replay reads a call's audio in blocks, and finds what it would find in all of it at once."""

import dataclasses

import numpy as np
import pytest

from turnlab.audio import reader
from turnlab.detectors import trace
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.models.vads import Silero
from turnlab.runtimes import LiveKit, Pipecat, Replayer
from turnlab.runtimes.replay.loudness import Loudness
from turnlab.runtimes.replay.pipecat_vad import PipecatSilero


@pytest.fixture
def call(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(reader, "BLOCK_SECONDS", 3)
    return demo.select(demo.calls["call_id"][:1])


@pytest.mark.parametrize(
    "detector", [Silero(), PipecatSilero(), Loudness()], ids=lambda each: each.facts.name
)
@pytest.mark.parametrize(("offset", "longer"), [(0.0, 0.0), (1.25, 4.0), (-0.5, -0.7)])
def test_a_trace_in_blocks_is_that_of_the_whole_call(call, detector, offset, longer):
    calls = call.calls.assign(caller_offset=offset, duration=call.calls["duration"] + longer)
    row = calls.iloc[0]
    whole = detector.trace(Listener(row, call.words, detector.facts, 0.0).hear(Moment(row["duration"])))
    found = trace(dataclasses.replace(call, calls=calls), detector)
    np.testing.assert_allclose(found[["time", "value"]], whole[["time", "value"]], atol=2e-3)


@pytest.mark.parametrize("runtime", [LiveKit(), Pipecat()], ids=repr)
def test_a_replay_never_holds_a_whole_call(call, runtime, monkeypatch):
    monkeypatch.setattr(reader.Track, "read", lambda *_: pytest.fail("The audio was read in one piece."))
    assert Replayer(call, runtime=runtime, detector=None).signals["demo-001"].speech.max() > 0.9
