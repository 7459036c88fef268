"""What a detector declares, what it is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError

END_OF_TURN = "end_of_turn"
INTERRUPTION = "interruption"
SPEECH = "speech"
_SPOKEN = ("speaker", "end", "text")


@dataclass(frozen=True, kw_only=True)
class Facts:
    """A detector's declared facts."""

    name: str
    #: Identifies the weights and settings. Answers are cached under it; with None they are not cached.
    version: str | None = None
    #: The audio it hears: "caller", "both" or "none".
    channels: str = "caller"
    #: Each signal it gives, and whether that is "native" or "derived".
    signals: Mapping[str, str] = field(default_factory=lambda: {END_OF_TURN: "native"})
    execution: str = "streaming"
    look_ahead: float = 0.0
    languages: str = "not declared"
    licence: str = "not declared"
    #: The rate it is fed at. None is the recording's own.
    sample_rate: int | None = 16_000
    #: Seconds of history it is given.
    context: float = 8.0
    #: If set, the history starts no more than so many seconds before the caller's turn.
    lead_in: float | None = None
    thread_safe: bool = False
    #: Its answers may change over time, as a hosted model's can.
    drifts: bool = False
    #: A caveat that reports print beside its results.
    note: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise TurnlabError(f"A detector's name must be text, not {self.name!r}.")
        if not isinstance(self.signals, Mapping) or not self.signals:
            raise TurnlabError(f"signals must be like {{'end_of_turn': 'native'}}, not {self.signals!r}.")
        seconds = {"look_ahead": self.look_ahead, "context": self.context, "lead_in": self.lead_in or 0}
        for name, value in seconds.items():
            if not checks.is_number(value) or value < 0:
                raise TurnlabError(f"{name} must be seconds, 0 or more, not {value!r}.")
        if self.sample_rate is not None:
            checks.require_count(self.sample_rate, "sample_rate", least=1000)
        checks.require_choice(self.channels, "channels", ("caller", "both", "none"))
        checks.require_choice(self.execution, "execution", ("streaming", "offline"))
        for origin in self.signals.values():
            checks.require_choice(origin, "origin of a signal", ("native", "derived"))


@dataclass(frozen=True, kw_only=True, eq=False)
class Heard:
    """All that had arrived by ``time``. Times are seconds on the call's clock."""

    #: Float32 samples from ``start`` to ``time``; empty for a channel the detector does not take.
    caller: np.ndarray
    agent: np.ndarray
    sample_rate: int
    start: float
    time: float
    #: Both parties' words so far (speaker, start, end, text), in lower case without punctuation.
    words: pd.DataFrame
    turn_start: float
    pause_start: float
    language: str

    def turn_words(self) -> list[str]:
        """The caller's words in the present turn."""
        own = (self.words["speaker"].to_numpy() == "caller") & (
            self.words["end"].to_numpy() > self.turn_start
        )
        return " ".join(self.words["text"].to_numpy()[own]).split()

    def messages(self) -> list[dict[str, str]]:
        """The words as a chat of ``role`` (user or assistant) and ``content``.

        The caller's present turn comes last, in one piece: what the agent said during it is left out.
        """
        chat: list[dict[str, str]] = []
        turn = []
        for speaker, end, text in zip(*(self.words[c].tolist() for c in _SPOKEN), strict=True):
            role = "user" if speaker == "caller" else "assistant"
            if not text:
                continue
            if role == "user" and end > self.turn_start:
                turn.append(text)
            elif turn:
                continue
            elif chat and chat[-1]["role"] == role:
                chat[-1]["content"] += f" {text}"
            else:
                chat.append({"role": role, "content": text})
        return [*chat, {"role": "user", "content": " ".join(turn)}] if turn else chat


@runtime_checkable
class QueriedDetector(Protocol):
    """Is asked at a moment, like Smart Turn or a text model."""

    @property
    def facts(self) -> Facts: ...

    def query(self, heard: Heard) -> float | None:
        """A score that is higher when the turn is more likely over, or None to abstain."""


@runtime_checkable
class StreamingDetector(Protocol):
    """Turns audio into a trace, like a VAD or VAP."""

    @property
    def facts(self) -> Facts: ...

    def trace(self, heard: Heard) -> pd.DataFrame:
        """Rows of ``time``, ``signal`` and ``value``. A frame's time is its end, from the first sample."""


Detector = QueriedDetector | StreamingDetector


def ignores_words(detector: object) -> bool:
    """Whether it declares ``audio_only``. That is not inherited, since a subclass may read the words."""
    declared = vars(type(detector)) | getattr(detector, "__dict__", {})
    return bool(declared.get("audio_only"))
