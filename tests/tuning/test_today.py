"""Every spelling of today's agent gives one record, and none is guessed."""

import dataclasses

import numpy as np
import pytest

import turnlab as tl
from turnlab import analysis, tuning
from turnlab.analysis.today import with_reply_timing
from turnlab.runtimes import LiveKit, OpenAI, Pipecat, export
from turnlab.tuning.today import read_today


@pytest.fixture(scope="module")
def calls(demo):
    return demo.select(demo.calls["call_id"][:6])


@pytest.fixture(scope="module")
def thinking_bot(calls):
    """A bot that begins to speak 1.45 s after each turn."""
    bot_start = np.where(calls.pauses["label"] == "end", 1.45, np.nan)
    return dataclasses.replace(calls, pauses=calls.pauses.assign(bot_start=bot_start))


def codes(today):
    return [each.code for each in today.findings]


@pytest.mark.parametrize("runtime", ["livekit", "pipecat", "neutral"])
@pytest.mark.parametrize(
    "plain", [0.8, "0.8", " 0,8 s", {"timeout": "0.8"}, {"threshold": None, "delay": 0.8, "timeout": 0.8}]
)
def test_a_plain_timeout_means_the_same_however_it_is_written(calls, runtime, plain):
    assert read_today(plain, calls, runtime).setting.nominal_policy == tl.Policy(None, 0.8, 0.8)
    assert read_today(plain, calls, None).policy == tl.Policy(None, 0.8, 0.8)


@pytest.mark.parametrize("runtime", ["livekit", "pipecat", "neutral"])
def test_a_policy_can_name_its_detector_and_other_options(calls, runtime):
    row = {"threshold": 0.79, "delay": 0.6, "timeout": 1.8}
    today = read_today({**row, "detector": "phrase", "min_words": 2}, calls, runtime)
    assert (today.setting.nominal_policy, today.setting.min_words) == (tl.Policy(**row), 2)
    assert today.detector == "phrase"


@pytest.mark.parametrize("runtime", [None, "livekit"])
@pytest.mark.parametrize("given", [800, "800", {"timeout": 2000}])
def test_milliseconds_are_refused(calls, runtime, given):
    with pytest.raises(tl.TurnlabError, match="milliseconds"):
        read_today(given, calls, runtime)


@pytest.mark.parametrize("runtime", [None, "livekit", "pipecat", "openai"])
def test_a_bots_reply_time_is_not_taken_for_its_wait(thinking_bot, runtime):
    today = read_today(None, thinking_bot, runtime)
    assert not today.known and today.previous is None and codes(today) == ["today_unknown"]
    assert (today.reply.measured, today.reply.speaking) == (pytest.approx(1.45), None)
    assert today.reply.replies == (thinking_bot.pauses["label"] == "end").sum()


def test_a_known_wait_leaves_the_rest_of_the_reply_time_to_speaking(thinking_bot):
    def timing(seconds, **changes):
        today = dataclasses.replace(analysis.baseline(thinking_bot.pauses, seconds), **changes)
        return with_reply_timing(today, tl.evaluate(thinking_bot.pauses, None, today.policy))

    assert timing(0.6).reply.speaking == pytest.approx(0.85)
    assert timing(0.6, fixed=True).reply.speaking is None
    assert timing(2.0).reply.speaking is None and codes(timing(2.0)) == ["replied_before_todays_wait"]


def test_a_setting_for_another_runtime_is_refused_however_it_is_given(calls, tmp_path):
    setting = Pipecat(strategy="timeout")
    file = export(setting).save(tmp_path)
    by_state = analysis.ByState("prompt", {"open": setting}, setting)
    for given in (setting, by_state, file, str(file), {"file": str(file)}, OpenAI()):
        with pytest.raises(tl.TurnlabError, match="runtime is livekit"):
            tuning.sweep(calls, "livekit", given, "silence", vad=None)
        with pytest.raises(tl.TurnlabError, match="takes a runtime"):
            tuning.sweep(calls, "none", given, "silence")
    assert tuning.sweep(calls, "auto", setting, "silence", vad=None, fixed=True).today.policy == setting


def test_livekit_options_that_name_no_turn_detection_keep_its_model(calls):
    today = read_today({"min_delay": 0.3, "max_delay": 2.5}, calls, "livekit")
    assert today.setting.has_own_model and today.previous == today.setting
    assert codes(today) == ["model_not_logged"]
    assert not read_today({"min_delay": 0.3, "turn_detection": "vad"}, calls, "livekit").findings


@pytest.mark.parametrize(
    ("runtime", "given", "previous"),
    [
        ("livekit", 0.8, LiveKit(min_delay=0.8)),
        ("livekit", {"turn_handling": {"turn_detection": "stt"}}, LiveKit(turn_detection="stt")),
        ("pipecat", {"stop_secs": 0.3}, Pipecat(stop_secs=0.3)),
        ("livekit", None, None),
        ("pipecat", None, None),
        # Such a session runs LiveKit's own model, with a delay that is not known.
        ("livekit", {"min_delay": 0.8}, None),
        ("livekit", {"min_words": 2}, None),
    ],
)
def test_only_a_stated_setting_can_be_rolled_back_to(calls, runtime, given, previous):
    assert read_today(given, calls, runtime).previous == previous


def test_an_earlier_proposal_is_not_the_previous_setting(calls, tmp_path):
    assert read_today(export(LiveKit(min_delay=1.7)).save(tmp_path), calls, "livekit").previous is None


@pytest.mark.parametrize("keyword", ["delays", "thresholds", "timeouts", "modellag"])
@pytest.mark.parametrize("runtime", ["none", "livekit"])
def test_a_keyword_that_would_have_no_effect_is_refused(calls, runtime, keyword):
    with pytest.raises(tl.TurnlabError, match=keyword):
        tuning.sweep(calls, runtime, 0.8, "silence", **{keyword: [0.3]})
