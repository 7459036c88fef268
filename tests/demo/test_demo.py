"""The demo generator, with a voice that speaks in tones, and the corpus that it left in data/demo."""

import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import ndimage

from tools.demo import build, labels, plan, render, scripts, speech, timeline
from tools.demo.__main__ import main
from tools.demo.speech import MS, RATE
from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab.corpus import tables
from turnlab.corpus.corpus import open_corpus

DATA = files.lab_folder() / "data"
STOCK = {slot: ["Okay."] for slot in scripts.STOCK_SLOTS}


def tones(voice, words, pace):
    """A tone a word. Like Piper, it leaves silence at both edges and after a comma."""
    pieces, spans = [np.zeros(150 * MS)], []
    for word in words:
        length = int((170 + 30 * len(word)) / pace) * MS
        start = sum(map(len, pieces))
        spans.append((start, start + length))
        pieces.append(0.3 * np.sin(2 * np.pi * (200 + 20 * len(voice)) * np.arange(length) / RATE))
        pieces.append(np.zeros((350 if word[-1] in ",.?" else 20) * MS))
    return np.concatenate(pieces), np.array(spans)


def rendered(scenarios, calls=1, seed=0):
    plans = plan.plan_calls(scenarios, calls=calls, seed=seed)
    timelines = [timeline.lay_out(each, scenarios.slots, tones) for each in plans]
    return labels.corpus_of(labels.rows(each, DATA / "unwritten.opus") for each in timelines), timelines


def one_script(*lines):
    return scripts.Scenarios({"trial": "\n".join(lines)}, STOCK)


def decibels(samples):
    """The level in a 10 ms window around each millisecond."""
    power = ndimage.uniform_filter1d((samples.reshape(-1, MS) ** 2).mean(axis=1), 10)
    return 10 * np.log10(np.maximum(power, 1e-12))


def assert_labels_match_sound(corpus, call_id, caller):
    """Inside each turn of the caller, the silences of 0.12 s or more are its pauses, to 30 ms."""
    level = decibels(caller)
    turns = corpus.turns.query("call_id == @call_id and speaker == 'caller'")
    inside = np.concatenate([level[round(t.start * 1000) : round(t.end * 1000)] for t in turns.itertuples()])
    threshold = max(np.percentile(inside, 90) - 30, np.median(level[:250]) + 6)
    for turn in turns.itertuples():
        first = round(turn.start * 1000)
        loud = (first + np.flatnonzero(level[first : round(turn.end * 1000) + 100] > threshold)) / 1000
        gaps = np.flatnonzero(np.diff(loud) >= 0.12)
        *inner, last = corpus.pauses[corpus.pauses.turn_id == turn.turn_id].itertuples()
        assert loud[gaps] == pytest.approx([pause.start for pause in inner], abs=0.03)
        assert loud[gaps + 1] == pytest.approx([pause.start + pause.duration for pause in inner], abs=0.03)
        assert loud[[0, -1]] == pytest.approx([turn.start, last.start], abs=0.03)


@pytest.fixture(scope="module")
def scenarios():
    return scripts.read_scenarios(DATA / "scenarios")


@pytest.fixture(scope="module")
def demo():
    return open_corpus(DATA / "demo")


def test_marks_become_pauses_where_the_sound_stops():
    corpus, (call,) = rendered(
        one_script(
            "agent: How can I help you today?",
            "caller date: Well, let me check, <think> it is the <mid> ninth. Really. <more> Or later.",
            "agent uninterruptible: Shall I book that for you?",
            "caller confirm: Yes.",
            "agent: Thank you very much, goodbye.",
        )
    )
    assert corpus.pauses[["label", "task", "situation"]].to_numpy().tolist() == [
        ["hold", "date", "thinking"],
        ["hold", "date", "mid-sentence"],
        ["hold", "date", "continues after a complete sentence"],
        ["end", "date", "complete answer"],
        ["end", "confirm", "one-word answer"],
    ]
    said = corpus.segments.query("speaker == 'caller'").text.tolist()
    assert said == ["Well, let me check,", "it is the", "ninth. Really.", "Or later.", "Yes."]
    assert corpus.turns.interruptible.dropna().tolist() == [True, False, True]
    assert_labels_match_sound(corpus, "demo-001", render.mix(call)[:, 0])


def test_an_interrupted_agent_stops_early_and_a_trailing_caller_leaves_words_unsaid():
    corpus, (call,) = rendered(
        one_script(
            "agent: You could also <cut> try one of our many other wonderful offers.",
            "caller choice: No thanks I would rather <trail> unheard.",
            "agent: Thank you very much, goodbye.",
        )
    )
    agent, caller, _ = corpus.turns.itertuples()
    assert 0.5 <= agent.end - caller.start <= 1.0
    assert agent.planned_end > agent.end + 0.25
    assert not render.mix(call)[round(agent.end * RATE) : round(caller.end * RATE), 1].any()
    assert corpus.overlaps[["label", "start"]].to_numpy().tolist() == [["interruption", caller.start]]
    assert corpus.pauses.label.tolist() == ["ambiguous"]
    assert not {"offers.", "unheard."} & set(corpus.words.text)


def test_trimming_keeps_word_times_on_the_words():
    clip = speech.trim(speech.speak(tones, "voice", ["one,", "two."], 1.0))
    assert len(clip) == pytest.approx(2 * 290 + speech.INNER_SILENCE, abs=40)
    assert clip.edges[1] == pytest.approx(len(clip) / 2, abs=speech.INNER_SILENCE)
    assert clip.edges[[0, -1]].tolist() == [0, len(clip)]


def test_the_seed_decides_everything(scenarios):
    (first, a), (again, b), (other, _) = (rendered(scenarios, 2, seed) for seed in (1, 1, 2))
    for name in tables.COLUMNS:
        pd.testing.assert_frame_equal(getattr(first, name), getattr(again, name))
    np.testing.assert_array_equal(render.mix(a[1]), render.mix(b[1]))
    assert set(first.pauses.pause_id) != set(other.pauses.pause_id)


def test_habits_tilt_the_holds_of_a_caller(scenarios):
    plans = plan.plan_calls(scenarios, calls=128, seed=0)
    typical = [np.log(list(each.holds.values())).mean() for each in plans]
    assert np.corrcoef([each.habit for each in plans], typical)[0, 1] > 0.4
    assert all(each.voice != each.agent_voice for each in plans)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("caller date: It is <thnk> late.", "'thnk'.*'think'"),
        ("caller date: It is {dya}.", "slot.*'dya'"),
        ("caller date: It is late. <more>", "<more>.*between"),
        ("caller date: It <mid> <think> is.", "<mid> <think>.*two marks"),
        ("caller date: It <trail> is <mid> late.", "last mark"),
        ("caller date: It is<mid> late.", "'is<mid>'.*spaces"),
        ("caller: It is late.", "'caller: .*'caller TASK:'"),
        ("agent: It is late.", "must alternate"),
    ],
)
def test_a_faulty_line_is_refused_with_the_name_of_its_script(line, message):
    with pytest.raises(TurnlabError, match=f"Script 'trial'.*{message}"):
        rendered(one_script("agent: How can I help you today?", line, "agent: Thank you very much."))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Hi.", r"Hi\..*backchannel"),
        ("How can I <cut> help?", "<cut>"),
        ("How can I help <ack> you?", "<ack>"),
    ],
)
def test_an_agent_line_too_short_for_its_labels_is_refused(line, message):
    with pytest.raises(TurnlabError, match=message):
        rendered(one_script(f"agent: {line}", "caller date: It is rather late.", "agent: Thank you so much."))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("format_version: 2", "format version 2"),
        ("format_version: 1", "no YAML.*scripts"),
        ("format_version: 1\nscript: {}", "'script'.*'scripts'"),
        ("format_version: 1\nslots: {day: Monday}", r"faulty\.yaml: slots .*list"),
        ("format_version: 1\nscripts: {a: text}", "caller_backchannel"),
        ("[", r"faulty\.yaml.*valid YAML"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, content, message):
    (tmp_path / "faulty.yaml").write_text(content)
    with pytest.raises(TurnlabError, match=message):
        scripts.read_scenarios(tmp_path)


def test_without_piper_the_command_says_how_to_install_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", [])
    assert main([str(DATA / "scenarios"), str(tmp_path)]) == 2
    assert "pip install 'piper-tts" in capsys.readouterr().err


def test_a_build_is_repeatable_to_the_byte_and_never_overwrites(tmp_path):
    for name in "ab":
        build.build(DATA / "scenarios", tmp_path / name, tones, calls=1)
    (call,) = open_corpus(tmp_path / "a").calls.itertuples()
    assert soundfile.info(call.caller_audio).frames == round(call.duration * RATE)
    assert len({files.hash_file(path) for path in tmp_path.glob("*/audio/demo-001.opus")}) == 1
    with pytest.raises(TurnlabError, match="never overwritten"):
        build.build(DATA / "scenarios", tmp_path / "a", tones, calls=1)


def test_the_demo_is_large_enough_and_small_enough(demo):
    counts = demo.pauses.label.value_counts()
    assert demo.synthetic
    assert len(demo.calls) >= 120
    assert counts["end"] >= 250
    assert counts["hold"] >= 400
    assert len(demo.pauses) <= 900
    assert len(demo.overlaps) >= 120
    assert (pd.crosstab(demo.pauses.call_id, demo.pauses.label)[["hold", "end"]] > 0).sum().min() == 128
    assert sum(path.stat().st_size for path in DATA.rglob("*") if path.is_file()) < 14e6


def test_the_demo_covers_every_situation(demo):
    marked = {*scripts.INNER_MARKS.values(), *scripts.FINAL_MARKS.values()}
    assert set(demo.pauses.situation) == {*marked, "one-word answer", "complete answer"}
    assert set(demo.overlaps.label) == set(tables.OVERLAP_LABELS)
    assert set(demo.calls.condition) == set(plan.CONDITIONS)
    assert demo.calls.script.nunique() >= 24
    assert demo.pauses.task.nunique() == 6
    assert (demo.pauses.query("label == 'end'").duration == 0).any()


def test_the_demo_holds_are_those_of_the_scripts_and_follow_the_english_table(demo, scenarios):
    holds = demo.pauses.query("label == 'hold'").duration
    planned = [hold for each in plan.plan_calls(scenarios, calls=128, seed=0) for hold in each.holds.values()]
    assert sorted(holds) == pytest.approx(sorted(planned))
    shares = np.histogram(holds, plan.HOLD_EDGES)[0] / len(holds)
    assert shares == pytest.approx(np.array(plan.HOLD_COUNTS) / sum(plan.HOLD_COUNTS), abs=0.01)


def test_demo_overlaps_start_under_the_agent_and_ends_last_until_its_reply(demo):
    agent = demo.segments.query("speaker == 'agent'")
    pairs = demo.overlaps.merge(agent, on="call_id", suffixes=("", "_agent"))
    assert set(pairs.query("start_agent < start < end_agent").overlap_id) == set(demo.overlaps.overlap_id)
    reply = pd.Series(demo.turns.start.shift(-1).to_numpy(), demo.turns.turn_id)
    ends = demo.pauses.query("label == 'end'")
    assert ends.duration.tolist() == pytest.approx((ends.turn_id.map(reply) - ends.start).clip(0).tolist())


def test_in_a_demo_hold_the_agent_says_no_more_than_a_backchannel(demo):
    holds = demo.pauses.query("label == 'hold'").assign(resumed=lambda hold: hold.start + hold.duration)
    pairs = demo.segments.query("speaker == 'agent'").merge(holds, on="call_id", suffixes=("", "_hold"))
    said = pairs.query("start < resumed and end > start_hold")
    assert len(said) >= 10
    assert said.eval("start > start_hold and end < resumed and end - start < 0.6").all()


@pytest.mark.parametrize("voice", plan.VOICES)
@pytest.mark.parametrize("condition", ["clean", "quiet", "background"])
def test_demo_labels_match_the_sound(demo, voice, condition):
    call = demo.calls.query("voice == @voice and condition == @condition").iloc[0]
    audio, rate = soundfile.read(call.caller_audio)
    assert (rate, audio.shape) == (RATE, (round(call.duration * RATE), 2))
    assert_labels_match_sound(demo, call.call_id, audio[:, 0])


def test_the_codec_keeps_the_channels_apart(demo):
    call = demo.calls[~demo.calls.call_id.isin(demo.overlaps.query("start < 8").call_id)].iloc[0]
    caller, agent = (decibels(channel) for channel in soundfile.read(call.caller_audio)[0].T)
    greeting, answer, *_ = (
        slice(round(turn.start * 1000), round(turn.end * 1000) - 300)
        for turn in demo.turns[demo.turns.call_id == call.call_id].itertuples()
    )
    assert np.median(caller[greeting]) == pytest.approx(np.median(caller[:250]), abs=2)
    assert agent[answer].max() < caller[answer].max() - 35
