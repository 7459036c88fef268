"""Whisper's input. An export carries this very code, so it needs only numpy and Python 3.10."""

import functools

import numpy as np

MODEL_RATE = 16_000
FRAME, HOP, MELS = 400, 160, 80


def log_mel(audio: np.ndarray, seconds: int = 8) -> np.ndarray:
    """Whisper's log-mel features, shaped (80, 100 a second), of the last ``seconds``. Padding goes in front.

    The model magnifies the last digit. Double precision keeps that the same from one machine to the next.
    """
    samples = seconds * MODEL_RATE
    padded = np.pad(audio[-samples:].astype(float), (max(samples - len(audio), 0), 0))
    padded = (padded - padded.mean()) / np.sqrt(padded.var() + 1e-7)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(padded, FRAME // 2, "reflect"), FRAME)
    spectrum = np.fft.rfft(frames[::HOP][:-1] * np.hanning(FRAME + 1)[:-1])
    power = mel_filters() @ (spectrum.real**2 + spectrum.imag**2).T
    level = np.log10(np.maximum(power, 1e-10))
    return ((np.maximum(level, level.max() - 8) + 4) / 4).astype(np.float32)


@functools.cache
def mel_filters() -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(MODEL_RATE / 2 / 1000) / step, MELS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))[:, None]
    hertz = np.fft.rfftfreq(FRAME, 1 / MODEL_RATE)
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.maximum(np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)), 0)
    return triangles * 2 / (high - low)
