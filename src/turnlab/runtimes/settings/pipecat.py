"""The options of Pipecat."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from turnlab._base import checks
from turnlab.runtimes.engine import pipecat as engine
from turnlab.runtimes.engine.core import WINDOW, Input
from turnlab.runtimes.engine.tape import Tape
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.settings import base as usual
from turnlab.runtimes.settings.base import LONGEST_WAIT, Plan, Setting


@dataclass(frozen=True, kw_only=True, repr=False)
class Pipecat(Setting):
    """A Pipecat setting, under Pipecat's own names and with its defaults.

    ``strategy`` is "smart_turn" or "timeout". ``stop_secs`` is the VAD's, and ``smart_turn_stop_secs``
    that of ``SmartTurnParams``. ``min_words`` above 0 replaces the default start strategies.

    >>> from turnlab.runtimes import Signals
    >>> events = Pipecat(strategy="timeout").replay(Signals(speech=[1.0] * 32 + [0.0] * 200))
    >>> events[events.kind == "commit"]
        time    kind     cause  generation
    2  6.216  commit  watchdog           1
    """

    version: ClassVar[str] = "pipecat-ai 1.15.0"
    knobs: ClassVar[Mapping[str, str]] = {
        "silence": "stop_secs",
        "delay": "user_speech_timeout",
        "timeout": "smart_turn_stop_secs",
        "stt_wait": "ttfs_p99_latency",
        "watchdog": "user_turn_stop_timeout",
    }
    _switchable: ClassVar[tuple[str, ...]] = ("user_speech_timeout", "smart_turn_stop_secs")
    _absent: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("threshold", "smart_turn_threshold", "unlikely_threshold"),
        "Its Smart Turn threshold is fixed at 0.5, and it would ignore another. The VAD's is confidence.",
    )

    confidence: float = 0.7
    start_secs: float = 0.2
    stop_secs: float = 0.2
    min_volume: float = 0.6

    strategy: str = "smart_turn"
    user_speech_timeout: float = 0.6
    smart_turn_stop_secs: float = 3.0
    wait_for_transcript: bool = True
    #: The latency that the STT service declares.
    ttfs_p99_latency: float = 1.0
    user_turn_stop_timeout: float = 5.0

    enable_interruptions: bool = True
    min_words: int = 0
    use_interim: bool = True

    def __post_init__(self) -> None:
        checks.require_choice(self.strategy, "strategy", ("smart_turn", "timeout"))
        self._shares("confidence min_volume")
        self._seconds("start_secs stop_secs user_speech_timeout smart_turn_stop_secs ttfs_p99_latency")
        self._numbers("user_turn_stop_timeout", "seconds", WINDOW, LONGEST_WAIT)
        self._counts("min_words")
        self._switches("wait_for_transcript enable_interruptions use_interim")

    def notes(self) -> list[str]:
        own, inert = ("smart_turn_stop_secs", "user_speech_timeout")[:: 1 if self._has_model() else -1]
        silence = _windows(self.stop_secs) * WINDOW
        notes = [
            f"Pipecat's waits add up: {own} starts only after the VAD's {silence:.3f} s of silence.",
            f"{inert} is inert: it belongs to the other strategy.",
        ]
        if self._wait() > self.user_turn_stop_timeout:
            notes.append(f"{own} is inert too: the watchdog (user_turn_stop_timeout) fires first.")
        if self.min_words and self._has_model():
            notes.append("With min_words, a turn that opens after the VAD has stopped skips Smart Turn.")
        return notes

    def barge_in_notes(self) -> list[str]:
        if self.min_words:
            return ["With min_words the VAD cannot stop the agent. One transcript must hold that many words."]
        return ["Pipecat never resumes, and any transcript stops the agent, however short the sound was."]

    def _has_model(self) -> bool:
        return self.strategy == "smart_turn"

    def _endpoint_grid(self) -> dict[str, Sequence[Any]]:
        if self._has_model():
            silences = (0.2, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)
            return {"confidence": (0.5, 0.7), "stop_secs": silences, "smart_turn_stop_secs": usual.TIMEOUTS}
        return {
            "confidence": usual.VAD_THRESHOLDS,
            "stop_secs": (0.2, 0.4, 0.6),
            "user_speech_timeout": usual.DELAYS,
        }

    def _barge_in_grid(self) -> dict[str, Sequence[Any]]:
        vad = {
            "confidence": (0.5, 0.7, 0.9),
            "start_secs": (0.1, 0.2, 0.3, 0.5, 0.8),
            "min_volume": (0.6, 0.7),
        }
        return {**vad, "min_words": usual.MIN_WORDS}

    def _wait(self) -> float:
        if self._has_model():  # Silence is counted in whole chunks of audio.
            return max(math.ceil(self.smart_turn_stop_secs * 1000 / 32), 1) * WINDOW
        return self.user_speech_timeout

    def _plan(self, tape: Tape) -> Plan:
        self._needs(tape, "speech", "its VAD")
        if self._has_model():
            self._needs(tape, "scores", "Smart Turn (strategy='timeout' needs none)")
        if self.min_words:
            self._needs(tape, "transcripts", "min_words")
        vad = Vad(
            self.confidence, _windows(self.start_secs), _windows(self.stop_secs), min_volume=self.min_volume
        )
        options = {
            "smart_turn": self._has_model(),
            "wait": self._wait(),
            "stop_secs": self.stop_secs,
            "stt_latency": self.ttfs_p99_latency if tape.has("transcripts") else 0.0,
            "wait_for_transcript": self.wait_for_transcript,
            "watchdog": self.user_turn_stop_timeout,
            "min_words": self.min_words,
            "use_interim": self.use_interim,
            "enable_interruptions": self.enable_interruptions,
        }
        return Plan(engine.run, engine.State, options, vad, (Input.VAD_STOP,) if self._has_model() else ())


def _windows(seconds: float) -> int:
    return max(round(seconds / WINDOW), 1)
