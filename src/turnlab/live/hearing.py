"""From audio to a tuned score. An export carries this very code, so it needs only numpy and Python 3.10."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from .log_mel import MODEL_RATE, log_mel


class Head:
    """The tuned model for new callers, from the parsed content of its ``detector.json``."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        model = manifest["model"]
        #: It hears so many seconds of audio, which end ``tail`` seconds into the pause.
        self.seconds: int = model.get("seconds", 8)
        self.tail: float = model["tail"]
        if "heads" in model:  # The first format.
            self.weights = np.array(model["heads"][-1])
        else:
            self.weights = stored_array(manifest["arrays"]["-1/head"])

    def score(
        self, session: Any, audio: np.ndarray, rate: int, time: float, pause_start: float, resample: Any
    ) -> float:
        """The chance that the turn is over, from the float ``audio`` that has arrived by ``time``."""
        heard = heard_part(audio, rate, time - heard_until(time, pause_start, self.tail), self.seconds)
        return chance_of_end(self.weights, encode(session, heard, rate, self.seconds, resample))


def stored_array(packed: Mapping[str, Any]) -> np.ndarray:
    return np.frombuffer(base64.b64decode(packed["data"]), packed["dtype"]).reshape(packed["shape"])


def heard_until(time: float, pause_start: float, tail: float) -> float:
    """A head hears ``tail`` seconds of a pause, however much later a runtime asks."""
    return min(time, pause_start + tail)


def heard_part(audio: np.ndarray, rate: int, unheard: float, seconds: int) -> np.ndarray:
    """The ``seconds`` of audio that come before its last ``unheard`` seconds."""
    return audio[: max(len(audio) - round(unheard * rate), 0)][-seconds * rate :]


def encode(session: Any, audio: np.ndarray, rate: int, seconds: int, resample: Any) -> np.ndarray:
    """The encoder's 1,536 numbers for float audio."""
    if rate != MODEL_RATE and len(audio):
        audio = resample(audio, rate, MODEL_RATE)
    (encoding,) = session.run(None, {"input_features": log_mel(audio, seconds)[None]})
    return encoding


def chance_of_end(head: np.ndarray, encoding: np.ndarray) -> float:
    """A head is a weight for each number of an encoding, and then a bias."""
    log_odds = np.dot(head, np.append(encoding, 1.0))
    return float(np.exp(-np.logaddexp(0, -log_odds)))
