"""Vapi's replay, its menu and its export."""

import json
import subprocess

import pandas as pd
import pytest

import turnlab as tl
from tests.support.vapi_calls import (
    ADDRESS,
    ASSISTANT,
    KEY,
    NUMBER,
    OWN_RULE,
    TUNED,
    call_object,
    needs,
    write_calls,
)
from tests.tuning.test_platforms import SDKS
from turnlab import tuning
from turnlab.analysis.menu_table import findings_of
from turnlab.cli import main
from turnlab.corpus.prompts import agent_texts
from turnlab.live.prompts import prompt_of
from turnlab.production import read_logs
from turnlab.runs import open_run
from turnlab.runtimes import Replayer, Signals, Vapi, setting_of
from turnlab.runtimes.settings.vapi import TIMEOUTS
from turnlab.runtimes.settings.vapi_rules import Texts, patterns_for
from turnlab.tuning.row_files import export_of


@pytest.fixture(scope="module")
def calls(demo, tmp_path_factory):
    some = demo.select(demo.calls.call_id[:40])
    return tl.load(write_calls(some, tmp_path_factory.mktemp("vapi"), assistant=TUNED))


@pytest.fixture(scope="module")
def sweep(calls):
    return tuning.sweep(calls, "vapi", TUNED, [])


@pytest.fixture(scope="module")
def update(sweep):
    return export_of(sweep, sweep.menu(cancelled_cost=3), "balanced")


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
    menu = sweep.menu(cancelled_cost=3)
    assert menu.policy["today"] == setting_of("vapi", TUNED)
    cost = menu.latency_mean + 3 * menu.cutoffs / menu.ends
    assert cost["balanced"] < cost["today"]
    # The demo's callers spell their numbers out.
    assert {setting.on_number_seconds for setting in sweep.settings} == {0.5}
    (kept,) = [each for each in findings_of(menu) if each.code == "vapi_timeouts_kept"]
    assert "onNumberSeconds" in kept.values["timeouts"]
    assert all(sweep.outcomes(menu.loc[row]).latency.max() <= 3.05 for row in ("faster", "balanced", "safer"))


def test_punctuation_from_any_other_source_is_not_used(demo):
    some = demo.select(demo.calls.call_id[:40])
    with pytest.raises(tl.TurnlabError, match=r"Vapi.*transcript.*missing"):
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
    with pytest.raises(tl.TurnlabError, match=r"model \((livekit|.*flux.*)\)"):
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
    chosen = sweep.menu(cancelled_cost=3).policy["balanced"]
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


def matches_in_node(cases):
    """For each pattern with its flags and texts, whether it matches each text."""
    script = (
        "console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0))"
        ".map(([pattern, flags, texts]) => texts.map(text => new RegExp(pattern, flags).test(text)))))"
    )
    run = subprocess.run(["node", "-e", script], input=json.dumps(cases), text=True, capture_output=True)
    return json.loads(run.stdout)


def matches_in_replay(pattern, flags, said):
    names = {"i": "ignore-case", "m": "multi-line"}
    options = [{"type": names[flag], "enabled": True} for flag in flags]
    rule = {"type": "assistant", "regex": pattern, "regexOptions": options, "timeoutSeconds": 1}
    return Texts(pd.DataFrame({"caller": "", "agent": said})).matching(rule).tolist()


@needs("node")
def test_javascript_sorts_the_agents_messages_as_the_replay_does(demo):
    said = sorted(set(agent_texts(demo.pauses, demo.turns, demo.segments, demo.words)) - {""})
    patterns = patterns_for(demo.prompt_rules)
    cases = [(pattern, "i", said) for pattern in patterns.values()]
    matches = pd.DataFrame(matches_in_node(cases), index=list(patterns))
    assert matches.to_numpy().tolist() == [matches_in_replay(*case) for case in cases]
    assert set(matches.sum()) == {1}
    assert (matches.idxmax() == [prompt_of(text) for text in said]).mean() > 0.9


@needs("node")
def test_patterns_that_python_reads_otherwise_match_as_in_node():
    said = ["¿Y qué más?", "QUÉ", "done\n", "a\rb", "\u0663", "a\xa0b", "aa", "A", "p{L}", ""]
    patterns = [r"\bqué\b", "qué", r"^\w+$", r"\d", "done$", "a.b", r"a\sb", "^b", "[^]", r"\A", r"\p{L}"]
    patterns += [r"(?<x>a)\k<x>", "(?<=a+)a", "a{,2}"]
    cases = [(pattern, flags, said) for pattern in patterns for flags in ("", "i", "m")]
    assert [matches_in_replay(*case) for case in cases] == matches_in_node(cases)


def test_a_word_boundary_is_ascii_and_pythons_own_syntax_is_refused():
    assert matches_in_replay(r"\bqué\b", "", ["¿Y qué más?"]) == [False]
    with pytest.raises(tl.TurnlabError, match="customEndpointingRules"):
        matches_in_replay("(?i)yes", "", ["Yes"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"startSpeakingPlan": ', "JSONDecodeError"),
        ({"agent_id": "retell"}, "KeyError.*Vapi assistant"),
        ({"stopSpeakingPlan": {"numWords": "two"}}, "num_words.*'two'"),
        ({"startSpeakingPlan": {"transcriptionEndpointingPlan": {"onNumberSeconds": 500}}}, "milliseconds"),
        (
            {"startSpeakingPlan": {"customEndpointingRules": [OWN_RULE | {"regex": "("}]}},
            r"customEndpointingRules.*'regex': '\('",
        ),
        (
            {"messages": [{"role": "bot", "secondsFromStart": 1}], "assistantId": "a"},
            "assistant's id",
        ),
    ],
)
def test_a_bad_today_is_refused_with_its_cause(content, cause, tmp_path):
    (tmp_path / "today.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(tl.TurnlabError, match=rf"today\.json.*{cause}"):
        setting_of("vapi", tmp_path / "today.json")


def test_a_calls_overrides_are_merged_deeply_with_its_assistant(demo, tmp_path):
    def setting(assistant, overrides):
        call = call_object(demo, "demo-002", assistant) | {"assistantOverrides": overrides}
        (tmp_path / "call.json").write_text(json.dumps(call))
        return setting_of("vapi", tmp_path / "call.json")

    timeouts = {"startSpeakingPlan": {"transcriptionEndpointingPlan": {"onNumberSeconds": 1}}}
    merged = setting(TUNED, timeouts | {"stopSpeakingPlan": {"numWords": 0}})
    assert (merged.on_number_seconds, merged.num_words, merged.rules()) == (1, 0, [OWN_RULE])
    assert merged.sent_in == "assistantOverrides"

    smart = ASSISTANT | {"startSpeakingPlan": {"smartEndpointingPlan": {"provider": "livekit"}}}
    merged = setting(smart, {"startSpeakingPlan": {"waitSeconds": 0.2}})
    assert (merged.model, merged.sent_in) == ("livekit", None)
    with pytest.raises(tl.TurnlabError, match=r"call\.json.*assistant's id"):
        setting(None, timeouts)


def test_seconds_as_today_keep_the_rest_of_the_logged_assistant(demo, tmp_path):
    write_calls(demo.select(["demo-002"]), tmp_path, assistant=TUNED)
    sweep = tuning.sweep(tl.load(tmp_path), today=0.8, detectors=[], logs=read_logs(tmp_path))
    assert sweep.today.setting == setting_of("vapi", TUNED).with_policy(tl.Policy(None, 0.8, 0.8))
    assert "logs_show_another_setting" in [each.code for each in sweep.today.findings]


def test_a_folder_leads_to_an_update_in_one_command_and_nothing_secret_is_stored(demo, tmp_path):
    # Every turn of these calls ends in punctuation, as their logged latencies say.
    folder = write_calls(
        demo.select(["demo-002", "demo-005"]), tmp_path / "calls", audio="mono", assistant=TUNED
    )
    assert main(["run", "frontier", "-p", "corpus", str(folder), "--out", str(tmp_path / "run")]) == 0
    assert setting_of("vapi", tmp_path / "run") == setting_of("vapi", TUNED)
    assert "replay_agrees" in [each["code"] for each in open_run(tmp_path / "run").manifest["findings"]]
    for path in (path for path in (tmp_path / "run").rglob("*") if path.is_file()):
        stored = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()
        assert not [secret for secret in (KEY, NUMBER, ADDRESS) if secret.encode() in stored], path
