"""The commands for getting started: ``init`` and ``inspect``."""

import argparse
import shutil

from turnlab._base import files


def init(arguments: argparse.Namespace) -> int:
    """Copy the notebooks, parameters, examples, demo data and docs into a new folder."""
    files.require_empty(arguments.folder, "what it holds")
    ignore = shutil.ignore_patterns(".ipynb_checkpoints", "__pycache__")
    with files.filling(arguments.folder, private=False) as lab:
        for part in ("notebooks", "params", "data", "examples", "docs"):
            shutil.copytree(
                files.lab_folder() / part, lab / part, ignore=ignore, copy_function=shutil.copyfile
            )
    print(f"Made a lab in {arguments.folder}. From there, open it with: jupyter lab notebooks/start.ipynb")
    print("docs/guide.md leads from your calls to a deployed setting.")
    return 0


def inspect(arguments: argparse.Namespace) -> int:
    """Print what is understood of a file or a folder."""
    from turnlab.cli import inspection

    options = dict(vars(arguments))
    for text in inspection.inspect(options.pop("path"), **options):
        # A control character in a name or a transcript must not reach the terminal.
        print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text), flush=True)
    return 0
