"""Settings by the name of their runtime, as a notebook's parameters give them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab.core.policies import Curve, Policy
from turnlab.formats import vapi
from turnlab.runtimes.export.reading import read_export
from turnlab.runtimes.export.values import livekit_options
from turnlab.runtimes.settings.base import Setting
from turnlab.runtimes.settings.livekit import LiveKit
from turnlab.runtimes.settings.neutral import Neutral, OpenAI
from turnlab.runtimes.settings.pipecat import Pipecat
from turnlab.runtimes.settings.vapi import Vapi

_RUNTIMES = {kind.__name__.lower(): kind for kind in (LiveKit, Pipecat, OpenAI, Vapi, Neutral)}


def setting_of(
    runtime: str, options: Mapping[str, Any] | Policy | Curve | str | Path | None = None
) -> Setting:
    """A runtime's setting, from its options, a policy or an exported file.

    Args:
        runtime: "livekit", "pipecat", "openai", "vapi" or "neutral". An exported file knows its own.
        options: Names with values, for LiveKit also nested as in its ``turn_handling``. Or a ``Policy``.
            Or the path of an export, or of a run that holds one, which is read and never run. To change
            some options of a file, give its path as "file" beside them. For Vapi, an assistant's JSON
            serves as options or as a file.

    Raises:
        TurnlabError: The runtime or an option is unknown, a value is not valid, or the file is no export.

    >>> setting_of("LiveKit", {"min_endpointing_delay": 0.8})
    LiveKit(min_delay=0.8)
    >>> setting_of("pipecat", Policy(0.79, 0.6, 1.8))
    Pipecat(threshold=0.79, delay=0.6, timeout=1.8)
    """
    name = str(runtime).strip().lower()
    checks.require_choice(name, "runtime", _RUNTIMES)
    if isinstance(options, Policy | Curve):
        return _RUNTIMES[name]().with_policy(options)
    if options and isinstance(options, str | Path):
        options = {"file": options}
    if not isinstance(options or {}, Mapping):
        raise TurnlabError(f"The options of {runtime} must be names with values, not {options!r}.")
    given = {str(key): value for key, value in dict(options or {}).items()}  # type: ignore[arg-type]
    if "file" not in given:
        return _RUNTIMES[name](**options_in(name, given))

    found = read_export(str(given.pop("file")))
    kind = _RUNTIMES[found.runtime]
    given = found.options | kind.own_names(given)
    if "unlikely_threshold" in given and "turn_detection" not in given:
        raise TurnlabError(
            f"{found.path} does not say whether its turn model hears audio or reads text. Give "
            f"{{file: {found.path}, turn_detection: audio}}, or text."
        )
    try:
        return kind(**given)
    except TurnlabError as error:
        raise TurnlabError(f"{found.path}: {error}") from error


def options_in(runtime: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a mapping names, under the names of the runtime's setting.

    >>> options_in("livekit", {"interruption": {"min_words": 2}, "max_endpointing_delay": 2})
    {'max_delay': 2, 'min_words': 2}
    """
    options = dict(given)
    if runtime == "vapi" and vapi.is_assistant(options):
        return vapi.options_of(options)
    return _RUNTIMES[runtime].own_names(_flattened(options) if runtime == "livekit" else options)


def _flattened(options: dict[str, Any]) -> dict[str, Any]:
    nested = options.pop("turn_handling", {})
    if not isinstance(nested, Mapping):
        raise TurnlabError(f"turn_handling must be names with values, not {nested!r}.")
    options |= nested
    for part in ("endpointing", "interruption"):
        if not isinstance(options.get(part, {}), Mapping):
            raise TurnlabError(f"{part} must be names with values, not {options[part]!r}.")
    return livekit_options(options)
