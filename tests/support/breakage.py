"""Ways in which a recorder breaks a call. Each writes a call's two channels into a folder, under a name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from tests.support.recorders import RATE, cut, encode, piped_mp3, write

CALLER, AGENT = 0, 1


@dataclass(frozen=True)
class Way:
    problem: str
    write: Callable


def stereo(change):
    return lambda folder, name, sound: write(folder / f"{name}.wav", np.clip(change(sound.copy()), -1, 1))


def tracks(change):
    def both(folder, name, sound):
        for party, track in zip(("caller", "agent"), change(sound), strict=True):
            write(folder / f"{name}_{party}.wav", track)

    return both


def silenced(channel, first, last=1.0):
    """From one share of the call to another."""

    def change(sound):
        sound[int(first * len(sound)) : int(last * len(sound)), channel] = 0
        return sound

    return stereo(change)


def late(channel, seconds):
    def change(sound):
        sound[:, channel] = np.pad(sound[:, channel], (round(seconds * RATE), 0))[: len(sound)]
        return sound

    return stereo(change)


def loudness(track):
    """The RMS of a track's louder stretches."""
    levels = track[: len(track) // 320 * 320].reshape(-1, 320).std(axis=1)
    return np.sqrt(np.square(levels[levels > np.percentile(levels, 99) / 10]).mean())


def under(channel, kind, decibels):
    """Noise or chords, so many dB below the channel's speech."""

    def change(sound):
        random, time = np.random.default_rng(0), np.arange(len(sound)) / RATE
        if kind == "noise":
            added = random.standard_normal(len(sound))
        else:
            pitch = 220 * 2 ** (random.integers(12, size=int(3 * time[-1]) + 1)[(time * 3).astype(int)] / 12)
            added = sum(np.sin(2 * np.pi * pitch * ratio * time) for ratio in (1, 1.25, 1.5, 2))
        sound[:, channel] += added / added.std() * loudness(sound[:, channel]) * 10 ** (-decibels / 20)
        return sound

    return stereo(change)


def chopped(sound):
    """Zeros in both channels, at the caller's loudest moment in each third of the call."""
    thirds = np.array_split(np.arange(len(sound)), 3)
    loudest = [third[np.abs(sound[third, CALLER]).argmax()] for third in thirds]
    return np.insert(sound, np.repeat(loudest, round(0.4 * RATE)), 0, axis=0)


def trimmed(sound):
    """Only what lies within 0.15 s of a sound is kept."""
    levels = np.sqrt(ndimage.uniform_filter1d(np.square(sound), 320, axis=0).clip(0))
    sounding = (levels > np.percentile(levels, 99, axis=0) / 20).any(axis=1)
    return sound[ndimage.maximum_filter1d(sounding, round(0.3 * RATE))]


def copied(ending, save):
    return Way("copy", lambda folder, name, sound: save(folder / f"{name}.{ending}", sound))


WAYS = {
    "agent silent": Way("silent channel", silenced(AGENT, 0)),
    "caller silent": Way("silent channel", silenced(CALLER, 0)),
    "agent dies at 40%": Way("channel dies", silenced(AGENT, 0.4)),
    "caller dies at 40%": Way("channel dies", silenced(CALLER, 0.4)),
    "agent lost from 25% to 75%": Way("channel dies", silenced(AGENT, 0.25, 0.75)),
    "noise 5 dB under the caller": Way("never quiet", under(CALLER, "noise", 5)),
    "music 6 dB under the agent": Way("never quiet", under(AGENT, "music", 6)),
    "the mix on the caller's channel": Way(
        "both on one channel", stereo(lambda sound: sound @ [[1, 0], [1, 1]])
    ),
    "agent's file lacks its first 1.5 s": Way(
        "out of step", tracks(lambda sound: (sound[:, 0], sound[round(1.5 * RATE) :, 1]))
    ),
    "agent's file lacks its last third": Way(
        "lengths differ", tracks(lambda sound: (sound[:, 0], sound[: 2 * len(sound) // 3, 1]))
    ),
    "caller's channel 0.5 s late": Way("out of step", late(CALLER, 0.5)),
    "caller's channel 1.5 s late": Way("out of step", late(CALLER, 1.5)),
    "agent's channel 1.5 s late": Way("out of step", late(AGENT, 1.5)),
    "agent's channel 3 s late": Way("out of step", late(AGENT, 3)),
    "0.4 s of zeros inside three words": Way("time inserted", stereo(chopped)),
    "silences trimmed to 0.3 s": Way("time removed", stereo(trimmed)),
    "a third of the file": Way(
        "cut short", lambda folder, name, sound: cut(write(folder / f"{name}.wav", sound), 1 / 3)
    ),
    "sides swapped": Way("sides swapped", stereo(lambda sound: sound[:, ::-1])),
    "copy as MP3, 12 dB softer": copied("mp3", lambda path, sound: piped_mp3(path, sound / 4, 16_000)),
    "copy as Opus in WebM": copied("webm", lambda path, sound: encode(path, "libopus", sound)),
    "copy at 8 kHz, without its first 2 s": copied(
        "wav", lambda path, sound: write(path, sound[round(2.01 * RATE) :], 8000, subtype="ULAW")
    ),
}
