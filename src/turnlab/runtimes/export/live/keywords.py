"""An entry point's own keywords, and the second file that two of them need."""

import importlib
from typing import Any

from turnlab.runtimes.export.live.values import LOG_MODULE

KEYWORDS = ("log", "call", "long_wait_share", "long_wait", "language", "weights", "sidecar")


def log_module() -> Any:
    try:
        return importlib.import_module(f"{__package__}.{LOG_MODULE}" if __package__ else LOG_MODULE)
    except ModuleNotFoundError as error:
        raise ImportError(f"log= needs {LOG_MODULE}.py from the run's folder beside this file.") from error
