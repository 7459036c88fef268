import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import turnlab as tl
from turnlab.audio.reader import track_of

RATE = 16_000


def heard(condition=None, who="caller", **options):
    corpus = tl.load("demo", limit=1, condition=condition, **options)
    return track_of(corpus.calls.iloc[0], who).read(0, 18, RATE)


def decibels(samples):
    return 10 * np.log10(np.square(samples).mean())


def test_labels_are_kept_and_the_simulation_is_marked(demo):
    changed = tl.load("demo", limit=2, condition="Telephone")
    same = demo.select(changed.calls.call_id)
    pd.testing.assert_frame_equal(*(corpus.pauses.drop(columns="condition") for corpus in (changed, same)))
    assert changed.pauses.condition.str.endswith("telephone:0.02").all()
    assert "simulated telephone" in changed.title


def test_gain_and_echo_are_exact():
    assert heard("gain:-20") == pytest.approx(heard() / 10, abs=2e-3)
    echo, agent = heard("echo:20") - heard(), heard(who="agent")
    assert decibels(echo[2400:] - agent[:-2400] / 10) < decibels(echo) - 20


@pytest.mark.parametrize(("name", "tolerance"), [("noise", 1.5), ("background", 3)])
def test_added_sound_has_the_stated_level(demo, name, tolerance):
    def active(samples):
        frames = samples.reshape(-1, 320)
        return frames[frames.std(axis=1) > frames.std(axis=1).max() / 10]

    assert decibels(active(heard())) - decibels(active(heard(f"{name}:10") - heard())) == pytest.approx(
        10, abs=tolerance
    )


def test_a_telephone_is_narrow_and_loses_packets():
    path = tl.load("demo", limit=1, condition="noise:0+telephone:0.2").calls.caller_audio[0]
    assert (soundfile.info(path).samplerate, soundfile.info(path).subtype) == (8000, "ULAW")
    samples = soundfile.read(path)[0]
    assert (~samples.reshape(-1, 160).any(axis=1)).mean() == pytest.approx(0.2, abs=0.04)
    spectrum, pitch = np.abs(np.fft.rfft(samples)), np.fft.rfftfreq(len(samples), 1 / 8000)
    assert decibels(spectrum[pitch < 120]) < decibels(spectrum[(pitch > 500) & (pitch < 3000)]) - 15


def test_the_seed_alone_decides_and_a_saved_corpus_outlives_the_cache(tmp_path, monkeypatch):
    first = heard("noise")
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    assert np.array_equal(first, heard("noise"))
    assert not np.array_equal(first, heard("noise", seed=1))
    tl.load("demo", limit=1, condition="noise").save(tmp_path / "saved")
    shutil.rmtree(tmp_path / "cache")
    assert Path(tl.load(tmp_path / "saved").calls.caller_audio[0]).is_file()


@pytest.mark.parametrize(
    ("condition", "message"), [("telefone", "'telefone'.*'telephone'"), ("telephone:5", "from 0 to 0.5")]
)
def test_a_wrong_condition_is_explained(condition, message):
    with pytest.raises(tl.TurnlabError, match=message):
        tl.load("demo", condition=condition)
