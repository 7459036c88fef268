"""Today's setting from the agent's logs, and the replay checked against them."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.released.releases import FOLDER
from turnlab import production, tuning
from turnlab.runtimes import LiveKit, Replayer
from turnlab.tuning.lineup import Lineup
from turnlab.tuning.replays import Replays

BEGAN = 1_767_225_600.0
TRANSCRIPT, LLM, VOICE = 0.25, 0.6, 0.3
DEFAULT_AGENT = LiveKit(turn_detection="logged", unlikely_threshold=0.36)


@pytest.fixture(scope="module")
def calls(demo):
    return demo.select(demo.calls["call_id"][:14])


def today_of(calls, logs, given=None, *, runtime="livekit", fixed=False):
    replays = Replays(Lineup(calls, "silence", train=False), runtime, logs, {"vad": None})
    return replays.resolve_today(given, fixed=fixed)


def found(today):
    return {each.code: each.values for each in today.findings}


def blockers(today):
    return [each.code for each in today.blockers]


def messages(commits, *, preemptive=False):
    """A user message for each commit, and the reply that follows an end."""
    for pause in commits.itertuples():
        stop = BEGAN + pause.start
        metrics = {"stopped_speaking_at": stop, "end_of_turn_delay": pause.fire}
        yield {"role": "user", "metrics": metrics | {"transcription_delay": TRANSCRIPT}}
        if pause.label == "end":
            generated = max(pause.fire, TRANSCRIPT + LLM) if preemptive else pause.fire + LLM
            yield {"role": "assistant", "metrics": {"e2e_latency": generated + VOICE, "llm_node_ttft": LLM}}


def write_reports(folder, commits, options, *, preemptive=False):
    for call_id, own in commits.groupby("call_id"):
        history = {"items": list(messages(own, preemptive=preemptive))}
        report = {"audio_recording_started_at": BEGAN, "options": options, "chat_history": history}
        (folder / f"{call_id}.json").write_text(json.dumps({"job_id": call_id, **report}))


def logs_of(calls, setting, folder, stated_delay, longest=3.0):
    """The reports of an agent that ran ``setting``, and says that its min_delay is ``stated_delay``."""
    commits = Replayer(calls, vad=None, detector=None).replay(setting).outcomes.dropna(subset="fire")
    options = {"min_endpointing_delay": stated_delay, "max_endpointing_delay": longest}
    write_reports(folder, commits, options if stated_delay else {})
    return production.read_logs(folder)


def default_agents_logs(calls, folder, *, spans=True, thresholds=(0.36,), options=None):
    """LiveKit's audio model answers after 0.45 s. It doubts every sixth end, and two holds in three."""
    pauses = calls.pauses.query("label != 'ambiguous' and (label == 'end' or duration > 0.5)")
    number = pauses.groupby("label").cumcount()
    doubted = np.where(pauses["label"] == "end", number % 6 == 0, number % 3 != 0)
    threshold = np.array(thresholds)[pd.factorize(pauses["call_id"])[0] % len(thresholds)]
    pauses = pauses.assign(
        threshold=threshold,
        probability=threshold + np.where(doubted, -0.05, 0.05),
        delay=np.where(doubted, 2.5, 0.3),
        fire=np.where(doubted, 2.5, 0.45),
    )
    write_reports(folder, pauses.query("label == 'end' or fire < duration"), options or {}, preemptive=True)
    for call_id, own in pauses.groupby("call_id") if spans else ():
        lines = [
            {
                "name": "eou_detection",
                "end_time": BEGAN + pause.start + 0.45,
                "attributes": {
                    "lk.eou.probability": pause.probability,
                    "lk.eou.unlikely_threshold": pause.threshold,
                    "lk.eou.endpointing_delay": pause.delay,
                },
            }
            for pause in own.itertuples()
        ]
        (folder / f"{call_id}_traces.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return production.read_logs(folder)


@pytest.mark.parametrize("thresholds", [(0.36,), (0.36, 0.36, 0.56)])
def test_a_default_livekit_agent_is_replayed_with_its_model_and_both_delays(calls, tmp_path, thresholds):
    today = today_of(calls, default_agents_logs(calls, tmp_path, thresholds=thresholds))
    assert today.policy == today.previous == DEFAULT_AGENT
    assert (today.origin, today.detector, today.blockers) == ("logs", "the logged model", [])
    assert today.sources == {"min_delay": "logs", "max_delay": "logs", "unlikely_threshold": "logs"} | {
        "vad": "fitted"
    }
    check = found(today)["replay_agrees"]
    assert check["waits"][0] == pytest.approx(check["waits"][1], abs=0.05)
    assert check["long_waits"][0] == check["long_waits"][1] >= check["ends"] // 6
    assert check["cutoffs"][0] == pytest.approx(check["cutoffs"][1], abs=2)


def test_delays_that_are_given_keep_the_logged_model(calls, tmp_path):
    logs = default_agents_logs(calls, tmp_path)
    same = today_of(calls, logs, {"min_delay": 0.3, "max_delay": 2.5})
    assert same.policy == same.previous == DEFAULT_AGENT and "logs_show_another_setting" not in found(same)
    other = today_of(calls, logs, {"min_endpointing_delay": 0.7})
    assert other.policy == dataclasses.replace(DEFAULT_AGENT, min_delay=0.7)
    assert other.detector == "the logged model" and "logs_show_another_setting" in found(other)
    assert not today_of(calls, logs, 0.8).setting.has_own_model


def test_long_waits_that_the_replay_lacks_block_a_recommendation(calls, tmp_path):
    options = {"min_endpointing_delay": 0.65, "max_endpointing_delay": 2.5}
    today = today_of(calls, default_agents_logs(calls, tmp_path, spans=False, options=options))
    check = found(today)["replay_differs"]
    assert check["waits"][0] == pytest.approx(check["waits"][1], abs=0.2)
    assert check["long_waits"][0] == 0 and found(today)["model_not_logged"]["seen_in_logs"]


def test_a_delay_that_no_span_shows_is_not_called_logged(calls, tmp_path):
    default_agents_logs(calls, tmp_path)
    for path in tmp_path.glob("*_traces.jsonl"):
        path.write_text("\n".join(line for line in path.read_text().splitlines() if ": 2.5" not in line))
    today = today_of(calls, production.read_logs(tmp_path))
    assert found(today)["today_from_logs"]["defaults"] == ["max_delay"] and today.previous is None


@pytest.mark.parametrize("vad", ["builtin", "plugin"])
def test_the_logs_give_the_runtime_the_setting_and_the_voice_detector(calls, tmp_path, vad):
    logs = logs_of(calls, LiveKit(vad=vad, min_delay=0.3), tmp_path, 0.3, longest=0.3)
    sweep = tuning.sweep(calls, logs=logs, detectors="silence", vad=None)
    assert sweep.today.policy == LiveKit(vad=vad, min_delay=0.3, max_delay=0.3)
    assert sweep.calls.stt.lag == TRANSCRIPT
    replayed, logged = found(sweep.today)["replay_agrees"]["cutoffs"]
    menu = sweep.menu()
    assert replayed == logged == menu.cutoffs["today"] and menu.recommended.any()


def test_options_that_are_logged_as_text_are_read(calls, tmp_path):
    today = today_of(calls, logs_of(calls, LiveKit(min_delay=0.7), tmp_path, "0.7", longest="3"))
    assert (today.setting.min_delay, today.setting.max_delay, today.blockers) == (0.7, 3.0, [])


def test_a_given_setting_stays_and_takes_the_voice_detector_that_fits(calls, tmp_path):
    logs = logs_of(calls, LiveKit(vad="plugin", min_delay=0.3), tmp_path, 0.3)
    today = today_of(calls, logs, 0.9)
    assert today.policy == today.previous == LiveKit(vad="plugin", min_delay=0.9)
    assert "logs_show_another_setting" in found(today)
    assert today_of(calls, logs, {"min_delay": 0.9, "vad": "builtin"}).policy.vad == "builtin"


def test_nothing_is_recommended_from_a_replay_that_does_not_reproduce_today(calls, tmp_path):
    logs = logs_of(calls, LiveKit(min_delay=1.1), tmp_path, 0.3)
    sweep = tuning.sweep(calls, logs=logs, detectors="silence", vad=None)
    assert blockers(sweep.today) == ["replay_differs"] and not sweep.menu().recommended.any()


def test_a_fixed_setting_is_checked_by_the_logged_one_and_fails_closed(calls, tmp_path):
    ran = LiveKit(min_delay=0.8)
    assert not today_of(calls, logs_of(calls, ran, tmp_path, 0.8), 2.0, fixed=True).blockers
    assert blockers(today_of(calls, logs_of(calls, ran, tmp_path, 0.3), 0.8, fixed=True)) == [
        "replay_differs"
    ]
    unstated = logs_of(calls, ran, tmp_path, None)
    assert blockers(today_of(calls, unstated, 2.0, fixed=True)) == ["no_setting_to_check"]


def test_a_fixed_setting_with_the_logged_delays_does_not_stand_in_for_the_logged_one(calls, tmp_path):
    logs = logs_of(calls, LiveKit(min_delay=0.8), tmp_path, 0.8)
    deaf = {"min_delay": 0.8, "min_speech_duration": 2.0}
    assert "replay_agrees" in found(today_of(calls, logs, deaf, fixed=True))


def test_an_exports_log_gives_its_policy_and_no_default_is_claimed():
    examples = FOLDER / "dff816e" / "examples"
    for path in sorted((examples / "decisions").iterdir()):
        logs = production.read_logs(path)
        served = tl.load(examples / "corpus").select(logs.calls["call_id"])
        today = tuning.sweep(served, logs=logs, detectors="phrase").today
        assert (today.setting.nominal_policy, today.detector) == (tl.Policy(0.5, 0.4, 1.2), "phrase")
        assert found(today)["today_from_logs"]["defaults"] == [] and "replay_agrees" in found(today)


def test_logs_that_state_no_setting_leave_today_unknown_and_check_a_given_one(calls, tmp_path):
    logs = logs_of(calls, LiveKit(min_delay=0.8), tmp_path, None)
    today = today_of(calls, logs)
    assert not today.known and found(today)["logs_state_no_setting"]["median_wait"] == pytest.approx(
        0.8, abs=0.05
    )
    assert "replay_agrees" in found(today_of(calls, logs, 0.8))
    assert blockers(today_of(calls, logs, 0.4)) == ["replay_differs"]


@pytest.mark.parametrize("given", [None, 0.8])
def test_logs_that_do_not_fit_the_recordings_block_a_recommendation(demo, calls, tmp_path, given):
    logs = logs_of(calls, LiveKit(min_delay=0.8), tmp_path, 0.8)
    others = demo.select(demo.calls["call_id"][20:30])
    assert blockers(today_of(others, logs, given)) == ["logs_do_not_fit"]


def test_the_reply_time_is_the_logged_agents_whatever_setting_is_measured(calls, tmp_path):
    logs = logs_of(calls, LiveKit(min_delay=0.8), tmp_path, 0.8)
    for given in (0.5, 1.5):
        reply = today_of(calls, logs, given, fixed=True).reply
        assert (reply.preparing, reply.speaking) == (0, pytest.approx(LLM + VOICE))


def test_preemptive_generation_overlaps_the_wait(calls, tmp_path):
    today = today_of(calls, default_agents_logs(calls, tmp_path))
    assert (today.reply.preparing, today.reply.speaking) == pytest.approx((TRANSCRIPT + LLM, VOICE))
    assert "reply_time_agrees" in found(today)


def test_a_reply_time_that_the_model_misses_after_long_waits_is_a_blocker(calls, tmp_path):
    default_agents_logs(calls, tmp_path, options={"preemptive_generation": False})
    today = today_of(calls, production.read_logs(tmp_path))
    assert found(today)["reply_time_differs"]["after_long_waits"]


def test_a_short_hold_that_a_review_made_an_end_is_not_charged_as_a_miss(calls, tmp_path):
    logs = logs_of(calls, LiveKit(min_delay=0.9), tmp_path, 0.9)
    pauses = calls.pauses.copy()
    pauses.loc[pauses.query("label == 'hold' and duration < 0.8").index[::4], "label"] = "end"
    reviewed = dataclasses.replace(calls, pauses=pauses)
    before, after = (production.align(logs, each).served["latency"].mean() for each in (calls, reviewed))
    assert after == pytest.approx(before, abs=0.01)


def test_logs_of_another_runtime_are_not_used_in_silence(calls, tmp_path):
    today = today_of(calls, logs_of(calls, LiveKit(), tmp_path, 0.5), 0.8, runtime="pipecat")
    assert list(found(today)) == ["logs_of_another_runtime"]


def test_logs_can_be_turned_off(calls):
    assert tuning.logs_of("none", calls) is None
