"""What a resumed batch compares."""

import os

import pandas as pd
import pytest

from turnlab.runs.inputs import fingerprint


@pytest.fixture
def folder(tmp_path):
    names = ["calls/day/a.wav", "one.wav", "one.words.json", "far/b c.wav", "own.py", "package/__init__.py"]
    for name in (*names, "package/model.py", "fitted/weights.bin", "scores.csv", "other.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("old")
    (tmp_path / "saved").mkdir()
    pd.DataFrame({"caller_audio": ["../far/b c.wav"]}).to_parquet(tmp_path / "saved" / "calls.parquet")
    (tmp_path / "clips.csv").write_text("Clips\naudio;label\nfar/b c.wav;hold\n")
    (tmp_path / "calls" / "linked").symlink_to(tmp_path / "far")
    (tmp_path / "calls" / "circle").symlink_to(tmp_path / "calls")
    return tmp_path


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ("calls", "calls/day/a.wav"),
        ("calls", "far/b c.wav"),
        ("one.wav", "one.words.json"),
        ("saved", "far/b c.wav"),
        ("clips.csv", "far/b c.wav"),
        ("own.py:detector", "own.py"),
        ("package.model:Detector", "package/model.py"),
        (["phrase", {"detector": "fitted"}], "fitted/weights.bin"),
        ("phrase, scores.csv", "scores.csv"),
    ],
)
def test_the_content_of_what_is_read_counts_and_nothing_else(folder, value, read):
    def taken():
        return fingerprint({"given": value, "separator": "/", "note": "x" * 5000}, folder, ())

    before = taken()
    os.utime(folder / read, (0, 0))
    for unread in ("other.txt", "calls/.DS_Store"):
        (folder / unread).write_text("new")
    assert taken() == before and list(before["files"]) == ["given"]
    (folder / read).write_text("new")
    assert taken()["files"] != before["files"]


def test_a_renamed_recording_is_a_change(folder):
    before = fingerprint({"corpus": "calls"}, folder, ())
    (folder / "calls/day/a.wav").rename(folder / "calls/day/b.wav")
    assert fingerprint({"corpus": "calls"}, folder, ()) != before
