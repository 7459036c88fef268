"""The options of Pipecat."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.core.policies import Curve, Policy
from turnlab.runtimes.engine import pipecat as engine
from turnlab.runtimes.engine import pipecat_policy
from turnlab.runtimes.engine.batch import CallBatch
from turnlab.runtimes.engine.core import WINDOW, Input
from turnlab.runtimes.engine.queries import QuerySchedule
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.settings import usual_values as usual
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
    LONGEST_WAIT,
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
RELEASES = {"1.15": "1.15.0", "1.19": "1.19.0"}


@validated
class Pipecat(Setting):
    """A Pipecat agent's turn-taking setting, with Pipecat's own option names and defaults.

    Times are in seconds. ``confidence``, ``start_secs``, ``stop_secs`` and ``min_volume`` are the options of
    Pipecat's voice activity detector (VAD). Pipecat's waits start only after the VAD has heard ``stop_secs``
    of silence.

    ``threshold``, ``delay``, ``timeout`` and ``curve`` are not Pipecat's options but turnlab's, with the
    meanings that they have in ``Policy`` and ``Curve``. If you set any of them, a stop strategy that turnlab
    exports replaces Pipecat's own. It works with any turn detector, or with a ``timeout`` alone. Its waits
    count from the end of the caller's speech, and can be changed during a call.

    Attributes:
        strategy: How a turn ends. "smart_turn" asks a turn model, and "timeout" waits for a fixed time.
        user_speech_timeout: The wait of the "timeout" strategy.
        smart_turn_stop_secs: The longest wait of the "smart_turn" strategy. It is the ``stop_secs`` of
            Pipecat's ``SmartTurnParams``.
        ttfs_p99_latency: The time to a final transcript that the speech-to-text service declares, at the 99th
            percentile.
        user_turn_stop_timeout: The time after which Pipecat ends a turn that no strategy has ended.
        min_words: If it is above 0, the caller must say this many words to interrupt the agent. That rule
            replaces Pipecat's default start strategies.
        release: The Pipecat release whose rules are replayed, "1.15" or "1.19". Their built-in Smart Turn
            strategies differ.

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
    policy_shapes: ClassVar[tuple[str, ...]] = ("curve", "threshold")
    follows_prompts: ClassVar[bool] = True
    resets_vad: ClassVar[bool] = True
    vad_threshold_option: ClassVar[str] = "confidence"
    switchable: ClassVar[tuple[str, ...]] = (
        "user_speech_timeout",
        "smart_turn_stop_secs",
        "threshold",
        "delay",
        "timeout",
        "curve",
    )
    barge_in_options: ClassVar[tuple[str, ...]] = ("enable_interruptions", "min_words", "use_interim")
    vad_options: ClassVar[tuple[str, ...]] = ("confidence", "start_secs", "stop_secs", "min_volume")
    _absent: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("smart_turn_threshold", "unlikely_threshold"),
        "The turn model's is threshold, and the VAD's is confidence.",
    )

    confidence: Probability = 0.7
    start_secs: Seconds = 0.2
    stop_secs: Seconds = 0.2
    min_volume: Probability = 0.6

    strategy: Annotated[str, one_of("smart_turn", "timeout")] = "smart_turn"
    user_speech_timeout: Seconds = 0.6
    smart_turn_stop_secs: Seconds = 3.0
    threshold: Score | None = None
    delay: Seconds | None = None
    timeout: Seconds | None = None
    curve: OptionalCurve = None
    wait_for_transcript: Switch = True
    ttfs_p99_latency: Seconds = 1.0
    user_turn_stop_timeout: Seconds = 5.0

    enable_interruptions: Switch = True
    min_words: Count = 0
    use_interim: Switch = True

    release: Annotated[str, release_among(*RELEASES)] = "1.15"

    def __post_init__(self) -> None:
        if self.user_turn_stop_timeout < WINDOW:
            raise TurnlabError(
                f"user_turn_stop_timeout must be seconds from {WINDOW:g} to {LONGEST_WAIT:g}, "
                f"not {self.user_turn_stop_timeout!r}."
            )
        if not self.has_model and (self.threshold, self.delay, self.curve) != (None, None, None):
            raise Contradiction(
                "threshold, delay and curve belong to strategy='smart_turn'. The wait of "
                "strategy='timeout' is user_speech_timeout."
            )
        if self.curve is not None:
            if self.threshold is not None:
                raise Contradiction("A curve takes no threshold. Give one of them.")
            require_waits_of(self.curve, delay=self.delay, timeout=self.timeout)
        if self.delay is not None and self._timeout() < self.delay:
            raise Contradiction(
                f"The timeout, {self._timeout():g} s, is below delay {self.delay:g}. Raise it."
            )
        # These two are the class's, unless this release or this strategy has others.
        object.__setattr__(self, "version", f"pipecat-ai {RELEASES[self.release]}")
        if self.runs_policy:
            timeout = "smart_turn_stop_secs" if self.timeout is None else "timeout"
            object.__setattr__(self, "knobs", {**self.knobs, "delay": "delay", "timeout": timeout})

    @classmethod
    def _defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        curve = as_curve(options.get("curve"))
        return {"delay": curve.delay, "timeout": curve.timeout} if curve else {}

    def notes(self) -> list[str]:
        if self.runs_policy:
            return self._policy_notes()
        if self.has_model:
            own, inert = "smart_turn_stop_secs", "user_speech_timeout"
        else:
            own, inert = "user_speech_timeout", "smart_turn_stop_secs"
        silence = self._silence()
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

    @property
    def runs_policy(self) -> bool:
        return (self.threshold, self.delay, self.timeout) != (None, None, None)

    @property
    def runs_smart_turn(self) -> bool:
        return self.has_model and not self.runs_policy

    def end_of_turn_grid(self, thresholds: Sequence[float] = ()) -> Grid:
        if self.runs_smart_turn:
            return {"smart_turn_stop_secs": usual.TIMEOUTS}
        if self.runs_policy and not self.has_model:
            return {"timeout": usual.DELAYS}
        return super().end_of_turn_grid(thresholds)

    def barge_in_grid(self) -> Grid:
        return {
            "confidence": (0.5, 0.7, 0.9),
            "start_secs": (0.1, 0.2, 0.3, 0.5, 0.8),
            "min_volume": (0.6, 0.7),
            "min_words": usual.MIN_WORDS,
        }

    def _rule_in_words(self, policy_in_words: str) -> str:
        return f"{policy_in_words}, by Pipecat's own rule" if self.runs_smart_turn else policy_in_words

    def _stop_in_words(self) -> tuple[str, set[str]]:
        if self.min_words:
            return f"stop after {counted(self.min_words, 'word')}", {"min_words"}
        return f"stop after {self.start_secs:g} s of sound", {"start_secs"}

    @property
    def nominal_policy(self) -> Policy | Curve:
        if self.curve is not None:
            return curve_after(self._silence(), self.curve)
        if not self.has_model:
            return policy_after(self._silence(), None, self._timeout(), self._timeout())
        threshold = engine.SMART_TURN_THRESHOLD if self.threshold is None else self.threshold
        return policy_after(self._silence(), threshold, self.delay or 0.0, self._timeout())

    @property
    def adapter(self) -> Adapter | None:
        """How the export's own stop strategy asks and judges the detector, if it is used."""
        if not (self.runs_policy and self.has_model):
            return None
        return Adapter(
            QuerySchedule(Input.VAD_STOP, _windows(self.stop_secs), repeated=True), self.nominal_policy
        )

    def _policy_notes(self) -> list[str]:
        notes = [f"The export's own stop strategy runs this policy: {self.nominal_policy}."]
        if self.delay is not None and self.delay <= self._silence():
            notes.append(
                f"delay={self.delay:g} is inert: the VAD takes {self._silence():.3f} s to report silence."
            )
        if self._timeout() > self._silence() + self.user_turn_stop_timeout:
            notes.append("The timeout is inert: the watchdog (user_turn_stop_timeout) fires first.")
        return notes

    def _for_silence(self, timeout: float) -> dict[str, Any]:
        stop_secs = self.stop_secs
        if self._silence() > timeout:
            stop_secs = max(timeout // WINDOW, 1) * WINDOW
        wait = max(timeout - _windows(stop_secs) * WINDOW, 0.0)
        rule = {"strategy": "timeout", "threshold": None, "delay": None, "timeout": None, "curve": None}
        return {**rule, "stop_secs": stop_secs, "user_speech_timeout": wait, **self._watchdog_after(timeout)}

    def _for_model(self, policy: Policy | Curve) -> dict[str, Any]:
        # The model is first asked when the VAD stops, and a policy's scores are taken 0.2 s into the pause.
        rule = {"strategy": "smart_turn", "stop_secs": min(self.stop_secs, Pipecat.stop_secs)}
        return {
            **rule,
            "threshold": policy.threshold if isinstance(policy, Policy) else None,
            "curve": policy if isinstance(policy, Curve) else None,
            "delay": policy.delay,
            "timeout": policy.timeout,
            **self._watchdog_after(policy.timeout),
        }

    def _for_switching(self) -> Self:
        if self.has_model:
            return self
        return dataclasses.replace(
            self, timeout=self._timeout(), user_speech_timeout=Pipecat.user_speech_timeout
        )

    def _watchdog_after(self, timeout: float) -> dict[str, float]:
        return {"user_turn_stop_timeout": max(self.user_turn_stop_timeout, timeout)}

    def _silence(self) -> float:
        return _windows(self.stop_secs) * WINDOW

    def _timeout(self) -> float:
        """The longest wait, from the end of speech."""
        return self._silence() + self._wait() if self.timeout is None else self.timeout

    def _wait(self) -> float:
        if self.has_model:  # Silence is counted in whole chunks of audio.
            return max(math.ceil(self.smart_turn_stop_secs * 1000 / 32), 1) * WINDOW
        return self.user_speech_timeout

    def plan(self, batch: CallBatch) -> Plan:
        self._needs(batch, "speech", "its VAD")
        if self.has_model:
            self._needs(batch, "scores", "Smart Turn (strategy='timeout' needs none)")
        if self.min_words:
            self._needs(batch, "transcripts", "min_words")
        vad = Vad(
            self.confidence, _windows(self.start_secs), _windows(self.stop_secs), min_volume=self.min_volume
        )
        options: dict[str, Any] = {
            "stt_latency": self.ttfs_p99_latency if batch.has("transcripts") else 0.0,
            "wait_for_transcript": self.wait_for_transcript,
            "watchdog": self.user_turn_stop_timeout,
            "min_words": self.min_words,
            "use_interim": self.use_interim,
            "enable_interruptions": self.enable_interruptions,
        }
        if self.runs_policy:
            policy = self.nominal_policy
            options |= {"delay": policy.delay, "timeout": policy.timeout}
            return Plan(pipecat_policy.run, pipecat_policy.State, options, vad, adapter=self.adapter)
        options |= {
            "smart_turn": self.has_model,
            "wait": self._wait(),
            "stop_secs": self.stop_secs,
            "forgets_text": self.has_model and self.release == "1.19",
        }
        return Plan(engine.run, engine.State, options, vad, (Input.VAD_STOP,) if self.has_model else ())


def _windows(seconds: float) -> int:
    return max(round(seconds / WINDOW), 1)
