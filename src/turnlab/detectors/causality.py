"""The causality audit: a score at time t must not change when what follows t does."""

import dataclasses
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.detectors.inference import ask
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import Detector, QueriedDetector
from turnlab.detectors.registry import Source, resolve
from turnlab.detectors.runner import Questions
from turnlab.detectors.scoring import TRANSCRIPT_LAG, sampled_moments

CAUSAL, PEEKS, UNREPEATABLE, UNTESTED = "causal", "peeks", "not repeatable", "no scores yet"
#: Seconds after the cut. They differ, because the length of the audio gives away how long a pause lasts.
_FUTURES = {"real": 3.0, "silence": 1.5, "noise": 4.0}


def audit(
    corpus: Corpus, detector: Source, *, cuts: int = 10, tolerance: float = 1e-4, seed: int = 0
) -> pd.DataFrame:
    """Test whether a detector peeks: replace what follows a time, and compare its scores up to that time.

    Nothing is read from the cache.

    Args:
        corpus: The calls.
        detector: Any form that ``resolve`` takes.
        cuts: How many times to sample.
        tolerance: A score that moves by more than this has changed.
        seed: Fixes the sampled times.

    Returns:
        A row for each cut: ``call_id``, ``cut``, ``compared`` and ``changed`` (scores), ``largest_change``
        and ``verdict``. That is "causal" or "peeks", or "not repeatable" if the real call gives other
        scores a second time, or "no scores yet".

    Raises:
        TurnlabError: If the corpus has no pause at which the detector can be asked.
    """
    checks.require_count(cuts, "cuts")
    if not checks.is_number(tolerance) or tolerance < 0:
        raise TurnlabError(f"tolerance must be a number, 0 or more, not {tolerance!r}.")
    model, random = resolve(detector), np.random.default_rng(seed)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for asked, moment in sampled_moments(corpus, model, cuts, random):
            cut = moment.time
            if not isinstance(model, QueriedDetector):
                cut = round(max(moment.pause_start + random.uniform(-0.5, 0.5), moment.start + 0.2), 3)
            real, again, *replaced = (
                _scores_until(
                    cut, model, _with_future(asked, model, moment, cut, future, folder), moment, future
                )
                for future in ("real", "real", "silence", "noise")
            )
            drift, change = _changes(real, [again]), _changes(real, replaced)
            rows.append(
                {
                    "call_id": asked.call["call_id"],
                    "cut": cut,
                    "compared": len(change),
                    "changed": int((change > tolerance).sum()),
                    "largest_change": float(change.max(initial=0.0)),
                    "verdict": _verdict(drift, change, tolerance),
                }
            )
    return pd.DataFrame(rows)


def _verdict(drift: np.ndarray, change: np.ndarray, tolerance: float) -> str:
    if (drift > tolerance).any():
        return UNREPEATABLE
    if (change > tolerance).any():
        return PEEKS
    return CAUSAL if len(change) else UNTESTED


def _with_future(
    asked: Questions, model: Detector, moment: Moment, cut: float, future: str, folder: str
) -> Listener:
    """The call with another future, as a recording, so that the audit covers what feeds the detector too.

    It is written at the detector's own rate: a resampler looks a few milliseconds ahead.
    """
    source = Listener(asked.call, asked.words, model.facts, TRANSCRIPT_LAG)
    call: dict[str, Any] = {key: asked.call[key] for key in ("call_id", "language")}
    random, begins = np.random.default_rng(0), math.floor(moment.start)
    for who, track in {"caller": source.caller, "agent": source.agent}.items():
        if track is not None:
            samples = track.read(begins, cut + max(_FUTURES.values()), source.rate)
            later = samples[math.ceil((cut - begins) * source.rate) + 1 :]
            if future != "real":
                later[:] = random.uniform(-0.9, 0.9, len(later)) if future == "noise" else 0.0
            soundfile.write(path := Path(folder, f"{who}.wav"), samples, source.rate, subtype="FLOAT")
            call |= {f"{who}_audio": path, f"{who}_offset": begins}
    words = asked.words if future == "real" else asked.words[asked.words["end"] <= cut]
    if future == "noise":
        starts = cut + 0.01 + 0.25 * np.arange(12)
        spoken = {"speaker": ["caller", "agent"] * 6, "text": ["and", "right", "seven"] * 4}
        words = pd.concat([words, pd.DataFrame({"start": starts, "end": starts + 0.1, **spoken})])
    return Listener(call, words, model.facts, TRANSCRIPT_LAG)


def _scores_until(cut: float, model: Detector, listener: Listener, moment: Moment, future: str) -> pd.Series:
    later = dataclasses.replace(moment, time=cut + _FUTURES[future], silent_from=math.inf)
    answer = ask(model, listener.hear(later), listener.call["call_id"])
    if isinstance(model, QueriedDetector):  # Asked about the future first, in case it remembers.
        return pd.Series(ask(model, listener.hear(moment), listener.call["call_id"])["value"])
    trace = pd.DataFrame({key: answer[key] for key in ("time", "signal", "value")})
    return trace[trace["time"] <= cut].groupby(["signal", "time"])["value"].last()


def _changes(real: pd.Series, others: list[pd.Series]) -> np.ndarray:
    """The largest change of each score. One that comes, goes or turns to an abstention changes infinitely."""
    table = pd.concat([real, *others], axis=1).to_numpy(dtype=float)
    with np.errstate(invalid="ignore"):
        moved = np.where(table[:, 1:] == table[:, :1], 0.0, np.abs(table[:, 1:] - table[:, :1]))
    return np.where(np.isnan(moved), np.inf, moved).max(axis=1)
