"""A log's commits, speech edges and probabilities, less the values that cannot be true."""

from math import isnan
from typing import Any

from turnlab.formats.logs.records import NAN, Record, Session

#: No caller waits this many seconds. Such a delay was measured from an earlier turn, or is in milliseconds.
LONGEST_DELAY = 60.0
STAGES = ("transcription_delay", "generation_delay", "synthesis_delay")


def delay(session: Session, record: Record, name: str, value: float, *, zero_is_real: bool = False) -> float:
    """``value``, or NaN if it is impossible."""
    value = round(value, 6)
    if value < 0:
        return session.reject(record, f"{name} is negative", value)
    if value == 0 and not zero_is_real:
        return session.reject(record, f"{name} is 0.0, which means unmeasured", value)
    if value > LONGEST_DELAY:
        return session.reject(record, f"{name} is over {LONGEST_DELAY:g} s", value)
    return value


def logged_delay(session: Session, record: Record, key: str, *, zero_is_real: bool = False) -> float:
    """A field that holds a delay, or NaN if it is absent or impossible."""
    return delay(session, record, key, session.number(record, key), zero_is_real=zero_is_real)


def audio_time(session: Session, record: Record, key: str) -> float:
    """A required field that counts the audio since a stream began, or NaN if it is impossible."""
    time = session.number(record, key, required=True)
    return session.reject(record, f"{key} is negative", time) if time < 0 else time


def in_order(session: Session, record: Record, start: float, stop: float) -> bool:
    """False, and listed as impossible, if speech stops before it starts. Unknown times pass."""
    if stop < start:
        session.reject(record, "speech stops before it starts", f"by {start - stop:.3f} s")
    return not stop < start


def add_edge(session: Session, edge: str, time: float) -> None:
    """The runtime heard the caller's speech ``"start"`` or ``"end"``."""
    if not isnan(time):
        session.add("edges", edge=edge, time=time)


def add_event(session: Session, kind: str, time: float) -> None:
    """A party took the floor or fell silent."""
    if not isnan(time):
        session.add("events", kind=kind, time=time)


def add_commit(
    session: Session, logged_at: float, commit: float, speech_start: float = NAN, speech_end: float = NAN
) -> dict[str, Any]:
    """A commit whose time is NaN stays a row: it happened, near ``logged_at``, and may have been a cutoff."""
    times = {"speech_start": speech_start, "speech_end": speech_end, "commit": commit, "reply_start": NAN}
    return session.add("commits", logged_at=logged_at, **times)


def add_reply(session: Session, record: Record, commit: dict[str, float], start: float) -> None:
    """The agent's speech began at ``start``, in answer to ``commit``."""
    if not isnan(delay(session, record, "the time from commit to reply", start - commit["commit"])):
        commit["reply_start"] = start


def add_prediction(session: Session, record: Record, time: float, key: str, threshold: float = NAN) -> float:
    """The turn model gave the probability in the field ``key`` at ``time``. Returns it, or else NaN."""
    probability = session.number(record, key, required=True)
    if probability < 0 or probability > 1:
        return session.reject(record, f"{key} is not between 0 and 1", probability)
    if not isnan(time + probability):
        session.add("predictions", time=time, probability=probability, threshold=threshold)
    return probability
