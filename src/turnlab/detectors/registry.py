"""From whatever names a detector to the detector, and declared facts as a table."""

import functools
import importlib
import inspect
import pkgutil
import runpy
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.detectors.plugins import as_detector, with_facts
from turnlab.detectors.protocol import Detector, Facts
from turnlab.detectors.trainer import storage
from turnlab.detectors.tuned import model as tuned_model

#: Imported when they are asked for, so that ``import turnlab`` stays light.
BUILT_IN = {
    "smart-turn": "models.smart_turn:SmartTurn",
    "smart-turn-v3.1": "models.smart_turn:previous_release",
    "tuned": "tuned.training:Tuned",
    "text": "models.text:Text",
    "phrase": "models.phrase:Phrase",
    "dualturn": "models.dualturn:DualTurn",
    "turnsense": "models.turnsense:TurnSense",
    "silero": "models.vads:Silero",
    "webrtc": "models.vads:WebRTC",
    "rms": "models.vads:RMS",
}
_SHOWN = ["name", "channels", "signals", "execution", "look_ahead", "languages", "licence", "version"]

#: A name, ``module:attribute``, a URL, a fitted model's folder, a mapping with options, or an object.
Source = str | Path | Mapping[str, Any] | Detector | Callable[..., Any]


def resolve(detector: Source) -> Detector:
    """Find or make a detector. Its model is not opened until it is first asked.

    Args:
        detector: A built-in name, ``module:attribute``, a sidecar's URL, a fitted model's folder, a
            function of ``heard``, or a class or object with ``query`` or ``trace``. In a mapping it stands
            under "detector", beside a ``name``, ``facts`` and the detector's own options.

    Returns:
        An object with ``facts``, and ``query`` or ``trace``.

    Raises:
        TurnlabError: If the detector or one of its options is unknown, or a sidecar does not answer.

    >>> resolve({"detector": "phrase", "name": "rules"}).facts.name
    'rules'
    """
    if not isinstance(detector, Mapping):
        return _made(detector, {})
    options = dict(detector)
    if "detector" not in options:
        raise TurnlabError(
            f"{options!r:.120} needs a 'detector', as in {{detector: smart-turn, threads: 2}}."
        )
    source, facts = options.pop("detector"), options.pop("facts", None) or {}
    if not isinstance(facts, Mapping):
        raise TurnlabError(f"facts must be a mapping such as {{channels: none}}, not {facts!r}.")
    named = {"name": options.pop("name")} if "name" in options else {}
    return with_facts(_made(source, options), {**facts, **named}, options if "version" in facts else {})


def _made(source: Any, options: dict[str, Any]) -> Detector:
    if not isinstance(source, str | Path):
        return as_detector(source, options)
    text = str(source).strip()
    if text in BUILT_IN and isinstance(source, str):
        return _called(pkgutil.resolve_name(f"turnlab.detectors.{BUILT_IN[text]}"), text, options)
    if text.lower().startswith(("http://", "https://")):
        from turnlab.detectors.sidecar.client import connect

        return _called(functools.partial(connect, text), "a sidecar", options)
    if (path := Path(text).expanduser()).is_dir() and text:
        return _called(_loader(path), "a fitted model", options)
    if text.rpartition(":")[2].replace(".", "_").isidentifier() and ":" in text:
        return as_detector(imported_attribute(text), options)
    raise TurnlabError(
        f"Unknown detector {text!r}. {checks.did_you_mean(text, BUILT_IN)} A detector can also be "
        "module:attribute, a sidecar's URL, or the folder of a fitted model."
    )


def _called(maker: Callable[..., Detector], what: str, options: dict[str, Any]) -> Detector:
    known = list(inspect.signature(maker).parameters)
    for option in options:
        if option not in known:
            advice = checks.did_you_mean(option, known) if known else "It takes none."
            raise TurnlabError(f"Unknown option {option!r} of {what}. {advice}")
    return maker(**options)


def _loader(folder: Path) -> Callable[..., Detector]:
    if storage.read(folder).model.get("kind") == storage.TUNED:
        return functools.partial(tuned_model.load, folder)
    # By name, because the features of other kinds belong to a study, which nothing imports.
    return lambda: as_detector(pkgutil.resolve_name("turnlab.fitting:load")(folder), {})


def imported_attribute(reference: str) -> Any:
    """What ``module:attribute`` or ``file.py:attribute`` names. The module is run."""
    module, _, attribute = reference.rpartition(":")
    try:
        if module.endswith(".py"):
            names = runpy.run_path(str(Path(module).expanduser()))
        else:
            names = vars(importlib.import_module(module))
    except (ImportError, FileNotFoundError, SyntaxError, TypeError, ValueError) as error:
        raise TurnlabError(
            f"{reference} cannot be imported: {error}. Install the module, or give its file, as in "
            f"folder/detectors.py:{attribute}."
        ) from error
    first, *rest = attribute.split(".")
    try:
        return functools.reduce(getattr, rest, names[first])
    except (KeyError, AttributeError):
        public = [name for name in names if not name.startswith("_")]
        raise TurnlabError(
            f"{module} has no {attribute!r}. {checks.did_you_mean(attribute, public)}"
        ) from None


def declared(facts: Facts) -> dict[str, Any]:
    """The facts that a report prints."""
    row = {name: getattr(facts, name) for name in _SHOWN}
    if facts.note:
        row["note"] = facts.note
    return row | {"signals": ", ".join(f"{signal} ({origin})" for signal, origin in facts.signals.items())}


def describe(detectors: Iterable[Source]) -> pd.DataFrame:
    """The declared facts of detectors, as a table.

    Args:
        detectors: Any forms that ``resolve`` takes.

    Returns:
        A row for each: name, channels, signals, execution, look-ahead, languages, licence and version.

    >>> describe(["phrase"]).loc[0, "licence"]
    'no weights'
    """
    rows = [declared(resolve(detector).facts) for detector in detectors]
    return pd.DataFrame(rows, columns=None if rows else _SHOWN)
