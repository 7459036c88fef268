"""Which detector this is, so that what runs live can be checked against what was measured."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab.detectors.origin import source_file
from turnlab.detectors.plugins import unwrapped
from turnlab.detectors.protocol import Detector
from turnlab.detectors.registry import Source, resolve
from turnlab.detectors.trainer.storage import MANIFEST

#: The facts that decide what a detector hears, and so its scores.
_HEARING = ("channels", "sample_rate", "context", "lead_in", "look_ahead")
_DIGITS = 16


def identity(source: Source, detector: Detector | None = None) -> dict[str, Any]:
    """The ``name`` and ``version`` that ``turnlab serve`` states for a detector.

    The version is the declared one. Where none is declared it is a hash of the detector's options and its
    source file, or of a fitted model's manifest. It is None only if there is no such file, as for code in a
    notebook's cell.

    Args:
        source: Any form that ``resolve`` takes.
        detector: What ``resolve(source)`` gave, if it is already at hand.

    >>> identity("rms")
    {'name': 'rms', 'version': 'above 0.01'}
    """
    detector = detector or resolve(source)
    options: dict[str, Any] = dict(source) if isinstance(source, Mapping) else {"detector": source}
    origin, overridden = options.pop("detector"), options.pop("facts", None) or {}
    options.pop("name", None)

    original = unwrapped(detector)
    if hasattr(original, "served"):
        version = original.served["version"]
    else:
        version = detector.facts.version or _version_from_file(origin, original, options)
    hearing = {fact: overridden[fact] for fact in _HEARING if fact in overridden}
    if version is not None and hearing:
        version = f"{version}, facts {files.hash_values(hearing)[:_DIGITS]}"
    return {"name": detector.facts.name, "version": version}


def _version_from_file(origin: Any, detector: Any, options: Mapping[str, Any]) -> str | None:
    path = source_file(detector)
    if isinstance(origin, str | Path) and (manifest := Path(origin).expanduser() / MANIFEST).is_file():
        path = manifest
    if path is None:
        return None
    return f"source {files.hash_values(files.hash_file(path), options)[:_DIGITS]}"
