# What an export checks when it is imported. An export without the package holds a copy of this module.

import importlib.metadata
import re
import warnings
from typing import Any

LONGEST_WAIT = 60.0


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


def check_numbers(options: dict[str, Any]) -> None:
    """Raise ValueError if an edit has made one of the runtime's own options invalid."""
    for name, value in options.items():
        is_share = re.search("activation_threshold|confidence|min_volume|alpha", name)
        is_time = re.search("(_delay|_duration|_timeout|_secs)$", name)
        if isinstance(value, dict) and name not in ("policy", "policy_by_state", "assumed"):
            check_numbers(value)
        elif (is_share or is_time) and value is not None:
            highest, kind = (1.0, "a number") if is_share else (LONGEST_WAIT, "seconds")
            if not (isinstance(value, int | float) and 0 <= value <= highest):
                raise ValueError(f"{name} must be {kind} from 0 to {highest:g}, not {value!r}.")
    if options.get("min_delay", 0) > options.get("max_delay", LONGEST_WAIT):
        raise ValueError(f"In {options}, min_delay must not exceed max_delay.")
