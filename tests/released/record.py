"""Record a release: python -m tests.released.record COMMIT

The commit's own tree is unpacked into a temporary folder, and its code makes the record.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import releases


def record(commit):
    """Add the folder of one release, which appears only when it is whole."""
    found = _git("rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}")
    if found.returncode:
        sys.exit(f"{commit!r} is not a commit of this repository.")
    full = found.stdout.strip()
    target = releases.FOLDER / full[:7]
    refuse_recorded(target)
    with tempfile.TemporaryDirectory() as scratch:
        archive, tree, made = (Path(scratch).resolve() / name for name in ("tree.tar", "tree", "record"))
        _git("archive", "--output", archive, full).check_returncode()
        shutil.unpack_archive(archive, tree, filter="data")
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(tree / "src"), str(releases.ROOT)]),
            "TURNLAB_CACHE": str(Path(scratch, "cache")),
            "MPLBACKEND": "agg",
        }
        code = f"import sys; from {__package__}.record import capture; capture(*sys.argv[1:])"
        command = [sys.executable, "-c", code, tree, made]
        subprocess.run(command, cwd=releases.ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
        _refuse_paths(made, [scratch, sys.prefix, releases.ROOT])
        releases.seal(made)
        shutil.copytree(made, target)
    return target


def refuse_recorded(target):
    if target.exists():
        sys.exit(f"{target.name} is recorded already, and a record is never overwritten.")


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=releases.ROOT, capture_output=True, text=True)


def _refuse_paths(folder, paths):
    for file in filter(Path.is_file, folder.rglob("*")):
        for path in paths:
            if os.fsencode(f"{path}/") in file.read_bytes():
                sys.exit(f"{file.relative_to(folder)} holds the path {path}, which means nothing elsewhere.")


def capture(tree, folder):
    """Runs in a process that imports turnlab from the release's ``tree``."""
    import turnlab

    from . import reading, writing

    tree, folder = Path(tree), Path(folder)
    if not Path(turnlab.__file__).is_relative_to(tree):
        sys.exit(f"turnlab was imported from {turnlab.__file__}, which is not the release.")
    folder.mkdir()
    (folder / ".gitattributes").write_text("* -text linguist-generated\n", encoding="utf-8")

    (folder / "examples").mkdir()
    with contextlib.chdir(folder / "examples"):
        writing.write_all(tree)
    for name in reading.READERS:
        releases.write_json(folder / "opened" / f"{name}.json", reading.opened(folder / "examples", name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.released.record", description="Record a release.")
    parser.add_argument("commit", help="the release's commit or tag")
    print(f"Recorded {record(parser.parse_args().commit).relative_to(releases.ROOT)}. Commit that folder.")
