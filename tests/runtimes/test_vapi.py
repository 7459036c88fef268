"""Vapi's replay, its menu and its export."""

import copy
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

import turnlab as tl
from tests.support.vapi_calls import ADDRESS, ASSISTANT, KEY, NUMBER, call_object, write_calls
from tests.tuning.test_platforms import SDKS
from turnlab import tuning
from turnlab.cli import main
from turnlab.corpus.prompt_rules import prompt_of
from turnlab.corpus.prompts import agent_texts
from turnlab.production import read_logs
from turnlab.runtimes import Replayer, Signals, Vapi, export, setting_of
from turnlab.runtimes.settings.vapi import TIMEOUTS
from turnlab.runtimes.settings.vapi_rules import patterns_for
from turnlab.tuning.row_files import export_of

OWN_RULE = {"type": "customer", "regex": "(?<hm>um|uh)$", "timeoutSeconds": 2.5}
TUNED = ASSISTANT | {
    "startSpeakingPlan": {"waitSeconds": 0.6, "customEndpointingRules": [OWN_RULE]},
    "stopSpeakingPlan": {"numWords": 1, "acknowledgementPhrases": ["aye"]},
}


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


@pytest.fixture(scope="module")
def calls(demo, tmp_path_factory):
    some = demo.select(demo.calls.call_id[:40])
    return tl.load(write_calls(some, tmp_path_factory.mktemp("vapi"), assistant=TUNED))


@pytest.fixture(scope="module")
def sweep(calls):
    return tuning.sweep(calls, "vapi", TUNED, [])


@pytest.fixture(scope="module")
def update(sweep):
    return export_of(sweep, sweep.menu(), "balanced")


@pytest.mark.parametrize(
    ("caller", "agent", "timeout"),
    [
        ("I moved.", "How can I help?", 0.1),
        ("I moved,", "How can I help?", 1.5),
        ("It is 0 7 7.", "How can I help?", 0.5),
        ("It is 0 7 7.", "Thanks. What is your phone number?", 2.0),
        ("It is um", "Thanks. What is your phone number?", 2.5),
        ("Yes.", "I have your phone number. Is that right?", 0.1),
    ],
)
def test_the_first_rule_that_matches_and_else_the_ending_gives_the_wait(caller, agent, timeout):
    """The caller speaks until 0.96 s, and the transcript arrives 0.3 s later."""
    signals = Signals(
        speech=[1.0] * 30 + [0.0] * 150,
        transcripts=[{"time": 1.26, "text": caller, "speech_end": 0.96}],
        texts=[{"time": 0.96, "caller": caller, "agent": agent}],
    )
    events = Vapi(dictation_seconds=2, own_rules=json.dumps([OWN_RULE])).replay(signals)
    assert events.time[events.kind == "commit"].tolist() == pytest.approx([1.26 + timeout])


def test_the_sweep_beats_the_defaults_and_leaves_alone_what_no_call_met(sweep):
    menu = sweep.menu()
    assert menu.policy["today"] == setting_of("vapi", TUNED)
    cost = menu.latency_mean + 3 * menu.cutoffs / menu.ends
    assert cost["balanced"] < cost["today"]
    # The demo's callers spell their numbers out.
    assert {setting.on_number_seconds for setting in sweep.settings} == {0.5}
    assert any("Left as it is" in note and "onNumberSeconds" in note for note in menu.attrs["notes"])
    assert all(sweep.outcomes(menu.loc[row]).latency.max() <= 3.05 for row in ("faster", "balanced", "safer"))


def test_punctuation_from_any_other_source_is_not_used(demo):
    some = demo.select(demo.calls.call_id[:40])
    with pytest.raises(tl.TurnlabError, match="how its own transcript ends"):
        Replayer(some, vad=None, detector=None).replay(Vapi())
    sweep = tuning.sweep(some, "vapi", 0.8, [], vad=None)
    assert all(len({getattr(setting, name) for name in TIMEOUTS}) == 1 for setting in sweep.settings)
    assert not any(setting.rules() for setting in sweep.menu(by=None).policy)
    # With no punctuation to go by, a dictation is worth a longer wait than other answers.
    ruled = [setting for setting in sweep.settings if setting.dictation_seconds]
    assert ruled and all(each.dictation_seconds > each.on_number_seconds for each in ruled)


@pytest.mark.parametrize(
    "change",
    [
        {"startSpeakingPlan": {"smartEndpointingEnabled": "livekit"}},
        {"transcriber": {"provider": "deepgram", "model": "flux-general-en"}},
    ],
)
def test_timeouts_that_a_model_overrides_are_not_tuned(calls, change):
    with pytest.raises(tl.TurnlabError, match="ended by a model"):
        tuning.sweep(calls, "vapi", ASSISTANT | change, [])


def test_an_update_keeps_the_assistants_own_values_and_reads_back(sweep, update, tmp_path):
    document = json.loads(update.text)
    plan, before = (document[part]["startSpeakingPlan"] for part in ("setting", "previous"))
    assert list(document["setting"]) == ["startSpeakingPlan"]
    assert (plan["waitSeconds"], plan["customEndpointingRules"][0]) == (0.6, OWN_RULE)
    assert before["customEndpointingRules"] == [OWN_RULE]
    assert before["transcriptionEndpointingPlan"]["onNoPunctuationSeconds"] == 1.5
    assert KEY not in update.text and ADDRESS not in update.text and "approximation" in update.text

    (ours,) = Vapi(open_seconds=1).rules()
    for name, sent in {"startSpeakingPlan": plan, "customEndpointingRules": ours, **plan}.items():
        if isinstance(sent, dict):
            assert set(sent) - {"type"} <= set(SDKS["fields"][name].split())
    chosen = sweep.menu().policy["balanced"]
    assert (
        setting_of("vapi", update.save(tmp_path)) == chosen == setting_of("vapi", TUNED | document["setting"])
    )


def test_barge_in_joins_the_same_update(calls, update, tmp_path):
    sweep = tuning.sweep_barge_in(calls, today=update.save(tmp_path), detectors=[], vary={"numWords": [3]})
    menu = sweep.menu()
    document = json.loads(export_of(sweep, menu, menu.index[-1]).text)
    assert document["setting"]["startSpeakingPlan"] == json.loads(update.text)["setting"]["startSpeakingPlan"]
    assert document["setting"]["stopSpeakingPlan"]["acknowledgementPhrases"] == ["aye"]
    assert document["previous"]["startSpeakingPlan"]["customEndpointingRules"] == [OWN_RULE]


@needs("jq", "sh")
@pytest.mark.parametrize("is_known", [True, False])
def test_the_commands_change_only_the_waits_and_roll_back(is_known, tmp_path):
    """A stand-in for curl holds the assistant in a file, and replaces each plan whole."""
    (tmp_path / "assistant.json").write_text(json.dumps(TUNED))
    (tmp_path / "curl").write_text(
        '#!/bin/sh\necho "$*" >> requests\ncase "$*" in\n'
        "*PATCH*) cat > body; jq -s add assistant.json body > new; mv new assistant.json;;\n"
        "*) cat assistant.json;;\nesac\n"
    )
    (tmp_path / "curl").chmod(0o755)
    today = setting_of("vapi", TUNED) if is_known else Vapi()
    (new,) = today.grid(dictation_seconds=2.0, on_punctuation_seconds=0.3)
    document = json.loads(export(new, previous=today).save(tmp_path).read_text())
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "VAPI_API_KEY": "k3y", "VAPI_ASSISTANT_ID": "a1"}
    for command, wanted in (("apply", new), ("apply", new), ("rollback", today)):
        subprocess.run(["sh", "-c", document[command]], cwd=tmp_path, env=variables, check=True)
        now = setting_of("vapi", tmp_path / "assistant.json")
        assert now == wanted.grid(num_words=1)[0].with_assistant_of(setting_of("vapi", TUNED))
    assert "Bearer k3y" in (tmp_path / "requests").read_text()


@needs("node")
def test_javascript_sorts_the_agents_messages_as_the_replay_does(demo):
    said = sorted(set(agent_texts(demo.pauses, demo.turns, demo.segments, demo.words)) - {""})
    patterns = patterns_for(demo.prompt_rules)
    script = (
        "const [patterns, said] = JSON.parse(require('fs').readFileSync(0)); console.log(JSON.stringify("
        "said.map(text => Object.keys(patterns).filter(kind => new RegExp(patterns[kind], 'i').test(text)))))"
    )
    run = subprocess.run(
        ["node", "-e", script], input=json.dumps([patterns, said]), text=True, capture_output=True
    )
    kinds = json.loads(run.stdout)
    assert kinds == [[kind for kind in patterns if re.search(patterns[kind], text, re.I)] for text in said]
    assert {len(own) for own in kinds} == {1}
    assert sum(own == [prompt_of(text)] for own, text in zip(kinds, said, strict=True)) > 0.9 * len(said)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"startSpeakingPlan": ', "JSONDecodeError"),
        ({"agent_id": "retell"}, "or a Vapi assistant's JSON"),
        ({"stopSpeakingPlan": {"numWords": "two"}}, "num_words must be a whole number"),
        ({"startSpeakingPlan": {"transcriptionEndpointingPlan": {"onNumberSeconds": 500}}}, "milliseconds"),
        (
            {"startSpeakingPlan": {"customEndpointingRules": [OWN_RULE | {"regex": "("}]}},
            "cannot be replayed",
        ),
        (
            {"messages": [{"role": "bot", "secondsFromStart": 1}], "assistantId": "a"},
            "only its assistant's id",
        ),
    ],
)
def test_a_bad_today_is_refused_with_its_cause(content, cause, tmp_path):
    (tmp_path / "today.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(tl.TurnlabError, match=rf"today\.json.*{cause}"):
        setting_of("vapi", tmp_path / "today.json")


def test_a_calls_overrides_win_over_its_assistant(demo, tmp_path):
    call = call_object(demo, "demo-002", copy.deepcopy(TUNED))
    call["assistantOverrides"] = {"stopSpeakingPlan": {"numWords": 4}}
    (tmp_path / "call.json").write_text(json.dumps(call))
    assert setting_of("vapi", tmp_path / "call.json").num_words == 4


def test_seconds_as_today_keep_the_rest_of_the_logged_assistant(demo, tmp_path):
    write_calls(demo.select(["demo-002"]), tmp_path, assistant=TUNED)
    sweep = tuning.sweep(tl.load(tmp_path), today=0.8, detectors=[], logs=read_logs(tmp_path), fixed=True)
    assert sweep.today.setting == setting_of("vapi", TUNED).with_policy(tl.Policy(None, 0.8, 0.8))
    assert any("another setting" in str(each) for each in sweep.today.findings)


def test_a_folder_leads_to_an_update_in_one_command_and_nothing_secret_is_stored(demo, tmp_path):
    folder = write_calls(
        demo.select(["demo-002", "demo-004"]), tmp_path / "calls", audio="mono", assistant=TUNED
    )
    assert main(["run", "frontier", "-p", "corpus", str(folder), "--out", str(tmp_path / "run")]) == 0
    assert setting_of("vapi", tmp_path / "run") == setting_of("vapi", TUNED)
    assert "s against 0.4" in (tmp_path / "run" / "report.html").read_text()
    for path in (path for path in (tmp_path / "run").rglob("*") if path.is_file()):
        stored = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()
        assert not [secret for secret in (KEY, NUMBER, ADDRESS) if secret.encode() in stored], path
