"""The names that a run's runner, its kernel and its readers agree on. docs/runs.md gives the format."""

from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab._base.errors import TurnlabError

MANIFEST = "manifest.json"
REPORT = "report.html"
NOTEBOOK = "notebook.ipynb"
LOCK = ".lock"
FORMAT = "turnlab run"
FORMAT_VERSION = 1
#: What the manifest says of a run whose process was ended from outside.
KILLED = {"status": "failed", "error": "It was killed before it finished."}

#: The runner tells the kernel where to store things through this environment variable.
FOLDER_VARIABLE = "TURNLAB_RUN_FOLDER"
#: Where the run will be once it has finished, for the commands that it shows. Empty in a private run.
OUT_VARIABLE = "TURNLAB_RUN_OUT"
#: In the folder for storing, the kernel collects its entries for the manifest in this file.
FACTS_FILE = "facts.json"
#: Set in a private run only: the file from which the kernel reads its ``PrivateRun``.
PRIVATE_VARIABLE = "TURNLAB_RUN_PRIVATE"


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of the run in ``folder``, finished or not."""
    if not (folder / MANIFEST).is_file():
        raise TurnlabError(f"{folder} is not a run folder: it has no {MANIFEST}.")
    manifest = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
    if manifest.get("status") == "running" and not _is_locked(folder):
        # It has just finished, or it died with all that could mark it, as when a container is stopped.
        manifest = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
        if manifest.get("status") == "running":
            return manifest | KILLED
    return manifest


def _is_locked(folder: Path) -> bool:
    import filelock

    if not (folder / LOCK).exists():
        return False
    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            return False
    except OSError:  # It is held or, in a folder that we cannot write to, there is no telling.
        return True


def is_complete(folder: Path) -> bool:
    """Whether ``folder`` holds a run that finished."""
    return (folder / MANIFEST).exists() and read_manifest(folder).get("status") == "complete"


def seal(manifest: dict[str, Any]) -> str:
    """A hash of the manifest's other entries. It shows an accidental edit; it is not a signature."""
    return files.hash_values({key: value for key, value in manifest.items() if key != "seal"})
