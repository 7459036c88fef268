"""An export that goes by what the agent has just asked, in the real runtimes."""

import logging

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.runtimes.export.test_live import waits
from tests.runtimes.export.test_render import module_of
from tests.support import replay_scenarios as scenarios
from tests.support.replay_sound import exported_as
from turnlab import Curve, Policy, production, tuning
from turnlab.analysis import ByState
from turnlab.runtimes import LiveKit, Pipecat, Signals, export, setting_of
from turnlab.runtimes.export.reading import read_export

pytest.importorskip("livekit.agents")
pytest.importorskip("pipecat")

WINDOW, TURN = 0.032, 6.4
QUESTIONS = ["What is your account number?", "Is that right?", "How can I help?"]
RUNTIMES = pytest.mark.parametrize(
    "runtime", [LiveKit(aec_warmup_duration=None), Pipecat(wait_for_transcript=False)], ids=repr
)
PLAIN = {"dictation": Policy(None, 2, 2), "yes_no": Policy(None, 0.4, 0.4)}
CURVES = {"dictation": Curve([(0, 2.5), (1, 1.5)]), "yes_no": Policy(None, 0.4, 0.4)}


def by_prompt(runtime, policies, **options):
    chosen = runtime.with_policies(ByState("prompt", policies, Policy(None, 1, 1)))
    return chosen, exported_as(chosen, scenarios.Scripted([0.2]), **options)


@pytest.mark.parametrize("policies", [PLAIN, CURVES], ids=["timeouts", "curves"])
@RUNTIMES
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


@RUNTIMES
@pytest.mark.parametrize(
    ("reply_end", "goes_on_after", "wait"),
    [(7.5, 0.3, 2), (5.3, 0.3, 2), (6.0, 1.6, 0.4)],
    ids=["interrupted", "short", "answered"],
)
def test_a_reply_that_cut_the_caller_off_does_not_change_the_prompt(runtime, reply_end, goes_on_after, wait):
    # The caller dictates from 1.6 to 2.56 s. The agent replies at 4.8 s, and the caller speaks twice more.
    silence = round((4.8 + goes_on_after - 2.56) / WINDOW)
    speech = np.repeat([0.0, 1.0] * 3 + [0.0], [50, 30, silence, 40, 80, 30, 80])
    signals = Signals(speech=speech, agent={"start": [0.1, 4.8], "end": [1, reply_end]})
    signals.agent["text"] = QUESTIONS[:2]
    chosen, made = by_prompt(runtime, PLAIN)
    audio = scenarios.pcm(scenarios.tone(np.full(len(speech), 0.2)))
    *_, (kind, time) = scenarios.drive(chosen.default, signals, audio, code=made)
    assert (kind, time - (230 + silence) * WINDOW) == ("commit", pytest.approx(wait, abs=WINDOW))


@RUNTIMES
@pytest.mark.parametrize(
    ("words", "wait"),
    [("is that bright", 0.4), (None, 0.4), ("Mm-hm, okay.", 0.4), ("and that ends in seven", 2)],
    ids=["echo", "noise", "backchannel", "caller"],
)
def test_only_the_callers_own_words_show_that_a_reply_cut_them_off(runtime, words, wait):
    # agent    0.1-1              4.8-6
    # caller         1.6-2.56       5.12-6.08 (the sound)   7.36-8.32
    speech = np.repeat([0.0, 1.0] * 3 + [0.0], [50, 30, 80, 30, 40, 30, 80])
    said = [{"time": 2.66, "text": "One two three."}, {"time": 8.42, "text": "That will do."}]
    if words:
        said.insert(1, {"time": 6.4, "text": words})
    signals = Signals(speech=speech, agent={"start": [0.1, 4.8], "end": [1, 6]}, transcripts=said)
    signals.agent["text"] = QUESTIONS[:2]
    chosen, made = by_prompt(runtime, PLAIN)
    audio = scenarios.pcm(scenarios.tone(np.full(len(speech), 0.2)))
    decisions = scenarios.drive(chosen.default, signals, audio, code=made)
    assert decisions[-1] == ("commit", pytest.approx(8.32 + wait, abs=WINDOW))


@RUNTIMES
def test_each_number_is_in_the_file_once_and_an_edit_takes_effect_after_the_agent_has_spoken(
    runtime, tmp_path
):
    policies = {"yes_no": Curve([(0, 1.234), (1, 0.567)])}
    chosen, made = by_prompt(runtime, policies, fallback_wait=0.8)
    assert made.text.count("1.234") == made.text.count("0.567") == made.text.count("'vad': {") == 1
    path = made.save(tmp_path)
    path.write_text(made.text.replace("0.567", "0.9"))
    assert waits(chosen.default, code=path, scores=1.0, asked="Is that right?") == [0.9]
    assert setting_of(runtime.runtime, read_export(path).by_value["yes_no"]).curve.delay == 0.9


def test_waits_by_task_are_not_chosen_live_by_english_patterns(tmp_path):
    """Spanish calls with a task on each segment, and none of the agent's words."""
    rng, spoken = np.random.default_rng(0), []
    for call in range(40):
        at = 0.0
        for task, longest in {"account_number": 1.8, "confirm": 0.3}.items():
            spoken.append((call, "agent", at, at := at + 3, task))
            for gap in [0.6, *rng.uniform(0.25, longest, 3)]:
                spoken.append((call, "caller", at + gap, at := at + gap + 2.5, task))
            at += 1
        spoken.append((call, "agent", at, at + 2, task))
    table = pd.DataFrame(spoken, columns=["call_id", "speaker", "start", "end", "task"])
    table.assign(language="es").round(3).to_csv(tmp_path / "segments.csv", index=False)
    sweep = tuning.sweep(tl.load(tmp_path, agent="human"), "livekit", 0.8, "silence", vad=None)

    assert not any(isinstance(policy, ByState) for policy in sweep.menu(0.05)["policy"])
    made = export(sweep.advice(sweep.menu(0.05, by="prompt"), "budget"))
    assert module_of(made)["SETTING"]["needs_switch"] and "switch(session" in made.usage
    assert read_export(made.save(tmp_path / "export")).prompt_rules == {}
