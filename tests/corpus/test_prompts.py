import dataclasses
import json
import re
import shutil
import subprocess

import pandas as pd
import pytest
import soundfile

import turnlab as tl
from turnlab._base.findings import corpus as findings
from turnlab.audio import transcription
from turnlab.corpus import prompts
from turnlab.corpus.review.revision import revise
from turnlab.live.prompts import PROMPT_RULES, prompt_of

QUESTIONS = {
    "Could I have your date of birth?": "dictation",
    "okay and what’s the zip code": "dictation",
    "Is that right? If so, please spell your last name.": "dictation",
    "Is that your phone number?": "yes_no",
    "Just to confirm your number is 555 0100, correct?": "yes_no",
    "Would you like to see Dr. Lee at 9 a.m. tomorrow?": "yes_no",
    "What is your number? Sorry. Am I speaking with Jo?": "yes_no",
    "Would you like Monday or Tuesday?": "open",
    "Can you tell me more?": "open",
    "Could you walk me through what happened?": "open",
    "Can you let me know why you called?": "open",
    "Can you hear me?": "yes_no",
    "Your booking number is 12. Have a good day.": "open",
    " \n": "none",
}
CALL = [
    ("caller", 0.0, 1.0, "Hello I need some help"),
    ("agent", 2.0, 4.0, "What is your account number?"),
    ("caller", 5.0, 7.0, "It is five five five"),
    ("agent", 7.8, 8.4, "Is that all?"),  # It cuts the caller off.
    ("caller", 8.2, 10.0, "one two three four"),
    ("agent", 11.0, 13.0, "Shall I close it?"),
    ("caller", 14.0, 15.0, "Yes please do"),
    ("agent", 16.0, 17.0, "It is done."),
]


@pytest.fixture
def load(tmp_path):
    def read(rows=CALL, columns=None, **options):
        table = pd.DataFrame(rows, columns=["speaker", "start", "end", "text"]).assign(**(columns or {}))
        table.dropna(axis=1, how="all").to_csv(tmp_path / "call.csv", index=False)
        return tl.load(tmp_path / "call.csv", **options)

    return read


def caveats(corpus):
    return " ".join(prompts.caveats(corpus.pauses, corpus.turns, corpus.prompt_rules))


def test_the_last_question_decides():
    assert {text: prompt_of(text) for text in QUESTIONS} == QUESTIONS


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_javascript_reads_the_patterns_as_python_does():
    patterns = [pattern for own in PROMPT_RULES.values() for pattern in own]
    code = f"console.log(JSON.stringify({json.dumps(patterns)}.map(p => {json.dumps(list(QUESTIONS))}"
    code += ".map(text => new RegExp(p, 'i').test(text)))))"
    found = json.loads(subprocess.run(["node", "-e", code], capture_output=True, check=True).stdout)

    assert found == [[bool(re.search(p, text, re.I)) for text in QUESTIONS] for p in patterns]


def test_a_reply_that_cut_the_caller_off_is_no_prompt_until_a_review_says_so(load):
    corpus = load()
    assert corpus.pauses["prompt"].tolist() == ["none", "dictation", "dictation", "yes_no"]
    assert caveats(corpus) == ""
    change = {"kind": "pause", "id": corpus.pauses["pause_id"][[1]], "label": "end", "label_source": "human"}
    changes = pd.DataFrame(change).assign(certainty=1.0, start=float("nan"), end=float("nan"))
    labelled = dataclasses.replace(corpus, pauses=corpus.pauses.assign(label_source="rule"))
    reviewed = revise(labelled, changes, changes, None, "By ear.")
    assert reviewed.pauses["prompt"].tolist() == ["none", "dictation", "yes_no", "yes_no"]


def test_words_after_the_pause_are_not_known_yet():
    turns = pd.DataFrame({"turn_id": ["a", "c"], "speaker": ["agent", "caller"], "start": [0.0, 1.0]})
    turns = turns.assign(call_id="x", end=[8.0, 4.0])
    segments = turns.assign(text=["Is that okay then? What is your number?", "yes"])
    pauses = pd.DataFrame({"call_id": ["x"], "turn_id": "c", "start": 4.0})
    assert prompts.agent_texts(pauses, turns, segments, segments[:0]).tolist() == ["Is that okay then?"]


def test_a_task_stands_in_for_missing_words_and_the_rest_is_told(load):
    tasks = [None, "account_number", None, "account_number", None, "billing", None, None]
    corpus = load(columns={"text": None, "task": tasks})
    assert corpus.pauses["prompt"].tolist() == ["none", "dictation", "dictation", "none"]
    assert "unknown for 1 of the 3 pauses" in caveats(corpus) and "transcribe" in caveats(corpus)


def test_whisper_hears_the_party_whose_words_are_missing(demo, tmp_path, monkeypatch):
    def words(track, spans, model):
        rows = [(start, end, "Okay?") for start, end in spans]
        return pd.DataFrame(rows, columns=["start", "end", "text"])

    monkeypatch.setattr(transcription, "words", words)
    sound, rate = soundfile.read(demo.calls["caller_audio"][0])
    for channel, party in enumerate(["caller", "agent"]):
        soundfile.write(tmp_path / f"call-{party}.wav", sound[:, channel], rate)
    said = demo.words.query("call_id == 'demo-001' and speaker == 'caller'")
    heard = [{"word": w.text, "start": w.start, "end": w.end} for w in said.itertuples()]
    segment = {
        "start": heard[0]["start"],
        "end": heard[-1]["end"],
        "text": " ".join(said.text),
        "words": heard,
    }
    (tmp_path / "call-caller.json").write_text(json.dumps({"text": "", "segments": [segment]}))
    assert set(tl.load(tmp_path).pauses["prompt"]) == {"none"}
    corpus = tl.load(tmp_path, transcribe="any")
    assert set(corpus.pauses["prompt"]) == {"yes_no"}
    assert "Okay?" not in set(corpus.words.query("speaker == 'caller'")["text"])


def test_a_users_own_column_is_never_lost(load):
    kinds = load(columns={"prompt": "open"}, prompt_rules={"yes_no": "help"}).pauses
    assert set(kinds["prompt"]) == {"open"} and set(kinds["prompt_source"]) == {"given"}
    versions = load(columns={"prompt": "v2"})
    assert set(versions.pauses["own_prompt"]) == {"v2"}
    assert versions.notes[-1] == str(findings.column_renamed("prompt"))
    assert versions.pauses["prompt"][1] == "dictation"


def test_rules_are_extended_or_replaced_and_saved(load, tmp_path):
    extended = load(prompt_rules={"dictation": ["close it"]})
    assert extended.pauses["prompt"].tolist() == ["none", *["dictation"] * 3]
    replaced = load(prompt_rules={"dictation": ["close it"], "replace": True})
    replaced.save(tmp_path / "saved")
    again = tl.load(tmp_path / "saved")
    assert again.prompt_rules == {"dictation": ["close it"]}
    assert again.pauses["prompt"].tolist() == ["none", "open", "open", "dictation"]
    assert tl.load(tmp_path / "saved", prompt_rules=PROMPT_RULES).pauses["prompt"][3] == "yes_no"


def test_english_patterns_are_not_applied_to_another_language(load):
    corpus = load(columns={"language": "es"})
    assert set(corpus.pauses["prompt"]) == {"none"} and "in: es" in caveats(corpus)
    own = load(columns={"language": "es"}, prompt_rules={"yes_no": "close"})
    assert own.pauses["prompt"].tolist() == ["none", "open", "open", "yes_no"]
    assert (prompts.live_rules(corpus), prompts.live_rules(own)) == (None, {"yes_no": ["close"]})


def test_a_live_agent_finds_only_the_prompts_that_came_from_its_words(load):
    assert prompts.live_rules(load()) == PROMPT_RULES
    assert prompts.live_rules(load(columns={"text": None, "task": "account_number"})) is None
    assert prompts.live_rules(load(columns={"prompt": "open"})) is None


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("spell", "prompt_rules.*'spell'"),
        ({"yesno": ["a"]}, "'yesno'.*'yes_no'"),
        ({"open": ["(a"]}, r"'\(a'.*regular expression"),
        ({"open": ["(?i)a"]}, "JavaScript"),
        ({"open": ["\bwhy"]}, "backspace"),
        ({"open": [7]}, "7.* text"),
    ],
)
def test_bad_rules_are_refused(rules, message):
    with pytest.raises(tl.TurnlabError, match=message):
        tl.load("demo", prompt_rules=rules)
