"""One party's audio, read by the piece so that memory does not grow with a call's length."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import soundfile
import soxr

from turnlab._base.errors import TurnlabError
from turnlab.audio import recording

BLOCK_SECONDS = 30
#: So much of the line's own noise is repeated where a track is muted.
NOISE_SECONDS = 0.25
#: The column of the calls table that holds a mono mix's ``Muting``, as JSON.
MUTED = "caller_muted"


class Muting(NamedTuple):
    """Stretches of a mix that give way to the line's noise, which is heard alone at ``noise_at``."""

    spans: tuple[tuple[float, float], ...]
    noise_at: float | None


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    """Open a recording in any format, to be read whole. A failure, now or while reading, names the file."""
    try:
        with soundfile.SoundFile(recording.seekable(path)) as sound:
            yield sound
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", error)
        raise TurnlabError(f"{path} cannot be read as audio. {cause}") from error


@dataclass(frozen=True)
class Track:
    """One channel of a file. The file begins ``offset`` seconds into the call."""

    path: Path
    channel: int = 0
    offset: float = 0.0
    muting: Muting | None = None

    def identity(self) -> tuple[object, ...]:
        """Changes when the sound does, and not when the file is moved."""
        return recording.sound_hash(self.path), self.channel, self.offset, *(self.muting or ())

    def read(self, start: float, end: float, rate: int) -> np.ndarray:
        """Float32 samples from ``start`` to ``end`` on the call's clock, zeros outside the file.

        The piece is cut before it is resampled, so nothing after ``end`` can leak into it.
        """
        with open_audio(self.path) as sound:
            native = sound.samplerate
            first, last = (round((time - self.offset) * native) for time in (start, end))
            piece = np.zeros(max(last - first, 0), dtype=np.float32)
            begin, stop = max(first, 0), min(last, sound.frames)
            if begin < stop:
                sound.seek(begin)
                samples = self.column(sound.read(stop - begin, dtype="float32", always_2d=True))
                piece[begin - first : begin - first + len(samples)] = samples
            self.mute(piece, first, sound)
        return piece if native == rate else soxr.resample(piece, native, rate)

    def blocks(self, rate: int) -> Iterator[np.ndarray]:
        """The whole track in consecutive pieces, from the start of the call."""
        return (block[:, 0] for block in side_by_side([self], rate))

    def mute(self, samples: np.ndarray, first: int, sound: soundfile.SoundFile) -> None:
        """Apply ``muting`` to ``samples``, which begin at frame ``first`` of the open file."""
        if self.muting is None or not self.muting.spans:
            return
        noise, position = np.zeros(1, dtype=np.float32), sound.tell()
        if self.muting.noise_at is not None:
            sound.seek(min(round(self.muting.noise_at * sound.samplerate), sound.frames - 1))
            noise = self.column(sound.read(round(NOISE_SECONDS * sound.samplerate), "float32", True))
            sound.seek(position)
        edges = np.round(np.array(self.muting.spans) * sound.samplerate).astype(int)
        for begin, stop in np.clip(edges, first, first + len(samples)):
            samples[begin - first : stop - first] = noise[np.arange(begin, stop) % len(noise)]

    def column(self, frames: np.ndarray) -> np.ndarray:
        """This track's samples out of decoded ``frames``, which are shaped (time, channel)."""
        if not 0 <= self.channel < frames.shape[1]:
            raise TurnlabError(
                f"{self.path} has no channel {self.channel}: it has {frames.shape[1]}, counted from 0."
            )
        samples = np.ascontiguousarray(frames[:, self.channel])
        if not np.isfinite(samples).all():
            raise TurnlabError(f"{self.path} is damaged: it holds samples that are not finite numbers.")
        return samples


def side_by_side(tracks: Sequence[Track], rate: int) -> Iterator[np.ndarray]:
    """The blocks of tracks that share a file and an offset, as columns. The file is decoded once."""
    ((path, offset),) = {(track.path, track.offset) for track in tracks}
    lead = round(offset * rate)
    for done in range(0, lead, BLOCK_SECONDS * rate):
        yield np.zeros((min(BLOCK_SECONDS * rate, lead - done), len(tracks)), dtype=np.float32)
    with open_audio(path) as sound:
        resampler = soxr.ResampleStream(sound.samplerate, rate, len(tracks))
        sound.seek(min(round(max(-offset, 0) * sound.samplerate), sound.frames))
        size = BLOCK_SECONDS * sound.samplerate
        while True:
            first, decoded = sound.tell(), sound.read(size, dtype="float32", always_2d=True)
            block = np.column_stack([track.column(decoded) for track in tracks])
            for track, samples in zip(tracks, block.T, strict=True):
                track.mute(samples, first, sound)
            last = len(block) < size
            yield block if sound.samplerate == rate else resampler.resample_chunk(block, last=last)
            if last:
                return


def together(tracks: Sequence[Track]) -> list[list[Track]]:
    """The tracks in groups that ``side_by_side`` can read, in their order."""
    groups: dict[tuple[Path, float], list[Track]] = {}
    for track in tracks:
        groups.setdefault((track.path, track.offset), []).append(track)
    return list(groups.values())


def track_of(call: Mapping[Any, Any], speaker: str) -> Track | None:
    """The audio of ``speaker`` in a row of the calls table, or None if there is none."""
    path, channel, offset = (call.get(f"{speaker}_{what}") for what in ("audio", "channel", "offset"))
    if path is None or pd.isna(path):
        return None
    return Track(Path(path), int(_or_zero(channel)), float(_or_zero(offset)))


def caller_alone(call: Mapping[Any, Any]) -> Track | None:
    """What a runtime hears of the caller. In a mono mix, the agent is muted wherever it speaks alone."""
    track = track_of(call, "caller")
    if track is None or not isinstance(call.get(MUTED), str):
        return track
    spans, noise_at = json.loads(call[MUTED])
    return dataclasses.replace(track, muting=Muting(tuple(map(tuple, spans)), noise_at))


def _or_zero(value: Any) -> Any:
    return 0 if pd.isna(value) else value


def frames(blocks: Iterator[np.ndarray], size: int, *, pad: bool = False) -> Iterator[np.ndarray]:
    """Regroup consecutive blocks into arrays shaped (frames, size).

    What is left at the end is dropped, or with ``pad`` filled with zeros.
    """
    rest = np.zeros(0, dtype=np.float32)
    for block in blocks:
        samples = np.concatenate([rest, block])
        whole = len(samples) // size * size
        rest = samples[whole:]
        if whole:
            yield samples[:whole].reshape(-1, size)
    if pad and len(rest):
        yield np.pad(rest, (0, size - len(rest)))[None]
