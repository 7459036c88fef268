"""Stands for the values that ``render`` writes into each file."""

from typing import Any

SETTING: dict[str, Any] = {}
BY_VALUE: dict[str, dict[str, Any]] = {}
PROMPTS: dict[str, list[str]] = {}
EVIDENCE: dict[str, Any] = {}
DETECTOR: dict[str, Any] = {}
RUNTIME: dict[str, Any] = {}
#: The file that logs decisions, if this one does not.
LOG_MODULE = ""
#: The runtime's release, as ``check_runtime`` found it.
INSTALLED = ""
