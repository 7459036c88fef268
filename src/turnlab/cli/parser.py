"""Every command and flag. Nothing heavy is imported here, so that ``--help`` answers at once."""

import argparse
from pathlib import Path
from typing import Any

import turnlab

#: What ``ArgumentParser.add_subparsers`` returns. Its class has no public name.
Commands = Any


def build_parser() -> argparse.ArgumentParser:
    """The parser. Its result's ``command`` names the function that does the work, as ``module:function``."""
    parser = argparse.ArgumentParser(prog="turnlab", description="Tune when a voice agent answers.")
    parser.add_argument("--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help=_Version.HELP)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_run(commands)
    _add_batch(commands)
    _add_inspect(commands)
    _add_init(commands)
    _add_finished_runs(commands)
    _add_review(commands)
    _add_serve(commands)
    return parser


class _Version(argparse.Action):
    """As argparse's own, but it looks the version up only when asked, which takes as long as ``--help``."""

    HELP = "show the version and exit"

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(turnlab.__version__)
        parser.exit()


def _command(commands: Commands, name: str, work: str, about: str) -> argparse.ArgumentParser:
    added: argparse.ArgumentParser = commands.add_parser(
        name, help=about, description=about, allow_abbrev=False
    )
    added.set_defaults(command=work)
    return added


def _add_out_folder(command: argparse.ArgumentParser, about: str) -> None:
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help=about)


def _add_parameter(command: argparse.ArgumentParser, about: str) -> None:
    command.add_argument(
        "-p", dest="parameter", action="append", default=[], nargs=2, metavar=("NAME", "VALUE"), help=about
    )


def _add_scheduler(command: argparse.ArgumentParser) -> None:
    command.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to score on")


def _add_load_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--caller", help="the caller's channel or name")
    command.add_argument("--agent", help="who answered: bot (the default), human or peer")
    command.add_argument("--time-unit", help="s or ms, where a label file does not say")


def _add_serve(commands: Commands) -> None:
    serve = _command(commands, "serve", "serve:serve", "put a detector behind the sidecar protocol")
    serve.add_argument(
        "detector", help="a name such as text, a fitted model's folder, module:attribute, or a {mapping}"
    )
    serve.add_argument(
        "--port", type=int, default=8765, metavar="N", help="8765 by default; 0 picks a free one"
    )
    serve.add_argument("--host", default="127.0.0.1", help="loopback by default, since there is no login")


def _add_run(commands: Commands) -> None:
    run = _command(commands, "run", "runs:run", "run a notebook into a run folder")
    run.add_argument("notebook", help="a path, or a name such as frontier")
    run.add_argument(
        "-f", dest="file", action="append", default=[], metavar="PARAMS.yaml", help="a file of parameters"
    )
    _add_parameter(run, "one parameter, which overrides the file's")
    _add_out_folder(run, "a new folder for the run")
    _add_scheduler(run)


def _add_batch(commands: Commands) -> None:
    batch = _command(commands, "batch", "runs:batch", "run a matrix of parameters; run it again to resume")
    batch.add_argument("batch", type=Path, metavar="BATCH.yaml")
    _add_out_folder(batch, "a folder for the runs")
    batch.add_argument("--jobs", type=int, help="runs at a time (default: one per core)")
    _add_scheduler(batch)


def _add_inspect(commands: Commands) -> None:
    about = "show what is understood of a file, or of each file in a folder of calls"
    inspect = _command(commands, "inspect", "lab:inspect", about)
    inspect.add_argument("path")
    _add_load_options(inspect)
    inspect.add_argument(
        "--table", type=Path, metavar="FILE.csv", help="write each call's files as a calls table, to correct"
    )
    inspect.add_argument("--limit", type=int, help="read only this many calls")


def _add_init(commands: Commands) -> None:
    init = _command(commands, "init", "lab:init", "copy the notebooks, parameters and demo data")
    init.add_argument("folder", type=Path)


def _add_finished_runs(commands: Commands) -> None:
    validate = _command(commands, "validate", "runs:validate", "check that a run is whole and unchanged")
    validate.add_argument("run", type=Path)

    report = _command(commands, "report", "runs:report", "render a run's report again, without the models")
    report.add_argument("run", type=Path)
    report.add_argument(
        "--out", type=Path, metavar="FILE", help="write here instead of the run's report.html"
    )

    gate = _command(commands, "gate", "runs:gate", "check a run against release rules")
    gate.add_argument("run", type=Path)
    gate.add_argument(
        "--rules", type=Path, required=True, metavar="RULES.yaml", help="your limits, or example"
    )


def _add_review(commands: Commands) -> None:
    about = "have labels checked by ear, and compare label sets"
    review = commands.add_parser("review", help=about, description=about, allow_abbrev=False)
    steps = review.add_subparsers(required=True, metavar="STEP")

    def step(name: str, work: str, about: str, *corpora: str) -> argparse.ArgumentParser:
        added = _command(steps, name, f"review:{work}", about)
        for corpus in corpora:
            added.add_argument(corpus, help="a folder of calls, a saved corpus, or demo")
        _add_load_options(added)
        added.add_argument("--load-options", metavar="{MAPPING}", help="more options of turnlab.load")
        return added

    export = step("export", "export", "write a page and label files for a reviewer", "corpus")
    _add_out_folder(export, "a new folder for the reviewer")
    export.add_argument(
        "--format", type=str.lower, default="audacity", help="audacity (the default) or textgrid"
    )
    export.add_argument("--count", type=int, help="only this many labels")
    export.add_argument("--sample", type=int, help="how many are drawn at random (a third, up to 100)")
    export.add_argument("--seed", type=int, default=0, help="of that draw")
    export.add_argument("--hide-labels", action="store_true", help="write ? in place of each label")
    export.add_argument(
        "--no-audio", dest="audio", action="store_false", help="leave out the recordings and the page"
    )

    back = step("import", "import_corrections", "read corrections back as a new annotation version", "corpus")
    back.add_argument(
        "folder", type=Path, help="the answers file that the page saved, or the exported folder"
    )
    back.add_argument("--source", default="human", help="who corrected: human (the default) or model")

    for leading_on in (export, back):
        _add_parameter(
            leading_on, "a parameter of frontier, such as today, for the commands that this prints"
        )

    agreement = step("agreement", "agreement", "report how far two label sets agree", "first", "second")
    agreement.add_argument("--out", type=Path, metavar="FILE.csv", help="list the disagreements here")

    merge = step("reconcile", "reconcile", "turn two sets' disagreements into ambiguous", "first", "second")
    for saving in (back, merge):
        _add_out_folder(saving, "a new folder for the corpus")
        saving.add_argument("--annotation-version", metavar="NAME", help="by default the next number")
