"""Finding the recorded releases, and telling whether one was edited."""

import hashlib
import json
import re
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]
HASHES = "SHA256SUMS"
#: The hashes themselves, and what merely looking at a folder can leave in it.
_UNSEALED = {HASHES, ".DS_Store", ".ipynb_checkpoints", "__pycache__"}
RELEASES = sorted(path for path in FOLDER.iterdir() if re.fullmatch(r"[0-9a-f]{7,40}", path.name))


def read_json(path):
    return json.loads(path.read_bytes())


def write_json(path, content, indent=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=indent) + "\n", encoding="utf-8")


def _hashes(release):
    files = sorted(path for path in release.rglob("*") if path.is_file())
    paths = [path for path in files if _UNSEALED.isdisjoint(path.relative_to(release).parts)]
    return {
        path.relative_to(release).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths
    }


def seal(release):
    lines = [f"{digest}  {name}\n" for name, digest in _hashes(release).items()]
    (release / HASHES).write_text("".join(lines), encoding="utf-8")


def edits(release):
    """The files that were changed, added or deleted since the release was recorded."""
    lines = (line.split("  ", 1) for line in (release / HASHES).read_text(encoding="utf-8").splitlines())
    sealed = {name: digest for digest, name in lines}
    return sorted({name for name, _ in sealed.items() ^ _hashes(release).items()})
