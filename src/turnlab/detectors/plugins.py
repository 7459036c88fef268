"""Users' own functions, classes and eot-bench adapters, as detectors."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab.detectors.protocol import Detector, Facts, Heard, ignores_words

#: eot-bench asks an adapter that names no score point on this grid. It ends at the longest default timeout.
_GRID = tuple(step / 10 for step in range(51))
_LONGEST_TURN = 600.0


def declare(**facts: Any) -> Callable[[Any], Detector]:
    """A decorator that gives ``Facts`` to a function of ``heard``. Its name is the function's by default.

    Args:
        **facts: Any fields of ``Facts``. Give a ``version``, or the scores are not cached.

    Returns:
        The decorator, which turns the function into a detector.

    Raises:
        TurnlabError: If a fact is unknown or its value is not allowed.

    >>> @declare(channels="none", version="1")
    ... def long_turn(heard):
    ...     return heard.pause_start - heard.turn_start
    >>> long_turn.facts.name, long_turn.facts.channels
    ('long_turn', 'none')
    """
    return lambda thing: with_facts(as_detector(thing, {}), facts)


def changed(facts: Facts, changes: Mapping[str, Any]) -> Facts:
    for name in changes:
        checks.require_choice(name, "fact", [field.name for field in dataclasses.fields(Facts)])
    return dataclasses.replace(facts, **changes)


def with_facts(detector: Any, changes: Mapping[str, Any], options: Mapping[str, Any] = {}) -> Detector:
    """``options`` are those that the detector was made with, if its new version does not tell them."""
    return _wrapped(detector, changed(detector.facts, changes), options) if changes else detector


def unwrapped(detector: Any) -> Any:
    """The object that does the work, without the facts that were laid over it."""
    while isinstance(detector, _Wrapper):
        detector = detector.inner
    return detector


def wrapped_options(detector: Any) -> list[Mapping[str, Any]]:
    """The options that were noted by ``with_facts``."""
    if not isinstance(detector, _Wrapper):
        return []
    return [*filter(None, [detector.options]), *wrapped_options(detector.inner)]


def as_detector(thing: Any, options: Mapping[str, Any]) -> Detector:
    """A class is made with ``options``, and a function is given them as keywords."""
    if inspect.isclass(thing):
        _require_call(thing, (), options)
        if hasattr(thing, "predict_batch"):
            return _Adapter(thing(**options), functools.partial(thing, **options))
        return _with_options(as_detector(thing(**options), {}), options)
    if isinstance(thing, _Queried) and isinstance(thing.inner, _Function) and options:
        return _with_options(_wrapped(as_detector(thing.inner.query, options), thing.facts), options)
    if not any(hasattr(thing, method) for method in ("query", "trace", "predict_batch")) and callable(thing):
        _require_call(thing, ("heard",), options)
        return _Function(thing, options)
    if options:
        raise TurnlabError(
            f"{thing!r:.80} is already made, and cannot take the options {', '.join(options)}."
        )
    if hasattr(thing, "predict_batch") and not hasattr(thing, "query"):
        return _Adapter(thing, None)
    if isinstance(thing, pd.DataFrame) or not (hasattr(thing, "query") or hasattr(thing, "trace")):
        raise TurnlabError(
            f"A {type(thing).__name__} is not a detector. Give a name, a function of `heard`, or an object "
            "with `query(heard)` or `trace(heard)`."
        )
    facts = getattr(thing, "facts", {})
    if isinstance(facts, Facts):
        return thing
    if not isinstance(facts, Mapping):
        raise TurnlabError(f"A detector's `facts` must be a turnlab.detectors.Facts, not {facts!r:.80}.")
    return _wrapped(thing, changed(Facts(name=type(thing).__name__), facts))


def _with_options(detector: Detector, options: Mapping[str, Any]) -> Detector:
    """Other options are another detector to the cache, whether or not its author thought of that."""
    if not options or detector.facts.version is None:
        return detector
    return with_facts(detector, {"version": f"{detector.facts.version} {files.hash_values(options)[:12]}"})


def _require_call(thing: Any, arguments: tuple[str, ...], options: Mapping[str, Any]) -> None:
    try:
        inspect.signature(thing).bind(*arguments, **options)
    except (TypeError, ValueError) as error:
        called = ", ".join([*arguments, *(f"{option}=..." for option in options)])
        raise TurnlabError(f"{_name(thing)}({called}) cannot be called: {error}.") from None


def _name(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__)).strip("<>")


class _Function:
    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self.query = functools.partial(function, **options)
        self.facts = Facts(name=_name(function))


class _Wrapper:
    """Another detector under other facts. The original is left as it was."""

    def __init__(self, inner: Any, facts: Facts, options: Mapping[str, Any]) -> None:
        self.inner, self.facts, self.options = inner, facts, options
        self.audio_only = ignores_words(inner)
        kept = ["score_point", "needs_words"]
        own = getattr(inner, "facts", None)
        if isinstance(own, Facts) and dataclasses.replace(own, name=facts.name) == facts:  # Only renamed.
            kept.append("answer_all")
        for name in kept:
            if hasattr(inner, name):
                setattr(self, name, getattr(inner, name))

    def load(self) -> None:
        if hasattr(self.inner, "load"):
            self.inner.load()


class _Queried(_Wrapper):
    def query(self, heard: Heard) -> float | None:
        return self.inner.query(heard)


class _Streaming(_Wrapper):
    def trace(self, heard: Heard) -> pd.DataFrame:
        return self.inner.trace(heard)


def _wrapped(inner: Any, facts: Facts, options: Mapping[str, Any] = {}) -> Detector:
    return _Queried(inner, facts, options) if hasattr(inner, "query") else _Streaming(inner, facts, options)


class _Adapter:
    """An eot-bench batch adapter. It is given the caller's turn so far, at the recording's own rate."""

    def __init__(self, adapter: Any, maker: Callable[[], Any] | None) -> None:
        self.adapter, self.maker = adapter, maker
        self.adapter_file = _adapter_file(adapter).resolve()
        point = getattr(adapter, "score_point", None)
        self.score_point = _GRID if point is None else point
        self.facts = Facts(
            name=getattr(adapter, "display_name", None) or _name(adapter),
            version=_adapter_version(adapter),
            execution="offline",
            sample_rate=None,
            context=getattr(adapter, "max_audio_sec", None) or _LONGEST_TURN,
            lead_in=0.0,
        )

    def __getstate__(self) -> dict[str, Any]:
        """An adapter opens its model when it is made, so another process makes its own."""
        return vars(self) | ({"adapter": None} if self.maker else {})

    def load(self) -> None:
        if self.adapter is None and self.maker:
            self.adapter = self.maker()

    def query(self, heard: Heard) -> float | None:
        self.load()
        supports = getattr(self.adapter, "supports_language", None)
        if supports and heard.language != "unknown" and not supports(heard.language):
            raise TurnlabError(f"the adapter does not support the language {heard.language!r}.")
        audio = {"array": heard.caller, "sampling_rate": heard.sample_rate}
        item = {"language": heard.language, "audio": audio, "messages": heard.messages()}
        scores = list(self.adapter.predict_batch([item]))
        if len(scores) != 1:
            raise TurnlabError(f"predict_batch returned {len(scores)} scores for one item.")
        return None if math.isnan(scores[0]) else float(scores[0])  # In eot-bench NaN never fires.


def _adapter_file(adapter: Any) -> Path:
    return Path(getattr(inspect.unwrap(adapter.predict_batch), "__globals__", {}).get("__file__", ""))


def _adapter_version(adapter: Any) -> str | None:
    """Its id, its plain settings and its source file. Without an id and a file it is not cached."""
    source = _adapter_file(adapter)
    if not hasattr(adapter, "adapter_id") or not source.is_file():
        return None
    settings = {k: v for k, v in getattr(adapter, "__dict__", {}).items() if isinstance(v, str | int | float)}
    return f"{adapter.adapter_id} {files.hash_values(files.hash_file(source), settings)[:12]}"
