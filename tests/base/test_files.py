import errno

import pytest

from turnlab import TurnlabError
from turnlab._base import files


def test_a_cache_that_cannot_be_made_names_the_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(TurnlabError, match=r"^The cache in .* cannot be written .* set TURNLAB_CACHE"):
        files.cache_file("speech", 1)


def test_only_a_fault_of_the_cache_is_blamed_on_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    cached, full = files.cache_file("speech", 1), OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(TurnlabError, match=r"No space left.*TURNLAB_CACHE"), files.atomic(cached):
        raise full
    with pytest.raises(OSError, match="No space left"), files.atomic(tmp_path / "result.json"):
        raise full
    with pytest.raises(FileNotFoundError), files.atomic(cached):
        (tmp_path / "call.wav").read_bytes()
