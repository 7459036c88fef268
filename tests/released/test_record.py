"""A release's record stays as it was made."""

import shutil

import pytest

from . import record
from .releases import FOLDER, RELEASES, edits


def test_the_first_release_is_found():
    assert FOLDER / "d32ee29" in RELEASES


def test_no_record_was_edited(release):
    assert edits(release) == [], "A record is never edited. Restore these files, and change the library."


def test_an_edit_is_noticed(tmp_path):
    release = shutil.copytree(FOLDER / "d32ee29", tmp_path / "release")
    (release / "examples" / "timer.ipynb").write_text("{}")
    (release / "opened" / "corpus.json").unlink()
    (release / "extra.txt").touch()
    assert edits(release) == ["examples/timer.ipynb", "extra.txt", "opened/corpus.json"]


def test_a_record_is_never_overwritten(release):
    with pytest.raises(SystemExit, match="recorded already"):
        record.refuse_recorded(release)
