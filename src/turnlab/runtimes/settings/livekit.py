"""The options of LiveKit Agents."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.policies import Curve, Policy
from turnlab.runtimes.engine import livekit as engine
from turnlab.runtimes.engine.batch import CallBatch
from turnlab.runtimes.engine.core import WINDOW, Input
from turnlab.runtimes.engine.queries import QuerySchedule
from turnlab.runtimes.engine.vad import Vad, windows_in
from turnlab.runtimes.settings.base import (
    Adapter,
    Contradiction,
    Grid,
    Plan,
    Setting,
    curve_after,
    policy_after,
    require_waits_of,
)
from turnlab.runtimes.settings.options import (
    Count,
    OptionalCurve,
    Probability,
    Score,
    Seconds,
    Switch,
    as_curve,
    one_of,
    release_among,
    validated,
)

#: The releases whose rules differ, each with the full version that they were checked against.
RELEASES = {"1.8": "1.8.10", "1.9": "1.9.0"}
#: For an option whose default depends on other options.
_DEPENDS: Any = None
_ASK_AFTER = 0.2
_LEAST_SILENCE_FOR_AUDIO = 0.25
_OWN_MODEL = ("logged", "unlogged")


@validated
class LiveKit(Setting):
    """A LiveKit Agents setting, under LiveKit's own names and with its defaults.

    ``turn_detection`` is "vad", "stt", or the kind of a turn detector that turnlab runs: "audio" or "text".
    ``AgentSession``'s keywords, such as ``max_endpointing_delay``, are accepted too.

    Two more values of ``turn_detection`` stand for the model that your agent already has, such as LiveKit's
    default audio model, which turnlab never runs. With "logged", the replay takes its answers from the
    agent's logs. With "unlogged" there are none, and the replay assumes that it always says "finished".
    An export of either sets only the two delays, so the agent keeps its model.

    ``threshold`` and ``curve`` are turnlab's additions. With either, the export runs a policy with any
    detector. It answers after ``min_delay`` once a score is above the threshold, and otherwise after
    ``max_delay``. A ``Curve``, or its points, sets the wait for every score.
    ``release`` is "1.8" or "1.9", whose STT modes differ.

    >>> from turnlab.runtimes import Signals
    >>> events = LiveKit(vad="plugin").replay(Signals(speech=[1.0] * 32 + [0.0] * 100))
    >>> events[events.kind == "commit"]
       time    kind    cause  generation
    2   1.6  commit  silence           1
    """

    version: ClassVar[str] = "livekit-agents 1.8.10"
    knobs: ClassVar[Mapping[str, str]] = {
        "silence": "min_silence_duration",
        "delay": "min_delay",
        "timeout": "max_delay",
    }
    policy_shapes: ClassVar[tuple[str, ...]] = ("curve", "threshold")
    follows_prompts: ClassVar[bool] = True
    switchable: ClassVar[tuple[str, ...]] = (
        "min_delay",
        "max_delay",
        "unlikely_threshold",
        "threshold",
        "curve",
    )
    barge_in_options: ClassVar[tuple[str, ...]] = (
        "allow_interruptions",
        "min_duration",
        "min_words",
        "resume_false_interruption",
        "false_interruption_timeout",
        "aec_warmup_duration",
    )
    vad_options: ClassVar[tuple[str, ...]] = (
        "vad",
        "activation_threshold",
        "deactivation_threshold",
        "min_speech_duration",
        "min_silence_duration",
        "prefix_padding_duration",
    )
    aliases: ClassVar[Mapping[str, str]] = {
        "min_endpointing_delay": "min_delay",
        "max_endpointing_delay": "max_delay",
        "min_interruption_duration": "min_duration",
        "min_interruption_words": "min_words",
    }
    _absent: ClassVar[Mapping[str, str]] = {
        "interruption.mode": "Only the mode 'vad' can be replayed: the adaptive one is hosted.",
        **dict.fromkeys(
            ("preemptive_generation", "user_away_timeout", "min_consecutive_speech_delay"),
            "It does not move the end of a turn. Leave it out here, and keep it in your agent.",
        ),
    }

    vad: Annotated[str, one_of("builtin", "plugin")] = "builtin"
    activation_threshold: Probability = 0.5
    deactivation_threshold: Probability | None = None
    min_speech_duration: Seconds = 0.05
    min_silence_duration: Seconds = _DEPENDS
    prefix_padding_duration: Seconds = 0.5

    turn_detection: Annotated[str, one_of("vad", "stt", "audio", "text", *_OWN_MODEL)] = "vad"
    mode: Annotated[str, one_of("fixed", "dynamic")] = "fixed"
    min_delay: Seconds = _DEPENDS
    max_delay: Seconds = _DEPENDS
    alpha: Probability = 0.9
    unlikely_threshold: Probability = 0.5
    threshold: Score | None = None
    curve: OptionalCurve = None

    allow_interruptions: Switch = True
    min_duration: Seconds = 0.5
    min_words: Count = 0
    resume_false_interruption: Switch = True
    false_interruption_timeout: Seconds | None = 2.0
    aec_warmup_duration: Seconds | None = 3.0

    release: Annotated[str, release_among(*RELEASES)] = "1.8"

    def __post_init__(self) -> None:
        object.__setattr__(self, "version", f"livekit-agents {RELEASES[self.release]}")
        for name in ("alpha", "deactivation_threshold"):
            if getattr(self, name) == 0:
                raise TurnlabError(f"LiveKit refuses {name}=0. Give a value above 0.")
        if self.min_duration == 0:
            raise TurnlabError(
                "With min_duration=0 LiveKit halts the agent even in silence. Give 0.05 or more."
            )
        if self.curve is not None:
            if self.threshold is not None or self.mode != "fixed":
                raise Contradiction("A curve takes no threshold, and no mode but 'fixed'. Leave those out.")
            require_waits_of(self.curve, min_delay=self.min_delay, max_delay=self.max_delay)
        if self.runs_policy and self.turn_detection in ("vad", "audio"):
            object.__setattr__(self, "turn_detection", "audio")
        elif self.runs_policy:
            raise Contradiction(
                f"{'curve' if self.curve else 'threshold'} does not go with turn_detection="
                f"{self.turn_detection!r}. Leave that out: a threshold works with text models too."
            )
        if self.max_delay < self.min_delay and (self.uses_max_delay or self.has_own_model):
            raise Contradiction(
                f"max_delay {self.max_delay:g} is below min_delay {self.min_delay:g}. Raise it."
            )
        if self.turn_detection == "audio" and self.min_silence_duration < _LEAST_SILENCE_FOR_AUDIO:
            raise Contradiction(
                f"With an audio detector LiveKit refuses min_silence_duration={self.min_silence_duration:g}. "
                f"Give {_LEAST_SILENCE_FOR_AUDIO} or more."
            )

    def __getattr__(self, name: str) -> Any:
        if name not in self.aliases:
            raise AttributeError(f"LiveKit has no attribute {name!r}")
        return getattr(self, self.aliases[name])

    def end_of_turn_grid(self, thresholds: Sequence[float] = ()) -> Grid:
        """Around the agent's own model, only the delays can be changed by an export."""
        grid = super().end_of_turn_grid(thresholds)
        if self.has_own_model:
            return {name: values for name, values in grid.items() if name in ("min_delay", "max_delay")}
        return grid

    def _rule_in_words(self, policy_in_words: str) -> str:
        if self.turn_detection == "logged":
            return (
                f"answer after {self.min_delay:g} s of silence if your turn model says that the caller has "
                f"finished, and otherwise after {self.max_delay:g} s"
            )
        if self.turn_detection == "unlogged":
            return (
                f"answer after {self.min_delay:g} s of silence, or after {self.max_delay:g} s if a turn "
                "model of yours says to wait"
            )
        return policy_in_words

    def notes(self) -> list[str]:
        silence, notes = self._silence(), []
        if self.turn_detection == "stt":
            notes.append(
                "min_delay counts from the provider's timestamp if its end-of-speech event has one. "
                "Otherwise it is added to the provider's own wait."
            )
        elif self.min_delay <= silence and self.mode == "fixed":
            notes.append(
                f"min_delay={self.min_delay:g} is inert: LiveKit's waits overlap, and the VAD takes "
                f"{silence:.3f} s to report silence (min_silence_duration={self.min_silence_duration:g}, "
                "rounded up to 32 ms windows). That is the one that binds."
            )
        if self.turn_detection == "unlogged":
            notes.append("max_delay was not measured: it applies when your model says that a turn goes on.")
        elif not self.uses_max_delay:
            notes.append("max_delay is inert: in fixed mode only a turn detector's answer selects it.")
        if self.runs_policy and self.unlikely_threshold != LiveKit.unlikely_threshold:
            notes.append("unlikely_threshold is inert: threshold takes its place.")
        return notes

    def barge_in_notes(self) -> list[str]:
        if not self.allow_interruptions:
            return ["Every barge-in option is inert: allow_interruptions is off."]
        shortest = max(
            windows_in(self.min_duration) * WINDOW - self._silence(),
            windows_in(self.min_speech_duration) * WINDOW,
        )
        notes = [
            f"min_duration counts the VAD's trailing silence too, so a sound of {shortest:.3f} s meets it.",
            "The words of separate sounds pile up towards min_words until a turn is committed."
            if self.min_words
            else "With min_words=0, any final transcript stops the agent for good, whatever min_duration is.",
        ]
        if self.aec_warmup_duration:
            notes.append(
                f"For the first {self.aec_warmup_duration:g} s of the agent's speech in a call, the echo "
                "warm-up ignores the VAD and mutes the STT."
            )
        return notes

    @classmethod
    def _defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        audio = options.get("turn_detection") == "audio" or options.get("threshold") is not None
        shortest, longest = (0.3, 2.5) if audio else (0.5, 3.0)
        if options.get("turn_detection") in _OWN_MODEL:
            given: Any = options.get("min_delay")
            shortest, longest = 0.3, max(2.5, given) if checks.is_number(given) else 2.5
        if curve := as_curve(options.get("curve")):
            shortest, longest = curve.delay, curve.timeout
        return {
            "min_silence_duration": 0.55 if options.get("vad") == "plugin" else 0.25,
            "min_delay": shortest,
            "max_delay": longest,
        }

    @property
    def has_model(self) -> bool:
        return self.turn_detection in ("audio", "text", "logged")

    @property
    def has_own_model(self) -> bool:
        return self.turn_detection in _OWN_MODEL

    @property
    def uses_max_delay(self) -> bool:
        return self.has_model or self.mode == "dynamic"

    @property
    def can_pause(self) -> bool:
        return self.resume_false_interruption and self.false_interruption_timeout is not None

    @property
    def runs_policy(self) -> bool:
        return self.threshold is not None or self.curve is not None

    @property
    def nominal_policy(self) -> Policy | Curve | None:
        if self.turn_detection == "stt" or self.mode == "dynamic":
            return None
        if self.curve is not None:
            return curve_after(self._silence(), self.curve)
        if not self.has_model:
            return policy_after(self._silence(), None, self.min_delay, self.min_delay)
        threshold = self.unlikely_threshold if self.threshold is None else self.threshold
        return policy_after(self._silence(), threshold, self.min_delay, self.max_delay)

    @property
    def adapter(self) -> Adapter | None:
        """How an audio detector is asked and judged. A logged model answers when its log says that it did."""
        if self.turn_detection not in ("audio", "logged"):
            return None
        threshold = self.threshold
        if threshold is None:  # By LiveKit's own rule, a score equal to the threshold is enough.
            threshold = math.nextafter(self.unlikely_threshold, -math.inf)
        # LiveKit learns of each silent window one window late.
        repeated = self.runs_policy or self.has_own_model
        asking = QuerySchedule(Input.ASK, windows_in(_ASK_AFTER) + 1, repeated)
        return Adapter(asking, self.curve or Policy(threshold, self.min_delay, self.max_delay))

    def _for_silence(self, timeout: float) -> dict[str, Any]:
        silence = self.min_silence_duration
        if self._silence() > timeout:
            silence = max(timeout - WINDOW, 0.0)
        rule = {"turn_detection": "vad", "mode": "fixed", "threshold": None, "curve": None}
        return {**rule, "min_delay": timeout, "min_silence_duration": silence}

    def _for_model(self, policy: Policy | Curve) -> dict[str, Any]:
        silence = self.min_silence_duration
        if self._silence() > policy.delay or silence < _LEAST_SILENCE_FOR_AUDIO:
            silence = _LEAST_SILENCE_FOR_AUDIO
        return {
            "turn_detection": "audio",
            "mode": "fixed",
            "threshold": policy.threshold if isinstance(policy, Policy) else None,
            "curve": policy if isinstance(policy, Curve) else None,
            "min_delay": policy.delay,
            "max_delay": policy.timeout,
            "min_silence_duration": silence,
        }

    def _silence(self) -> float:
        return windows_in(self.min_silence_duration) * WINDOW

    def plan(self, batch: CallBatch) -> Plan:
        stt, text = self.turn_detection == "stt", self.turn_detection == "text"
        audio = self.adapter is not None
        self._needs(batch, "speech", "its VAD")
        if self.has_model:
            self._needs(batch, "scores", "its turn detector")
        if stt or text:
            self._needs(batch, "transcripts", f"turn_detection={self.turn_detection!r}")
        if stt:
            self._needs(batch, "stt_turns", "turn_detection='stt'")
        vad = Vad(
            activation=self.activation_threshold,
            deactivation=self.deactivation_threshold or max(self.activation_threshold - 0.15, 0.01),
            start=windows_in(self.min_speech_duration),
            stop=windows_in(self.min_silence_duration),
            smoothing=0.35 if self.vad == "plugin" else 0.0,
            ask=windows_in(_ASK_AFTER) if audio else 0,
            flush=stt,
        )
        options = {
            "min_delay": self.min_delay,
            "delay": self.min_delay,
            "max_delay": max(self.max_delay, self.min_delay),
            "alpha": self.alpha if self.mode == "dynamic" else 1.0,
            "stt_mode": stt,
            "from_1_9": self.release == "1.9",
            "audio_model": audio,
            "text_model": text,
            "threshold": self.unlikely_threshold,
            "allow_interruptions": self.allow_interruptions,
            "min_duration": windows_in(self.min_duration) * WINDOW,
            "min_words": self.min_words,
            "can_pause": self.can_pause,
            "false_timeout": self.false_interruption_timeout or 0.0,
            "warmup": self.aec_warmup_duration or 0.0,
        }
        asked = (Input.VAD_STOP, Input.FINAL) if text else ()
        padding = self.prefix_padding_duration
        return Plan(engine.run, engine.State, options, vad, asked, padding, not stt, self.adapter)
