"""Whose outcomes a run stored: which setting and detector, and whether it was the user's or the run's own."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_ORIGINS = {
    "given": "the setting that the run was given",
    "recommended": "the run's own recommendation",
    "deployed": "the deployed agent, as its logs show it",
    "swept": "the one point of the sweep that the notebook went on with",
}
#: For runs that did not record their origin.
_ORIGIN_BY_NOTEBOOK = {
    "errors": "given",
    "sweep": "swept",
    "frontier": "recommended",
    "runtime": "recommended",
    "barge_in": "recommended",
    "production": "deployed",
}
#: The parameters in which a user gives the setting that they run today.
_GIVEN_IN = ("options", "today")


@dataclass(frozen=True)
class Subject:
    """What the gate checks, in words. ``passed_over`` tells of a given setting that it does not check."""

    origin: str | None
    description: str
    setting: str
    detector: str
    passed_over: str | None


def subject_of(manifest: Mapping[str, Any]) -> Subject:
    """What the notebook recorded, completed from what any run's manifest holds."""
    stored, parameters = manifest.get("setting") or {}, manifest.get("parameters", {})
    recorded = {**stored, "setting": stored.get("text"), **manifest.get("results", {})}
    origin = recorded.get("origin") or _inferred_origin(manifest)
    unknown = "not stated in the logs" if origin == "deployed" else "not recorded"

    described = _ORIGINS.get(origin or "", "the run's outcomes, of a setting whose origin it did not record")
    if origin == "recommended" and recorded.get("option"):
        described += f" (the menu's {recorded['option']!r} option)"
    passed_over = _passed_over(recorded, manifest) if origin == "recommended" else None
    detector = _detector(recorded, manifest)
    if detector is None and "detector" in parameters:
        detector = f"{unknown}; the run's detector parameter was {parameters['detector']!r}"
    return Subject(origin, described, recorded["setting"] or unknown, detector or unknown, passed_over)


def _inferred_origin(manifest: Mapping[str, Any]) -> str | None:
    if manifest.get("parameters", {}).get("fixed"):
        return "given"
    if manifest.get("notebook") in _ORIGIN_BY_NOTEBOOK:
        return _ORIGIN_BY_NOTEBOOK[manifest["notebook"]]
    # A renamed copy of the runtime notebook.
    return "recommended" if "options" in (manifest.get("setting") or {}) else None


def _detector(recorded: Mapping[str, Any], manifest: Mapping[str, Any]) -> str | None:
    name = recorded.get("detector")
    if not name:
        return None
    if name == "silence":
        return "none (silence alone)"
    versions = {facts["name"]: facts.get("version") for facts in manifest.get("detectors", [])}
    version = recorded.get("detector_version") or versions.get(name)
    return f"{name}, version {version!s:.24}" if version else str(name)


def _passed_over(recorded: Mapping[str, Any], manifest: Mapping[str, Any]) -> str | None:
    parameters = manifest.get("parameters", {})
    if given := recorded.get("given_setting"):
        if given == recorded["setting"]:
            return None
    else:
        names = [name for name in _GIVEN_IN if parameters.get(name)]
        if not names:
            return None
        given = f"{names[0]} {json.dumps(parameters[names[0]], ensure_ascii=False)}"
    if "fixed" in parameters or "options" in parameters:
        advice = "run the notebook again with -p fixed true"
    else:
        advice = "run the errors notebook with it"
    return f"The run was given {given}, and that setting is NOT what is checked here. To check it, {advice}."
