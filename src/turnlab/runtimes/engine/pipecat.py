"""The turn rules of Pipecat. Its waits add up: they begin when the VAD has stopped."""

import numpy as np
from numba import njit

from turnlab.runtimes.engine import stages
from turnlab.runtimes.engine.core import EARLY, NEVER, Call, Cause, Input, Kind, Row, commit, emit, play

#: The stock strategy has no option for it.
SMART_TURN_THRESHOLD = 0.5


class Controller(Call):
    """The options and the state that do not depend on the stop strategy."""

    stt_latency: float = 0.0
    wait_for_transcript: bool = True
    watchdog: float = 0.0
    min_words: int = 0
    use_interim: bool = True
    enable_interruptions: bool = True

    turn_open: bool = False
    bot_speaking: bool = False
    has_text: bool = False
    finalized: bool = False

    wait_at: float = NEVER
    stt_at: float = NEVER
    watchdog_at: float = NEVER


class State(Controller):
    smart_turn: bool = False
    #: From the VAD's stop: the speech timeout, or the silence after which Smart Turn gives up.
    wait: float = 0.0
    stop_secs: float = 0.0
    #: New speech makes the Smart Turn strategy forget the transcript so far.
    forgets_text: bool = False

    vad_stopped: bool = False
    seen_stop_secs: float = 0.0
    #: The strategy's own wait is over, or its model has said "finished".
    complete: bool = False
    stt_waited: bool = False
    score: float = 0.0
    stt_deadline: float = 0.0
    busy_until: float = 0.0
    #: An interruption discards the transcripts that are queued behind it.
    flushed_at: float = 0.0

    verdict_at: float = NEVER


@njit(cache=True)
def _discard(s: State) -> None:
    s.complete = s.finalized = s.vad_stopped = s.stt_waited = False
    s.stt_at = NEVER
    if not s.smart_turn:
        s.wait_at = NEVER


@njit(cache=True)
def _open(s: State, log: np.ndarray, now: float, cause: Cause) -> None:
    """Opening a turn is the barge-in."""
    if not s.turn_open:
        s.turn_open, s.pending, s.has_text, s.bot_speaking = True, True, False, False
        s.flushed_at = now if s.enable_interruptions else 0.0
        _discard(s)
        stages.stop(s, log, now, cause)


@njit(cache=True)
def _close(s: State, log: np.ndarray, now: float, cause: Cause) -> None:
    if s.turn_open and not s.speaking:
        s.turn_open = s.has_text = False
        _discard(s)
        s.wait_at = NEVER
        commit(s, log, now, cause)


@njit(cache=True)
def _try_close(s: State, log: np.ndarray, now: float, cause: Cause) -> None:
    if not s.complete or (s.wait_for_transcript and not s.has_text):
        return
    if not s.smart_turn:
        if s.stt_waited:
            _close(s, log, now, cause)
    elif s.finalized or not s.wait_for_transcript or s.stt_at == NEVER:
        s.stt_at = NEVER
        _close(s, log, now, cause)


@njit(cache=True)
def _verdict(s: State, log: np.ndarray, now: float) -> None:
    s.verdict_at, s.complete = NEVER, s.score > SMART_TURN_THRESHOLD
    if s.complete:
        s.wait_at = NEVER
    s.stt_at = max(now, s.stt_deadline)
    _try_close(s, log, now, Cause.MODEL if s.model_lag > 0 else Cause.SILENCE)


@njit(cache=True)
def _vad_stops(s: State, log: np.ndarray, row: Row, now: float) -> None:
    s.speaking, s.vad_stopped, s.seen_stop_secs = False, True, s.stop_secs
    emit(s, log, now, Kind.SPEECH_END, Cause.VAD)
    stages.cancel(s, log, now, Cause.UNCONFIRMED)
    s.stt_deadline = now - s.stop_secs + s.stt_latency - EARLY
    if s.smart_turn:
        s.score, s.verdict_at, s.wait_at = row.score, now + s.model_lag, now + s.wait - EARLY
    else:
        s.complete, s.wait_at = False, now + s.wait - EARLY
        s.stt_waited = s.finalized or s.stt_deadline <= now
        s.stt_at = NEVER if s.stt_waited else s.stt_deadline


@njit(cache=True)
def _final(s: State, log: np.ndarray, row: Row, now: float) -> None:
    s.has_text, s.finalized = True, s.finalized or row.flag
    if s.smart_turn:
        if row.flag:
            _try_close(s, log, now, Cause.TRANSCRIPT)
        elif s.stt_waited and s.complete:
            _close(s, log, now, Cause.TRANSCRIPT)
            return
        if not s.speaking and not s.vad_stopped:  # No VAD stop to go by, so the model is skipped.
            s.complete, s.stt_at = True, now + max(s.stt_latency - s.seen_stop_secs, 0.0)
        return
    if row.flag:
        s.stt_waited, s.stt_at = True, NEVER
    if s.complete and s.stt_waited:
        _try_close(s, log, now, Cause.TRANSCRIPT)
    elif not s.speaking and not s.vad_stopped:
        s.stt_waited, s.complete, s.wait_at = True, False, now + s.wait


@njit(cache=True)
def _on_input(s: State, log: np.ndarray, row: Row) -> None:
    if row.kind <= Input.UNVOICED.value or Input.STT_START.value <= row.kind <= Input.SCORE.value:
        return
    # While the model runs, the aggregator takes no frame. They all come in when it has answered.
    while s.verdict_at < NEVER:
        s.busy_until = _next_timer(s)
        _on_timer(s, log, s.busy_until)
    now = max(row.time, s.busy_until)
    if row.kind == Input.VAD_START.value:
        s.speaking = s.pending = True
        emit(s, log, now, Kind.SPEECH_START, Cause.VAD)
        stages.suspect(s, log, now, Cause.VAD)
        if not s.min_words:
            _open(s, log, now, Cause.VAD)
        _discard(s)
        s.wait_at, s.has_text = NEVER, s.has_text and not s.forgets_text
    elif row.kind == Input.VAD_STOP.value:
        _vad_stops(s, log, row, now)
    elif row.kind == Input.INTERIM.value or row.kind == Input.FINAL.value:
        if row.time < s.flushed_at - EARLY:
            return
        final = row.kind == Input.FINAL.value
        if (final or s.use_interim) and row.words >= (s.min_words if s.bot_speaking else min(s.min_words, 1)):
            _open(s, log, now, Cause.TRANSCRIPT)
        if not final:
            s.finalized = False
        elif row.words:
            _final(s, log, row, now)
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
    return min(s.verdict_at, s.wait_at, s.stt_at, s.watchdog_at)


@njit(cache=True)
def _on_timer(s: State, log: np.ndarray, now: float) -> None:
    if now == s.verdict_at:
        _verdict(s, log, now)
    elif now == s.wait_at:
        s.wait_at, s.complete = NEVER, True
        _try_close(s, log, now, Cause.TIMEOUT if s.smart_turn else Cause.DELAY)
    elif now == s.stt_at:
        s.stt_at, s.stt_waited = NEVER, True
        _try_close(s, log, now, Cause.STT_WAIT)
    else:
        s.watchdog_at = NEVER
        _close(s, log, now, Cause.WATCHDOG)


@njit(cache=True)
def _queued(inputs: np.ndarray, lag: float) -> np.ndarray:
    """Of the frames that pile up while the model runs, the transcripts are taken last."""
    due, busy_until = np.empty(len(inputs)), 0.0
    for at, row in enumerate(inputs):
        if row.kind == Input.VAD_STOP.value:
            busy_until = row.time + lag
        waits = row.kind in (Input.INTERIM.value, Input.FINAL.value, Input.CALL_END.value)
        due[at] = max(row.time, busy_until) if waits else row.time
    return inputs[np.argsort(np.round(due, 6), kind="mergesort")]


@njit(cache=True)
def run(inputs: np.ndarray, fresh: np.ndarray, log: np.ndarray) -> int:
    if fresh[0].smart_turn and fresh[0].model_lag > 0:
        inputs = _queued(inputs, fresh[0].model_lag)
    return play(inputs, fresh, log, _on_input, _next_timer, _on_timer)
