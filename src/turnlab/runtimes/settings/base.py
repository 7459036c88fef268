"""What the settings of every runtime have in common."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.runtimes.engine.core import Event, Input, rows
from turnlab.runtimes.engine.signals import Signals
from turnlab.runtimes.engine.tape import Tape
from turnlab.runtimes.engine.vad import Vad

LONGEST_WAIT = 60.0
MOST_SETTINGS = 100_000
#: What sweeps try by default.
VAD_THRESHOLDS = (0.3, 0.5, 0.7)
DELAYS = (
    0.1,
    0.2,
    0.3,
    0.4,
    0.5,
    0.6,
    0.7,
    0.8,
    0.9,
    1.0,
    1.2,
    1.4,
    1.6,
    1.8,
    2.0,
    2.25,
    2.5,
    2.75,
    3.0,
    3.5,
    4.0,
    5.0,
)
MODEL_DELAYS = (0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0)
TIMEOUTS = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
MODEL_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
MIN_DURATIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0)
MIN_WORDS = (0, 1, 2, 3, 4, 5)
_KINDS = ("vad", "turn_detection", "strategy", "type")
#: No input, with the timers that it sets, writes more events than this.
_EVENTS_PER_INPUT = 10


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


@dataclass(frozen=True, kw_only=True, repr=False)
class Setting:
    """A runtime's rules with a value for each of its options."""

    #: The release whose rules these are. Results and exports record it.
    version: ClassVar[str]
    #: The rules are a guess at those of a closed service.
    approximate: ClassVar[bool] = False
    #: The option behind each cause of a commit.
    knobs: ClassVar[Mapping[str, str]]
    #: The options that an agent can change in the middle of a call, without touching its VAD.
    _switchable: ClassVar[tuple[str, ...]]
    #: Options that people look for and the runtime lacks, with the reason.
    _absent: ClassVar[Mapping[str, str]] = {}

    def __new__(cls, *values: Any, **options: Any) -> Self:
        if values:
            raise TurnlabError(f"{cls.__name__} takes its options by name, not as {values!r}.")
        known = [field.name for field in dataclasses.fields(cls)]
        for name in options:
            if name not in known:
                hint = cls._absent.get(name) or checks.did_you_mean(name, known)
                raise TurnlabError(f"{cls.__name__} has no option {name!r}. {hint}")
        return super().__new__(cls)

    def __repr__(self) -> str:
        changed = ", ".join(f"{name}={value!r}" for name, value in self._changed().items())
        return f"{type(self).__name__}({changed})"

    def __str__(self) -> str:
        return f"{self!r}{' (an approximation)' * self.approximate}"

    def replay(self, signals: Signals) -> pd.DataFrame:
        """The call's events in order: ``time``, ``kind``, ``cause`` and ``generation``.

        The generation counts commits. An event about the agent's speech has the generation in which
        that speech began.
        """
        if not isinstance(signals, Signals):
            raise TurnlabError(f"replay takes Signals(speech=...), not {type(signals).__name__}.")
        tape = Tape([signals])
        events = tape.events(play(self, tape).log)
        events.attrs["runtime"] = self.version
        return events

    def grid(self, **options: Any) -> list[Self]:
        """This setting with every combination of the listed values, less those that contradict each other.

        >>> from turnlab.runtimes import LiveKit
        >>> LiveKit(mode="dynamic").grid(min_delay=[0.4, 0.8], max_delay=[0.6])
        [LiveKit(mode='dynamic', min_delay=0.4, max_delay=0.6)]
        """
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
        return type(self)(**{name: value for name, value in self._changed().items() if name in _KINDS})

    def notes(self) -> list[str]:
        """What the rules alone say about this setting: options without effect, and surprises."""
        return []

    def barge_in_notes(self) -> list[str]:
        """The same for barge-in."""
        return []

    def _changed(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if getattr(self, f.name) != f.default}

    def _plan(self, tape: Tape) -> Plan:
        raise NotImplementedError

    def _has_model(self) -> bool:
        raise NotImplementedError

    def _endpoint_grid(self) -> dict[str, Sequence[Any]]:
        """The values that a sweep tries unless it is told others."""
        raise NotImplementedError

    def _barge_in_grid(self) -> dict[str, Sequence[Any]]:
        raise NotImplementedError

    def _keep(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _numbers(self, names: str, what: str, low: float, high: float, *, optional: bool = False) -> None:
        for name in names.split():
            value = getattr(self, name)
            if value is None and optional:
                continue
            if not checks.is_number(value) or not low <= value <= high:
                slip = (
                    " Is it in milliseconds?"
                    if checks.is_number(value) and value > high == LONGEST_WAIT
                    else ""
                )
                raise TurnlabError(f"{name} must be {what} from {low:g} to {high:g}, not {value!r}.{slip}")
            self._keep(**{name: round(float(value), 9)})

    def _seconds(self, names: str, *, optional: bool = False) -> None:
        self._numbers(names, "seconds", 0, LONGEST_WAIT, optional=optional)

    def _shares(self, names: str, *, optional: bool = False) -> None:
        self._numbers(names, "a number", 0, 1, optional=optional)

    def _counts(self, names: str) -> None:
        for name in names.split():
            checks.require_count(getattr(self, name), name, least=0)
            self._keep(**{name: int(getattr(self, name))})

    def _switches(self, names: str) -> None:
        for name in names.split():
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise TurnlabError(f"{name} must be True or False, not {value!r}.")
            self._keep(**{name: bool(value)})

    def _needs(self, tape: Tape, signal: str, why: str) -> None:
        if tape.scorer is None if signal == "scores" else not tape.has(signal):
            fix = {"scores": "detector", "interruption": "interruption"}.get(signal)
            raise TurnlabError(
                f"{self!r} needs {signal} for {why}. Give Signals({signal}=...)"
                + (f", or Replayer(corpus, {fix}=...)." if fix else ".")
            )


def require_setting(setting: Setting) -> Setting:
    if not isinstance(setting, Setting):
        raise TurnlabError(f"Expected a setting such as LiveKit() or Pipecat(), not {setting!r:.80}.")
    return setting


def values_in(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


class Contradiction(TurnlabError):
    """Two options are each valid, and do not go together."""


class Played(NamedTuple):
    plan: Plan
    inputs: np.ndarray
    log: np.ndarray


def play(setting: Setting, tape: Tape) -> Played:
    plan = setting._plan(tape)
    inputs = tape.inputs(plan.vad, plan.asked)
    state = rows(plan.state, has_stt=tape.has("transcripts"), model_lag=tape.model_lag, **plan.options)
    log = np.empty(_EVENTS_PER_INPUT * len(inputs), rows(Event, 0).dtype)
    return Played(plan, inputs, log[: plan.run(inputs, state, log)])
