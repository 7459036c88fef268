"""Sounds that no voice model makes: coughs, room noise, and speech that is distant or dying away."""

import dataclasses

import numpy as np
from scipy import signal

from tools.demo.speech import MS, RATE, Clip, gain, trim


def cough(rng: np.random.Generator) -> Clip:
    """One or two bursts of noise with a sharp attack and a resonance of the throat."""
    bursts = []
    strengths = [1.0, 0.7] if rng.integers(1, 3) == 2 else [1.0]
    for strength in strengths:
        time = np.arange(rng.integers(200, 300) * MS) / RATE
        noise = rng.standard_normal(len(time))
        throat = rng.uniform(350, 600)
        body = _band(noise, throat, 1.5 * throat) + 0.7 * _band(noise, 900, 3500)
        bursts.append(strength * body * (1 - np.exp(-time / 0.006)) * np.exp(-time / rng.uniform(0.07, 0.1)))
    samples = _unit(np.concatenate(bursts))
    return trim(Clip(samples, (), np.zeros(1, dtype=int)))


def room_noise(samples: int, rng: np.random.Generator) -> np.ndarray:
    """Steady noise with an RMS of 1, falling towards the high frequencies."""
    return _unit(signal.lfilter([1], [1, -0.7], _band(rng.standard_normal(samples), 100, 7000)))


def muffled(clip: Clip) -> Clip:
    """The clip as heard from across a room."""
    return dataclasses.replace(clip, samples=_unit(_band(clip.samples, 150, 2500)))


def dying_away(clip: Clip) -> Clip:
    """The clip with its last 0.7 s falling by 10 dB."""
    left = np.arange(len(clip.samples))[::-1] / RATE
    return dataclasses.replace(clip, samples=clip.samples * np.interp(left, [0, 0.7], [gain(-10), 1]))


def _band(samples: np.ndarray, low: float, high: float) -> np.ndarray:
    return signal.sosfilt(signal.butter(2, [low, high], "bandpass", fs=RATE, output="sos"), samples)


def _unit(samples: np.ndarray) -> np.ndarray:
    return samples / np.sqrt(np.mean(np.square(samples)))
