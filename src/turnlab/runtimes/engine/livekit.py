"""The turn rules of LiveKit Agents. Its waits overlap: all count from the end of speech."""

import math

import numpy as np
from numba import njit

from turnlab.runtimes.engine import dynamic, stages
from turnlab.runtimes.engine.core import (
    EARLY,
    NEVER,
    TIE,
    WINDOW,
    Cause,
    Input,
    Kind,
    Row,
    commit,
    emit,
    next_window,
    play,
)


class State(dynamic.Learner):
    stt_mode: bool = False
    #: The STT's end of a turn holds until it opens another, and dynamic mode learns from its timestamp.
    from_1_9: bool = False
    audio_model: bool = False
    text_model: bool = False
    threshold: float = 0.0
    allow_interruptions: bool = True
    min_duration: float = 0.0
    min_words: int = 0
    can_pause: bool = True
    false_timeout: float = 0.0
    warmup: float = 0.0

    vad_speaking: bool = False
    #: LiveKit's own idea of that, which a flush of the VAD leaves standing.
    vad_started: bool = False
    onset: float = 0.0
    voiced_at: float = NEVER
    voice_end: float = 0.0
    turn_start: float = math.nan
    #: The end of speech that a decision counts from.
    last_speech: float = math.nan
    has_text: bool = False
    words: int = 0
    interim_words: int = 0
    stt_ended: bool = False
    #: That end outlives the commit, so a late transcript is a turn of its own.
    stt_closed: bool = False
    #: The audio model has been asked about this pause, and when it says "finished".
    asked: bool = False
    finished_at: float = NEVER

    decide_at: float = NEVER
    decide_cause: int = 0
    anchor: float = math.nan
    check_at: float = NEVER
    resume_at: float = NEVER
    resume_due: bool = False
    #: A reply waits for the caller to be quiet before it is played.
    queued: bool = False
    play_at: float = NEVER
    #: The reply was paused before it was audible, and goes on as soon as the caller stops.
    held: bool = False
    warm_at: float = 0.0
    #: The STT is fed silence between these times.
    deaf_from: float = NEVER
    deaf_until: float = NEVER


@njit(cache=True)
def _last_speech(s: State, now: float) -> float:
    """Any speech window moves the anchor, one window late, even if it starts no speech."""
    if now >= s.voiced_at + WINDOW - TIE:
        window = next_window(s.voiced_at, now + EARLY) - WINDOW
        return s.last_speech if s.last_speech > window else window
    return s.last_speech


@njit(cache=True)
def _decide(s: State, row: Row, cause: Cause) -> None:
    if s.has_stt and not s.has_text:
        return
    ready, unfinished = row.time, False
    if s.text_model and s.has_text:
        ready, unfinished = row.time + s.model_lag, row.score < s.threshold
    elif s.audio_model and s.asked:
        unfinished = s.finished_at == NEVER
        if not unfinished:
            ready = max(row.time, s.finished_at)
    if ready > row.time + TIE:
        cause = Cause.MODEL
    s.anchor = s.last_speech
    due = s.anchor + (s.max_delay if unfinished else s.delay)
    if due > ready + TIE:
        ready, cause = due - EARLY, Cause.TIMEOUT if unfinished else Cause.DELAY
    s.decide_at, s.decide_cause = ready, cause.value


@njit(cache=True)
def _end_turn(s: State, log: np.ndarray, now: float) -> None:
    s.decide_at, s.stt_ended = NEVER, False
    if s.has_stt and s.agent and s.interruptible and s.words < s.min_words:
        emit(s, log, now, Kind.DROPPED, Cause.WORDS)  # The words stay, and pile up.
        if s.resume_due:
            _resume(s, log, now)
        return
    s.resume_at, s.resume_due = NEVER, False
    if s.agent and not s.interruptible:
        s.pending = False
        emit(s, log, now, Kind.DROPPED, Cause.UNINTERRUPTIBLE)
    else:
        stages.stop(s, log, now, Cause.COMMIT)
        commit(s, log, now, s.decide_cause)
    s.has_text, s.words, s.asked = False, 0, False
    if _last_speech(s, now) == s.anchor:
        s.last_speech, s.turn_start, s.vad_started = math.nan, math.nan, False


@njit(cache=True)
def _trigger(s: State, log: np.ndarray, now: float, cause: Cause) -> None:
    too_few = s.has_stt and s.words + s.interim_words < s.min_words
    if now < s.warm_at - 2 * EARLY or too_few or not (s.agent and s.interruptible):
        return
    s.resume_at, s.resume_due, s.held = NEVER, False, False
    if s.audible:
        dynamic.caller_starts(s, now)
    if s.can_pause:
        stages.pause(s, log, now, cause)
    else:
        stages.stop(s, log, now, cause)


@njit(cache=True)
def _resume(s: State, log: np.ndarray, now: float) -> None:
    s.resume_due = False
    if s.paused:
        dynamic.agent_starts(s, now)
        stages.resume(s, log, now)


@njit(cache=True)
def _speech_starts(s: State, log: np.ndarray, now: float, onset: float, cause: Cause) -> None:
    dynamic.caller_starts(s, onset)
    s.speaking = s.pending = True
    s.decide_at, s.resume_at, s.resume_due = NEVER, NEVER, False
    emit(s, log, now, Kind.SPEECH_START, cause)
    stages.suspect(s, log, now, cause)
    if s.queued and s.can_pause and stages.exposed(s):
        s.held = True
        stages.pause(s, log, now, cause)


@njit(cache=True)
def _speech_ends(s: State, log: np.ndarray, now: float, end: float, cause: Cause) -> None:
    if s.speaking:
        dynamic.caller_stops(s, end)
    s.speaking = False
    emit(s, log, now, Kind.SPEECH_END, cause)
    stages.cancel(s, log, now, Cause.UNCONFIRMED)
    if s.paused:
        s.resume_at, s.resume_due = now + (0.0 if s.held else s.false_timeout), False


@njit(cache=True)
def _final(s: State, log: np.ndarray, row: Row) -> None:
    _trigger(s, log, row.time, Cause.TRANSCRIPT)  # Before this transcript's own words are counted.
    s.resume_at, s.resume_due = NEVER, False
    if s.paused:
        stages.stop(s, log, row.time, Cause.TRANSCRIPT)
    s.has_text = s.pending = True
    s.words, s.interim_words = s.words + row.tokens, 0
    timed = not math.isnan(row.since)
    if math.isnan(s.last_speech) or (s.stt_mode and timed):
        s.last_speech = row.since if timed else row.time
    if not s.speaking and (not s.stt_mode or s.stt_ended or s.stt_closed):
        _decide(s, row, Cause.TRANSCRIPT)


@njit(cache=True)
def _on_vad(s: State, log: np.ndarray, row: Row) -> None:
    if row.kind == Input.VOICED.value:
        s.voiced_at = row.time
        if math.isnan(s.turn_start):
            s.turn_start = row.time
    elif row.kind == Input.UNVOICED.value:
        s.voiced_at, s.voice_end = NEVER, row.since
    elif row.kind == Input.ASK.value:
        s.asked, s.finished_at = True, row.finished_at
    elif row.kind == Input.VAD_START.value:
        s.turn_start = s.turn_start if s.vad_started else row.since
        s.vad_speaking, s.vad_started, s.onset, s.asked = True, True, row.since, False
        _speech_starts(s, log, row.time, row.since, Cause.VAD)
    else:
        s.vad_speaking, s.vad_started, s.last_speech = False, False, row.since
        _speech_ends(s, log, row.time, row.since, Cause.VAD)
        if not s.stt_mode or s.stt_ended:
            _decide(s, row, Cause.SILENCE)


@njit(cache=True)
def _on_stt(s: State, log: np.ndarray, row: Row) -> None:
    if row.kind == Input.INTERIM.value or row.kind == Input.FINAL.value:
        if not math.isnan(row.since) and s.deaf_from < next_window(s.onset, row.since) <= s.deaf_until:
            return
        if row.kind == Input.INTERIM.value:
            s.interim_words = row.tokens
        elif row.words:
            _final(s, log, row)
    elif s.stt_mode and row.kind == Input.STT_START.value:
        if math.isnan(s.turn_start):
            s.turn_start = row.time
        _speech_starts(s, log, row.time, s.turn_start, Cause.STT)
        s.last_speech = row.time
        if s.from_1_9:
            s.stt_ended = s.stt_closed = False
    elif s.stt_mode:
        s.stt_closed = s.from_1_9
        speech_end = row.time if math.isnan(row.since) else row.since
        _speech_ends(s, log, row.time, speech_end if s.from_1_9 else row.time, Cause.STT)
        if s.vad_speaking:
            s.vad_speaking, s.voiced_at = False, NEVER
        s.stt_ended, s.last_speech = True, speech_end
        _decide(s, row, Cause.STT)


@njit(cache=True)
def _settle(s: State, now: float) -> None:
    """Bring the agent's playback in line with what has just happened."""
    quiet_at = now
    if s.vad_speaking and s.interruptible:
        quiet = (math.floor(s.min_delay / 2 / WINDOW) + 2) * WINDOW
        quiet_at = NEVER if s.voiced_at < NEVER else s.voice_end + quiet - EARLY / 2
    s.queued = s.queued and s.agent and quiet_at > now
    s.play_at = quiet_at if s.queued else NEVER
    if s.queued or s.paused or not s.agent:
        dynamic.agent_stops(s)
    elif not s.audible:
        dynamic.agent_starts(s, now)
    if s.audible and s.warm_at < 0:
        s.warm_at = now + s.warmup

    deaf = NEVER if s.agent and not s.interruptible else s.warm_at if s.audible else now
    if deaf > now and not s.deaf_from <= now < s.deaf_until:
        s.deaf_from = now
    if deaf > now or s.deaf_from <= now < s.deaf_until:
        s.deaf_until = max(deaf, now)


@njit(cache=True)
def _on_input(s: State, log: np.ndarray, row: Row) -> None:
    s.last_speech = _last_speech(s, row.time)
    if row.kind <= Input.ASK.value:
        _on_vad(s, log, row)
    elif row.kind <= Input.STT_END.value:
        _on_stt(s, log, row)
    elif row.kind == Input.AGENT_START.value:
        dynamic.agent_stops(s)
        stages.begin(s, log, row.time, s.allow_interruptions and row.flag)
        s.queued, s.resume_at, s.resume_due = True, NEVER, False
        if row.first:
            s.warm_at = -1.0  # The warm-up begins with the first audible speech.
    elif row.kind == Input.AGENT_END.value:
        stages.run_out(s, log, row.time)
    _settle(s, row.time)
    # LiveKit tests every window. The answer changes only with an input or when enough time has passed.
    s.check_at = NEVER
    if s.vad_speaking and (stages.exposed(s) or (s.paused and s.held)):
        soonest = max(row.time + EARLY, s.onset + s.min_duration, s.warm_at)
        s.check_at = next_window(s.onset, soonest) - EARLY


@njit(cache=True)
def _next_timer(s: State) -> float:
    return min(s.check_at, s.decide_at, s.resume_at, s.play_at)


@njit(cache=True)
def _on_timer(s: State, log: np.ndarray, now: float) -> None:
    if now == s.check_at:
        s.check_at = NEVER
        _trigger(s, log, now, Cause.VAD)
    elif now == s.decide_at:
        _end_turn(s, log, now)
    elif now == s.resume_at:
        s.resume_at, s.resume_due = NEVER, True
        if s.decide_at == NEVER:
            _resume(s, log, now)
    _settle(s, now)


@njit(cache=True)
def run(inputs: np.ndarray, fresh: np.ndarray, log: np.ndarray) -> int:
    return play(inputs, fresh, log, _on_input, _next_timer, _on_timer)
