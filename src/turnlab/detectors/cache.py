"""A detector's answers for one call, each computed once and then read from the cache."""

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.detectors.inputs import Listener, Moment
from turnlab.detectors.protocol import END_OF_TURN, Detector, Heard, QueriedDetector

#: Raise it when a change in turnlab changes what a detector hears.
_CACHE_VERSION = 2
_SAVE_EVERY_SECONDS = 10
#: A detector may fill its last frame with zeros, and so date it up to this long after the audio's end.
_LONGEST_FRAME = 1.0

#: ``time`` (call clock), ``signal`` and ``value`` as lists; ``compute``, the seconds one value took; and
#: ``agent_silent``, whether the agent's channel held nothing.
Answer = dict[str, Any]


def answers(
    detector: Detector, listener: Listener, moments: Sequence[Moment], repetition: object = 0
) -> list[Answer]:
    """Answers are filed under the call's content, the detector's facts, the repetition and the moment."""
    path = None
    if detector.facts.version is not None and moments:
        facts = dataclasses.asdict(detector.facts)
        path = files.cache_file("answers", _CACHE_VERSION, facts, listener.identity(), repetition)
    known: dict[str, Answer] = (path and files.read_cached(path)) or {}
    keys = [" ".join(f"{value:.6f}" for value in vars(moment).values()) for moment in moments]
    missing = {key: moment for key, moment in zip(keys, moments, strict=True) if key not in known}
    listener.expect(missing.values())
    saved, stored = time.monotonic(), len(known)
    try:
        for key, moment in missing.items():
            known[key] = ask(detector, listener.hear(moment), listener.call["call_id"])
            if path and time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                files.write_json(path, known, indent=None)
                saved, stored = time.monotonic(), len(known)
    finally:
        if path and len(known) > stored:
            files.write_json(path, known, indent=None)
    return [known[key] for key in keys]


def load(detector: Detector) -> None:
    """Open the model, if the detector has one to open. It is not part of the time an answer takes."""
    if opener := getattr(detector, "load", None):
        opener()


def ask(detector: Detector, heard: Heard, call_id: str) -> Answer:
    """One checked answer, with no cache."""
    facts, queried = detector.facts, isinstance(detector, QueriedDetector)
    where = f"{facts.name} at {heard.time:.2f} s of call {call_id!r}"
    agent_silent = not heard.agent.any()
    load(detector)
    began = time.perf_counter()
    try:
        given: Any = detector.query(heard) if queried else detector.trace(heard)  # type: ignore[union-attr]
    except TurnlabError as error:
        raise TurnlabError(f"{where}: {error}") from error
    except Exception as error:
        error.add_note(f"Raised by {where}.")
        raise
    answer = {"compute": time.perf_counter() - began, "agent_silent": agent_silent}

    if queried:
        if isinstance(given, bool | np.bool_) or getattr(given, "shape", None) in ((), (1,)):
            given = float(np.ravel(given)[0])
        if given is not None and not checks.is_number(given):
            raise TurnlabError(
                f"{where} returned {given!r:.80}. A score is a finite number, or None to abstain."
            )
        signal = END_OF_TURN if END_OF_TURN in facts.signals else next(iter(facts.signals))
        value = -math.inf if given is None else float(given)
        return answer | {"time": [heard.time + facts.look_ahead], "signal": [signal], "value": [value]}

    checks.require_columns(given, where, ["time", "signal", "value"])
    checks.require_among(given, "signal", facts.signals, where, "time")
    times, values = (checks.numbers(given, column, where, "time") for column in ("time", "value"))
    outside = (times < 0) | (times > heard.time - heard.start + _LONGEST_FRAME)
    fix = "A trace's times are seconds from the first sample it was given."
    checks.refuse_rows(given, outside, where, "time is outside the audio", ["time"], fix)
    return answer | {
        "time": np.round(heard.start + times + facts.look_ahead, 6).tolist(),
        "signal": given["signal"].tolist(),
        "value": values.tolist(),
        "compute": answer["compute"] / max(len(np.unique(times)), 1),
    }
