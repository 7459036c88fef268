"""Today's setting from the agent's logs, and the replay checked against them."""

import dataclasses
import json
from unittest import mock

import numpy as np
import pytest

from turnlab import production, tuning
from turnlab.runtimes import LiveKit, Replayer

BEGAN = 1_767_225_600.0
QUICK = {"detectors": "silence", "vad": None}


@pytest.fixture(scope="module")
def calls(demo):
    return demo.select(demo.calls["call_id"][:14])


def logs_of(calls, setting, folder, stated_delay):
    """The session reports of an agent that ran ``setting``, and says that its min_delay is another number."""
    outcomes = Replayer(calls, vad=None, detector=None).replay(setting).outcomes.dropna(subset="fire")
    for call_id, own in outcomes.groupby("call_id"):
        items = [
            {
                "role": "user",
                "created_at": BEGAN + pause.start + pause.fire,
                "metrics": {
                    "stopped_speaking_at": BEGAN + pause.start,
                    "end_of_turn_delay": pause.fire,
                    "transcription_delay": 0.25,
                },
            }
            for pause in own.itertuples()
        ]
        options = {"min_endpointing_delay": stated_delay, "max_endpointing_delay": 3.0}
        report = {"audio_recording_started_at": BEGAN, "options": options, "chat_history": {"items": items}}
        (folder / f"{call_id}.json").write_text(json.dumps({"job_id": call_id, **report}))
    return production.read_logs(folder)


@pytest.mark.parametrize("vad", ["builtin", "plugin"])
def test_the_logs_give_the_runtime_the_setting_and_the_voice_detector(calls, tmp_path, vad):
    ran = LiveKit(vad=vad, min_delay=0.3)
    sweep = tuning.sweep(calls, logs=logs_of(calls, ran, tmp_path, 0.3), **QUICK)
    menu = sweep.menu()
    assert menu.policy["today"] == ran and sweep.calls.stt.lag == 0.25
    cutoffs = menu.cutoffs["today"]
    assert "is close to what your agent did" in menu.attrs["sentence"]
    assert f"{cutoffs} against {cutoffs} cutoffs" in menu.attrs["sentence"]
    assert menu.recommended.any() and sweep.today.previous is None


def test_a_given_setting_stays_and_takes_the_voice_detector_that_fits(calls, tmp_path):
    logs = logs_of(calls, LiveKit(vad="plugin", min_delay=0.3), tmp_path, 0.3)
    today = tuning.sweep(calls, today=0.9, logs=logs, **QUICK).today
    assert today.policy == today.previous == LiveKit(vad="plugin", min_delay=0.9)
    assert any("another setting than the today that you gave" in str(each) for each in today.findings)
    own = {"min_delay": 0.9, "vad": "builtin"}
    assert tuning.sweep(calls, today=own, logs=logs, **QUICK).today.policy.vad == "builtin"


def test_nothing_is_recommended_from_a_replay_that_does_not_reproduce_today(calls, tmp_path):
    menu = tuning.sweep(calls, logs=logs_of(calls, LiveKit(min_delay=1.1), tmp_path, 0.3), **QUICK).menu()
    assert not menu.recommended.any()
    assert menu.attrs["sentence"].startswith("No setting is recommended. The replay does not do what")


def test_the_reply_time_is_the_logged_agents_whatever_setting_is_measured(calls, tmp_path):
    answered = dataclasses.replace(calls, pauses=calls.pauses.assign(bot_start=np.nan))
    answered.pauses.loc[answered.pauses.label == "end", "bot_start"] = 2.0
    logs = logs_of(calls, LiveKit(min_delay=0.8), tmp_path, 0.8)
    for today in (0.5, 1.5):
        menu = tuning.sweep(answered, today=today, logs=logs, fixed=True, **QUICK).menu()
        assert menu.reply_time["today"] == pytest.approx(1.2, abs=0.05)
    unlogged = tuning.sweep(answered, "livekit", 1.5, fixed=True, **QUICK).menu()
    assert unlogged.cutoffs_heard.isna().all()


def test_a_turn_model_that_a_file_would_replace_is_named_beside_the_answer(calls, tmp_path):
    logs = logs_of(calls, LiveKit(min_delay=0.5), tmp_path, 0.5)
    assert tuning.sweep(calls, logs=logs, **QUICK).menu().attrs["cautions"] == ()
    with mock.patch("turnlab.tuning.logged.running") as running:
        running.return_value = production.running(logs)._replace(turn_model=True)
        (caution,) = tuning.sweep(calls, logs=logs, **QUICK).menu().attrs["cautions"]
    assert "takes that model's place" in caution


def test_logs_of_another_runtime_are_not_used_in_silence(calls, tmp_path):
    logs = logs_of(calls, LiveKit(), tmp_path, 0.5)
    today = tuning.sweep(calls, "pipecat", 0.8, logs=logs, **QUICK).today
    assert "The logs are from livekit" in str(today.findings[0])
