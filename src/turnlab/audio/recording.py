"""A recording as a file that can be read from any sample, however it was written.

Detectors and players ask for short pieces all over a call. libsndfile finds a sample exactly and at once,
but it knows few formats and believes their headers. FFmpeg reads anything to its end, but seeks only
roughly. So libsndfile reads a file in place where its length is borne out by what the file holds, and
every other file is decoded once by FFmpeg into the cache.
"""

import functools
import struct
from dataclasses import asdict, dataclass
from pathlib import Path

import soundfile

from turnlab._base import cache, files
from turnlab._base.errors import TurnlabError
from turnlab.audio import decoding
from turnlab.audio.decoding import Header, Spans

#: Raise it when a change here or in ``decoding`` changes the samples, since what is made of them is cached.
DECODING_VERSION = 1
#: A codec's delay and padding are in its packets and not in its sound: so many seconds, and for MP3 samples.
_PADDING, _MP3_PADDING = 0.15, 2400
#: A recorder that cannot go back to the header writes a size near 2 or 4 GB in it.
_PLACEHOLDER_BYTES = 0x7FFF0000
#: So few bytes after a WAV file's sound are padding or a tag.
_TRAILER_BYTES = 1024


@dataclass(frozen=True)
class Extent:
    """How much sound a recording really holds."""

    seconds: float
    #: The length that its header states, if it states one.
    declared: float | None
    #: Stretches inside it that are lost or cannot be decoded.
    gaps: Spans


@dataclass(frozen=True)
class _Scan:
    """Whether libsndfile reads a file whole, its length if so, and the length that it declares."""

    in_place: bool
    seconds: float
    declared: float | None


@dataclass(frozen=True)
class _WavSizes:
    """The bytes of sound that a WAV header declares, and those that the file holds."""

    declared: int
    stored: int


def read_header(path: Path) -> Header:
    """The rate, channels and codec of a recording, without reading the rest.

    Raises:
        TurnlabError: If the file is missing or is not audio.
    """
    _require(path)
    try:
        with soundfile.SoundFile(path) as sound:
            return Header(sound.samplerate, sound.channels, sound.subtype.lower())
    except soundfile.SoundFileError:
        return decoding.read_header(path)


def measure(path: Path) -> Extent:
    """The true length of a recording, beside the one that it declares.

    Raises:
        TurnlabError: If the file is missing, is not audio, holds no sound or is too long.
    """
    source, gaps = (path, []) if _reads_in_place(path) else _decoded(path)
    seconds = soundfile.info(source).duration
    if seconds > decoding.LONGEST_CALL:
        raise decoding.too_long(path)
    if (sizes := _wav_sizes(path)) is None:
        scan = _scanned(path)
        declared = scan.declared
        if scan.in_place:
            seconds = scan.seconds
    elif 0 < sizes.declared < _PLACEHOLDER_BYTES:
        declared = seconds * sizes.declared / sizes.stored
    else:
        declared = None
    if declared is not None and declared > decoding.LONGEST_CALL:  # A placeholder of another size.
        declared = None
    return Extent(seconds, declared, [(start, end) for start, end in gaps])


def seekable(path: Path) -> Path:
    """A file with all the sound of ``path`` that libsndfile can seek in: itself, or its decoded copy."""
    return path if _reads_in_place(path) else _decoded(path)[0]


def _decoded(path: Path) -> tuple[Path, Spans]:
    """The decoded copy in the cache, and the stretches that could not be decoded."""

    def decode(copy: Path) -> Spans:
        sizes = _wav_sizes(path)
        return decoding.write_flac(path, copy, to_the_end=sizes is not None and sizes.stored > sizes.declared)

    key = (DECODING_VERSION, files.hash_input(path), path.suffix.lower())
    copy = cache.entry("decoded", *key).with_suffix(".flac")
    return copy, cache.file(copy, decode)


def sound_hash(path: Path) -> str:
    """Changes when the samples that are read from a recording do."""
    if _reads_in_place(path):
        return files.hash_input(path)
    return files.hash_values(files.hash_input(path), DECODING_VERSION)


def _require(path: Path) -> None:
    if not path.is_file():
        raise TurnlabError(f"{path} cannot be read as audio. There is no such file.")


def _reads_in_place(path: Path) -> bool:
    _require(path)
    stat = path.stat()
    try:
        return _unchanged_reads_in_place(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except PermissionError as error:
        raise TurnlabError(f"{path} cannot be read as audio. {error}") from error


@functools.lru_cache(maxsize=4096)
def _unchanged_reads_in_place(path: Path, *_stamp: int) -> bool:
    if (sizes := _wav_sizes(path)) is not None:
        return sizes.stored <= sizes.declared and _seekable_seconds(path) > 0
    return _scanned(path).in_place


def _scanned(path: Path) -> _Scan:
    cached = cache.entry("scanned", DECODING_VERSION, files.hash_input(path), path.suffix.lower())
    if (found := cache.read(cached)) is None:
        found = asdict(_scan(path))
        cache.write(cached, found)
    return _Scan(**found)


def _scan(path: Path) -> _Scan:
    believed = _seekable_seconds(path)
    try:
        packets = decoding.scan(path)
    except TurnlabError:
        if not believed:
            raise
        # Such as an AIFF file from a pipe, whose length libsndfile takes from its size.
        return _Scan(True, believed, None)
    if packets.seconds > decoding.LONGEST_CALL:
        raise decoding.too_long(path)
    if not believed or packets.chained:
        return _Scan(False, believed, packets.declared)
    header = read_header(path)
    is_mp3 = header.codec.startswith("mpeg")
    if is_mp3 and packets.declared is None:
        # With no header libsndfile guesses the length. At a constant bit rate the guess is a little long.
        return _Scan(packets.seconds - 0.01 <= believed <= 1.005 * packets.seconds, packets.seconds, None)
    slack = _MP3_PADDING / header.sample_rate if is_mp3 else _PADDING
    too_short = packets.seconds - believed > slack
    too_long = believed - packets.seconds > slack and header.codec != "vorbis"
    return _Scan(not (too_short or too_long), believed, packets.declared)


def _seekable_seconds(path: Path) -> float:
    """The length that libsndfile believes, or 0 if it cannot open the file or seek in it."""
    try:
        with soundfile.SoundFile(path) as sound:
            return sound.frames / sound.samplerate if sound.seekable() else 0.0
    except soundfile.SoundFileError:
        return 0.0


def _wav_sizes(path: Path) -> _WavSizes | None:
    """None for any other file. Both libraries take the smaller of the two sizes, and tell neither."""
    with path.open("rb") as stream:
        opening = stream.read(12)
        if opening[:4] != b"RIFF" or opening[8:] != b"WAVE":
            return None
        while len(chunk := stream.read(8)) == 8:
            name, size = struct.unpack("<4sI", chunk)
            if name == b"data":
                rest = path.stat().st_size - stream.tell()
                stream.seek(size, 1)
                if rest >= size and not _is_sound(stream.read(9), rest - size):
                    return _WavSizes(size, size)
                return _WavSizes(size, rest)
            stream.seek(size + size % 2, 1)
    return None


def _is_sound(opening: bytes, length: int) -> bool:
    """Whether what follows the declared sound is more of it, and not a tag or another chunk."""
    if length <= _TRAILER_BYTES:
        return False
    name, size = struct.unpack_from("<4sI", opening.removeprefix(b"\0"))
    is_chunk = name.rstrip().replace(b"_", b"").isalnum() and size <= length and name != b"RIFF"
    return not (is_chunk or name.startswith(b"ID3"))
