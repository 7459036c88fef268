"""``evaluate``, on cases small enough to check by eye and against a literal clock."""

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.core.test_sweep import random_case
from turnlab.analysis import ByState
from turnlab.core.outcomes import HINDSIGHT_COLUMNS, HORIZON

#  seconds    0    0.5   1.0   1.5   2.0
#  short      -.9|                          a hold of 0.4 s, scored 0.9 at 0.2 s
#  fooled     -.8--------|                  a hold of 1.0 s
#  long       -.1-----------------------|   a hold of 2.5 s
#  clear      -.9                           an end
#  late       -.2------.7                   an end whose second score passes
#  unsure     -.3                           an end
PAUSES = pd.DataFrame(
    {
        "pause_id": ["short", "fooled", "long", "clear", "late", "unsure", "odd"],
        "group": "g",
        "duration": [0.4, 1.0, 2.5, 1.0, 1.0, 1.0, 1.0],
        "label": ["hold"] * 3 + ["end"] * 3 + ["ambiguous"],
        "task": ["chat", "digits", "digits", "chat", "digits", None, "chat"],
    }
)
SCORES = pd.DataFrame(
    {
        "pause_id": ["short", "fooled", "long", "clear", "late", "late", "unsure"],
        "time": [0.2, 0.2, 0.2, 0.2, 0.2, 0.8, 0.2],
        "score": [0.9, 0.8, 0.1, 0.9, 0.2, 0.7, 0.3],
    }
)
POLICY = tl.Policy(0.5, 0.5, 2.0)


def test_the_drawn_case():
    outcomes = tl.evaluate(PAUSES, SCORES, POLICY)
    assert outcomes.fire.tolist() == [0.5, 0.5, 2.0, 0.5, 0.8, 2.0, 2.0]
    assert outcomes.cause.tolist() == ["model", "model", "timeout", "model", "model", "timeout", "timeout"]
    assert outcomes.verdict.tolist() == ["waited", "cutoff", "cutoff", *["answered"] * 3, "ambiguous"]
    np.testing.assert_array_equal(outcomes.latency, [np.nan] * 3 + [0.5, 0.8, 2.0, np.nan])
    np.testing.assert_array_equal(outcomes.score, [0.9, 0.8, 0.1, 0.9, 0.7, 0.3, np.nan])


def test_the_inputs_are_left_as_they_were():
    pauses, scores = PAUSES.copy(), SCORES.copy()
    tl.evaluate(pauses, scores, POLICY)
    assert pauses.equals(PAUSES) and scores.equals(SCORES)


@pytest.mark.parametrize(("duration", "verdict"), [(0.1 + 0.2, "waited"), (0.3, "waited"), (0.301, "cutoff")])
def test_a_hold_must_outlast_the_wait(duration, verdict):
    outcomes = tl.evaluate(PAUSES.assign(duration=duration), None, tl.Policy(None, 0.3, 0.3))
    assert outcomes.verdict[0] == verdict


def test_a_score_that_comes_after_the_caller_resumed_does_not_count():
    outcomes = tl.evaluate(PAUSES, SCORES.assign(time=SCORES.time + 0.9), POLICY).set_index("pause_id")
    assert outcomes.verdict["fooled"] == "waited" and np.isnan(outcomes.score["fooled"])


def test_a_lower_score_later_does_not_undo_a_higher_one():
    scores = pd.concat([SCORES, SCORES.assign(time=SCORES.time + 0.1, score=0.0)])
    assert tl.evaluate(PAUSES, scores, POLICY).equals(tl.evaluate(PAUSES, SCORES, POLICY))


def ticking(pause, scores, curve):
    """Step a clock through the pause, and answer once the silence is as long as the best score asks."""
    own = scores[scores.pause_id == pause.pause_id]
    if pause.label == "hold":
        own = own[own.time < pause.duration - 1e-9]
    times, values = own.time.to_numpy(), own.score.to_numpy()
    clock = np.arange(301) / 100
    best = np.array([values[times <= now + 1e-9].max(initial=-np.inf) for now in clock])
    return clock[clock >= curve.wait_after(best) - 1e-9][0]


@pytest.mark.parametrize("seed", range(10))
def test_a_curve_and_the_same_rule_as_a_function_agree_with_a_clock(seed):
    pauses, scores = random_case(seed)
    curve = tl.Curve([(0.2, 2.2), (0.8, 0.4)])
    expected = [ticking(pause, scores, curve) for pause in pauses.itertuples()]
    for policy in (curve, lambda score, pause: float(curve.wait_after(score))):
        assert tl.evaluate(pauses, scores, policy).fire.tolist() == pytest.approx(expected)


def test_a_function_answers_no_sooner_than_its_first_score_comes():
    assert tl.evaluate(PAUSES, SCORES.assign(time=1.5), lambda score, pause: 0.5).fire[3] == 1.5


def test_each_state_gets_its_own_policy_and_the_rows_keep_their_order():
    pauses = PAUSES.set_axis([9, 3, 3, 7, 1, 0, 5])
    outcomes = tl.evaluate(pauses, SCORES, ByState("task", {"digits": tl.Policy(None, 3, 3)}, POLICY))
    assert outcomes.fire.tolist() == [0.5, 3, 3, 0.5, 3, 2, 2]
    assert outcomes.index.equals(pauses.index)


def test_a_function_is_not_told_what_only_hindsight_knows():
    seen = set()
    tl.evaluate(PAUSES.assign(bot_start=1.0), SCORES, lambda score, pause: seen.update(pause.index) or 1.0)
    assert "task" in seen and not seen & set(HINDSIGHT_COLUMNS)


def test_a_function_that_never_answers_is_charged_the_horizon():
    assert set(tl.evaluate(PAUSES, SCORES, lambda score, pause: np.inf).fire) == {HORIZON}


@pytest.mark.parametrize(
    ("scores", "policy", "cited"),
    [
        (SCORES, lambda score, pause: None, "None"),
        (SCORES, lambda score, pause: np.nan, "nan"),
        (SCORES, lambda score, pause: 800, "800"),
        (SCORES, 0.8, r"0\.8"),
        (SCORES, tl.Policy(0.5, 0.1, 2), r"0\.1 s"),
        (None, POLICY, "scores"),
        (None, tl.Curve([(0, 1)]), "scores"),
        (SCORES, ByState("region", {}, POLICY), "region"),
    ],
)
def test_a_policy_that_cannot_be_judged_is_refused(scores, policy, cited):
    with pytest.raises(tl.TurnlabError, match=cited):
        tl.evaluate(PAUSES, scores, policy)
