"""The options of Pipecat."""

import math
from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic.dataclasses import dataclass

from turnlab._base.errors import TurnlabError
from turnlab.runtimes.engine import pipecat as engine
from turnlab.runtimes.engine.core import WINDOW, Input
from turnlab.runtimes.engine.tape import Tape
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.settings.base import Plan, Setting
from turnlab.runtimes.settings.options import (
    LONGEST_WAIT,
    STRICT,
    Count,
    Probability,
    Seconds,
    Switch,
    one_of,
)


@dataclass(frozen=True, kw_only=True, repr=False, config=STRICT)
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
    switchable: ClassVar[tuple[str, ...]] = ("user_speech_timeout", "smart_turn_stop_secs")
    _absent: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("threshold", "smart_turn_threshold", "unlikely_threshold"),
        "Its Smart Turn threshold is fixed at 0.5, and it would ignore another. The VAD's is confidence.",
    )

    confidence: Probability = 0.7
    start_secs: Seconds = 0.2
    stop_secs: Seconds = 0.2
    min_volume: Probability = 0.6

    strategy: Annotated[str, one_of("smart_turn", "timeout")] = "smart_turn"
    user_speech_timeout: Seconds = 0.6
    smart_turn_stop_secs: Seconds = 3.0
    wait_for_transcript: Switch = True
    #: The latency that the STT service declares.
    ttfs_p99_latency: Seconds = 1.0
    user_turn_stop_timeout: Seconds = 5.0

    enable_interruptions: Switch = True
    min_words: Count = 0
    use_interim: Switch = True

    def __post_init__(self) -> None:
        if self.user_turn_stop_timeout < WINDOW:
            raise TurnlabError(
                f"user_turn_stop_timeout must be seconds from {WINDOW:g} to {LONGEST_WAIT:g}, "
                f"not {self.user_turn_stop_timeout!r}."
            )

    def notes(self) -> list[str]:
        if self.has_model:
            own, inert = "smart_turn_stop_secs", "user_speech_timeout"
        else:
            own, inert = "user_speech_timeout", "smart_turn_stop_secs"
        silence = _windows(self.stop_secs) * WINDOW
        notes = [
            f"Pipecat's waits add up: {own} starts only after the VAD's {silence:.3f} s of silence.",
            f"{inert} is inert: it belongs to the other strategy.",
        ]
        if self._wait() > self.user_turn_stop_timeout:
            notes.append(f"{own} is inert too: the watchdog (user_turn_stop_timeout) fires first.")
        if self.min_words and self.has_model:
            notes.append("With min_words, a turn that opens after the VAD has stopped skips Smart Turn.")
        return notes

    def barge_in_notes(self) -> list[str]:
        if self.min_words:
            return ["With min_words the VAD cannot stop the agent. One transcript must hold that many words."]
        return ["Pipecat never resumes, and any transcript stops the agent, however short the sound was."]

    @property
    def has_model(self) -> bool:
        return self.strategy == "smart_turn"

    def _wait(self) -> float:
        if self.has_model:  # Silence is counted in whole chunks of audio.
            return max(math.ceil(self.smart_turn_stop_secs * 1000 / 32), 1) * WINDOW
        return self.user_speech_timeout

    def plan(self, tape: Tape) -> Plan:
        self._needs(tape, "speech", "its VAD")
        if self.has_model:
            self._needs(tape, "scores", "Smart Turn (strategy='timeout' needs none)")
        if self.min_words:
            self._needs(tape, "transcripts", "min_words")
        vad = Vad(
            self.confidence, _windows(self.start_secs), _windows(self.stop_secs), min_volume=self.min_volume
        )
        options = {
            "smart_turn": self.has_model,
            "wait": self._wait(),
            "stop_secs": self.stop_secs,
            "stt_latency": self.ttfs_p99_latency if tape.has("transcripts") else 0.0,
            "wait_for_transcript": self.wait_for_transcript,
            "watchdog": self.user_turn_stop_timeout,
            "min_words": self.min_words,
            "use_interim": self.use_interim,
            "enable_interruptions": self.enable_interruptions,
        }
        return Plan(engine.run, engine.State, options, vad, (Input.VAD_STOP,) if self.has_model else ())


def _windows(seconds: float) -> int:
    return max(round(seconds / WINDOW), 1)
