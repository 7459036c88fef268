"""The cache: damaged, full, and beside other users."""

import errno
import os

import numpy as np
import pytest
import soundfile

from tests.audio.test_decoding import RATE, encode
from tests.support.disk import open_to_others, open_umask, room_for
from turnlab import TurnlabError
from turnlab._base import cache
from turnlab.audio import conditions, envelope, recording
from turnlab.audio.reader import Track
from turnlab.benchmarks.releases import cached_folder

DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "other JSON": lambda content: b"{}",
    "one byte": lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def track(tmp_path):
    sound = np.random.default_rng(0).uniform(-0.5, 0.5, (2 * RATE, 2)).astype(np.float32)
    return Track(encode(tmp_path / "a.mka", "flac", sound))


def results(track):
    noisy = conditions.render(track, None, track, {"noise": 10.0}, seed=0)
    folder = cached_folder(lambda folder: (folder / "clip").write_text("a benchmark's clip"), "key")
    sounds = [track.read(0, 2, RATE), soundfile.read(noisy)[0], *envelope.envelopes([track])]
    return [sound.tolist() for sound in sounds], recording.measure(track.path), (folder / "clip").read_text()


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_entry_is_made_again(root, track, damage):
    whole = results(track)
    entries = [path for path in root.rglob("*") if path.is_file()]
    assert {".flac", ".wav", ".json", ""} == {path.suffix for path in entries}
    for path in entries:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
        recording._unchanged_reads_in_place.cache_clear()
        assert results(track) == whole, path


def test_a_full_disk_while_decoding_names_the_cache_and_stores_no_part(root, track):
    size = (copy := recording.seekable(track.path)).stat().st_size
    copy.unlink()
    for room in (10, size // 2, size - 1):
        with (
            pytest.raises(TurnlabError, match=rf"cache .*{os.strerror(errno.EFBIG)}.*TURNLAB_CACHE"),
            room_for(room),
        ):
            recording.measure(track.path)
        assert [path.suffix for path in copy.parent.iterdir()] == [".json"]
    assert recording.measure(track.path).seconds == 2


def test_a_cache_that_cannot_be_made_names_the_variable(root):
    root.touch()
    with pytest.raises(TurnlabError, match=f"cache .*{root.name}.*TURNLAB_CACHE"):
        cache.entry("speech", 1)


def test_a_new_cache_is_the_owners_alone(root, track):
    with open_umask():
        results(track)
    assert open_to_others(root) <= {"clip"}


@pytest.mark.parametrize("others", [[], ["notes.txt"]])
def test_a_cache_that_exists_is_closed_but_a_folder_with_other_uses_is_not(root, others):
    with open_umask():
        for kind in ("decoded", "speech"):
            (root / kind).mkdir(parents=True)
        for name in others:
            (root / name).touch()
        cache.entry("speech", 1)
    assert open_to_others(root) == ({"cache", *others} if others else set())
