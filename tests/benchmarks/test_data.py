"""Loaders and runners, on small files of each benchmark's real schema. The hub is a mock."""

import json
import tarfile

import httpx
import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import soundfile
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

import turnlab as tl
from tests.support import benchmark_inputs as inputs
from turnlab import TurnlabError
from turnlab.benchmarks import eot_bench, fastturn, sid_bench, traces, turnbench
from turnlab.benchmarks.demo_audio import RATE, encoded
from turnlab.benchmarks.reading import write_lines
from turnlab.corpus.tables import empty_table
from turnlab.detectors import Facts
from turnlab.detectors.runner import CallRunner

BENCHMARKS = [eot_bench, turnbench, sid_bench, fastturn]


@pytest.fixture(autouse=True)
def _no_hub(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: pytest.fail("asked the hub"))


def sound(seconds, *loud):
    samples = np.zeros(round(seconds * RATE))
    for start, end in loud:
        samples[round(start * RATE) : round(end * RATE)] = 0.25
    return samples


class Loudness:
    """A streaming detector: each 0.1 s frame is an interruption if it is loud, and an end if it is not."""

    facts = Facts(name="loudness", signals={"end_of_turn": "derived", "interruption": "native"})

    def trace(self, heard):
        loud = heard.caller[: len(heard.caller) // 1600 * 1600].reshape(-1, 1600).mean(axis=1) > 0.1
        time = np.arange(1, len(loud) + 1) / 10
        values = {"end_of_turn": 1.0 - loud, "interruption": 1.0 * loud}
        return pd.concat(pd.DataFrame({"time": time, "signal": s, "value": v}) for s, v in values.items())


class Spy:
    """A queried detector that keeps what it was given."""

    def __init__(self, answer=lambda heard: 0.9, **facts):
        self.facts, self.answer, self.heard = Facts(name="spy", **facts), answer, []

    def query(self, heard):
        self.heard.append(heard)
        return self.answer(heard)


@pytest.fixture
def eot_copy(tmp_path):
    for language in ("en", "zh"):
        rows = [
            {
                "id": f"{language}__{number}_1__user_turn_000",
                "language": f" {language.upper()}",
                "audio": {
                    "bytes": encoded(np.column_stack([2 * sound(4, (0, 1), (1.25, 2), (2.1, 3)), sound(4)])),
                    "path": None,
                },
                "silence_spans": [
                    {"start": 1.0, "end": 1.25},
                    {"start": 2.0, "end": 2.1},
                    {"start": 3.0, "end": 4.0},
                ],
                "words": [
                    {"word": " one", "start": 0.1, "end": 0.6},
                    {"word": "two", "start": 0.6, "end": 1.0},
                ],
                "messages": [{"role": "assistant", "content": "how many"}],
            }
            for number in range(3)
        ]
        inputs.write_shard(rows, tmp_path / "copy" / "data" / language / "validation-00000-of-00001.parquet")
    return tmp_path / "copy"


def test_eot_bench_loads(eot_copy):
    corpus = eot_bench.load(eot_copy)
    assert (corpus.name, corpus.partial, corpus.calls["group"].nunique()) == ("local copy", False, 6)
    assert corpus.pauses["label"].tolist() == ["hold", "ambiguous", "end"] * 6
    limited = eot_bench.load(eot_copy, languages="zh", limit=2)
    assert limited.partial and limited.calls["language"].tolist() == ["zh", "zh"]
    with pytest.raises(TurnlabError, match="Unknown language"):
        eot_bench.load(eot_copy, languages=["de"])


def test_eot_bench_shows_a_detector_only_what_had_arrived(eot_copy):
    corpus, spy = eot_bench.load(eot_copy, languages="en", limit=1), Spy(context=2.0)
    predictions = eot_bench.predict(corpus, spy, score_point_s=0.2)
    assert predictions.dropna()["timestamp"].tolist() == [1.2, 3.2]
    assert [len(heard.caller) for heard in spy.heard] == [round(1.2 * RATE), 2 * RATE]
    assert spy.heard[0].caller.max() == pytest.approx(0.25)  # The two channels are averaged.
    prompt = {"role": "assistant", "content": "how many"}
    assert [heard.messages() for heard in spy.heard] == [
        [prompt, {"role": "user", "content": said}] for said in ("one", "one two")
    ]
    assert eot_bench.score(predictions, score_point_s=0.2).summary["n_spans"] == 2
    assert len(eot_bench.predict(corpus, Spy()).dropna()) == 4 + 2 + 11


def test_a_limited_runs_output_is_still_partial(eot_copy, tmp_path):
    eot_bench.run(eot_bench.load(eot_copy, languages="en", limit=2), Spy(), resamples=50).save(
        tmp_path / "run"
    )
    again = eot_bench.run(None, output=tmp_path / "run" / "output", resamples=50)
    assert (again.data.title, again.models["model"].tolist()) == (
        "stored predictions (partial)",
        ["silence", "spy"],
    )


def test_eot_bench_restarts_a_streaming_score_in_every_span(eot_copy):
    class Events(Loudness):
        def trace(self, heard):
            return pd.DataFrame(
                {"time": [0.5, 1.15, 2.5, 3.3], "signal": "end_of_turn", "value": [0.9, 0.6, 0.8, 1]}
            )

    predictions = eot_bench.predict(eot_bench.load(eot_copy, languages="en", limit=1), Events())
    assert predictions["p_eot"].tolist() == [0, 0, 0.6, 0.6, 0, 0, 0, 0, 0, *[1] * 8]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="audio"), "missing column.* audio"),
        (lambda rows: rows.assign(id="same"), "duplicate id"),
        (lambda rows: rows.assign(language=None), "language .*empty"),
        (
            lambda rows: rows.assign(silence_spans=[[{"start": 2.0, "end": 1.0}]] * 3),
            "malformed.*silence_spans",
        ),
        (
            lambda rows: rows.assign(audio=[{"bytes": b"no sound"}] * 3),
            "audio .*row 1 .*damaged",
        ),
    ],
)
def test_bad_eot_bench_shards(eot_copy, change, message):
    shard = next(eot_copy.rglob("*.parquet"))
    change(pd.read_parquet(shard)).to_parquet(shard)
    with pytest.raises(TurnlabError, match=message):
        eot_bench.load(shard)


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "dev-0.parquet").write_text("version 1\noid sha256:0\nsize 162406142\n")
    for benchmark in (eot_bench, turnbench):
        with pytest.raises(TurnlabError, match="Git LFS"):
            benchmark.load(tmp_path)


@pytest.fixture
def turnbench_copy(tmp_path):
    #  1: ▇▇▇▇ 1–3   ▇▇▇▇▇ 3.5–6             ▇ 9–9.5 (mm-hm)
    #  2:                 ▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇▇ 5–11 (cuts in)
    spoken = {
        1: [(1.0, 3.0, "Normal Turn"), (3.5, 6.0, "Normal Turn"), (9.0, 9.5, "Continuer Backchannel")],
        2: [(5.0, 11.0, "Floor-taking Competitive Interruption")],
    }
    for split, names in {"dev": ["105", "20"], "test": ["3"]}.items():
        row = {"metadata": {"conversation_type": "Instructional"}}
        for speaker, own in spoken.items():
            row[f"speaker_{speaker}_audio"] = {"bytes": encoded(sound(15, *(one[:2] for one in own)), "FLAC")}
            track = [
                {"start_s": a, "end_s": b, "label": label, "text": "secret"}
                for a, b, label in own
                if split == "dev"
            ]
            row |= {f"speaker_{speaker}_annotation_{who}": track for who in "abc"}
        inputs.write_shard(
            [{"conversation_id": name, **row} for name in names],
            tmp_path / "copy" / "data" / f"{split}-00000-of-00001.parquet",
        )
    return tmp_path / "copy"


def test_turnbench_loads(turnbench_copy):
    corpus = turnbench.load(turnbench_copy, limit=1)
    assert corpus.partial and corpus.calls["call_id"].tolist() == ["20/1", "20/2"]
    assert corpus.calls["caller_audio"].tolist() == corpus.calls["agent_audio"].tolist()[::-1]
    assert corpus.pauses[["start", "duration", "label"]].to_numpy().tolist() == [
        [3, 0.5, "hold"],
        [6, 0, "end"],
        [11, 4, "end"],
    ]
    assert corpus.overlaps[["start", "end", "label"]].to_numpy().tolist() == [
        [9, 9.5, "backchannel"],
        [5, 11, "interruption"],
    ]
    assert corpus.turns.query("speaker == 'caller'")[["start", "end"]].to_numpy().tolist() == [
        [1, 6],
        [5, 11],
    ]


def test_the_energy_baseline_fires_at_the_end_of_the_first_changed_window(turnbench_copy):
    predictions = turnbench.rms_baseline(turnbench.load(turnbench_copy))
    times = predictions.query("conversation_id == '20' and speaker == 1").groupby("task")["time"].agg(list)
    assert times.to_dict() == {
        "eot": pytest.approx([3.02, 6.02, 9.52]),
        "int": pytest.approx([1.02, 3.52, 9.02]),
    }
    assert turnbench.score(predictions, turnbench_copy)["fp_rate"].tolist() == [
        1,
        1,
    ]  # Lengths come from the audio.


def test_turnbench_freezes_dev_thresholds_for_test(turnbench_copy, tmp_path):
    dev, test = (turnbench.load(turnbench_copy, split=split) for split in ("dev", "test"))

    class Patient(Loudness):
        def trace(self, heard):
            return (
                super()
                .trace(heard)
                .assign(
                    value=lambda t: t.groupby("signal")["value"].transform(lambda v: v.rolling(10, 1).mean())
                )
            )

    results = turnbench.run(dev, [Patient()], test=test, resamples=50)
    results.save(tmp_path / "run")
    chosen = (
        results.tables["thresholds"].query("model == 'loudness'").set_index("task")["threshold"].to_dict()
    )
    assert 0.5 <= chosen["eot"] < 1
    assert set(results.outcomes["subset"]) == {"dev"}
    assert results.models.set_index("model").loc["loudness", "signal"] == "EOT derived, INT native"

    written = tmp_path / "run" / "output" / "loudness"
    submitted = turnbench.read_predictions(written / "predictions-test.json")
    pd.testing.assert_frame_equal(
        *(
            t.sort_values(list(t), ignore_index=True)
            for t in (submitted, turnbench.predict(test, Patient(), chosen))
        )
    )
    assert (
        turnbench.operating_point(turnbench.sweep(written / "probs-eot.json", turnbench_copy))["theta"]
        == chosen["eot"]
    )
    assert turnbench.score(written / "predictions-dev.json", dev).loc["eot", ["tp", "fp"]].tolist() == [4, 0]
    with pytest.raises(TurnlabError, match="no labels"):
        turnbench.score(submitted, test)
    with pytest.raises(TurnlabError, match=r"dev split.*test split"):
        turnbench.run(test)


def trace_of(detector, speaking, monkeypatch):
    """A detector's traces on a call whose Silero chunks are ``speaking``."""
    time = np.arange(1, len(speaking) + 1) * 0.032
    hearing = CallRunner(
        detector, {"call_id": "a", "duration": time[-1], "language": "en"}, empty_table("words"), 0.0
    )
    monkeypatch.setattr(
        hearing, "whole", lambda helper: {"time": time, "signal": "speech", "value": speaking}
    )
    return traces.traces(hearing)


def test_smart_turns_published_rule(monkeypatch):
    #  Chunks:  20 silent, 30 of speech, 20 silent (too few to ask), 10 of speech, 120 silent, 5 of speech.
    speaking = np.repeat([0, 1, 0, 1, 0, 1], [20, 30, 20, 10, 120, 5])
    spy = Spy(lambda heard: heard.time / 10, channels="none")
    found = trace_of(spy, speaking, monkeypatch)
    assert [round(heard.time / 0.032) for heard in spy.heard] == list(range(112, 175, 8))
    assert {round(heard.start / 0.032) for heard in spy.heard} == {14}
    eot = found["end_of_turn"].to_numpy()
    assert not eot[:111].any() and not eot[200:].any()
    assert eot[[111, 118, 119, 199]] == pytest.approx(np.array([112, 112, 120, 168]) * 0.0032)
    assert (found["interruption"] == 1 - eot).all()


def test_a_queried_interruption_model_is_asked_during_speech(monkeypatch):
    spy = Spy(channels="none", signals={"interruption": "native"})
    found = trace_of(spy, np.repeat([0, 1, 0], [10, 20, 10]), monkeypatch)
    assert [round(heard.time / 0.032) for heard in spy.heard] == [18, 26]
    assert found["interruption"].tolist() == [0] * 17 + [0.9] * 13 + [0] * 10


@pytest.fixture
def sid_copy(tmp_path):
    clips = {
        ("en_test_lines.jsonl", "en"): [
            ("sw1_a.wav", 0.5, "<break> stop", (0.5, 2)),
            ("sw1_b.wav", 1.5, "mm <break> stop", (0.2, 2)),
            ("sw2_a.wav", None, "mm-hm", (0.2, 0.4)),
        ],
        ("silence_noise_test.jsonl", "silence_or_noise"): [("hum.wav", None, None, (0, 0))],
    }
    for (file, folder), rows in clips.items():
        (home := tmp_path / "copy" / "test_wavs" / folder).mkdir(parents=True)
        for name, _, _, loud in rows:
            soundfile.write(home / name, sound(2, loud), RATE)
        lines = [
            {
                "audio": name,
                "total_nonbreak": due is None,
                "duration": 2.1,
                "break_time": due or 2.1,
                "text_with_break": text,
            }
            for name, due, text, _ in rows
        ]
        write_lines(home.parent / file, lines)
    return tmp_path / "copy"


def test_sid_bench_loads(sid_copy):
    corpus = sid_bench.load(sid_copy, recording=r"sw\d+")
    assert corpus.calls["category"].tolist() == [
        "interruption_beginning",
        "interruption_middle",
        "nonbreak",
        "noise_or_silence",
    ]
    assert corpus.calls["group"].tolist() == ["sw1", "sw1", "sw2", "noise/hum.wav"]
    assert corpus.overlaps["label"].tolist() == ["interruption", "interruption", "backchannel", "noise"]
    assert "stop" not in corpus.calls.to_csv() + corpus.segments.to_csv() + corpus.words.to_csv()
    assert "too narrow" in sid_bench.load(sid_copy).notes[-1]
    with pytest.raises(TurnlabError, match=r"zh_test_lines\.jsonl: .*such file"):
        sid_bench.load(sid_copy, splits="zh")
    (sid_copy / "test_wavs" / "en" / "sw2_a.wav").unlink()
    with pytest.raises(TurnlabError, match=r"sw2_a\.wav .*as audio"):
        sid_bench.load(sid_copy)


def test_sid_bench_runs_frozen_policies(sid_copy, tmp_path):
    corpus = sid_bench.load(sid_copy)
    assert sid_bench.predict(corpus, Loudness(), threshold=0.5)["break_time"].tolist() == [0.6, 0.3, 0.3, -1]
    assert sid_bench.predict(corpus, "rms", threshold=0.5)["break_time"].tolist() == [1.02, 0.72, -1, -1]
    results = sid_bench.run(
        corpus, [Loudness(), Spy()], thresholds={"silence": 0.5, "loudness": 0.5}, resamples=50
    )
    assert "interruption score" in results.models.set_index("model").loc["spy", "blocked"]
    results.save(tmp_path / "run")
    official = sid_bench.score(
        tmp_path / "run/output/loudness/en.jsonl", sid_copy / "test_wavs/en_test_lines.jsonl"
    )
    figures = results.figures.query("model == 'loudness' and subset == 'en'").set_index("metric")["estimate"]
    assert figures[["FIR", "IRL", "APT"]].tolist() == pytest.approx(
        [official[key] for key in ("FIR", "IRL", "APT")]
    )
    assert official["APT"] == pytest.approx((0.1 + 2.1 + 2.1) / 3)  # By the annotated length, not the file's.
    with pytest.raises(TurnlabError, match=r"threshold.*\[0\.3, 0\.5\]"):
        sid_bench.run(corpus, thresholds=[0.3, 0.5])


def test_sid_bench_takes_turnbenchs_thresholds(sid_copy, turnbench_copy, tmp_path):
    dev = turnbench.run(turnbench.load(turnbench_copy), resamples=50)
    dev.save(tmp_path / "dev")
    chosen = dev.tables["thresholds"].query("task == 'int'").set_index("model")["threshold"]
    with pytest.raises(TurnlabError, match=r"threshold .*frozen .*'rms'"):
        sid_bench.run(sid_bench.load(sid_copy), "rms", thresholds=tmp_path / "dev")
    results = sid_bench.run(sid_bench.load(sid_copy), thresholds=tmp_path / "dev", resamples=50)
    assert results.tables["thresholds"]["threshold"].tolist() == [chosen["silence"]]


@pytest.fixture
def fastturn_copy(tmp_path):
    (home := tmp_path / "fasttrun-testset" / "wavs").mkdir(parents=True)
    lengths = [
        ("complete", 2.0),
        ("complete", 2.0),
        ("complete", 1.5),
        ("incomplete", 1.0),
        ("backchannel", 0.5),
        ("wait", 0.7),
    ]
    for number, (_, length) in enumerate(lengths):
        soundfile.write(home / f"{number}.wav", np.zeros(round(length * 48_000)), 48_000)
    rows = [
        {
            "key": str(n),
            "wav": f"wavs/{n}.wav",
            "txt": f"我想< pause>订<{state}>",
            "state": state,
            "lang": "zh",
        }
        for n, (state, _) in enumerate(lengths)
    ]
    write_lines(home.parent / "data.jsonl", rows)
    (tmp_path / "copy").mkdir()
    with tarfile.open(tmp_path / "copy" / "fasttrun-testset.tar.gz", "w:gz") as archive:
        archive.add(home.parent, home.parent.name)
    return tmp_path / "copy"


def test_fastturn_withholds_transcripts(fastturn_copy):
    spy, corpus = Spy(), fastturn.load(fastturn_copy)
    fastturn.predict(corpus, spy)
    assert len(spy.heard) == 6 and all(heard.words.empty for heard in spy.heard)
    assert "reads words" in fastturn.run(corpus, "phrase", resamples=50).models["blocked"].iloc[-1]
    results = fastturn.run(fastturn.load(fastturn_copy, transcripts=True), spy, suites="eot", resamples=50)
    assert spy.heard[-1].words["text"].tolist() == ["我想 订"]
    assert set(results.outcomes["subset"]) == {"eot with transcripts"}


def test_fastturn_keeps_suites_apart(fastturn_copy, tmp_path):
    class Classes:
        facts = Facts(name="classes", signals=dict.fromkeys(["end_of_turn", "backchannel"], "native"))

        def trace(self, heard):
            values = [0.3, 0.6] if heard.time < 1 else [0.45, 0.25]
            return pd.DataFrame({"time": heard.time, "signal": list(self.facts.signals), "value": values})

    corpus, spy = fastturn.load(fastturn_copy), Spy(lambda heard: {2.0: 0.9, 1.5: None, 1.0: 0.5}[heard.time])
    results = fastturn.run(corpus, [spy, Classes()], resamples=50)
    accuracy = results.figures.query("metric == 'accuracy'").set_index(["model", "subset"])
    assert {at: (row["count"], row["n"]) for at, row in accuracy.iterrows()} == {
        **{("majority", suite): (3, n) for suite, n in {"eot": 4, "real": 5, "full": 6}.items()},
        **{("spy", "eot"): (3, 4), ("classes", "eot"): (3, 4), ("classes", "real"): (4, 5)},
    }
    assert results.models.set_index("model")["blocked_on"].to_dict() == {
        "majority": (),
        "silence": (),
        "spy": ("real", "full"),
        "classes": ("full",),
    }
    results.save(tmp_path / "run")
    summary = fastturn.score(tmp_path / "run/output/spy.jsonl", corpus).summary
    figures = results.figures.query("model == 'spy'").set_index("metric")["estimate"]
    shared = figures.index.intersection(summary)
    assert len(shared) == 5 and figures[shared].tolist() == pytest.approx([summary[key] for key in shared])


def test_fastturn_stays_inside_its_folder(fastturn_copy, tmp_path):
    index = tmp_path / "fasttrun-testset" / "data.jsonl"
    index.write_text(json.dumps({"key": "a", "wav": "../a.wav", "txt": "", "state": "wait", "lang": "zh"}))
    with pytest.raises(TurnlabError, match=r"wav .*outside"):
        fastturn.load(index.parent)
    archive = next(fastturn_copy.iterdir())
    archive.write_bytes(archive.read_bytes()[:300])
    with pytest.raises(TurnlabError, match=f"{archive.name} .*unpacked"):
        fastturn.load(archive)


@pytest.mark.parametrize(
    ("benchmark", "copy", "repository", "revision"),
    [
        (eot_bench, "eot_copy", "livekit/eot-bench-data", "ca9d98a9686b920a2d8c9eb984224ba9be74e4dd"),
        (
            turnbench,
            "turnbench_copy",
            "mundo-ai/turn-benchmark-dev",
            "8fa18a24be51528a45397b35cbcaecd84202062b",
        ),
        (sid_bench, "sid_copy", "kxxia/SID-bench", "6eb13b573ad588646ce0de513d4255e55caf858b"),
        (fastturn, "fastturn_copy", "ASLP-lab/FastTurn-Testset", "4194458681149e2947cdb062ad61292cf9705a59"),
    ],
)
def test_the_hub_is_asked_for_the_pinned_revision(
    benchmark, copy, repository, revision, request, monkeypatch, tmp_path
):
    source = request.getfixturevalue(copy)

    def download(name, *, repo_type, revision, allow_patterns):
        assert repo_type == "dataset"
        names = [path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()]
        for file in huggingface_hub.utils.filter_repo_objects(names, allow_patterns=allow_patterns):
            (target := tmp_path / name / revision / file).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes((source / file).read_bytes())
        return str(tmp_path / name / revision)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    corpus = benchmark.load("hub")
    assert (corpus.name, corpus.annotation_version) == (f"{repository}@{revision[:8]}", revision)
    assert corpus.has_audio and not corpus.synthetic

    corpus.save(tmp_path / "corpus")
    again = tl.load(tmp_path / "corpus")
    if len(again.pauses):
        frontier = tl.sweep(again.pauses, tl.score(again, Spy())).frontier()
        assert frontier["ends"].iloc[0] == (corpus.pauses["label"] == "end").sum() > 0
    assert len(again.overlaps) == len(corpus.overlaps)


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_gated_offline_and_absent_data(benchmark, monkeypatch, tmp_path):
    refusal = httpx.Response(403, request=httpx.Request("GET", "file:///mock"))
    errors = {
        "is gated. Accept its terms": GatedRepoError("", response=refusal),
        "out of reach.*give 'demo'": LocalEntryNotFoundError(""),
    }
    for message, error in errors.items():

        def refuse(*_, error=error, **__):
            raise error

        monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
        with pytest.raises(TurnlabError, match=message):
            benchmark.load("hub")
    with pytest.raises(TurnlabError, match=r"absent.*'hub'.*'demo'"):
        benchmark.load(tmp_path / "absent")
    with pytest.raises(TurnlabError, match=str(tmp_path)):
        benchmark.load(tmp_path)


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_another_corpus_is_refused(benchmark, demo):
    with pytest.raises(TurnlabError, match=f"corpus .*{benchmark.__name__.split('.')[-1]}.load"):
        benchmark.run(demo)
