"""Users' text, and what turnlab writes: on a full disk, and beside other users."""

import errno
import ntpath
import os

import pytest

import turnlab as tl
from tests.support.disk import open_to_others, open_umask, room_for
from tests.support.small_notebooks import write_batch
from turnlab import TurnlabError, cli
from turnlab._base import files
from turnlab.corpus import review


@pytest.fixture(scope="module")
def calls(demo):
    return demo.select(demo.calls["call_id"][:1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_is_read_as_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("name,said\r\nJosé,“it’s 5 €”\r\n".encode(encoding))
    assert files.read_text(tmp_path / "a.csv") == "name,said\nJosé,“it’s 5 €”\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_output_saved_from_a_terminal_is_text(tmp_path, encoding):
    text = "\x1b[32m12:00:01\x1b[0m | \x1b[1mINFO\x1b[0m | José\n" * 3
    (tmp_path / "a.log").write_bytes(text.encode(encoding))
    assert files.read_text(tmp_path / "a.log") == text


@pytest.mark.parametrize(
    "content",
    [("Zoë said é\n" * 20).encode()[:-2], "start,end\n1,2\n".encode("utf-16")[:-1], bytes(range(256)) * 4],
    ids=["utf-8", "utf-16", "binary"],
)
def test_bytes_that_are_not_text_name_their_file(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(TurnlabError, match=r"a\.csv: .* as UTF-8"):
        files.read_text(tmp_path / "a.csv")


WRITERS = {
    "review": lambda calls, folder: review.export_labels(calls, folder, count=3),
    "corpus": lambda calls, folder: calls.save(folder),
    "corpus with audio": lambda calls, folder: tl.load("demo", limit=1, condition="gain").save(folder),
}


@pytest.mark.parametrize("what", WRITERS)
def test_a_full_disk_is_named_and_leaves_nothing_in_the_way(calls, tmp_path, what):
    WRITERS[what](calls, tmp_path / "whole")
    largest = max(path.stat().st_size for path in (tmp_path / "whole").rglob("*") if path.is_file())
    for room in (100, largest - 1):
        with (
            pytest.raises(TurnlabError, match=rf"/out(/[^.]\S*)? .*{os.strerror(errno.EFBIG)}"),
            room_for(room),
        ):
            WRITERS[what](calls, tmp_path / "out")
        assert not (tmp_path / "out").exists()
    WRITERS[what](calls, tmp_path / "out")


def test_what_a_killed_export_left_is_not_in_the_way(calls, tmp_path):
    killed = files.filling(tmp_path / "out")
    (killed.__enter__() / "half.flac").touch()
    review.export_labels(calls, tmp_path / "out", count=3, audio=False)
    assert not list(tmp_path.rglob("half.flac"))


def test_a_file_that_cannot_be_read_is_not_blamed_on_the_write(tmp_path):
    with pytest.raises(FileNotFoundError), files.atomic(tmp_path / "result.json"):
        (tmp_path / "call.wav").read_bytes()


@pytest.mark.parametrize("what", WRITERS)
def test_what_is_written_of_callers_is_the_owners_alone(calls, tmp_path, what):
    with open_umask():
        (tmp_path / "out").mkdir()
        WRITERS[what](calls, tmp_path / "out")
    assert open_to_others(tmp_path / "out") == set()


def test_runs_and_batches_are_the_owners_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_umask():
        (out := tmp_path / "out").mkdir()
        assert cli.main(["batch", str(write_batch(tmp_path, "")), "--out", str(out)]) == 0
    assert (out / "square" / "report.html").exists() and open_to_others(out) == set()


def test_a_corpus_saved_among_other_files_leaves_their_folder_open(calls, tmp_path):
    with open_umask():
        (tmp_path / "notes.txt").touch()
        tmp_path.chmod(0o755)
        calls.save(tmp_path)
    assert open_to_others(tmp_path) == {tmp_path.name, "notes.txt"}


def test_a_corpus_is_saved_on_another_drive_than_its_audio(calls, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda path, start: ntpath.relpath(f"D:{path}", f"C:{start}"))
        calls.save(tmp_path / "saved")
    assert tl.load(tmp_path / "saved").calls["caller_audio"].tolist() == calls.calls["caller_audio"].tolist()
