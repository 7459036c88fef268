"""Stands for the values that ``render`` writes into each file."""

from typing import Any

SETTING: dict[str, Any] = {}
BY_VALUE: dict[str, dict[str, Any]] = {}
PROMPTS: dict[str, list[str]] = {}
EVIDENCE: dict[str, Any] = {}
DETECTOR: dict[str, Any] = {}
RUNTIME: dict[str, Any] = {}
#: The runtime's release, as ``check_runtime`` found it.
INSTALLED = ""
