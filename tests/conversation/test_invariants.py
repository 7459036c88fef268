import pandas as pd
import pytest

from tests.support.paths import ROOT
from turnlab import TurnlabError
from turnlab.conversation import check, read_log


def log(text):
    """Events as "time kind generation", separated by commas."""
    rows = [[*event.split(), None][:3] for event in text.split(",")]
    return pd.DataFrame(rows, columns=["time", "kind", "generation"])


def found(text, **bounds):
    violations = check(log(text), **bounds).violations
    return list(zip(violations["invariant"], violations["time"], strict=True))


TURN = "0 listen 1, 1 commit 1"
ANSWERED = f"{TURN}, 2 audio_start 1"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{ANSWERED}, 4 audio_stop", []),
        (f"{TURN}, 2 listen 2, 3 commit 2, 4 audio_start 1, 5 audio_stop", [("stale_reply", 4)]),
        (f"{TURN}, 2 hangup, 3 audio_start, 4 audio_stop", [("stale_reply", 3)]),
        ("0 listen, 1 play, 2 hangup", [("plays_while_listening", 1)]),
        ("0 listen, 1 play, 1.1 audio_start, 1.2 audio_stop, 2 hangup", [("plays_while_listening", 1)]),
        (
            f"{TURN}, 2 play, 2.1 listen, 2.2 audio_start, 2.3 audio_stop, 3 hangup",
            [("plays_while_listening", 2.2)],
        ),
        (f"{ANSWERED}, 3 listen, 3.25 audio_stop, 4 hangup", []),
        (f"{ANSWERED}, 3 listen, 3.26 audio_stop, 4 hangup", [("slow_stop", 3.25)]),
        (f"{ANSWERED}, 3 listen, 9 hangup", [("slow_stop", 3.25)]),
        (f"{ANSWERED}, 3 hangup, 4 audio_stop", [("slow_stop", 3.25)]),
        ("0 listen, 0.5 write, 1 hangup", [("speculative_write", 0.5)]),
        ("0 listen 1, 1 listen 2, 2 commit 2, 3 write 1, 4 hangup", [("speculative_write", 3)]),
        (f"{TURN}, 2 listen 2, 3 write 1, 4 hangup", []),
        (f"{TURN}, 30 hangup", [("unfinished_turn", 11)]),
        (f"{TURN}, 12 audio_start, 13 audio_stop", [("unfinished_turn", 11)]),
        (f"{TURN}, 2 listen 2, 3 dropped, 30 hangup", [("unfinished_turn", 13)]),
        (f"{TURN}, 2 no_reply, 30 hangup", []),
        ("0 listen, 1 dropped, 30 hangup", []),
        (TURN, [("unfinished_turn", 1)]),
        ("0 listen, 5 speech_end", [("unfinished_turn", 5)]),
        (f"{TURN}, 2 phase, 2 result, 30 hangup", [("unfinished_turn", 11)]),  # state is no evidence
    ],
)
def test_each_invariant(text, expected):
    assert found(text) == expected


def test_bounds_can_be_set():
    assert (
        found(f"{TURN}, 12 audio_start, 13 listen, 14 audio_stop, 15 hangup", stop_within=1, reply_within=11)
        == []
    )


def test_calls_are_checked_apart_and_in_time_order():
    both = pd.concat([log(TURN).assign(call_id="b"), log(f"{ANSWERED}, 4 audio_stop").assign(call_id="a")])
    assert list(check(both[::-1]).violations["call_id"]) == ["b"]


def test_a_violation_comes_with_its_timeline():
    [timeline] = check(log(f"{ANSWERED}, 3 listen 2, 4 audio_stop, 5 hangup")).violations["timeline"]
    assert [line.split(None, 1)[1] for line in timeline.splitlines()[3:6]] == [
        "listen #2",
        "<<< slow_stop",
        "audio_stop",
    ]


def test_what_the_log_cannot_show_is_not_reported_as_zero():
    coverage = check(log("0 listen, 1 commit, 2 audio_start, 3 audio_stop")).coverage.set_index("invariant")
    assert coverage["violations"].dropna().to_dict() == {"plays_while_listening": 0, "unfinished_turn": 0}
    assert coverage["cases"].sum() == 2
    deaf = check(log("1 commit, 2 audio_start, 2 write, 3 audio_stop")).coverage.dropna()
    assert deaf["invariant"].tolist() == ["unfinished_turn"]


def test_a_log_reads_as_people_save_it(tmp_path):
    path = tmp_path / "night.csv"
    path.write_text("Export\nTime (ms);Kind;Generation\n0;Listen;1\n\n1000;COMMIT;1\n2500,0;Audio start;\n")
    read = read_log(path)
    assert read[["call_id", "time", "kind"]].to_numpy().tolist()[-1] == ["night", 2.5, "audio_start"]
    path.write_text(path.read_text().replace(" (ms)", ""))
    with pytest.raises(TurnlabError, match="time_ms"):
        read_log(path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (log("0 listen, 1 comit"), "kind: row 1.*comit"),
        (log("0 listen 1.5"), r"whole number.*1\.5"),
        (log("soon listen"), "time .*number.*soon"),
        (log("0 listen")[:0], "no events"),
        (log("0 listen").assign(format_version=2), "newer format"),
        (log("0 listen").drop(columns="kind"), "missing column.* kind"),
    ],
)
def test_bad_logs_are_refused(table, message):
    with pytest.raises(TurnlabError, match=message):
        check(table)


def test_the_example_log_has_a_stale_reply():
    violations = check(read_log(ROOT / "examples" / "log.csv")).violations
    assert violations["invariant"].tolist() == ["plays_while_listening", "stale_reply"]
