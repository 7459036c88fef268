"""What a detector hears, how it is plugged in, and how its answers are cached and audited."""

import dataclasses
import itertools
import re
import sys
import types

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

import turnlab as tl
from turnlab import report
from turnlab.detectors import Facts, audit, declare, inference, profile, resolve, runnable, score_all, trace

RATE = 8000

#         0    1    2    3    4    5    6    7    8
# caller       ######    #####               ####
# agent   ###               #    ########
#                    hold     end


def make_call(folder, level=0.5, agent=True, rate=RATE):
    sound = np.random.default_rng(0).normal(0, 1e-3, (8 * rate, 2))
    said = [
        ("agent", 0.0, 0.6, "Hello?"),
        ("caller", 1.0, 1.5, "It's,"),
        ("caller", 1.5, 2.0, "UM..."),
        ("caller", 3.0, 4.0, "Tuesday."),
        ("agent", 3.6, 3.8, "mm-hm"),
        ("agent", 4.5, 6.0, "Booked!"),
        ("caller", 7.0, 7.6, "Thanks"),
    ]
    for who, start, end, _ in said:
        sound[round(start * rate) : round(end * rate), int(who == "agent")] = level
    folder.mkdir(exist_ok=True)
    # Not soundfile, which puts the time of writing in the header of a float WAV.
    wavfile.write(folder / "call.wav", rate, sound.astype(np.float32))
    audio = {"caller_audio": str(folder / "call.wav"), "caller_channel": 0}
    audio |= {"agent_audio": str(folder / "call.wav"), "agent_channel": 1} if agent else {}
    ids = {"call_id": "c", "group": "g"}
    pauses = {
        "pause_id": ["hold", "end"],
        "start": [2.0, 4.0],
        "duration": [1.0, 0.5],
        "label": ["hold", "end"],
    }
    return tl.Corpus(
        calls=pd.DataFrame([{**ids, **audio, "duration": 8.0, "label_source": "script", "language": "en"}]),
        words=pd.DataFrame(said, columns=["speaker", "start", "end", "text"]).assign(call_id="c"),
        turns=pd.DataFrame([{**ids, "turn_id": "t", "speaker": "caller", "start": 1.0, "end": 4.0}]),
        pauses=pd.DataFrame(pauses).assign(**ids, turn_id="t"),
    )


@pytest.fixture
def call(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    return make_call(tmp_path)


class Spy:
    def __init__(self, answer=lambda heard: 0.5, **facts):
        self.facts, self.answer, self.heard = Facts(**{"name": "spy", **facts}), answer, []

    def query(self, heard):
        self.heard.append(heard)
        return self.answer(heard)


class Frames:
    """A streaming detector with 100 ms frames."""

    def __init__(self, values=lambda frames, heard: np.abs(frames).mean(axis=1), **facts):
        self.facts, self.values = Facts(name="frames", sample_rate=RATE, **facts), values

    def trace(self, heard):
        frames = heard.caller[: len(heard.caller) // 800 * 800].reshape(-1, 800)
        time = np.arange(1, len(frames) + 1) / 10
        return pd.DataFrame({"time": time, "signal": "end_of_turn", "value": self.values(frames, heard)})


def test_a_query_hears_resampled_audio_up_to_its_time_and_words_without_punctuation(call):
    scores = tl.score(call, spy := Spy(context=3.0))
    assert scores.to_numpy().tolist() == [["hold", 0.2, 0.5], ["end", 0.2, 0.5]]
    hold, end = spy.heard
    assert (hold.sample_rate, len(hold.caller), len(end.caller), len(end.agent)) == (
        16_000,
        35_200,
        48_000,
        0,
    )
    assert hold.caller[24_000] == pytest.approx(0.5, abs=0.01)
    assert hold.turn_words() == ["it's", "um"]
    assert end.messages() == [
        {"role": "assistant", "content": "hello"},
        {"role": "user", "content": "it's um tuesday"},
    ]


def test_words_arrive_late_by_the_transcript_lag(call):
    tl.score(call, spy := Spy(), transcript_lag=0.5)
    assert [heard.turn_words() for heard in spy.heard] == [["it's"], ["it's", "um"]]


def test_an_end_is_heard_as_if_no_reply_came_and_a_hold_only_while_it_lasts(call):
    scores = tl.score(call, spy := Spy(channels="both", sample_rate=None), at=[0.5, 3.9])
    assert scores[["pause_id", "time"]].to_numpy().tolist() == [["hold", 0.5], ["end", 0.5], ["end", 3.9]]
    late = spy.heard[-1]
    assert not late.agent[round(4.5 * RATE) :].any() and late.agent[round(3.7 * RATE)] == 0.5
    assert 1e-4 < late.caller[round(4.5 * RATE) :].std() < 2e-3
    assert "booked" not in set(late.words["text"])


def test_a_shared_decoding_gives_what_a_separate_one_would(call):
    tl.score(call, together := Spy(lead_in=0.5))
    tl.score(dataclasses.replace(call, pauses=call.pauses[:1]), alone := Spy(lead_in=0.5))
    assert together.heard[0].start == 0.5
    assert np.array_equal(together.heard[0].caller, alone.heard[0].caller)


def test_a_streaming_detector_is_dated_by_its_look_ahead(call):
    times = tl.score(call, Frames(look_ahead=0.03)).groupby("pause_id")["time"]
    assert times.min().tolist() == [0.03, 0.03] and times.max().to_dict() == {"hold": 1.03, "end": 5.03}
    assert trace(call, Frames())["time"].tolist() == pytest.approx(np.arange(1, 81) / 10)


def test_compute_time_can_be_charged(call, monkeypatch):
    assert tl.score(call, Spy(), charge_compute=0.15)["time"].tolist() == [0.35, 0.35]
    ticks = itertools.count(step=0.25)
    monkeypatch.setattr(inference, "time", types.SimpleNamespace(perf_counter=lambda: next(ticks)))
    assert tl.score(call, Spy(), charge_compute=True)["time"].tolist() == [0.45, 0.45]


def test_the_cache_follows_content_version_settings_and_repetition(call, tmp_path):
    def asked(corpus, version="1", **options):
        tl.score(corpus, spy := Spy(version=version), **options)
        return len(spy.heard)

    assert [asked(call), asked(call), asked(make_call(tmp_path / "moved"))] == [2, 0, 0]
    assert [asked(call, "2"), asked(call, None), asked(call, None)] == [2, 2, 2]
    assert [asked(call, at=[0.2, 0.3]), asked(call, transcript_lag=0), asked(call, repetition=1)] == [2, 2, 2]
    assert asked(make_call(tmp_path / "louder", level=0.7)) == 2
    for path in (tmp_path / "cache").rglob("*.json"):
        path.write_text('{"cut sh')
    assert asked(call) == 2


def test_a_detector_of_audio_alone_is_not_asked_again_for_other_words_or_another_lag(call):
    class Acoustic(Spy):
        audio_only = True

    class Derived(Acoustic):
        """It may read the words."""

    def asked(kind, corpus=call, **options):
        tl.score(corpus, {"detector": (spy := kind(version="1")), "name": "renamed"}, **options)
        return len(spy.heard)

    assert [asked(Acoustic), asked(Acoustic, at=[0.2, 0.3])] == [2, 2]
    wordless = dataclasses.replace(call, words=call.words[:0])
    assert [asked(Acoustic, transcript_lag=0.6), asked(Acoustic, wordless, at=0.3)] == [0, 0]
    assert asked(Derived, transcript_lag=0.6) == 2


def test_two_runs_on_one_call_keep_each_others_answers(call):
    def meanwhile(heard):
        tl.score(call, Spy(version="1"), at=0.4)
        return 0.5

    tl.score(call, Spy(meanwhile, version="1"))
    tl.score(call, spy := Spy(version="1"), at=[0.2, 0.4])
    assert not spy.heard


def test_answers_before_a_failure_are_kept_and_the_failure_is_not(call):
    with pytest.raises(ZeroDivisionError) as raised:
        tl.score(call, Spy(lambda heard: 1 / (heard.time < 3), version="1"))
    assert re.search(r"spy.* 4\.20 s.*'c'", raised.value.__notes__[0])
    assert tl.score(call, spy := Spy(version="1"))["score"].tolist() == [1.0, 0.5]
    assert len(spy.heard) == 1


def test_an_abstention_never_fires_and_is_counted(call):
    scores = score_all(call, [Spy(lambda heard: None, version="1")])["spy"]
    assert scores["score"].tolist() == [-np.inf] * 2 and scores.attrs["facts"]["abstained"] == "2 of 2"
    assert tl.score(call, Spy(version="1"))["score"].tolist() == [-np.inf] * 2


@pytest.mark.parametrize("value", [np.nan, np.inf, "0.5", [0.1, 0.9]])
def test_what_is_not_a_score_is_refused_with_its_place(call, value):
    with pytest.raises(tl.TurnlabError, match=rf"spy.* 2\.20 s.*'c'.*{re.escape(repr(value))}"):
        tl.score(call, Spy(lambda heard: value))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(time=table["time"] * 1000), r"outside.*audio.*time=100"),
        (lambda table: table.assign(signal="eot"), "unknown signal"),
        (lambda table: table.assign(value=np.nan), "finite.*value=nan"),
        (lambda table: table["value"].to_numpy(), "DataFrame.*ndarray"),
    ],
)
def test_a_bad_trace_is_refused(call, change, message):
    detector = types.SimpleNamespace(facts=Frames().facts, trace=lambda heard: change(Frames().trace(heard)))
    with pytest.raises(tl.TurnlabError, match=message):
        tl.score(call, detector)


def test_a_corpus_without_audio_or_words_says_what_the_detector_lacks(call):
    bare = dataclasses.replace(call, calls=call.calls.drop(columns=["caller_audio"]))
    with pytest.raises(tl.TurnlabError, match="needs audio"):
        tl.score(bare, "smart-turn")
    assert tl.score(bare, "phrase")["score"].tolist() == [0.1, 0.9]
    with pytest.raises(tl.TurnlabError, match=r"phrase.*timed words"):
        tl.score(dataclasses.replace(call, words=call.words[:0]), "phrase")


def test_a_table_of_pauses_alone_says_what_it_lacks_and_suits_a_detector_of_timing(tmp_path):
    rows = ["p3,c,9,1,hold", "p1,c,1,0.5,hold", "p2,c,3,2,end", "p4,c,12,1,end", "q1,d,20,1,end"]
    (path := tmp_path / "pauses.csv").write_text("\n".join(["pause_id,group,start,duration,label", *rows]))
    table, turn_start = tl.load(path), Spy(lambda heard: heard.turn_start, channels="none")
    with pytest.raises(tl.TurnlabError, match=r"smart-turn.*audio.*'pauses\.csv'"):
        tl.score(table, "smart-turn")
    found = tl.score(table, turn_start).set_index("pause_id")["score"]
    assert found.to_dict() == {"p1": 0, "p2": 0, "p3": 5, "p4": 5, "q1": 0}
    with pytest.raises(tl.TurnlabError, match=r"'pauses\.csv'.*no start"):
        tl.score(dataclasses.replace(table, pauses=table.pauses.drop(columns="start")), turn_start)


def test_functions_and_small_classes_are_detectors(call):
    class Words:
        def query(self, heard):
            return np.float32(len(heard.turn_words()))

    @declare(channels="none", licence="MIT")
    def late(heard):
        return heard.time > 3

    found = score_all(
        call, [Words, late, lambda heard: 0.25, {"detector": Words(), "name": "again", "at": 0}]
    )
    scores = {name: table["score"].tolist() for name, table in found.items() if table is not None}
    assert scores == {"Words": [2, 3], "late": [0, 1], "lambda": [0.25, 0.25], "again": [1, 2]}
    assert found["silence"] is None and found["late"].attrs["facts"]["licence"] == "MIT"


PLUGIN = """
import numpy as np
from turnlab.detectors import declare

@declare(version="1")
def constant(heard, value=0.1):
    return value

class Adapter:
    adapter_id, display_name, score_point, max_audio_sec = "loud-1", "Loudness", 0.3, 2.0

    def __init__(self, gain=1):
        self.gain, self.items = gain, []

    def supports_language(self, code):
        return code == "en"

    def predict_batch(self, batch):
        self.items += batch
        return [self.gain * float(np.max(item["audio"]["array"])) for item in batch]
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "own_detectors.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "own_detectors.py"
    sys.modules.pop("own_detectors", None)


def test_module_attribute_takes_options_and_they_are_cached_apart(call, plugin):
    assert tl.score(call, "own_detectors:constant")["score"][0] == 0.1
    assert tl.score(call, {"detector": f"{plugin}:constant", "value": 0.7})["score"][0] == 0.7


def test_files_of_one_name_do_not_share_scores(call, tmp_path):
    code = """import pathlib
from turnlab.detectors import declare

@declare(version="1")
def score(heard):
    return {} + float(pathlib.Path(__file__).with_name("weight").read_text())"""
    scores = []
    for folder, added, weight in [("a", 0, 1), ("b", 0, 2), ("a", 2, 1), ("b", 0, 9)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "model.py").write_text(code.format(added))
        (tmp_path / folder / "weight").write_text(str(weight))
        scores.append(tl.score(call, f"{tmp_path / folder / 'model.py'}:score")["score"][0])
    assert scores == [1, 2, 3, 2]  # The last is cached: new weights need a new version.


def test_code_and_settings_that_declare_the_same_facts_do_not_share_scores(call):
    class Constant:
        facts = Facts(name="same", version="1")

        def __init__(self, value):
            self.value = value

        def query(self, heard):
            return self.value

    def enclosing(value):
        return lambda heard: value

    def in_a_cell(value):
        return eval(f"lambda heard: {value}")

    def given(heard, value):
        return value[0]

    facts = {"name": "same", "version": "1"}
    for make in [
        Constant,
        lambda value: {"detector": enclosing(value), "facts": facts},
        lambda value: {"detector": in_a_cell(value), "facts": facts},
        lambda value: {"detector": given, "value": [value], "facts": facts},
    ]:
        assert [tl.score(call, make(value))["score"][0] for value in (0.25, 0.75)] == [0.25, 0.75]


def test_an_eot_bench_adapter_gets_its_own_input_format_at_its_score_point(call, plugin):
    detector = resolve("own_detectors:Adapter")
    assert score_all(call, [detector])["Loudness"].to_numpy().tolist() == [
        ["hold", 0.3, 0.5],
        ["end", 0.3, 0.5],
    ]
    hold, end = detector.adapter.items
    assert set(hold) == {"language", "audio", "messages"} and hold["audio"]["sampling_rate"] == RATE
    assert [len(item["audio"]["array"]) / RATE for item in (hold, end)] == [1.3, 2.0]
    assert hold["messages"][-1] == {"role": "user", "content": "it's um"}
    assert tl.score(call, {"detector": "own_detectors:Adapter", "gain": 2})["score"][0] == 1.0
    with pytest.raises(tl.TurnlabError, match=r"language.*'de'"):
        tl.score(dataclasses.replace(call, calls=call.calls.assign(language="de")), detector)


def test_an_adapter_without_a_score_point_is_asked_on_the_grid_and_nan_never_fires(call):
    adapter = types.SimpleNamespace(predict_batch=lambda batch: [np.nan])
    scores = tl.score(call, adapter)
    assert scores["pause_id"].value_counts().to_dict() == {"end": 51, "hold": 10}
    assert set(scores["score"]) == {-np.inf}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("smartturn", "'smartturn'.*'smart-turn'"),
        ("own_detectors:constnt", "constnt.*'constant'"),
        ("no_such_module:x", "no_such_module:x.*imported"),
        ({"detector": "smart-turn", "thread": 2}, "'thread'.*'threads'"),
        ({"detector": "smart-turn", "threads": 0}, "whole number"),
        ({"detector": "silero", "device": "gpu"}, "Unknown device"),
        ({"detector": "phrase", "facts": {"license": "x"}}, "'license'.*'licence'"),
        ({"detector": "own_detectors:constant", "valu": 1}, r"valu=.*called.*'valu'"),
        ({"name": "x"}, "'name': 'x'.*'detector'"),
        (lambda: 0.5, r"lambda\(heard\).*called"),
        (3, r"\bint\b.*detector"),
        (pd.DataFrame(), "DataFrame.*detector"),
    ],
)
def test_a_mistaken_detector_is_explained(plugin, source, message):
    with pytest.raises(tl.TurnlabError, match=message):
        resolve(source)


@pytest.mark.parametrize(
    "content",
    [None, "", "[]", '{"format": "other"}', '{"format": "turnlab fitted model", "format_version": 99}'],
)
def test_a_folder_without_a_model_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "detector.json").write_text(content)
    with pytest.raises(tl.TurnlabError, match=r"detector\.json"):
        resolve(tmp_path)


def test_auto_is_each_built_in_detector_that_suits_the_calls_or_as_an_entry_only_smart_turn(call):
    def with_calls(calls):
        return dataclasses.replace(call, calls=calls)

    for language in ("en", "en-GB", "English", "unknown"):
        assert list(runnable(with_calls(call.calls.assign(language=language)), "auto")) == [
            "smart-turn",
            "phrase",
        ]
    assert list(runnable(with_calls(call.calls.assign(language="hi")), "auto")) == ["smart-turn"]
    assert list(runnable(dataclasses.replace(call, words=call.words[:0]), "auto")) == ["smart-turn"]
    assert list(runnable(call, ["auto"])) == ["smart-turn"]
    transcript = with_calls(call.calls.drop(columns=["caller_audio"]))
    assert list(score_all(transcript)) == ["silence", "phrase"] and list(score_all(transcript, ["auto"])) == [
        "silence"
    ]


def test_two_detectors_may_not_share_a_name(call):
    with pytest.raises(tl.TurnlabError, match=r"Two.*'phrase'"):
        score_all(call, "phrase, phrase")
    found = score_all(call, ["phrase", {"detector": "phrase", "repetition": 1}])
    assert list(found) == ["silence", "phrase", "phrase (repetition 1)"]


def test_a_two_channel_model_without_the_agent_is_marked_as_a_fallback(call, tmp_path, capsys):
    assert "spy" in score_all(call, [Spy(channels="both")])
    report.detectors(score_all(make_call(tmp_path / "mono", agent=False), [Spy(channels="both")]))
    shown = capsys.readouterr().out
    assert re.search(r"spy \(fallback\).*both channels.*silent in 1 of 1 calls", shown)


def test_a_baseline_that_drifts_is_scored_again_after_each_new_line_up(call):
    order = []
    hosted = Spy(lambda heard: order.append("hosted") or float("new" in order), version="1", drifts=True)
    new = Spy(lambda heard: order.append("new"), name="new", version="1")
    facts = score_all(call, [hosted, new])["spy"].attrs["facts"]
    assert order == ["hosted", "hosted", "new", "new", "hosted", "hosted"]
    assert re.findall(r"[\d.]+", facts["drift"]) == ["2", "2", "1"]  # Changed, asked again, largest change.
    assert score_all(call, [hosted, new])["spy"].attrs["facts"] == facts and len(hosted.heard) == 4
    score_all(call, [hosted, "phrase"])
    assert len(hosted.heard) == 6


PEEKERS = {
    "the next frame": lambda frames, heard: np.roll(np.abs(frames).mean(axis=1), -1),
    "a level from the whole call": lambda frames, heard: frames.mean(axis=1) / np.abs(frames).max(),
    "how long the audio is": lambda frames, heard: np.full(len(frames), len(frames)),
    "later words": lambda frames, heard: np.full(len(frames), len(heard.words)),
}


@pytest.mark.parametrize("way", PEEKERS)
def test_the_audit_catches_a_detector_that_peeks(call, way):
    found = audit(call, Frames(PEEKERS[way], version="1"))
    assert set(found["verdict"]) == {"peeks"} and (found["changed"] > 0).all()


def test_the_audit_passes_honest_detectors_and_a_declared_look_ahead(call):
    assert set(audit(call, Frames())["verdict"]) == {"causal"}
    assert set(audit(call, Frames(PEEKERS["the next frame"], look_ahead=0.1))["verdict"]) == {"causal"}
    everything = Spy(lambda heard: heard.caller.sum() + heard.agent.sum() + len(heard.words), channels="both")
    assert set(audit(call, everything)["verdict"]) == {"causal"}


def test_the_audit_tells_remembering_the_future_from_chance(call):
    remembers = Spy(lambda heard: float(remembers.heard[-2:][0].caller.std()))
    assert set(audit(call, remembers)["verdict"]) == {"peeks"}
    random = np.random.default_rng(0)
    assert set(audit(call, lambda heard: random.random())["verdict"]) == {"not repeatable"}


def test_the_profile_measures_in_a_fresh_process(call):
    class Heavy:
        loaded = False

        def load(self):
            import time

            assert "pytest" not in sys.modules
            if not self.loaded:
                time.sleep(0.2)
                self.weights, self.loaded = np.ones(10_000_000), True

        def query(self, heard):
            import time

            time.sleep(0.02)
            return 0.5

    (row,) = profile(call, [Heavy]).itertuples()
    assert (row.detector, row.per, row.requests) == ("Heavy", "request", 2)
    assert row.load_s >= 0.2 and row.first_call_ms >= 20 and 20 <= row.p50_ms <= row.p95_ms <= row.p99_ms
    assert row.real_time_factor == pytest.approx(2 * row.p50_ms / 1000 / 8)
    assert 70 < row.memory_mb < 150
