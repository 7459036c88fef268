"""The ``turnlab review`` commands."""

import argparse
from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab._base.wording import counted
from turnlab.corpus import review, storage
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.loading import load

_LOAD_OPTIONS = {
    "caller": "the caller's channel or name",
    "agent": "who answered: bot (the default), human or peer",
    "time_unit": "s or ms, where a label file does not say",
}


def _load(source: str, arguments: argparse.Namespace) -> Corpus:
    """A saved corpus has settled the options, which are then meant for the other one."""
    saved = source == "demo" or (Path(source).expanduser() / storage.MANIFEST).exists()
    return load(source, **{} if saved else {name: getattr(arguments, name) for name in _LOAD_OPTIONS})


def _save(corpus: Corpus, folder: Path) -> int:
    corpus.save(folder)
    print(f"{corpus.notes[-1]}\nCorpus: {folder}")
    return 0


def _export(arguments: argparse.Namespace) -> int:
    files.require_empty(arguments.out, "a review")
    options = {name: getattr(arguments, name) for name in ("format", "count", "hide_labels", "audio")}
    queue = review.export_labels(_load(arguments.corpus, arguments), arguments.out, **options)
    print(
        f"Exported {counted(len(queue), 'label')} of {counted(queue['call_id'].nunique(), 'call')}. "
        f"The reviewer starts with {arguments.out / 'README.md'}."
    )
    return 0


def _import(arguments: argparse.Namespace) -> int:
    files.require_empty(arguments.out, "a corpus")
    options = {"version": arguments.annotation_version, "source": arguments.source}
    corrected = review.read_corrections(_load(arguments.corpus, arguments), arguments.folder, **options)
    return _save(corrected, arguments.out)


def _agreement(arguments: argparse.Namespace) -> int:
    found = review.agreement(_load(arguments.first, arguments), _load(arguments.second, arguments))
    print(found)
    if arguments.out:
        files.write_csv(arguments.out, found.disagreements)
        print(f"\nDisagreements: {arguments.out}")
    return 0


def _reconcile(arguments: argparse.Namespace) -> int:
    files.require_empty(arguments.out, "a corpus")
    sets = _load(arguments.first, arguments), _load(arguments.second, arguments)
    return _save(review.reconcile(*sets, version=arguments.annotation_version), arguments.out)


def add_commands(subparsers: Any) -> None:
    about = "have labels checked by ear, and compare label sets"
    steps = subparsers.add_parser("review", help=about, description=about, allow_abbrev=False)
    steps = steps.add_subparsers(required=True, metavar="STEP")

    def step(name: str, action: object, text: str, *corpora: str) -> argparse.ArgumentParser:
        added: argparse.ArgumentParser = steps.add_parser(
            name, help=text, description=text, allow_abbrev=False
        )
        added.set_defaults(action=action)
        for corpus in corpora:
            added.add_argument(corpus, help="a folder of calls, a saved corpus, or demo")
        for option, meaning in _LOAD_OPTIONS.items():
            added.add_argument(f"--{option.replace('_', '-')}", help=meaning)
        return added

    export = step("export", _export, "write labels and audio for a reviewer, least certain first", "corpus")
    export.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new folder for the reviewer"
    )
    export.add_argument(
        "--format", type=str.lower, default="audacity", help="audacity (the default) or textgrid"
    )
    export.add_argument("--count", type=int, help="only this many labels")
    export.add_argument("--hide-labels", action="store_true", help="write ? in place of each label")
    export.add_argument("--no-audio", dest="audio", action="store_false", help="write only the labels")

    back = step("import", _import, "read corrections back as a new annotation version", "corpus")
    back.add_argument("folder", type=Path, help="the exported folder, with the corrections in it")
    back.add_argument("--source", default="human", help="who corrected: human (the default) or model")

    compare = step("agreement", _agreement, "report how far two label sets agree", "first", "second")
    compare.add_argument("--out", type=Path, metavar="FILE.csv", help="list the disagreements here")

    merge = step("reconcile", _reconcile, "turn two sets' disagreements into ambiguous", "first", "second")
    for saving in (back, merge):
        saving.add_argument(
            "--out", type=Path, required=True, metavar="DIR", help="a new folder for the corpus"
        )
        saving.add_argument("--annotation-version", metavar="NAME", help="by default the next number")
