"""What the settings of every runtime have in common."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import model_validator
from pydantic_core import ArgsKwargs

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.core.policies import ByState, Curve, Policy, policies_in, reads_scores
from turnlab.runtimes.engine.batch import CallBatch
from turnlab.runtimes.engine.core import Event, Input, rows
from turnlab.runtimes.engine.queries import QuerySchedule, finished_at
from turnlab.runtimes.engine.signals import Signals
from turnlab.runtimes.engine.vad import Vad
from turnlab.runtimes.settings import usual_values as usual
from turnlab.runtimes.settings.options import validated

MOST_SETTINGS = 100_000
#: The options that say which rule ends a turn, and all the options that other defaults depend on.
_RULES = ("turn_detection", "strategy", "type")
_KINDS = ("vad", "release", *_RULES)
#: The values to try for each of some options.
Grid = dict[str, Sequence[Any]]
#: No input, with the timers that it sets, writes more events than this.
_EVENTS_PER_INPUT = 10


class Adapter(NamedTuple):
    """The export's own code asks the model, and runs a policy on its answers."""

    asking: QuerySchedule
    policy: Policy | Curve


class Plan(NamedTuple):
    """A setting as an engine takes it."""

    run: Callable[[np.ndarray, np.ndarray, np.ndarray], int]
    state: type
    options: dict[str, Any]
    vad: Vad
    #: The inputs at which the end-of-turn model is asked.
    asked: tuple[Input, ...] = ()
    #: Audio kept from before an onset, or None where the runtime has no such buffer.
    padding: float | None = None
    #: It is the VAD that finds the caller's speech.
    by_vad: bool = True
    adapter: Adapter | None = None
    #: Gives the wait after each end of speech, where that depends on what was said.
    waits: Callable[[np.ndarray], np.ndarray] | None = None


@validated
class Setting:
    """A runtime's turn-taking rules, with a value for each option. It is the base class of every runtime."""

    #: The release whose rules these are. Results and exports record it.
    version: ClassVar[str]
    #: The rules are a guess at those of a closed service.
    approximate: ClassVar[bool] = False
    #: Whether a real runtime has these rules, so that there is a file to export.
    exportable: ClassVar[bool] = True
    #: Whether its wait depends on what was said, so that a replay needs the texts at each pause.
    reads_texts: ClassVar[bool] = False
    #: Whether the runtime's logs show the decisions that the caller cancelled by going on.
    logs_cutoffs: ClassVar[bool] = True
    #: Whether the runtime clears Silero's state as a call goes on, which changes what Silero hears.
    resets_vad: ClassVar[bool] = False
    #: The shapes of policy that it can run with a detector of the user's, the most capable first.
    policy_shapes: ClassVar[tuple[str, ...]] = ()
    #: Whether its export can change the wait by what the agent has just asked.
    follows_prompts: ClassVar[bool] = False
    #: The option behind each cause of a commit.
    knobs: ClassVar[Mapping[str, str]]
    #: The options that an agent can change in the middle of a call, without touching its VAD.
    switchable: ClassVar[tuple[str, ...]]
    #: The options that only barge-in uses, and those of the VAD, which it shares with endpointing.
    barge_in_options: ClassVar[tuple[str, ...]]
    vad_options: ClassVar[tuple[str, ...]]
    #: The option with the VAD's threshold.
    vad_threshold_option: ClassVar[str] = "activation_threshold"
    #: Other names that the runtime has for options.
    aliases: ClassVar[Mapping[str, str]] = {}
    #: Options that people look for and the runtime lacks, with the reason.
    _absent: ClassVar[Mapping[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, given: ArgsKwargs) -> ArgsKwargs:
        if given.args:
            raise TurnlabError(f"{cls.__name__} takes its options by name, not as {given.args!r}.")
        options = cls.own_names(given.kwargs or {})
        known = [field.name for field in dataclasses.fields(cls)]
        for name in options:
            if name not in known:
                hint = cls._absent.get(name) or checks.did_you_mean(name, [*known, *cls.aliases])
                raise TurnlabError(f"{cls.__name__} has no option {name!r}. {hint}")
        unset = {name: value for name, value in cls._defaults(options).items() if options.get(name) is None}
        return ArgsKwargs((), {**options, **unset})

    @classmethod
    def own_names(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options with each of the runtime's other names replaced by the attribute's."""
        for alias, name in cls.aliases.items():
            if alias in options and name in options:
                raise TurnlabError(f"{alias} and {name} are one option. Give only one of them.")
        return {cls.aliases.get(name, name): value for name, value in options.items()}

    @classmethod
    def _defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that depend on other options."""
        return {}

    def __repr__(self) -> str:
        changed = ", ".join(f"{name}={value!r}" for name, value in self.changed().items())
        return f"{type(self).__name__}({changed})"

    def __str__(self) -> str:
        if self.approximate:
            return f"{self!r} (an approximation)"
        return repr(self)

    @property
    def runtime(self) -> str:
        """The runtime's name as ``setting_of`` takes it, such as "livekit"."""
        return type(self).__name__.lower()

    def name_in_runtime(self, option: str) -> str:
        """An option's name as the user types it in their agent."""
        return option

    def replay(self, signals: Signals) -> pd.DataFrame:
        """Work out what an agent with this setting would do in one call, from signals that you supply.

        Args:
            signals: The inputs that the runtime gets during the call, such as speech probabilities and
                transcripts.

        Returns:
            A row for each event in order, with its ``time``, ``kind``, ``cause`` and ``generation``. The
            generation counts the commits so far, that is, the decisions that a turn is over. An event about
            the agent's speech has the generation in which that speech began.

        Raises:
            TurnlabError: If the setting needs a signal that is missing.
        """
        if not isinstance(signals, Signals):
            raise TurnlabError(f"replay takes Signals(speech=...), not {type(signals).__name__}.")
        batch = CallBatch([signals])
        events = batch.events(play(self, batch).log)
        events.attrs["runtime"] = self.version
        return events

    def grid(self, **options: Any) -> list[Self]:
        """Return a copy of this setting for every combination of the given values.

        A combination whose values contradict each other is skipped, such as a longest delay below the
        shortest.

        Args:
            **options: A value or a list of values for each option to vary.

        Returns:
            The distinct settings, with the last option varying fastest.

        Raises:
            TurnlabError: If an option or a value is not valid, or the result has no settings or too many.

        >>> from turnlab.runtimes import LiveKit
        >>> LiveKit(mode="dynamic").grid(min_delay=[0.4, 0.8], max_delay=[0.6])
        [LiveKit(mode='dynamic', min_delay=0.4, max_delay=0.6)]
        """
        options = self.own_names(options)
        lists = [values_in(values) for values in options.values()]
        if (count := np.prod([len(values) for values in lists], dtype=float)) > MOST_SETTINGS:
            raise TurnlabError(f"That is {count:,.0f} settings, past the limit of {MOST_SETTINGS:,}.")
        settings, refusal = [], TurnlabError("The grid is empty: an option has no values.")
        for values in itertools.product(*lists):
            try:
                settings.append(dataclasses.replace(self, **dict(zip(options, values, strict=True))))
            except Contradiction as error:
                refusal = error
        if not settings:
            raise refusal
        return list(dict.fromkeys(settings))

    def defaults(self) -> Self:
        """The runtime's defaults for the same kind of VAD and of turn detection.

        >>> from turnlab.runtimes import Pipecat
        >>> Pipecat(strategy="timeout", stop_secs=0.5).defaults()
        Pipecat(strategy='timeout')
        """
        return type(self)(**{name: value for name, value in self.changed().items() if name in _KINDS})

    def with_policy(self, policy: Policy | Curve) -> Self:
        """Return a copy of this setting that ends turns as ``policy`` does. Barge-in options are unchanged.

        No runtime answers before its voice activity detector (VAD) has reported silence, so the VAD's silence
        is shortened where it would delay the policy. The result's ``nominal_policy`` gives the waits that it
        really has.

        Raises:
            TurnlabError: If the runtime cannot run such a policy.

        >>> from turnlab.runtimes import LiveKit, Pipecat
        >>> Pipecat().with_policy(Policy(0.79, 0.6, 1.8))
        Pipecat(threshold=0.79, delay=0.6, timeout=1.8)
        >>> LiveKit().with_policy(Policy(0.79, 0.6, 1.8))
        LiveKit(turn_detection='audio', min_delay=0.6, max_delay=1.8, threshold=0.79)
        """
        if isinstance(policy, Curve):
            if "curve" not in self.policy_shapes:
                raise TurnlabError(f"{type(self).__name__} cannot run a curve. LiveKit and Pipecat can.")
            return dataclasses.replace(self, **self._for_model(policy))
        if not isinstance(policy, Policy):
            raise TurnlabError(f"Expected a policy such as Policy(0.5, 0.3, 2.0), not {policy!r:.80}.")
        if policy.threshold is None or policy.delay >= policy.timeout:
            return dataclasses.replace(self, **self._for_silence(policy.timeout))
        return dataclasses.replace(self, **self._for_model(policy))

    def with_policies(self, policy: ByState) -> ByState:
        """A setting for each state. They share one rule and one VAD, so an agent can switch among them."""
        policies = policies_in(policy)
        quickest = min(policies, key=lambda each: each.delay)
        has_model = any(map(reads_scores, policies)) and "curve" in self.policy_shapes

        def as_run(each: Policy | Curve) -> Policy | Curve:
            return Curve([(0.0, each.timeout)]) if has_model and not reads_scores(each) else each

        shared = self.with_policy(as_run(quickest))
        settings = {each: shared.with_policy(as_run(each))._for_switching() for each in policies}
        own = {state: settings[each] for state, each in policy.policies.items()}
        return ByState(policy.column, own, settings[policy.default])

    def _for_switching(self) -> Self:
        """The same wait, under a rule whose wait can change during a call."""
        return self

    @property
    def nominal_policy(self) -> Policy | Curve | None:
        """What it does given an exact VAD, and an instant STT and model. None if its waits are not fixed."""
        raise NotImplementedError

    @property
    def runs_policy(self) -> bool:
        """Whether turnlab's own rule for a policy takes the place of the runtime's."""
        return False

    @property
    def has_own_model(self) -> bool:
        """Whether turns are ended by a model that the agent already has, which turnlab cannot run."""
        return False

    @property
    def runs_smart_turn(self) -> bool:
        """Whether the runtime's own rule asks Smart Turn, in whose place no other detector can stand."""
        return False

    def end_of_turn_grid(self, thresholds: Sequence[float] = ()) -> Grid:
        """The usual values of the options that end a turn under this setting's rule.

        With a turn model the VAD stays as it is, and ``thresholds`` replace the usual ones for its scores.
        """
        if getattr(self, "curve", None):
            return {}
        if not self.has_model:
            return {self.vad_threshold_option: usual.VAD_THRESHOLDS, self.knobs["delay"]: usual.DELAYS}
        waits: Grid = {self.knobs["delay"]: usual.MODEL_DELAYS, self.knobs["timeout"]: usual.TIMEOUTS}
        if "unlikely_threshold" in self.switchable and not self.runs_policy:
            probabilities = [threshold for threshold in thresholds if 0 <= threshold <= 1]
            return waits | {"unlikely_threshold": probabilities or usual.MODEL_THRESHOLDS}
        return waits | {"threshold": thresholds or usual.MODEL_THRESHOLDS}

    def barge_in_grid(self) -> Grid:
        """The usual values of the options that decide when the caller stops the agent."""
        return {
            self.vad_threshold_option: (*usual.VAD_THRESHOLDS, 0.9),
            "min_duration": usual.MIN_DURATIONS,
            "min_words": usual.MIN_WORDS,
        }

    def in_words(self, policy_in_words: str = "", today: "Setting | None" = None) -> str:
        """When it answers, for a report. ``LiveKit(...)`` would look like code for LiveKit.

        Args:
            policy_in_words: A description to use in place of the threshold and the two waits.
            today: Options of the VAD that are the same in this setting are not mentioned.

        >>> from turnlab.runtimes import LiveKit
        >>> LiveKit(min_delay=0.8, activation_threshold=0.3, min_words=2).in_words()
        'answer after 0.8 s of silence, with activation_threshold 0.3'
        >>> LiveKit(mode="dynamic").in_words()
        'answer after a wait that varies, with mode dynamic'
        """
        others = [name for name in self.changed_options() if name not in self.barge_in_options]
        if today is not None:
            kept = [name for name in self.vad_options if getattr(self, name) == getattr(today, name)]
            others = [name for name in others if name not in kept]
        if self.nominal_policy is None:
            return self._with_options("answer after a wait that varies", others)
        rule = self._rule_in_words(policy_in_words or str(self.nominal_policy))
        return self._with_options(rule, [name for name in others if name not in (*_RULES, *self.switchable)])

    def _rule_in_words(self, policy_in_words: str) -> str:
        return policy_in_words

    def barge_in_words(self) -> str:
        """When the caller stops the agent, for a report.

        >>> from turnlab.runtimes import LiveKit, Pipecat
        >>> LiveKit(min_duration=0.8, min_words=2).barge_in_words()
        'stop after 0.8 s of sound and 2 words'
        >>> Pipecat(confidence=0.9).barge_in_words()
        'stop after 0.2 s of sound, with confidence 0.9'
        """
        rule, mentioned = self._stop_in_words()
        relevant = {*self.barge_in_options, *self.vad_options} - mentioned
        return self._with_options(rule, [name for name in self.changed_options() if name in relevant])

    def _stop_in_words(self) -> tuple[str, set[str]]:
        """The rule that stops the agent, and the options whose values that wording shows."""
        options = vars(self)
        rule = f"stop after {options['min_duration']:g} s of sound"
        if options["min_words"]:
            rule += f" and {counted(options['min_words'], 'word')}"
        return rule, {"min_duration", "min_words"}

    def _with_options(self, rule: str, names: Iterable[str]) -> str:
        values = {name: getattr(self, name) for name in names}
        parts = [
            f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in values.items()
        ]
        return f"{rule}, with {' and '.join(parts)}" if parts else rule

    def changed_options(self) -> list[str]:
        """The names of the options that differ from the runtime's defaults for the same kind of rule."""
        plain, same_kind = type(self)(), self.defaults()
        return [
            name
            for name in (field.name for field in dataclasses.fields(self))
            if getattr(self, name) != getattr(plain if name in _KINDS else same_kind, name)
        ]

    def notes(self) -> list[str]:
        """What the rules alone say about this setting: options without effect, and surprises."""
        return []

    def barge_in_notes(self) -> list[str]:
        """The same for barge-in."""
        return []

    @property
    def has_model(self) -> bool:
        """Whether it asks an end-of-turn model."""
        raise NotImplementedError

    def plan(self, batch: CallBatch) -> Plan:
        """The engine and its options for these signals. Raises ``TurnlabError`` if one is missing."""
        raise NotImplementedError

    def _for_silence(self, timeout: float) -> dict[str, Any]:
        raise NotImplementedError

    def _for_model(self, policy: Policy | Curve) -> dict[str, Any]:
        raise NotImplementedError

    def changed(self) -> dict[str, Any]:
        """The options that are off their defaults."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        defaults = {field.name: field.default for field in dataclasses.fields(self)} | self._defaults(values)
        return {name: value for name, value in values.items() if value != defaults[name]}

    def _needs(self, batch: CallBatch, signal: str, why: str) -> None:
        present = batch.scorer is not None if signal == "scores" else batch.has(signal)
        if present:
            return
        fix = f"Give Signals({signal}=...)"
        if argument := {"scores": "detector", "interruption": "interruption"}.get(signal):
            fix += f", or Replayer(corpus, {argument}=...)"
        raise TurnlabError(f"{self!r} needs {signal} for {why}. {fix}.")


def policy_after(silence: float, threshold: float | None, delay: float, timeout: float) -> Policy:
    """The policy that results when nothing is decided before a VAD has heard ``silence`` seconds."""
    return Policy(threshold, round(max(delay, silence), 9), round(max(timeout, delay, silence), 9))


def curve_after(silence: float, curve: Curve) -> Curve:
    """The same for a curve."""
    return Curve([(score, round(max(wait, silence), 9)) for score, wait in curve.points])


def require_waits_of(curve: Curve, **waits: float | None) -> None:
    """A curve sets the shortest wait and the longest. ``waits`` are the options for those two."""
    if list(waits.values()) != [curve.delay, curve.timeout]:
        raise Contradiction(
            f"The curve's waits run from {curve.delay:g} s to {curve.timeout:g} s. Leave "
            f"{' and '.join(waits)} out, or make them those."
        )


def require_setting(setting: Setting) -> Setting:
    if not isinstance(setting, Setting):
        raise TurnlabError(f"Expected a setting such as LiveKit() or Pipecat(), not {setting!r:.80}.")
    return setting


def values_in(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


class Contradiction(TurnlabError):
    """Two options are each valid, and do not go together."""


class EngineRun(NamedTuple):
    plan: Plan
    inputs: np.ndarray
    log: np.ndarray


def play(setting: Setting, batch: CallBatch) -> EngineRun:
    plan = setting.plan(batch)
    inputs = batch.inputs(plan.vad, plan.asked)
    lag = batch.model_lag if setting.has_model else 0.0
    if plan.adapter or plan.waits:
        inputs = inputs.view(np.uint8).copy().view(inputs.dtype)  # Many times faster than copying records.
    if plan.waits:
        stops = inputs["kind"] == Input.VAD_STOP
        inputs["finished_at"][stops] = inputs["since"][stops] + plan.waits(inputs["since"][stops])
    if adapter := plan.adapter:
        queries, scores = batch.answers(plan.vad, adapter.asking)
        inputs["finished_at"][queries.rows] = finished_at(queries, scores, adapter.policy, lag)
    state = rows(plan.state, has_stt=batch.has("transcripts"), model_lag=lag, **plan.options)
    log = np.empty(_EVENTS_PER_INPUT * len(inputs), rows(Event, 0).dtype)
    return EngineRun(plan, inputs, log[: plan.run(inputs, state, log)])
