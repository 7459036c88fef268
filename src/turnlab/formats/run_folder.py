"""Reading a run folder. ``turnlab.runs`` writes them; docs/runs.md gives the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError

MANIFEST = "manifest.json"
REPORT = "report.html"
NOTEBOOK = "notebook.ipynb"
LOCK = ".lock"
FORMAT = "turnlab run"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    """A run folder and its manifest."""

    folder: Path
    manifest: dict[str, Any]

    @property
    def complete(self) -> bool:
        return self.manifest.get("status") == "complete"

    @property
    def tables(self) -> list[str]:
        return [name.removesuffix(".parquet") for name in self.manifest["files"] if name.endswith(".parquet")]

    def table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise TurnlabError(
                f"{self.folder} has no table {name!r}. {checks.did_you_mean(name, self.tables)}"
            )
        return pd.read_parquet(self.folder / f"{name}.parquet")

    def problems(self, *, ignore: tuple[str, ...] = ()) -> list[str]:
        """Why this is not a whole, unchanged run. Empty if it is."""
        if not self.complete:
            return [f"the run is not complete (its status is {self.manifest.get('status')!r})"]
        found = []
        for name, expected in self.manifest["files"].items():
            path = self.folder / name
            if name not in ignore and not (path.is_file() and files.hash_file(path) == expected):
                found.append(f"{name} {'has changed' if path.is_file() else 'is missing'}")
        if self.manifest.get("seal") != seal(self.manifest):
            found.append(f"{MANIFEST} has changed")
        return found


def seal(manifest: dict[str, Any]) -> str:
    """A hash of the manifest's other entries. It shows an accidental edit; it is not a signature."""
    return files.hash_values({key: value for key, value in manifest.items() if key != "seal"})


def open_run(folder: str | Path, *, check: bool = True) -> Run:
    """Open a run folder. Unless ``check`` is off, an unfinished or altered run is refused."""
    folder = Path(folder).expanduser()
    if not (folder / MANIFEST).is_file():
        raise TurnlabError(f"{folder} is not a run folder: it has no {MANIFEST}.")
    run = Run(folder, {"files": {}, **files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)})
    if check and (problems := run.problems()):
        raise TurnlabError(f"{folder} is not a valid run: {'; '.join(problems)}.")
    return run
