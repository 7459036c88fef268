"""The table of pauses: what is refused, and the shortest wait that it can judge."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from turnlab.core.pauses import check_pauses, holds_and_ends, min_hold_of

PAUSES = pd.DataFrame(
    {"pause_id": ["h", "e", "a"], "group": "g", "duration": 0.9, "label": ["hold", "end", "ambiguous"]}
)


@pytest.mark.parametrize(
    ("columns", "cited"),
    [
        ({"pause_id": ["h", "e", "e"]}, "pause_id='e'"),
        ({"group": ["g", None, "g"]}, "pause_id='e'"),
        ({"label": ["hold", "End", "end"]}, "'End'"),
        ({"duration": [0.9, -1, 0.9]}, "duration=-1"),
        ({"duration": [0.9, "long", 0.9]}, "'long'"),
        ({"duration": [0.9, np.inf, 0.9]}, "duration=inf"),
        ({"earliest": 0.5, "latest": [None, 0.4, None]}, "latest=0.4"),
    ],
)
def test_a_bad_row_is_named(columns, cited):
    with pytest.raises(tl.TurnlabError, match=f"row 1 .*{cited}"):
        check_pauses(PAUSES.assign(**columns))


@pytest.mark.parametrize("column", PAUSES.columns)
def test_a_missing_column_is_named(column):
    with pytest.raises(tl.TurnlabError, match=f"column {column}"):
        check_pauses(PAUSES.drop(columns=column))


def test_an_ambiguous_pause_is_neither_a_hold_nor_an_end():
    assert np.array(holds_and_ends(PAUSES)).tolist() == [[True, False, False], [False, True, False]]


def test_min_hold_survives_a_merge(demo):
    pauses = dataclasses.replace(demo, min_hold=0.6).pauses
    merged = pauses.merge(demo.calls[["call_id"]].assign(region="north"))
    assert tl.sweep(merged).table.timeout.min() == 0.6
    with pytest.raises(tl.TurnlabError, match=r"0\.6 s"):
        tl.evaluate(merged, None, tl.Policy(None, 0.3, 0.3))
    with pytest.raises(tl.TurnlabError, match=r"0\.6 s"):
        tl.evaluate(merged, None, lambda score, pause: 0.3)
    with pytest.raises(tl.TurnlabError, match=r"0\.6 s"):
        tl.sweep(merged, timeouts=[0.3, 1.0])


def test_of_joined_tables_the_largest_min_hold_counts():
    assert min_hold_of(pd.concat([PAUSES.assign(min_hold=0.4), PAUSES])) == 0.4
    assert min_hold_of(pd.concat([PAUSES.assign(min_hold=0.1), PAUSES])) == 0.2
    assert min_hold_of(PAUSES.assign(min_hold=0.1)) == 0.1
