"""How long each stage between the caller's words and the agent's voice takes."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from turnlab._base import checks
from turnlab._base.errors import TurnlabError

#: The longest that a stage may take, and the longest that a call may be left waiting.
LONGEST, AN_HOUR = 60.0, 3600.0
Seconds = Annotated[float, Field(strict=True, ge=0, le=LONGEST)]
_Kind = TypeVar("_Kind")
#: Making an adapter is slow, and a simulation validates a sample of hundreds.
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Latencies(NamedTuple):
    """How long each stage of a reply takes, in seconds. The defaults are assumptions, not measurements.

    Attributes:
        transcription: The wait for the final transcript.
        thinking: The time from the transcript until the language model has given enough text to speak.
        synthesis: The time from that text to its first audio.
        playback: The time from handing audio to the player until the caller hears it.
        reply: How long the spoken reply lasts.
        stop: The time from telling the player to stop until it is silent.
        cancel: How long after a request is cancelled its result can still arrive.
    """

    transcription: Seconds = 0.3
    thinking: Seconds = 0.5
    synthesis: Seconds = 0.2
    playback: Seconds = 0.1
    reply: Seconds = 2.0
    stop: Seconds = 0.05
    cancel: Seconds = 0.1


def latencies_from(values: Mapping[str, Any]) -> Latencies:
    """Validated latencies, with the defaults for those left out.

    >>> latencies_from({"thinking": 800})
    Traceback (most recent call last):
    turnlab._base.errors.TurnlabError: thinking is seconds, from 0 to 60, not 800.
    """
    if not isinstance(values, Mapping):
        raise TurnlabError(f"Give latencies by stage, as in {{'thinking': 0.5}}, not as {values!r}.")
    for name in values:
        checks.require_choice(name, "stage", Latencies._fields)
    return validated(Latencies, values)


def validated(kind: type[_Kind], fields: Mapping[str, Any]) -> _Kind:
    """A named tuple made from ``fields``, which must have the types and bounds that it declares.

    Raises:
        TurnlabError: If they do not. It names the first field at fault.
    """
    try:
        made: _Kind = _adapter(kind).validate_python(dict(fields))
    except ValidationError as error:
        first = error.errors()[0]
        name, value = first["loc"][0], first["input"]
        if first["type"] in ("float_type", "greater_than_equal", "less_than_equal"):
            raise TurnlabError(f"{name} is seconds, from 0 to {LONGEST:g}, not {value!r}.") from None
        raise TurnlabError(f"{name}: {first['msg']}, not {value!r}.") from None
    return made


def require_seconds(value: Any, name: str, least: float = 0.0, most: float = LONGEST) -> None:
    """Raise a ``TurnlabError`` unless the argument ``name`` is a number of seconds within these bounds."""
    if not checks.is_number(value) or not least <= value <= most:
        raise TurnlabError(f"{name} is seconds, from {least:g} to {most:g}, not {value!r}.")
