"""End-of-turn and interruption traces from any detector, for the benchmarks that play whole recordings."""

import numpy as np
import pandas as pd

from turnlab.audio.vad import SILERO_STEP
from turnlab.benchmarks.models import Runner, Unsuited, series
from turnlab.detectors.inference import Answer
from turnlab.detectors.models.vads import Silero
from turnlab.detectors.protocol import END_OF_TURN, INTERRUPTION, SPEECH
from turnlab.detectors.runner import CallRunner

#: A VAD's score after t seconds of silence, or of speech, is t / (t + HALFWAY).
HALFWAY = 0.5
# Smart Turn's published rule, in Silero's 32 ms chunks.
_LEAD_IN, _WAIT, _STRIDE, _SETTLE = 7, 32, 8, 62


def origin(runner: Runner, signal: str) -> str:
    """Whether the trace of ``signal`` is the detector's own output, or derived from another."""
    return runner.facts.signals.get(signal, "derived")


def traces(runner: CallRunner) -> dict[str, pd.Series]:
    """The caller's ``end_of_turn`` and ``interruption`` scores, indexed by when each was available."""
    signals = runner.facts.signals
    own = [signal for signal in (END_OF_TURN, INTERRUPTION) if signal in signals]
    if not own and (runner.queried or SPEECH not in signals):
        raise Unsuited(f"{runner.facts.name} gives no trace of speech, end of turn or interruption.")
    if runner.queried:
        speech = series(runner.whole(Silero()), SPEECH)
        rule = _asked_after_silence if END_OF_TURN in own else _asked_in_speech
        found = {own[0]: rule(runner, speech[speech.index <= runner.call["duration"]])}
    else:
        answer = runner.whole()
        found = {signal: series(answer, signal) for signal in own}
        if SPEECH in signals and END_OF_TURN not in own:
            found = timers(series(answer, SPEECH)) | found
    first = next(iter(found.values()))
    return {signal: found.get(signal, 1 - first) for signal in (END_OF_TURN, INTERRUPTION)}


def timers(speech: pd.Series) -> dict[str, pd.Series]:
    """How long the silence or the speech has lasted, so that a threshold is a timeout."""
    time, speaking = speech.index.to_numpy(dtype=float), speech.to_numpy() > 0.5
    last_speech = np.maximum.accumulate(np.where(speaking, time, -np.inf))
    silence = np.where(np.isfinite(last_speech), time - last_speech, 0.0)
    talk = time - np.maximum.accumulate(np.where(speaking, 0.0, time))
    lasted = {END_OF_TURN: silence, INTERRUPTION: talk}
    return {signal: pd.Series(np.round(span / (span + HALFWAY), 6), time) for signal, span in lasted.items()}


def timer_seconds(runner: Runner, threshold: float) -> float:
    """What a threshold means if the detector is a VAD with a timer, and otherwise NaN."""
    timed = not {END_OF_TURN, INTERRUPTION} & set(runner.facts.signals) and threshold < 1
    return HALFWAY * threshold / (1 - threshold) if timed else np.nan


def query_plan(speaking: np.ndarray) -> list[tuple[int, int, int]]:
    """When Smart Turn's published rule asks: the chunk, its segment's first, and the silence's first."""
    plan, opened, closed, silent = [], None, 0, 0
    for chunk, speech in enumerate(speaking.tolist()):
        if speech:
            if opened is None:
                opened = max(chunk - _LEAD_IN + 1, closed)
            elif silent >= _WAIT:
                opened = chunk
            silent = 0
        elif opened is not None:
            silent += 1
            if silent >= _WAIT and (silent - _WAIT) % _STRIDE == 0:
                plan.append((chunk, opened, chunk - silent + 1))
            if silent == _WAIT + _SETTLE:
                opened, closed = None, chunk + 1
    return plan


def _asked_after_silence(runner: CallRunner, speech: pd.Series) -> pd.Series:
    """Zero during speech. After a second of silence the model's latest answer, until speech returns."""
    speaking = speech.to_numpy() > 0.5
    plan = np.array(query_plan(speaking), dtype=int).reshape(-1, 3)
    moments = [runner.moment(*times) for times in ((plan + np.array([1, 0, 0])) * SILERO_STEP).tolist()]
    return _held(speech, ~speaking, plan[:, 0], runner.ask(moments))


def _asked_in_speech(runner: CallRunner, speech: pd.Series) -> pd.Series:
    """Zero during silence. During speech the model's latest answer about the sound so far."""
    speaking, chunks = speech.to_numpy() > 0.5, np.arange(len(speech))
    onset = np.maximum.accumulate(np.where(speaking, 0, chunks + 1))
    asked = np.flatnonzero(speaking & ((chunks - onset + 1) % _STRIDE == 0))
    times = zip((asked + 1) * SILERO_STEP, onset[asked] * SILERO_STEP, strict=True)
    moments = [runner.moment(time, began, began) for time, began in times]
    return _held(speech, speaking, asked, runner.ask(moments))


def _held(speech: pd.Series, answering: np.ndarray, asked: np.ndarray, given: list[Answer]) -> pd.Series:
    """Each answer stands for as long as ``answering`` does. An abstention is 0."""
    values = np.where(answering, np.nan, 0.0)
    values[asked] = np.nan_to_num([answer["value"][0] for answer in given], neginf=0.0)
    return pd.Series(values, speech.index).ffill().fillna(0.0)


def first_above(trace: pd.Series, threshold: float, until: float) -> float | None:
    """When the trace first exceeds the threshold. A frame that ends after ``until`` was never whole."""
    above = trace.index[(trace > threshold) & (trace.index <= until + 1e-6)]
    return float(above[0]) if len(above) else None


def sampled(trace: pd.Series, times: np.ndarray) -> np.ndarray:
    """The latest value available at each time, and 0 before the first."""
    latest = np.searchsorted(trace.index.to_numpy(dtype=float), times + 1e-6, side="right")
    return np.append(0.0, trace.to_numpy())[latest]
