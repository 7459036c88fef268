"""How long each stage between the caller's words and the agent's voice takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from turnlab._base import checks
from turnlab._base.errors import TurnlabError

LONGEST = 60.0


class Latencies(NamedTuple):
    """Seconds. The defaults are round assumptions, not measurements."""

    #: Until the final transcript.
    transcription: float = 0.3
    #: From the transcript to enough text to speak.
    thinking: float = 0.5
    #: From that text to its first audio.
    synthesis: float = 0.2
    #: From handing audio to the player to its first frame.
    playback: float = 0.1
    #: How long the reply lasts.
    reply: float = 2.0
    #: From telling the player to stop to silence.
    stop: float = 0.05
    #: From cancelling a request until no result can arrive any more.
    cancel: float = 0.1


def latencies_from(values: Mapping[str, Any]) -> Latencies:
    """Validated latencies, with the defaults for those left out."""
    if not isinstance(values, Mapping):
        raise TurnlabError(f"Give latencies by stage, as in {{'thinking': 0.5}}, not as {values!r}.")
    for name, value in values.items():
        checks.require_choice(name, "stage", Latencies._fields)
        require_seconds(value, name)
    return Latencies(**values)


def require_seconds(value: Any, name: str, least: float = 0.0, most: float = LONGEST) -> None:
    if not checks.is_number(value) or not least <= value <= most:
        raise TurnlabError(f"{name} is seconds, from {least:g} to {most:g}, not {value!r}.")
