"""Where a detector comes from. Two can declare the same name and version, and must not share scores."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from pathlib import Path
from types import CodeType
from typing import Any

from turnlab._base import files
from turnlab.detectors.plugins import unwrapped, wrapped_options
from turnlab.detectors.protocol import Detector


def origin(detector: Detector) -> list[object]:
    """What tells a detector from another with the same facts, and is the same in the next process.

    For a sidecar that is its address and what it serves. For a user's code it is the file, the code itself
    and the settings that it was made with. turnlab's own models state all that in their versions.
    """
    model = unwrapped(detector)
    own_version = getattr(getattr(model, "facts", None), "version", None)
    if hasattr(model, "served_from"):
        source = model.served_from
    elif hasattr(model, "adapter_file"):  # Its version covers its code and its settings.
        source = model.adapter_file
    else:
        source = _users_code(model)
    # A fitted model's scores depend on those of its inputs.
    is_fitted = type(model).__module__.startswith("turnlab.fitting.")
    inputs = [origin(one) for one in model.config.inputs] if is_fitted else []
    return [own_version, wrapped_options(detector), source, inputs]


def source_file(model: Any) -> Path | None:
    """The file that holds the code that answers. None for code in a notebook's cell."""
    code = getattr(_function(_answering(model)[0]), "__code__", None)
    return Path(code.co_filename) if code and Path(code.co_filename).is_file() else None


def _answering(model: Any) -> tuple[Any, list[object]]:
    """The function, method or callable object that answers, and the arguments that are bound to it."""
    if hasattr(model, "adapter_file"):
        model = model.adapter
    method = next(
        getattr(model, name) for name in ("query", "trace", "predict_batch") if hasattr(model, name)
    )
    bound: list[object] = []
    while isinstance(method, functools.partial):
        bound += [method.args, method.keywords]
        method = method.func
    return method, bound


def _function(method: Any) -> Any:
    return inspect.unwrap(method if inspect.isroutine(method) else type(method).__call__)


def _users_code(model: Any) -> list[object]:
    method, bound = _answering(model)
    function = _function(method)
    owner = getattr(method, "__self__", None) if inspect.isroutine(method) else method
    defined = function if owner is None else type(owner)
    if str(getattr(defined, "__module__", "")).startswith("turnlab."):
        return []
    found: list[object] = [getattr(defined, "__qualname__", ""), bound]
    if path := source_file(model):
        found += [path.resolve(), files.hash_input(path)]
    if hasattr(function, "__code__"):
        defaults = {name: one.default for name, one in inspect.signature(function).parameters.items()}
        found += [_instructions(function.__code__), _plain(defaults), _plain(_enclosed(function))]
    if owner is not None:
        # Its other attributes may be state, such as a count, which would change the key with every answer.
        arguments = inspect.signature(type(owner).__init__).parameters
        attributes = getattr(owner, "__dict__", {})
        found.append(_plain({name: attributes[name] for name in attributes if name.lstrip("_") in arguments}))
    return found


def _enclosed(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            values[name] = cell.cell_contents
    return values


def _instructions(code: Any) -> object:
    """Code without its file and line numbers, which differ each time that a notebook is run."""
    if isinstance(code, CodeType):
        return [code.co_code.hex(), code.co_names, [_instructions(constant) for constant in code.co_consts]]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)


def _plain(values: Mapping[str, Any]) -> dict[str, object]:
    return {name: value for name, value in values.items() if isinstance(value, str | int | float | Path)}
