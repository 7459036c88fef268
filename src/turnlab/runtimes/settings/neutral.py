"""The options of the vendor-neutral policy, and OpenAI's turn detection as presets of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.runtimes.engine import neutral as engine
from turnlab.runtimes.engine.core import WINDOW, Input
from turnlab.runtimes.engine.tape import Tape
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.settings import base as usual
from turnlab.runtimes.settings.base import LONGEST_WAIT, Contradiction, Plan, Setting

_LONGEST_WAITS = {"low": 8.0, "medium": 4.0, "auto": 4.0, "high": 2.0}


@dataclass(frozen=True, kw_only=True, repr=False)
class Neutral(Setting):
    """A policy with no vendor's quirks. Every wait counts from the end of speech.

    ``mode`` is "vad", "stt", "manual" or "auto", which takes the first of those that the signals allow.
    With a ``threshold``, a turn whose score is not above it waits for ``timeout``. ``interruption`` is
    "vad", "adaptive" (a detector's score must also exceed ``interruption_threshold``) or "off".
    """

    version: ClassVar[str] = "turnlab neutral policy 1"
    knobs: ClassVar[Mapping[str, str]] = {
        "silence": "min_silence_duration",
        "delay": "delay",
        "short_delay": "short_delay",
        "timeout": "timeout",
    }
    _switchable: ClassVar[tuple[str, ...]] = ("delay", "short_delay", "timeout", "threshold")

    mode: str = "auto"
    activation_threshold: float = 0.5
    min_speech_duration: float = 0.05
    min_silence_duration: float = 0.25
    prefix_padding_duration: float = 0.3

    delay: float = 0.5
    #: The delay after an utterance shorter than ``short_utterance``.
    short_delay: float | None = None
    short_utterance: float = 0.7
    threshold: float | None = None
    timeout: float = 3.0
    wait_for_transcript: bool = False

    interruption: str = "vad"
    min_duration: float = 0.3
    min_words: int = 0
    interruption_threshold: float = 0.5
    resume_false_interruption: bool = True
    false_interruption_timeout: float = 2.0

    def __post_init__(self) -> None:
        checks.require_choice(self.mode, "mode", ("auto", "vad", "stt", "manual"))
        checks.require_choice(self.interruption, "interruption", ("vad", "adaptive", "off"))
        self._shares("activation_threshold")
        self._numbers("threshold", "a score", -math.inf, math.inf, optional=True)
        self._numbers("interruption_threshold", "a score", -math.inf, math.inf)
        self._seconds("min_speech_duration min_silence_duration prefix_padding_duration")
        self._seconds("delay short_utterance timeout min_duration false_interruption_timeout")
        self._seconds("short_delay", optional=True)
        self._counts("min_words")
        self._switches("wait_for_transcript resume_false_interruption")
        if self.threshold is not None and self.timeout < self.delay:
            raise Contradiction(f"timeout {self.timeout:g} is below delay {self.delay:g}. Raise it.")
        if self.short_delay is not None and self.short_delay < self.delay:
            raise Contradiction(f"short_delay {self.short_delay:g} is below delay {self.delay:g}. Raise it.")

    def notes(self) -> list[str]:
        notes, silence = [], _windows(self.min_silence_duration) * WINDOW
        if self.mode in ("auto", "vad") and self.delay <= silence:
            notes.append(
                f"delay={self.delay:g} is inert with a VAD, which takes {silence:.3f} s to report silence. "
                "min_silence_duration is the one that binds."
            )
        if self.threshold is None:
            notes.append("timeout is inert: without a threshold no model is asked.")
        return notes

    def _has_model(self) -> bool:
        return self.threshold is not None and self.mode != "manual"

    def _endpoint_grid(self) -> dict[str, Sequence[Any]]:
        vad = {"activation_threshold": usual.VAD_THRESHOLDS, "min_silence_duration": (0.25, 0.4, 0.55)}
        if not self._has_model():
            return {**vad, "delay": usual.DELAYS}
        return {
            **vad,
            "delay": usual.MODEL_DELAYS,
            "timeout": usual.TIMEOUTS,
            "threshold": usual.MODEL_THRESHOLDS,
        }

    def _barge_in_grid(self) -> dict[str, Sequence[Any]]:
        limits = {"min_duration": usual.MIN_DURATIONS, "min_words": usual.MIN_WORDS}
        model = {"interruption_threshold": usual.MODEL_THRESHOLDS} if self.interruption == "adaptive" else {}
        return {"activation_threshold": (*usual.VAD_THRESHOLDS, 0.9), **limits, **model}

    def _plan(self, tape: Tape) -> Plan:
        sources = {"vad": "speech", "stt": "stt_turns", "manual": "releases"}
        mode = self.mode
        if mode == "auto":
            mode = next((mode for mode, signal in sources.items() if tape.has(signal)), "vad")
        self._needs(tape, sources[mode], f"mode={mode!r}")
        has_model = self.threshold is not None and mode != "manual"
        if has_model:
            self._needs(tape, "scores", "its threshold")
        if self.min_words or self.wait_for_transcript:
            self._needs(tape, "transcripts", "min_words and wait_for_transcript")
        if self.interruption == "adaptive":
            self._needs(tape, "interruption", "interruption='adaptive'")
        vad = Vad(
            self.activation_threshold, _windows(self.min_speech_duration), _windows(self.min_silence_duration)
        )
        options = {
            "by_vad": mode == "vad",
            "by_stt": mode == "stt",
            "delay": self.delay,
            "short_delay": self.short_delay or 0.0,
            "short_utterance": self.short_utterance,
            "has_model": has_model,
            "threshold": self.threshold or 0.0,
            "timeout": self.timeout,
            "wait_for_transcript": self.wait_for_transcript,
            "allow_interruptions": self.interruption != "off",
            "min_duration": self.min_duration,
            "min_words": self.min_words,
            "adaptive": self.interruption == "adaptive",
            "interruption_threshold": self.interruption_threshold,
            "can_pause": self.resume_false_interruption,
            "false_timeout": self.false_interruption_timeout,
        }
        asked = (Input.VAD_STOP if mode == "vad" else Input.STT_END,) if has_model else ()
        padding = self.prefix_padding_duration if mode == "vad" else None
        return Plan(engine.run, engine.State, options, vad, asked, padding, by_vad=mode == "vad")


@dataclass(frozen=True, kw_only=True, repr=False)
class OpenAI(Setting):
    """An approximation of the Realtime API's turn detection, whose rules are not published.

    ``type`` is "server_vad" or "semantic_vad". ``policy`` is the neutral policy that stands in for it.
    """

    version: ClassVar[str] = "OpenAI Realtime as of openai 3.76.1 (an approximation)"
    approximate: ClassVar[bool] = True
    knobs: ClassVar[Mapping[str, str]] = {"silence": "silence_duration_ms", "timeout": "eagerness"}
    _switchable: ClassVar[tuple[str, ...]] = ("silence_duration_ms", "eagerness")

    type: str = "server_vad"
    threshold: float = 0.5
    prefix_padding_ms: int = 300
    silence_duration_ms: int = 500
    eagerness: str = "auto"
    interrupt_response: bool = True

    def __post_init__(self) -> None:
        checks.require_choice(self.type, "type", ("server_vad", "semantic_vad"))
        checks.require_choice(self.eagerness, "eagerness", _LONGEST_WAITS)
        self._shares("threshold")
        self._counts("prefix_padding_ms silence_duration_ms")
        self._switches("interrupt_response")
        if (longest := max(self.prefix_padding_ms, self.silence_duration_ms)) > 1000 * LONGEST_WAIT:
            raise TurnlabError(f"{longest:,} ms is past the limit of {LONGEST_WAIT:g} s.")
        if ignored := [name for name in self._changed() if name not in self._options()]:
            raise Contradiction(f"{self.type} has no {ignored[0]}: it is an option of the other type.")

    @property
    def policy(self) -> Neutral:
        semantic = self.type == "semantic_vad"
        return Neutral(
            mode="vad",
            activation_threshold=self.threshold,
            min_silence_duration=0.25 if semantic else self.silence_duration_ms / 1000,
            prefix_padding_duration=self.prefix_padding_ms / 1000,
            delay=0.0,
            threshold=0.5 if semantic else None,
            timeout=_LONGEST_WAITS[self.eagerness],
            interruption="vad" if self.interrupt_response else "off",
            min_duration=0.0,
            resume_false_interruption=False,
        )

    def notes(self) -> list[str]:
        stand_in = (
            "your detector stands in for its model"
            if self.type == "semantic_vad"
            else "Silero stands in for its VAD"
        )
        return [f"This is an approximation: OpenAI does not publish its rules, and {stand_in}."]

    def barge_in_notes(self) -> list[str]:
        return [
            *self.notes(),
            "Any start of speech stops the agent: there is no minimum duration and no resuming.",
        ]

    def _options(self) -> tuple[str, ...]:
        server = ("threshold", "prefix_padding_ms", "silence_duration_ms")
        return ("type", *(server if self.type == "server_vad" else ("eagerness",)), "interrupt_response")

    def _has_model(self) -> bool:
        return self.type == "semantic_vad"

    def _endpoint_grid(self) -> dict[str, Sequence[Any]]:
        if self._has_model():
            return {"eagerness": ("low", "medium", "high")}
        return {
            "threshold": usual.VAD_THRESHOLDS,
            "silence_duration_ms": [round(1000 * s) for s in usual.DELAYS],
        }

    def _barge_in_grid(self) -> dict[str, Sequence[Any]]:
        return {} if self._has_model() else {"threshold": (*usual.VAD_THRESHOLDS, 0.8, 0.9, 0.95)}

    def _plan(self, tape: Tape) -> Plan:
        if self.type == "semantic_vad":
            self._needs(tape, "scores", "a stand-in for its model")
        return self.policy._plan(tape)


def _windows(seconds: float) -> int:
    return max(math.ceil(round(seconds / WINDOW, 6)), 1)
