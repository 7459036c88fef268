"""Exports, checked by building the runtimes' own objects and reading the values back."""

import asyncio
import dataclasses
import json

import pytest

from tests.support import replay_export
from turnlab import TurnlabError
from turnlab.core.summary import HIDDEN_COLUMNS
from turnlab.runtimes import LiveKit, Neutral, OpenAI, Pipecat, Replayer, export

HOSTILE = 'date"""\'\n}; raise SystemExit  # {{ 1 }} \\'


def module_of(exported):
    return vars(replay_export.imported(exported))


@pytest.fixture(scope="module")
def advice(demo):
    sweep = Replayer(demo, vad=None).sweep(LiveKit(), min_delay=[0.5, 1, 2, 3, 5])
    return sweep.advice(sweep.menu(0.1), "guaranteed")


def session_of(options):
    agents = pytest.importorskip("livekit.agents")

    async def build():
        return agents.AgentSession(**options)

    return asyncio.run(build())


@pytest.mark.parametrize("vad", ["builtin", "plugin"])
def test_livekit_reads_back_every_value(vad):
    pytest.importorskip("livekit.agents")
    vad_options = {
        "activation_threshold": 0.61,
        "deactivation_threshold": 0.22,
        "min_speech_duration": 0.11,
        "min_silence_duration": 0.33,
        "prefix_padding_duration": 0.44,
    }
    endpointing = {"mode": "dynamic", "min_delay": 0.71, "max_delay": 2.2, "alpha": 0.8}
    interruption = {"min_duration": 0.66, "min_words": 2, "false_interruption_timeout": 1.3}
    setting = LiveKit(vad=vad, **vad_options, **endpointing, **interruption, aec_warmup_duration=1.5)
    module = module_of(export(setting, previous=LiveKit(allow_interruptions=False)))

    session = session_of(module["session_options"]())
    assert ("silero" in type(session.vad).__module__) == (vad == "plugin")
    assert vad_options.items() <= dataclasses.asdict(session.vad._opts).items()
    assert dict(session.options.endpointing) == endpointing
    assert interruption.items() <= session.options.interruption.items()
    assert (session.turn_detection, session.options.aec_warmup_duration) == ("vad", 1.5)

    before = session_of(module["session_options"](module["PREVIOUS"]))
    assert (before.options.endpointing["min_delay"], before.options.interruption["enabled"]) == (0.5, False)


def test_livekit_is_given_only_keys_that_it_knows_and_uses():
    turn = pytest.importorskip("livekit.agents.voice.turn")
    handling = module_of(export(LiveKit(mode="dynamic"), barge_in=LiveKit(resume_false_interruption=False)))[
        "SETTING"
    ]["turn_handling"]
    assert set(handling) <= set(turn.TurnHandlingOptions.__annotations__)
    assert set(handling["endpointing"]) <= set(turn.EndpointingOptions.__annotations__)
    assert set(handling["interruption"]) <= set(turn.InterruptionOptions.__annotations__)
    plain = LiveKit(max_delay=2, alpha=0.5, unlikely_threshold=0.2, resume_false_interruption=False)
    written = repr(module_of(export(plain))["SETTING"])
    assert not any(
        name in written for name in ("max_delay", "alpha", "unlikely", "false_interruption_timeout")
    )


def test_a_threshold_goes_to_the_users_own_model_and_never_to_livekits():
    pytest.importorskip("livekit.agents")
    options = module_of(export(LiveKit(turn_detection="text", unlikely_threshold=0.8)))["session_options"]
    assert options(detector=dict)["turn_handling"]["turn_detection"] == {"unlikely_threshold": 0.8}
    with pytest.raises(TypeError, match="detector="):
        options()
    with pytest.raises(TypeError, match="detector="):
        module_of(export(LiveKit(threshold=0.8)))["session_options"](detector=dict)


def test_pipecat_reads_back_every_value():
    pytest.importorskip("pipecat")
    vad = {"confidence": 0.61, "start_secs": 0.11, "stop_secs": 0.33, "min_volume": 0.44}
    setting = Pipecat(
        **vad, smart_turn_stop_secs=1.7, user_turn_stop_timeout=4, min_words=2, use_interim=False
    )
    previous = Pipecat(
        strategy="timeout", user_speech_timeout=0.9, wait_for_transcript=False, enable_interruptions=False
    )
    module = module_of(export(setting, previous=previous))

    params = module["user_params"]()
    (start,), (stop,) = params.user_turn_strategies.start, params.user_turn_strategies.stop
    assert params.vad_analyzer.params.model_dump() == vad
    assert (start._min_words, start._use_interim, start._enable_interruptions) == (2, False, True)
    assert (stop._turn_analyzer.params.stop_secs, params.user_turn_stop_timeout) == (1.7, 4)
    assert module["SETTING"]["smart_turn"] == {"stop_secs": 1.7}
    assert "user_speech_timeout" not in module["SETTING"]["stop"]

    strategies = module["user_params"](module["PREVIOUS"]).user_turn_strategies
    assert [start._enable_interruptions for start in strategies.start] == [False, False]
    assert (strategies.stop[0]._user_speech_timeout, strategies.stop[0].wait_for_transcript) == (0.9, False)


@pytest.mark.parametrize(
    "options",
    [
        {"type": "server_vad", "threshold": 0.6, "prefix_padding_ms": 200, "silence_duration_ms": 700},
        {"type": "semantic_vad", "eagerness": "low"},
    ],
)
def test_openais_sdk_reads_back_every_value(options):
    realtime = pytest.importorskip("openai.types.realtime")
    document = json.loads(export(OpenAI(**options), previous=OpenAI()).text)
    detection = realtime.SessionUpdateEvent.model_validate(
        document["setting"]
    ).session.audio.input.turn_detection
    assert detection.model_dump(exclude_none=True) == options
    assert not detection.model_extra
    assert document["format_version"] == 1 and "approximation" in document["evidence"]["runtime"]
    realtime.SessionUpdateEvent.model_validate(document["previous"])


def test_evidence_travels_with_the_setting(advice):
    evidence = export(advice).evidence
    assert evidence["guaranteed"] and evidence["upper_bound"] <= 0.1
    assert evidence["runtime"] == "livekit-agents 1.8.10" and " holds)" in evidence["measured"]["cutoff_rate"]
    assert "synthetic" in evidence["basis"][0]
    for unvouched in (dataclasses.replace(advice, bound=None), advice.setting):
        assert "NO GUARANTEE" in export(unvouched).text and not export(unvouched).evidence["guaranteed"]


def test_states_switch_a_live_session_and_their_names_stay_text(advice):
    pytest.importorskip("livekit.agents")
    sliced = dataclasses.replace(
        advice, column=HOSTILE, by_value={HOSTILE: LiveKit(min_delay=1.7)}, basis=(HOSTILE * 9,)
    )
    module = module_of(export(sliced))
    assert module["EVIDENCE"]["basis"] == [HOSTILE * 9]
    session = session_of(module["session_options"]())
    for value, delay in ((HOSTILE, 1.7), ("any other", advice.setting.min_delay)):
        module["switch"](session, value)
        assert session.options.endpointing["min_delay"] == delay


def test_refusals(tmp_path):
    with pytest.raises(TurnlabError, match=r"Neutral.*no runtime"):
        export(Neutral())
    with pytest.raises(TurnlabError, match=r"previous.*LiveKit.*Pipecat"):
        export(LiveKit(), previous=Pipecat())
    path = export(LiveKit()).save(tmp_path)
    with pytest.raises(TurnlabError, match=path.name):
        export(LiveKit(min_delay=1)).save(path)
    assert path.read_text() == export(LiveKit()).text


def test_a_rate_that_includes_hidden_holds_gives_their_number(advice):
    rate = advice.summary[advice.summary["metric"] == "cutoff_rate"]
    hidden = rate.assign(**dict(zip(HIDDEN_COLUMNS, [1.5, 4.5], strict=True)))
    assert (
        "1.5 of 4.5"
        in export(dataclasses.replace(advice, summary=hidden)).evidence["measured"]["cutoff_rate"]
    )
