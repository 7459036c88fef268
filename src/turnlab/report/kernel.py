"""Where the notebook is running: at someone's keyboard, or under ``turnlab run``."""

import json
import os
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from turnlab._base.run_files import OUT_VARIABLE
from turnlab.report import unread


def is_interactive() -> bool:
    """Whether someone is watching. JupyterLab lets a cell ask for input, and papermill does not."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and bool(kernel.get_parent().get("content", {}).get("allow_stdin"))


def run_folder() -> Path | None:
    """Where this run will be when it has finished. None outside ``turnlab run``, and in a private run."""
    out = os.environ.get(OUT_VARIABLE)
    return Path(out) if out else None


def variables() -> dict[str, Any]:
    """The running notebook's variables, among which are its parameters."""
    return getattr(get_ipython(), "user_ns", {})


def unread_parameters() -> list[str]:
    """In JupyterLab, a sentence for each variable that the parameters cell sets and no cell reads."""
    if not is_interactive():
        return []
    try:
        # The server names the notebook that the kernel was started for. It may have been renamed since.
        cells = json.loads(Path(os.environ["JPY_SESSION_NAME"]).read_bytes())["cells"]
    except (KeyError, OSError, ValueError):
        return []
    return unread.warnings(cells, get_ipython().user_ns["In"])
