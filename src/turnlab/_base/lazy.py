"""A package's public names, imported on first use so that the command starts at once."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from typing import Any


def attribute(package: str, homes: Mapping[str, str], name: str) -> Any:
    """For a package's ``__getattr__``: ``name`` from the module that ``homes`` gives, or a submodule."""
    if name in homes:
        value = getattr(importlib.import_module(homes[name]), name)
        setattr(sys.modules[package], name, value)
        return value
    if name.isidentifier() and not name.startswith("__") and importlib.util.find_spec(f"{package}.{name}"):
        return importlib.import_module(f"{package}.{name}")
    raise AttributeError(f"module {package!r} has no attribute {name!r}")


def names(package: str) -> list[str]:
    """For a package's ``__dir__``: what it holds already, its ``__all__`` and its public submodules."""
    import pkgutil

    module = sys.modules[package]
    submodules = [found.name for found in pkgutil.iter_modules(module.__path__)]
    return sorted({*vars(module), *module.__all__, *(name for name in submodules if name[0] != "_")})
