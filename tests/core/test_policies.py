import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from turnlab.core.policies import ByState, default_of, plain_timeout, policies_in, reads_scores, states_of


def test_a_score_must_be_above_the_threshold():
    assert tl.Policy(0.5, 0.3, 2).wait_after(np.array([-np.inf, 0.5, 0.51])).tolist() == [2, 2, 0.3]


def test_nan_from_a_table_means_no_threshold():
    assert tl.Policy(np.nan, np.float64(1), 1) == plain_timeout(1.0)
    assert not reads_scores(plain_timeout(1.0)) and reads_scores(tl.Policy(0.0, 1, 1))


@pytest.mark.parametrize(
    ("numbers", "cited"),
    [
        ((0.5, 0.5, 2000), "timeout is 2000.*write 2"),
        ((0.5, 500, 2), r"delay is 500.*write 0\.5"),
        ((None, 800, 800), "timeout is 800"),
        ((0.5, 3, 2), r"3\.0 and 2\.0"),
        ((0.5, -1, 2), r"-1\.0"),
        ((None, 0.5, 2), "threshold"),
        (("0.5", 0.5, 2), "'0.5'"),
        ((0.5, 0.5, np.inf), "inf"),
        ((0.5, True, 2), "True"),
    ],
)
def test_an_impossible_policy_is_refused(numbers, cited):
    with pytest.raises(tl.TurnlabError, match=cited):
        tl.Policy(*numbers)


def test_a_curve_is_straight_between_its_points_and_flat_beyond():
    curve = tl.Curve([(0.2, 3.0), (0.6, 1.0), (0.8, 0.5)])
    assert curve.wait_after(np.array([-np.inf, 0.2, 0.4, 0.7, 5])) == pytest.approx([3, 3, 2, 0.75, 0.5])
    assert (curve.delay, curve.timeout) == (0.5, 3.0)
    assert hash(curve) == hash(tl.Curve([[0.2, 3], [0.6, 1], [0.8, 0.5]]))


@pytest.mark.parametrize(
    "points",
    [[], [0.1, 2.0], [(0.1, np.nan)], [(0.5, 2), (0.5, 1)], [(0.1, 1), (0.9, 2)], [(0.1, 2000)], [(0.1, -1)]],
)
def test_an_impossible_curve_is_refused(points):
    with pytest.raises(tl.TurnlabError, match="curve"):
        tl.Curve(points)


def test_a_state_without_a_policy_of_its_own_gets_the_default():
    slow, quick = plain_timeout(2), plain_timeout(0.5)
    policy = ByState("task", {"digits": slow, "address": slow}, quick)
    assert [policy.policy_for(state) for state in ("digits", "other")] == [slow, quick]
    assert policies_in(policy) == [slow, quick] and policies_in(slow) == [slow]
    assert (default_of(policy), default_of(slow)) == (quick, slow)


def test_states_are_text_also_where_the_cell_is_empty():
    assert states_of(pd.DataFrame({"task": ["a", None, 3]}), "task").tolist() == ["a", "(none)", "3"]
