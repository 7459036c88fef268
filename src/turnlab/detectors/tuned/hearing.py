"""From audio to a tuned score. An export carries this very code, so it needs only numpy and Python 3.10."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from turnlab.detectors.models.log_mel import MODEL_RATE, log_mel

HEARD_SECONDS = 8


def heard_until(time: float, pause_start: float, tail: float) -> float:
    """A head hears ``tail`` seconds of a pause, however much later a runtime asks."""
    return min(time, pause_start + tail)


def heard_part(audio: np.ndarray, rate: int, time: float, pause_start: float, tail: float) -> np.ndarray:
    """What a head hears of the ``audio`` that has arrived by ``time``."""
    unheard = round((time - heard_until(time, pause_start, tail)) * rate)
    return audio[: max(len(audio) - unheard, 0)][-HEARD_SECONDS * rate :]


def encode(session: Any, audio: np.ndarray, rate: int, resample: Any) -> np.ndarray:
    """The encoder's 1,536 numbers for float audio."""
    if rate != MODEL_RATE and len(audio):
        audio = resample(audio, rate, MODEL_RATE)
    (encoding,) = session.run(None, {"input_features": log_mel(audio)[None]})
    return encoding


def chance_of_end(head: Sequence[float] | np.ndarray, encoding: np.ndarray) -> float:
    """A head is a weight for each number of an encoding, and then a bias."""
    log_odds = np.dot(head, np.append(encoding, 1.0))
    return float(np.exp(-np.logaddexp(0, -log_odds)))
