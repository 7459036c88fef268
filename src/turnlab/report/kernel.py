"""Where the notebook is running: at someone's keyboard, or under ``turnlab run``."""

import os
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from turnlab._base.progress import is_interactive
from turnlab._base.run_files import OUT_VARIABLE

__all__ = ["is_interactive", "run_folder", "variables"]


def run_folder() -> Path | None:
    """Where this run will be when it has finished. None outside ``turnlab run``, and in a private run."""
    out = os.environ.get(OUT_VARIABLE)
    return Path(out) if out else None


def variables() -> dict[str, Any]:
    """The running notebook's variables, among which are its parameters."""
    return getattr(get_ipython(), "user_ns", {})
