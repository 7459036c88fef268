"""Vapi's call objects and reports, as transcripts and as logs."""

import itertools
import json

import numpy as np
import pytest

import turnlab as tl
from tests.support.vapi_calls import (
    ADDRESS,
    ASSISTANT,
    EPOCH,
    KEY,
    NUMBER,
    as_report,
    call_object,
    write_calls,
)
from turnlab import production
from turnlab.formats import read_words
from turnlab.formats.logs.vapi import _in_order
from turnlab.production import running
from turnlab.runtimes.settings.vapi_rules import ending_of


@pytest.fixture
def call(demo):
    return call_object(demo, "demo-002")


@pytest.fixture
def save(tmp_path):
    def save(content, name="demo-002.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "shape", [dict, as_report, lambda call: as_report(call)["message"], lambda call: [call]]
)
def test_each_shape_gives_the_speakers_the_words_and_the_latencies(demo, call, save, shape):
    path = save(shape(call))
    assert tl.read_segments(path).speaker.tolist()[:3] == ["bot", "user", "bot"]
    said = demo.words[(demo.words.call_id == "demo-002") & (demo.words.speaker == "caller")]
    assert set(read_words(path).text) <= set(said.text) and "four." in set(read_words(path).text)
    commits = production.read_logs(path).commits
    assert commits.endpointing_delay.tolist() == [0.4] * 3
    assert commits.generation_delay.tolist() == [0.4] * 3


def test_word_times_may_be_unix_milliseconds(call, save):
    plain = read_words(save(call))
    for message in call["artifact"]["messages"]:
        for word in message.get("metadata", {}).get("wordLevelConfidence", []):
            word |= {edge: EPOCH + 1000 * word[edge] for edge in ("start", "end")}
    assert read_words(save(call)).end.tolist() == pytest.approx(plain.end.tolist(), abs=1e-4)


@pytest.mark.parametrize("audio", ["mono", "stereo"])
def test_words_that_vapi_did_not_time_are_kept_and_fall_on_the_right_side_of_each_pause(
    demo, tmp_path, audio
):
    some = demo.select(["demo-002", "demo-003", "demo-004"])
    whole = tl.load(write_calls(some, tmp_path, audio=audio))
    for path in tmp_path.glob("*.json"):
        call = json.loads(path.read_text())
        for message in call["artifact"]["messages"]:
            words = message.get("metadata", {}).get("wordLevelConfidence", [])
            del words[max(1, len(words) // 3) :]
        path.write_text(json.dumps(call))
    partial = tl.load(tmp_path)
    assert partial.words.text.tolist() == whole.words.text.tolist()
    assert partial.pauses.label.tolist() == whole.pauses.label.tolist()
    endings = [corpus.segments.text.map(ending_of).tolist() for corpus in (partial, whole)]
    assert endings[0] == endings[1]


def test_numbers_may_be_in_quotes(call, save):
    plain = tl.read_segments(save(call))
    assert tl.read_segments(save(json.loads(json.dumps(call), parse_float=str))).equals(plain)


def test_the_number_tells_callers_apart_and_is_kept_nowhere(demo, save, tmp_path):
    for name, number in {"demo-002": "+15555550100", "demo-004": "+1 555 555 0100", "demo-007": None}.items():
        save(call_object(demo, name, number=number), f"{name}.json")
    corpus, logs = tl.load(tmp_path), production.read_logs(tmp_path)
    first, again, other = corpus.calls.group
    assert first == again != other
    kept = [str(value) if not hasattr(value, "to_csv") else value.to_csv() for value in vars(corpus).values()]
    kept += [logs.calls.to_csv(), logs.commits.to_csv(), repr(logs.settings), repr(logs.findings)]
    assert not any(secret in text for text in kept for secret in (KEY, NUMBER, ADDRESS))


def test_logs_fit_their_recordings_and_give_the_setting(demo, tmp_path):
    smart = {"provider": "custom-endpointing-model", "server": {"url": ADDRESS, "secret": KEY}}
    plan = {"transcriptionEndpointingPlan": {"onNumberSeconds": 1}, "smartEndpointingPlan": smart}
    write_calls(
        demo.select(["demo-002"]), tmp_path, audio="mono", assistant=ASSISTANT | {"startSpeakingPlan": plan}
    )
    logs = production.read_logs(tmp_path)
    ends = production.align(logs, tl.load(tmp_path)).outcomes.query("label == 'end'")
    assert ends.latency.tolist() == pytest.approx([0.4] * 3, abs=0.06)
    found = running(logs)
    assert (found.runtime, found.transcript_lag, found.options["on_number_seconds"]) == ("vapi", 0.3, 1)
    assert KEY not in repr(found) and ADDRESS not in repr(found)


def test_a_reply_without_latencies_has_no_commit_time(call, save):
    del call["artifact"]["performanceMetrics"]["turnLatencies"][1]
    assert production.read_logs(save(call)).commits.commit.isna().tolist() == [False, True, False]


def test_a_list_of_calls_is_several_logs_and_no_transcript(demo, call, save):
    path = save([call, call_object(demo, "demo-004")], "export.json")
    assert production.read_logs(path).calls.call_id.tolist() == ["demo-002", "demo-004"]
    with pytest.raises(tl.TurnlabError, match=r"export\.json.*list.*Vapi"):
        tl.read_segments(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"artifact": {"messages": [', "read.* JSON: Expecting"),
        (ASSISTANT, "label file.*format="),
        ({"messages": [{"role": "user", "content": "hello"}]}, "label file.*format="),
        ({"messages": [{"role": "user", "secondsFromStart": -2, "duration": 900}]}, "negative start"),
        ({"messages": [{"role": "user", "secondsFromStart": "soon"}]}, "soon"),
    ],
)
def test_bad_or_foreign_json_is_refused_with_its_cause(save, content, cause):
    with pytest.raises(tl.TurnlabError, match=rf"demo-002\.json.*{cause}"):
        tl.read_segments(save(content))


def test_delays_are_paired_as_a_search_of_all_pairings_would():
    random = np.random.default_rng(0)
    for _ in range(50):
        seen, logged = random.random(6), random.random(random.integers(0, 7))
        best = min(
            itertools.combinations(range(6), len(logged)), key=lambda at: abs(seen[list(at)] - logged).sum()
        )
        cost = sum(
            abs(seen[mine] - logged[theirs]) for mine, theirs in _in_order(list(seen), list(logged)).items()
        )
        assert cost == pytest.approx(abs(seen[list(best)] - logged).sum())
