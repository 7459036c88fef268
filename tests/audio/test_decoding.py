import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy import signal

import turnlab as tl
from tests.support.recorders import RATE, cut, declare, encode, piped_mp3, sound_of, write
from turnlab.audio import decoding, recording
from turnlab.audio.reader import Track

SECONDS = 8


@pytest.fixture(scope="module")
def sound(demo):
    return sound_of(demo.select(["demo-002"]).calls.iloc[0])[: SECONDS * RATE]


def lag(track, truth, start, end):
    """By how many samples a piece that is read from the middle of the track is late."""
    piece, wanted = track.read(start, end, RATE), truth[round(start * RATE) : round(end * RATE)]
    assert np.abs(signal.correlate(piece, wanted)).max() > 0.7 * np.square(wanted).sum()
    return signal.correlate(piece, wanted).argmax() - (len(wanted) - 1)


WRITERS = {
    "aac.m4a": lambda path, sound: encode(path, "aac", sound, rate=48_000),
    "aac.mp4": lambda path, sound: encode(path, "aac", sound),
    "alac.m4a": lambda path, sound: encode(path, "alac", sound),
    "opus.webm": lambda path, sound: encode(path, "libopus", sound, rate=48_000),
    "piped.webm": lambda path, sound: encode(path, "libopus", sound, pipe="webm"),
    "flac.mka": lambda path, sound: encode(path, "flac", sound),
    "two streams.mka": lambda path, sound: encode(path, "flac", *sound.T),
    "piped.flac": lambda path, sound: encode(path, "flac", sound, pipe="flac"),
    "piped.wav": lambda path, sound: encode(path, "pcm_s16le", sound, pipe="wav"),
    "piped.mp3": piped_mp3,
    "header.mp3": lambda path, sound: encode(path, "libmp3lame", sound),
    "ima.wav": lambda path, sound: encode(path, "adpcm_ima_wav", sound),
    "ms.wav": lambda path, sound: encode(path, "adpcm_ms", sound),
    "gsm.wav": lambda path, sound: write(path, sound[:, 0], 8000, subtype="GSM610"),
    "raw.gsm": lambda path, sound: write(path, sound[:, 0], 8000, subtype="GSM610", format="RAW"),
    "raw.ulaw": lambda path, sound: write(path, sound[:, 0], 8000, subtype="ULAW", format="RAW"),
    "no length.wav": lambda path, sound: declare(write(path, sound), 0),
    "early length.wav": lambda path, sound: declare(write(path, sound), 4 * RATE),
    "placeholder.wav": lambda path, sound: declare(write(path, sound), 0x7FFFF000),
    "really webm.wav": lambda path, sound: encode(path, "libopus", sound, pipe="webm"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_read_whole_with_every_sample_in_its_place(sound, tmp_path, name):
    path = WRITERS[name](tmp_path / name, sound)
    extent = recording.measure(path)
    assert extent.seconds == pytest.approx(SECONDS, abs=0.07)
    assert extent.declared is None or extent.declared < SECONDS + 0.15  # FFmpeg 7 counts an MP3's padding.
    assert extent.gaps == []
    assert lag(Track(path), sound[:, 0], 4, 7.5) == 0
    if recording.read_header(path).channels == 2:
        assert lag(Track(path, 1), sound[:, 1], 1, 3) == 0
    assert sum(map(len, Track(path).blocks(RATE))) == pytest.approx(extent.seconds * RATE, abs=2)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", "ULAW"), ("a.flac", "PCM_24"), ("a.ogg", "OPUS"), ("a.ogg", "VORBIS"), ("a.mp3", None)],
)
def test_a_sound_file_is_read_in_place(sound, tmp_path, name, subtype):
    path = write(tmp_path / name, sound, subtype=subtype)
    assert recording.seekable(path) == path


def test_a_piped_mp3_at_a_constant_rate_is_read_in_place(sound, tmp_path):
    path = encode(tmp_path / "a.mp3", "libmp3lame", sound, pipe="mp3")
    assert recording.seekable(path) == path


def test_a_chunk_after_the_sound_is_not_sound(sound, tmp_path):
    path = write(tmp_path / "a.wav", sound)
    path.write_bytes(path.read_bytes() + b"LIST" + (5000).to_bytes(4, "little") + b"x" * 5000)
    assert recording.measure(path) == recording.Extent(SECONDS, SECONDS, [])


@pytest.mark.parametrize("name", ["a.ogg", "a.mp3", "a.wav"])
def test_files_joined_end_to_end_are_read_whole(sound, tmp_path, name):
    path = write(tmp_path / name, sound)
    path.write_bytes(path.read_bytes() * 2)
    assert recording.measure(path).seconds == pytest.approx(2 * SECONDS, abs=0.25)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.mp3", "a.mka"])
def test_a_file_that_breaks_off_gives_what_it_holds(sound, tmp_path, name):
    path = tmp_path / name
    path = encode(path, "flac", sound) if name == "a.mka" else write(path, sound)
    extent = recording.measure(cut(path, 0.5))
    assert 2 < extent.seconds < 6
    assert extent.declared == pytest.approx(SECONDS, abs=0.1)
    assert lag(Track(path, 1), sound[:, 1], 0.5, 2) == 0


@pytest.mark.parametrize(("codec", "gaps"), [("libopus", 0), ("flac", 1)])
def test_lost_packets_leave_the_rest_in_its_place(sound, tmp_path, codec, gaps):
    path = encode(tmp_path / "a.mka", codec, sound, rate=48_000, lose=(2, 3))
    assert len(recording.measure(path).gaps) == gaps
    assert abs(lag(Track(path), sound[:, 0], 4, 7.5)) <= RATE // 1000  # Matroska counts milliseconds.


def test_a_stream_that_starts_late_keeps_its_place(sound, tmp_path):
    path = encode(tmp_path / "a.mka", "flac", sound[3 * RATE :, 0], sound[:, 1], starts=(13, 10))
    assert lag(Track(path, 0), sound[:, 0], 4, 7.5) == lag(Track(path, 1), sound[:, 1], 1, 3) == 0


def test_a_long_file_is_decoded_in_little_memory(sound, tmp_path):
    path = declare(write(tmp_path / "a.wav", np.tile(sound, (40, 1))), 0)
    tracemalloc.start()
    seconds = recording.measure(path).seconds
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seconds == 40 * SECONDS
    assert peak < path.stat().st_size / 4


def test_a_deleted_cache_is_filled_again(sound, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLAB_CACHE", str(tmp_path / "cache"))
    track = Track(encode(tmp_path / "a.mka", "flac", sound))
    before = track.read(4, 5, RATE)
    shutil.rmtree(tmp_path / "cache")
    assert np.array_equal(track.read(4, 5, RATE), before)


@pytest.mark.parametrize("name", ["flac.mka", "no length.wav"])
def test_a_length_past_the_limit_is_refused_though_no_header_says_so(sound, tmp_path, monkeypatch, name):
    monkeypatch.setattr(decoding, "LONGEST_CALL", 5)
    with pytest.raises(tl.TurnlabError, match=rf"{name} .*limit .*\d+ hours"):
        recording.measure(WRITERS[name](tmp_path / name, sound[::-1]))


def test_what_is_not_audio_is_named(sound, tmp_path):
    soundfile.write(tmp_path / "empty.wav", np.zeros((0, 2)), RATE)
    cut(encode(tmp_path / "killed.m4a", "aac", sound), 0.5)
    (tmp_path / "page.mp3").write_text("<html>Access denied</html>")
    for name, message in {
        "empty.wav": "no sound",
        "killed.m4a": "fetch it again",
        "page.mp3": "as audio",
    }.items():
        with pytest.raises(tl.TurnlabError, match=f"{name}.*{message}"):
            tl.load(tmp_path / name)
