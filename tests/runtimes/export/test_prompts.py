"""An export that goes by what the agent has just asked, in the real runtimes."""

import logging

import numpy as np
import pytest

from tests.runtimes.export.test_render import module_of
from tests.support import replay_scenarios as scenarios
from tests.support.replay_sound import exported_as
from turnlab import Curve, Policy, production
from turnlab.analysis import ByState
from turnlab.runtimes import LiveKit, Pipecat, Signals
from turnlab.runtimes.export.reading import read_export

pytest.importorskip("livekit.agents")
pytest.importorskip("pipecat")

WINDOW, TURN = 0.032, 6.4
QUESTIONS = ["What is your account number?", "Is that right?", "How can I help?"]
PLAIN = {"dictation": Policy(None, 2, 2), "yes_no": Policy(None, 0.4, 0.4)}
CURVES = {"dictation": Curve([(0, 2.5), (1, 1.5)]), "yes_no": Policy(None, 0.4, 0.4)}


def by_prompt(runtime, policies):
    chosen = runtime.with_policies(ByState("prompt", policies, Policy(None, 1, 1)))
    return chosen, exported_as(chosen, scenarios.Scripted([0.2]))


@pytest.mark.parametrize("policies", [PLAIN, CURVES], ids=["timeouts", "curves"])
@pytest.mark.parametrize("runtime", [LiveKit(), Pipecat(wait_for_transcript=False)], ids=repr)
def test_each_question_gets_its_own_wait(runtime, policies, tmp_path, caplog):
    # In each turn the agent speaks from 0.1 to 1 s, and the caller from 1.6 to 2.56 s.
    speech = np.tile(np.repeat([0.0, 1.0, 0.0], [50, 30, 120]), 3)
    starts = TURN * np.arange(3)
    signals = Signals(speech=speech, scores=0.5, agent={"start": starts + 0.1, "end": starts + 1})
    signals.agent["text"] = QUESTIONS
    chosen, made = by_prompt(runtime, policies)

    audio = scenarios.pcm(scenarios.tone(np.full(len(speech), 0.2)))
    with caplog.at_level(logging.WARNING):
        real = scenarios.drive(chosen.default, signals, audio, code=made, log=tmp_path, call="a")
    waits = np.array([time for kind, time in real if kind == "commit"]) - starts - 2.56
    assert waits == pytest.approx([2, 0.4, 1], abs=WINDOW)
    assert "'open'" in caplog.text

    logged = production.read_logs(tmp_path).policy()
    assert logged.column == "prompt" and logged.policies["dictation"] == policies["dictation"]
    assert read_export(made.save(tmp_path)).prompt_rules.keys() == {"dictation", "open", "yes_no"}


def test_pipecat_needs_the_context_to_know_the_question():
    module = module_of(by_prompt(Pipecat(), PLAIN)[1])
    with pytest.raises(TypeError, match="Pass context="):
        module["user_params"]()
