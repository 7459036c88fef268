"""Calling a detector once, and checking what it returns. Nothing here is cached."""

import math
import time
from typing import Any

import numpy as np

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.detectors.protocol import END_OF_TURN, Detector, Facts, Heard, QueriedDetector

#: A detector may fill its last frame with zeros, and so date it up to this long after the audio's end.
_LONGEST_FRAME = 1.0

#: ``time`` (call clock), ``signal`` and ``value`` as lists; ``compute``, the seconds one value took; and
#: ``agent_silent``, whether the agent's channel held nothing.
Answer = dict[str, Any]


def load(detector: Detector) -> None:
    """Open the model, if the detector has one to open. It is not part of the time an answer takes."""
    if hasattr(detector, "load"):
        detector.load()


def ask(detector: Detector, heard: Heard, call_id: str) -> Answer:
    """The detector's checked answer to ``heard``. An error names the detector, the time and the call."""
    where = f"{detector.facts.name} at {heard.time:.2f} s of call {call_id!r}"
    agent_silent = not heard.agent.any()
    load(detector)
    began = time.perf_counter()
    try:
        given = detector.query(heard) if isinstance(detector, QueriedDetector) else detector.trace(heard)
    except TurnlabError as error:
        raise TurnlabError(f"{where}: {error}") from error
    except Exception as error:
        error.add_note(f"Raised by {where}.")
        raise
    seconds = time.perf_counter() - began

    if isinstance(detector, QueriedDetector):
        frames = _checked_score(given, detector.facts, heard, where)
    else:
        frames = _checked_trace(given, detector.facts, heard, where)
    return {"compute": seconds / max(len(set(frames["time"])), 1), "agent_silent": agent_silent, **frames}


def compute_seconds(answer: Answer) -> float:
    """How long the whole answer took when it was first computed."""
    return float(answer["compute"] * max(len(set(answer["time"])), 1))


def _checked_score(score: Any, facts: Facts, heard: Heard, where: str) -> dict[str, list[Any]]:
    if isinstance(score, bool | np.bool_) or getattr(score, "shape", None) in ((), (1,)):
        score = float(np.ravel(score)[0])
    if score is not None and not checks.is_number(score):
        raise TurnlabError(f"{where} returned {score!r:.80}. A score is a finite number, or None to abstain.")
    return {
        "time": [heard.time + facts.look_ahead],
        "signal": [END_OF_TURN if END_OF_TURN in facts.signals else next(iter(facts.signals))],
        "value": [-math.inf if score is None else float(score)],
    }


def _checked_trace(trace: Any, facts: Facts, heard: Heard, where: str) -> dict[str, list[Any]]:
    checks.require_columns(trace, where, ["time", "signal", "value"])
    checks.require_among(trace, "signal", facts.signals, where, "time")
    times = checks.numbers(trace, "time", where, "time")
    values = checks.numbers(trace, "value", where, "time")
    outside = (times < 0) | (times > heard.time - heard.start + _LONGEST_FRAME)
    fix = "A trace's times are seconds from the first sample it was given."
    checks.refuse_rows(trace, outside, where, "time is outside the audio", ["time"], fix)
    return {
        "time": np.round(heard.start + times + facts.look_ahead, 6).tolist(),
        "signal": trace["signal"].tolist(),
        "value": values.tolist(),
    }
