"""Who speaks when in a two-channel call.

Silero says which sounds are speech, and loudness gives their edges. Echo and crosstalk are measured for the
call and for each utterance, as loudness that follows the other channel's. The constants give the levels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from turnlab._base import cache
from turnlab._base.errors import TurnlabError
from turnlab.audio import envelope
from turnlab.audio.envelope import FRAME, SILENT
from turnlab.audio.reader import Track, frames, side_by_side, together
from turnlab.audio.vad import SILERO_RATE, SILERO_WINDOW, SileroStream

#: Raise it when a change here changes what is found, since results are cached.
RULE_VERSION = 1
STEP = FRAME / SILERO_RATE
#: Silero misses quiet speech, so a channel whose peaks are below the first level is raised to the second.
QUIET, COMFORTABLE, LARGEST_GAIN = -32.0, -20.0, 30.0
#: Speech is this far above the line's noise, and at most this far below the speaker's loud sounds.
ABOVE_NOISE, RANGE = 6.0, 36.0
#: A sound that peaks this far below the speaker's loud sounds comes from somebody further away.
DISTANT = 20.0
#: A leak from the other channel comes at most this late, and speech is this much louder than the leak.
LONGEST_ECHO, ABOVE_LEAK = 0.6, 8.0
#: Nobody speaks for this long without a break.
UNBROKEN = 30.0
SHORTEST = 0.06

Spans = list[tuple[float, float]]


class MonoMix(TurnlabError):
    """Both channels hold the same sound."""


@dataclass(frozen=True)
class Channel:
    level: np.ndarray
    probability: np.ndarray


def find_speech(caller: Track, agent: Track) -> dict[str, Spans]:
    """Spans of the ``caller``'s and the ``agent``'s speech, and of ``music``: unbroken sound from either."""
    path = cache.entry("speech", RULE_VERSION, caller.identity(), agent.identity())
    if (found := cache.read(path)) is None:
        one, other = _same_length(*measure(caller, agent))
        if _are_copies(one.level, other.level):
            raise MonoMix(
                f"{caller.path}: both channels hold the same sound, so it is a mono mix. Record each party "
                "on a channel of its own, or add a label file that says who speaks when."
            )
        (said, music), (replied, more_music) = own_speech(one, other), own_speech(other, one)
        found = {"caller": spans_of(said), "agent": spans_of(replied), "music": spans_of(music | more_music)}
        cache.write(path, found)
    return {name: [(start, end) for start, end in spans] for name, spans in found.items()}


def measure(*parties: Track) -> Iterator[Channel]:
    for tracks in together(parties):
        for track, channel in zip(tracks, _analyse(tracks, gain=0.0), strict=True):
            envelope.store(track, channel.level)
            if len(channel.level) and SILENT < (peak := np.percentile(channel.level, 99.5)) < QUIET:
                yield from _analyse([track], gain=min(COMFORTABLE - peak, LARGEST_GAIN))
            else:
                yield channel


def _analyse(tracks: list[Track], gain: float) -> list[Channel]:
    nothing, count = np.zeros(0, dtype=np.float32), len(tracks)
    streams, heard = [SileroStream() for _ in tracks], [[(nothing, nothing)] for _ in tracks]
    for interleaved in frames(map(np.ravel, side_by_side(tracks, SILERO_RATE)), SILERO_WINDOW * count):
        for number, stream in enumerate(streams):
            heard[number].append(_vad(np.ascontiguousarray(interleaved[:, number::count]), stream, gain))
    return [Channel(*map(np.concatenate, zip(*parts, strict=True))) for parts in heard]


def _vad(windows: np.ndarray, stream: SileroStream, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """Levels and probabilities. Silero is the costly part, so it is spared the middle of each silence."""
    levels = envelope.levels(windows)
    level = levels.reshape(len(windows), -1).mean(axis=1)
    floor = max(np.percentile(level, 20) + ABOVE_NOISE, level.max() - RANGE - 10)
    sounding = ndimage.maximum_filter1d(level > min(floor, -45.0), 11)
    probability = np.zeros(len(windows), dtype=np.float32)
    probability[sounding] = stream.hear(np.clip(windows[sounding] * np.float32(10 ** (gain / 20)), -1, 1))
    return levels, probability.repeat(SILERO_WINDOW // FRAME)


def _same_length(*channels: Channel) -> Iterator[Channel]:
    length = max(1, *(len(channel.level) for channel in channels))
    for channel in channels:
        missing = (0, length - len(channel.level))
        yield Channel(
            np.pad(channel.level, missing, constant_values=SILENT), np.pad(channel.probability, missing)
        )


def _are_copies(one: np.ndarray, other: np.ndarray) -> bool:
    loud = (one > one.max() - 25) | (other > other.max() - 25)
    return min(one.max(), other.max()) > SILENT and np.ptp(np.percentile((one - other)[loud], [2, 98])) < 3


def own_speech(own: Channel, other: Channel) -> tuple[np.ndarray, np.ndarray]:
    """Silero says which sounds are speech, and the level says exactly where they begin and end."""
    voiced = _keep_runs(own.probability >= 0.3, own.probability >= 0.5)
    # Silero answers late, at both edges.
    voiced = ndimage.maximum_filter1d(voiced, steps(0.12) | 1, origin=-(steps(0.12) // 2))
    music = _unbroken(own.level > np.percentile(own.level, 99) - 20)
    music &= (voiced & ~music).sum() > steps(0.5)  # Noise that lies under all the speech is only noise.
    voiced &= ~music
    clear = own.level > _leak(own.level, other.level) + ABOVE_LEAK
    if not (voiced & clear).any():
        return voiced & clear, music
    loud = np.percentile(own.level[voiced & clear], 90)
    noise = np.percentile(rest, 30) if len(rest := own.level[~voiced & ~music]) else SILENT
    # On a noisy line soft sounds drown, and cutting them out would invent pauses.
    floor = max(noise + ABOVE_NOISE, loud - RANGE) if loud - noise > 20 else noise
    # Silero can lose a drawn-out vowel, but a sound as loud as the speech on both its sides is no pause.
    voiced |= bridge(voiced, 1.0) & (own.level > max(loud - 12, noise + 20))
    speech = bridge(voiced & clear & (own.level > floor), 0.15)
    speech = _keep_runs(speech, ndimage.minimum_filter1d(speech, steps(SHORTEST)))
    speech &= _keep_runs(bridge(speech, 0.2), speech & (own.level > loud - DISTANT))
    music |= _unbroken(speech)
    return speech & ~music, music


def _unbroken(sound: np.ndarray) -> np.ndarray:
    found = np.zeros_like(sound)
    for start, end in runs(bridge(sound, 0.2)):
        found[start:end] = end - start > steps(UNBROKEN)
    return found


def _leak(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The level that echo or crosstalk from the other channel has in this one.

    It is measured for the whole call, and again for each utterance, since echo can come and go.
    """
    reach = steps(LONGEST_ECHO)
    source = other > np.percentile(other, 99) - 20
    source &= own < ndimage.maximum_filter1d(other, steps(0.3))
    source[-reach:] = False
    leak = np.full(len(own), -np.inf)
    for (start, end), least in [([0, len(own)], 0.35), *((run, 0.9) for run in runs(bridge(source, 0.3)))]:
        at = start + np.flatnonzero(source[start:end])
        if len(at) < steps(0.3):
            continue
        at = at[:: len(at) // 20_000 + 1]
        heard, said = own[at + np.arange(reach)[:, None]], other[at] - other[at].mean()
        correlation = heard @ said / len(at) / (heard.std(axis=1) * said.std() + 1e-3)
        lag = int(correlation.argmax())
        if correlation[lag] >= least and (gain := np.median(heard[lag] - other[at])) <= -6:
            first = max(start - steps(0.2), 0)
            late = leak[first + lag : end + lag + steps(0.3)]
            np.maximum(late, _reverberation(other[first : first + len(late)]) + gain, out=late)
    return leak


def _reverberation(level: np.ndarray) -> np.ndarray:
    """A room goes on sounding: it dies away by 60 dB in about 0.4 s."""
    decay = np.arange(len(level)) * (STEP * 60 / 0.4)
    return np.asarray(np.maximum.accumulate(ndimage.maximum_filter1d(level, 5) + decay) - decay)


def steps(seconds: float) -> int:
    return round(seconds / STEP)


def runs(mask: np.ndarray) -> list[list[int]]:
    return list(np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist())


def _keep_runs(mask: np.ndarray, proof: np.ndarray) -> np.ndarray:
    """The runs of ``mask`` in which ``proof`` holds somewhere."""
    labels, _ = ndimage.label(mask)
    return mask & np.isin(labels, labels[proof & mask])


def bridge(mask: np.ndarray, seconds: float) -> np.ndarray:
    """``mask`` with its shorter gaps filled."""
    filled = mask.copy()
    for start, end in runs(~mask):
        filled[start:end] = start > 0 and end < len(mask) and end - start < steps(seconds)
    return filled


def spans_of(mask: np.ndarray) -> Spans:
    return [(round(start * STEP, 3), round(end * STEP, 3)) for start, end in runs(mask)]
