"""The official scorers' stored answers, matched to the last bit."""

import json

import numpy as np
import pandas as pd
import pytest

from turnlab import TurnlabError
from turnlab.benchmarks import eot_bench, sid_bench, turnbench
from turnlab.benchmarks.eot_bench import spans
from turnlab.benchmarks.eot_bench.inference import grid_of
from turnlab.benchmarks.sid_bench import formats as sid_formats
from turnlab.benchmarks.sid_bench.scoring import judge
from turnlab.benchmarks.turnbench import annotations
from turnlab.benchmarks.turnbench.matching import events_of


def stored(path):
    return json.loads(path.read_text())


def plain(value):
    """As the golden files write it: NaN is null."""
    return json.loads(json.dumps(value, default=lambda item: item.item()).replace("NaN", "null"))


@pytest.fixture
def eot(shared):
    return shared / "golden" / "eot-bench"


@pytest.mark.parametrize("number", range(11))
def test_eot_bench_case(eot, number):
    cases = stored(eot / "cases.json")["cases"]
    assert len(cases) == 11
    case = cases[number]
    allow = "borrowed_scores" if case["name"] == "nan_sp200" else ()
    tradeoff, summary = eot_bench.score(eot / case["predictions"], allow=allow, **case["options"])

    folder = eot / case["expected"]
    pd.testing.assert_frame_equal(tradeoff, pd.read_parquet(folder / "tradeoff.parquet"), check_exact=True)
    expected = stored(folder / "summary.json")
    assert list(summary) == list(expected)
    for key in ("auc", "ap"):
        assert summary.pop(key) == pytest.approx(expected.pop(key), abs=1e-12)
    assert json.dumps(summary) == json.dumps(expected)

    if (folder / "comparison_points.json").exists():
        expected = stored(folder / "comparison_points.json")
        points = plain(eot_bench.operating_points(tradeoff).drop(columns="point").to_dict("records"))
        assert points == [{key: point.get(key) for key in points[0]} for point in expected["model"]]
        limits = {key: value for key, value in case["options"].items() if key.endswith("span_duration")}
        longest = max(summary["sweep_delay_values"])
        span_set = pd.read_parquet(eot / "expected" / "span_set.parquet")
        baseline = eot_bench.vad_baseline(span_set, longest_timeout=longest, **limits)
        found = eot_bench.operating_points(baseline)[["mean_latency", "cutoff_rate"]].to_dict("records")
        assert found == [point["point"] for point in expected["vad"]]


def test_eot_bench_rejections(eot):
    reasons = {
        "conflicting_labels": "two labels",
        "only_eot": "needs a hold",
        "eot_all_nan": "has no score",
        "score_point_off_grid": "no row is at 0.2 s",
        "eot_shorter_than_score_point": "has no score at 0.8 s",
        "delay_below_min_hold": "includes 0.1 s",
        "no_delay_reaches_score_point": "reaches the score point",
    }
    for case in stored(eot / "cases.json")["must_be_rejected"]:
        with pytest.raises(TurnlabError, match=reasons.pop(case["name"])):
            eot_bench.score(eot / case["predictions"], allow="official", **case["options"])
    assert not reasons
    with pytest.raises(TurnlabError, match="allow='borrowed_scores'"):
        eot_bench.score(eot / "inputs" / "nan_at_score_point.parquet", score_point_s=0.2)


@pytest.mark.parametrize(("name", "step"), [("smooth", 0.1), ("step80", 0.08)])
def test_eot_bench_spans_and_grids(eot, name, step):
    turns = map(json.loads, (eot / "inputs" / "turns.jsonl").read_text().splitlines())
    found = spans.silences(turns)
    pd.testing.assert_frame_equal(
        spans.span_set(found), pd.read_parquet(eot / "expected/span_set.parquet"), check_exact=True
    )
    expected = pd.read_parquet(eot / "inputs" / f"{name}.parquet").drop(columns="p_eot")
    pd.testing.assert_frame_equal(grid_of(found, step)[expected.columns], expected, check_exact=True)


@pytest.fixture(scope="module")
def turns(shared):
    return shared / "golden" / "turnbench"


@pytest.fixture(scope="module")
def reference(turns):
    return turns / "inputs" / "annotations.parquet", turns / "inputs" / "durations.json"


def test_turnbench_consensus(turns, reference):
    expected = stored(turns / "expected" / "consensus.json")
    conversations = annotations.conversations_of(annotations.read_rows([reference[0]]))
    assert list(conversations) == list(expected)
    for name, conversation in conversations.items():
        for view, found in {"label_view": conversation.labels, "turn_view": conversation.turns}.items():
            events, disputed = (
                [(who, *one) for who in (1, 2) for one in found[who][part]] for part in (0, 1)
            )
            assert events == [tuple(event.values()) for event in expected[name][view]["events"]]
            assert disputed == [tuple(span.values()) for span in expected[name][view]["excluded"]]


@pytest.mark.parametrize("through_corpus", [False, True])
def test_turnbench_gold(turns, reference, through_corpus):
    source = turnbench.load(reference[0], durations=reference[1]) if through_corpus else reference[0]
    kinds = {"positive_events": "positive", "negative_spans": "negative", "excluded": "excluded"}
    expected = [
        (
            name,
            row["speaker"],
            task,
            gold,
            row.get("start", row.get("time_s")),
            row.get("end", row.get("time_s")),
        )
        for name, sets in stored(turns / "expected" / "gold.json")["conversations"].items()
        for task in ("eot", "int")
        for kind, gold in kinds.items()
        for row in sets[f"{task}_{kind}"]
    ]
    assert sorted(turnbench.gold(source).drop(columns="sound").itertuples(index=False, name=None)) == sorted(
        expected
    )


def test_turnbench_submissions(turns, reference):
    cases = stored(turns / "cases.json")["submissions"]
    assert len(cases) == 7
    for case in cases:
        found = plain(turnbench.score(turns / case["predictions"], *reference).to_dict("index"))
        for task, expected in stored(turns / case["expected"])["aggregate"].items():
            percentiles = {f"lat_{key}": value for key, value in expected.pop("latency_ms").items()}
            del expected["latencies_ms"]
            assert found[task] == expected | percentiles, case


def test_turnbench_outcomes_by_conversation(turns, reference):
    corpus = turnbench.load(reference[0], durations=reference[1])
    cases = {case["predictions"]: case["expected"] for case in stored(turns / "cases.json")["submissions"]}
    outcomes = turnbench.run(corpus, predictions={name: turns / name for name in cases}).outcomes
    for (model, name, task), own in outcomes.groupby(["model", "group", "setting"]):
        expected = stored(turns / cases[model])["per_conversation"][name][task]
        counts = own.value_counts(["gold", "fired"])
        keys = {
            "tp": ("positive", True),
            "fn": ("positive", False),
            "fp": ("negative", True),
            "tn": ("negative", False),
        }
        assert {key: counts.get(at, 0) for key, at in keys.items()} == {key: expected[key] for key in keys}
        assert sorted(own["latency"].dropna() * 1000) == pytest.approx(
            sorted(expected["latencies_ms"]), abs=1e-9
        )


@pytest.mark.parametrize("number", range(4))
def test_turnbench_sweep(turns, reference, number):
    case = stored(turns / "cases.json")["sweeps"][number]
    expected, rows = stored(turns / case["expected"]), turnbench.sweep(turns / case["probs"], *reference)
    assert list(rows) == list(expected["rows"][0])
    assert plain(rows.to_dict("records")) == expected["rows"]
    for budget, point in expected["operating_points"].items():
        found = turnbench.operating_point(rows, budget=float(budget))
        assert point == (None if found is None else plain(found.to_dict()))

    given = turnbench.read_probabilities(turns / case["probs"])
    events = events_of(given.traces.values(), given.frame_rate_hz, np.array([0.5]))
    for (name, speaker), (times, counts) in zip(given.traces, events, strict=True):
        assert times[0, : counts[0]].tolist() == expected["events_at_theta_0.5"][name][f"speaker_{speaker}"]


def test_turnbench_rejections(turns, reference):
    reasons = {
        "missing-conversation": "missing conversation",
        "duplicate-conversation": "appears twice",
        "unknown-conversation": "unknown conversation",
        "equal-times": "not strictly increasing",
        "unsorted": "not strictly increasing",
        "negative": "negative time",
        "past-end": "past the end",
        "extra-key": "exactly the keys",
        "missing-key": "exactly the keys",
        "integer-id": "Put it in quotes",
        "schema-version": "only 1 is defined",
    }
    for name in stored(turns / "cases.json")["must_be_rejected"]:
        with pytest.raises(
            TurnlabError, match=reasons.pop(name.removeprefix("inputs/bad-").removesuffix(".json"))
        ):
            turnbench.score(turns / name, *reference)
    assert not reasons


@pytest.mark.parametrize("number", range(8))
def test_sid_bench_case(shared, number):
    folder = shared / "golden" / "sid-bench"
    listed = stored(folder / "cases.json")
    assert len(listed["cases"]) == 8
    case, files = listed["cases"][number], [folder / name for name in listed["annotations"]]
    path, expected = folder / case["predictions"], stored(folder / case["expected"])
    allow = "official" if "lenient" in path.name else ()
    if allow:
        with pytest.raises(TurnlabError, match=r"allow='(inconsistent_flags|repeated_clips)'"):
            sid_bench.score(path, files)

    rows, found = expected.pop("rows"), plain(sid_bench.score(path, files, allow=allow))
    assert {key: found[key] for key in expected} == expected
    lines = sid_bench.read_predictions(path, allow=allow)
    judged = judge(lines, "", sid_formats.read_annotations(files), set(sid_formats.LENIENCIES))
    found = judged[["audio", "false_alarm", "delay", "penalty"]].itertuples(index=False, name=None)
    assert list(found) == [tuple(row.values()) for row in rows]
