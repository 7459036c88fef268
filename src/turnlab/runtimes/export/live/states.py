"""The dialogue state of a live call, and the setting that goes with it."""

from collections.abc import Iterable
from typing import Any

from turnlab.corpus.prompt_rules import prompt_of
from turnlab.runtimes.export.live.errors import logger
from turnlab.runtimes.export.live.values import BY_VALUE, PROMPTS, SETTING


def setting_for(state: str) -> dict[str, Any]:
    if state not in BY_VALUE:
        logger.warning("No setting was measured for the state %r, so SETTING serves it.", state)
    return BY_VALUE.get(state, SETTING)


def prompt_after(messages: Iterable[tuple[Any, str]]) -> str:
    """What the agent asked in its last turn. ``messages`` are the call's roles and texts so far."""
    turn: list[str] = []
    for role, text in reversed(list(messages)):
        if role == "user" and turn:
            break
        if role == "assistant" and text.strip():
            turn.insert(0, text)
    return prompt_of(" ".join(turn), PROMPTS)
