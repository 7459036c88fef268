"""Stored parameter and batch files, under the names that the notebooks have today."""

from collections.abc import Collection, Mapping
from typing import Any

_RENAMED = {"options": "today", "detector": "detectors", "policy_by": "by"}
_ALSO_PARAMETERS = ("caller", "agent", "condition", "limit")


def renamed(given: Mapping[str, Any], declared: Collection[str]) -> dict[str, Any]:
    """``given`` under the names that a notebook has ``declared``."""
    names = {old: new for old, new in _RENAMED.items() if old not in declared and new in declared}
    found = {names.get(name, name): value for name, value in given.items()}
    if isinstance(options := found.get("load_options"), Mapping):
        # A load option that is also a parameter can be passed to ``load`` only once.
        own = {name: options[name] for name in _ALSO_PARAMETERS if name in options and name in declared}
        found |= {**own, "load_options": {name: value for name, value in options.items() if name not in own}}
    return found


def batch_entry(notebook: str, parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The notebook and parameters that do what a stored entry asks."""
    if notebook == "runtime":
        return "frontier", {"runtime": "livekit", **parameters}
    return notebook, dict(parameters)
