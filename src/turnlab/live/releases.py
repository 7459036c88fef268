# The check of the installed runtime. An export without the package holds a copy of this module.

import importlib.metadata
import re
import warnings
from typing import Any


def check_release(runtime: dict[str, Any]) -> str:
    """Return the installed release. Raise ImportError if it cannot work, and warn if it was not tested."""
    package, tested = runtime["package"], runtime["tested"]
    installed, fix = importlib.metadata.version(package), f"Run: pip install {package}=={tested[-1]}"
    if release_numbers(installed) < release_numbers(runtime["oldest"]):
        raise ImportError(f"This export cannot work on {package} {installed}: {runtime['because']}. {fix}")
    if installed not in tested:
        untested = f"This export was not tested on {package} {installed}, where turns may end at other times."
        message = " ".join(filter(None, [untested, runtime.get("known"), fix]))
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return installed


def release_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
