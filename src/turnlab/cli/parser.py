"""The ``turnlab`` command."""

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import turnlab
from turnlab._base import files, parallel
from turnlab._base.errors import TurnlabError
from turnlab.cli import review
from turnlab.formats.run_folder import REPORT, open_run


def _run(arguments: argparse.Namespace) -> int:
    from turnlab.runs import execution, parameters

    notebook = parameters.find_notebook(arguments.notebook)
    declared = parameters.defaults(notebook)
    given = {name: value for path in arguments.file for name, value in parameters.read_yaml(path).items()}
    given |= {name: parameters.from_text(text, declared.get(name)) for name, text in arguments.parameter}
    run = execution.run(notebook, given, arguments.out, progress=True)
    print(f"{run.manifest.get('answer', '')}\nReport: {arguments.out / REPORT}".lstrip())
    return 0


def _batch(arguments: argparse.Namespace) -> int:
    from turnlab.runs.batch import run_batch

    summary = run_batch(arguments.batch, arguments.out, jobs=arguments.jobs)
    failed = summary[summary["status"] != "complete"]
    for row in failed.itertuples():
        print(f"{row.run}: {row.answer}", file=sys.stderr)
    print(
        f"{len(summary) - len(failed)} of {len(summary)} runs complete. Index: {arguments.out / 'index.html'}"
    )
    return int(not failed.empty)


def _init(arguments: argparse.Namespace) -> int:
    files.require_empty(arguments.folder, "what it holds")
    for part in ("notebooks", "params", "data", "examples"):
        ignore = shutil.ignore_patterns(".ipynb_checkpoints", "__pycache__")
        shutil.copytree(
            files.lab_folder() / part, arguments.folder / part, ignore=ignore, copy_function=shutil.copyfile
        )
    print(f"Made a lab in {arguments.folder}. From there, open it with: jupyter lab notebooks/start.ipynb")
    return 0


def _inspect(arguments: argparse.Namespace) -> int:
    from turnlab.cli.inspection import inspect

    options = {name: getattr(arguments, name) for name in ("caller", "agent", "time_unit", "limit")}
    print(inspect(arguments.path, **options))
    return 0


def _validate(arguments: argparse.Namespace) -> int:
    run = open_run(arguments.run, check=False)
    problems = run.problems()
    whole = f"{run.folder} is complete, and its {len(run.manifest['files'])} files are unchanged."
    print("\n".join(f"{run.folder}: {problem}" for problem in problems) or whole)
    return int(bool(problems))


def _report(arguments: argparse.Namespace) -> int:
    from turnlab.runs.execution import render_again

    print(f"Report: {render_again(arguments.run, arguments.out)}")
    return 0


def _gate(arguments: argparse.Namespace) -> int:
    from turnlab.runs.gate import gate

    found = gate(arguments.run, arguments.rules)
    for check in found:
        print(f"{'pass' if check.passed else 'FAIL'}  {check.reason}")
    failures = sum(not check.passed for check in found)
    print(f"Gate {'failed' if failures else 'passed'}: {failures} of {len(found)} checks failed.")
    return int(bool(failures))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="turnlab", description="Tune when a voice agent answers.")
    parser.add_argument("--version", action="version", version=turnlab.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: object, text: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(action=action)
        return added

    run = command("run", _run, "run a notebook into a run folder")
    run.add_argument("notebook", help="a path, or a name such as frontier")
    run.add_argument("-f", dest="file", action="append", default=[], metavar="PARAMS.yaml", help="parameters")
    run.add_argument(
        "-p",
        dest="parameter",
        action="append",
        default=[],
        nargs=2,
        metavar=("NAME", "VALUE"),
        help="one more",
    )
    run.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the run")

    batch = command("batch", _batch, "run a matrix of parameters; run it again to resume")
    batch.add_argument("batch", type=Path, metavar="BATCH.yaml")
    batch.add_argument("--out", type=Path, required=True, metavar="DIR", help="a folder for the runs")
    batch.add_argument("--jobs", type=int, help="runs at a time (default: one per core)")

    for distributed in (run, batch):
        distributed.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to score on")

    inspect = command("inspect", _inspect, "print what is understood of a file or a folder of calls")
    inspect.add_argument("path")
    inspect.add_argument("--caller", help="the caller's channel or name")
    inspect.add_argument("--agent", help="who answered: bot (the default), human or peer")
    inspect.add_argument("--time-unit", help="s or ms, where a label file does not say")
    inspect.add_argument("--limit", type=int, help="read only this many calls")

    command("init", _init, "copy the notebooks, parameters and demo data").add_argument("folder", type=Path)
    command("validate", _validate, "check that a run is whole and unchanged").add_argument("run", type=Path)

    report = command("report", _report, "render a run's report again, without the models")
    report.add_argument("run", type=Path)
    report.add_argument(
        "--out", type=Path, metavar="FILE", help="write here instead of the run's report.html"
    )

    gate = command("gate", _gate, "check a run against release rules")
    gate.add_argument("run", type=Path)
    gate.add_argument("--rules", type=Path, required=True, metavar="RULES.yaml")
    review.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exits 0 on success, 1 if a check or a batch's run failed, and 2 on bad input."""
    arguments = _parser().parse_args(argv)
    if getattr(arguments, "scheduler", None):
        os.environ[parallel.SCHEDULER_VARIABLE] = arguments.scheduler
    try:
        return int(arguments.action(arguments))
    except (TurnlabError, OSError) as error:
        print(f"turnlab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("turnlab: stopped. Run the same command again to resume.", file=sys.stderr)
        return 130
