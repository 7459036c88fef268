"""Decoding with FFmpeg's libraries: any container and codec, to the last sample that the file holds.

PyAV is imported where it is used, since most runs never need it.
"""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from turnlab._base.errors import TurnlabError
from turnlab.audio.writing import sound_writer

#: Telephone switches write these with no header, so the ending gives FFmpeg's format and the rate.
_HEADERLESS = {
    ".ulaw": ("mulaw", 8000),
    ".mulaw": ("mulaw", 8000),
    ".alaw": ("alaw", 8000),
    ".sln": ("s16le", 8000),
    ".sln16": ("s16le", 16_000),
}
AUDIO_SUFFIXES = frozenset(
    [
        *(".wav", ".w64", ".rf64", ".flac", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph"),
        *(".ogg", ".oga", ".opus", ".spx", ".webm", ".weba", ".mka", ".mkv"),
        *(".mp3", ".mp2", ".m4a", ".mp4", ".mov", ".3gp", ".aac", ".wma", ".amr", ".awb", ".gsm", ".g722"),
        *_HEADERLESS,
    ]
)
LONGEST_CALL = 8 * 3600
#: A smaller jump in the timestamps is rounding or jitter. One lost packet of a call is 20 ms.
_JITTER = 0.015
#: Samples by which LAME, the encoder of most MP3s, delays the sound. Writing to a pipe, it cannot say so.
_MP3_DELAY = 1105
_BLOCK_SECONDS = 5

Spans = list[tuple[float, float]]


@dataclass(frozen=True)
class Header:
    """What a recording says of itself. Several audio streams count as one channel each."""

    sample_rate: int
    channels: int
    codec: str
    #: When the first sample is due on the container's clock. Files cut from one session share that clock.
    start: float = 0.0


@dataclass(frozen=True)
class Packets:
    """What can be learnt of a recording's length without decoding it."""

    #: The length of the first audio stream's packets together. FFmpeg times Vorbis packets a little short.
    seconds: float
    #: The length that the header states, if it states one.
    declared: float | None
    #: Whether the timestamps start again, as when files were joined end to end.
    chained: bool


@contextmanager
def _container(path: Path, *, to_the_end: bool = False) -> Iterator[Any]:
    import av

    # A playlist that is named like a recording must not make FFmpeg fetch what it lists.
    options, format = {"protocol_whitelist": "file"}, None
    if path.suffix.lower() in _HEADERLESS:
        format, rate = _HEADERLESS[path.suffix.lower()]
        options["sample_rate"] = str(rate)
    if to_the_end:
        options["ignore_length"] = "1"
    try:
        with av.open(
            str(path.absolute()), format=format, container_options=options, metadata_errors="ignore"
        ) as container:
            if not container.streams.audio:
                raise TurnlabError(f"{path} holds no sound: it has no audio stream.")
            if any(stream.codec_context is None for stream in container.streams.audio):
                raise TurnlabError(f"{path} cannot be read as audio. FFmpeg has no decoder for its codec.")
            yield container
    except av.FFmpegError as error:
        raise TurnlabError(
            f"{path} cannot be read as audio. {error.strerror}. If it was cut off while being "
            "written or downloaded, fetch it again."
        ) from error


def read_header(path: Path) -> Header:
    """The header of any file that FFmpeg reads."""
    with _container(path) as container:
        streams = container.streams.audio
        codec = streams[0].codec_context
        channels = codec.layout.nb_channels if len(streams) == 1 else len(streams)
        rate, name = codec.sample_rate, codec.codec.canonical_name
        has_clock = container.format.name.startswith(("matroska", "mov"))
    return Header(rate, channels, name, _origin(path) if has_clock else 0.0)


def scan(path: Path) -> Packets:
    """Go through the packets, which takes a small part of the time that decoding does."""
    with _container(path) as container:
        stream = container.streams.audio[0]
        total, latest, chained = 0, None, False
        for packet in _packets(container, stream):
            total += packet.duration or 0
            if packet.pts is not None:
                if latest is not None and (latest - packet.pts) * stream.time_base > 1:
                    chained = True
                latest = packet.pts
        return Packets(float(total * stream.time_base), _declared_length(container), chained)


def _declared_length(container: Any) -> float | None:
    """FFmpeg gives a length for nearly every file, but for many formats it is a guess from the bit rate."""
    stream, format = container.streams.audio[0], container.format.name.partition(",")[0]
    if format == "matroska":  # It states when the stream ends, on a clock that may have started earlier.
        start = float((stream.start_time or 0) * stream.time_base)
        hours, _, rest = stream.metadata.get("DURATION", "").partition(":")
        minutes, _, seconds = rest.partition(":")
        if (hours + minutes + seconds.replace(".", "", 1)).isdecimal() and hours and minutes and seconds:
            return 3600 * int(hours) + 60 * int(minutes) + float(seconds) - start
        guessed = stream.duration is not None or bool(container.streams.video)
        return None if guessed or not container.duration else container.duration / 1e6 - start
    stated = format in ("flac", "aiff", "mov", "asf") or (format == "mp3" and _states_delay(stream))
    return float(stream.duration * stream.time_base) if stated and stream.duration else None


def _states_delay(stream: Any) -> bool:
    """Whether an MP3 has the Xing header, which gives its length and its encoder's delay."""
    return bool(stream.start_time)


def write_flac(path: Path, out: Path, *, to_the_end: bool = False) -> Spans:
    """Decode ``path`` into a 16-bit FLAC file at its own rate, with every sample at its own time.

    Args:
        path: The recording.
        out: The file to write.
        to_the_end: Read a WAV file past the length in its header.

    Returns:
        The stretches of which the file has no sound that can be decoded. They are filled with silence.

    Raises:
        TurnlabError: If the file cannot be opened, or is longer than ``LONGEST_CALL``.
    """
    header, origin = read_header(path), _origin(path)
    gaps: Spans = []
    with ExitStack() as stack:
        first = stack.enter_context(_container(path, to_the_end=to_the_end))
        count = len(first.streams.audio)
        # Each stream has a reader of its own, so that none waits in memory for another to catch up.
        containers = [first, *(stack.enter_context(_container(path)) for _ in range(count - 1))]
        channels = header.channels // count
        size = _BLOCK_SECONDS * header.sample_rate
        streams = [
            _in_blocks(_samples(container, index, header.sample_rate, channels, origin, gaps), size)
            for index, container in enumerate(containers)
        ]
        append = stack.enter_context(
            sound_writer(out, header.sample_rate, header.channels, format="FLAC", compression_level=0)
        )
        written = 0
        for blocks in itertools.zip_longest(*streams, fillvalue=np.zeros((0, channels), np.int16)):
            longest = max(len(block) for block in blocks)
            append(np.hstack([np.pad(block, ((0, longest - len(block)), (0, 0))) for block in blocks]))
            written += longest
        if not written:
            raise TurnlabError(f"{path} holds no sound.")
    return sorted(gaps)


def too_long(path: Path | str) -> TurnlabError:
    """The refusal of a recording that lasts longer than ``LONGEST_CALL``."""
    return TurnlabError(f"{path} is past the limit of {LONGEST_CALL // 3600} hours for a call. Split it.")


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """A file that breaks off inside a packet ends there."""
    import av

    try:
        yield from container.demux(stream)
    except (av.InvalidDataError, av.EOFError):
        return


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    """A packet that cannot be decoded is passed over, and leaves a gap in the timestamps."""
    import av

    for packet in _packets(container, stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def _origin(path: Path) -> float:
    """When the earliest stream starts. Only a decoded frame tells, as the encoder's delay is then gone."""
    with _container(path) as container:
        count = len(container.streams.audio)
        moving = [video for video in container.streams.video if not _is_cover(video)]
        starts = [float((video.start_time or 0) * video.time_base) for video in moving]
    for index in range(count):
        with _container(path) as container:
            first = next(_frames(container, container.streams.audio[index]), None)
            if first is not None:
                starts.append(first.time or 0.0)
    return min(starts, default=0.0)


def _is_cover(video: Any) -> bool:
    return bool(video.disposition & type(video.disposition).attached_pic)


def _samples(
    container: Any, index: int, rate: int, channels: int, origin: float, gaps: Spans
) -> Iterator[np.ndarray]:
    """One stream as 16-bit pieces shaped (time, channel), from ``origin`` on. Adds to ``gaps``."""
    import av

    stream = container.streams.audio[index]
    skip = _MP3_DELAY if container.format.name == "mp3" and not _states_delay(stream) else 0
    # Opus leaves out silence on purpose, and any stream may start after another.
    gaps_are_silence = stream.codec_context.codec.canonical_name == "opus"
    layout = "mono" if channels == 1 else "stereo"
    clock = 0.0

    def converted(resampler: Any, frame: Any) -> Iterator[np.ndarray]:
        nonlocal skip
        for part in resampler.resample(frame):
            piece = np.frombuffer(part.planes[0], np.int16, part.samples * channels).reshape(-1, channels)
            yield piece[skip:]
            skip = max(skip - len(piece), 0)

    # The rate or the layout can change in mid-stream, and a resampler takes only one.
    for _, frames in itertools.groupby(
        _frames(container, stream), lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)
    ):
        resampler = av.AudioResampler("s16", layout, rate)
        for frame in frames:
            due = clock if frame.time is None else frame.time - origin
            if max(due, clock) > LONGEST_CALL:
                raise too_long(container.name)
            if due - clock > _JITTER or (clock == 0 and due > 0):
                if clock and not gaps_are_silence:
                    gaps.append((round(clock, 3), round(due, 3)))
                missing = round((due - clock) * rate)
                for done in range(0, missing, rate):
                    yield np.zeros((min(rate, missing - done), channels), np.int16)
                clock = due
            clock += frame.samples / frame.sample_rate
            yield from converted(resampler, frame)
        yield from converted(resampler, None)


def _in_blocks(pieces: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Consecutive pieces as blocks of ``size`` rows, and a shorter last one."""
    waiting: list[np.ndarray] = []
    count = 0
    for piece in pieces:
        waiting.append(piece)
        count += len(piece)
        while count >= size:
            joined = np.concatenate(waiting)
            yield joined[:size]
            waiting, count = [joined[size:]], count - size
    if count:
        yield np.concatenate(waiting)
