"""The commands that make runs and check them: ``run``, ``batch``, ``validate``, ``report`` and ``gate``.

Each imports its own machinery, so that a misspelt parameter is refused before papermill is loaded.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

from turnlab._base import files
from turnlab._base.wording import counted


def run(arguments: argparse.Namespace) -> int:
    """Run one notebook, and print its answer."""
    from turnlab.parameters import values
    from turnlab.parameters.notebook import Notebook, find_notebook

    notebook = Notebook.read(find_notebook(arguments.notebook))
    typed = {name: value for path in arguments.file for name, value in values.read_yaml(path).items()}
    typed |= {name: values.from_text(text) for name, text in arguments.parameter}
    given = notebook.check(typed)

    _import_nbformat()
    from turnlab.runs import execution, kernel

    _use_scheduler(arguments)
    manifest = execution.run(notebook, given, arguments.out, kernel.Launch(progress=True))
    unreadable = [f"Left out: {reason}" for reason in manifest.get("unreadable", [])]
    report = f"Report: {arguments.out / 'report.html'}"
    warnings = [
        f"{level.capitalize()}: {found['text']}"
        for level in ("blocker", "caution")
        for found in manifest.get("findings", [])
        if found["level"] == level
    ]
    lines = [manifest.get("answer"), *warnings, *unreadable, report]
    print("\n".join(filter(None, lines)))
    return 0


def batch(arguments: argparse.Namespace) -> int:
    """Run or resume a batch, and name each run that failed."""
    from turnlab.runs.batch import run_batch

    _use_scheduler(arguments)
    summary = run_batch(arguments.batch, arguments.out, jobs=arguments.jobs)
    if "note" in summary:
        for row in summary.dropna(subset="note").itertuples():
            print(f"{row.run}: {row.note}")
    failed = summary[summary["status"] != "complete"]
    for row in failed.itertuples():
        print(f"{row.run}: {row.answer}", file=sys.stderr)
    complete = len(summary) - len(failed)
    print(f"{complete} of {len(summary)} runs complete. Index: {arguments.out / 'index.html'}")
    return 0 if failed.empty else 1


def validate(arguments: argparse.Namespace) -> int:
    """Name every file of a run that is changed or missing."""
    from turnlab.formats.run_folder import open_run

    found = open_run(arguments.run, check=False)
    if problems := found.problems():
        for problem in problems:
            print(f"{found.folder}: {problem}")
        return 1
    print(
        f"{found.folder} is complete, and its {counted(len(found.manifest['files']), 'file')} are unchanged."
    )
    return 0


def report(arguments: argparse.Namespace) -> int:
    """Render a run's report again."""
    from turnlab.runs.execution import render_again

    print(f"Report: {render_again(arguments.run, arguments.out)}")
    return 0


def gate(arguments: argparse.Namespace) -> int:
    """Check a run against release rules, and print what was checked and every check."""
    from turnlab.runs.gate import gate

    rules = arguments.rules
    if rules == Path("example"):
        rules = files.lab_folder() / "params" / "rules.yaml"
        print(f"These limits are only an example. Copy {rules}, and put in your own.")
    verdict = gate(arguments.run, rules)
    print(verdict)
    return 0 if verdict.passed else 1


def _import_nbformat() -> None:
    """Import it without jsonschema's optional checker of web addresses, which no notebook's schema uses.

    That checker compiles a grammar when it is imported: 0.6 s, or a tenth of a run whose scores are cached.
    """
    unused = "rfc3987_syntax"
    if unused not in sys.modules:
        sys.modules[unused] = None  # type: ignore[assignment]
        try:
            importlib.import_module("nbformat")
        finally:
            del sys.modules[unused]


def _use_scheduler(arguments: argparse.Namespace) -> None:
    if arguments.scheduler:
        from turnlab._base.parallel import SCHEDULER_VARIABLE

        os.environ[SCHEDULER_VARIABLE] = arguments.scheduler
