import numpy as np
import pytest

import turnlab as tl
from tests.core.test_outcomes import PAUSES, POLICY, SCORES
from tests.support.population import ORDINARY
from turnlab.core.failures import error_findings, mechanisms, worst_cases
from turnlab.core.summary import summarize_slices

OUTCOMES = tl.evaluate(PAUSES.assign(call_id=PAUSES.pause_id), SCORES, POLICY)


def findings(outcomes, slice_by=None):
    found = error_findings(outcomes, tl.summarize(outcomes), summarize_slices(outcomes, slice_by))
    return {each.code: each.values for each in found}


def test_the_mechanisms_of_the_drawn_case():
    table = mechanisms(OUTCOMES, POLICY)
    assert table[["count", "n"]].to_numpy().tolist() == [[1, 3], [0, 3], [1, 3], [1, 3], [1, 3], [0, 3]]
    assert mechanisms(tl.evaluate(PAUSES, SCORES, tl.Policy(0.05, 0.5, 2)), POLICY)["count"][1] == 1


def test_any_other_setting_is_counted_by_cause():
    table = mechanisms(OUTCOMES).set_index("mechanism")["count"]
    assert table[["cutoff: model", "cutoff: timeout", "answer: model", "answer: timeout"]].tolist() == [
        1,
        1,
        2,
        1,
    ]


def test_the_worst_cases_come_first_and_one_from_each_call():
    outcomes = tl.evaluate(PAUSES.assign(call_id=PAUSES.pause_id), SCORES, tl.Policy(0.5, 0.5, 1.5))
    assert worst_cases(outcomes).pause_id.tolist() == ["long", "fooled"]
    assert worst_cases(outcomes, kind="slow", count=2).pause_id.tolist() == ["unsure", "late"]
    assert worst_cases(outcomes.assign(call_id="one")).pause_id.tolist() == ["long"]


def test_what_callers_notice_counts_where_it_is_known():
    known = OUTCOMES.assign(
        cutoff_heard=OUTCOMES.pause_id == "long", reply_time=[*[np.nan] * 3, 4, 1, 3, np.nan]
    )
    assert worst_cases(known, kind="heard").pause_id.tolist() == ["long"]
    assert worst_cases(known, kind="slow").pause_id.tolist() == ["clear", "unsure", "late"]
    assert findings(known) == {"cutoffs_heard": {"heard": 1, "cutoffs": 2}, "longest_reply": {"seconds": 4}}


def test_otherwise_every_cutoff_counts_as_heard_and_that_is_said():
    assert worst_cases(OUTCOMES, kind="heard").equals(worst_cases(OUTCOMES))
    assert findings(OUTCOMES) == {"all_cutoffs_count_as_heard": {}, "longest_wait": {"seconds": 2}}


@pytest.mark.parametrize(("size", "named"), [(9, False), (60, True)])
def test_the_worst_slice_needs_ten_holds_and_is_never_one_of_length(size, named):
    outcomes = tl.evaluate(ORDINARY.draw(60, np.random.default_rng(0))[0], None, tl.Policy(None, 0.6, 0.6))
    outcomes["line"] = "clean"
    outcomes.loc[outcomes.index[outcomes.verdict == "cutoff"][:size], "line"] = "noisy"
    worst = findings(outcomes, ["line", "length"]).get("worst_slice")
    counts = {"cutoffs": size, "holds": size, "rate": 1, "hidden": False, "clear": True}
    assert worst == ({"column": "line", "value": "noisy", **counts} if named else None)
