"""Simulated lines: seeded changes to the caller's audio that leave every time where it was."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import soxr

from turnlab._base import cache, checks, files
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import Track, frames
from turnlab.audio.vad import rms
from turnlab.audio.writing import sound_writer

#: In the order in which they act, each with its default amount and the range that it may have.
#: The amounts are dB (below the caller, or for echo below the agent), and the share of packets lost.
EFFECTS = {
    "background": (15.0, -20, 80),
    "echo": (20.0, 0, 80),
    "noise": (15.0, -20, 80),
    "gain": (-20.0, -60, 40),
    "telephone": (0.02, 0, 0.5),
}
ECHO_DELAY = 0.15
_RATE, _LINE_RATE, _PACKET = 16_000, 8_000, 160
_CACHE_VERSION = 1


def parse(condition: object) -> dict[str, float]:
    """The effects that a condition names, with their amounts, in the order in which they act.

    >>> parse("Telephone + noise:10"), parse("clean")
    ({'noise': 10.0, 'telephone': 0.02}, {})
    """
    found = {}
    for part in str(condition).lower().replace(" ", "").replace(":+", ":").split("+"):
        name, _, text = part.partition(":")
        checks.require_choice(name, "condition", ["clean", *EFFECTS])
        if name == "clean":
            continue
        default, low, high = EFFECTS[name]
        try:
            found[name] = float(text.removesuffix("db").replace(",", ".") or default)
        except ValueError:
            found[name] = math.nan
        if not low <= found[name] <= high:
            raise TurnlabError(
                f"Condition {part!r} needs a number from {low} to {high}, like {name}:{default:g}."
            )
    return {name: found[name] for name in EFFECTS if name in found}


def render(caller: Track, agent: Track | None, voice: Track, effects: Mapping[str, float], seed: int) -> Path:
    """A mono file in the cache with the caller's changed audio. ``voice`` speaks in the background."""
    if "echo" in effects and agent is None:
        raise TurnlabError(f"{caller.path} has no channel of the agent to make an echo from.")
    sources = [caller, agent if "echo" in effects else None, voice if "background" in effects else None]
    key = (_CACHE_VERSION, [track and track.identity() for track in sources], effects, seed)

    def write(path: Path) -> None:
        random = np.random.default_rng(int(files.hash_values(*key), 16))
        blocks = _add_room_effects(caller, agent, voice, effects, random)
        rate, codec = _RATE, "PCM_16"
        if "telephone" in effects:
            blocks, rate, codec = _telephone_line(blocks, effects["telephone"], random), _LINE_RATE, "ULAW"
        with sound_writer(path, rate, 1, subtype=codec, format="WAV") as append:
            for block in blocks:
                append(np.clip(block, -1, 32767 / 32768))

    path = cache.entry("audio", *key).with_suffix(".wav")
    cache.file(path, write)
    return path


def _add_room_effects(
    caller: Track,
    agent: Track | None,
    voice: Track,
    effects: Mapping[str, float],
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    share = {name: 10 ** (-amount / 20) for name, amount in effects.items()}
    level = _speech_level(caller) if effects.keys() & {"noise", "background"} else 0.0
    if "background" in effects:
        talk = np.concatenate(list(voice.blocks(_RATE))) * (
            level * share["background"] / _speech_level(voice)
        )
        shift = random.integers(len(talk))
    done = 0
    for block in caller.blocks(_RATE):
        if "background" in effects:
            block = block + talk.take(shift + done + np.arange(len(block)), mode="wrap")
        if "echo" in effects and agent is not None:
            start = done / _RATE - ECHO_DELAY
            echo = agent.read(start, start + len(block) / _RATE + 0.01, _RATE)[: len(block)]
            block = block + share["echo"] * echo
        if "noise" in effects:
            block = block + level * share["noise"] * random.standard_normal(len(block))
        done += len(block)
        yield (block / share.get("gain", 1.0)).astype(np.float32)


def _speech_level(track: Track) -> float:
    """The RMS of the track's louder stretches, so that its silences do not count."""
    levels = rms(track.blocks(_RATE), _RATE // 50)
    return (
        float(np.sqrt(np.square(levels[levels >= np.percentile(levels, 99) / 10]).mean()))
        if len(levels)
        else 0.0
    )


def _telephone_line(
    blocks: Iterator[np.ndarray], loss: float, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """300 to 3,400 Hz at 8 kHz. A lost 20 ms packet is silence."""
    from scipy import signal  # Slow to import.

    resampler = soxr.ResampleStream(_RATE, _LINE_RATE, 1)
    ended = itertools.chain(filter(len, blocks), [np.zeros(0, dtype=np.float32)])
    narrow = (resampler.resample_chunk(block, last=not len(block)) for block in ended)
    band = signal.butter(4, (300, 3400), "bandpass", fs=_LINE_RATE, output="sos")
    state = np.zeros((len(band), 2))
    for packets in frames(narrow, _PACKET, pad=True):
        sound, state = signal.sosfilt(band, packets.ravel(), zi=state)
        yield sound * (random.random(len(packets)) >= loss).repeat(_PACKET)
