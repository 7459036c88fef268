"""The fast scorers against their literal versions, and what they refuse. None needs reference data."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.support import benchmark_inputs as inputs
from tests.support import literal_benchmarks as literal
from turnlab import TurnlabError
from turnlab.benchmarks import eot_bench, fastturn, sid_bench, turnbench
from turnlab.benchmarks.reading import write_lines
from turnlab.benchmarks.turnbench.formats import frame_of


@pytest.mark.parametrize(
    ("seed", "point", "decimals"), [(0, None, 1), (1, 0.2, 2), (2, None, 6), (3, 0.5, 1)]
)
def test_eot_bench_is_the_literal_scorer(seed, point, decimals):
    rng = np.random.default_rng(seed)
    predictions = inputs.eot_predictions(inputs.eot_turns(12, rng), rng, decimals=decimals)
    tradeoff, summary = eot_bench.score(predictions.sample(frac=1, random_state=seed), score_point_s=point)
    rows = tradeoff[tradeoff["policy_type"] == "model"].set_index(["threshold", "action_delay", "timeout"])
    found = {at: tuple(row) for at, *row in rows[["cutoff_rate", "mean_latency", "detect_rate"]].itertuples()}
    assert found == literal.eot_bench(predictions, point)
    if point is None:
        spans = (
            predictions.groupby(["id", "span_index"]).max().query("label == 'eot' or 0.2 <= silence_dur <= 5")
        )
        ranked = (spans["label"] == "eot", spans["p_eot"])
        expected = (metrics.roc_auc_score(*ranked), metrics.average_precision_score(*ranked))
        assert (summary["auc"], summary["ap"]) == pytest.approx(expected, abs=1e-12)


def test_a_timeout_beats_a_delay_that_is_an_ulp_longer():
    rng = np.random.default_rng(0)
    predictions = inputs.eot_predictions(inputs.eot_turns(2, rng), rng)
    tradeoff, _ = eot_bench.score(predictions, thresholds=[1], action_delays=[0.1 + 0.2], timeouts=[0.3])
    assert tradeoff.loc[0, ["policy_type", "mean_latency"]].tolist() == ["model", 0.3]


@pytest.mark.parametrize(("seed", "task", "rate"), [(0, "eot", 4.0), (1, "int", 6.25), (2, "eot", 20.0)])
def test_turnbench_is_the_literal_sweep(tmp_path, seed, task, rate):
    rng = np.random.default_rng(seed)
    rows = inputs.turnbench_rows(3, 150.0, rng, step=0.05)
    content = inputs.turnbench_probabilities(rows, 150.0, rate, rng, task, decimals=2)
    (tmp_path / "probs.json").write_text(json.dumps(content))
    shard = inputs.write_shard(rows, tmp_path / "dev-0.parquet")
    found = turnbench.sweep(tmp_path / "probs.json", shard, {row["conversation_id"]: 150 for row in rows})
    assert found["tp"].max() > 0 < found["fp"].max()
    np.testing.assert_array_equal(found.to_numpy(), literal.turnbench_sweep(content, rows))


def test_turnbench_gold_is_the_literal_gold(tmp_path):
    rows = inputs.turnbench_rows(25, 120.0, np.random.default_rng(5), step=0.1)
    gold = turnbench.gold(inputs.write_shard(rows, tmp_path / "dev-0.parquet"))
    expected = [
        (row["conversation_id"], speaker, task, kind, *(span if kind != "positive" else (span, span)))
        for row in rows
        for (task, speaker), sets in literal.turnbench_gold(row).items()
        for kind, spans in zip(["positive", "negative", "excluded"], sets, strict=True)
        for span in spans
    ]
    assert sorted(gold.drop(columns="sound").itertuples(index=False, name=None)) == sorted(expected)


@pytest.fixture
def conversation(tmp_path):
    #  1: ▇▇▇▇▇▇▇▇▇ 10       11 ▇ 12  12.8 ▇▇▇ 20  20.5 ▇▇ 25
    #  2:            10.2 ▇ 10.8
    spoken = {1: [(1, 10), (11, 12), (12.8, 20), (20.5, 25)], 2: [(10.2, 10.8)]}
    row = {
        f"speaker_{speaker}_annotation_{who}": [
            {"start_s": a, "end_s": b, "label": "Normal Turn"} for a, b in own
        ]
        for speaker, own in spoken.items()
        for who in "abc"
    }
    return inputs.write_shard([{"conversation_id": "7", **row}], tmp_path / "dev-0.parquet")


def test_turnbench_by_eye(conversation, tmp_path):
    turnbench.write_predictions(frame_of({("7", 1, "eot"): [10.4, 12.5, 16.0, 19.75]}), tmp_path / "p.json")
    scores = turnbench.score(tmp_path / "p.json", conversation, {"7": 30})
    assert scores.loc["eot", ["tp", "fn", "fp", "tn"]].tolist() == [1, 2, 1, 1]
    assert scores.loc["eot", "lat_p50"] == pytest.approx(400)
    assert scores.loc["int", ["recall", "fp_rate", "lat_p50"]].isna().all()

    corpus = turnbench.load(conversation, durations={"7": 30})
    figures = turnbench.run(corpus, predictions={"mine": tmp_path / "p.json"}).figures
    alarms = figures.query("setting == 'eot' and metric == 'false_alarms_per_hour'").iloc[0]
    assert (alarms["count"], alarms["estimate"]) == (2, pytest.approx(120))  # 16.0 and 19.75, in 2 × 30 s


def test_turnbench_needs_durations(conversation):
    silent = frame_of({("7", 1, "eot"): []})
    with pytest.raises(TurnlabError, match="Give durations"):
        turnbench.score(silent, conversation)
    with pytest.raises(TurnlabError, match=r"'7' .*length"):
        turnbench.score(silent, conversation, {"8": 30})
    (conversation.parent / "durations-dev.json").write_text('{"durations": {"7": 30}}')
    assert turnbench.score(silent, conversation).loc["eot", "fn"] == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "EOT"}, "Unknown task"),
        ({"frame_rate_hz": 0}, "frame_rate_hz"),
        ({"frame_rate_hz": 2}, "has 30 frames, and 30 s at 2 Hz is 60"),
        ({"model": "mine"}, "keys .*model"),
        ({"probs": []}, "missing conversation 7"),
        ([1.5] * 30, "Frame 0 .*'7'.*speaker 1.*1.5"),
        ([float("nan")] * 30, "is nan"),
        (["0.5"] * 30, "prob.*numbers"),
    ],
)
def test_bad_probability_files(conversation, tmp_path, change, message):
    first = change if isinstance(change, list) else [0.5] * 30
    entry = {"conversation_id": "7", "speaker_1": {"prob": first}, "speaker_2": {"prob": [0] * 30}}
    content = {"schema_version": 1, "task": "eot", "frame_rate_hz": 1, "probs": [entry]}
    (tmp_path / "probs.json").write_text(json.dumps(content | (change if isinstance(change, dict) else {})))
    with pytest.raises(TurnlabError, match=f"probs.json.*{message}"):
        turnbench.sweep(tmp_path / "probs.json", conversation, {"7": 30})


def sid_files(tmp_path, cases):
    """Each case is the annotated break time (None for no break) and the predicted one, in a 4 s clip."""
    clips = [
        {
            "audio": f"{n}.wav",
            "total_nonbreak": g is None,
            "duration": 4.0,
            "break_time": 4.0 if g is None else g,
            "text_with_break": "hm",
        }
        for n, (g, _) in enumerate(cases)
    ]
    lines = [
        {"audio": f"{n}.wav", "total_nonbreak": p == -1, "break_time": p} for n, (_, p) in enumerate(cases)
    ]
    write_lines(tmp_path / "en_test_lines.jsonl", clips)
    write_lines(tmp_path / "mine.jsonl", lines)
    return (tmp_path / "mine.jsonl", [tmp_path / "en_test_lines.jsonl"]), (lines, clips)


def test_sid_bench_is_the_literal_scorer(tmp_path):
    rng = np.random.default_rng(0)
    due = [None if rng.random() < 0.3 else 0.0125 * int(rng.integers(8, 200)) for _ in range(400)]
    cases = [
        (g, -1 if rng.random() < 0.2 else round((g or 4.0) + 0.025 * int(rng.integers(-4, 5)), 4))
        for g in due
    ]
    paths, content = sid_files(tmp_path, cases)
    found = sid_bench.score(*paths)
    assert (found["FIR"], found["IRL"], found["APT"]) == literal.sid_bench(*content)


@pytest.mark.parametrize(
    ("due", "fired", "penalty", "fir", "strict"),
    [
        (0.75, 0.8, 0, 0, 0),
        (0.35, 0.4, 0.05, 0, 0),
        (0.4, 0.35, 4, 1, 1),
        (None, 3.97, 0, 0, 1),
        (1.0, -1, 3, 0, 0),
    ],
)
def test_sid_bench_at_its_boundaries(tmp_path, due, fired, penalty, fir, strict):
    found = sid_bench.score(*sid_files(tmp_path, [(due, fired)])[0])
    assert (found["APT"], found["FIR"], found["strict_FIR"]) == pytest.approx((penalty, fir, strict))
    assert np.isnan(found["IRL"]) == (penalty != 0.05)


def test_sid_bench_leniencies_are_named(tmp_path):
    (path, annotations), _ = sid_files(tmp_path, [(1.0, 1.5), (None, 2.0)])
    lines = sid_bench.read_predictions(path)
    altered = {
        "missing_clips": (lines[:1], 0.0),
        "repeated_clips": (lines.iloc[[0, 1, 1, 1]], 0.75),
        "inconsistent_flags": (lines.assign(total_nonbreak=True), 0.0),
    }
    for name, (table, fir) in altered.items():
        with pytest.raises(TurnlabError, match=f"allow='{name}'"):
            sid_bench.score(table, annotations)
        assert sid_bench.score(table, annotations, allow=name)["FIR"] == fir
    refused = {
        "not an annotated clip": lines.assign(audio=["0.wav", "en/1.wav"]),
        "far past the end": lines.assign(break_time=[1500, 2000]),
        "neither true nor false": lines.assign(total_nonbreak="maybe"),
        "no rows": lines[:0],
    }
    for message, table in refused.items():
        with pytest.raises(TurnlabError, match=message):
            sid_bench.score(table, annotations, allow="official")
    with pytest.raises(TurnlabError, match=r"'missing_clip'.*'missing_clips'"):
        sid_bench.score(path, annotations, allow="missing_clip")


def fastturn_case(tmp_path, counts):
    pairs = [pair for pair, count in counts.items() for _ in range(count)]
    clips = [
        {"key": f"{n:05d}", "wav": f"wavs/{n}.wav", "txt": "", "state": gold, "lang": "zh"}
        for n, (gold, _) in enumerate(pairs)
    ]
    write_lines(tmp_path / "data.jsonl", clips)
    return pd.DataFrame(
        {"key": [clip["key"] for clip in clips], "state": [said for _, said in pairs]}
    ), tmp_path / "data.jsonl"


def test_fastturn_keeps_abstentions(tmp_path):
    counts = {("complete", "complete"): 6, ("complete", "incomplete"): 1, ("complete", "wait"): 1}
    counts |= {("incomplete", "Complete "): 1, ("incomplete", "incomplete"): 3, ("backchannel", None): 2}
    predictions, annotations = fastturn_case(tmp_path, counts)
    fastturn.write_predictions(predictions, tmp_path / "mine.jsonl")
    summary, classes, confusion = fastturn.score(tmp_path / "mine.jsonl", annotations)
    assert confusion.to_numpy().tolist() == [[6, 1, 1], [1, 3, 0]]
    assert classes.loc["complete", ["precision", "recall", "f1"]].tolist() == [6 / 7, 6 / 8, 12 / 15]
    expected = {
        "n": 12,
        "accuracy": 0.75,
        "macro_f1": 0.775,
        "abstention_rate": 1 / 12,
        "incomplete_to_complete": 0.25,
    }
    assert {key: summary[key] for key in expected} == pytest.approx(expected)

    real = fastturn.score(predictions, annotations, suite="real")
    assert (real.summary["n"], real.summary["abstention_rate"]) == (14, 3 / 14)
    assert real.classes.loc["backchannel", ["precision", "f1", "miss_rate"]].tolist() == [0, 0, 1]
    assert fastturn.score(predictions[:12], annotations).summary == summary
    with pytest.warns(UserWarning, match="1 of 14 .*abstain.*'invalid'"):
        assert fastturn.score(predictions.replace("wait", "invalid"), annotations).summary == summary
    refused = {
        "clips of the real suite have no prediction": predictions[:12],
        "duplicate key": predictions.iloc[[0, *range(14)]],
        "not a clip of this data": predictions.assign(key=range(14)),
        "no state is one of the four": predictions.assign(state=1),
    }
    for message, table in refused.items():
        with pytest.raises(TurnlabError, match=message):
            fastturn.score(table, annotations, suite="real")


def test_fastturn_gives_the_reruns_line_for_smart_turn(tmp_path):
    counts = {("complete", "complete"): 10341, ("complete", "incomplete"): 4368}
    counts |= {("incomplete", "complete"): 1994, ("incomplete", "incomplete"): 1649}
    summary, classes, _ = fastturn.score(*fastturn_case(tmp_path, counts))
    found = [*classes["f1"], summary["macro_f1"], summary["incomplete_to_complete"], summary["accuracy"]]
    assert [round(100 * value, 2) for value in found] == [76.48, 34.14, 55.31, 54.74, 65.33]
