"""Ordinary mistakes with an export, each in a real session. None may cut callers off without a word."""

import asyncio
import functools
import logging
import socket
from unittest import mock

import numpy as np
import pytest

from tests.runtimes.export.test_live import BOTH, END, POLICY, Sure, waits
from tests.runtimes.export.test_own_options import barge_in_choice
from tests.runtimes.export.test_prompts import CURVES, PLAIN, by_prompt
from tests.support import replay_clock, replay_export
from tests.support import replay_scenarios as scenarios
from tests.support.replay_sound import exported_as
from turnlab import Policy
from turnlab.analysis import ByState
from turnlab.runtimes import LiveKit, Pipecat, Signals, export

agents = pytest.importorskip("livekit.agents")
strategies = pytest.importorskip("pipecat.turns.user_turn_strategies")
user_start = pytest.importorskip("pipecat.turns.user_start")

TODAY, CHOSEN = LiveKit(min_delay=0.8), LiveKit().with_policy(POLICY)


def logged(caplog, level=logging.WARNING):
    return [each for each in caplog.records if each.name == "turnlab.export" and each.levelno >= level]


def without_watch(module, keywords, agent):
    return agents.AgentSession(**module.session_options(**keywords))


@pytest.mark.parametrize("policies", [PLAIN, CURVES], ids=["timeouts", "curves"])
def test_previous_with_the_pasted_watch_gives_todays_wait(policies):
    def rolled_back(module, keywords, agent):
        session = agents.AgentSession(**module.session_options(module.PREVIOUS, **keywords))
        module.watch(session)
        return session

    made = by_prompt(LiveKit(), policies, previous=TODAY)[1]
    assert waits(CHOSEN, code=made, asked="Is that right?") == [0.4]
    assert waits(CHOSEN, code=made, asked="Is that right?", build=rolled_back) == [0.8]


def test_an_agent_with_its_own_turn_detection_gets_todays_wait(caplog):
    made, own = export(CHOSEN, previous=TODAY), {"turn_handling": {"turn_detection": "vad"}}
    assert waits(CHOSEN, code=made) == [0.4] and not logged(caplog)
    assert waits(CHOSEN, code=made, agent_options=own) == [0.8]
    at_start, in_call = logged(caplog)
    assert (at_start.args, in_call.args) == (("Listener", "turn_detection"), (0.8,))

    caplog.clear()
    assert waits(CHOSEN, code=made, agent_options=own, build=without_watch, tail=4) == [0.8]
    assert [each.args for each in logged(caplog)] == [(0.8,)]


def test_a_handoff_to_such_an_agent_and_back_changes_the_wait_each_time():
    def handing_off(module, keywords, first):
        session = agents.AgentSession(**module.session_options(**keywords))
        module.watch(session)
        listener = functools.partial(type(first), first.clock, first.signals)
        first.clock.loop.call_later(
            3, session.update_agent, listener(turn_handling={"turn_detection": "vad"})
        )
        first.clock.loop.call_later(6.2, session.update_agent, listener())
        return session

    signals = Signals(speech=np.tile(np.repeat([0.0, 1.0, 0.0], [16, 32, 52]), 3), scores=0.9)
    commits = scenarios.drive(CHOSEN, signals, None, code=export(CHOSEN, previous=TODAY), build=handing_off)
    assert [time - END - 3.2 * turn for turn, (_, time) in enumerate(commits)] == pytest.approx(
        [0.4, 0.8, 0.4]
    )


def test_a_forgotten_watch_is_harmless_with_a_detector_and_is_reported_without_one(caplog):
    asked = {"asked": "Is that right?", "build": without_watch, "tail": 4}
    assert waits(CHOSEN, code=by_prompt(LiveKit(), CURVES, previous=TODAY)[1], **asked) == [0.4]
    assert not logged(caplog)
    assert waits(CHOSEN, code=by_prompt(LiveKit(), PLAIN, previous=TODAY)[1], **asked) == [0.8]
    assert [each.args for each in logged(caplog)] == [(0.8,)]


@BOTH
def test_a_dead_detector_never_leaves_a_shorter_wait_than_todays(setting, caplog):
    made = export(setting, detector=Sure(), previous=setting.with_policy(Policy(None, 1.9, 1.9)))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert waits(setting, code=made, own_model=True, sidecar=url) == [1.9]
    assert logged(caplog)[0].args[:2] == ("sure", 1.9)


@pytest.mark.parametrize("runtime", [LiveKit(), Pipecat()], ids=repr)
def test_a_state_that_only_the_agent_knows_needs_switch(runtime, caplog):
    def switching(module, keywords, agent):
        session = without_watch(module, keywords, agent)
        module.switch(session, "confirm")
        return session

    chosen = runtime.with_policies(
        ByState("task", {"confirm": Policy(None, 0.4, 0.4)}, Policy(None, 0.6, 0.6))
    )
    made = exported_as(chosen, None, fallback_wait=1.1)
    assert "switch(" in made.usage and "export_needs_switch" in [each.code for each in made.cautions]
    assert waits(chosen.default, code=made) == [1.1]
    assert [each.args for each in logged(caplog, logging.ERROR)] == [("task", 1.1)]
    switched = {"build": switching} if runtime.runtime == "livekit" else {"states": [(0.1, "confirm")]}
    assert waits(chosen.default, code=made, **switched) == [0.4]


class Realtime(agents.llm.RealtimeModel):
    """Notes whether LiveKit turned its own turn detection off."""

    def __init__(self):
        able = {"turn_detection": True, "can_disable_turn_detection": True}
        others = ("message_truncation", "user_transcription", "auto_tool_reply_generation", "audio_output")
        unable = dict.fromkeys([*others, "manual_function_calls"], False)
        super().__init__(capabilities=agents.llm.RealtimeCapabilities(**able, **unable))

    def session(self, *, turn_detection_disabled=False):
        self.is_off = turn_detection_disabled
        return mock.create_autospec(agents.llm.RealtimeSession, instance=True)

    async def aclose(self):
        pass


@pytest.mark.parametrize("holder", ["session", "agent"])
@pytest.mark.parametrize("choice", ["timeout", "policy", "barge-in"])
def test_a_realtime_model_keeps_its_turn_detection_unless_told(choice, holder, demo, caplog):
    chosen = {"timeout": TODAY, "policy": CHOSEN}.get(choice) or barge_in_choice(demo, LiveKit(), min_words=2)
    module = replay_export.imported(export(chosen))

    async def is_turned_off(**own):
        model = Realtime()
        session = agents.AgentSession(
            **module.session_options(**own, **{"llm": model} if holder == "session" else {})
        )
        module.watch(session)
        await session.start(
            agents.Agent(instructions="", **{"llm": model} if holder == "agent" else {}), record=False
        )
        await session.aclose()
        return model.is_off

    assert not replay_clock.run(is_turned_off()) and "replace_service_turns" in caplog.text
    assert replay_clock.run(is_turned_off(replace_service_turns=True))


class Flushed(agents.stt.STT):
    """Gives its transcript 0.3 s after it is flushed, and never otherwise."""

    def __init__(self):
        able = agents.stt.STTCapabilities(streaming=True, interim_results=False, manual_flush=True)
        super().__init__(capabilities=able)

    async def _recognize_impl(self, *_, **__):
        raise NotImplementedError

    def stream(self, *, language=None, conn_options):
        class Stream(agents.stt.RecognizeStream):
            async def _run(self):
                async for item in self._input_ch:
                    if isinstance(item, self._FlushSentinel):
                        await asyncio.sleep(0.3)
                        said = [agents.stt.SpeechData(language="en", text="Yes.")]
                        final = agents.stt.SpeechEventType.FINAL_TRANSCRIPT
                        self._event_ch.send_nowait(agents.stt.SpeechEvent(type=final, alternatives=said))

        return Stream(stt=self, conn_options=conn_options)


@pytest.mark.parametrize(("score", "wait"), [(0.1, 1.5), (0.5, 1.15), (0.9, 0.8)])
def test_a_manual_flush_recogniser_adds_nothing_to_a_wait(score, wait):
    def with_default_node(module, keywords, agent):
        agent.stt_node = functools.partial(agents.Agent.default.stt_node, agent)
        return without_watch(module, keywords, agent)

    setting = LiveKit(curve=[(0.1, 1.5), (0.9, 0.8)])
    assert waits(setting, scores=score, stt=Flushed(), build=with_default_node) == [wait]


@pytest.mark.parametrize("setting", [Pipecat().with_policy(POLICY), Pipecat(strategy="timeout")], ids=repr)
def test_pipecat_answers_when_every_start_strategy_must_agree(setting, tmp_path):
    own = {
        "user_turn_strategies": strategies.UserTurnStrategies(start=[user_start.VADUserTurnStartStrategy()]),
        "user_turn_strategies_params": strategies.UserTurnStrategiesParams(start_mode="all"),
    }
    assert waits(setting, log=tmp_path, call="c", **own) == waits(setting) != []


def test_what_is_replaced_is_said_in_the_report_and_at_start_up(demo, caplog):
    def replaced(made):
        return " ".join(
            next(each.values["parts"] for each in made.cautions if each.code == "export_replaces")
        )

    made = export(TODAY, barge_in=barge_in_choice(demo, LiveKit(), min_words=2))
    replay_export.imported(made).session_options(vad=agents.inference.VAD())
    for name in ("vad=", "adaptive"):
        assert name in replaced(made) and name in caplog.text

    made = export(Pipecat(strategy="timeout"))
    replay_export.imported(made).user_params(
        user_turn_strategies=strategies.FilterIncompleteUserTurnStrategies()
    )
    assert "FilterIncompleteUserTurnStrategies" in replaced(made)
    assert "LLMTurnCompletionUserTurnStopStrategy" in caplog.text
