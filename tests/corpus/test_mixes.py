"""A mono mix with a timed transcript, against the same call in stereo."""

import json
import re

import numpy as np
import pytest

import turnlab as tl
from tests.support.recorders import sound_of, write
from turnlab.audio.reader import caller_alone, track_of
from turnlab.runtimes import Neutral, replay


@pytest.fixture(scope="module")
def sound(demo):
    return sound_of(demo.select(["demo-002"]).calls.iloc[0])


@pytest.fixture(scope="module")
def stereo(sound, tmp_path_factory):
    return tl.load(write(tmp_path_factory.mktemp("stereo") / "call.wav", sound))


@pytest.fixture
def load(stereo, sound, tmp_path):
    """The transcript has a line for each turn, so it shows no pause."""

    def load(samples=None, shift=0.0, without=()):
        write(tmp_path / "call.wav", sound.sum(axis=1) if samples is None else samples)
        turns = stereo.turns.sort_values("start", ignore_index=True).drop(index=list(without))
        lines = turns[["speaker"]].assign(start=turns.start + shift, end=turns.end + shift, text="some words")
        (tmp_path / "call.json").write_text(json.dumps({"segments": lines.to_dict("records")}))
        return tl.load(tmp_path)

    return load


def assert_same_pauses(found, stereo):
    assert found.pauses.label.tolist() == stereo.pauses.label.tolist()
    assert found.pauses.start.tolist() == pytest.approx(stereo.pauses.start.tolist(), abs=0.03)


@pytest.mark.parametrize("shift", [0.0, 0.2, 1.5])
def test_the_sound_gives_the_pauses_and_the_transcript_the_speakers(load, stereo, shift):
    found = load(shift=shift)
    assert_same_pauses(found, stereo)
    assert found.mixes == ["call"]


def test_a_mix_on_both_channels_is_a_mix(load, stereo, sound):
    found = load(np.column_stack([sound.sum(axis=1)] * 2))
    assert_same_pauses(found, stereo)
    assert found.mixes == ["call"]


def test_speech_that_the_transcript_lacks_makes_its_pauses_ambiguous(load):
    found = load(without=[2, 3])
    assert found.pauses.reason.tolist().count("speech that the transcript lacks") == 1
    assert any(re.search(r"No speaker.* \d+ sounds?", note) for note in found.notes)


def test_a_track_of_the_caller_alone_is_no_mix(load, sound):
    found = load(sound[:, 0])
    assert found.mixes == []
    assert (found.pauses.label == "end").sum() == 3


def test_a_saved_mix_is_replayed_as_its_stereo_call_is_and_shows_no_barge_in(load, stereo, tmp_path):
    load().save(tmp_path / "saved")
    mixed, apart = (
        replay(calls, Neutral(), detector=None) for calls in (tl.load(tmp_path / "saved"), stereo)
    )
    assert mixed.outcomes.verdict.tolist() == apart.outcomes.verdict.tolist()
    assert "candidate" not in set(mixed.events.kind)
    assert mixed.outcomes.latency.mean() == pytest.approx(apart.outcomes.latency.mean(), abs=0.03)
    with pytest.raises(tl.TurnlabError, match=r"Barge-in.*mono mix"):
        mixed.barge_in.summary()


def test_detectors_hear_one_muted_track_however_it_is_read_and_people_hear_the_mix(load):
    call = load().calls.iloc[0]
    whole = np.concatenate(list(caller_alone(call).blocks(16_000)))
    assert np.array_equal(caller_alone(call).read(1, 9, 16_000), whole[16_000:144_000])
    greeting = [
        track.read(0.5, 3.5, 16_000).std() for track in (caller_alone(call), track_of(call, "caller"))
    ]
    assert greeting[0] < greeting[1] / 30
