"""Parameter and batch files that were stored for the ``runtime`` notebook, whose job ``frontier`` has."""

from collections.abc import Collection, Mapping
from typing import Any

_RENAMED = {"options": "today", "detector": "detectors", "policy_by": "by"}


def renamed(given: Mapping[str, Any], declared: Collection[str]) -> dict[str, Any]:
    """``given`` under the names that a notebook has ``declared``."""
    names = {old: new for old, new in _RENAMED.items() if old not in declared and new in declared}
    return {names.get(name, name): value for name, value in given.items()}


def batch_entry(notebook: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The notebook and parameters that do what a stored entry asks."""
    if notebook == "runtime":
        return "frontier", {"runtime": "livekit", **parameters}
    return notebook, dict(parameters)
