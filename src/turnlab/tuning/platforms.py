"""A plain timeout in the words of each hosted platform. None publishes its rule, so this is approximate."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.policies import Policy

COLUMNS = ["option", "platform", "parameter", "value", "unit", "range", "caveat"]
#: The seconds by which Retell waits longer over the whole range of its ``responsiveness``.
_RETELL_SECONDS = 5.0
_ULTRAVOX_STEP = 0.032
_LONGEST = 60.0


class Knob(NamedTuple):
    """A platform's parameter for the silence that ends a turn."""

    platform: str
    parameter: str
    unit: str
    caveat: str
    #: The values that the platform takes, where it states them.
    limits: tuple[float, float] | None = None
    #: Another parameter that this one must be less than, and that parameter's default.
    less_than: tuple[str, float] | None = None


KNOBS = [
    Knob("Deepgram", "endpointing", "ms", "Steady noise can keep a turn from ending."),
    Knob(
        "Deepgram Flux",
        "eot_timeout_ms",
        "ms",
        "Set eot_threshold to 1, which turns its model off.",
        (500, 60_000),
    ),
    Knob(
        "AssemblyAI",
        "max_turn_silence",
        "ms",
        "Set min_turn_silence to the same, so that its model cannot end a turn sooner.",
    ),
    Knob(
        "OpenAI Realtime",
        "silence_duration_ms",
        "ms",
        "With server_vad. Set runtime to openai for a replay and a file.",
    ),
    Knob(
        "Azure Voice Live", "silence_duration_ms", "ms", "With server_vad, and no end_of_utterance_detection."
    ),
    Knob(
        "Gemini Live",
        "silence_duration_ms",
        "ms",
        "In automatic_activity_detection. Its sensitivities move the wait too.",
    ),
    Knob(
        "Speechmatics",
        "end_of_utterance_silence_trigger",
        "s",
        "In the Voice SDK, use the fixed mode.",
        less_than=("max_delay", 1.0),
    ),
    Knob(
        "Soniox",
        "maxEndpointDelayMs",
        "ms",
        "This is its name in a Vapi transcriber. It is the longest wait: the model may end a turn sooner.",
        (500, 3000),
    ),
    Knob("Ultravox", "turnEndpointDelay", "duration", "In vadSettings. It is a minimum, in steps of 32 ms."),
    Knob("Twilio ConversationRelay", "speechTimeout", "ms", "Leave turnDetection off.", (600, 5000)),
    Knob(
        "Retell",
        "responsiveness",
        "change",
        "Add this to today's value. Each 0.1 less waits about 0.5 s longer. Nothing is faster than 1.",
        (0, 1),
    ),
    Knob(
        "ElevenLabs",
        "",
        "",
        "It has no such setting. turn_eagerness is patient, normal or eager, with no stated waits, and "
        "turn_timeout does not end turns.",
    ),
]
_VALUES: dict[str, Callable[[float], str]] = {
    "ms": lambda seconds: str(round(1000 * seconds)),
    "s": lambda seconds: f"{round(seconds, 3):g}",
    "duration": lambda seconds: f"{round(seconds / _ULTRAVOX_STEP) * _ULTRAVOX_STEP:.3f}s",
}


def platform_options(timeout: float, today: float | None = None) -> pd.DataFrame:
    """What to set on each hosted platform for a plain timeout. The values are approximate.

    Args:
        timeout: The seconds of silence after which the agent should answer.
        today: The seconds that it waits now. Retell's value is a change from that.

    Returns:
        A row for each ``platform``: its ``parameter``, the ``value`` as text, the ``unit``, the ``range``
        that it states, and a ``caveat``. Where no value gives this timeout, ``value`` says why.

    >>> table = platform_options(0.8, today=0.5).set_index("platform")
    >>> table.value[["Deepgram", "Ultravox", "Retell"]].tolist()
    ['800', '0.800s', '-0.06']
    """
    for name, seconds in {"timeout": timeout, "today": today or 0}.items():
        if not checks.is_number(seconds) or not 0 <= seconds <= _LONGEST:
            raise TurnlabError(f"{name} must be seconds from 0 to {_LONGEST:g}, not {seconds!r}.")
    rows = [
        {**knob._asdict(), "value": _value(knob, timeout, today), "range": _range(knob)} for knob in KNOBS
    ]
    return pd.DataFrame(rows, columns=COLUMNS[1:])


def _range(knob: Knob) -> str:
    if knob.limits:
        return "{:g} to {:g}".format(*knob.limits)
    if knob.less_than:
        return "less than {}, which is {:g} by default".format(*knob.less_than)
    return "not stated" if knob.unit else ""


def _value(knob: Knob, timeout: float, today: float | None) -> str:
    if not knob.parameter:
        return "none"
    if knob.unit == "change":
        if today is None:
            return "needs today's timeout"
        change = round((today - timeout) / _RETELL_SECONDS, 2)
        return f"{change + 0.0:+.2f}" if abs(change) <= 1 else "out of range"
    value = _VALUES[knob.unit](timeout)
    if knob.limits and not knob.limits[0] <= float(value) <= knob.limits[1]:
        return "out of range"
    if knob.less_than and float(value) >= knob.less_than[1]:
        return f"{value}, with {knob.less_than[0]} raised above that"
    return value


def menu_on_platforms(menu: pd.DataFrame) -> pd.DataFrame:
    """``platform_options`` for each row of a menu that is a plain timeout, with that row's ``option``."""
    plain = {
        option: policy.timeout
        for option, policy in menu["policy"].items()
        if isinstance(policy, Policy) and policy.delay >= policy.timeout
    }
    tables = [
        platform_options(wait, plain.get("today")).assign(option=option) for option, wait in plain.items()
    ]
    return pd.concat(tables, ignore_index=True)[COLUMNS] if tables else pd.DataFrame(columns=COLUMNS)
