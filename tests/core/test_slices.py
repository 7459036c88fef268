import numpy as np
import pandas as pd
import pytest

import turnlab as tl
from tests.support.population import ORDINARY
from turnlab.core.slices import find_slices, length_bands, slice_findings, slice_values
from turnlab.core.summary import summarize_slices


@pytest.fixture(scope="module")
def outcomes():
    pauses, scores = ORDINARY.draw(40, np.random.default_rng(0))
    pauses = pauses.assign(
        line=np.where(pauses.group % 2, "mobile", None), age=20 + pauses.group, country="NZ"
    )
    return tl.evaluate(pauses, scores, tl.Policy(0.5, 0.4, 2.0))


def sizes(values):
    return slice_values(pd.DataFrame({"x": values}), "x").value_counts(sort=False).to_dict()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["b", None, "a", "b"], {"a": 1, "b": 2, "(missing)": 1}),
        ([True, False, True], {"False": 1, "True": 2}),
        ([10, 2, 2, np.nan], {"2": 2, "10": 1, "(missing)": 1}),
        (pd.array([10, 2, None], dtype="Int64"), {"2": 1, "10": 1, "(missing)": 1}),
        ([np.nan, np.nan], {"(missing)": 2}),
        (range(1, 13), {"1 to 3": 3, "4 to 6": 3, "7 to 9": 3, "10 to 12": 3}),
        ([0] * 92 + [*range(1, 9)], {"0": 92, "1 to 2": 2, "3 to 4": 2, "5 to 6": 2, "7 to 8": 2}),
        (
            [-4, -3, -2, -1, *[0] * 9, 1, 2, 3, 4],
            {"-4 to -3": 2, "-2 to -1": 2, "0": 9, "1 to 2": 2, "3 to 4": 2},
        ),
        ([8000, 16000], {"8000": 1, "16000": 1}),
        ([0.10001, 0.10002], {"0.10001": 1, "0.10002": 1}),
        (pd.Categorical(["low", "high"], ["low", "mid", "high"]), {"low": 1, "high": 1}),
        (["a", 1, "1"], {"1": 2, "a": 1}),
    ],
)
def test_a_column_becomes_a_few_slices_with_readable_names(values, expected):
    assert list(sizes(values).items()) == list(expected.items())


@pytest.mark.parametrize("seed", range(10))
def test_bands_of_numbers_never_overlap(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.lognormal(0, 2, 200).round(seed % 3) * (rng.random(200) < rng.random())})
    bands = table.x.groupby(slice_values(table, "x"), observed=True).agg(["min", "max", "size"])
    assert bands["size"].sum() == 200 and 1 < len(bands) <= 10
    assert (bands["min"].to_numpy()[1:] > bands["max"].to_numpy()[:-1]).all()


def test_a_length_on_an_edge_belongs_to_the_longer_band():
    assert length_bands(pd.DataFrame({"duration": [0, 0.3, 0.5, 1, 2, 90]})).cat.codes.tolist() == [
        0,
        1,
        2,
        3,
        4,
        4,
    ]


def test_each_column_divides_all_the_holds(outcomes):
    table = summarize_slices(outcomes, ["line", "age", "length", "line", "absent"], resamples=20)
    totals = table.query("metric == 'cutoff_rate'").groupby("column", sort=False)[["count", "n"]].sum()
    whole = [(outcomes.verdict == "cutoff").sum(), (outcomes.label == "hold").sum()]
    assert totals.index.tolist() == ["line", "age", "length"] and totals.to_numpy().tolist() == [whole] * 3


def test_one_name_is_one_column(outcomes):
    table = summarize_slices(outcomes, "line")
    assert table.value.unique().tolist() == ["mobile", "(missing)"]
    assert table.drop(columns=["column", "value"]).equals(
        tl.summarize(outcomes, by="line").drop(columns="line")
    )


@pytest.mark.parametrize("name", ["value", "count", "column"])
def test_a_column_may_share_its_name_with_one_of_the_result(outcomes, name):
    table = summarize_slices(outcomes.assign(**{name: outcomes.line}), name, resamples=20)
    assert set(table.column) == {name} and table.value.nunique() == 2


def test_a_column_that_gives_no_slices_is_reported(outcomes):
    found = slice_findings(outcomes, ["absent", "country", "line", "length"])
    assert [(each.code, each.values["column"]) for each in found] == [
        ("no_such_slice", "absent"),
        ("one_slice", "country"),
    ]
    assert summarize_slices(outcomes, "absent").empty and summarize_slices(outcomes, None).empty


def test_the_search_needs_ten_callers(outcomes):
    with pytest.raises(tl.NotEnoughData) as refusal:
        find_slices(outcomes[outcomes.group < 5])
    assert refusal.value.needed == 10


def test_the_search_never_blames_what_the_setting_decided(outcomes):
    cut = outcomes.verdict == "cutoff"
    found = find_slices(outcomes.assign(cutoff_heard=cut, mid_speech=cut * 1))
    assert not found.slice.str.contains("cutoff_heard|mid_speech|duration|fire|score").any()
