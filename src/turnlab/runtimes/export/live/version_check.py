"""The check of the installed runtime. It stands before the imports that an old release would fail."""

import importlib.metadata
import re
import warnings
from typing import Any


def check_runtime(runtime: dict[str, Any]) -> str:
    """Return the installed release. Warn if it is untested, and raise ImportError if it cannot work."""
    package, tested = runtime["package"], runtime["tested"]
    fix = f"pip install {package}=={runtime['replayed']}"
    installed = importlib.metadata.version(package)
    if release_numbers(installed) < release_numbers(runtime["oldest"]):
        raise ImportError(
            f"This export cannot work on {package} {installed}. It needs {runtime['oldest']} or later, "
            f"because {runtime['because']}. Run: {fix}"
        )
    if installed not in tested:
        message = (
            f"This setting was measured under the rules of {package} {runtime['replayed']}, and is tested on "
            f"{', '.join(tested)}. On {installed}, which is installed, turns may end at other times."
        )
        warnings.warn(f"{message} {runtime['known']}".strip() + f" Run: {fix}", RuntimeWarning, stacklevel=2)
    return installed


def release_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
