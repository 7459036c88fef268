"""The options of the vendor-neutral policy, and OpenAI's turn detection as presets of it."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from turnlab._base.errors import TurnlabError
from turnlab.core.policies import Curve, Policy
from turnlab.runtimes.engine import neutral as engine
from turnlab.runtimes.engine.batch import CallBatch
from turnlab.runtimes.engine.core import WINDOW, Input
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.settings import usual_values as usual
from turnlab.runtimes.settings.base import Contradiction, Grid, Plan, Setting, policy_after
from turnlab.runtimes.settings.options import (
    LONGEST_WAIT,
    Count,
    Probability,
    Score,
    Seconds,
    Switch,
    one_of,
    validated,
)

_LONGEST_WAITS = {"low": 8.0, "medium": 4.0, "auto": 4.0, "high": 2.0}


@validated
class Neutral(Setting):
    """A turn-taking setting that follows simple rules of turnlab's own, and no vendor's.

    Use it if your agent runs on none of the supported runtimes. Times are in seconds, and the waits before an
    answer count from the end of the caller's speech.

    Attributes:
        mode: What tells the agent that speech has ended: "vad" for a voice activity detector (VAD), "stt" for
            the speech-to-text provider, or "manual" for a push-to-talk button. "auto" takes the first of
            these for which the call has a signal.
        activation_threshold: The VAD's probability from which audio counts as speech.
        min_speech_duration: How much speech the VAD needs before it reports a start.
        min_silence_duration: How much silence the VAD needs before it reports an end.
        prefix_padding_duration: How much audio from before the VAD's start is kept.
        delay: The wait before the agent answers.
        short_delay: A longer wait, used after an utterance that is shorter than ``short_utterance``.
        threshold: If it is set, a turn detector is asked. The agent answers after ``delay`` if the score is
            above the threshold, and otherwise after ``timeout``.
        wait_for_transcript: Whether the agent also waits for the transcript before it answers.
        interruption: What stops the agent while it speaks. With "vad", speech that lasts ``min_duration`` and
            has ``min_words`` words does. With "adaptive", an interruption detector's score must also be above
            ``interruption_threshold``. With "off", nothing does.
        resume_false_interruption: Whether the agent goes on speaking, after ``false_interruption_timeout``,
            if the sound that stopped it turns out not to be a turn.
    """

    version: ClassVar[str] = "turnlab neutral policy 1"
    exportable: ClassVar[bool] = False
    knobs: ClassVar[Mapping[str, str]] = {
        "silence": "min_silence_duration",
        "delay": "delay",
        "short_delay": "short_delay",
        "timeout": "timeout",
    }
    policy_shapes: ClassVar[tuple[str, ...]] = ("threshold",)
    switchable: ClassVar[tuple[str, ...]] = ("delay", "short_delay", "timeout", "threshold")
    barge_in_options: ClassVar[tuple[str, ...]] = (
        "interruption",
        "min_duration",
        "min_words",
        "interruption_threshold",
        "resume_false_interruption",
        "false_interruption_timeout",
    )
    vad_options: ClassVar[tuple[str, ...]] = (
        "activation_threshold",
        "min_speech_duration",
        "min_silence_duration",
        "prefix_padding_duration",
    )

    mode: Annotated[str, one_of("auto", "vad", "stt", "manual")] = "auto"
    activation_threshold: Probability = 0.5
    min_speech_duration: Seconds = 0.05
    min_silence_duration: Seconds = 0.25
    prefix_padding_duration: Seconds = 0.3

    delay: Seconds = 0.5
    short_delay: Seconds | None = None
    short_utterance: Seconds = 0.7
    threshold: Score | None = None
    timeout: Seconds = 3.0
    wait_for_transcript: Switch = False

    interruption: Annotated[str, one_of("vad", "adaptive", "off")] = "vad"
    min_duration: Seconds = 0.3
    min_words: Count = 0
    interruption_threshold: Score = 0.5
    resume_false_interruption: Switch = True
    false_interruption_timeout: Seconds = 2.0

    def __post_init__(self) -> None:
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

    @property
    def has_model(self) -> bool:
        return self.threshold is not None and self.mode != "manual"

    @property
    def nominal_policy(self) -> Policy | None:
        if self.mode in ("stt", "manual") or self.short_delay is not None:
            return None
        timeout = self.timeout if self.has_model else self.delay
        return policy_after(_windows(self.min_silence_duration) * WINDOW, self.threshold, self.delay, timeout)

    def barge_in_grid(self) -> Grid:
        if self.interruption == "adaptive":
            return super().barge_in_grid() | {"interruption_threshold": usual.MODEL_THRESHOLDS}
        return super().barge_in_grid()

    def _for_silence(self, timeout: float) -> dict[str, Any]:
        silence = min(self.min_silence_duration, timeout)
        return {"threshold": None, "delay": timeout, "short_delay": None, "min_silence_duration": silence}

    def _for_model(self, policy: Policy | Curve) -> dict[str, Any]:
        silence = min(self.min_silence_duration, Neutral.min_silence_duration)
        return {**vars(policy), "short_delay": None, "min_silence_duration": silence}

    def plan(self, batch: CallBatch) -> Plan:
        sources = {"vad": "speech", "stt": "stt_turns", "manual": "releases"}
        mode = self.mode
        if mode == "auto":
            mode = next((mode for mode, signal in sources.items() if batch.has(signal)), "vad")
        self._needs(batch, sources[mode], f"mode={mode!r}")
        has_model = self.threshold is not None and mode != "manual"
        if has_model:
            self._needs(batch, "scores", "its threshold")
        if self.min_words or self.wait_for_transcript:
            self._needs(batch, "transcripts", "min_words and wait_for_transcript")
        if self.interruption == "adaptive":
            self._needs(batch, "interruption", "interruption='adaptive'")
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
        end_of_speech = Input.VAD_STOP if mode == "vad" else Input.STT_END
        asked = (end_of_speech,) if has_model else ()
        padding = self.prefix_padding_duration if mode == "vad" else None
        return Plan(engine.run, engine.State, options, vad, asked, padding, by_vad=mode == "vad")


@validated
class OpenAI(Setting):
    """A turn detection setting of the OpenAI Realtime API, under the API's own option names.

    OpenAI does not publish its rules, so a replay of this setting is an approximation. ``policy`` is the
    ``Neutral`` setting that is replayed in its place.

    Attributes:
        type: "server_vad" answers after a fixed silence. "semantic_vad" asks OpenAI's model whether the
            caller has finished, and in a replay your own detector stands in for that model.
        threshold: For "server_vad", the probability from which audio counts as speech.
        prefix_padding_ms: For "server_vad", how much audio from before the start of speech is kept.
        silence_duration_ms: For "server_vad", the silence after which the agent answers.
        eagerness: For "semantic_vad", "low", "medium", "high" or "auto". It sets the longest wait.
        interrupt_response: Whether the caller's speech stops the agent.
    """

    version: ClassVar[str] = "OpenAI Realtime as of openai 3.76.1 (an approximation)"
    approximate: ClassVar[bool] = True
    knobs: ClassVar[Mapping[str, str]] = {"silence": "silence_duration_ms", "timeout": "eagerness"}
    switchable: ClassVar[tuple[str, ...]] = ("silence_duration_ms", "eagerness")
    barge_in_options: ClassVar[tuple[str, ...]] = ("interrupt_response",)
    vad_options: ClassVar[tuple[str, ...]] = ("threshold", "prefix_padding_ms")
    vad_threshold_option: ClassVar[str] = "threshold"

    type: Annotated[str, one_of("server_vad", "semantic_vad")] = "server_vad"
    threshold: Probability = 0.5
    prefix_padding_ms: Count = 300
    silence_duration_ms: Count = 500
    eagerness: Annotated[str, one_of(*_LONGEST_WAITS)] = "auto"
    interrupt_response: Switch = True

    def __post_init__(self) -> None:
        if (longest := max(self.prefix_padding_ms, self.silence_duration_ms)) > 1000 * LONGEST_WAIT:
            raise TurnlabError(f"{longest:,} ms is past the limit of {LONGEST_WAIT:g} s.")
        if ignored := [name for name in self.changed() if name not in self.option_names]:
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
        substitute = (
            "your detector stands in for its model"
            if self.type == "semantic_vad"
            else "Silero stands in for its VAD"
        )
        return [f"This is an approximation: OpenAI does not publish its rules, and {substitute}."]

    def barge_in_notes(self) -> list[str]:
        return [
            *self.notes(),
            "Any start of speech stops the agent: there is no minimum duration and no resuming.",
        ]

    @property
    def option_names(self) -> tuple[str, ...]:
        """The options that this type of turn detection has."""
        server = ("threshold", "prefix_padding_ms", "silence_duration_ms")
        return ("type", *(server if self.type == "server_vad" else ("eagerness",)), "interrupt_response")

    @property
    def has_model(self) -> bool:
        return self.type == "semantic_vad"

    @property
    def nominal_policy(self) -> Policy | None:
        return self.policy.nominal_policy

    def end_of_turn_grid(self, thresholds: Sequence[float] = ()) -> Grid:
        if self.has_model:
            return {"eagerness": ("low", "medium", "high")}
        silences = [round(1000 * seconds) for seconds in usual.DELAYS]
        return {"threshold": usual.VAD_THRESHOLDS, "silence_duration_ms": silences}

    def barge_in_grid(self) -> Grid:
        return {} if self.has_model else {"threshold": (*usual.VAD_THRESHOLDS, 0.8, 0.9, 0.95)}

    def _rule_in_words(self, policy_in_words: str) -> str:
        if self.has_model:
            return f"{policy_in_words} (an approximation)"
        return f"answer after {self.silence_duration_ms / 1000:g} s of silence (an approximation)"

    def _stop_in_words(self) -> tuple[str, set[str]]:
        return "stop at any speech (an approximation)", set()

    def _for_silence(self, timeout: float) -> dict[str, Any]:
        return {"type": "server_vad", "eagerness": "auto", "silence_duration_ms": round(1000 * timeout)}

    def _for_model(self, policy: Policy | Curve) -> dict[str, Any]:
        raise TurnlabError(
            "OpenAI's turn detection takes no detector or threshold of yours. It can run a silence timeout."
        )

    def plan(self, batch: CallBatch) -> Plan:
        if self.type == "semantic_vad":
            self._needs(batch, "scores", "a stand-in for its model")
        return self.policy.plan(batch)


def _windows(seconds: float) -> int:
    return max(math.ceil(round(seconds / WINDOW, 6)), 1)
