"""Three people who make 90 calls are three callers, or else nothing is guaranteed and the column is named."""

import json

import pandas as pd
import pytest

import turnlab as tl
from tests.corpus.test_calls_table import SEGMENTS, segments
from tests.support.recorders import sound_of, write
from turnlab import analysis
from turnlab._base.findings import corpus as findings
from turnlab.core.guarantee import unclear_callers

CALLS = [f"call-{number:02}" for number in range(90)]
PHONES = ["+15555550100", "+15555550101", "+15555550102"] * 30
EVERYBODY = [f"+1555555{number:04}" for number in range(90)]
LINE = "+15555559999"


@pytest.fixture(params=["calls", "segments", "pauses"])
def load(request, tmp_path):
    """The calls, with the given columns in one kind of table."""

    def load(columns, **options):
        facts = pd.DataFrame({"call_id": CALLS, **columns})
        if request.param == "pauses":
            pauses = facts.merge(pd.DataFrame({"duration": [0.5, 1], "label": ["hold", "end"]}), how="cross")
            pauses.assign(pause_id=pauses.index).to_csv(tmp_path / "pauses.csv", index=False)
            return tl.load(tmp_path, **options)
        table = segments(CALLS)
        if request.param == "calls":
            facts.to_csv(tmp_path / "calls.csv", index=False)
        else:
            table = table.merge(facts)
        table.to_csv(tmp_path / "segments.csv", index=False)
        return tl.load(tmp_path, agent="human", **options)

    return load


def callers(corpus):
    assert "unclear_caller" not in corpus.pauses
    return corpus.calls.group.nunique()


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Mobile Number": PHONES}, 3),
        ({"Account Number": ["007", "7", "8", "9", "9"] * 18}, 3),
        ({"src": PHONES, "dst": LINE}, 3),
        ({"From": PHONES}, 3),
        ({"From": ["anonymous", *PHONES[1:]], "To": LINE}, 4),
        ({"From": EVERYBODY, "To": PHONES}, 90),
        ({"To": PHONES}, 3),
        ({"Anrufer": ["(555) 555-0100", "555 555 0100", "555-555-0101"] * 30}, 2),
        ({"Login": ["ann@example.com", "bo@example.com", "cy@example.com"] * 30}, 3),
        ({"caller": PHONES}, 3),
        ({"src": LINE, "dst": PHONES, "direction": "outbound"}, 3),
    ],
)
def test_a_title_or_the_cells_name_the_caller(load, columns, expected):
    assert callers(load(columns)) == expected


def test_columns_that_describe_the_call_are_no_callers(load):
    columns = {
        "task": ["Order Status", "Book Table"] * 45,
        "queue": ["sales", "billing"] * 45,
        "day": ["2026-03-01", "2026-03-02"] * 45,
        "agent_id": ["a1", "a2"] * 45,
        "rating": [4, 5] * 45,
        "cost": [0.25, 0.5] * 45,
        "ticket": range(10_000, 10_090),
    }
    corpus = load(columns)
    assert corpus.calls.group.nunique() == 90
    assert unclear_callers(corpus.pauses).code == "callers_unnamed"


@pytest.mark.parametrize(("columns", "unnamed"), [({}, 90), ({"caller_id": [None, None, *EVERYBODY[2:]]}, 2)])
def test_nothing_is_guaranteed_until_every_caller_is_named_or_nobody_called_twice(load, columns, unnamed):
    pauses = load(columns).pauses
    assert unclear_callers(pauses).values == {"unnamed": unnamed, "calls": 90}
    with pytest.raises(tl.NotEnoughData, match="caller_column"):
        tl.sweep(pauses).choose()
    assert "guaranteed" not in analysis.menu({"silence": tl.sweep(pauses)}).index
    for corpus in (load(columns, caller_column="call_id"), load({"caller_id": EVERYBODY})):
        assert tl.sweep(corpus.pauses).choose().bound <= 0.05


@pytest.mark.parametrize(("direction", "expected"), [("inbound", 3), ("outbound", 1)])
def test_retells_call_objects_name_the_caller(tmp_path, direction, expected):
    said = [
        {"role": role, "content": "Hello.", "words": [{"word": "Hello.", "start": at, "end": at + 1}]}
        for role, at in (("user", 1), ("agent", 3))
    ]
    for call, phone in zip(CALLS[:6], PHONES, strict=False):
        facts = {"from_number": phone, "to_number": LINE, "direction": direction}
        (tmp_path / f"{call}.json").write_text(json.dumps({"transcript_object": said, **facts}))
    corpus = tl.load(tmp_path)
    assert callers(corpus) == expected
    assert "555" not in "".join(corpus.calls.group)


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"Kundennummer": ["K-17", "K-18", "K-19"] * 30}, "kundennummer"),
        ({"src": [phone[2:] for phone in PHONES]}, "src"),
        ({"Policy No": [1, 2, 3] * 30}, "policy_no"),
        ({"Tester": ["Ann Lee", "Bo Ek", "Cy Oz"] * 30}, "tester"),
        ({"user_id": [f"u{number}" for number in range(90)], "From": PHONES}, "from"),
    ],
)
def test_where_it_is_unclear_the_column_is_named_and_nothing_is_guaranteed(load, columns, named):
    corpus = load(columns)
    assert f"'{named}'" in unclear_callers(corpus.pauses).values["columns"]
    result = tl.sweep(corpus.pauses)
    with pytest.raises(tl.NotEnoughData, match=f"'{named}'.*caller_column"):
        result.choose()
    assert "guaranteed" not in analysis.menu({"silence": result}).index
    assert callers(load(columns, caller_column=list(columns)[-1])) == 3
    assert callers(load(columns, caller_column="call_id")) == 90


def test_a_column_that_is_not_there_is_refused(load):
    with pytest.raises(tl.TurnlabError, match=r"caller_column.*'kunde'"):
        load({"queue": "sales"}, caller_column="kunde")


def test_the_doubt_is_saved_and_joined_and_a_sample_takes_the_named_column(tmp_path):
    for shard, columns in {"a": {"ref": ["r1", "r1", "r2"]}, "b": {"user_id": ["u1", "u2", "u3"]}}.items():
        (tmp_path / shard).mkdir()
        calls = [f"{shard}{number}" for number in range(3)]
        segments(calls).to_csv(tmp_path / shard / "segments.csv", index=False)
        pd.DataFrame({"call_id": calls, **columns}).to_csv(tmp_path / shard / "calls.csv", index=False)
    tl.load([tmp_path / "a", tmp_path / "b"]).save(tmp_path / "saved")
    with pytest.raises(tl.NotEnoughData, match="'ref'"):
        tl.sweep(tl.load(tmp_path / "saved").pauses).choose()
    assert tl.load(tmp_path / "a", caller_column="ref", sample=1).sample["of_callers"] == 2


def test_an_id_that_lost_its_zeros_finds_its_call(tmp_path):
    for name in ("0412", "0007", "07", "13"):
        SEGMENTS.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "calls.csv").write_text("call_id,task\n412,order\n7,either\n013,refund\n")
    corpus = tl.load(tmp_path)
    tasks = dict(zip(corpus.calls.call_id, corpus.calls.task, strict=True))
    assert tasks == {"0412": "order", "13": "refund", "0007": "unknown", "07": "unknown"}
    assert str(findings.rows_without_call("calls.csv", ["7"])) in corpus.notes


def test_so_does_one_in_a_table_of_segments(demo, tmp_path):
    for name, call in {"0412": "demo-002", "0413": "demo-003"}.items():
        write(tmp_path / f"{name}.flac", sound_of(demo.select([call]).calls.iloc[0])[:, 0])
    segments(["412", "413"]).to_csv(tmp_path / "segments.csv", index=False)
    assert tl.load(tmp_path).calls.call_id.tolist() == ["0412", "0413"]
