"""Every command and flag. Nothing heavy is imported here, so that ``--help`` answers at once."""

import argparse
from pathlib import Path
from typing import Any

import turnlab

#: What ``ArgumentParser.add_subparsers`` returns. Its class has no public name.
Commands = Any
_RUN_FOLDER = "a folder that turnlab run wrote"


def build_parser() -> argparse.ArgumentParser:
    """The parser. Its result's ``command`` names the function that does the work, as ``module:function``."""
    parser = argparse.ArgumentParser(
        prog="turnlab",
        description="Replay your voice agent's calls, and find a turn-taking setting that answers sooner "
        "without cutting callers off.",
        epilog="To try it on the demo calls: turnlab run frontier --out runs/demo",
    )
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
    command.add_argument(
        "--scheduler", metavar="ADDRESS", help="run the detectors on the Dask cluster at this address"
    )


def _add_load_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--caller", help="the caller's audio channel, or their speaker name in the labels")
    command.add_argument("--agent", help="who answered the calls: bot (the default), human or peer")
    command.add_argument(
        "--time-unit", help="the unit of times in label files that do not state one: s or ms"
    )


def _add_serve(commands: Commands) -> None:
    serve = _command(commands, "serve", "serve:serve", "run a turn detector as an HTTP server (a sidecar)")
    serve.add_argument(
        "detector", help="a detector's name, a fitted model's folder, module:attribute, or a {mapping}"
    )
    serve.add_argument(
        "--port", type=int, default=8765, metavar="N", help="the port (default: 8765); 0 picks a free one"
    )
    serve.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on (default: this machine only, as there is no login)",
    )


def _add_run(commands: Commands) -> None:
    run = _command(commands, "run", "runs:run", "run a notebook, and store its report and tables in a folder")
    run.add_argument(
        "notebook", help="the name of a built-in notebook, such as frontier, or the path of your own"
    )
    run.add_argument(
        "-f",
        dest="file",
        action="append",
        default=[],
        metavar="PARAMS.yaml",
        help="read parameters from this YAML file",
    )
    _add_parameter(run, "set one of the notebook's parameters; this overrides -f, and can be repeated")
    _add_out_folder(run, "a new folder for the report and the tables")
    _add_scheduler(run)


def _add_batch(commands: Commands) -> None:
    batch = _command(
        commands,
        "batch",
        "runs:batch",
        "run notebooks for every combination of some parameters; repeat it to resume",
    )
    batch.add_argument("batch", type=Path, metavar="BATCH.yaml", help="the notebooks and parameters to run")
    _add_out_folder(batch, "a folder for the runs")
    batch.add_argument("--jobs", type=int, help="how many notebooks to run at a time (default: one per core)")
    _add_scheduler(batch)


def _add_inspect(commands: Commands) -> None:
    about = "show how turnlab reads a file, or each file in a folder of calls"
    inspect = _command(commands, "inspect", "lab:inspect", about)
    inspect.add_argument("path", help="a recording, a label file, a log, or a folder of calls")
    _add_load_options(inspect)
    inspect.add_argument(
        "--table",
        type=Path,
        metavar="FILE.csv",
        help="write a table of the files that belong to each call, which you can correct",
    )
    inspect.add_argument("--limit", type=int, help="read only this many calls")


def _add_init(commands: Commands) -> None:
    init = _command(
        commands, "init", "lab:init", "copy the notebooks, parameter files and demo calls into a folder"
    )
    init.add_argument("folder", type=Path, help="the folder to copy them into")


def _add_finished_runs(commands: Commands) -> None:
    validate = _command(
        commands, "validate", "runs:validate", "check that a run finished and that its files are unchanged"
    )
    validate.add_argument("run", type=Path, help=_RUN_FOLDER)

    report = _command(
        commands, "report", "runs:report", "rebuild a run's report.html, without running the analysis again"
    )
    report.add_argument("run", type=Path, help=_RUN_FOLDER)
    report.add_argument(
        "--out", type=Path, metavar="FILE", help="write here instead of the run's report.html"
    )

    gate = _command(
        commands, "gate", "runs:gate", "check a run against your limits, and exit with status 1 if it fails"
    )
    gate.add_argument("run", type=Path, help=_RUN_FOLDER)
    gate.add_argument(
        "--rules",
        type=Path,
        required=True,
        metavar="RULES.yaml",
        help="a YAML file of your limits, or the word example to try the built-in ones",
    )


def _add_review(commands: Commands) -> None:
    about = "have someone check the labels by listening, and compare two sets of labels"
    review = commands.add_parser("review", help=about, description=about, allow_abbrev=False)
    steps = review.add_subparsers(required=True, metavar="STEP")

    def step(name: str, work: str, about: str, *corpora: str) -> argparse.ArgumentParser:
        added = _command(steps, name, f"review:{work}", about)
        for corpus in corpora:
            added.add_argument(corpus, help="a folder of calls, a saved corpus, or demo")
        _add_load_options(added)
        added.add_argument(
            "--load-options", metavar="{MAPPING}", help="more options of turnlab.load, as a YAML mapping"
        )
        return added

    export = step("export", "export", "write a web page and label files for a reviewer", "corpus")
    _add_out_folder(export, "a new folder for the reviewer")
    export.add_argument(
        "--format",
        type=str.lower,
        default="audacity",
        help="the label files' format: audacity (the default) or textgrid",
    )
    export.add_argument("--count", type=int, help="export only this many labels, most important first")
    export.add_argument(
        "--sample",
        type=int,
        help="how many labels are a random sample, to estimate the error rate (default: a third, up to 100)",
    )
    export.add_argument("--seed", type=int, default=0, help="the random seed of that sample")
    export.add_argument(
        "--hide-labels", action="store_true", help="write ? in place of each label, for a blind review"
    )
    export.add_argument(
        "--no-audio", dest="audio", action="store_false", help="leave out the recordings and the page"
    )

    back = step(
        "import",
        "import_corrections",
        "apply a reviewer's corrections, and save the corrected calls",
        "corpus",
    )
    back.add_argument(
        "folder", type=Path, help="the answers file that the page saved, or the exported folder"
    )
    back.add_argument("--source", default="human", help="who did the review: human (the default) or model")

    for leading_on in (export, back):
        _add_parameter(
            leading_on, "a parameter of frontier, such as today, to include in the suggested next commands"
        )

    agreement = step("agreement", "agreement", "measure how well two sets of labels agree", "first", "second")
    agreement.add_argument(
        "--out", type=Path, metavar="FILE.csv", help="write the labels that differ to this file"
    )

    merge = step(
        "reconcile",
        "reconcile",
        "merge two sets of labels, and mark those that differ as ambiguous",
        "first",
        "second",
    )
    for saving in (back, merge):
        _add_out_folder(saving, "a new folder for the calls with their new labels")
        saving.add_argument(
            "--annotation-version",
            metavar="NAME",
            help="a name for the new set of labels (default: the next number)",
        )
