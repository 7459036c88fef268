"""The code that runs in your agent. An export holds a plain copy of this package, named ``turnlab_live``.

It imports nothing from turnlab, and runs on Python 3.10. Nothing in it needs editing: every number is in the
file beside it. To review it, read ``policies``, then ``call``, then the modules named after your runtime.
"""

import importlib
from pathlib import Path
from typing import Any

from .checks import check_numbers, check_release


def start(
    runtime: dict[str, Any],
    in_use: dict[str, Any] | None,
    *,
    detector: dict[str, Any] | None = None,
    prompts: dict[str, list[str]] | None = None,
    folder: Path = Path(),
) -> Any:
    """Check an export as it is imported, and return the object whose methods are its entry points.

    Args:
        runtime: The export's ``RUNTIME``.
        in_use: The setting that a call gets unless it names another.
        detector: The export's ``DETECTOR``, if it runs one.
        prompts: The export's ``PROMPTS``, if it does not use the built-in patterns.
        folder: Where the detector's files are.

    Raises:
        ImportError: The installed runtime cannot run the export, or a model file is missing or has changed.
        ValueError: A number of the setting is not valid.
    """
    installed = check_release(runtime)  # First, since an old release would fail the import below.
    check_numbers(in_use or {})
    module = {"livekit-agents": ".livekit_session", "pipecat-ai": ".pipecat_pipeline"}[runtime["package"]]
    return importlib.import_module(module, __name__).Export(
        in_use, installed, detector or {}, prompts, folder
    )
