"""Settings, signals and the vendor-neutral rules, on single calls."""

import inspect
import pickle

import numpy as np
import pytest

from turnlab import Policy, TurnlabError
from turnlab.runtimes import STT, LiveKit, Neutral, OpenAI, Pipecat, Signals, setting_of

WINDOW = 0.032
AGENT = [{"start": 0.0, "end": 20.0}]


def speech(*seconds):
    """Silence and speech of these lengths in turn, then 9 s of silence."""
    windows = [round(length / WINDOW) for length in (*seconds, 9)]
    return np.repeat(np.arange(len(windows)) % 2, windows).astype(float)


def events(setting, *kinds, **signals):
    table = setting.replay(Signals(**signals))
    return [(row.kind, round(row.time, 3), row.cause) for row in table.itertuples() if row.kind in kinds]


def commits(setting, **signals):
    return [(time, cause) for _, time, cause in events(setting, "commit", **signals)]


STAGES = ("candidate", "confirmed", "cancelled", "pause", "resume", "stop")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LiveKit(min_dealy=1), "'min_dealy'.*'min_delay'"),
        (lambda: LiveKit(min_delay=500), "milliseconds"),
        (lambda: LiveKit(min_delay="0.5"), r"min_delay.*seconds.*'0\.5'"),
        (lambda: LiveKit(min_delay=float("nan")), "min_delay.*seconds.*nan"),
        (lambda: LiveKit(max_delay=-1), "max_delay.*seconds.*-1"),
        (lambda: LiveKit(mode="dynamic", min_delay=4), "below min_delay"),
        (lambda: LiveKit(turn_detection="audio", min_silence_duration=0.1), "0.25 or more"),
        (lambda: LiveKit(min_delay=True), "min_delay.*seconds.*True"),
        (lambda: LiveKit(false_interruption_timeout=2000), "false_interruption_timeout .* milliseconds"),
        (
            lambda: LiveKit(min_delay=1, min_endpointing_delay=2),
            "min_endpointing_delay.*min_delay.*one option",
        ),
        (lambda: LiveKit(max_endpointing_dely=2), "'max_endpointing_dely'.*'max_endpointing_delay'"),
        (lambda: LiveKit(threshold=0.5, turn_detection="stt"), "threshold.*turn_detection='stt'"),
        (
            lambda: setting_of("livekit", {"interruption": {"mode": "adaptive"}}),
            r"interruption\.mode.*hosted",
        ),
        (lambda: setting_of("livekit", {"turn_handling": {"endpointing": 1}}), r"endpointing .*not 1\b"),
        (lambda: Pipecat(strategy="timeout", threshold=0.8), "threshold.*strategy='smart_turn'"),
        (lambda: Pipecat(delay=2, timeout=1), "below delay"),
        (lambda: Pipecat(release="1.2"), "Unknown release"),
        (lambda: OpenAI().with_policy(Policy(0.5, 0.3, 2)), "OpenAI.*no detector"),
        (lambda: LiveKit(vad="silero"), "Unknown vad"),
        (lambda: LiveKit(min_words=1.5), "whole number"),
        (lambda: LiveKit(allow_interruptions="no"), "allow_interruptions.*True.*'no'"),
        (lambda: LiveKit(0.5), "by name"),
        (lambda: Pipecat(unlikely_threshold=0.7), r"unlikely_threshold.*\bthreshold.*confidence"),
        (lambda: Pipecat(confidence=70), "from 0 to 1"),
        (lambda: OpenAI(type="semantic_vad", silence_duration_ms=300), "semantic_vad.*silence_duration_ms"),
        (lambda: OpenAI(silence_duration_ms=0.5), "whole number"),
        (lambda: Neutral(delay=1, short_delay=0.5), "below delay"),
        (lambda: setting_of("livkit"), "'livkit'.*'livekit'"),
        (lambda: setting_of("livekit", [1]), r"livekit .*not \[1\]"),
        (lambda: STT(lag=200), "seconds, from 0 to 5"),
        (lambda: LiveKit().grid(min_delay=range(1000), min_words=range(1000)), "1,000,000 settings.*limit"),
        (lambda: LiveKit().grid(min_delay=[]), "no values"),
        (lambda: Signals(speech=[0.1, -0.3]), r"speech\[1\] is -0.3"),
        (lambda: Signals(speech=[0.1, np.nan]), r"speech\[1\] is nan"),
        (lambda: Signals(speech=[1.0], loudness=[-20, -20]), "loudness.* 2 .*speech"),
        (lambda: Signals(transcripts=[{"text": "hi"}]), r"column time\."),
        (lambda: Signals(agent=[{"start": 0, "end": 2}, {"start": 1, "end": 3}]), "agent: .*overlaps.*row 1"),
        (lambda: Pipecat().replay(Signals(speech=[1.0])), "needs scores"),
        (lambda: LiveKit(turn_detection="stt").replay(Signals(speech=[1.0])), "needs transcripts"),
        (lambda: Neutral(interruption="adaptive").replay(Signals(speech=[1.0])), "needs interruption"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(TurnlabError, match=message):
        make()


def test_agent_sessions_own_keywords_are_accepted():
    flat = {
        "min_endpointing_delay": 0.7,
        "max_endpointing_delay": 2.0,
        "min_interruption_duration": 0.9,
        "min_interruption_words": 2,
    }
    nested = {
        "endpointing": {"min_delay": 0.7, "max_delay": 2.0},
        "interruption": {"mode": "vad", "min_duration": 0.9, "min_words": 2},
    }
    expected = LiveKit(min_delay=0.7, max_delay=2.0, min_duration=0.9, min_words=2)
    assert LiveKit(**flat) == setting_of("livekit", {"turn_handling": nested}) == expected
    assert [s.max_endpointing_delay for s in expected.grid(max_endpointing_delay=[1, 4])] == [1, 4]
    assert "min_delay" in inspect.signature(LiveKit).parameters


@pytest.mark.parametrize(
    "today", [LiveKit(vad="plugin", mode="dynamic"), Pipecat(stop_secs=0.8), Neutral()], ids=repr
)
def test_a_policy_means_the_same_in_every_runtime(today):
    call = {"speech": speech(0, 1.024), "transcripts": [{"time": 1.1, "text": "yes"}]}
    policy = Policy(0.0123456789012, 0.5, 6.0)
    setting = today.with_policy(policy)
    assert setting.nominal_policy == policy
    assert commits(setting, **call, scores=0.02) == [(1.524, "delay")]
    assert commits(setting, **call, scores=policy.threshold) == [(7.024, "timeout")]
    silence = setting.with_policy(Policy(None, 0.4, 0.4))
    assert commits(silence, **call) == [(1.424, "delay")]
    assert silence.nominal_policy == Policy(None, 0.4, 0.4)


def test_a_threshold_alone_keeps_pipecats_own_waits():
    call = {"speech": speech(0, 1.024), "transcripts": [{"time": 1.1, "text": "yes"}]}
    setting = setting_of("pipecat", {"strategy": "smart_turn", "threshold": 0.8})
    for score, stock_score in ((0.9, 0.9), (0.7, 0.1)):
        assert commits(setting, **call, scores=score) == commits(Pipecat(), **call, scores=stock_score)


def test_pipecat_1_19_forgets_a_transcript_when_speech_resumes():
    call = {"speech": speech(0, 1.024, 0.512, 0.512), "transcripts": [{"time": 1.3, "text": "so"}]}
    call["scores"] = {"time": [0, 2], "value": [0.1, 0.9]}
    assert commits(Pipecat(), **call) == [(3.04, "stt_wait")]
    assert commits(Pipecat(release=1.19), **call) == [(7.24, "watchdog")]
    assert Pipecat(release="1.19.0").version == "pipecat-ai 1.19.0"


def test_equal_values_of_any_numeric_type_make_one_setting():
    plain = LiveKit(min_delay=0.3, max_delay=2.0, min_words=2, allow_interruptions=False)
    other = LiveKit(
        min_delay=np.float64(0.1) + 0.2, max_delay=2, min_words=np.int64(2), allow_interruptions=np.False_
    )
    assert {plain, other, pickle.loads(pickle.dumps(other))} == {plain}
    assert repr(other) == repr(plain)


@pytest.mark.parametrize("setting", [LiveKit(), Pipecat(strategy="timeout"), Neutral(), OpenAI()], ids=repr)
def test_speech_to_the_end_of_the_file_is_never_committed(setting):
    found = events(setting, "commit", "never_committed", speech=[1.0] * 100)
    assert found == [("never_committed", 3.2, "still_speaking")]
    assert setting.replay(Signals(speech=[])).attrs["runtime"] == setting.version


def test_the_cause_of_a_stop_is_the_transcript_when_min_duration_is_out_of_reach():
    call = {"speech": speech(4, 0.32), "agent": AGENT, "transcripts": [{"time": 4.5, "text": "yeah"}]}
    found = events(LiveKit(min_duration=10), "confirmed", "stop", **call)
    assert found == [("confirmed", 4.5, "transcript"), ("stop", 4.5, "transcript")]


def test_pipecats_loudness_gate_hides_quiet_speech():
    probability, setting = speech(1.024, 1.024), Pipecat(strategy="timeout", wait_for_transcript=False)
    assert commits(setting, speech=probability, loudness=np.full(len(probability), -45.0)) == [
        (2.84, "delay")
    ]
    assert commits(setting, speech=probability, loudness=np.full(len(probability), -55.0)) == []


def test_auto_takes_the_vad_then_the_stt_then_releases():
    vad = {"speech": speech(0, 1.024)}
    stt = {"stt_turns": [{"time": 0.2, "kind": "start"}, {"time": 1.6, "kind": "end"}]}
    manual = {"releases": [3.0]}
    assert commits(Neutral(), **vad, **stt, **manual) == [(1.524, "delay")]
    assert commits(Neutral(), **stt, **manual) == [(2.1, "delay")]
    assert commits(Neutral(), **manual) == [(3.0, "release")]
    assert commits(Neutral(mode="manual"), **vad, **manual) == [(3.0, "release")]


def test_a_short_utterance_waits_longer():
    setting = Neutral(delay=0.4, short_delay=1.0)
    assert commits(setting, speech=speech(0, 0.32)) == [(1.32, "short_delay")]
    assert commits(setting, speech=speech(0, 1.024)) == [(1.424, "delay")]


def test_a_model_chooses_between_the_delay_and_the_timeout():
    setting, call = Neutral(delay=0.3, threshold=0.5, timeout=2), {"speech": speech(0, 1.024)}
    assert commits(setting, **call, scores=0.9) == [(1.324, "delay")]
    assert commits(setting, **call, scores=0.5) == [(3.024, "timeout")]
    assert commits(setting, **call, scores=0.9, model_lag=0.2) == [(1.48, "model")]


@pytest.mark.parametrize(("eagerness", "wait"), [("low", 8), ("medium", 4), ("auto", 4), ("high", 2)])
def test_openai_presets(eagerness, wait):
    setting = OpenAI(type="semantic_vad", eagerness=eagerness)
    assert commits(setting, speech=speech(0, 1.024), scores=0.1) == [(round(1.024 + wait, 3), "timeout")]
    assert "approximation" in str(setting) and "approximation" in setting.version


def test_the_stages_of_a_barge_in():
    #  agent   ====================================
    #  caller     x (0.16 s)      xxxx (0.64 s)
    call = {"speech": speech(0.96, 0.16, 2.08, 0.64), "agent": AGENT, "transcripts": []}
    assert [event[:2] for event in events(Neutral(), *STAGES, **call)] == [
        ("candidate", 1.024),
        ("cancelled", 1.62),
        ("candidate", 3.264),
        ("confirmed", 3.52),
        ("pause", 3.52),
        ("resume", 6.096),
    ]
    said = call | {"transcripts": [{"time": 4.0, "text": "wait"}]}
    assert events(Neutral(), "resume", "stop", **said) == [("stop", 4.0, "transcript")]
    assert events(Neutral(resume_false_interruption=False), "pause", "stop", **call) == [
        ("stop", 3.52, "vad")
    ]


def test_uninterruptible_speech_is_heard_out():
    call = {"speech": speech(0.96, 1.6), "agent": [{"start": 0, "end": 9, "interruptible": False}]}
    assert events(Neutral(), *STAGES, "commit", "dropped", **call) == [("dropped", 3.06, "uninterruptible")]


def test_a_revised_interim_transcript_replaces_the_one_before():
    def halts(*texts):
        said = [{"time": 1.4 + 0.2 * n, "text": text, "final": False} for n, text in enumerate(texts)]
        return events(
            Neutral(min_words=3), "confirmed", speech=speech(0.96, 1.6), agent=AGENT, transcripts=said
        )

    assert halts("no way", "norway", "nor way") == []
    assert halts("no", "no that is") == [("confirmed", 1.6, "transcript")]


def test_adaptive_mode_waits_for_the_score():
    def halts(*values):
        scores = {"time": [1.2, 1.8], "value": values}
        call = {"speech": speech(0.96, 1.6), "agent": AGENT, "interruption": scores}
        return events(Neutral(interruption="adaptive"), "confirmed", **call)

    assert halts(0.1, 0.2) == []
    assert halts(0.1, 0.9) == [("confirmed", 1.8, "model")]


def literal_neutral(setting, probabilities):
    """The neutral policy's commits, one window at a time."""
    found, speaking, run, quiet, due, onset = [], False, 0, 0, None, 0.0
    for count, probability in enumerate(probabilities, start=1):
        now = count * WINDOW
        if due is not None and due < now - 1e-7:
            found.append(due)
            due = None
        run, quiet = (run + 1, 0) if probability >= setting.activation_threshold else (0, quiet + 1)
        if not speaking and run and run * WINDOW >= setting.min_speech_duration - 1e-9:
            speaking, due, onset = True, None, now - run * WINDOW
        elif speaking and quiet and quiet * WINDOW >= setting.min_silence_duration - 1e-9:
            speaking, end = False, now - quiet * WINDOW
            due = max(
                now, end + (setting.short_delay if end - onset < setting.short_utterance else setting.delay)
            )
    if due is not None:
        found.append(due)
    return found


@pytest.mark.parametrize("seed", range(20))
def test_edges_give_what_windows_give(seed):
    rng = np.random.default_rng(seed)
    probabilities = np.repeat(rng.random(200), rng.integers(1, 15, 200))
    speech_for, silence, delay = rng.uniform(0, [0.3, 0.5, 0.8])
    setting = Neutral(
        activation_threshold=rng.uniform(0.3, 0.7),
        min_speech_duration=speech_for,
        min_silence_duration=silence,
        delay=delay,
        short_delay=delay + 0.3,
    )
    expected = literal_neutral(setting, probabilities)
    assert len(expected) > 2
    assert [time for time, _ in commits(setting, speech=probabilities)] == pytest.approx(expected, abs=1e-3)
