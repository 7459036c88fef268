import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support import literal_sweep

KEYS = ["threshold", "delay", "timeout"]
GRID = {"thresholds": [-1, 0, 0.2, 0.5, 0.8, 1], "delays": [0.2, 0.3, 0.7, 1.0], "timeouts": [0.3, 1.0, 1.5]}


def random_case(seed):
    """Everything on coarse steps, so that ties between times, lengths, scores and settings are common."""
    rng = np.random.default_rng(seed)
    labels = ["hold", "end", *rng.choice(["hold", "end", "ambiguous"], rng.integers(0, 25))]
    pauses = pd.DataFrame(
        {
            "pause_id": [f"p{number}" for number in range(len(labels))],
            "group": rng.integers(0, 4, len(labels)),
            "duration": rng.integers(2, 20, len(labels)) * 0.1,
            "label": labels,
            "earliest": rng.choice([0, 0.1], len(labels)),
        }
    )
    rows = [
        (pause.pause_id, step / 10, rng.integers(0, 11) / 10)
        for pause in pauses.itertuples()
        for step in rng.choice(18, rng.integers(pause.label == "end", 6), replace=False)
    ]
    return pauses, pd.DataFrame(rows, columns=["pause_id", "time", "score"]).sample(frac=1, random_state=seed)


def points(frontier):
    return frontier[["cutoffs", "latency_mean"]].to_numpy(dtype=float)


@pytest.mark.parametrize("seed", range(40))
def test_sweep_equals_the_literal_rule(seed):
    pauses, scores = random_case(seed)
    slow, result = literal_sweep.table(pauses, scores, **GRID), tl.sweep(pauses, scores, **GRID)
    assert points(result.table) == pytest.approx(points(slow))
    assert points(result.frontier()) == pytest.approx(np.array(literal_sweep.frontier(slow)))
    for row in slow.sample(4, random_state=seed).itertuples():
        outcomes = tl.evaluate(pauses, scores, tl.Policy(row.threshold, row.delay, row.timeout))
        assert (outcomes.verdict == "cutoff").sum() == row.cutoffs
        assert outcomes.latency.mean() == pytest.approx(row.latency_mean)


@pytest.mark.parametrize("seed", range(15))
def test_default_thresholds_miss_no_point_of_the_frontier(seed):
    pauses, scores = random_case(seed)
    waits = {"delays": GRID["delays"], "timeouts": GRID["timeouts"]}
    slow = literal_sweep.table(pauses, scores, [-1, *scores.score.unique()], **waits)
    assert points(tl.sweep(pauses, scores, **waits).frontier()) == pytest.approx(
        np.array(literal_sweep.frontier(slow))
    )


@pytest.fixture
def pair():
    pauses = pd.DataFrame({"pause_id": ["h", "e"], "group": "g", "duration": 0.9, "label": ["hold", "end"]})
    return pauses, pd.DataFrame({"pause_id": ["h", "e"], "time": 0.2, "score": [0.1, 0.9]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p, s: (p[:0], s), r"pauses: .*\b0 rows"),
        (lambda p, s: (p, s[:1]), r"no score: row 1 \(pause_id='e'"),
        (lambda p, s: (p, s.assign(score=[np.nan, 1])), r"NaN.*row 0 \(pause_id='h'"),
        (lambda p, s: (p, s.assign(time=200)), "another clock"),
        (
            lambda p, s: (p.assign(start=[2.0, 9.0]), s.assign(time=[0.2, 9.2])),
            r"clock: row 1 \(pause_id='e'",
        ),
        (lambda p, s: (p.assign(pause_id="e"), s), "duplicate pause_id"),
        (lambda p, s: (p.assign(label=["hold", "done"]), s), "unknown label.*'done'"),
    ],
)
def test_bad_tables_are_named(pair, change, message):
    with pytest.raises(tl.TurnlabError, match=message):
        tl.sweep(*change(*pair))


def test_a_delay_shorter_than_the_shortest_pause_is_refused(pair):
    with pytest.raises(tl.TurnlabError, match="undercounted"):
        tl.sweep(*pair, delays=[0.1])


def test_early_and_late_answers_are_flagged_and_not_clipped(pair):
    pauses, scores = pair
    with pytest.warns(UserWarning, match=r"1 of 1 .*'premature'"):
        early = tl.evaluate(pauses.assign(earliest=0.5), scores, tl.Policy(0.5, 0.2, 2))
    assert (early.verdict[1], early.latency[1]) == ("premature", pytest.approx(-0.3))
    late = tl.evaluate(pauses.assign(latest=1.0), scores, tl.Policy(0.95, 0.2, 2))
    assert (late.verdict[1], late.cause[1], late.latency[1]) == ("missed", "timeout", 2)


def test_transcripts_stay_out_of_outcomes(pair):
    assert "text" not in tl.evaluate(pair[0].assign(text="secret"), None, tl.Policy(None, 1, 1))


def test_a_table_of_ambiguous_pauses_says_why_they_are():
    pauses = pd.DataFrame({"pause_id": [1, 2], "group": 1, "duration": 1.0, "label": "ambiguous"})
    with pytest.raises(tl.TurnlabError, match=r"ambiguous.*crosstalk \(2\)"):
        tl.sweep(pauses.assign(reason="crosstalk"))


def test_the_grid_is_the_given_values_with_each_delay_up_to_its_timeout(pair):
    table = tl.sweep(*pair, thresholds=[0.5, 0.3, 0.5], delays=(2, 0.4), timeouts=np.array([1.0, 3.0])).table
    waits = [[0.4, 1], [0.4, 3], [2, 3]]
    assert table[KEYS].to_numpy().tolist() == [[level, *each] for level in (0.3, 0.5) for each in waits]


def test_without_scores_each_delay_and_timeout_is_a_plain_timeout(pair):
    table = tl.sweep(pair[0], delays=0.4, timeouts=[1, 3]).table
    assert table.delay.tolist() == table.timeout.tolist() == [0.4, 1, 3] and table.threshold.isna().all()
    with pytest.raises(tl.TurnlabError, match="thresholds"):
        tl.sweep(pair[0], thresholds=[0.5])


@pytest.mark.parametrize(
    ("values", "cited"),
    [
        ({"timeouts": [1, 2000]}, "timeouts is 2000"),
        ({"delays": []}, "delays"),
        ({"delays": "0.2, 0.4"}, "delays"),
        ({"thresholds": [0.5, np.nan]}, "thresholds"),
        ({"delays": [2], "timeouts": [1]}, "every timeout"),
        ({"delays": np.linspace(0.2, 5, 5000)}, "20,000,000"),
    ],
)
def test_a_bad_grid_is_refused(pair, values, cited):
    with pytest.raises(tl.TurnlabError, match=cited):
        tl.sweep(*pair, **values)


@pytest.mark.parametrize(("label", "absent"), [("hold", "end"), ("end", "hold")])
def test_a_sweep_needs_holds_and_ends(pair, label, absent):
    with pytest.raises(tl.TurnlabError, match=f"'{absent}'"):
        tl.sweep(pair[0].assign(label=label))


@pytest.mark.parametrize("seed", range(5))
def test_only_the_order_of_the_scores_matters(seed):
    pauses, scores = random_case(seed)
    logits = scores.assign(score=40 * scores.score - 25)
    assert points(tl.sweep(pauses, logits).frontier()) == pytest.approx(
        points(tl.sweep(pauses, scores).frontier())
    )
