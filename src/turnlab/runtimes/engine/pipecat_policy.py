"""Pipecat with the export's own stop strategy, a policy whose waits count from the end of speech."""

import numpy as np
from numba import njit

from turnlab.runtimes.engine import stages
from turnlab.runtimes.engine.core import EARLY, NEVER, TIE, Cause, Input, Kind, Row, commit, emit, play
from turnlab.runtimes.engine.pipecat import Controller


class State(Controller):
    delay: float = 0.0
    timeout: float = 0.0

    #: The strategy is waiting out a pause, and the policy's wait for it is over.
    in_pause: bool = False
    complete: bool = False
    wait_cause: int = 0


@njit(cache=True)
def _leave_pause(s: State) -> None:
    s.in_pause = s.complete = s.finalized = False
    s.wait_at = s.stt_at = NEVER


@njit(cache=True)
def _open(s: State, log: np.ndarray, now: float, cause: Cause) -> None:
    if not s.turn_open:
        s.turn_open, s.pending, s.has_text, s.bot_speaking = True, True, False, False
        stages.stop(s, log, now, cause)


@njit(cache=True)
def _close(s: State, log: np.ndarray, now: float, cause: int) -> None:
    _leave_pause(s)
    s.has_text = False
    if s.turn_open:
        s.turn_open = False
        commit(s, log, now, cause)


@njit(cache=True)
def _try_close(s: State, log: np.ndarray, now: float, cause: int) -> None:
    transcribed = s.has_text and (s.finalized or s.stt_at == NEVER)
    if s.complete and (transcribed or not s.wait_for_transcript):
        _close(s, log, now, cause)


@njit(cache=True)
def _vad_stops(s: State, log: np.ndarray, row: Row) -> None:
    s.speaking, s.in_pause = False, True
    emit(s, log, row.time, Kind.SPEECH_END, Cause.VAD)
    stages.cancel(s, log, row.time, Cause.UNCONFIRMED)
    if row.finished_at == NEVER:
        due, cause = row.since + s.timeout, Cause.TIMEOUT
    elif row.finished_at > row.since + s.delay:
        due, cause = row.finished_at, Cause.MODEL
    else:
        due, cause = row.since + s.delay, Cause.DELAY
    if due <= row.time + TIE:
        due, cause = row.time, Cause.SILENCE
    s.wait_at, s.wait_cause = max(due - EARLY, row.time), cause.value
    s.stt_at = max(row.since + s.stt_latency - EARLY, row.time)


@njit(cache=True)
def _transcript(s: State, log: np.ndarray, row: Row) -> None:
    final = row.kind == Input.FINAL.value
    needed = s.min_words if s.bot_speaking else min(s.min_words, 1)
    if (final or s.use_interim) and row.words >= needed:
        _open(s, log, row.time, Cause.TRANSCRIPT)
    s.finalized = final and (s.finalized or row.flag)
    if final and row.words:
        s.has_text = True
        if not s.speaking and not s.in_pause:  # The VAD missed these words, so there is no score.
            s.in_pause, s.wait_at, s.wait_cause = True, row.time + s.timeout, Cause.TIMEOUT.value
        _try_close(s, log, row.time, Cause.TRANSCRIPT.value)


@njit(cache=True)
def _on_input(s: State, log: np.ndarray, row: Row) -> None:
    now = row.time
    if row.kind == Input.VAD_START.value:
        s.speaking = s.pending = True
        emit(s, log, now, Kind.SPEECH_START, Cause.VAD)
        stages.suspect(s, log, now, Cause.VAD)
        if not s.min_words:
            _open(s, log, now, Cause.VAD)
        _leave_pause(s)
    elif row.kind == Input.VAD_STOP.value:
        _vad_stops(s, log, row)
    elif row.kind == Input.INTERIM.value or row.kind == Input.FINAL.value:
        _transcript(s, log, row)
    else:
        if row.kind == Input.AGENT_START.value:
            stages.begin(s, log, now, s.enable_interruptions and row.flag)
            s.bot_speaking = True
        elif row.kind == Input.AGENT_END.value:
            stages.run_out(s, log, now)
            s.bot_speaking = False
        return
    s.watchdog_at = now + s.watchdog


@njit(cache=True)
def _next_timer(s: State) -> float:
    return min(s.wait_at, s.stt_at, s.watchdog_at)


@njit(cache=True)
def _on_timer(s: State, log: np.ndarray, now: float) -> None:
    if now == s.stt_at:
        s.stt_at = NEVER
        _try_close(s, log, now, Cause.STT_WAIT.value)
    elif now == s.wait_at:
        s.wait_at, s.complete = NEVER, True
        _try_close(s, log, now, s.wait_cause)
    else:
        s.watchdog_at = NEVER
        if s.turn_open and not s.speaking:
            _close(s, log, now, Cause.WATCHDOG.value)


@njit(cache=True)
def run(inputs: np.ndarray, fresh: np.ndarray, log: np.ndarray) -> int:
    return play(inputs, fresh, log, _on_input, _next_timer, _on_timer)
