"""The vendor-neutral turn rules."""

import math

import numpy as np
from numba import njit

from turnlab.runtimes.engine import stages
from turnlab.runtimes.engine.core import (
    EARLY,
    NEVER,
    TIE,
    Call,
    Cause,
    Input,
    Kind,
    Row,
    commit,
    emit,
    next_window,
    play,
)


class State(Call):
    #: What marks the caller's speech. With neither, turns end at releases.
    by_vad: bool = False
    by_stt: bool = False
    delay: float = 0.0
    short_delay: float = 0.0
    short_utterance: float = 0.0
    has_model: bool = False
    threshold: float = 0.0
    timeout: float = 0.0
    wait_for_transcript: bool = False
    allow_interruptions: bool = True
    min_duration: float = 0.0
    min_words: int = 0
    adaptive: bool = False
    interruption_threshold: float = 0.0
    can_pause: bool = False
    false_timeout: float = 0.0

    onset: float = 0.0
    voiced: bool = False
    voice_end: float = -NEVER
    has_text: bool = False
    #: Words and the interruption score of the present sound only.
    words: int = 0
    interim_words: int = 0
    score: float = -NEVER
    #: The turn is over but for its transcript.
    awaiting_text: bool = False

    decide_at: float = NEVER
    decide_cause: int = 0
    check_at: float = NEVER
    resume_at: float = NEVER


@njit(cache=True)
def _end_turn(s: State, log: np.ndarray, now: float, cause: int) -> None:
    s.decide_at, s.awaiting_text = NEVER, False
    if s.agent and not s.paused and not (s.interruptible and cause == Cause.RELEASE.value):
        stages.cancel(s, log, now, Cause.UNCONFIRMED)
        s.pending = s.has_text = False
        emit(s, log, now, Kind.DROPPED, Cause.UNCONFIRMED if s.interruptible else Cause.UNINTERRUPTIBLE)
    elif s.has_stt and not s.has_text and (s.wait_for_transcript or s.paused):
        s.awaiting_text = True
    else:
        stages.stop(s, log, now, Cause.COMMIT)
        s.has_text, s.resume_at = False, NEVER
        commit(s, log, now, cause)


@njit(cache=True)
def _speech_starts(s: State, log: np.ndarray, row: Row, cause: Cause) -> None:
    s.speaking = s.pending = s.voiced = True
    s.onset = row.time if math.isnan(row.since) else row.since
    s.decide_at, s.resume_at, s.awaiting_text = NEVER, NEVER, False
    if not s.candidate:
        s.words, s.interim_words, s.score = 0, 0, -NEVER
    emit(s, log, row.time, Kind.SPEECH_START, cause)
    stages.suspect(s, log, row.time, cause)


@njit(cache=True)
def _speech_ends(s: State, log: np.ndarray, row: Row, source: Cause, cause: Cause) -> None:
    s.speaking, s.voiced, s.pending = False, False, True
    s.voice_end = row.time if math.isnan(row.since) else row.since
    emit(s, log, row.time, Kind.SPEECH_END, source)
    wait, reason = s.delay, Cause.DELAY
    if row.finished_at < NEVER:
        wait = row.finished_at - s.voice_end
    if s.voice_end - s.onset < s.short_utterance - TIE and s.short_delay > wait:
        wait, reason = s.short_delay, Cause.SHORT_DELAY
    if s.has_model and not row.score > s.threshold and s.timeout > wait:
        wait, reason = s.timeout, Cause.TIMEOUT
    s.decide_at = row.time
    if s.has_model and s.model_lag > 0:
        s.decide_at, cause = row.time + s.model_lag, Cause.MODEL
    if s.voice_end + wait > s.decide_at + TIE:
        s.decide_at, cause = s.voice_end + wait, reason
    s.decide_cause = cause.value
    if s.paused:
        s.resume_at = row.time + s.false_timeout


@njit(cache=True)
def _consider(s: State, log: np.ndarray, now: float, cause: Cause) -> None:
    """Confirm the candidate if it meets every condition. ``cause`` is what has just changed."""
    s.check_at = NEVER
    if not s.candidate:
        return
    if (now if s.voiced else s.voice_end) - s.onset < s.min_duration - TIE:
        if s.voiced:
            s.check_at = next_window(s.onset, max(s.onset + s.min_duration, now + EARLY))
        return
    if s.words + s.interim_words < s.min_words or (s.adaptive and not s.score > s.interruption_threshold):
        return
    if s.can_pause and not s.has_text:
        stages.pause(s, log, now, cause)
        s.resume_at = NEVER if s.speaking else now + s.false_timeout
    else:
        stages.stop(s, log, now, cause)


@njit(cache=True)
def _final(s: State, log: np.ndarray, row: Row) -> None:
    s.words, s.interim_words, s.has_text = s.words + row.tokens, 0, s.pending
    if s.paused:
        stages.stop(s, log, row.time, Cause.TRANSCRIPT)
    if s.awaiting_text:
        _end_turn(s, log, row.time, Cause.TRANSCRIPT.value)


@njit(cache=True)
def _on_input(s: State, log: np.ndarray, row: Row) -> None:
    kind, now, cause = row.kind, row.time, Cause.VAD if s.by_vad else Cause.STT
    manual = not (s.by_vad or s.by_stt)
    if (s.by_vad and kind == Input.VAD_START.value) or (s.by_stt and kind == Input.STT_START.value):
        _speech_starts(s, log, row, cause)
    elif (s.by_vad and kind == Input.VAD_STOP.value) or (s.by_stt and kind == Input.STT_END.value):
        _speech_ends(s, log, row, cause, Cause.SILENCE if s.by_vad else Cause.STT)
    elif s.by_vad and s.speaking and kind <= Input.UNVOICED.value:
        s.voiced, s.voice_end = kind == Input.VOICED.value, row.since
    elif kind == Input.INTERIM.value:
        s.interim_words, cause = row.tokens, Cause.TRANSCRIPT
    elif kind == Input.FINAL.value and row.words:
        s.pending, cause = s.pending or manual, Cause.TRANSCRIPT
        _final(s, log, row)
    elif kind == Input.SCORE.value:
        s.score, cause = row.score, Cause.MODEL
    elif kind == Input.RELEASE.value and manual:
        s.pending = True
        _end_turn(s, log, now, Cause.RELEASE.value)
    elif kind == Input.AGENT_START.value:
        stages.begin(s, log, row.time, s.allow_interruptions and row.flag)
        if s.speaking:
            stages.suspect(s, log, now, cause)
    elif kind == Input.AGENT_END.value:
        stages.run_out(s, log, now)
    _consider(s, log, now, cause)


@njit(cache=True)
def _next_timer(s: State) -> float:
    return min(s.check_at, s.decide_at, s.resume_at)


@njit(cache=True)
def _on_timer(s: State, log: np.ndarray, now: float) -> None:
    if now == s.check_at:
        _consider(s, log, now, Cause.VAD if s.by_vad else Cause.STT)
    elif now == s.decide_at:
        _end_turn(s, log, now, s.decide_cause)
    else:
        s.resume_at = NEVER
        if s.paused:
            s.decide_at, s.awaiting_text, s.pending = NEVER, False, False
            stages.resume(s, log, now)


@njit(cache=True)
def run(inputs: np.ndarray, fresh: np.ndarray, log: np.ndarray) -> int:
    return play(inputs, fresh, log, _on_input, _next_timer, _on_timer)
