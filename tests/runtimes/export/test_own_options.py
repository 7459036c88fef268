"""An export sets what was tuned, and leaves the rest of the agent as it was."""

import dataclasses

import pytest

from tests.runtimes.export.test_live import END, POLICY, waits
from tests.runtimes.export.test_reading import written
from tests.runtimes.export.test_render import module_of, session_of
from turnlab.runtimes import LiveKit, Pipecat, Replayer, export, setting_of

agents = pytest.importorskip("livekit.agents")
frames = pytest.importorskip("pipecat.frames.frames")
user_start = pytest.importorskip("pipecat.turns.user_start")
user_stop = pytest.importorskip("pipecat.turns.user_stop")
strategies = pytest.importorskip("pipecat.turns.user_turn_strategies")


def options_of(made, **own):
    return module_of(made)["session_options"](**own)


def barge_in_choice(demo, today, **values):
    calls = Replayer(demo.select(demo.calls["call_id"][:12]), vad=None, detector=None)
    sweep = calls.sweep_barge_in(today, min_words=[0, 2])
    return dataclasses.replace(sweep.advice(sweep.menu(0.5)), setting=dataclasses.replace(today, **values))


@pytest.mark.parametrize("setting", [LiveKit(min_delay=0.9), LiveKit().with_policy(POLICY)], ids=repr)
def test_an_end_of_turn_leaves_livekits_interruptions_and_echo_warm_up_alone(setting):
    options = options_of(export(setting))
    assert set(options) == {"vad", "turn_handling"}
    assert set(options["turn_handling"]) == {"turn_detection", "endpointing"}


def test_the_agents_own_turn_handling_stays_but_for_what_was_tuned():
    own = {
        "endpointing": {"mode": "dynamic", "min_delay": 0.2},
        "interruption": {"mode": "adaptive", "min_words": 3},
        "user_turn_limit": {"max_words": 50},
    }
    made = export(LiveKit(min_delay=0.9))
    options = session_of(
        options_of(made, turn_handling=own, preemptive_generation=False, max_tool_steps=7)
    ).options
    assert (options.endpointing["mode"], options.endpointing["min_delay"]) == ("fixed", 0.9)
    assert (options.interruption["mode"], options.interruption["min_words"]) == ("adaptive", 3)
    assert (options.preemptive_generation["enabled"], options.max_tool_steps) == (False, 7)
    assert options.turn_handling["user_turn_limit"]["max_words"] == 50
    assert own["endpointing"] == {"mode": "dynamic", "min_delay": 0.2}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_livekits_older_keywords_mean_what_they_do_without_the_export():
    own = {
        "max_endpointing_delay": 4.0,
        "allow_interruptions": False,
        "discard_audio_if_uninterruptible": False,
        "min_interruption_duration": 0.7,
        "min_interruption_words": 2,
        "resume_false_interruption": False,
        "false_interruption_timeout": None,
        "preemptive_generation": {"preemptive_tts": True},
        "min_endpointing_delay": 0.9,
        "turn_detection": "vad",
    }
    exported = session_of(options_of(export(LiveKit(min_delay=0.9)), **own))
    assert exported.options.turn_handling == session_of(own).options.turn_handling


def test_a_barge_in_choice_leaves_the_end_of_a_turn_alone(demo, tmp_path):
    made = export(barge_in_choice(demo, LiveKit(), min_words=2))
    assert options_of(made)["turn_handling"] == {
        "interruption": {"mode": "vad", "min_duration": 0.5, "min_words": 2}
    }
    assert setting_of("livekit", written(made, tmp_path)) == LiveKit(min_words=2)

    made = export(barge_in_choice(demo, Pipecat(strategy="timeout"), min_words=2))
    own = strategies.UserTurnStrategies(
        stop=[user_stop.SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=2)]
    )
    used = module_of(made)["user_params"](user_turn_strategies=own).user_turn_strategies
    assert used.stop == own.stop and isinstance(used.start[0], user_start.MinWordsUserTurnStartStrategy)
    assert setting_of("pipecat", written(made, tmp_path)) == Pipecat(strategy="timeout", min_words=2)


def test_rollback_keeps_the_agents_own_vad_and_interruptions():
    module = module_of(export(LiveKit(min_delay=1.2), barge_in=LiveKit(), previous=LiveKit(min_delay=0.8)))
    vad = agents.inference.VAD(min_silence_duration=0.55)
    assert module["session_options"](vad=vad)["vad"] is not vad  # The setting holds with the measured one.
    before = module["session_options"](module["PREVIOUS"], vad=vad)
    assert before["vad"] is vad and "interruption" not in before["turn_handling"]


def test_pipecats_own_parameters_and_start_strategies_stay():
    start = [user_start.MinWordsUserTurnStartStrategy(min_words=3)]
    own = strategies.UserTurnStrategies(start=start, stop=[user_stop.SpeechTimeoutUserTurnStopStrategy()])
    make = module_of(export(Pipecat(strategy="timeout", user_speech_timeout=0.9)))["user_params"]
    params = make(user_turn_strategies=own, user_idle_timeout=8, user_turn_stop_timeout=7)
    assert (params.user_idle_timeout, params.user_turn_stop_timeout) == (8, 7)
    assert params.user_turn_strategies.start == start
    assert params.user_turn_strategies.stop[0]._user_speech_timeout == 0.9


def flux_frames():
    """What Deepgram Flux sends about one turn, which it ends 0.9 s after the speech."""
    flux = pytest.importorskip("pipecat.services.deepgram.flux.stt").DeepgramFluxSTTService(
        api_key="never started"
    )
    return [
        (0.0, flux.service_metadata_frame()),
        (0.7, frames.ProposedUserStartedSpeakingFrame()),
        (END + 0.9, frames.ProposedUserStoppedSpeakingFrame()),
    ]


@pytest.mark.parametrize("setting", [Pipecat().with_policy(POLICY), Pipecat(strategy="timeout")], ids=repr)
def test_flux_keeps_its_own_turns_unless_the_user_says_otherwise(setting, caplog):
    assert waits(setting, sent=flux_frames()) == [0.9]
    assert "replace_service_turns=True" in caplog.text
    assert waits(
        setting, sent=flux_frames(), user_turn_strategies=strategies.ExternalUserTurnStrategies()
    ) == [0.9]
    assert waits(setting, sent=flux_frames(), replace_service_turns=True) == waits(setting) != [0.9]
