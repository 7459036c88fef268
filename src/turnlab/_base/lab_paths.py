"""Relative paths as a notebook's user means them.

Jupyter runs a notebook in its own folder, notebooks/, while the user's files lie in the lab's folder above.
"""

import glob
from pathlib import Path


def places(path: str | Path) -> list[Path]:
    """Where to look: from the working directory, and then from the folder of a lab that it lies in."""
    path, here = Path(path).expanduser(), Path.cwd()
    if path.is_absolute():
        return [path]
    labs = [folder.parent for folder in (here, *here.parents) if folder.name == "notebooks"]
    return [path, *(lab / path for lab in labs[:1])]


def find(path: str | Path) -> Path:
    """The first of ``places`` that exists, or else the path as it was given."""
    candidates = places(path)
    return next((place for place in candidates if place.exists()), candidates[0])


def matches(pattern: str, directory: Path | None = None) -> list[Path]:
    """The paths that match a pattern with wildcards, in order. A relative one starts from ``directory``."""
    # Path.glob takes no absolute pattern.
    found = glob.glob(str(Path(pattern).expanduser()), root_dir=directory, recursive=True)  # noqa: PTH207
    return sorted(Path(directory or "", name) for name in found)


def searched(path: str | Path) -> str:
    """For an error message: a sentence that says where ``find`` looked."""
    return f"Looked for {' and '.join(str(place.absolute()) for place in places(path))}."
