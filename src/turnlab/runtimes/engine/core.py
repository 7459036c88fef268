"""What the engines share: their inputs, their event log and the virtual clock."""

import functools
import math
import typing
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numba import njit

from turnlab.live.timing import WINDOW as WINDOW

NEVER = math.inf
#: On a tie an input comes before a timer. A timer set this much early comes first.
EARLY = 1e-6
TIE = 1e-7


class Input(IntEnum):
    VOICED = 0  # A run of speech windows begins, however short it turns out.
    UNVOICED = 1
    VAD_START = 2
    VAD_STOP = 3
    ASK = 4  # LiveKit asks its audio model, shortly before the VAD stops.
    INTERIM = 5
    FINAL = 6
    STT_START = 7
    STT_END = 8
    RELEASE = 9
    SCORE = 10  # An interruption score.
    AGENT_START = 11
    AGENT_END = 12
    CALL_END = 13


class Kind(IntEnum):
    SPEECH_START = 0
    SPEECH_END = 1
    COMMIT = 2
    DROPPED = 3
    NEVER_COMMITTED = 4
    AGENT_START = 5
    AGENT_END = 6
    CANDIDATE = 7
    CONFIRMED = 8
    CANCELLED = 9
    PAUSE = 10
    RESUME = 11
    STOP = 12


class Cause(IntEnum):
    VAD = 0
    SILENCE = 1
    DELAY = 2
    SHORT_DELAY = 3
    TIMEOUT = 4
    MODEL = 5
    TRANSCRIPT = 6
    STT = 7
    STT_WAIT = 8
    WATCHDOG = 9
    RELEASE = 10
    COMMIT = 11
    WORDS = 12
    UNINTERRUPTIBLE = 13
    RECORDING = 14
    UNCONFIRMED = 15
    STILL_SPEAKING = 16
    UNDECIDED = 17


class Row:
    """One input."""

    time: float = 0.0
    kind: int = 0
    #: The edge of speech that it reports: an onset, or the end of the last word or speech window.
    since: float = math.nan
    score: float = math.nan
    #: When the adapter learns that the pause which begins here is an end, or when its own wait is over.
    finished_at: float = NEVER
    #: A transcript's words as split on spaces, and with each Chinese, Japanese or Thai character as one.
    words: int = 0
    tokens: int = 0
    #: A final transcript is the provider's last for the utterance; agent speech may be interrupted.
    flag: bool = False
    #: Agent speech is the first of its call.
    first: bool = False


class Event:
    time: float = 0.0
    kind: int = 0
    cause: int = 0
    generation: int = 0


class Call:
    """The state that every engine keeps. A subclass adds its options and its own state."""

    has_stt: bool = False
    model_lag: float = 0.0

    logged: int = 0
    generation: int = 0
    speaking: bool = False
    #: Something was heard since the last commit.
    pending: bool = False

    #: The agent has an utterance under way, audible or not.
    agent: bool = False
    agent_generation: int = 0
    interruptible: bool = False
    paused: bool = False
    #: The utterance's recorded end passed while it was paused.
    overdue: bool = False
    candidate: bool = False


def rows(shape: type, count: int = 1, **values: Any) -> np.ndarray:
    """An array of records with the annotated fields and the defaults of ``shape``."""
    blank = _blank(shape)
    table = np.tile(blank.view(np.uint8), count).view(blank.dtype)
    for name, value in values.items():
        table[name] = value
    return table


@functools.cache
def _blank(shape: type) -> np.ndarray:
    fields = typing.get_type_hints(shape)
    defaults = tuple(getattr(shape, name) for name in fields)
    return np.array([defaults], np.dtype(list(fields.items()), align=True))


@njit(cache=True)
def emit(s: Call, log: np.ndarray, now: float, kind: Kind, cause: int) -> None:
    event = log[s.logged]
    event.time, event.kind, event.cause = now, kind.value, cause
    event.generation = s.agent_generation if kind.value >= Kind.AGENT_START.value else s.generation
    s.logged += 1


@njit(cache=True)
def commit(s: Call, log: np.ndarray, now: float, cause: int) -> None:
    s.generation += 1
    s.pending = False
    emit(s, log, now, Kind.COMMIT, cause)


@njit(cache=True)
def next_window(origin: float, time: float) -> float:
    """The first end of a window at or after ``time``. ``origin`` is the edge of any window."""
    return origin + math.ceil((time - origin - TIE) / WINDOW) * WINDOW


@njit(inline="always")
def play(
    inputs: np.ndarray,
    fresh: np.ndarray,
    log: np.ndarray,
    on_input: Callable[..., None],
    next_timer: Callable[..., float],
    on_timer: Callable[..., None],
) -> int:
    """Jump from each input or timer to the next. Waits that outlast a call are played out."""
    state = fresh.copy()
    s = state[0]
    for row in inputs:
        over = row.kind == Input.CALL_END.value
        until = NEVER if over else row.time - TIE
        while next_timer(s) < until:
            on_timer(s, log, next_timer(s))
        if not over:
            on_input(s, log, row)
            continue
        if s.pending:
            cause = Cause.STILL_SPEAKING if s.speaking else Cause.UNDECIDED
            emit(
                s,
                log,
                max(log[s.logged - 1].time if s.logged else 0.0, row.time),
                Kind.NEVER_COMMITTED,
                cause,
            )
        logged = s.logged
        state[0] = fresh[0]
        s.logged = logged
    return s.logged
