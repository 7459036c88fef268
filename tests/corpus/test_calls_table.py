"""Who is one caller, in every kind of table; and the calls table's offsets, long waits and subfolders."""

import pandas as pd
import pytest

import turnlab as tl
from tests.support.recorders import RATE, sound_of, write
from turnlab._base.findings import callers
from turnlab._base.findings import corpus as findings
from turnlab.formats.header import plain_name

CALLS = ["a", "b", "c", "d"]
SEGMENTS = pd.DataFrame({"speaker": ["caller", "caller", "agent"], "start": [0, 2, 4], "end": [1, 3, 6]})


def segments(calls):
    return pd.DataFrame({"call_id": calls}).merge(SEGMENTS, how="cross")


@pytest.fixture(params=["calls", "segments", "pauses"])
def load(request, tmp_path):
    """Four calls, with the given columns in one kind of table."""

    def load(**columns):
        facts = pd.DataFrame({"call_id": CALLS, **columns})
        if request.param == "calls":
            segments(CALLS).to_csv(tmp_path / "segments.csv", index=False)
            facts.to_csv(tmp_path / "calls.csv", index=False)
        elif request.param == "segments":
            table = segments(CALLS).rename(columns={"speaker": "role"}).merge(facts)
            table.to_csv(tmp_path / "segments.csv", index=False)
        else:
            facts.assign(pause_id=CALLS, duration=1, label="end").to_csv(tmp_path / "pauses.csv", index=False)
        return tl.load(tmp_path)

    return load


def sizes(corpus):
    return corpus.calls.groupby("group", sort=False).size().tolist()


@pytest.mark.parametrize(
    "title", ["Customer ID", "UserID", "speaker_id", "Speaker", "customer", "Phone Number"]
)
def test_the_usual_id_columns_in_any_letter_case(load, title):
    found = load(**{title: ["c7", "C7", "c7", "c9"]})
    assert found.calls.group.tolist() == ["c7", "c7", "c7", "c9"]
    # A table of segments has a speaker column of its own.
    names = [plain_name(title), "speaker_id"] if title == "Speaker" else [plain_name(title)]
    assert any(str(callers.callers_told_apart(repr(name))) in found.notes for name in names)


def test_a_phone_number_is_one_however_it_is_written(load):
    assert sizes(load(phone=["+1 (555) 010-0001", "5550100001", "1-555-010-0001", "5550100002"])) == [3, 1]


def test_a_call_with_no_id_goes_by_its_phone_or_stands_alone(load):
    found = load(customer_id=["c7", None, None, None], phone=["5550100001", "5550100001", "5550100002", None])
    assert found.calls.group.tolist() == ["c7", "c7", "5550100002", "d"]


@pytest.mark.parametrize(
    ("group", "expected", "said"),
    [
        (["red", "blue", "red", "blue"], [2, 1, 1], callers.group_is_a_slice("'speaker_id'", True)),
        (
            ["control", "control", "control", "treatment"],
            [2, 1, 1],
            callers.group_is_a_slice("'speaker_id'", False),
        ),
        (
            ["house 1", "House 1", "house 1", "house 2"],
            [3, 1],
            callers.group_keeps_callers_together("'speaker_id'"),
        ),
    ],
)
def test_a_group_column_never_splits_one_speaker(load, group, expected, said):
    found = load(speaker_id=["ann", "ANN", "bo", "cy"], group=group)
    assert sizes(found) == expected
    assert str(said) in found.notes
    if expected == [2, 1, 1]:
        assert found.calls.call_id.map(found.pauses.groupby("call_id").call_group.first()).tolist() == group


def test_in_a_call_that_the_agent_placed_the_caller_was_dialled(tmp_path):
    segments(CALLS[:3]).to_csv(tmp_path / "segments.csv", index=False)
    rows = [
        "a,inbound,5550100001,5550109999",
        "b,outbound,5550109999,5550100001",
        "c,outbound,5550109999,5550100002",
    ]
    (tmp_path / "calls.csv").write_text("\n".join(["call_id,direction,from_number,to_number", *rows]))
    assert sizes(tl.load(tmp_path)) == [2, 1]


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["Ann", "ANN", "Bo", "Cy"], [2, 1, 1]), (["spk0", "spk0", "spk1", "spk1"], [1] * 4)],
)
def test_a_persons_name_in_a_table_of_segments_is_one_caller(tmp_path, names, expected):
    table = segments(CALLS)
    table.loc[table.speaker == "caller", "speaker"] = table.call_id.map(dict(zip(CALLS, names, strict=True)))
    table.loc[0, "call_id"] = "A"
    table.to_csv(tmp_path / "segments.csv", index=False)
    assert sizes(tl.load(tmp_path)) == expected


def test_long_wait_reaches_the_pauses_as_a_boolean(tmp_path):
    (tmp_path / "in").mkdir()
    segments(CALLS).to_csv(tmp_path / "in/segments.csv", index=False)
    (tmp_path / "in/calls.csv").write_text("call_id,Long Wait\na,Yes\nb,no\nc,\n")
    pauses = tl.load(tmp_path / "in").pauses
    assert pauses.long_wait.dtype == bool
    assert set(pauses.call_id[pauses.long_wait]) == {"a"}
    pd.DataFrame({"call_id": ["a", "d"], "long_wait": [False, True]}).to_parquet(tmp_path / "served.parquet")
    assert tl.load(tmp_path / "in", calls_table=tmp_path / "served.parquet").calls.long_wait.tolist() == [
        0,
        0,
        0,
        1,
    ]
    (tmp_path / "in/calls.csv").write_text("call_id,long_wait\na,3\n")
    with pytest.raises(tl.TurnlabError, match=r"long_wait.*row 2 \(long_wait='3'"):
        tl.load(tmp_path / "in")


def test_each_subfolder_may_have_a_calls_table(tmp_path):
    for day, customers in {"mon": ["c7", "c8"], "tue": ["c9", "C7"]}.items():
        (tmp_path / day).mkdir()
        for name in "12":
            SEGMENTS.to_csv(tmp_path / day / f"{name}.csv", index=False)
        table = pd.DataFrame({"call_id": ["1", "2"], "customer_id": customers, "site": [day, None]})
        table.to_csv(tmp_path / day / "calls.csv", index=False)
    (tmp_path / "calls.csv").write_text("call_id,site\nmon/1,all\nmon/2,all\n")
    assert tl.load(tmp_path).calls[["call_id", "group", "site"]].to_numpy().tolist() == [
        ["mon/1", "c7", "mon"],
        ["mon/2", "c8", "all"],
        ["tue/1", "c9", "tue"],
        ["tue/2", "c7", "unknown"],
    ]


@pytest.fixture(scope="module")
def late_agent(demo, tmp_path_factory):
    folder, sound = tmp_path_factory.mktemp("late"), sound_of(demo.select(["demo-002"]).calls.iloc[0])
    write(folder / "a_user.flac", sound[:, 0])
    write(folder / "a_bot.flac", sound[int(1.5 * RATE) :, 1])
    return folder


@pytest.mark.parametrize(
    "text",
    [
        "call_id,agent_offset\na,1.5\n",
        "Call ID;Bot Offset (ms);User Offset (ms)\nA;1500;0\n",
        "id;offset_assistant\na;1,5\n",
        "file,offset\na_user.flac,0\na_bot.flac,1500 ms\n",
    ],
)
def test_a_stated_offset_puts_the_replies_in_their_place(late_agent, text):
    (late_agent / "calls.csv").write_text(text)
    found = tl.load(late_agent)
    assert found.calls.agent_offset[0] == 1.5
    assert found.pauses.label.value_counts().to_dict() == {"hold": 5, "end": 3}
    assert found.pauses.duration[found.pauses.label == "end"].median() == pytest.approx(0.83, abs=0.03)


def test_an_offset_that_is_unclear_is_refused_or_noted(late_agent):
    (late_agent / "calls.csv").write_text("call_id,agent_offset\na,1500\n")
    with pytest.raises(tl.TurnlabError, match=r"milliseconds.*agent_offset_ms"):
        tl.load(late_agent)
    (late_agent / "calls.csv").write_text("call_id,offset\na,1.5\n")
    assert str(findings.offsets_unused("calls.csv", ["offset"])) in tl.load(late_agent).notes


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["s1", "S1", "s2", "s3"], [2, 1, 1]), (["SPEAKER_00"] * 3 + ["SPEAKER_01"], [1] * 4)],
)
def test_beside_a_role_the_speaker_is_a_person(tmp_path, names, expected):
    table = segments(CALLS).rename(columns={"speaker": "role"})
    table["speaker"] = table.call_id.map(dict(zip(CALLS, names, strict=True))).where(
        table.role == "caller", "x9"
    )
    table.to_csv(tmp_path / "segments.csv", index=False)
    assert sizes(tl.load(tmp_path)) == expected


def test_the_two_sides_of_many_conversations_are_not_two_callers(load):
    assert sizes(load(speaker_id=["A", "B", "A", "B"], group=["sw1", "sw1", "sw2", "sw3"])) == [2, 1, 1]


def test_holds_too_short_to_cut_off_do_not_lower_a_tables_rate(tmp_path):
    pauses = pd.DataFrame({"duration": [0.1, 0.1, 0.1, 0.9, 1], "label": ["hold"] * 4 + ["end"]})
    pauses.assign(pause_id=pauses.index, group="a").to_csv(tmp_path / "pauses.csv", index=False)
    outcomes = tl.evaluate(tl.load(tmp_path).pauses, None, tl.Policy(None, 0.5, 0.5))
    assert tl.summarize(outcomes).iloc[0][["count", "n"]].tolist() == [1, 1]
